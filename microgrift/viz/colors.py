"""The color palette. Orange and blue are distinguishable with common color vision deficiencies."""

import math

import numpy as np

from ..analysis import get_max_magnitude
from ..utils import Data

POSITIVE_COLOR, NEGATIVE_COLOR, MIXED_SIGN_COLOR = "#e8851c", "#3c8dd0", "#a58ac9"
ZERO_COLOR, ANOMALY_COLOR = "#d9dcdf", "#b3125a"
TEXT_COLOR, MUTED_COLOR, LINE_COLOR = "#1c2733", "#66727f", "#8a95a1"
FONT_FAMILY = "Helvetica,Arial,sans-serif"


def blend_with_white(color: str, strength: float) -> str:
    """Interpolate linearly from white, at `strength` 0, to the hex `color`, at `strength` 1."""
    channels = (255 + (channel - 255) * strength for channel in bytes.fromhex(color[1:]))
    return "#" + bytes(map(round, channels)).hex()


def get_fill_color(data: Data, scale: float) -> str:
    """Return a color whose hue shows the sign of `data`, and whose saturation its magnitude."""
    if not np.isfinite(data).all():
        return blend_with_white(ANOMALY_COLOR, 0.35)
    if not (magnitude := get_max_magnitude(data)):
        return ZERO_COLOR
    hue = MIXED_SIGN_COLOR
    if np.all(data >= 0):
        hue = POSITIVE_COLOR
    elif np.all(data <= 0):
        hue = NEGATIVE_COLOR
    return blend_with_white(hue, 0.12 + 0.63 * compute_intensity(magnitude, scale))


def compute_intensity(x: float, scale: float) -> float:
    """Map `abs(x)` to [0, 1] on a logarithmic scale: 1 at `scale`, and 0 at `scale / 1000`."""
    if not (magnitude := get_max_magnitude(x)):
        return 0.0
    decades = math.log10(max(scale, magnitude)) - math.log10(magnitude)
    return max(1 - decades / 3, 0) ** 2
