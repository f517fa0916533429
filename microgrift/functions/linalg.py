"""NumPy's array products, and the functions of `np.linalg`."""

import math
from collections import namedtuple
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters
from typing import Literal, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine import (
    NUMPY_OVERRIDES,
    ArrayOp,
    ArrayTensor,
    Op,
    Operand,
    Tensor,
    Value,
    array_ops,
    kernels,
    ops,
    transpose_matrices,
)
from ..utils import Axis, Shape, get_dtype, get_shape
from .elementwise import safe_sqrt, where
from .manipulation import to_operand, to_value
from .rearrangement import take

_MAX_COFACTOR_SIZE = 8  # the largest matrix whose determinant is differentiated by cofactors

# Products


def _reshape_if_needed(x: Value, shape: Sequence[int]) -> Value:
    """Reshape `x`, but record no op if it already has `shape`."""
    return x if x.shape == tuple(shape) else x.reshape(shape)


def _merge_axes(x: Value, groups: Sequence[Sequence[int]]) -> Value:
    """Return `x` with one axis for each group of its axes."""
    merged_shape = [math.prod([x.shape[axis] for axis in group]) for group in groups]
    axes = [axis for group in groups for axis in group]
    return _reshape_if_needed(x if axes == sorted(axes) else x.transpose(axes), merged_shape)


def _dot(a: Operand, b: Operand) -> Tensor:
    """Override `np.dot`, which differs from `@` for scalars and for batches of matrices."""
    a, b = to_operand(a), to_operand(b)
    a_shape, b_shape = get_shape(a), get_shape(b)
    if not a_shape or not b_shape:
        if get_dtype(a).kind in "iu" and get_dtype(b).kind in "iu":
            dtype = np.result_type(get_dtype(a), get_dtype(b)).type  # a Python int counts as int64
            a, b = array_ops.astype(a, dtype=dtype), array_ops.astype(b, dtype=dtype)
        return a * b
    lhs, rhs = cast(ArrayTensor, a), cast(ArrayTensor, b)
    if len(a_shape) == 1 or len(b_shape) <= 2:
        return lhs @ rhs
    row_vectors = lhs.reshape(*a_shape[:-1], *[1] * (len(b_shape) - 1), a_shape[-1])
    return (row_vectors @ rhs)[..., 0, :]


def _outer(a: Operand, b: Operand) -> Value:
    lhs, rhs = (_reshape_if_needed(x, [x.size]) for x in map(to_value, (a, b)))
    return array_ops.outer(lhs, rhs)


def _tensordot(a: Operand, b: Operand, axes: int | Sequence[int | Sequence[int]] = 2) -> Value:
    """Merge each operand's free axes and its contracted axes, and multiply the two matrices."""
    lhs, rhs = to_value(a), to_value(b)
    lhs_axes, rhs_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    lhs_axes = normalize_axis_tuple(lhs_axes, lhs.ndim, "axes")
    rhs_axes = normalize_axis_tuple(rhs_axes, rhs.ndim, "axes")
    contracted_shape = [lhs.shape[i] for i in lhs_axes]
    if contracted_shape != [rhs.shape[i] for i in rhs_axes]:
        raise ValueError(
            f"axes must select equal lengths in a and b, got axes={axes!r} "
            f"for shapes {lhs.shape} and {rhs.shape}"
        )
    row_axes = [i for i in range(lhs.ndim) if i not in lhs_axes]
    column_axes = [i for i in range(rhs.ndim) if i not in rhs_axes]
    output_shape = [*(lhs.shape[i] for i in row_axes), *(rhs.shape[i] for i in column_axes)]
    product = _merge_axes(lhs, [row_axes, lhs_axes]) @ _merge_axes(rhs, [rhs_axes, column_axes])
    return _reshape_if_needed(product, output_shape)


