"""Gradient descent on the playground's variables, and a description of how it is going."""

import math
from dataclasses import replace
from typing import NamedTuple

from ...analysis import format_number, pluralize_noun
from ...engine import Value, apply_updates
from .sources import Evaluation, Source
from .state import MAX_HISTORY_LENGTH, PlaygroundState

DIVERGENCE_FACTOR = 1e6  # relative to the magnitude of the first loss, or to 1 if that is larger
GRADIENT_TOLERANCE = 1e-6


class DescentStatus(NamedTuple):
    """What the page says about the descent, and whether a run should stop."""

    text: str
    is_warning: bool = False
    should_stop: bool = False


def run_descent(
    source: Source, state: PlaygroundState, step_count: int
) -> tuple[PlaygroundState, Evaluation, DescentStatus | None]:
    """Take up to `step_count` steps. Return the state, its graph, and the status if one failed."""
    evaluation = source.evaluate(state.values)
    for _ in range(step_count):
        loss, gradients = evaluation.get_result(), _compute_learning_gradients(state, evaluation)
        if not gradients or not all(map(math.isfinite, [loss, *gradients.values()])):
            break
        values = _apply_sgd(state, gradients)
        try:
            if not all(map(math.isfinite, values.values())):
                raise ValueError("a variable would overflow")
            evaluation = source.evaluate(values)
        except ValueError as error:
            text = f"The next step fails, because {error}. Lower the learning rate."
            return state, evaluation, DescentStatus(text, is_warning=True, should_stop=True)
        if not state.history:
            state = replace(state, start_values=state.values, history=[(0, loss)])
        history = _append_loss(state.history, evaluation.get_result())
        state = replace(state, values=values, history=history)
        if _has_diverged(state) or max(map(abs, gradients.values())) < GRADIENT_TOLERANCE:
            break
    return state, evaluation, None


def _compute_learning_gradients(state: PlaygroundState, evaluation: Evaluation) -> dict[str, float]:
    gradients = evaluation.compute_gradients()
    return {name: gradients[name] for name in gradients if name not in state.frozen}


def _apply_sgd(state: PlaygroundState, gradients: dict[str, float]) -> dict[str, float]:
    """Return the values after one step. The leaves are new, so no displayed graph changes."""
    leaves = {name: Value(state.values[name]) for name in gradients}
    apply_updates({leaves[name]: gradients[name] for name in leaves}, -state.learning_rate)
    return state.values | {name: float(leaf.item()) for name, leaf in leaves.items()}


def _append_loss(history: list[tuple[int, float]], loss: float) -> list[tuple[int, float]]:
    """Add a finite loss. A full history drops the point that leaves the smallest gap."""
    if not math.isfinite(loss):
        return history
    history = [*history, (history[-1][0] + 1, loss)]
    if len(history) > MAX_HISTORY_LENGTH:
        # The last two points stay, because they show whether the last step raised the loss.
        indices = range(1, len(history) - 2)
        del history[min(indices, key=lambda i: history[i + 1][0] - history[i - 1][0])]
    return history


def _has_diverged(state: PlaygroundState) -> bool:
    first_loss, last_loss = state.history[0][1], state.history[-1][1]
    return abs(last_loss) > DIVERGENCE_FACTOR * max(1, abs(first_loss))


def describe_descent(state: PlaygroundState, evaluation: Evaluation, name: str) -> DescentStatus:
    """Return the status at `state`, for a loss that is called `name`."""
    loss, gradients = evaluation.get_result(), _compute_learning_gradients(state, evaluation)
    if problem := _describe_problem(state, loss, gradients, name):
        return DescentStatus(problem, is_warning=True, should_stop=True)
    summary = f"{name} = {format_number(loss)}"
    if state.history:
        summary += f" after {pluralize_noun(state.history[-1][0], 'step')}"
    if (max_gradient := max(map(abs, gradients.values()))) < GRADIENT_TOLERANCE:
        size = f"below {GRADIENT_TOLERANCE:g}" if max_gradient else "0"
        text = f"{summary}. The gradient of every variable that learns is {size}, so descent stops."
        return DescentStatus(text, should_stop=True)
    if not state.history:
        return DescentStatus(f"{summary}. A step subtracts rate × gradient from each variable.")
    if len(state.history) > 1 and loss > state.history[-2][1]:
        text = f"{summary}. The last step overshot and raised it: lower the learning rate."
        return DescentStatus(text, is_warning=True)
    return DescentStatus(f"{summary}.")


def _describe_problem(
    state: PlaygroundState, loss: float, gradients: dict[str, float], name: str
) -> str:
    """Return the reason that descent cannot continue, or "" if it can."""
    if not gradients:
        return "No variable learns. Check the learn box of at least one."
    remedy = "Reset, and lower the learning rate." if state.history else "Change a variable."
    if not math.isfinite(loss):
        return f"{name} is {loss}, so descent cannot continue. {remedy}"
    for variable, gradient in gradients.items():
        if not math.isfinite(gradient):
            return f"The gradient of {variable} is {gradient}, so descent cannot continue. {remedy}"
    if not state.history or not _has_diverged(state):
        return ""
    summary = f"{format_number(loss)} in {pluralize_noun(state.history[-1][0], 'step')}"
    if loss < 0:
        return f"{name} fell to {summary}, and may have no minimum. A loss needs a lower bound."
    return f"Diverged: {name} rose to {summary}, because the steps overshoot. {remedy}"
