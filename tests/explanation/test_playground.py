"""`PlaygroundSession.handle_request`, compared with derivatives that are worked by hand."""

import json
import math
import re
from dataclasses import asdict
from xml.etree import ElementTree

import numpy as np
import pytest

from microgrift import Value, no_grad
from microgrift.explanation.playground import PlaygroundSession
from microgrift.explanation.playground.presets import PRESETS
from microgrift.explanation.playground.state import MAX_HISTORY_LENGTH
from microgrift.viz.graphs import graphviz_runner

PRESET_STATES = {preset.title: asdict(preset.state) for preset in PRESETS}


@pytest.fixture(autouse=True)
def layout_calls(monkeypatch):
    """Replace Graphviz, and return the list of the sources that it receives."""
    calls = []
    monkeypatch.setattr(
        graphviz_runner, "run_graphviz", lambda source, _: calls.append(source) or b"<svg></svg>"
    )
    return calls


def send_request(source=None, **request):
    """Return the reply after a round trip through strict JSON, as a host delivers it."""
    reply = PlaygroundSession(source).handle_request(json.loads(json.dumps(request)))
    return json.loads(json.dumps(reply, allow_nan=False))


def run_descent(state, request_count=20, **changes):
    reply = {"state": state | changes}
    for _ in range(request_count):
        reply = send_request(**reply["state"], step_count=50)
        if reply["panel"]["descent"]["should_stop"]:
            break
    return reply


def read_gradients(reply):
    return {row["name"]: float(row["gradient"]) for row in reply["panel"]["variables"]}


def read_path(svg, css_class):
    path = ElementTree.fromstring(svg).find(f".//path[@class='{css_class}']").get("d")
    return np.array(re.findall(r"[ML](\S+) ([^ML]+)", path), float)


def test_request_returns_the_gradients_of_a_neuron():
    w, x, b = 0.5, 1.5, -1.0
    slope = 1 - math.tanh(w * x + b) ** 2
    actual = read_gradients(send_request(formula="tanh(wx + b)", values={"w": w, "x": x, "b": b}))
    assert actual == pytest.approx({"w": slope * x, "x": slope * w, "b": slope}, rel=5e-3)


def test_request_keeps_known_values_and_starts_new_variables_at_one():
    state = send_request(formula="cx + a", values={"a": 2, "b": 3}, variable="b")["state"]
    assert list(state["values"].items()) == [("a", 2), ("c", 1), ("x", 1)]
    assert state["variable"] == "a"


@pytest.mark.parametrize("title", PRESET_STATES)
def test_reply_state_reproduces_the_reply(title):
    expected = send_request(**PRESET_STATES[title], step_count=3)
    assert send_request(**expected["state"]) == expected


def test_layout_is_reused_when_only_numbers_change(layout_calls):
    first = send_request(**PRESET_STATES["A neuron"])
    values = {"w": -123.456, "x": 1e-7, "b": 0, "t": 3}
    layout_key = first["page"]["layout_key"]
    second = send_request(**first["state"] | {"values": values}, layout_key=layout_key)
    assert second["page"]["layout_key"] == layout_key
    assert second["page"]["frames"] != first["page"]["frames"]
    assert len(layout_calls) == 1


@pytest.mark.parametrize("title", PRESET_STATES)
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_preset_keeps_its_layout_while_a_variable_moves(title, mode):
    state = PRESET_STATES[title] | {"mode": mode}
    name = next(iter(state["values"]))
    replies = [send_request(**state | {"values": state["values"] | {name: x}}) for x in (-5, -1, 0)]
    assert len({reply["page"]["layout_key"] for reply in replies}) == 1


def test_forward_mode_differentiates_with_respect_to_the_selected_variable():
    values = {"a": 2, "b": -3}
    reply = send_request("u = ab; L = u^2", values=values, mode="forward", variable="b", follow="u")
    reports = {value["name"]: value["why"] for value in reply["page"]["values"].values()}
    assert reports["u"].startswith("∂u/∂b = 2")
    assert reports["L"] == "∂L/∂b = -24"


def test_slider_range_grows_to_contain_the_value_and_then_holds():
    state = send_request("x^2", values={"x": -140})["state"]
    assert state["ranges"] == {"x": 300}
    assert send_request("x^2", **state | {"values": {"x": 1}})["state"]["ranges"] == {"x": 300}


