"""The `History` that `fit` returns and passes to its callback."""

import dataclasses
import pickle

import pytest

import microgrift as mg
from microgrift import MLP, fit


@pytest.mark.parametrize(
    "y, loss, expected",
    [
        ([10, 20, 40], None, mg.mse),
        ([10, 20, 40], mg.mae, mg.mae),
        (["a", "b", "a"], None, mg.binary_cross_entropy_with_logits),
    ],
)
def test_history_has_loss_function_in_callback(y, loss, expected):
    actual = []

    def record_loss_function(history):
        actual.append(history.loss_function)

    fit(MLP(1, [1], seed=0), [0, 1, 2], y, loss=loss, epochs=1, callback=record_loss_function)
    assert actual == [expected]


def test_history_omits_loss_function_from_pickle_equality_and_fields():
    history = fit(MLP(1, [1], seed=0), [0, 1], [0, 1], loss=lambda p, t: mg.mse(p, t), epochs=1)
    restored = pickle.loads(pickle.dumps(history))
    assert restored == history and repr(restored) == repr(history)
    assert restored.loss_function is None and history.loss_function is not None
    assert list(dataclasses.asdict(history)) == ["loss", "validation_loss", "best_epoch"]
