"""The checks on a model's predictions also apply after an op that rearranges them."""

import numpy as np
import pytest

import microgrift as mg

INPUTS = np.arange(8.0).reshape(4, 2)
REARRANGEMENTS = {
    "flip": np.flip,
    "roll": lambda x: np.roll(x, 1),
    "sort": np.sort,
    "take_along_axis": lambda x: np.take_along_axis(x, np.array([2, 0, 1]), 0),
    "diagonal": lambda x: np.diagonal(x.reshape(2, 2)),
    "tril": lambda x: np.tril(x)[-1],
    "triu": lambda x: np.triu(x)[0],
    "zero pad": lambda x: np.pad(x, 1),
    "constant pad": lambda x: np.pad(x, 1, constant_values=0.5),
    "edge pad": lambda x: np.pad(x, 1, "edge"),
    "tile": lambda x: np.tile(x, 2),
    "repeat": lambda x: np.repeat(x, 2),
    "transpose": lambda x: x[:, None].T[0],
    "sliding_window_view": lambda x: np.lib.stride_tricks.sliding_window_view(x, 2)[0],
}
for_each_rearrangement = pytest.mark.parametrize(
    "rearrange", REARRANGEMENTS.values(), ids=REARRANGEMENTS
)


@for_each_rearrangement
def test_rearranged_prediction_rejects_column_target_under_no_grad(rearrange):
    with mg.no_grad():
        prediction = rearrange(mg.MLP(2, [1])(INPUTS).reshape(-1))
        with pytest.raises(ValueError, match="is ambiguous"):
            prediction - np.ones((len(prediction), 1))


@for_each_rearrangement
def test_rearranged_data_broadcasts_against_column(rearrange):
    data = np.arange(4.0)
    column = np.ones((len(rearrange(data)), 1))
    actual = rearrange(mg.Value(data, requires_grad=False)) - column
    np.testing.assert_array_equal(actual.data, rearrange(data) - column)


@for_each_rearrangement
def test_cross_entropy_rejects_rearranged_probabilities(rearrange):
    probabilities = rearrange(mg.Value(np.arange(4.0)).sigmoid())
    with pytest.raises(ValueError, match="takes logits, but got the output of sigmoid"):
        mg.cross_entropy(probabilities, 0)
