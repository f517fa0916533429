"""The activation functions that a layer can select by name."""

from collections.abc import Callable
from typing import TypeAlias

from ..engine import Value

Activation: TypeAlias = str | Callable[[Value], Value]

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "linear": lambda x: x,
    "step": Value.step,
    "sigmoid": Value.sigmoid,
    "tanh": Value.tanh,
    "relu": Value.relu,
    "leaky_relu": Value.leaky_relu,
    "elu": Value.elu,
    "softplus": Value.softplus,
    "softmax": Value.softmax,
}
RECTIFIERS = ("relu", "leaky_relu", "elu", "softplus")


def get_activation_function(activation: Activation) -> Callable[[Value], Value]:
    """Return the function that `activation` names, or `activation` itself if it is callable."""
    try:
        return ACTIVATIONS[activation]  # type: ignore[index]
    except (KeyError, TypeError):
        if callable(activation):
            return activation
    raise ValueError(
        f"unknown activation {activation!r}; use one of {', '.join(ACTIVATIONS)}, "
        "or a function of a Value"
    )


def get_activation_name(activation: Activation) -> str:
    """Return the name to display for `activation`."""
    if isinstance(activation, str):
        return activation
    return str(getattr(activation, "__name__", None) or getattr(activation, "name", "custom"))
