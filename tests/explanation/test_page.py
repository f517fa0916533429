"""The step-through page, in headless Chromium and in Firefox."""

import json
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import microgrift as mg
from microgrift import Value
from microgrift.cli import main
from microgrift.explanation.page import render_html
from tests.helpers.browser import launch_chromium, open_page_factory
from tests.helpers.dependencies import find_executable
from tests.helpers.graphs import (
    build_line_fit_loss,
    build_mazur_example,
    build_network_loss,
    build_tanh_chain,
)
from tests.helpers.page_data import build_formula_page_data
from tests.helpers.svg import SPECIAL_LABELS

CHECK_EVERY_STEP = Path(__file__).with_name("check_every_step.js").read_text("utf-8")
VIEWPORTS = [(1280, 720), (360, 640)]
MIN_FONT_SIZE = 12  # in pixels, for the names and numbers in the graph
GET_FONT_SIZE = "13 * document.querySelector('#graph svg').getScreenCTM().a"


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, tmp_path):
    with open_page_factory(browser, tmp_path) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def large_pages(tmp_path_factory):
    main(["demo", "--out", str(output_directory := tmp_path_factory.mktemp("demo"))])
    rendered_pages = [
        mg.explain(f()).render("html")
        for f in (build_network_loss, build_tanh_chain, build_line_fit_loss)
    ]
    return [*rendered_pages, (output_directory / "xor-backprop.html").read_bytes()]


def explain_example():
    a, b = Value(2), Value(-3)
    d = a * b
    L = d * a
    return mg.explain(L)


@cache
def render_example():
    return explain_example().render("html")


@cache
def render_matrix_example():
    W = Value([[1, 2], [3, 4]])
    z = np.array([[1, 2], [5, -1]]) @ W
    return mg.explain((z * z).sum() / 2).render("html")


def get_focused_id(page):
    return page.evaluate("document.activeElement.id")


def is_inside_graph(page, selector):
    area, box = page.locator("#graph").bounding_box(), page.locator(selector).first.bounding_box()
    return all(
        area[start] <= box[start] and box[start] + box[length] <= area[start] + area[length]
        for start, length in (("x", "width"), ("y", "height"))
    )


def get_normalized_text(page, selector):
    return " ".join(page.inner_text(selector).split())


def get_cell_texts(page, field):
    return [text.strip() for text in page.locator(f'[id^="a_{field}"] text').all_text_contents()]


@pytest.mark.slow
def test_page_steps_through_values_and_gradients(open_page):
    page = open_page(render_example())
    assert get_cell_texts(page, "data") == ["2", "-3", "", ""]
    page.click("#next")
    assert get_normalized_text(page, "#lines") == "d = a * b = -6"
    page.keyboard.press("ArrowRight")
    assert (get_cell_texts(page, "data"), get_cell_texts(page, "grad")) == (
        ["2", "-3", "-6", "-12"],
        [""] * 4,
    )
    page.locator("#slider").fill("5")
    assert get_cell_texts(page, "grad") == ["-6", "", "2", "1"]
    page.keyboard.press("ArrowRight")
    assert "= 2 × (-3) = -6; total -6 + (-6) = -12" in get_normalized_text(page, "#lines")
    assert page.locator('.highlighted[id^="link"]').get_attribute("id") == "link2_0"
    page.keyboard.press("End")
    assert get_cell_texts(page, "grad") == ["-12", "4", "2", "1"] and page.is_disabled("#next")
    page.click("#back")
    assert get_cell_texts(page, "grad") == ["-12", "", "2", "1"]
    page.click("#play")
    assert page.inner_text("#position") == "7 / 7"
    page.click("#play")
    page.wait_for_function("document.getElementById('position').textContent === '1 / 7'")


@pytest.mark.slow
def test_page_ends_on_total_gradients_of_base_and_view(open_page):
    neuron = mg.Neuron(1, "linear")
    neuron.w = [3]
    page = open_page(mg.explain(neuron([[5]]).sum() + neuron.w[0] ** 2).render("html"))
    page.keyboard.press("End")
    assert get_cell_texts(page, "grad").count("11") == 2


