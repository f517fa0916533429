"""Deriving formulas from VJP rules, by running the rules on Values and tracing their op calls."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...engine import (
    BackwardEdge,
    Op,
    OpCall,
    Tracer,
    Value,
    array_ops,
    compute_gradients,
    decompose_op,
    find_origin_call,
    format_key,
    get_data,
    get_op_call,
    indexing,
    inference_mode,
    kernels,
    ops,
    trace_ops,
)
from ...transforms import Tangent, compute_tangent_terms, propagate_tangents
from ...utils import get_shape
from ..formatting import to_printable
from ..snapshot import GraphSnapshot
from . import algebra
from .algebra import Call, Expression, Product, Symbol
from .notation import MAX_ARGUMENTS, TRANSPOSE_SYMBOL

ELEMENT_COUNT = Symbol("n", is_count=True)

_SIMPLIFIERS: dict[Op, Callable[..., Expression]] = {
    ops.add: algebra.add,
    ops.subtract: algebra.subtract,
    ops.multiply: algebra.multiply,
    ops.divide: algebra.divide,
    ops.power: algebra.exponentiate,
    ops.negative: algebra.negate,
}
_DISPLAYED_OPTIONS = ("axis", "axes", "shape", "slope", "alpha", "decimals")


class NodeFormulas:
    """The forward and backward formulas of one node of a `GraphView`.

    Parameters
    ----------
    snapshot
        The graph, which supplies the names.
    nodes
        The ops that are collapsed into the node, in topological order. The last is the node.
    inputs
        The Values that appear in the formulas as symbols.
    """

    def __init__(self, snapshot: GraphSnapshot, nodes: list[Value], inputs: list[Value]) -> None:
        self.inputs = inputs
        self._snapshot, self._nodes, self._output = snapshot, nodes, nodes[-1]
        self._forward_calls = {node: get_op_call(node) for node in nodes}
        self._backward_calls: dict[Value, OpCall] = {}
        self._bindings: dict[int, Expression] = {}  # by id, because an array is not hashable
        for x in inputs:
            if not snapshot.is_scalar_constant(x):
                data = snapshot.data[x]
                argument = data if x in snapshot.constants else x
                self._bindings[id(argument)] = Symbol(snapshot.names[x], bool(np.ndim(data)))
        used_names = {snapshot.names[x] for x in (self._output, *inputs)}
        self.upstream_name = "g"
        while self.upstream_name in used_names:
            self.upstream_name += "'"
        # An integer divisor in the VJP rule of a built-in reduction, such as mse, is printed as n.
        self._allows_count_symbol = ELEMENT_COUNT.name not in used_names and any(
            not call.op.is_opaque and not call.op.elementwise
            for call in self._forward_calls.values()
        )
        self.element_count: int | None = None
        self.forward = self._build_expression(self._output)

    def derive_backward(self, per_operand: bool) -> dict[int, Expression]:
        """Return, by input index, the local derivative between scalars and otherwise the VJP.

        With `per_operand`, the node is one op, and a repeated operand has a formula for each use.
        """
        output, snapshot = self._output, self._snapshot
        differentiable_inputs = [x for x in self.inputs if x in snapshot.differentiable_nodes]
        upstream = Value(np.ones(output.shape, output.dtype), requires_grad=False)
        edge_log: list[BackwardEdge] = []
        tracer = Tracer()
        try:
            with inference_mode(), trace_ops(tracer):
                gradients = compute_gradients(
                    [*differentiable_inputs, *self._nodes],
                    upstream,
                    differentiable_inputs,
                    create_graph=True,
                    edge_log=edge_log,
                )
        except (TypeError, AttributeError):  # a user-defined rule that does not accept Values
            name = f"{to_printable(get_op_call(output).op.name)}′" if per_operand else "…"
            placeholder = Call(name, tuple(self._bindings.values()))
            return dict.fromkeys(range(len(self.inputs)), placeholder)
        if per_operand:
            contributions = {edge.operand_index: edge.contribution for edge in edge_log}
        else:
            contributions = {i: gradients[x] for i, x in enumerate(self.inputs) if x in gradients}
        self._backward_calls = tracer.calls
        self._bindings[id(output)] = Symbol(snapshot.names[output], bool(output.shape))
        upstream_symbol = Symbol(self.upstream_name, bool(output.shape))
        formulas = {}
        for i, contribution in contributions.items():
            is_scalar_edge = not output.shape and not self.inputs[i].shape
            self._bindings[id(upstream)] = Product(1.0) if is_scalar_edge else upstream_symbol
            formulas[i] = self._build_expression(contribution)
        return formulas

    def derive_tangent(self, input_index: int, name: str, per_operand: bool) -> Expression | None:
        """Return the JVP for one input whose tangent is `name`, or None for a user's op."""
        if any(call.op.is_opaque for call in self._forward_calls.values()):
            return None
        output, x = self._output, self.inputs[input_index]
        tangent = Value(np.ones(x.shape, x.dtype), requires_grad=False)
        seeds = {x: Tangent(tangent)}
        tracer = Tracer()
        try:
            with inference_mode(), trace_ops(tracer):
                if per_operand:
                    term = compute_tangent_terms(output, seeds, create_graph=True)[input_index]
                else:
                    term = propagate_tangents(self._nodes, seeds, create_graph=True)[output]
        except (TypeError, AttributeError):  # a user-defined rule that does not accept Values
            return None
        self._backward_calls = tracer.calls
        self._bindings[id(output)] = Symbol(self._snapshot.names[output], bool(output.shape))
        self._bindings[id(tangent)] = Symbol(name, bool(x.shape))
        self._allows_count_symbol = False
        return self._build_expression(term.data)

    def _build_expression(self, x: object, is_summed_over_rows: bool = False) -> Expression:
        """Return the expression for `x`, which is a Value or plain data."""
        if id(x) in self._bindings:
            return self._bindings[id(x)]
        if not isinstance(x, Value):
            return _create_constant_expression(x)
        is_backward = x in self._backward_calls
        if (call := (self._backward_calls if is_backward else self._forward_calls).get(x)) is None:
            return _create_constant_expression(get_data(x))

        op, arguments, operands, options = call
        sums_rows = op is ops.sum and options["axis"] == 0
        children = [self._build_expression(argument, sums_rows) for argument in arguments]
        is_omissible = is_backward or x is not self._output  # the node's own op is always printed
        if op is array_ops.astype or (
            is_omissible and _is_trivial_reshape(call, x, is_summed_over_rows)
        ):
            return children[0]
        is_transpose = is_backward and op is array_ops.transpose and options["axes"] is None
        if (
            is_transpose
            and isinstance(child := children[0], Call)
            and child.function == TRANSPOSE_SYMBOL
        ):
            return child.arguments[0]  # (Aᵀ)ᵀ is A
        if is_backward and op is ops.divide and self._allows_count_symbol:
            divisor = arguments[1]
            if type(divisor) is int and self.element_count in (None, divisor):
                self.element_count, children[1] = divisor, ELEMENT_COUNT
        if op in _SIMPLIFIERS and self._backward_calls:  # the forward formula is not simplified
            return _SIMPLIFIERS[op](*children)
        if is_backward and op is ops.where and not get_shape(operands[0]):
            return children[1 if operands[0] else 2]  # only the selected branch
        if op.decomposable and len(arguments) > 2:  # print a layer as `x @ Wᵀ + b`, not by name
            if op is array_ops.affine:  # the formula is the same for any number of batch axes
                operands = (kernels.merge_batch_axes(np.asarray(operands[0])), *operands[1:])
            placeholders = [Value(operand, requires_grad=False) for operand in operands]
            inner_output, inner_calls = decompose_op(op, placeholders, options)
            if all(
                inner.op.is_binary_operator or inner.op in (array_ops.transpose, indexing.index)
                for inner in inner_calls.values()
            ):
                self._bindings.update(zip(map(id, placeholders), children))
                self._forward_calls |= inner_calls
                return self._build_expression(inner_output)
        return _create_call_expression(call, children, bool(x.shape))


