"""`plot_neurons`: the activation of each hidden neuron as a function of the inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...analysis import get_max_magnitude
from ...engine import Tracer, get_data, inference_mode, trace_ops
from ...nn import AffineModule, Layer, Module, list_modules, set_training_mode
from ...train import read_numeric_table
from ...utils import Array, require_same_columns
from ..colors import LINE_COLOR, NEGATIVE_COLOR, POSITIVE_COLOR
from .axes import FloatArray, create_grid, ensure_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NEURONS, MAX_LAYERS, GRID_SIZE = 8, 4, 40


def plot_neurons(
    model: Module, X: ArrayLike, ax: Axes | None = None, scale: float | None = None
) -> Axes:
    """Plot the activation of each hidden neuron over the range of one or two inputs.

    There is one row of tiles per layer, for the first 8 neurons of the first 4 hidden layers.

    Parameters
    ----------
    model
        A model that contains a hidden `Layer` with an activation.
    X
        Inputs with one or two columns, which determine the range of each tile.
    ax
        The axes to draw on. By default, those of a new figure.
    scale
        The magnitude that has full color or height. By default, that of the largest activation.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `X` has more than two columns, or `model` has no such layer.
    """
    require_same_columns(model.fitted_columns, X)
    inputs = read_numeric_table(X, "X")
    if inputs[0].size > 2 or not (layers := compute_hidden_activations(model, inputs)):
        raise ValueError(
            "plot_neurons requires one or two inputs and a hidden Layer with an activation, "
            f"got X of shape {inputs.shape} and model={type(model).__name__}"
        )
    has_two_inputs = inputs[0].size == 2
    scale = scale or max(map(get_max_magnitude, layers)) or 1.0
    ax = ensure_axes(ax)
    from matplotlib.colors import LinearSegmentedColormap

    colormap = LinearSegmentedColormap.from_list("", [NEGATIVE_COLOR, "white", POSITIVE_COLOR])
    for row, layer in enumerate(layers):
        for column, activations in enumerate(layer.T):
            extent = left, right, bottom, top = (
                column - 0.45,
                column + 0.45,
                -row - 0.45,
                0.45 - row,
            )
            if has_two_inputs:
                image = activations.reshape(GRID_SIZE, GRID_SIZE)
                ax.imshow(image, colormap, vmin=-scale, vmax=scale, origin="lower", extent=extent)
            else:  # the curve ends at the border of its tile; clipping it would draw a plateau
                heights = np.where(np.abs(activations) <= 1.1 * scale, activations / scale, np.nan)
                ax.plot(
                    np.linspace(left, right, GRID_SIZE), 0.4 * heights - row, color=POSITIVE_COLOR
                )
            border = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
            ax.plot(*border, color=LINE_COLOR, linewidth=0.6)
    column_count = max(layer.shape[1] for layer in layers)
    ax.set(xlim=(-0.5, column_count - 0.5), ylim=(0.5 - len(layers), 0.5), aspect=1, frame_on=False)
    ax.set_xticks(range(column_count))
    ax.set_yticks(-np.arange(len(layers)), [f"layer {row + 1}" for row in range(len(layers))])
    ax.tick_params(length=0)
    ax.set_xlabel("hidden neuron (blue is below 0)" if has_two_inputs else "hidden neuron")
    return ax


def compute_hidden_activations(model: Module, inputs: Array) -> list[FloatArray]:
    """Return a (point, neuron) array for each hidden layer, over a grid that covers `inputs`."""
    inputs = inputs.reshape(len(inputs), -1)
    if inputs.shape[1] == 2:
        points = create_grid(inputs, GRID_SIZE)[2]
    else:
        points = np.linspace(inputs.min(axis=0), inputs.max(axis=0), GRID_SIZE)
    tracer = Tracer()
    with set_training_mode(model, training=False), inference_mode(), trace_ops(tracer):
        output = model(points)
    while output in tracer.calls and tracer.calls[output].op.rearranges:
        output = tracer.calls[output].arguments[0]

    # A layer labels its activations with one string object, which identifies them by identity.
    layers = [module for module in list_modules(model) if isinstance(module, AffineModule)]
    neurons = [neuron for layer in layers if isinstance(layer, Layer) for neuron in layer.neurons]
    label_ids = {id(module.activation_label) for module in (*layers, *neurons)}
    activations = [
        np.reshape(get_data(value), (len(points), -1))[:, :MAX_NEURONS]
        for value in tracer.calls
        if id(value.label) in label_ids
        and value is not output
        and value.shape[:1] == (len(points),)
    ]
    return activations[:MAX_LAYERS]
