"""Analysis of a recorded graph: its names, chain-rule steps, paths and formulas."""

from .formatting import (
    escape_dot,
    escape_markdown,
    format_dot_color,
    format_dot_table,
    format_number,
    get_max_magnitude,
    is_small,
    pluralize_noun,
    summarize_array,
    to_printable,
)
from .forward import ForwardSnapshot, ForwardStep, list_forward_steps
from .paths import PathAnalysis, PathReport, explain_tangent
from .snapshot import GraphSnapshot, project_data, unwrap_scalar
from .steps import GraphView, Step
from .symbolic.algebra import is_constant, list_symbol_names
from .symbolic.notation import LatexNotation, MarkdownNotation, TextNotation

__all__ = [
    "ForwardSnapshot",
    "ForwardStep",
    "GraphSnapshot",
    "GraphView",
    "LatexNotation",
    "MarkdownNotation",
    "PathAnalysis",
    "PathReport",
    "Step",
    "TextNotation",
    "escape_dot",
    "escape_markdown",
    "explain_tangent",
    "format_dot_color",
    "format_dot_table",
    "format_number",
    "get_max_magnitude",
    "is_constant",
    "is_small",
    "list_forward_steps",
    "list_symbol_names",
    "pluralize_noun",
    "project_data",
    "summarize_array",
    "to_printable",
    "unwrap_scalar",
]
