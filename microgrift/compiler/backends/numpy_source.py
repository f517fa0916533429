"""Generating a readable NumPy function from the IR."""

import keyword
import math
import re
import textwrap
from collections.abc import Iterator

import numpy as np

from ...engine import Key, Op, Tensor, ValidationOp, Value, array_ops, get_data, indexing, ops
from ...functions import diagonal, flip
from ...utils import Array, NameGenerator, get_ndim
from ..ir import IR, Instruction

FUNCTION_NAME = "forward_and_backward"
_RESERVED_NAMES = (
    *(FUNCTION_NAME, "np", "math", "float", "max", "slice", "Ellipsis"),
    *keyword.kwlist,
)
_MAX_INLINE_LENGTH = 50  # characters; a longer expression is assigned to a variable
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)|\[[^][]*\]")
_ALIASING_OPS = {
    *(array_ops.reshape, array_ops.transpose, array_ops.astype),
    *(indexing.index, flip, diagonal),
}
_MATH_FUNCTION_NAMES = {id(function): name for name, function in vars(math).items()}


class CodeGenerator:
    """Generates a function from placeholders and variables to the result and the gradients.

    Parameters
    ----------
    ir
        The program to translate.
    """

    emits_checks = False  # checks, such as a loss's label validation, have no NumPy equivalent

    def __init__(self, ir: IR) -> None:
        self.ir, self.namer = ir, NameGenerator(_RESERVED_NAMES)
        self.expressions: dict[Value, str] = {}  # a variable name, or an inlined expression
        self.preferred_names: dict[Value, str] = {}
        self.constants: dict[int, tuple[str, Array]] = {}  # name and array, by id
        self.opaque_calls: dict[str, Value] = {}  # results of users' ops and checks, by callee
        self.function_source = self._emit_function()

    def generate_module(self) -> str:
        """Return the source of the function, preceded by its imports and constants."""
        constants = "".join(
            f"{name} = {_format_literal(array)}\n" for name, array in self.constants.values()
        )
        imports = "import math\n" if "math." in self.function_source else ""
        if "np." in constants + self.function_source:
            imports += "import numpy as np\n"
        if self.opaque_calls:
            imports += f"# Requires these user-defined ops: {', '.join(self.opaque_calls)}\n"
        return "\n".join(filter(None, [imports, constants, self.function_source]))

    def _emit_function(self) -> str:
        ir = self.ir
        for traced, name in ir.names.items():
            if isinstance(value := ir.resolve_operand(traced), Value):
                self.preferred_names[value] = _sanitize_identifier(str(name))
        for value in ir.placeholders + ir.variables:
            self._allocate_name(value, "value")
        body = ["# forward", *self._emit_statements(ir.forward_results, "v"), ""]

        for traced, gradient in ir.gradients.items():
            value = ir.resolve_operand(traced)
            name = self.expressions.get(value, "") if isinstance(value, Value) else ""
            if name.isidentifier() and isinstance(gradient, Value):
                self.preferred_names[gradient] = f"grad_{name}"
        body += ["# backward", *self._emit_statements(ir.backward_results, "t")]

        outputs = [self._emit_operand(ir.output)]
        for leaf in ir.trainable_leaves:
            name, code = f"grad_{self.expressions[leaf]}", self._emit_operand(ir.gradients[leaf])
            if leaf.shape and self._may_alias_argument(ir.gradients[leaf]):
                code = f"{parenthesize_expression(code)}.copy()"  # the caller may overwrite it
            if code != name:
                name = self.namer.reserve_name(name)
                body.append(f"{name} = {code}")
            outputs.append(name)
        parameters, body = self._emit_interface(body, outputs)
        header = f"def {FUNCTION_NAME}({', '.join(parameters)}):\n"
        return header + textwrap.indent("\n".join(body), "    ") + "\n"

    def _emit_interface(self, body: list[str], outputs: list[str]) -> tuple[list[str], list[str]]:
        """Return the parameter names, and `body` with its prologue and epilogue."""
        parameters = [self.expressions[x] for x in self.ir.placeholders + self.ir.variables]
        trailing_comma = "" if self.ir.trainable_leaves else ","
        return parameters, [*body, f"return {', '.join(outputs)}{trailing_comma}"]

    def _allocate_name(self, value: Value, prefix: str) -> str:
        preferred = self.preferred_names.get(value)
        name = (
            self.namer.reserve_name(preferred)
            if preferred
            else self.namer.generate_numbered_name(prefix)
        )
        self.expressions[value] = name
        return name

    def _may_alias_argument(self, operand: Tensor) -> bool:
        while isinstance(operand, Value) and operand in self.ir.instructions:
            call = self.ir.instructions[operand]
            if call.op not in _ALIASING_OPS:
                return False
            operand = call.arguments[0]
        return any(operand is placeholder for placeholder in self.ir.placeholders)

    def _emit_statements(self, results: list[Value], prefix: str) -> Iterator[str]:
        for result in results:
            call, use_count = self.ir.instructions[result], self.ir.use_counts.get(result)
            is_check = isinstance(call.op, ValidationOp)
            if use_count is None or (is_check and not self.emits_checks):
                continue
            arguments = list(map(self._emit_operand, call.arguments))
            if call.op in (indexing.scatter_add, indexing.scatter):
                name = self._allocate_name(result, prefix)
                yield from self._emit_scatter_add(name, result, call, arguments)
                continue
            code = self._emit_expression(result, call, arguments)
            needs_name = use_count > 1 or self.preferred_names.get(result) or call.op.is_opaque
            if is_check:
                yield code
            elif needs_name or len(code) > _MAX_INLINE_LENGTH:
                yield self._emit_assignment(self._allocate_name(result, prefix), result, code)
            else:
                self.expressions[result] = code

    def _emit_assignment(self, name: str, result: Value, code: str) -> str:
        return f"{name} = {code}"

    def _emit_scatter_add(
        self, name: str, result: Value, call: Instruction, arguments: list[str]
    ) -> Iterator[str]:
        """Emit the statements that add gradient contributions into an array of zeros."""
        if call.op is indexing.scatter_add:
            keys, index_arrays = call.options["keys"], tuple[str, ...]()
        else:
            keys, index_arrays = [call.options["key"]], tuple(arguments[1:])
        yield f"{name} = np.zeros({result.shape}, np.{result.dtype})"
        for key, contribution in zip(keys, arguments):
            subscript = self._emit_subscript(key, index_arrays)
            if index_arrays or any(isinstance(k, np.ndarray) for k in key):  # indices may repeat
                yield f"np.add.at({name}, np.s_[{subscript}], {contribution})"
            else:
                yield f"{name}[{subscript}] += {contribution}"
        if not result.shape:
            yield f"{name} = {_emit_scalar_cast(name, result)}"

    def _emit_subscript(self, key: Key, index_arrays: tuple[str, ...]) -> str:
        named_key = tuple(self._emit_operand(k) if isinstance(k, np.ndarray) else k for k in key)
        return indexing.format_key(named_key, index_arrays)

    def _emit_expression(self, result: Value, call: Instruction, arguments: list[str]) -> str:
        is_scalar = {type(get_data(result)), *map(type, call.operands)} <= {float, bool}
        if is_scalar and (code := _emit_scalar_expression(call, arguments)):
            return code
        code = self._emit_numpy_expression(result, call, arguments)
        return code if result.shape or result.dtype.kind != "f" else _emit_scalar_cast(code, result)

    def _emit_numpy_expression(self, result: Value, call: Instruction, arguments: list[str]) -> str:
        op, _, operands, options = call
        receiver, is_array = parenthesize_expression(arguments[0]), get_ndim(operands[0]) > 0
        if op is ops.matmul and max(map(get_ndim, operands)) <= 2:
            return f"{receiver}.dot({arguments[1]})"  # faster than @ on small matrices
        if code := _emit_operator(op, arguments):
            return code
        if op is indexing.index:
            array = receiver if is_array else f"np.asarray({arguments[0]})"
            return f"{array}[{self._emit_subscript(options['key'], tuple(arguments[1:]))}]"
        if op is array_ops.transpose and is_array and options["axes"] is None:
            return f"{receiver}.T"
        if op is array_ops.reshape and is_array:
            return f"{receiver}.reshape({options['shape']})"
        if not op.numpy_name:
            name = self.namer.reserve_name(_sanitize_identifier(op.name) or "op")
            self.opaque_calls[name] = result
            return f"{name}({', '.join(arguments)})"
        if op.variadic:
            arguments = [f"[{', '.join(arguments)}]"]
            if result.dtype == np.float32:  # a Python float operand would promote it to float64
                options = {**options, "dtype": np.float32}
        for key, option in options.items():
            if key == "shape":  # positional, because NumPy 2.0 names this parameter `newshape`
                arguments.append(self._emit_operand(option))
            elif option is not None and (key, option) != ("keepdims", False):
                arguments.append(f"{key}={self._emit_operand(option)}")
        return f"{self._emit_callee(f'np.{op.numpy_name}', op)}({', '.join(arguments)})"

    def _emit_callee(self, numpy_name: str, op: Op) -> str:
        return numpy_name

    def _emit_operand(self, operand: object) -> str:
        if isinstance(operand, Value):
            return self.expressions[operand]
        if not isinstance(operand, np.ndarray):
            return _format_literal(operand)
        if id(operand) not in self.constants:
            self.constants[id(operand)] = self.namer.generate_numbered_name("constant"), operand
        return self.constants[id(operand)][0]


