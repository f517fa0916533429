"""Calling forward functions and VJP rules, with the same behavior for scalars and arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np
from numpy import ndarray

from ..utils import (
    FLOAT_DTYPES,
    Data,
    freeze_array,
    get_dtype,
    get_shape,
    ignore_float_errors,
    to_data,
    to_float,
)
from . import array_ops, ops
from .grad_mode import get_thread_state, thread_states
from .indexing import SparseGradient, index
from .op import Op, Operand, Options, Rule, Tensor

if TYPE_CHECKING:
    from .value import Value

# These give integers for integer operands, so that their results can be used as indices.
_INTEGER_PRESERVING_OPS = {
    *(ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.matmul),
    *(ops.maximum, ops.minimum, ops.clip, ops.where),
}
_EXPONENTIATING_OPS = {array_ops.softmax, array_ops.log_softmax, array_ops.logsumexp}

# Before the forward function


def is_numeric(x: object) -> TypeGuard[Operand]:
    """Return whether `x` is a number, a sequence or an array-like object."""
    return isinstance(x, int | float | list | tuple) or hasattr(x, "__array__")


def prepare_operands(op: Op, inputs: Sequence[Value], operands: list[Data]) -> None:
    """Convert integer `operands` to floats in place, and reject an accidental broadcast."""
    axis_count, has_integers = 0, False
    for operand in operands:
        if type(operand) is ndarray:
            axis_count += operand.ndim
            has_integers = has_integers or operand.dtype not in FLOAT_DTYPES
        elif type(operand) is not float:
            has_integers = True
    if has_integers and op is not index:
        promote_operands(op, operands)
    if axis_count > 2 and op.elementwise:  # shapes (n, 1) and (n,) have three axes in total
        reject_column_broadcast(op, inputs, operands)


def promote_operands(op: Op, operands: list[Data]) -> None:
    """Convert integers and bools to floats wherever NumPy's promotion gives the wrong dtype."""
    float_operands = []
    other_kinds = {}  # by operand index; a dtype's kind is "b" (bool), "i" or "u" (integer)
    for i, operand in enumerate(operands):
        if op.variadic or (i < len(op.rules) and op.rules[i]):  # not an index or a `where` mask
            if (kind := get_dtype(operand).kind) == "f":
                float_operands.append(operand)
            else:
                other_kinds[i] = kind
    if not other_kinds:
        return
    if float_operands:  # an integer array would widen float32, and an unsigned one wraps at `b - 1`
        promoted_kinds = "biu" if op is ops.power else "iu"  # NumPy 2.0 squares a mask into int8
    elif op in _INTEGER_PRESERVING_OPS:  # in NumPy, True + True is True
        promoted_kinds = "b" if set(other_kinds.values()) == {"b"} else ""
    else:  # in NumPy, the exp of a uint8 is a float16
        promoted_kinds = "biu" if op.elementwise or op in _EXPONENTIATING_OPS else ""
    for i, kind in other_kinds.items():
        if kind in promoted_kinds:
            operand = operands[i]
            if type(operand) is ndarray:
                operands[i] = freeze_array(operand.astype(np.result_type(*float_operands, 0.0)))
            else:
                operands[i] = float(operand)


def reject_column_broadcast(op: Op, inputs: Sequence[Value], operands: list[Data]) -> None:
    """Raise if predictions and targets have shapes (n,) and (n, 1), which broadcast to (n, n)."""
    shapes = [get_shape(operand) for operand in operands]
    for flat, shape in zip(inputs, shapes):
        if len(shape) == 1 and (n := shape[0]) > 1 and (n, 1) in shapes:
            columns = (column for column, other in zip(inputs, shapes) if other == (n, 1))
            if any(_is_prediction_and_target(flat, column) for column in columns):
                raise ValueError(
                    f"{op} on shapes ({n}, 1) and ({n},) is ambiguous: for {n} results, flatten "
                    f"the column with column.reshape(-1); to broadcast to ({n}, {n}), write "
                    "row[None, :]"
                )


def _is_prediction_and_target(flat: Value, column: Value) -> bool:
    if (flat.op and _is_data(column)) or (column.op and _is_data(flat)):
        return True
    if flat._is_model_output == column._is_model_output:
        return False  # as in the pairwise differences `scores[:, None] - scores`
    # A model's column may scale a vector of parameters, or one that is computed from them.
    is_learned = flat.op is not None or flat._is_declared_parameter or flat._origin is not None
    return flat._is_model_output or not is_learned


def _is_data(value: Value) -> bool:
    return not (value._requires_grad or value._is_frozen)


def mark_model_output(output: Value) -> None:
    """Record that `output` is a model's predictions, if its shape is (), (n,) or (n, 1)."""
    shape = getattr(output._raw_data, "shape", ())
    if shape[1:] in ((), (1,)) and not output._is_declared_parameter:
        output._is_model_output = True


