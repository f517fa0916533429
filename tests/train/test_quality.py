"""The accuracy of `fit` with default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    XOR,
    compute_relative_mse,
    mark_slow,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [[0], *mark_slow(range(1, 100))])
def test_fit_solves_xor_for_each_seed(seeds):
    for seed in seeds:
        model = MLP(2, [4, 1], seed=seed)
        fit(model, *XOR)
        assert_allclose(model.predict(XOR[0]), XOR[1], atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_fit_classifies_unscaled_wine_data(seed):
    X, y = load_wine(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed, stratify=y)
    model = MLP(13, [16, 3], seed=seed)
    fit(model, X, y, loss=mg.cross_entropy)
    assert np.mean(model.predict(X_test).argmax(axis=1) == y_test) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[16, 1], [16, 16, 1], [32, 32, 1]])
def test_fit_does_not_overfit_noisy_data(sizes):
    scores = []
    for seed in range(5):
        X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=seed)
        fit(model := MLP(10, sizes, seed=seed), X, y, seed=seed)
        scores.append(1 - compute_relative_mse(model, X_test, y_test))
    assert np.mean(scores) >= 0.31


@pytest.mark.slow
def test_fit_approximates_noiseless_curve():
    x = np.linspace(-3, 3, 100)
    fit(model := MLP(1, [16, 16, 1], seed=0), x, np.sin(2 * x))
    assert compute_relative_mse(model, x, np.sin(2 * x)) < 1e-3


def test_single_layer_generalizes_from_few_rows():
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), train_size=100, random_state=0
    )
    fit(layer := Layer(64, 10, "linear", seed=0), X, y, loss=mg.cross_entropy)
    assert np.mean(layer.classify(X_test) == y_test) >= 0.85


@pytest.mark.slow
def test_single_layer_matches_logistic_regression_on_nearly_separable_data():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    X = rng.normal(size=(5000, 2)) + 3.8 * y[:, None]
    fit(line := Neuron(2, "linear", seed=0), X, y.astype(str))
    reference = LogisticRegression(C=np.inf, tol=1e-9).fit(X, y)
    assert_allclose(line.weight.data, reference.coef_[0], 1e-3)


@pytest.mark.slow
def test_fit_generalizes_with_many_rare_categories():
    rng = np.random.default_rng(0)
    z, categories = rng.normal(size=1500), rng.zipf(1.5, 1500) % 200
    X, y = np.c_[np.eye(200)[categories], z], np.sin(2 * z) + 0.2 * rng.normal(size=1500)
    fit(model := mg.MLP(201, [32, 1], "relu", seed=0), X[:1000], y[:1000], seed=0)
    assert np.mean((model.predict(X[1000:]) - y[1000:]) ** 2) < 0.35 * y.var()
