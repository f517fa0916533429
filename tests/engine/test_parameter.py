"""Freezing and unfreezing leaves."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value


@pytest.mark.parametrize("to_data", [float, lambda x: [x]], ids=["scalar", "array"])
def test_requires_grad_does_not_affect_recorded_graphs(to_data):
    a, b = Value(to_data(2), "a"), Value(to_data(3), "b", requires_grad=False)
    before = (a * b).sum()
    a.requires_grad, b.requires_grad = False, True
    after = (a * b).sum()
    assert [step.input_name for step in mg.explain(before).steps][1:] == ["a"]
    assert np.sum(mg.explain(before, detail="names").why(a).gradient) == 3
    before.backward()
    assert (np.sum(a.grad), np.sum(b.grad)) == (3, 0)
    after.backward()
    assert (np.sum(a.grad), np.sum(b.grad)) == (3, 2)


def test_requires_grad_converts_integer_data_to_float():
    x = Value([1, 2], requires_grad=False)
    x.requires_grad = True
    (x / 2).sum().backward()
    assert_array_equal(x.grad, [0.5, 0.5])


@pytest.mark.parametrize(
    "value, requires_grad, error_type, message",
    [
        (Value(1.0) * 2, False, AttributeError, "detach"),
        (mg.Neuron(2).w[0], False, AttributeError, "whole leaf"),
        (Value(1.0), "no", TypeError, "True or False"),
    ],
)
def test_requires_grad_rejects_invalid_assignment(value, requires_grad, error_type, message):
    with pytest.raises(error_type, match=message):
        value.requires_grad = requires_grad


@pytest.mark.parametrize("method", ["forward", "unrolled"])
def test_frozen_layer_is_not_trained_until_it_is_unfrozen(method):
    model = mg.MLP(2, [3, 1], seed=0)
    optimizer = mg.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
    for requires_grad in (True, False, True):
        for p in model.layers[0].parameters():
            p.requires_grad = requires_grad
        before = [layer.weight.data.copy() for layer in model.layers]
        optimizer.zero_grad()
        (getattr(model, method)([1.0, 2.0]) ** 2).backward()
        optimizer.step()
        is_changed = [np.any(layer.weight.data != w) for layer, w in zip(model.layers, before)]
        assert is_changed == [requires_grad, True]


def test_frozen_value_remains_a_parameter_of_its_module():
    model = mg.Module()
    model.w, model.mean = Value([1.0]), Value([2.0], requires_grad=False)
    model.w.requires_grad = False
    for module in (model, copy.deepcopy(model)):
        (parameter,) = module.parameters()
        assert parameter is module.w and not parameter.requires_grad


def test_grad_differentiates_with_respect_to_a_frozen_argument():
    x = Value(3.0)
    x.requires_grad = False
    assert_allclose(mg.grad(mg.grad(lambda x: x**3))(x).data, 18)
