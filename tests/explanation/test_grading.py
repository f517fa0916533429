"""`Explanation.check`: the grading rule, the diagnoses, and answers from a CSV file."""

import csv
import doctest
import io
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import microgrift as mg
from microgrift import Value
from tests.helpers.dependencies import import_optional

NAMES = ["e", "d", "a", "b", "c"]


def explain_exercise():
    """The gradients are e: 8, d: 8, a: -24 + 40 = 16, b: 16 and c: 16."""
    return mg.explain(mg.formula("d = ab; e = d + ac; L = e²", a=2, b=-3, c=5))


def check_gradient(expected, submitted):
    """Grade `submitted` as the gradient of x, whose true value is `expected`."""
    product = Value(np.ones(np.shape(expected)), "x") * np.asarray(expected, float)
    return mg.explain(product.sum()).check({"x": submitted})


def test_check_accepts_right_answers_of_every_type():
    answers = {"a": Fraction(16), "b": 16.0, "c": np.int8(16), "d": "8", "e": Value(8), "L": 1}
    report = explain_exercise().check(answers)
    assert report and report.score == 1 and report.endswith("6 of 6")


@pytest.mark.parametrize(
    "answers, expected_score, expected_feedback",
    [
        ({"a": -16}, 0, "sign is wrong"),
        ({"e": 8, "d": 8, "a": -24}, 2 / 3, "only the path through d"),
        ({"e": -8, "d": -8, "a": 24}, 1 / 3, "only the path through d"),
        ({"b": 2, "d": 8}, 0.5, "local derivative alone"),
        ({"b": 17}, 0, "should be 16.\n"),
        ({"b": [16, 16]}, 0, "The gradient is one number"),
        ({"a": 8, "b": 8, "d": 4, "e": 4}, 0.75, "∂L/∂e = 4 is the first mistake"),
        ({"b": 8, "e": 4}, 0.5, "follows from the earlier mistake"),
        ({"b": 8, "d": "", "e": 4}, 1 / 3, "follows from the earlier mistake"),
        ({"b": 9, "e": 4}, 0, "∂L/∂b = 9 is wrong"),
        (dict.fromkeys(NAMES, 0), 0, "0 of 5"),
        (dict.fromkeys(NAMES, np.inf), 0, "0 of 5"),
    ],
)
def test_check_diagnoses_common_errors(answers, expected_score, expected_feedback):
    report = explain_exercise().check(answers)
    assert not report and report.score == pytest.approx(expected_score)
    assert expected_feedback in report


@pytest.mark.parametrize("blank", [np.nan, None, "", " \t", "NaN", [], [None, None]])
def test_check_gives_no_credit_for_blank_answers(blank):
    report = explain_exercise().check(dict.fromkeys(NAMES, blank))
    assert report.score == 0 and report.count("not answered") == 5 and not report.unreadable


def test_check_counts_required_names_only():
    report = explain_exercise().check(
        {"student": "Ann", "e": -8, "b": -16, "a": 16}, ["a", "b", "c"]
    )
    assert report.score == 1 / 3 and "∂L/∂c is not answered" in report and "∂e" not in report
    assert explain_exercise().check({}, required=NAMES).score == 0
    assert explain_exercise().check({"student": "Ann"}, required=NAMES).score == 0


def test_check_reports_possibly_misspelled_column():
    report = explain_exercise().check({"ee": 8}, required=["e"])
    assert "No key is named ['e']; ['ee'] name no gradient" in report


@pytest.mark.parametrize(
    "answers, required, error, message",
    [
        ({"dd": 8}, None, ValueError, "named 'dd'; the names are a, b, c, d, v1, e, L.*required="),
        ({"d": 8}, ["dd"], ValueError, "named 'dd'"),
        ({}, None, ValueError, "answers is empty"),
        ({"d": 8}, [], ValueError, "required is empty"),
        ({"a": 8}, "ab", TypeError, "required='ab'"),
        ([8], None, TypeError, "got list"),
        ({"d": 8, " d": 4}, None, ValueError, "two keys"),
        ({"student;e;d": "Ann;8;8"}, NAMES, ValueError, "delimiter"),
        ({"Student": "Ann", "E": 8}, NAMES, ValueError, "case of its header"),
        ({"Homework 1": "student", None: NAMES}, NAMES, ValueError, "first line"),
    ],
)
def test_check_rejects_invalid_arguments(answers, required, error, message):
    with pytest.raises(error, match=message):
        explain_exercise().check(answers, required)


