"""The ops behind `Conv2d` and `MaxPool2d`: copying out an image's windows, and reducing each.

NumPy is fast only along a long, contiguous last axis, and the rows of a window are short. These
ops therefore put the batch axis last in memory. A layer returns a transposed view of that memory,
so the next layer finds its input already in this order.
"""

import math
from functools import lru_cache
from typing import TypeAlias, cast

import numpy as np

from ...engine import ArrayOp, ArrayTensor, Key, Tensor, array_ops, indexing, kernels
from ...utils import Shape

Pair: TypeAlias = tuple[int, int]  # for the height and the width
Geometry: TypeAlias = tuple[Pair, Pair, Pair]  # the kernel size, the stride and the padding


@lru_cache(maxsize=256)
def locate_windows(shape: Shape, geometry: Geometry) -> tuple[Shape, Key, tuple[Key, ...]]:
    """Describe the padded, batch-last form of images whose `shape` is (N, C, H, W).

    Returns its shape, the key of the images within it, and one key per kernel offset, which
    selects the pixel at that offset in every window.
    """
    kernel_size, stride, padding = geometry
    batch_size, channel_count, *image_size = shape
    padded_size = [size + 2 * margin for size, margin in zip(image_size, padding)]
    interior = (slice(margin, margin + size) for size, margin in zip(image_size, padding))
    rows, columns = (
        [slice(offset, size - length + offset + 1, step) for offset in range(length)]
        for size, length, step in zip(padded_size, kernel_size, stride)
    )
    keys = tuple((slice(None), row, column) for row in rows for column in columns)
    return (channel_count, *padded_size, batch_size), (slice(None), *interior), keys


def move_batch_last(images: ArrayTensor) -> ArrayTensor:
    """Convert (N, C, H, W) to (C, H, W, N), with a copy unless memory is already in that order."""
    images = images.transpose(1, 2, 3, 0)
    return images.reshape(-1).reshape(images.shape)


move_batch_first = ArrayOp(
    "transpose",
    lambda x: x.transpose(3, 0, 1, 2),
    lambda g, out, x: move_batch_last(g),
    decomposable=True,
)

# Windows, in the shape (pixels per window, C, H_out, W_out, N)


def extract_windows(x: ArrayTensor, geometry: Geometry, fill: float) -> Tensor:
    """Pad the images with `fill`, and copy out every window. This is known as im2col."""
    shape, interior, keys = locate_windows(x.shape, geometry)
    if shape[1:3] == x.shape[2:]:  # there is no padding
        padded = move_batch_last(x)
    else:
        padded = add_slices([x.transpose(1, 2, 3, 0)], (interior,), shape)
        if fill:
            border = np.full((*shape[:-1], 1), fill, x.dtype)
            border[interior] = 0
            padded = padded + border
    slices = [padded[key] for key in keys]
    # For arrays, this is `np.stack` without its overhead.
    return np.array(slices) if isinstance(x, np.ndarray) else array_ops.stack(*slices, axis=0)


def compute_unfold_vjp(
    g: ArrayTensor, out: Tensor, x: ArrayTensor, geometry: Geometry, fill: float
) -> Tensor:
    """A pixel's gradient is the sum over the windows that contain it. This is known as col2im."""
    shape, interior, keys = locate_windows(x.shape, geometry)
    kernel_size, stride, _ = geometry
    if stride == kernel_size and g.size == math.prod(shape):  # fast path: one window per pixel
        padded = g.reshape(*kernel_size, *g.shape[1:]).transpose(2, 3, 0, 4, 1, 5).reshape(shape)
    else:
        padded = add_slices(list(g), keys, shape)
    return padded[interior].transpose(3, 0, 1, 2)


def add_slices(sources: list[ArrayTensor], keys: tuple[Key, ...], shape: Shape) -> ArrayTensor:
    """Return zeros of `shape`, with each of `sources` added at its key."""
    return cast(ArrayTensor, indexing.scatter_add(*sources, keys=keys, shape=shape))


unfold = ArrayOp("unfold", extract_windows, compute_unfold_vjp, decomposable=True)

# Convolution: a matrix with one row per kernel, times a matrix with one column per window


def flatten_kernels(weight: ArrayTensor) -> ArrayTensor:
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)


def flatten_windows(windows: ArrayTensor) -> ArrayTensor:
    return windows.reshape(len(windows) * windows.shape[1], -1)


def apply_kernels(windows: ArrayTensor, weight: ArrayTensor, *biases: ArrayTensor) -> Tensor:
    output = flatten_kernels(weight) @ flatten_windows(windows)
    for bias in biases:  # one or none
        output += bias[:, None]
    return output.reshape(len(weight), *windows.shape[2:])


def compute_windows_vjp(
    g: ArrayTensor, out: Tensor, windows: ArrayTensor, weight: ArrayTensor, *biases: Tensor
) -> Tensor:
    return (flatten_kernels(weight).T @ g.reshape(len(g), -1)).reshape(windows.shape)


def compute_kernels_vjp(
    g: ArrayTensor, out: Tensor, windows: ArrayTensor, weight: ArrayTensor, *biases: Tensor
) -> Tensor:
    product = flatten_windows(windows) @ g.reshape(len(g), -1).T
    return product.reshape(*weight.shape[2:], -1, len(g)).transpose(3, 2, 0, 1)


convolve = ArrayOp(
    "convolve",
    apply_kernels,
    compute_windows_vjp,
    compute_kernels_vjp,
    lambda g, *_: kernels.sum(g.reshape(len(g), -1), -1),
    decomposable=True,
)

# Max pooling


def compute_window_max_vjp(g: ArrayTensor, out: ArrayTensor, windows: ArrayTensor) -> Tensor:
    """The gradient goes to the first largest pixel of a window, where `max` would split it."""
    priorities = np.arange(len(windows), 0, -1, dtype=np.min_scalar_type(len(windows)))
    scores = (windows == out.transpose(1, 2, 3, 0)) * priorities.reshape(-1, 1, 1, 1, 1)
    return move_batch_last(g) * (scores == kernels.max(scores, 0))


window_max = ArrayOp(
    "window_max",
    lambda windows: windows.max(0).transpose(3, 0, 1, 2),
    compute_window_max_vjp,
    decomposable=True,
)
