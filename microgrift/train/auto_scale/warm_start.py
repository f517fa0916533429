"""Continuing from earlier training: the recorded coordinates, and which layers to reinitialize.

`fit` records the coordinates in which it trained as `model.fitted_coordinates`. A model without
that record was trained in the original coordinates, or not at all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...engine import get_data
from ...nn import CROSS_ENTROPIES, Module
from ...utils import Array
from ..config import MIN_DEFAULT_EPOCHS
from ..dataset import MIN_SAMPLE_ROWS, has_distinct_rows
from ..objective import Objective
from ..task import TrainingTask
from .graph_analysis import AffineLayer, BoundaryLayers
from .reparameterization import LayerReparameterization
from .scaling import Scaling

UNIT_CHANGE_FACTOR = 30  # a column whose magnitude changes by more than this is in other units
SATURATED_WEIGHT = 30  # the mean standardized weight above which a hidden layer is saturated


@dataclass(frozen=True)
class Coordinates:
    """The standardization of each input layer, and of the targets if they are standardized."""

    inputs: dict[AffineLayer, Scaling]
    targets: Scaling | None

    def list_scalings(self) -> list[Scaling]:
        """Return the scalings of the inputs, followed by that of the targets."""
        return [*self.inputs.values(), *([self.targets] if self.targets else [])]

    def _list_keys(self, model: Module) -> list[str]:
        """Return each scaling's key in the record: the index of its weight, or "targets"."""
        indices = {parameter: index for index, parameter in enumerate(model.parameters())}
        keys = [str(indices[layer.weight]) for layer in self.inputs]
        return [*keys, "targets"] if self.targets else keys

    def record(self, model: Module) -> None:
        """Store these coordinates in `model.fitted_coordinates`."""
        entries = {
            key: {"mean": scaling.mean.tolist(), "scale": scaling.scale.tolist()}
            for key, scaling in zip(self._list_keys(model), self.list_scalings())
        }
        vars(model)["fitted_coordinates"] = (model.fitted_coordinates or {}) | entries

    def read_previous(self, model: Module) -> Self:
        """Return the recorded coordinates of the same columns, or the identity where none are."""
        scalings = []
        for key, current in zip(self._list_keys(model), self.list_scalings()):
            scaling = Scaling.create_identity(len(current.mean))
            entry = (model.fitted_coordinates or {}).get(key)
            if entry and len(entry["mean"]) == len(current.mean):
                scaling = Scaling(
                    np.array(entry["mean"]), np.array(entry["scale"]), scaling.is_varying
                )
            scalings.append(scaling)
        return type(self)(dict(zip(self.inputs, scalings)), scalings[-1] if self.targets else None)


@dataclass(frozen=True)
class WarmStart:
    """How the rows of one call of `fit` relate to the model's earlier training.

    Attributes
    ----------
    is_trained
        Whether the model has been trained, by `fit` or otherwise.
    has_variation
        Whether both the inputs and the targets differ between rows.
    is_refit
        Whether the call is a full-length run on enough rows to define new coordinates.
    is_incremental
        Whether the rows are too few or too similar to replace the previous coordinates. This
        applies only if the weights are kept.
    has_changed_units
        Whether a column's magnitude differs from the previous one by `UNIT_CHANGE_FACTOR`.
    """

    is_trained: bool
    has_variation: bool
    is_refit: bool
    is_incremental: bool
    has_changed_units: bool


def assess_warm_start(
    task: TrainingTask,
    boundary: BoundaryLayers,
    current: Coordinates,
    previous: Coordinates,
    epochs: int | None,
    is_single_layer: bool,
) -> WarmStart:
    """Compare the `current` coordinates of the rows of `task` with the model's `previous` ones."""
    model, row_count = task.model, len(task.X)
    has_trained_bias = not all(map(_has_initial_bias, boundary.list_layers()))
    is_trained = model.fitted_coordinates is not None or has_trained_bias
    has_variation = has_distinct_rows(task.X) and has_distinct_rows(task.y)
    previous_row_count = model.fitted_row_count or MIN_SAMPLE_ROWS
    has_enough_rows = is_single_layer or row_count >= min(previous_row_count, MIN_SAMPLE_ROWS)
    is_refit = epochs is None and has_variation and has_enough_rows

    has_changed_units, is_narrower = False, False
    for new, old in zip(current.list_scalings(), previous.list_scalings()):
        ratios = (np.hypot(new.mean, new.scale) / np.hypot(old.mean, old.scale))[new.is_varying]
        has_changed_units |= bool(np.any(np.abs(np.log(ratios)) > np.log(UNIT_CHANGE_FACTOR)))
        is_narrower |= bool(np.any((new.scale < old.scale / 2) & new.is_varying))
    is_representative = has_variation and row_count >= previous_row_count and not is_narrower
    # A long run of a single layer ends at the minimum for these rows in any coordinates.
    is_long_run = epochs is None or epochs >= MIN_DEFAULT_EPOCHS
    # A few rows are separable, so their cross-entropy has no minimum.
    has_no_minimum = task.loss in CROSS_ENTROPIES and row_count < MIN_SAMPLE_ROWS and is_trained
    converges = is_single_layer and is_long_run and has_variation and not has_no_minimum
    # Weights that are kept count as trained, unless no rescaling was possible for a long run.
    may_be_trained = is_trained or has_variation or not is_long_run
    is_incremental = may_be_trained and not (is_refit or is_representative or converges)
    return WarmStart(is_trained, has_variation, is_refit, is_incremental, has_changed_units)


