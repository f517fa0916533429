"""A fast path for `Adam`, which updates all parameters as one vector.

On small arrays, NumPy's time is spent on call overhead, so one call on a concatenation is several
times faster than one call per parameter.
"""

from typing import TypedDict

import numpy as np

from ..engine import Value
from ..utils import Array, Data

MAX_FLAT_SIZE = 50_000  # above this many elements, copying costs more than the calls


class AdamState(TypedDict):
    """What `Adam` stores for one parameter."""

    step: int
    first_moment: Data
    second_moment: Data


class FlatState:
    """The concatenated state of several parameters that have taken the same number of steps.

    Parameters
    ----------
    states
        The state of each parameter. Its moments are replaced by views of the concatenated ones,
        so it remains the only record of the optimizer's state, and this object is just a cache.
    gradients
        The gradients of the same parameters, which determine the shapes and the dtype.
    """

    def __init__(self, states: dict[Value, AdamState], gradients: dict[Value, Data]) -> None:
        self.params = list(states)
        first_moment = np.zeros_like(self.concatenate(gradients))
        second_moment = np.zeros_like(first_moment)
        self.state = AdamState(step=0, first_moment=first_moment, second_moment=second_moment)
        self._segments, self._views, offset = [], [], 0
        for p, state in states.items():
            shape, segment = np.shape(gradients[p]), slice(offset, offset + p.size)
            offset += p.size
            first_view = first_moment[segment].reshape(shape)
            second_view = second_moment[segment].reshape(shape)
            first_view[...], second_view[...] = state["first_moment"], state["second_moment"]
            state["first_moment"], state["second_moment"] = first_view, second_view
            self.state["step"] = state["step"]
            self._segments.append((p, state, segment, shape))
            self._views.append((p, state, first_view, second_view))

    def is_current(self, states: dict[Value, AdamState], parameter_count: int) -> bool:
        """Return whether `states` still holds the views, as it does unless it was reassigned."""
        step = self.state["step"]
        for p, state, first_view, second_view in self._views:
            if (
                states.get(p) is not state
                or state["step"] != step
                or state["first_moment"] is not first_view
                or state["second_moment"] is not second_view
            ):
                return False
        return len(self.params) == parameter_count

    def concatenate(self, gradients: dict[Value, Data]) -> Array:
        """Return the gradients as one vector."""
        return np.concatenate([gradients[p] for p in self.params], None)

    def distribute_update(self, update: Array) -> dict[Value, Data]:
        """Split `update` by parameter, and copy the step count to each parameter's state."""
        updates: dict[Value, Data] = {}
        step = self.state["step"]
        for p, state, segment, shape in self._segments:
            state["step"] = step
            updates[p] = update[segment] if len(shape) == 1 else update[segment].reshape(shape)
        return updates
