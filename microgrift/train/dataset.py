"""Training data as arrays: mini-batches, the validation split and column statistics."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..utils import Array

FloatArray: TypeAlias = NDArray[np.floating]

MIN_SAMPLE_ROWS = 40  # the fewest rows that are treated as a sample of a distribution


class Dataset(NamedTuple):
    """Inputs `X` and numeric targets `y` with the same number of rows."""

    X: Array
    y: Array


def iterate_batches(
    dataset: Dataset, batch_size: int, rng: np.random.Generator, min_batch_size: int = 1
) -> Iterator[tuple[Array, Array]]:
    """Yield every row once, in shuffled `(X, y)` batches. A single full batch is not shuffled.

    A remainder of fewer than `min_batch_size` rows joins the last full batch.
    """
    X, y = dataset
    if batch_size >= len(X):
        yield X, y
        return
    order = rng.permutation(len(X))
    for start, stop in pairwise([*range(0, len(X) - min_batch_size + 1, batch_size), len(X)]):
        indices = order[start:stop]
        yield X.take(indices, axis=0), y.take(indices, axis=0)


def split_dataset(dataset: Dataset, has_labels: bool, seed: int | None) -> tuple[Dataset, Dataset]:
    """Split off a fifth of the rows for validation, stratified by target.

    Parameters
    ----------
    dataset
        The rows to split.
    has_labels
        Whether the targets are class labels. If so, every class keeps a training row.
    seed
        Seed of the permutation. None is equivalent to 0.

    Returns
    -------
    tuple of Dataset
        The training rows and the validation rows.
    """
    X, y = dataset
    order = np.random.default_rng(seed or 0).permutation(len(y))
    is_validation = np.arange(len(order)) % 5 == 2
    if y.size == len(y):
        order = order[np.argsort(y.ravel()[order], kind="stable")]
        if has_labels:
            is_validation[1:] &= np.diff(y.ravel()[order]) == 0
    training, validation = np.sort(order[~is_validation]), order[is_validation]
    return Dataset(X[training], y[training]), Dataset(X[validation], y[validation])


def has_distinct_rows(array: Array) -> bool:
    """Return whether any row of `array` differs from the first."""
    return bool(np.any(array[-1] != array[0]) or np.any(array != array[0]))


def find_varying_columns(mean: FloatArray, std: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the columns whose `std` exceeds the rounding error of `mean`."""
    return std > 1e-12 * np.abs(mean)


def compute_column_scale(mean: FloatArray, std: FloatArray) -> FloatArray:
    """Return each column's divisor: `std`, or `max(|mean|, 1)` for a constant column."""
    return np.where(find_varying_columns(mean, std), std, np.maximum(np.abs(mean), 1.0))
