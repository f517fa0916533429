"""Random initialization of a layer's parameters."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..utils import FLOAT_DTYPES, Array, Shape
from .activations import RECTIFIERS, Activation, get_activation_function

Seed: TypeAlias = "int | np.random.Generator | None"  # quoted, so that np.random is not imported


def initialize_parameters(
    weight_shape: Shape, activation: Activation, seed: Seed, dtype: DTypeLike
) -> tuple[Array, Array]:
    """Return a random weight of shape `(nout, nin)` or `(nin,)`, and a zero bias.

    The weights are uniform, and scaled to preserve the variance of the activations across layers.
    """
    for name, size in zip(("nin", "nout"), reversed(weight_shape)):
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a positive integer, got {name}={size!r}")
    require_float_dtype(dtype)
    get_activation_function(activation)  # validates the name
    nin, nout = weight_shape[-1], math.prod(weight_shape[:-1])
    if activation == "softmax" and nout == 1:
        raise ValueError("softmax over one output is always 1; use sigmoid, or one per class")
    # A rectifier zeroes half of its inputs, so it gets He initialization. The rest get Glorot's.
    variance = 2 / nin if activation in RECTIFIERS else 2 / (nin + nout)
    weight = np.random.default_rng(seed).uniform(-1, 1, weight_shape) * math.sqrt(3 * variance)
    return weight.astype(dtype), np.zeros(weight_shape[:-1], dtype)


def require_float_dtype(dtype: DTypeLike) -> DTypeLike:
    """Return `dtype`, which must be float32 or float64."""
    if np.dtype(dtype) not in FLOAT_DTYPES:
        raise ValueError(f"dtype must be float32 or float64, got dtype={np.dtype(dtype)}")
    return dtype
