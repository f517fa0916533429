"""How `fit` runs a step: eagerly, with a compiled backward pass, or as one native call."""

from collections.abc import Iterable

from ..compiler import Backend, Program
from ..engine import Value
from ..nn import LOSSES, SGD, Adam, AdamW, Module, Optimizer, is_fully_builtin
from ..utils import Array, warn_caller
from .config import TrainingConfig
from .diagnostics import StaleOptimizerCheck
from .loop import BackpropFunction, make_backprop_function, make_step_function, train_epoch
from .stopping import DivergenceMonitor

_MIN_COMPILED_STEPS = 16  # tracing takes about as long as this many eager steps


class EpochTrainer:
    """Takes the steps of each epoch, and checks them for divergence and for a stale optimizer."""

    def __init__(
        self,
        config: TrainingConfig,
        optimizer: Optimizer,
        monitor: DivergenceMonitor,
        backend: Backend,
        has_callback: bool,
    ) -> None:
        task, loss = config.objective.task, config.objective.loss
        model = self._model = task.model
        self._optimizer, self._monitor = optimizer, monitor
        self._stale_check = StaleOptimizerCheck(config, optimizer)
        is_builtin_graph = task.loss in LOSSES and is_fully_builtin(model)
        is_builtin_optimizer = type(optimizer) in (SGD, Adam, AdamW)
        # Only the user's code can edit the model between steps, so without any it needs no guards.
        is_static = (
            is_builtin_graph
            and (config.is_auto_scaled or is_builtin_optimizer)
            and not has_callback
        )

        def compute_loss(X: Value, y: Value) -> Value:
            return loss(model(X), y)

        self._backward_program = Program(compute_loss, None, backend, is_static=is_static)
        self._step_program = None
        if backend == "llvm" and is_builtin_optimizer:
            self._step_program = Program(compute_loss, optimizer, backend, is_static=is_static)
        self._expects_machine_code = backend == "llvm"

        backpropagate_batch: BackpropFunction = self._backward_program
        if backend == "numpy":  # the default must accept any model, including a dynamic graph
            backpropagate_eagerly = make_backprop_function(model, loss)
            if not is_builtin_graph or config.epochs * config.steps_per_epoch < _MIN_COMPILED_STEPS:
                backpropagate_batch = backpropagate_eagerly
            elif not is_static:
                backpropagate_batch = _add_eager_fallback(
                    self._backward_program, backpropagate_eagerly, model
                )
        self._train_batch_in_phases = make_step_function(
            monitor.wrap_backprop(self._stale_check.wrap_backprop(backpropagate_batch)), optimizer
        )
        self.review_parameters()

    def review_parameters(self) -> None:
        """Select the step function for the model's current parameters, and schedule their check."""
        self._stale_check.is_pending = True
        self._program, self._train_batch = self._backward_program, self._train_batch_in_phases
        # In a single call, the update precedes the checks. That is safe if the optimizer holds only
        # the model's parameters: it is not stale, and the monitor restores all that it updates.
        if self._step_program and set(self._optimizer.params) <= set(self._model.parameters()):
            self._program = self._step_program
            self._train_batch = self._monitor.wrap_backprop(self._step_program)

    def train_epoch(self, batches: Iterable[tuple[Array, Array]]) -> float:
        """Take one step per batch, and return the mean loss."""
        loss = train_epoch(self._train_batch, batches)
        if self._expects_machine_code and not hasattr(self._program, "llvm_ir"):
            self._expects_machine_code = False
            warn_caller(
                'backend="llvm" generated no machine code, so training is no faster: the graph is '
                "too large, or the model or the loss modifies Python state or reads state that "
                'cannot be guarded; move that code into a callback, or use backend="numpy"'
            )
        return loss


def _add_eager_fallback(
    program: BackpropFunction, backpropagate_eagerly: BackpropFunction, model: Module
) -> BackpropFunction:
    """Return a function that calls `program` until `model` gains code that cannot be traced."""

    def backpropagate_editable(X: Array, y: Array) -> float:
        nonlocal program
        try:
            return program(X, y)
        except ValueError:
            if program is backpropagate_eagerly or is_fully_builtin(model):
                raise
        program = backpropagate_eagerly
        return program(X, y)

    return backpropagate_editable
