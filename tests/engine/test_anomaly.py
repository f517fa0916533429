"""Locating the op that first produced inf or nan."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import microgrift as mg
from microgrift import Value


@pytest.mark.parametrize(
    "function, data, message",
    [
        (lambda x: x**0.5 + 1, -4, r"nan: -4 \*\* 0.5"),
        (lambda x: (1 / x).sum(), [1, 0], r"inf: 1 / 0 at index \[1\]"),
        (lambda x: x.exp() - x.exp(), 1000, r"exp\(1000\) gave inf"),
        (lambda x: x * 2, math.nan, "a leaf holds nan"),
        (lambda x: mg.where(x > 0, x.sqrt(), 0).sum(), [-1, 4], r"sqrt\(-1\).*mask first"),
        (lambda x: ((x - [1, math.nan]) ** 2)[[0]].sum(), [0, 0], "mask first"),
        (
            lambda x: (x + [[0, -math.inf], [-math.inf, -math.inf]]).softmax().sum(),
            np.zeros((2, 2)),
            r"nan: softmax\(shape \(2, 2\)\) in row 1, .* in row 1, column 0 gave -inf",
        ),
        (lambda x: (x * x).sqrt(), 0, r"sqrt\(0\) is inf, which becomes nan at \*"),
    ],
)
def test_backward_names_the_first_non_finite_op_and_changes_no_leaf(function, data, message):
    x, other = Value(data), Value(1)
    with pytest.raises(FloatingPointError, match=message):
        (function(x) + other).backward()
    assert not np.any(x.grad) and other.grad == 0


def test_backward_succeeds_if_where_also_masks_the_operand():
    x = Value([-1, 4])
    mg.where(x > 0, mg.where(x > 0, x, 1).sqrt(), 0).sum().backward()
    assert_array_equal(x.grad, [0, 0.25])
