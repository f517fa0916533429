"""Per-thread settings that control whether ops are recorded and whether `-=` updates a leaf."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .tracing import Tracer


class ThreadState(NamedTuple):
    """How one thread runs ops."""

    grad_enabled: bool = True
    inplace_enabled: bool = False  # whether `p -= x` updates the leaf `p`, or rebinds the name
    tracer: Tracer | None = None


DEFAULT_STATE = ThreadState()

# By thread id. A thread in the default state has no entry, so the hot paths only test whether this
# dict is empty, which is faster than reading a thread-local variable.
thread_states: dict[int, ThreadState] = {}


def get_thread_state() -> ThreadState:
    """Return the state of the current thread."""
    return thread_states.get(get_ident(), DEFAULT_STATE)


def is_grad_enabled() -> bool:
    """Return whether the current thread records ops."""
    return not thread_states or get_thread_state().grad_enabled


def override_thread_state(state: ThreadState) -> Iterator[None]:
    """Set the state of the current thread while this generator is suspended."""
    thread_id, previous_state = get_ident(), get_thread_state()
    thread_states[thread_id] = state
    try:
        yield
    finally:
        thread_states[thread_id] = previous_state
        if previous_state is DEFAULT_STATE:
            del thread_states[thread_id]


@contextmanager
def no_grad() -> Iterator[None]:
    """Disable graph recording in this thread, and enable in-place updates of parameters.

    Inside this context, `p -= x` and `p[i] = x` modify the leaf `p`, and basic indexing of `p`
    returns a view of it. It also works as a decorator: `@no_grad()`.

    Yields
    ------
    None

    Examples
    --------
    >>> from microgrift import Value
    >>> w = Value(2.0)
    >>> with no_grad():
    ...     w -= 0.5
    >>> w
    Value(data=1.5, grad=0.0)
    """
    yield from override_thread_state(ThreadState(False, True, get_thread_state().tracer))


@contextmanager
def inference_mode() -> Iterator[None]:
    """Disable graph recording in this thread. Unlike `no_grad`, `p -= x` only rebinds `p`."""
    yield from override_thread_state(ThreadState(False, False, get_thread_state().tracer))


@contextmanager
def enable_grad() -> Iterator[None]:
    """Enable graph recording in this thread, even inside `no_grad`."""
    yield from override_thread_state(ThreadState(True, False, get_thread_state().tracer))
