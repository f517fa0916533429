"""The grading rule: which numbers are accepted for a gradient, and which show a common error.

`check` and the quiz both compare an answer with the criteria that are computed here.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis import ForwardStep, GraphView, Step, project_data, unwrap_scalar
from ..engine import Value
from ..utils import Data

RELATIVE_TOLERANCE = 0.01
MAX_EXACT_DECIMALS = 3  # a gradient with more decimals is computed by hand from rounded numbers
MAX_DIAGNOSED_PATHS = 20
_FLOAT_ERROR = 1e-12


def list_accepted_intervals(expected: float, allow_tolerance: bool) -> list[tuple[float, float]]:
    """Return the closed intervals in which an answer for one element is accepted.

    Parameters
    ----------
    expected
        The true value of the element.
    allow_tolerance
        Whether to accept, besides the roundings of `expected`, an error of `RELATIVE_TOLERANCE`
        where it has more than `MAX_EXACT_DECIMALS` decimals.

    Examples
    --------
    >>> [round(low, 6) for low, high in list_accepted_intervals(1.24, allow_tolerance=True)]
    [1.24, 1.2]
    """
    if not math.isfinite(expected):
        return [(expected, expected)]
    magnitude = abs(expected)
    float_error = _FLOAT_ERROR * max(1.0, magnitude)
    if magnitude <= float_error:
        return [(expected - float_error, expected + float_error)]
    if magnitude < 0.01:
        min_decimals = 1 - math.floor(math.log10(magnitude))  # two significant figures
    else:
        min_decimals = 2 if magnitude < 1 else 1 if magnitude < 100 else 0

    # Above 1e12, a float has too few bits after the point to tell whether it is exact.
    remainder = abs(expected - round(expected, MAX_EXACT_DECIMALS))
    if magnitude < 1e12 and remainder <= min(float_error, 1e-6):
        radius = float_error
    elif allow_tolerance:
        radius = RELATIVE_TOLERANCE * magnitude + float_error
    else:  # contains every rounding that is finer than those listed below
        radius = 0.5 * 10.0 ** -(min_decimals + 4) + float_error
    roundings = {
        round(expected * tie_breaker, decimals)  # 0.125 rounds to 0.12 and to 0.13
        for decimals in range(min_decimals, min_decimals + 4)
        for tie_breaker in (1 - _FLOAT_ERROR, 1 + _FLOAT_ERROR)
    }
    return [(expected - radius, expected + radius)] + [
        (x - float_error, x + float_error) for x in sorted(roundings) if abs(x - expected) > radius
    ]


@dataclass(frozen=True)
class Criterion:
    """The feedback for an answer that matches `target` in shape and in every element."""

    target: Data
    feedback: str = ""
    allow_tolerance: bool = True

    def iterate_intervals(self) -> Iterator[list[tuple[float, float]]]:
        """Yield the accepted intervals of each element, in row-major order."""
        for element in np.asarray(self.target).flat:
            yield list_accepted_intervals(float(element), self.allow_tolerance)

    def compare_elements(self, submitted: Data) -> Iterator[bool]:
        """Yield whether each element of `submitted`, which has the target's shape, is accepted."""
        for element, intervals in zip(np.asarray(submitted).flat, self.iterate_intervals()):
            yield any(low <= element <= high for low, high in intervals)

    def match_answer(self, submitted: Data) -> bool:
        """Return whether `submitted` has the target's shape and only accepted elements."""
        if np.shape(submitted) != np.shape(self.target):
            return False
        return np.array_equal(submitted, self.target) or all(self.compare_elements(submitted))


def list_correct_criteria(expected: Data) -> list[Criterion]:
    """Return the criteria that earn credit for the gradient `expected`, the stricter first."""
    return [
        Criterion(expected, "right", allow_tolerance=False),
        Criterion(expected, f"right to within {RELATIVE_TOLERANCE:.0%}"),
    ]


class StepIndex:
    """The steps of `view`, by the Value that they contribute to."""

    def __init__(self, view: GraphView) -> None:
        self.view = view

    @cached_property
    def _steps_by_input(self) -> dict[Value, list[Step]]:
        steps_by_input = defaultdict(list)
        for step in self.view.steps:
            steps_by_input[step.input].append(step)
        return steps_by_input

    def get_incoming_steps(self, value: Value) -> list[Step]:
        """Return the steps that add to the gradient of `value`, through its views or base too."""
        aliases = self.view.snapshot.list_aliases(value)
        return [step for alias in aliases for step in self._steps_by_input.get(alias, [])]


