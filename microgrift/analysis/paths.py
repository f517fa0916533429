"""`Explanation.why`: one gradient as a sum over the paths from the root."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from ..engine import Value, get_base_and_index, get_op_call, indexing, sort_topologically
from ..transforms import propagate_tangents
from ..utils import Data, is_finite
from .diagnostics import compute_max_norm, diagnose_gradient, find_neuron_index
from .formatting import pluralize_noun, to_printable
from .forward import ForwardSnapshot
from .snapshot import GraphSnapshot, project_data, unwrap_scalar
from .steps import GraphView, Step
from .symbolic.algebra import list_factor_names

MAX_PATHS = 8
MAX_FULL_PATH_LENGTH = 10  # a path with more steps is displayed without its factors of 1
MAX_PATH_ITEMS = 60  # the number of names, and of factors, that are displayed for one path


class Path(NamedTuple):
    """One path from the root back to a Value.

    Parameters
    ----------
    steps
        The steps along the path, starting at the root.
    contribution
        The term that the path adds to the gradient of the Value.
    """

    steps: list[Step]
    contribution: Data


class PathReport(str):
    """The text that `Explanation.why` returns.

    Attributes
    ----------
    gradient
        The gradient that the text explains.
    paths
        The paths with the largest contributions, in descending order. There are at most 8.
    """

    gradient: Data
    paths: list[Path]

    def __repr__(self) -> str:
        return str(self)


class _PathLink(NamedTuple):
    """A path as a linked list, so that paths with a common prefix store it once."""

    gradient: Data  # the contribution of the path up to and including `step`
    step: Step | None = None
    previous: "_PathLink | None" = None


class PathAnalysis:
    """The number of paths from the root to each node of `view`, and the largest of those paths.

    The number of paths can double at every node, so this is a beam search: each node propagates
    only its `MAX_PATHS` largest. For scalars the result is exact, because all of the paths through
    a node are multiplied by the same factors afterwards.

    With `is_forward`, paths are displayed from the input to the root.
    """

    @np.errstate(all="ignore")
    def __init__(self, view: GraphView, is_forward: bool = False) -> None:
        self._view, self._direction = view, -1 if is_forward else 1
        root = view.snapshot.root
        self._path_counts = Counter({root: 1})
        self._links: dict[Value, list[_PathLink]] = defaultdict(list)
        self._links[root].append(_PathLink(view.snapshot.gradients[root]))
        for _, step_group in groupby(view.steps, lambda step: id(step.node)):
            self._extend_paths(list(step_group))

    def _extend_paths(self, steps: list[Step]) -> None:
        """Extend the largest paths to a node by each of `steps`, which start at that node."""
        node = steps[0].node
        links = self._links[node]
        links.sort(key=lambda link: -compute_max_norm(link.gradient))
        del links[MAX_PATHS:]
        is_batched = node.shape or len(steps) > 2  # one VJP for all inputs is then faster
        for link in links:
            batch = self._view.compute_contributions(node, link.gradient) if is_batched else {}
            for step in steps:
                contribution = (
                    batch[step.input_index] if batch else step.compute_contribution(link.gradient)
                )
                self._links[step.input].append(_PathLink(contribution, step, link))
        for step in steps:
            self._path_counts[step.input] += self._path_counts[node]

    @np.errstate(all="ignore")
    def explain_gradient(self, value: Value) -> PathReport:
        """Return the gradient of `value` as a sum over paths, with a diagnosis if it is unusual."""
        snapshot, notation = self._view.snapshot, self._view.notation
        name = snapshot.names.get(value) or to_printable(value.label) or "x"
        symbol = notation.format_partial(snapshot.names[snapshot.root], name)
        gradient = snapshot.sum_gradient(value)
        aliases = snapshot.list_aliases(value)  # a weight may be used as a tensor and by element
        candidates = [(alias, link) for alias in aliases for link in self._links[alias]]
        last_steps = {link.step for _, link in candidates}
        unrelated_steps = {x for x in last_steps if x and _is_indexing_other_elements(x, value)}
        candidates = [pair for pair in candidates if pair[1].step not in unrelated_steps]
        if not candidates:
            reason = "is not used" if aliases else snapshot.describe_unreached(value)
            return _create_report([f"{symbol} = 0", f"{name} {reason}."], gradient, [])

        def compute_path_norm(candidate: tuple[Value, _PathLink]) -> float:
            alias, link = candidate
            if alias.ndim > value.ndim:
                return compute_max_norm(project_data(link.gradient, alias, value))
            return compute_max_norm(link.gradient)

        largest = nlargest(MAX_PATHS, candidates, key=compute_path_norm)
        paths = [
            Path(list(_collect_upstreams(link)), project_data(link.gradient, alias, value))
            for alias, link in largest
        ]
        path_count = sum(self._path_counts[alias] for alias in aliases)
        path_count -= sum(self._path_counts[step.node] for step in unrelated_steps)
        total = notation.format_data(gradient)
        lines = [f"{symbol} = {total}, the sum over {_format_path_count(path_count)}:"]
        common_nodes = set.intersection(*({step.node for step in path.steps} for path in paths))
        lines += [f"  {self._format_path(path, name, common_nodes)}" for path in paths]
        if (omitted_count := path_count - len(paths)) > 0:
            remainder = notation.format_data(gradient - sum(path.contribution for path in paths))
            lines.append(f"  the other {_format_path_count(omitted_count)}: {remainder}")
        upstreams = _collect_upstreams(largest[0][1])
        gains = _describe_extreme_gains(value, upstreams, paths[0].contribution)
        lines += [f"On the largest path it {description}." for description in gains]
        lines += diagnose_gradient(snapshot, value, [path.contribution for path in paths])
        return _create_report(lines, gradient, paths)

    def _format_path(self, path: Path, end_name: str, common_nodes: set[Value]) -> str:
        """Return text such as `y → h → x: 3 × 2 = 6`.

        `common_nodes` are on every displayed path, so a long path may omit them without ambiguity.
        """
        notation = self._view.notation
        names: list[str] = []
        factors: list[float | None] = []
        for step in path.steps:
            shows_factor = len(path.steps) <= MAX_FULL_PATH_LENGTH or step.local != 1
            if shows_factor:
                factors.append(step.local)
            if step.operand_side:
                names.append(f"{step.node_name} ({step.operand_side})")
            elif shows_factor or not names or step.node not in common_nodes:
                names.append(step.node_name)
            elif names[-1] != "…":
                names.append("…")
        scalar_factors = [factor for factor in factors if factor is not None]
        product = ""
        if len(scalar_factors) == len(factors) > 1:
            factor_texts = _elide_middle(
                notation.format_factors(scalar_factors[:: self._direction])
            )
            product = notation.times.join(factor_texts) + " = "
        route = notation.arrow.join(_elide_middle([*names, end_name][:: self._direction]))
        return f"{route}: {product}{notation.format_data(path.contribution)}"


def _collect_upstreams(link: _PathLink) -> dict[Step, Data]:
    """Return the upstream gradient of each step of a path, starting at the root."""
    upstreams = []
    while link.step and link.previous:
        upstreams.append((link.step, link.previous.gradient))
        link = link.previous
    return dict(reversed(upstreams))


def _is_indexing_other_elements(step: Step, value: Value) -> bool:
    """Return whether `step` is an indexing op, such as `w[0]`, that does not select `value`."""
    operands = step.view.snapshot.inputs[step.node]
    is_indexing = step.node.op is indexing.index and operands[0] is step.input
    if not is_indexing or step.input.ndim == value.ndim:
        return False
    selection_counts = step.compute_contribution(unwrap_scalar(np.ones(step.node.shape)))
    return not np.any(project_data(selection_counts, step.input, value))


def _describe_extreme_gains(
    value: Value, upstreams: dict[Step, Data], contribution: Data
) -> Iterator[str]:
    """Describe the steps at which the max norm of a path's gradient shrinks and grows most."""
    if not upstreams:
        return
    steps, gradients = list(upstreams), list(upstreams.values())
    neuron_index = find_neuron_index(value, steps[-1].node)
    last_step_gives_zero = np.all(gradients[-1]) and not np.any(contribution)
    if neuron_index is None and steps[-1].input.ndim > value.ndim and not last_step_gives_zero:
        return  # the norms are those of the whole tensor, and do not describe this element
    if neuron_index is not None:  # select this neuron's pre-activations and activations
        for i in reversed(range(len(steps))):
            gradients[i] = np.asarray(gradients[i])[..., neuron_index]
            if i == 0 or not get_op_call(steps[i - 1].node).op.elementwise:
                break
            if np.shape(gradients[i - 1]) != steps[i].node.shape:
                break
    norms = [compute_max_norm(gradient) for gradient in (*gradients, contribution)]
    if not np.isfinite(norms).all() or (len(steps) == 1 and norms[-1]):
        return
    gains = {
        step: after / before for step, (before, after) in zip(steps, pairwise(norms)) if before
    }
    min_step, max_step = min(gains, key=gains.__getitem__), max(gains, key=gains.__getitem__)
    view = min_step.view
    if gains[min_step] == 0:
        index = get_base_and_index(value)[1]
        is_single_weight = neuron_index is not None and len(index) > 1 and min_step is steps[-1]
        yield _describe_zero_gain(min_step, index[1] if is_single_weight else None)
        return
    if gains[min_step] < 0.999:
        gain = view.notation.format_number(gains[min_step])
        yield f"shrinks most, by a factor of {gain}, at {view.format_definition(min_step.node)}"
    if gains[max_step] > 1.001:
        gain = view.notation.format_number(gains[max_step])
        yield f"grows most, by a factor of {gain}, at {view.format_definition(max_step.node)}"


