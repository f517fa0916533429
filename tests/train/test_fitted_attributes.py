"""What `classify` returns after `fit`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    Wrapper,
    mark_slow,
)

IMBALANCED = make_classification(3000, 6, weights=[0.95], random_state=0, flip_y=0)


@pytest.mark.slow
@pytest.mark.parametrize("labels", [(0, 1), (1, 0), (-1, 1), (2, 5)])
@pytest.mark.parametrize("loss", [None, lambda p, t: ((p - t) ** 2).mean()])
def test_classify_recalls_rare_class_after_least_squares(labels, loss):
    X, is_rare = IMBALANCED[0], IMBALANCED[1] == 1
    y = np.where(is_rare, labels[1], labels[0])
    fit(model := Neuron(6, "linear", seed=0), X, y, loss=loss)
    assert np.mean(model.classify(X[is_rare]) == labels[1]) >= 0.55
    assert np.mean(model.classify(X) == y) > 0.95


def test_fit_keeps_threshold_after_few_rows():
    fit(model := Neuron(6, "linear", seed=0), *IMBALANCED)
    expected = model.fitted_threshold
    fit(model, IMBALANCED[0][:2], [0, 1], epochs=1)
    assert model.fitted_threshold == expected != 0.5


def test_fit_keeps_multilabel_threshold_after_one_hot_row():
    X = y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    fit(model := Layer(2, 2, "linear", seed=0), X, y)
    fit(model, X[1:2], y[1:2], epochs=1)
    assert_array_equal(model.classify(X), y)


@pytest.mark.parametrize("loss", [None, *mark_slow(mg.mae, lambda p, t: mg.mse(p, t))])
@pytest.mark.parametrize("model", [Neuron(1, "linear", seed=0), MLP(1, [4, 1], seed=0)])
def test_classify_rejects_regressor(model, loss, tmp_path):
    fit(model, [0, 1, 2], [0, 1, 2], loss=loss)
    fit(model, [0, 1], [0, 1], loss=loss, epochs=1)
    mg.save(model, tmp_path / "model.npz")
    for regressor in (model, mg.load(tmp_path / "model.npz")):
        with pytest.raises(ValueError, match="more than two values.*one output per class"):
            regressor.classify([0, 1, 2])
        assert regressor.classify([0, 1, 2], threshold=1.5).tolist() == [0, 0, 1]


def test_classify_accepts_regressor_refitted_to_two_classes():
    fit(model := Neuron(1, "linear", seed=0), [0, 1, 2], [0, 1, 2])
    fit(model, [0, 2], [1, 0])
    assert model.classify([0, 2]).tolist() == [1, 0]


@pytest.mark.parametrize(
    "activation, loss", [("sigmoid", mg.mse), ("linear", mg.binary_cross_entropy_with_logits)]
)
def test_classify_accepts_soft_labels(activation, loss):
    fit(model := Neuron(1, activation, seed=0), [0, 1, 2, 3], [0.1, 0.3, 0.7, 0.9], loss=loss)
    assert model.classify([0, 1, 2, 3]).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "output_count, y, loss, expected",
    [
        (1, ["a", "b", "a"], None, True),
        (1, ["a", "b", "a"], mg.mse, True),
        (3, [0, 1, 2], mg.cross_entropy, True),
        (1, [0, 1, 0], mg.binary_cross_entropy_with_logits, True),
        (1, [0, 1, 0], None, False),
        (1, [0.5, 1, 2], None, False),
    ],
)
def test_fit_records_whether_targets_were_labels(output_count, y, loss, expected, tmp_path):
    fit(model := MLP(1, [output_count], seed=0), [0, 1, 2], y, loss=loss, epochs=1)
    mg.save(model, tmp_path / "model.npz")
    assert model.fitted_to_labels is mg.load(tmp_path / "model.npz").fitted_to_labels is expected


@pytest.mark.slow
def test_fit_keeps_threshold_for_one_class_and_resets_classes_for_new_layer():
    fit(model := mg.MLP(1, [4, 1], seed=0), [0, 1, 2], [0, 1, 1])
    fit(model, [[1]], [1], optimizer=mg.SGD(model.parameters(), 0), epochs=1)
    assert (model.fitted_threshold, model.classes) == (0.5, [0, 1])
    model.layers[-1] = Layer(4, 3, "linear", seed=0)
    fit(model, [0, 1, 2], [0, 1, 2], loss=mg.cross_entropy)
    assert model.classify([0, 1, 2]).tolist() == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "output_count, output, loss, labels",
    [
        (1, "linear", None, ["no", "yes"]),
        (1, "sigmoid", None, ["no", "yes"]),
        (2, "softmax", None, ["no", "yes"]),
        (2, "linear", mg.mse, ["no", "yes"]),
        (1, "linear", mg.hinge, ["no", "yes"]),
        (1, "linear", mg.mse, ["no", "yes"]),
        (1, "linear", mg.mse, [0, 1]),
        (1, "tanh", mg.mse, [-1, 1]),
        (1, "linear", lambda p, t: ((p - t) ** 2).mean(), [0, 1]),
        (1, "linear", lambda p, t: mg.binary_cross_entropy_with_logits(p, t), [0, 1]),
    ],
)
def test_classify_separates_two_classes_at_midpoint(output_count, output, loss, labels, tmp_path):
    model = MLP(1, [output_count], output=output, seed=0)
    fit(model, [0, 1, 2, 3, 4, 5], [labels[i] for i in (0, 0, 1, 0, 1, 1)], loss=loss)
    mg.save(model, tmp_path / "model.npz")
    assert mg.load(tmp_path / "model.npz").classify([2.45, 2.55]).tolist() == labels
    assert model.classify(2.55) == labels[1]


def test_classify_uses_two_labels_of_latest_fit():
    x, model = np.linspace(0, 1, 24_000), mg.Layer(1, 1, "linear")
    for labels in ([-1, 1], [1, 2], [0, 1]):
        fit(model, x, np.where(x > 0.5, labels[1], labels[0]))
        assert model.classify([0.4, 0.6]).tolist() == labels


def test_classify_thresholds_single_output_elementwise():
    fit(wrapper := Wrapper(MLP(1, [1])), [1, 2, 8, 9], ["lo", "lo", "hi", "hi"])
    assert wrapper.classify([9, 1]).tolist() == ["hi", "lo"]
    steps = np.random.default_rng(0).normal(size=(20, 4, 2))
    fit(model := MLP(2, [1]), steps, steps[..., 0] > 0, loss=mg.binary_cross_entropy_with_logits)
    assert np.mean(model.classify(steps) == (steps[..., 0] > 0)) > 0.95
    unfitted = Wrapper(mg.Layer(1, 1, "sigmoid"))
    unfitted.inner.weight = [[1]]
    assert unfitted.classify([[-1], [1]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="one sample or a batch"):
        unfitted.classify([-1, 1])
