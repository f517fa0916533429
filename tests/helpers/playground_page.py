"""Locating the playground's controls in a Playwright page or frame."""

from tests.helpers.dependencies import import_optional

TIMEOUT_MILLISECONDS = 60_000


def get_slider(page, name):
    return page.get_by_role("slider", name=name, exact=True)


def assert_text(locator, expected):
    """Wait until the text of `locator` is `expected`, which is a string, a pattern or a list."""
    expect = import_optional("playwright.sync_api").expect
    expect(locator).to_have_text(expected, timeout=TIMEOUT_MILLISECONDS)


def assert_gradients(page, *expected):
    """Wait until the panel shows these gradients, in the order of the variables."""
    assert_text(page.locator(".playground-gradient"), list(map(str, expected)))
