"""Stopping criteria, divergence detection, and restoring the best weights."""

import math
from collections import deque
from typing import NoReturn, TypeAlias

import numpy as np

from ..engine import get_data
from ..nn import CROSS_ENTROPIES, Module, Optimizer, collect_named_tensors, has_builtin_classes
from ..utils import Array, Data, is_finite
from .config import DEFAULT_STEP_COUNT, TrainingConfig
from .loop import BackpropFunction, History
from .task import TrainingTask

ModelState: TypeAlias = list[Data] | dict[str, Array]  # by parameter index, or by name

DIVERGENCE_FACTOR = 1e8  # the limit on any batch loss, relative to the initial loss
FINAL_LOSS_FACTOR = 100  # the limit on the final loss, relative to the initial loss


class BestSnapshot:
    """The state of `model` at the lowest loss so far. It starts as the current state and `loss`."""

    def __init__(self, model: Module, loss: float = math.inf) -> None:
        self.model = model
        self.parameters = model.parameters()
        self.has_only_parameters = has_builtin_classes(model)
        self.loss, self.epoch, self.state = loss, 0, self.capture_state()

    def capture_state(self) -> ModelState:
        """Return the model's current state, in the form that `restore` reads from `.state`."""
        if self.has_only_parameters:  # a step allocates new arrays, so no copy is needed
            return list(map(get_data, self.parameters))
        return self._copy_named_state()

    def _copy_named_state(self) -> dict[str, Array]:
        # This runs every epoch, and `state_dict` would also encode the structure of the model.
        parameters, entries = collect_named_tensors(self.model)
        items = parameters | {
            name: entry.item
            for name, entry in entries.items()
            if not isinstance(entry.item, list | deque | int)  # logs and counters are not restored
        }
        return {name: np.array(get_data(item)) for name, item in items.items()}

    def update(self, loss: float, epoch: int) -> None:
        """Capture the model's state if `loss` is the lowest so far."""
        if loss < self.loss:
            self.loss, self.epoch, self.state = loss, epoch, self.capture_state()

    def restore(self) -> None:
        """Load the captured state into the model."""
        if isinstance(self.state, list):
            for parameter, data in zip(self.parameters, self.state):
                parameter.data = data
        else:
            self.model.load_state_dict(self._copy_named_state() | self.state)


class DivergenceMonitor:
    """Restores the best weights and raises `FloatingPointError` if the loss diverges."""

    def __init__(self, config: TrainingConfig, optimizer: Optimizer, history: History) -> None:
        objective, task = config.objective, config.objective.task
        initial_loss = objective.evaluate_training_loss()
        self.optimizer, self.history = optimizer, history
        self.step_count = 0
        self.best = BestSnapshot(task.model, initial_loss)
        self.epoch_start_state = self.best.state
        # A near-zero initial loss can grow by a large factor without diverging, so no limit is
        # below the variance of the targets. For standardized targets that is 1.
        min_limit = 1.0
        if objective.loss is task.loss:
            min_limit = max(min_limit, float(np.var(task.y, dtype=float)))
        self.max_batch_loss = DIVERGENCE_FACTOR * max(min_limit, abs(initial_loss))
        self.max_final_loss = max(min_limit, FINAL_LOSS_FACTOR * initial_loss)
        if config.is_auto_scaled:  # the user has no learning rate to lower
            self.max_final_loss = math.inf

    def wrap_backprop(self, backpropagate_batch: BackpropFunction) -> BackpropFunction:
        """Return `backpropagate_batch` with a check of each batch loss."""

        def backpropagate_checked(X: Array, y: Array) -> float:
            self.step_count += 1
            try:
                loss = backpropagate_batch(X, y)
            except FloatingPointError as error:
                if self.step_count == 1:  # before the first update, lr cannot be the cause
                    raise
                self._raise_divergence_error(str(error))
            if loss > self.max_batch_loss:
                self._raise_divergence_error(f"the loss has grown to {loss:.3g}")
            return loss

        return backpropagate_checked

    def record_epoch(self, loss: float) -> None:
        """Record an epoch's `loss`, which was computed before its steps, with the earlier state."""
        if loss < self.best.loss:
            self.best.loss, self.best.state = loss, self.epoch_start_state
        self.epoch_start_state = self.best.capture_state()

    def check_final_loss(self, loss: float) -> None:
        """Check the result of the last step, which no batch loss reflects."""
        if not all(is_finite(get_data(parameter)) for parameter in self.best.parameters):
            self._raise_divergence_error("a weight is no longer finite")
        if not loss <= self.max_final_loss:
            self._raise_divergence_error(f"the loss has grown to {loss:.3g}")

    def _raise_divergence_error(self, cause: str) -> NoReturn:
        self.best.restore()
        getattr(self.optimizer, "state", {}).clear()
        error = FloatingPointError(
            f"training diverged at step {self.step_count}: {cause}. Lower the learning rate "
            f"(lr={getattr(self.optimizer, 'lr', math.nan):g}), or standardize the data, as fit "
            "does with optimizer=None. The model's best weights were restored"
        )
        error.history = self.history  # type: ignore[attr-defined]
        raise error


def has_converged(losses: list[float], task: TrainingTask) -> bool:
    """Return whether the epoch `losses` of a single-layer model have reached their minimum."""
    # A misclassified row adds at least log 2 to the summed cross-entropy. With no such row, the
    # data is separable and further steps only increase the norm of the weights.
    if task.loss in CROSS_ENTROPIES and losses[-1] * task.y.size < math.log(2):
        return True
    recent = losses[-20:]
    return len(losses) > 20 and max(recent) - min(recent) <= 1e-9 * abs(recent[-1])


def is_overfitting(
    training_loss: float, validation_loss: float, best_loss: float, steps_since_best: int
) -> bool:
    """Return whether `validation_loss` has stopped improving and far exceeds `training_loss`."""
    has_stalled = steps_since_best > DEFAULT_STEP_COUNT / 4
    return has_stalled and validation_loss > max(1.5 * training_loss, 1.1 * best_loss)