def _describe_zero_gain(step: Step, feature_index: int | None) -> str:
    """Describe a step that contributes 0, and name the factors of its formula that are 0.

    For one weight of a layer, `feature_index` is the element of the input that it multiplies.
    """
    view = step.view
    description = f"becomes 0 at {view.format_definition(step.node)}"
    if step.formula and step.local is None:
        description += f", by the rule {step.formula}"
    factor_names = list_factor_names(step.expression) if step.expression else []
    for input_node in dict.fromkeys(view.get_inputs(step.node)):
        name, data = view.snapshot.names[input_node], view.snapshot.data[input_node]
        if name in factor_names:
            if feature_index is not None:
                name = f"element {feature_index} of {name}"
                data = np.asarray(data)[..., feature_index]
            if not np.any(data):
                description += f", where {name} is 0"
    return description


def explain_tangent(view: GraphView, value: Value) -> PathReport:
    """Return the tangent of the scalar `value` as a sum over the paths from `wrt` to it."""
    snapshot, notation = view.snapshot, view.notation
    assert isinstance(snapshot, ForwardSnapshot)
    name = snapshot.names.get(value) or snapshot.resolve_element(value).label or "x"
    symbol = notation.format_partial(name, snapshot.wrt_name)
    wrt_name = snapshot.wrt_name
    if not value.op and (aliases := snapshot.list_aliases(value)):  # a leaf, or a view of one
        seed = project_data(snapshot.gradients[aliases[0]], aliases[0], value)
        lines = [
            f"{symbol} = {notation.format_data(seed)}",
            f"The pass is seeded with a tangent of 1 for {wrt_name}, and 0 for other inputs.",
        ]
        return _create_report(lines, seed, [])
    new_nodes = [x for x in sort_topologically([value]) if x not in snapshot.data]
    tangents = propagate_tangents(new_nodes, snapshot.tangents)  # `value` may be a new y[0]
    if value not in tangents:
        is_known = value.op or value in snapshot.differentiable_nodes
        reason = (
            f"does not depend on {wrt_name}" if is_known else snapshot.describe_unreached(value)
        )
        return _create_report([f"{symbol} = 0", f"{name} {reason}."], 0.0, [])
    tangent = unwrap_scalar(np.asarray(tangents[value].data))

    # Both modes sum the same products over the same paths.
    labels = snapshot.names | {value: name}
    subgraph = GraphSnapshot([value], snapshot.digits, labels)
    subgraph_view = GraphView(subgraph, None if view.shows_all_ops else view.nodes)
    report = PathAnalysis(subgraph_view, is_forward=True).explain_gradient(snapshot.wrt)
    if is_finite(report.gradient) or not is_finite(tangent):
        return report
    reason = "A path through an unselected branch or element is not finite, and contributes 0."
    return _create_report([f"{symbol} = {notation.format_data(tangent)}", reason], tangent, [])


def _create_report(lines: list[str], gradient: Data, paths: list[Path]) -> PathReport:
    report = PathReport("\n".join(lines))
    report.gradient, report.paths = gradient, paths
    return report


def _elide_middle(items: list[str]) -> list[str]:
    half = MAX_PATH_ITEMS // 2
    return items if len(items) <= MAX_PATH_ITEMS else [*items[:half], "…", *items[-half:]]


def _format_path_count(path_count: int) -> str:
    if path_count < 10**9:
        return pluralize_noun(path_count, "path")
    return f"about 10^{math.log10(path_count):.0f} paths"
