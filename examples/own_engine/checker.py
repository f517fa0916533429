"""Compare an engine with microgrift, and diagnose its first error: python checker.py skeleton.py

The engine can be any class with micrograd's interface, because the checker reads only `.data` and
`.grad`. Each stage assumes that the earlier stages passed, so a mismatch can be attributed to one
cause.
"""

import math
import re
import runpy
import sys
import traceback
from numbers import Real

import microgrift

TEST_POINTS = [{"a": 1.3, "b": -0.7, "c": 2.9}, {"a": -0.6, "b": 1.9, "c": 0.4}]
REFLECTED_METHODS = {"+": "__radd__", "*": "__rmul__", "-": "__rsub__", "/": "__rtruediv__"}
# These stages are skipped if the class lacks the method.
OPTIONAL_STAGE_METHODS = {"exp": "exp", "tanh": "tanh", "reflected **": "__rpow__"}
SHARED_NODE_EXPRESSIONS = ["h * c + h * b", "h + h * c * c", "h * c * c + h"]


class StageError(Exception):
    """A stage failed. The message is the diagnosis that the student reads."""


def find_identifiers(code):
    return re.findall(r"\w+", code)


def is_close(actual, expected):
    return isinstance(actual, Real) and math.isclose(actual, expected, rel_tol=1e-6, abs_tol=1e-9)


def evaluate_code(cls, code, point, attribute="grad"):
    """Run `code`, which assigns `y`, and return `attribute` ("data" or "grad") of each variable."""
    try:
        variables = {name: cls(x) for name, x in point.items() if name in find_identifiers(code)}
        exec(code, {}, variables)
        if attribute == "grad":
            variables["y"].backward()
        return {name: getattr(value, attribute) for name, value in variables.items()}
    except NotImplementedError as error:
        raise StageError(f"`{code}` reached a gap that is not filled yet.\n{error}") from error
    except Exception as error:
        location = traceback.format_tb(error.__traceback__)[-1].rstrip()
        raise StageError(f"Your code raised {error!r} on `{code}`.\n{location}") from error


def compare_engines(cls, code, diagnose=None, attribute="grad"):
    """Raise StageError at the first result of `code` on which `cls` and microgrift disagree.

    `diagnose(name, actual, expected, point)` returns the cause of a mismatch in the variable
    `name`, or None if the results do not identify one.
    """
    if attribute == "grad":
        compare_engines(cls, code, lambda *_: "The forward pass is incorrect.", "data")
    for point in TEST_POINTS:
        actual = evaluate_code(cls, code, point, attribute)
        expected = evaluate_code(microgrift.Value, code, point, attribute)
        inputs = {name: x for name, x in point.items() if name in expected}
        for name in inputs if attribute == "grad" else ["y"]:
            result = actual[name]
            if not is_close(result, expected[name]):
                cause = diagnose(name, actual, expected, point) if diagnose else None
                point_text = ", ".join(f"{key} = {x}" for key, x in inputs.items())
                result_text = f"{result:.7g}" if isinstance(result, float) else repr(result)
                raise StageError(
                    f"`{code}` at {point_text}: your {name}.{attribute} is {result_text}, "
                    f"and should be {expected[name]:.7g}.\n"
                    f"{cause or 'Compute it on paper, and compare each step.'}"
                )


def diagnose_order(name, actual, expected, point):
    # Every contribution reached h, and an earlier stage verified the VJP rule of h's op.
    if is_close(actual["h"], expected["h"]):
        return (
            "The final h.grad is correct, but h propagated a different gradient to its inputs. "
            "Visit each node exactly once, in reverse topological order: after every node that "
            "uses it."
        )


def check_seed(cls):
    def diagnose_seed(name, actual, expected, point):
        if evaluate_code(cls, "y = a + b", point)["a"] == actual["a"]:
            return "The root's gradient is not seeded: backward() must start by setting it to 1."

    compare_engines(cls, "y = a", diagnose_seed)


def check_local_derivative(cls, op, expression):
    """Check an op at the root, where the upstream gradient is 1."""

    def diagnose_local_derivative(name, actual, expected, point):
        if not any(gradient for key, gradient in actual.items() if key != "y"):
            return f"No gradient flowed through `{op}`: its VJP rule returns 0, or is never called."
        # If both + and * fail, the error may be in the backward pass instead of the VJP rule.
        for control in ("y = a + b", "y = a * b"):
            control_gradient = evaluate_code(cls, control, point)[name]
            if is_close(control_gradient, evaluate_code(microgrift.Value, control, point)[name]):
                return f"The local derivative of `{op}` with respect to {name} is incorrect."

    compare_engines(cls, f"y = {expression}", diagnose_local_derivative)


