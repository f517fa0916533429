"""Early stopping and divergence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    LINE,
    flatten_parameters,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("lr", [0.001, 1e200])
def test_fit_raises_on_divergence_and_restores_weights(lr):
    neuron = Neuron(1, "linear", seed=0)
    before = flatten_parameters(neuron)
    with pytest.raises(
        FloatingPointError, match=r"diverged at step \d+.*Lower the"
    ) as exception_info:
        fit(neuron, *LINE, optimizer=mg.SGD(neuron.parameters(), lr), epochs=20)
    assert_allclose(exception_info.value.history.loss[0], mg.mse(neuron(LINE[0]), LINE[1]).data)
    assert_array_equal(flatten_parameters(neuron), before)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 16])
def test_fit_restores_trained_model_after_divergence(batch_size):
    model = MLP(1, [8, 1], seed=0)
    fit(model, *LINE)
    before, optimizer = flatten_parameters(model), mg.Adam(model.parameters(), 1)
    with pytest.raises(FloatingPointError, match="diverged"):
        fit(model, *LINE, optimizer=optimizer, epochs=1, batch_size=batch_size, seed=0)
    assert_array_equal(flatten_parameters(model), before)


def test_fit_detects_divergence_in_last_step():
    neuron = Neuron(1, "linear", seed=0)
    with pytest.raises(FloatingPointError, match="diverged at step 1"):
        fit(neuron, *LINE, optimizer=mg.SGD(neuron.parameters(), 0.1), epochs=1)


def test_fit_restores_best_weights_after_late_divergence():
    x, neuron = np.linspace(-1, 1, 9), Neuron(1, "linear", seed=0)
    optimizer = mg.SGD(neuron.parameters(), 0.3)

    def raise_learning_rate(history):
        optimizer.lr = 0.3 if len(history.loss) < 30 else 50

    with pytest.raises(FloatingPointError, match="diverged"):
        fit(neuron, x, 3 * x + 2, optimizer=optimizer, callback=raise_learning_rate)
    assert_allclose(flatten_parameters(neuron), [3, 2], 1e-3)


def test_fit_restores_weights_with_lowest_validation_loss():
    X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    history = fit(model := MLP(10, [32, 1], seed=0), X, y, validation=(X_test, y_test), seed=0)
    assert 1 < history.best_epoch == np.argmin(history.validation_loss) + 1 < len(history.loss)
    assert_allclose(mg.mse(model(X_test), y_test).data, min(history.validation_loss))


@pytest.mark.slow
@pytest.mark.parametrize("row_count, noise", [(300, 0), (5000, 3)])
def test_single_layer_stops_at_convergence(row_count, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 20))
    y = (X @ rng.normal(size=(20, 10)) + noise * rng.gumbel(size=(row_count, 10))).argmax(axis=1)
    history = fit(layer := Layer(20, 10, "linear", seed=0), X, y, loss=mg.cross_entropy)
    assert len(history.loss) < 500 and not history.validation_loss
    reference = LogisticRegression(C=np.inf, max_iter=1000).fit(X, y)
    assert np.mean(layer.classify(X) == y) > reference.score(X, y) - 0.005


@pytest.mark.slow
@pytest.mark.parametrize("output_count", [1, 3])
def test_single_layer_learns_rare_class_before_stopping(output_count):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    is_rare = X[:, 0] > 2.8  # about one row in 400
    X[is_rare, 0] += 0.5
    X[:, 1] += 3 * np.sign(X[:, 1])
    y = np.where(is_rare, "rare", np.where((X[:, 1] > 0) & (output_count > 1), "up", "down"))
    fit(layer := Layer(2, output_count, "linear", seed=0), X, y)
    assert is_rare.any() and np.array_equal(layer.classify(X), y)


@pytest.mark.slow
def test_stopping_rule_ignores_name_of_loss_function():
    def compute_not_cross_entropy(prediction, target):
        return mg.mse(prediction, target)

    fit(line := Neuron(1, "linear", seed=0), [0, 1, 2], [1, 3, 5], loss=compute_not_cross_entropy)
    assert_allclose([line.w[0].data, line.b.data], [2, 1], atol=1e-3)
