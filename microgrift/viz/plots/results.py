"""Plots of the results of training: the loss curve, a regression and a decision boundary."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...engine import Value, get_data
from ...nn import Module, get_threshold
from ...train import History, encode_labels
from ...utils import Array
from ..colors import LINE_COLOR, NEGATIVE_COLOR, POSITIVE_COLOR, TEXT_COLOR
from ..objective import get_fitted_classes, is_all_numeric, read_dataset
from .axes import (
    MAX_AXIS_LIMIT,
    FloatArray,
    add_legend,
    add_note,
    create_grid,
    ensure_axes,
    get_axis_labels,
    set_axis_labels,
)

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

CLASS_COLORS = (
    NEGATIVE_COLOR,
    POSITIVE_COLOR,
    "#009e73",
    "#cc79a7",
    "#6b5b95",
    "#8c6d31",
    "#56b4e9",
    TEXT_COLOR,
)
_CLASS_MARKERS = "os^DvP*Xh"


def plot_history(
    history: History | Iterable[float | Value], ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Plot the loss of each epoch. Each run on the same axes has its own color.

    Parameters
    ----------
    history
        The result of `fit`, or a sequence of losses.
    ax
        The axes to draw on. By default, those of a new figure.
    label
        The name of this run in the legend.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if not isinstance(history, History):
        history = History(list(map(convert_to_float, history)))
    ax = ensure_axes(ax)
    run_index = sum(line.get_gid() == "training" for line in ax.lines)
    color = CLASS_COLORS[run_index % len(CLASS_COLORS)]
    is_named = run_index > 0 or label is not None
    if label is None:
        label = f"run {run_index + 1}" if run_index else "training"

    def add_curve(losses: list[float], name: str, **style: Any) -> None:
        epochs = np.arange(1, len(losses) + 1)
        plot_loss_curve(ax, epochs, np.array(losses, float), color=color, label=name, **style)
        if note := describe_hidden_losses(epochs, np.array(losses, float), "epoch"):
            add_note(ax, f"{name}: {note}")

    add_curve(history.loss, label, gid="training")
    if history.validation_loss:
        name = f"{label}, validation" if is_named else "validation"
        add_curve(history.validation_loss, name, gid="validation", linestyle="--")
    if history.best_epoch:
        ax.axvline(history.best_epoch, color=color, linewidth=0.8, linestyle=":", gid="best_epoch")
    if history.validation_loss or is_named:
        add_legend(ax, [x for x in ax.lines if x.get_gid() in ("training", "validation")])
    return ax


def plot_loss_curve(ax: Axes, steps: Array, losses: FloatArray, **style: Any) -> None:
    """Add a curve. The scale is logarithmic if the curves span more than a factor of 20."""
    style.setdefault("marker", "o" if len(losses) <= 20 else "")
    ax.plot(steps, mask_hidden_losses(losses), **style)
    plotted = np.hstack([line.get_ydata() for line in ax.lines if line.get_gid() != "best_epoch"])
    plotted = plotted[np.isfinite(plotted) & (plotted != 0)]
    if plotted.size and 0 < 20 * plotted.min() < plotted.max():
        ax.set_yscale("log", nonpositive="mask")
    elif plotted.size and plotted.min() < 0:  # an earlier curve may have set a logarithmic scale
        ax.set_yscale("linear")
    ax.locator_params("x", integer=True)
    ax.set(xlabel="epoch", ylabel="loss")


def mask_hidden_losses(losses: FloatArray) -> FloatArray:
    """Replace each loss that an axis cannot display with nan, which leaves a gap in the curve."""
    return np.where(np.abs(losses) <= MAX_AXIS_LIMIT, losses, np.nan)


def describe_hidden_losses(steps: Array, losses: FloatArray, unit: str) -> str:
    """Return a note on the first loss that an axis cannot display, or "" if there is none."""
    for index in np.flatnonzero(np.isnan(mask_hidden_losses(losses))):
        return f"the loss leaves the view at {unit} {steps[index]:,} ({losses[index]:.3g})"
    return ""


def plot_fit(model: Module, X: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot the data, the fitted curve and the residuals of a regression with one target.

    With several inputs the horizontal axis is the prediction, so the curve is the diagonal.

    Parameters
    ----------
    model
        A model with one output.
    X, y
        The inputs and the targets, one row per sample.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If there is more than one output or target per row.
    """
    input_names, target_names = get_axis_labels(X) or ["x"], get_axis_labels(y) or ["y"]
    inputs, targets = map(_convert_to_matrix, read_dataset(model, X, y))
    predictions = _convert_to_matrix(model.predict(inputs))
    if predictions.shape != targets.shape or targets.shape[1] != 1:
        raise ValueError(
            "plot_fit requires one output and one target per row, got outputs of shape "
            f"{predictions.shape} and y of shape {targets.shape}"
        )
    has_one_input = inputs.shape[1] == 1
    x_values = (inputs if has_one_input else predictions)[:, 0]
    curve_x = np.linspace(x_values.min(), x_values.max(), 300)
    curve_y = np.ravel(model.predict(curve_x[:, None])) if has_one_input else curve_x

    ax = ensure_axes(ax)
    ax.vlines(
        x_values, predictions[:, 0], targets[:, 0], color=LINE_COLOR, lw=0.7, label="residuals"
    )
    ax.scatter(x_values, targets[:, 0], s=18, color=NEGATIVE_COLOR, label="data", zorder=2)
    ax.plot(curve_x, curve_y, color=POSITIVE_COLOR, linewidth=2.5, label="model", zorder=3)
    set_axis_labels(ax, input_names[0] if has_one_input else "prediction", target_names[0])
    _annotate_non_finite_outputs(ax, predictions)
    ax.legend()
    return ax


