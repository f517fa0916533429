"""Tracing: observing every op call, including those that record nothing in the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from ..utils import Data
from .grad_mode import get_thread_state, inference_mode, override_thread_state
from .op import Op, Operand, Options

if TYPE_CHECKING:
    from .value import Value


class OpCall(NamedTuple):
    """One application of an op."""

    op: Op
    arguments: Sequence[Operand]  # as they were passed: Values or plain data
    operands: Sequence[Data]  # the data that the forward function received
    options: Options


class ValidationOp(Op):
    """An op whose only effect is to raise on invalid data. As an op, it appears in traces."""

    # Whether each element of an integer operand is valid, in operators that machine code has too.
    integer_condition: Callable[..., Any] | None = None


class Tracer:
    """Collects the op calls that run inside `trace_ops`, in order and by output."""

    def __init__(self) -> None:
        self.calls: dict[Value, OpCall] = {}

    def record_call(self, output: Value, call: OpCall) -> None:
        """Handle an op call that has just returned `output`."""
        self.calls[output] = call

    def record_data_access(self, description: str) -> None:
        """Handle Python code that is about to read or write a Value's data directly."""

    def record_side_effect(self, layer: object, description: str) -> None:
        """Handle a `layer` in training mode that is about to change its own state."""


@contextmanager
def trace_ops(tracer: Tracer) -> Iterator[None]:
    """Report every op call in this thread to `tracer`."""
    yield from override_thread_state(get_thread_state()._replace(tracer=tracer))


def trace_op_call(
    output: Value, op: Op, arguments: Sequence[Operand], operands: Sequence[Data], options: Options
) -> None:
    """Report an op call to the current tracer, if there is one."""
    if tracer := get_thread_state().tracer:
        tracer.record_call(output, OpCall(op, arguments, operands, options))


def trace_data_access(description: str) -> None:
    """Report a direct access to a Value's data to the current tracer, if there is one."""
    if tracer := get_thread_state().tracer:
        tracer.record_data_access(description)


def trace_side_effect(layer: object, description: str) -> None:
    """Report a change to the state of `layer` to the current tracer, if there is one."""
    if tracer := get_thread_state().tracer:
        tracer.record_side_effect(layer, description)


def decompose_op(
    op: Op, arguments: Sequence[Value], options: Options
) -> tuple[Value, dict[Value, OpCall]]:
    """Run a decomposable op's forward function on Values. Return its output and the ops it ran."""
    with inference_mode(), trace_ops(tracer := Tracer()):
        return op.forward(*arguments, **options), tracer.calls
