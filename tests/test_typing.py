"""What mypy and pyright infer in a user's program."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import microgrift
from tests.helpers.dependencies import import_optional

pytestmark = pytest.mark.slow

IMPORT_DIRECTORY = Path(microgrift.__file__).parents[1]
PREAMBLE = """\
from typing import assert_type
import numpy as np
import microgrift as mg
from microgrift import Value
X = np.ones((3, 2))
x, w = Value([1.0, 2.0]), Value([3.0, 4.0])
model, neuron, parameter = mg.MLP(2, [3, 1]), mg.Neuron(2), mg.Parameter([1.0, 2.0])
""".splitlines()
VALUE_EXPRESSIONS = [
    *("model(x)", "model(X)", "neuron([1.0, 2.0])", "w[0]", "w[1:, None]", "next(iter(w))"),
    *(
        "w.sum(axis=0)",
        "(w * 2).tanh()",
        "w.T",
        "2 * w",
        "w @ X.T",
    ),
    *("mg.mse(model(X), [1.0, 2.0, 3.0])", "mg.stack([x, w])", "mg.maximum(w, 0)"),
]
VALID_STATEMENTS = [
    *(f"assert_type({expression}, Value)" for expression in VALUE_EXPRESSIONS),
    *("w -= 1", "parameter -= 0.1 * parameter.grad", "w[0] = 1.0", "w.data -= 1"),
    "w.requires_grad = False",
]
INVALID_STATEMENTS = ["mg.Valeu", "w.tahn()", "model(x).bakward()", "model.paramters()", "w + {1}"]
LINES = PREAMBLE + VALID_STATEMENTS + INVALID_STATEMENTS


def run_module(arguments, directory):
    """Run a type checker in `directory`, and return its output."""
    import_optional(arguments[0])
    command = [sys.executable, "-m", *arguments]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)
    assert process.returncode == 1 and process.stdout, process.stderr  # 1 means type errors
    return process.stdout


def run_mypy(directory):
    """Return the line index and message of each error in program.py."""
    (directory / "mypy.ini").write_text(f"[mypy]\nmypy_path = {IMPORT_DIRECTORY}\n")
    options = ["--strict", "--follow-imports=silent", "--output=json"]
    output = run_module(["mypy", *options, "program.py"], directory)
    diagnostics = map(json.loads, output.splitlines())
    return [(d["line"] - 1, d["message"]) for d in diagnostics if d["severity"] == "error"]


def run_pyright(directory):
    """Return the line index and message of each error in program.py."""
    config = {"extraPaths": [str(IMPORT_DIRECTORY)]}
    (directory / "pyrightconfig.json").write_text(json.dumps(config))
    options = ["--outputjson", "--pythonpath", sys.executable]
    output = run_module(["pyright", *options, "program.py"], directory)
    return [
        (d["range"]["start"]["line"], d["message"])
        for d in json.loads(output)["generalDiagnostics"]
        if d["severity"] == "error"
    ]


@pytest.fixture(scope="module", params=[run_mypy, run_pyright], ids=["mypy", "pyright"])
def errors_by_line(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("typing")
    (directory / "program.py").write_text("\n".join(LINES))
    return {LINES[index]: message for index, message in request.param(directory)}


def test_type_checker_accepts_the_preamble(errors_by_line):
    assert {line: errors_by_line[line] for line in PREAMBLE if line in errors_by_line} == {}


@pytest.mark.parametrize("statement", VALID_STATEMENTS)
def test_type_checker_accepts_a_valid_statement(statement, errors_by_line):
    assert errors_by_line.get(statement) is None


@pytest.mark.parametrize("statement", INVALID_STATEMENTS)
def test_type_checker_rejects_an_invalid_statement(statement, errors_by_line):
    assert statement in errors_by_line
