"""Diagnosing a gradient that is zero, small or not finite. Each cause is tested numerically."""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from ..engine import (
    Value,
    array_ops,
    compute_contributions,
    compute_gradients,
    describe_non_finite_gradient,
    describe_non_finite_value,
    get_base_and_index,
    get_data,
    get_op_call,
    ops,
    run_forward,
    sort_topologically,
)
from ..utils import Data, is_finite
from .formatting import get_max_magnitude, pluralize_noun
from .snapshot import GraphSnapshot, project_data, unwrap_scalar
from .steps import GraphView

SMALL_GRADIENT_THRESHOLD = 1e-3
SATURATION_THRESHOLD = 1e-2  # an activation with a smaller derivative is saturated
MAX_DIAGNOSES = 4
MAX_NODE_EVALUATIONS = 100_000  # the budget for testing one kind of cause
MAX_HESSIAN_NODE_EVALUATIONS = 20_000

_SATURATION_DESCRIPTIONS = {
    ops.relu: "a dead ReLU",
    ops.step: "a step, which is flat everywhere",
    **{op: f"a saturated {op}" for op in (ops.tanh, ops.sigmoid, ops.softplus, ops.elu)},
}


def compute_max_norm(data: Data) -> float:
    """Return the largest absolute value in `data`, or inf if it contains a nan."""
    norm = abs(data) if type(data) is float else float(np.abs(data).max(initial=0))
    return math.inf if math.isnan(norm) else norm


def find_neuron_index(value: Value, node: Value) -> int | None:
    """Return the neuron that `value` belongs to, if it is a view of a parameter of layer `node`."""
    base, index = get_base_and_index(value)
    if not index or node.op is not array_ops.affine:
        return None
    return index[0] if any(base is x for x in get_op_call(node).arguments[1:]) else None


def diagnose_gradient(
    snapshot: GraphSnapshot, value: Value, path_contributions: list[Data]
) -> list[str]:
    """Return sentences on why the gradient of `value` is zero, small or not finite, if it is."""
    gradient = snapshot.sum_gradient(value)
    root_name = snapshot.names[snapshot.root]
    if not is_finite(snapshot.data[snapshot.root]):
        return [f"{root_name} itself is not finite: {describe_non_finite_value(snapshot.root)}."]
    if not is_finite(gradient):
        alias = next(
            x for x in snapshot.list_aliases(value) if not is_finite(snapshot.gradients[x])
        )
        cause = describe_non_finite_gradient(snapshot.backward_edges, alias)
        return [f"It is not finite: {cause}."]
    norm = compute_max_norm(gradient)
    is_vanishing = norm < SMALL_GRADIENT_THRESHOLD
    if not is_vanishing and np.all(gradient):
        return []
    if is_vanishing and (description := _describe_stationary_point(snapshot, value, gradient)):
        return [
            f"It is {'small' if norm else 'zero'} because {root_name} is {description}.",
            "This test holds the constants and branches of the recorded graph fixed.",
        ]
    diagnoses = list(_describe_saturated_activations(snapshot, value, gradient))
    if max(map(compute_max_norm, path_contributions)) > 100 * norm:
        diagnoses.append("Its paths cancel.")
    if len(diagnoses) > MAX_DIAGNOSES:
        diagnoses[MAX_DIAGNOSES:] = [f"And {len(diagnoses) - MAX_DIAGNOSES} more."]
    return diagnoses


def _describe_stationary_point(snapshot: GraphSnapshot, value: Value, gradient: Data) -> str:
    """Return what perturbing `value` shows about the root, or "" if it shows no extremum."""
    if (
        10 * len(snapshot.nodes) > MAX_NODE_EVALUATIONS
        or snapshot.modified_leaves.intersection(snapshot.list_aliases(value))
        or _has_downstream_mask(snapshot, value)
    ):
        return ""
    is_zero = not np.any(gradient)
    # Along a random direction, unlike a symmetric one, opposite curvatures do not cancel.
    direction = np.random.default_rng(0).normal(size=value.shape) if is_zero else gradient
    if not (extremum := _classify_extremum(snapshot, value, direction)):
        return ""
    name = snapshot.names.get(value, value.label)
    if value.size == 1:
        return f"at its {extremum} in {name}, or very near"

    # Near a minimum, the residual gradient causes slight curvature of either sign.
    axes = _compute_principal_axes(snapshot, value, min_relative_curvature=0 if is_zero else 0.01)
    extrema = [extremum, *(_classify_extremum(snapshot, value, axis) for axis in axes)]
    if {"minimum", "maximum"} <= set(extrema):
        return f"at a saddle point in {name}, or very near: it rises one way and falls another"
    if axes and not is_zero:
        return f"at its {extremum} along this gradient, or very near"
    if axes and all(extrema):
        return f"at its {extremum} in {name} along all {len(extrema)} directions tested"
    change = "rises" if extremum == "minimum" else "falls"
    return (
        f"at a stationary point in {name}, or very near: it {change} on both sides "
        f"along {extrema.count(extremum)} of {pluralize_noun(len(extrema), 'direction')} tested"
    )


def _iterate_descendants(snapshot: GraphSnapshot, value: Value) -> Iterator[Value]:
    """Yield the nodes that depend on an alias of `value`, in topological order."""
    descendants = set(snapshot.list_aliases(value))
    for node in snapshot.nodes:
        if not descendants.isdisjoint(snapshot.inputs[node]):
            descendants.add(node)
            yield node


