"""The checker of "Write your own engine" accepts correct engines and diagnoses faulty ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import microgrift
from examples.own_engine.checker import check

ROOT = Path(__file__).parents[1]
ASSIGNMENT_DIRECTORY = ROOT / "examples" / "own_engine"
SOLUTION = (ASSIGNMENT_DIRECTORY / "solution.py").read_text()
SKELETON = (ASSIGNMENT_DIRECTORY / "skeleton.py").read_text()
CLOSURE_ENGINE = """
def to_value(x):
    return x if isinstance(x, Value) else Value(x)

class Value:
    def __init__(self, data, inputs=(), propagate=lambda g: None):
        self.data, self.grad, self.inputs, self.propagate = data, 0.0, inputs, propagate

    def __add__(a, b):
        b = to_value(b)
        def propagate(g):
            a.grad += g
            b.grad += g
        return Value(a.data + b.data, (a, b), propagate)

    def __mul__(a, b):
        b = to_value(b)
        def propagate(g):
            a.grad += b.data * g
            b.grad += a.data * g
        return Value(a.data * b.data, (a, b), propagate)

    def __pow__(a, n):
        def propagate(g):
            a.grad += n * a.data ** (n - 1) * g
        return Value(a.data**n, (a,), propagate)

    def relu(a):
        def propagate(g):
            a.grad += (a.data > 0) * g
        return Value(max(a.data, 0), (a,), propagate)

    def __neg__(a): return a * -1
    def __sub__(a, b): return a + -b
    def __truediv__(a, b): return a * b**-1
    def __radd__(a, b): return a + b
    def __rmul__(a, b): return a * b
    def __rsub__(a, b): return to_value(b) - a
    def __rtruediv__(a, b): return to_value(b) / a

    def postorder(self, visited):
        if self not in visited:
            for input_node in self.inputs:
                input_node.postorder(visited)
            visited.append(self)
        return visited

    def preorder(self):
        return [self] + [node for child in self.inputs for node in child.preorder()]

    def backward(self):
        self.grad = 1.0
        for node in self.postorder([])[::-1]:
            node.propagate(node.grad)
