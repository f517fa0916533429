"""Converting a network's input, a sample or a batch, to Values of the right shape and dtype."""

from typing import TypeAlias

import numpy as np

from ..engine import Tensor, Value, array_ops, get_data
from ..functions import to_operand
from ..utils import Array, Shape, get_shape, read_real_array, to_data

Input: TypeAlias = object  # a number, a Value, an array, a table, or nested lists of those

_NATIVE_TYPES = (Value, list, tuple, np.ndarray, float)  # their conversion fails or is lossless


def read_input(x: Input) -> Tensor:
    """Convert a model's input to a Value or to real data, locating any invalid cell."""
    if isinstance(x, _NATIVE_TYPES):
        try:
            return to_operand(x)
        except (TypeError, ValueError):
            if _contains_value(x):
                raise
    return read_real_array(x, "the input")


def _contains_value(x: object) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_contains_value, x))
    return isinstance(x, Value)


def prepare_input(x: Input, model: object, weight: Value) -> Value:
    """Return `x` as a Value of shape `(..., nin)`, to match `weight`, the first of `model`."""
    weight_data: Array = get_data(weight)  # type: ignore[assignment]  # a weight has an axis
    nin, dtype = weight_data.shape[-1], weight_data.dtype
    if type(x) is np.ndarray and x.ndim == 2 and x.shape[1] == nin and x.dtype is dtype:
        return Value(x, "x", requires_grad=False)  # fast path: a batch that needs no conversion
    inputs = read_input(x)
    shape = get_shape(inputs)
    if nin == 1 and len(shape) < 2 and shape != (1,):  # a scalar, or a 1-D batch of scalars
        inputs = array_ops.reshape(inputs, shape=(*shape, 1))
    elif shape[-1:] != (nin,):
        expected = "1 input" if nin == 1 else f"{nin} inputs"
        raise ValueError(f"{model} takes {expected}, but {_describe_input_shape(shape)}")

    if not isinstance(inputs, Value):
        return Value(np.asarray(inputs, dtype), "x", requires_grad=False)
    if inputs.dtype != dtype and inputs.dtype.kind == "f":  # ops promote integers themselves
        return array_ops.astype(inputs, dtype=dtype.type)
    return inputs


def _describe_input_shape(shape: Shape) -> str:
    if len(shape) < 2:
        return f"this sample has {shape[0] if shape else 1}"
    return f"the rows of this batch, of shape {shape}, have {shape[-1]}"


def prepare_scalar_input(x: Input, model: object, weight: Value) -> list[Value] | Value:
    """Return a sample as a list of scalar Values, and a batch as `prepare_input` does."""
    if type(x) is not np.ndarray or x.ndim < 2:
        x = x if isinstance(x, list | tuple) else read_input(x)
        scalars = _split_sample(x)
        if len(scalars) == weight.shape[-1]:
            return scalars
    inputs = prepare_input(x, model, weight)
    return list(inputs) if inputs.ndim == 1 else inputs


def _split_sample(x: Tensor | list[object] | tuple[object, ...]) -> list[Value]:
    """Return the elements of a 1-D sample as Values, or [] for a batch or an array Value."""
    if isinstance(x, Value):
        return [] if x.shape else [x]
    elements = x if isinstance(x, list | tuple) else np.atleast_1d(x)
    if any(isinstance(element, list | tuple) or get_shape(element) for element in elements):
        return []
    return [
        element
        if isinstance(element, Value)
        else Value(float(to_data(element)), f"x[{index}]", requires_grad=False)
        for index, element in enumerate(elements)
    ]