@pytest.mark.slow
def test_page_pans_and_zooms(open_page):
    page = open_page(render_example())
    get_bounds = page.locator("#value0").bounding_box
    initial_bounds = get_bounds()
    page.mouse.move(300, 100)
    page.mouse.down()
    page.mouse.move(350, 100)
    page.mouse.up()
    assert get_bounds()["x"] == pytest.approx(initial_bounds["x"] + 50, abs=1)
    page.click("#zoom-in")
    assert get_bounds()["width"] > 1.2 * initial_bounds["width"]
    page.click("#fit")
    assert get_bounds() == pytest.approx(initial_bounds, abs=1)


@pytest.mark.slow
def test_page_fits_phone_viewport(open_page):
    loss = (mg.MLP(2, [4, 1], seed=0).unrolled([1, 0]) - 1) ** 2
    page = open_page(mg.explain(loss).render("html"), width=360)
    page.tap("#next")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    bounds = page.locator('.highlighted[id^="op"]').bounding_box()
    assert 0 < bounds["x"] < 360 and bounds["width"] > 15


@pytest.mark.slow
def test_pages_in_one_notebook_are_independent(open_page):
    page = open_page(f'<meta charset="utf-8">{explain_example()._repr_html_() * 2}'.encode())
    first, second = page.frames[1:]
    first.click("#next")
    page.keyboard.press("ArrowRight")
    assert (first.inner_text("#position"), second.inner_text("#position")) == ("2 / 7", "0 / 7")


@pytest.mark.slow
def test_page_escapes_labels(open_page):
    page = open_page(mg.explain(sum(Value(1, label) for label in SPECIAL_LABELS)).render("html"))
    texts = [text.replace("\xa0", " ") for text in page.locator("svg text").all_text_contents()]
    assert set(SPECIAL_LABELS) <= set(texts) and page.locator("script").count() == 2
    for label in SPECIAL_LABELS:
        page.click("#next")
        assert label in page.inner_text("#lines")


@pytest.mark.slow
@pytest.mark.parametrize("width, height", VIEWPORTS)
@pytest.mark.parametrize("page_index", range(4), ids=["network", "chain", "line fit", "demo"])
def test_page_highlights_every_step_inside_viewport(
    open_page, large_pages, page_index, width, height
):
    page = open_page(large_pages[page_index], width, height)
    assert page.inner_text("#notes") == ""
    assert page.evaluate(CHECK_EVERY_STEP, MIN_FONT_SIZE) == []


@pytest.mark.slow
def test_page_highlights_every_step_inside_viewport_in_firefox(large_pages, tmp_path):
    """Playwright cannot drive an installed Firefox, so each page prints its own failures."""
    iframes = []
    for width, height in VIEWPORTS:
        for page in large_pages:
            failures = f"JSON.stringify(({CHECK_EVERY_STEP})({MIN_FONT_SIZE}))"
            script = f"<script>onload = () => dump(`\nfailures ${{{failures}}}\n`)</script>"
            (tmp_path / f"{len(iframes)}.html").write_bytes(page + script.encode())
            iframes.append(
                f'<iframe src="{len(iframes)}.html" width="{width}" height="{height}"></iframe>'
            )
    (tmp_path / "all.html").write_text("".join(iframes))
    preferences = {"browser.dom.window.dump.enabled": True, "network.dns.disabled": True}
    (tmp_path / "user.js").write_text(
        "".join(f'user_pref("{k}", {json.dumps(x)});' for k, x in preferences.items())
    )
    command = [
        find_executable("firefox", "firefox-esr"),
        "--headless",
        "--offline",
        "--profile",
        tmp_path,
    ]
    command += ["--screenshot", tmp_path / "all.png", (tmp_path / "all.html").as_uri()]
    output = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    assert [line for line in output.splitlines() if line.startswith("failures")] == [
        "failures []"
    ] * 8


