"""End-to-end benchmarks: `fit` on the digits, and processes that train XOR or import a library."""

import subprocess
import sys
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import microgrift as mg

EPOCH_COUNT = 20
X, Y = load_digits(return_X_y=True)
X = X / 16


def create_digits_model():
    return mg.MLP(64, [64, 10], "relu", seed=0)


def fit_with_microgrift(**options):
    model = create_digits_model()
    optimizer = mg.Adam(model.parameters())
    options |= {"epochs": EPOCH_COUNT, "batch_size": 32, "seed": 0, "progress": False}
    return mg.fit(model, X, Y, loss=mg.cross_entropy, optimizer=optimizer, **options).loss[-1]


def fit_with_sklearn(epoch_count=EPOCH_COUNT):
    options = {"alpha": 0, "batch_size": 32, "random_state": 0, "warm_start": True}
    classifier = MLPClassifier([64], max_iter=1, n_iter_no_change=EPOCH_COUNT, **options)
    warnings.simplefilter("ignore", ConvergenceWarning)
    classifier.fit(X[:32], Y[:32])  # initializes the classifier, so its weights can be replaced
    layers = create_digits_model().layers
    classifier.coefs_ = [np.array(layer.weight.data.T, order="C") for layer in layers]
    classifier.intercepts_ = [layer.bias.data for layer in layers]
    return classifier.set_params(max_iter=epoch_count).fit(X, Y).loss_


XOR_SETUP = f"""
X, y = [[0.0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 1, 1, 0]
initial_weights = {[w.tolist() for w in mg.MLP(2, [4, 1], seed=0).state_dict().values()]}
"""
XOR_SCRIPTS = {
    "microgrift": """
import microgrift as mg
model = mg.MLP(2, [4, 1], seed=0)
optimizer = mg.SGD(model.parameters(), 0.1)
for _ in range(1000):
    optimizer.zero_grad()
    loss = mg.mse(model(X), y)
    loss.backward()
    optimizer.step()
""",
    "PyTorch": """
import torch
torch.set_default_dtype(torch.float64)
F, X, y = torch.nn.functional, torch.tensor(X), torch.tensor(y)
w = [torch.tensor(weight, requires_grad=True) for weight in initial_weights]
for _ in range(1000):
    loss = F.mse_loss(F.linear(F.linear(X, *w[:2]).tanh(), *w[2:])[:, 0], y)
    loss.backward()
    with torch.no_grad():
        for p in w:
            p.sub_(p.grad, alpha=0.1)
            p.grad = None
""",
    "JAX": """
import jax, jax.numpy as jnp
jax.config.update("jax_enable_x64", True)
X, y, w = jnp.array(X), jnp.array(y), [jnp.array(weight) for weight in initial_weights]
def compute_loss(w):
    return jnp.mean(((jnp.tanh(X @ w[0].T + w[1]) @ w[2].T + w[3])[:, 0] - y) ** 2)
@jax.jit
def step(w):
    loss, gradients = jax.value_and_grad(compute_loss)(w)
    return [p - 0.1 * g for p, g in zip(w, gradients)], loss
for _ in range(1000):
    w, loss = step(w)
""",
}


def make_xor_runner(library):
    """Return a function that trains XOR in a new process and returns the final loss."""
    command = [sys.executable, "-c", f"{XOR_SETUP}{XOR_SCRIPTS[library]}print(loss.item())"]
    return lambda: float(subprocess.check_output(command))


def make_import_runner(module_name):
    return lambda: subprocess.check_call([sys.executable, "-c", f"import {module_name}"])
