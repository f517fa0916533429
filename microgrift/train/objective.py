"""`Objective`: the function that `fit` minimizes, and its value for constant predictions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine import Value
from ..nn import mae, mse
from ..utils import Array
from .dataset import Dataset
from .loop import Loss
from .task import TrainingTask


@dataclass(frozen=True)
class Objective:
    """The loss that is minimized, which may be a rescaled form of `task.loss`.

    Attributes
    ----------
    task
        The model, the data and the user's loss function.
    loss
        The function of `(prediction, target)` that is differentiated.
    batch_size
        The number of rows per step.
    user_loss_factor
        `task.loss` divided by `loss`, or None if that ratio is not constant.
    """

    task: TrainingTask
    loss: Loss
    batch_size: int
    user_loss_factor: float | None = 1.0

    def evaluate(self, dataset: Dataset) -> tuple[float, float]:
        """Return the values of `loss` and of `task.loss` on `dataset`."""
        loss_functions = dict.fromkeys([self.loss, self.task.loss])  # often the same function
        values = self.task.evaluate_losses(*dataset, self.batch_size, *loss_functions)
        return values[0], values[-1]

    def evaluate_training_loss(self) -> float:
        """Return the value of `loss` on the training rows."""
        return self.evaluate(self.task.training)[0]

    def convert_to_user_loss(self, training_loss: float) -> float:
        """Return the value of `task.loss` that corresponds to `training_loss`."""
        if self.user_loss_factor is None:
            return self.evaluate(self.task.training)[1]
        return training_loss * self.user_loss_factor

    @cached_property
    def baseline_loss(self) -> float:
        """The training loss of the best constant prediction, or nan if there is none."""
        return self.evaluate_baseline(self.task.training)

    def evaluate_baseline(self, dataset: Dataset) -> float:
        """Return the lowest loss on `dataset` among constants fitted to the training targets."""
        with np.errstate(all="ignore"):
            return self._evaluate_constants(self._list_constants(), dataset)

    def evaluate_uninformed_loss(self) -> float:
        """Return the training loss of the output 0, or else of uniform probabilities."""
        shape, training = self.task.output_shape, self.task.training
        with np.errstate(all="ignore"):
            loss = self._evaluate_constants([np.zeros(shape)], training)
            if math.isnan(loss):
                uniform = np.full(shape, 1 / max(self.task.output_count, 2))
                loss = self._evaluate_constants([uniform], training)
        return loss

    def _evaluate_constants(self, constants: list[Array], dataset: Dataset) -> float:
        """Return the lowest finite loss among `constants`, or nan."""
        if not isinstance(self.task.probe_output, Value):
            return math.nan
        values = (self._evaluate_constant(constant, dataset) for constant in constants)
        return min(filter(math.isfinite, values), default=math.nan)

    def _evaluate_constant(self, constant: Array, dataset: Dataset) -> float:
        def forward(X: Array) -> Value:
            output = np.broadcast_to(constant, (len(X), *self.task.output_shape))
            return Value(output, requires_grad=False)

        try:
            values = self.task.evaluate_losses(
                *dataset, self.batch_size, self.loss, forward=forward
            )
        except ValueError:  # the constant is outside the domain of the loss
            return math.nan
        return values[0]

    def _list_constants(self) -> list[Array]:
        shape, y = self.task.output_shape, self.task.y
        constants: list[Array] = [np.zeros(shape)]
        if self.task.has_target_per_output:
            mean = y.mean(axis=0).reshape(shape)
            constants += [mean, np.median(y, axis=0).reshape(shape)]
        elif shape and y.min() >= 0 and y.max() < shape[-1]:  # class indices: use the frequencies
            mean = np.bincount(y.ravel().astype(int), minlength=shape[-1]) / y.size
            constants.append(mean)
        else:
            return constants
        if self.loss not in (mse, mae):  # the loss may take softmax or sigmoid logits
            constants += [np.log(mean + 1e-12), np.log(mean / (1 - mean))]
        return constants
