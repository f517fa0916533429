"""The `microgrift` command-line interface."""

from .command import main

__all__ = ["main"]
