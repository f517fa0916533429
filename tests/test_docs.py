"""The code in the docs runs, and prints what the docs say that it prints."""

import re
import shlex

import pytest

from docs.make_pictures import PAGES, ROOT, run
from microgrift.cli import main
from microgrift.explanation import PlaygroundSession
from tests.helpers.dependencies import import_optional

FAST_PAGE_NAMES = {"README.md", "1-neuron.md", "compile.md", "how-it-works.md", "networks.md"}


def create_test_case(page):
    marks = () if page.name in FAST_PAGE_NAMES else pytest.mark.slow
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


def check_playground_arguments(formula, values, port, open_browser):
    """Replace the server, which blocks, by the session's validation of `formula` and `values`."""
    PlaygroundSession(formula, values)


@pytest.mark.parametrize("page", list(map(create_test_case, PAGES)))
def test_page_examples_print_the_documented_output(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    if ">>> import torch" in text:
        import_optional("torch")
    if re.search(r'^>>> .*backend="llvm"', text, re.M):
        import_optional("llvmlite")
    monkeypatch.chdir(tmp_path)
    assert run(page) == 0
    monkeypatch.setattr("microgrift.cli.command.run_playground", check_playground_arguments)
    for command in re.findall(r"^\$ microgrift (.*)", text, re.M):
        assert main(shlex.split(command)) == 0


@pytest.mark.slow
def test_notebook_runs_in_a_jupyter_kernel(tmp_path):
    client_class = import_optional("nbclient").NotebookClient
    notebook = import_optional("nbformat").read(ROOT / "examples" / "tour.ipynb", as_version=4)
    client_class(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert {"image/svg+xml", "text/html", "image/png"} <= {
        mime_type for output in outputs for mime_type in output.get("data", {})
    }
    assert "∂L/∂x = 10, the sum over 2 paths" in str(outputs)
