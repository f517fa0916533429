"""The training loop: forward pass, loss, backward pass and optimizer step, for each batch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from ..engine import Value
from ..nn import Module, Optimizer
from ..utils import Array

Loss: TypeAlias = Callable[..., Value]
BackpropFunction: TypeAlias = Callable[[Array, Array], float]
StepFunction: TypeAlias = BackpropFunction  # one that also updates the parameters


def make_backprop_function(model: Module, loss: Loss) -> BackpropFunction:
    """Return a function of a batch `(X, y)` that accumulates gradients and returns the loss."""

    def backpropagate_batch(X: Array, y: Array) -> float:
        batch_loss = loss(model(X), y)
        batch_loss.backward()
        return float(batch_loss.item())

    return backpropagate_batch


def make_step_function(backpropagate_batch: BackpropFunction, optimizer: Optimizer) -> StepFunction:
    """Return a function of a batch `(X, y)` that takes one optimizer step and returns the loss."""

    def train_batch(X: Array, y: Array) -> float:
        optimizer.zero_grad()
        batch_loss = backpropagate_batch(X, y)
        optimizer.step()
        return batch_loss

    return train_batch


def train_epoch(train_batch: StepFunction, batches: Iterable[tuple[Array, Array]]) -> float:
    """Take one optimizer step per batch, and return the mean loss, weighted by batch size."""
    total_loss, row_count = 0.0, 0
    for X, y in batches:
        total_loss += train_batch(X, y) * len(X)
        row_count += len(X)
    return total_loss / row_count


@dataclass
class History:
    """The losses of one call of `fit`, in the units of the data.

    Parameters
    ----------
    loss
        The training loss of each epoch.
    validation_loss
        The validation loss after each epoch. Empty if there are no validation rows.
    best_epoch
        The epoch whose weights were restored, counting from 1, or None if the last were kept.

    Attributes
    ----------
    loss_function
        The loss function that `fit` uses: its argument `loss`, or the default that it chose. It
        is not compared, and is None in a copy or an unpickled history.

    Examples
    --------
    >>> History(loss=[4.0, 1.0])
    History(2 epochs, loss 1)
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None

    def __post_init__(self) -> None:
        self.loss_function: Loss | None = None  # not a field, so that `asdict` returns plain data

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"loss_function": None}  # a lambda cannot be pickled

    def __repr__(self) -> str:
        parts = [f"{len(self.loss)} epochs"]
        if self.best_epoch:
            parts.append(f"kept epoch {self.best_epoch}")
        epoch_index = self.best_epoch - 1 if self.best_epoch else -1
        for name in ("loss", "validation_loss"):
            if losses := getattr(self, name):
                parts.append(f"{name} {losses[epoch_index]:.4g}")
        return f"History({', '.join(parts)})"
