"""Recognizing the built-in models, and registering them so that `load` can construct them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .layers import (
    ActivationLayer,
    BatchNorm1d,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    MaxPool2d,
    Sequential,
)
from .module import Module
from .networks import MLP, AffineModule, Layer, Neuron
from .serialization import ModuleSpec, is_registered, register_module

register_module(ModuleSpec(MLP, (), lambda: MLP(1, [1]), lambda: 1))  # `load` replaces its layers


def _register_class(
    cls: type[Module], shape_arguments: tuple[str, ...] = (), other_arguments: tuple[str, ...] = ()
) -> None:
    """Register a class whose weight has the shape that `shape_arguments` give, if it has one."""

    def count_elements(**arguments: ArrayLike) -> int:
        sizes = [int(size) for name in shape_arguments for size in np.ravel(arguments[name])]
        return math.prod(sizes) if sizes else 0

    register_module(ModuleSpec(cls, shape_arguments + other_arguments, cls, count_elements))


_register_class(Neuron, ("nin",), ("activation",))
_register_class(Layer, ("nin", "nout"), ("activation",))
_register_class(Sequential)
_register_class(ActivationLayer, (), ("activation",))
_register_class(Flatten, (), ("start_dim", "end_dim"))
_register_class(Embedding, ("num_embeddings", "embedding_dim"))
_register_class(Dropout, (), ("p",))
_register_class(BatchNorm1d, ("num_features",), ("eps", "momentum"))
_register_class(LayerNorm, ("normalized_shape",), ("eps",))
_register_class(Conv2d, ("in_channels", "out_channels", "kernel_size"), ("stride", "padding"))
_register_class(MaxPool2d, (), ("kernel_size", "stride", "padding"))


def get_layers(model: object) -> list[AffineModule]:
    """Return the layers of a Neuron, a Layer or an MLP made only of Layers, and otherwise []."""
    if isinstance(model, MLP) and all(isinstance(layer, Layer) for layer in model.layers):
        return list(model.layers)
    return [model] if isinstance(model, AffineModule) else []


def has_builtin_classes(model: object) -> bool:
    """Return whether a model and its layers are exactly the built-in classes, unmodified."""
    layers = get_layers(model)
    return bool(layers) and all(map(is_registered, (model, *layers)))


def is_fully_builtin(model: object) -> bool:
    """Return whether a model runs no user-defined code, including activation functions."""
    return has_builtin_classes(model) and all(
        isinstance(layer.activation, str) for layer in get_layers(model)
    )
