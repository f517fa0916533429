"""The forward-mode pass over a recorded graph, derived from the VJP rules.

A VJP rule computes the linear function `g -> Jᵀ g`. The VJP of that function is `t -> J t`, the
Jacobian-vector product (JVP), so forward mode needs no rules of its own. Each op is transposed
separately, in forward order, which gives the tangent of every node.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..engine import (
    BackwardEdge,
    Tensor,
    Value,
    compute_gradients,
    enable_grad,
    get_data,
    get_op_call,
    list_differentiable_inputs,
    ops,
    sort_topologically,
    unbroadcast,
)
from ..utils import Array, Data, has_nan, to_data

MAX_JACOBIAN_ROWS = 10_000  # for a user's rule that cannot be transposed


class Tangent(NamedTuple):
    """The derivative of a node along the direction of a forward-mode pass.

    Parameters
    ----------
    data
        The derivative, with the shape of the node.
    support
        A mask of the elements that may depend on the direction, or None for all. The others are
        exactly 0, even after an infinite local derivative. A 0 inside the support is not treated
        so: the derivative of `(x**3) ** (1 / 3)` at 0 is 0 times inf, which is not 0.
    """

    data: Tensor
    support: Array | None = None


def create_seed_tangent(data: Tensor) -> Tangent:
    """Return the tangent of an input. Its zeros are constant, unless it is itself a Value."""
    return (
        Tangent(data) if isinstance(data, Value) else _create_tangent(data, np.asarray(data) != 0)
    )


def propagate_tangents(
    nodes: Iterable[Value], seeds: Mapping[Value, Tangent], create_graph: bool = False
) -> dict[Value, Tangent]:
    """Return `seeds`, and the tangent of each of the sorted `nodes` that depends on them.

    With `create_graph`, the rules run on Values, so that the tangents are differentiable.
    """
    tangents = dict(seeds)
    for node in nodes:
        if node not in seeds and (terms := compute_tangent_terms(node, tangents, create_graph)):
            tangents[node] = reduce(_add_tangents, terms.values())
    return tangents


@np.errstate(all="ignore")
def compute_tangent_terms(
    node: Value, tangents: Mapping[Value, Tangent], create_graph: bool = False
) -> dict[int, Tangent]:
    """Return what each operand that has a tangent adds to the tangent of `node`, by index."""
    inputs = dict.fromkeys(x for x in list_differentiable_inputs(node) if x in tangents)
    if not inputs:
        return {}
    if not node.shape and not any(x.shape for x in inputs):  # a 1×1 Jacobian is its own transpose
        return {
            edge.operand_index: Tangent(_cast_like(edge.contribution, node), tangents[x].support)
            for x in inputs
            if tangents[x].support is None
            for edge in _apply_rules(node, tangents[x].data, [x], create_graph)
        }

    op = get_op_call(node).op
    if op.is_opaque and create_graph:
        products = _transpose_opaque_rules(node, {x: tangents[x] for x in inputs})
    elif op.is_opaque:
        products = _multiply_opaque_jacobians(node, {x: tangents[x] for x in inputs})
    else:
        products = _transpose_rules(node, {x: tangents[x].data for x in inputs}, create_graph)

    # An element is outside the support if a nan in every supported input element does not reach it.
    operands = enumerate(get_op_call(node).arguments)
    supports = {x: support for x in inputs if (support := tangents[x].support) is not None}
    probes = {x: to_data(np.where(support, np.nan, 0.0)) for x, support in supports.items()}
    reached: dict[int, Tensor] = {}
    if op.elementwise and not op.is_opaque:
        reached = {i: probes[x] for i, x in operands if isinstance(x, Value) and x in probes}
    elif probes and not op.is_opaque:
        reached = _transpose_rules(node, probes, create_graph=False)
    return {
        i: _create_tangent(product, np.isnan(get_data(reached[i])))
        if i in reached
        else Tangent(product)
        for i, product in products.items()
    }


def _create_tangent(data: Tensor, support: Array) -> Tangent:
    """Return a tangent that is 0 outside `support`."""
    if support.all():
        return Tangent(data)
    if has_nan(get_data(data)):
        data = _cast_like(ops.where(support, data, 0.0), data)
    return Tangent(data, np.broadcast_to(support, np.shape(data)))


def _add_tangents(a: Tangent, b: Tangent) -> Tangent:
    if a.support is None or b.support is None:
        return Tangent(a.data + b.data)
    return _create_tangent(a.data + b.data, a.support | b.support)


def _cast_like(x: Tensor, reference: Tensor) -> Tensor:
    """Convert `x` to the dtype of `reference`, whose shape it has."""
    return unbroadcast(x, get_data(reference))  # type: ignore[return-value]


def _apply_rules(
    node: Value, upstream: Tensor, inputs: Collection[Value], create_graph: bool = False
) -> list[BackwardEdge]:
    """Apply the VJP rules of `node` for the operands that are among `inputs`."""
    edge_log: list[BackwardEdge] = []
    compute_gradients([node], upstream, inputs, create_graph=create_graph, edge_log=edge_log)
    return edge_log


def _transpose_rules(
    node: Value, tangents: Mapping[Value, Tensor], create_graph: bool
) -> dict[int, Tensor]:
    """Return the JVP for each operand, by differentiating its rule with respect to `g`."""
    zeros = to_data(np.zeros(node.shape, node.dtype))
    with enable_grad():
        upstream = Value(zeros)  # the rules are linear in it, so its data has no effect
        edges = _apply_rules(node, upstream, tangents, create_graph)
    products = {}
    for edge in edges:
        gradients = {}
        if isinstance(edge.contribution, Value):
            rule_nodes = sort_topologically([edge.contribution], since=upstream)
            tangent = tangents[edge.input_node]
            gradients = compute_gradients(
                rule_nodes, tangent, [upstream], create_graph=create_graph
            )
        products[edge.operand_index] = _cast_like(gradients.get(upstream, zeros), node)
    return products


def _transpose_opaque_rules(node: Value, tangents: Mapping[Value, Tangent]) -> dict[int, Tensor]:
    """Return differentiable JVPs for a user's op. Raise unless they equal those from arrays."""
    arrays = {x: Tangent(get_data(t.data), t.support) for x, t in tangents.items()}
    expected = _multiply_opaque_jacobians(node, arrays)
    message = (
        f"the VJP rule of {node.op} does not work on Values, so its tangent cannot be "
        "differentiated; write it with operators and NumPy functions, without .data, or call jvp "
        "under no_grad() for numbers only"
    )
    try:
        products = _transpose_rules(node, {x: t.data for x, t in tangents.items()}, True)
    except TypeError as error:
        raise TypeError(message) from error
    for i, product in products.items():
        error_bound = np.finfo(node.dtype).eps ** 0.5 * np.abs(expected[i]).max(initial=0)
        if np.any(np.abs(get_data(product) - get_data(expected[i])) > error_bound):
            raise TypeError(message)
    return products


