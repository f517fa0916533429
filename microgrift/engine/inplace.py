"""In-place updates of leaves: `p -= x`, `p[i] = x` and views. Importing this module installs them.

Under `no_grad`, these modify a parameter, as in PyTorch. A parameter is a leaf that requires a
gradient or is frozen. For any other Value, or outside `no_grad`, `v -= x` means `v = v - x`, which
leaves the original unchanged. That raises an error if the statement is meant as an update.
"""

from collections.abc import Callable

from ..utils import to_data
from . import ops
from .grad_mode import get_thread_state, thread_states
from .graph import get_data, sort_topologically
from .indexing import UserKey, index, parse_key, substitute_index_arrays
from .op import Operand
from .parameter import Parameter, View, is_parameter
from .storage import get_gradient
from .tracing import trace_op_call
from .value import Value

_ARITHMETIC_OPS = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.power, ops.negative)


def can_update(value: Value) -> bool:
    """Return whether an in-place operation on `value` modifies it in the current grad mode."""
    if not thread_states or not get_thread_state().inplace_enabled:
        return False
    return type(value) is View or is_parameter(value)


def is_discarded_update(value: Value, other: Operand, result: Value) -> bool:
    """Return whether `value -= other` is meant as an update, which rebinding would discard."""
    if value.op is not None:  # as in `for p in w: p -= lr * p.grad`, where `p` is `w[i]`
        is_update_context = value.op is index or not result._requires_grad
        return is_update_context and getattr(value, "_is_grad_read", False)
    if not (value._requires_grad and result._requires_grad):
        return False
    has_gradient = get_gradient(value) is not None
    if not isinstance(other, Value) or not other._requires_grad:  # as in `p -= lr * p.grad`
        return isinstance(value, Parameter | View) or has_gradient
    if not (has_gradient and value._is_grad_read):
        return False
    # In `p -= lr * (p.grad + decay * p)`, `other` depends on `p` through `_ARITHMETIC_OPS` only.
    # That excludes `h = bias; h += w * x`, and the residual connection `h = h0; h += tanh(h)`.
    nodes = sort_topologically([other])
    return value in set(nodes) and all(node.op in _ARITHMETIC_OPS for node in nodes if node.op)


def make_inplace_method(symbol: str, name: str) -> Callable[[Value, Operand], Value]:
    """Return the method for an augmented assignment such as `-=`."""
    apply_operator: Callable[[Value, Operand], Value] = getattr(Value, f"__{name}__")

    def apply_inplace(self: Value, other: Operand) -> Value:
        result = apply_operator(self, other)
        if not isinstance(result, Value):  # NotImplemented
            return result
        if can_update(self):
            self.data = result._raw_data
            return self
        if is_discarded_update(self, other, result):
            raise TypeError(
                f"`p {symbol}= ...` would create a new Value and update nothing; to update a leaf, "
                f"do this to the leaf itself under no_grad(), or write `p.data {symbol}= ...`; "
                f"to create a new Value, write `q = p {symbol} ...`"
            )
        return result

    return apply_inplace


def get_item(self: Value, user_key: UserKey) -> Value:
    """Implement `v[key]`. Basic indexing returns a view if `v` is frozen or `can_update(v)`."""
    key, index_arrays = parse_key(user_key)
    is_frozen = self.op is None and self._is_frozen  # its elements need no node in the graph
    if not (is_frozen or (thread_states and can_update(self))) or index_arrays or not self.shape:
        return self._apply_op(index, (self, *index_arrays), {"key": key})
    view = View(self, key, is_detached=True)
    if get_thread_state().tracer:
        trace_op_call(view, index, (self,), (get_data(self),), {"key": key})
    return view


def set_item(self: Value, user_key: UserKey, new_data: Operand) -> None:
    """Implement `v[key] = new_data`."""
    if not can_update(self) or not self.shape:
        raise TypeError(
            "cannot assign to elements of this Value; build a new one with where, stack or "
            "concatenate, or update a leaf under no_grad() or with v.data[key] = ..."
        )
    key, index_arrays = parse_key(user_key)
    elements = get_data(new_data) if isinstance(new_data, Value) else to_data(new_data)
    self.data[substitute_index_arrays(key, list(map(get_data, index_arrays)))] = elements
    self._is_grad_read = False


_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "**": "pow", "@": "matmul"}

for _symbol, _name in _OPERATORS.items():
    setattr(Value, f"__i{_name}__", make_inplace_method(_symbol, _name))
for _name, _method in (("__getitem__", get_item), ("__setitem__", set_item)):
    setattr(Value, _name, _method)
