"""Opening generated pages in headless Chromium."""

from contextlib import contextmanager

from tests.helpers.dependencies import find_executable, import_optional


@contextmanager
def launch_chromium():
    path = find_executable("chromium", "chromium-browser", "google-chrome")
    with import_optional("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def open_page_factory(browser, directory):
    """Yield a function that opens HTML bytes. A script error or a network request is a failure."""
    failures, context = [], browser.new_context(offline=True, has_touch=True)

    def open_page(source, width=1000, height=700, url_fragment=""):
        (path := directory / "page.html").write_bytes(source)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: failures.append(error))
        page.on("request", lambda x: x.url.startswith("file:") or failures.append(x.url))
        page.goto(path.as_uri() + url_fragment)
        return page

    yield open_page
    context.close()
    assert not failures, failures