def _has_initial_bias(layer: AffineLayer) -> bool:
    """Return whether the bias is zero or one repeated constant, which any training step changes."""
    bias = np.ravel(get_data(layer.bias))
    return bool(np.all(bias == (bias[0] if bias.size > 1 else 0)))


def extend_coordinates(
    model: Module, previous: Coordinates, current: Coordinates, inputs: dict[AffineLayer, Array]
) -> Coordinates:
    """Return the coordinates of an incremental update: `previous`, widened to cover `inputs`.

    The statistics of a few similar rows would give tiny scales, and therefore steps that are
    large for every other row.
    """
    scalings = {}
    for layer, old in previous.inputs.items():
        rms = np.sqrt(np.mean((inputs[layer] - old.mean) ** 2, axis=0))
        scalings[layer] = Scaling(old.mean, np.maximum(old.scale, rms), old.is_varying)
    targets = current.targets
    if targets and previous.targets:
        if "targets" in (model.fitted_coordinates or {}):
            mean, min_scale = previous.targets.mean, previous.targets.scale
        else:  # the output scale multiplies each step, so the smaller estimate is the safe one
            mean = targets.mean
            min_scale = np.where(targets.is_varying, 0, np.where(mean, np.minimum(abs(mean), 1), 1))
        scale = np.maximum(min_scale, targets.scale * targets.is_varying)
        targets = Scaling(mean, scale, targets.is_varying)
    return Coordinates(scalings, targets)


def select_layers_to_reinitialize(
    objective: Objective,
    boundary: BoundaryLayers,
    warm_start: WarmStart,
    layers: list[LayerReparameterization],
    is_automatic: bool,
    is_single_layer: bool,
) -> list[LayerReparameterization]:
    """Return those of `layers` whose weights hold nothing that applies to the training rows."""
    model, row_count = objective.task.model, len(objective.task.X)
    if not (layers and warm_start.has_variation):
        return []
    if not warm_start.is_trained and is_single_layer and is_automatic:
        return layers  # the problem is convex, so the run ends at the same minimum

    loss = objective.evaluate_training_loss()
    is_saturated = not is_single_layer and any(
        np.abs(layer.compute_standardized_weights()[0]).mean() > SATURATED_WEIGHT
        for layer in layers
        if layer.layer in boundary.inputs
    )
    # The random initialization of a network may be slightly better than a constant by chance.
    if loss < (1 if is_single_layer else 0.9) * objective.baseline_loss and not is_saturated:
        return []
    if not warm_start.is_trained:
        # A line through the origin has a zero bias even after training.
        is_accurate = is_single_layer and loss < 0.1 * objective.evaluate_uninformed_loss()
        return [] if is_accurate else layers

    if warm_start.has_changed_units:
        if warm_start.is_refit:
            return layers
        # Without a record, the biases may only be random. Training beats an uninformed output.
        is_testable = not model.fitted_row_count and (is_automatic or row_count >= MIN_SAMPLE_ROWS)
        if is_testable and not loss < 0.9 * objective.evaluate_uninformed_loss():
            return layers
    replaced = [layer for layer in layers if _has_initial_bias(layer.layer)]
    if len(replaced) == len(layers):
        return []
    if warm_start.is_incremental and not is_automatic:
        # The later layers may have been trained on the fixed features of an untrained input layer.
        return [layer for layer in replaced if layer.layer not in boundary.inputs]
    return replaced
