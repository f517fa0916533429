"""Warnings and errors for parameters that would not train, and for models that did not learn."""

import numpy as np

from ..engine import Parameter, Value, get_base_and_index, get_gradient, sort_topologically
from ..nn import LOSSES, Module, Optimizer, collect_named_tensors, get_layers, is_fully_builtin
from ..utils import Array, warn_caller
from .config import TrainingConfig
from .dataset import has_distinct_rows
from .loop import BackpropFunction

_NO_GENERALIZATION = "the model may be too simple, or X may not predict y on unseen rows"
_TRAIN_ON_ALL_ROWS = (
    "fit kept the weights that best predicted a validation split, so to train on every row, as "
    "for a truth table, pass epochs="
)


def warn_of_unregistered_parameters(model: Module, loss: Value) -> None:
    """Warn if `loss` depends on a trainable `Parameter` that is not in `model`."""
    registered = {
        get_base_and_index(parameter)[0] for parameter in collect_named_tensors(model)[0].values()
    }
    for node in sort_topologically([loss]):
        base, _ = get_base_and_index(node)
        if isinstance(base, Parameter) and base.requires_grad and base not in registered:
            warn_caller(
                f"the loss depends on {base.label or 'a Parameter'}, which is not in the model, so "
                "it is neither trained nor saved; to train it, make it an attribute of the model"
            )
            return


class StaleOptimizerCheck:
    """Raises if an optimizer holds replaced parameters instead of the model's current ones.

    An optimizer may hold a subset of the model, and parameters outside the model that the loss
    uses. It is stale if it holds a parameter that is in neither the model nor the loss, while a
    parameter of the model gets a gradient and is not optimized. The optimizer that `fit`
    creates must hold every such parameter.
    """

    def __init__(self, config: TrainingConfig, optimizer: Optimizer) -> None:
        self.model, self.optimizer = config.objective.task.model, optimizer
        self.is_default = config.is_auto_scaled
        self.has_builtin_loss = config.objective.task.loss in LOSSES
        self.is_pending = True  # whether to check after the next backward pass

    def wrap_backprop(self, backpropagate_batch: BackpropFunction) -> BackpropFunction:
        """Return `backpropagate_batch` followed by the check, whenever `is_pending` is set."""

        def backpropagate_checked(X: Array, y: Array) -> float:
            loss = backpropagate_batch(X, y)
            if self.is_pending:
                self.is_pending = False
                if not self._is_optimizing_all_layers():
                    self._check_parameters()
            return loss

        return backpropagate_checked

    def _is_optimizing_all_layers(self) -> bool:
        """Fast path: built-in code uses no other parameters, so no traversal is needed."""
        if not (self.has_builtin_loss and is_fully_builtin(self.model)):
            return False
        used = {p for layer in get_layers(self.model) for p in (layer.weight, layer.bias)}
        return used.issubset(getattr(self.optimizer, "params", ()))

    def _check_parameters(self) -> None:
        current = {get_base_and_index(parameter)[0] for parameter in self.model.parameters()}
        optimized = {
            get_base_and_index(parameter)[0] for parameter in getattr(self.optimizer, "params", ())
        }
        unused = [p for p in optimized - current if get_gradient(p) is None]
        omitted = {p for p in current - optimized if get_gradient(p) is not None}
        if not omitted or not (unused or self.is_default):
            return
        named_parameters = collect_named_tensors(self.model)[0].items()
        names = ", ".join(name for name, p in named_parameters if p in omitted)
        if self.is_default:
            raise ValueError(
                f"the model gained {names or 'parameters'} during fit, which would never train; "
                "add or replace layers between calls of fit"
            )
        if names:
            raise ValueError(
                f"optimizer holds {len(unused)} parameters that neither the model nor the loss "
                f"uses, and does not hold {names}, which would never train; after replacing a "
                "layer or the model, create the optimizer again and call fit with it"
            )


def check_against_baseline(
    config: TrainingConfig, final_loss: float, validation_loss: float | None
) -> None:
    """Report a model that is no better than a constant prediction, with the probable cause.

    Parameters
    ----------
    config
        The settings of the finished run.
    final_loss
        The training loss of the final weights.
    validation_loss
        Their loss on the validation rows, if `fit` split those off itself.

    Raises
    ------
    RuntimeError
        If an automatic run ends at more than twice the baseline loss. Other failures are warnings.
    """
    objective, task = config.objective, config.objective.task
    scale_problem = _describe_scale_problem(config)
    # A few epochs on well-scaled data are not expected to reach the baseline.
    if not (scale_problem or config.is_automatic) or not objective.baseline_loss > 0:
        return
    if not has_distinct_rows(task.y):
        return
    loss_ratio = final_loss / objective.baseline_loss
    expects_margin = config.has_changed_units or (scale_problem and config.is_automatic)
    if loss_ratio < (0.5 if expects_margin else 0.9999):
        if validation_loss is not None and task.validation:
            baseline = objective.evaluate_baseline(task.validation)
            ratios = loss_ratio, validation_loss / baseline if baseline > 0 else 0
            if max(ratios) > 0.9 and min(ratios) > 0.5:  # an outlier inflates only one of them
                warn_caller(
                    "the model is barely better than a constant prediction: "
                    f"{_NO_GENERALIZATION}; {_TRAIN_ON_ALL_ROWS}"
                )
        return

    outputs = task.model.predict(task.X[:1000])
    parameters = collect_named_tensors(task.model)[0].items()
    zero_gradient_names = [
        name for name, p in parameters if p.requires_grad and not np.any(get_gradient(p))
    ]
    if config.is_automatic and np.abs(outputs).max() <= 1 < abs(task.y.mean()):
        cause = "the output is too small, as a tanh is when the targets are beyond its range"
    elif scale_problem:
        cause = scale_problem
    elif zero_gradient_names:
        cause = (
            f"the gradient of {zero_gradient_names[0]} is zero; look for a step function, a dead "
            "or saturated activation, or a model that is too simple"
        )
    else:
        cause = _NO_GENERALIZATION
    message = (
        f"training ended with {loss_ratio:.3g} times the loss that a constant would reach: "
        f"{cause}. The outputs range from {outputs.min():.3g} to {outputs.max():.3g}, and the "
        f"targets from {task.y.min():.3g} to {task.y.max():.3g}"
    )
    if validation_loss is not None:
        message += f"; {_TRAIN_ON_ALL_ROWS}"
    if config.is_automatic and loss_ratio > 2:
        raise RuntimeError(message)
    warn_caller(message)


def _describe_scale_problem(config: TrainingConfig) -> str:
    """Describe data whose magnitude prevents training, and the remedy. Empty if there is none."""
    if config.has_changed_units:
        return (
            "the model was fitted to data of a different magnitude, and with epochs= fit only "
            "continues; use the original units, or omit epochs"
        )
    task, descriptions = config.objective.task, []
    for name, data in (("inputs", task.X), ("targets", task.y)):
        if name not in config.standardized:
            magnitude = max(float(data.max()), -float(data.min()))
            if not 1e-3 < magnitude < 30:
                descriptions.append(f"the {name} reach {magnitude:.3g} in magnitude")
    if not descriptions:
        return ""
    alternative = "" if config.is_automatic else ", or give no optimizer and no epochs"
    return f"{' and '.join(descriptions)}, and were not rescaled; standardize them{alternative}"
