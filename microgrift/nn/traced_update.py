"""Recording the step of a built-in optimizer as ops, so that `compile` can include it.

No update formula is repeated here. A copy of the optimizer gets Values in place of its numbers
and arrays, and its own methods then run on those.
"""

import operator
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from ..compiler import UPDATE_TRACERS
from ..engine import (
    Tracer,
    Value,
    View,
    accumulate_gradients,
    get_backward_count,
    inference_mode,
    replace_data,
    reset_gradients,
    trace_ops,
)
from ..functions import to_value
from ..utils import Data
from .flat_state import AdamState
from .optimizers import SGD, Adam, AdamW

_MAX_STATE_SIZE = 100_000  # elements; copying more on each step costs more than NumPy's update
_OVERRIDABLE_METHODS = {"zero_grad", "step", "update", "collect_gradients", "compute_updates"}


class _TracedUpdate:
    """A `TracedUpdate`. A subclass lists the hyperparameters and state of its optimizer."""

    def __init__(self, optimizer: Any, gradients: dict[Value, Value]) -> None:
        self.optimizer, self.params = optimizer, list(gradients)
        self._all_params, self._branches = list(optimizer.params), self._get_branches()
        tracing_copy = copy(optimizer)
        tracing_copy.params, tracing_copy.state = [], {}  # with no params, it uses no FlatState
        self.inputs = self._substitute_inputs(tracing_copy)
        tracing_copy._get_lr = lambda: tracing_copy.lr  # which `float` would make a constant
        with inference_mode(), trace_ops(tracer := Tracer()):
            updates, scale = tracing_copy._compute_step(dict(gradients))
            weights = [p + (u if scale is None else u * scale) for p, u in updates.items()]
        self.calls = tracer.calls
        self.outputs = [*weights, *self._read_state(tracing_copy)]

    def _get_branches(self) -> tuple[bool, bool]:
        """Return the conditions that the optimizer's code branches on."""
        return not self.optimizer.weight_decay, not getattr(self.optimizer, "momentum", 0)

    def is_current(self) -> bool:
        params = self.optimizer.params
        return (
            self._get_branches() == self._branches
            and len(params) == len(self._all_params)
            and all(map(operator.is_, params, self._all_params))
            and vars(self.optimizer).keys().isdisjoint(_OVERRIDABLE_METHODS)
        )

    def read_inputs(self) -> tuple[Data, ...]:
        return (*self._read_hyperparameters(), *self._read_state(self.optimizer))

    def write_outputs(
        self, gradients: Iterable[tuple[Value, Data]], outputs: Sequence[Data]
    ) -> None:
        reset_gradients(self._all_params)
        accumulate_gradients(gradients)
        replace_data(self.params, outputs)
        self._write_state(outputs[len(self.params) :])
        self.optimizer._last_backward_count = get_backward_count()

    def _substitute_inputs(self, tracing_copy: Any) -> list[Value]:
        """Give `tracing_copy` placeholders, and return them in the order of `read_inputs`."""
        raise NotImplementedError

    def _read_hyperparameters(self) -> tuple[float, ...]:
        raise NotImplementedError

    def _read_state(self, optimizer: Any) -> list[Any]:
        raise NotImplementedError

    def _write_state(self, outputs: Sequence[Data]) -> None:
        raise NotImplementedError


def _create_state_placeholder(p: Value) -> Value:
    return to_value(np.zeros(p.shape, p.dtype))


class _TracedSGD(_TracedUpdate):
    def _substitute_inputs(self, tracing_copy: Any) -> list[Value]:
        inputs = [to_value(float(x)) for x in self._read_hyperparameters()]
        tracing_copy.lr, tracing_copy.momentum, tracing_copy.weight_decay = inputs
        tracing_copy.state = {p: _create_state_placeholder(p) for p in self.params}
        return inputs + self._read_state(tracing_copy)

    def _read_hyperparameters(self) -> tuple[float, ...]:
        return self.optimizer.lr, self.optimizer.momentum, self.optimizer.weight_decay

    def _read_state(self, optimizer: Any) -> list[Any]:
        return [optimizer.state.get(p, 0.0) for p in self.params] if optimizer.momentum else []

    def _write_state(self, outputs: Sequence[Data]) -> None:
        self.optimizer.state.update(zip(self.params, outputs))


class _TracedAdam(_TracedUpdate):
    _INITIAL_STATE = AdamState(step=0, first_moment=0.0, second_moment=0.0)

    def _substitute_inputs(self, tracing_copy: Any) -> list[Value]:
        inputs = [to_value(float(x)) for x in self._read_hyperparameters()]
        tracing_copy.lr, tracing_copy.eps, tracing_copy.weight_decay, *tracing_copy.betas = inputs
        for p in self.params:
            tracing_copy.state[p] = {
                "step": to_value(0.0),
                "first_moment": _create_state_placeholder(p),
                "second_moment": _create_state_placeholder(p),
            }
        return inputs + self._read_state(tracing_copy)

    def _read_hyperparameters(self) -> tuple[float, ...]:
        optimizer = self.optimizer
        return optimizer.lr, optimizer.eps, optimizer.weight_decay, *optimizer.betas

    def _read_state(self, optimizer: Any) -> list[Any]:
        items: list[Any] = []
        for p in self.params:
            state = optimizer.state.get(p, self._INITIAL_STATE)
            items += state["step"], state["first_moment"], state["second_moment"]
        return items

    def _write_state(self, outputs: Sequence[Data]) -> None:
        items, states = iter(outputs), self.optimizer.state
        for p, step, first_moment, second_moment in zip(self.params, items, items, items):
            states[p] = {
                "step": int(step),
                "first_moment": first_moment,
                "second_moment": second_moment,
            }


def trace_update(optimizer: SGD | Adam, gradients: dict[Value, Value]) -> _TracedUpdate | None:
    """Record a step for the leaves in `gradients`, or return None if it must run in Python."""
    if any(isinstance(leaf, View) for leaf in (*gradients, *optimizer.params)):
        return None  # the gradient of a view is also that of its base, or of another view
    if not (gradients := {p: gradients[p] for p in optimizer.params if p in gradients}):
        return None
    has_state = isinstance(optimizer, Adam) or optimizer.momentum
    if has_state and sum(p.size for p in gradients) > _MAX_STATE_SIZE:
        return None
    update = (_TracedSGD if type(optimizer) is SGD else _TracedAdam)(optimizer, gradients)
    return update if update.is_current() else None


UPDATE_TRACERS.update(dict.fromkeys((SGD, Adam, AdamW), trace_update))
