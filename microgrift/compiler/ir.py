"""The intermediate representation (IR): a trace, lowered to primitive ops and simplified."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..engine import (
    Op,
    OpCall,
    Operand,
    Options,
    Tensor,
    ValidationOp,
    Value,
    array_ops,
    decompose_op,
    get_data,
    ops,
)
from ..functions import to_value
from ..utils import Data, get_dtype, get_shape
from .trace import Trace
from .update import TracedUpdate

_VALUE_PRESERVING_OPS = (array_ops.detach, array_ops.astype, array_ops.reshape, array_ops.broadcast)


class Instruction(NamedTuple):
    """An op applied to inputs, earlier results and constants."""

    op: Op
    arguments: list[Tensor]
    operands: Sequence[Data]  # the arguments' data in the traced run, for their shapes and dtypes
    options: Options


class IR:
    """A straight-line program in static single assignment form.

    A Value identifies each input and each instruction's result, and gives its shape and dtype.
    An operand that is not a Value is a constant.

    Parameters
    ----------
    trace
        The recorded ops.

    Attributes
    ----------
    instructions
        The primitive call that computes each result, in execution order.
    forward_results, backward_results
        The results that belong to each pass.
    trainable_leaves
        The variables that receive a gradient.
    inputs, outputs
        The placeholders and variables; and the result, followed by the leaves' gradients.
    use_counts
        The number of uses of each live result. A result that is absent is dead code.
    """

    def __init__(self, trace: Trace) -> None:
        self.placeholders, self.variables = trace.placeholders, trace.variables
        self.names = trace.names
        self.instructions: dict[Value, Instruction] = {}
        self.inputs = self.placeholders + self.variables
        self._replacements: dict[Value, Tensor] = {x: x for x in self.inputs}
        self._cse_cache: dict[Hashable, Value] = {}

        self._lower_calls(trace.forward_calls)
        self.forward_results = list(self.instructions)
        self._lower_calls(trace.backward_calls)
        self.backward_results = list(self.instructions)[len(self.forward_results) :]

        self.output = self.resolve_operand(trace.output)
        self.gradients = {x: self.resolve_operand(g) for x, g in trace.gradients.items()}
        self.trainable_leaves = [leaf for leaf in self.variables if leaf in self.gradients]
        self.outputs = [self.output, *(self.gradients[leaf] for leaf in self.trainable_leaves)]
        self.use_counts = self._count_uses(self.outputs)

    def append_update(self, update: TracedUpdate) -> None:
        """Add the inputs, ops and outputs of an optimizer step."""
        self.inputs += update.inputs
        self._replacements |= {x: x for x in update.inputs}
        self._lower_calls(update.calls)
        self.outputs += map(self.resolve_operand, update.outputs)
        self.use_counts = self._count_uses(self.outputs)

    def resolve_operand(self, traced: Tensor) -> Tensor:
        """Return the input, result or constant that replaces the operand `traced` in the IR."""
        if isinstance(traced, Value) and traced in self._replacements:
            return self._replacements[traced]
        return get_data(traced)

    def _lower_calls(self, calls: dict[Value, OpCall]) -> None:
        for result, (op, arguments, operands, options) in calls.items():
            lowered = list(map(self._lower_operand, arguments, operands))
            instruction = Instruction(op, lowered, operands, options)
            self._replacements[result] = self._add_instruction(result, instruction)

    def _lower_operand(self, argument: Operand, data: Data) -> Tensor:
        operand = self._replacements.get(argument) if isinstance(argument, Value) else None
        if not isinstance(operand, Value):
            return data
        if get_data(operand) is data:  # the common case, which needs no comparison of dtypes
            return operand
        if operand.requires_grad or (dtype := get_dtype(data)) == operand.dtype:
            return operand
        # The engine promoted this integer operand to floating point, so the IR needs a cast.
        cast = Instruction(array_ops.astype, [operand], [get_data(operand)], {"dtype": dtype.type})
        return self._add_instruction(Value(data, requires_grad=False), cast)

    def _add_instruction(self, result: Value, call: Instruction) -> Tensor:
        """Add `call` after constant folding and common-subexpression elimination (CSE)."""
        op, arguments, _, options = call
        if not op.is_opaque or isinstance(op, ValidationOp):  # a user's op may be impure
            if not any(isinstance(x, Value) for x in arguments):
                return get_data(result)
            if (operand := _simplify_identity(result, call)) is not None:
                return operand
            key = (op, *map(_get_cse_key, arguments), *map(_get_cse_key, options.values()))
            if key in self._cse_cache:
                return self._replacements[self._cse_cache[key]]
            self._cse_cache[key] = result
        if op.decomposable:
            output, calls = decompose_op(op, list(map(to_value, arguments)), options)
            self._lower_calls(calls)
            return self.resolve_operand(output)
        self.instructions[result], self._replacements[result] = call, result
        return result

    def _count_uses(self, outputs: list[Tensor]) -> dict[Value, int]:
        """Count the uses of each result that an output or a check depends on."""
        use_counts = {x: 2 for x in outputs if isinstance(x, Value)}  # 2 prevents inlining
        for result, call in reversed(self.instructions.items()):
            if result in use_counts or isinstance(call.op, ValidationOp):
                use_counts.setdefault(result, 0)
                for argument in call.arguments:
                    if isinstance(argument, Value):
                        use_counts[argument] = use_counts.get(argument, 0) + 1
        return use_counts


def _simplify_identity(result: Value, call: Instruction) -> Tensor | None:
    """Return the operand that `call` leaves unchanged, as `1 * x` does, or else None."""
    op, arguments = call.op, call.arguments
    has_unit_rhs = op in (ops.multiply, ops.divide, ops.power) and _is_constant_one(arguments[1])
    if has_unit_rhs or op in _VALUE_PRESERVING_OPS:
        operand = arguments[0]
    elif op is ops.multiply and _is_constant_one(arguments[0]):
        operand = arguments[1]
    else:
        return None
    has_same_type = get_shape(operand) == result.shape and get_dtype(operand) == result.dtype
    return operand if has_same_type else None


def _is_constant_one(x: Tensor) -> bool:
    return not isinstance(x, Value) and bool(x == 1.0 if type(x) is float else np.all(x == 1))


def _get_cse_key(x: object) -> Hashable:
    """Return a key that is equal only for interchangeable operands or options."""
    if type(x) is tuple:
        return tuple(map(_get_cse_key, x))
    return repr(x) if x is None or type(x) in (int, float, bool, str, slice) else id(x)
