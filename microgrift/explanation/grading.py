"""Grading one student's gradients, with credit for work that follows from an earlier error."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..analysis import (
    ForwardSnapshot,
    ForwardStep,
    GraphSnapshot,
    GraphView,
    TextNotation,
    is_small,
    to_printable,
    unwrap_scalar,
)
from ..engine import Value
from ..transforms import Tangent
from ..utils import Array, Data
from .answers import UNREADABLE_HINT, normalize_keys, parse_answer
from .criteria import (
    Criterion,
    StepIndex,
    create_step_indexes,
    describe_single_path,
    describe_wrong_shape,
    list_common_errors,
    list_correct_criteria,
    list_tangent_errors,
    propagate_gradient,
)

MAX_PROPAGATED_ROUNDING = 0.05  # the largest relative error of two significant figures


class GradeReport(str):
    """The feedback as text, one line for each question. It is truthy if the score is 1.

    Attributes
    ----------
    score
        The fraction of the questions that earned credit, from 0 to 1.
    unreadable
        The answers that could not be parsed, by name. They earned nothing. The key None has the
        cells that `csv.DictReader` found beyond the last column.
    """

    score: float
    unreadable: dict[str | None, object]

    def __bool__(self) -> bool:
        return self.score == 1

    def __repr__(self) -> str:
        return str(self)


@np.errstate(all="ignore")
def grade_answers(
    view: GraphView, answers: Mapping[str, object], required: Iterable[str] | None
) -> GradeReport:
    """Grade `answers` against the derivatives of `view`. See `Explanation.check`."""
    snapshot = view.snapshot
    cells = normalize_keys(answers, snapshot.values_by_name)
    extra_cells: Any = cells.pop(None, [])  # csv.DictReader's key for a row that is too long
    questions = _select_questions(snapshot, cells, required)

    submitted: dict[Value, Array | None] = {}
    unreadable: dict[str | None, object] = {}
    for name, value in questions.items():
        try:
            submitted[value] = parse_answer(
                cells.get(name), np.asarray(snapshot.sum_gradient(value))
            )
        except ValueError:
            unreadable[name] = cells[name]

    grader = (_ForwardGrader if isinstance(snapshot, ForwardSnapshot) else _Grader)(view, submitted)
    lines = []
    for name, value in questions.items():
        symbol = snapshot.format_partial(value, view.notation)
        if name in unreadable:
            cell = to_printable(repr(cells[name]))
            lines.append(
                f"{symbol} = {cell} cannot be read, and gets no credit. {UNREADABLE_HINT}."
            )
        elif (answer := submitted[value]) is None:
            lines.append(f"{symbol} is not answered.")
        else:
            lines.append(f"{symbol} {grader.grade_answer(value, answer)}.")

    if any(extra_cells):
        unreadable[None] = extra_cells
        lines.append(f"The row has more cells than its header: {to_printable(extra_cells)}.")
    missing_names = [name for name in questions if name not in cells]
    unknown_keys = [key for key in cells if key not in snapshot.values_by_name]
    if missing_names and unknown_keys:  # possibly a misspelled column
        lines.append(
            f"No key is named {missing_names}; {unknown_keys} name no {snapshot.derivative_noun}."
        )

    report = GradeReport("\n".join([*lines, f"{grader.credit_count} of {len(questions)}"]))
    report.score, report.unreadable = grader.credit_count / len(questions), unreadable
    return report


def _select_questions(
    snapshot: GraphSnapshot, cells: Mapping[str, object], required: Iterable[str] | None
) -> dict[str, Value]:
    """Return the Values whose gradients count, by name, in the order of the pass."""
    if isinstance(required, str):
        raise TypeError(f"required must be a list of names, got the string required={required!r}")
    hint = ". To ignore other keys of answers, pass required=[...]" if required is None else ""
    try:
        values = [snapshot.get_value(name) for name in (cells if required is None else required)]
    except ValueError as error:
        raise ValueError(f"{error}{hint}") from None
    if not values:
        parameter = "answers" if required is None else "required"
        raise ValueError(
            f"{parameter} is empty; name at least one {snapshot.derivative_noun} to check"
        )
    is_reverse = not isinstance(snapshot, ForwardSnapshot)
    values.sort(key=snapshot.node_indices.__getitem__, reverse=is_reverse)
    return {snapshot.names[value]: value for value in values}


class _Grader:
    """Grades answers in backward order, and records which earlier ones were wrong."""

    def __init__(self, view: GraphView, submitted: Mapping[Value, Array | None]) -> None:
        self.snapshot = snapshot = view.snapshot
        usable = {
            value: answer
            for value, answer in submitted.items()
            if answer is not None and answer.shape == value.shape and np.isfinite(answer).all()
        }
        self.upstream = {snapshot.root: snapshot.gradients[snapshot.root]} | usable
        # With only the answered Values kept, each answer is one step from earlier answers.
        self.answer_steps = StepIndex(GraphView(snapshot, usable))
        self.step_indexes = [self.answer_steps, *create_step_indexes(view)]
        self.wrong_values: set[Value] = set()
        self.credit_count = 0

    def grade_answer(self, value: Value, submitted: Array) -> str:
        """Count the credit for `submitted`, and return its feedback without the gradient's name."""
        expected = self.snapshot.sum_gradient(value)
        notation = TextNotation(self.snapshot.digits)
        for criterion in list_correct_criteria(expected):
            if criterion.match_answer(submitted):
                self.credit_count += 1
                return f"= {notation.format_data(submitted)} is {criterion.feedback}"

        answer_text, correction = _describe_difference(submitted, expected, notation)
        derived, sources = self.derive_answer(value)
        is_derivable = np.any(derived) and np.isfinite(derived).all()
        follows = is_derivable and Criterion(derived).match_answer(submitted)
        has_wrong_upstream = not self.wrong_values.isdisjoint(sources)
        if follows and has_wrong_upstream:
            self.credit_count += 1
            self.wrong_values.add(value)
            return f"{answer_text} follows from the earlier mistake, and gets credit; {correction}"
        if follows and np.allclose(submitted, expected, rtol=MAX_PROPAGATED_ROUNDING, atol=1e-12):
            self.credit_count += 1
            return f"{answer_text} follows from an earlier rounding, and gets credit; {correction}"

        errors = self.list_errors(value, derived if has_wrong_upstream else None)
        if follows:
            errors = [Criterion(derived, "An earlier answer was rounded too far: keep more digits")]
        diagnoses = [x.feedback for x in errors if np.any(submitted) and x.match_answer(submitted)]
        if submitted.shape != value.shape:
            diagnoses.append(describe_wrong_shape(value.shape, self.snapshot.derivative_noun))
        verdict = "wrong" if self.wrong_values else "the first mistake"
        self.wrong_values.add(value)
        return ". ".join([f"{answer_text} is {verdict}: {correction}", *diagnoses[:1]])

    def derive_answer(self, value: Value) -> tuple[Array, list[Value]]:
        """Return what the earlier answers imply for `value`, and the Values that they are for."""
        steps = self.answer_steps.get_incoming_steps(value)
        derived = sum(self._propagate_answers(value), np.zeros(value.shape))
        return np.asarray(derived), [step.node for step in steps]

    def _propagate_answers(self, value: Value) -> list[Data]:
        steps = self.answer_steps.get_incoming_steps(value)
        return [propagate_gradient(step, self.upstream[step.node], value) for step in steps]

    def list_errors(self, value: Value, derived: Array | None) -> list[Criterion]:
        """Return the common errors. `derived` is given if an earlier answer was wrong."""
        step_groups = [index.get_incoming_steps(value) for index in self.step_indexes]
        errors = list_common_errors(value, self.snapshot.sum_gradient(value), step_groups)
        if derived is not None:
            if len(steps := step_groups[0]) > 1:
                contributions = self._propagate_answers(value)
                errors += map(Criterion, contributions, map(describe_single_path, steps))
            errors += list_common_errors(value, derived, [])
        return errors


