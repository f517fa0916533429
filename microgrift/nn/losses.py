"""Loss functions. Each takes `(prediction, target)`, and records the mean loss as one op.

In the formulas, `p` is a prediction, `z` is a logit, `t` is a target and `g` is the upstream
gradient. Each op has a forward function, and then the VJP rules for the prediction and the target.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from ..engine import (
    ARRAY_OPERAND,
    NON_FINITE_HINTS,
    ArrayOp,
    ArrayTensor,
    Op,
    Tensor,
    Value,
    apply_op,
    array_ops,
    get_data,
    get_op_call,
    indexing,
    kernels,
    ops,
)
from ..functions import to_value
from ..utils import Array, Data, get_dtype, get_shape
from .inputs import Input
from .targets import (
    align_class_target,
    align_target,
    check_argument_order,
    require_distributions,
    require_labels,
    require_probabilities,
    require_signs,
)


def _count_elements(x: Tensor) -> int:
    return getattr(x, "size", 1)


def _count_rows(x: ArrayTensor) -> int:
    return math.prod(x.shape[:-1])


# Regression

mse_op = ArrayOp(
    "mse",
    lambda p, t: kernels.mean((p - t) ** 2),
    lambda g, out, p, t: 2.0 * g / _count_elements(p) * (p - t),
    lambda g, out, p, t: 2.0 * g / _count_elements(p) * (t - p),
    decomposable=True,
)


def mse(prediction: Input, target: Input) -> Value:
    """Compute the mean squared error.

    Parameters
    ----------
    prediction, target
        Values or data of the same shape, apart from trailing axes of length 1.

    Returns
    -------
    Value
        The mean of `(prediction - target) ** 2`.

    Raises
    ------
    ValueError
        If the shapes differ. A loss never broadcasts its arguments.

    Examples
    --------
    >>> mse([1, 2], [[1], [4]]).data
    2.0
    """
    return apply_op(mse_op, align_target("mse", prediction, target))


mae_op = ArrayOp(
    "mae",
    lambda p, t: kernels.mean(np.abs(p - t)),
    lambda g, out, p, t: g / _count_elements(p) * ops.sign(p - t),
    lambda g, out, p, t: g / _count_elements(p) * ops.sign(t - p),
    decomposable=True,
)


def mae(prediction: Input, target: Input) -> Value:
    """Compute the mean absolute error.

    Parameters
    ----------
    prediction, target
        Values or data of the same shape, apart from trailing axes of length 1.

    Returns
    -------
    Value
        The mean of `abs(prediction - target)`.

    Examples
    --------
    >>> mae([1, 2], [1, 4]).data
    1.0
    """
    return apply_op(mae_op, align_target("mae", prediction, target))


# Binary classification


def _compute_hinge(p: Data, t: Data) -> Tensor:
    require_signs(t)
    return kernels.mean(np.maximum(1.0 - t * p, 0.0))


hinge_op = ArrayOp(
    "hinge",
    _compute_hinge,
    lambda g, out, p, t: -g / _count_elements(p) * t * (t * p < 1),
    None,
    decomposable=True,
)


@check_argument_order
def hinge(prediction: Input, target: Input) -> Value:
    """Compute the hinge loss of a support vector machine.

    Parameters
    ----------
    prediction
        One score per sample.
    target
        One label per sample, either -1 or 1.

    Returns
    -------
    Value
        The mean of `max(0, 1 - target * prediction)`.

    Examples
    --------
    >>> hinge([2.0, 0.5], [1, -1]).data
    0.75
    """
    return apply_op(hinge_op, align_target("hinge", prediction, target))


def _mask_zeros(p: Tensor, t: Tensor) -> Tensor:
    """Replace `p` with 1 where `p` and `t` are both 0, so that 0·log(0) and its gradient are 0."""
    return ops.where((p == 0) & (t == 0), 1.0, p)


def _compute_bce(p: Data, t: Data) -> Tensor:
    hint = "for logits, use binary_cross_entropy_with_logits"
    require_probabilities(p, name="predictions", hint=hint)
    require_probabilities(t, name="targets")
    not_p, not_t = 1.0 - p, 1.0 - t
    log_likelihood = t * ops.log(_mask_zeros(p, t)) + not_t * ops.log(_mask_zeros(not_p, not_t))
    return 0.0 - kernels.mean(log_likelihood)  # a unary minus would turn a loss of 0 into -0.0


def _compute_bce_vjp(g: Tensor, out: Tensor, p: Tensor, t: Tensor) -> Tensor:
    not_p, not_t = 1.0 - p, 1.0 - t
    return g / _count_elements(p) * (not_t / _mask_zeros(not_p, not_t) - t / _mask_zeros(p, t))


bce_op = ArrayOp(
    "binary_cross_entropy",
    _compute_bce,
    _compute_bce_vjp,
    lambda g, out, p, t: g / _count_elements(p) * (ops.log(1.0 - p) - ops.log(p)),
    decomposable=True,
)
NON_FINITE_HINTS[bce_op] = (
    "a sigmoid rounds to exactly 0 or 1 for large logits; "
    "pass the logits to binary_cross_entropy_with_logits instead"
)


@check_argument_order
def binary_cross_entropy(prediction: Input, target: Input) -> Value:
    """Compute the binary cross-entropy of probabilities.

    Parameters
    ----------
    prediction
        Probabilities `p` of class 1, such as the output of a sigmoid.
    target
        Labels `t` of 0 or 1, or probabilities.

    Returns
    -------
    Value
        The mean of `-t * log(p) - (1 - t) * log(1 - p)`.

    Raises
    ------
    ValueError
        If an element of either argument is outside [0, 1].

    Examples
    --------
    >>> round(binary_cross_entropy(0.5, 1).data, 4)
    0.6931
    """
    return apply_op(bce_op, align_target(bce_op.name, prediction, target))


def _compute_bce_with_logits(z: Data, t: Data) -> Tensor:
    require_probabilities(t, name="targets")
    # The stable form is max(z, 0) - z·t + log(1 + exp(-|z|)). Its first two terms are written
    # as slope·z, so that an infinite z with slope 0 can be masked.
    slope = 0.5 * np.sign(z) + 0.5 - t
    return kernels.mean(slope * np.where(slope == 0, 0.0, z) + np.log1p(np.exp(-np.abs(z))))


bce_with_logits_op = ArrayOp(
    "binary_cross_entropy_with_logits",
    _compute_bce_with_logits,
    lambda g, out, z, t: g / _count_elements(z) * (ops.sigmoid(z) - t),
    lambda g, out, z, t: -g / _count_elements(z) * z,
    decomposable=True,
)


@check_argument_order
def binary_cross_entropy_with_logits(prediction: Input, target: Input) -> Value:
    """Compute `binary_cross_entropy(sigmoid(prediction), target)` in a numerically stable way.

    Parameters
    ----------
    prediction
        Logits: the output of a model before any sigmoid.
    target
        Labels of 0 or 1, or probabilities.

    Returns
    -------
    Value
        The mean loss.

    Raises
    ------
    ValueError
        If `prediction` is the output of a sigmoid or a softmax, or a target is outside [0, 1].

    Examples
    --------
    >>> binary_cross_entropy_with_logits(1000.0, 0).data
    1000.0
    """
    z, t = align_target(bce_with_logits_op.name, prediction, target)
    _require_logits(bce_with_logits_op.name, z)
    return apply_op(bce_with_logits_op, (z, t))


# Multiclass classification

_get_identity_matrix = cache(np.eye)


def _encode_one_hot(labels: Data, class_count: int, dtype: type) -> Tensor:
    if class_count <= 64:  # fast path: indexing a small identity matrix beats a comparison
        identity = _get_identity_matrix(class_count, dtype=dtype)
        return indexing.index(identity, labels, key=(ARRAY_OPERAND,))
    label_column = array_ops.reshape(labels, shape=(*get_shape(labels), 1))
    return array_ops.astype(label_column == np.arange(class_count), dtype=dtype)


one_hot = ArrayOp("one_hot", _encode_one_hot, None, decomposable=True)


def _compute_sparse_cross_entropy(z: Array, labels: Any) -> Tensor:
    require_labels(labels, class_count=z.shape[-1])
    softmax_terms: tuple[Any, ...] = kernels.compute_softmax_terms(z, -1)
    shifted_logits, _, exp_sums = softmax_terms
    if z.ndim != 2:
        labels = array_ops.reshape(labels, shape=(-1,))
    flat_indices = np.arange(0, z.size, z.shape[-1]) + labels  # one element of each row
    target_logits = shifted_logits.reshape(-1)[flat_indices]
    return kernels.mean(np.log(exp_sums).reshape(-1) - target_logits)


def _compute_sparse_cross_entropy_vjp(
    g: Tensor, out: Tensor, z: ArrayTensor, labels: Tensor
) -> Tensor:
    t = one_hot(labels, class_count=z.shape[-1], dtype=z.dtype.type)
    return g / _count_rows(z) * (array_ops.softmax(z, axis=-1) - t)


def _compute_dense_cross_entropy(z: Array, t: Array) -> Tensor:
    hint = "for one output per sample, use binary_cross_entropy_with_logits" if z.ndim == 1 else ""
    require_distributions(t, name="target rows", hint=hint)
    log_p = ops.where(t == 0, 0.0, array_ops.log_softmax(z, axis=-1))
    return 0.0 - kernels.sum(t * log_p) / _count_rows(z)


def _compute_dense_cross_entropy_vjp(g: Tensor, out: Tensor, z: ArrayTensor, t: Tensor) -> Tensor:
    scale = g / _count_rows(z)
    return scale * (array_ops.softmax(z, axis=-1) * ops.sum(t, axis=-1, keepdims=True) - t)


sparse_cross_entropy_op = ArrayOp(  # the target is one class index per row
    "cross_entropy",
    _compute_sparse_cross_entropy,
    _compute_sparse_cross_entropy_vjp,
    None,
    decomposable=True,
)
dense_cross_entropy_op = ArrayOp(  # the target is one probability distribution per row
    "cross_entropy",
    _compute_dense_cross_entropy,
    _compute_dense_cross_entropy_vjp,
    lambda g, out, z, t: -g / _count_rows(z) * array_ops.log_softmax(z, axis=-1),
    decomposable=True,
)


@check_argument_order
def cross_entropy(prediction: Input, target: Input) -> Value:
    """Compute the cross-entropy of `softmax(prediction)` in a numerically stable way.

    Parameters
    ----------
    prediction
        Logits, with one class per element of the last axis.
    target
        For each row of `prediction`, a class index, or a row of probabilities such as a one-hot.

    Returns
    -------
    Value
        The mean loss over the rows.

    Raises
    ------
    ValueError
        If `prediction` is the output of a softmax or a sigmoid, or if a target is invalid.

    Examples
    --------
    >>> cross_entropy([1000.0, 0.0], 1).data
    1000.0
    """
    z, t = align_class_target("cross_entropy", prediction, target)
    _require_logits("cross_entropy", z)
    op = dense_cross_entropy_op if t.shape == get_shape(z) else sparse_cross_entropy_op
    loss = apply_op(op, (z, t))
    if math.isnan(get_data(loss)) and np.isposinf(get_data(z)).any():
        return apply_op(op, (_shift_infinite_logits(z), t))
    return loss


def _shift_infinite_logits(z: Tensor) -> Tensor:
    """Subtract the maximum from each row that has exactly one +inf, taking inf - inf as 0."""
    is_infinite = z == math.inf
    is_certain = ops.sum(is_infinite, axis=-1, keepdims=True) == 1
    return ops.where(is_certain, ops.where(is_infinite, 0.0, to_value(z) - math.inf), z)


def _compute_categorical_cross_entropy(p: Array, t: Array) -> Tensor:
    require_distributions(p, name="predictions", hint="for logits, use cross_entropy")
    require_distributions(t, name="target rows")
    return 0.0 - kernels.sum(t * ops.log(_mask_zeros(p, t))) / _count_rows(p)


categorical_cross_entropy_op = ArrayOp(
    "categorical_cross_entropy",
    _compute_categorical_cross_entropy,
    lambda g, out, p, t: -g / _count_rows(p) * t / _mask_zeros(p, t),
    lambda g, out, p, t: -g / _count_rows(p) * ops.log(p),
    decomposable=True,
)
NON_FINITE_HINTS[categorical_cross_entropy_op] = (
    "a softmax underflows to exactly 0 for large logits; pass the logits to cross_entropy instead"
)


@check_argument_order
def categorical_cross_entropy(prediction: Input, target: Input) -> Value:
    """Compute the cross-entropy of rows of probabilities.

    Parameters
    ----------
    prediction
        Probabilities that sum to 1 along the last axis, such as the output of a softmax.
    target
        For each row of `prediction`, a class index, or a row of probabilities such as a one-hot.

    Returns
    -------
    Value
        The mean of `-sum(target * log(prediction))` over the rows.

    Raises
    ------
    ValueError
        If a row of `prediction` is not a probability distribution, or if a target is invalid.

    Examples
    --------
    >>> categorical_cross_entropy([[0.0, 1.0]], [1]).data
    0.0
    """
    p, t = align_class_target("categorical_cross_entropy", prediction, target)
    shape = get_shape(p)
    if t.shape != shape:
        require_labels(t, class_count=shape[-1])
        t = one_hot(t, class_count=shape[-1], dtype=get_dtype(p).type)
        t.label = "target"
    return apply_op(categorical_cross_entropy_op, (p, t))


MULTICLASS_LOSSES = (cross_entropy, categorical_cross_entropy)
CROSS_ENTROPIES = (binary_cross_entropy, binary_cross_entropy_with_logits, *MULTICLASS_LOSSES)
LOSSES = (mse, mae, hinge, *CROSS_ENTROPIES)


# Distinguishing logits from probabilities


def find_producer_op(prediction: object) -> Op | None:
    """Return the op that computed `prediction`, skipping any that only rearranged its elements."""
    while isinstance(prediction, Value):
        if prediction.op is None or not prediction.op.rearranges:
            return prediction.op
        prediction = get_op_call(prediction).arguments[0]
    return None


def _require_logits(loss_name: str, prediction: Tensor) -> None:
    """Reject probabilities: applying a softmax twice trains poorly, and gives no other error."""
    op = find_producer_op(prediction)
    if op is array_ops.softmax or op is ops.sigmoid:
        alternative = bce_op if op is ops.sigmoid else categorical_cross_entropy_op
        raise ValueError(
            f"{loss_name} takes logits, but got the output of {op}; "
            f"give the model a linear output, or use {alternative}, which takes probabilities"
        )
