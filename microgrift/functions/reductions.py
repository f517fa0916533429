"""NumPy's reductions, and its cumulative sums and differences along an axis."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine import (
    NUMPY_OVERRIDES,
    ArrayOp,
    ArrayTensor,
    Key,
    Op,
    Operand,
    Tensor,
    Value,
    array_ops,
    kernels,
)
from ..utils import Axis, get_dtype, get_shape
from .elementwise import safe_sqrt
from .manipulation import concatenate, slice_axis, to_value

# Variance


def _subtract_mean(x: Tensor, axis: Axis) -> Tensor:
    return x - kernels.mean(x, axis, keepdims=True)


def compute_var(x: Tensor, axis: Axis, keepdims: bool, divisor: float) -> Tensor:
    deviation = _subtract_mean(x, axis)
    return kernels.sum(deviation * deviation, axis, keepdims) / divisor


def compute_var_vjp(
    g: Tensor, out: Tensor, x: Tensor, axis: Axis, keepdims: bool, divisor: float
) -> Tensor:
    """The deviations sum to 0, so the mean's dependence on `x` contributes nothing."""
    return array_ops.restore_axes(2.0 * g / divisor, x, axis, keepdims) * _subtract_mean(x, axis)


var = ArrayOp("var", compute_var, compute_var_vjp, decomposable=True)


def _var(
    a: Value, axis: Axis = None, *, keepdims: bool = False, ddof: int = 0, correction: int = 0
) -> Value:
    element_count = kernels.count_reduced_elements(a.shape, axis)
    degrees_of_freedom = float(max(element_count - (ddof or correction), 0))
    return var(a, axis=axis, keepdims=keepdims, divisor=degrees_of_freedom)


# Products


def _split_rows(x: ArrayTensor) -> tuple[ArrayTensor, ArrayTensor, ArrayTensor]:
    """Return the two halves of the rows of `x`, and the last row if their number is odd."""
    half = len(x) // 2
    return x[:half], x[half : 2 * half], x[2 * half :]


def _multiply_other_rows(x: ArrayTensor) -> ArrayTensor:
    """Return, for each row, the product of all other rows. It multiplies pairs recursively."""
    if not (half := len(x) // 2):
        return np.ones(x.shape, x.dtype)
    a, b, remainder = _split_rows(x)
    others = _multiply_other_rows(np.concatenate([a * b, remainder]))
    return np.concatenate([others[:half] * b, others[:half] * a, others[half:]])


def _differentiate_other_rows(x: ArrayTensor, dx: ArrayTensor) -> ArrayTensor:
    """Return the derivative of `_multiply_other_rows(x)` along `dx`, by the product rule."""
    if not (half := len(x) // 2):
        return np.zeros(x.shape, x.dtype)
    (a, b, remainder), (da, db, d_remainder) = _split_rows(x), _split_rows(dx)
    pairs = np.concatenate([a * b, remainder])
    others = _multiply_other_rows(pairs)[:half]
    d_others = _differentiate_other_rows(pairs, np.concatenate([da * b + a * db, d_remainder]))
    halves = [d_others[:half] * b + others * db, d_others[:half] * a + others * da]
    return np.concatenate([*halves, d_others[half:]])


def _apply_to_rows(function: Callable[..., ArrayTensor], axis: Axis, *xs: ArrayTensor) -> Tensor:
    """Merge the axes in `axis` into a first axis, apply `function`, and restore the shape."""
    shape, ndim = xs[0].shape, xs[0].ndim
    axes = normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    permutation = (*axes, *(i for i in range(ndim) if i not in axes))
    permuted_shape = [shape[i] for i in permutation]
    merged_shape = (kernels.count_reduced_elements(shape, axes), *permuted_shape[len(axes) :])
    result = function(*(x.transpose(permutation).reshape(merged_shape) for x in xs))
    return result.reshape(permuted_shape).transpose(np.argsort(permutation).tolist())


# The Jacobian of this op is the Hessian of a product, which is symmetric, so its VJP is its JVP.
prod_of_others = ArrayOp(
    "prod_of_others",
    lambda x, axis: _apply_to_rows(_multiply_other_rows, axis, x),
    lambda g, out, x, axis: _apply_to_rows(_differentiate_other_rows, axis, x, g),
    decomposable=True,
)


def compute_prod_vjp(g: Tensor, out: Tensor, x: ArrayTensor, axis: Axis, keepdims: bool) -> Tensor:
    """The derivative for each factor is the product of the other factors."""
    if not get_shape(x):
        return g
    g = array_ops.restore_axes(g, x, axis, keepdims)
    if isinstance(x, np.ndarray):
        # Fast path: that product is out / x, unless `out` is 0, has underflowed or is not finite.
        magnitude = np.abs(out)
        if ((magnitude >= np.finfo(get_dtype(x)).tiny) & (magnitude < np.inf)).all():
            return g * (array_ops.restore_axes(out, x, axis, keepdims) / x)
    return g * prod_of_others(x, axis=axis)


prod = ArrayOp("prod", np.prod, compute_prod_vjp, numpy_name="prod")


def _prod(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    return prod(a, axis=axes, keepdims=keepdims)


# Cumulative sums and differences


def compute_cumsum_vjp(g: ArrayTensor, out: Tensor, x: ArrayTensor, axis: int) -> Tensor:
    """x[i] is a term of out[j] for all j >= i, so the VJP is a cumulative sum in reverse order."""
    reverse: Key = (*[slice(None)] * (axis % x.ndim), slice(None, None, -1))
    return cast(ArrayTensor, cumsum(g[reverse], axis=axis))[reverse]


cumsum: Op = ArrayOp("cumsum", np.cumsum, compute_cumsum_vjp, numpy_name="cumsum")


def _cumsum(a: Value, axis: int | None = None) -> Value:
    return cumsum(a.reshape(-1) if axis is None or not a.ndim else a, axis=axis or 0)


def _diff(
    a: Operand,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Operand:
    if n < 0:
        raise ValueError(f"n must be non-negative, got n={n}")
    if n == 0:
        return a
    x = to_value(a)
    axis = normalize_axis_index(axis, x.ndim)

    def create_padding(operand: Operand | None) -> list[Value]:
        if operand is None:
            return []
        if (padding := to_value(operand)).ndim:
            return [padding]
        return [array_ops.broadcast(padding, shape=kernels.get_reduced_shape(x.shape, axis))]

    if prepend is not None or append is not None:
        x = concatenate([*create_padding(prepend), x, *create_padding(append)], axis)
    for _ in range(n):
        current, previous = slice_axis(x, axis, 1, None), slice_axis(x, axis, None, -1)
        x = current != previous if x.dtype == bool else current - previous
    return x


NUMPY_OVERRIDES |= {
    np.sum: Value.sum,
    np.mean: Value.mean,
    np.max: Value.max,
    np.amax: Value.max,
    np.min: Value.min,
    np.amin: Value.min,
    np.var: _var,
    np.std: lambda *args, **kwargs: safe_sqrt(_var(*args, **kwargs)),
    np.prod: _prod,
    np.cumsum: _cumsum,
    np.diff: _diff,
}