class _ForwardGrader(_Grader):
    """Grades tangents, in forward order."""

    def derive_answer(self, value: Value) -> tuple[Array, list[Value]]:
        if not value.op:
            return np.zeros(value.shape), []
        step = ForwardStep(self.answer_steps.view, value)
        inputs = step.view.get_inputs(value)
        tangents = step.snapshot.seeds | {
            x: Tangent(unwrap_scalar(self.upstream[x])) for x in inputs if x in self.upstream
        }
        contributions = map(np.asarray, step.compute_contributions(tangents).values())
        return sum(contributions, np.zeros(value.shape)), inputs

    def list_errors(self, value: Value, derived: Array | None) -> list[Criterion]:
        views = [index.view for index in self.step_indexes if value.op]
        steps = [ForwardStep(view, value) for view in views]
        return list_tangent_errors(self.snapshot.sum_gradient(value), steps)


def _describe_difference(
    submitted: Array, expected: Data, notation: TextNotation
) -> tuple[str, str]:
    """Return a rejected answer and its correction as text, with enough digits to differ."""
    if submitted.shape == np.shape(expected):
        is_accepted = np.fromiter(Criterion(expected).compare_elements(submitted), bool)
        errors = np.where(is_accepted, -1.0, np.abs(submitted - expected).ravel())
        index = np.unravel_index(errors.argmax(), submitted.shape)  # argmax selects a nan first
        worst_pair = submitted[index], np.asarray(expected)[index]
        while len(set(map(notation.format_number, worst_pair))) == 1 and notation.digits < 17:
            notation = TextNotation(notation.digits + 1)
        if not is_small(expected):
            submitted_element, expected_element = map(notation.format_number, worst_pair)
            return f"= {notation.format_data(submitted)}", (
                f"the worst element, at index {list(map(int, index))}, is {submitted_element} "
                f"and should be {expected_element}"
            )
    return f"= {notation.format_data(submitted)}", f"it should be {notation.format_data(expected)}"
