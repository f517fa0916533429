"""The chain-rule steps that `explain` lists, at both levels of detail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value, explain
from tests.helpers.graphs import build_line_fit_loss, build_mazur_example, build_network_loss


def test_step_has_formula_factors_and_running_total():
    a, b = Value(2), Value(-3)
    d = a * b
    L = d * -2 + a
    steps = explain(L).steps
    assert [
        (step.node.op.name, step.upstream, step.contribution, step.total)
        for step in steps
        if step.input is a
    ] == [("+", 1, 1, 1), ("*", -2, 6, 7)]
    assert str(steps[-2]) == "∂L/∂a += ∂L/∂d · ∂d/∂a = -2 · b = -2 × (-3) = 6; total 1 + 6 = 7"
    assert str(mg.explain(b**2).steps[0]).endswith("= 1 · 2·b = 1 × (-6) = -6")
    assert (a.grad, d.grad, L.grad) == (0, 0, 0)
    text_before_backward = str(explain(L))
    L.backward()
    with mg.no_grad():
        assert str(explain(L)) == text_before_backward and a.grad == 7


def test_tensor_step_shows_rule_shapes_and_broadcasting():
    L = mg.Layer(2, 3, "linear")(np.ones((5, 2))).sum()
    text = str(explain(L))
    assert "∂L/∂W += gᵀ @ x" in text and "g (5, 3), x (5, 2) → (3, 2)" in text
    assert "∂L/∂b += sum(g, axis=0) = [5, 5, 5]" in text and "undoes broadcasting" in text


def test_steps_mark_first_nan():
    y = Value(-1, "x").log() * 2
    assert "v1 = log(x) = nan (first nan)" in str(explain(y))


def test_steps_distinguish_constants_and_repeated_operands():
    x = Value([1, 2])
    text = str(explain((x * x * np.array([3, 4])).sum()))
    assert (
        "c1 = [3, 4]" in text
        and "[3, 8]; g = ∂out/∂v1; shapes g (2,), x (2,) → (2,); as the left" in text
    )
    assert "right operand; total [3, 8] + [3, 8] = [6, 16]" in text


def test_op_keeps_integer_operand_that_requires_no_gradient():
    w, x = Value(0.5), Value(3, requires_grad=False)
    assert [actual is expected for actual, expected in zip((w * x).inputs, (w, x))] == [True, True]


def test_named_steps_match_mazur_example():
    error, values = build_mazur_example()
    explanation = explain(error, detail="names", digits=9)
    why = explanation.why(values["w5"])
    (path,) = why.paths
    assert [step.node_name for step in path.steps] == ["E", "o1", "net_o1"]
    assert [step.formula for step in path.steps] == ["o1 - 0.01", "o1·(1 - o1)", "h1"]
    expected_factors = [0.74136507, 0.186815602, 0.593269992]
    assert_allclose([step.local for step in path.steps], expected_factors, 1e-8)
    assert_allclose([error.data, why.gradient], [0.298371109, 0.082167041], 1e-8)
    assert "0.74136507 × 0.186815602 × 0.593269992" in why
    assert explain(error, digits=9).why(values["w5"]) == why and len(explanation.steps) == 22


def test_formula_gradients_match_baydin_example():
    """From Baydin and others, Automatic Differentiation in Machine Learning: a Survey."""
    x1, x2 = Value(2), Value(5)
    (y := mg.formula("ln(x1) + x1*x2 - sin(x2)", x1=x1, x2=x2)).backward()
    assert_allclose([y.data, x1.grad, x2.grad], [11.652, 5.5, 1.716], 1e-3)


@pytest.mark.parametrize(
    "build_graph",
    [build_network_loss, build_line_fit_loss, lambda: mg.mse(mg.MLP(2, [3, 1])(np.eye(2)), [0, 1])],
)
def test_named_steps_accumulate_same_gradients_as_backward(build_graph):
    out = build_graph()
    totals = {step.input: step.total for step in explain(out, detail="names").steps}
    out.backward()
    for value, total in totals.items():
        assert_allclose(total, value.grad, 1e-12, 1e-15)


def test_named_steps_include_shared_unnamed_node_on_each_edge():
    x = Value(3)
    square = [[x * x]]  # nested, so that no variable names it
    a, b = square[0][0] + 1, 2 * square[0][0]
    y = a * b
    steps = explain(y, detail="names").steps
    assert [(step.node_name, step.input_name, step.formula, step.local) for step in steps[2:]] == [
        ("b", "x", "4·x", 12),
        ("a", "x", "2·x", 6),
    ]
