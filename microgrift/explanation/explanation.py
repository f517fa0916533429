"""`explain`: a backward or forward-mode pass, one application of the chain rule at a time."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Generic, Literal, TypeVar, cast, overload

from ..analysis import (
    ForwardSnapshot,
    ForwardStep,
    GraphSnapshot,
    GraphView,
    PathAnalysis,
    PathReport,
    Step,
    explain_tangent,
    list_forward_steps,
)
from ..engine import Value, create_seed_gradient, get_base_and_index, indexing, sort_topologically
from ..nn import WeightList
from ..viz import Figure, embed_in_iframe, get_file_format
from .documents import render_latex, render_markdown, render_text
from .forward_page import build_forward_page_data
from .grading import GradeReport, grade_answers
from .page import render_html, render_page
from .slides import draw_step

MAX_VALUES = 200_000
MAX_GRADIENT_ELEMENTS = 100_000_000  # every step stores its contribution and its running total
DEFAULT_PAGE_LIMIT = 400
_DOCUMENT_RENDERERS = {"txt": render_text, "md": render_markdown, "tex": render_latex}

StepType = TypeVar("StepType", Step, ForwardStep)


@overload
def explain(
    value: Value, *, detail: str = "ops", digits: int = 4, mode: Literal["reverse"] = "reverse"
) -> Explanation[Step]: ...
@overload
def explain(
    value: Value,
    *,
    detail: str = "ops",
    digits: int = 4,
    mode: Literal["forward"],
    wrt: Value | str,
) -> Explanation[ForwardStep]: ...
@overload
def explain(
    value: Value, *, detail: str = "ops", digits: int = 4, mode: str, wrt: Value | str | None = None
) -> Explanation[Step] | Explanation[ForwardStep]: ...
def explain(
    value: Value,
    *,
    detail: str = "ops",
    digits: int = 4,
    mode: str = "reverse",
    wrt: Value | str | None = None,
) -> Explanation[Step] | Explanation[ForwardStep]:
    """Differentiate `value` step by step, without changing any `.grad`.

    Parameters
    ----------
    value
        The output to differentiate, which may be nan or inf. In reverse mode, it must have one
        element.
    detail
        "ops" gives one step for each operand of each op. "names" gives one step for each edge
        between the leaves, the named Values and `value`.
    digits
        The number of significant digits in the text, from 1 to 17.
    mode
        "reverse" gives the backward pass, which computes the gradient of every Value. "forward"
        gives one step for each result, which computes its tangent: its derivative with respect to
        `wrt`.
    wrt
        In forward mode, a leaf with one element, its name, or one element of a leaf, as in `w[0]`.

    Returns
    -------
    Explanation
        The steps, which can be printed, saved, queried with `why`, or used to grade answers.

    Raises
    ------
    TypeError
        If `value` is not a Value.
    ValueError
        If `value` has several elements, if another argument is invalid, or if the graph has
        more than 200,000 Values or 100,000,000 gradient elements.

    Examples
    --------
    >>> a, b = Value(2.0, "a"), Value(-3.0, "b")
    >>> L = (a * b).tanh()
    >>> L.label = "L"
    >>> [step.formula for step in explain(L).steps]
    ['1 - L²', 'b', 'a']
    >>> [step.formula for step in explain(L, detail="names").steps]
    ['(1 - L²)·b', '(1 - L²)·a']
    >>> [step.tangent for step in explain(a * b + a, mode="forward", wrt=a).steps]
    [-3.0, -2.0]
    """
    if mode not in ("reverse", "forward"):
        raise ValueError(f"mode must be 'reverse' or 'forward', got {mode=}")
    if mode == "forward" and wrt is None:
        raise ValueError("mode='forward' requires wrt, the leaf to differentiate with respect to")
    if mode == "reverse" and wrt is not None:
        raise ValueError("wrt requires mode='forward'; in reverse mode, use explain(value).why(x)")
    if isinstance(value, Value) and (node_count := len(sort_topologically([value]))) > MAX_VALUES:
        raise ValueError(
            f"explain supports up to {MAX_VALUES:,} values, but this graph has {node_count:,}; "
            "explain one sample, or call the model on a batch, which records a few tensors"
        )
    if wrt is not None:
        return Explanation(GraphView.from_detail(ForwardSnapshot(value, wrt, digits), detail))
    snapshot = GraphSnapshot([value], digits)
    if value.size != 1:
        raise ValueError(
            f"explain requires a Value with one element, got shape {value.shape}; "
            "select an element, or reduce it with .sum()"
        )
    create_seed_gradient(value, check_finite=False)  # raises if `value` requires no gradient
    element_count = sum(
        x.size
        for inputs in snapshot.inputs.values()
        for x in inputs
        if x in snapshot.differentiable_nodes
    )
    if element_count > MAX_GRADIENT_ELEMENTS:
        raise ValueError(
            f"explain stores up to {MAX_GRADIENT_ELEMENTS:,} gradient elements, but this backward "
            f"pass has {element_count:,}; explain a smaller batch"
        )
    return Explanation(GraphView.from_detail(snapshot, detail))


class Explanation(Generic[StepType]):
    """A derivative as a list of steps, as returned by `explain`. Printing it shows them all.

    Parameters
    ----------
    view
        The graph, at the level of detail of the steps.

    Attributes
    ----------
    steps
        One `Step` for each application of the chain rule, in the order of the backward pass. In
        forward mode, one `ForwardStep` for each result, in the order of computation.
    """

    def __init__(self, view: GraphView) -> None:
        steps = (
            list_forward_steps(view) if isinstance(view.snapshot, ForwardSnapshot) else view.steps
        )
        self.steps: list[StepType] = cast("list[StepType]", steps)
        self._view, self._snapshot = view, view.snapshot
        self._path_analyses: dict[str, PathAnalysis] = {}  # by level of detail

    def why(self, x: Value | str | WeightList) -> PathReport:
        """Explain one gradient as a sum over paths, and diagnose it if it is small or not finite.

        In forward mode, it explains the tangent of `x`, which must have one element.

        Parameters
        ----------
        x
            A Value, an element such as `w[0]`, the name of a Value, or the weights `neuron.w`.

        Returns
        -------
        PathReport
            The explanation as text, with the `.gradient` and its largest `.paths`.

        Raises
        ------
        TypeError
            If `x` is neither a Value nor a name.
        ValueError
            If `x` is an unknown name, or a slice that is not in the graph.

        Examples
        --------
        >>> x = Value(3.0, "x")
        >>> report = explain(x * x + x).why(x)
        >>> report.gradient, [path.contribution for path in report.paths]
        (7.0, [3.0, 3.0, 1.0])
        """
        snapshot = self._snapshot
        if isinstance(x, WeightList):
            x = x.base
        value = snapshot.get_value(x) if isinstance(x, str) else x
        if not isinstance(value, Value):
            raise TypeError(f"x must be a Value or a name, got {type(value).__name__}")
        if isinstance(snapshot, ForwardSnapshot):
            if value.size != 1:
                raise ValueError(
                    f"in forward mode, x must have one element, got shape {value.shape}; "
                    f"select one, as in x{[0] * value.ndim}"
                )
            return explain_tangent(self._view, value)
        if (
            value not in snapshot.data
            and (value := snapshot.resolve_element(value)).op is indexing.index
        ):
            raise ValueError(
                "x is a slice that is not in the graph; pass the whole tensor, or one element"
            )
        # Paths are shorter at detail="names", if there are named results and `value` is visible.
        has_named_results = any(v.op and v is not snapshot.root for v in snapshot.named_nodes)
        base = get_base_and_index(value)[0]
        is_visible = not base.op or base in snapshot.named_nodes
        prefers_names = has_named_results or not self._view.shows_all_ops
        detail = "names" if is_visible and prefers_names else "ops"
        if detail not in self._path_analyses:
            self._path_analyses[detail] = PathAnalysis(GraphView.from_detail(snapshot, detail))
        return self._path_analyses[detail].explain_gradient(value)

    def check(
        self, answers: Mapping[str, object], required: Iterable[str] | None = None
    ) -> GradeReport:
        """Grade gradients, or in forward mode tangents, that were computed by hand.

        Parameters
        ----------
        answers
            The submitted gradients, by the names of their Values: a dict, a row of
            `csv.DictReader` or a pandas row. Each is a number, an array, or text such as "1/2" or
            "(21.5, -7)". None, nan and blank text are unanswered, and earn nothing.
        required
            The names that count, answered or not. Other keys of `answers`, such as a student's
            name, are ignored. By default, every key of `answers` counts.

        Returns
        -------
        GradeReport
            The feedback as text, with a `.score` from 0 to 1 and the `.unreadable` answers.

        Raises
        ------
        ValueError
            If a name that counts has no gradient, or if no name counts.

        Examples
        --------
        >>> a, b = Value(2.0, "a"), Value(-3.0, "b")
        >>> explain(a * b).check({"a": "-3"}, required=["a", "b"])
        ∂out/∂b is not answered.
        ∂out/∂a = -3 is right.
        1 of 2
        """
        return grade_answers(self._view, answers, required)

    def draw_step(self, index: int, *, row_count: int = 1) -> Figure:
        """Draw the pass after one step, with that step highlighted and its chain rule below.

        Every step has the same layout and size, for slides that build up.

        Parameters
        ----------
        index
            An index into `steps`. A negative index counts from the end.
        row_count
            The number of rows into which a long graph is wrapped, as for `draw`.

        Returns
        -------
        Figure
            A figure that can be saved, or displayed in a notebook.

        Raises
        ------
        IndexError
            If `index` is out of range.
        ValueError
            If `row_count` is not a positive integer, or the graph has more than 400 Values at the
            explanation's level of detail.

        Examples
        --------
        >>> explanation = explain(Value(2.0, "a") * Value(-3.0, "b"))
        >>> figures = [explanation.draw_step(i) for i in range(len(explanation.steps))]
        """
        return draw_step(self._view, self.steps, index, row_count)

    def save(
        self, path: str | os.PathLike[str], limit: int = DEFAULT_PAGE_LIMIT, *, blank: bool = False
    ) -> None:
        """Write the explanation as `.txt`, `.md` or `.tex`, or as an interactive `.html` page.

        Parameters
        ----------
        path
            The output file, whose suffix selects the format. A leading `~` is expanded.
        limit
            The maximum number of Values on a page. A larger graph is collapsed.
        blank
            Whether to omit the answers, as in a worksheet. A page cannot be blank.

        Raises
        ------
        ValueError
            If the suffix of `path` is not a supported format.
        """
        content = self.render(get_file_format(path, _list_file_formats(blank)), limit, blank)
        Path(path).expanduser().write_bytes(content)

    def render(
        self, file_format: str, limit: int = DEFAULT_PAGE_LIMIT, blank: bool = False
    ) -> bytes:
        """Return the bytes that `save` would write.

        Parameters
        ----------
        file_format
            "txt", "md", "tex" or "html".
        limit
            The maximum number of Values on a page. A larger graph is collapsed.
        blank
            Whether to omit the answers, as in a worksheet. A page cannot be blank.

        Returns
        -------
        bytes
            The content of the file, in UTF-8.

        Raises
        ------
        ValueError
            If `file_format` is not supported.
        """
        if file_format not in (file_formats := _list_file_formats(blank)):
            raise ValueError(
                f"with {blank=}, file_format must be one of {file_formats}, got {file_format=}"
            )
        if file_format == "html" and isinstance(self._snapshot, ForwardSnapshot):
            return render_html(build_forward_page_data(self._view, limit, self.why)).encode()
        if file_format == "html":
            return render_page(self._view, limit, self.why).encode()
        return _DOCUMENT_RENDERERS[file_format](self._view, blank).encode()

    def __str__(self) -> str:
        return render_text(self._view).rstrip()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        fallback_html = f"<pre>{html.escape(str(self))}</pre>"
        return embed_in_iframe(self.render("html").decode(), 620, fallback_html)


def _list_file_formats(blank: bool) -> list[str]:
    return [*_DOCUMENT_RENDERERS] if blank else [*_DOCUMENT_RENDERERS, "html"]
