"""`Playground` without anywidget, without a front end, and in JupyterLab."""

import re
import subprocess
import sys

import pytest

import microgrift as mg
from tests.helpers.browser import launch_chromium
from tests.helpers.dependencies import import_optional
from tests.helpers.jupyterlab import start_jupyterlab
from tests.helpers.playground_page import (
    TIMEOUT_MILLISECONDS,
    assert_gradients,
    assert_text,
    get_slider,
)

FORMULA_CELL = "import microgrift as mg\nfirst = mg.Playground('a * b', a=2, b=3)\nfirst"
FUNCTION_CELL = """import numpy as np
def create_loss(x):
    return lambda w: ((w * x) ** 2).sum()
second = mg.Playground(create_loss(np.array([1.0, 2.0])), w=1)
second"""


def test_playground_names_extra_without_anywidget(monkeypatch):
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ImportError, match=r"\[notebook\]"):
        mg.Playground("x^2", x=1)


@pytest.mark.slow
def test_package_imports_no_host_library_until_used():
    code = """import pydoc, sys, microgrift, microgrift.cli
from microgrift import *
pydoc.render_doc(microgrift)
explain(Value(2.0) ** 2).render("html")
print(*sys.modules)"""
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "microgrift.explanation" in module_names
    assert {"anywidget", "ipywidgets", "traitlets", "http.server"} & set(module_names) == set()


@pytest.mark.slow
def test_playground_values_is_copy_and_accepts_any_variable_name():
    import_optional("anywidget")
    playground = mg.Playground("source * self + x", source=2, self=3)
    playground.values["x"] = 5
    assert playground.values == {"source": 2, "self": 3, "x": 1}


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    """A function that opens a new notebook of code cells in JupyterLab, and returns the page."""
    import_optional("anywidget")
    directory = tmp_path_factory.mktemp("jupyterlab")
    with start_jupyterlab(directory) as create_notebook, launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 2000})
        page.set_default_timeout(TIMEOUT_MILLISECONDS)

        def open_notebook(name, *sources):
            page.goto(create_notebook(name, *sources))
            wait_for_kernel(page)
            return page

        yield open_notebook


def wait_for_kernel(page):
    context = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"{context}?.kernelDisplayStatus === 'idle'")


def run_cell(page, index):
    """Run a cell, and return the locator of its output."""
    page.evaluate(
        """(index) => {
          jupyterapp.shell.currentWidget.content.activeCellIndex = index;
          return jupyterapp.commands.execute("notebook:run-cell");
        }""",
        index,
    )
    return page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea-output")


def run_playground_cell(page, index):
    return run_cell(page, index).frame_locator("iframe")


@pytest.mark.slow
def test_playgrounds_in_jupyterlab_update_gradients_and_values_independently(open_notebook):
    page = open_notebook(
        "sliders", FORMULA_CELL, FUNCTION_CELL, "first.values, second.values", "first"
    )
    first, second = run_playground_cell(page, 0), run_playground_cell(page, 1)
    assert_gradients(first, 3, 2)
    assert_gradients(second, 10)  # the derivative of 5 w^2
    get_slider(first, "a").fill("-4")
    get_slider(second, "w").fill("2")
    assert_gradients(first, 3, -4)
    assert_gradients(second, 20)
    assert_text(run_cell(page, 2), "({'a': -4.0, 'b': 3.0}, {'w': 2.0})")

    new_view = run_playground_cell(page, 3)
    assert_gradients(new_view, 3, -4)


@pytest.mark.slow
def test_playground_in_jupyterlab_keeps_keys_from_notebook_and_reports_stopped_kernel(
    open_notebook,
):
    page = open_notebook("keys", FORMULA_CELL)
    frame = run_playground_cell(page, 0)
    frame.get_by_label("Formula").click()
    page.keyboard.press("End")
    page.keyboard.type(" + x")
    assert_gradients(frame, 3, 2, 1)
    get_slider(frame, "a").focus()
    # In the notebook's command mode, these keys insert a cell, or convert it to Markdown.
    for key in ("a", "b", "b", "m", "End"):
        page.keyboard.press(key)
    assert_gradients(frame, 3, 5, 1)
    assert page.locator(".jp-Cell").count() == page.locator(".jp-CodeCell").count() == 1

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    get_slider(frame, "a").fill("1")
    assert_text(page.locator(".jp-OutputArea").get_by_role("status"), re.compile("run this cell"))
