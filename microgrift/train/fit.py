"""`fit`: argument validation, and the epoch loop with its callback and stopping rules."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..compiler import Backend, compile
from ..engine import Value, enable_grad, get_data
from ..nn import BatchNorm1d, Module, Optimizer, list_modules, set_training_mode
from ..utils import iterate_with_progress
from .auto_scale import configure_auto_scaled_training
from .config import TrainingConfig, configure_plain_training
from .dataset import iterate_batches
from .diagnostics import check_against_baseline
from .fitted_attributes import set_fitted_attributes, tune_threshold
from .loop import History, Loss
from .steps import EpochTrainer
from .stopping import BestSnapshot, DivergenceMonitor, has_converged, is_overfitting
from .task import PROBE_ROW_COUNT, TrainingTask


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    seed: int | None = None,
    progress: bool = True,
    callback: Callable[[History], object] | None = None,
    backend: Backend = "numpy",
) -> History:
    """Train a model in place on the rows of `X` and their targets `y`.

    Parameters
    ----------
    model
        The module to train. A trained model continues from its weights. Parameters whose
        `requires_grad` is False are not changed.
    X, y
        Lists, arrays or dataframes with one row per sample. `y` may contain class labels.
    loss
        A function of `(prediction, target)`. The default is `mse`, or a cross-entropy for labels.
    optimizer
        Applied to the unscaled data. The default is Adam in standardized coordinates, which
        accepts data in any units.
    epochs
        The number of passes over the rows. The default is about 2,000 steps, with early stopping
        if `optimizer` is also None.
    batch_size
        Rows per step. The default is all rows, or 64 to 256 for a multilayer model on more than
        256 rows with the default optimizer.
    validation
        A pair `(X, y)` that is evaluated after each epoch.
    seed
        Seed for shuffling and for the validation split.
    progress
        Whether to display a progress bar in a terminal or a notebook.
    callback
        Called with the `History` after each epoch. Training stops if it returns True.
    backend
        With `"numpy"`, only built-in networks and losses are compiled. `"llvm"` compiles any model
        and loss to machine code, as `compile` does, which is faster for long runs on small arrays.

    Returns
    -------
    History
        The training and validation loss of each epoch.

    Raises
    ------
    ValueError
        If the data, the loss or the optimizer does not match the model, or if `backend` is `"llvm"`
        and `compile` refuses the model or the loss.
    ModuleNotFoundError
        If `backend` is `"llvm"`, and the extra `llvm` is not installed.
    FloatingPointError
        If training diverges. The best weights are restored first.
    RuntimeError
        If a run with the default optimizer and epochs ends far worse than a constant prediction.

    Examples
    --------
    >>> from microgrift import Neuron
    >>> line = Neuron(1, "linear", seed=0)
    >>> history = fit(line, [0, 50, 100], [2, 152, 302])
    >>> round(line.w[0].data, 4), round(line.b.data, 4)
    (3.0, 2.0)
    """
    _validate_arguments(model, loss, callback, epochs=epochs, batch_size=batch_size)
    compile(model, optimizer, backend)  # validates both arguments, and traces nothing
    with enable_grad():
        task = TrainingTask(model, X, y, loss, validation, batch_size or PROBE_ROW_COUNT)
        if optimizer is None:
            config, optimizer = configure_auto_scaled_training(task, epochs, batch_size, seed)
        else:
            config = configure_plain_training(task, epochs, batch_size)
        needs_threshold = set_fitted_attributes(task, config.is_incremental)
        try:
            history = _run_epochs(
                config, optimizer, validation is None, seed, progress, callback, backend
            )
        finally:  # also after KeyboardInterrupt
            optimizer.zero_grad()
            model.zero_grad()
        if needs_threshold:
            tune_threshold(task)
        return history


def _run_epochs(
    config: TrainingConfig,
    optimizer: Optimizer,
    is_internal_split: bool,
    seed: int | None,
    progress: bool,
    callback: Callable[[History], object] | None,
    backend: Backend,
) -> History:
    """Train, and check the result. `is_internal_split` means that `validation` was None."""
    objective, task = config.objective, config.objective.task
    model, training_rows = task.model, task.training
    rng = np.random.default_rng(seed)
    has_batch_norm = any(isinstance(module, BatchNorm1d) for module in list_modules(model))
    min_batch_size = 2 if has_batch_norm else 1  # one row has no variance
    history = History()
    history.loss_function = task.loss
    best = BestSnapshot(model)
    restores_best = config.stopping_rule == "validation"
    monitor = DivergenceMonitor(config, optimizer, history)
    trainer = EpochTrainer(config, optimizer, monitor, backend, has_callback=callback is not None)

    epochs = range(1, config.epochs + 1)
    for epoch in iterate_with_progress(epochs, "epoch", progress, history.__repr__):
        # A model in training mode is left as it is: a submodule may be in eval mode on purpose.
        with nullcontext() if model.training else set_training_mode(model, training=True):
            batches = iterate_batches(training_rows, objective.batch_size, rng, min_batch_size)
            training_loss = trainer.train_epoch(batches)
        monitor.record_epoch(training_loss)
        history.loss.append(objective.convert_to_user_loss(training_loss))
        if task.validation:
            validation_loss, user_loss = objective.evaluate(task.validation)
            history.validation_loss.append(user_loss)

        if callback:
            _rescale_gradients(optimizer, objective.user_loss_factor)
            if _is_boolean_true(callback(history)):
                return history
            trainer.review_parameters()  # the callback may have replaced a layer
            if restores_best and task.validation:  # it may also have set the weights
                validation_loss, _ = objective.evaluate(task.validation)

        if restores_best:
            best.update(validation_loss, epoch)
            steps_since_best = (epoch - best.epoch) * config.steps_per_epoch
            if is_overfitting(training_loss, validation_loss, best.loss, steps_since_best):
                break
        elif config.stopping_rule == "convergence" and has_converged(history.loss, task):
            break

    if restores_best:
        best.restore()
        history.best_epoch = best.epoch
    final_loss = objective.evaluate_training_loss()
    monitor.check_final_loss(final_loss)
    check_against_baseline(
        config, final_loss, best.loss if restores_best and is_internal_split else None
    )
    return history


def _rescale_gradients(optimizer: Optimizer, user_loss_factor: float | None) -> None:
    """Convert each `.grad` to the gradient of the user's loss, for the callback to read."""
    if user_loss_factor not in (None, 1):
        for parameter in optimizer.collect_gradients():
            parameter.grad *= user_loss_factor


def _is_boolean_true(result: object) -> bool:
    """Return whether `result` is True as a bool, an array or a Value. Truthiness is not enough."""
    data = get_data(result) if isinstance(result, Value) else result
    return isinstance(data, bool | np.bool_ | np.ndarray) and np.array_equal(data, True)


def _validate_arguments(model: object, loss: object, callback: object, **counts: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a Module, such as an MLP, got {type(model).__name__}")
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function, such as microgrift.mse, got loss={loss!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be one function of the History, got callback={callback!r}")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count > 0):
            raise ValueError(f"{name} must be a positive integer, got {name}={count!r}")
