"""`fit` on models that are built from the standard layers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import BatchNorm1d, Conv2d, Dropout, Embedding, Flatten, Layer, Sequential
from microgrift.train.task import MAX_BATCH_PIXELS


@pytest.mark.parametrize("scale, offset", [(1, 0), (255, 0), (1e-4, 0), (1, 1000)])
def test_fit_trains_convnet_on_raw_pixels(scale, offset):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(0, 0.5, (300, 2, 4, 4)), rng.integers(2, size=300)
    X[y == 0, 0, 1, :] += 0.5  # a horizontal or a vertical line
    X[y == 1, 0, :, 1] += 0.5
    X = X * scale + offset
    model = Sequential(
        Conv2d(2, 4, (2, 3), seed=0), "relu", Flatten(), Layer(24, 2, "linear", seed=0)
    )
    mg.fit(model, X[:200], y[:200], loss=mg.cross_entropy, epochs=60, seed=0)
    assert np.mean(model.classify(X[200:]) == y[200:]) > 0.95


def test_fit_trains_embedding_on_labels():
    X = np.random.default_rng(0).integers(4, size=(64, 2))
    y = np.where(X[:, 0] > 1, "high", "low")
    model = Sequential(Embedding(4, 3, seed=0), Flatten(), Layer(6, 1, "linear", seed=0), "sigmoid")
    mg.fit(model, X, y, epochs=300, seed=0)
    assert_array_equal(model.classify(X), y)


@pytest.mark.slow
def test_fit_restores_running_statistics_of_the_best_epoch():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    y = X[:, 0] + rng.normal(size=120)
    X, y = 100 * X + 1000, 1e4 * y
    model = Sequential(
        *(Layer(3, 32, "linear", seed=0), BatchNorm1d(32), "relu", Dropout(0.1, seed=0)),
        Layer(32, 1, "linear", seed=1),
    )
    means = []
    history = mg.fit(
        *(model, X[:60], y[:60]),
        validation=(X[60:], y[60:]),
        seed=0,
        callback=lambda _: means.append(model[1].running_mean),
    )
    assert history.best_epoch < len(history.loss)
    assert_array_equal(model[1].running_mean, means[history.best_epoch - 1])
    assert_allclose(np.mean((model.predict(X[60:]) - y[60:]) ** 2), min(history.validation_loss))


def test_fit_gives_batch_norm_no_batch_of_one_row():
    X, batch_sizes = np.random.default_rng(0).normal(size=(9, 2)), []

    def record_batch_size(x):
        batch_sizes.extend([len(x)] * model.training)
        return x

    model = Sequential(record_batch_size, BatchNorm1d(2))
    mg.fit(model, X, X, optimizer=mg.SGD(model.parameters(), 0.01), epochs=1, batch_size=4)
    assert batch_sizes == [4, 5]


def test_fit_evaluates_large_images_in_small_batches():
    X, pixel_counts = np.random.default_rng(0).normal(size=(300, 1, 64, 64)), []

    def select_pixel(x):
        pixel_counts.append(x.size)
        return x[:, 0, 0, :1]

    model = Sequential(select_pixel, Layer(1, 1, "linear", seed=0))
    mg.fit(model, X, X[:, 0, 0, 0], epochs=5, batch_size=16, seed=0)
    assert max(pixel_counts) < 2 * MAX_BATCH_PIXELS < X.size
