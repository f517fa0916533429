"""Type promotion, and the rejection of predictions that broadcast against their targets."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value

X = np.arange(8.0).reshape(4, 2)
FLAT_TARGETS = np.array([0.0, 1.0, 1.0, 0.0])


class ColumnModel(mg.Module):
    def __init__(self):
        self.weight = mg.Parameter(np.ones((2, 1)))

    def forward(self, x):
        return x @ self.weight


in_each_grad_mode = pytest.mark.parametrize("grad_mode", [nullcontext, mg.no_grad])


def test_promotion_treats_a_mask_as_zeros_and_ones():
    x = Value(np.array([-1, 2], np.float32))
    mask = x > 0
    actual = [(mask + mask).data, (-mask).data, (1 - mask).data]
    assert_array_equal(actual, [[0, 2], [0, -1], [1, 0]])
    assert (x * (1 - mask)).dtype == (x * [1, 2]).dtype == (x * Value(2)).dtype == np.float32
    assert ((mask @ mask).data, mask.mean().data, (~(Value(1) > 2)).data) == (1, 0.5, True)


def test_promotion_computes_small_integers_in_float64():
    pixels = Value(np.array([1, 12], np.uint8), requires_grad=False)
    assert_allclose(pixels.sigmoid().data, 1 / (1 + np.exp([-1, -12])), 1e-15)


@pytest.mark.parametrize(
    "function", [np.subtract, np.less, mg.maximum, lambda a, b: mg.where(b > 0, a, 0)]
)
@pytest.mark.parametrize("shapes", [((200_000, 1), (200_000,)), ((200_000,), (200_000, 1))])
def test_recorded_result_against_mismatched_targets_raises(function, shapes):
    predictions, targets = Value(np.ones(shapes[0])) * 2, np.ones(shapes[1])
    with pytest.raises(ValueError, match=r"\(200000, 1\) and \(200000,\).*flatten.*row\[None, :\]"):
        function(predictions, targets)


def test_pairwise_differences_broadcast():
    t, data = Value([0, 1, 3]), np.array([0.0, 1, 3])
    constant = Value(data, requires_grad=False)
    for actual in (t[:, None] - t, data[:, None] - t, constant[:, None] - data, t[:, None] - t * 1):
        assert_array_equal(actual.data, data[:, None] - data)


@in_each_grad_mode
@pytest.mark.parametrize("convert", [np.asarray, Value, lambda y: Value(y, requires_grad=False)])
@pytest.mark.parametrize(
    "model, targets",
    [
        (mg.MLP(2, [3, 1]), FLAT_TARGETS[:, None]),
        (mg.Neuron(2), FLAT_TARGETS[:, None]),
        (mg.MLP(2, [3, 1]).unrolled, FLAT_TARGETS[:, None]),
        (ColumnModel(), FLAT_TARGETS),
    ],
)
@pytest.mark.parametrize(
    "combine",
    [
        lambda p, y: p - y,
        lambda p, y: y * p.sigmoid().log(),
        lambda p, y: (p > 0) == y,
        lambda p, y: p.detach() - y,
        lambda p, y: p[::-1] - y,
        lambda p, y: mg.where(p > 0, 1, 0) != y,
    ],
)
def test_model_output_against_mismatched_targets_raises(
    grad_mode, convert, model, targets, combine
):
    with grad_mode(), pytest.raises(ValueError, match=r"\(4, 1\) and \(4,\).*reshape\(-1\)"):
        combine(model(X), convert(targets))


@in_each_grad_mode
def test_model_output_broadcasts_where_that_is_intended(grad_mode):
    flat_model, column_model = mg.MLP(2, [3, 1]), ColumnModel()
    scale = mg.Parameter(np.arange(4.0))
    with grad_mode():
        scores, column = flat_model(X), column_model(X)
        assert_allclose((scores[:, None] - scores).data, scores.data[:, None] - scores.data)
        assert (scores[None, :] - FLAT_TARGETS[:, None]).shape == (4, 4)
        assert (column * scale).shape == (column * scale.exp()).shape == (4, 4)


def test_joined_model_outputs_against_column_of_targets_raise():
    model, inputs, targets = mg.MLP(2, [1]), np.ones((4, 2)), np.ones((4, 1))
    with mg.no_grad():
        for outputs in (mg.stack(map(model, inputs)), mg.concatenate([model(inputs[:2])] * 2)):
            with pytest.raises(ValueError, match=r"\(4, 1\) and \(4,\)"):
                outputs - targets


def test_frozen_parameter_broadcasts_as_it_did_before_freezing():
    column, scale = Value(np.ones((4, 1))) * 2, mg.Parameter(np.ones(4))
    scale.requires_grad = False
    assert (column * scale).shape == (4, 4)
