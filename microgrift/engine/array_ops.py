"""Ops on whole arrays: shape changes, joins, products, reductions and softmax.

The rules here call NumPy's functions and the kernels. When an argument is a Value, those calls are
recorded as ops (see protocols.py), so the rules can be differentiated again.
"""

from __future__ import annotations

from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, TypeAlias, Union, cast

import numpy as np

from ..utils import Array, Axis, get_ndim, get_shape
from . import kernels
from .op import Key, Op, Tensor

if TYPE_CHECKING:
    from .value import Value

ArrayTensor: TypeAlias = Union["Value", Array]  # a Tensor that has at least one axis

ArrayOp = partial(Op, elementwise=False)
RearrangementOp = partial(ArrayOp, rearranges=True)

# Copies and shape changes. The VJP applies the inverse change to the gradient.

detach = RearrangementOp("detach", np.asarray, None, numpy_name="asarray")
astype = RearrangementOp("astype", np.asarray, lambda g, out, x, dtype: g, numpy_name="asarray")
broadcast = RearrangementOp(  # `unbroadcast` sums the result of this rule
    "broadcast", kernels.broadcast_to, lambda g, out, x, shape: g, numpy_name="broadcast_to"
)
reshape: Op = RearrangementOp(
    "reshape",
    kernels.reshape,
    lambda g, out, x, shape: reshape(g, shape=get_shape(x)),
    numpy_name="reshape",
)


@lru_cache(maxsize=256)
def invert_permutation(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(np.argsort(np.mod(axes, len(axes))).tolist())


def compute_transpose_vjp(
    g: Tensor, out: Tensor, x: Tensor, axes: tuple[int, ...] | None
) -> Tensor:
    return transpose(g, axes=invert_permutation(axes) if axes else None)


transpose: Op = RearrangementOp(
    "transpose", kernels.transpose, compute_transpose_vjp, numpy_name="transpose"
)

# Joins. Each operand receives its slice of the gradient.


def compute_stack_vjp(g: ArrayTensor, out: Tensor, *operands: Tensor, axis: int) -> list[Tensor]:
    leading_axes: Key = (slice(None),) * (axis % g.ndim)  # for axis 1, the slices are g[:, i]
    return [g[*leading_axes, i] for i in range(len(operands))]


def compute_concatenate_vjp(
    g: ArrayTensor, out: Tensor, *operands: ArrayTensor, axis: int
) -> list[Tensor]:
    leading_axes: Key = (slice(None),) * (axis % g.ndim)
    offsets = accumulate((operand.shape[axis] for operand in operands), initial=0)
    return [g[*leading_axes, start:stop] for start, stop in pairwise(offsets)]


stack = RearrangementOp(
    "stack", kernels.stack, compute_stack_vjp, variadic=True, numpy_name="stack"
)
concatenate = RearrangementOp(
    "concatenate",
    kernels.concatenate,
    compute_concatenate_vjp,
    variadic=True,
    numpy_name="concatenate",
)

# Products

outer = ArrayOp(
    "outer",
    kernels.outer,
    lambda g, out, a, b: g @ b,
    lambda g, out, a, b: a @ g,
    numpy_name="outer",
)


def compute_affine_weight_vjp(g: Array, out: Array, x: Array, W: Array, b: Array) -> Tensor:
    """Sum, over the samples, the outer product of the upstream gradient and the input."""
    if x.ndim > 2:
        g, x = kernels.merge_batch_axes(g), kernels.merge_batch_axes(x)
    return outer(g, x) if x.ndim == 1 else cast(Array, np.dot(g.T, x))


affine = ArrayOp(  # x @ Wᵀ + b: the pre-activations of a layer, for a sample or a batch
    "affine",
    kernels.affine,
    lambda g, out, x, W, b: kernels.multiply_rows(g, W),
    compute_affine_weight_vjp,
    lambda g, out, x, W, b: g,
    decomposable=True,
)


def transpose_matrices(x: ArrayTensor) -> ArrayTensor:
    """Transpose a matrix, or each matrix in a batch."""
    ndim = x.ndim
    if ndim == 2:
        return x.T
    return cast(ArrayTensor, transpose(x, axes=(*range(ndim - 2), ndim - 1, ndim - 2)))


def compute_matmul_lhs_vjp(g: ArrayTensor, a: ArrayTensor, b: ArrayTensor) -> Tensor:
    """Compute g @ bᵀ where `a` or `b` is a vector or a batch of matrices."""
    if a.ndim > 1 and b.ndim > 1:
        return g @ transpose_matrices(b)
    if b.ndim > 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    if a.ndim > 1:
        return outer(g, b) if a.ndim == 2 else g[..., None] * b
    return g * b


def compute_matmul_rhs_vjp(g: ArrayTensor, a: ArrayTensor, b: ArrayTensor) -> Tensor:
    """Compute aᵀ @ g where `a` or `b` is a vector or a batch of matrices."""
    if a.ndim > 1 and b.ndim > 1:
        return transpose_matrices(a) @ g
    if a.ndim > 1:
        return g @ a if a.ndim == 2 else (transpose_matrices(a) @ g[..., None])[..., 0]
    if b.ndim > 1:
        return outer(a, g) if b.ndim == 2 else transpose_matrices(g[..., None] * a)
    return g * a


# Reductions other than `sum`. The gradient of each output element goes to the elements it reduced.


def restore_axes(reduced: Tensor, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    """Reinsert the axes that a reduction of `x` removed, so that the two broadcast together."""
    if keepdims or not get_ndim(reduced):
        return reduced
    return reshape(reduced, shape=kernels.get_reduced_shape(get_shape(x), axis))


def compute_mean_vjp(g: Tensor, out: Tensor, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    shape = get_shape(x)
    element_count = kernels.count_reduced_elements(shape, axis)
    return broadcast(restore_axes(g / element_count, x, axis, keepdims), shape=shape)


def compute_extremum_vjp(g: Tensor, out: Tensor, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    """The gradient goes to the largest or smallest element, and is split evenly in a tie."""
    is_extremum = x == restore_axes(out, x, axis, keepdims)
    tie_count = kernels.sum(is_extremum, axis, keepdims=True)
    return np.where(is_extremum, restore_axes(g, x, axis, keepdims) / tie_count, 0.0)


def compute_logsumexp_vjp(g: Tensor, out: Tensor, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    return restore_axes(g, x, axis, keepdims) * softmax(x, axis=axis)


mean = ArrayOp("mean", kernels.mean, compute_mean_vjp, numpy_name="mean")
max = ArrayOp("max", kernels.max, compute_extremum_vjp, numpy_name="max")
min = ArrayOp("min", np.min, compute_extremum_vjp, numpy_name="min")
logsumexp = ArrayOp("logsumexp", kernels.logsumexp, compute_logsumexp_vjp, decomposable=True)
softmax: Op = ArrayOp(
    "softmax",
    kernels.softmax,
    lambda g, out, x, axis: out * (g - kernels.sum(g * out, axis, keepdims=True)),
    decomposable=True,
)
log_softmax = ArrayOp(
    "log_softmax",
    kernels.log_softmax,
    lambda g, out, x, axis: g - np.exp(out) * kernels.sum(g, axis, keepdims=True),
    decomposable=True,
)
