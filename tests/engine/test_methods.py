"""The named methods of `Value`. test_op_samples.py checks their derivatives."""

import numpy as np
import pytest

from microgrift import Value


@pytest.mark.parametrize("shape, axes", [((2, 2), (-2, -1)), ((2, 3), (0, 1)), ((2, 2, 2), (1, 2))])
def test_transpose_rejects_a_pytorch_axis_pair(shape, axes):
    with pytest.raises(ValueError, match=r"\.T .*swapaxes"):
        Value(np.ones(shape)).transpose(*axes)


def test_transpose_accepts_a_numpy_permutation():
    assert Value(np.ones((2, 3))).transpose(1, 0).transpose((0, 1)).shape == (3, 2)


@pytest.mark.parametrize("shape", [(), (2,), (1, 2)])
@pytest.mark.parametrize("dtype", [float, "float32", int, bool])
def test_astype_and_tolist_match_numpy(shape, dtype):
    array = np.full(shape, -2.7)
    actual, expected = Value(array).astype(dtype), array.astype(dtype)
    assert (actual.dtype, repr(actual.tolist())) == (expected.dtype, repr(expected.tolist()))
    assert actual.requires_grad == (expected.dtype.kind == "f")


def test_astype_gives_gradient_in_dtype_of_leaf():
    x = Value(np.array([1, 2], np.float32))
    (x.astype(float) ** 2).sum().backward()
    assert x.grad.dtype == np.float32 and x.grad.tolist() == [2, 4]


@pytest.mark.parametrize("dtype", [np.float16, complex, str, object])
def test_astype_rejects_unsupported_dtype(dtype):
    with pytest.raises(TypeError, match="dtype must be"):
        Value([1.0]).astype(dtype)


def test_astype_obeys_casting():
    with pytest.raises(TypeError, match="safe"):
        Value([1.5]).astype(int, casting="safe")


def test_copy_is_unaffected_by_update_of_leaf():
    x = Value([1.0, 2.0])
    array = x.data
    actual = x.copy()
    array[0] = 5
    assert actual.tolist() == [1, 2]
