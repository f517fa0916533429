# mypy: disable-error-code="no-any-return"
"""Forward functions that NumPy lacks, or has only in a slow or numerically unstable form.

A kernel that has the name of a NumPy function computes the same result. The others are composed of
NumPy functions, so they also run on Values and can be decomposed into simpler ops.
"""

import math
import weakref
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_tuple

from ..utils import FLOAT_DTYPES, Array, Axis, Data, Shape, get_dtype, get_ndim, get_shape
from .op import Tensor

# Faster forms of NumPy's functions

MAX_DOT_SUM_SIZE = 1024  # up to this length, a dot product with ones is faster than `np.sum`
_get_ones = lru_cache(maxsize=64)(np.ones)
_get_zeros = lru_cache(maxsize=8)(np.zeros)


def sum(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    if type(x) is not ndarray:
        return np.sum(x, axis, keepdims=keepdims)
    if x.dtype in FLOAT_DTYPES:
        if x.ndim == 2 and axis in (0, 1, -1) and x.shape[axis] <= MAX_DOT_SUM_SIZE:
            ones = _get_ones(x.shape[axis], x.dtype)
            total = x.dot(ones) if axis else ones.dot(x)
            if keepdims:
                return total[:, None] if axis else total[None]
            return total
        if x.ndim > 2 and axis == -1 and x.size:
            total = np.asarray(sum(x.reshape(-1, x.shape[-1]), -1)).reshape(x.shape[:-1])
            return total[..., None] if keepdims else total
        if axis is None and x.size <= MAX_DOT_SUM_SIZE and not keepdims:
            return x.ravel().dot(_get_ones(x.size, x.dtype))
    return np.add.reduce(x, axis, None, None, keepdims)


def mean(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    if type(x) is not ndarray:
        return np.mean(x, axis, keepdims=keepdims)
    element_count = x.size if axis is None else count_reduced_elements(x.shape, axis)
    return sum(x, axis, keepdims) / element_count


def max(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    if type(x) is not ndarray:
        return np.max(x, axis, keepdims=keepdims)
    if x.ndim > 1 and axis == -1 and 0 < x.shape[-1] < 32:  # NumPy is slow along short rows
        row_max = np.maximum.reduce(x.reshape(-1, x.shape[-1]).T.copy()).reshape(x.shape[:-1])
        return row_max[..., None] if keepdims else row_max
    return np.maximum.reduce(x, axis, None, None, keepdims)


def maximum(a: Tensor, b: Tensor) -> Tensor:
    is_relu = type(b) is float and b == 0
    if is_relu and type(a) is ndarray and a.size <= 16_384 and a.dtype in FLOAT_DTYPES:
        b = _get_zeros(a.shape, a.dtype)  # NumPy is slower against a scalar
    return np.maximum(a, b)


def power(a: Tensor, b: Tensor) -> Tensor:
    if type(a) is ndarray and type(b) is float and b in (3, 4) and a.dtype in FLOAT_DTYPES:
        square = a * a  # NumPy's general power takes 30 times as long
        return square * (a if b == 3 else square)
    return a**b


def outer(a: Array, b: Array) -> Array:
    return a[:, None].dot(b[None, :])


def broadcast_to(x: Data, shape: Shape) -> Array:
    result = np.empty(shape, get_dtype(x))
    result[...] = x
    return result


def reshape(x: Data, shape: Shape) -> Array:
    return np.asarray(x).reshape(shape)


def transpose(x: Data, axes: tuple[int, ...] | None = None) -> Array:
    return np.asarray(x).transpose(axes)


def stack(*operands: Data, axis: int) -> Array:
    dtype = np.result_type(*operands)
    if axis == 0 and not any(map(get_ndim, operands)):  # np.stack would wrap each scalar first
        return np.array(operands, dtype)
    return np.stack(operands, axis, dtype=dtype)


def concatenate(*operands: Array, axis: int) -> Array:
    return np.concatenate(operands, axis)


# Layers and activation functions


def merge_batch_axes(x: Array) -> Array:
    """Merge all axes but the last into one, so that a product is a single call of BLAS."""
    return x if x.ndim <= 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def multiply_rows(x: Array, matrix: Array) -> Array:
    """Compute `x @ matrix`, for `x` with any number of batch axes."""
    if x.ndim <= 2:
        return np.dot(x, matrix)
    return np.dot(merge_batch_axes(x), matrix).reshape(*x.shape[:-1], matrix.shape[1])


def affine(x: Array, weight: Array, bias: Array) -> Array:
    pre_activations: Array = x.dot(weight.T) if x.ndim <= 2 else multiply_rows(x, weight.T)
    pre_activations += bias
    return pre_activations


def sigmoid(x: Tensor) -> Tensor:
    return 1.0 / (1.0 + np.exp(-x))  # if exp overflows to inf, the result is correctly 0


def compute_scalar_sigmoid(x: float) -> float:
    return 1.0 / (1.0 + math.exp(-x))


def relu(x: Tensor) -> Tensor:
    return maximum(x, 0.0)


def compute_scalar_relu(x: float) -> float:
    return 0.0 if x <= 0.0 else x  # unlike max(0.0, x), this propagates nan


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    return np.maximum(x, 0.0) + slope * np.minimum(x, 0.0)


def elu(x: Tensor, alpha: float) -> Tensor:
    return np.maximum(x, 0.0) + alpha * np.expm1(np.minimum(x, 0.0))


def softplus(x: Tensor) -> Tensor:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))  # log(1 + eˣ), without overflow


def step(x: Tensor) -> Tensor:
    return np.sign(np.sign(x) + 1.0)  # np.heaviside(x, 1), but several times as fast


# The VJP rule of a cross-entropy needs the terms that its forward function computed. This caches
# the terms of the latest call, by (id of the logits, axis), until the logits are freed.
_softmax_cache: dict[tuple[int, Axis], tuple[tuple[Tensor, Tensor, Tensor], weakref.ref[Any]]] = {}


def compute_softmax_terms(x: Tensor, axis: Axis) -> tuple[Tensor, Tensor, Tensor]:
    """Return the shifted logits, their exponentials, and the sums of those along `axis`."""
    if cached := _softmax_cache.get((id(x), axis)):
        return cached[0]
    shifted = x - _compute_shift(x, axis)  # softmax is invariant to this, and exp cannot overflow
    exponentials = np.exp(shifted)
    terms = shifted, exponentials, sum(exponentials, axis, keepdims=True)
    if type(x) is ndarray and not x.flags.writeable:
        _softmax_cache.clear()
        _softmax_cache[id(x), axis] = terms, weakref.ref(x, lambda _: _softmax_cache.clear())
    return terms


def _compute_shift(x: Tensor, axis: Axis) -> Tensor:
    """Return the maximum along `axis`. An empty array has none, so the sum supplies zeros."""
    return (sum if 0 in get_shape(x) else max)(x, axis, True)


def softmax(x: Tensor, axis: Axis) -> Tensor:
    _, exponentials, total = compute_softmax_terms(x, axis)
    return exponentials / total


def log_softmax(x: Tensor, axis: Axis) -> Tensor:
    shifted, _, total = compute_softmax_terms(x, axis)
    return shifted - np.log(total)


def logsumexp(x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    shift = _compute_shift(x, axis)
    shift = np.where(np.abs(shift) < np.inf, shift, 0.0)  # inf - inf would be nan
    log_total = np.log(sum(np.exp(x - shift), axis, keepdims))
    return log_total + np.reshape(shift, get_shape(log_total))


# Shape arithmetic


@lru_cache(maxsize=256)
def get_reduced_shape(shape: Shape, axis: Axis) -> Shape:
    """Return the shape after a reduction along `axis` with `keepdims=True`."""
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape))


@lru_cache(maxsize=256)
def count_reduced_elements(shape: Shape, axis: Axis) -> int:
    """Return how many elements a reduction along `axis` combines into each output element."""
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    return math.prod(shape[i] for i in axes)


@lru_cache(maxsize=256)
def find_broadcast_axes(gradient_shape: Shape, operand_shape: Shape) -> Axis:
    """Return the axes along which an operand was broadcast to `gradient_shape`."""
    ndim = len(gradient_shape)
    padded_shape = (1,) * (ndim - len(operand_shape)) + operand_shape
    if len(padded_shape) > ndim or any(
        length not in (broadcast_length, 1)
        for length, broadcast_length in zip(padded_shape, gradient_shape)
    ):
        raise ValueError(
            f"the rule returned a gradient of shape {gradient_shape} "
            f"for an operand of shape {operand_shape}"
        )
    axes = tuple(axis for axis, length in enumerate(padded_shape) if length == 1)
    return -1 if axes == (ndim - 1,) else axes  # `sum` has a fast path for axis -1
