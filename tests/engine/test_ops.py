"""Outputs and gradients at known points, including non-differentiable and extreme ones."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value


@pytest.mark.parametrize(
    "function, point, expected_output, expected_gradients",
    [
        # Stanford's CS231n notes on backpropagation
        (lambda x, y, z: (x + y) * z, (-2, 5, -4), -12, (-4, -4, 3)),
        # Christopher Olah, Calculus on Computational Graphs
        (lambda a, b: (a + b) * (b + 1), (2, 1), 6, (2, 5)),
        # Andrej Karpathy's micrograd lecture
        (
            lambda x1, w1, x2, w2, b: (x1 * w1 + x2 * w2 + b).tanh(),
            (2, -3, 0, 1, 6.8813735870195432),
            0.5**0.5,
            (-1.5, 1, 0.5, 0, 0.5),
        ),
        # BurTorch's smallest benchmark
        (lambda a, b: ((a + b) - (a * b + b**3)) ** 2 / 2, (-41, 2), 612.5, (-35, 1050)),
        (lambda a, b: a**b, (2, 3), 8, (12, 8 * math.log(2))),
        (lambda a, b: a**b, (0, 0), 1, (0, 0)),
        (lambda a, b: a**b, (0, 2), 0, (0, 0)),
        (lambda a: (a + a) * 2 + (a + a) * 3, (1,), 10, (10,)),
        (lambda x: x**0, (0,), 1, (0,)),
        (lambda x: x**0.5, (0,), 0, (math.inf,)),
        (lambda x: x.sqrt(), (0,), 0, (math.inf,)),
        (lambda x: x.relu(), (0,), 0, (0,)),
        (abs, (0,), 0, (0,)),
        (mg.maximum, (1, 1), 1, (0.5, 0.5)),
        (mg.minimum, (1, 1), 1, (0.5, 0.5)),
        (lambda a, b, c: mg.stack([a, b, c]).max(0), (2, 2, 1), 2, (0.5, 0.5, 0)),
        (lambda x: x.clip(0, 1), (1,), 1, (1,)),
        (lambda x: x.clip(0, 1), (0,), 0, (1,)),
        (lambda x: x * x.detach(), (3,), 9, (3,)),
        (lambda x: x.tanh(), (400,), 1, (0,)),
        (lambda x: x.sigmoid(), (1000,), 1, (0,)),
        (lambda x: x.sigmoid(), (-1000,), 0, (0,)),
        (lambda x: x.softplus(), (1000,), 1000, (1,)),
        (lambda x: x.softplus(), (-1000,), 0, (0,)),
        (lambda x: x.elu(), (1000,), 1000, (1,)),
        (lambda a, b: mg.stack([a, b]).log_softmax(0)[1], (1000, -1000), -2000, (-1, 1)),
        (lambda a, b: mg.stack([a, b]).logsumexp(0), (1000, 1000), 1000 + math.log(2), (0.5, 0.5)),
        (lambda x: x * np.uint8(0) + x ** np.array(0, np.uint8), (2,), 1, (0,)),
    ],
)
@pytest.mark.parametrize("to_data", [float, lambda x: [x]], ids=["scalar", "array"])
def test_op_matches_known_output_and_gradients(
    function, point, expected_output, expected_gradients, to_data
):
    leaves = [Value(to_data(x)) for x in point]
    output = function(*leaves)
    output.backward()
    assert_allclose(output.item(), expected_output, atol=1e-12)
    assert_allclose(np.ravel([leaf.grad for leaf in leaves]), expected_gradients, atol=1e-12)
