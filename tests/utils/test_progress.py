import io
import threading

import pytest

from microgrift.utils import iterate_with_progress


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("is_terminal", [True, False])
def test_iterate_with_progress_draws_only_on_a_terminal(enabled, is_terminal, monkeypatch):
    stream, threads_before = io.StringIO(), set(threading.enumerate())
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    assert list(iterate_with_progress(range(3), "epoch", enabled)) == [0, 1, 2]
    assert ("epoch" in stream.getvalue()) == (enabled and is_terminal)
    assert set(threading.enumerate()) <= threads_before
