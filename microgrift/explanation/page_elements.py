"""The text for one element of a tensor's gradient: the products that sum to it."""

from typing import NamedTuple

import numpy as np

from ..analysis import GraphView, project_data, unwrap_scalar
from ..engine import Value
from ..utils import Array, Data

MAX_EXPANDED_ELEMENTS = 200  # the contribution of a larger node is not split by element


class _GradientTerm(NamedTuple):
    """One term of a gradient: `upstream * derivative`, or `derivative` if `upstream` is None."""

    source_name: str
    upstream: Data | None
    derivative: Array


def describe_elements(view: GraphView, value: Value) -> list[str]:
    """Return, for each element of the gradient of `value`, the products that sum to it."""
    snapshot, notation = view.snapshot, view.notation
    root_name = snapshot.names[snapshot.root]
    terms = _list_gradient_terms(view, value)
    descriptions = []
    for index, gradient in np.ndenumerate(snapshot.sum_gradient(value)):
        name = _format_element_name(snapshot.names[value], index)
        lines = []
        for source_name, upstream, derivatives in terms:
            if not (derivative := derivatives[index]):
                continue
            if upstream is None:
                lines.append(f"  through {source_name}: {notation.format_number(derivative)}")
            else:
                lines.append(
                    f"  {notation.format_partial(root_name, source_name)}"
                    f" · {notation.format_partial(source_name, name)}"
                    f" = {notation.format_product([upstream, derivative])}"
                    f" = {notation.format_number(upstream * derivative)}"
                )
        title = f"{notation.format_partial(root_name, name)} = {notation.format_number(gradient)}"
        descriptions.append("\n".join([f"{title}, the sum of:" if lines else title, *lines]))
    return descriptions


def _list_gradient_terms(view: GraphView, value: Value) -> list[_GradientTerm]:
    """Split the gradient of `value` into one term for each element of each consumer."""
    snapshot = view.snapshot
    terms = []
    for step in (step for step in view.steps if step.input is value):
        if step.node.size > MAX_EXPANDED_ELEMENTS:
            contribution = np.asarray(step.contribution)
            terms.append(_GradientTerm(f"all of {step.node_name}", None, contribution))
            continue
        for index in np.ndindex(step.node.shape):
            one_hot = np.zeros(step.node.shape)
            one_hot[index] = 1
            jacobian_row = np.asarray(step.compute_contribution(unwrap_scalar(one_hot)))
            name = _format_element_name(step.node_name, index)
            terms.append(_GradientTerm(name, np.asarray(step.upstream)[index], jacobian_row))
    for alias in snapshot.list_aliases(value):
        if alias is not value:
            contribution = np.asarray(project_data(snapshot.gradients[alias], alias, value))
            terms.append(_GradientTerm(snapshot.names[alias], None, contribution))
    return terms


def _format_element_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name