def parenthesize_expression(code: str) -> str:
    """Return `code`, in parentheses unless it is already a primary expression."""
    if code.isidentifier():
        return code
    top_level = code  # the code without its bracketed subexpressions
    while " " in top_level and (match := _INNERMOST_BRACKETS.search(top_level)):
        top_level = top_level.replace(match[0], "")
    return f"({code})" if " " in top_level or code.startswith("-") else code


def _format_literal(x: object) -> str:
    """Return an expression that evaluates to the constant `x`."""
    if isinstance(x, type):
        return f"np.{np.dtype(x)}"
    if not isinstance(x, np.ndarray):
        return re.sub(r"\b(inf|nan)\b", r"np.\1", repr(x))
    dtype = "" if x.dtype == float else f", np.{x.dtype}"
    if not x.size or np.all(x == x.flat[0]):
        return f"np.full({x.shape}, {_format_literal(x.item(0) if x.size else 0.0)}{dtype})"
    if x.dtype == int and x.ndim == 1 and np.array_equal(x, np.arange(len(x)) * x[1]):
        return f"np.arange({len(x)})" + ("" if x[1] == 1 else f" * {x[1]}")
    if x.ndim == 2 and len(x) == len(x.T) and np.array_equal(x, np.eye(len(x))):
        return f"np.eye({len(x)}, dtype=np.{x.dtype})"
    return f"np.array({_format_literal(x.tolist())}{dtype})"