def check_chain_rule(cls, op, expression):
    """Check an op with an upstream gradient other than 1, and then with each operand used twice."""

    def diagnose_upstream_gradient(name, actual, expected, point):
        if name != "c" and is_close(actual[name], expected[name] / expected["h"]):
            return (
                f"The contribution of `{op}` to {name}.grad omits the upstream gradient. "
                f"The chain rule multiplies the local derivative by h.grad, here {expected['h']}."
            )
        if name != "c" and actual[name] == 0:
            return diagnose_order(name, actual, expected, point)

    def diagnose_accumulation(name, actual, expected, point):
        # The term `+ reused_name` contributes 1 to the gradient.
        if name == reused_name and is_close(actual[name], expected[name] - 1):
            return (
                f"{name}.grad has two contributions, and the one from `{op}` overwrote the other. "
                "Use +=, not =."
            )

    compare_engines(cls, f"h = {expression}; y = h * c", diagnose_upstream_gradient)
    for reused_name in sorted({"a", "b"} & set(find_identifiers(expression))):
        compare_engines(cls, f"h = {expression}; y = h * c + {reused_name}", diagnose_accumulation)


def check_op(cls, op, expression):
    check_local_derivative(cls, op, expression)
    check_chain_rule(cls, op, expression)
    # The backward pass can continue past the op only if the op records its inputs.
    compare_engines(cls, "h = a * c; y = " + re.sub(r"\ba\b", "h", expression))


def check_reflected_operators(cls):
    for op, method in REFLECTED_METHODS.items():
        compare_engines(cls, f"y = a {op} 2")
        if not hasattr(cls, method):
            raise StageError(f"The left operand of `2 {op} a` is an int, so it needs {method}.")
        check_op(cls, method, f"2 {op} a")


STAGES = {
    "forward": lambda cls: [compare_engines(cls, f"y = a {op} b", attribute="data") for op in "+*"],
    "seed": check_seed,
    "one step": lambda cls: [check_local_derivative(cls, op, f"a {op} b") for op in "+*"],
    "chain rule": lambda cls: [check_chain_rule(cls, op, f"a {op} b") for op in "+*"],
    "order": lambda cls: [
        compare_engines(cls, f"h = a * b; y = {expression}", diagnose_order)
        for expression in SHARED_NODE_EXPRESSIONS
    ],
    "neg": lambda cls: check_op(cls, "neg", "-a"),
    "-": lambda cls: check_op(cls, "-", "a - b"),
    "**": lambda cls: [check_op(cls, "**", f"a ** {exponent}") for exponent in (3, -2)],
    "/": lambda cls: check_op(cls, "/", "a / b"),
    "relu": lambda cls: check_op(cls, "relu", "a.relu()"),
    "reflected": check_reflected_operators,
    "reflected **": lambda cls: check_op(cls, "__rpow__", "2 ** a"),
    "exp": lambda cls: check_op(cls, "exp", "a.exp()"),
    "tanh": lambda cls: check_op(cls, "tanh", "a.tanh()"),
    "together": lambda cls: compare_engines(
        cls, "h = a * a + b; y = -(h + h).relu() / c - (h * h) ** 0.5"
    ),
}


def check(cls):
    """Run the stages on `cls` until one fails, print each result, and return whether all passed."""
    for stage_name, run_stage in STAGES.items():
        optional_method = OPTIONAL_STAGE_METHODS.get(stage_name)
        if optional_method and not hasattr(cls, optional_method):
            print(f"skipped  {stage_name}: the class has no {optional_method} method")
            continue
        try:
            run_stage(cls)
        except StageError as error:
            print(f"FAILED   {stage_name}\n\n{error}")
            return False
        print(f"passed   {stage_name}")
    return True


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Pass the file that defines your Value class: python checker.py skeleton.py")
    namespace = runpy.run_path(sys.argv[1])
    if "Value" not in namespace:
        sys.exit(f"{sys.argv[1]} must define a class named Value")
    sys.exit(0 if check(namespace["Value"]) else 1)
