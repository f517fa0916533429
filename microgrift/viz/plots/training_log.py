"""The record of a training run that a `Movie` is drawn from, in bounded memory."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from ...engine import (
    Value,
    get_base_and_index,
    get_data,
    get_gradient,
    get_op_call,
    sort_topologically,
)
from ...nn import Module, collect_named_tensors
from ...utils import Array
from .gradients import compute_gradient_rms
from .results import convert_to_float

MAX_FRAMES, MAX_POINTS = 48, 2000

T = TypeVar("T")


class StepSampler(Generic[T]):
    """Keeps at most `capacity` items, including the first and the latest.

    They are evenly spaced in the square root of the step, because most changes happen early.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.min_spacing = 0.0  # increases whenever the capacity is reached
        self.items: dict[int, T] = {}  # by step

    def add(self, step: int, item: T) -> None:
        """Store `item` for `step`, which is later than all earlier steps."""
        latest = list(islice(reversed(self.items), 2))
        if len(latest) == 2 and math.sqrt(latest[0]) - math.sqrt(latest[1]) < self.min_spacing:
            del self.items[latest[0]]  # it was kept only because it was the latest
        if len(self.items) >= self.capacity:
            self.min_spacing = max(1.5 * math.sqrt(step) / self.capacity, 1.2 * self.min_spacing)
            old_items, self.items = self.items, {}
            for old_step, old_item in old_items.items():
                self.add(old_step, old_item)
        self.items[step] = item


@dataclass
class Frame:
    """A model's state, with the loss and the gradient RMS by layer at that state, if known."""

    state: dict[str, Any]
    loss: float | None = None
    gradient_rms: dict[str, float] | None = None


@dataclass(slots=True)
class Point:
    """The weights of a two-weight model, and the loss of the update that started from them."""

    weights: list[float]
    reported_loss: float | None = None


class TrainingLog:
    """Samples of the model's state by step. Step 0 is the state before training.

    An update computes its loss before it changes the weights, so the loss that is reported with
    step k is stored with step k - 1.
    """

    def __init__(self, model: Module) -> None:
        self.model = model
        self.step_count = 0
        self.frames = StepSampler[Frame](MAX_FRAMES)
        self.points = StepSampler[Point](MAX_POINTS)
        has_two_weights = sum(parameter.size for parameter in model.parameters()) == 2
        self.path_weights = model.scalar_parameters() if has_two_weights else []
        self._store_state()

    def add_epoch(self, mean_loss: float) -> None:
        """Record an epoch. Its mean loss spans several updates, so it belongs to no frame."""
        self.points.items[self.step_count].reported_loss = mean_loss
        self.step_count += 1
        self._store_state()

    def add_update(self, loss: float | Value) -> None:
        """Record an update. The graph of `loss`, if it has one, tells which weights it is from."""
        loss_number = convert_to_float(loss)
        graph_root = loss if isinstance(loss, Value) and loss.op else None
        old_data = {} if graph_root is None else _read_overwritten_leaves(graph_root)
        self.step_count += 1
        self._store_state()
        is_current = graph_root is not None and not old_data
        step = self.step_count if is_current else self.step_count - 1

        if point := self.points.items.get(step):
            point.reported_loss = loss_number
            if old_data:
                point.weights = [float(_get_data(x, old_data)) for x in self.path_weights]
        if frame := self.frames.items.get(step):
            frame.loss = loss_number
            if old_data:  # there may have been several updates since the previous call
                parameters = collect_named_tensors(self.model)[0]
                frame.state |= {name: _get_data(x, old_data) for name, x in parameters.items()}
            if graph_root is not None or any(
                np.any(get_gradient(x)) for x in self.model.parameters()
            ):
                frame.gradient_rms = compute_gradient_rms(self.model, graph_root)

    def _store_state(self) -> None:
        self.frames.add(self.step_count, Frame(self.model.state_dict()))
        self.points.add(self.step_count, Point([float(get_data(x)) for x in self.path_weights]))


def _read_overwritten_leaves(root: Value) -> dict[Value, Array]:
    """Return the data that the graph used, for each trainable leaf that has changed since."""
    old_data: dict[Value, Array] = {}
    for node in sort_topologically([root]):
        if node.op is None:
            continue
        call = get_op_call(node)
        for leaf, operand in zip(call.arguments, call.operands):
            if not isinstance(leaf, Value) or leaf.op or not leaf.requires_grad:
                continue
            data = get_data(leaf)
            if operand is not data and not np.array_equal(operand, data, equal_nan=True):
                base, index = get_base_and_index(leaf)
                if base not in old_data:
                    old_data[base] = np.array(get_data(base))
                old_data[base][index] = operand
    return old_data


def _get_data(parameter: Value, old_data: dict[Value, Array]) -> Array:
    """Return a copy of the parameter's data from `old_data`, or else of its current data."""
    base, index = get_base_and_index(parameter)
    return np.array(old_data[base][index] if base in old_data else get_data(parameter))