"""

# A phrase that identifies each diagnosis.
OVERWRITE, ORDER, SEED, UNKNOWN = "Use +=, not =", "exactly once", "not seeded", "on paper"
LOCAL, UPSTREAM, RAISED = "local derivative of", "omits the upstream", "Your code raised"
MISSING, FORWARD, NO_GRADIENT = "so it needs", "forward pass", "No gradient flowed"
DIAGNOSES = [
    OVERWRITE,
    ORDER,
    SEED,
    UNKNOWN,
    LOCAL,
    UPSTREAM,
    RAISED,
    MISSING,
    FORWARD,
    NO_GRADIENT,
]

MUTATIONS = [  # (engine source, correct code, faulty code, diagnosis, expected text in the report)
    (
        SOLUTION,
        "input_node.grad +=",
        "input_node.grad =",
        OVERWRITE,
        "your a.grad is 2.9, and should be 3.9",
    ),
    (SOLUTION, "reverse=True", "reverse=False", ORDER, "h = a + b; y = h * c"),
    (SOLUTION, "b: g * a)", "b: g * b)", LOCAL, "`*` with respect to b"),
    (SOLUTION, "-g * out / b", "g * out / b", LOCAL, "`/` with respect to b"),
    (SOLUTION, "1 - out * out", "1 - x * x", LOCAL, "`tanh` with respect to a"),
    (SOLUTION, "g if x > 0 else 0.0", "g", LOCAL, "`relu` with respect to a"),
    (SOLUTION, "b: g * b,", "b: b,", UPSTREAM, "`*` to a.grad"),
    (SOLUTION, "b: -g)", "b: -1)", UPSTREAM, "`-` to b.grad"),
    (SOLUTION, "__add__, __radd__", "__add__, _", MISSING, "__radd__"),
    (SOLUTION, "__truediv__, __rtruediv__", "__truediv__, _", MISSING, "__rtruediv__"),
    (SOLUTION, "op(other, self)", "op(self, other)", FORWARD, "y = 2 - a"),
    (SOLUTION, "self.grad = 1.0", "pass", SEED, "your a.grad is 0, and should be 1"),
    (SOLUTION, "1 - out * out", "1 - t * t", RAISED, "NameError"),
    (SOLUTION, "input_node.grad +=", "contribution =", NO_GRADIENT, "y = a + b"),
    (SOLUTION, "input_node.grad +=", "input_node.grad -=", UNKNOWN, "y = a + b"),
    (SOLUTION, "x: -g)", "x: -g * g)", UNKNOWN, "h = -a"),
    (CLOSURE_ENGINE, "a.grad += g", "a.grad = g", OVERWRITE, "`+`"),
    (CLOSURE_ENGINE, "b.grad += a.data", "b.grad = a.data", OVERWRITE, "`*`"),
    (CLOSURE_ENGINE, "a.grad += n", "a.grad = n", OVERWRITE, "`**`"),
    (CLOSURE_ENGINE, "a.grad += (a", "a.grad = (a", OVERWRITE, "`relu`"),
    (CLOSURE_ENGINE, "[::-1]", "", ORDER, "FAILED   chain rule"),
    (CLOSURE_ENGINE, "if self not in visited", "if True", ORDER, "FAILED   order"),
    (CLOSURE_ENGINE, "self.postorder([])[::-1]", "self.preorder()", ORDER, "FAILED   order"),
    (CLOSURE_ENGINE, "self.postorder([])[::-1]", "dict.fromkeys(self.preorder())", ORDER, "h * b"),
    (CLOSURE_ENGINE, "+= b.data * g", "+= a.data * g", LOCAL, "`*` with respect to a"),
    (CLOSURE_ENGINE, "(n - 1)", "n", LOCAL, "`**` with respect to a"),
    (CLOSURE_ENGINE, "(n - 1) * g", "(n - 1)", UPSTREAM, "`**` to a.grad"),
    (CLOSURE_ENGINE, "b.grad += g", "b.grad += 1", UPSTREAM, "`+` to b.grad"),
    (CLOSURE_ENGINE, "__rmul__", "rmul", MISSING, "__rmul__"),
    (CLOSURE_ENGINE, "self.grad = 1.0", "pass", SEED, "y = a"),
    (CLOSURE_ENGINE, "max(a.data, 0)", "max(a, 0)", RAISED, "TypeError"),
    (CLOSURE_ENGINE, "0), (a,), propagate)", "0), (a,))", NO_GRADIENT, "`relu`"),
    (CLOSURE_ENGINE, "0), (a,), propagate)", "0), (), propagate)", UNKNOWN, "y = h.relu()"),
]
GAP_SOLUTIONS = [  # in the order of the gap numbers
    "self.forward(*operands)",
    "1.0",
    "sorted(nodes, key=lambda node: -node.sequence_number)",
    "input_node.grad += rule(node.grad, node.data, *node.operands)",
    "g * b",
    "g * a",
    "-g",
    "-g",
    "g * b * a ** (b - 1)",
    "-g * a / b**2",
    "g * (x > 0)",
    "op(other, self)",
    "g * (1 - out**2)",
]


def load_value_class(source):
    namespace = {}
    exec(source, namespace)
    return namespace["Value"]


@pytest.mark.parametrize(
    "cls", [load_value_class(SOLUTION), load_value_class(CLOSURE_ENGINE), microgrift.Value]
)
def test_checker_accepts_correct_engine(cls, capsys):
    assert check(cls)
    assert ("skipped  tanh" in capsys.readouterr().out) != hasattr(cls, "tanh")


@pytest.mark.parametrize(
    ("source", "correct_code", "faulty_code", "diagnosis", "detail"),
    MUTATIONS,
    ids=[mutation[2] for mutation in MUTATIONS],
)
def test_checker_reports_only_the_matching_diagnosis(
    source, correct_code, faulty_code, diagnosis, detail, capsys
):
    assert source.count(correct_code) == 1
    assert not check(load_value_class(source.replace(correct_code, faulty_code)))
    report = capsys.readouterr().out
    assert [phrase for phrase in DIAGNOSES if phrase in report] == [diagnosis]
    assert detail in report


def test_skeleton_gaps_are_reached_in_order_and_pass_when_filled(capsys):
    source = SKELETON
    for number, gap_solution in enumerate(GAP_SOLUTIONS, 1):
        assert not check(load_value_class(source))
        assert f"not filled yet.\ngap {number}:" in capsys.readouterr().out
        source = re.sub(rf'gap\({number}, "[^"]*"\)', gap_solution, source)
    assert check(load_value_class(source))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filename", "exit_code", "expected_text"),
    [("solution.py", 0, "passed   together"), ("skeleton.py", 1, "gap 1:")],
)
def test_checker_command_reports_result_and_exit_code(filename, exit_code, expected_text):
    command = [sys.executable, "checker.py", filename]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    process = subprocess.run(
        command, cwd=ASSIGNMENT_DIRECTORY, env=environment, capture_output=True, text=True
    )
    assert process.returncode == exit_code
    assert expected_text in process.stdout
