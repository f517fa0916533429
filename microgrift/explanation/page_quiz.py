"""The page's quiz: a question for each step, with the criteria that `check` grades by."""

import numpy as np

from ..analysis import Step
from .criteria import (
    Criterion,
    StepIndex,
    describe_single_path,
    describe_wrong_shape,
    list_common_errors,
    list_correct_criteria,
)


@np.errstate(all="ignore")
def create_quiz(
    step: Step, page_steps: StepIndex, step_indexes: list[StepIndex]
) -> dict[str, object]:
    """Return the question for `step`, and the criteria that the page compares answers with."""
    snapshot, notation, value = page_steps.view.snapshot, page_steps.view.notation, step.input
    if snapshot.list_aliases(value) == [value] and step is page_steps.get_incoming_steps(value)[-1]:
        expected = snapshot.sum_gradient(value)  # the complete gradient, which `check` grades
        step_groups = [index.get_incoming_steps(value) for index in step_indexes]
        errors = list_common_errors(value, expected, step_groups)
    else:
        expected = step.total
        errors = list_common_errors(value, expected, [[step]])
        if step.previous_total is not None and np.any(step.contribution):
            errors.append(Criterion(step.contribution, describe_single_path(step)))
    symbol = snapshot.format_partial(value, notation)
    question = f"What is {symbol} after the contribution from {step.node_name}?"
    if step.previous_total is not None:
        question += f" It had {notation.format_data(step.previous_total)} before."
    return {
        "question": question,
        "expected": np.ravel(expected).tolist(),
        "shape": value.shape,
        "wrong_shape": describe_wrong_shape(value.shape),
        "correct": list(map(_serialize_criterion, list_correct_criteria(expected))),
        "errors": list(map(_serialize_criterion, errors)),
    }


def _serialize_criterion(criterion: Criterion) -> dict[str, object]:
    return {
        "shape": np.shape(criterion.target),
        "intervals": list(criterion.iterate_intervals()),
        "feedback": criterion.feedback,
    }
