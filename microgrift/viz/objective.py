"""The data and the loss function that a plot or a diagram evaluates a model on."""

import copy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Value, enable_grad, get_data, inference_mode
from ..nn import Module, set_training_mode
from ..train import Loss, TrainingTask, encode_labels, read_inputs_and_targets
from ..utils import Array


class Objective(NamedTuple):
    """A loss function on fixed inputs, with the targets encoded as that function expects."""

    model: Module
    inputs: Array
    targets: Array
    loss_function: Loss

    @property
    def name(self) -> str:
        """The name of the loss function, for captions."""
        name = getattr(self.loss_function, "__name__", "")
        return name if name.isidentifier() else "loss"

    def compute_loss(self, record_graph: bool = False) -> Value:
        """Return the loss at the model's current weights, in eval mode."""
        grad_mode = enable_grad if record_graph else inference_mode
        with set_training_mode(self.model, training=False), grad_mode():
            return self.loss_function(self.model(self.inputs), self.targets)


def read_dataset(model: Module, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Return the inputs and targets as arrays. Labels have dtype object, and booleans stay so."""
    inputs, targets = read_inputs_and_targets(model, X, y)
    elements = np.asarray(get_data(y) if isinstance(y, Value) else y)
    if targets.dtype != object and isinstance(elements.flat[0], bool | np.bool_):
        targets = targets.astype(bool)
    return inputs, targets


def create_objective(model: Module, inputs: Array, targets: Array, loss: Loss | None) -> Objective:
    """Pair the result of `read_dataset` with `loss`, or with the loss that `fit` would choose."""
    classifier, classes = model, get_fitted_classes(model)
    has_numeric_labels = model.fitted_to_labels and classes and is_all_numeric(classes)
    if targets.dtype == object or (has_numeric_labels and targets.size == len(targets)):
        labels = targets.ravel()
        classes = classes or sorted(set(labels.tolist()))
        # TrainingTask treats an array of numbers as values. It therefore receives the labels as
        # strings, and a shallow copy of the model whose classes are those strings.
        class_names = list(map(repr, classes))
        classifier = copy.copy(model)
        vars(classifier)["classes"] = class_names
        targets = np.array(class_names)[encode_labels(labels, classes)]
    task = TrainingTask(classifier, inputs, targets, loss, validation=None, probe_row_count=2)
    return Objective(model, task.X, task.y, task.loss)


def get_fitted_classes(model: Module) -> list[Any]:
    """Return the model's class labels in output order, or an empty list if it has none."""
    return list(model.classes) if np.ndim(model.classes) == 1 else []


def is_all_numeric(labels: list[Any]) -> bool:
    """Return whether every label is a number or a boolean."""
    return all(isinstance(label, Real | np.bool_) for label in labels)
