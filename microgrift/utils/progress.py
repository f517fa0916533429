"""A progress bar for terminals and notebooks."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def iterate_with_progress(
    items: Iterable[T], unit: str, enabled: bool, get_status: Callable[[], str] = str
) -> Iterator[T]:
    """Yield `items`, and display a progress bar if the output is a terminal or a notebook.

    Parameters
    ----------
    items
        The items to yield.
    unit
        The name of one item, such as "epoch".
    enabled
        False suppresses the bar.
    get_status
        Returns the text after the bar. It is called after each item.
    """
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")  # it renders stderr in red
    if not enabled or not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield from items
        return
    from tqdm import tqdm  # imported lazily, because the import is slow

    # tqdm's default lock sets the multiprocessing start method, and its monitor thread never exits.
    Bar = type("Bar", (tqdm,), {"monitor_interval": 0})
    Bar.set_lock(threading.RLock())  # type: ignore[attr-defined]
    with Bar(items, unit=unit, leave=False, file=sys.stdout if in_notebook else None) as bar:
        for item in bar:
            yield item
            bar.set_postfix_str(get_status(), refresh=False)
