"""The data of the page in forward mode, where the frames fill in tangents instead of gradients."""

from collections.abc import Callable, Collection

import numpy as np

from ..analysis import ForwardSnapshot, ForwardStep, GraphView, is_small, list_forward_steps
from ..engine import Value
from ..utils import is_finite
from ..viz import Drawing, Figure, GraphLayout
from .criteria import (
    create_step_indexes,
    describe_wrong_shape,
    list_correct_criteria,
    list_tangent_errors,
)
from .page import PageData, ValueDescription, assemble_page_data, create_default_figure
from .page_frames import Frame, FrameBuilder, create_frame
from .page_quiz import _serialize_criterion

PHASE = "Tangents"
MAX_PATH_REPORT_NODES = 10_000  # each report analyzes the graph again, so this bounds their total


def build_forward_page_data(
    view: GraphView,
    limit: int,
    explain_gradient: Callable[[Value], str],
    *,
    described_names: Collection[str] | None = None,
    include_quiz: bool = True,
    known_layout_key: str | None = None,
    create_figure: Callable[[Drawing], Figure] = create_default_figure,
    render_svg: Callable[[Figure], str] = Figure.svg,
) -> PageData:
    """As `build_page_data`, for a `view` of a `ForwardSnapshot`."""
    snapshot = view.snapshot
    assert isinstance(snapshot, ForwardSnapshot)
    layout = GraphLayout(view, limit, duplicate_shared=True)
    builder = FrameBuilder(layout, snapshot.gradients, snapshot.derivative_noun)
    quiz_views = [index.view for index in create_step_indexes(view)] if include_quiz else []
    frames = [*builder.create_forward_frames(), _create_seed_frame(builder, snapshot)]
    for step in list_forward_steps(builder.view):
        if step.node in builder.nodes_by_value:
            frames += _create_step_frames(builder, step)
            if quiz_views and is_small(step.tangent) and is_finite(step.tangent):
                frames[-1]["quiz"] = _create_quiz(step, quiz_views)
    return assemble_page_data(
        builder,
        f"Forward mode from {snapshot.wrt_name} to {snapshot.names[snapshot.root]}",
        frames,
        _describe_tangents(builder, explain_gradient, described_names),
        known_layout_key=known_layout_key,
        create_figure=create_figure,
        render_svg=render_svg,
    )


def _create_seed_frame(builder: FrameBuilder, snapshot: ForwardSnapshot) -> Frame:
    """Return the frame that sets the tangent of every leaf."""
    symbol = builder.view.notation.format_partial(snapshot.wrt_name, snapshot.wrt_name)
    frame = create_frame(PHASE, [f"{symbol} = 1,", "and every other input has tangent 0"], [], {})
    for value, node in builder.nodes_by_value.items():
        if not value.op and value in snapshot.gradients:
            frame["cells"] |= builder.create_cell_updates("grad", value, snapshot.gradients[value])
        if value in snapshot.seeds:
            frame["highlighted_ids"].append(f"value{builder.drawing.node_ids[node]}")
    return frame


def _create_step_frames(builder: FrameBuilder, step: ForwardStep) -> list[Frame]:
    """Return one frame for each edge that brings a term. The last shows the whole sum."""
    snapshot, notation, value_ids = step.snapshot, step.view.notation, builder.drawing.value_ids
    node = builder.nodes_by_value[step.node]
    terms = [term for term in step.terms if term.input_index in node.inputs]
    symbol = snapshot.format_partial(step.node, notation)
    frames = []
    for term in terms[:-1]:
        lines = [
            f"{symbol} is a sum of {len(step.terms)} terms.",
            f"The one through {snapshot.names[term.input]} is",
            notation.format_data(term.contribution),
        ]
        highlighted_ids = builder.list_element_ids(node, [term.input_index])
        frames.append(create_frame(PHASE, lines, highlighted_ids, {}))

    highlighted_ids = builder.list_element_ids(node, [term.input_index for term in terms])
    cells = builder.create_cell_updates("grad", step.node, step.tangent)
    frames.append(create_frame(PHASE, step.format_fragments(notation), highlighted_ids, cells))
    if step.node in snapshot.anomalies and is_finite(snapshot.data[step.node]):
        frames[-1]["anomaly"] = f"{snapshot.anomalies[step.node]}: {step.node_name}"
    for frame, source in zip(frames, [term.input for term in terms] or [step.node]):
        frame["node"], frame["input"] = value_ids[source], value_ids[step.node]
        frame["context"] = f"through {step.view.format_definition(step.node)}"
    return frames


@np.errstate(all="ignore")
def _create_quiz(step: ForwardStep, views: list[GraphView]) -> dict[str, object]:
    """Return the question for `step`. Errors are diagnosed at the detail of each of `views`."""
    errors = list_tangent_errors(step.tangent, [ForwardStep(view, step.node) for view in views])
    return {
        "question": f"What is {step.snapshot.format_partial(step.node, step.view.notation)}?",
        "expected": np.ravel(step.tangent).tolist(),
        "shape": step.node.shape,
        "wrong_shape": describe_wrong_shape(step.node.shape, step.snapshot.derivative_noun),
        "correct": list(map(_serialize_criterion, list_correct_criteria(step.tangent))),
        "errors": list(map(_serialize_criterion, errors)),
    }


def _describe_tangents(
    builder: FrameBuilder,
    explain_tangent: Callable[[Value], str],
    described_names: Collection[str] | None,
) -> dict[int, ValueDescription]:
    """Return, by value id, the text to display when a tangent is followed."""
    snapshot = builder.snapshot
    values = [x for x in builder.nodes_by_value if x in snapshot.gradients]
    values.sort(key=lambda x: x not in snapshot.named_nodes)
    described = [
        x
        for x in values
        if x.size == 1 and (described_names is None or snapshot.names[x] in described_names)
    ]
    max_reports = MAX_PATH_REPORT_NODES // len(snapshot.nodes)
    reports = {x: explain_tangent(x) for x in described[:max_reports]}
    return {
        builder.drawing.value_ids[x]: {
            "name": snapshot.names[x],
            "why": reports[x] if x in reports else builder.format_gradient(x),
            "cells": [],
        }
        for x in values
    }