def _has_downstream_mask(snapshot: GraphSnapshot, value: Value) -> bool:
    """Return whether `value` reaches an op with a mask, which a perturbation might change.

    A comparison is not recorded in the graph, so `_evaluate_perturbed_root` cannot recompute it.
    """
    return any(
        node.op is ops.where or any(np.asarray(x).dtype == bool for x in get_op_call(node).operands)
        for node in _iterate_descendants(snapshot, value)
    )


def _compute_principal_axes(
    snapshot: GraphSnapshot, value: Value, min_relative_curvature: float
) -> list[Data]:
    """Return eigenvectors of a finite-difference Hessian, or none if it is too expensive."""
    size = value.size
    if 2 * size * (size + 1) * len(snapshot.nodes) > MAX_HESSIAN_NODE_EVALUATIONS:
        return []
    step_size = 1e-3 * max(1, get_max_magnitude(get_data(value)))
    offsets = step_size * np.eye(size).reshape(size, *value.shape)
    hessian = np.zeros((size, size))  # up to a positive factor
    for i, j in combinations_with_replacement(range(size), 2):
        hessian[i, j] = hessian[j, i] = sum(
            a * b * _evaluate_perturbed_root(snapshot, value, a * offsets[i] + b * offsets[j])
            for a in (1, -1)
            for b in (1, -1)
        )
    if not np.isfinite(hessian).all():
        return []
    curvatures, axes = np.linalg.eigh(hessian)
    is_significant = np.abs(curvatures) >= min_relative_curvature * np.abs(curvatures).max()
    return [axis.reshape(value.shape) for axis in axes.T[is_significant]]


def _classify_extremum(snapshot: GraphSnapshot, value: Value, direction: Data) -> str:
    """Return "minimum" or "maximum" if the root has one along `direction`, and otherwise ""."""
    direction = direction / compute_max_norm(direction)
    baseline = _evaluate_perturbed_root(snapshot, value, 0.0 * direction)
    rounding_error = 1e-13 * max(map(get_max_magnitude, snapshot.data.values()))
    for step_size in np.array([4e-6, 4e-4, 4e-2]) * max(1, get_max_magnitude(get_data(value))):
        deltas = [
            _evaluate_perturbed_root(snapshot, value, sign * step_size * direction) - baseline
            for sign in (1, -1)
        ]
        min_delta, max_delta = sorted(map(abs, deltas))
        if min_delta == 0 and step_size * step_size > rounding_error:
            break  # the root is locally constant, and a larger step would not be a local test
        # For a parabola, this ratio puts the vertex within a quarter of the step size.
        if deltas[0] * deltas[1] > 0 and max_delta < 3 * min_delta and min_delta > rounding_error:
            return "minimum" if deltas[0] > 0 else "maximum"
    return ""


def _evaluate_perturbed_root(snapshot: GraphSnapshot, value: Value, perturbation: Data) -> float:
    """Return the root for `value + perturbation`, by recomputing the ops that depend on `value`."""
    perturbed_data: dict[Value, Data] = {
        alias: np.asarray(snapshot.data[alias], float) + project_data(perturbation, value, alias)
        for alias in snapshot.list_aliases(value)
    }
    for node in _iterate_descendants(snapshot, value):
        op, _, operands, options = get_op_call(node)
        operands = [perturbed_data.get(x, old) for x, old in zip(snapshot.inputs[node], operands)]
        try:
            perturbed_data[node] = run_forward(op, operands, options, requires_grad=True)
        except ValueError:  # the perturbed operand is outside the domain of the op
            return math.nan
    return float(np.sum(perturbed_data[snapshot.root]))


def _describe_saturated_activations(
    snapshot: GraphSnapshot, value: Value, gradient: Data
) -> Iterator[str]:
    """Describe each activation that blocks most of the gradient of `value`, the nearest first."""
    view = GraphView(snapshot)
    aliases = snapshot.list_aliases(value)
    evaluation_count = 0
    for node in _iterate_descendants(snapshot, value):
        if node.op not in _SATURATION_DESCRIPTIONS or node not in snapshot.gradients:
            continue
        if evaluation_count > MAX_NODE_EVALUATIONS:
            return
        derivative = compute_contributions(node, unwrap_scalar(np.ones(node.shape)))[0]
        is_saturated = np.asarray(np.abs(derivative) < SATURATION_THRESHOLD)
        if not is_saturated.any():
            continue

        # Find what `value` would receive if the saturated elements had a derivative of 1.
        input_node, upstream = snapshot.inputs[node][0], snapshot.gradients[node]
        blocked_upstream = is_saturated * (upstream if np.any(upstream) else 1.0)
        ancestors = sort_topologically([input_node])
        evaluation_count += len(ancestors)
        gradients = compute_gradients(ancestors, unwrap_scalar(blocked_upstream), aliases)
        blocked = sum(project_data(gradients[x], x, value) for x in aliases if x in gradients)
        if not np.any(np.abs(blocked) > 10 * np.abs(gradient)):
            continue

        input_name, location = snapshot.names[input_node], ""
        operand = get_op_call(node).operands[0]
        if (i := find_neuron_index(value, input_node)) is not None:
            is_saturated, operand = is_saturated[..., i], np.asarray(operand)[..., i]
            input_name, location = f"its {input_name}", f" for neuron {i}"
        if not is_saturated.all():
            location += f" in {is_saturated.mean():.0%} of its elements"
        yield (
            f"{view.format_definition(node)} is {_SATURATION_DESCRIPTIONS[node.op]}{location} "
            f"({input_name} = {view.notation.format_data(operand)})."
        )