def test_perturbation_compares_predicted_with_actual_change():
    actual = send_request("L = x^2", values={"x": 3}, h=0.1)["panel"]["perturbation"]
    assert (actual["predicted"], actual["actual"]) == ("0.6", "0.61")
    assert actual["predicted_formula"] == "∂L/∂x × h = 6 × 0.1"
    assert "differ by 0.01" in actual["comparison"]


@pytest.mark.parametrize(
    "text, x, h, expected",
    [
        ("3x", 1, 0.1, "They agree"),
        ("x^2", 1, 0, "too small"),
        ("x^2", 1, 1e-12, "rounding error"),
        ("log(x)", -1, 0.1, "out is nan here"),
        ("log(x)", 1, -2, "no finite value at x = -1"),
        ("sqrt(x)", 0, 0.1, "predicted change is inf"),
    ],
)
def test_perturbation_explains_special_cases(text, x, h, expected):
    reply = send_request(text, values={"x": x}, h=h)
    assert expected in reply["panel"]["perturbation"]["comparison"]


@pytest.mark.parametrize("source", ["sin(x)", lambda x: np.sin(x)])
def test_tangent_touches_the_curve_with_its_slope(source):
    plot = send_request(source, values={"x": 1})["panel"]["perturbation"]["plot"]
    curve, (start, end) = read_path(plot, "curve"), read_path(plot, "tangent")
    points = np.linspace(-5, 5, len(curve))
    x_map, y_map = np.polyfit(points, curve[:, 0], 1), np.polyfit(np.sin(points), curve[:, 1], 1)
    slope = (end - start)[1] / (end - start)[0]
    assert slope * x_map[0] / y_map[0] == pytest.approx(math.cos(1), rel=1e-2)
    actual = start[1] + slope * (np.polyval(x_map, 1) - start[0])
    assert actual == pytest.approx(np.polyval(y_map, math.sin(1)), abs=0.2)


@pytest.mark.parametrize("text", ["x^2", "1/x", "exp(x)", "log(x)", "0x", "sqrt(x)", "x^x"])
@pytest.mark.parametrize("x", [0, 5e-324, -1, 1.7e308])
def test_plots_have_finite_coordinates_at_extreme_values(text, x):
    panel = send_request(text, values={"x": x}, h=x, step_count=2)["panel"]
    for plot in (panel["perturbation"]["plot"], panel["descent"]["plot"]):
        assert np.isfinite(read_path(plot, "curve")).all()


def test_step_updates_only_the_variables_that_learn():
    values = {"a": 2, "b": -3}
    state = send_request("ab", values=values, frozen=["b"], learning_rate=0.5, step_count=2)[
        "state"
    ]
    assert state["values"] == {"a": 5, "b": -3}
    assert state["history"] == [[0, -6], [1, -10.5], [2, -15]]
    assert state["start_values"] == values


def test_history_is_bounded_and_keeps_exact_losses():
    state = run_descent({"formula": "x^2", "values": {"x": 1}}, 6, learning_rate=0.001)["state"]
    steps, actual = np.transpose(state["history"])
    assert (len(steps), steps[0], steps[-1]) == (MAX_HISTORY_LENGTH, 0, 300)
    assert np.diff(steps).max() <= 5
    assert actual == pytest.approx(0.998 ** (2 * steps))


@pytest.mark.parametrize(
    "text, changes, expected",
    [
        ("x^2", {"learning_rate": 1.5}, "Diverged: out rose to"),
        ("x^2", {"learning_rate": 1.001}, "overshot"),
        ("-x^2", {}, "may have no minimum"),
        ("log(x)", {"learning_rate": 2}, "out is nan"),
        ("sqrt(x)", {"values": {"x": 0}}, "The gradient of x is inf"),
        ("4x", {"learning_rate": 1e308}, "would overflow"),
        ("x^2", {"frozen": ["x"]}, "No variable learns"),
    ],
)
def test_descent_explains_a_problem(text, changes, expected):
    status = run_descent({"formula": text, "values": {"x": 1}}, 1, **changes)["panel"]["descent"]
    assert expected in status["text"]
    assert status["is_warning"]


@pytest.mark.slow
def test_line_fit_preset_converges_and_diverges_at_the_suggested_rate():
    state = PRESET_STATES["A line fit"]
    assert run_descent(state)["state"]["values"] == pytest.approx({"w": 2, "b": 1}, abs=1e-5)
    assert "Diverged" in run_descent(state, learning_rate=0.07)["panel"]["descent"]["text"]