@pytest.mark.slow
def test_page_keeps_step_visible_after_resize(open_page, large_pages):
    page = open_page(large_pages[0], 1280, 720, "#step=100")
    page.set_viewport_size({"width": 400, "height": 600})
    page.wait_for_function("""() => {
        const box = document.querySelector('.highlighted[id^="op"]').getBoundingClientRect();
        return box.left >= 0 && box.right <= 400;
    }""")
    assert page.inner_text("#position").startswith("100 /")


@pytest.mark.slow
def test_page_supports_presenter_keys_url_fragment_and_theme(open_page):
    page = open_page(render_example())
    page.keyboard.press("ArrowRight")
    for key, step in (("PageDown", 2), (" ", 3), ("PageUp", 2)):
        page.keyboard.press(key)
        assert page.inner_text("#position") == f"{step} / 7" and page.url.endswith(f"#step={step}")
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
    fill_color = page.evaluate("getComputedStyle(document.querySelector('#value0 polygon')).fill")
    assert fill_color.startswith("oklab(0.2")
    assert "grad > 0" in page.inner_text("#legend")


@pytest.mark.slow
def test_follow_shows_paths_of_one_gradient(open_page):
    error, values = build_mazur_example()
    explanation = mg.explain(error, detail="names")
    page = open_page(explanation.render("html"), 1280, 720)
    for select_weight in (
        lambda: page.select_option("#follow", label="w5"),
        lambda: page.locator("svg text").get_by_text("w5", exact=True).click(),
    ):
        select_weight()
        assert page.inner_text("#why") == explanation.why(values["w5"])
        assert page.inner_text("#position") == "0 / 2" and page.locator(".edge.path").count() == 3
        page.keyboard.press("Escape")
        page.click("#fit")
        assert page.is_hidden("#why") and page.locator(".path").count() == 0


@pytest.mark.slow
@pytest.mark.parametrize("width, height", VIEWPORTS)
def test_follow_shows_terms_of_one_element(open_page, width, height):
    page = open_page(render_matrix_example(), width, height)
    page.locator('[id^="a_data"] text').get_by_text("3", exact=True).click()
    assert get_normalized_text(page, "#why") == (
        "∂out/∂W[1,0] = 12, the sum of: ∂out/∂z[0,0] · ∂z[0,0]/∂W[1,0] = 7 × 2 = 14 "
        "∂out/∂z[1,0] · ∂z[1,0]/∂W[1,0] = 2 × (-1) = -2"
    )
    assert page.locator(".selected text").all_text_contents() == ["3", ""]
    assert is_inside_graph(page, ".selected") and page.inner_text("#position").startswith("0 /")
    assert page.evaluate(GET_FONT_SIZE) >= MIN_FONT_SIZE


@pytest.mark.slow
def test_follow_shows_element_of_matrix_wider_than_viewport(open_page):
    source = mg.explain(Value(np.ones((4, 6)), "W").sum()).render("html")
    assert is_inside_graph(open_page(source, 360, 640, "#follow=W&cell=23"), ".selected")


@pytest.mark.slow
def test_follow_ends_on_total_gradient_of_weight_with_penalty(open_page):
    model = mg.MLP(2, [2, 1], seed=0)
    weight = model.layers[0].weight
    loss = (model.unrolled([1, -2]) - 1) ** 2 + 0.1 * (weight**2).sum()
    loss.backward()
    page = open_page(mg.explain(loss).render("html"))
    expected = f"∂loss/∂W1[0,0] = {weight.grad[0, 0]:.4g}"
    page.select_option("#follow", label="W1[0,0]")
    page.locator("#slider").press("End")
    assert get_normalized_text(page, "#lines").startswith(expected) and get_normalized_text(
        page, "#why"
    ).startswith(expected)
    step_texts = page.evaluate("""[...Array(page.state.followStep).keys()].map((followStep) => {
        page.update({ followStep });
        return document.getElementById("lines").textContent;
    })""")
    assert any(text.startswith("∂loss/∂W1 +=") for text in step_texts)

    page.select_option("#follow", label="W1")
    page.locator("#slider").press("End")
    assert get_normalized_text(page, "#lines").startswith(f"∂loss/∂W1 = [[{weight.grad[0, 0]:.4g}")
    page.evaluate("page.update({ cell: 0 })")  # as a click on the first cell does
    assert get_normalized_text(page, "#why").startswith(expected)


