"""Measuring memory allocation."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def trace_memory():
    """Enable `tracemalloc` inside this context."""
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()
