"""NumPy's `sliding_window_view`, from which convolutions and moving statistics are built."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..engine import NUMPY_OVERRIDES, ArrayTensor, RearrangementOp, Tensor, Value, indexing
from ..utils import Shape


def compute_windows_vjp(
    g: ArrayTensor, out: Tensor, x: ArrayTensor, window_shape: Shape, axis: tuple[int, ...]
) -> Tensor:
    """out[i, j] is x[i + j], so each g[:, j] is added to the slice of x that starts at j."""
    if not g.size:
        return np.zeros(x.shape, x.dtype)
    for window_axis, position_axis in enumerate(axis, start=x.ndim):
        # i and j are interchangeable, so the loop below can run over the shorter of the two axes.
        if g.shape[window_axis] > g.shape[position_axis]:
            g = g.swapaxes(window_axis, position_axis)
    sources, keys = [], []
    for offsets in np.ndindex(g.shape[x.ndim :]):
        starts = [0] * x.ndim
        for position_axis, offset in zip(axis, offsets):
            starts[position_axis] += offset
        sources.append(g[..., *offsets])
        keys.append(tuple(slice(start, start + length) for start, length in zip(starts, g.shape)))
    return indexing.scatter_add(*sources, keys=tuple(keys), shape=x.shape)


sliding_windows = RearrangementOp(
    "sliding_window_view",
    sliding_window_view,
    compute_windows_vjp,
    numpy_name="lib.stride_tricks.sliding_window_view",
)


def _sliding_window_view(
    x: Value,
    window_shape: int | Sequence[int],
    axis: int | Sequence[int] | None = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Value:
    if writeable:
        raise TypeError("the result of an op is read-only, so writeable must be False")
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim, "axis", True)
    return sliding_windows(x, window_shape=tuple(np.ravel(window_shape).tolist()), axis=axes)


NUMPY_OVERRIDES[sliding_window_view] = _sliding_window_view
