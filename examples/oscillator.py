"""A physics-informed network that solves the equation of a damped oscillator, without data.

    u'' + u' + 9.25 u = 0,  with u(0) = 1 and u'(0) = -0.5

The loss is the mean squared residual of the equation, so it contains second derivatives.
"""

import numpy as np

import microgrift as mg

TIMES = np.linspace(0, 2, 40)


def evaluate_solution(model, t):
    """Return u(t), in a form that satisfies both initial conditions for any network output."""
    return 1 - 0.5 * t + t**2 * model(t)


def differentiate(f):
    """Return df/dt. Output i depends only on t[i], so this is the gradient of the sum."""
    return mg.grad(lambda t: f(t).sum())


def compute_loss(model):
    def u(t):
        return evaluate_solution(model, t)

    du_dt = differentiate(u)
    residual = differentiate(du_dt)(TIMES) + du_dt(TIMES) + 9.25 * u(TIMES)
    return (residual**2).mean()


if __name__ == "__main__":
    model = mg.MLP(1, [16, 16, 1], seed=0)
    optimizer = mg.Adam(model.parameters(), lr=0.01)
    step = mg.compile(lambda: compute_loss(model))
    for _ in range(4000):
        optimizer.zero_grad()
        loss = step()
        optimizer.step()
        optimizer.lr *= 0.9995

    exact_solution = np.exp(-TIMES / 2) * np.cos(3 * TIMES)
    max_error = np.abs(evaluate_solution(model, TIMES).data - exact_solution).max()
    print(
        f"loss {loss:.2g}; maximum error {max_error:.2g} from the exact solution exp(-t/2)·cos(3t)"
    )
