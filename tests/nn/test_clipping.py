"""`clip_grad_norm`."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value


@pytest.mark.slow
@pytest.mark.parametrize("max_norm", [0.01, 1.0, 100.0, math.inf])
def test_clip_grad_norm_matches_pytorch(max_norm, torch):
    initial_data = [[[0.5, -1.0], [2.0, 3.0]], 0.3, [1.0]]
    values = list(map(Value, initial_data))
    tensors = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in initial_data]
    for w, b, _ in (values, tensors):
        ((w * b).sin() + w**2).sum().backward()
    actual_norm = mg.clip_grad_norm(iter(values), max_norm)
    assert_allclose(actual_norm, torch.nn.utils.clip_grad_norm_(tensors, max_norm), 1e-14)
    for actual, expected in zip(values[:2], tensors):
        assert_allclose(actual.grad, expected.grad, 1e-14)


@pytest.mark.parametrize("dtype, scale", [(np.float32, 1e25), (np.float64, 1e200)])
def test_clip_grad_norm_clips_gradient_whose_square_overflows(dtype, scale):
    w = Value(np.zeros(2, dtype))
    w.grad = [3 * scale, 4 * scale]
    assert_allclose(mg.clip_grad_norm(w, 1), 5 * scale, 1e-6)
    assert_allclose(w.grad, np.array([0.6, 0.8], dtype), 1e-6, strict=True)


@pytest.mark.parametrize("list_leaves", [lambda m: m.parameters() * 2, mg.Layer.scalar_parameters])
def test_clip_grad_norm_counts_each_element_once(list_leaves):
    layer = mg.Layer(2, 1, "linear")
    layer([2, 2]).backward()
    assert mg.clip_grad_norm(list_leaves(layer), 1) == 3
    assert_allclose(layer.weight.grad, [[2 / 3, 2 / 3]], 1e-6)


def test_clip_grad_norm_preserves_which_parameters_have_gradients():
    w, zero_gradient, unused = Value(1.0), Value(1.0), Value([1.0])
    (3 * w + 0 * zero_gradient).backward()
    optimizer = mg.SGD([w, zero_gradient, unused], lr=0.5, weight_decay=1)
    mg.clip_grad_norm(optimizer.params, 1)
    optimizer.step()
    assert (zero_gradient.item(), unused.item()) == (0.5, 1)


def test_clip_grad_norm_rejects_infinite_gradient():
    w = Value([1.0, 2.0])
    w.grad = [math.inf, 1]
    with pytest.raises(FloatingPointError, match="norm inf"):
        mg.clip_grad_norm([w], 1)
    assert w.grad.tolist() == [math.inf, 1]


@pytest.mark.parametrize(
    "params, max_norm, message",
    [([], -1, "max_norm=-1"), ([], math.nan, "max_norm=nan"), (mg.Neuron(1), 1, "type Neuron")],
)
def test_clip_grad_norm_rejects_invalid_arguments(params, max_norm, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.clip_grad_norm(params, max_norm)
