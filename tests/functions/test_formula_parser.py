"""The notation that `formula` accepts, its labels, and its errors."""

import math

import pytest

from microgrift import Value, explain, formula
from microgrift.functions import list_free_variables


@pytest.mark.parametrize(
    "text, expected",
    [
        ("2*x^3 + 1", 17),
        ("-x**2", -4),
        ("x^3^2", 512),
        ("max(x, sin(pi/2))", 2),
        ("x*9^9^9", math.inf),
        ("-" * 499 + "x", -2),
        ("3x² − x⁻¹", 11.5),
        ("2(x + 1)(x - 3) x", -12),
        ("3×x·x ÷ 4", 3),
        ("2πx + 1e-1x", 4 * math.pi + 0.2),
        ("ReLU(x) + σ(x - 2) + log10(50x) + tan(x - 2)", 4.5),
        ("√x √(4x)", 4),
        ("x + 1½ - ½x", 2.5),
        ("3ˣ + e⁻ˣ", 9 + math.exp(-2)),
        ("y = -x; √y² + √y^2 + √y**2", 6),
        ("0.1 ½x + x^2 ½x", 4.1),
        ("zᴸ = 3x; aᴸ = zᴸ²; aᴸ - zᴸ", 30),
        ("e = x; e + 1e-3", 2.001),
        ("y(x) = 3x; L = y(x)(1 - y(x))", -30),
        ("y = x^2", 4),
        ("2|1 - x|", 2),
        ("|x||-x| - 2|x| + |1 - x|", 1),
        ("f(x) = e^-x", math.exp(-2)),
        ("k = 3; z = kx; y = z; y + 1;", 7),
    ],
)
def test_formula_evaluates_mathematical_notation(text, expected):
    assert formula(text, x=2).data == pytest.approx(expected)


def test_formula_labels_statements_and_propagates_gradient_to_given_value():
    w = Value(3)
    y = formula("z = wx+b; y = z²", w=w, x="1/2", b=[1, 2]).sum()
    y.backward()
    assert (w.grad, y.inputs[0].label, y.inputs[0].inputs[0].label) == (6, "y", "z")


@pytest.mark.parametrize(
    "text, expected",
    [
        ("2x + e", "Euler's e = 2.718"),
        ("2e + x", "from Euler's e = 5.437"),
        ("2e/4 + x", "from Euler's e = 1.359"),
        ("-e + x", "from Euler's e = -2.718"),
    ],
)
def test_formula_labels_constant_computed_from_e(text, expected):
    assert expected in str(explain(formula(text, x=1)))


def test_formula_does_not_infer_constant_e_from_label():
    step_size = Value(0.1, "Euler step", requires_grad=False)
    assert formula("2h", h=step_size).label == ""


def test_formula_parses_power_of_e_as_exp_unless_e_is_variable():
    assert formula("e^x", x="pi").op.name == "exp"
    assert formula("e^x", e=2, x=3).data == 8


@pytest.mark.parametrize(
    "text, message",
    [
        ("f(x) = x²; f(3)", r"only as f\(x\)"),
        ("x[0]x[1]", "indexing"),
        ("e = x; 2e+1", "could be"),
        ("e^2x", "add parentheses"),
        ("e^2(x)", "add parentheses"),
        ("√2x", "add parentheses"),
        ("|2|x| - 3|", "could be nested"),
        ("max(x)", "max takes 2 argument"),
        ("(x", "closing parenthesis"),
        ("x + $", "expected a number"),
    ],
)
def test_formula_rejects_ambiguous_or_invalid_text(text, message):
    with pytest.raises(ValueError, match=message):
        formula(text, x=2)


@pytest.mark.parametrize(
    "text, known_names, expected",
    [
        ("wx + b", [], ["w", "x", "b"]),
        ("wx + b", ["wx"], ["wx", "b"]),
        ("w1x1 + w_in*x_2", [], ["w1", "x1", "w_in", "x_2"]),
        ("weight*x + bias + eta", [], ["weight", "x", "bias", "eta"]),
        ("z = 2x; y = zw; L = y² + z", [], ["x", "w"]),
        ("y(x) = a(x + 1); y(x) + b", [], ["a", "x", "b"]),
        ("2πr + pi + e^x + 1e-3", [], ["r", "x"]),
        ("e*x", ["e", "unused"], ["e", "x"]),
        ("σ(θx) + max(a, |b|) + √c", [], ["θ", "x", "a", "b", "c"]),
    ],
)
def test_list_free_variables_returns_the_names_that_formula_needs(text, known_names, expected):
    actual = list_free_variables(text, known_names)
    assert actual == expected
    assert formula(text, **dict.fromkeys(actual, 1.0)).requires_grad


def test_list_free_variables_rejects_a_name_that_may_contain_eulers_e():
    with pytest.raises(ValueError, match=r"write x\*e"):
        list_free_variables("xe^x")


@pytest.mark.parametrize("text", ["np.exp(x)", "math.exp(x)  # growth; no second statement"])
def test_formula_accepts_pasted_code(text):
    assert formula(text, x=2).data == pytest.approx(math.exp(2))


@pytest.mark.parametrize(
    ("text", "message"),
    [("z = 2x, y = z + 1", "separate statements with ';'"), (r"\frac{1}{x}", "LaTeX")],
)
def test_formula_error_says_what_to_write(text, message):
    with pytest.raises(ValueError, match=message):
        formula(text, x=2)
