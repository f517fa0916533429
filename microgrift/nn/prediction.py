"""Inference: a model's output as NumPy arrays, and as class labels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..engine import Value, enable_grad, get_data, inference_mode, is_grad_enabled, ops
from ..utils import ColumnNames, is_table, read_cells, require_same_columns
from .losses import find_producer_op
from .traversal import set_training_mode

if TYPE_CHECKING:
    from .module import Module


class FittedAttributes:
    """What `fit` records on a model. Each value is JSON data, and is saved with the model.

    Attributes
    ----------
    classes
        The label of each class, or None.
    fitted_threshold
        The output above which `classify` returns the second class, or None.
    fitted_columns
        The names of the input columns, if the inputs had names.
    fitted_row_count
        The number of rows of the largest training set, or 0 if the model was never fitted.
    fitted_loss
        The name of the latest loss function.
    fitted_as_regressor
        Whether the model's single output estimates a target with more than two values.
    fitted_to_labels
        Whether the targets were class labels: text, categories, or the targets of a
        classification loss. Two numbers under a regression loss do not count.
    fitted_coordinates
        The "mean" and "scale" of each column that the default optimizer standardized. The keys are
        "targets" and the index of each input layer's weight in `parameters()`.
    """

    classes: Any = None
    fitted_threshold: float | None = None
    fitted_columns: ColumnNames = ()
    fitted_row_count: int = 0
    fitted_loss: str | None = None
    fitted_as_regressor: bool = False
    fitted_to_labels: bool = False
    fitted_coordinates: dict[str, dict[str, list[float]]] | None = None


def predict(model: Module, X: object) -> Any:
    """Return `model(X)` as an array or a NumPy scalar, in eval mode and without a graph.

    Raises
    ------
    TypeError
        If `X` requires a gradient.
    ValueError
        If the columns of `X` differ from the fitted columns.
    """
    require_same_columns(model.fitted_columns, X)
    if is_grad_enabled() and _requires_grad(X):
        raise TypeError("predict would drop the gradient of X; call the model itself: model(X)")
    if is_table(X):
        X = model._read_table(X)
    with set_training_mode(model, training=False), inference_mode():
        output = np.array(model(X))
    return output if output.ndim else output[()]


def classify(model: Module, X: object, threshold: float | None) -> Any:
    """Return the label of each row's largest output, or compare a single output with `threshold`.

    Raises
    ------
    ValueError
        If an output is nan, or if the model is a regressor and `threshold` is None.
    """
    scores = model.predict(X)
    if threshold is None and model.fitted_as_regressor:
        raise ValueError(
            "classify needs classes, but the model's single output was fitted to targets with more "
            "than two values; use predict, pass threshold=, or fit one output per class with "
            "loss=cross_entropy"
        )
    if np.isnan(scores).any():
        raise ValueError("cannot classify an output of nan; check X for missing values")
    has_threshold = threshold is not None or model.fitted_threshold is not None
    if scores.ndim > 1 and scores.shape[-1] == 1:
        scores = scores[..., 0]
    elif not has_threshold and model._has_class_axis(X, scores):
        return _get_labels(model, scores.argmax(axis=-1))
    if threshold is None:
        threshold = get_threshold(model, X)
    return _get_labels(model, (scores > threshold).astype(int))


def _get_labels(model: Module, indices: NDArray[np.integer]) -> Any:
    labels = np.asarray(model.classes)[indices] if np.ndim(model.classes) == 1 else indices
    return labels.item() if isinstance(labels, np.generic) else labels


def get_threshold(model: Module, X: Any) -> float:
    """Return the fitted threshold, or else 0.5 after a sigmoid or a step, or else 0."""
    if model.fitted_threshold is not None:
        return model.fitted_threshold
    with set_training_mode(model, training=False), enable_grad():
        output = model(read_cells(get_data(X)))
    return 0.5 if find_producer_op(output) in (ops.sigmoid, ops.step) else 0.0


def _requires_grad(x: object) -> bool:
    if isinstance(x, list | tuple | Mapping):
        return any(map(_requires_grad, x.values() if isinstance(x, Mapping) else x))
    return isinstance(x, Value) and x.requires_grad
