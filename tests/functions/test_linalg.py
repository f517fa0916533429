"""Norms, determinants and inverses of zero, singular and empty inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Value


@pytest.mark.parametrize("order", [None, 3])
def test_norm_gradient_is_zero_at_origin(order):
    assert_allclose(mg.grad(lambda x: np.linalg.norm(x, order))([0, 0]), [0, 0])


@pytest.mark.parametrize("order, expected", [(1, 0), (3, 0), (np.inf, 0), (-1, np.inf)])
def test_norm_of_empty_vector_is_identity_of_its_reduction(order, expected):
    assert np.linalg.norm(Value(np.zeros(0)), order).data == expected


def test_det_gradient_of_singular_matrix_is_cofactor_matrix():
    assert_allclose(mg.grad(np.linalg.det)([[1, 2], [2, 4]]), [[4, -2], [-2, 1]])


def test_inv_raises_linalg_error_for_singular_matrix():
    with pytest.raises(np.linalg.LinAlgError, match="inv on shape"):
        np.linalg.inv(Value(np.ones((2, 2))))
