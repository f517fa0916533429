"""`Explanation.why`: the diagnosis of a gradient that is zero, small or not finite."""

import re

import numpy as np
import pytest

import microgrift as mg
from microgrift import Value, explain


def build_sigmoid_chain(x):
    for _ in range(12):
        x = x.sigmoid()
    return x


@pytest.mark.parametrize(
    "f, point, expected",
    [
        (lambda x: (x - 5).relu() * 2, 1, "dead ReLU"),
        (lambda x: x.relu().sum(), [-1, 1], "dead ReLU in 50%"),
        (lambda x: (2 * x.relu()).relu().sum(), [-1, -2], "relu(x) is a dead ReLU"),
        (lambda x: (x * 10).tanh(), 1, "saturated tanh"),
        (lambda x: x.sigmoid().sum(), [40, -40], "saturated sigmoid"),
        (lambda x: x.step(), 1, "flat everywhere"),
        (lambda x: x.sqrt(), 0, "sqrt(0) is inf"),
        (lambda x: (x * x).sqrt(), 0, "sqrt(0)"),
        (lambda x: x.log() + 1, -1, "log(-1) gave nan"),
        (lambda x: x - x, 1, "cancel"),
        (lambda x: x * Value(0, "w"), 1, "becomes 0 at out = x * w, where w is 0"),
        (lambda x: x.detach() * Value(1), 1, "detach()"),
        (lambda x: x.data * Value(1), 1, "not in this graph"),
        (build_sigmoid_chain, 1, "shrinks most, by a factor of 0.1966, at v1 = sigmoid(x)"),
        (lambda x: x.exp() * 2, 3, "grows most, by a factor of 20.09, at v1 = exp(x)"),
        (lambda x: (x - 3) ** 2, 3.0001, "at its minimum in x"),
        (lambda x: x.cos(), 0, "at its maximum"),
        (lambda x: (x - 3) ** 2 + 1e6, 3, "at its minimum"),
        (lambda x: (x - 3e5) ** 2 + 1e10, 3e5, "at its minimum"),
        (lambda x: abs(x) - x * x, 0, "at its minimum"),
    ],
)
def test_why_reports_diagnosis(f, point, expected):
    x = Value(point)
    assert expected in explain(f(x)).why(x)


def test_why_reports_dead_relu_only_for_its_neuron():
    layer = mg.Layer(2, 2, "relu")
    layer.weight = [[1, 1], [-1, -1]]
    explanation = explain(layer([0, 1]).sum())
    active_report, dead_report = (explanation.why(layer.neurons[i].w[i]) for i in (0, 1))
    assert "where element 0 of x is 0" in active_report and "dead" not in active_report
    assert "becomes 0 at a = relu(z)" in dead_report and "dead ReLU for neuron 1" in dead_report


def test_why_gives_no_diagnosis_without_cause():
    z = Value(np.zeros(5000))
    assert len(explain(z.mean()).why(z).splitlines()) == 2
    for x, f in ((Value(0.001), lambda x: -(x * 10_000).tanh()), (Value(30), lambda x: (-x).exp())):
        assert "minimum" not in explain(f(x)).why(x)
    assert "saturated" not in explain(z.softmax().sum()).why(z)


def test_why_distinguishes_minimum_from_zero_factor():
    model, X, y = mg.MLP(1, [2, 1], "linear", seed=0), [0, 1, 2, 3], [0, 1, 1, 3]
    mg.fit(model, X, y)
    assert "minimum" in explain(mg.mse(model(X), y)).why(model.layers[0].weight)
    model.layers[1].weight.data = 0
    why = explain(mg.mse(model(X), np.add(y, 1))).why(model.layers[0].weight)
    assert "where W2 is 0" in why and "minimum" not in why


@pytest.mark.slow
def test_why_reports_minimum_for_fitted_xor():
    model, X, y = mg.MLP(2, [4, 1], seed=0), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    mg.fit(model, X, y)
    for x in (model.layers[0].weight, model.layers[0].neurons[1].w[0]):
        assert "at its minimum" in explain(mg.mse(model(X), y)).why(x)


@pytest.mark.parametrize(
    "f, points",
    [
        (lambda x: 5 * x.relu() - x * x, [0]),
        (lambda x: x**3, [0]),
        (lambda x: mg.where(x > 0, x * x, -x * x), [0, 1e-7]),
        (lambda x: (x > 0) * x * x - (x <= 0) * x * x, [0]),
        (lambda x: (x - 0.01).step() + (-x - 0.01).step(), [0]),
        (lambda x: x.sin() ** 2 + x.cos() ** 2 - 1, np.linspace(-3, 3, 40)),
        (lambda x: ((1000 * x).tanh() - 0.9) ** 2, [0.008, 0.012]),
    ],
)
def test_why_reports_no_false_extremum(f, points):
    for x in map(Value, points):
        assert not re.search("minimum|maximum", explain(f(x)).why(x))


@pytest.mark.parametrize(
    "f, point",
    [
        (lambda x: 2 * x[0] ** 2 - x[1] ** 2, [0, 0]),
        (lambda x: 2 * x[0] ** 2 - x[1] ** 2, [1e-7, 0]),
        (lambda x: x[0] ** 2 - x[1] ** 2, [0, 0]),
        (lambda x: x[0] * x[1], [0, 0]),
        (lambda x: x @ x + 3 * x[0] * x[1], [0, 0]),
        (lambda x: x[0] ** 2 - x[1] ** 4, [0, 0]),
    ],
)
def test_why_identifies_saddle_point(f, point):
    x = Value(point)
    actual = explain(f(x)).why(x)
    assert "saddle point" in actual and not re.search("minimum|maximum", actual)


@pytest.mark.parametrize(
    "f, size, expected",
    [
        (lambda x: x @ x, 2, "at its minimum in x along all 3 directions tested"),
        (lambda x: -(x @ x), 2, "at its maximum in x along all 3 directions tested"),
        (lambda x: x[0] ** 2 + x[1] ** 3, 2, "stationary point in x, or very near: it rises"),
        (lambda x: x @ x - 2 * x[0] ** 2, 500, "along 1 of 1 direction tested"),
    ],
)
def test_why_claims_extremum_only_in_tested_directions(f, size, expected):
    x = Value(np.zeros(size))
    assert expected in explain(f(x)).why(x)


def test_why_states_that_python_branches_are_fixed():
    x = Value(0)
    assert "branches of the recorded graph fixed" in explain(x * x if x > 0 else -x * x).why(x)


def test_why_reports_zero_factor_once():
    assert explain((x := Value(0)) * x).why(x).count("where x is 0") == 1


def test_why_reports_zero_factor_but_not_zero_addend():
    why = explain(mg.formula("h = relu(wx + b); L = (h - 1)²", w=-1, x=2, b=0)).why("w")
    assert "dead ReLU" in why and "b is 0" not in why
