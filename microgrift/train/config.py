"""`TrainingConfig`: the immutable settings of one call of `fit`."""

import math
from dataclasses import dataclass
from typing import Literal

from .dataset import MIN_SAMPLE_ROWS
from .objective import Objective
from .task import TrainingTask

DEFAULT_STEP_COUNT = 2000
MIN_DEFAULT_EPOCHS = 20


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of a training run. The defaults describe a run with the user's optimizer.

    Attributes
    ----------
    objective
        The task, the loss to minimize and the batch size.
    epochs
        The maximum number of epochs.
    is_auto_scaled
        Whether `fit` created the optimizer.
    is_automatic
        Whether `fit` chose both the optimizer and `epochs`.
    stopping_rule
        "convergence" stops when the training loss is constant. "validation" stops on overfitting,
        and restores the weights with the lowest validation loss. None runs every epoch.
    standardized
        Which of "inputs" and "targets" the optimizer standardizes.
    is_incremental
        Whether the rows only update a trained model, and do not represent its training data.
    has_changed_units
        Whether training continues from weights that were fitted to data of another magnitude.
    """

    objective: Objective
    epochs: int
    is_auto_scaled: bool = False
    is_automatic: bool = False
    stopping_rule: Literal["convergence", "validation"] | None = None
    standardized: tuple[str, ...] = ()
    is_incremental: bool = False
    has_changed_units: bool = False

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches in the training rows."""
        return _count_batches(self.objective)


def configure_plain_training(
    task: TrainingTask, epochs: int | None, batch_size: int | None
) -> TrainingConfig:
    """Return the settings for the user's optimizer: unscaled data and no early stopping."""
    objective = Objective(task, task.loss, batch_size or len(task.X))
    check_validation_rows(objective)
    is_incremental = len(task.X) < min(task.model.fitted_row_count, MIN_SAMPLE_ROWS)
    epochs = epochs or compute_default_epochs(objective)
    return TrainingConfig(objective, epochs, is_incremental=is_incremental)


def compute_default_epochs(objective: Objective) -> int:
    """Return the epochs that make `DEFAULT_STEP_COUNT` steps, or `MIN_DEFAULT_EPOCHS` if more."""
    return max(math.ceil(DEFAULT_STEP_COUNT / _count_batches(objective)), MIN_DEFAULT_EPOCHS)


def check_validation_rows(objective: Objective) -> None:
    """Evaluate the validation loss, so that an invalid label raises before any weight changes."""
    if objective.task.validation:
        try:
            objective.evaluate(objective.task.validation)
        except ValueError as error:
            error.add_note("This is in the validation rows. With epochs=, fit splits off none.")
            raise


def _count_batches(objective: Objective) -> int:
    return math.ceil(len(objective.task.X) / objective.batch_size)
