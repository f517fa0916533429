"""Inspecting and differentiating a recorded graph, without modifying it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from types import FrameType
from typing import Any

from ..utils import Data, get_dtype, ignore_float_errors
from . import array_ops
from .anomaly import BackwardEdge
from .backward import backpropagate
from .op import Node, Tensor
from .tracing import OpCall, trace_op_call
from .value import CONSTANT, Value, create_constant, create_node

_MAX_NAMED_LIST_LENGTH = 10_000

# Reading nodes


def get_data(x: Tensor) -> Data:
    """Return a Value's data as a read-only snapshot. Plain data is returned unchanged."""
    # `isinstance` is faster for `Node` than for `Value`, which has a metaclass.
    if not isinstance(x, Node):
        return x
    return x._get_snapshot() if x.op is None and x._is_data_writable else x._raw_data


def get_op_call(node: Value) -> OpCall:
    """Return the op call that produced `node`, which must not be a leaf."""
    assert node.op is not None
    arguments = [
        operand if input_node is CONSTANT else input_node
        for input_node, operand in zip(node._inputs, node._operands)
    ]
    return OpCall(node.op, arguments, node._operands, node._options)


def list_differentiable_inputs(node: Value) -> list[Value]:
    """Return the inputs of `node` that required a gradient when it was computed."""
    return [x for x, needs_grad in zip(node._inputs, node._needs_input_grad) if needs_grad]


def is_derived_leaf(value: Value) -> bool:
    """Return whether `value` is a leaf that was computed from differentiable Values."""
    return value.op is None and not value._requires_grad and value._origin is not None


def find_origin_call(leaf: Value, nodes: Iterable[Value]) -> OpCall | None:
    """Return the op call behind a derived leaf, if its inputs are scalar constants or `nodes`."""
    assert leaf._origin is not None
    op, sequence_numbers, scalar_operands, options = leaf._origin
    nodes_by_number = {node._sequence_number: node for node in nodes}
    arguments = []
    for sequence_number, scalar in zip(sequence_numbers, scalar_operands):
        is_constant = sequence_number == CONSTANT._sequence_number
        if (argument := scalar if is_constant else nodes_by_number.get(sequence_number)) is None:
            return None
        arguments.append(argument)
    return OpCall(op, arguments, list(map(get_data, arguments)), options)


def is_created_before(a: Value, b: Value) -> bool:
    """Return whether `a` was created before `b`."""
    return a._sequence_number < b._sequence_number


def sort_topologically(roots: Iterable[Value], since: Value = CONSTANT) -> list[Value]:
    """Return `roots` and their ancestors, each after its inputs.

    The inputs of nodes that were created before `since` are not visited.
    """
    nodes = list(dict.fromkeys(roots))
    visited = {CONSTANT, *nodes}
    for node in nodes:  # a breadth-first search: the list grows during the iteration
        if node._sequence_number >= since._sequence_number:
            for input_node in node._inputs:
                if input_node not in visited:
                    visited.add(input_node)
                    nodes.append(input_node)
    return sorted(nodes, key=attrgetter("_sequence_number"))


def find_variable_names(frame: FrameType) -> dict[Value, str]:
    """Return the names of the Values in a frame's variables, and in its lists and tuples."""
    # Names with a leading underscore are skipped, because notebooks keep old outputs in `_3`.
    variables = [
        (name, variable)
        for name, variable in (*frame.f_locals.items(), *frame.f_globals.items())
        if name.isidentifier() and not name.startswith("_")
    ]
    names: dict[Value, str] = {}
    for name, variable in variables:
        if isinstance(variable, Value):
            names.setdefault(variable, name)
    for name, variable in variables:
        if type(variable) in (list, tuple) and len(variable) <= _MAX_NAMED_LIST_LENGTH:
            for i, item in enumerate(variable):
                if isinstance(item, Value):
                    names.setdefault(item, f"{name}[{i}]")
    return names


# Computing gradients


def find_dependents(nodes: Sequence[Value], inputs: Collection[Value]) -> set[Value]:
    """Return `inputs`, and those of the topologically sorted `nodes` that depend on them."""
    dependents = set(inputs)
    for node in nodes:
        if not dependents.isdisjoint(node._inputs):
            dependents.add(node)
    return dependents


def compute_gradients(
    nodes: Sequence[Value],
    seed_gradient: Tensor,
    inputs: Collection[Value] = (),
    *,
    create_graph: bool = False,
    edge_log: list[BackwardEdge] | None = None,
) -> dict[Value, Any]:
    """Return the gradient of the last of `nodes` for each node that it reaches.

    Parameters
    ----------
    nodes
        A topologically sorted subgraph. Everything outside it is treated as a constant.
    seed_gradient
        The gradient of the last node.
    inputs
        The nodes at which the backward pass stops. Only paths to them are followed. By default,
        it continues to every leaf.
    create_graph
        Whether to run the VJP rules on Values, so that each gradient is itself differentiable.
    edge_log
        A list to which each application of a rule is appended.

    Returns
    -------
    dict
        The gradients, in the order of `nodes`. With `create_graph`, most are Values.
    """
    root = nodes[-1]
    terminals = set(inputs)
    active_nodes = find_dependents(nodes, terminals) if terminals else set(nodes)
    if root not in active_nodes:
        return {}

    def override_node(node: Value) -> tuple[list[bool], Tensor, tuple[Tensor, ...]]:
        if node in terminals:
            return [False] * len(node._inputs), node._raw_data, node._operands
        needs_input_grad = [
            needs_grad and input_node in active_nodes
            for input_node, needs_grad in zip(node._inputs, node._needs_input_grad)
        ]
        if create_graph:
            return needs_input_grad, node, tuple(map(_to_value, node._inputs, node._operands))
        return needs_input_grad, node._raw_data, node._operands

    gradients = ignore_float_errors().run(
        backpropagate, root, seed_gradient, edge_log, override_node
    )
    return {node: gradients[node] for node in nodes if node in gradients}


def compute_contributions(node: Value, upstream: Data) -> dict[int, Data]:
    """Return what `node` contributes to the gradient of each input, by operand index."""
    edge_log: list[BackwardEdge] = []
    compute_gradients([node], upstream, list_differentiable_inputs(node), edge_log=edge_log)
    return {edge.operand_index: edge.contribution for edge in edge_log}


def create_alias(source: Value, data: Data, requires_grad: bool) -> Value:
    """Create a Value that holds `data`, and passes its gradient on to `source`."""
    options = {"dtype": get_dtype(data).type}
    if requires_grad:
        node = create_node(
            data, array_ops.astype, [source], (data,), [source._requires_grad], options
        )
    else:
        node = create_constant(data)
    trace_op_call(node, array_ops.astype, [source], [source._get_snapshot()], options)
    return node


def _to_value(input_node: Value, operand: Data) -> Tensor:
    """Return an input as a Value that holds `operand`, even if its data has changed since."""
    if input_node is CONSTANT:
        return operand
    data = input_node._get_snapshot()
    if data is operand or (type(data) is float and type(operand) is float and data == operand):
        return input_node
    return create_alias(input_node, operand, input_node._requires_grad)
