"""`grad`, `value_and_grad`, `jacobian` and `hessian`: nesting, result types and trees."""

import math
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import optimize

import microgrift as mg
from microgrift import Value, grad


@pytest.mark.filterwarnings("error")
def test_grad_nests_to_any_order():
    assert grad(grad(lambda x: x**3))(2.0) == 12
    assert_allclose(grad(grad(grad(grad(np.sin))))(0.3), math.sin(0.3))
    assert grad(grad(lambda x: 3 * x))(1) == 0


def test_grad_distinguishes_variables_of_nested_calls():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    assert grad(lambda x: grad(lambda y: x * x * y)(5.0))(3.0) == 6


def test_grad_returns_float_unless_function_closes_over_value():
    w = Value(3)
    assert type(grad(lambda x: x * Value(2))(1)) is float
    gradient = grad(lambda x: w * w * x)(1.0)
    assert (gradient.data, w.grad) == (9, 0)
    gradient.backward()
    assert w.grad == 6
    with mg.no_grad():
        assert grad(lambda x: w * x)(1.0) == 3


def test_grad_uses_recorded_data_of_leaf_modified_inside_function():
    w = Value(3)

    def f(x):
        y = w * x * x
        w.data = 100
        return y

    assert grad(grad(f))(1.0).data == 6


def test_argnums_selects_arguments():
    def f(a, b, scale=1):
        return a * b * b * scale

    assert grad(f, (1, 0))(2, 3, scale=2) == (24, 18)
    assert grad(f, -1)(2, 3) == 12
    assert mg.hessian(f, (0, 1))(2, 3) == ((0, 6), (6, 4))
    with pytest.raises(TypeError, match="argnums=2 is out of range"):
        grad(f, 2)(1, 2)


def test_jacobian_differentiates_array_output_that_grad_rejects():
    matrix = np.arange(6.0).reshape(2, 3)
    assert_allclose(mg.jacobian(lambda x: matrix @ x)([1, 2, 3]), matrix)
    assert_allclose(mg.jacobian(lambda x: [x[0] * x[1], x[1]])([2, 3]), [[3, 2], [0, 1]])
    with pytest.raises(ValueError, match="jacobian"):
        grad(lambda x: x)([1, 2])


def test_grad_raises_for_nan_gradient():
    with pytest.raises(FloatingPointError, match="sqrt"):
        grad(lambda x: np.sqrt(x * x))(0.0)


@pytest.mark.parametrize("method", ["trust-exact", "Newton-CG"])
def test_value_and_grad_and_hessian_work_with_scipy_minimize(method):
    def compute_rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    start = np.array([-1.2, 1.0, 0.7])
    assert_allclose(mg.hessian(compute_rosenbrock)(start), optimize.rosen_hess(start))
    result = optimize.minimize(
        mg.value_and_grad(compute_rosenbrock),
        start,
        method=method,
        jac=True,
        hess=mg.hessian(compute_rosenbrock),
    )
    assert_allclose(result.x, 1, atol=1e-3)


def test_grad_raises_if_predict_would_discard_gradient():
    model = mg.Neuron(2)
    for wrap in (lambda x: x, list, lambda x: [list(x)], lambda x: {"x": x}):
        with pytest.raises(TypeError, match="predict would (drop|discard)"):
            grad(lambda x, wrap=wrap: (model.predict(wrap(x)) - 1) ** 2 + (x * x).sum())([1, 2])


@pytest.mark.parametrize("f", [lambda x: np.linalg.norm(x.data), mg.no_grad()(np.sum), lambda x: 3])
def test_grad_warns_if_output_does_not_depend_on_argument(f):
    with pytest.warns(UserWarning, match="does not depend on its argument"):
        assert_allclose(grad(f)([3, 4]), [0, 0])


def test_grad_preserves_tree_structure_of_argument():
    Pair = namedtuple("Pair", "W b")

    def f(p):
        (W, b), operands = p["layers"]
        return (W @ b).sum() * p["scale"] + operands[0] @ operands[1]

    layers = [Pair(np.ones((1, 2)), [3, 4]), [np.array([1, 2]), np.array([5, 6])]]
    actual = grad(f)({"layers": layers, "scale": 2})
    assert_equal(actual, {"layers": [([[6, 8]], [2, 2]), [[5, 6], [1, 2]]], "scale": 7})
    assert type(actual["layers"][0]) is Pair and type(actual["layers"][1]) is list
    assert_equal(grad(lambda p: p[0].sum() * p[1])([[1, 2], 3]), [[3, 3], 3])
    assert_equal(mg.jacobian(lambda p: p["a"] * 2)({"a": [1], "b": 1}), {"a": [[2]], "b": [0]})
    assert grad(lambda x: grad(lambda p: p["a"] ** 3)({"a": x})["a"])(2) == 12


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "CG", "SLSQP", "TNC"])
def test_value_and_grad_of_model_in_scipy_raises_error_that_suggests_no_grad(method):
    model = mg.Neuron(2, "linear", seed=0)
    objective = mg.value_and_grad(lambda x: (model(x) - 1) ** 2)
    with pytest.raises(RuntimeError, match=r"no_grad\(\)\(value_and_grad"):
        optimize.minimize(objective, [0, 0], jac=True, method=method)
    result = optimize.minimize(mg.no_grad()(objective), [0, 0], jac=True, method=method)
    assert_allclose(model.predict(result.x), 1, 1e-3)


def test_grad_allows_function_to_modify_argument_container():
    def f(p):
        p["w"] *= 2
        return p["w"] * p.pop("b")

    assert grad(f)({"w": 1, "b": 3}) == {"w": 6, "b": 2}


@pytest.mark.parametrize("norm", [np.linalg.norm, np.std])
def test_hessian_of_squared_norm_at_zero_raises_instead_of_returning_zero(norm):
    assert_equal(grad(lambda w: norm(w) ** 2)([0, 0]), [0, 0])
    with pytest.raises(FloatingPointError, match=r"sqrt\(0\)"):
        mg.hessian(lambda w: norm(w) ** 2)([0, 0])
