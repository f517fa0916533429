"""NumPy's functions that join arrays or change their shape, and the conversion of operands."""

from collections.abc import Callable, Iterable
from typing import TypeAlias, overload

import numpy as np

from ..engine import (
    NUMPY_OVERRIDES,
    Operand,
    Tensor,
    Value,
    array_ops,
    require_default_keywords,
)
from ..utils import Array, Shape, get_ndim, get_shape, to_data

Override: TypeAlias = Callable[..., Value]

_SEQUENCE_TYPES = (list, tuple)

# Conversion


def to_operand(x: object) -> Tensor:
    """Convert a Value, plain data, or a nested list that may contain Values, to one operand."""
    if isinstance(x, Value):
        return x
    return stack(x) if isinstance(x, _SEQUENCE_TYPES) and _contains_value(x) else to_data(x)


def to_value(x: object) -> Value:
    """Convert `x` as `to_operand` does, and wrap plain data in a constant Value."""
    operand = to_operand(x)
    return operand if isinstance(operand, Value) else Value(operand, requires_grad=False)


def _contains_value(items: Iterable[object]) -> bool:
    for item in items:
        if isinstance(item, Value) or (isinstance(item, _SEQUENCE_TYPES) and _contains_value(item)):
            return True
    return False


def _convert_operands(function_name: str, values: Iterable[Operand]) -> list[Tensor]:
    if not (operands := [to_operand(value) for value in values]):
        raise ValueError(f"{function_name} requires at least one operand, but values is empty")
    return operands


# Joins


@overload
def stack(values: Iterable[Value], axis: int = 0, **keywords: object) -> Value: ...
@overload
def stack(values: Iterable[Operand], axis: int = 0, **keywords: object) -> Tensor: ...
def stack(values: Iterable[Operand], axis: int = 0, **keywords: object) -> Tensor:
    """Join operands of the same shape along a new axis.

    Parameters
    ----------
    values
        Values, numbers, arrays, or nested lists of them.
    axis
        The index of the new axis in the result.
    **keywords
        NumPy's other keywords, which are accepted only with their default values.

    Returns
    -------
    Value or array
        A Value if `values` contains one.

    Raises
    ------
    ValueError
        If `values` is empty, or if the shapes differ.

    Examples
    --------
    >>> stack([Value(1.0), 2.0]).data
    array([1., 2.])
    """
    require_default_keywords(keywords)
    return array_ops.stack(*_convert_operands("stack", values), axis=axis)


@overload
def concatenate(values: Iterable[Value], axis: int | None = 0, **keywords: object) -> Value: ...
@overload
def concatenate(values: Iterable[Operand], axis: int | None = 0, **keywords: object) -> Tensor: ...
def concatenate(values: Iterable[Operand], axis: int | None = 0, **keywords: object) -> Tensor:
    """Join operands along an existing axis.

    Parameters
    ----------
    values
        Values, arrays, or nested lists of Values and numbers.
    axis
        The axis to join along. If None, the operands are flattened first.
    **keywords
        NumPy's other keywords, which are accepted only with their default values.

    Returns
    -------
    Value or array
        A Value if `values` contains one.

    Raises
    ------
    ValueError
        If `values` is empty, or if the shapes differ on an axis other than `axis`.

    Examples
    --------
    >>> concatenate([Value([1.0, 2.0]), [3.0]]).data
    array([1., 2., 3.])
    """
    require_default_keywords(keywords)
    operands = _convert_operands("concatenate", values)
    if axis is None:
        operands, axis = [array_ops.reshape(operand, shape=(-1,)) for operand in operands], 0
    return array_ops.concatenate(*operands, axis=axis)


def _prepend_axes(x: Tensor, ndim: int) -> Tensor:
    """Prepend axes of length 1 until `x` has at least `ndim` axes."""
    missing_count = ndim - get_ndim(x)
    if missing_count <= 0:
        return x
    return array_ops.reshape(x, shape=(1,) * missing_count + get_shape(x))


def _hstack(tup: Iterable[Operand]) -> Tensor:
    operands = [_prepend_axes(x, 1) for x in _convert_operands("hstack", tup)]
    return array_ops.concatenate(*operands, axis=0 if get_ndim(operands[0]) == 1 else 1)


def _vstack(tup: Iterable[Operand]) -> Tensor:
    rows = [_prepend_axes(x, 2) for x in _convert_operands("vstack", tup)]
    return array_ops.concatenate(*rows, axis=0)


def _column_stack(tup: Iterable[Operand]) -> Tensor:
    operands = _convert_operands("column_stack", tup)
    columns = [x if get_ndim(x) > 1 else array_ops.reshape(x, shape=(-1, 1)) for x in operands]
    return array_ops.concatenate(*columns, axis=1)


# Slices


def slice_axis(x: Value, axis: int, start: int | None, stop: int | None) -> Value:
    """Return the elements from `start` to `stop` along `axis`."""
    return x[*[slice(None)] * (axis % x.ndim), start:stop]


# Shape changes. NumPy's function is applied to an uninitialized array, only to obtain its shape.


def _make_reshape_override(function: Callable[..., Array]) -> Override:
    """Make the override for a NumPy function that preserves the order of the elements."""
    return lambda a, *args, **kwargs: a.reshape(
        function(np.empty(a.shape, bool), *args, **kwargs).shape
    )


def _make_transpose_override(function: Callable[..., Array]) -> Override:
    """Make the override for a NumPy function that permutes the axes."""
    # For an input of shape (0, 1, 2, ...), the shape of the output is the permutation.
    return lambda a, *args, **kwargs: a.transpose(
        function(np.empty(range(a.ndim)), *args, **kwargs).shape
    )


def _reshape(a: Value, shape: int | Shape, order: str = "C") -> Value:
    if order not in ("C", "F"):
        raise TypeError(f"order must be 'C' or 'F', got order={order!r}")
    return a.reshape(shape) if order == "C" else a.T.reshape(np.flip(shape).tolist()).T


def _ravel(a: Value, order: str = "C") -> Value:
    if order not in ("C", "F"):
        raise TypeError(
            f"order must be 'C' or 'F', got order={order!r}; to keep an axis, use reshape"
        )
    return (a if order == "C" else a.T).reshape(-1)


def _broadcast_to(array: Value, shape: int | Shape) -> Value:
    return array_ops.broadcast(array, shape=np.broadcast_to(np.empty(array.shape), shape).shape)


NUMPY_OVERRIDES |= {
    np.stack: stack,
    np.concatenate: concatenate,
    np.hstack: _hstack,
    np.vstack: _vstack,
    np.column_stack: _column_stack,
    np.reshape: _reshape,
    np.ravel: _ravel,
    np.squeeze: _make_reshape_override(np.squeeze),
    np.expand_dims: _make_reshape_override(np.expand_dims),
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.swapaxes: _make_transpose_override(np.swapaxes),
    np.moveaxis: _make_transpose_override(np.moveaxis),
    np.broadcast_to: _broadcast_to,
}
