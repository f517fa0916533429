"""The playground's two plots, as SVG. The style sheet supplies their colors."""

import html
import math
from collections.abc import Iterable, Sequence

import numpy as np

from ...analysis import format_number
from ...utils import Array

WIDTH, HEIGHT = 340, 150
LEFT, RIGHT, TOP, BOTTOM = 56, 330, 8, 128  # the edges of the plot area
MAX_COORDINATE = 1e6  # a browser does not draw a path that extends much further


class _Axes:
    """A linear map from data to the plot area, and the SVG elements that use it."""

    def __init__(self, x_limits: tuple[float, float], y_data: Iterable[float]) -> None:
        finite_data = [y for y in y_data if math.isfinite(y)] or [0.0]
        low, high = min(finite_data), max(finite_data)
        if high - low <= 1e-12 * abs(high):  # a constant, up to rounding
            low, high = low - max(1, abs(low) / 2), high + max(1, abs(high) / 2)
        if 0 < low < high / 20:  # a round limit that wastes little space
            low = 0.0
        self.x_limits, self.y_limits = x_limits, (low, high)

    def project_point(self, x: float, y: float) -> tuple[float, float]:
        """Return the SVG coordinates of a point. They are nan if it cannot be drawn."""
        return (
            _interpolate(x, self.x_limits, LEFT, RIGHT),
            _interpolate(y, self.y_limits, BOTTOM - 6, TOP + 6),
        )

    def draw_line(self, css_class: str, points: Iterable[tuple[float, float]]) -> str:
        """Return a path through `points`, with a gap at each one that is not finite."""
        commands, command = [], "M"
        for x, y in (self.project_point(*point) for point in points):
            is_drawable = math.isfinite(x + y)
            commands.append(f"{command}{x:.1f} {y:.1f}" if is_drawable else "")
            command = "L" if is_drawable else "M"
        return f'<path class="{css_class}" d="{"".join(commands)}"/>'

    def draw_marker(self, css_class: str, point: tuple[float, float]) -> str:
        """Return a circle at `point`, or "" if it is not finite."""
        x, y = self.project_point(*point)
        is_drawable = math.isfinite(x + y)
        return f'<circle class="{css_class}" cx="{x:.1f}" cy="{y:.1f}" r="4.5"/>' * is_drawable

    def render_svg(
        self, title: str, x_label: str, y_label: str, y_ticks: Iterable[float], content: str
    ) -> str:
        """Return the plot. `y_ticks` are the numbers to print at the two `y_limits`."""
        area = f'x="{LEFT}" y="{TOP}" width="{RIGHT - LEFT}" height="{BOTTOM - TOP}"'
        x_ticks = [format_number(x, 3) for x in self.x_limits]
        low_tick, high_tick = (format_number(y, 2 if abs(y) < 1e-3 else 3) for y in y_ticks)
        labels = [
            ("tick", "start", LEFT, HEIGHT - 6, x_ticks[0]),
            ("tick", "end", RIGHT, HEIGHT - 6, x_ticks[1]),
            ("tick", "end", LEFT - 5, BOTTOM - 2, low_tick),
            ("tick", "end", LEFT - 5, TOP + 10, high_tick),
            ("label", "middle", (LEFT + RIGHT) / 2, HEIGHT - 6, x_label),
            ("label", "end", LEFT - 5, (TOP + BOTTOM) / 2 + 4, y_label),
        ]
        text_elements = "".join(
            f'<text class="{css_class}" text-anchor="{anchor}" x="{x}" y="{y}">'
            f"{html.escape(text)}</text>"
            for css_class, anchor, x, y, text in labels
        )
        return (  # the inner <svg> clips `content` to the plot area
            f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{html.escape(title)}">'
            f'<rect class="area" {area} rx="4"/>{text_elements}'
            f'<svg x="{LEFT - 5}" y="{TOP}" width="{RIGHT - LEFT + 10}" height="{BOTTOM - TOP}" '
            f'viewBox="{LEFT - 5} {TOP} {RIGHT - LEFT + 10} {BOTTOM - TOP}">{content}</svg></svg>'
        )


def _interpolate(x: float, limits: tuple[float, float], start: float, end: float) -> float:
    # Halving first keeps the difference of two finite floats finite.
    fraction = (x / 2 - limits[0] / 2) / (limits[1] / 2 - limits[0] / 2 or math.nan)
    coordinate = start + fraction * (end - start)
    return coordinate if abs(coordinate) < MAX_COORDINATE else math.nan


def draw_tangent_plot(
    names: tuple[str, str],
    curve: tuple[Array, Array],
    point: tuple[float, float],
    slope: float,
    perturbed_point: tuple[float, float],
) -> str:
    """Return the result against one variable, with its tangent line at `point`."""
    (x_name, y_name), (x, y) = names, point
    x_data, y_data = curve[0].tolist(), curve[1].tolist()
    axes = _Axes((x_data[0], x_data[-1]), [*y_data, y])
    # However steep the tangent is, its ends are near the plot area.
    x_span, y_span = x_data[-1] - x_data[0], axes.y_limits[1] - axes.y_limits[0]
    half_width = min(x_span, 2 * y_span / abs(slope)) if slope else x_span
    tangent = [(x + dx, y + slope * dx) for dx in (-half_width, half_width)]
    content = (
        axes.draw_line("zero", [(x_data[0], 0), (x_data[-1], 0)])
        + axes.draw_line("curve", zip(x_data, y_data))
        + axes.draw_line("tangent", tangent)
        + axes.draw_marker("perturbed", perturbed_point)
        + axes.draw_marker("point", point)
    )
    title = f"{y_name} against {x_name}, with a tangent line of slope {format_number(slope)}"
    return axes.render_svg(title, x_name, y_name, axes.y_limits, content)


def draw_loss_plot(loss_name: str, history: Sequence[tuple[int, float]]) -> str:
    """Return the loss against the step, on a log scale if it spans three orders of magnitude."""
    steps, losses = [step for step, _ in history], [loss for _, loss in history]
    is_logarithmic = 0 < 1000 * min(losses) < max(losses)
    y_data = np.log10(losses).tolist() if is_logarithmic else losses
    axes = _Axes((0, max([10, *steps])), y_data)
    points = list(zip(steps, y_data))
    content = axes.draw_line("curve", points)
    content += axes.draw_marker("point", points[-1])
    x_label = f"step ({loss_name} on a log scale)" if is_logarithmic else "step"
    y_ticks = (min(losses), max(losses)) if is_logarithmic else axes.y_limits
    return axes.render_svg(f"{loss_name} at each step", x_label, loss_name, y_ticks, content)
