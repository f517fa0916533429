"""The interactive page: the data that it displays, and its assembly into one HTML file."""

import hashlib
import html
import json
from collections.abc import Callable, Collection, Iterable
from importlib.resources import files
from string import Template
from typing import NotRequired, TypedDict

from ..analysis import GraphView, is_small
from ..engine import Value
from ..viz import Drawing, Figure, GraphLayout
from .answers import GRAMMAR, UNREADABLE_HINT
from .criteria import create_step_indexes
from .page_elements import describe_elements
from .page_frames import Frame, FrameBuilder

MAX_PATH_REPORTS = 250  # the number of Values for which the page includes the output of `why`
MAX_NODES_FOR_PATH_REPORTS = 2000  # the page of a larger graph includes none
MIN_OVERVIEW_SCALE = 0.55  # pixels per SVG unit; below it, a whole graph is not legible

# Concatenated in this order. The last one renders the page and binds the event handlers.
SCRIPT_NAMES = (
    "page_url.js",
    "page_steps.js",
    "page_graph.js",
    "page_viewport.js",
    "page_grading.js",
    "page_quiz.js",
    "page_controls.js",
    "page.js",
)


class ValueDescription(TypedDict):
    """The text to display when a Value, or one of its elements, is followed."""

    name: str
    why: str
    cells: list[str]  # by flat index; empty if the elements have no text of their own


class PageData(TypedDict):
    """Everything that the page displays, ready for `json.dumps`."""

    title: str
    derivative_noun: str  # "gradient", or "tangent" in forward mode
    notes: str
    legend: list[tuple[str, str, str]]  # text, fill color, text color
    frames: list[Frame]
    values: dict[int, ValueDescription]  # by value id
    slopes: dict[str, str]  # the local derivatives, by the SVG id of the edge
    layout_key: str  # equal for two graphs if, and only if, they have the same `svg`
    svg: NotRequired[str]


def read_asset(name: str) -> str:
    """Return the text of a file in the `assets` directory."""
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def create_default_figure(drawing: Drawing) -> Figure:
    """Return the figure in one row. It has no caption, because the page has its own legend."""
    return drawing.create_figure(include_caption=False)


def render_page(view: GraphView, limit: int, explain_gradient: Callable[[Value], str]) -> str:
    """Return the HTML for the backward pass of `view`, with at most `limit` Values."""
    return render_html(build_page_data(view, limit, explain_gradient))


def build_page_data(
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
    """Return the data of the page for the backward pass of `view`.

    Parameters
    ----------
    view
        The graph, at the level of detail of the steps.
    limit
        The maximum number of Values. A larger graph is collapsed.
    explain_gradient
        Returns the text to display when a Value is followed.
    described_names
        The Values for which that text is computed. By default, all.
    include_quiz
        Whether to compute the questions and their criteria.
    known_layout_key
        The `layout_key` of the SVG that the caller has. If it is unchanged, `svg` is omitted.
    create_figure
        Returns the figure of the drawing.
    render_svg
        Lays out the figure, and returns an `<svg>` element.
    """
    snapshot = view.snapshot
    builder = FrameBuilder(GraphLayout(view, limit, duplicate_shared=True), snapshot.gradients)
    step_indexes = create_step_indexes(view) if include_quiz else None
    return assemble_page_data(
        builder,
        f"The backward pass from {snapshot.names[snapshot.root]}",
        builder.create_forward_frames() + builder.create_backward_frames(step_indexes),
        _describe_gradients(builder, explain_gradient, described_names),
        known_layout_key=known_layout_key,
        create_figure=create_figure,
        render_svg=render_svg,
    )


def assemble_page_data(
    builder: FrameBuilder,
    title: str,
    frames: list[Frame],
    values: dict[int, ValueDescription],
    *,
    known_layout_key: str | None = None,
    create_figure: Callable[[Drawing], Figure] = create_default_figure,
    render_svg: Callable[[Figure], str] = Figure.svg,
) -> PageData:
    """Combine `frames` and `values` with the drawing of `builder`. See `build_page_data`."""
    view, drawing = builder.view, builder.drawing
    figure = create_figure(drawing)
    page_data: PageData = {
        "title": title,
        "derivative_noun": view.snapshot.derivative_noun,
        "notes": "; ".join(builder.layout.notes),
        "legend": drawing.create_legend(),
        "frames": frames,
        "values": values,
        "slopes": {
            f"link{i}_{input_index}": view.notation.format_number(slope)
            for node, i in drawing.node_ids.items()
            for input_index in node.inputs
            if (slope := view.get_local_derivative(node.value, input_index)) is not None
        },
        "layout_key": hashlib.sha256(figure.source.encode()).hexdigest(),
    }
    if page_data["layout_key"] != known_layout_key:
        page_data["svg"] = render_svg(figure)
    return page_data


def render_html(
    page_data: PageData,
    *,
    extra_markup: str = "",
    extra_styles: Iterable[str] = (),
    extra_scripts: Iterable[str] = (),
) -> str:
    """Return the page as one self-contained HTML document.

    Parameters
    ----------
    page_data
        The data to display first. It must include `svg`.
    extra_markup
        The HTML of the side panel, which is hidden if this is empty.
    extra_styles
        CSS source texts, applied after the page's own.
    extra_scripts
        JavaScript source texts, run in order after the page's own. They can use `page`.
    """
    data = {
        "page_data": page_data,
        "grammar": GRAMMAR,
        "unreadable_hint": UNREADABLE_HINT,
        "min_overview_scale": MIN_OVERVIEW_SCALE,
    }
    # The block keeps every name but `page` out of the global scope.
    script = '"use strict";\n{\n' + "\n".join(map(read_asset, SCRIPT_NAMES)) + "}"
    return Template(read_asset("page.html")).substitute(
        title=html.escape(page_data["title"]),
        side_panel=extra_markup,
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        style="\n".join([read_asset("page.css"), *extra_styles]),
        scripts="\n".join(f"<script>{source}</script>" for source in (script, *extra_scripts)),
    )


def _describe_gradients(
    builder: FrameBuilder,
    explain_gradient: Callable[[Value], str],
    described_names: Collection[str] | None,
) -> dict[int, ValueDescription]:
    """Return, by value id, the text to display when a gradient or its cell is followed."""
    snapshot = builder.snapshot
    values = [x for x in builder.nodes_by_value if x in snapshot.gradients]
    values = [x for x in values if x is not snapshot.root]
    values.sort(key=lambda x: x not in snapshot.named_nodes)
    described = [
        x for x in values if described_names is None or snapshot.names[x] in described_names
    ]
    max_reports = MAX_PATH_REPORTS if len(snapshot.nodes) <= MAX_NODES_FOR_PATH_REPORTS else 0
    reports = {x: explain_gradient(x) for x in described[:max_reports]}
    element_texts = {
        x: describe_elements(builder.view, x)
        for x in described
        if x.shape and is_small(snapshot.gradients[x])
    }
    return {
        builder.drawing.value_ids[x]: {
            "name": snapshot.names[x],
            "why": reports[x] if x in reports else builder.format_gradient(x),
            "cells": element_texts.get(x, []),
        }
        for x in values
    }
