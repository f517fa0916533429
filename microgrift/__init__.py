"""microgrift: a small autograd framework that draws and explains its own backward pass."""

from importlib import import_module
from typing import TYPE_CHECKING

from .engine import Op, Parameter, Value, create_attribute_error, no_grad
from .functions import concatenate, formula, maximum, minimum, stack, where

if TYPE_CHECKING:
    from .compiler import compile
    from .explanation import Playground, explain
    from .nn import (
        MLP,
        SGD,
        Adam,
        AdamW,
        BatchNorm1d,
        Conv2d,
        Dropout,
        Embedding,
        Flatten,
        Layer,
        LayerNorm,
        MaxPool2d,
        Module,
        Neuron,
        Optimizer,
        Sequential,
        binary_cross_entropy,
        binary_cross_entropy_with_logits,
        categorical_cross_entropy,
        clip_grad_norm,
        cross_entropy,
        hinge,
        load,
        mae,
        mse,
        save,
    )
    from .train import History, fit
    from .transforms import grad, gradcheck, hessian, jacobian, jvp, value_and_grad, vjp
    from .viz import (
        Figure,
        Movie,
        draw,
        draw_network,
        plot_boundary,
        plot_fit,
        plot_gradients,
        plot_history,
        plot_landscape,
        plot_neurons,
    )
else:

    def __getattr__(name: str) -> object:
        """Import a public name on first use, so that importing the package is fast."""
        if name == "nn":  # for `mg.nn.Module`, as in PyTorch
            return import_module(".nn", __name__)
        if name in __all__:
            for subpackage_name in ("nn", "transforms", "compiler", "train", "viz", "explanation"):
                subpackage = import_module(f".{subpackage_name}", __name__)
                if name in subpackage.__all__:
                    return globals().setdefault(name, getattr(subpackage, name))
        raise create_attribute_error(name, __name__)


__all__ = [
    "Adam",
    "AdamW",
    "BatchNorm1d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Figure",
    "Flatten",
    "History",
    "Layer",
    "LayerNorm",
    "MLP",
    "MaxPool2d",
    "Module",
    "Movie",
    "Neuron",
    "Op",
    "Optimizer",
    "Parameter",
    "Playground",
    "SGD",
    "Sequential",
    "Value",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "categorical_cross_entropy",
    "clip_grad_norm",
    "compile",
    "concatenate",
    "cross_entropy",
    "draw",
    "draw_network",
    "explain",
    "fit",
    "formula",
    "grad",
    "gradcheck",
    "hessian",
    "hinge",
    "jacobian",
    "jvp",
    "load",
    "mae",
    "maximum",
    "minimum",
    "mse",
    "no_grad",
    "plot_boundary",
    "plot_fit",
    "plot_gradients",
    "plot_history",
    "plot_landscape",
    "plot_neurons",
    "save",
    "stack",
    "value_and_grad",
    "vjp",
    "where",
]


def __dir__() -> list[str]:
    return __all__
