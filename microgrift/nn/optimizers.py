"""`Optimizer`, `SGD`, `Adam` and `AdamW`, which update parameters from their gradients."""

import math
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from ..engine import (
    Value,
    apply_updates,
    collect_gradients,
    get_backward_count,
    get_data,
    get_gradient,
    list_leaves,
    reset_gradients,
)
from ..utils import Array, Data, Picklable
from .flat_state import MAX_FLAT_SIZE, AdamState, FlatState
from .serialization import get_optimizer_state, load_optimizer_state


class Optimizer(Picklable):
    """Base class of the optimizers. A subclass defines `update`.

    Parameters
    ----------
    params
        The leaves to update, such as `model.parameters()`.
    lr
        The learning rate. The attribute can be changed between steps.

    Attributes
    ----------
    state
        A dict for the data that persists between steps, such as a momentum buffer per parameter.

    Examples
    --------
    >>> class SignDescent(Optimizer):
    ...     def update(self, p):
    ...         p.data -= self.lr * np.sign(p.grad)
    >>> p = Value(1.0)
    >>> (p * p).backward()
    >>> SignDescent([p], lr=0.25).step()
    >>> p.data
    0.75
    """

    _last_backward_count = 0  # the number of backward passes in this process, at the latest step

    def __init__(self, params: Iterable[Value], lr: float = 1e-3) -> None:
        if isinstance(params, Iterator):
            params = list(params)
        if isinstance(params, list | tuple) and any(isinstance(p, Mapping) for p in params):
            raise TypeError(
                "params contains a dict, but parameter groups are not supported; use two "
                "optimizers, each with its own params and lr, and call step() on both"
            )
        self.params = list_leaves(params, "an optimizer")
        if not self.params:
            raise ValueError("the optimizer got no parameters: params is empty")
        self.lr = _require_nonnegative("lr", lr)
        self.state: dict[Any, Any] = {}

    def zero_grad(self) -> None:
        """Reset the gradients of the parameters, which `backward` would otherwise accumulate."""
        reset_gradients(self.params)

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen.

        Raises
        ------
        RuntimeError
            If no parameter has a gradient, or the latest backward passes reached none of them.
        """
        for p in self.collect_gradients():
            self.update(p)

    def update(self, p: Value) -> None:
        """Update one parameter from its gradient. A subclass defines or overrides this.

        Parameters
        ----------
        p
            A parameter that has a gradient.
        """
        raise NotImplementedError(f"{type(self).__name__} needs an update method")

    def collect_gradients(self) -> dict[Value, Data]:
        """Get the gradients for one step. A subclass that overrides `step` can start with this.

        Returns
        -------
        dict
            The gradient of each unfrozen parameter that has one. Do not modify the arrays.

        Raises
        ------
        RuntimeError
            If no parameter has a gradient, or the latest backward passes reached none of them.
        """
        gradients = collect_gradients(self.params, self._last_backward_count)
        if not gradients:
            raise RuntimeError(
                "none of this optimizer's parameters has a new gradient; call backward() before "
                "step(), and if you created or loaded the model again, create the optimizer again"
            )
        self._last_backward_count = get_backward_count()
        return gradients

    def state_dict(self) -> dict[str, Any]:
        """Copy the hyperparameters, `state`, and any other data in the optimizer's attributes.

        Returns
        -------
        dict
            JSON data and arrays. It refers to each parameter by its index in `params`, so it
            can be loaded into the optimizer of a new model.

        Examples
        --------
        >>> optimizer = SGD([Value(1.0)], lr=0.1)
        >>> optimizer.load_state_dict(SGD([Value(2.0)], lr=0.5).state_dict())
        >>> optimizer.lr
        0.5
        """
        return get_optimizer_state(self, self.params)

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Restore the hyperparameters and state that `state_dict` returned.

        Parameters
        ----------
        state
            From an optimizer of the same class, whose parameters had the same shapes and order.

        Raises
        ------
        ValueError
            If the class or the shapes differ. The optimizer is then unchanged.
        """
        load_optimizer_state(self, self.params, state)

    def _get_lr(self) -> float:
        return float(self.lr)  # a schedule may assign an np.float64, which would promote float32


