"""The backward pass: the chain rule, applied from a result back to its leaves."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, TypeAlias

from ..utils import Data
from .anomaly import BackwardEdge, create_nan_error, find_nan_leaf
from .dispatch import add_error_context, bind_rules, call_with_numpy_floats, to_dense
from .indexing import SparseGradient
from .op import Op, Rule, Tensor
from .ops import unbroadcast

if TYPE_CHECKING:
    from .value import Value

# Returns substitutes for a node's `_needs_input_grad`, data and operands. graph.py uses it to
# differentiate part of a graph, and to run the rules on Values for higher-order derivatives.
NodeOverride: TypeAlias = Callable[["Value"], tuple[Sequence[bool], Tensor, tuple[Tensor, ...]]]


def backpropagate(
    root: Value,
    seed_gradient: Tensor,
    edge_log: list[BackwardEdge] | None = None,
    override_node: NodeOverride | None = None,
) -> dict[Value, Any]:
    """Return the gradient of `root` for each node that it reaches. No node is modified.

    For each node and each of its inputs, this does `gradients[input] += rule(g, out, *operands)`.

    A node's gradient must be complete before it is propagated. Every consumer of a node was created
    after it, so the gradient of the newest pending node is complete. Newest first is therefore
    a reverse topological order, and needs no separate sort.

    `seed_gradient` is the gradient of `root` itself, normally 1. Each application of a rule is
    appended to `edge_log`, if that is given.
    """
    gradients: dict[Value, Any] = {root: seed_gradient}
    pending_nodes = [(-root._sequence_number, root)] if root.op else []  # a heap, newest first
    leaves = []
    # The loop is written inline: a function call per node would slow scalar graphs by 30%.
    while pending_nodes:
        node = heappop(pending_nodes)[1]
        upstream = gradients[node]
        if type(upstream) is not float:
            upstream = gradients[node] = to_dense(upstream)  # indexing gives sparse gradients
        if override_node is not None:
            needs_input_grad, out, operands = override_node(node)
        else:
            needs_input_grad, out, operands = node._needs_input_grad, node._raw_data, node._operands
        op: Op = node.op  # type: ignore[assignment]
        rules: Sequence[Rule | None] = op.rules
        arguments = (upstream, out) + operands  # a rule's (g, out, a, b)
        try:
            if node._options or op.variadic:  # as for `sum(axis=0)` and `stack`
                rules, arguments = bind_rules(op, needs_input_grad, arguments, node._options)
            i = -1  # `enumerate` would slow scalar graphs by 10%
            for input_node in node._inputs:
                i += 1
                if not needs_input_grad[i] or (rule := rules[i]) is None:
                    continue
                try:
                    contribution = rule(*arguments)  # the chain rule
                except ArithmeticError:  # Python floats raise for 1/0, where NumPy's give inf
                    contribution = call_with_numpy_floats(rule, arguments)
                if type(contribution) is not float or type(operands[i]) is not float:
                    contribution = unbroadcast(contribution, operands[i])
                if edge_log is not None:
                    edge = BackwardEdge(node, i, input_node, upstream, to_dense(contribution))
                    edge_log.append(edge)

                if input_node in gradients:  # it has several consumers, so the contributions add
                    gradients[input_node] = gradients[input_node] + contribution
                else:
                    gradients[input_node] = contribution
                    if input_node.op is None:
                        leaves.append(input_node)
                    else:
                        heappush(pending_nodes, (-input_node._sequence_number, input_node))
        except (ValueError, IndexError, TypeError, AttributeError) as error:
            raise add_error_context(error, f"the VJP rule of {op}", operands) from error
    for leaf in leaves:
        if type(gradients[leaf]) is SparseGradient:
            gradients[leaf] = gradients[leaf].to_dense()
    return gradients


def run_backward(root: Value, seed_gradient: Data) -> None:
    """Implement `Value.backward`: backpropagate from `root`, and store the gradients."""
    leaf_gradients = []
    for node, gradient in backpropagate(root, seed_gradient).items():
        if node.op is None:
            leaf_gradients.append((node, gradient))
        else:
            node._grad = gradient  # kept for inspection; each backward pass overwrites it
    if (nan_leaf := find_nan_leaf(leaf_gradients)) is not None:
        edge_log: list[BackwardEdge] = []
        backpropagate(root, seed_gradient, edge_log)  # a second pass locates the first nan
        raise create_nan_error(edge_log, nan_leaf)
    accumulate_gradients(leaf_gradients)


_accumulation_lock = threading.Lock()  # backward passes in several threads may share leaves
_backward_count = 0


def accumulate_gradients(leaf_gradients: Iterable[tuple[Value, Data]]) -> None:
    """Add the result of one backward pass to the `.grad` of each leaf."""
    global _backward_count
    with _accumulation_lock:
        _backward_count += 1
        for leaf, gradient in leaf_gradients:
            leaf._grad = gradient if leaf._grad is None else leaf._grad + gradient
            leaf._grad_version = _backward_count


def get_backward_count() -> int:
    """Return the number of backward passes so far. Optimizers use it to detect stale gradients."""
    return _backward_count
