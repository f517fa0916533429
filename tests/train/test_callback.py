"""What a callback of `fit` can read and change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.training import (
    LINE,
    XOR,
    compute_relative_mse,
    flatten_parameters,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_callback_stops_training_by_returning_true():
    assert len(fit(MLP(2, [4, 1]), *XOR, callback=lambda history: len(history.loss) == 3).loss) == 3


def test_fit_keeps_progress_after_keyboard_interrupt():
    def raise_interrupt(history):
        if len(history.loss) == 40:
            raise KeyboardInterrupt

    neuron = Neuron(1, "linear", seed=0)
    with pytest.raises(KeyboardInterrupt):
        fit(neuron, *LINE, callback=raise_interrupt)
    assert_allclose(neuron.predict(200), 602, 1e-3)


def test_fit_keeps_weights_loaded_by_callback():
    model = MLP(1, [3, 1], seed=0)
    state = MLP(1, [3, 1], seed=1).state_dict()
    fit(model, *LINE, callback=lambda history: model.load_state_dict(state) or True)
    assert_array_equal(flatten_parameters(model), flatten_parameters(MLP(1, [3, 1], seed=1)))


@pytest.mark.slow
def test_callback_reads_and_writes_weights_in_original_units():
    model = MLP(1, [3, 1], seed=0)

    def clip_weights(history):
        assert model.layers[1].weight.grad.any()
        model.layers[1].weight.data = model.layers[1].weight.data.clip(0, 60)

    fit(model, *LINE, callback=clip_weights)
    assert model.layers[1].weight.data.min() >= 0 and model.layers[1].weight.data.max() <= 60
    assert compute_relative_mse(model, *LINE) < 0.05


@pytest.mark.slow
def test_callback_can_change_activation():
    model = MLP(2, [4, 1], "linear", seed=0)
    fit(model, *XOR, callback=lambda history: setattr(model.layers[0], "activation", "tanh"))
    assert_allclose(model.predict(XOR[0]), XOR[1], atol=0.1)


def test_callback_stops_training_only_for_boolean_result():
    model = MLP(2, [4, 1], seed=0)
    history = fit(model, *XOR, callback=lambda _: mg.mse(model(XOR[0]), XOR[1]) < 0.01)
    assert 0.005 < history.loss[-1] < 0.02
    assert len(fit(model, *XOR, epochs=3, callback=lambda h: [h]).loss) == 3


def test_callback_reads_gradient_of_unscaled_loss():
    x, model, records = np.linspace(0, 10, 30), mg.MLP(1, [4, 1], seed=0), []

    def record_state(history):
        records.append((model.state_dict(), model.layers[0].weight.grad))

    fit(model, x, 100 * np.sin(x), epochs=2, callback=record_state)
    model.load_state_dict(records[0][0])
    mg.mse(model(x), 100 * np.sin(x)).backward()
    assert_allclose(records[1][1], model.layers[0].weight.grad)


def test_fit_rejects_layer_added_by_callback():
    model, layer = MLP(2, [4, 1], seed=0), Layer(1, 1, "linear", seed=1)
    with pytest.raises(ValueError, match=r"gained layers.2.weight, layers.2.bias.*between calls"):
        fit(model, *XOR, callback=lambda history: model.layers.append(layer))


def test_callback_can_set_activation_that_cannot_be_compiled():
    model, rng, masks = MLP(2, [4, 1], seed=0), np.random.default_rng(0), []

    def apply_dropout(z):
        masks.append(rng.random(z.shape) < 0.9)
        return z.tanh() * masks[-1]

    def set_activation(history):
        model.layers[0].activation = apply_dropout

    history = fit(model, *XOR, epochs=30, callback=set_activation)
    assert len(history.loss) == 30 <= len(masks)


def test_fit_rejects_list_of_callbacks():
    with pytest.raises(TypeError, match=r"callback must be one function.*callback=\["):
        fit(MLP(2, [1]), *XOR, callback=[print])
