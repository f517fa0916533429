"""Selecting the nodes and edges to draw, and collapsing a graph that is too large to read."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from ...analysis import GraphView, pluralize_noun
from ...engine import Value
from ...utils import DefaultName

MAX_UNDUPLICATED_NODES = 40  # the largest graph on which `duplicate_shared` has no effect


@dataclass(eq=False)
class LayoutNode:
    """One occurrence of a Value in a drawing."""

    value: Value
    inputs: dict[int, LayoutNode] = field(default_factory=dict)  # incoming edges, by input index
    omitted_input_count: int = 0
    original: LayoutNode | None = None  # set if this node is a duplicate of an op's result


class GraphLayout:
    """The nodes of a drawing, and `notes` on what was collapsed or omitted.

    Parameters
    ----------
    view
        The graph at the requested level of detail. If it is too large, only named nodes are kept.
    limit
        The maximum number of Values.
    duplicate_shared
        Whether a large graph duplicates each Value with many consumers next to each consumer, so
        that the nodes of one step are adjacent. Non-differentiable scalars are always duplicated.
    """

    def __init__(self, view: GraphView, limit: int, duplicate_shared: bool = False) -> None:
        if not isinstance(limit, int) or limit < 1:
            raise ValueError(f"limit must be a positive integer, got {limit=}")
        snapshot = view.snapshot
        self.notes = []
        if view.shows_all_ops and len(snapshot.data) > limit:
            view = GraphView.from_detail(snapshot, "names")
            value_count = pluralize_noun(len(snapshot.data), "value")
            self.notes.append(f"{value_count}, collapsed to those with names")
        self.view = view
        if not self._collect_nodes(limit):
            self._collect_nodes(limit // 2 + 1, max_fan_in=min(max(limit // 16, 2), 8))
            self.notes.append(f"{len(view.nodes) - len(self.nodes):,} more are omitted")
        self.nodes.sort(key=lambda node: snapshot.node_indices.get(node.value, -1))
        self.nodes_by_value = {node.value: node for node in self.nodes}
        self._duplicate_nodes(duplicate_shared and len(self.nodes) > MAX_UNDUPLICATED_NODES)

    def _collect_nodes(self, limit: int, max_fan_in: int = 0) -> bool:
        """Set `nodes` by a breadth-first search from the roots. Return whether they fit `limit`.

        A nonzero `max_fan_in` prunes the graph until it fits: each node keeps at most that many
        inputs, and the depth is at most twice that number.
        """
        snapshot = self.view.snapshot
        # Anomalies are also starting points, so that the origin of a nan is never pruned.
        visited = {value: LayoutNode(value) for value in (*snapshot.roots, *snapshot.anomalies)}
        self.nodes: list[LayoutNode] = list(visited.values())
        depths = dict.fromkeys(visited, 0)
        edge_count = 0
        for node in self.nodes:  # the list grows during the iteration
            for input_index, input_value in enumerate(self.view.get_inputs(node.value)):
                is_new = input_value not in visited
                is_full = (is_new and len(visited) >= limit) or edge_count >= 3 * limit
                if is_full and not max_fan_in:
                    return False
                is_too_deep = is_new and depths[node.value] >= 2 * max_fan_in
                if max_fan_in and (is_full or is_too_deep or len(node.inputs) >= max_fan_in):
                    node.omitted_input_count += 1
                    continue
                if is_new:
                    visited[input_value] = LayoutNode(input_value)
                    depths[input_value] = depths[node.value] + 1
                    self.nodes.append(visited[input_value])
                node.inputs[input_index] = visited[input_value]
                edge_count += 1
        return True

    def _duplicate_nodes(self, include_all: bool) -> None:
        """Give each use of a shared Value its own node, because long edges make Graphviz slow."""
        differentiable_nodes = self.view.snapshot.differentiable_nodes
        consumer_counts = Counter(x for node in self.nodes for x in set(node.inputs.values()))
        shared_nodes = {
            node
            for node, consumer_count in consumer_counts.items()
            if consumer_count > 2
            and (include_all or not (node.value.shape or node.value in differentiable_nodes))
        }
        nodes = []
        for node in self.nodes:
            for input_index, input_node in node.inputs.items():
                if input_node in shared_nodes:
                    original = input_node if input_node.value.op else None
                    node.inputs[input_index] = LayoutNode(input_node.value, original=original)
                    nodes.append(node.inputs[input_index])
            if node.value.op or node not in shared_nodes:
                nodes.append(node)
        self.nodes = nodes

    def assign_rows(self, row_count: int) -> dict[LayoutNode, int]:
        """Split the longest path into at most `row_count` equal parts, and return each node's row.

        A node is as close to the outputs as its consumers allow, and a leaf is in the row of its
        first consumer.
        """
        if not isinstance(row_count, int) or row_count < 1:
            raise ValueError(f"row_count must be a positive integer, got {row_count=}")
        depths = dict.fromkeys(self.nodes, 0)  # the number of ops between a node and an output
        for node in reversed(self.nodes):
            for x in [node.original] if node.original else node.inputs.values():
                depths[x] = max(depths[x], depths[node] + bool(x.value.op and not x.original))
        path_length = max(depths.values()) + 1
        row_count = min(row_count, path_length)
        return {x: row_count - 1 - depth * row_count // path_length for x, depth in depths.items()}

    def list_neuron_columns(self) -> list[list[LayoutNode]]:
        """Group the nodes of each layer's neurons, such as z1[0] and z1[1], to align them."""
        columns: list[list[LayoutNode]] = []
        last_neurons: dict[str, tuple[int, list[LayoutNode]]] = {}  # index and column, by layer
        for node in self.nodes:
            label = node.value.label
            match = isinstance(label, DefaultName) and re.fullmatch(r"(.+)\[(\d+)\]", label)
            if match and not node.original:
                layer_name, neuron_index = match[1], int(match[2])
                previous_index, column = last_neurons.get(layer_name, (neuron_index, []))
                if neuron_index <= previous_index:  # a new layer, or another call of the same one
                    column = []
                    columns.append(column)
                column.append(node)
                last_neurons[layer_name] = neuron_index, column
        return [column for column in columns if len(column) > 1]
