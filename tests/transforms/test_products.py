"""`jvp` and `vjp`, against finite differences and JAX."""

import math
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Op, Value, grad, jvp, vjp
from tests.helpers.op_samples import (
    compute_finite_differences,
    create_weights,
    for_each_sample_mostly_slow,
    reduce_to_scalar,
    wrap_for_arrays,
)

Pair = namedtuple("Pair", "first second")
ROOT = Op("root", np.sqrt, lambda g, out, x: g / (2 * out))
X = np.array([0.5, 1.5, 2.0])


@for_each_sample_mostly_slow
@pytest.mark.parametrize("is_sparse", [False, True])
def test_jvp_matches_finite_differences(sample, is_sparse):
    arguments = sample.create_arguments()
    tangents = [create_weights(np.shape(x)) for x in arguments]
    if is_sparse:
        tangents = [np.where(t > 0, t, 0.0) for t in tangents]
    function = wrap_for_arrays(sample.function)
    expected = sum(
        np.tensordot(compute_finite_differences(function, arguments, i), tangent, tangent.ndim)
        for i, tangent in enumerate(tangents)
    )
    result, actual = jvp(sample.function, arguments, tangents)
    assert np.shape(actual) == np.shape(result)
    assert_allclose(actual, expected, 1e-6, 1e-7)


@for_each_sample_mostly_slow
def test_jvp_commutes_with_grad(sample):
    function = reduce_to_scalar(lambda *args: sample.function(*args).sin())
    arguments = sample.create_arguments()
    tangents = [create_weights(np.shape(x)) for x in arguments]
    actual = grad(lambda *args: jvp(function, args, tangents)[1])(*arguments)
    expected = jvp(grad(function), arguments, tangents)[1]
    assert_allclose(actual, expected, 1e-8, 1e-10)


def compute_tree(xp):
    return lambda p, s: {"a": (xp.sin(p["w"]) * s, None), "b": [Pair(p["b"][0] * s, 2.0), s]}


def create_tree(scale):
    return {"w": scale * X, "b": (np.array(2.0 * scale), np.ones(2))}, 3.0 * scale


JAX_CASES = {
    "jvp of trees": lambda m, xp: m.jvp(compute_tree(xp), create_tree(1), create_tree(2)),
    "vjp of trees": lambda m, xp: m.vjp(compute_tree(xp), *create_tree(1))[1](
        {"a": (X, None), "b": [Pair(2.0, 3.0), 4.0]}
    ),
    "unused argument": lambda m, xp: m.jvp(lambda x, y: x * x, (2.0, X), (1.0, X * np.inf)),
    "vjp of unused argument": lambda m, xp: m.vjp(lambda x, y: x * x, 2.0, X)[1](1.0),
    "repeated output": lambda m, xp: m.vjp(lambda x: (x, x), X)[1]((X, X)),
    "jvp of jvp": lambda m, xp: m.jvp(lambda x: m.jvp(xp.sin, (x,), (x * x,))[1], (X,), (X,)),
    "closure": lambda m, xp: m.jvp(
        lambda x: x * m.jvp(lambda y: x * y * y, (x,), (1.0,))[1], (2.0,), (1.0,)
    ),
    "jvp of vjp": lambda m, xp: m.jvp(lambda x: m.vjp(xp.tanh, x)[1](x), (X,), (X,)),
    "vjp of jvp": lambda m, xp: m.vjp(lambda x, t: m.jvp(xp.exp, (x,), (t,)), X, X)[1]((X, X)),
    "grad by tangent": lambda m, xp: m.grad(lambda t: m.jvp(xp.sin, (2.0,), (t,))[1])(0.0),
    "grad by cotangent": lambda m, xp: m.grad(lambda u: m.vjp(xp.sin, 2.0)[1](u)[0])(0.0),
    "unselected nan": lambda m, xp: m.jvp(lambda x: xp.where(x > 1, xp.sqrt(x - 1), x), (X,), (X,)),
    "unselected scalar": lambda m, xp: m.jvp(
        lambda x: xp.where(x > 0, xp.log(x), x), (0.0,), (1.0,)
    ),
    "unselected element": lambda m, xp: m.jvp(lambda x: xp.sqrt(x - 0.5)[1:], (X,), (X,)),
}


@pytest.mark.slow  # importing JAX takes seconds
@pytest.mark.parametrize("case", JAX_CASES)
def test_products_match_jax(case):
    jax = pytest.importorskip("jax")
    actual, actual_structure = jax.tree.flatten(JAX_CASES[case](mg, np))
    expected, expected_structure = jax.tree.flatten(JAX_CASES[case](jax, jax.numpy))
    assert actual_structure == expected_structure
    for actual_leaf, expected_leaf in zip(actual, expected):
        assert_allclose(actual_leaf, expected_leaf, 1e-5)


