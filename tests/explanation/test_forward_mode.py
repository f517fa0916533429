"""`explain(mode="forward")`: its steps, documents, page, `why` and `check`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from microgrift import MLP, Value, explain, jacobian, where
from tests.helpers.browser import launch_chromium, open_page_factory
from tests.helpers.op_samples import SAMPLES, parametrize_mostly_slow


def explain_baydin_example(wrt="x1", **options):
    x1, x2 = Value(2.0), Value(5.0)
    y = x1.log() + x1 * x2 - x2.sin()
    assert y.data == pytest.approx(11.652, abs=1e-3)
    return explain(y, mode="forward", wrt=wrt, **options)


def test_forward_steps_match_baydin_example():
    actual = [step.tangent for step in explain_baydin_example().steps]
    assert actual == [0.5, 5.0, 5.5, 0.0, 5.5]
    (step,) = explain_baydin_example("x2", detail="names").steps
    assert step.tangent == pytest.approx(1.716, abs=1e-3)


def test_forward_text_shows_chain_rule():
    text = str(explain_baydin_example())
    assert "∂v2/∂x1 = x2 · ∂x1/∂x1 = 5 × 1 = 5\n" in text
    assert "∂v4/∂x1 = 0; v4 does not depend on x1" in text


@pytest.mark.parametrize("file_format", ["txt", "md", "tex"])
def test_forward_worksheet_omits_answers(file_format):
    explanation = explain_baydin_example()
    assert b"5.5" in explanation.render(file_format)
    assert b"5.5" not in explanation.render(file_format, blank=True)


@parametrize_mostly_slow([x for x in SAMPLES if np.size(x.create_arguments()[0])])
@pytest.mark.parametrize("detail", ["ops", "names"])
def test_forward_step_matches_jacobian_column(sample, detail):
    arguments = sample.create_arguments()
    leaves = list(map(Value, arguments))
    index = (0,) * leaves[0].ndim
    wrt = leaves[0][index] if index else leaves[0]
    explanation = explain(sample.function(*leaves) * 1, mode="forward", wrt=wrt, detail=detail)
    step = explanation.steps[-1]
    jacobians = jacobian(sample.function, range(len(arguments)))(*arguments)
    expected = np.asarray(jacobians[0])[..., *index]
    assert_allclose(step.tangent, expected, atol=1e-12)
    assert_allclose(sum(term.contribution for term in step.terms), expected, atol=1e-12)
    assert str(step) in str(explanation)


def test_forward_tangent_of_weight_includes_tensor_and_element_uses():
    model = MLP(2, [2, 1], seed=0)
    weight = model.layers[0].neurons[1].w[0]
    loss = model([1.0, 2.0]) ** 2 + weight * weight
    explanation = explain(loss, mode="forward", wrt=weight)
    loss.backward()
    assert explanation.steps[-1].tangent == pytest.approx(weight.grad)
    assert explanation.why(loss).gradient == pytest.approx(weight.grad)


def test_forward_why_lists_paths_from_wrt():
    explanation = explain_baydin_example()
    assert "x1 → v2 → v3 → y: 5 × 1 × 1 = 5" in explanation.why("y")
    assert "v4 does not depend on x1" in explanation.why("v4")


def test_forward_why_gives_seed_of_weight():
    model = MLP(2, [2, 1], seed=0)
    weights = model.layers[0].neurons[1].w
    explanation = explain(model([1.0, 2.0]), mode="forward", wrt=weights[0])
    assert [explanation.why(weight).gradient for weight in weights] == [1.0, 0.0]


def test_forward_pass_ignores_unselected_branch():
    x = Value(0.0)
    y = where(x > 0, x.log(), x) * 2
    explanation = explain(y, mode="forward", wrt=x)
    assert explanation.steps[-1].tangent == explanation.why(y).gradient == 2.0


def test_forward_why_requires_one_element():
    w = Value([1.0, 3.0])
    y = w * w[1]
    explanation = explain(y, mode="forward", wrt="w[1]")
    assert explanation.why(y[1]).gradient == 6.0
    with pytest.raises(ValueError, match="one element"):
        explanation.why(y)


def test_forward_check_credits_propagated_mistake():
    report = explain_baydin_example().check({"y": 6, "v3": 6, "v1": 1, "x2": 0})
    assert report.score == 0.75
    assert "∂v1/∂x1 = 1 is the first mistake" in report
    assert "leaves out a path, through v1" in explain_baydin_example().check({"v3": 5})


@pytest.mark.slow
def test_forward_page_displays_and_grades_tangents(tmp_path):
    with launch_chromium() as browser, open_page_factory(browser, tmp_path) as open_page:
        page = open_page(explain_baydin_example().render("html"))
        graph_text = page.text_content("#graph")
        assert "tangent" in graph_text and "grad" not in graph_text and "5.5" not in graph_text
        page.select_option("#follow", "y")
        assert "x1 → v2 → v3 → y" in page.inner_text("body")

        page = open_page(explain_baydin_example().render("html"))
        page.click("#quiz")
        for answer in ("0.5", "5", "5.5", "0", "5.5"):
            while not page.is_visible("#answer input"):
                page.click("#next")
            page.fill("#answer input", answer)
            page.click("#check")
            assert page.locator("#feedback.correct").count() == 1
        assert page.text_content("#graph").count("5.5") == 2


@pytest.mark.slow
@pytest.mark.parametrize("limit", [8, 400])
@pytest.mark.parametrize("detail", ["ops", "names"])
def test_forward_page_renders_network(detail, limit):
    model = MLP(2, [3, 3, 2], seed=0)
    weight = model.layers[0].neurons[1].w[0]
    y = model([1.0, 2.0]) * weight * weight
    explanation = explain(y, mode="forward", wrt=weight, detail=detail)
    assert "Forward mode from W1[1,0] to y" in explanation.render("html", limit).decode()


def test_forward_mode_rejects_invalid_arguments():
    w, x = Value([1.0, 2.0]), Value(1.0, requires_grad=False)
    y = w * x
    for options, message in [
        ({"mode": "sideways"}, "mode must be"),
        ({"mode": "forward"}, "requires wrt"),
        ({"wrt": w[0]}, "wrt requires mode='forward'"),
        ({"mode": "forward", "wrt": w}, r"select one, as in w\[0\]"),
        ({"mode": "forward", "wrt": y[0]}, "must be a leaf"),
        ({"mode": "forward", "wrt": x}, "requires no gradient"),
        ({"mode": "forward", "wrt": Value(1.0)}, "not in this graph"),
        ({"mode": "forward", "wrt": "q"}, "the leaves are w"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(y, **options)
