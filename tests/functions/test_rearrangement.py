"""Edge cases of the functions that rearrange elements."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value
from tests.helpers.compilation import compile_without_fallback


def test_tril_gradient_ignores_discarded_inf():
    actual = mg.grad(lambda x: np.tril(x).sum())([[1, np.inf], [1, 1]])
    assert_allclose(actual, [[1, 0], [1, 1]])


def test_sort_recomputes_permutation_in_compiled_function():
    w = Value([1, 10])
    program = compile_without_fallback(lambda x: np.sort(x) @ w)
    assert (program([1.0, 2.0]), program([4.0, 3.0])) == (21, 43)


@pytest.mark.parametrize(
    "compute_loss, shape, expected",
    [
        (lambda w, x: (np.flip(w) * x).sum(), (2,), [2, 1]),
        (lambda w, x: (w * np.diagonal(x)).sum(), (2, 2), [1, 4]),
    ],
)
def test_compiled_gradient_is_not_a_view_of_the_argument(compute_loss, shape, expected):
    w = Value([1.0, 1.0])
    program = compile_without_fallback(lambda x: compute_loss(w, x))
    for _ in range(3):
        w.grad, x = 0, np.arange(1.0, np.prod(shape) + 1).reshape(shape)
        program(x)
        x[...] = 0
        assert_allclose(w.grad, expected)


def test_take_along_axis_reads_indices_from_argument_of_compiled_function():
    w = Value([[1, 2], [30, 40]])
    program = compile_without_fallback(lambda indices: np.take_along_axis(w, indices, 1).sum())
    assert (program(np.array([[0], [0]])), program(np.array([[-1], [0]]))) == (31, 32)
    assert_allclose(w.grad, [[1, 1], [2, 0]])
    with pytest.raises(IndexError, match="axis 1"):
        program(np.array([[2], [0]]))
