"""`Flatten`, `Embedding` and `Dropout`, which rearrange, select or mask elements."""

import math

import numpy as np
from numpy.typing import DTypeLike

from ...engine import ValidationOp, Value, apply_op, array_ops, trace_side_effect
from ...utils import Data
from ..initializers import Seed
from ..inputs import Input
from .base import StandardLayer, create_parameter, require_fraction, require_size, to_input_value


class Flatten(StandardLayer):
    """Merges a range of axes into one. By default, each sample of a batch becomes a vector.

    Parameters
    ----------
    start_dim, end_dim
        The first and the last axis to merge.

    Examples
    --------
    >>> Flatten()(np.zeros((5, 2, 3))).shape
    (5, 6)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Input) -> Value:
        """Reshape the input.

        Parameters
        ----------
        x
            An input that has the axes `start_dim` and `end_dim`.

        Returns
        -------
        Value
            The same elements in the same order.
        """
        x = to_input_value(x)
        shape = x.shape
        start = self.start_dim + len(shape) * (self.start_dim < 0)
        end = self.end_dim + len(shape) * (self.end_dim < 0)
        if not 0 <= start <= end < len(shape):
            raise self._create_shape_error(x, "(..., axis start_dim, ..., axis end_dim, ...)")
        return x.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


class Embedding(StandardLayer):
    """A table of learned vectors. Row i of `.weight` is the vector of index i.

    Parameters
    ----------
    num_embeddings, embedding_dim
        The number of vectors, and the length of each.
    seed
        An integer or a NumPy `Generator`, for reproducible initial weights, which are N(0, 1).
    dtype
        The dtype of the weight: float64 or float32.

    Examples
    --------
    >>> Embedding(27, 10)([[0, 5, 13], [5, 13, 13]]).shape
    (2, 3, 10)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        seed: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        self.num_embeddings = require_size("num_embeddings", num_embeddings)
        self.embedding_dim = require_size("embedding_dim", embedding_dim)
        weight = np.random.default_rng(seed).standard_normal((num_embeddings, embedding_dim))
        self.weight = create_parameter(weight, dtype)

    def forward(self, x: Input) -> Value:
        """Look up the vector of each index.

        Parameters
        ----------
        x
            Integers from 0 to `num_embeddings - 1`, in any shape. Their dtype may be a float.

        Returns
        -------
        Value
            The vectors, of shape `(*x.shape, embedding_dim)`.
        """
        indices = to_input_value(x)
        apply_op(require_indices, (indices,), {"row_count": self.num_embeddings})
        if indices.dtype.kind != "i":
            indices = array_ops.astype(indices.detach(), dtype=np.intp)
        return self.weight[indices]


def _validate_indices(data: Data, row_count: int) -> bool:
    indices = np.asarray(data)
    is_valid = (indices >= 0) & (indices < row_count)
    if indices.dtype.kind == "f":
        is_valid &= indices == np.floor(indices)
    if not is_valid.all():
        raise IndexError(
            f"an Embedding with num_embeddings={row_count} takes integers from 0 to "
            f"{row_count - 1}, got {indices[~is_valid][0]}"
        )
    return True


require_indices = ValidationOp("indices", _validate_indices, None)


class Dropout(StandardLayer):
    """Zeroes random elements in training mode, and does nothing in eval mode.

    Parameters
    ----------
    p
        The probability that an element is zeroed. The others are divided by `1 - p`, which
        preserves the expected value.
    seed
        An integer or a NumPy `Generator`, for reproducible masks.

    Examples
    --------
    >>> Dropout(0.5, seed=0)(np.ones(4)).data
    array([2., 2., 2., 0.])
    """

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        self.p = require_fraction("p", p)
        self.rng = np.random.default_rng(seed)

    def forward(self, x: Input) -> Value:
        """Apply a new random mask, if the layer is in training mode.

        Parameters
        ----------
        x
            An input of any shape.

        Returns
        -------
        Value
            The output, in the same shape.
        """
        x = to_input_value(x)
        if not self.training or self.p == 0:
            return x
        trace_side_effect(self, "draws a random mask")
        is_kept = self.rng.random(x.shape, np.float32) >= self.p
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        mask = is_kept.astype(np.result_type(x.dtype, 0.0))
        mask *= scale
        return x * Value(mask, "mask", requires_grad=False)
