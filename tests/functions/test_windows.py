"""`sliding_window_view`. The samples in tests/helpers/op_samples.py check its derivatives."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from microgrift import Value


@pytest.mark.parametrize(
    "window_shape, axis", [((2, 3), None), (4, -1), (0, 0), ([2, 3], (1, 1)), ((2, 2), (0, 0))]
)
def test_sliding_window_view_gradient_counts_the_windows_of_each_element(window_shape, axis):
    indices = np.arange(12).reshape(3, 4)
    expected = sliding_window_view(indices, window_shape, axis)
    actual = sliding_window_view(x := Value(indices), window_shape, axis)
    actual.sum().backward()
    assert_array_equal(actual.data, expected)
    assert_array_equal(x.grad.ravel(), np.bincount(expected.ravel(), minlength=12))


def test_sliding_window_view_rejects_writeable():
    with pytest.raises(TypeError, match="writeable must be False"):
        sliding_window_view(Value([1.0, 2.0]), 1, writeable=True)
