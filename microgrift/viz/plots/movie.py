"""`Movie`: records a model during training, and renders the recording as an animation."""

from __future__ import annotations

import base64
import io
import json
import math
import os
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...engine import Value
from ...nn import Module, cross_entropy
from ...train import History, Loss
from ...utils import iterate_with_progress
from ..objective import Objective, create_objective, read_dataset
from ..output import embed_in_iframe, get_file_format
from .axes import get_axis_labels, require_matplotlib
from .gradients import compute_gradient_rms
from .landscape import preserve_state
from .movie_panels import MoviePanels
from .training_log import Frame, TrainingLog

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from PIL.Image import Image

FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 150, 2000
PANEL_PADDING = 4  # pixels


class _Animation(NamedTuple):
    """The image and the title of each frame, and the region of each panel in those images."""

    images: list[Image]
    titles: list[str]
    panel_boxes: list[list[int]]  # left, top, width and height, in pixels


class Movie:
    """An animation of training. Pass it to `fit` as the callback, or call `add` after each step.

    The loss and the gradients in a frame are those of the weights in that frame.

    Parameters
    ----------
    model
        The model that will be trained. Its current state is step 0.
    X, y
        The inputs and the targets, one row per sample.
    loss
        The loss function that is evaluated on `X` and `y` for each frame. By default, the frames
        show the losses passed to `add`, or under `fit` the loss that `fit` minimizes.

    Examples
    --------
    >>> from microgrift import Neuron, fit
    >>> line, X, y = Neuron(1, "linear"), [0, 1, 2], [1, 3, 5]
    >>> movie = Movie(line, X, y)
    >>> history = fit(line, X, y, callback=movie)  # then movie.save("line.gif")
    """

    def __init__(self, model: Module, X: ArrayLike, y: ArrayLike, loss: Loss | None = None) -> None:
        self.model, self.loss = model, loss
        self.X, self.y = (np.array(array) for array in read_dataset(model, X, y))
        self._column_names = get_axis_labels(X), get_axis_labels(y)
        self._log = TrainingLog(model)
        self._history: History | None = None

    @property
    def steps(self) -> int:
        """The number of steps recorded so far."""
        return self._log.step_count

    def add(self, loss: float | Value) -> None:
        """Record one step of a training loop, after the weights have been updated.

        Parameters
        ----------
        loss
            The loss whose gradient the step used. A Value is paired with the weights in its graph,
            and a plain number with the weights at the previous call.
        """
        self._log.add_update(loss)

    def __call__(self, history: History) -> None:
        """Record one epoch, as the callback of `fit`.

        Parameters
        ----------
        history
            The losses so far.
        """
        self._history = history
        self._log.add_epoch(history.loss[-1])

    def save(self, path: str | os.PathLike[str], progress: bool = True) -> None:
        """Write the movie to a file.

        Parameters
        ----------
        path
            Must end in `.gif`, or in `.html` for a page with a slider. A leading `~` is expanded.
        progress
            Whether to show a progress bar in a terminal or a notebook.

        Raises
        ------
        ValueError
            If `path` has another suffix, or no step has been recorded.
        """
        content = self.render(get_file_format(path, ("gif", "html")), progress)
        Path(os.path.expanduser(path)).write_bytes(content)

    def render(self, file_format: str, progress: bool = True) -> bytes:
        """Return the bytes that `save` would write.

        Parameters
        ----------
        file_format
            "gif" or "html".
        progress
            Whether to show a progress bar in a terminal or a notebook.

        Returns
        -------
        bytes
            The content of the file.

        Raises
        ------
        ValueError
            If no step has been recorded.
        """
        animation = self._render_animation(progress)
        if file_format == "html":
            return _create_page(animation).encode()
        images = animation.images
        durations = [FRAME_MILLISECONDS] * (len(images) - 1) + [LAST_FRAME_MILLISECONDS]
        file = io.BytesIO()
        images[0].save(
            file, "gif", save_all=True, append_images=images[1:], duration=durations, loop=0
        )
        return file.getvalue()

    def _repr_html_(self) -> str:
        animation = self._render_animation(progress=True)
        last_image = animation.images[-1]
        fallback_html = f'<img src="{_encode_data_url(last_image)}">'
        return embed_in_iframe(_create_page(animation), last_image.height + 70, fallback_html)

    def _render_animation(self, progress: bool) -> _Animation:
        if not self.steps:
            raise ValueError(
                "the movie has no steps; pass it to fit as callback=, or call add(loss)"
            )
        with require_matplotlib():
            from matplotlib.backends.backend_agg import FigureCanvasAgg
            from matplotlib.figure import Figure
            from PIL import Image

        images = []
        panel_boxes: list[list[int]] = []
        with preserve_state(self.model):
            objective = self._create_objective()
            frames, loss_name = self._measure_frames(objective)
            self.model.load_state_dict(frames[self.steps].state)
            dataset = self.X, self.y
            panels = MoviePanels(
                self._log, frames, loss_name, objective, dataset, self._column_names
            )
            panel_count = len(panels.draw_functions)
            row_count, column_count = (2, 2) if panel_count == 4 else (1, panel_count)
            size = 4.6 * column_count, 3.2 * row_count + 0.3
            figure = Figure(size, dpi=100, layout="constrained")
            canvas = FigureCanvasAgg(figure)
            axes = figure.subplots(row_count, column_count, squeeze=False)
            titles = {k: self._format_title(k, x.loss, loss_name) for k, x in frames.items()}
            # The last frame is drawn first, and fixes the layout for the others.
            for step in iterate_with_progress(list(frames)[::-1], "frame", progress):
                self.model.load_state_dict(frames[step].state)
                for ax, draw_panel in zip(axes.flat, panels.draw_functions):
                    draw_panel(ax, step)
                figure.suptitle(titles[step])
                pixels, pixel_size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
                figure.set_layout_engine("none")
                images.append(Image.frombytes("RGBA", pixel_size, pixels).convert("RGB"))
                panel_boxes = panel_boxes or [_measure_panel(ax, pixel_size[1]) for ax in axes.flat]
        # All frames share one palette, so that the colors do not flicker.
        samples = Image.fromarray(np.vstack([np.asarray(image)[::2] for image in images[::5]]))
        palette = samples.quantize(method=Image.Quantize.FASTOCTREE)
        images = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
        return _Animation(images[::-1], list(titles.values()), panel_boxes)

    def _create_objective(self) -> Objective | None:
        """Return the objective for `loss`, or for the first candidate that accepts the data."""
        if self.loss is not None:
            return create_objective(self.model, self.X, self.y, self.loss)
        candidates: list[Loss | None] = [None, cross_entropy]  # class indices have no default
        if self._history is not None:
            candidates.insert(0, self._history.loss_function)
        for loss in candidates:
            with suppress(ValueError):
                objective = create_objective(self.model, self.X, self.y, loss)
                objective.compute_loss()
                return objective
        return None

    def _measure_frames(self, objective: Objective | None) -> tuple[dict[int, Frame], str]:
        """Return the frames with the loss and gradients to show, and the name of that loss."""
        recorded = self._log.frames.items
        if objective is None:
            return recorded, "loss"
        evaluated = {step: _evaluate_frame(objective, x.state) for step, x in recorded.items()}
        # A loop may minimize any loss. The default replaces its numbers only if it reproduces
        # them, and then adds the last frame, at whose weights the loop computed nothing.
        pairs = [(x.loss, evaluated[k].loss) for k, x in recorded.items() if x.loss is not None]
        reported_losses, default_losses = np.array(pairs, float).reshape(-1, 2).T
        is_reproduced = np.allclose(reported_losses, default_losses, atol=0, equal_nan=True)
        if self.loss is None and not is_reproduced:
            return recorded, "loss"
        return evaluated, objective.name

    def _format_title(self, step: int, loss: float | None, loss_name: str) -> str:
        title = f"step {step:,}" if loss is None else f"step {step:,}: {loss_name} = {loss:.4g}"
        if step == self.steps and self._history and self._history.best_epoch:
            title += f"; fit then restored the best epoch, {self._history.best_epoch:,}"
        return title


