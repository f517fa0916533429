"""An explanation as plain text, Markdown or LaTeX, either solved or as a blank worksheet."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from ..analysis import (
    ForwardSnapshot,
    GraphView,
    LatexNotation,
    MarkdownNotation,
    TextNotation,
    escape_markdown,
    list_forward_steps,
    to_printable,
)
from ..engine import Value, describe_non_finite_value
from ..utils import get_shape, is_finite

MAX_SECTION_LINES = 1000

T = TypeVar("T")
Line: TypeAlias = list[str]  # fragments, between which the line may be wrapped

_LATEX_TEMPLATE = r"""\documentclass{article}
\usepackage{amsmath}
\usepackage[margin=2cm]{geometry}
\newcommand{\step}[1]{\par\medskip\noindent\hangindent=2em$\displaystyle #1$}
\begin{document}
\raggedright \lineskiplimit=4pt \lineskip=4pt
%s
\end{document}
"""


def format_forward_line(
    view: GraphView, node: Value, notation: TextNotation, blank: bool = False
) -> Line:
    """Return a line such as `d = a * b = -6`, or `a = 2` for a leaf."""
    snapshot = view.snapshot
    data = snapshot.data[node]
    is_hidden = blank and snapshot.is_computed(node)
    result = notation.format_blank(get_shape(data)) if is_hidden else notation.format_data(data)
    fragments = [view.format_definition(node, notation), f"= {result}"]
    if node in snapshot.anomalies and not blank:
        fragments.append(notation.format_text(f"({snapshot.anomalies[node]})"))
    return fragments


def _create_sections(view: GraphView, notation: TextNotation, blank: bool) -> dict[str, list[Line]]:
    """Return the lines of each section, by title."""
    snapshot = view.snapshot

    def format_lines(items: Sequence[T], format_line: Callable[[T], Line]) -> list[Line]:
        if (omitted_count := len(items) - MAX_SECTION_LINES) <= 0:
            return list(map(format_line, items))
        head, tail = items[: MAX_SECTION_LINES // 2], items[-MAX_SECTION_LINES // 2 :]
        return [
            *map(format_line, head),
            [notation.format_text(f"… and {omitted_count:,} more …")],
            *map(format_line, tail),
        ]

    def format_gradient_line(value: Value, is_blank: bool = blank) -> Line:
        if is_blank:
            gradient = notation.format_blank(value.shape)
        else:
            gradient = notation.format_data(snapshot.sum_gradient(value))
        return [f"{snapshot.format_partial(value, notation)} = {gradient}"]

    sections = {}
    if not blank and not is_finite(snapshot.data[snapshot.root]):
        cause = to_printable(describe_non_finite_value(snapshot.root), max_length=300)
        sections["What went wrong"] = [[notation.format_text(cause)]]
    constant_arrays = [
        x for x in snapshot.data if x in snapshot.constants and not snapshot.is_scalar_constant(x)
    ]
    sections["Forward pass"] = format_lines(
        constant_arrays + view.nodes, lambda x: format_forward_line(view, x, notation, blank)
    )
    reached_nodes = [x for x in view.nodes if x in snapshot.gradients]
    if isinstance(snapshot, ForwardSnapshot):
        seeds = [x for x in reached_nodes if not x.op and (x in snapshot.seeds or not x.shape)]
        sections["Seed tangents"] = format_lines(seeds, lambda x: format_gradient_line(x, False))
        sections["Tangents"] = format_lines(
            list_forward_steps(view),
            lambda x: format_gradient_line(x.node) if blank else x.format_fragments(notation),
        )
        if not blank:
            sections["Result"] = [format_gradient_line(snapshot.root)]
    elif blank:  # in reverse order, without the root
        sections["Backward pass"] = format_lines(reached_nodes[-2::-1], format_gradient_line)
    else:
        step_lines = format_lines(view.steps, lambda step: step.format_fragments(notation))
        sections["Backward pass"] = [format_gradient_line(snapshot.root), *step_lines]
        leaves = [x for x in reached_nodes if not x.op]
        sections["Gradients"] = format_lines(leaves, format_gradient_line)
    return sections


def render_text(view: GraphView, blank: bool = False) -> str:
    """Return the explanation as plain text."""
    return "\n".join(
        f"{title}\n" + "".join(f"  {' '.join(line)}\n" for line in lines)
        for title, lines in _create_sections(view, view.notation, blank).items()
    )


def render_markdown(view: GraphView, blank: bool = False) -> str:
    """Return the explanation as Markdown, with one math block per line."""
    notation = MarkdownNotation(view.snapshot.digits, view.snapshot.names.values())
    blocks = []
    for title, lines in _create_sections(view, notation, blank).items():
        blocks += [f"## {title}", *("$$\n" + r" \ ".join(line) + "\n$$" for line in lines)]
    blocks += [
        f"${symbol}$ stands for {escape_markdown(text)}" for text, symbol in notation.legend.items()
    ]
    return "\n\n".join(blocks) + "\n"


def render_latex(view: GraphView, blank: bool = False) -> str:
    """Return the explanation as a complete LaTeX document."""
    notation = LatexNotation(view.snapshot.digits, view.snapshot.names.values())
    body = []
    for title, lines in _create_sections(view, notation, blank).items():
        body.append(rf"\section*{{{title}}}")
        body += [r"\step{" + r" \allowbreak\; ".join(line) + "}" for line in lines]
    return _LATEX_TEMPLATE % "\n".join(body)
