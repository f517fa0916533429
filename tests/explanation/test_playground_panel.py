"""The playground's side panel in Chromium, connected to the local server."""

import json
from urllib.parse import urlencode

import pytest

from tests.helpers.browser import launch_chromium
from tests.helpers.dependencies import import_optional
from tests.helpers.playground_server import start_server

pytestmark = pytest.mark.slow


def expect(locator):
    return import_optional("playwright.sync_api").expect(locator)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server():
    with start_server("L = w*x^2", w=2, x=3) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """Yield the playground. A script error is a failure."""
    errors = []
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(server.url)
    yield page
    context.close()
    assert not errors


def get_control(page, label):
    return page.get_by_label(label, exact=True)


def expect_gradients(page, *expected):
    expect(page.locator(".playground-gradient")).to_have_text(list(map(str, expected)))


def test_slider_updates_the_graph_and_keeps_its_layout_and_focus(page):
    svg = page.query_selector("#graph svg")
    expected = svg.get_attribute("viewBox")
    for _ in range(20):
        get_control(page, "x").press("ArrowRight")
    expect_gradients(page, 16, 16)
    expect(page.locator("#graph")).to_contain_text("32")
    expect(page.locator("#playground-actual")).to_have_text("1.62")
    expect(get_control(page, "x")).to_be_focused()
    assert svg.evaluate("svg => svg.isConnected && svg.getAttribute('viewBox')") == expected


def test_edits_during_a_request_are_merged_into_one_request(page):
    actual = []
    page.on("request", lambda request: actual.append(request.post_data_json["values"]["x"]))
    get_control(page, "x").evaluate("""slider => {
        for (const value of [1, 2, -1, -2, 4]) {
            slider.value = value;
            slider.dispatchEvent(new Event("input"));
        }
    }""")
    expect_gradients(page, 16, 16)
    assert actual == [1, 4]


def test_number_fields_accept_typing_without_a_transient_error(page):
    get_control(page, "Value of x").fill("")
    get_control(page, "Value of x").press_sequentially("-10.0", delay=50)
    expect_gradients(page, 100, -40)
    expect(get_control(page, "Value of x")).to_have_value("-10.0")
    expect(get_control(page, "x")).to_have_value("-10")
    get_control(page, "Gradient descent").check()
    get_control(page, "Learning rate").fill("0")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("greater than 0")


def test_formula_error_keeps_the_last_graph_working(page):
    get_control(page, "Formula").fill("tanh(wx + b")
    expect(page.get_by_role("alert")).to_contain_text("closing parenthesis")
    get_control(page, "x").fill("1")
    expect_gradients(page, 1, 4)
    expect(page.get_by_role("alert")).to_be_visible()
    expect(get_control(page, "Formula")).to_have_value("tanh(wx + b")
    get_control(page, "Formula").fill("wx + b")
    expect_gradients(page, 1, 2, 1)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_descent_works_from_the_keyboard(page):
    get_control(page, "Tangent line").press("ArrowRight")
    get_control(page, "x learns").press("Space")
    page.get_by_role("button", name="Step", exact=True).press("Space")
    expect(get_control(page, "Value of w")).to_have_value("1.1")
    page.keyboard.press("Enter")
    expect(page.locator("#playground-status")).to_have_text("L = 1.8 after 2 steps.")
    expect(get_control(page, "Value of x")).to_have_value("3")
    page.get_by_role("button", name="Reset").press("Enter")
    expect(get_control(page, "Value of w")).to_have_value("2")


def test_run_stops_on_divergence_and_reset_recovers(page):
    get_control(page, "Example").select_option("A line fit")
    expect_gradients(page, -96, -42)
    get_control(page, "Learning rate").fill("1")
    page.locator("#playground-run").click()
    expect(page.locator("#playground-status")).to_contain_text("Diverged")
    expect(page.locator("#playground-run")).to_have_text("Run")
    page.locator("#playground-reset").click()
    expect_gradients(page, -96, -42)
    expect(get_control(page, "w")).to_have_attribute("max", "5")


def test_link_and_reload_restore_the_exact_state(page):
    get_control(page, "Example").select_option("A line fit")
    page.locator("#playground-step").click()
    expect(page.locator("#playground-status")).to_contain_text("after 1 step")
    get_control(page, "Differentiation mode").select_option("forward")
    expect(page.locator("#title")).to_contain_text("Forward mode from w")
    page.locator("#back").click()
    expected_state, expected_text = page.evaluate("page.state"), page.inner_text("#lines")
    page.locator("#playground-link").click()
    expect(page.locator("#playground-link")).to_have_text("Copied")
    other_page = page.context.new_page()
    other_page.goto(page.evaluate("navigator.clipboard.readText()"))
    page.reload()
    for restored_page in (page, other_page):
        expect(restored_page.locator("#playground-status")).to_contain_text("after 1 step")
        assert restored_page.evaluate("page.state") == expected_state
        assert restored_page.inner_text("#lines") == expected_text


def test_back_returns_from_a_preset_to_the_previous_state(page):
    get_control(page, "x").fill("1")
    expect_gradients(page, 1, 4)
    get_control(page, "Example").select_option("A product")
    expect_gradients(page, -3, 2, 1)
    page.go_back()
    expect_gradients(page, 1, 4)
    expect(get_control(page, "Formula")).to_have_value("L = w*x^2")
    page.go_forward()
    expect_gradients(page, -3, 2, 1)


