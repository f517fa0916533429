"""Selecting the layout of a graph that fits the user's viewport, and caching its SVG."""

from collections.abc import Callable, Hashable
from typing import TypeVar
from xml.etree import ElementTree

from ...viz import Drawing, Figure
from ..page import MIN_OVERVIEW_SCALE, create_default_figure

MAX_CACHE_SIZE = 64
MAX_ROW_COUNT = 3
SUFFICIENT_SCALE = 0.75  # a graph that fits at this scale is not wrapped further
MIN_WRAPPING_GAIN = 1.1  # the factor by which another row must increase the scale

T = TypeVar("T")


class LayoutCache:
    """Recent layouts. A drag reuses one, or alternates between two at a ReLU's threshold."""

    def __init__(self) -> None:
        self._svg_by_source: dict[Hashable, str] = {}
        self._selected_figures: dict[Hashable, Figure] = {}

    def render_svg(self, figure: Figure) -> str:
        """Return `figure.svg()`, running Graphviz only for a new DOT source."""
        return _get_or_compute(self._svg_by_source, figure.source, figure.svg)

    def select_figure(self, drawing: Drawing, viewport_size: tuple[int, int] | None) -> Figure:
        """Return the figure of `drawing` for a viewport of (width, height) pixels, if known."""
        figure = create_default_figure(drawing)
        if viewport_size is None:
            return figure
        return _get_or_compute(
            self._selected_figures,
            (figure.source, viewport_size),
            lambda: self._fit_figure(drawing, viewport_size) or figure,
        )

    def _fit_figure(self, drawing: Drawing, viewport_size: tuple[int, int]) -> Figure | None:
        """Wrap the graph into rows, and then omit its slopes, until all of it is legible."""
        for include_slopes in (True, False):
            best_figure, best_scale = None, 0.0
            for row_count in range(1, MAX_ROW_COUNT + 1):
                figure = drawing.create_figure(
                    include_caption=False, row_count=row_count, include_slopes=include_slopes
                )
                scale = _compute_fit_scale(self.render_svg(figure), viewport_size)
                if scale < MIN_WRAPPING_GAIN * best_scale:
                    break
                best_figure, best_scale = figure, scale
                if scale >= SUFFICIENT_SCALE:
                    break
            if best_scale >= MIN_OVERVIEW_SCALE:
                return best_figure
        return None


def _compute_fit_scale(svg: str, viewport_size: tuple[int, int]) -> float:
    """Return the largest number of pixels per SVG unit at which all of `svg` is visible."""
    _, _, width, height = map(float, ElementTree.fromstring(svg).attrib["viewBox"].split())
    return min(viewport_size[0] / width, viewport_size[1] / height)


def _get_or_compute(cache: dict[Hashable, T], key: Hashable, compute: Callable[[], T]) -> T:
    """Return `cache[key]`, computing it on a miss and evicting the least recently used entry."""
    cache[key] = cache.pop(key) if key in cache else compute()
    if len(cache) > MAX_CACHE_SIZE:
        del cache[next(iter(cache))]
    return cache[key]