def _evaluate_frame(objective: Objective, state: dict[str, ArrayLike]) -> Frame:
    """Load `state` into the model, and compute the loss and the gradients there."""
    objective.model.load_state_dict(state)
    try:
        loss = objective.compute_loss(record_graph=True)
    except ValueError:  # a loss on probabilities rejects the nan outputs of a diverged model
        if np.isfinite(objective.model.predict(objective.inputs)).all():
            raise
        return Frame(state, math.nan)
    return Frame(state, float(loss.item()), compute_gradient_rms(objective.model, loss))


def _measure_panel(ax: Axes, image_height: int) -> list[int]:
    """Return the left, top, width and height of `ax` with its labels, in pixels."""
    box = (ax.get_tightbbox() or ax.bbox).padded(PANEL_PADDING)
    return [round(x) for x in (box.x0, image_height - box.y1, box.width, box.height)]


def _encode_data_url(image: Image) -> str:
    file = io.BytesIO()
    image.save(file, "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _create_page(animation: _Animation) -> str:
    data = {
        "imageUrls": [_encode_data_url(image) for image in animation.images],
        "titles": animation.titles,
        "panelBoxes": animation.panel_boxes,
    }
    template = files(__package__).joinpath("movie.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        data=json.dumps(data).replace("<", "\\u003c"),
        image_height=animation.images[0].height,
        frame_milliseconds=FRAME_MILLISECONDS,
    )