def test_xor_preset_learns_xor():
    values = run_descent(PRESET_STATES["XOR"])["state"]["values"]
    u, v, a, w, z, b, p, q, c = values.values()
    hidden = np.tanh(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) @ [[u, w], [v, z]] + [a, b])
    assert hidden @ [p, q] + c == pytest.approx([0, 1, 1, 0], abs=1e-4)


@pytest.mark.parametrize("title", ["A dead ReLU", "A saturated sigmoid"])
def test_preset_shows_its_diagnosis(title):
    reply = send_request(**PRESET_STATES[title], follow="w")
    assert abs(read_gradients(reply)["w"]) < 1e-3
    assert f"is a{title[1:]}" in json.dumps(reply["page"])


def test_function_source_fits_data_in_its_closure():
    inputs, scale = np.array([1.0, 2.0, 3.0]), Value(1.0)

    def compute_loss(w, /, b=0.5, *, targets=2 * inputs + 1):
        return scale * ((w * inputs + b - targets) ** 2).mean()

    session = PlaygroundSession(compute_loss, {"w": 0})
    with no_grad():
        reply = session.handle_request({"formula": "ignored(", "step_count": 1})
    residuals = 0.5 - (2 * inputs + 1)
    expected = {"w": -0.2 * np.mean(residuals * inputs), "b": 0.5 - 0.2 * np.mean(residuals)}
    assert session.values == reply["state"]["values"] == pytest.approx(expected)
    assert scale.grad == 0


def test_function_source_reports_its_exception_and_keeps_the_last_values():
    def square_positive(x, unused):
        if x < 0:
            raise KeyError("negative")
        return x * x

    session = PlaygroundSession(square_positive)
    reply = session.handle_request({"step_count": 1, "learning_rate": 1})
    assert "KeyError" in reply["panel"]["descent"]["text"]
    assert read_gradients(reply) == {"x": 2, "unused": 0}
    assert len(read_path(reply["panel"]["perturbation"]["plot"], "curve")) == 41
    actual = session.handle_request({"values": {"x": -1}})
    assert actual == {"error": "the function raised KeyError: 'negative'"}
    assert session.values == {"x": 1, "unused": 1}


@pytest.mark.parametrize(
    "source, values, expected",
    [
        ("x +", {}, "expected an operand"),
        ("x", {"y": 1}, "y has a value, but is not a variable"),
        ("x", {"x": [1, 2]}, "x must be a finite number"),
        (lambda x: x.data, {}, "must return a Value, got float"),
        (lambda x: x * np.ones(2), {}, r"got shape \(2,\)"),
        (lambda: Value(1.0), {}, "depends on no variable"),
    ],
)
def test_session_rejects_an_invalid_source_or_value(source, values, expected):
    with pytest.raises(ValueError, match=expected):
        PlaygroundSession(source, values)


@pytest.mark.parametrize(
    "request_data, expected",
    [
        ([], "must be a JSON object"),
        ({"formula": ""}, "expected an operand"),
        ({"formula": "2 + 3"}, "depends on no variable"),
        ({"formula": "sine(x)"}, "unknown function sine"),
        ({"formula": "__import__('os')"}, "cannot parse"),
        ({"formula": "x" * 501}, "the limit is 500"),
        ({"formula": "(" * 499 + "x"}, "nested too deeply"),
        ({"formula": "+".join(f"x{i}" for i in range(41))}, "up to 40 variables"),
        ({"formula": 1}, "formula must be a string"),
        ({"values": {"a": "1"}}, "must be a finite number"),
        ({"values": {"a": math.nan}}, "must be a finite number"),
        ({"values": {"a": 10**400}}, "must be a finite number"),
        ({"values": {"": 1}}, "must be a variable name"),
        ({"learning_rate": 0}, "greater than 0"),
        ({"step_count": 10**9}, "from 0 to 50"),
        ({"history": [[0]]}, "pairs"),
        ({"frozen": "a"}, "must be a list"),
        ({"mode": []}, "'reverse' or 'forward'"),
    ],
)
def test_invalid_request_returns_an_error(request_data, expected):
    assert expected in PlaygroundSession().handle_request(request_data)["error"]