@lru_cache(maxsize=256)
def _parse_subscripts(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[tuple[str, ...], str]:
    """Return the axis labels of each einsum operand and of the output, with `...` expanded."""
    placeholders = [np.broadcast_to(0, shape) for shape in shapes]
    np.einsum_path(subscripts, *placeholders, optimize=False)  # NumPy validates the arguments
    inputs, arrow, output_labels = subscripts.replace(" ", "").partition("->")
    if not arrow:  # in implicit mode, the output has the labels that occur once, in sorted order
        unique_labels = sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1)
        output_labels = "..." + "".join(unique_labels)
    unused_labels = "".join(c for c in ascii_letters if c not in inputs)

    def expand_ellipsis(labels: str, axis_count: int) -> str:
        # The labels are reversed because broadcasting aligns the last axes.
        return labels.replace("...", unused_labels[:axis_count][::-1])

    terms = inputs.split(",")
    ellipsis_ndims = [len(s) - len(term.replace("...", "")) for s, term in zip(shapes, terms)]
    input_labels = tuple(map(expand_ellipsis, terms, ellipsis_ndims))
    return input_labels, expand_ellipsis(output_labels, max(ellipsis_ndims))


def _einsum(subscripts: str, *operands: Operand, optimize: object = False) -> Value:
    """Contract the operands from left to right, with one batched matrix product for each."""
    if not isinstance(subscripts, str):
        raise TypeError(
            f'subscripts must be a string such as "ij,jk->ik", got {type(subscripts).__name__}'
        )
    values = list(map(to_value, operands))
    input_labels, output_labels = _parse_subscripts(subscripts, tuple(x.shape for x in values))
    lengths = {
        c: n for x, term in zip(values, input_labels) for c, n in zip(term, x.shape) if n != 1
    }

    def normalize_operand(x: Value, term: str) -> tuple[Value, str]:
        """Take the diagonal for each repeated label, and drop the axes that broadcast."""
        if (labels := "".join(dict.fromkeys(term))) != term:
            x = take(x, np.einsum(f"{term}->{labels}", np.arange(x.size).reshape(x.shape)))
        labels = "".join(c for c, length in zip(labels, x.shape) if length != 1)
        return _reshape_if_needed(x, [lengths[c] for c in labels]), labels

    def group_axes(x: Value, labels: str, *groups: str) -> Value:
        """Sum over the axes that are in no group, and merge each group into one axis."""
        grouped_labels = "".join(groups)
        kept_labels = [c for c in labels if c in grouped_labels]
        if len(kept_labels) < len(labels):
            x = x.sum(tuple(i for i, c in enumerate(labels) if c not in kept_labels))
        return _merge_axes(x, [[kept_labels.index(c) for c in group] for group in groups])

    lhs, lhs_labels = normalize_operand(values[0], input_labels[0])
    for i in range(1, len(values)):
        rhs, rhs_labels = normalize_operand(values[i], input_labels[i])
        needed_labels = output_labels + "".join(input_labels[i + 1 :])
        batch = "".join(c for c in lhs_labels if c in rhs_labels and c in needed_labels)
        contracted = "".join(c for c in lhs_labels if c in rhs_labels and c not in needed_labels)
        rows = "".join(c for c in lhs_labels if c not in rhs_labels and c in needed_labels)
        columns = "".join(c for c in rhs_labels if c not in lhs_labels and c in needed_labels)
        lhs = group_axes(lhs, lhs_labels, *batch, rows, contracted)
        rhs = group_axes(rhs, rhs_labels, *batch, contracted, columns)
        lhs_labels = batch + rows + columns
        lhs = _reshape_if_needed(lhs @ rhs, [lengths[c] for c in lhs_labels])
    output = group_axes(lhs, lhs_labels, *(c if c in lengths else "" for c in output_labels))
    return output.reshape(output.shape) if output is values[0] else output  # always a new Value


# Norms

sum_squares = ArrayOp(
    "sum_squares",
    lambda x, axis, keepdims: kernels.sum(x * x, axis, keepdims),
    lambda g, out, x, axis, keepdims: array_ops.restore_axes(2.0 * g, x, axis, keepdims) * x,
    decomposable=True,
)


