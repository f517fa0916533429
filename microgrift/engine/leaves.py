"""Functions on a collection of leaves, such as the `params` of an optimizer or of `gradcheck`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from ..utils import Data, take_snapshot
from .parameter import deduplicate_views
from .value import Value


def list_leaves(params: Iterable[Value], caller_name: str) -> list[Value]:
    """Validate the `params` argument of `caller_name`, and return each leaf in it once."""
    requirement = f"{caller_name} takes a list of leaf Values, such as model.parameters()"
    if isinstance(params, Value) or not isinstance(params, Iterable):
        raise TypeError(f"{requirement}, but params has type {type(params).__name__}")
    leaves: dict[Value, None] = {}  # an ordered set
    for p in params:
        if not isinstance(p, Value) or p.op is not None:
            actual = f"the result of {p.op}" if isinstance(p, Value) else type(p).__name__
            raise TypeError(f"{requirement}, but params contains {actual}")
        leaves[p] = None
    return deduplicate_views(leaves)


@contextmanager
def substitute_float64_data(leaf: Value, data: Data) -> Iterator[None]:
    """Give `leaf` a float64 copy of `data` inside a `with` block, and then restore its own array.

    An assignment to `.data` would keep a float32 dtype, and would detach the array that `.data`
    has returned. `leaf` must not be a view.
    """
    original_state = leaf._raw_data, leaf._is_data_writable
    leaf._raw_data, leaf._is_data_writable = take_snapshot(np.asarray(data, float)), False
    try:
        yield
    finally:
        leaf._raw_data, leaf._is_data_writable = original_state
