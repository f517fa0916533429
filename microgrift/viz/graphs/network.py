"""`draw_network`: the textbook diagram of neurons and weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...analysis import (
    GraphSnapshot,
    escape_dot,
    format_dot_color,
    format_dot_table,
    format_number,
    get_max_magnitude,
    pluralize_noun,
    to_printable,
)
from ...engine import (
    Tracer,
    Value,
    array_ops,
    enable_grad,
    get_data,
    inference_mode,
    sort_topologically,
    trace_ops,
)
from ...nn import (
    MLP,
    AffineModule,
    Module,
    get_activation_name,
    get_layers,
    prepare_input,
    set_training_mode,
    single_affine,
)
from ...train import Loss
from ...utils import require_same_columns
from ..colors import (
    ANOMALY_COLOR,
    MUTED_COLOR,
    NEGATIVE_COLOR,
    POSITIVE_COLOR,
    TEXT_COLOR,
    ZERO_COLOR,
    blend_with_white,
    compute_intensity,
    get_fill_color,
)
from ..objective import create_objective, read_dataset
from ..plots.axes import FloatArray
from .figure import Figure, create_graph

MAX_NEURONS = 10  # a wider layer shows its first and last 4
MAX_LABELED_EDGES = 4  # edges are labeled if one of their two layers has at most this many neurons
COLUMN_WIDTH, ROW_HEIGHT = 2.7, 1.15  # inches
BLANK_FIELD = "________"


class _BackwardPass(NamedTuple):
    """For each layer, the weight gradient, and δ = ∂loss/∂z for the pre-activation z."""

    weight_gradients: list[FloatArray]
    deltas: list[FloatArray]
    description: str


def draw_network(
    model: Module,
    x: ArrayLike | None = None,
    y: object = None,
    loss: Loss | None = None,
    *,
    blank: bool = False,
) -> Figure:
    """Draw the neurons, weights and biases of a network, and optionally a pass through it.

    Parameters
    ----------
    model
        A `Neuron`, `Layer` or `MLP`. Its `.grad` attributes are not modified.
    x
        One sample. Each neuron then shows its activation, in eval mode. If an `MLP` has a custom
        `forward`, the neurons show the input that each layer receives, and the model's output.
    y
        The target or the class label of `x`. Each neuron then shows its δ, and each edge the
        gradient of its weight.
    loss
        The loss function. By default `mse`, or a cross-entropy if `y` is a class label.
    blank
        Whether to leave the activations, the δs and the gradients empty, as a worksheet.

    Returns
    -------
    Figure
        The diagram.

    Raises
    ------
    TypeError
        If `model` is of another class.
    ValueError
        If `x` is not one sample, or `y` is a label that is not one of the model's classes, or a
        custom `forward` does not call each layer once, in order.

    Examples
    --------
    >>> from microgrift import MLP
    >>> figure = draw_network(MLP(2, [4, 1]), x=[1, 0], y=1)
    """
    if not (layers := get_layers(model)):
        raise TypeError(
            f"model must be a Neuron, Layer or MLP, got {type(model).__name__}; "
            "for any other module, use draw(model(x))"
        )
    if x is None and y is not None:
        raise ValueError(f"a backward pass requires the sample x as well as its target y={y!r}")
    if x is None:
        return _NetworkDiagram(layers, [], None, blank).create_figure()
    require_same_columns(model.fitted_columns, x)
    forward_function = getattr(model.forward, "__func__", None)
    has_custom_forward = isinstance(model, MLP) and forward_function is not MLP.forward
    with set_training_mode(model, training=False):
        if has_custom_forward:
            sample = np.ravel(get_data(x) if isinstance(x, Value) else x)
            activations = _trace_activations(model, layers, sample)
        else:
            activations = _compute_activations(model, layers, x)
            sample = activations[0]
        backward_pass = None if y is None else _run_backward_pass(model, sample, y, loss)
    diagram = _NetworkDiagram(layers, activations, backward_pass, blank, has_custom_forward)
    return diagram.create_figure()


def _compute_activations(
    model: Module, layers: list[AffineModule], x: ArrayLike
) -> list[FloatArray]:
    """Return the sample, followed by the output of each layer."""
    values = [prepare_input(x, model, layers[0].weight)]
    if values[0].size != layers[0].nin:
        raise ValueError(f"draw_network shows one sample, got x of shape {values[0].shape}")
    for layer in layers:
        values.append(layer(values[-1].reshape(-1)))
    return [np.ravel(get_data(value)) for value in values]


def _trace_activations(
    model: Module, layers: list[AffineModule], sample: FloatArray
) -> list[FloatArray]:
    """Call the model, and return the input that each layer received, followed by the output."""
    with inference_mode(), trace_ops(tracer := Tracer()):
        output = model(sample[None])
    calls = [x for x in tracer.calls.values() if x.op in (array_ops.affine, single_affine)]
    activations = [*(np.ravel(call.operands[0]) for call in calls), np.ravel(get_data(output))]
    is_in_order = [id(call.arguments[1]) for call in calls] == [id(x.weight) for x in layers]
    column_sizes = [*(layer.nin for layer in layers), layers[-1].bias.size]
    if not is_in_order or [array.size for array in activations] != column_sizes:
        raise ValueError(
            f"draw_network requires {type(model).__name__}.forward to call each layer once, in "
            "order, on one sample, and to return one number per output neuron; omit x to draw "
            "only the weights, or use draw(model(x))"
        )
    return activations


@enable_grad()
def _run_backward_pass(
    model: Module, sample: FloatArray, y: object, loss: Loss | None
) -> _BackwardPass:
    if isinstance(y, str) and model.classes is None:
        raise ValueError(f"the model has no class y={y!r} until it is fitted; pass y as numbers")
    layers = get_layers(model)
    objective = create_objective(model, *read_dataset(model, sample[None], np.array([y])), loss)
    with _unfreeze_parameters([x for layer in layers for x in (layer.weight, layer.bias)]):
        output = model(objective.inputs)
        snapshot = GraphSnapshot([objective.loss_function(output, objective.targets)])
        # In the model's graph, which excludes any penalty, the consumer of a bias is its z.
        consumers = {
            x: node for node in sort_topologically([output]) for x in snapshot.inputs[node]
        }
        return _BackwardPass(
            [np.atleast_2d(snapshot.sum_gradient(layer.weight)) for layer in layers],
            [np.ravel(snapshot.sum_gradient(consumers[layer.bias])) for layer in layers],
            f"{objective.name} against {y}",
        )


@contextmanager
def _unfreeze_parameters(parameters: list[Value]) -> Iterator[None]:
    """Let a backward pass reach frozen parameters, whose derivatives would otherwise show as 0."""
    frozen = [parameter for parameter in parameters if not parameter.requires_grad]
    try:
        for parameter in frozen:
            parameter.requires_grad = True
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad = False


class _NetworkDiagram:
    """Builds the graph. Column 0 holds the inputs, and column k the neurons of `layers[k - 1]`."""

    def __init__(
        self,
        layers: list[AffineModule],
        activations: list[FloatArray],
        backward_pass: _BackwardPass | None,
        blank: bool,
        has_custom_forward: bool = False,
    ) -> None:
        self.layers, self.is_blank, self.has_custom_forward = layers, blank, has_custom_forward
        self.loss_description = backward_pass.description if backward_pass else ""
        # A worksheet discards the answers here, so that no text, color or width depends on them.
        self.activations = activations[:1] if blank else activations
        self.backward_pass = None if blank else backward_pass
        self.weight_digits = 4 if blank else 2  # a student computes with the printed weights
        self.weights = [np.atleast_2d(get_data(layer.weight)) for layer in layers]
        self.column_sizes = [self.weights[0].shape[1], *map(len, self.weights)]
        self.heights = [_compute_heights(size) for size in self.column_sizes]
        self.graph = create_graph(
            12, layout="neato", outputorder="edgesfirst", pad="0.25", label=self._format_caption()
        )
        self.graph.edge_attr.update(arrowhead="none")

    def create_figure(self) -> Figure:
        for column, heights in enumerate(self.heights):
            self._add_heading(column)
            for index in heights:
                self._add_neuron(column, index)
        for layer_index in range(len(self.layers)):
            self._add_edges(layer_index)
        return Figure(self.graph)

    def _add_node(self, name: str, label: str, column: float, height: float, **style: str) -> None:
        x = column * COLUMN_WIDTH * (1.8 if self.loss_description else 1)
        self.graph.node(name, f"<{label}>", pos=f"{x:.3f},{height:.3f}!", **style)

    def _add_heading(self, column: int) -> None:
        size = self.column_sizes[column]
        title = f"<B>{pluralize_noun(size, 'neuron' if column else 'input')}</B>"
        subtitle = " "
        if column:
            subtitle = escape_dot(
                to_printable(get_activation_name(self.layers[column - 1].activation))
            )
        if column and self.backward_pass:
            max_delta = get_max_magnitude(self.backward_pass.deltas[column - 1])
            subtitle += f"<BR/>|δ| up to {format_number(max_delta, 2)}"
        height = max(heights[0] for heights in self.heights)
        height += (1 if self.loss_description else 0.75) * ROW_HEIGHT
        self._add_node(f"title{column}", f"{title}<BR/>{subtitle}", column, height, fontsize="13")
        if omitted_count := size - len(self.heights[column]):
            label = _format_label(f"… {omitted_count:,} more …")
            self._add_node(f"gap{column}", label, column, -0.1, fontcolor=MUTED_COLOR)

    def _add_neuron(self, column: int, index: int) -> None:
        suffix, height = f"{column}_{index}", self.heights[column][index]
        label, fill = f"{'n' if column else 'x'}{index}", "white"
        if column < len(self.activations):
            activation = self.activations[column][index]
            label = _format_compact_number(activation)
            if not self.loss_description:
                fill = get_fill_color(activation, get_max_magnitude(self.activations[column]))
        elif self.activations:
            label = " "
        circle = {"shape": "circle", "style": "filled", "fixedsize": "shape", "width": "0.6"}
        self._add_node(
            f"n{suffix}", label, column, height, fillcolor=fill, color=TEXT_COLOR, **circle
        )
        if not column:
            return
        bias = np.atleast_1d(get_data(self.layers[column - 1].bias))[index]
        label = _format_label(f"b = {format_number(bias, self.weight_digits)}")
        self._add_node(
            f"bias{suffix}", label, column, height - 0.42, fontsize="10", fontcolor=MUTED_COLOR
        )
        if self.loss_description:
            label = self._format_delta(column - 1, index)
            self._add_node(f"delta{suffix}", label, column, height + 0.43, fontsize="11")

    def _format_delta(self, layer_index: int, index: int) -> str:
        if not self.backward_pass:
            return _format_label(f"δ = {BLANK_FIELD}")
        deltas = self.backward_pass.deltas
        delta = deltas[layer_index][index]
        fill = get_fill_color(delta, max(map(get_max_magnitude, deltas)))
        return _format_label(f"δ = {format_number(delta, 3)}", fill)

    def _add_edges(self, column: int) -> None:
        """Add the edges from `column` to the next column."""
        weight = self.weights[column]
        # Weights are scaled per layer, since layers fitted to raw data can differ by 1e6.
        # Gradients share one scale, so that a vanishing gradient is visible.
        weight_scale = get_max_magnitude(weight) or 1.0
        gradients = self.backward_pass.weight_gradients if self.backward_pass else []
        gradient_scale = max(map(get_max_magnitude, gradients), default=0.0)
        has_labels = min(weight.shape) <= MAX_LABELED_EDGES and max(weight.shape) <= MAX_NEURONS
        fraction = _choose_label_position(*weight.shape)
        for i, end_height in self.heights[column + 1].items():
            for j, start_height in self.heights[column].items():
                text = format_number(weight[i, j], self.weight_digits)
                style = _create_edge_style(weight[i, j], abs(weight[i, j]) / weight_scale)
                if gradients:
                    gradient = gradients[column][i, j]
                    text = f"{format_dot_color(text, MUTED_COLOR)} ∇ {format_number(gradient, 2)}"
                    style = _create_edge_style(
                        gradient, compute_intensity(gradient, gradient_scale)
                    )
                    style["tooltip"] = f"gradient {format_number(gradient)}"
                elif self.loss_description:
                    text += f" ∇ {BLANK_FIELD}"
                self.graph.edge(f"n{column}_{j}", f"n{column + 1}_{i}", **style)
                if has_labels:
                    name, label = f"w{column}_{i}_{j}", _format_label(text)
                    height = start_height + fraction * (end_height - start_height)
                    self._add_node(name, label, column + fraction, height, fontsize="10")

    def _format_caption(self) -> str:
        quantity, arrays = "weights", self.weights
        if self.backward_pass:
            quantity, arrays = "gradients", self.backward_pass.weight_gradients
        maxima = ", ".join(format_number(get_max_magnitude(array), 2) for array in arrays)
        positive = format_dot_color("<B>positive</B>", POSITIVE_COLOR)
        negative = format_dot_color("<B>negative</B>", NEGATIVE_COLOR)
        lines = [
            f"{positive} and {negative} {quantity}, thicker when larger "
            f"(in each layer, up to {maxima})"
        ]
        if self.activations:
            lines.append("each circle shows its activation")
        if self.loss_description:
            lines[1] += "; δ is ∂loss/∂z; an edge has its weight, then ∇ its gradient"
            lines.append(f"the loss is {escape_dot(to_printable(self.loss_description))}")
        if self.has_custom_forward:
            lines.append("custom forward: circles show each layer's input, and the model's output")
        return f"< <BR/>{'<BR/>'.join(lines)}>"


def _compute_heights(neuron_count: int) -> dict[int, float]:
    """Return the vertical position of each neuron that is drawn, by its index."""
    indices: list[int | None] = list(range(neuron_count))
    if neuron_count > MAX_NEURONS:
        indices[4:-4] = [None]  # one row for the ellipsis
    middle_row = (len(indices) - 1) / 2
    return {i: (middle_row - row) * ROW_HEIGHT for row, i in enumerate(indices) if i is not None}


def _choose_label_position(output_count: int, input_count: int) -> float:
    """Return a fraction of the edge's length: near the wider layer, where edges are far apart."""
    if output_count == 1 or input_count == 1:
        return 0.5
    return 0.77 if output_count >= input_count else 0.23


def _format_compact_number(value: float) -> str:
    """Format `value` in at most 5 characters if possible, to fit in a neuron's circle."""
    candidates = [format_number(value, 3), f"{value:.2g}", f"{value:.1g}", f"{value:.0e}"]
    candidates = [text.replace("e+0", "e").replace("e-0", "e-") for text in candidates]
    return next((text for text in candidates if len(text) <= 5), candidates[-1])


def _create_edge_style(value: float, intensity: float) -> dict[str, str]:
    if not value or not np.isfinite(value):
        return {"color": ANOMALY_COLOR if value else ZERO_COLOR, "style": "dashed"}
    color = blend_with_white(
        POSITIVE_COLOR if value > 0 else NEGATIVE_COLOR, 0.35 + 0.65 * intensity
    )
    return {"color": color, "penwidth": f"{0.5 + 4 * intensity:.2f}"}


def _format_label(text: str, fill: str = "white") -> str:
    cell = f'<TD BGCOLOR="{fill}">{text}</TD>'
    return format_dot_table([cell], 'BORDER="0" CELLSPACING="0" CELLPADDING="1"')
