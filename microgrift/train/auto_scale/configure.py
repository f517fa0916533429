"""Building the configuration and the optimizer that `fit` uses when it is given no optimizer.

The *coordinates* are the means and scales that standardize the inputs and the targets. The
*boundary* layers are the model's input and output layers, whose weights are optimized in those
coordinates. A call is *incremental* if its rows are too few or too similar to define coordinates,
so that it uses those of the model's earlier training.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...engine import Value, ops
from ...nn import get_layers, losses, set_training_mode
from ...utils import Array
from ..config import TrainingConfig, check_validation_rows, compute_default_epochs
from ..dataset import MIN_SAMPLE_ROWS, FloatArray
from ..diagnostics import warn_of_unregistered_parameters
from ..loop import Loss
from ..objective import Objective
from ..task import PROBE_ROW_COUNT, TrainingTask, limit_row_count
from .graph_analysis import AffineLayer, BoundaryLayers, find_boundary_layers
from .optimizers import ScheduledAdam, StandardizedOptimizer
from .reparameterization import LayerReparameterization
from .scaling import (
    Scaling,
    add_whitening,
    check_float32_resolution,
    compute_input_scaling,
    compute_target_scaling,
)
from .warm_start import (
    Coordinates,
    WarmStart,
    assess_warm_start,
    extend_coordinates,
    select_layers_to_reinitialize,
)

LEAST_SQUARES_EPOCHS = 100  # each step covers a third of the distance to the minimum
INCREMENTAL_EPS = 0.1  # a tenth of the standardized gradient of a misclassified row


@dataclass(frozen=True)
class _ModelStructure:
    """What one forward pass shows about a model and its loss."""

    boundary: BoundaryLayers
    is_single_layer: bool
    # The principal directions of the inputs to whiten: all for linear least squares, or those that
    # significantly predict the targets for another single-layer problem.
    whitening: Literal["all", "significant"] | None
    targets: FloatArray | None  # as a matrix, if the output layers estimate them directly
    ends_in_sigmoid: bool
    standardizes_outputs: bool  # whether the output layers map to the columns of `targets`


def configure_auto_scaled_training(
    task: TrainingTask, epochs: int | None, batch_size: int | None, seed: int | None
) -> tuple[TrainingConfig, StandardizedOptimizer]:
    """Choose the settings and the optimizer for `task`, and prepare the model's weights.

    This rescales the weights of untrained input and output layers to the data, and records the
    coordinates on the model.

    Parameters
    ----------
    task
        The model, the data and the loss. The model's weights and record of coordinates may change.
    epochs, batch_size, seed
        As passed to `fit`.

    Returns
    -------
    tuple
        The configuration and the optimizer.

    Raises
    ------
    ValueError
        If every parameter is frozen, or a float32 layer cannot resolve a column.
    """
    model, parameters, is_automatic = task.model, task.model.parameters(), epochs is None
    if not any(parameter.requires_grad for parameter in parameters):
        raise ValueError(
            f"the {type(model).__name__} has no parameters with requires_grad=True; "
            "add a Parameter, or unfreeze a layer"
        )
    structure = _analyze_model(task, parameters)
    boundary, is_single_layer = structure.boundary, structure.is_single_layer
    current = _compute_coordinates(task, structure)
    previous = current.read_previous(model)
    warm_start = assess_warm_start(task, boundary, current, previous, epochs, is_single_layer)

    stopping_rule: Literal["convergence", "validation"] | None = None
    split_task = task
    if is_automatic and is_single_layer:
        stopping_rule = "convergence"
    elif is_automatic:
        if not task.validation and len(task.X) >= MIN_SAMPLE_ROWS:
            split_task = task.split_validation(seed)
        stopping_rule = "validation" if split_task.validation else None
    row_count = len(split_task.X)
    # Mini-batches are faster, but a single layer converges exactly only with full batches.
    if batch_size is None and row_count > 256 and not is_single_layer:
        batch_size = max(64, min(row_count // 50, 256))
    batch_size = batch_size or row_count

    objective = _build_objective(split_task, structure, current, batch_size)
    check_validation_rows(objective)
    layers = _reparameterize_layers(task, structure, current, is_incremental=False)
    reinitialized = select_layers_to_reinitialize(
        objective, boundary, warm_start, layers, is_automatic, is_single_layer
    )
    # A single layer needs no symmetry breaking, but relu has no gradient at 0.
    ends_in_relu = boundary.activation is not None and boundary.activation.func is ops.relu
    for layer in reinitialized:
        layer.reinitialize_weights(to_zero=is_single_layer and not ends_in_relu)
    is_incremental = warm_start.is_incremental and not reinitialized
    if is_incremental:
        extended = extend_coordinates(model, previous, current, boundary.inputs)
        objective = _build_objective(split_task, structure, extended, batch_size)
        layers = _reparameterize_layers(task, structure, extended, is_incremental=True)
    is_large_sample = len(task.X) >= MIN_SAMPLE_ROWS and model.fitted_coordinates is not None
    keeps_old_units = warm_start.has_changed_units and not (is_automatic or reinitialized)
    keeps_record = is_incremental or (keeps_old_units and model.fitted_coordinates)
    if warm_start.has_variation and not keeps_record:
        current.record(model)

    is_isotropic = (
        structure.whitening == "all"
        and batch_size >= row_count
        and layers[0].inputs.whitening_matrix is not None
    )
    default_epochs = LEAST_SQUARES_EPOCHS if is_isotropic else compute_default_epochs(objective)
    if is_incremental and warm_start.is_trained and not warm_start.has_variation:
        default_epochs = 1  # one row or one class is fitted best by a constant
    config = TrainingConfig(
        objective,
        epochs or default_epochs,
        is_auto_scaled=True,
        is_automatic=is_automatic,
        stopping_rule=stopping_rule,
        standardized=_list_standardized_data(task, structure, parameters),
        is_incremental=is_incremental,
        has_changed_units=keeps_old_units and is_large_sample,
    )
    if is_isotropic:
        return config, StandardizedOptimizer(parameters, layers, None)
    is_cold_start = bool(layers) and len(reinitialized) == len(layers)
    adam = _create_adam(task, config, warm_start, is_single_layer, is_cold_start)
    return config, StandardizedOptimizer(parameters, layers, adam)


def _create_adam(
    task: TrainingTask,
    config: TrainingConfig,
    warm_start: WarmStart,
    is_single_layer: bool,
    is_cold_start: bool,
) -> ScheduledAdam:
    total_steps = config.epochs * config.steps_per_epoch
    peak_lr = 0.1 if is_single_layer else 0.01
    # Adam's first steps have full size for any gradient, which would perturb trained weights.
    warmup_steps = 1 if is_cold_start else min(max(total_steps // 4, 10), 50)
    # A cross-entropy has no minimum on a few rows or on one class, so full-size steps would
    # continue long after those rows are classified, at the expense of all others.
    is_small_or_single_class = len(task.X) < MIN_SAMPLE_ROWS or not warm_start.has_variation
    has_no_minimum = is_small_or_single_class and task.loss in losses.CROSS_ENTROPIES
    min_eps = INCREMENTAL_EPS if config.is_incremental and has_no_minimum else 0.0
    return ScheduledAdam(task.model.parameters(), peak_lr, total_steps, warmup_steps, min_eps)


def _analyze_model(task: TrainingTask, parameters: list[Value]) -> _ModelStructure:
    """Run one forward pass on a sample of the rows, and inspect its graph."""
    model, X, y = task.model, task.X, task.y
    is_builtin_layer = len(get_layers(model)) == 1
    stride = 1 if is_builtin_layer else len(X) // limit_row_count(X, PROBE_ROW_COUNT) + 1
    with set_training_mode(model, training=False):
        output = model(X[::stride])
        warn_of_unregistered_parameters(model, task.loss(output, y[::stride]))
    inputs, outputs, activation = find_boundary_layers(output, parameters)
    if stride > 1:
        inputs = {layer: _expand_sample(sample, X, stride) for layer, sample in inputs.items()}
    is_affine = len(inputs) == 1 and inputs.keys() == outputs.keys() and len(parameters) == 2

    whitening: Literal["all", "significant"] | None = None
    if is_affine:
        (data,) = inputs.values()
        if len(data) >= len(X) and task.loss is losses.mse and activation is None:
            whitening = "all"
        elif len(data) == len(X):
            has_weight_penalty = task.loss(output.detach(), y[::stride]).requires_grad
            whitening = None if has_weight_penalty else "significant"  # a penalty conditions it

    targets, standardizes_outputs = None, False
    if task.is_minimized_at_targets(activation):
        shape = output.shape[1:]
        width = max((column + layer.bias.size for layer, column in outputs.items()), default=0)
        standardizes_outputs = bool(outputs) and width in (1, *shape[-1:])
        if not standardizes_outputs:
            width = shape[0] if len(shape) == 1 else 1
        targets = y.reshape(-1, width).astype(float)
    return _ModelStructure(
        BoundaryLayers(inputs, outputs, activation),
        is_single_layer=is_affine or is_builtin_layer,
        whitening=whitening,
        targets=targets,
        standardizes_outputs=standardizes_outputs,
        ends_in_sigmoid=getattr(output, "op", None) is ops.sigmoid,
    )


def _expand_sample(sample: Array, X: Array, stride: int) -> Array:
    """Return all of `X` if `sample` is `X[::stride]`, which may miss a rare category."""
    rows = X.astype(sample.dtype, copy=False)
    is_unmodified = np.array_equal(sample.ravel(), rows[::stride].ravel())
    return rows.reshape(-1, sample.shape[1]) if is_unmodified else sample


def _compute_coordinates(task: TrainingTask, structure: _ModelStructure) -> Coordinates:
    inputs = {}
    for layer, data in structure.boundary.inputs.items():
        if layer.weight.dtype == np.float32:
            check_float32_resolution(data if task.uncast_X is None else task.uncast_X, "input")
        inputs[layer] = compute_input_scaling(data, structure.whitening == "all")
    if structure.targets is None:
        return Coordinates(inputs, None)
    dtypes = [layer.weight.dtype for layer in structure.boundary.outputs]
    if structure.standardizes_outputs and np.float32 in dtypes:
        check_float32_resolution(structure.targets, "target")
    # A loss other than mse may ignore outliers, so its scale must ignore them too.
    is_robust = task.loss is not losses.mse
    return Coordinates(inputs, compute_target_scaling(structure.targets, is_robust))


def _reparameterize_layers(
    task: TrainingTask, structure: _ModelStructure, coordinates: Coordinates, is_incremental: bool
) -> list[LayerReparameterization]:
    boundary, inputs = structure.boundary, dict(coordinates.inputs)
    for layer, data in boundary.inputs.items():
        if structure.whitening == "all":
            min_std = 1.0 if is_incremental else 0.0  # a few rows must not amplify any direction
            inputs[layer] = add_whitening(inputs[layer], data, min_std=min_std)
        elif structure.whitening == "significant" and not is_incremental:
            inputs[layer] = add_whitening(inputs[layer], data, _encode_one_hot(task))

    outputs: dict[AffineLayer, Scaling] = {}
    if coordinates.targets and structure.standardizes_outputs:
        centered_columns = set()  # of layers that are summed, only the first adds the mean
        for layer, column in boundary.outputs.items():
            scaling = coordinates.targets.select_columns(column, layer.bias.size)
            is_centered = column in centered_columns
            outputs[layer] = replace(scaling, mean=0 * scaling.mean) if is_centered else scaling
            centered_columns.add(column)
    return [
        LayerReparameterization(layer, inputs.get(layer), outputs.get(layer))
        for layer in boundary.list_layers()
    ]


def _encode_one_hot(task: TrainingTask) -> FloatArray:
    """Return the targets as a matrix, with class indices expanded to one column per class."""
    y = task.y.reshape(len(task.y), -1)
    if task.loss in losses.MULTICLASS_LOSSES and y.shape[1] == 1:
        y = y == np.unique(y)
    return y.astype(float)


def _list_standardized_data(
    task: TrainingTask, structure: _ModelStructure, parameters: list[Value]
) -> tuple[str, ...]:
    inputs = list(structure.boundary.inputs.values())
    if not all(parameter.requires_grad for parameter in parameters):
        # An input layer may be reading a frozen layer's activations instead of X.
        inputs = [data for data in inputs if np.array_equal(data[0], task.X[0].ravel())]
    flags = {"inputs": bool(inputs), "targets": structure.standardizes_outputs}
    return tuple(name for name, is_standardized in flags.items() if is_standardized)


def _build_objective(
    task: TrainingTask, structure: _ModelStructure, coordinates: Coordinates, batch_size: int
) -> Objective:
    """Return the objective, in which mse and mae weigh each target column by its own scale."""
    if task.loss is losses.binary_cross_entropy and structure.ends_in_sigmoid:
        return Objective(task, _compute_sigmoid_cross_entropy, batch_size)
    if coordinates.targets is None or task.loss not in (losses.mse, losses.mae):
        return Objective(task, task.loss, batch_size)
    scale = coordinates.targets.scale
    loss = _standardize_loss(task.loss, scale.astype(task.model.parameters()[0].dtype))
    exponent = 2 if task.loss is losses.mse else 1
    return Objective(task, loss, batch_size, scale.item() ** exponent if len(scale) == 1 else None)


def _standardize_loss(loss: Loss, scale: FloatArray) -> Loss:
    divisor = scale.item() if len(scale) == 1 else scale
    return lambda prediction, target: loss(prediction / divisor, target / divisor)


def _compute_sigmoid_cross_entropy(probability: Value, target: Array) -> Value:
    """Return the binary cross-entropy, finite even where the sigmoid has rounded to 0 or 1."""
    if probability.op:
        return losses.binary_cross_entropy_with_logits(probability.inputs[0], target)
    eps = float(np.finfo(probability.dtype).eps)  # no graph was recorded, so there is no logit
    return losses.binary_cross_entropy(probability.clip(eps, 1 - eps), target)