def create_step_indexes(view: GraphView) -> list[StepIndex]:
    """Return indexes for `detail="names"` and `"ops"`: a student may have worked at either."""
    ops_view = view if view.shows_all_ops else GraphView(view.snapshot)
    return [StepIndex(GraphView.from_detail(view.snapshot, "names")), StepIndex(ops_view)]


def propagate_gradient(step: Step, upstream: Data, value: Value) -> Data:
    """Return what `step` adds to the gradient of `value` if its node's gradient is `upstream`."""
    return project_data(step.compute_contribution(unwrap_scalar(upstream)), step.input, value)


def describe_single_path(step: Step) -> str:
    """Return the feedback for an answer that is the contribution of `step` alone."""
    return f"That is only the path through {step.node_name}: paths add up"


def describe_wrong_shape(shape: tuple[int, ...], noun: str = "gradient") -> str:
    """Return the feedback for an answer that does not have the gradient's `shape`."""
    return f"The {noun} has shape {shape}" if shape else f"The {noun} is one number"


def list_common_errors(
    value: Value, expected: Data, step_groups: Sequence[Sequence[Step]]
) -> list[Criterion]:
    """Return the answers that common errors produce, each with its diagnosis.

    Parameters
    ----------
    value
        The Value whose gradient is asked for.
    expected
        Its gradient.
    step_groups
        For each level of detail, the steps that contribute to `expected`.
    """
    errors = [
        Criterion(-expected, "The sign is wrong"),
        Criterion(
            np.transpose(expected), "The matrix is transposed: a gradient has its value's shape"
        ),
    ]
    for steps in step_groups:
        paths = steps[:MAX_DIAGNOSED_PATHS] if len(steps) > 1 else []
        contributions = {step: project_data(step.contribution, step.input, value) for step in paths}
        errors += [Criterion(x, describe_single_path(step)) for step, x in contributions.items()]
        errors += [
            Criterion(expected - x, f"That leaves out a path, through {step.node_name}")
            for step, x in contributions.items()
        ]
    feedback = "That is the local derivative alone: multiply it by the upstream gradient"
    for steps in step_groups:
        local_derivatives = [
            propagate_gradient(step, np.ones(step.node.shape), value)
            for step in steps[:MAX_DIAGNOSED_PATHS]
        ]
        errors += [Criterion(x, feedback) for x in (sum(local_derivatives), *local_derivatives)]
    return _select_distinct_errors(errors, expected)


def list_tangent_errors(expected: Data, steps: Sequence[ForwardStep]) -> list[Criterion]:
    """Return the common errors for the tangent `expected`, given its step at each detail."""
    errors = [Criterion(-expected, "The sign is wrong")]
    for step in steps:
        for term in step.terms[:MAX_DIAGNOSED_PATHS] if len(step.terms) > 1 else []:
            name = step.snapshot.names[term.input]
            errors += [
                Criterion(term.contribution, f"That is only the path through {name}: paths add up"),
                Criterion(expected - term.contribution, f"That leaves out a path, through {name}"),
            ]
    feedback = "That is the local derivative alone: multiply it by the tangent of the input"
    for step in steps:
        derivatives = [x.local for x in step.terms[:MAX_DIAGNOSED_PATHS] if x.local is not None]
        errors += [Criterion(x, feedback) for x in (sum(derivatives), *derivatives)]
    return _select_distinct_errors(errors, expected)


def _select_distinct_errors(errors: list[Criterion], expected: Data) -> list[Criterion]:
    # An answer of zero is no evidence of a particular error, and a repeated target never matches.
    distinct_errors: dict[tuple[tuple[int, ...], bytes], Criterion] = {}
    for error in errors:
        target = np.asarray(error.target, np.float64)
        if target.any() and np.isfinite(target).all() and not np.array_equal(target, expected):
            distinct_errors.setdefault((target.shape, target.tobytes()), error)
    return list(distinct_errors.values())
