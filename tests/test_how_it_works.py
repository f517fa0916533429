"""The short backward pass in docs/how-it-works.md computes what the real one does."""

import doctest
from pathlib import Path

from hypothesis import given, settings
from numpy.testing import assert_allclose

from microgrift import Value
from tests.helpers.random_graphs import build_function, create_arrays, random_graphs


def load_documented_backpropagate():
    page = Path(__file__).parents[1] / "docs" / "how-it-works.md"
    imports, definition, *_ = doctest.DocTestParser().get_examples(page.read_text("utf-8"))
    exec(imports.source + definition.source, namespace := {})
    return namespace["backpropagate"]


documented_backpropagate = load_documented_backpropagate()


@settings(max_examples=100)
@given(random_graphs)
def test_documented_backpropagate_matches_backward(graph):
    shapes, operations = graph
    leaves = list(map(Value, create_arrays(shapes, seed=0)))
    root = build_function(operations)(*leaves)
    gradients = documented_backpropagate(root)
    root.backward()
    assert set(leaves) <= gradients.keys()
    for node, actual in gradients.items():
        assert_allclose(actual, node.grad, rtol=1e-12, atol=1e-12)