@pytest.mark.slow
def test_page_in_notebook_does_not_capture_wheel(open_page):
    page = open_page(f'<meta charset="utf-8">{explain_example()._repr_html_() * 3}'.encode())
    page.mouse.move(300, 200)
    page.mouse.wheel(0, 300)
    page.wait_for_function("scrollY > 0")


@pytest.mark.slow
def test_quiz_hides_gradient_until_answered_or_revealed(open_page):
    page = open_page(render_example())
    page.check("#quiz")
    page.keyboard.press("End")
    assert page.inner_text("#position") == "4 / 7" and get_cell_texts(page, "grad") == [
        "",
        "",
        "",
        "1",
    ]
    assert get_normalized_text(page, "#lines") == "What is ∂L/∂d after the contribution from L?"
    for answer, expected_feedback in (("3", "Not yet."), ("4/2", "Right.")):
        page.fill("#answer input", answer)
        page.keyboard.press("Enter")
        assert page.text_content("#feedback") == expected_feedback
    assert get_cell_texts(page, "grad") == ["", "", "2", "1"]
    page.keyboard.press("PageDown")
    page.click("#reveal")
    assert get_cell_texts(page, "grad") == ["-6", "", "2", "1"] and page.is_hidden("#quiz-form")


QUIZ_CASES = [
    (16, ["16", "16.1", "32/2", "16,0", "−16", "1", "0", "16 16", "sixteen", "1/0", "0x10", "inf"]),
    (0.058, ["0.054", "0.06", "0,058", "5.8e-2", "- 0.058"]),
    (1.24, ["1.2", "1.25", "1,240"]),
    (1134, ["1143", "1,134", "1 134", "1.134"]),
    (0.082167, ["0.08", "0.0822", "0.0825", "0.084"]),
    ([21.5, -7], ["(21.5, -7)", "21,5; -7", "21.5", "-21.5 7", "[[21.5, -7]]", "21.5 -7; 1"]),
    (
        [[1, 2], [3, 4], [5, 6]],
        ["1 2; 3 4; 5 6", "1,2,3,4,5,6", "[[1,3,5],[2,4,6]]", "[[1,2,3],[4,5,6]]", "1 2 3 4 5 7"],
    ),
]


def convert_to_quiz_feedback(report):
    """Return the text that the quiz must show for the one answer that `report` grades."""
    line = report.splitlines()[0]
    if report:
        return line.partition(" is ")[2].capitalize()
    diagnosis = line.partition(". ")[2]
    return diagnosis if report.unreadable else f"Not yet. {diagnosis}".strip()


def submit_quiz_answer(page, frame_index, text):
    """Type `text` into the first answer field of a frame, and return the feedback."""
    page.evaluate(
        "(step) => page.update({ step, revealedStep: step - 1, answer: [] })", frame_index
    )
    page.locator("#answer input").first.fill(text)
    page.keyboard.press("Enter")
    return page.text_content("#feedback")


def assert_quiz_matches_check(page, explanation, name, answers):
    page.check("#quiz")
    questions = page.evaluate("page.data.frames.map((frame) => frame.quiz?.question ?? '')")
    last_index = max(i for i, question in enumerate(questions) if f"/∂{name} " in question)
    actual = {text: submit_quiz_answer(page, last_index, text) for text in answers}
    expected = {text: convert_to_quiz_feedback(explanation.check({name: text})) for text in answers}
    assert actual == expected


@pytest.mark.slow
@pytest.mark.parametrize("gradient, answers", QUIZ_CASES)
def test_quiz_grades_like_check(open_page, gradient, answers):
    explanation = mg.explain((Value(np.ones(np.shape(gradient)), "x") * np.array(gradient)).sum())
    assert_quiz_matches_check(open_page(explanation.render("html")), explanation, "x", answers)


