"""The default optimizer on data in any units."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    LINE,
    XOR,
    compute_relative_mse,
    create_house_prices,
    create_linear_data,
    flatten_parameters,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "X, y",
    [
        LINE,
        create_house_prices(),
        (create_house_prices()[0][:, 0], create_house_prices()[1]),
        create_house_prices(20_000),
    ],
)
@pytest.mark.parametrize(
    "create_model",
    [lambda n: Neuron(n, "linear", seed=0), lambda n: MLP(n, [1], seed=0, dtype=np.float32)],
)
def test_fit_reaches_least_squares_in_raw_units(X, y, create_model):
    model = create_model(X.size // len(X))
    history = fit(model, X, y)
    assert_allclose(
        flatten_parameters(model),
        np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0],
        1e-3,
    )
    assert_allclose(history.loss[-1], np.mean((model.predict(X) - y) ** 2), 1e-3, 1e-6)


def test_fit_handles_target_columns_of_different_scales():
    x = np.arange(50.0)
    y, layer = np.column_stack([1e6 * x, 1e-3 * x + 1]), Layer(1, 2, "linear")
    fit(layer, x, y)
    assert_allclose(layer.predict(x), y, 1e-6, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("loss", [mg.mse, mg.mae, lambda p, t: mg.mse(p, t)])
@pytest.mark.parametrize("initial_weight", [None, 1000])
def test_fit_finds_line_for_any_initial_weight_and_loss(loss, initial_weight):
    neuron = Neuron(1, "linear", seed=0)
    if initial_weight:
        neuron.w = [initial_weight]
    fit(neuron, *LINE, loss=loss)
    assert_allclose(neuron.predict(LINE[0]), LINE[1], atol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("strength", [0.01, 100, 1e5])
@pytest.mark.parametrize("model", [Neuron(2, "linear", seed=0), Layer(2, 1, "linear", seed=0)])
def test_fit_with_l2_penalty_matches_ridge_regression(model, strength):
    def compute_ridge_loss(p, t):
        return mg.mse(p, t) + strength * (model.weight**2).sum()

    (X, y), model = create_house_prices(), copy.deepcopy(model)
    history = fit(model, X, y, loss=compute_ridge_loss)
    w = np.linalg.solve(np.cov(X.T, bias=True) + strength * np.eye(2), y @ (X - X.mean(0)) / len(X))
    expected = np.var(y - X @ w) + strength * w @ w
    assert_allclose([history.loss[-1], compute_ridge_loss(model(X), y).data], expected, 1e-6)


@pytest.mark.slow
def test_fit_applies_penalty_to_every_layer():
    model = MLP(2, [4, 3, 1], seed=0)

    def compute_penalized_loss(p, t):
        return mg.mse(p, t) + 10 * sum((layer.weight**2).sum() for layer in model.layers)

    fit(model, *XOR, loss=compute_penalized_loss)
    assert all(np.abs(layer.weight.data).max() < 1e-3 for layer in model.layers)


def test_fit_gives_zero_weight_to_constant_column():
    neuron = Neuron(2, "linear", seed=0)
    fit(neuron, np.column_stack([LINE[0], np.zeros(101)]), LINE[1])
    assert_allclose(flatten_parameters(neuron), [3, 0, 2], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("output, loss", [("relu", mg.mse), ("linear", lambda p, t: mg.mse(p, t))])
def test_fit_handles_large_targets_with_relu_or_custom_loss(output, loss):
    area, model = np.linspace(800, 2500, 50), MLP(1, [8, 1], output=output, seed=0)
    fit(model, area, 200 * area, loss=loss)
    assert_allclose(model.predict(area), 200 * area, 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("scale, offset", [(1e6, 0), (1e-5, 0), (1, 1e6)])
def test_fit_standardizes_targets_for_custom_loss(scale, offset):
    (X, y), model = create_linear_data(), MLP(2, [8, 1], seed=0)
    y = scale * y + offset
    history = fit(model, X, y, loss=lambda p, t: ((p - t) ** 2).mean(), epochs=500)
    assert compute_relative_mse(model, X, y) < 0.01
    assert_allclose(history.loss[-1], np.mean((model.predict(X) - y) ** 2), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("output, scale", [("relu", 1e-3), ("softplus", 1e-2), ("softplus", 1e5)])
def test_fit_standardizes_targets_for_rectified_output(output, scale):
    (X, y), model = create_linear_data(), MLP(2, [8, 1], "relu", output, seed=0)
    fit(model, X, scale * (y + 10))
    assert compute_relative_mse(model, X, scale * (y + 10)) < 0.01


def test_fit_does_not_standardize_targets_for_poisson_loss():
    (X, y), neuron = create_linear_data(), Neuron(2, "linear", seed=0)
    fit(neuron, X, np.exp(y / 4 + 5), loss=lambda p, t: (p.exp() - t * p).mean())  # Poisson
    assert_allclose(flatten_parameters(neuron), [0.5, -0.25, 5], 1e-3)


def test_fit_handles_nearly_collinear_columns():
    rng, neuron = np.random.default_rng(0), Neuron(3, "linear", seed=0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 300), rng.uniform(10, 300, 300)
    fit(neuron, np.column_stack([start, start + duration, start]), duration)
    assert_allclose(neuron.weight.data, [-0.5, 1, -0.5], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("constant", [0, 0.1])
def test_fit_handles_constant_targets(constant):
    fit(model := MLP(2, [8, 1], seed=0), create_linear_data()[0], np.full(100, constant))
    assert_allclose(model.predict(create_linear_data()[0]), constant, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"loss": mg.mae}, {"loss": lambda p, t: mg.mse(p, t)}, {"batch_size": 64}, {"classify": True}],
)
def test_single_layer_learns_difference_of_collinear_columns(options):
    rng = np.random.default_rng(0)
    start, length = rng.uniform(0, 3e7, 500), rng.exponential(3600, 500)
    X, line = np.c_[start, start + length], Neuron(2, "linear", seed=0)
    if "classify" in options:
        fit(line, X, y := np.where(length > 3600, "late", "early"))
        assert np.mean(line.classify(X) == y) > 0.99
    else:
        fit(line, X, length, seed=0, **options)
        assert_allclose(line.weight.data, [-1, 1], 1e-3)


@pytest.mark.slow
def test_fit_learns_sparse_column():
    X = np.c_[np.random.default_rng(0).normal(size=6000), np.arange(6000) % 300 == 1]
    fit(model := mg.MLP(2, [8, 1], seed=0), X, X @ [1, 3], epochs=30, seed=0)
    assert_allclose(model.predict([[0, 0], [0, 1]]), [0, 3], atol=0.3)


def test_fit_gives_zero_weight_to_zero_column_for_each_seed():
    X = np.c_[np.random.default_rng(0).normal(size=(50, 2)), np.zeros(50)]
    for seed in range(10):
        fit(line := Neuron(3, "linear", seed=seed), X, 2 * X[:, 0])
        assert_allclose(line.weight.data, [2, 0, 0], atol=1e-4)


def test_fit_matches_logistic_regression_with_saturated_sigmoid():
    x = np.r_[np.linspace(-1, 1, 2000), 50]
    y = np.where((x > 0) & (x < 50), "yes", "no")
    fit(line := Neuron(1, "sigmoid", seed=0), x, y)
    reference = LogisticRegression(C=np.inf, tol=1e-9).fit(x[:, None], y)
    assert_allclose(line.weight.data, reference.coef_[0], 1e-3)


@pytest.mark.slow
def test_fit_with_mae_is_robust_to_outlier():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X @ [2, -1]
    fit(model := MLP(2, [8, 1], seed=0), X, np.append(999_999, y[1:]), loss=mg.mae, seed=0)
    assert compute_relative_mse(model, X[1:], y[1:]) < 0.01


def test_fit_accepts_noisy_targets_outside_output_range():
    x, neuron = np.linspace(-3, 3, 400), Neuron(1, seed=0)
    fit(neuron, x, np.tanh(2 * x) + np.random.default_rng(0).normal(0, 0.3, 400))
    assert_allclose(flatten_parameters(neuron), [2, 0], atol=0.3)


@pytest.mark.slow
def test_fit_scales_each_target_and_reports_original_units():
    X, y = create_linear_data()
    targets, model = np.column_stack([1e6 * y, 1e-3 * X.prod(axis=1)]), MLP(2, [16, 2], seed=0)
    history = fit(model, X, targets, epochs=1500, validation=(X, targets))
    errors = np.mean((model.predict(X) - targets) ** 2, axis=0)
    assert np.all(errors < 0.01 * targets.var(axis=0))
    assert_allclose([history.loss[-1], history.validation_loss[-1]], errors.mean())


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [1, 3, 6])
def test_whitening_ignores_rounding_error_of_duplicate_column(decimals):
    rng = np.random.default_rng(0)
    height_cm = rng.normal(170, 10, 400)
    y = np.where((height_cm - 170) / 5 > rng.logistic(size=400), "tall", "short")
    fit(
        line := Neuron(2, "linear", seed=0), np.c_[height_cm, (height_cm / 2.54).round(decimals)], y
    )
    assert line.classify([[190, 75], [190, 74.6], [150, 59]]).tolist() == ["tall", "tall", "short"]
