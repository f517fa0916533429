"""Regenerate the pictures in the docs: `python -m docs.make_pictures`, with the extra `ci`.

The script runs each page's doctests, and copies the files that the pages embed to docs/pictures.
"""

import contextlib
import doctest
import re
import shutil
import tempfile
import threading
from pathlib import Path

import matplotlib

import microgrift as mg
from microgrift.cli.server import PlaygroundServer
from microgrift.explanation import PlaygroundSession

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PICTURES_DIRECTORY = ROOT / "docs" / "pictures"


def run(page):
    """Run the doctests of `page` in the current directory, and return the number of failures."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.testfile(str(page), False, optionflags=flags, encoding="utf-8").failed


def capture_explanation_screenshot(page):
    """Save a screenshot of an interactive explanation as page.png."""
    neuron = mg.Neuron(2)
    neuron.w, neuron.b = [-3, 1], 6.5
    y = neuron([2, 0.5])
    mg.explain(y).save("page.html")
    page.goto(Path("page.html").resolve().as_uri() + "#step=12")
    page.screenshot(path="page.png")


def capture_playground_screenshot(page):
    """Save a screenshot of the playground, with the neuron example, as playground.png."""
    with PlaygroundServer(PlaygroundSession(None, {}), port=0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(server.url)
        page.select_option("#playground-preset", label="A neuron")
        page.get_by_text("tanh(z)").first.wait_for()
        page.screenshot(path="playground.png")
        server.shutdown()


def capture_screenshots():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720}, color_scheme="light")
        capture_explanation_screenshot(page)
        capture_playground_screenshot(page)


def main():
    matplotlib.use("Agg")
    matplotlib.rcParams["figure.figsize"] = (5.5, 4)
    embedded_names = {
        name
        for page in PAGES
        for name in re.findall(r"pictures/([\w.-]+)\)", page.read_text("utf-8"))
    }
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for page in PAGES:
            run(page)
        capture_screenshots()
        for name in sorted(embedded_names - {"performance.png"}):  # written by the benchmarks
            print(shutil.copyfile(name, PICTURES_DIRECTORY / name).relative_to(ROOT))


if __name__ == "__main__":
    main()