@pytest.mark.slow
@pytest.mark.parametrize("detail", ["ops", "names"])
def test_quiz_diagnoses_like_check(open_page, detail):
    loss = mg.formula("d = ab; e = d + ac; L = e²", a=2, b=-3, c=5)
    explanation = mg.explain(loss, detail=detail)
    answers = ["16", "-16", "-24", "40", "2", "-3", "5", "17"]
    assert_quiz_matches_check(open_page(explanation.render("html")), explanation, "a", answers)


@pytest.mark.slow
@pytest.mark.parametrize("width, height", VIEWPORTS)
def test_quiz_grid_marks_wrong_elements_and_keeps_input(open_page, width, height):
    explanation = mg.explain((Value(np.ones((2, 2)), "x") * np.array([[1, 2.5], [3, 4]])).sum())
    page = open_page(explanation.render("html"), width, height, "#quiz=true&revealedStep=4&step=5")
    fields = page.locator("#answer input")
    assert fields.nth(0).bounding_box()["x"] == fields.nth(2).bounding_box()["x"]
    for texts, expected_marks in (
        (["1", "2,5", "x", "4"], ["false", "false", "true", "false"]),
        (["1", "3", "5/2", "4"], ["false", "true", "true", "false"]),
        (["1", "2,5", "3", "7"], ["false", "false", "false", "true"]),
        (["1", "2,5", "3", "4"], None),
    ):
        for index, text in enumerate(texts):
            fields.nth(index).fill(text)
        page.locator(".question").first.click()
        assert fields.evaluate_all("(x) => x.map((field) => field.value)") == texts
        page.click("#check")
        report = explanation.check({"x": "{} {}; {} {}".format(*texts)})
        assert page.text_content("#feedback") == convert_to_quiz_feedback(report)
        if not report:
            assert fields.evaluate_all("(x) => x.map((y) => y.ariaInvalid)") == expected_marks


@pytest.mark.slow
@pytest.mark.parametrize("key", ["Space", "Enter"])
def test_controls_act_on_key_and_keep_focus(open_page, key):
    page = open_page(render_example(), url_fragment="#step=1")
    for control_id, expected_state in (
        ("back", {"step": 0}),
        ("back", {"step": 0}),  # disabled, but still focused
        ("next", {"step": 1}),
        ("theme", {"step": 1, "theme": "dark"}),
        ("quiz", {"step": 1, "quiz": True}),
        ("quiz", {"step": 1, "quiz": False}),
        ("slider", {"step": 1}),
        ("play", {"playing": True}),
        ("play", {"playing": False}),
    ):
        page.press(f"#{control_id}", key)
        assert page.evaluate("page.state").items() >= expected_state.items(), control_id
        assert get_focused_id(page) == control_id

    position, initial_size = page.inner_text("#position"), page.evaluate(GET_FONT_SIZE)
    for control_id, factor in (("zoom-out", 1 / 1.3), ("fit", 1), ("zoom-in", 1.3)):
        page.press(f"#{control_id}", key)
        assert page.evaluate(GET_FONT_SIZE) == pytest.approx(factor * initial_size, rel=0.01)
        assert (get_focused_id(page), page.inner_text("#position")) == (control_id, position)

    # A control that hides itself passes the focus on.
    page.evaluate("page.update({ follow: 'a' })")
    page.press("#close-why", key)
    assert page.is_hidden("#why") and get_focused_id(page) == "follow"
    page.evaluate("page.update({ quiz: true, step: 4, answer: ['3'] })")
    page.press("#check", key)
    assert (page.inner_text("#feedback"), get_focused_id(page)) == ("Not yet.", "check")
    page.press("#reveal", key)
    assert (page.inner_text("#position"), get_focused_id(page)) == ("4 / 7", "next")
    page.click("#quiz")
    page.press("#follow", key)
    assert (page.inner_text("#position"), get_focused_id(page)) == ("4 / 7", "follow")


