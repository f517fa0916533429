"""`Conv2d` and `MaxPool2d`, which slide a window over images of shape (N, C, H, W)."""

import math
from abc import abstractmethod

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Value, apply_op
from ...utils import FLOAT64
from ..initializers import Seed
from ..inputs import Input
from .base import StandardLayer, create_parameter, require_size, to_input_value
from .image_ops import Pair, convolve, move_batch_first, unfold, window_max


class WindowLayer(StandardLayer):
    """Base class of the layers that compute one output pixel from each window of an image."""

    def __init__(self, kernel_size: int | Pair, stride: int | Pair, padding: int | Pair) -> None:
        self.kernel_size = _require_pair("kernel_size", kernel_size)
        self.stride = _require_pair("stride", stride)
        self.padding = _require_pair("padding", padding, minimum=0)

    @abstractmethod
    def _reduce_windows(self, windows: Value) -> Value:
        """Convert (pixels per window, C, H_out, W_out, N) to (N, C_out, H_out, W_out)."""

    def _apply_to_windows(self, x: Value, channel_count: int | None, fill: float) -> Value:
        """Apply the layer to `x`, padded with `fill`. A `channel_count` of None accepts any."""
        shape, kernel_size, padding = x.shape, self.kernel_size, self.padding
        min_height, min_width = kernel_size[0] - 2 * padding[0], kernel_size[1] - 2 * padding[1]
        has_channels = len(shape) in (3, 4) and channel_count in (None, shape[-3])
        if not has_channels or shape[-2] < min_height or shape[-1] < min_width:
            axes = f"{channel_count or 'C'}, H, W"
            limits = f"H >= {max(min_height, 1)} and W >= {max(min_width, 1)}"
            raise self._create_shape_error(x, f"(N, {axes}) or ({axes}), with {limits}")
        batch = x if len(shape) == 4 else x[None]
        geometry = (kernel_size, self.stride, padding)
        windows = apply_op(unfold, (batch,), {"geometry": geometry, "fill": fill})
        output = self._reduce_windows(windows)
        return output if len(shape) == 4 else output[0]


def _require_pair(name: str, sizes: int | Pair, minimum: int = 1) -> Pair:
    is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
    height, width = np.ravel(sizes).tolist() if is_pair else (sizes, sizes)
    return require_size(name, height, minimum), require_size(name, width, minimum)


class Conv2d(WindowLayer):
    """A 2-D convolution: each output pixel is a weighted sum of one window, over all channels.

    Parameters
    ----------
    in_channels, out_channels
        The numbers of channels of the input and of the output.
    kernel_size, stride, padding
        The size of a window, the distance between windows, and the number of zeros added on each
        side. Each is an integer, or a pair for the height and the width.
    bias
        Whether to add a learned bias to each output channel.
    seed
        An integer or a NumPy `Generator`, for reproducible initial parameters.
    dtype
        The dtype of the parameters: float64 or float32.

    Attributes
    ----------
    weight
        The kernels, of shape `(out_channels, in_channels, *kernel_size)`.

    Examples
    --------
    >>> Conv2d(1, 16, 3, padding=1)(np.zeros((32, 1, 8, 8))).shape
    (32, 16, 8, 8)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        *,
        bias: bool = True,
        seed: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        self.in_channels = require_size("in_channels", in_channels)
        self.out_channels = require_size("out_channels", out_channels)
        super().__init__(kernel_size, stride, padding)
        shape, rng = (out_channels, in_channels, *self.kernel_size), np.random.default_rng(seed)
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        self.weight = create_parameter(rng.uniform(-bound, bound, shape), dtype)
        self.bias = create_parameter(rng.uniform(-bound, bound, shape[0]), dtype) if bias else None

    def forward(self, x: Input) -> Value:
        """Convolve the images with each kernel, by one matrix product.

        Parameters
        ----------
        x
            A batch of shape `(N, in_channels, H, W)`, or one image without the first axis.

        Returns
        -------
        Value
            The output, of shape `(N, out_channels, H_out, W_out)`, where `H_out` is
            `(H + 2 * padding - kernel_size) // stride + 1`.
        """
        return self._apply_to_windows(
            to_input_value(x, self.weight.dtype), self.in_channels, fill=0.0
        )

    def _reduce_windows(self, windows: Value) -> Value:
        parameters = (self.weight,) if self.bias is None else (self.weight, self.bias)
        return apply_op(move_batch_first, (apply_op(convolve, (windows, *parameters)),))


class MaxPool2d(WindowLayer):
    """Takes the maximum of each window, in each channel. In a tie, the first pixel is the maximum.

    Parameters
    ----------
    kernel_size, stride, padding
        As for `Conv2d`, except that `stride` defaults to `kernel_size`, and the padding is -inf.

    Examples
    --------
    >>> MaxPool2d(2)([[[1.0, 2.0, 5.0, 0.0], [3.0, 4.0, 0.0, 0.0]]]).data
    array([[[4., 5.]]])
    """

    def __init__(
        self, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
    ) -> None:
        super().__init__(kernel_size, kernel_size if stride is None else stride, padding)
        if any(2 * margin > size for margin, size in zip(self.padding, self.kernel_size)):
            raise ValueError(
                f"padding must be at most half of kernel_size={kernel_size}, got padding={padding}"
            )

    def forward(self, x: Input) -> Value:
        """Pool the images.

        Parameters
        ----------
        x
            A batch of shape `(N, C, H, W)`, or one image without the first axis.

        Returns
        -------
        Value
            The maxima, of shape `(N, C, H_out, W_out)`, with the same sizes as for `Conv2d`.
        """
        if (x := to_input_value(x)).dtype.kind != "f":
            x = to_input_value(x, FLOAT64)  # an integer cannot hold the padding
        return self._apply_to_windows(x, None, fill=-math.inf)

    def _reduce_windows(self, windows: Value) -> Value:
        return apply_op(window_max, (windows,))
