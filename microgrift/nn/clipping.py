"""`clip_grad_norm`, which limits the size of the gradients before an optimizer's step."""

import math
from collections.abc import Iterable

import numpy as np

from ..engine import Value, get_gradient, list_leaves, trace_data_access
from ..utils import Data


def clip_grad_norm(params: Iterable[Value] | Value, max_norm: float) -> float:
    """Scale the gradients in place so that their joint L2 norm is at most `max_norm`.

    Parameters
    ----------
    params
        The leaf or leaves whose gradients are clipped. Those without a gradient are skipped.
    max_norm
        The upper bound on the norm. With `math.inf`, the norm is only measured.

    Returns
    -------
    float
        The norm before clipping.

    Raises
    ------
    ValueError
        If `max_norm` is not positive.
    FloatingPointError
        If the norm is not finite. The gradients are then unchanged.

    Examples
    --------
    >>> weight = Value([3.0, 4.0])
    >>> (weight**2).sum().backward()
    >>> clip_grad_norm([weight], max_norm=1.0)
    10.0
    >>> weight.grad.round(3)
    array([0.6, 0.8])
    """
    if not max_norm > 0:
        raise ValueError(f"max_norm must be positive, got max_norm={max_norm}")
    trace_data_access("clip_grad_norm")
    leaves = list_leaves([params] if isinstance(params, Value) else params, "clip_grad_norm")
    norms = {p: _compute_norm(g) for p in leaves if (g := get_gradient(p)) is not None}
    total_norm = math.hypot(*norms.values())
    if not math.isfinite(total_norm):
        raise FloatingPointError(
            f"the gradients of params have norm {total_norm}, so no factor can clip them; "
            "call explain on the loss to find the op whose derivative is not finite"
        )
    if total_norm > max_norm:
        for p, norm in norms.items():
            if norm:  # assigning 0 would remove the gradient, and optimizers would then skip `p`
                p.grad *= float(max_norm) / (total_norm + 1e-6)  # PyTorch's formula
    return total_norm


def _compute_norm(gradient: Data) -> float:
    """Return the L2 norm, even of an exploding gradient whose squares overflow."""
    norm = math.sqrt(np.vdot(gradient, gradient))
    return norm if math.isfinite(norm) else math.hypot(*np.ravel(gradient))
