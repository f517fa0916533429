"""Generating the NumPy function that a program executes, optimized for speed."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...engine import (
    Op,
    ValidationOp,
    Value,
    accumulate_gradients,
    array_ops,
    get_data,
    indexing,
    is_row_gather,
    kernels,
    ops,
    run_forward,
)
from ...utils import Data, get_dtype, get_ndim, get_shape
from ..ir import IR, Instruction
from .numpy_source import FUNCTION_NAME, CodeGenerator, parenthesize_expression

# Takes the arguments' and variables' data, adds to the leaves' gradients and returns the result.
# If an op raises, or the result or a gradient is not finite, it changes nothing and returns None.
Executable = Callable[[tuple[Data, ...]], float | None]

_MAX_CONCATENATED_SIZE = 4096  # elements; up to this size, a copy costs less than a NumPy call
_MAX_INLINE_TERMS = 100  # a longer chain of additions can exceed Python's nesting limit
_RETAINED_SIZES = range(2000, 4_000_000)  # elements; a larger array is always mapped anew
_KERNEL_IDS = set(map(id, vars(kernels).values()))


class OptimizedCodeGenerator(CodeGenerator):
    """Generates an `Executable`: the ops of `CodeGenerator` in their fastest form, with checks.

    Parameters
    ----------
    ir
        The program to translate.
    """

    emits_checks = True

    def __init__(self, ir: IR) -> None:
        self._namespace: dict[str, Any] = {"np": np, "math": math}
        super().__init__(ir)

    def load_executable(self, retained_buffers: dict[str, Data]) -> Executable:
        """Return the function. It keeps large arrays in `retained_buffers` until its next call."""
        namespace: dict[str, Any] = self._namespace | dict(self.constants.values())
        namespace["_retained_buffers"] = retained_buffers
        for name, result in self.opaque_calls.items():
            namespace[name] = wrap_op_call(self.ir.instructions[result], result)
        exec(self.function_source, namespace)
        executable: Executable = namespace.pop(FUNCTION_NAME)  # avoids a reference cycle
        return executable

    def _bind_object(self, target: object) -> str:
        """Return a global name for `target`. A user's label never starts with an underscore."""
        self._namespace[name := f"_object_{id(target)}"] = target
        return name

    def _emit_interface(self, body: list[str], outputs: list[str]) -> tuple[list[str], list[str]]:
        ir = self.ir
        gradients = dict(zip(ir.trainable_leaves, outputs[1:]))
        updates = [f"({self._bind_object(leaf)}, {name})," for leaf, name in gradients.items()]
        result = outputs[0]
        if type(get_data(ir.output)) is not float:
            result = f"{parenthesize_expression(result)}.item()"
        terms = ["_result", *_emit_finiteness_terms(gradients)]
        total = " + ".join(terms)
        if len(terms) > _MAX_INLINE_TERMS:
            total = f"{self._bind_object(sum)}(({', '.join(terms)}))"
        operands = ", ".join(self.expressions[x] for x in ir.placeholders + ir.variables)
        body = [
            f"[{operands}] = _operands",
            *body,
            f"_result = {result}",
            f"_is_finite = math.isfinite({total})",
        ]
        return ["_operands"], [
            "try:",
            *(f"    {statement}" for statement in body),
            f"except {self._bind_object(Exception)}:",
            "    return None",
            "if _is_finite:",
            f"    {self._bind_object(accumulate_gradients)}(({' '.join(updates)}))",
            "    return _result",
        ]

    def _emit_assignment(self, name: str, result: Value, code: str) -> str:
        # If a call freed all its arrays at once, the allocator would return their memory to the
        # operating system, and the page faults of the next call could triple its time.
        if result.size in _RETAINED_SIZES:
            name = f"_retained_buffers[{name!r}] = {name}"
        return super()._emit_assignment(name, result, code)

    def _emit_callee(self, numpy_name: str, op: Op) -> str:
        is_kernel = id(op.forward) in _KERNEL_IDS and not op.variadic
        is_ufunc = isinstance(op.forward, np.ufunc)  # binding it saves an attribute lookup
        return self._bind_object(op.forward) if is_kernel or is_ufunc else numpy_name

    def _emit_numpy_expression(self, result: Value, call: Instruction, arguments: list[str]) -> str:
        op, x = call.op, call.operands[0]
        is_float = get_dtype(x).kind == "f"
        if op is ops.power and arguments[1] == "2.0" and arguments[0].isidentifier() and is_float:
            return f"{arguments[0]} * {arguments[0]}"
        if op is ops.power and arguments[1] in ("3.0", "4.0"):  # the kernel multiplies
            return f"{self._bind_object(op.forward)}({arguments[0]}, {arguments[1]})"
        if (
            op is indexing.index
            and get_ndim(x)
            and is_row_gather(call.options["key"], call.operands[1:])
        ):
            return f"{parenthesize_expression(arguments[0])}.take({arguments[1]}, 0)"
        if op in (ops.sum, array_ops.mean) and not call.options["keepdims"]:
            reduces_rows = (get_ndim(x), call.options["axis"]) in ((1, None), (2, 0))
            if reduces_rows and is_float and get_shape(x)[0] <= kernels.MAX_DOT_SUM_SIZE:
                ones = np.ones(get_shape(x)[0], get_dtype(x))  # the kernel, inlined
                total = f"{self._emit_operand(ones)}.dot({arguments[0]})"
                return total if op is ops.sum else f"{total} / {len(ones)}"
        if op.is_binary_operator and op is not ops.power and result.shape:
            # Convert a float constant to an array once; NumPy would convert it on each call.
            for index, argument in enumerate(call.arguments):
                dtype = get_dtype(call.operands[1 - index])
                if type(argument) is float and dtype.kind == "f":
                    arguments[index] = self._emit_operand(np.array(argument, dtype))
        return super()._emit_numpy_expression(result, call, arguments)


def _emit_finiteness_terms(gradients: dict[Value, str]) -> Iterator[str]:
    """Emit scalar expressions, of which one is non-finite if any gradient element is."""
    small_buffers = []
    for leaf, name in gradients.items():
        if not leaf.shape:
            yield name
        elif leaf.size <= _MAX_CONCATENATED_SIZE and leaf.dtype == float:
            small_buffers.append(f"{name}.tobytes(),")
        else:
            yield f"np.vdot({name}, {name})"
    if small_buffers:
        yield f"(_joined := np.frombuffer(b''.join(({' '.join(small_buffers)})))).dot(_joined)"


def wrap_op_call(call: Instruction, result: Value) -> Callable[..., Data]:
    """Return the op of `call` as a function of its operands alone."""
    op, options = call.op, call.options
    expected_shape, is_float = result.shape, result.dtype.kind == "f"
    if isinstance(op, ValidationOp):
        return partial(op.forward, **options)

    def call_op(*operands: Data) -> Data:
        # Pass views: the output is made read-only, and it may be one of the caller's arrays.
        views = [x.view() if isinstance(x, np.ndarray) else x for x in operands]
        output = run_forward(op, views, options, is_float)
        if get_shape(output) != expected_shape:  # the program falls back to eager execution
            raise ValueError(f"{op} returned shape {get_shape(output)}, expected {expected_shape}")
        return output

    return call_op
