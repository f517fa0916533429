import numpy as np
import pytest
from numpy.testing import assert_array_equal

from microgrift.utils import ignore_float_errors, take_snapshot, to_data


@pytest.mark.parametrize(
    "x, expected_type",
    [
        (np.float64(1), float),
        (np.array(1.0), float),
        (np.int8(1), int),
        (np.float16(1), np.float32),
    ],
)
def test_to_data_converts_a_scalar(x, expected_type):
    assert type(to_data(x)) is expected_type


@pytest.mark.parametrize("size", [3, 1_000, 20_000])  # uncached, and the two ways of comparing
def test_take_snapshot_copies_the_current_contents(size):
    array = np.zeros(size)
    before = take_snapshot(array)
    array[-1] = 1
    after = take_snapshot(array)
    assert not before.any() and not before.flags.writeable
    assert_array_equal(after, array)


def test_take_snapshot_reuses_the_copy_of_an_unchanged_large_array():
    array = np.zeros(1_000)
    assert take_snapshot(array) is take_snapshot(array)


def test_ignore_float_errors_affects_only_its_own_call():
    with np.errstate(all="raise"):
        assert ignore_float_errors().run(np.log, 0.0) == -np.inf
        with pytest.raises(FloatingPointError):
            np.log(0.0)
