"""Explanations of a backward pass: documents, the interactive page, grading and the playground."""

from .explanation import Explanation, explain
from .page import read_asset
from .playground import DEFAULT_PORT, Playground, PlaygroundSession, format_server_url

__all__ = [
    "DEFAULT_PORT",
    "Explanation",
    "Playground",
    "PlaygroundSession",
    "explain",
    "format_server_url",
    "read_asset",
]
