"""`Explanation.draw_step`: one figure for each step."""

import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import microgrift as mg
from microgrift.viz.graphs.step_drawing import HIGHLIGHT_COLOR
from tests.helpers.svg import SPECIAL_LABELS, extract_svg_texts

FORWARD_OPTIONS = {"mode": "forward", "wrt": "a"}


def build_scalar_loss():
    return mg.formula("d = ab; L = d·a", a=2, b=-3)


def build_tensor_loss():
    a, weight = mg.Value(0.123, "a"), mg.Value(np.linspace(-1, 2, 6).reshape(2, 3), "W")
    return ((np.linspace(-1, 1, 60).reshape(30, 2) @ (a * weight)).relu() * a).sum()


def get_derivative_cells(figure):
    """Return the text in the derivative cell of each scalar node, by its name."""
    return dict(re.findall(r'<B>(\w+)</B>.*?ID="grad.*?>(.*?)<', figure.source))


def get_geometry(figure):
    """Return the size of the SVG, and the outline of every shape that is not a highlight."""
    svg = ElementTree.fromstring(figure.svg())
    outlines = [
        (shape.get("points"), shape.get("cx"), shape.get("cy"), shape.get("d"))
        for node in svg.iterfind(".//{*}g[@class='node']")
        for shape in node.iter()
        if shape.get("stroke") not in (None, "none", "transparent")
    ]
    return svg.get("viewBox"), outlines


@pytest.mark.parametrize(
    "options, index, expected",
    [
        ({}, 0, {"a": "–", "b": "–", "d": "2", "L": "1"}),
        ({}, 1, {"a": "-6", "b": "–", "d": "2", "L": "1"}),
        ({}, 2, {"a": "-12", "b": "–", "d": "2", "L": "1"}),
        ({}, -1, {"a": "-12", "b": "4", "d": "2", "L": "1"}),
        (FORWARD_OPTIONS, 0, {"a": "1", "b": "0", "d": "-3", "L": "–"}),
        (FORWARD_OPTIONS, 1, {"a": "1", "b": "0", "d": "-3", "L": "-12"}),
    ],
)
def test_draw_step_shows_the_derivatives_so_far_and_the_step(options, index, expected):
    explanation = mg.explain(build_scalar_loss(), **options)
    figure = explanation.draw_step(index)
    assert get_derivative_cells(figure) == expected
    text = " ".join(re.sub("<[^<>]*>", " ", figure.source).split())
    assert str(explanation.steps[index]) in html.unescape(text)


@pytest.mark.parametrize(
    "options, index, expected",
    [({}, 0, {"L", "d"}), ({}, 3, {"d", "b"}), (FORWARD_OPTIONS, 1, {"L", "d", "a"})],
)
def test_draw_step_highlights_the_nodes_of_the_step(options, index, expected):
    source = mg.explain(build_scalar_loss(), **options).draw_step(index).source
    assert set(re.findall(rf"{HIGHLIGHT_COLOR}.*?<B>(\w+)</B>", source)) == expected
    assert source.count("penwidth") == len(expected)  # the input edges, and the edge from the op


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"detail": "names"}, FORWARD_OPTIONS])
@pytest.mark.parametrize("build_loss, row_count", [(build_scalar_loss, 1), (build_tensor_loss, 2)])
def test_draw_step_has_the_same_geometry_at_every_step(build_loss, row_count, options):
    explanation = mg.explain(build_loss(), **options)
    figures = [explanation.draw_step(i, row_count=row_count) for i in range(len(explanation.steps))]
    expected, *others = map(get_geometry, figures)
    assert len(expected[1]) >= 4 and others == [expected] * len(others)


@pytest.mark.slow
def test_draw_step_keeps_labels_as_text():
    loss = sum(mg.Value(1, label) for label in SPECIAL_LABELS)
    explanation = mg.explain(loss, detail="names")
    for index, step in enumerate(explanation.steps):
        assert str(step) in " ".join(extract_svg_texts(explanation.draw_step(index)))


@pytest.mark.parametrize("index", [4, -5])
def test_draw_step_rejects_an_index_out_of_range(index):
    with pytest.raises(IndexError, match=rf"index={index} is out of range"):
        mg.explain(build_scalar_loss()).draw_step(index)


def test_draw_step_of_a_large_graph_requires_named_detail():
    loss = x = mg.Value(1, "x")
    for _ in range(400):
        loss = -loss
    with pytest.raises(ValueError, match="detail='names'"):
        mg.explain(loss).draw_step(0)
    actual = get_derivative_cells(mg.explain(loss, detail="names").draw_step(0))
    assert actual[x.label] == "1"
