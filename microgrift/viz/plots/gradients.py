"""`plot_gradients`: the root mean square (RMS) of the gradient in each layer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...analysis import GraphSnapshot, get_max_magnitude
from ...engine import Value, get_gradient
from ...nn import MLP, Module, collect_named_tensors, walk_tree
from ...train import Loss
from ..colors import ANOMALY_COLOR, NEGATIVE_COLOR
from ..objective import create_objective, read_dataset
from .axes import MAX_AXIS_LIMIT, FloatArray, ensure_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_gradients(
    model: Module,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    ax: Axes | None = None,
    loss: Loss | None = None,
) -> Axes:
    """Plot the root mean square of each layer's gradient, on a logarithmic scale.

    Parameters
    ----------
    model
        The model. Its `.grad` attributes are not modified.
    X, y
        The data on which the gradient is computed. Without them, `.grad` is plotted.
    ax
        The axes to draw on. By default, those of a new figure.
    loss
        The loss function. By default, the one that `fit` would choose.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If only one of `X` and `y` is given, or neither is and the model has no gradients.
    """
    loss_value = None
    if X is not None and y is not None:
        objective = create_objective(model, *read_dataset(model, X, y), loss)
        loss_value = objective.compute_loss(record_graph=True)
    elif X is not None or y is not None or loss is not None:
        raise ValueError("plot_gradients requires both X and y to compute a loss")
    elif all(get_gradient(parameter) is None for parameter in model.parameters()):
        raise ValueError("the model has no gradients yet; call backward() first, or pass X and y")
    rms_by_layer = compute_gradient_rms(model, loss_value)
    ax = ensure_axes(ax)
    draw_gradient_bars(ax, rms_by_layer, rms_by_layer.values())
    return ax


def compute_gradient_rms(model: Module, loss: Value | None = None) -> dict[str, float]:
    """Return the RMS of the gradient by layer name, from the graph of `loss` or from `.grad`."""
    read_gradient = get_gradient if loss is None else GraphSnapshot([loss]).sum_gradient
    layer_names = _get_layer_names(model)
    gradients_by_layer: dict[str, list[FloatArray]] = {}
    for name, parameter in collect_named_tensors(model)[0].items():
        gradient = read_gradient(parameter)
        elements = np.zeros(parameter.size) if gradient is None else np.ravel(gradient)
        gradients_by_layer.setdefault(layer_names.get(parameter, name), []).append(elements)
    return {name: _compute_rms(np.hstack(parts)) for name, parts in gradients_by_layer.items()}


def _get_layer_names(model: Module) -> dict[Value, str]:
    """Map the `weight` and the `bias` of each module to the name of that module."""
    mlp_layers = model.layers if isinstance(model, MLP) else []
    mlp_names = {id(layer): f"layer {index + 1}" for index, layer in enumerate(mlp_layers)}
    names: dict[Value, str] = {}
    for entry in walk_tree(model):
        if isinstance(entry.item, Value) and entry.key in ("weight", "bias"):
            path = entry.parent.name if entry.parent else "layer"
            names.setdefault(entry.item, mlp_names.get(id(entry.container), path))
    return names


def _compute_rms(elements: FloatArray) -> float:
    scale = get_max_magnitude(elements) or 1.0  # the squares could otherwise overflow or underflow
    return scale * float(np.sqrt(np.mean((elements / scale) ** 2)))


def draw_gradient_bars(
    ax: Axes, rms_by_layer: Mapping[str, float], values_in_view: Iterable[float]
) -> None:
    """Draw one bar per layer. A value outside the axis limits is written out in its column."""
    in_view = [value for value in values_in_view if 0 < value < MAX_AXIS_LIMIT] or [1.0]
    bottom = float(np.clip(min(in_view) / 5, max(in_view) * 1e-12, max(in_view) / 40))
    top = max(in_view) * 3
    ax.set(yscale="log", ylim=(bottom, top), ylabel="RMS of the gradient")
    positions = range(len(rms_by_layer))
    ax.bar(
        positions,
        np.nan_to_num(list(rms_by_layer.values())).clip(bottom, top),
        color=NEGATIVE_COLOR,
    )
    for position, value in enumerate(rms_by_layer.values()):
        if not bottom < value < top:
            color = "white" if value >= top else ANOMALY_COLOR
            ax.text(position, bottom, f"{value:.2g}", color=color, ha="center", va="bottom")
    rotation = 45 if len(rms_by_layer) > 5 else 0
    ax.set_xticks(positions, list(rms_by_layer), parse_math=False, rotation=rotation)
    ax.minorticks_off()
