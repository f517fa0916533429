"""Properties that all overrides have: NumPy's keywords, dtypes and empty arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value

SMALL_INTEGER_MATRICES = [
    np.array([[3, 200], [250, 7]], np.uint8),
    np.array([[-128, 100], [127, 7]], np.int8),
    np.array([[30000, 200], [-250, 7]], np.int16),
    np.array([[3, 2**31], [2**20, 7]], np.uint32),
    np.array([[True, True], [False, True]]),
]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(x, axis=None, dtype=None, out=None),
        lambda x: x.mean(0, dtype=None, out=None, keepdims=False),
        lambda x: x.std(axis=1, dtype=None, ddof=1) + np.var(x, correction=1),
        lambda x: np.exp(x, dtype=None, where=True),
        lambda x: np.reshape(x, -1, order="C") + x.reshape(6, order="C") + x.flatten("F"),
        lambda x: np.concatenate([x, x], axis=1, out=None, dtype=None),
        lambda x: np.hstack([x[0], 1, [2, 3]]),
        lambda x: np.sort(x, axis=None, kind=None) + x.cumsum() + x.argmax() + x.argmin(1)[0],
        lambda x: np.split(x, [1], axis=1)[1].repeat([1, 2], axis=0).trace(),
        lambda x: (
            np.linalg.norm(x, ord=0, axis=0, keepdims=True) + np.einsum("ij->", x, optimize=True)
        ),
        lambda x: np.diff(x > 0) * np.diff(x, 0, prepend=1)[:, 1:] + x[np.where(x > 0)].sum(),
        lambda x: np.linalg.det(a=x[:, :2]) + np.cumsum(x[0, 0], 0) + np.linalg.norm(x, "f"),
        lambda x: np.var(a=x) + np.prod(a=x) + np.broadcast_to(array=x, shape=(2, 2, 3)),
        lambda x: np.diff(x, axis=0, append=x[:1] * 2),
    ],
)
def test_override_matches_numpy_with_keywords_and_methods(f):
    x = np.random.default_rng(0).normal(size=(2, 3))
    assert_allclose(f(Value(x)).data, f(x), 1e-13)


@pytest.mark.parametrize("name", ["diagonal", "argsort", "nonzero", "any", "all"])
def test_value_method_matches_ndarray_method(name):
    array = np.array([[2.0, 0.0], [1.0, 3.0]])
    actual = getattr(Value(array, requires_grad=False), name)()
    assert np.array_equal(actual, getattr(array, name)())


@pytest.mark.parametrize("array", SMALL_INTEGER_MATRICES, ids=lambda array: array.dtype.name)
@pytest.mark.parametrize(
    "expression",
    [
        *(f"np.{name}(x)" for name in ("prod", "var", "std", "mean", "cumsum", "trace", "diff")),
        *(f"np.linalg.{name}(x)" for name in ("norm", "det", "inv")),
        *(f"np.linalg.norm(x, {order})" for order in ("1", "-1", "np.inf", "'fro'")),
        *(f"np.linalg.norm(x, {order}, 0)" for order in ("0", "2", "3", "-1", "np.inf")),
        "np.linalg.norm(x[0])",
        "np.prod(x, 1, keepdims=True)",
        "np.dot(x, 2)",
        "np.outer(x, x)",
        "np.diff(x, prepend=0)",
        "np.clip(x, 1, 100)",
        "np.linalg.solve(x, x[0])",
    ],
)
def test_override_matches_numpy_on_small_integers(expression, array):
    actual = eval(expression, {"np": np, "x": Value(array, requires_grad=False)})
    with np.errstate(divide="ignore"):
        expected = eval(expression, {"np": np, "x": array})
    assert_allclose(actual.data, expected, 1e-12)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0, 0), (0, 2, 2), (0, 9, 9)])
@pytest.mark.parametrize(
    "function",
    [
        np.linalg.det,
        np.linalg.inv,
        lambda x: np.linalg.slogdet(x)[1],
        lambda x: np.linalg.solve(x, x),
        lambda x: np.linalg.norm(x, axis=-1),
        lambda x: np.prod(x, -1),
        lambda x: np.cumsum(x, -1),
        lambda x: np.einsum("...ii", x),
    ],
)
def test_override_matches_numpy_on_empty_array(function, shape):
    x = Value(np.zeros(shape))
    actual = function(x)
    actual.sum().backward()
    assert_array_equal(actual.data, function(np.zeros(shape)), strict=True)
    assert x.grad.shape == shape


@pytest.mark.parametrize(
    "statement, expected_hint",
    [
        ("v.sum(dim=0)", "axis="),
        ("v.softmax(dim=-1)", "axis="),
        ("v.squeeze(dim=0)", "axis="),
        ("mg.stack([v], dim=0)", "axis="),
        ("v.mean(0, keepdim=True)", "keepdims="),
        ("v.std(unbiased=False)", "ddof"),
        ("v.view(-1)", "reshape"),
        ("v.unsqueeze(0)", "expand_dims"),
        ("v.detach().numpy()", "v.data"),
        ("v.add_(1)", "v.data +="),
        ("v[0] = 1", "where"),
        ("v._op", "v.op.name"),
        ("v.sum().backward(create_graph=True)", "hessian"),
        ("mg.cat([v])", "concatenate"),
        ("mg.Linear(1, 1)", "Layer"),
    ],
)
def test_pytorch_or_micrograd_idiom_raises_error_with_migration_hint(statement, expected_hint):
    with pytest.raises((TypeError, AttributeError)) as error_info:
        exec(statement, {"v": Value([1, 2]), "mg": mg})
    assert expected_hint in str(error_info.value)