class SGD(Optimizer):
    """Stochastic gradient descent: `p.data -= lr * p.grad`.

    Parameters
    ----------
    params
        The leaves to update, such as `model.parameters()`.
    lr
        The learning rate.
    momentum
        If nonzero, the gradient is replaced by `velocity = momentum * velocity + gradient`.
    weight_decay
        The L2 penalty: `weight_decay * p.data` is added to the gradient.

    Examples
    --------
    >>> p = Value(1.0)
    >>> (p * p).backward()
    >>> SGD([p], lr=0.25).step()
    >>> p.data
    0.5
    """

    def __init__(
        self, params: Iterable[Value], lr: float, momentum: float = 0, weight_decay: float = 0
    ) -> None:
        super().__init__(params, lr)
        self.momentum = _require_nonnegative("momentum", momentum)
        self.weight_decay = _require_nonnegative("weight_decay", weight_decay)

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen."""
        if type(self).update is SGD.update:  # fast path: all parameters in one call
            apply_updates(*self._compute_step(self.collect_gradients()))
        else:
            super().step()

    def update(self, p: Value) -> None:
        """Apply one SGD step to one parameter. If a subclass overrides this, `step` calls it.

        Parameters
        ----------
        p
            A parameter that has a gradient.
        """
        apply_updates(*self._compute_step(_collect_gradient(p)))

    def _compute_step(self, gradients: dict[Value, Data]) -> tuple[dict[Value, Data], float]:
        """Return the arguments of `apply_updates`. This also runs on Values, for `compile`."""
        if self.weight_decay:
            gradients = _add_weight_decay(gradients, self.weight_decay)
        if self.momentum:
            for p, gradient in gradients.items():
                velocity = self.momentum * self.state.get(p, 0.0) + gradient
                gradients[p] = self.state[p] = velocity
        return gradients, -self._get_lr()


class Adam(Optimizer):
    """Adam: each step is a moving average of the gradient, divided by its root mean square.

    Parameters
    ----------
    params
        The leaves to update, such as `model.parameters()`.
    lr
        The learning rate.
    betas
        The decay rates of the first moment (the gradient) and the second moment (its square).
    eps
        Added to the denominator, to avoid a division by zero.
    weight_decay
        The L2 penalty: `weight_decay * p.data` is added to the gradient.

    Examples
    --------
    >>> p = Value(1.0)
    >>> (p * p).backward()
    >>> Adam([p], lr=0.25).step()
    >>> round(p.data, 6)
    0.75
    """

    _flat_state: FlatState | None = None

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers in [0, 1), got betas={betas}")
        self.betas = float(betas[0]), float(betas[1])
        self.eps = _require_nonnegative("eps", eps)
        self.weight_decay = _require_nonnegative("weight_decay", weight_decay)

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen."""
        if type(self).update is Adam.update:  # fast path: all parameters in one call
            apply_updates(*self._compute_step(self.collect_gradients()))
        else:
            super().step()

    def update(self, p: Value) -> None:
        """Apply one Adam step to one parameter. If a subclass overrides this, `step` calls it.

        Parameters
        ----------
        p
            A parameter that has a gradient.
        """
        apply_updates(*self._compute_step(_collect_gradient(p)))

    def compute_updates(self, gradients: dict[Value, Data]) -> dict[Value, Data]:
        """Advance the moments by one step, without modifying the parameters.

        Parameters
        ----------
        gradients
            The gradient of each parameter to update.

        Returns
        -------
        dict
            The update to add to each of those parameters.
        """
        if flat_state := self._get_flat_state(gradients):
            update = self._compute_update(flat_state.state, flat_state.concatenate(gradients))
            return flat_state.distribute_update(update)
        return {p: self._compute_update(self._get_state(p), g) for p, g in gradients.items()}

    def _compute_step(self, gradients: dict[Value, Data]) -> tuple[dict[Value, Data], None]:
        """Return the arguments of `apply_updates`. This also runs on Values, for `compile`."""
        if self.weight_decay:
            gradients = _add_weight_decay(gradients, self.weight_decay)
        return self.compute_updates(gradients), None

    def _compute_update(self, state: AdamState, gradient: Data) -> Array:
        # The moments are exponentially weighted sums: the paper's m and v, divided by 1 - beta.
        # The arithmetic is in place, because allocating arrays would dominate the time.
        beta1, beta2 = self.betas
        step = state["step"] = state["step"] + 1
        first_moment, second_moment = state["first_moment"], state["second_moment"]
        first_moment *= beta1
        first_moment += gradient
        second_moment *= beta2
        second_moment += gradient * gradient
        state["first_moment"], state["second_moment"] = first_moment, second_moment

        # Bias correction: dividing by the total weight, 1 + beta + beta² + ..., gives averages.
        correction1 = (1 - beta1**step) / (1 - beta1)
        sqrt_correction2 = ((1 - beta2**step) / (1 - beta2)) ** 0.5

        # update = -lr * (first_moment / correction1) / (sqrt(second_moment / correction2) + eps)
        denominator = np.sqrt(second_moment)
        denominator += self.eps * sqrt_correction2
        update: Array = first_moment / denominator
        update *= -self._get_lr() * sqrt_correction2 / correction1
        return update

    def _get_state(self, p: Value) -> AdamState:
        if (state := self.state.get(p)) is None:
            state = self.state[p] = AdamState(step=0, first_moment=0.0, second_moment=0.0)
        return state

    def _get_flat_state(self, gradients: dict[Value, Data]) -> FlatState | None:
        """Return the concatenated state, if the parameters are small and all take this step."""
        if len(gradients) != len(self.params):
            return None
        if self._flat_state is None or not self._flat_state.is_current(self.state, len(gradients)):
            states = {p: self._get_state(p) for p in gradients}
            has_equal_steps = len({state["step"] for state in states.values()}) == 1
            can_flatten = has_equal_steps and sum(p.size for p in states) <= MAX_FLAT_SIZE
            self._flat_state = FlatState(states, gradients) if can_flatten else None
        return self._flat_state

    def __getstate__(self) -> dict[str, object]:
        return {name: item for name, item in vars(self).items() if name != "_flat_state"}

    def __setstate__(self, attributes: dict[str, object]) -> None:
        vars(self).update(attributes)  # joblib maps arrays read-only, so the moments are copied
        self.state = {p: deepcopy(state) for p, state in self.state.items()}


