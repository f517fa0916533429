"""Building the data of the step-through page."""

import microgrift as mg
from microgrift.analysis import GraphSnapshot, GraphView
from microgrift.explanation.page import build_page_data


def build_formula_page_data(formula, known_layout_key=None, options=None, **values):
    root = mg.formula(formula, **values)
    view, why = GraphView(GraphSnapshot([root], 4)), mg.explain(root).why
    return build_page_data(view, 400, why, known_layout_key=known_layout_key, **(options or {}))
