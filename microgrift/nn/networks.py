"""`Neuron`, `Layer` and `MLP`, which compute `a = activation(z)` from `z = x @ Wᵀ + b`.

As in textbooks, `z` is the pre-activation and `a` is the activation.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from ..engine import Operand, Parameter, Value, create_view, is_grad_enabled, mark_model_output
from ..functions import stack, to_value
from ..utils import Array, Data, DefaultName, Shape, get_shape, read_real_array
from .activations import Activation, get_activation_function, get_activation_name
from .affine import apply_affine
from .assignment import require_constant
from .initializers import Seed, initialize_parameters
from .inputs import Input, prepare_input, prepare_scalar_input, read_input
from .module import Module
from .weight_list import WeightList


class Network(Module):
    """Base class of the built-in models, whose input is always numeric."""

    def _read_table(self, table: object) -> Data:
        return read_real_array(table)  # validated here, so that an error can name the column


class AffineModule(Network):
    """Base class of `Neuron` and `Layer`: a weight, a bias and an activation function."""

    # Scalar views are cached, so that each weight is one graph node however often it is used.
    # Slots are not in `vars(self)`, which keeps the caches out of checkpoints and pickles.
    __slots__ = ("_cached_neurons", "_cached_weights")

    weight: Value
    bias: Value
    activation: Activation
    pre_activation_label = DefaultName("z")
    activation_label = DefaultName("a")

    def _initialize(
        self, weight_shape: Shape, activation: Activation, seed: Seed, dtype: DTypeLike
    ) -> None:
        weight, bias = initialize_parameters(weight_shape, activation, seed, dtype)
        self.weight = Parameter(weight, "W" if weight.ndim == 2 else "w")
        self.bias = Parameter(bias, "b")
        self.activation = activation

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return self.weight.shape[-1]

    def _apply_activation(self, z: Value) -> Value:
        a = get_activation_function(self.activation)(z)
        z.label = self.pre_activation_label
        a.label = a.label or self.activation_label
        return a

    def _has_class_axis(self, X: object, scores: Array) -> bool:
        return self.bias.size > 1

    def __getstate__(self) -> dict[str, object]:
        return dict(vars(self))


class Neuron(AffineModule):
    """One neuron: a weighted sum of its inputs, plus a bias, through an activation function.

    Parameters
    ----------
    nin
        The number of inputs.
    activation
        The name of an activation function, or a function from a Value to a Value.
    seed
        An integer or a NumPy `Generator`, for reproducible initial weights.

    Examples
    --------
    >>> neuron = Neuron(2, "relu")
    >>> neuron.w, neuron.b = [1, 2], -1
    >>> neuron([3, 4]).data
    10.0
    """

    def __init__(self, nin: int, activation: Activation = "tanh", *, seed: Seed = None) -> None:
        self._initialize((nin,), activation, seed, float)

    def forward(self, x: Input) -> Value:
        """Compute the activation. For one sample, each product and sum is a node of the graph.

        Parameters
        ----------
        x
            A sample of shape `(nin,)`, or a batch of shape `(..., nin)`.

        Returns
        -------
        Value
            One scalar per sample.
        """
        if self.activation == "softmax":
            raise ValueError("a softmax neuron has no output by itself; call its whole layer")
        prepare = prepare_scalar_input if is_grad_enabled() else prepare_input
        inputs = prepare(x, self, self.weight)
        if isinstance(inputs, list):
            return self._apply_activation(self._compute_pre_activation(inputs))
        return self._apply_activation(inputs @ self.weight + self.bias)

    def _compute_pre_activation(self, inputs: Sequence[Value]) -> Value:
        first_product, *other_products = (w * x for w, x in zip(self.w, inputs))
        return sum(other_products, first_product) + self.b

    @property
    def w(self) -> WeightList:
        """The weights, as scalar views of `.weight`. Assigning numbers sets their data."""
        weights: WeightList | None = getattr(self, "_cached_weights", None)
        if weights is None or weights.base is not self.weight:
            weights = self._cached_weights = WeightList(self.weight)
        return weights

    @w.setter
    def w(self, data: Operand) -> None:
        self.weight.data = require_constant("w", data)

    @property
    def b(self) -> Value:
        """The bias, as a scalar Value. Assigning a number sets its data."""
        return self.bias

    @b.setter
    def b(self, data: Operand) -> None:
        if data is not self.bias:  # under no_grad, `neuron.b += 1` has already updated it
            self.__setattr__("bias", require_constant("b", data))

    def __repr__(self) -> str:
        return f"Neuron({self.nin}, {get_activation_name(self.activation)!r})"


class Layer(AffineModule):
    """A fully connected layer. Row i of `.weight` holds the weights of neuron i.

    Parameters
    ----------
    nin, nout
        The numbers of inputs and of neurons.
    activation
        The name of an activation function, or a function from a Value to a Value.
    seed
        An integer or a NumPy `Generator`, for reproducible initial weights.
    dtype
        The dtype of the parameters: float64 or float32.

    Examples
    --------
    >>> layer = Layer(3, 2)
    >>> layer.neurons[1].w[2].data = 0.5
    >>> float(layer.weight.data[1, 2])
    0.5
    """

    def __init__(
        self,
        nin: int,
        nout: int,
        activation: Activation = "tanh",
        *,
        seed: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        self._initialize((nout, nin), activation, seed, dtype)

    @property
    def nout(self) -> int:
        """The number of neurons."""
        return self.weight.shape[0]

    def forward(self, x: Input) -> Value:
        """Compute the activations of all neurons, with one matrix product.

        Parameters
        ----------
        x
            A sample of shape `(nin,)`, or a batch of shape `(..., nin)`.

        Returns
        -------
        Value
            The activations, of shape `(..., nout)`. If `nout` is 1, that axis is removed.
        """
        return self._compute_activations(prepare_input(x, self, self.weight), squeeze=True)

    def _compute_activations(self, x: Value, squeeze: bool) -> Value:
        """Apply the layer to a validated input. `squeeze` removes an output axis of length 1."""
        if isinstance(self.activation, str):
            return self._apply_activation(apply_affine(x, self.weight, self.bias, squeeze))
        # A custom activation may reduce over the last axis, so that axis is removed afterward.
        a = self._apply_activation(apply_affine(x, self.weight, self.bias, squeeze=False))
        return a.reshape(a.shape[:-1]) if squeeze and a.shape[-1] == 1 else a

    def _compute_scalar_activations(self, inputs: Sequence[Value]) -> list[Value]:
        """Compute the same activations one neuron at a time."""
        neurons = self.neurons
        if isinstance(self.activation, str) and self.activation != "softmax":
            return [
                neuron._apply_activation(neuron._compute_pre_activation(inputs))
                for neuron in neurons
            ]
        # Softmax is not elementwise, and a custom activation need not be.
        z = stack(neuron._compute_pre_activation(inputs) for neuron in neurons)
        return list(self._apply_activation(to_value(z)))

    @property
    def neurons(self) -> tuple[Neuron, ...]:
        """The layer's neurons, whose `.w` and `.b` are views of `.weight` and `.bias`."""
        key = (id(self.weight), id(self.bias), self.activation)
        cached_key, neurons = getattr(self, "_cached_neurons", (None, ()))
        if cached_key != key:
            neurons = tuple(map(self._create_neuron, range(self.nout)))
            self._cached_neurons = key, neurons
        return neurons

    def _create_neuron(self, index: int) -> Neuron:
        neuron = Neuron.__new__(Neuron)
        neuron.weight = create_view(self.weight, (index,))
        neuron.bias = create_view(self.bias, (index,))
        neuron.activation = self.activation
        neuron.pre_activation_label = DefaultName(f"{self.pre_activation_label}[{index}]")
        neuron.activation_label = DefaultName(f"{self.activation_label}[{index}]")
        return neuron

    def __repr__(self) -> str:
        return f"Layer({self.nin}, {self.nout}, {get_activation_name(self.activation)!r})"