def _norm(
    x: Value,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axis = None,
    keepdims: bool = False,
) -> Value:
    np.linalg.norm(np.ones((1,) * x.ndim), ord, axis)  # NumPy validates `ord` and `axis`
    if x.dtype.kind != "f":  # integers could overflow in the intermediate results
        x = array_ops.astype(x, dtype=np.float64)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if ord == "nuc" or (ord in (2, -2) and len(axes) == 2):
        raise TypeError(f"the matrix norm with ord={ord!r} requires an SVD, which is not an op")
    if ord is None or isinstance(ord, str) or ord == 2:  # the Euclidean or Frobenius norm
        return safe_sqrt(sum_squares(x, axis=axis, keepdims=keepdims))
    if len(axes) == 2:  # the extremum of the column sums for ±1, or of the row sums for ±inf
        x = abs(x).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        ord = math.copysign(math.inf, ord)
    if ord == math.inf and not x.size:  # the norm of an empty vector is 0
        return x.sum(axes, keepdims=keepdims)
    if abs(ord) == math.inf:
        return (abs(x).max if ord > 0 else abs(x).min)(axes, keepdims=keepdims)
    if ord == 1:
        return abs(x).sum(axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axes, keepdims=keepdims)
    power_sum = (abs(x) ** ord).sum(axes, keepdims=keepdims)
    limit_at_zero = 0.0 if ord > 0 else math.inf
    # The inner `where` keeps the gradient of the unselected branch finite.
    return where(power_sum == 0, limit_at_zero, where(power_sum == 0, 1.0, power_sum) ** (1 / ord))


# Inverses, determinants and linear systems. Each op also takes a batch of matrices.


def _append_matrix_axes(x: Tensor) -> Tensor:
    """Reshape one number per matrix so that it broadcasts against the batch of matrices."""
    return array_ops.reshape(x, shape=(*get_shape(x), 1, 1))


def compute_det_vjp(g: Tensor, out: Tensor, a: ArrayTensor) -> Tensor:
    """The gradient of det(a) is the cofactor matrix: det(a) * inv(a)ᵀ if `a` is invertible."""
    if (n := a.shape[-1]) < 2:
        return array_ops.broadcast(_append_matrix_axes(g), shape=a.shape)
    if n > _MAX_COFACTOR_SIZE:
        return _append_matrix_axes(g * out) * transpose_matrices(cast(ArrayTensor, inv(a)))
    # Minors are slower to compute than the inverse, but they exist for a singular matrix too.
    other_indices = np.array([np.delete(np.arange(n), i) for i in range(n)])
    minors = det(a[..., other_indices[:, None, :, None], other_indices[None, :, None, :]])
    signs: Tensor = (-1) ** np.indices((n, n), np.int8).sum(0, dtype=np.int8)
    return _append_matrix_axes(g) * minors * signs


inv = ArrayOp(
    "inv",
    np.linalg.inv,
    lambda g, out, a: -transpose_matrices(out) @ g @ transpose_matrices(out),
    numpy_name="linalg.inv",
)
det: Op = ArrayOp("det", np.linalg.det, compute_det_vjp, numpy_name="linalg.det")
slogdet = ArrayOp(  # the output is the sign and the logarithm, stacked along axis 0
    "slogdet",
    np.linalg.slogdet,
    lambda g, out, a: _append_matrix_axes(g[1]) * transpose_matrices(inv(a)),
    numpy_name="linalg.slogdet",
)
solve: Op = ArrayOp(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -solve(transpose_matrices(a), g) @ transpose_matrices(out),
    lambda g, out, a, b: solve(transpose_matrices(a), g),
    numpy_name="linalg.solve",
)
SlogdetResult = namedtuple("SlogdetResult", ["sign", "logabsdet"])


def _slogdet(a: Value) -> SlogdetResult:
    stacked = slogdet(a)
    return SlogdetResult(stacked[0].detach(), stacked[1])


def _solve(a: Operand, b: Operand) -> Tensor:
    b = to_value(b)
    return to_value(solve(a, b[:, None]))[..., 0] if b.ndim == 1 else solve(a, b)


NUMPY_OVERRIDES |= {
    np.matmul: ops.matmul,
    np.dot: _dot,
    np.outer: _outer,
    np.tensordot: _tensordot,
    np.einsum: _einsum,
    np.linalg.norm: _norm,
    np.linalg.inv: lambda a: inv(a),  # an op does not take its operand as the keyword `a=`
    np.linalg.det: lambda a: det(a),
    np.linalg.slogdet: _slogdet,
    np.linalg.solve: _solve,
}