def _emit_scalar_expression(call: Instruction, arguments: list[str]) -> str | None:
    """Emit an op on Python floats without NumPy, which is slow on them, or return None."""
    op, last_argument = call.op, call.arguments[-1]
    # For a fractional exponent, ** can return a complex number, where math.pow raises.
    is_integer_power = op is ops.power and type(last_argument) is float and last_argument % 1 == 0
    if (name := _MATH_FUNCTION_NAMES.get(id(op.scalar))) and not is_integer_power:
        return f"math.{name}({', '.join(arguments)})"
    if op is ops.maximum and type(last_argument) is float:
        x, bound = arguments
        return f"{bound} if {x} <= {bound} else {x}" if x.isidentifier() else f"max({x}, {bound})"
    return _emit_operator(op, arguments)


def _emit_operator(op: Op, arguments: list[str]) -> str | None:
    if op is ops.negative:
        return f"-{parenthesize_expression(arguments[0])}"
    if op.is_binary_operator:
        return f" {op.symbol} ".join(map(parenthesize_expression, arguments))
    return None


def _emit_scalar_cast(code: str, result: Value) -> str:
    """Cast to the engine's scalar type: np.float64 would promote a float32 array, unlike float."""
    return f"np.float32({code})" if result.dtype == np.float32 else f"float({code})"


def _sanitize_identifier(label: str) -> str:
    """Convert a label to an identifier. No other text of the user's enters the generated code."""
    name = "_".join(re.findall("[A-Za-z0-9]+", label))[:40]
    return f"v{name}" if name[:1].isdigit() else name
