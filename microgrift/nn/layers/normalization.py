"""`BatchNorm1d` and `LayerNorm`, which standardize their input, then scale and shift it."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from ...engine import (
    ArrayOp,
    ArrayTensor,
    Op,
    Tensor,
    Value,
    apply_op,
    get_data,
    kernels,
    trace_side_effect,
)
from ...utils import Array, Axis
from ..inputs import Input
from .base import StandardLayer, create_parameter, require_fraction, require_size, to_input_value


def compute_mean_product(a: ArrayTensor, b: ArrayTensor, axis: Axis) -> ArrayTensor:
    """Return the mean of `a * b` along `axis`, keeping that axis."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and axis in (0, -1):
        # Fast path: these need no temporary array.
        total = np.vecdot(a, b)[..., None] if axis else np.einsum("i...,i...", a, b)[None]
        return cast(Array, total / a.shape[axis])
    return (a * b).mean(axis, keepdims=True)


def center_columns(x: Tensor) -> Tensor:
    """Subtract the mean of each column. This linear map is symmetric, so it is its own VJP."""
    return x - kernels.mean(x, 0)


center = ArrayOp("center", center_columns, lambda g, out, x: center_columns(g), decomposable=True)
mean_square = ArrayOp(  # (x * x).mean(0), in fewer passes over x
    "mean_square",
    lambda x: compute_mean_product(x, x, 0)[0],
    lambda g, out, x: x * (g * (2 / len(x))),
    decomposable=True,
)
divide_by_std = Op(
    "divide_by_std",
    lambda x, variance, eps: x / np.sqrt(variance + eps),
    lambda g, out, x, variance, eps: g / np.sqrt(variance + eps),
    lambda g, out, x, variance, eps: g * out / (-2.0 * (variance + eps)),
    decomposable=True,
)


def compute_multiply_add(x: ArrayTensor, scale: ArrayTensor, shift: ArrayTensor) -> Tensor:
    result = x * scale
    result += shift  # in place, which saves a large allocation
    return result


multiply_add = ArrayOp(
    "multiply_add",
    compute_multiply_add,
    lambda g, out, x, scale, shift: g * scale,
    lambda g, out, x, scale, shift: g * x,
    lambda g, out, x, scale, shift: g,
    decomposable=True,
)


def compute_deviations(x: ArrayTensor, axis: Axis, eps: float) -> tuple[ArrayTensor, ArrayTensor]:
    """Return the deviations from the mean along `axis`, and the reciprocal of their std."""
    centered = x - kernels.mean(x, axis, keepdims=True)
    return centered, 1.0 / np.sqrt(compute_mean_product(centered, centered, axis) + eps)


def standardize_along(x: ArrayTensor, axis: Axis, eps: float) -> Tensor:
    centered, inverse_std = compute_deviations(x, axis, eps)
    centered *= inverse_std
    return centered


def compute_standardize_vjp(
    g: ArrayTensor, out: ArrayTensor, x: ArrayTensor, axis: Axis, eps: float
) -> Tensor:
    """(g - mean(g) - out * mean(g * out)) / std: the paths through x, its mean and its std."""
    inverse_std = compute_deviations(x, axis, eps)[1]
    gradient = out * -compute_mean_product(g, out, axis)
    gradient += g  # in place, which saves a large allocation per term
    gradient -= kernels.mean(g, axis, keepdims=True)
    gradient *= inverse_std
    return gradient


standardize = ArrayOp("standardize", standardize_along, compute_standardize_vjp, decomposable=True)


