"""Python's and NumPy's protocols, none of which may silently drop a gradient."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import microgrift as mg
from microgrift import Value


def test_value_supports_comparison_hashing_formatting_and_iteration():
    one, two = Value(1), Value(2)
    assert not Value(0) and two == 2 and max(one, two) is two and len({Value(1), Value(1)}) == 2
    assert (f"{two:.2f}", f"{Value([1, 2]):.1f}") == ("2.00", "[1.0 2.0]")
    assert two != "2" and two not in (None,)
    assert [row.shape for row in Value(np.ones((2, 3)))] == [(3,), (3,)]
    assert repr(Value(2, "a")) == "Value(data=2.0, grad=0.0, label='a')"


@pytest.mark.parametrize(
    "convert, hint",
    [
        (float, r"item\(\)"),
        (math.exp, r"item\(\)"),
        (int, r"item\(\)"),
        (lambda v: np.array([v, v]), "stack"),
        (lambda v: np.mean([v, v]), "stack"),
        (lambda v: Value([v, v]), "stack"),
        (lambda v: v + [v, v], "stack"),
        (np.asarray, r"\.data"),
    ],
)
def test_conversion_that_drops_the_gradient_raises(convert, hint):
    with pytest.raises(TypeError, match=hint):
        convert(Value(2))


@pytest.mark.parametrize("X", [np.eye(2), np.ones(2), pd.DataFrame(np.eye(2))])
def test_dot_method_of_an_array_suggests_matmul_operator(X):
    with pytest.raises(TypeError, match="X @ w"):
        X.dot(Value([1, 2]))


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_scipy_special_function_suggests_method(name):
    with pytest.raises(RuntimeError, match=r"scipy\.special, use a method such as v\.logsumexp"):
        getattr(special, name)(Value([1, 2]))


def test_builtin_round_matches_python():
    assert [round(Value(2.5)).data, round(Value(1.2345), 2).data] == [round(2.5), round(1.2345, 2)]


def test_assignment_into_an_array_suggests_stack():
    with pytest.raises((TypeError, ValueError)) as error_info:
        np.zeros(2)[0] = Value([1, 2])[0] ** 2
    assert "stack" in str(error_info.value.__cause__ or error_info.value)


@pytest.mark.parametrize("array", [np.ones(2), pd.Series([1.0, 2]), pd.DataFrame([[1.0, 2]])])
def test_inplace_operator_of_an_array_rejects_a_value(array):
    with pytest.raises(TypeError, match=r"a = a \+ v"):
        array *= Value(2)


def test_masked_array_never_drops_the_gradient():
    y, x, w = np.ma.array([3.0, 6, 9]), np.array([1.0, 2, 3]), Value(2)
    with pytest.raises(TypeError, match="masked array"):
        y - w * x
    (((w * x - y) ** 2).mean() + 0.1 * w**2).backward()
    assert_allclose(w.grad, -28 / 3 + 0.4)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copy_is_an_independent_leaf(clone):
    x = Value([1, 2], "x")
    y = (x * x).sum()
    y.backward()
    x_copy = clone(x)
    x_copy.data[0] = 5
    (x_copy * x_copy).sum().backward()
    assert_array_equal([x.data, x.grad, x_copy.grad], [[1, 2], [2, 4], [12, 8]])
    assert x_copy.label == "x" and clone(y.detach()).data == 5
    with pytest.raises(TypeError, match="detach"):
        clone(y)


NUMPY_FUNCTIONS = [
    lambda x: np.exp(np.sin(x)) * np.cos(x) - np.tanh(x) / np.sqrt(np.abs(x)),
    lambda x: np.log(np.square(x)) + np.log1p(np.power(x, 2)) + np.negative(x),
    lambda x: np.sum(x, axis=0) * np.mean(x, 0) + np.var(x, axis=(0,), ddof=1),
    lambda x: np.max(x, axis=-1, keepdims=True) * np.amin(x),
    lambda x: np.where(np.logical_and(x > 0, np.less(x, 1)), x, np.maximum(x, -0.3)),
    lambda x: np.clip(x, -0.5, None) + np.clip(x, a_min=-1, a_max=0.2),
    lambda x: np.dot(x, np.transpose(x)) + np.matmul(x, x.T) + np.dot(2, x[0, 0]),
    lambda x: np.dot(np.stack([x, x * x]), np.stack([x.T, -x.T, x.T**2])),
    lambda x: np.concatenate([np.reshape(x, (3, 2)), np.ones((1, 2))], axis=0),
    lambda x: np.concatenate([x, x], axis=None)[np.argmax(x)] + np.zeros_like(x),
    lambda x: np.ones((4, 2)) @ x,
]


@pytest.mark.parametrize("function", NUMPY_FUNCTIONS)
def test_numpy_function_is_differentiable(function):
    x = np.random.default_rng(0).normal(size=(2, 3))
    assert_allclose(function(Value(x)).data, function(x), 1e-13)
    assert mg.gradcheck(function, x)


@pytest.mark.parametrize(
    "function, name",
    [
        (np.median, "np.median"),
        (np.arcsinh, "np.arcsinh"),
        (np.linalg.eig, "np.linalg.eig"),
        (np.add.reduce, "np.add.reduce"),
        (lambda v: np.exp(v, out=np.ones(2)), "out="),
        (lambda v: np.sum(v, dtype=int), "dtype"),
        (lambda v: np.add(v, 1, where=[True, False]), "where="),
    ],
)
def test_unsupported_numpy_call_is_named_in_the_error(function, name):
    with pytest.raises(TypeError, match=name):
        function(Value([1, 2]))


def test_numpy_dispatch_defers_to_an_unknown_array_type():
    class OtherArray:
        def __array_ufunc__(self, *args, **kwargs):
            return "handled"

        __array_function__ = __array_ufunc__

    assert np.add(Value(1), OtherArray()) == np.stack([Value(1), OtherArray()]) == "handled"
