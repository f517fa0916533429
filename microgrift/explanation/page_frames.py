"""The frames of the page: for each step, the text, the highlighted elements and the new cells."""

from collections.abc import Mapping
from typing import NotRequired, TypeAlias, TypedDict

import numpy as np

from ..analysis import Step, is_small, list_symbol_names
from ..engine import Value, get_base_and_index
from ..utils import Data
from ..viz import Drawing, GraphLayout, LayoutNode
from .criteria import StepIndex
from .documents import format_forward_line
from .page_quiz import create_quiz

CellUpdates: TypeAlias = dict[str, tuple[str, str]]  # the text and fill color, by cell id


class Frame(TypedDict):
    """One step. The page applies the `cells` of all frames up to the current one."""

    phase: str  # slopes are hidden in the phases "Start" and "Forward"
    lines: list[str]
    highlighted_ids: list[str]  # SVG ids
    cells: CellUpdates
    context: NotRequired[str]
    # The derivative of the value with id `input` is computed from that of the value with id `node`.
    # Following a value keeps the frames that its derivative depends on.
    node: NotRequired[int]
    input: NotRequired[int]
    quiz: NotRequired[dict[str, object]]
    anomaly: NotRequired[str]  # set if a nan or an inf arises in this step


def create_frame(
    phase: str, lines: list[str], highlighted_ids: list[str], cells: CellUpdates
) -> Frame:
    """Return a frame with only the required keys."""
    return {"phase": phase, "lines": lines, "highlighted_ids": highlighted_ids, "cells": cells}


