"""`plot_landscape`: the loss as a function of a model's two weights, and a path over it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...nn import Module
from ...train import Loss
from ..colors import ANOMALY_COLOR, LINE_COLOR, TEXT_COLOR
from ..objective import Objective, create_objective, read_dataset
from .axes import FloatArray, add_note, ensure_axes, set_axis_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID_SIZE = 40
MAX_LOSS_RATIO = 30  # the view covers the path where the loss is at most this times the initial one


def plot_landscape(
    model: Module,
    X: ArrayLike,
    y: ArrayLike,
    path: ArrayLike | None = None,
    ax: Axes | None = None,
    loss: Loss | None = None,
) -> Axes:
    """Plot the loss over the two weights of a model, with an optimization path.

    If the path diverges, a note gives the step at which it leaves the view.

    Parameters
    ----------
    model
        A model with exactly two scalar parameters. They are restored afterward.
    X, y
        The inputs and the targets, one row per sample.
    path
        Pairs of weights, of shape (n, 2), from step 0. By default, the current weights.
    ax
        The axes to draw on. By default, those of a new figure.
    loss
        The loss function. By default, the one that `fit` would choose.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the model does not have two weights, or `path` does not start with a finite pair.
    """
    if len(weights := model.scalar_parameters()) != 2:
        raise ValueError(f"plot_landscape requires a model with two weights, got {len(weights)}")
    objective = create_objective(model, *read_dataset(model, X, y), loss)
    points = np.array([[weight.data for weight in weights]] if path is None else path, float)
    if points.shape[1:] != (2,) or not len(points):
        raise ValueError(f"path must be a list of pairs of weights, got shape {points.shape}")
    if not np.isfinite(points[0]).all():
        raise ValueError(f"path must start at finite weights, got {points[0].tolist()}")
    ax = ensure_axes(ax)
    draw_loss_surface(ax, objective, points)
    draw_path(ax, np.arange(len(points)), points)
    return ax


@contextmanager
def preserve_state(model: Module) -> Iterator[None]:
    """Restore the model's state after a block that tries other, possibly diverged, weights."""
    state = model.state_dict()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        model.load_state_dict(state)


def draw_loss_surface(ax: Axes, objective: Objective, path: FloatArray) -> None:
    """Draw the contours of the loss, over a region that contains `path` and the nearest minimum."""
    weights = objective.model.scalar_parameters()

    def compute_loss(point: FloatArray) -> float:
        weights[0].data, weights[1].data = map(float, point)
        return float(objective.compute_loss().item())

    with preserve_state(objective.model):
        max_loss = MAX_LOSS_RATIO * abs(compute_loss(path[0]))
        samples = [*path[:: len(path) // 100 + 1], path[-1]]
        samples = [x for x in samples if np.isfinite(x).all() and compute_loss(x) <= max_loss]
        best_point = min([path[0], *samples], key=compute_loss)
        covered = np.array([path[0], *samples, _take_newton_step(compute_loss, best_point)])
        extent = np.ptp(covered, axis=0)
        margin = 0.25 * extent + 0.1 * (extent.max() or 10)
        low, high = covered.min(axis=0) - margin, covered.max(axis=0) + margin
        grid_x, grid_y = np.meshgrid(*np.linspace(low, high, GRID_SIZE).T)
        surface = np.apply_along_axis(compute_loss, 2, np.dstack([grid_x, grid_y]))

    finite_losses = surface[np.isfinite(surface)]
    levels = finite_losses.min() + (np.ptp(finite_losses) or 1) * np.linspace(0, 1, 15) ** 2
    ax.contourf(grid_x, grid_y, surface, levels, cmap="Blues_r", alpha=0.5)
    ax.contour(grid_x, grid_y, surface, levels, colors=LINE_COLOR, linewidths=0.5)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    set_axis_labels(ax, *(x.label or f"weight {index}" for index, x in enumerate(weights)))
    ax.set_title(f"{objective.name}, lower where darker", size="medium")


def draw_path(ax: Axes, steps: NDArray[np.integer], path: FloatArray) -> None:
    """Draw each segment that joins consecutive steps and has an endpoint inside the view."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    is_inside = np.all((low <= path) & (path <= high), axis=1)
    has_segment = (np.diff(steps) == 1) & (is_inside[:-1] | is_inside[1:])
    vertices = np.insert(path, np.flatnonzero(~has_segment) + 1, np.nan, axis=0)  # nan is a gap
    ax.plot(*vertices.T, ".-", color=ANOMALY_COLOR, markersize=5, linewidth=1.2, in_layout=False)
    ax.plot(*path[0], "o", color=TEXT_COLOR)
    if not is_inside.all():
        add_note(ax, f"the path leaves the view at step {steps[is_inside.argmin()]:,}")


def _take_newton_step(compute_loss: Callable[[FloatArray], float], point: FloatArray) -> FloatArray:
    """Return the minimum of the local quadratic approximation, or `point` if that is no better."""
    offsets = np.diag(1e-3 * (np.abs(point) + 1))

    def estimate_gradient(x: FloatArray) -> FloatArray:  # central differences, in units of offsets
        return np.array([(compute_loss(x + h) - compute_loss(x - h)) / 2 for h in offsets])

    differences = [estimate_gradient(point + h) - estimate_gradient(point - h) for h in offsets]
    hessian = np.array(differences) / 2
    if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian).min() <= 0:
        return point
    minimum: FloatArray = point - offsets @ np.linalg.solve(hessian, estimate_gradient(point))
    return minimum if compute_loss(minimum) < compute_loss(point) else point