def test_followed_explanation_tracks_the_slider(page):
    page.select_option("#follow", "x")
    expect(page.locator("#why")).to_contain_text("∂L/∂x = 12, the sum over")
    get_control(page, "x").fill("1")
    expect(page.locator("#why")).to_contain_text("∂L/∂x = 4, the sum over")


def test_quiz_asks_a_question_and_hides_the_gradients(page):
    page.locator("#quiz").click()
    page.locator("body").press("End")
    expect(page.locator("#lines")).to_contain_text("What is")
    expect(page.locator(".playground-gradient").first).to_be_hidden()


@pytest.mark.parametrize(
    "state",
    [
        {"formula": "<img src=x id=injected>"},
        {"values": {"<img src=x id=injected>": 1}},
        {"values": None, "history": "x"},
    ],
)
def test_invalid_link_is_reported_as_text(page, server, state):
    page.goto("about:blank")
    page.goto(f"{server.url}#{urlencode({'playground': json.dumps(state), 'tab': '[1]'})}")
    expect(page.get_by_role("alert")).to_be_visible()
    assert page.locator("#injected").count() == 0
    get_control(page, "x").fill("1")
    expect_gradients(page, 1, 4)


def test_truncated_link_is_reported(page, server):
    page.goto(server.url + '#playground={"formula":"x^')
    expect(page.get_by_role("alert")).to_contain_text("link")
    expect_gradients(page, 9, 12)


def test_function_source_hides_the_formula_and_shows_its_exception(page):
    def square_positive(x):
        if x < 0:
            raise ValueError("<b>negative</b>")
        return x * x

    with start_server(square_positive) as function_server:
        page.goto(function_server.url)
        expect(get_control(page, "Formula")).to_be_hidden()
        get_control(page, "x").fill("-1")
        expect(page.get_by_role("alert")).to_contain_text("ValueError: <b>negative</b>")
        get_control(page, "x").fill("2")
        expect_gradients(page, 4)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_panel_fits_the_width_of_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 640})
    get_control(page, "Example").select_option("XOR")
    expect(page.locator(".playground-gradient")).to_have_count(9)
    for selector in ("html", "#side-panel"):
        assert page.locator(selector).evaluate("x => x.scrollWidth - x.clientWidth") == 0


def count_visible_nodes(page, name):
    """Return the number of nodes called `name` that are entirely inside the viewport."""
    return page.evaluate(
        """name => {
            const area = document.getElementById("graph").getBoundingClientRect();
            return [...document.querySelectorAll("#graph [id^=value]")].filter(node => {
                const {left, right, top, bottom} = node.getBoundingClientRect();
                return node.querySelector("text").textContent.trim() === name && left >= area.left
                    && right <= area.right && top >= area.top && bottom <= area.bottom;
            }).length;
        }""",
        name,
    )


@pytest.mark.parametrize(
    ("width", "formula", "expected"),
    [
        (1366, "y = sigmoid(w1x1 + w2x2 + b); L = (y - t)^2", ["w1", "x2", "b", "y", "L"]),
        (900, "y = tanh(wx + b); L = (y - 1)^2", ["w", "x", "b", "y", "L"]),
        (390, "L = " + "sin(" * 30 + "b" + ")" * 30, ["L"]),
    ],
)
def test_new_formula_opens_with_the_result_visible(page, width, formula, expected):
    page.set_viewport_size({"width": width, "height": 720})
    get_control(page, "Formula").fill(formula)
    expect(get_control(page, "b")).to_be_visible(timeout=30_000)
    actual = [name for name in expected if count_visible_nodes(page, name)]
    assert actual == expected
    page.locator("#back").click()
    assert page.locator("#graph svg").evaluate("svg => svg.getScreenCTM().a") > 0.99


def test_xor_preset_opens_with_the_whole_graph_visible(page):
    page.set_viewport_size({"width": 1366, "height": 768})
    get_control(page, "Example").select_option("XOR")
    expect(page.locator(".playground-gradient")).to_have_count(9, timeout=30_000)
    expected = [*"uvawzbpqc", "y00", "y01", "y10", "y11", "L"]
    actual = [name for name in expected if count_visible_nodes(page, name)]
    assert actual == expected


def test_modified_preset_keeps_its_title_and_can_be_restored(page):
    get_control(page, "Example").select_option("A product")
    get_control(page, "a").fill("1")
    expect(page.locator("#playground-preset :checked")).to_have_text("A product (modified)")
    get_control(page, "Example").select_option("A product")
    expect_gradients(page, -3, 2, 1)


@pytest.mark.parametrize("width", [390, 900])
def test_number_field_displays_the_whole_number(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    with start_server("a + b + c", a=-0.2249, b=-0.0001234, c=-1.234e-12) as other_server:
        page.goto(other_server.url)
        fields = page.locator("#playground-rows [type=number]")
        actual = fields.evaluate_all("fields => fields.map(x => x.scrollWidth - x.clientWidth)")
    assert actual == [0, 0, 0]


def test_lines_of_an_edge_label_have_the_same_center(page):
    get_control(page, "Example").select_option("A neuron")
    edge = page.locator("#graph .edge", has_text="= 1.5").first
    expect(edge).to_be_attached()
    expected, actual = edge.locator("text").evaluate_all(
        "lines => lines.map(x => x.getBBox()).map(box => box.x + box.width / 2)"
    )
    assert actual == pytest.approx(expected, abs=2)


def test_forward_mode_calls_a_derivative_a_tangent(page):
    get_control(page, "Differentiation mode").select_option("forward")
    expect(get_control(page, "Follow one tangent")).to_be_visible()
    expect(page.locator("#hint")).to_contain_text("follow its tangent.")