@pytest.mark.parametrize(
    "expected, accepted, rejected",
    [
        (0.082167, [0.08, 0.082, 0.0822, 0.0825], [0.1, 0.09, 0.084, 0]),
        (0.0004386, [0.00044, 4.39e-4], [0, 0.0005]),
        (0.125, [0.125, 0.13, 0.12], [0.1, 0.127, 0.126]),
        (0.058, [0.058, 0.06], [0.054]),
        (1.24, [1.24, np.float32(1.24), 1.2], [1.25, 1]),
        (16, [16], [16.1, 16.00001]),
        (100, [100], [101, 99.5]),
        (1001, [1001], [1000]),
        (-1134, [-1134], [-1143, -1130]),
        (1134.25, [1134.25, 1134.3, 1134], [1143, 1134.5]),
        (123456789, [123456789], [123456790]),
        (np.exp(30), [1.07e13], [1.1e13]),
        (0.1 * 3, [0.3], [0.301]),
        (12.3456, [12.3, 12.35, 12.4], [12, 13]),
        (0, [0], [0.001]),
        (0.1 + 0.2 - 0.3, [0], [0.001]),
    ],
)
def test_check_applies_rounding_rule(expected, accepted, rejected):
    assert [x for x in accepted + rejected if check_gradient(expected, x)] == accepted


def test_check_calls_only_a_rounding_right_without_qualification():
    assert "is right.\n" in check_gradient(0.082167041, 0.08216704)
    assert "is right to within 1%" in check_gradient(0.082167041, 0.0825)


def test_check_prints_enough_digits_to_show_the_error():
    assert "= 1134.4 is the first mistake: it should be 1134.2" in check_gradient(1134.2, 1134.4)


def test_check_credits_small_propagated_rounding_error():
    error = mg.formula("z = wx + b; o = σ(z); E = (t - o)²/2", w=0.4, x=0.6, b=0.6, t=0.01)
    report = mg.explain(error).check({"z": 0.14, "w": 0.084})
    assert report and "0.084 follows from an earlier rounding" in report


@pytest.mark.parametrize("unrelated_answer, expected_score", [(1, 2 / 3), (7, 1 / 3)])
def test_check_rejects_large_propagated_rounding_error(unrelated_answer, expected_score):
    explanation = mg.explain(mg.formula("z = 100w; u = 2v; L = 0.01401z + u", w=1, v=1))
    report = explanation.check({"u": unrelated_answer, "z": 0.01, "w": 1.0})
    assert report.score == expected_score and "should be 1.401. An earlier answer was" in report


def test_check_counts_contributions_through_base_of_view():
    neuron = mg.Neuron(1, "linear")
    neuron.w = [3]
    weight = neuron.w[0]
    weight.label = "w"
    explanation = mg.explain(100 * weight + (neuron.weight**2).sum() / 2)
    assert explanation.check({"w": 103})
    assert "only the path" in explanation.check({"w": 100})


def test_check_diagnoses_wrong_shape():
    expected = np.array([[1, 2, 3]] * 2)
    assert check_gradient(expected, expected)
    assert "transposed" in check_gradient(expected, expected.T)
    assert "The gradient has shape (2, 3)" in check_gradient(expected, 1)
    assert not check_gradient(expected, [[1, 2, 3], [1, 2, None]])


def test_check_reports_worst_element_of_large_gradient():
    expected = np.arange(256.0).reshape(32, 8)
    submitted = expected.copy()
    submitted[4, 2], submitted[9, 1] = 40, 74
    assert "at index [4, 2], is 40 and should be 34" in check_gradient(expected, submitted)


