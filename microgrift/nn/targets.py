"""Aligning the shape and dtype of a loss's target with its prediction, and validating both."""

import functools
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Tensor, ValidationOp, Value, array_ops, get_data, get_op_call, kernels
from ..functions import to_operand
from ..utils import FLOAT_DTYPES, Array, Data, Shape, get_dtype, get_shape, to_float
from .inputs import Input


class LossFunction(Protocol):
    """The signature of the built-in losses."""

    __name__: str

    def __call__(self, prediction: Input, target: Input) -> Value: ...


def check_argument_order(loss: LossFunction) -> LossFunction:
    """Decorate a classification loss so that it reports swapped arguments.

    A constant prediction with a trainable target is valid, as with learned soft labels. It is an
    error only if the loss rejects the arguments, or if the prediction consists of hard labels.
    """

    @functools.wraps(loss)
    def compute_checked_loss(prediction: Input, target: Input) -> Value:
        if type(target) is np.ndarray:
            return loss(prediction, target)
        p, t = to_operand(prediction), to_operand(target)
        if getattr(p, "requires_grad", False) or not _is_model_output(t):
            return loss(p, t)
        message = (
            f"the prediction comes first: call {loss.__name__}(model(X), y). Here `prediction` "
            "requires no gradient, and `target` is a computed Value that does"
        )
        try:
            result = loss(p, t)
        except ValueError as error:
            raise ValueError(f"{message}. In this order, {error}") from None
        if np.isin(get_data(p), (-1, 0, 1)).all():
            raise ValueError(message)
        return result

    return compute_checked_loss


def _is_model_output(x: object) -> bool:
    """Return whether `x` requires a gradient, and is more than a function of one leaf alone."""
    while isinstance(x, Value) and x.op is not None:
        x, *other_arguments = get_op_call(x).arguments
        if other_arguments:
            return True
    return False


# Shapes and dtypes


def align_target(loss_name: str, prediction: Input, target: Input) -> tuple[Tensor, Value]:
    """Return the prediction and the target in one shape and dtype. `(n, 1)` matches `(n,)`."""
    if type(prediction) is Value and type(target) is np.ndarray and target.size:
        data = get_data(prediction)  # fast path: in a training loop, the two already match
        is_same_dtype = type(data) is np.ndarray and data.dtype is target.dtype
        if is_same_dtype and get_shape(data) == target.shape and target.dtype in FLOAT_DTYPES:
            return prediction, Value(target, "target", requires_grad=False)
    p, t = _convert_prediction(loss_name, prediction), to_operand(target)
    shape, target_shape = get_shape(p), get_shape(t)
    if target_shape != shape:
        if _strip_trailing_ones(target_shape) != _strip_trailing_ones(shape):
            raise ValueError(
                f"{loss_name} needs one target for each prediction, "
                f"but prediction has shape {shape} and target has shape {target_shape}"
            )
        t = array_ops.reshape(t, shape=shape)
    return p, _convert_target(t, get_dtype(p))


def align_class_target(loss_name: str, prediction: Input, target: Input) -> tuple[Tensor, Value]:
    """Return a prediction of shape `(..., classes)`, and a target of that shape or of indices."""
    if type(prediction) is Value and type(target) is np.ndarray and target.size:
        z = get_data(prediction)  # fast path: a training loop has one class index per row
        has_rows = type(z) is np.ndarray and z.dtype in FLOAT_DTYPES and z.shape[-1] > 1
        if has_rows and get_shape(z)[:-1] == target.shape != () and target.dtype == np.intp:
            return prediction, Value(target, "target", requires_grad=False)
    p, t = _convert_prediction(loss_name, prediction), to_operand(target)
    shape, target_shape = get_shape(p), get_shape(t)
    if not shape or shape[-1] < 2:
        raise ValueError(
            f"{loss_name} needs one prediction per class, but got shape {shape}; "
            "for a single output, use a binary cross-entropy"
        )
    if target_shape == shape:
        return p, _convert_target(t, get_dtype(p))
    if target_shape != shape[:-1]:
        if _strip_trailing_ones(target_shape) != _strip_trailing_ones(shape[:-1]):
            raise ValueError(
                f"{loss_name} needs a class index or a one-hot row for each row of predictions, "
                f"but prediction has shape {shape} and target has shape {target_shape}"
            )
        t = array_ops.reshape(t, shape=shape[:-1])
    if get_dtype(t) != np.intp:
        require_labels(t, class_count=shape[-1])  # before the cast could truncate a fraction
    return p, _convert_target(t, np.dtype(np.intp))


