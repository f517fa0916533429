"""The derivatives of reductions where the textbook formula divides by zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg


def test_std_gradient_is_zero_for_constant_input():
    assert_allclose(mg.grad(np.std)([2, 2]), [0, 0])


@pytest.mark.parametrize("x, expected", [([0, 2, 3], [6, 0, 0]), ([0, 0, 3], [0, 0, 0])])
def test_prod_gradient_is_correct_with_zero_factors(x, expected):
    assert_allclose(mg.grad(np.prod)(x), expected)


def test_prod_hessian_is_correct_with_zero_factors():
    assert_allclose(mg.hessian(np.prod)([0, 0, 3]), [[0, 3, 0], [3, 0, 0], [0, 0, 0]])


def test_prod_gradient_is_correct_when_product_underflows():
    assert_allclose(mg.grad(np.prod)([1e-200, 1e-200, 2]), [2e-200, 2e-200, 0])


def test_prod_backward_formula_does_not_expand_the_recursion():
    explanation = mg.explain(np.prod(mg.Value(np.ones(8), "x")))
    assert explanation.steps[-1].formula == "g·prod_of_others(x)"
