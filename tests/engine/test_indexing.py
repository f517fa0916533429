"""The sparse gradients of indexing."""

import tracemalloc

import numpy as np
from numpy.testing import assert_array_equal

from microgrift import Value
from tests.helpers.memory import trace_memory


def test_indexing_in_a_loop_allocates_no_dense_gradient_per_iteration():
    weight, x, total = Value(np.ones((60, 60))), np.ones(60), 0
    with trace_memory():
        for _ in range(200):
            total += (weight @ x)[0] + weight[[0, 0], 1].sum() * weight.data.max()
        total.backward()
        _, peak_bytes = tracemalloc.get_traced_memory()
    assert peak_bytes < 80 * weight.data.nbytes
    assert_array_equal(weight.grad[:2, :2], [[200, 600], [0, 0]])
