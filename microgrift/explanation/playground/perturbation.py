"""The meaning of one gradient: the change that it predicts, and the tangent line."""

import math

import numpy as np

from ...analysis import GraphSnapshot, TextNotation, format_number
from .charts import draw_tangent_plot
from .sources import Evaluation, Source
from .state import PlaygroundState

SAMPLE_COUNT = 81


def describe_perturbation(
    source: Source, state: PlaygroundState, evaluation: Evaluation, snapshot: GraphSnapshot
) -> dict[str, str]:
    """Return the plot and the text for adding `state.h` to `state.variable`."""
    name, h, root_name = state.variable, state.h, snapshot.names[evaluation.root]
    x, result = state.values[name], evaluation.get_result()
    gradient = float(snapshot.gradients.get(evaluation.leaves[name], 0.0))
    perturbed_result = source.compute_result(state.values | {name: x + h})
    predicted, actual = gradient * h, perturbed_result - result

    points = state.ranges[name] * np.linspace(-1, 1, SAMPLE_COUNT)
    curve = points, source.sample_results(state.values, name, points)
    plot = draw_tangent_plot(
        (name, root_name), curve, (x, result), gradient, (x + h, perturbed_result)
    )
    notation = TextNotation(snapshot.digits)
    partial = notation.format_partial(root_name, name)
    operands = [format_number(perturbed_result), notation.format_factors([1, result])[1]]
    return {
        "plot": plot,
        "label": f"Change {name} by h =",
        "predicted_formula": f"{partial} × h = {notation.format_product([gradient, h])}",
        "predicted": format_number(predicted),
        "actual_formula": f"Δ{root_name} = {' − '.join(operands)}",
        "actual": format_number(actual),
        "comparison": _compare_changes(state, root_name, result, predicted, actual),
    }


def _compare_changes(
    state: PlaygroundState, root_name: str, result: float, predicted: float, actual: float
) -> str:
    name, x = state.variable, state.values[state.variable]
    if not math.isfinite(result):
        return f"{root_name} is {result} here, so it has no change to predict."
    if not math.isfinite(predicted):
        return f"The predicted change is {predicted}, so the gradient is of no use here."
    if not math.isfinite(actual):
        return f"{root_name} has no finite value at {name} = {format_number(x + state.h)}."
    if x + state.h == x:
        return f"h is too small to change {name} in floating-point arithmetic."
    difference = abs(actual - predicted)
    if difference <= 1e-9 * abs(predicted):
        return f"They agree: {root_name} follows its tangent here."
    if difference <= 1e-14 * max(abs(result), abs(predicted / state.h * x)):
        return f"They differ by {format_number(difference, 2)}, which is rounding error."
    return f"They differ by {format_number(difference, 2)}. Try a smaller h."