def plot_boundary(
    model: Module,
    X: ArrayLike,
    y: ArrayLike,
    ax: Axes | None = None,
    threshold: float | None = None,
) -> Axes:
    """Plot the decision regions of a classifier with two inputs, and the data on top of them.

    Parameters
    ----------
    model
        A model with one output per class, or a single output for two classes.
    X, y
        The inputs, of shape (n, 2), and their labels or one-hot rows.
    ax
        The axes to draw on. By default, those of a new figure.
    threshold
        The value at which a single output changes class. The legend states the value used.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `X` does not have two columns, or a label is not one of the model's classes.
    """
    input_names = get_axis_labels(X) or ["x[0]", "x[1]"]
    inputs, targets = read_dataset(model, X, y)
    if inputs.shape[1:] != (2,):
        raise ValueError(
            f"plot_boundary requires two inputs per row, got X of shape {inputs.shape}"
        )
    ax = ensure_axes(ax)
    draw_decision_regions(ax, model, inputs, targets, threshold)
    set_axis_labels(ax, *input_names)
    return ax


def draw_decision_regions(
    ax: Axes, model: Module, inputs: Array, targets: Array, threshold: float | None
) -> None:
    """Draw the content of `plot_boundary`, for the result of `read_dataset`."""
    grid_x, grid_y, grid_points = create_grid(inputs, 200)
    scores = _convert_to_matrix(model.predict(grid_points))
    _annotate_non_finite_outputs(ax, scores)
    classes, class_indices = _encode_labels(model, targets, output_count=scores.shape[1])
    legend_title = None
    if scores.shape[1] == 1:
        if threshold is None:
            threshold = choose_threshold(model, inputs, targets)
        scores = np.hstack([threshold - scores, scores - threshold])
        legend_title = f"line at\noutput {threshold:g}"

    scatters: list[Artist] = []
    for index, label in enumerate(classes):
        color = CLASS_COLORS[index % len(CLASS_COLORS)]
        best_other_scores = np.delete(scores, index, axis=1).max(axis=1)
        margin = (scores[:, index] - best_other_scores).reshape(grid_x.shape)
        if margin.max() > 0:
            ax.contourf(grid_x, grid_y, margin, [0, np.inf], colors=[color], alpha=0.2)
        if margin.min() < 0 < margin.max():
            ax.contour(grid_x, grid_y, margin, [0], colors=[TEXT_COLOR], linewidths=1)
        scatter = ax.scatter(
            inputs[class_indices == index, 0],
            inputs[class_indices == index, 1],
            s=90 if len(inputs) < 20 else 28,
            c=color,
            marker=_CLASS_MARKERS[index % len(_CLASS_MARKERS)],
            edgecolors="white",
            label=str(label).removesuffix(".0") if isinstance(label, float) else str(label),
            zorder=3,
        )
        scatters.append(scatter)
    ax.set(xlim=(grid_x.min(), grid_x.max()), ylim=(grid_y.min(), grid_y.max()))
    position = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderpad": 0}
    add_legend(ax, scatters, title=legend_title, frameon=False, **position)


def _encode_labels(
    model: Module, targets: Array, output_count: int
) -> tuple[list[Any], NDArray[np.intp]]:
    """Return the classes in output order, and the class index of each row."""
    class_count = max(output_count, 2)
    classes = get_fitted_classes(model)
    if targets.size != len(targets):  # one-hot rows
        is_named = len(classes) == class_count
        return classes if is_named else list(range(class_count)), targets.argmax(axis=1)

    labels = targets.ravel()
    if len(classes) != class_count:
        are_indices = output_count > 1 and targets.dtype.kind in "iuf"
        classes = list(range(class_count)) if are_indices else sorted(set(labels.tolist()))
    if len(classes) != class_count:
        raise ValueError(
            f"a model with {output_count} output(s) separates {class_count} classes, "
            f"but y has {len(classes)}"
        )
    if targets.dtype != object and not is_all_numeric(classes):  # so y can only hold class indices
        return classes, encode_labels(labels, list(range(class_count)))
    if targets.dtype == bool:  # the model may have recorded them as 0 and 1
        classes = [bool(label) if label in (0, 1) else label for label in classes]
    return classes, encode_labels(labels, classes)


def choose_threshold(model: Module, inputs: Array, targets: Array) -> float:
    """Return the threshold of `classify`, or the labels' midpoint if the outputs approximate them.

    The midpoint applies only to a model that was trained without `fit`.
    """
    default_threshold = get_threshold(model, inputs)
    if default_threshold or model.fitted_threshold is not None or targets.dtype == object:
        return default_threshold
    labels = targets.astype(float).ravel()
    midpoint = float(labels.min() + labels.max()) / 2
    if midpoint != 0.5:
        return midpoint
    # With labels 0 and 1 the outputs may be logits, so compare the error of both interpretations.
    outputs = np.ravel(model.predict(inputs))
    probabilities = (1 + np.tanh(outputs / 2)) / 2
    regression_error = np.mean((outputs - labels) ** 2)
    logit_error = np.mean((probabilities - labels) ** 2)
    return midpoint if regression_error < min(logit_error, labels.var()) else default_threshold


def convert_to_float(number: float | Value) -> float:
    """Return the only element of a Value, an array or a number."""
    return float(np.asarray(get_data(number)).item())


def _convert_to_matrix(data: ArrayLike) -> FloatArray:
    array = np.asarray(data, float)
    return array.reshape(len(array), -1)


def _annotate_non_finite_outputs(ax: Axes, outputs: FloatArray) -> None:
    if not np.isfinite(outputs).all():
        add_note(ax, "the model's output contains nan or inf")
