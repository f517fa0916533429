"""`Explanation.why`: a gradient as a sum over paths."""

import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value, explain
from tests.helpers.graphs import build_tanh_chain


def test_why_sorts_paths_by_magnitude():
    x = Value(2)
    why = explain(x * x * 3 + x.log() - 20 * x).why(x)
    assert [path.contribution for path in why.paths] == [-20, 6, 6, 0.5]
    assert why.gradient == -7.5 and "4 paths" in why


def test_why_counts_exponentially_many_paths():
    y = x = Value(1)
    for _ in range(100):
        y = y + y
    why = explain(y).why(x)
    assert why.gradient == 2**100 and len(why.paths) == 8 and "about 10^30 paths" in why


def test_why_matches_backward_for_matrix_element():
    model = mg.MLP(2, [3, 1], seed=0)
    weight, out = model.layers[0].neurons[1].w[0], model([1, 2])
    out.backward()
    assert_allclose(explain(out).why(weight).gradient, weight.grad)


def test_why_sums_paths_through_base_and_view():
    neuron = mg.Neuron(2, seed=0)
    loss = (neuron([1, 2]) - 1) ** 2 + (neuron.weight**2).sum()
    loss.backward()
    for x in (neuron.w[0], neuron.weight):
        why = explain(loss).why(x)
        assert_allclose([why.gradient, sum(path.contribution for path in why.paths)], [x.grad] * 2)


def test_why_omits_unit_factors_from_long_path():
    x = Value(1)
    line = explain(build_tanh_chain(x + 0) + 0).why(x).splitlines()[1]
    assert line.count("1.1") == 12 and line.count(" × ") == 23


def test_why_distinguishes_abbreviated_paths():
    def append_additions(h):
        return sum([1] * 8, h)

    def append_branches(h):
        return append_additions(sum(h * k for k in (2, 3, 5, 7)))

    x = Value(1)
    lines = explain(append_branches(append_additions(x))).why(x).splitlines()[1:5]
    assert len({line.split(":")[0] for line in lines}) == 4


def test_why_accepts_name_element_or_neuron_weights():
    x, layer = Value([1, -2, 3]), mg.Layer(3, 2, "linear")
    h = x * x
    explanation = explain(h.sum() + 0 * layer(x)[1])
    assert [explanation.why(v).gradient for v in (x[1], x[-1], h[0])] == [-4, 6, 1]
    assert explanation.why("x") == explanation.why(x) and "∂x[1]" in explanation.why(x[1])
    assert explanation.why(layer.neurons[1].w).gradient.shape == (3,)


def test_why_accepts_chained_indexing():
    W = Value([[1.0, 2.0], [3.0, 4.0]])
    why = explain((W * W).sum()).why(W[1][0])
    assert why.gradient == 6
    assert "W[1][0]" in why


def test_why_rejects_slice_outside_graph():
    x = Value([1, 2, 3])
    with pytest.raises(ValueError, match="pass the whole tensor, or one element"):
        explain(x.sum()).why(x[1:])


def test_why_of_element_ignores_other_elements():
    x = Value([1, 1])
    why = explain(sum(x @ [10 + k, 0] for k in range(8)) + x @ [0, 3]).why(x[1])
    assert why.paths[0].contribution == 3 and "becomes 0" not in why
    assert "becomes 0 at out = x @" in explain(x @ [0, 1]).why(x[0])
    assert "shrinks" not in explain((x * 2) @ [100, 1]).why(x[1])


def test_why_counts_no_path_through_other_element():
    w = Value([1, 2, 3])
    explanation = explain(w[0] * w[1])
    assert "over 1 path" in explanation.why(w[0]) and "w[2] is not used" in explanation.why(w[2])
