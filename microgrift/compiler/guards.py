"""Guards: the conditions on Python state under which a trace is valid."""

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..engine import Value, get_data
from ..utils import Array, Data
from .ir import IR

GuardFunction = Callable[[Sequence[object]], tuple[Data, ...] | None]

TRUTHY = object()  # the expected value of a guard whose expression is a condition

_SCALAR_TYPES = (int, float, str, np.number)
_MAX_COPIED_BYTES = 4096  # a larger array is compared through its buffer, without a copy
_READ_ERRORS = (LookupError, AttributeError, ValueError)  # a key, attribute or cell was deleted


class Guard(NamedTuple):
    """The condition that `expression` evaluates to `expected`.

    Attributes
    ----------
    expression
        Python source, in which `{0}`, `{1}` and so on refer to the operands.
    operands
        The objects that the expression reads.
    expected
        Compared by value if it is a number or a string, and otherwise by identity.
    """

    expression: str
    operands: tuple[object, ...]
    expected: object = TRUTHY

    def is_satisfied(self) -> bool:
        """Evaluate this guard alone. Compiled calls use `compile_guards`, which is faster."""
        try:
            actual = _compile_expression(self.expression, len(self.operands))(*self.operands)
        except _READ_ERRORS:
            return False
        return bool(actual) if self.expected is TRUTHY else _is_same_value(actual, self.expected)


def create_elements_guard(collection: Collection[object]) -> Guard:
    """Return a guard that `collection` yields the same objects in the same order."""
    return Guard("{0}({1}, {2})", (_has_same_elements, collection, tuple(collection)))


def create_array_guards(array: Array) -> list[Guard]:
    """Return guards on the shape, dtype and content of `array`."""
    guards = [
        Guard("{0}.shape == {1}", (array, array.shape)),
        Guard("{0}.dtype == {1}", (array, array.dtype)),
    ]
    contiguous = array.T if array.flags.f_contiguous else array
    is_numeric_buffer = contiguous.flags.c_contiguous and array.dtype.kind in "biuf"
    if array.nbytes > _MAX_COPIED_BYTES and is_numeric_buffer:
        return [*guards, Guard("{1}.startswith({0})", (contiguous, contiguous.tobytes()))]
    return [*guards, Guard("{0}.tobytes() == {1}", (array, array.tobytes()))]


def compile_guards(guards: Iterable[Guard], ir: IR, leaves: Iterable[Value]) -> GuardFunction:
    """Generate one straight-line function that checks all guards.

    Parameters
    ----------
    guards
        Conditions on Python state.
    ir
        The traced program. The type, shape and dtype of its arguments are guarded.
    leaves
        The Values whose type, shape, dtype and `requires_grad` are guarded.

    Returns
    -------
    callable
        A function that takes the tuple of arguments. It returns the data of the arguments followed
        by that of the variables, or None if a guard fails.
    """
    namespace: dict[str, Any] = {
        "get_data": get_data,
        "is_same_value": _is_same_value,
        "read_errors": _READ_ERRORS,
    }

    def bind_object(target: object) -> str:
        namespace[name := f"object_{id(target)}"] = target
        return name

    def emit_type_conditions(name: str, source: str, example: Data) -> list[str]:
        conditions = [f"type({name} := {source}) is {bind_object(type(example))}"]
        if isinstance(example, np.ndarray):
            dtype = bind_object(example.dtype)
            conditions.append(f"{name}.shape == {example.shape}")
            conditions.append(f"{name}.dtype is {dtype} or {name}.dtype == {dtype}")
        return conditions

    conditions = [f"len(arguments) == {len(ir.placeholders)}"]
    data_names: dict[Value, str] = {}
    for index, placeholder in enumerate(ir.placeholders):
        name = data_names[placeholder] = f"data_{index}"
        conditions += emit_type_conditions(name, f"arguments[{index}]", get_data(placeholder))

    for expression, operands, expected in guards:
        actual, name = expression.format(*map(bind_object, operands)), bind_object(expected)
        if expected is TRUTHY:
            conditions.append(actual)
        elif isinstance(expected, _SCALAR_TYPES):
            conditions.append(f"{actual} is {name} or is_same_value({actual}, {name})")
        else:
            conditions.append(f"{actual} is {name}")

    for index, leaf in enumerate(dict.fromkeys(leaves), start=len(ir.placeholders)):
        name, data_names[leaf] = bind_object(leaf), f"data_{index}"
        conditions.append(f"{'' if leaf.requires_grad else 'not '}{name}.requires_grad")
        conditions += emit_type_conditions(data_names[leaf], f"get_data({name})", get_data(leaf))

    returned = "".join(
        f"{data_names.get(x) or f'get_data({bind_object(x)})'}, "
        for x in ir.placeholders + ir.variables
    )
    source = [
        "def check_guards(arguments):",
        "    try:",
        *(f"        if not ({condition}): return None" for condition in conditions),
        f"        return ({returned})",
        "    except read_errors:",
        "        return None",
    ]
    exec("\n".join(source), namespace)
    check_guards: GuardFunction = namespace.pop("check_guards")  # avoids a reference cycle
    return check_guards


@lru_cache(maxsize=1024)
def _compile_expression(expression: str, operand_count: int) -> Callable[..., object]:
    names = [f"operand_{index}" for index in range(operand_count)]
    function: Callable[..., object] = eval(f"lambda {','.join(names)}: {expression.format(*names)}")
    return function


def _is_same_value(actual: object, expected: object) -> bool:
    if actual is expected:
        return True
    if type(actual) is not type(expected) or not isinstance(expected, _SCALAR_TYPES):
        return False
    return bool(actual == expected) and (bool(expected) or str(actual) == str(expected))  # -0.0


def _has_same_elements(collection: Collection[object], expected: tuple[object, ...]) -> bool:
    return len(collection) == len(expected) and all(map(operator.is_, collection, expected))