class FrameBuilder:
    """Builds frames for one drawing.

    Parameters
    ----------
    layout
        The nodes and edges.
    derivatives
        The final contents of the `grad` rows, which set the color scale and the legend.
    grad_heading
        The heading of those rows.
    """

    def __init__(
        self, layout: GraphLayout, derivatives: Mapping[Value, Data], grad_heading: str = "grad"
    ) -> None:
        self.layout, self.view, self.snapshot = layout, layout.view, layout.view.snapshot
        self.nodes_by_value = layout.nodes_by_value
        visible = {x: g for x, g in derivatives.items() if x in self.nodes_by_value}
        self.drawing = Drawing(layout, visible, {}, is_template=True, grad_heading=grad_heading)

    def create_forward_frames(self) -> list[Frame]:
        """Return the initial frame, and one frame for each computed Value."""
        snapshot = self.snapshot
        introduction = ["These values are given. Step forward to compute the rest."]
        frames = [create_frame("Start", introduction, [], {})]
        for value, node in self.nodes_by_value.items():
            cells = self.create_cell_updates("data", value, snapshot.data[value])
            if value.op:
                lines = format_forward_line(self.view, value, self.view.notation)
                highlighted_ids = self.list_element_ids(node, list(node.inputs))
                frames.append(frame := create_frame("Forward", lines, highlighted_ids, cells))
            else:
                (frame := frames[0])["cells"] |= cells
            if value in snapshot.anomalies and not np.isfinite(snapshot.data[value]).all():
                frame["anomaly"] = f"{snapshot.names[value]}: {snapshot.anomalies[value]}"
                if not value.op:
                    frame["highlighted_ids"].append(f"value{self.drawing.node_ids[node]}")
        return frames

    def create_backward_frames(self, step_indexes: list[StepIndex] | None) -> list[Frame]:
        """Return the frame of the seed gradient, and one frame for each visible step.

        The quiz diagnoses answers with `step_indexes`. If that is None, there are no questions.
        """
        snapshot = self.snapshot
        page_steps = StepIndex(self.view)
        seed_lines = [f"{snapshot.format_partial(snapshot.root, self.view.notation)} = 1"]
        frames = [self._create_gradient_frame(snapshot.root, seed_lines)]
        visible_steps: dict[Value, list[Step]] = {}
        for step in self.view.steps:
            consumer = self.nodes_by_value.get(step.node)
            if consumer and step.input_index in consumer.inputs:
                frames.append(frame := self._create_step_frame(step))
                visible_steps.setdefault(step.input, []).append(step)
                if step_indexes and is_small(step.total) and np.isfinite(step.total).all():
                    frame["quiz"] = create_quiz(step, page_steps, step_indexes)
        # A base precedes its views, so that following a view ends on the view's own frame.
        for value in sorted(visible_steps, key=lambda x: len(get_base_and_index(x)[1])):
            if visible_steps[value] != page_steps.get_incoming_steps(value):
                frames.append(self._create_total_frame(value))
        return frames

    def _create_total_frame(self, value: Value) -> Frame:
        """Return the last frame of a gradient that has contributions with no edge to `value`."""
        lines = [
            f"{self.format_gradient(value)},",
            "with the contributions that have no edge here",
        ]
        frame = self._create_gradient_frame(value, lines)
        # Follow treats this frame as an edge from the smallest tensor that contains `value`.
        aliases = self.snapshot.list_aliases(value)
        bases = [x for x in aliases if x.ndim > value.ndim and x in self.nodes_by_value]
        frame["node"] = self.drawing.value_ids[min(bases, key=lambda x: x.ndim, default=value)]
        frame["input"] = self.drawing.value_ids[value]
        return frame

    def _create_gradient_frame(self, value: Value, lines: list[str]) -> Frame:
        """Return a frame that displays the complete gradient of `value`."""
        node_id = next(i for node, i in self.drawing.node_ids.items() if node.value is value)
        cells = self.create_cell_updates("grad", value, self.snapshot.sum_gradient(value))
        return create_frame("Backward", lines, [f"value{node_id}"], cells)

    def _create_step_frame(self, step: Step) -> Frame:
        node = self.nodes_by_value[step.node]
        formula_names = list_symbol_names(step.expression) if step.expression else []
        highlighted_ids = self.list_element_ids(node, [step.input_index]) + [
            f"value{self.drawing.node_ids[input_node]}"
            for input_node in node.inputs.values()
            if self.snapshot.names[input_node.value] in formula_names
        ]
        lines = step.format_fragments(self.view.notation)
        cells = self.create_cell_updates("grad", step.input, step.total)
        frame = create_frame("Backward", lines, highlighted_ids, cells)
        frame["node"] = self.drawing.value_ids[step.node]
        frame["input"] = self.drawing.value_ids[step.input]
        frame["context"] = f"through {self.view.format_definition(step.node)}"
        if (
            step.node in self.snapshot.anomalies
            and np.isfinite(self.snapshot.data[step.node]).all()
            and not np.isfinite(step.contribution).all()
        ):
            frame["anomaly"] = f"{step.node_name}: {self.snapshot.anomalies[step.node]}"
        return frame

    def list_element_ids(self, node: LayoutNode, input_indices: list[int]) -> list[str]:
        """Return the SVG ids of `node`, its op, and the given inputs with their edges."""
        node_ids = self.drawing.node_ids
        i = node_ids[node]
        ids = [f"value{i}", f"op{i}", f"out{i}"] if self.view.shows_all_ops else [f"value{i}"]
        for input_index in input_indices:
            ids += [f"link{i}_{input_index}", f"value{node_ids[node.inputs[input_index]]}"]
        return ids

    def create_cell_updates(self, row_name: str, value: Value, data: Data) -> CellUpdates:
        """Return the cells that display `data` in the "data" or "grad" row of `value`."""
        cells = [cell for row in self.drawing.create_cells(row_name, data) for cell in row]
        prefix = f"{row_name}{self.drawing.value_ids[value]}"
        return {f"{prefix}_{flat_index}": cell for flat_index, cell in enumerate(cells)}

    def format_gradient(self, value: Value) -> str:
        """Return the complete gradient of `value` as an equation."""
        snapshot, notation = self.snapshot, self.view.notation
        gradient = notation.format_data(snapshot.sum_gradient(value))
        return f"{snapshot.format_partial(value, notation)} = {gradient}"
