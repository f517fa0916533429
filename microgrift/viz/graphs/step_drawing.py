"""One step of a pass, drawn with the same geometry as every other step of that pass."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...analysis import escape_dot, format_dot_table
from ...engine import Value
from ...utils import Data
from ..colors import MUTED_COLOR, TEXT_COLOR
from .computation_graph import MIN_CELL_WIDTH, Drawing
from .layout import GraphLayout, LayoutNode

HIGHLIGHT_COLOR = "#6d35c4"  # as on the interactive page
CAPTION_FONT_SIZE, MAX_LINE_LENGTH = 17, 90  # in points, and in characters
# Upper bounds on the mean width of a character in common sans-serif fonts, in ems.
DIGIT_WIDTH, TEXT_WIDTH = 0.64, 0.56


class DrawnStep(NamedTuple):
    """What one step highlights, changes and says.

    Parameters
    ----------
    node
        The result whose op the step differentiates.
    input_indices
        The inputs of `node` whose edges the step uses.
    target
        The Value whose derivative the step sets.
    derivative
        That derivative after the step.
    title
        The first line of the caption.
    fragments
        The chain rule, as fragments between which the line may be wrapped.
    """

    node: Value
    input_indices: list[int]
    target: Value
    derivative: Data
    title: str
    fragments: list[str]


class StepDrawing(Drawing):
    """Draws `steps[index]`. Whatever changes between steps has a fixed size that fits them all.

    Parameters
    ----------
    layout
        The nodes and edges.
    seeds
        The derivatives that are known before the first step.
    steps
        All steps of the pass.
    index
        The nonnegative index of the step to draw.
    grad_heading
        The name of the derivative in the nodes.
    """

    def __init__(
        self,
        layout: GraphLayout,
        seeds: dict[Value, Data],
        steps: Sequence[DrawnStep],
        index: int,
        grad_heading: str,
    ) -> None:
        updates = [*seeds.items(), *((step.target, step.derivative) for step in steps)]
        # The final derivatives determine the color scale.
        super().__init__(layout, dict(updates), {}, grad_heading=grad_heading)
        self._steps, self._step = steps, steps[index]
        self._current_derivatives = dict(updates[: len(seeds) + index + 1])
        self._text_lengths: dict[Value, int] = defaultdict(int)
        for value, derivative in updates:
            lengths = [
                len(text) for row in self.create_cells("grad", derivative) for text, _ in row
            ]
            self._text_lengths[value] = max(self._text_lengths[value], *lengths)
        node = layout.nodes_by_value[self._step.node]
        self._highlighted_nodes = {node, *(node.inputs[i] for i in self._step.input_indices)}

    def _create_grid(
        self, row_name: str, node: LayoutNode, data: Data | None
    ) -> tuple[list[list[tuple[str, str]]], str]:
        if row_name != "grad" or data is None:
            return super()._create_grid(row_name, node, data)
        if node.value in self._current_derivatives:
            grid = self.create_cells(row_name, self._current_derivatives[node.value])
        else:
            grid = [[("–", "white")] * len(row) for row in self.create_cells(row_name, data)]
        text_width = math.ceil(13 * DIGIT_WIDTH * self._text_lengths[node.value])
        return grid, f'FIXEDSIZE="TRUE" WIDTH="{max(text_width + 8, MIN_CELL_WIDTH)}" HEIGHT="22"'

    def _format_node_label(self, node: LayoutNode) -> str:
        """Surround the node with a margin, which is filled if the node is highlighted."""
        fill = f' BGCOLOR="{HIGHLIGHT_COLOR}"' if node in self._highlighted_nodes else ""
        cell = f"<TD>{super()._format_node_label(node)[1:-1]}</TD>"
        attributes = f'BORDER="0" CELLSPACING="0" CELLPADDING="3"{fill}'
        return f"<{format_dot_table([cell], attributes)}>"

    def _create_op_attributes(self, value: Value) -> dict[str, str]:
        attributes = super()._create_op_attributes(value)
        if value is self._step.node and value not in self._anomalies:
            attributes.update(fillcolor=HIGHLIGHT_COLOR, color=HIGHLIGHT_COLOR, fontcolor="white")
        return attributes

    def _create_edge_attributes(self, node: LayoutNode, input_index: int | None) -> dict[str, str]:
        if node.value is self._step.node and input_index in (None, *self._step.input_indices):
            return {"color": HIGHLIGHT_COLOR, "fontcolor": HIGHLIGHT_COLOR, "penwidth": "2.2"}
        return {"fontcolor": MUTED_COLOR}

    def _format_caption(self) -> str:
        """Return the title and the chain rule of the step, which replace the legend."""
        paragraphs = [_wrap_fragments(step.fragments) for step in self._steps]
        texts = [*(step.title for step in self._steps), *(x for y in paragraphs for x in y)]
        width = math.ceil(CAPTION_FONT_SIZE * TEXT_WIDTH * max(map(len, texts)))

        def format_line(text: str, font_size: int, color: str) -> str:
            return (
                f'<TD FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{font_size + 9}">'
                f'<FONT POINT-SIZE="{font_size}" COLOR="{color}">{escape_dot(text)}</FONT></TD>'
            )

        lines = _wrap_fragments(self._step.fragments)
        lines += [""] * (max(map(len, paragraphs)) - len(lines))
        rows = [
            '<TD HEIGHT="8"></TD>',
            format_line(self._step.title, 13, MUTED_COLOR),
            *(format_line(line, CAPTION_FONT_SIZE, TEXT_COLOR) for line in lines),
        ]
        attributes = 'BORDER="0" CELLSPACING="0" CELLPADDING="0"'
        return f"<{format_dot_table(rows, attributes)}>"


def _wrap_fragments(fragments: list[str]) -> list[str]:
    """Join `fragments` into lines. Only a fragment that exceeds a whole line is split."""
    words = [x.replace(" ", "\xa0") if len(x) <= MAX_LINE_LENGTH else x for x in fragments]
    return textwrap.wrap(" ".join(words), MAX_LINE_LENGTH, break_on_hyphens=False)