def _multiply_opaque_jacobians(node: Value, tangents: Mapping[Value, Tangent]) -> dict[int, Tensor]:
    """Return the JVP for each operand of a user's op, whose rules may not work on Values."""

    def multiply_vjps(upstream: Array) -> dict[int, Array]:
        edges = _apply_rules(node, to_data(upstream.astype(node.dtype)), tangents)
        return {
            edge.operand_index: _multiply_elements(edge.contribution, tangents[edge.input_node])
            for edge in edges
        }

    # A rule that reads `g.data` would give a wrong transpose, so test that u·(J t) = (Jᵀ u)·t.
    with suppress(TypeError, AttributeError, ValueError):
        products = _transpose_rules(
            node, {x: t.data for x, t in tangents.items()}, create_graph=False
        )
        u = np.random.default_rng(0).uniform(0.5, 1.5, node.shape)
        tolerance = 100 * np.finfo(node.dtype).eps
        if all(
            abs(np.sum(u * products[i]) - terms.sum()) <= tolerance * np.abs(terms).sum() < np.inf
            for i, terms in multiply_vjps(u).items()
        ):
            return products

    if node.size > MAX_JACOBIAN_ROWS:
        raise TypeError(
            f"forward mode cannot differentiate the VJP rule of {node.op} with respect to g, and "
            f"its output has {node.size:,} elements, more than the {MAX_JACOBIAN_ROWS:,} for which "
            "the rule is called once each; write the rule with operators and NumPy functions that "
            "accept a Value, and keep its derivative finite"
        )
    products_by_row: dict[int, Array] = {}
    for index in np.ndindex(node.shape):
        one_hot = np.zeros(node.shape)
        one_hot[index] = 1.0
        for i, terms in multiply_vjps(one_hot).items():
            products_by_row.setdefault(i, np.zeros(node.shape, node.dtype))[index] = terms.sum()
    return {i: to_data(product) for i, product in products_by_row.items()}


def _multiply_elements(gradient: Data, tangent: Tangent) -> Array:
    """Return the terms of the dot product of `gradient` and `tangent`."""
    terms = np.multiply(gradient, get_data(tangent.data), dtype=np.float64)
    return np.where(True if tangent.support is None else tangent.support, terms, 0.0)
