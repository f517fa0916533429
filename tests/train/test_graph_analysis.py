"""The default optimizer on custom modules, whose layers it finds in the graph."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    compute_relative_mse,
    create_house_prices,
    create_linear_data,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class MLPSubclass(MLP):
    pass


def create_mlp_with_extra_parameter():
    model = MLP(2, [8, 1], seed=0)
    model.noise = mg.Parameter(0.0)
    return model


def create_mlp_with_tied_layers():
    model = MLP(2, [8, 8, 8, 1], seed=0)
    model.layers[2] = model.layers[1]
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        MLPSubclass(2, [8, 1], seed=0),
        create_mlp_with_extra_parameter(),
        create_mlp_with_tied_layers(),
    ],
)
def test_fit_rescales_modified_mlp(model):
    X, y = create_linear_data()
    fit(model, 500 * X + 2000, 1e4 * y + 3e5, epochs=500)
    assert compute_relative_mse(model, 500 * X + 2000, 1e4 * y + 3e5) < 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_custom_single_layer_reaches_least_squares_on_integers(dtype):
    class Line(mg.Module):
        def __init__(self):
            self.layer = Layer(2, 1, "linear", seed=0, dtype=dtype)

        def forward(self, x):
            return self.layer(x)

    X = np.c_[np.arange(5000) % 97, np.arange(5000) == 1]
    fit(model := Line(), X, X @ [2, 30])
    assert_allclose(model.layer.weight.data, [[2, 30]], 1e-3)


class TwoLayers(mg.Module):
    def __init__(self):
        self.hidden, self.out = Layer(2, 8, seed=0), Layer(8, 1, "linear", seed=1)

    def forward(self, x):
        return self.out(self.hidden(x))


class SkipConnection(TwoLayers):
    def __init__(self):
        super().__init__()
        self.skip = Neuron(1, "linear", seed=2)

    def forward(self, x):
        return self.out(self.hidden(x)) + self.skip(x[:, :1] ** 2)


class ExplicitMatrices(mg.Module):
    def __init__(self):
        rng = np.random.default_rng(0)
        self.W1, self.b1 = mg.Value(rng.normal(size=(2, 8))), mg.Value(np.zeros(8))
        self.W2, self.b2 = mg.Value(rng.normal(size=(8, 1))), mg.Value(np.zeros(1))

    def forward(self, x):
        return (x @ self.W1 + self.b1).tanh() @ self.W2 + self.b2


class BiasFirst(ExplicitMatrices):
    def forward(self, x):
        return self.b2 + (self.b1 + x @ self.W1).tanh() @ self.W2


@pytest.mark.slow
@pytest.mark.parametrize("model_class", [TwoLayers, SkipConnection, ExplicitMatrices, BiasFirst])
def test_custom_module_trains_on_raw_units(model_class):
    X, model = create_house_prices()[0], model_class()
    y = 150 * X[:, 0] + 75_000
    fit(model, X, y)
    assert np.mean((model.predict(X).ravel() - y) ** 2) < 0.01 * y.var()


@pytest.mark.slow
def test_stacked_and_sequence_outputs_train_on_raw_units():
    class TwoHeads(TwoLayers):
        def forward(self, x):
            h = self.hidden(x)
            return mg.stack([self.out(h), self.other(h)], axis=1)

    (X, y), heads = create_linear_data(), TwoHeads()
    heads.other = Neuron(8, "linear", seed=2)
    fit(heads, X, targets := np.column_stack([1e5 * y + 1e6, 1e-3 * y]))
    assert np.all(np.var(heads.predict(X) - targets, axis=0) < 0.01 * targets.var(axis=0))
    for shape in ((25, 4), (25, 4, 1)):
        fit(layer := Layer(2, 1, "linear"), X.reshape(25, 4, 2), 100 * y.reshape(shape) + 1000)
        assert_allclose(layer.predict(X), 100 * y + 1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform_output, loss",
    [
        (lambda z: 1 - 2 * z, mg.mse),
        (lambda z: (z, z * z), lambda p, t: mg.mse(p[0], t)),
        (lambda z: {"mean": z}, lambda p, t: mg.mse(p["mean"], t)),
    ],
)
def test_fit_accepts_any_output_type_that_loss_accepts(transform_output, loss):
    class Model(TwoLayers):
        def forward(self, x):
            if self.std is None:
                self.std = x.std(axis=0)
            return transform_output(super().forward(x / self.std))

    (X, y), model = create_linear_data(), Model()
    model.std, model.table, model.log = None, pd.Series([1.0], ["a"]), [0]
    history = fit(model, X, y, loss=loss, callback=lambda _: model.log.append(0))
    assert loss(model(X), y).data < 0.05 and len(model.log) == len(history.loss) + 1
    assert_allclose([*model.std, model.table["a"]], [*X.std(axis=0), 1])


@pytest.mark.slow
@pytest.mark.parametrize("loss", [mg.mse, mg.mae])
def test_custom_matmul_accepts_boolean_inputs(loss):
    class Line(mg.Module):
        def __init__(self):
            self.w, self.b = mg.Parameter(np.zeros(3)), mg.Parameter(0)

        def forward(self, x):
            return x @ self.w + self.b

    X = np.eye(3, dtype=bool)[np.arange(60) % 3]
    fit(model := Line(), X, y := X @ [1.0, 5, -2], loss=loss)
    assert_allclose(model.predict(X), y, atol=1e-2)
