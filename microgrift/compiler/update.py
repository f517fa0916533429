"""What the compiler needs from an optimizer, in order to run its step or to compile it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from ..engine import OpCall, Value
from ..utils import Data


class Steppable(Protocol):
    """Any optimizer."""

    def zero_grad(self) -> None: ...

    def step(self) -> None: ...


class TracedUpdate(Protocol):
    """The ops of one optimizer step, from the gradients to the new weights and state.

    Attributes
    ----------
    inputs
        Placeholders for the hyperparameters and the optimizer's state.
    calls, outputs
        The ops by result, and those results that are the new weights and state.
    """

    inputs: list[Value]
    calls: dict[Value, OpCall]
    outputs: list[Value]

    def is_current(self) -> bool:
        """Return whether the optimizer's step still consists of these ops."""

    def read_inputs(self) -> tuple[Data, ...]:
        """Return the current data of `inputs`."""

    def write_outputs(
        self, gradients: Iterable[tuple[Value, Data]], outputs: Sequence[Data]
    ) -> None:
        """Store the gradients, and the data of `outputs`, as an eager step would have."""


# By the optimizer's exact type, since a subclass may step differently. Each function takes the
# optimizer and the gradient of each leaf, and returns None if it cannot trace that step.
UPDATE_TRACERS: dict[type, Callable[[Any, dict[Value, Value]], TracedUpdate | None]] = {}
