"""Edge cases of the elementwise functions, and the table of ufunc overrides."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value
from microgrift.engine import NUMPY_OVERRIDES

UFUNCS = [function for function in NUMPY_OVERRIDES if isinstance(function, np.ufunc)]
BITWISE_UFUNCS = (np.invert, np.bitwise_and, np.bitwise_or)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_override_matches_numpy(ufunc):
    arrays = [np.array([0.5, 1.0, 0.8]), np.array([1.5, 1.0, 0.25])]
    arrays = [x > 0.7 if ufunc in BITWISE_UFUNCS else x for x in arrays[: ufunc.nin]]
    actual = ufunc(*(Value(x, requires_grad=False) for x in arrays))
    assert_allclose(actual.data, ufunc(*arrays), 1e-14)


def test_logaddexp_gradient_does_not_overflow():
    assert_allclose(mg.grad(lambda x: np.logaddexp(x, 0))(1000), 1)


@pytest.mark.parametrize("name", ["floor", "ceil", "round", "rint"])
def test_rounding_matches_numpy_and_has_zero_gradient(name):
    array, function = np.array([-1.5, -0.2, 0.5, 2.0, 2.5]), getattr(np, name)
    actual = function(x := Value(array))
    actual.sum().backward()
    assert actual.tolist() == function(array).tolist() and x.grad.tolist() == [0] * 5


@pytest.mark.parametrize(
    "text, expected_result, expected_gradient",
    [
        ("asin(x) + 2arcsin(x)", np.pi / 2, 3 / 0.75**0.5),
        ("acos(x) + 2arccos(x)", np.pi, -3 / 0.75**0.5),
        ("atan2(x, -1/2) + arctan2(0, x)", 3 * np.pi / 4, -1),
        ("floor(3x) + ceil(3x) + round(7x) x", 5, 4),
    ],
)
def test_formula_has_inverse_trigonometric_and_rounding_functions(
    text, expected_result, expected_gradient
):
    actual = mg.formula(text, x=(x := Value(0.5)))
    actual.backward()
    assert_allclose([actual.data, x.grad], [expected_result, expected_gradient])
