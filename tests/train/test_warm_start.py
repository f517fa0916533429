"""`fit` on a model that is already trained, or that has frozen layers."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    LINE,
    compute_relative_mse,
    create_house_prices,
    create_linear_data,
    flatten_parameters,
    mark_slow,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def train_manually(model, X, y, loss, lr=0.05, step_count=300):
    optimizer = mg.Adam(model.parameters(), lr)
    for _ in range(step_count):
        optimizer.zero_grad()
        loss(model(X), y).backward()
        optimizer.step()


def train_model(method, model, X, y, loss, directory):
    if "manual" in method:
        train_manually(model, X, y, loss)
    elif "optimizer" in method:
        fit(model, X, y, loss=loss, optimizer=mg.Adam(model.parameters(), 0.05), epochs=300)
    else:
        fit(model, X, y, loss=loss, epochs=300)
    if "loaded" in method:
        mg.save(model, directory / "model.npz")
        return mg.load(directory / "model.npz")
    return model


METHODS = ["fit", *mark_slow("fit, loaded", "optimizer", "manual", "manual, loaded")]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("x", [[0, 1, 2, 3], [-1, 0, 1]])
@pytest.mark.parametrize(
    "new_x, new_y", [([4], [8.1]), ([4, 4.01], [8.1, 7.9]), ([4, 5], [9, 9]), ([4, 4], [7.9, 8.2])]
)
def test_fit_keeps_slope_after_few_rows(method, x, new_x, new_y, tmp_path):
    x = np.array(x, float)
    line = train_model(method, Neuron(1, "linear", seed=0), x, 2 * x, mg.mse, tmp_path)
    fit(line, new_x, new_y, epochs=1)
    assert_allclose(line.weight.data, [2], atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sizes", [[16, 3], [3]])
def test_fit_keeps_accuracy_after_unrepresentative_rows(method, sizes, tmp_path):
    X, y = load_iris(return_X_y=True)
    model = train_model(method, MLP(4, sizes, seed=0), X, y, mg.cross_entropy, tmp_path)
    mg.save(model, tmp_path / "trained.npz")
    hardest = np.argsort(mg.Value(model.predict(X)).softmax().data[np.arange(150), y])
    for rows in (hardest[:1], hardest[:2], hardest[:5], [70, 133], range(50, 100), range(51, 101)):
        model = mg.load(tmp_path / "trained.npz")
        for _ in range(2):
            fit(model, X[rows], y[rows], loss=mg.cross_entropy, epochs=1)
        assert np.mean(model.classify(X) == y) > 0.9, rows


@pytest.mark.parametrize("is_recorded", [True, False])
def test_fit_keeps_accuracy_in_raw_units_after_mislabeled_rows(is_recorded):
    X, y = load_wine(return_X_y=True)
    fit(trained := MLP(13, [16, 3], seed=0), X, y, loss=mg.cross_entropy, epochs=200)
    model = trained if is_recorded else MLP(13, [16, 3])
    model.load_state_dict(dict(trained.state_dict()))
    fit(model, X[[0, 100]], y[[100, 0]], loss=mg.cross_entropy, epochs=1)
    assert np.mean(model.classify(X) == y) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-4, 1, 1e5])
@pytest.mark.parametrize("rows", [[60], [60, 61], range(20, 30)])
def test_fit_keeps_regression_curve_after_narrow_range(scale, rows):
    x = np.linspace(-3, 3, 100)
    y = scale * np.sin(x)
    fit(model := MLP(1, [8, 1], seed=0), x, y, epochs=500)
    expected = model.predict(x)
    fit(model, x[rows], y[rows] + 0.1 * scale, epochs=1)
    assert_allclose(model.predict(x), expected, atol=0.05 * scale)


def test_fit_keeps_accuracy_when_only_output_layer_was_trained():
    X, y = load_iris(return_X_y=True)
    X, model = (X - X.mean(axis=0)) / X.std(axis=0), MLP(4, [16, 3], seed=0)
    optimizer = mg.Adam(model.layers[-1].parameters(), 0.05)
    fit(model, X, y, loss=mg.cross_entropy, optimizer=optimizer, epochs=300)
    fit(model, X[[70, 133]], y[[133, 70]], loss=mg.cross_entropy, epochs=1)
    fit(model, X[[0, 100]], y[[100, 0]], loss=mg.cross_entropy, epochs=1)
    assert np.mean(model.classify(X) == y) > 0.9


def test_fit_learns_slope_from_one_row_at_a_time():
    fit(line := Neuron(1, "linear", seed=0), [0, 1, 2, 3], [0, 2, 4, 6])
    for x in [0, 3, 1, 2] * 15:
        fit(line, [x], [5 * x + 1], epochs=1)
    assert_allclose([line.w[0].data, line.b.data], [5, 1], atol=0.01)


def test_fit_with_epochs_continues_and_warns_when_units_change():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X @ [2, -1]
    fit(model := MLP(2, [8, 1], seed=0), X, y, epochs=300)
    with pytest.warns(UserWarning, match="different magnitude.*omit epochs"):
        fit(model, X / 1e4, y, epochs=1)
    assert np.mean((model.predict(X) - y) ** 2) < 0.05 * y.var()


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [None, 300])
def test_fit_rescales_untrained_module_with_random_biases(epochs):
    rng = np.random.default_rng(0)
    model, area = MLP(1, [8, 1], seed=0), np.linspace(800, 2500, 50)
    for layer in model.layers:
        layer.bias = rng.normal(size=layer.nout)
    fit(model, area, 200 * area, epochs=epochs)
    assert np.mean((model.predict(area) - 200 * area) ** 2) < 0.01 * np.var(200 * area)


@pytest.mark.slow
def test_fit_recovers_after_optimizer_failed_on_raw_units():
    model, area = MLP(1, [8, 1], seed=0), np.linspace(800, 2500, 10)
    with pytest.warns(UserWarning, match="not rescaled"):
        fit(model, area, 200 * area, optimizer=mg.Adam(model.parameters()), epochs=20)
    fit(model, area, 200 * area)
    assert_allclose(model.predict(area), 200 * area, 0.05)


def test_fit_keeps_hidden_layer_when_output_layer_is_replaced():
    X, y = load_wine(return_X_y=True)
    fit(model := MLP(13, [16, 3], seed=0), X, y, loss=mg.cross_entropy, epochs=200)
    expected = X @ model.layers[0].weight.data.T + model.layers[0].bias.data
    model.layers[-1] = Layer(16, 1, "linear", seed=0)
    fit(model, X, 1e4 * y + 1e6, epochs=1)
    actual = X @ model.layers[0].weight.data.T + model.layers[0].bias.data
    assert_allclose(actual, expected, atol=0.05)
    assert_allclose(model.predict(X), 1e6, 0.1)


@pytest.mark.parametrize("uses_optimizer", [False, True])
@pytest.mark.parametrize("frozen_indices", [[0], *mark_slow([1], [0, 1], [2], [3], [2, 3])])
def test_fit_leaves_frozen_parameters_unchanged(frozen_indices, uses_optimizer):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y, model = X @ [0.5, -0.3], MLP(2, [8, 1], seed=0)
    parameters = model.parameters()
    optimizer = mg.Adam(parameters, 0.02, weight_decay=1e-4) if uses_optimizer else None
    expected = {index: np.array(parameters[index].data) for index in frozen_indices}
    for index in frozen_indices:
        parameters[index].requires_grad = False
    fit(model, X, y, optimizer=optimizer, batch_size=6)
    for index in frozen_indices:
        assert_array_equal(parameters[index].data, expected[index])
    assert np.mean((model.predict(X) - y) ** 2) < 0.05 * y.var()


def test_fit_trains_line_with_frozen_bias():
    line = Neuron(1, "linear", seed=0)
    line.b, line.bias.requires_grad = 1, False
    fit(line, [1, 2, 3], [4, 7, 10])
    assert line.b.data == 1
    assert_allclose(line.weight.data, [3], 1e-3)


@pytest.mark.slow
def test_fit_respects_parameter_frozen_by_callback():
    model, biases = MLP(1, [4, 1], seed=0), []

    def freeze_bias(history):
        model.layers[0].bias.requires_grad = False
        biases.append(np.array(model.layers[0].bias.data))

    fit(model, [0, 1, 2], [0, 1, 4], callback=freeze_bias)
    assert_array_equal(model.layers[0].bias.data, biases[0])


def test_fit_rejects_fully_frozen_model():
    line = Neuron(1, "linear")
    line.weight.requires_grad = line.bias.requires_grad = False
    with pytest.raises(ValueError, match="no parameters with requires_grad=True"):
        fit(line, [0, 1], [0, 1])


def test_fit_continues_from_previous_weights():
    X, y = create_house_prices()
    model = MLP(2, [8, 1], seed=0)
    first = fit(model, X, y, epochs=200)
    before = np.mean((model.predict(X[:50]) - y[:50]) ** 2)
    assert_allclose(fit(model, X[:50], y[:50], epochs=3).loss, before, 0.05)
    assert fit(model, X, y, epochs=200).loss[-1] < first.loss[-1]


def test_fit_starts_from_assigned_weights():
    neuron = Neuron(1, "linear")
    neuron.w, neuron.b = [3], 5
    assert_allclose(fit(neuron, *LINE, epochs=1).loss, [9])


def test_fit_converges_over_single_epoch_calls():
    neuron = Neuron(1, "linear", seed=0)
    for _ in range(50):
        fit(neuron, *LINE, epochs=1)
    assert_allclose(flatten_parameters(neuron), [3, 2], 1e-3)


@pytest.mark.slow
def test_fit_rescales_edited_or_loaded_initial_weights(tmp_path):
    X, y = load_wine(return_X_y=True)
    original, edited = MLP(13, [16, 3], seed=0), MLP(13, [16, 3], seed=0)
    edited.layers[0].bias = 0.01
    mg.save(original, tmp_path / "start.npz")
    for model in (original, edited, mg.load(tmp_path / "start.npz")):
        fit(model, X, y, loss=mg.cross_entropy)
        assert np.mean(model.classify(X) == y) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "x_factor, y_factor", [(1, 1e-3), (1, 1e-6), (1, 1e6), (1e4, 1), (1e-4, 1)]
)
def test_fit_rescales_weights_for_data_in_other_units(x_factor, y_factor):
    (X, y), model = create_linear_data(), MLP(2, [8, 1], seed=0)
    fit(model, X, y, epochs=300)
    fit(model, x_factor * X, y_factor * y)
    assert compute_relative_mse(model, x_factor * X, y_factor * y) < 0.01


def test_fit_keeps_weights_barely_better_than_baseline():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = np.where(0.6 * x - 3.5 > rng.logistic(size=3000), "yes", "no")
    first = fit(line := Neuron(1, "linear", seed=0), x, y)
    assert_allclose(fit(line, x, y, epochs=5).loss, first.loss[-1], 0.01)


def test_fit_keeps_weights_of_absent_categories():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=90), np.eye(3)[np.arange(90) % 3]]
    y = X @ [5, 1, 10, -10]
    fit(line := Neuron(4, "linear", seed=0), X, y)
    fit(line, X[::3], y[::3])
    assert_allclose(line.predict(X), y, atol=1e-3)


def test_fit_rescales_initial_weights_that_beat_baseline_by_chance():
    Z = np.random.default_rng(0).normal(size=(300, 4))
    y = Z[:, 0] + Z[:, 1] ** 2
    history = fit(mg.MLP(4, [16, 1], seed=0), Z / 1000, y - y.mean(), epochs=100, seed=0)
    assert history.loss[-1] < 0.1 * y.var()


@pytest.mark.parametrize("output_count", [1, 3])
def test_fit_keeps_accuracy_after_many_epochs_on_classified_rows(output_count):
    X, y = load_wine(return_X_y=True)
    labels = (y if output_count > 1 else y == 0).astype(str)
    fit(trained := Layer(13, output_count, "linear", seed=0), X, labels, epochs=150)
    for rows in ([70], [0, 70], range(60, 110)):
        fit(model := copy.deepcopy(trained), X[rows], labels[rows], epochs=30)
        assert np.mean(model.classify(X) == labels) > 0.97, rows


@pytest.mark.parametrize("sizes", [[3], [16, 3]])
def test_fit_learns_misclassified_row(sizes):
    X, y = load_wine(return_X_y=True)
    fit(model := MLP(13, sizes, seed=0), X, y, loss=mg.cross_entropy, epochs=150)
    fit(model, X[:1], [1], loss=mg.cross_entropy, epochs=100)
    assert model.classify(X[0]) == 1


@pytest.mark.parametrize("rows", [[70], slice(50, 100)], ids=["one row", "one class"])
def test_fit_without_epochs_on_one_target_value_keeps_accuracy(rows):
    X, y = load_iris(return_X_y=True)
    model = MLP(4, [16, 3], seed=0)
    fit(model, X, y, loss=mg.cross_entropy, epochs=150)
    fit(model, X[rows], y[rows], loss=mg.cross_entropy)
    assert np.mean(model.classify(X) == y) > 0.9
