"""`draw`: a computation graph as a Graphviz figure."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...analysis import (
    GraphSnapshot,
    GraphView,
    escape_dot,
    format_dot_color,
    format_dot_table,
    format_number,
    get_max_magnitude,
    is_constant,
    is_small,
    summarize_array,
    to_printable,
)
from ...engine import (
    Value,
    array_ops,
    compute_gradients,
    format_key,
    get_gradient,
    get_op_call,
    indexing,
    ops,
)
from ...nn import single_affine
from ...utils import Data, get_shape
from ..colors import (
    ANOMALY_COLOR,
    FONT_FAMILY,
    LINE_COLOR,
    MIXED_SIGN_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    blend_with_white,
    get_fill_color,
)
from .figure import Figure, create_graph
from .layout import GraphLayout, LayoutNode

if TYPE_CHECKING:
    from graphviz import Digraph


class NodeStyle(NamedTuple):
    """The appearance of one kind of node. Each kind has a distinct border as well as a color."""

    fill_color: str
    text_color: str
    border_attributes: str


NODE_STYLES = {
    "parameter": NodeStyle("#33475b", "white", 'BORDER="2" COLOR="#33475b"'),
    "variable": NodeStyle("#d5ecdf", TEXT_COLOR, 'BORDER="1" COLOR="#2f7d5b"'),
    "data": NodeStyle("#fbf3d5", TEXT_COLOR, 'BORDER="1" COLOR="#8c6d31" STYLE="dashed"'),
    "constant": NodeStyle("white", MUTED_COLOR, f'BORDER="1" COLOR="{LINE_COLOR}" STYLE="dotted"'),
    "result": NodeStyle("#edf0f3", TEXT_COLOR, f'BORDER="1" COLOR="{LINE_COLOR}"'),
}
# A dashed edge links a result to each of its duplicates. Many such long edges make Graphviz slow.
MAX_LINKED_DUPLICATES = 20
MIN_CELL_WIDTH = 36  # in points
SUMMARY_CELL_WIDTH = 150  # in points; fits the longest result of `summarize_array`
ROW_COLOR = "#f7f8fa"
_CONNECTOR_ATTRIBUTES = {
    **{"shape": "cds", "style": "filled", "fillcolor": "#dfe4ea", "color": LINE_COLOR},
    **{"width": "0.4", "height": "0.45", "margin": "0.12,0"},
}
_NONCOMMUTATIVE_OPS = (ops.subtract, ops.divide, ops.power, ops.matmul)


def draw(
    *values: Value | Sequence[Value] | Mapping[Any, Value],
    rankdir: str = "LR",
    limit: int = 80,
    detail: str = "ops",
    digits: int = 4,
    blank: bool = False,
    row_count: int = 1,
) -> Figure:
    """Draw the computation graph of `values`, with the name, data and gradient of each node.

    Parameters
    ----------
    *values
        The outputs of the graph: Values, or one list, tuple or dict of them. A node is named by
        its key in the dict, or else by its label, or else by the caller's variable.
    rankdir
        The direction of the edges: "LR" (left to right), "RL", "TB" (top to bottom) or "BT".
    limit
        The maximum number of Values. A larger graph is collapsed as for `detail="names"`, and
        then pruned if it is still too large.
    detail
        "ops" shows every op. "names" shows only the leaves, the outputs and the named Values.
    digits
        The number of significant digits, from 1 to 17.
    blank
        Whether to leave the results, local derivatives and gradients empty, as a worksheet.
    row_count
        The number of rows into which a long graph is wrapped, to fit a slide or a page. They are
        columns if `rankdir` is "TB" or "BT".

    Returns
    -------
    Figure
        A figure that can be saved, or displayed in a notebook.

    Raises
    ------
    TypeError
        If `values` is empty, or contains an object that is not a Value.
    ValueError
        If `rankdir`, `limit`, `detail`, `digits` or `row_count` is invalid.

    Examples
    --------
    >>> a, b = Value(2.0, "a"), Value(-3.0, "b")
    >>> figure = draw(a * b)  # then figure.save("graph.svg"), or display it in a notebook
    """
    roots: Sequence[Any] = values  # GraphSnapshot checks the types
    keys: list[object] = []
    if len(values) == 1 and isinstance(values[0], Mapping):
        keys, roots = list(values[0]), list(values[0].values())
    elif len(values) == 1 and isinstance(values[0], list | tuple):
        roots = values[0]
    if not roots:
        raise TypeError("draw requires at least one Value")
    if rankdir not in ("LR", "RL", "TB", "BT"):
        raise ValueError(f"rankdir must be 'LR', 'RL', 'TB' or 'BT', got {rankdir=}")
    labels = {root: key for root, key in zip(roots, keys) if isinstance(root, Value)}
    layout = GraphLayout(GraphView.from_detail(GraphSnapshot(roots, digits, labels), detail), limit)
    gradients, conflicting_grads = ({}, {}) if blank else _select_gradients(layout)
    drawing = Drawing(layout, gradients, conflicting_grads, blank)
    return drawing.create_figure(rankdir, row_count=row_count)


def _select_gradients(layout: GraphLayout) -> tuple[dict[Value, Data], dict[Value, Data]]:
    """Return the gradient to display for each Value, and each `.grad` that differs from it."""
    snapshot, values = layout.view.snapshot, layout.nodes_by_value
    stored_grads = {x: grad for x in values if (grad := get_gradient(x)) is not None}
    root, *other_roots = snapshot.roots
    results_have_grad = [x in stored_grads for x in values if x.op]
    if results_have_grad and not any(results_have_grad):  # any `.grad` is from another graph
        return {}, {x: grad for x, grad in stored_grads.items() if np.any(grad)}
    if other_roots or not results_have_grad or not all(results_have_grad):
        return stored_grads, {}
    if np.any(stored_grads[root] != 1):
        return stored_grads, {}

    # A backward pass started at `root`. Later passes or an optimizer may have changed `.grad`.
    recomputed = snapshot.gradients or compute_gradients(snapshot.nodes, stored_grads[root])
    stale_leaves = set(filter(snapshot.is_stale, values))
    gradients = {
        x: recomputed[x]
        for x in values
        if x in recomputed and (x in stored_grads or x in stale_leaves or snapshot.anomalies)
    }
    conflicting_grads = {
        x: grad
        for x, grad in stored_grads.items()
        if x not in stale_leaves
        and not np.allclose(grad, recomputed.get(x, 0), rtol=1e-5, atol=0, equal_nan=True)
    }
    return gradients, conflicting_grads


class Drawing:
    """Converts a `GraphLayout` to DOT.

    The interactive page finds SVG elements by id. Node `i` has `value{i}`, `op{i}`, `out{i}` for
    the edge between those two, and `link{i}_{k}` for the edge from input `k`.

    Parameters
    ----------
    layout
        The nodes and edges.
    gradients
        The gradients to display in the `grad` rows.
    conflicting_grads
        The `.grad` attributes that differ from `gradients`. Each is displayed in an extra row.
    blank
        Whether to leave the results, local derivatives and gradients empty.
    is_template
        Whether cells and slopes are placeholders of a fixed width, which a page fills in. The DOT
        source then depends on the data only through the dead-ReLU and anomaly annotations.
    grad_heading
        The name of the derivative in the `grad` rows and in the legend.
    """

    def __init__(
        self,
        layout: GraphLayout,
        gradients: dict[Value, Data],
        conflicting_grads: dict[Value, Data],
        blank: bool = False,
        is_template: bool = False,
        grad_heading: str = "grad",
    ) -> None:
        self.node_ids = {node: i for i, node in enumerate(layout.nodes)}
        self.value_ids = {value: i for i, value in enumerate(layout.nodes_by_value)}
        self._layout, self._view, self._snapshot = layout, layout.view, layout.view.snapshot
        self._gradients, self._conflicting_grads = gradients, conflicting_grads
        self._is_blank, self._is_template, self._grad_heading = blank, is_template, grad_heading
        self._anomalies = {} if blank else self._snapshot.anomalies
        self._color_scale = max(map(get_max_magnitude, gradients.values()), default=0.0)
        self._has_local_derivatives = False

    def create_figure(
        self,
        rankdir: str = "LR",
        include_caption: bool = True,
        row_count: int = 1,
        include_slopes: bool = True,
    ) -> Figure:
        """Return a `Figure` of `row_count` rows, with edge labels if `include_slopes`."""
        graph = create_graph(13, rankdir=rankdir, nodesep="0.22", ranksep="0.2", pad="0.2")
        graph.edge_attr.update(
            fontname=FONT_FAMILY, fontsize="12", color=LINE_COLOR, arrowsize="0.7"
        )
        if not include_slopes:  # without labels between the ranks, many edges would overlap
            max_fan_in = max(len(node.inputs) for node in self.node_ids)
            graph.attr(ranksep=f"{0.15 * max(max_fan_in, 2):.2f}")
        rows = self._layout.assign_rows(row_count)
        if not any(rows.values()):
            self._add_row(graph, list(rows), include_slopes)
            self._align_neurons(graph)  # Graphviz 14 crashes on `rank=same` in a packed cluster
        else:
            # Graphviz lays out each cluster separately, and packs them from left to right. For
            # "LR" and "RL" it then rotates the drawing, so that the last cluster is at the top.
            graph.attr(pack="8", packmode="array_cit1")
            # An edge label needs a rank of its own, which Graphviz does not add when it packs.
            graph.attr(ranksep="0.1")
            graph.edge_attr.update(minlen="2")
            for row in sorted(set(rows.values()), reverse=rankdir in ("LR", "RL")):
                with graph.subgraph(name=f"cluster{row}") as cluster:
                    cluster.attr(label="", style="filled,rounded", color=ROW_COLOR, margin="6")
                    self._add_row(cluster, [x for x in rows if rows[x] == row], include_slopes)
        if include_caption:
            graph.attr(label=self._format_caption())
        return Figure(graph)

    def _add_row(self, graph: Digraph, nodes: list[LayoutNode], include_slopes: bool) -> None:
        """Add `nodes` and their edges. An edge between rows is replaced by two connectors."""
        tails = {node: f"value{self.node_ids[node]}" for node in nodes}  # DOT names in this row
        for consumer in nodes:
            for input_node in consumer.inputs.values():
                if input_node not in tails:
                    tails[input_node] = f"from{self.node_ids[input_node]}_{self.node_ids[consumer]}"
                    self._add_connector(graph, tails[input_node], input_node)
        external_inputs = {x for y in self.node_ids.keys() - nodes for x in y.inputs.values()}
        duplicate_counts = Counter(node.original for node in self.node_ids)
        for node in nodes:
            i = self.node_ids[node]
            graph.node(f"value{i}", self._format_node_label(node), id=f"value{i}")
            if node.original in tails and duplicate_counts[node.original] <= MAX_LINKED_DUPLICATES:
                tail = tails[node.original]
                graph.edge(tail, f"value{i}", id=f"tie{i}", style="dashed", minlen="3", weight="0")
            elif node.value.op and not node.original:
                self._add_input_edges(graph, node, tails, include_slopes)
            if node in external_inputs:
                self._add_connector(graph, f"to{i}", node)
                graph.edge(f"value{i}", f"to{i}", weight="4")

    def _align_neurons(self, graph: Digraph) -> None:
        for column in self._layout.list_neuron_columns():
            with graph.subgraph(graph_attr={"rank": "same"}) as subgraph:
                for i, j in pairwise(self.node_ids[node] for node in column):
                    subgraph.edge(f"value{i}", f"value{j}", style="invis")

    def _add_connector(self, graph: Digraph, name: str, node: LayoutNode) -> None:
        label = f"<<B>{escape_dot(self._snapshot.names[node.value])}</B>>"
        graph.node(name, label, **_CONNECTOR_ATTRIBUTES)

    def _add_input_edges(
        self, graph: Digraph, node: LayoutNode, tails: dict[LayoutNode, str], include_slopes: bool
    ) -> None:
        i = self.node_ids[node]
        head = f"value{i}"
        if self._view.shows_all_ops:
            head = f"op{i}"
            attributes = self._create_op_attributes(node.value)
            graph.node(head, id=head, width="0.4", height="0.4", **attributes)
            style = self._create_edge_attributes(node, None)
            graph.edge(head, f"value{i}", id=f"out{i}", weight="8", **style)
        for input_index, input_node in node.inputs.items():
            label = self._format_edge_label(node.value, input_index) if include_slopes else None
            style = self._create_edge_attributes(node, input_index)
            edge_id = f"link{i}_{input_index}"
            graph.edge(tails[input_node], head, label, id=edge_id, weight="4", **style)
        if count := node.omitted_input_count:
            text = f"and {count:,} more" if node.inputs else f"{count:,} more"
            graph.node(f"more{i}", f"<<I>… {text} </I>>", fontcolor=MUTED_COLOR)
            graph.edge(f"more{i}", head, style="dashed")

    def _create_edge_attributes(self, node: LayoutNode, input_index: int | None) -> dict[str, str]:
        """Return extra attributes for the edge from an input, or for None from the op to `node`."""
        return {}

    def _create_op_attributes(self, value: Value) -> dict[str, str]:
        """Style an op as a circle if it is a short symbol, and otherwise as a rounded rectangle."""
        text = _format_op(self._view, value)
        anomaly = self._anomalies.get(value)
        attributes = {
            "label": f"<{escape_dot(text)}{_format_subtitle(anomaly, 'white') if anomaly else ''}>",
            "fillcolor": ANOMALY_COLOR if anomaly else "white",
            "fontcolor": "white" if anomaly else TEXT_COLOR,
            "color": ANOMALY_COLOR if anomaly else TEXT_COLOR,
        }
        if len(text) <= 2 and not anomaly:
            return dict(attributes, shape="circle", style="filled", margin="0.02", fontsize="17")
        return dict(
            attributes, shape="box", style="filled,rounded", margin="0.1,0.06", fontsize="13"
        )

    def _format_edge_label(self, value: Value, input_index: int) -> str | None:
        view = self._view
        derivative = view.get_local_derivative(value, input_index)
        self._has_local_derivatives |= derivative is not None
        if self._is_blank:
            return None if derivative is None else "< slope _____ >"
        expression = None if view.shows_all_ops else view.get_backward_formula(value, input_index)
        formula = escape_dot(view.notation.format_expression(expression)) if expression else ""
        if derivative is None:
            return f"< {formula} >" if formula else None
        slope = view.notation.format_number(derivative)
        if self._is_template and not (expression and is_constant(expression)):
            slope = "-0." + "0" * (self._snapshot.digits + 1)
        if not expression or is_constant(expression):
            return f"< slope {slope} >"
        return f"< slope {formula} <BR/>= {slope} >"

    def _format_node_label(self, node: LayoutNode) -> str:
        snapshot, value = self._snapshot, node.value
        if snapshot.is_scalar_constant(value):
            return f"<{format_dot_color(f'<I>{snapshot.names[value]} </I>', MUTED_COLOR)}>"
        style = NODE_STYLES[snapshot.get_kind(value)]
        data = None if self._is_blank and snapshot.is_computed(value) else snapshot.data[value]
        rows = [self._format_header(node, style), self._format_row("data", node, data)]
        if value in snapshot.differentiable_nodes:
            rows.append(self._format_row("grad", node, self._gradients.get(value)))
        if value in self._conflicting_grads:
            rows.append(self._format_row(".grad", node, self._conflicting_grads[value]))
        spacing = 'CELLBORDER="0" CELLSPACING="0" CELLPADDING="3"'
        attributes = f'{style.border_attributes} BGCOLOR="white" {spacing}'
        return f"<{format_dot_table(rows, attributes)}>"

    def _format_header(self, node: LayoutNode, style: NodeStyle) -> str:
        """Return the cell that has the name, shape, formula and warnings of `node`."""
        view, snapshot, value = self._view, self._snapshot, node.value
        fill_color, text_color = style.fill_color, style.text_color
        name = escape_dot(snapshot.names[value])
        is_named = value in snapshot.named_nodes
        title = f"<B>{name}</B>" if is_named else format_dot_color(name, MUTED_COLOR)
        if shape := get_shape(snapshot.data[value]):
            title += f"  {shape}"
        if value in snapshot.modified_leaves:
            title += "  (first use)"
        # If the op is drawn as a separate node, that node displays the anomaly.
        anomaly = None if value.op and view.shows_all_ops else self._anomalies.get(value)
        if anomaly:
            fill_color, text_color = ANOMALY_COLOR, "white"
            title = name + _format_subtitle(anomaly, text_color)
        # The edges show neither the order of the operands nor the collapsed ops.
        needs_formula = not value.op or value.op in _NONCOMMUTATIVE_OPS or not view.shows_all_ops
        if snapshot.is_computed(value) and not node.original and needs_formula:
            formula = view.notation.format_expression(view.get_forward_formula(value))
            for line in textwrap.wrap(formula.replace(" * ", "·").replace(" - ", "\xa0-\xa0"), 26):
                title += _format_subtitle(line, "white" if anomaly else MUTED_COLOR)
        if not self._is_blank and (warning := view.describe_dead_relus(value)):
            title += _format_subtitle(warning, ANOMALY_COLOR)
        return f'<TD COLSPAN="2" BGCOLOR="{fill_color}">{format_dot_color(title, text_color)}</TD>'

    def create_cells(self, row_name: str, data: Data) -> list[list[tuple[str, str]]]:
        """Return a grid of (text, fill color): one cell per element, or one for a large array."""

        def create_cell(text: str, x: Data) -> tuple[str, str]:
            return text, "white" if row_name == "data" else get_fill_color(x, self._color_scale)

        if not is_small(data):
            return [[create_cell(summarize_array(data), data)]]
        digits = self._snapshot.digits
        return [
            [create_cell(format_number(x, digits), x) for x in row] for row in np.atleast_2d(data)
        ]

    def _create_grid(
        self, row_name: str, node: LayoutNode, data: Data | None
    ) -> tuple[list[list[tuple[str, str]]], str]:
        """Return the cells of one row of `node`, and the HTML attributes that they share."""
        attributes = f'WIDTH="{MIN_CELL_WIDTH}"'
        if self._is_template:
            data = self._snapshot.data[node.value]
            row_count, column_count = np.atleast_2d(data).shape if is_small(data) else (1, 1)
            grid = [[("–", "white")] * column_count] * row_count
            number_width = 40 + 8 * max(self._snapshot.digits, 3)
            attributes = f'WIDTH="{number_width if is_small(data) else SUMMARY_CELL_WIDTH}"'
        elif data is not None:
            grid = self.create_cells(row_name, data)
        elif self._is_blank:
            zeros = self.create_cells(row_name, np.zeros(node.value.shape))
            grid = [[(" ", "white")] * len(row) for row in zeros]
            attributes = f'WIDTH="60" HEIGHT="28" BORDER="1" COLOR="{LINE_COLOR}"'
        else:
            grid = [[("–", "white")]]
        return grid, attributes

    def _format_row(self, row_name: str, node: LayoutNode, data: Data | None) -> str:
        grid, attributes = self._create_grid(row_name, node, data)
        value_id, node_id = self.value_ids[node.value], self.node_ids[node]
        rows = [
            "".join(
                f'<TD ID="{row_name}{value_id}_{flat_index}_{node_id}" TOOLTIP="{row_name}" '
                f'BGCOLOR="{fill_color}" {attributes}>{text}</TD>'
                for flat_index, (text, fill_color) in enumerate(row, start=i * len(row))
            )
            for i, row in enumerate(grid)
        ]
        heading = escape_dot(self._grad_heading) if row_name == "grad" else row_name
        heading = f'<FONT POINT-SIZE="10" COLOR="{MUTED_COLOR}">{heading}</FONT>'
        table = format_dot_table(rows, 'BORDER="0" CELLSPACING="1" CELLPADDING="3"')
        return f'<TD ALIGN="LEFT">{heading}</TD><TD CELLPADDING="1">{table}</TD>'

    def create_legend(self) -> list[tuple[str, str, str]]:
        """Return the meaning of each color in use, as (text, fill color, text color)."""
        kinds = {self._snapshot.get_kind(value) for value in self.value_ids}
        legend: list[tuple[str, str, str]] = [
            (kind, NODE_STYLES[kind].fill_color, NODE_STYLES[kind].text_color)
            for kind in ("parameter", "variable", "data")
            if kind in kinds
        ]
        if self._gradients:
            legend += [
                (f"{self._grad_heading} > 0", get_fill_color(1.0, 2), TEXT_COLOR),
                (f"{self._grad_heading} < 0", get_fill_color(-1.0, 2), TEXT_COLOR),
            ]
        summarized = [g for g in self._gradients.values() if not is_small(g) and np.size(g)]
        if any(np.min(g) < 0 < np.max(g) for g in summarized):
            legend.append(("both signs", blend_with_white(MIXED_SIGN_COLOR, 0.6), TEXT_COLOR))
        return legend

    def _format_caption(self) -> str:
        cells = [
            f'<TD BGCOLOR="{fill_color}">{format_dot_color(f" {escape_dot(text)} ", color)}</TD>'
            for text, fill_color, color in self.create_legend()
        ]
        if self._has_local_derivatives:
            cells.append("<TD> a slope is a local derivative</TD>")
        if self._gradients and len(self._snapshot.roots) > 1:
            cells.append(
                "<TD> a leaf's grad is from all passes, and a result's from the latest</TD>"
            )
        if self._conflicting_grads:
            cells.append("<TD> grad is from this pass; .grad includes other passes</TD>")
        lines = [format_dot_table(["".join(cells) or "<TD> </TD>"], 'BORDER="0" CELLSPACING="4"')]
        if self._layout.notes:
            lines.append("; ".join(self._layout.notes) + ". To see more, raise the limit.")
        return f"<{format_dot_table([f'<TD>{line}</TD>' for line in lines])}>"


def _format_subtitle(text: str, color: str) -> str:
    return f'<BR/><FONT POINT-SIZE="11" COLOR="{color}">{escape_dot(text)}</FONT>'


def _format_op(view: GraphView, value: Value) -> str:
    op, arguments, _, options = get_op_call(value)
    if op is indexing.index:
        return f"[{format_key(options['key'], ('…',) * (len(arguments) - 1))}]"
    if op in (array_ops.affine, single_affine):
        return view.notation.format_expression(view.get_forward_formula(value))
    return "-" if op is ops.negative else to_printable(op.name)
