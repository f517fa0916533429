"""The symbolic derivatives in the steps of `explain`, and their notation."""

import numpy as np
import pytest

import microgrift as mg
from microgrift import Value, explain


@pytest.mark.parametrize(
    "f, expected",
    [
        (lambda a, b: a.tanh(), ["1 - y²"]),
        (lambda a, b: a.sigmoid(), ["y·(1 - y)"]),
        (lambda a, b: a - b, ["1", "-1"]),
        (lambda a, b: a / b, ["1/b", "-a/b²"]),
        (lambda a, b: a / 3, ["1/3"]),
        (lambda a, b: a**2, ["2·a"]),
        (lambda a, b: a**-1, ["-1/a²"]),
        (lambda a, b: a**b, ["b·a^(b - 1)", "y·log(a)"]),
        (lambda a, b: a.sqrt(), ["1/(2·y)"]),
        (lambda a, b: a.log1p(), ["1/(1 + a)"]),
        (lambda a, b: a.cos(), ["-sin(a)"]),
        (lambda a, b: a.relu(), ["[a > 0]"]),
        (mg.maximum, ["0", "1"]),
        (
            mg.Op("f", np.multiply, lambda g, y, a, b: 1.0 * g * (b * b + b * b) / (2 * b), None),
            ["b"],
        ),
    ],
)
def test_step_formulas_match_textbook_derivatives(f, expected):
    a, b = Value(2), Value(3)
    y = f(a, b)
    assert [step.formula for step in explain(y).steps] == expected


def test_notation_formats_means_subscripts_and_matrices():
    w_1, W = Value(2), Value(np.arange(12).reshape(3, 4))
    loss = mg.mse(w_1 * W.sum(0), [0, 0, 0, 0])
    explanation = explain(loss)
    assert explanation.steps[0].formula.startswith("(2/n)·g") and "n = 4" in str(
        explanation.steps[0]
    )
    assert "∂loss/∂W = [[24, 30, 36, 42], [24, 30, 36, 42], [24, 30, 36, 42]]" in str(explanation)
    for file_format, row_separator in (("tex", r"\\"), ("md", r"\cr")):
        source = explanation.render(file_format).decode()
        assert r"\partial w_{1}" in source
        assert rf"\begin{{bmatrix}} 24 & 30 & 36 & 42 {row_separator} 24" in source


def test_formula_keeps_large_constant_and_user_variable_named_n():
    assert explain(Value(1) * 1234567.89).steps[0].formula == "1234568"
    n = Value([1, 2, 3, 4])
    assert "n = 4" not in str(explain((n * n).mean(), detail="names"))


def test_formula_shows_reshape_that_affects_broadcasting():
    A, x = Value([[1, 2], [3, 5]]), Value([3, 1])
    formula = explain(A.logsumexp(1) @ x).steps[-1].formula
    assert formula == "reshape(g, shape=(2, 1)) ⊙ softmax(A, axis=1)"
    assert "(x[:, None] - x)" in str(explain(((x[:, None] - x) ** 2).sum(), detail="names"))
