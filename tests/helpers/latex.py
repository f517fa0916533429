"""Compiling an exported LaTeX document."""

import subprocess

from tests.helpers.dependencies import find_executable


def compile_latex(path):
    """Assert that pdflatex compiles the file at `path`."""
    command = [find_executable("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", path.name]
    process = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout[-2000:]
