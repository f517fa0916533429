"""`TrainingTask`: a model, its data and its loss function, validated against each other."""

import copy
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from ..engine import Value, array_ops, enable_grad, inference_mode, ops
from ..nn import Module, get_layers, is_fully_builtin, losses, set_training_mode
from ..utils import Array, get_column_names, get_shape, require_same_columns, warn_caller
from .dataset import Dataset, split_dataset
from .loop import Loss
from .tables import encode_labels, read_inputs_and_targets

PROBE_ROW_COUNT = 2048  # rows in a forward pass that only inspects the graph
EVALUATION_BATCH_SIZE = 512  # small enough for the CPU cache
MAX_BATCH_PIXELS = 2**17  # a convolution's windows take hundreds of times the memory of its input


def limit_row_count(X: Array, row_count: int) -> int:
    """Return `row_count`, or fewer rows if `X` holds images of shape (C, H, W)."""
    return min(row_count, MAX_BATCH_PIXELS // (X[0].size or 1) + 2) if X.ndim == 4 else row_count


class TrainingTask:
    """A model, its data as arrays, and a loss function that accepts the model's output.

    Parameters
    ----------
    model, X, y, loss, validation
        As for `fit`.
    probe_row_count
        The number of rows in the forward pass that determines the output's shape and last op.

    Raises
    ------
    ValueError
        If the targets, the loss function and the number of outputs are incompatible.
    """

    def __init__(
        self,
        model: Module,
        X: Any,
        y: Any,
        loss: Loss | None,
        validation: tuple[Any, Any] | None,
        probe_row_count: int,
    ) -> None:
        self.model = model
        self.columns = get_column_names(X)
        self.X, targets = read_inputs_and_targets(model, X, y)
        self.uncast_X: Array | None = None  # X before the cast to a built-in model's dtype
        if layers := get_layers(model):
            self.uncast_X = self.X[:, None] if self.X.ndim == 1 else self.X
            self.X = np.ascontiguousarray(self.uncast_X, layers[0].weight.dtype)
        probe_row_count = limit_row_count(self.X, probe_row_count)
        with set_training_mode(model, training=False), enable_grad():
            self.probe_output = model(self.X[:probe_row_count])  # any type that the loss accepts
        self.output_shape = get_shape(self.probe_output)[1:]
        self.output_count = math.prod(self.output_shape)

        self.classes = self._find_classes(targets)
        self.loss = self._select_default_loss() if loss is None else loss
        if self.loss in losses.MULTICLASS_LOSSES and self.output_count == 1:
            raise ValueError(
                f"loss={self.loss.__name__} needs one output per class, but the model has a single "
                "output; use binary_cross_entropy_with_logits, or add outputs"
            )
        has_scalar_targets = self.classes is None and targets.size == len(targets)
        if loss is None and has_scalar_targets and self.output_count > 1:
            raise ValueError(
                f"the model has {self.output_count} outputs, but y has one number per row; "
                "if y contains class indices, pass loss=cross_entropy"
            )
        self.y = self._encode_targets(targets)
        self.has_target_per_output = self.y[0].size == self.output_count
        self.validation = None if validation is None else self._read_validation(validation, X, y)

    @property
    def training(self) -> Dataset:
        """The training rows."""
        return Dataset(self.X, self.y)

    def _read_validation(self, validation: tuple[Any, Any], X: Any, y: Any) -> Dataset:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError(f"validation must be a pair (X, y), got {type(validation).__name__}")
        require_same_columns(get_column_names(X), validation[0])
        require_same_columns(get_column_names(y), validation[1])
        inputs, targets = read_inputs_and_targets(self.model, *validation, "the validation ")
        if inputs.ndim < self.X.ndim:
            inputs = inputs[:, None]
        return Dataset(inputs, self._encode_targets(targets))

    def _find_classes(self, targets: Array) -> list[Any] | None:
        """Return the model's classes if they include every label, or else the sorted labels."""
        if targets.dtype != object:
            return None
        labels, known = set(targets.tolist()), self.model.classes
        classes = known if isinstance(known, list) and labels <= set(known) else sorted(labels)
        if len(classes) != max(self.output_count, 2):
            raise ValueError(
                f"y has {len(classes)} classes, such as {classes[0]!r}, but the model has "
                f"{self.output_count} outputs; use one output per class, or a single output for "
                "two classes"
            )
        return classes

    def _select_default_loss(self) -> Loss:
        if self.classes is None:
            return losses.mse
        output_op = losses.find_producer_op(self.probe_output)
        if output_op is ops.tanh:
            warn_caller(
                "the outputs are used as logits, but tanh bounds them to (-1, 1), which limits "
                'what the model can learn; make its last activation "linear"'
            )
        if self.output_count > 1:
            is_softmax = output_op is array_ops.softmax
            return losses.categorical_cross_entropy if is_softmax else losses.cross_entropy
        if output_op is ops.sigmoid:
            return losses.binary_cross_entropy
        return losses.binary_cross_entropy_with_logits

    def _encode_targets(self, targets: Array) -> Array:
        """Convert labels to the encoding that the loss takes. Numeric targets are unchanged."""
        if self.classes is None:
            return targets
        encoded = encode_labels(targets, self.classes)
        is_elementwise_loss = (
            self.loss in losses.LOSSES and self.loss not in losses.MULTICLASS_LOSSES
        )
        if self.output_count > 1 and is_elementwise_loss:
            encoded = np.eye(self.output_count)[encoded.astype(int)]
        return 2 * encoded - 1 if self.loss is losses.hinge else encoded

    def split_validation(self, seed: int | None) -> Self:
        """Return a copy of this task in which a fifth of the rows are validation rows."""
        task = copy.copy(self)
        has_labels = bool(self.classes) or self.loss in losses.MULTICLASS_LOSSES
        (task.X, task.y), task.validation = split_dataset(self.training, has_labels, seed)
        return task

    @inference_mode()
    def evaluate_losses(
        self,
        X: Array,
        y: Array,
        batch_size: int,
        *loss_functions: Loss,
        forward: Callable[[Array], Value] | None = None,
    ) -> list[float]:
        """Return the mean of each loss function over the batches of `(X, y)`, in eval mode.

        Parameters
        ----------
        X, y
            Inputs and encoded targets.
        batch_size
            The training batch size. A custom loss may be a sum, which is comparable with the
            training loss only at this size. It is ignored for the built-in losses, which are means.
        loss_functions
            Functions of `(prediction, target)`.
        forward
            Evaluated instead of the model, if given.
        """
        if self.loss in losses.LOSSES:
            batch_size = limit_row_count(X, EVALUATION_BATCH_SIZE)
        compute_output = self.model if forward is None else forward
        means = [0.0] * len(loss_functions)
        # This runs every epoch. Built-in layers ignore the mode, so they skip the traversal.
        ignores_mode = is_fully_builtin(self.model)
        with nullcontext() if ignores_mode else set_training_mode(self.model, training=False):
            for start in range(0, len(X), batch_size):
                rows = slice(start, start + batch_size)
                output, targets = compute_output(X[rows]), y[rows]
                for index, loss in enumerate(loss_functions):
                    means[index] += loss(output, targets).item() * len(targets) / len(X)
        return means

    @inference_mode()
    def is_minimized_at_targets(self, activation: Callable[[Value], Value] | None = None) -> bool:
        """Return whether the loss is minimal where the input of `activation` equals `y`.

        This holds for regression losses, and not for losses of logits. The loss may be a custom
        function, so it is evaluated at `y` and at three perturbations of `y`.
        """
        if not (self.has_target_per_output and isinstance(self.probe_output, Value)):
            return False
        y = self.y[:: max(len(self.y) // 256, 1)]
        exact = y.reshape(len(y), *self.output_shape).astype(float)
        shift = exact.std(axis=0) / 10
        stretch = (exact - exact.mean(axis=0)) / 10

        def evaluate_at(pre_activations: Array) -> float:
            output = Value(pre_activations)
            return float(self.loss(activation(output) if activation else output, y).item())

        try:
            exact_loss = evaluate_at(exact)
            perturbed_losses = [evaluate_at(exact + offset) for offset in (shift, -shift, stretch)]
        except ValueError:  # the values are outside the domain of the loss
            return False
        return math.isfinite(exact_loss) and not any(loss < exact_loss for loss in perturbed_losses)
