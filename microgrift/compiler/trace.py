"""Tracing: recording the ops of a function and of its backward pass."""

import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ..engine import (
    OpCall,
    Operand,
    Tracer,
    Value,
    compute_gradients,
    create_seed_gradient,
    enable_grad,
    find_variable_names,
    get_base_and_index,
    get_data,
    indexing,
    inference_mode,
    is_created_before,
    sort_topologically,
    trace_ops,
)
from ..utils import Data, DefaultName, get_caller_frame


class ForwardPass(NamedTuple):
    """One recorded run of a function."""

    placeholders: list[Value]  # the arguments
    calls: dict[Value, OpCall]  # by result, in execution order
    output: Value
    start_marker: Value  # created just before the run
    frames: list[FrameType]  # the user's frames, whose variable names are used in the source


class Trace(NamedTuple):
    """The ops of a function's forward and backward passes."""

    placeholders: list[Value]
    variables: list[Value]  # the leaves created outside the function, read again on each call
    forward_calls: dict[Value, OpCall]
    backward_calls: dict[Value, OpCall]
    output: Value
    gradients: dict[Value, Value | Data]  # plain data for a gradient that is constant
    names: dict[Value, str]


class _Tracer(Tracer):
    """A tape that refuses operations whose outcome in Python depends on a Value's data."""

    def record_call(self, result: Value, call: OpCall) -> None:
        if call.op is indexing.index and any(
            isinstance(key, Value) and key.dtype == bool for key in call.arguments[1:]
        ):
            raise ValueError(
                "cannot compile: the shape of x[mask] depends on values; use where(mask, x, 0)"
            )
        self.calls[result] = call

    def record_data_access(self, accessor: str) -> None:
        raise ValueError(
            f"cannot compile: {accessor} accesses a Value's data in Python, which a trace cannot "
            "record; use ops such as where(), maximum() and detach(), or pass data as an argument"
        )

    def record_side_effect(self, layer: object, description: str) -> None:
        raise ValueError(
            f"cannot compile: in training mode, {layer} {description} on each call, which a trace "
            "cannot repeat; call eval() on that layer, or train without compile"
        )


class _ForwardTracer(_Tracer):
    """Also collects the user's frames. The backward pass skips this costly walk of the stack."""

    def __init__(self) -> None:
        super().__init__()
        self.frames: dict[CodeType, FrameType] = {}

    def record_call(self, result: Value, call: OpCall) -> None:
        super().record_call(result, call)
        frame = get_caller_frame()
        self.frames[frame.f_code] = frame


def record_forward_pass(function: Callable[..., object], placeholders: list[Value]) -> ForwardPass:
    """Call `function` on `placeholders`, and record its ops.

    Raises
    ------
    TypeError
        If `function` does not return a Value.
    ValueError
        If it accesses a Value's data, or computes a shape that depends on data.
    """
    start_marker = Value(0.0)
    with enable_grad(), trace_ops(tracer := _ForwardTracer()):
        output = function(*placeholders)
    if not isinstance(output, Value):
        raise TypeError(f"compile needs f to return a Value, but got {type(output).__name__}")
    return ForwardPass(placeholders, tracer.calls, output, start_marker, [*tracer.frames.values()])


def build_trace(function: Callable[..., object], forward_pass: ForwardPass) -> Trace:
    """Record the backward pass of `forward_pass`, which is a run of `function`.

    Raises
    ------
    ValueError
        If the output has several elements, or a VJP rule accesses a Value's data.
    """
    placeholders, calls, output, start_marker, frames = forward_pass
    used = [output, *(argument for call in calls.values() for argument in call.arguments)]
    external = {
        x: None for x in used if isinstance(x, Value) and is_created_before(x, start_marker)
    }
    arguments = set(placeholders)
    variables = [x for x in external if x not in arguments]

    seed_gradient = create_seed_gradient(output, check_finite=False)
    with inference_mode(), trace_ops(tracer := _Tracer()):
        gradients = compute_gradients(
            sort_topologically([output]), seed_gradient, create_graph=True
        )

    # Precedence: the user's label, then the user's variable name, then the library's label.
    variable_names = dict(zip(placeholders, inspect.signature(function).parameters))
    for frame in frames:
        variable_names = find_variable_names(frame) | variable_names
    names = {output: "loss"}
    for value in (*calls, *variables, *placeholders):
        if value in variable_names and (not value.label or isinstance(value.label, DefaultName)):
            names[value] = variable_names[value]
        elif value.label:
            names[value] = value.label
    return Trace(placeholders, variables, calls, tracer.calls, output, gradients, names)


def require_repeatable(first: ForwardPass, second: ForwardPass) -> None:
    """Require two runs to record the same ops, on the same leaves and equal constants.

    Raises
    ------
    ValueError
        If the runs differ, or use a differentiable result that was computed outside them.
    """
    first_results = dict(zip(second.calls, first.calls))
    is_deterministic = len(first.calls) == len(second.calls)
    for a, b in zip(first.calls.values(), second.calls.values()):
        is_deterministic &= a.op.name == b.op.name and _are_equal(a.options, b.options)

    for old, new, old_data, new_data in _pair_operands(first, second):
        if not (isinstance(old, Value) and isinstance(new, Value)):
            is_deterministic &= _are_equal(old_data, new_data)
        elif new in first_results:
            is_deterministic &= first_results[new] is old
        elif new in first.calls:  # a result of the first run is an input of the second
            is_deterministic = False
        elif new.op is not None:
            raise ValueError(
                f"cannot compile: f uses a result of {new.op} that was computed outside it, and "
                "would not be recomputed from the weights; compute it inside f, or detach() it"
            )
        elif is_created_before(new, second.start_marker):
            # Each run may create its own view of a variable.
            is_deterministic &= _get_location(old) == _get_location(new)
        else:
            is_deterministic &= _are_equal(old_data, new_data)
    if not is_deterministic:
        raise ValueError(
            "cannot compile: two runs of f on the same arguments recorded different ops or "
            "constants; pass the values that change as arguments"
        )


def _pair_operands(
    first: ForwardPass, second: ForwardPass
) -> Iterator[tuple[Operand, Operand, Data, Data]]:
    """Yield the corresponding outputs and arguments of two runs, followed by their data."""
    yield first.output, second.output, get_data(first.output), get_data(second.output)
    for a, b in zip(first.calls.values(), second.calls.values()):
        yield from zip(a.arguments, b.arguments, a.operands, b.operands)


def _get_location(leaf: Value) -> tuple[int, tuple[int, ...]]:
    base, key = get_base_and_index(leaf)
    return id(base), key


def _are_equal(a: Any, b: Any) -> bool:
    """Compare operands or options recursively, with nan equal to nan."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is dict:
        return _are_equal(list(a.items()), list(b.items()))
    if type(a) in (list, tuple):
        return len(a) == len(b) and all(map(_are_equal, a, b))
    if type(a) is np.ndarray:
        return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    return bool(a == b or (a != a and b != b))