class MLP(Network):
    """A multilayer perceptron: a sequence of fully connected layers.

    Parameters
    ----------
    nin
        The number of inputs.
    nouts
        The number of neurons in each layer, ending with the output layer.
    activation, output
        The activation functions of the hidden layers and of the output layer, as for `Layer`.
    seed
        An integer or a NumPy `Generator`, for reproducible initial weights.
    dtype
        The dtype of the parameters: float64 or float32.

    Attributes
    ----------
    layers
        The list of layers, in the order in which they are applied. Any Module can be inserted.

    Examples
    --------
    >>> model = MLP(2, [4, 1], seed=0)
    >>> model([1, 0]).shape, model([[1, 0], [0, 1], [1, 1]]).shape
    ((), (3,))
    """

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        activation: Activation = "tanh",
        output: Activation = "linear",
        *,
        seed: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        if np.ndim(nouts) != 1 or not len(nouts):
            raise ValueError(f"nouts must be a list of layer sizes, such as [4, 1], got {nouts!r}")
        get_activation_function(activation)  # validates the name, even with no hidden layer
        rng = np.random.default_rng(seed)
        self.layers: list[Layer] = []
        for k, (input_count, output_count) in enumerate(pairwise([nin, *nouts]), start=1):
            layer_activation = activation if k < len(nouts) else output
            layer = Layer(input_count, output_count, layer_activation, seed=rng, dtype=dtype)
            layer.weight.label, layer.bias.label = f"W{k}", f"b{k}"
            layer.pre_activation_label = DefaultName(f"z{k}")
            layer.activation_label = DefaultName(f"a{k}")
            self.layers.append(layer)

    def forward(self, x: Input) -> Value:
        """Apply each layer to the output of the previous one.

        Parameters
        ----------
        x
            A sample of shape `(nin,)`, or a batch of shape `(..., nin)`.

        Returns
        -------
        Value
            The output, of shape `(..., nouts[-1])`. If that size is 1, the axis is removed.
        """
        layers = self.layers
        for layer in layers:
            if type(layer) is not Layer or "forward" in layer.__dict__:
                return self._call_layers(x)
        # Fast path: between built-in layers, the input needs no conversion or validation.
        a = prepare_input(x, self, layers[0].weight)
        for layer in layers[:-1]:
            a = layer._compute_activations(a, squeeze=False)
        return layers[-1]._compute_activations(a, squeeze=True)

    def _call_layers(self, x: Input) -> Value:
        """Call each layer as a Module. As in `forward`, only the last drops an axis of length 1."""
        if isinstance(self.layers[0], AffineModule):
            a = prepare_input(x, self, self.layers[0].weight)
        else:
            data = read_input(x)
            a = data if isinstance(data, Value) else Value(data, "x", requires_grad=False)
        for layer in self.layers:
            batch_shape = get_shape(a)[:-1]
            a = layer(a)
            if isinstance(layer, Network) and get_shape(a) == batch_shape:
                a = a.reshape(*batch_shape, 1)
        return a.reshape(batch_shape) if get_shape(a) == (*batch_shape, 1) else a

    def unrolled(self, x: Input) -> Value:
        """Compute `model(x)`, recording every scalar multiplication and addition as a node.

        Parameters
        ----------
        x
            A sample or a batch.

        Returns
        -------
        Value
            The same output as `model(x)`, with the same gradients.

        Raises
        ------
        TypeError
            If the model or one of its layers has a custom `forward` or `__call__`.
        """
        self._require_builtin_forward()
        inputs = prepare_scalar_input(x, self, self.layers[0].weight)
        if not isinstance(inputs, list):  # a batch
            outputs = to_value(stack(map(self.unrolled, inputs)))
            mark_model_output(outputs)
            return outputs
        for layer in self.layers:
            inputs = layer._compute_scalar_activations(inputs)
        return inputs[0] if len(inputs) == 1 else to_value(stack(inputs))

    def _require_builtin_forward(self) -> None:
        custom_modules: list[Module] = [
            layer for layer in self.layers if not _has_inherited_forward(layer, Layer)
        ]
        if not _has_inherited_forward(self, MLP) and type(self).unrolled is MLP.unrolled:
            custom_modules.append(self)
        if custom_modules:
            raise TypeError(
                f"unrolled cannot expand the custom forward of {type(custom_modules[0]).__name__} "
                "into neurons; call model(x) instead"
            )

    def _has_class_axis(self, X: object, scores: Array) -> bool:
        if isinstance(last_layer := self.layers[-1], AffineModule):
            return last_layer._has_class_axis(X, scores)
        return super()._has_class_axis(X, scores)

    def __repr__(self) -> str:
        if not self.layers or not all(isinstance(layer, Layer) for layer in self.layers):
            return f"MLP(layers={self.layers!r})"
        first, last = self.layers[0], self.layers[-1]
        hidden = f"{get_activation_name(first.activation)!r}, " if first is not last else ""
        sizes = [layer.nout for layer in self.layers]
        return f"MLP({first.nin}, {sizes}, {hidden}output={get_activation_name(last.activation)!r})"


def _has_inherited_forward(module: object, base: type[Module]) -> bool:
    """Return whether calling `module` runs exactly `base.forward`."""
    return (
        isinstance(module, base)
        and type(module).forward is base.forward
        and type(module).__call__ is base.__call__
        and "forward" not in vars(module)
    )