def _convert_prediction(loss_name: str, prediction: Input) -> Tensor:
    p = to_operand(prediction)
    if 0 in (shape := get_shape(p)):
        raise ValueError(f"{loss_name} is a mean, but got no predictions: the shape is {shape}")
    return p if get_dtype(p) in FLOAT_DTYPES else array_ops.astype(p, dtype=np.float64)


def _convert_target(t: Tensor, dtype: np.dtype[np.generic]) -> Value:
    if get_dtype(t) != dtype:
        t = array_ops.astype(t, dtype=dtype.type)
    return t if isinstance(t, Value) else Value(t, "target", requires_grad=False)


def _strip_trailing_ones(shape: Shape) -> Shape:
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape


# Ranges. These checks are ops, so that a compiled function also runs them.


def _require_all(is_valid: ArrayLike, data: Data, requirement: str, hint: str = "") -> bool:
    """Raise ValueError with the first element of `data` at which `is_valid` is False."""
    if not np.asarray(is_valid).all():
        invalid = np.asarray(data)[~np.asarray(is_valid)].flat[0]
        raise ValueError(f"{requirement}, but got {invalid:g}" + (f"; {hint}" if hint else ""))
    return True


def _is_class_index(labels: Array, class_count: int) -> Array:
    return (labels >= 0) & (labels < class_count)


def _validate_labels(labels: Data, class_count: int) -> bool:
    labels = np.asarray(labels)
    # Fast path: viewed as unsigned, a negative integer is huge, so one maximum checks both bounds.
    if labels.dtype == np.intp and 0 <= labels.item(labels.view(np.uintp).argmax()) < class_count:
        return True
    is_valid = (labels % 1 == 0) & _is_class_index(labels, class_count)
    requirement = f"with {class_count} classes, a label must be an integer from 0 to"
    return _require_all(is_valid, labels, f"{requirement} {class_count - 1}")


def _validate_signs(t: Data) -> bool:
    hint = "for 0 and 1, pass 2 * y - 1"
    return _require_all(np.abs(t) == 1, t, "each label must be -1 or 1", hint)


def _validate_probabilities(x: Data, name: str, hint: str = "") -> bool:
    if type(x) is np.ndarray and 0 <= x.item(x.argmin()) <= x.item(x.argmax()) <= 1:
        return True  # fast path; argmin and argmax select a nan, if there is one
    requirement = f"the {name} must be probabilities, from 0 to 1"
    return _require_all((x >= 0) & (x <= 1), x, requirement, hint)


def _validate_distributions(x: Array, name: str, hint: str = "") -> bool:
    _validate_probabilities(x, name, hint)
    row_sums = np.asarray(kernels.sum(to_float(x), -1))
    requirement = f"the {name} must be probabilities that sum to 1"
    return _require_all(np.abs(row_sums - 1) < 1e-2, row_sums, requirement, hint)


require_labels = ValidationOp("labels", _validate_labels, None)
require_labels.integer_condition = _is_class_index
require_signs = ValidationOp("signs", _validate_signs, None)
require_probabilities = ValidationOp("probabilities", _validate_probabilities, None)
require_distributions = ValidationOp("distributions", _validate_distributions, None)
