"""The playground's page in Chromium, connected to the server."""

import re
import threading

import pytest

from tests.helpers.browser import launch_chromium
from tests.helpers.playground_page import assert_gradients, assert_text, get_slider
from tests.helpers.playground_server import start_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    """A function that opens a URL. A script error or a request to another URL is a failure."""
    failures = []

    def open_tab(url):
        # Its own context prevents a tab from reusing a connection to an earlier server.
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        page = context.new_page()
        page.on("pageerror", lambda error: failures.append(error))
        page.on("request", lambda x: url.startswith(x.url) or failures.append(x.url))
        page.goto(url)
        return page

    yield open_tab
    for context in browser.contexts:
        context.close()
    assert failures == []


def test_tabs_have_independent_states(open_tab):
    with start_server("a * b", a=2, b=3) as server:
        first_tab = open_tab(server.url)
        first_tab.get_by_label("Formula").fill("a^2")
        assert_gradients(first_tab, 4)
        second_tab = open_tab(server.url)
        assert_gradients(second_tab, 3, 2)
        get_slider(second_tab, "a").fill("-1")
        assert_gradients(second_tab, 3, -1)
        get_slider(first_tab, "a").fill("4")
        assert_gradients(first_tab, 8)


def test_slider_positions_during_request_are_dropped_except_last(open_tab, monkeypatch):
    with start_server("a * b", a=2, b=3) as server:
        page = open_tab(server.url)
        requested_values, drag_ended = [], threading.Event()
        handle_request = server.session.handle_request

        def handle_request_after_drag(request):
            requested_values.append(request["values"]["a"])
            drag_ended.wait(timeout=60)
            return handle_request(request)

        monkeypatch.setattr(server.session, "handle_request", handle_request_after_drag)
        for value in range(-5, 5):
            get_slider(page, "a").fill(str(value))
        drag_ended.set()
        assert_gradients(page, 3, 4)
        assert requested_values == [-5, 4]
        assert get_slider(page, "a").input_value() == "4"


def test_link_restores_state_after_restart_with_other_formula(open_tab):
    with start_server("a * b", a=2, b=3) as server:
        page = open_tab(server.url)
        get_slider(page, "a").fill("-4")
        assert_gradients(page, 3, -4)
        page.get_by_role("button", name="Copy link").click()
        page.get_by_role("button", name="Copied").wait_for()
        link = page.evaluate("navigator.clipboard.readText()")
    with start_server("x^2", port=server.server_address[1]):
        assert_gradients(open_tab(link), 3, -4)


def test_page_reports_unreachable_server_and_recovers(open_tab):
    with start_server("a * b", a=2, b=3) as server:
        page = open_tab(server.url)
        page.context.set_offline(True)
        get_slider(page, "a").fill("1")
        assert_text(page.get_by_role("alert"), re.compile("server does not respond"))
        page.context.set_offline(False)
        get_slider(page, "a").fill("4")
        assert_gradients(page, 3, 4)
        assert page.get_by_role("alert").count() == 0
