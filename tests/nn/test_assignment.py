"""Assignment to a module's attribute never silently drops a weight."""

from contextlib import nullcontext

import numpy as np
import pytest

import microgrift as mg

pytestmark = pytest.mark.filterwarnings("error")


class Scale(mg.Module):
    def __init__(self, leaf_type):
        self.w = leaf_type([1.0, 2.0])
        (self.w * self.w).sum().backward()


@pytest.fixture(params=[mg.Value, mg.Parameter])
def model(request):
    return Scale(request.param)


@pytest.mark.parametrize("context", [nullcontext, mg.no_grad])
def test_setattr_rejects_detached_parameter(context):
    layer = mg.Layer(2, 2)
    with context(), pytest.raises(TypeError, match=r"weight.requires_grad = False"):
        layer.weight = layer.weight.detach()


@pytest.mark.parametrize("data", [np.zeros(2), [0, 0], 0])
def test_setattr_sets_weight_in_place(model, data):
    expected = model.w
    model.w = data
    assert model.parameters()[0] is expected and expected.data.tolist() == [0, 0]


def test_setattr_rejects_result_of_update(model):
    with pytest.raises(TypeError, match=r"w\.data -="):
        model.w = model.w - 0.25 * model.w.grad
    model.weights = [model.w]
    with pytest.raises(TypeError, match=r"weights\[0\]"):
        model.weights = [w - 0.25 * w.grad for w in model.weights]


def test_setattr_applies_update_under_no_grad(model):
    expected = model.w
    with mg.no_grad():
        model.w = model.w - 0.25 * model.w.grad
        model.w = model.w - 0 * model.w.grad
    assert model.w is expected and expected.data.tolist() == [0.5, 1]


def test_setattr_warns_when_weight_and_hidden_state_are_indistinguishable():
    model = Scale(mg.Value)
    with pytest.warns(UserWarning, match="removes w from parameters"):
        model.w = (model.w - 0.25 * model.w.grad).detach()


@pytest.mark.parametrize("expected", [None, mg.Parameter([3.0]), mg.Value([3.0]), mg.Neuron(1)])
def test_setattr_replaces_weight(model, expected):
    model.w = expected
    assert model.w is expected


@pytest.mark.parametrize("learn_initial_state", [False, True])
def test_setattr_replaces_hidden_state(learn_initial_state):
    class Recurrent(mg.Module):
        def __init__(self):
            self.w, self.initial = mg.Parameter(2.0), mg.Parameter(1.0)

        def forward(self, x):
            self.last_input = x
            self.h = self.out = self.w * self.h + x
            return self.out

    model, x = Recurrent(), mg.Value(1.0)
    for _ in range(2):
        model.h = model.initial if learn_initial_state else mg.Value(1.0)
        model(x).backward()
        model.h = model.h.detach()
        assert model.predict(5.0) == 11
    assert (x.data, model.initial.data) == (1, 1)


@pytest.mark.parametrize("create_neuron", [mg.Neuron, lambda nin: mg.Layer(nin, 2).neurons[1]])
def test_setattr_rejects_detached_neuron_bias(create_neuron):
    neuron = create_neuron(2)
    with pytest.raises(TypeError, match=r"bias.requires_grad = False"):
        neuron.b = neuron.b.detach()


def test_layer_rejects_requires_grad_attribute():
    with pytest.raises(AttributeError, match=r"parameters\(\)"):
        mg.Layer(1, 1).requires_grad = False