def derive_origin_formula(snapshot: GraphSnapshot, leaf: Value) -> Expression:
    """Return the formula of a leaf that was computed from differentiable Values."""
    if (call := find_origin_call(leaf, snapshot.nodes)) is None:
        return Call("f", (), extra_arguments="…")
    children: list[Expression] = [
        Symbol(snapshot.names[x], bool(x.shape))
        if isinstance(x, Value)
        else Product(float(operand))
        for x, operand in zip(call.arguments, call.operands)
    ]
    return _create_call_expression(call, children, bool(leaf.shape))


def _is_trivial_reshape(call: OpCall, output: Value, is_summed_over_rows: bool) -> bool:
    """Return whether `call` only adds or drops axes of length 1, with no effect on broadcasting."""
    if call.op not in (array_ops.reshape, indexing.index):
        return False
    key = call.options.get("key", ())
    preserves_order = all(item is None or item is ... or type(item) is int for item in key)
    before, after = np.shape(call.operands[0]), output.shape
    changes_last_axis = before == (*after, 1) or (is_summed_over_rows and after == (*before, 1))
    changes_leading_axes = (1,) * len(after) + before == (1,) * len(before) + after
    return preserves_order and (changes_last_axis or changes_leading_axes)


def _create_constant_expression(data: object) -> Expression:
    return (
        Symbol("constant", is_tensor=True) if get_shape(data) else Product(float(np.asarray(data)))
    )


def _create_call_expression(call: OpCall, children: list[Expression], is_tensor: bool) -> Call:
    """Return the unsimplified expression for `call`, whose arguments are `children`."""
    op, options = call.op, call.options
    if op is indexing.index:
        names = tuple(x.name if isinstance(x, Symbol) else "…" for x in children[1:])
        return Call(op.name, (children[0],), is_tensor, format_key(options["key"], names), op)
    if op is array_ops.transpose and options["axes"] is None:
        return Call(TRANSPOSE_SYMBOL, tuple(children), is_tensor, op=op)
    extras = [f"{key}={options[key]}" for key in _DISPLAYED_OPTIONS if options.get(key) is not None]
    if options.get("keepdims"):
        extras.append("keepdims=True")
    if op is indexing.scatter_add:
        extras = [f"at [{format_key(key)}]" for key in options["keys"][:MAX_ARGUMENTS]]
        extras.append("among zeros")
    name = "⊗" if op is array_ops.outer else to_printable(op.name)
    return Call(name, tuple(children), is_tensor, to_printable(", ".join(extras)), op)
