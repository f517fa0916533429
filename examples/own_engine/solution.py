"""A scalar autograd engine in microgrift's design: a table of ops, and one backward pass."""

import itertools
import math
import operator


class Op:
    """An operation: a name, a forward function, and one VJP rule per operand."""

    def __init__(self, name, forward, *rules):
        self.name, self.forward, self.rules = name, forward, rules

    def __call__(self, *inputs):
        """Apply the op to Values or numbers, and return a Value that records the call."""
        operands = [x.data if isinstance(x, Value) else x for x in inputs]
        return Value(self.forward(*operands), self, inputs, operands)


# A VJP (vector-Jacobian product) rule takes the upstream gradient `g`, the op's output `out`, and
# the operands. It returns the contribution to one operand's gradient: `g` times the local
# derivative of `out` with respect to that operand.

add = Op("+", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
multiply = Op("*", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
negative = Op("neg", operator.neg, lambda g, out, x: -g)
subtract = Op("-", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
divide = Op("/", operator.truediv, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b)
power = Op(
    "**",
    math.pow,
    lambda g, out, a, b: g * b * a ** (b - 1) if b != 0 else 0.0,
    lambda g, out, a, b: g * out * math.log(a) if a != 0 else 0.0,
)
relu = Op("relu", lambda x: max(x, 0.0), lambda g, out, x: g if x > 0 else 0.0)
tanh = Op("tanh", math.tanh, lambda g, out, x: g * (1 - out * out))

# An output is created after its inputs, so sorting by sequence number gives a topological order.
sequence_counter = itertools.count()


def collect_nodes(root):
    """Return the set of `root` and every Value that it depends on."""
    visited, pending = set(), [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Value) and node not in visited:
            visited.add(node)
            pending.extend(node.inputs)
    return visited


def make_binary_methods(op):
    """Return an operator's method, as for `v - 2`, and its reflected method, as for `2 - v`."""
    return (lambda self, other: op(self, other)), (lambda self, other: op(other, self))


class Value:
    """A scalar node of the graph, which records the op, inputs and operands that produced it."""

    def __init__(self, data, op=None, inputs=(), operands=()):
        self.data, self.grad, self.sequence_number = data, 0.0, next(sequence_counter)
        self.op, self.inputs, self.operands = op, inputs, operands

    def backward(self):
        """Add the gradient of this Value to the `.grad` of every leaf that it depends on."""
        nodes = [node for node in collect_nodes(self) if node.op is not None]
        for node in nodes:
            node.grad = 0.0  # only leaves accumulate gradients across backward passes
        self.grad = 1.0
        # A node's gradient must be complete before it is propagated to the node's inputs.
        for node in sorted(nodes, key=lambda node: node.sequence_number, reverse=True):
            for input_node, rule in zip(node.inputs, node.op.rules):
                if isinstance(input_node, Value):  # a constant needs no gradient
                    input_node.grad += rule(node.grad, node.data, *node.operands)

    __add__, __radd__ = make_binary_methods(add)
    __sub__, __rsub__ = make_binary_methods(subtract)
    __mul__, __rmul__ = make_binary_methods(multiply)
    __truediv__, __rtruediv__ = make_binary_methods(divide)
    __pow__, __rpow__ = make_binary_methods(power)

    def __neg__(self):
        return negative(self)

    def relu(self):
        return relu(self)

    def tanh(self):
        return tanh(self)
