"""`Sequential`, which chains modules, functions and named activations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast, overload

from ...engine import Value
from ...utils import Array, get_ndim, get_shape
from ..activations import Activation, get_activation_function, get_activation_name
from ..inputs import Input
from ..module import Module
from ..networks import MLP, AffineModule
from .base import to_input_value


class ActivationLayer(Module):
    """The module in which a `Sequential` stores a function or the name of an activation."""

    def __init__(self, activation: Activation) -> None:
        get_activation_function(activation)  # validates the name
        self.activation = activation

    def forward(self, x: Input) -> Value:
        return get_activation_function(self.activation)(to_input_value(x))

    def __repr__(self) -> str:
        name = get_activation_name(self.activation)
        return repr(name) if isinstance(self.activation, str) else name


class Sequential(Module):
    """Applies each layer to the output of the previous one.

    Parameters
    ----------
    *layers
        Modules, functions from a Value to a Value, and names of activation functions.

    Attributes
    ----------
    layers
        The list of modules, which indexing and iterating over the model also give.

    Examples
    --------
    >>> from microgrift import Layer
    >>> model = Sequential(Layer(2, 4, "linear"), "relu", Layer(4, 1, "linear"))
    >>> model([[1, 0], [0, 1], [1, 1]]).shape, model[0].weight.shape
    ((3,), (4, 2))
    """

    def __init__(self, *layers: Module | Activation) -> None:
        for index, layer in enumerate(layers):
            if isinstance(layer, type) or not (callable(layer) or isinstance(layer, str)):
                raise TypeError(
                    f"layers[{index}] must be a Module instance, a function or an activation name, "
                    f"got {layer!r}; write Sequential(Flatten(), ...) or Sequential(*layers)"
                )
        self.layers = [x if isinstance(x, Module) else ActivationLayer(x) for x in layers]

    def forward(self, x: Input) -> Value:
        """Apply the layers in order.

        Parameters
        ----------
        x
            The input of the first layer.

        Returns
        -------
        Value
            The output of the last layer. As in an `MLP`, a `Layer` with one output passes an axis
            of length 1 to the next layer, and that axis is removed from the model's output.
        """
        output: Any = x
        is_squeezed = False  # whether `output` lacks the last axis of a layer with one output
        column_shape = None  # the shape of that output with the axis
        for layer in self._iterate_layers():
            if is_squeezed and not _is_elementwise(layer):
                output, is_squeezed = output.reshape(column_shape), False
            x, output = output, layer(output)
            if _has_one_output(layer) and get_ndim(output) < max(get_ndim(x), 2):
                is_squeezed, column_shape = True, (*output.shape, 1)
        is_column = get_shape(output) == column_shape
        return cast(Value, output.reshape(output.shape[:-1]) if is_column else output)

    def _iterate_layers(self) -> Iterator[Module]:
        """Yield the layers, with each nested `Sequential` replaced by its own layers."""
        for layer in self.layers:
            if type(layer) is Sequential and "forward" not in vars(layer):
                yield from layer._iterate_layers()
            else:
                yield layer

    def _has_class_axis(self, X: object, scores: Array) -> bool:
        modules = [layer for layer in self.layers if not isinstance(layer, ActivationLayer)]
        if modules and isinstance(modules[-1], AffineModule | MLP | Sequential):
            return modules[-1]._has_class_axis(X, scores)
        return super()._has_class_axis(X, scores)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"


def _has_one_output(layer: Module) -> bool:
    last_layer = layer.layers[-1] if isinstance(layer, MLP) else layer
    return isinstance(last_layer, AffineModule) and last_layer.bias.size == 1


def _is_elementwise(layer: Module) -> bool:
    activation = layer.activation if isinstance(layer, ActivationLayer) else None
    return isinstance(activation, str) and activation != "softmax"
