"""The live playground: one function from a state to the page, and its notebook widget."""

from .address import DEFAULT_PORT, format_server_url
from .session import PlaygroundSession
from .widget import Playground

__all__ = ["DEFAULT_PORT", "Playground", "PlaygroundSession", "format_server_url"]