def propagates_model_output(op: Op) -> bool:
    """Return whether `op` maps each prediction to one output element, as `sigmoid` does."""
    return op.elementwise or op.rearranges


def has_differentiable_input(op: Op, needs_input_grad: Sequence[bool]) -> bool:
    """Return whether gradients are enabled, and an input that requires one has a VJP rule."""
    if True not in needs_input_grad or (thread_states and not get_thread_state().grad_enabled):
        return False
    rules = op.rules
    if op.variadic or (len(rules) == len(needs_input_grad) and rules[needs_input_grad.index(True)]):
        return True
    if True in needs_input_grad[len(rules) :]:
        raise TypeError(
            f"{op} has no rule for operand {needs_input_grad.index(True, len(rules)) + 1}, which "
            "requires a gradient; give Op one rule per operand, or None if it has no derivative"
        )
    return any(rule for rule, needs_grad in zip(rules, needs_input_grad) if needs_grad)


# The forward function


def run_forward(op: Op, operands: Sequence[Data], options: Options, requires_grad: bool) -> Data:
    """Return the output of `op` as read-only data, which is floating-point if `requires_grad`."""
    try:
        try:
            output = ignore_float_errors().run(op.forward, *operands, **options)
            needs_numpy_floats = type(output) is complex
        except (ZeroDivisionError, OverflowError):
            needs_numpy_floats = True
        if needs_numpy_floats:
            forward = partial(op.forward, **options)
            output = ignore_float_errors().run(call_with_numpy_floats, forward, operands)
        if type(output) is np.float64:
            return float(output)
        if type(output) is not ndarray or not output.ndim or output.dtype not in FLOAT_DTYPES:
            output = to_float(to_data(output)) if requires_grad else to_data(output)
    except (ValueError, IndexError, TypeError) as error:
        raise add_error_context(error, str(op), operands) from error
    if type(output) is ndarray:
        if op.is_opaque and output.base is not None and output.flags.writeable:
            output = output.copy()  # it is a view of memory that the user may write to
        output.setflags(False)  # write=False
    return output  # type: ignore[no-any-return]


def call_with_numpy_floats(function: Callable[..., Any], arguments: Sequence[Tensor]) -> Any:
    """Call `function` with `np.float64` arguments, which give inf or nan where floats raise."""
    return function(*(np.float64(x) if type(x) is float else x for x in arguments))


def add_error_context(error: Exception, context: str, operands: Sequence[Tensor]) -> Exception:
    """Return an error of the same type whose message names `context` and the operands' shapes."""
    error_types = (np.linalg.LinAlgError, ValueError, IndexError)
    error_type = next((cls for cls in error_types if isinstance(error, cls)), TypeError)
    shapes = [str(shape) for shape in dict.fromkeys(map(get_shape, operands))][:4]
    noun = "shapes" if len(shapes) > 1 else "shape"
    return error_type(f"{context} on {noun} {' and '.join(shapes)}: {error}")


class Origin(NamedTuple):
    """The op that computed a leaf from differentiable Values, as `detach` and `>` do.

    It holds no node or array, so it keeps no graph alive. A worksheet uses it to tell such a leaf,
    whose data is part of the answer, from given data.
    """

    op: Op
    input_sequence_numbers: list[int]
    scalar_operands: list[Data | None]
    options: Options


UNSPECIFIED_ORIGIN = Origin(array_ops.detach, [-1], [None], {})  # no node has that number


def find_origin(
    op: Op, inputs: Sequence[Value], operands: Sequence[Data], options: Options
) -> Origin | None:
    """Return the origin of an output that requires no gradient, or None if it is just data."""
    for input_node in inputs:
        if input_node._requires_grad or input_node._origin:
            if thread_states:  # the details would slow down inference
                return UNSPECIFIED_ORIGIN
            scalars = [None if type(operand) is ndarray else operand for operand in operands]
            return Origin(op, [node._sequence_number for node in inputs], scalars, options)
    return None


# The VJP rules


def bind_rules(
    op: Op, needs_input_grad: Sequence[bool], arguments: tuple[Tensor, ...], options: Options
) -> tuple[Sequence[Rule | None], tuple[Tensor, ...]]:
    """Return one rule per operand that takes no options, and the arguments to call it with."""
    if not op.variadic:
        return [partial(rule, **options) if rule else None for rule in op.rules], arguments
    # A variadic op's one rule computes all contributions, so each bound rule only returns one.
    rule = op.rules[0]
    contributions = rule(*arguments, **options) if rule and True in needs_input_grad else []
    return [lambda result=contribution: result for contribution in contributions], ()


def to_dense(gradient: Tensor | SparseGradient) -> Tensor:
    """Return `gradient` as dense and read-only, because rules pass it on without copying it."""
    if isinstance(gradient, SparseGradient):
        gradient = gradient.to_dense()
    if type(gradient) is ndarray:
        gradient.setflags(False)  # write=False
    return gradient
