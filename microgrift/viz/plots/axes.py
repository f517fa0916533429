"""Helpers for matplotlib axes, which all plots share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...utils import Array, get_column_names
from ..colors import ANOMALY_COLOR

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.text import Text

FloatArray: TypeAlias = NDArray[np.floating]

MAX_AXIS_LIMIT = 1e100  # matplotlib's margins and ticks overflow near the largest float


@contextmanager
def require_matplotlib() -> Iterator[None]:
    """Turn an ImportError in the block into one that names the extra to install."""
    try:
        yield
    except ImportError:
        raise ImportError(
            "plots require matplotlib, from the extra microgrift[plot]: "
            'run pip install ".[plot]" in your clone, or pip install matplotlib'
        ) from None


def ensure_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure if it is None."""
    if ax is not None:
        return ax
    with require_matplotlib():
        from matplotlib import pyplot
    return pyplot.subplots(layout="constrained")[1]


def set_axis_labels(ax: Axes, x_label: object, y_label: object) -> None:
    """Label both axes literally, so that a dollar sign does not start mathtext."""
    ax.set_xlabel(str(x_label), parse_math=False)
    ax.set_ylabel(str(y_label), parse_math=False)


def add_legend(ax: Axes, required_artists: list[Artist], **options: Any) -> None:
    """Add a legend with literal labels, for `required_artists` and any other labeled artist."""
    other_artists = [x for x in ax.get_legend_handles_labels()[0] if x not in required_artists]
    artists = required_artists + other_artists
    # matplotlib omits a label that starts with "_", so the texts are set afterward.
    legend = ax.legend(artists, [" "] * len(artists), **options)
    for text, artist in zip(legend.get_texts(), artists):
        text.set(text=artist.get_label(), parse_math=False)


def add_note(ax: Axes, message: str) -> Text:
    """Write `message` in the top left corner, below any earlier note."""
    line_index = sum(text.get_gid() == "note" for text in ax.texts)
    return ax.annotate(
        message,
        (0, 1),
        (5, -5 - 13 * line_index),
        xycoords="axes fraction",
        textcoords="offset points",
        verticalalignment="top",
        color=ANOMALY_COLOR,
        fontsize="small",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1},
        gid="note",
        parse_math=False,
        in_layout=False,
    )


def create_grid(points: Array, size: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return a `size` by `size` grid around 2-D `points`: its x, its y, and its points as rows."""
    points = points.astype(float)
    extent = np.ptp(points, axis=0)
    margin = 0.15 * np.where(extent > 0, extent, 1.0)
    coordinates = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, size)
    grid_x, grid_y = np.meshgrid(*coordinates.T)
    return grid_x, grid_y, np.column_stack([grid_x.ravel(), grid_y.ravel()])


def get_axis_labels(table: object) -> list[object]:
    """Return the column names of a data frame or the name of a series, if there are any."""
    name = getattr(table, "name", None)
    return list(get_column_names(table) or ([] if name is None else [name]))
