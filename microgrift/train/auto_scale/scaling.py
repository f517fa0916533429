"""Column statistics of a layer's inputs and targets: standardization and whitening."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...utils import Array
from ..dataset import FloatArray, compute_column_scale, find_varying_columns

MAX_WHITENED_COLUMNS = 2000
ILL_CONDITIONED_STD = 0.1  # gradient descent is slow along directions with a smaller std


@dataclass(frozen=True, eq=False)
class Scaling:
    """The standardization `((x - mean) / scale) @ whitening_matrix` of the columns of `x`.

    Attributes
    ----------
    mean, scale
        One value per column.
    is_varying
        False for a constant column, whose weights are not updated.
    whitening_matrix, inverse_whitening_matrix
        Symmetric matrices, or None for the identity.
    """

    mean: FloatArray
    scale: FloatArray
    is_varying: NDArray[np.bool_]
    whitening_matrix: FloatArray | None = None
    inverse_whitening_matrix: FloatArray | None = None

    @classmethod
    def create_identity(cls, column_count: int) -> Self:
        """Return the scaling that leaves `column_count` columns unchanged."""
        return cls(np.zeros(column_count), np.ones(column_count), np.ones(column_count, bool))

    def select_columns(self, start: int, count: int) -> "Scaling":
        """Return the scaling of `count` columns from index `start`, without whitening."""
        columns = slice(start, start + count)
        return Scaling(self.mean[columns], self.scale[columns], self.is_varying[columns])


def compute_input_scaling(inputs: Array, scales_sparse_columns: bool) -> Scaling:
    """Return the mean and the standard deviation of each column of `inputs`.

    Unless `scales_sparse_columns` is set, a column that is mostly zero gets a larger scale, because
    unit variance would turn each 1 of a rare category into an outlier.
    """
    mean, std = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float)
    is_varying, scale = find_varying_columns(mean, std), compute_column_scale(mean, std)
    if not scales_sparse_columns:
        density = np.count_nonzero(inputs, axis=0) / len(inputs)
        is_sparse = is_varying & (density < 0.5)
        scale[is_sparse] /= np.sqrt(density[is_sparse])
    return Scaling(mean, scale, is_varying)


def compute_target_scaling(targets: FloatArray, is_robust: bool) -> Scaling:
    """Return the center and scale of each column of `targets`, from quantiles if `is_robust`."""
    center, std = targets.mean(axis=0), targets.std(axis=0)
    if is_robust:
        low, center, high = np.quantile(targets, [0.16, 0.5, 0.84], axis=0)  # ±1 std if normal
        std = np.where(high > low, (high - low) / 2, std)
    return Scaling(center, compute_column_scale(center, std), find_varying_columns(center, std))


def add_whitening(
    scaling: Scaling, inputs: Array, targets: FloatArray | None = None, min_std: float = 0.0
) -> Scaling:
    """Return `scaling` with a matrix that decorrelates the columns of `inputs`.

    Parameters
    ----------
    scaling
        The standardization of `inputs`. It is returned unchanged if there are too many columns.
    inputs
        A matrix with one row per sample.
    targets
        Whitening amplifies noise. If `targets` is given, only the ill-conditioned directions that
        significantly predict them are rescaled.
    min_std
        A lower bound on the divisor of each direction. With 1, no direction is amplified.
    """
    if inputs.shape[1] > (MAX_WHITENED_COLUMNS if targets is None else MAX_WHITENED_COLUMNS / 10):
        return scaling
    standardized = (inputs - scaling.mean) / scaling.scale
    # The R factor has the same right singular vectors as the data, and is much smaller.
    r_factor = np.linalg.qr(standardized, mode="r")
    _, stds, axes = np.linalg.svd(r_factor / np.sqrt(len(inputs)), full_matrices=False)
    eps = float(np.finfo(np.float32 if inputs.dtype == np.float32 else np.float64).eps)
    rounding_error = max(eps**0.7, 1e-15 * np.abs(scaling.mean / scaling.scale).max())
    axes, stds = axes[stds > rounding_error], stds[stds > rounding_error]
    if targets is not None:
        is_significant = _find_significant_columns(standardized @ (axes.T / stds), targets)
        stds = np.where(is_significant, np.minimum(stds / ILL_CONDITIONED_STD, 1), 1)
        if np.all(stds == 1):
            return scaling
    stds = np.maximum(stds, min_std)
    return replace(
        scaling,
        whitening_matrix=axes.T / stds @ axes,
        inverse_whitening_matrix=axes.T * stds @ axes,
    )


def _find_significant_columns(whitened: FloatArray, targets: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the columns whose regression slope exceeds four standard errors."""
    targets = targets - targets.mean(axis=0)
    slopes = whitened.T @ targets / len(whitened)
    residual_std = (targets - whitened @ slopes).std(axis=0)
    degrees_of_freedom = max(len(whitened) - len(slopes) - 1, 0)
    is_significant = np.abs(slopes) * np.sqrt(degrees_of_freedom) > 4 * residual_std
    return np.asarray(is_significant.any(axis=1))


def check_float32_resolution(data: Array, role: str) -> None:
    """Raise `ValueError` if float32 cannot resolve a column. `role` is "input" or "target"."""
    magnitude, std = np.abs(data.mean(axis=0, dtype=float)), data.std(axis=0, dtype=float)
    is_unresolved = find_varying_columns(magnitude, std) & (std < 1e-5 * magnitude)
    if is_unresolved.any():
        column = is_unresolved.argmax()
        raise ValueError(
            f"{role} column {column} has std {std[column]:.3g} around {magnitude[column]:.3g}, "
            "which float32 cannot resolve; use float64, or subtract its mean"
        )
