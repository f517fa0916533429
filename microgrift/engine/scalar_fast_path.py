"""Faster operators for Values that hold Python floats. Importing this module installs them.

A float is immutable and has no shape, so it needs none of the snapshots and checks in `apply_op`.
Skipping them makes scalar graphs 2.4 times as fast. Every other case falls back to `apply_op`.
The results are the same, except that `math` and NumPy may round the last bit differently.
"""

from collections.abc import Callable
from functools import update_wrapper

from . import ops
from .grad_mode import thread_states
from .op import Node, Op, Operand
from .value import CONSTANT, NO_OPTIONS, Value, apply_op, apply_operator, create_node

# Shared tuples for `_needs_input_grad`, so that a node allocates none.
_ONLY_INPUT, _BOTH, _LEFT, _RIGHT = (True,), (True, True), (True, False), (False, True)

# Python floats raise these for log(0) or 1/0, where `apply_op` gives inf or nan.
_FLOAT_ERRORS = (ArithmeticError, ValueError)


def make_unary_method(op: Op) -> Callable[[Value], Value]:
    """Return the method for an op with one operand, such as `v.tanh()`."""
    forward = op.scalar

    def apply_unary(self: Value) -> Value:
        x = self._raw_data
        if type(x) is float and self._requires_grad and not thread_states:
            try:
                return create_node(forward(x), op, (self,), (x,), _ONLY_INPUT, NO_OPTIONS)
            except _FLOAT_ERRORS:
                pass
        return apply_op(op, (self,))

    return apply_unary


def make_binary_methods(op: Op) -> tuple[Callable[[Value, Operand], Value], ...]:
    """Return the methods for an operator: one for `v * 2`, and the reflected one for `2 * v`."""
    forward = op.scalar

    def apply_binary(self: Value, other: Operand) -> Value:
        x = self._raw_data
        if type(x) is float and not thread_states:
            y: object
            needs_grad: tuple[bool, bool] | None
            if isinstance(other, Node):
                right: Value = other
                y = right._raw_data
            else:
                right, y = CONSTANT, float(other) if type(other) is int else other
            if self._requires_grad:
                needs_grad = _BOTH if right._requires_grad else _LEFT
            else:
                needs_grad = _RIGHT if right._requires_grad else None
            if type(y) is float and needs_grad:
                try:
                    inputs = (self, right)
                    return create_node(forward(x, y), op, inputs, (x, y), needs_grad, NO_OPTIONS)
                except _FLOAT_ERRORS:
                    pass
        return apply_operator(op, self, other)

    def apply_reflected(self: Value, other: Operand) -> Value:
        x, y = float(other) if type(other) is int else other, self._raw_data
        if type(x) is float and type(y) is float and self._requires_grad and not thread_states:
            try:
                return create_node(forward(x, y), op, (CONSTANT, self), (x, y), _RIGHT, NO_OPTIONS)
            except _FLOAT_ERRORS:
                pass
        return apply_op(op, (other, self))

    return apply_binary, apply_reflected


def install_method(name: str, method: Callable[..., Value]) -> None:
    """Replace a method of `Value`, keeping its signature and docstring."""
    update_wrapper(method, getattr(Value, name))
    method.__module__, method.__qualname__ = "microgrift", f"Value.{name}"  # as pickle looks it up
    setattr(Value, name, method)


_BINARY_OPS = {
    "add": ops.add,
    "sub": ops.subtract,
    "mul": ops.multiply,
    "truediv": ops.divide,
    "pow": ops.power,
}
_UNARY_OPS = {
    "__neg__": ops.negative,
    "__abs__": ops.absolute,
    "abs": ops.absolute,
    "exp": ops.exp,
    "log": ops.log,
    "log1p": ops.log1p,
    "sqrt": ops.sqrt,
    "sin": ops.sin,
    "cos": ops.cos,
    "tanh": ops.tanh,
    "relu": ops.relu,
    "sigmoid": ops.sigmoid,
}

for _name, _op in _BINARY_OPS.items():
    _method, _reflected_method = make_binary_methods(_op)
    install_method(f"__{_name}__", _method)
    install_method(f"__r{_name}__", _reflected_method)
for _name, _op in _UNARY_OPS.items():
    install_method(_name, make_unary_method(_op))