def test_products_preserve_float32():
    x = X.astype(np.float32)
    results = [*jvp(lambda x: (x * 2).tanh(), (x,), (X,)), *vjp(np.sin, x)[1](X)]
    assert [result.dtype for result in results] == [np.float32] * 3


def test_jvp_of_constant_function_is_zero():
    with pytest.warns(UserWarning, match="does not depend"):
        assert jvp(lambda x: 3.0, (1.0,), (1.0,)) == (3.0, 0.0)


@pytest.mark.parametrize(
    "f, primals, tangents, expected",
    [
        (lambda x, y: x + y.sqrt(), (1.0, 0.0), (1.0, 0.0), 1.0),
        (lambda x: (x * 1).sqrt().sum(), ([4.0, 0.0],), ([1.0, 0.0],), 0.25),
        (lambda x: x[::-1].sqrt().sum(), ([4.0, 0.0],), ([1.0, 0.0],), 0.25),
        (lambda x: ROOT(x).sum(), ([4.0, 0.0],), ([1.0, 0.0],), 0.25),
        (lambda x, y: x**y, (-2.0, 2.0), (1.0, 0.0), -4.0),
    ],
)
def test_jvp_ignores_non_finite_derivative_of_constant_input(f, primals, tangents, expected):
    assert jvp(f, primals, tangents)[1] == expected


def test_jvp_rejects_indeterminate_tangent():
    with pytest.raises(FloatingPointError, match=r"first nan is at \*\*"):
        jvp(lambda x: (x**3) ** (1 / 3), (0.0,), (1.0,))


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: np.cumsum(g[::-1])[::-1],
        lambda g, out, x: np.array([math.fsum(g[i:]) for i in range(3)]),
        lambda g, out, x: np.convolve(g, np.ones(3))[2:],
        lambda g, out, x: np.cumsum(np.array(g.data)[::-1])[::-1],
    ],
)
def test_jvp_supports_rule_for_plain_arrays(rule):
    assert_allclose(jvp(Op("running_sum", np.cumsum, rule), (X,), (X,))[1], np.cumsum(X))


def test_jvp_rejects_plain_rule_if_result_is_differentiable():
    op, weight = Op("copy", np.copy, lambda g, out, x: np.array(g.data)), Value(2.0)
    with pytest.raises(TypeError, match="VJP rule of copy does not work on Values"):
        jvp(lambda x: op(x) * weight, (X,), (X,))
    with mg.no_grad():
        assert_allclose(jvp(lambda x: op(x) * weight, (X,), (X,))[1], 2 * X)
    assert_allclose(jvp(lambda x: ROOT(x) * weight, (X,), (X,))[1].data, np.sqrt(X))


def test_jvp_rejects_plain_rule_with_large_output():
    op = Op("copy", np.copy, lambda g, out, x: np.array(g.data))
    with pytest.raises(TypeError, match="VJP rule of copy"):
        jvp(op, (np.ones(20_000),), (np.ones(20_000),))


def test_compiled_jvp_follows_selected_element():
    compiled = mg.compile(lambda x: jvp(lambda x: x.max() ** 2, (x,), ([1.0, 0.0],))[1])
    actual = [Value(compiled(np.array(x))).data for x in ([1.0, 2.0], [3.0, 2.0])]
    assert actual == [0.0, 6.0]


def test_jvp_runs_under_compile_and_no_grad():
    def compute_tangent(x, t):
        return jvp(lambda x: (x * x).sum() * x, (x,), (t,))[1].sum()

    compiled = mg.compile(compute_tangent)
    for x, t in [(X, X * 0), (X + 1, X)]:
        expected = np.sum(2 * (x @ t) * x + (x @ x) * t)
        assert_allclose(Value(compiled(x, t)).data, expected)
        with mg.no_grad():
            assert_allclose(compute_tangent(x, t), expected)


@pytest.mark.parametrize(
    "primals, tangents, error, message",
    [
        (X, X, TypeError, "primals must be a tuple"),
        ((X,), (X, X), TypeError, "tangents must be a tuple or list of length 1, got length 2"),
        ((X,), (1.0,), ValueError, r"tangents\[0\] must have shape \(3,\), got shape \(\)"),
        (({"a": X},), ({"b": X},), TypeError, r"keys \['a'\], got keys \['b'\]"),
        ((X,), (None,), TypeError, r"tangents\[0\] must be a number or an array"),
    ],
)
def test_jvp_rejects_mismatched_tangents(primals, tangents, error, message):
    with pytest.raises(error, match=message):
        jvp(lambda x: x, primals, tangents)


def test_vjp_rejects_mismatched_cotangent():
    with pytest.raises(ValueError, match=r"cotangent must have shape \(3,\)"):
        vjp(np.sin, X)[1](1.0)
