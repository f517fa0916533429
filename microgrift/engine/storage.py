"""Reading and writing a Value's data and gradient, without affecting any recorded graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..utils import Array, Data, freeze_array, get_shape, to_data
from .array_ops import reshape, transpose
from .indexing import index

if TYPE_CHECKING:
    from .value import Value

_VIEW_OPS = (index, reshape, transpose)  # each output element is an element of the first input


def cast_like(new_data: object, value: Value, parameter_name: str) -> Data:
    """Return a read-only copy of `new_data` with the shape and floating-point dtype of `value`."""
    shape, dtype = value.shape, value.dtype
    if type(new_data) is np.ndarray and new_data.shape == shape != () and new_data.dtype is dtype:
        return freeze_array(new_data.copy())
    data = to_data(new_data)
    if type(data) is float and type(value._raw_data) is float:
        return data
    if get_shape(data) not in (shape, ()):
        raise ValueError(
            f"{parameter_name} must have the Value's shape {shape}, got shape {get_shape(data)}"
        )
    return freeze_array(to_data(np.full(shape, data, dtype if dtype.kind == "f" else None)))


class GradientBuffer:
    """A writable gradient array that `.grad` has returned. Until then, Values may share one array.

    `is_defined` is false if the array was created as the zeros that precede any backward pass.
    """

    def __init__(self, array: Array, is_defined: bool) -> None:
        self.array = array
        self.is_defined = is_defined

    def __add__(self, contribution: Data) -> Array:
        return self.array + contribution


def get_gradient(value: Value) -> Data | None:
    """Return the gradient of `value` without copying it, or None if it has none."""
    gradient = value._grad
    if isinstance(gradient, GradientBuffer):
        return gradient.array if gradient.is_defined or np.any(gradient.array) else None
    return gradient


def read_gradient(value: Value, backward_count: int) -> Array | float:
    """Implement the getter of `Value.grad`."""
    gradient = value._grad
    if gradient is None and value.op in _VIEW_OPS and (chain := _find_view_chain(value)):
        part = _apply_view_ops(chain, chain[0].grad)  # a NumPy view, so writes reach the leaf
        return part if value.shape else float(part)
    if not isinstance(gradient, GradientBuffer):
        if not value.shape:
            return 0.0 if gradient is None else float(gradient)
        array = np.zeros(value.shape, value.dtype) if gradient is None else np.array(gradient)
        gradient = value._grad = GradientBuffer(array, is_defined=gradient is not None)
    if value.op is None and value._grad_version < backward_count:
        value._grad_version = backward_count  # the caller may write into the array
    return gradient.array


def write_gradient(value: Value, new_gradient: object, backward_count: int) -> None:
    """Implement the setter of `Value.grad`."""
    gradient = value._grad
    if gradient is None and value.op in _VIEW_OPS and (chain := _find_view_chain(value)):
        leaf = chain[0]
        flat_indices = _apply_view_ops(chain, np.arange(leaf.size).reshape(leaf.shape))
        leaf_gradient = np.array(leaf.grad)
        part = 0.0 if new_gradient is None else cast_like(new_gradient, value, "gradient")
        np.put(leaf_gradient, flat_indices, part)
        leaf.grad = leaf_gradient
    elif new_gradient is None or (type(new_gradient) in (int, float) and new_gradient == 0):
        value._grad = None
    else:
        if type(gradient) is not GradientBuffer or new_gradient is not gradient.array:
            value._grad = cast_like(new_gradient, value, "gradient")
        value._grad_version = backward_count + 1  # newer than every backward pass so far


def _find_view_chain(value: Value) -> list[Value]:
    """Return the nodes from a leaf with a gradient to `value`, if only view ops connect them.

    After `loss.backward()`, the expression `w[0]` creates a new node that no backward pass has
    reached. Its `.grad` refers to the corresponding elements of `w.grad`.
    """
    chain = [value]
    while chain[-1].op in _VIEW_OPS:
        chain.append(chain[-1]._inputs[0])
    source = chain[-1]
    return chain[::-1] if source.op is None and get_gradient(source) is not None else []


def _apply_view_ops(chain: list[Value], data: Data) -> Array:
    for node in chain[1:]:
        assert node.op is not None
        data = node.op.forward(data, *node._operands[1:], **node._options)
    return np.asarray(data)
