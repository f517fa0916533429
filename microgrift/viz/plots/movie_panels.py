"""The panels of a `Movie`: which ones suit a model, and how each is drawn at one step."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ...utils import Array
from ..colors import LINE_COLOR, NEGATIVE_COLOR
from ..objective import Objective
from .axes import add_note, set_axis_labels
from .gradients import draw_gradient_bars
from .landscape import draw_loss_surface, draw_path
from .neurons import compute_hidden_activations, plot_neurons
from .results import (
    choose_threshold,
    describe_hidden_losses,
    draw_decision_regions,
    mask_hidden_losses,
    plot_fit,
    plot_loss_curve,
)
from .training_log import Frame, TrainingLog

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 500


class MoviePanels:
    """Draws the panels of each frame. The model must hold that frame's state during a call.

    `draw_functions` has one function of (axes, step) per panel. The constructor expects the model
    in its final state.
    """

    def __init__(
        self,
        log: TrainingLog,
        frames: dict[int, Frame],
        loss_name: str,
        surface_objective: Objective | None,
        dataset: tuple[Array, Array],
        column_names: tuple[list[object], list[object]],
    ) -> None:
        self.model, self.points = log.model, log.points.items
        self.frames, self.loss_name, self.surface_objective = frames, loss_name, surface_objective
        self.input_names, self.target_names = column_names
        rows = np.sort(np.random.default_rng(0).permutation(len(dataset[0]))[:MAX_ROWS])
        self.inputs, self.targets = inputs, targets = dataset[0][rows], dataset[1][rows]
        self.gradients = [frame.gradient_rms for frame in frames.values() if frame.gradient_rms]
        self.threshold: float | None = None

        input_count, target_count = inputs[0].size, targets[:1].size
        output_count = self.model.predict(inputs[:2]).size // len(inputs[:2])
        is_multiclass = output_count > 1 and target_count == 1
        is_binary = len(set(targets.ravel())) == 2 and output_count == target_count

        self.draw_functions: list[Callable[[Axes, int], None]] = [self._draw_loss]
        if inputs.shape[1:] == (2,) and (is_multiclass or is_binary):
            if output_count == 1:
                self.threshold = choose_threshold(self.model, inputs, targets)
            self.draw_functions.append(self._draw_boundary)
        elif output_count == target_count == 1 and targets.dtype != object:
            self.draw_functions.append(self._draw_fit)
        with suppress(IndexError):  # an embedding is not defined between its integer inputs
            if input_count <= 2 and (layers := compute_hidden_activations(self.model, inputs)):
                magnitudes = [np.abs(np.nan_to_num(layer, posinf=0, neginf=0)) for layer in layers]
                self.activation_scale = max(float(np.quantile(x, 0.95)) for x in magnitudes)
                self.draw_functions.append(self._draw_neurons)
        if log.path_weights and surface_objective:
            self.draw_functions.append(self._draw_landscape)
        elif any(len(rms) > 1 and any(rms.values()) for rms in self.gradients):
            self.draw_functions.append(self._draw_gradients)

    def _draw_loss(self, ax: Axes, step: int) -> None:
        curves = [
            _extract_known_losses({k: point.reported_loss for k, point in self.points.items()}),
            _extract_known_losses({k: frame.loss for k, frame in self.frames.items()}),
        ]
        if not ax.lines:
            plot_loss_curve(
                ax, *curves[0], color=LINE_COLOR, marker="", label="reported by training"
            )
            label = f"{self.loss_name} of each frame"
            plot_loss_curve(
                ax, *curves[1], color=NEGATIVE_COLOR, marker=".", linestyle="", label=label
            )
            last_step = max(self.frames)
            ax.set(xlabel="step", xlim=(-0.05 * last_step, 1.05 * last_step), ylim=ax.get_ylim())
            _add_legend_above(ax)
        for text in list(ax.texts):
            text.remove()
        notes = []
        for line, (steps, losses) in zip(ax.lines, curves):
            steps, losses = steps[steps <= step], losses[steps <= step]
            line.set_data(steps, mask_hidden_losses(losses))
            notes.append(describe_hidden_losses(steps, losses, "step"))
        if note := notes[0] or notes[1]:
            add_note(ax, note)

    def _draw_landscape(self, ax: Axes, step: int) -> None:
        steps = np.array(list(self.points))
        path = np.array([point.weights for point in self.points.values()])
        if self.surface_objective and not ax.collections:
            draw_loss_surface(ax, self.surface_objective, path)
        for artist in (*ax.lines, *ax.texts):
            artist.remove()
        draw_path(ax, steps[steps <= step], path[steps <= step])

    def _draw_boundary(self, ax: Axes, step: int) -> None:
        _remove_artists(ax)
        draw_decision_regions(ax, self.model, self.inputs, self.targets, self.threshold)
        set_axis_labels(ax, *(self.input_names or ["x[0]", "x[1]"]))

    def _draw_fit(self, ax: Axes, step: int) -> None:
        _remove_artists(ax)
        has_one_input = self.inputs[0].size == 1
        low, high = _compute_limits(self.targets)
        ax.set(
            xlim=_compute_limits(self.inputs) if has_one_input else (low, high), ylim=(low, high)
        )
        plot_fit(self.model, self.inputs, self.targets, ax)
        predictions = self.model.predict(self.inputs)
        if outside_count := np.count_nonzero((predictions < low) | (predictions > high)):
            add_note(ax, f"{outside_count} of {len(predictions)} predictions are outside the view")
        _add_legend_above(ax)
        x_label = (self.input_names or ["x"])[0] if has_one_input else "prediction"
        set_axis_labels(ax, x_label, (self.target_names or ["y"])[0])

    def _draw_neurons(self, ax: Axes, step: int) -> None:
        _remove_artists(ax)
        plot_neurons(self.model, self.inputs, ax, self.activation_scale)

    def _draw_gradients(self, ax: Axes, step: int) -> None:
        _remove_artists(ax)
        all_values = [value for rms in self.gradients for value in rms.values()]
        rms_by_layer = self.frames[step].gradient_rms
        draw_gradient_bars(ax, rms_by_layer or self.gradients[0], all_values)
        ax.set_title(f"gradient of {self.loss_name}", size="medium")
        if rms_by_layer is None:  # the bars were drawn only for their limits and tick labels
            _remove_artists(ax)
            add_note(ax, "no gradient was computed at these weights")


def _extract_known_losses(losses: dict[int, float | None]) -> tuple[Array, Array]:
    """Return the steps whose loss is known, and those losses."""
    steps = [step for step, loss in losses.items() if loss is not None]
    return np.array(steps, int), np.array([losses[step] for step in steps], float)


def _remove_artists(ax: Axes) -> None:
    """Empty `ax`. `ax.clear()` would also rebuild the ticks, which dominates a frame's cost."""
    for artist in (*ax.lines, *ax.collections, *ax.images, *ax.patches, *ax.texts):
        artist.remove()


def _add_legend_above(ax: Axes) -> None:
    options = {"ncols": 3, "frameon": False, "fontsize": "small", "columnspacing": 1}
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), handlelength=1, **options)


def _compute_limits(data: Array) -> tuple[float, float]:
    low, high = float(data.min()), float(data.max())
    margin = 0.15 * (high - low) or 1.0
    return low - margin, high + margin