@pytest.mark.slow
def test_controls_keep_focus_on_arrow_keys(open_page):
    page = open_page(render_example())
    for control_id, key, expected_step in (
        ("slider", "ArrowRight", 1),
        ("theme", "ArrowRight", 2),
        ("follow", "PageDown", 3),
    ):
        page.press(f"#{control_id}", key)
        assert (page.evaluate("page.state.step"), get_focused_id(page)) == (
            expected_step,
            control_id,
        )
    page.keyboard.press("ArrowDown")
    assert (page.inner_text("#why-title"), get_focused_id(page)) == ("Following a", "follow")
    page.click("#quiz")
    for key in ("End", "2", "Enter", "Enter"):  # a digit moves the focus to the answer
        page.keyboard.press(key)
    assert page.inner_text("#position") == "5 / 7" and get_cell_texts(page, "grad")[2] == "2"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["step", "follow", "element", "quiz"])
def test_page_restores_state_after_reload_and_back(open_page, mode):
    page = open_page(render_matrix_example())
    page.click("#theme")
    if mode == "follow":
        page.select_option("#follow", "W")
    elif mode == "element":
        page.locator('[id^="a_data"] text').get_by_text("3", exact=True).click()
    page.click("#next")
    if mode == "quiz":
        page.click("#quiz")
        page.keyboard.press("End")
        page.click("#reveal")
        page.click("#next")
        page.locator("#answer input").first.fill("9")
        page.click("#check")
    get_content = """() => [
        document.body.innerText, document.documentElement.dataset.theme, page.state,
        [...document.querySelectorAll("input, select")].map((control) => control.value),
        [...document.querySelectorAll(".selected, .highlighted")].map((element) => element.id),
    ]"""
    expected = page.evaluate(get_content)
    page.reload()
    assert page.evaluate(get_content) == expected
    page.goto("about:blank")
    page.go_back()
    assert page.evaluate(get_content) == expected


@pytest.mark.slow
def test_page_ignores_invalid_url_state(open_page):
    fragment = "#step=1.5&follow=unknown&cell=x&answer=[1]&submitted=null&quiz=%"
    page = open_page(render_example(), url_fragment=fragment)
    assert page.inner_text("#position") == "0 / 7" and page.is_hidden("#why")
    page.evaluate("location.hash = 'step=99'")
    page.wait_for_function("document.getElementById('position').textContent === '7 / 7'")


@pytest.mark.slow
def test_page_limits_url_writes_and_stores_last_state(open_page):
    page = open_page(render_example())
    page.evaluate("for (let i = 1; i <= 200; i++) page.update({ count: i, text: `${i}` })")
    assert "count=30&" in page.url or "count=200&" in page.url
    page.wait_for_function("location.hash.includes('count=200')")
    page.reload()
    assert page.evaluate("[page.state.count, page.state.text]") == [200, "200"]


@pytest.mark.slow
def test_follow_returns_to_step_on_escape(open_page):
    page = open_page(render_example(), url_fragment="#step=2")
    for selector in ("#value0", "#next", "#value1"):
        page.click(selector)
    page.keyboard.press("Escape")
    assert page.inner_text("#position") == "2 / 7" and page.url.endswith("#step=2")


@pytest.mark.slow
def test_page_stays_readable_in_large_graph(open_page, large_pages):
    page = open_page(large_pages[0], 1280, 720)
    assert page.is_visible("#hint kbd >> nth=0") and page.evaluate(GET_FONT_SIZE) >= MIN_FONT_SIZE
    for zoom_out in (
        lambda: page.click("#fit"),
        lambda: page.dispatch_event("#graph", "wheel", {"deltaY": 400}),
    ):
        zoom_out()
        assert page.evaluate(GET_FONT_SIZE) < MIN_FONT_SIZE
        page.click("#next")
        assert page.evaluate(GET_FONT_SIZE) >= MIN_FONT_SIZE

    names = page.locator("#follow option").all_text_contents()
    assert names.index("v2") + 1 == names.index("v3") < names.index("v10") < names.index("W1[0,0]")
    page.select_option("#follow", "W1[0,0]")
    assert page.evaluate(GET_FONT_SIZE) >= MIN_FONT_SIZE and is_inside_graph(page, ".highlighted")
    assert page.inner_text("#position").startswith("0 /")
    page.locator("#offscreen button", has_text="W1[0,0]").click()
    assert is_inside_graph(page, ".selected")


