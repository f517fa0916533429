"""What the standard layers share: validation of arguments, conversion of inputs, and `repr`."""

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Parameter, Value, array_ops
from ...utils import Array
from ..initializers import require_float_dtype
from ..inputs import Input, read_input
from ..networks import Network
from ..serialization import get_arguments


class StandardLayer(Network):
    """Base class of the layers whose constructor arguments builtin_models.py lists."""

    def _create_shape_error(self, x: Value, expected: str) -> ValueError:
        return ValueError(f"{self} takes an input of shape {expected}, got shape {x.shape}")

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in get_arguments(self).items())
        return f"{type(self).__name__}({', '.join(arguments)})"


def to_input_value(x: Input, dtype: np.dtype[np.floating] | None = None) -> Value:
    """Convert a layer's input to a Value, of the given `dtype` unless that is None."""
    if not isinstance(x, Value) and not isinstance(x := read_input(x), Value):
        return Value(np.asarray(x, dtype), "x", requires_grad=False)
    return x if dtype is None or x.dtype == dtype else array_ops.astype(x, dtype=dtype.type)


def create_parameter(data: Array, dtype: DTypeLike) -> Parameter:
    """Return `data` as a Parameter of `dtype`, which must be float32 or float64."""
    return Parameter(data.astype(require_float_dtype(dtype)))


def require_size(name: str, size: object, minimum: int = 1) -> int:
    """Return the argument `name` as an int, which must be at least `minimum`."""
    if not isinstance(size, int | np.integer) or size < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {name}={size!r}")
    return int(size)


def require_fraction(name: str, fraction: object) -> float:
    """Return the argument `name` as a float, which must be between 0 and 1."""
    if not isinstance(fraction, int | float | np.floating) or not 0 <= fraction <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, got {name}={fraction!r}")
    return float(fraction)
