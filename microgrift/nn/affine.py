"""The affine map `x @ Wᵀ + b` of a layer, for inputs with any number of batch axes."""

import numpy as np

from ..engine import ArrayOp, ArrayTensor, Tensor, Value, apply_op, array_ops, get_data
from ..utils import get_ndim


def apply_affine(x: Value, weight: Value, bias: Value, squeeze: bool) -> Value:
    """Return `x @ Wᵀ + b` as one op. With `squeeze`, a single output is a scalar per sample."""
    if not squeeze or bias.shape[0] != 1:
        return apply_op(array_ops.affine, (x, weight, bias))
    if get_ndim(get_data(x)) > 2:
        return apply_op(array_ops.affine, (x, weight, bias)).reshape(x.shape[:-1])
    return apply_op(single_affine, (x, weight, bias))


def _append_axis(g: Tensor) -> ArrayTensor:
    return g[..., None] if isinstance(g, (np.ndarray, Value)) else np.array([g])


single_affine = ArrayOp(  # `affine` for a layer of one neuron, without the last axis of length 1
    "affine",
    lambda x, W, b: x.dot(W.T[..., 0]) + b[0],
    lambda g, out, x, W, b: array_ops.outer(g, W[0]) if x.ndim == 2 else g * W[0],
    lambda g, out, x, W, b: (np.dot(g, x) if x.ndim == 2 else g * x)[None],
    lambda g, out, x, W, b: _append_axis(g),
    decomposable=True,
)
