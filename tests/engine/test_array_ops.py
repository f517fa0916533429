"""Array ops on empty arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from microgrift import Value


@pytest.mark.parametrize("shape", [(5, 0, 0), (5, 0), (0, 3), (0,)])
@pytest.mark.parametrize("method", [Value.softmax, Value.log_softmax])
def test_softmax_of_empty_array_is_empty(shape, method):
    x = Value(np.zeros(shape))
    output = method(x)
    output.sum().backward()
    assert output.shape == x.grad.shape == shape


def test_logsumexp_over_empty_axis_is_negative_infinity():
    assert_array_equal(Value(np.zeros((2, 0))).logsumexp(-1).data, [-np.inf, -np.inf])
