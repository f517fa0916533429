"""Slides: one figure for each step of an explanation."""

import operator
import sys
from collections.abc import Sequence

from ..analysis import ForwardSnapshot, ForwardStep, GraphView, Step, to_printable
from ..engine import Value
from ..utils import Data
from ..viz import DrawnStep, Figure, GraphLayout, StepDrawing

MAX_SLIDE_NODES = 400


def draw_step(
    view: GraphView, steps: Sequence[Step | ForwardStep], index: int, row_count: int
) -> Figure:
    """Return the drawing of `view` after `steps[index]`, wrapped into `row_count` rows."""
    if not -len(steps) <= operator.index(index) < len(steps):
        raise IndexError(f"{index=} is out of range, since len(steps) is {len(steps)}")
    if len(view.nodes) > MAX_SLIDE_NODES:
        raise ValueError(
            f"draw_step shows up to {MAX_SLIDE_NODES} values, but this explanation has "
            f"{len(view.nodes):,}; pass detail='names' to explain, or explain a smaller graph"
        )
    snapshot = view.snapshot
    seeds: dict[Value, Data] = {snapshot.root: snapshot.gradients[snapshot.root]}
    grad_heading = "grad"
    if isinstance(snapshot, ForwardSnapshot):
        seeds = {x: tangent for x, tangent in snapshot.gradients.items() if not x.op}
        grad_heading = snapshot.derivative_noun
    drawn_steps = [
        _describe_step(step, f"Step {number} of {len(steps)}")
        for number, step in enumerate(steps, start=1)
    ]
    layout = GraphLayout(view, limit=sys.maxsize)  # collapsing would remove the edges of steps
    drawing = StepDrawing(layout, seeds, drawn_steps, index % len(steps), grad_heading)
    return drawing.create_figure(row_count=row_count)


def _describe_step(step: Step | ForwardStep, counter: str) -> DrawnStep:
    title = to_printable(f"{counter}: through {step.view.format_definition(step.node)}")
    fragments = step.format_fragments(step.view.notation)
    if isinstance(step, Step):
        return DrawnStep(step.node, [step.input_index], step.input, step.total, title, fragments)
    input_indices = [term.input_index for term in step.terms]
    return DrawnStep(step.node, input_indices, step.node, step.tangent, title, fragments)
