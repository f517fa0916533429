"""The update rules of the default optimizer, and their application in standardized coordinates."""

import math

import numpy as np

from ...engine import Value, apply_updates, get_data
from ...nn import Adam, Optimizer
from ...utils import Data
from .reparameterization import LayerReparameterization


class ScheduledAdam(Adam):
    """Adam with a linear warmup and a cosine decay of the learning rate to 0.

    Parameters
    ----------
    params
        The leaves to update.
    peak_lr
        The learning rate before warmup and decay are applied.
    total_steps, warmup_steps
        The lengths of the decay and of the warmup. Both start at the first step.
    min_eps
        A lower bound on Adam's `eps`. Gradients below it take proportionally smaller steps.
    """

    def __init__(
        self,
        params: list[Value],
        peak_lr: float,
        total_steps: int,
        warmup_steps: int,
        min_eps: float,
    ) -> None:
        super().__init__(params, peak_lr, betas=(0.9, 0.99))
        self.peak_lr, self.total_steps, self.warmup_steps = peak_lr, total_steps, warmup_steps
        self.min_eps, self.step_count = min_eps, 0

    def compute_updates(self, gradients: dict[Value, Data]) -> dict[Value, Data]:
        """Advance the schedule, and return the update of each parameter in `gradients`."""
        if self.step_count == 0:  # a custom loss has any scale, and eps must be small beside it
            max_gradient = max(
                np.max(np.abs(gradient), initial=0) for gradient in gradients.values()
            )
            self.eps = max(1e-8 * (max_gradient or 1.0), self.min_eps)
        cosine_decay = (1 + math.cos(math.pi * self.step_count / self.total_steps)) / 2
        self.step_count += 1
        self.lr = self.peak_lr * cosine_decay * min(1, self.step_count / self.warmup_steps)
        return super().compute_updates(gradients)


class StandardizedOptimizer(Optimizer):
    """Converts gradients to standardized coordinates, steps there, and converts the updates back.

    Parameters
    ----------
    params
        The leaves to update.
    layers
        The reparameterized layers. Other parameters keep their original coordinates.
    adam
        The update rule, or None for gradient descent on a whitened least-squares problem.
    """

    def __init__(
        self, params: list[Value], layers: list[LayerReparameterization], adam: ScheduledAdam | None
    ) -> None:
        # With whitened inputs and full batches, the Hessian of mse is 2 / output_count times the
        # identity, so this rate covers a third of the distance to the minimum at each step.
        super().__init__(params, adam.peak_lr if adam else layers[0].bias.size / 6)
        self.layers, self.adam = layers, adam
        self._update_factors: dict[Value, float] = {}

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        gradients = {
            p: gradient for p, gradient in self.collect_gradients().items() if p.requires_grad
        }
        layers, frozen = [], []
        for layer in self.layers:
            if layer.weight in gradients or layer.bias in gradients:
                layers.append(layer)
                for parameter in (layer.weight, layer.bias):
                    if parameter not in gradients:  # a callback has frozen it
                        gradients[parameter] = np.zeros(parameter.shape)
                        frozen.append(parameter)
                gradients[layer.weight], gradients[layer.bias] = layer.standardize_gradients(
                    gradients[layer.weight], gradients[layer.bias]
                )
        updates = self._compute_updates(gradients)
        for layer in layers:
            updates[layer.weight], updates[layer.bias] = layer.unstandardize_updates(
                updates[layer.weight], updates[layer.bias]
            )
        for parameter in frozen:
            del updates[parameter]
        apply_updates(updates)

    def _compute_updates(self, gradients: dict[Value, Data]) -> dict[Value, Data]:
        if self.adam is None:
            return {parameter: -self.lr * gradient for parameter, gradient in gradients.items()}
        if self.adam.step_count % 10 == 0:
            self._update_factors = self._compute_update_factors()
        updates = self.adam.compute_updates(gradients)
        for parameter, factor in self._update_factors.items():
            if parameter in updates:
                updates[parameter] = updates[parameter] * factor
        return updates

    def _compute_update_factors(self) -> dict[Value, float]:
        """Return each parameter's RMS, if above 1, so that large weights take relative steps."""
        weights = {parameter: get_data(parameter) for parameter in self.params}
        for layer in self.layers:
            U, weights[layer.bias] = layer.compute_standardized_weights()
            inverse = layer.inputs.inverse_whitening_matrix
            weights[layer.weight] = U if inverse is None else U @ inverse
        rms = {p: math.sqrt(np.vdot(data, data) / (p.size or 1)) for p, data in weights.items()}
        return {parameter: factor for parameter, factor in rms.items() if factor > 1}
