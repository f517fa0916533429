"""The data of the step-through page, without a browser."""

import re

import numpy as np
import pytest

import microgrift as mg
from microgrift.viz.graphs import graphviz_runner
from tests.helpers.page_data import build_formula_page_data

WITHOUT_GRAPHVIZ = {"render_svg": lambda figure: "<svg/>"}


@pytest.mark.parametrize(
    "a, b, expected_new_svg",
    [(1e-7, 12345.678, False), (5, 0.25, False), (-1, 1, True), (1, -1, True)],
    ids=["long numbers", "short numbers", "dead ReLU", "nan"],
)
def test_layout_key_changes_only_with_annotations(a, b, expected_new_svg):
    formula = "L = relu(a) * log(b)"
    key = build_formula_page_data(formula, None, WITHOUT_GRAPHVIZ, a=1, b=2)["layout_key"]
    with np.errstate(all="ignore"):
        actual = build_formula_page_data(formula, key, WITHOUT_GRAPHVIZ, a=a, b=b)
    assert ("svg" in actual, actual["layout_key"] != key) == (expected_new_svg, expected_new_svg)


def test_build_page_data_skips_quiz_and_undescribed_values():
    options = WITHOUT_GRAPHVIZ | {"described_names": ["a"], "include_quiz": False}
    page_data = build_formula_page_data("L = ab", None, options, a=2, b=3)
    actual = {value["name"]: value["why"] for value in page_data["values"].values()}
    assert actual["a"].startswith("∂L/∂a = 3, the sum") and actual["b"] == "∂L/∂b = 2"
    assert not any("quiz" in frame for frame in page_data["frames"])


def test_page_duplicates_recurrent_weight_to_avoid_long_edges(monkeypatch):
    sources = []
    monkeypatch.setattr(
        graphviz_runner, "run_graphviz", lambda x, _: sources.append(x) or b"<svg/>"
    )
    weight, hidden = mg.Value(np.eye(2)), mg.Value([1.0, 2.0])
    for _ in range(20):
        hidden = (weight @ hidden).tanh()
    mg.explain(hidden.sum()).render("html")
    edge_tails = re.findall(r"(value\d+) -> op", sources[0])
    assert len(edge_tails) == len(set(edge_tails)) == 61
