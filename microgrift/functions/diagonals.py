"""NumPy's functions of a matrix's diagonals, and of the triangles that they bound."""

import operator
from functools import lru_cache

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import (
    NUMPY_OVERRIDES,
    ArrayOp,
    ArrayTensor,
    Op,
    RearrangementOp,
    Tensor,
    Value,
    array_ops,
    indexing,
)
from ..utils import Array, Shape, freeze_array, get_dtype, get_shape

# Triangles. The VJP discards the same triangle of the gradient.


@lru_cache(maxsize=8)  # on a small matrix, `np.tril` spends most of its time creating the mask
def _create_lower_mask(shape: Shape, k: int) -> Array:
    if not shape:
        raise TypeError("m must have at least one axis, got a scalar")
    row_count = shape[-2] if len(shape) > 1 else shape[-1]  # NumPy repeats a vector in every row
    return freeze_array(np.tri(row_count, shape[-1], k, bool))


def compute_tril(x: Array, k: int) -> Array:
    return np.where(_create_lower_mask(get_shape(x), k), x, get_dtype(x).type(0))


def compute_triu(x: Array, k: int) -> Array:
    return np.where(_create_lower_mask(get_shape(x), k - 1), get_dtype(x).type(0), x)


tril: Op = RearrangementOp(
    "tril", compute_tril, lambda g, out, x, k: tril(g, k=k), numpy_name="tril"
)
triu: Op = RearrangementOp(
    "triu", compute_triu, lambda g, out, x, k: triu(g, k=k), numpy_name="triu"
)


# Diagonals. The VJP places the gradient on the same diagonal of a matrix of zeros.


def _embed_diagonal(elements: Tensor, shape: Shape, offset: int) -> Tensor:
    """Return matrices of `shape` that are zero except for `elements` at [..., i, i + offset]."""
    *batch_shape, row_count, column_count = shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(row_count - row, column_count - column), 0)
    start, step = row * column_count + column, column_count + 1
    key = (..., slice(start, start + length * step, step))  # the diagonal of a flattened matrix
    flat_shape = (*batch_shape, row_count * column_count)
    flattened = indexing.scatter_add(elements, keys=(key,), shape=flat_shape)
    return array_ops.reshape(flattened, shape=shape)


def compute_diagonal_vjp(
    g: Tensor, out: Tensor, x: ArrayTensor, offset: int, axis1: int, axis2: int
) -> Tensor:
    axes = [*(i for i in range(x.ndim) if i not in (axis1, axis2)), axis1, axis2]
    matrices = _embed_diagonal(g, tuple(x.shape[i] for i in axes), offset)
    return array_ops.transpose(matrices, axes=tuple(map(axes.index, range(x.ndim))))


def compute_trace_vjp(g: Tensor, out: Tensor, x: ArrayTensor, **options: int) -> Tensor:
    """Every element of a diagonal receives the gradient of its sum."""
    return compute_diagonal_vjp(array_ops.reshape(g, shape=(*get_shape(g), 1)), out, x, **options)


diagonal = RearrangementOp("diagonal", np.diagonal, compute_diagonal_vjp, numpy_name="diagonal")
trace = ArrayOp("trace", np.trace, compute_trace_vjp, numpy_name="trace")


def _parse_options(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> dict[str, int]:
    """Return the options of `diagonal` or `trace`, with non-negative axes."""
    offset, ndim = operator.index(offset), a.ndim
    if ndim < 2:
        raise ValueError(f"a diagonal requires at least two axes, got shape {a.shape}")
    axis1, axis2 = normalize_axis_index(axis1, ndim), normalize_axis_index(axis2, ndim)
    return {"offset": offset, "axis1": axis1, "axis2": axis2}


def _diag(v: Value, k: int = 0) -> Tensor:
    if v.ndim == 2:
        return diagonal(v, **_parse_options(v, k))
    if v.ndim != 1:
        raise ValueError(f"v must have one or two axes, got shape {v.shape}")
    offset = operator.index(k)
    return _embed_diagonal(v, (len(v) + abs(offset),) * 2, offset)


NUMPY_OVERRIDES |= {
    np.tril: lambda m, k=0: tril(m, k=k),
    np.triu: lambda m, k=0: triu(m, k=k),
    np.diagonal: lambda a, *args, **kwargs: diagonal(a, **_parse_options(a, *args, **kwargs)),
    np.trace: lambda a, *args, **kwargs: trace(a, **_parse_options(a, *args, **kwargs)),
    np.diag: _diag,
}