class BatchNorm1d(StandardLayer):
    """Standardizes each feature over the batch, then applies a learned scale and shift.

    Parameters
    ----------
    num_features
        The length of axis 1 of the input.
    eps
        Added to the variance, to avoid a division by zero.
    momentum
        The weight of each new batch in the running statistics.
    dtype
        The dtype of the parameters and statistics: float64 or float32.

    Attributes
    ----------
    running_mean, running_var
        Moving averages, which training mode updates and eval mode uses in place of the batch's.

    Examples
    --------
    >>> layer = BatchNorm1d(1)
    >>> layer([[1.0], [3.0]]).data.round(3).tolist(), layer.running_mean
    ([[-1.0], [1.0]], array([0.2]))
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        *,
        dtype: DTypeLike = float,
    ) -> None:
        self.num_features = require_size("num_features", num_features)
        self.eps = require_fraction("eps", eps)
        self.momentum = require_fraction("momentum", momentum)
        self.weight = create_parameter(np.ones(num_features), dtype)
        self.bias = create_parameter(np.zeros(num_features), dtype)
        self.running_mean = np.zeros(num_features, dtype)
        self.running_var = np.ones(num_features, dtype)
        self.num_batches_tracked = 0

    def forward(self, x: Input) -> Value:
        """Normalize by the batch's statistics in training mode, and else by the running ones.

        Parameters
        ----------
        x
            A batch of shape `(N, num_features)` or `(N, num_features, L)`.

        Returns
        -------
        Value
            The output, in the same shape.
        """
        x = to_input_value(x, dtype := self.weight.dtype)
        shape, size = x.shape, self.num_features
        if len(shape) not in (2, 3) or shape[1] != size:
            raise self._create_shape_error(x, f"(N, {size}) or (N, {size}, L)")
        if len(shape) == 3:  # each of the L positions counts as a sample
            rows = BatchNorm1d.forward(self, x.transpose(0, 2, 1).reshape(-1, size))
            return rows.reshape(shape[0], shape[2], size).transpose(0, 2, 1)
        if not self.training:
            std = np.sqrt(self.running_var + self.eps).astype(dtype)
            return (x - self.running_mean.astype(dtype)) * (self.weight / std) + self.bias
        trace_side_effect(self, "updates its running statistics")
        if shape[0] < 2:
            raise ValueError(
                f"{self} needs at least 2 rows to compute a variance in training mode, got shape "
                f"{shape}; use a larger batch, or call predict or eval() for inference"
            )
        centered = apply_op(center, (x,))
        variance = apply_op(mean_square, (centered,))
        self._update_statistics(kernels.mean(get_data(x), 0), variance, row_count=shape[0])
        scale = apply_op(divide_by_std, (self.weight, variance), {"eps": self.eps})
        return apply_op(multiply_add, (centered, scale, self.bias))

    def _update_statistics(self, mean: Tensor, variance: Value, row_count: int) -> None:
        rate, correction = self.momentum, row_count / (row_count - 1)  # for an unbiased variance
        self.running_mean = (1 - rate) * self.running_mean + rate * get_data(mean)
        self.running_var = (1 - rate) * self.running_var + rate * correction * get_data(variance)
        self.num_batches_tracked += 1


class LayerNorm(StandardLayer):
    """Standardizes each sample over its last axes, then applies a learned scale and shift.

    Parameters
    ----------
    normalized_shape
        The length of the last axis of the input, or the lengths of its last axes.
    eps
        Added to the variance, to avoid a division by zero.
    dtype
        The dtype of the parameters: float64 or float32.

    Examples
    --------
    >>> LayerNorm(2)([1.0, 3.0]).data.round(3)
    array([-1.,  1.])
    """

    def __init__(
        self, normalized_shape: int | Sequence[int], eps: float = 1e-5, *, dtype: DTypeLike = float
    ) -> None:
        sizes = np.ravel(normalized_shape).tolist() or [normalized_shape]
        self.normalized_shape = tuple(require_size("normalized_shape", size) for size in sizes)
        self.eps = require_fraction("eps", eps)
        self.weight = create_parameter(np.ones(self.normalized_shape), dtype)
        self.bias = create_parameter(np.zeros(self.normalized_shape), dtype)

    def forward(self, x: Input) -> Value:
        """Normalize each sample by its own mean and variance, in either mode.

        Parameters
        ----------
        x
            An input of shape `(..., *normalized_shape)`.

        Returns
        -------
        Value
            The output, in the same shape.
        """
        x = to_input_value(x, self.weight.dtype)
        axis_count = len(self.normalized_shape)
        if x.shape[-axis_count:] != self.normalized_shape:
            raise self._create_shape_error(x, f"(..., {str(list(self.normalized_shape))[1:-1]})")
        axis = -1 if axis_count == 1 else tuple(range(-axis_count, 0))
        standardized = apply_op(standardize, (x,), {"axis": axis, "eps": self.eps})
        return apply_op(multiply_add, (standardized, self.weight, self.bias))
