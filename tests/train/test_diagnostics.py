"""What `fit` reports about stale optimizers and about models that did not learn."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    LINE,
    XOR,
    create_house_prices,
    flatten_parameters,
)

X, Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bit_count, labels", [(6, [0, 1]), (6, ["even", "odd"]), (7, [-1, 1])])
def test_fit_learns_parity_or_names_epochs(bit_count, labels, seed):
    bits = np.array(list(itertools.product([0, 1], repeat=bit_count)))
    y = np.array(labels)[bits.sum(axis=1) % 2]
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(model := MLP(bit_count, [16, 1], seed=seed), bits, y, seed=seed)
    names_epochs = any("epochs=" in str(warning.message) for warning in caught)
    assert names_epochs or np.mean(model.classify(bits) == y) > 0.9


@pytest.mark.parametrize("get_parameters", [MLP.parameters, MLP.scalar_parameters])
@pytest.mark.parametrize("index", [0, 1])
def test_fit_rejects_optimizer_after_layer_replacement(index, get_parameters):
    model = MLP(2, [4, 1], seed=0)
    optimizer = mg.SGD(get_parameters(model), 0.1)
    model.layers[index] = Layer(model.layers[index].nin, model.layers[index].nout)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=f"layers.{index}.weight.*create the optimizer again"):
        fit(model, X, Y, optimizer=optimizer)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("loss", [mg.mse, lambda p, t: mg.mse(p, t)], ids=["compiled", "eager"])
def test_fit_rejects_layer_replacement_in_callback(loss):
    model = MLP(2, [4, 1], seed=0)

    def replace_layer(history):
        model.layers[1] = Layer(4, 1)

    with pytest.raises(ValueError, match="layers.1.weight.*would never train"):
        fit(model, X, Y, loss=loss, callback=replace_layer)


def test_fit_accepts_optimizer_with_subset_and_loss_parameter():
    model, offset = MLP(2, [4, 1], seed=0), mg.Parameter(0.0)
    expected = model.state_dict()
    optimizer = mg.SGD([*model.layers[1].parameters(), offset], 0.1)
    fit(model, X, Y, loss=lambda p, t: mg.mse(p + offset, t), optimizer=optimizer, epochs=5)
    assert_array_equal(model.layers[0].weight.data, expected["layers.0.weight"])
    assert offset.data != 0 and model.layers[1].bias.data[0] != 0


def test_fit_accepts_optimizer_shared_by_two_models():
    model, other = MLP(2, [4, 1], seed=0), MLP(2, [4, 1], seed=1)
    optimizer = mg.SGD(model.parameters() + other.parameters(), 0.1)
    history = fit(model, X, Y, optimizer=optimizer, epochs=5)
    assert history.loss[-1] < history.loss[0]


@pytest.mark.slow
def test_fit_trains_loss_parameter_only_if_registered():
    neuron, log_sigma = Neuron(1, "linear", seed=0), mg.Parameter(0.0)

    def compute_negative_log_likelihood(p, t):
        return (((p - t) / log_sigma.exp()) ** 2 / 2 + log_sigma).mean()

    with pytest.warns(UserWarning, match="neither trained nor saved"):
        fit(neuron, [0, 0, 1, 1], [-3, 3, 7, 13], loss=compute_negative_log_likelihood)
    neuron.log_sigma = log_sigma
    fit(neuron, [0, 0, 1, 1], [-3, 3, 7, 13], loss=compute_negative_log_likelihood)
    assert_allclose(flatten_parameters(neuron), [10, 0, np.log(3)], atol=1e-4)


def test_fit_warns_of_tanh_output_used_as_logits():
    with pytest.warns(UserWarning, match='make its last activation "linear"') as warnings:
        fit(Layer(1, 3, seed=0), [0, 1, 2], ["a", "b", "c"], epochs=1)
    assert warnings[0].filename == __file__


class TiedLayers(mg.Module):
    def __init__(self):
        self.layer = Layer(2, 2, seed=0)

    def forward(self, x):
        return self.layer(self.layer(x)).sum(axis=-1)


@pytest.mark.slow
def test_fit_reports_cause_of_loss_above_baseline():
    X, y = create_house_prices()
    with pytest.raises(RuntimeError, match="constant would reach.*tanh is when the targets"):
        fit(Neuron(1, seed=0), *LINE)
    with pytest.warns(UserWarning, match="inputs reach .* not rescaled; standardize"):
        fit(TiedLayers(), X, (y - y.mean()) / y.std())
    with pytest.warns(UserWarning, match="gradient of layers.0.weight is zero"):
        fit(MLP(2, [1, 1], "step", "step", seed=1), *XOR)
    with pytest.warns(UserWarning, match="inputs reach .* give no optimizer"):
        model = MLP(2, [8, 1], seed=0)
        fit(
            model,
            X,
            y > y.mean(),
            loss=mg.binary_cross_entropy_with_logits,
            optimizer=mg.Adam(model.parameters()),
            epochs=50,
        )


@pytest.mark.slow
def test_fit_attributes_warnings_to_caller():
    unregistered, model = mg.Parameter(1.0), MLP(2, [1, 1], "step", "step", seed=1)
    with pytest.warns(UserWarning) as warnings:
        fit(model, *XOR, loss=lambda p, t: mg.mse(p * unregistered, t))
    assert "not in the model" in str(warnings[0].message) and "constant" in str(warnings[1].message)
    assert {warning.filename for warning in warnings} == {__file__}
