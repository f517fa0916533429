"""Recording on a model what `predict` and `classify` need: columns, classes and the threshold."""

import numpy as np
from numpy.typing import NDArray

from ..engine import Value, ops
from ..nn import get_layers, losses
from .dataset import MIN_SAMPLE_ROWS, FloatArray
from .task import PROBE_ROW_COUNT, TrainingTask, limit_row_count


def set_fitted_attributes(task: TrainingTask, is_incremental: bool) -> bool:
    """Record the columns and the kind of targets of `task` on its model.

    Parameters
    ----------
    task
        The task, with all of its rows.
    is_incremental
        Whether the rows only update a trained model.

    Returns
    -------
    bool
        Whether `tune_threshold` should run after training.
    """
    model, y = task.model, task.y
    attributes = vars(model)  # bypasses the model's own __setattr__
    attributes["fitted_columns"] = task.columns or model.fitted_columns
    low, high = y.min().item(), y.max().item()
    is_binary = low < high and bool(np.all((y == low) | (y == high)))

    # A few rows can look binary or one-hot by chance, so they do not redefine a fitted model.
    is_small_update = is_incremental and len(y) < MIN_SAMPLE_ROWS
    loss_name = getattr(task.loss, "__name__", type(task.loss).__name__)
    if is_small_update and task.has_target_per_output and loss_name == model.fitted_loss:
        labels = task.classes or [low, high]
        has_known_labels = isinstance(model.classes, list) and set(labels) <= set(model.classes)
        is_regressor = model.fitted_as_regressor and task.output_count == 1 and not task.classes
        if is_regressor or (is_binary and has_known_labels):
            return False
    if low < high and not is_incremental:
        attributes["fitted_row_count"] = max(len(y), model.fitted_row_count)
    attributes["fitted_loss"] = loss_name
    is_classification_loss = task.loss in (*losses.CROSS_ENTROPIES, losses.hinge)
    has_hard_labels = is_classification_loss and bool(np.all(y % 1 == 0))  # unlike 0.1 and 0.9
    attributes["fitted_to_labels"] = bool(task.classes) or has_hard_labels

    classes, threshold, is_tunable = task.classes, None, False
    is_one_hot = y.ndim > 1 and y.shape[-1] > 1 and np.all(y.sum(axis=-1) == 1)
    if task.has_target_per_output and is_binary and not is_one_hot:
        classes = classes or [low, high]
        is_tunable = _predicts_target_values(task)
        is_probability = task.loss is losses.binary_cross_entropy or _ends_in_sigmoid(task)
        threshold = (low + high) / 2 if is_tunable else 0.5 if is_probability else 0.0
    elif low == high:  # rows of one class carry no information about the threshold
        threshold = model.fitted_threshold
    attributes["fitted_threshold"] = threshold
    if low < high or task.classes or task.output_count > 1:
        is_continuous = task.output_count == 1 and not (is_binary or task.classes)
        attributes["fitted_as_regressor"] = is_continuous and _predicts_target_values(task)

    # A custom module may define `classes` itself. Only labels in y replace those.
    is_builtin = bool(get_layers(model))
    if classes and (task.classes or model.classes is None or is_builtin):
        attributes["classes"] = classes
    elif is_builtin and threshold is None and np.size(model.classes) != task.output_count:
        attributes["classes"] = None  # they described a replaced output layer
    return is_tunable and not is_small_update and isinstance(task.probe_output, Value)


def _ends_in_sigmoid(task: TrainingTask) -> bool:
    return losses.find_producer_op(task.probe_output) is ops.sigmoid


def _predicts_target_values(task: TrainingTask) -> bool:
    """Return whether the output estimates y itself, and is not a probability, logit or margin."""
    if _ends_in_sigmoid(task):
        return False
    if task.loss in losses.LOSSES:
        return task.loss in (losses.mse, losses.mae)
    return task.is_minimized_at_targets()


def tune_threshold(task: TrainingTask) -> None:
    """Set `fitted_threshold` to the value that classifies the most rows of `task` correctly.

    Least squares shrinks the outputs toward the majority class, so with imbalanced classes the
    midpoint of the two targets may be above every output.
    """
    model, X, y = task.model, task.X, task.y.ravel()
    row_count = limit_row_count(X, PROBE_ROW_COUNT)
    starts = range(0, len(X), row_count)
    scores = np.concatenate([model.predict(X[i : i + row_count]) for i in starts], axis=None)
    midpoint = (float(y.min()) + float(y.max())) / 2
    vars(model)["fitted_threshold"] = _find_best_threshold(scores, y > midpoint, midpoint)


def _find_best_threshold(
    scores: FloatArray, is_positive: NDArray[np.bool_], default: float
) -> float:
    """Return the threshold with the fewest errors, or `default` if the gain is insignificant."""
    distinct = np.unique(scores).astype(float)
    candidates = np.append((distinct[:-1] + distinct[1:]) / 2, default)
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    false_negatives = np.searchsorted(positives, candidates, side="right")
    false_positives = len(negatives) - np.searchsorted(negatives, candidates, side="right")
    error_counts = false_negatives + false_positives
    best = candidates[error_counts == error_counts.min()]
    threshold = float(best[np.abs(best - default).argmin()])
    # By chance, the gain is about the square root of the number of reclassified rows.
    reclassified_count = np.count_nonzero((scores > threshold) != (scores > default))
    is_significant = error_counts[-1] - error_counts.min() > np.sqrt(reclassified_count)
    return threshold if is_significant or error_counts.min() == 0 else default