class AdamW(Adam):
    """Adam with decoupled weight decay, which shrinks the weights and does not enter the moments.

    Parameters
    ----------
    params, lr, betas, eps
        As for `Adam`.
    weight_decay
        Each step subtracts `lr * weight_decay * p.data`, in addition to Adam's update.

    Examples
    --------
    >>> p = Value(1.0)
    >>> (p * p).backward()
    >>> AdamW([p], lr=0.25, weight_decay=0.5).step()
    >>> round(p.data, 6)
    0.625
    """

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def compute_updates(self, gradients: dict[Value, Data]) -> dict[Value, Data]:
        """Advance the moments by one step, without modifying the parameters.

        Parameters
        ----------
        gradients
            The gradient of each parameter to update.

        Returns
        -------
        dict
            The update to add to each of those parameters, including its weight decay.
        """
        updates = super().compute_updates(gradients)
        return _add_weight_decay(updates, -self._get_lr() * self.weight_decay)

    def _compute_step(self, gradients: dict[Value, Data]) -> tuple[dict[Value, Data], None]:
        return self.compute_updates(gradients), None


def _add_weight_decay(gradients: dict[Value, Data], weight_decay: float) -> dict[Value, Data]:
    return {  # the gradients are Values while `compile` traces a step
        p: gradient + weight_decay * (p if isinstance(gradient, Value) else get_data(p))
        for p, gradient in gradients.items()
    }


def _collect_gradient(p: Value) -> dict[Value, Data]:
    """Return `{p: gradient}`, or {} if `p` has no gradient."""
    return {} if (gradient := get_gradient(p)) is None else {p: gradient}


def _require_nonnegative(name: str, number: float) -> float:
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be a finite, nonnegative number, got {name}={number}")
    return float(number)