def test_check_accepts_only_inf_for_infinite_gradient():
    explanation = mg.explain(mg.formula("sqrt(x)", x=0))
    actual = [explanation.check({"x": x}).score for x in (7, -np.inf, np.inf, "inf", "∞")]
    assert actual == [0, 0, 1, 1, 1]


def test_check_does_not_diagnose_zero_as_wrong_sign():
    explanation = mg.explain(mg.formula("z = x + 1; h = relu(z); L = h²", x=1))
    assert "∂L/∂x = 0 is wrong: it should be 4.\n" in explanation.check({"h": 4, "z": 0, "x": 0})


@pytest.mark.parametrize(
    "expected, spellings",
    [
        (0.5, ["1/2", " 1 / 2 ", "0,5", ".5", "+5E-1", "\xa00.50"]),
        (-8, ["−8", "–8", "- 8", "-8,0", "'-8", "16/-2"]),
        (1.401, ["1,401"]),
        (1401, ["1,401", "1 401", "1,401.0"]),
        ([21.5, -7], ["(21.5, -7)", "21,5; -7", "[21,5 -7]", "21.5,-7", ["43/2", "−7"]]),
        ([1, 5], ["1,5"]),
        ([8], [8, "8"]),
        ([[1, 2], [3, 4]], ["[[1,2],[3,4]]", "1 2; 3 4", "1 2\r\n3 4", "1,2,3,4", "[1 2] [3 4]"]),
        ([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], ["[[[1, 2], [3, 4]], [[5, 6], [7, 8]]]"]),
    ],
)
def test_check_parses_text(expected, spellings):
    assert [text for text in spellings if not check_gradient(expected, text)] == []


@pytest.mark.parametrize("cell", ["eight", "8?", "1/0", "2²", "1 2; 3", "[]", "02-Jan", "8_0", 8j])
def test_check_reports_unreadable_answer_and_grades_the_rest(cell):
    report = explain_exercise().check({"e": cell, "d": 8})
    assert (report.score, report.unreadable) == (0.5, {"e": cell})
    assert f"∂L/∂e = {cell!r} cannot be read" in report


CLASS_ROWS = [
    ["e", "student", " d", "a ", "b", "c"],
    ["8", "Ann", "8", "16", "16", "16"],
    [" 8,0", "Bo", "16/2", "", "16 ", "−16"],
    ["", "Cy", "", "", "", ""],
    ["8", "Di", "no idea", "16", "16"],
]


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize("reader", ["csv", "pandas", "pandas with NA"])
def test_check_grades_csv_rows(reader, delimiter, tmp_path):
    path = tmp_path / "answers.csv"
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows(CLASS_ROWS)
    if reader == "csv":
        with path.open(newline="", encoding="utf-8") as file:  # the BOM stays in the first key
            rows = list(csv.DictReader(file, delimiter=delimiter))
    else:
        table = import_optional("pandas").read_csv(path, delimiter=delimiter)
        table = table.convert_dtypes() if reader == "pandas with NA" else table
        rows = [row for _, row in table.iterrows()]
    reports = [explain_exercise().check(row, required=NAMES) for row in rows]
    assert [report.score for report in reports] == [1, 0.6, 0, 0.6]
    assert [report.unreadable for report in reports] == [{}, {}, {}, {"d": "no idea"}]


def test_check_reports_row_with_extra_cells():
    (row,) = csv.DictReader(io.StringIO("e,d\n8,0,8\n"))  # an unquoted decimal comma
    report = explain_exercise().check(row)
    assert report.unreadable == {None: ["8"]} and "more cells than its header" in report


def test_documented_recipe_gives_distinct_nondegenerate_sheets():
    manual = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text("utf-8")
    recipe = re.search(r">>> import itertools.*?(?=>>> for student)", manual, re.S)[0]
    namespace = {"mg": mg}
    for example in doctest.DocTestParser().get_examples(recipe):
        exec(example.source, namespace)
    namespace["students"] = students = list(range(130))
    explanations = [mg.explain(namespace["create_exercise"](student)) for student in students]
    assert all(step.total != 0 for explanation in explanations for step in explanation.steps)
    assert len(set(map(str, explanations))) == 130
