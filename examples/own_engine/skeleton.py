"""Write your own engine: a table of ops, and one backward pass.

Replace each call of `gap` with your own code, in numerical order. After each one, run

    python checker.py skeleton.py
"""

import itertools
import math
import operator


def gap(number, hint):
    raise NotImplementedError(f"gap {number}: {hint}")


class Op:
    """An operation: a name, a forward function, and one VJP rule per operand."""

    def __init__(self, name, forward, *rules):
        self.name, self.forward, self.rules = name, forward, rules

    def __call__(self, *inputs):
        """Apply the op to Values or numbers, and return a Value that records the call."""
        operands = [x.data if isinstance(x, Value) else x for x in inputs]
        return Value(gap(1, "compute the output from the operands"), self, inputs, operands)


# A VJP (vector-Jacobian product) rule takes the upstream gradient `g`, the op's output `out`, and
# the operands. It returns the contribution to one operand's gradient: `g` times the local
# derivative of `out` with respect to that operand.

add = Op("+", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
multiply = Op(
    "*",
    operator.mul,
    lambda g, out, a, b: gap(5, "the VJP of a * b for a; use the op + as an example"),
    lambda g, out, a, b: gap(6, "the VJP of a * b for b"),
)
negative = Op("neg", operator.neg, lambda g, out, x: gap(7, "the VJP of -x"))
subtract = Op(
    "-",
    operator.sub,
    lambda g, out, a, b: g,
    lambda g, out, a, b: gap(8, "the VJP of a - b for b"),
)
divide = Op(
    "/",
    operator.truediv,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: gap(10, "the VJP of a / b for b"),
)
power = Op(
    "**",
    math.pow,
    lambda g, out, a, b: gap(9, "the VJP of a ** b for a") if b != 0 else 0.0,
    lambda g, out, a, b: g * out * math.log(a) if a != 0 else 0.0,
)
relu = Op(
    "relu", lambda x: max(x, 0.0), lambda g, out, x: gap(11, "the VJP depends on the sign of x")
)
tanh = Op("tanh", math.tanh, lambda g, out, x: gap(13, "the VJP of tanh, using `out`"))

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
    return (lambda self, other: op(self, other)), (
        lambda self, other: gap(12, "in 2 - v, `self` is v and `other` is 2")
    )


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
        self.grad = gap(2, "what is the derivative of a Value with respect to itself?")
        # A node's gradient must be complete before it is propagated to the node's inputs.
        for node in gap(3, "sort `nodes` by `sequence_number` so that outputs precede inputs"):
            for input_node, rule in zip(node.inputs, node.op.rules):  # noqa: B007
                if isinstance(input_node, Value):  # a constant needs no gradient
                    gap(4, "call `rule`, and accumulate the result in `input_node.grad`")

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
