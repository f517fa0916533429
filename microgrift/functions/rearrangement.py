"""NumPy's functions that select, reorder, repeat or pad the elements of one array.

Each is linear, so its VJP moves the gradient back to where the elements came from. A gather by an
index array is the slowest way to do that, and is used only where no slice or broadcast applies.
"""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine import (
    ARRAY_OPERAND,
    NUMPY_OVERRIDES,
    ArrayOp,
    Key,
    Op,
    Operand,
    RearrangementOp,
    Tensor,
    Value,
    apply_op,
    array_ops,
    indexing,
)
from ..utils import Array, Axis, Shape, freeze_array, get_dtype, get_shape
from .manipulation import slice_axis, to_operand, to_value

Integers: TypeAlias = int | Sequence[int]
PadWidth: TypeAlias = Integers | Sequence[Sequence[int]] | Mapping[int, Integers]
PadMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]

_PAD_MODES = get_args(PadMode)  # NumPy's other modes compute new elements
_ARRAY_KEY = (ARRAY_OPERAND,)  # the key of x[indices]

# Splitting and reordering


def _split(ary: Operand, indices_or_sections: Integers, axis: int = 0) -> list[Value]:
    x = to_value(ary)
    length = x.shape[axis]
    boundaries: Iterable[int]
    if isinstance(indices_or_sections, Iterable) and np.ndim(indices_or_sections):
        boundaries = [0, *indices_or_sections, length]
    else:
        section_count = np.asarray(indices_or_sections).item()
        if length % section_count or section_count < 0:
            raise ValueError(
                "indices_or_sections must be a positive divisor of the axis length "
                f"{length}, got {section_count}"
            )
        boundaries = (i * length // int(section_count) for i in range(int(section_count) + 1))
    return [slice_axis(x, axis, start, stop) for start, stop in pairwise(boundaries)]


flip: Op = RearrangementOp(
    "flip", np.flip, lambda g, out, x, axis: flip(g, axis=axis), numpy_name="flip"
)


def _flip(m: Value, axis: Axis = None) -> Value:
    return flip(m, axis=None if axis is None else normalize_axis_tuple(axis, m.ndim))


roll: Op = RearrangementOp(
    "roll",
    np.roll,
    lambda g, out, x, shift, axis: roll(g, shift=np.multiply(shift, -1).tolist(), axis=axis),
    numpy_name="roll",
)


def _roll(a: Value, shift: Integers, axis: Axis = None) -> Value:
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    return apply_op(roll, (a,), {"shift": np.asarray(shift).tolist(), "axis": axes})


# Gathering. The indices are non-negative and refer to the flattened array, for which NumPy is
# several times as fast as for one index array per axis.


def compute_take_vjp(g: Tensor, out: Tensor, x: Tensor, flat_indices: Tensor) -> Tensor:
    """Each element receives the sum of the gradients of its copies."""
    shape = get_shape(x)
    if type(g) is np.ndarray and type(flat_indices) is np.ndarray:  # a faster form of the same sum
        return np.bincount(flat_indices.ravel(), g.ravel(), math.prod(shape)).reshape(shape)
    g, flat_indices = (array_ops.reshape(y, shape=(-1,)) for y in (g, flat_indices))
    flat_gradient = indexing.scatter(g, flat_indices, key=_ARRAY_KEY, shape=(math.prod(shape),))
    return array_ops.reshape(flat_gradient, shape=shape)


take = RearrangementOp("take", np.take, compute_take_vjp, None, numpy_name="take")


@lru_cache(maxsize=16)
def _compute_flat_offsets(shape: Shape, axis: int) -> tuple[Array, Array]:
    """Return the two terms of an element's flat index: that of `axis`, and that of the others."""
    strides = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    terms = [*map(operator.mul, np.indices(shape, sparse=True), strides)]
    axis_offsets = terms.pop(axis).ravel()
    return freeze_array(axis_offsets), freeze_array(sum(terms, np.zeros(1, int)))


def _compute_flat_indices(indices: Tensor, axis: int, shape: Shape) -> Tensor:
    """Convert `indices` along `axis` to indices into the flattened array of `shape`."""
    axis_offsets, other_offsets = _compute_flat_offsets(shape, axis)
    if not other_offsets.size:  # NumPy checks no bounds if the result is empty
        return array_ops.astype(indices + other_offsets, dtype=np.intp)
    return indexing.index(axis_offsets, indices, key=_ARRAY_KEY) + other_offsets


def _take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Value:
    x, index_array = to_value(arr), to_operand(indices)
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = normalize_axis_index(axis, ndim := x.ndim)
    if get_dtype(index_array).kind not in "iu":
        raise IndexError(f"indices must hold integers, got dtype {get_dtype(index_array)}")
    if len(get_shape(index_array)) != ndim:
        raise ValueError(f"indices must have {ndim} axes, got shape {get_shape(index_array)}")
    try:
        flat_indices = _compute_flat_indices(index_array, axis, x.shape)
    except (IndexError, ValueError) as error:
        raise IndexError(
            f"indices of shape {get_shape(index_array)} must be within bounds on axis {axis} of "
            f"shape {x.shape}, and broadcast against its other axes"
        ) from error
    return apply_op(take, (x, flat_indices))


def compute_sort_vjp(g: Tensor, out: Tensor, x: Tensor, axis: int) -> Tensor:
    """Sorting takes the elements at the indices that `argsort` returns."""
    indices = argsort(x, axis=axis, kind="stable")
    return compute_take_vjp(g, out, x, _compute_flat_indices(indices, axis, get_shape(x)))


argsort = ArrayOp("argsort", np.argsort, None, numpy_name="argsort")
sort = RearrangementOp("sort", np.sort, compute_sort_vjp, numpy_name="sort")


def _sort(
    a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Value:
    """Override `np.sort`. Equal elements receive their gradients as in a stable sort."""
    a, axis = (a.reshape(-1), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    return sort(a, axis=axis)


# Repetition. The copies are made by broadcasting along new axes, which are then merged with the
# existing ones: a new axis before an existing one tiles it, and a new axis after it repeats it.


def _tile(A: Value, reps: Integers) -> Value:
    counts = [*map(operator.index, np.ravel(reps).tolist())]
    counts = [1] * (A.ndim - len(counts)) + counts
    lengths = (1,) * (len(counts) - A.ndim) + A.shape
    source = A.reshape([*chain.from_iterable((1, length) for length in lengths)])
    tiles = array_ops.broadcast(source, shape=tuple(chain.from_iterable(zip(counts, lengths))))
    return tiles.reshape([*map(operator.mul, counts, lengths)])


def _repeat(a: Value, repeats: Integers, axis: int | None = None) -> Value:
    if axis is None or not a.ndim:
        a, axis = a.reshape(-1), axis or 0
    axis = normalize_axis_index(axis, a.ndim)
    leading, length, trailing = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if not isinstance(repeats, int | np.integer):  # each element has its own count
        key: Key = (*[slice(None)] * axis, np.arange(length).repeat(repeats))
        return a[key]
    source, count = a.reshape(*leading, length, 1, *trailing), int(repeats)
    copies = array_ops.broadcast(source, shape=(*leading, length, count, *trailing))
    return copies.reshape(*leading, length * count, *trailing)


# Padding


def _parse_pad_width(pad_width: PadWidth, ndim: int) -> list[list[int]]:
    """Return the number of elements to add before and after each axis."""
    widths = np.zeros((ndim, 2), int)
    for axis, width in pad_width.items() if isinstance(pad_width, Mapping) else [(..., pad_width)]:
        if (width_array := np.asarray(width)).dtype.kind != "i":
            raise TypeError(f"pad_width must hold integers, got pad_width={pad_width!r}")
        if min(width_array.flat) < 0:
            raise ValueError(f"pad_width must not be negative, got pad_width={pad_width!r}")
        widths[axis] = width_array
    pairs: list[list[int]] = widths.tolist()
    return pairs


@lru_cache(maxsize=16)  # `np.pad` takes longer than several ops on a small array
def _compute_padded_indices(length: int, before: int, after: int, mode: PadMode) -> Array:
    return freeze_array(np.pad(np.arange(length), (before, after), mode))


def _pad(
    array: Value,
    pad_width: PadWidth,
    mode: PadMode = "constant",
    constant_values: float | Array | None = None,
) -> Value:
    if mode not in _PAD_MODES:
        raise TypeError(f"mode must be one of {_PAD_MODES}, got mode={mode!r}")
    widths = _parse_pad_width(pad_width, array.ndim)
    if mode != "constant":
        if constant_values is not None:
            raise ValueError(f"constant_values requires mode='constant', got mode={mode!r}")
        flat_indices = np.zeros((), int)
        for length, (before, after) in zip(array.shape, widths):
            axis_indices = _compute_padded_indices(length, before, after, mode)
            flat_indices = flat_indices[..., None] * length + axis_indices
        return take(array, flat_indices)
    interior = tuple(slice(before, before + n) for n, (before, _) in zip(array.shape, widths))
    shape = tuple(before + n + after for n, (before, after) in zip(array.shape, widths))
    if constant_values is None:
        return indexing.scatter_add(array, keys=(interior,), shape=shape)
    zeros = np.zeros(array.shape, array.dtype)
    border = np.pad(zeros, widths or 0, constant_values=constant_values)
    return indexing.scatter_add(array, border, keys=(interior, (...,)), shape=shape)


NUMPY_OVERRIDES |= {
    np.split: _split,
    np.flip: _flip,
    np.roll: _roll,
    np.take_along_axis: _take_along_axis,
    np.sort: _sort,
    np.tile: _tile,
    np.repeat: _repeat,
    np.pad: _pad,
}
