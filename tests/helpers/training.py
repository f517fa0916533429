"""Small datasets and measurements for the tests of `fit`."""

import numpy as np
import pytest

import microgrift as mg

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
LINE = np.arange(101), 3 * np.arange(101) + 2


def mark_slow(*cases):
    """Return the `cases` of one test parameter, marked as slow."""
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def create_house_prices(row_count=200):
    """Return two nearly collinear columns in raw units, and noisy prices."""
    rng = np.random.default_rng(0)
    area = rng.normal(1500, 300, row_count)
    X = np.column_stack([area, area / 400 + rng.normal(0, 0.05, row_count)])
    return X, 150 * area + 75_000 + rng.normal(0, 20_000, row_count)


def create_linear_data():
    """Return two standard normal columns, and targets with the slopes 2 and -1."""
    X = np.random.default_rng(0).normal(size=(100, 2))
    return X, X @ [2, -1]


def flatten_parameters(model):
    return np.concatenate([np.ravel(parameter.data) for parameter in model.parameters()])


def compute_relative_mse(model, X, y):
    """Return the mean squared error divided by the variance of `y`, which is 1 - R²."""
    return np.mean((model.predict(X) - y) ** 2) / np.var(y)


class Wrapper(mg.Module):
    """A custom module whose output is that of `inner`."""

    def __init__(self, inner):
        self.inner = inner

    def forward(self, x):
        return self.inner(x)