@pytest.mark.slow
@pytest.mark.parametrize("x, expected", [(-1, "Go to r: first nan"), (0, "Go to r: gradient inf")])
def test_anomaly_button_goes_to_origin(open_page, x, expected):
    with np.errstate(all="ignore"):
        r = Value(x, "x").sqrt()
        page = open_page(mg.explain(build_tanh_chain() + build_tanh_chain(r)).render("html"))
    assert page.inner_text("#anomaly") == expected
    for key in ("Space", "Enter"):
        page.click("#fit")
        page.press("#anomaly", key)
        assert is_inside_graph(page, f'.highlighted:has-text("{expected.partition(": ")[2]}")')
        assert page.evaluate(GET_FONT_SIZE) >= MIN_FONT_SIZE and get_focused_id(page) == "anomaly"


@pytest.mark.slow
def test_page_exposes_heading_slider_text_and_followed_gradient(open_page):
    page = open_page(render_example(), url_fragment="#step=4")
    assert page.get_by_role("heading", level=1).inner_text() == "The backward pass from L"
    assert page.get_attribute("#slider", "aria-valuetext") == "Step 4 of 7, Backward"
    page.select_option("#follow", "b")
    assert page.get_by_role("status").first.text_content() == explain_example().why("b")


@pytest.mark.slow
def test_page_fits_text_in_nodes_with_wide_fallback_font(open_page):
    error, _ = build_mazur_example()
    loss = error * Value(-1.234e-5, "learning_rate_multiplier")
    source = mg.explain(loss, detail="names").render("html")
    page = open_page(source.replace(b"Helvetica,Arial,sans-serif", b"DejaVu Sans,Verdana"))
    overflowing_texts = page.evaluate("""() => {
        page.update({ step: 999 });
        return [...document.querySelectorAll(".node text")].filter((text) => {
            const box = text.getBBox();
            const border = text.parentNode.querySelector("polygon").getBBox();
            return box.x < border.x || box.x + box.width > border.x + border.width;
        }).map((text) => text.textContent);
    }""")
    assert overflowing_texts == []


@pytest.mark.slow
def test_quiz_and_follow_work_in_sandboxed_iframe(open_page):
    page = open_page(f'<meta charset="utf-8">{explain_example()._repr_html_()}'.encode())
    frame = page.frames[1]
    frame.click("#value0")
    assert frame.inner_text("#why-title") == "Following a"
    frame.click("#quiz")
    for key in ("End", "2", "Enter"):
        page.keyboard.press(key)
    assert frame.inner_text("#feedback") == "Right." and "#" not in page.url


@pytest.mark.slow
def test_set_data_replaces_numbers_and_keeps_step_and_viewport(open_page):
    first = build_formula_page_data("L = tanh(ab)", a=2, b=-3)
    second = build_formula_page_data("L = tanh(ab)", first["layout_key"], a=0, b=5)
    source = render_html(first, extra_markup="<p>controls</p>", extra_scripts=["const svg = 1"])
    page = open_page(source.encode(), url_fragment="#step=6")
    page.click("#zoom-in")
    expected_bounds = page.locator("#value0").bounding_box()
    page.evaluate("(data) => page.setData(JSON.parse(data))", json.dumps(second))
    assert get_cell_texts(page, "grad") == ["5", "0", "1", "1"]
    assert page.text_content("#link2_0").strip() == "slope 5"
    assert page.locator("#value0").bounding_box() == expected_bounds

    third = build_formula_page_data("L = 3a", first["layout_key"], a=1)
    page.evaluate("(data) => page.setData(JSON.parse(data))", json.dumps(third))
    assert get_cell_texts(page, "grad") == ["3", "1"] and page.is_visible("#side-panel p")
