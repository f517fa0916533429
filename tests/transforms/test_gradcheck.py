"""`gradcheck`: its sensitivity, its tolerance of rounding errors, and its diagnoses."""

import numpy as np
import pytest

import microgrift as mg
from microgrift import Op, Value


@pytest.mark.parametrize(
    "f, point",
    [
        (np.log, 1e-7),
        (np.exp, 50.0),
        (np.exp, -50.0),
        (np.sin, 1e6),
        (np.tanh, 12.0),
        (lambda x: 1 / x, 1e-6),
        (lambda x: x**2, 1e9),
        (lambda x: x**3, 0.0),
        (lambda x: x + 1e8, 0.1),
        (lambda x: (x + 1e4) - 1e4 - x, 0.1),
        (lambda x: x.relu(), 1e-6),
        (lambda x: np.sin(1000 * x), 0.3),
        (lambda x: x.softmax().sum(), [1, 2, 3]),
        (lambda x: x.exp(), np.ones(2, np.float32)),
        (mg.MLP(2, [3, 1], seed=0, dtype=np.float32), [0.3, 0.4]),
    ],
)
def test_gradcheck_accepts_correct_rules(f, point):
    assert mg.gradcheck(f, point)


@pytest.mark.parametrize("point", [0.7, 1e-3, 250.0, [0.5, -2.0]])
def test_gradcheck_rejects_rule_with_small_relative_error(point):
    times = Op(
        "times", np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a * 1.0005
    )
    with pytest.raises(
        AssertionError, match=r"rule of times for input 1 .* gives 2\.001\b.* give 2,"
    ):
        mg.gradcheck(lambda x: (times(2.0, x) * 3).sin() + 1, point)


def test_gradcheck_reports_mismatch_that_no_rule_causes():
    with pytest.raises(AssertionError, match=r"input 0 of f is 3, .* give 6\. Every VJP rule"):
        mg.gradcheck(lambda x: x * x.data, 3)


def test_gradcheck_reports_non_differentiable_point():
    with pytest.raises(AssertionError, match="relu.*non-differentiable point"):
        mg.gradcheck(lambda x: x.relu(), 0)


def test_gradcheck_rejects_function_that_ignores_its_arguments():
    w = Value(2)
    with pytest.raises(ValueError, match="nothing to check"):
        mg.gradcheck(lambda _: w * w, w)


@pytest.mark.parametrize("distort", [lambda g: 1, abs, lambda g: g * g])
@pytest.mark.parametrize("factor", [1, 5])
def test_gradcheck_rejects_rule_that_is_nonlinear_in_upstream_gradient(distort, factor):
    cube = Op("cube", lambda x: x**3, lambda g, out, x: distort(g) * 3 * x**2)
    with pytest.raises(AssertionError, match="rule of cube.*must multiply by g"):
        mg.gradcheck(lambda x: cube(x) * factor, 2.0)


def test_gradcheck_reports_operand_element_of_array():
    cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 2 * x**2)
    with pytest.raises(AssertionError, match="where that element is 1.5"):
        mg.gradcheck(cube, [0.0, 1.5])


def test_gradcheck_detects_missing_upstream_gradient_on_array():
    cube = Op("cube", lambda x: x**3, lambda g, out, x: 3 * x**2)
    with pytest.raises(AssertionError, match="must multiply by g"):
        mg.gradcheck(cube, [1.0, 2.0])


@pytest.mark.parametrize(
    "rule", [lambda g, out, a, b: g * a.cos(), lambda g, out, a, b: g * np.nan]
)
def test_gradcheck_does_not_skip_invalid_rule_for_integer_argument(rule):
    with pytest.raises((TypeError, FloatingPointError)):
        mg.gradcheck(Op("times", np.multiply, lambda g, out, a, b: g * b, rule), 1.5, 2)


def test_gradcheck_reports_non_finite_output_when_given_integer_labels():
    with pytest.raises(ValueError, match="where f is finite"):
        mg.gradcheck(lambda x, y: mg.cross_entropy(x.log(), y), [[-1.0, 2]], [1])


def test_gradcheck_passes_required_integers_unchanged():
    assert mg.gradcheck(mg.cross_entropy, np.eye(2), [0, 1])
    assert mg.gradcheck(lambda x, n: x**n, -2, 3)
    assert mg.gradcheck(lambda a, b, y: mg.cross_entropy(a.tanh() * b.exp(), y), [1, 2], 1, 0)
    assert mg.gradcheck(lambda x, y: x * y.astype(float), 1.5, np.arange(2))


def test_gradcheck_rejects_argument_above_size_limit():
    with pytest.raises(ValueError, match="up to 20,000 elements"):
        mg.gradcheck(np.sum, np.ones(100_000))


# params

X, Y = np.array([[0.3, -0.4], [1.0, 0.2]]), np.array([0.5, -1.0])


def record_state(leaves):
    return [(p.dtype, np.array(p.data).tobytes(), np.array(p.grad).tobytes()) for p in leaves]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("list_parameters", [mg.MLP.parameters, mg.MLP.scalar_parameters])
@pytest.mark.parametrize("run", [mg.MLP.__call__, lambda model, X: model.unrolled(X[0])])
def test_gradcheck_accepts_model_and_preserves_its_state(dtype, list_parameters, run):
    model = mg.MLP(2, [2, 1], seed=0, dtype=dtype)
    mg.mse(model(X), Y).backward()
    expected, weight_array = record_state(model.parameters()), model.layers[0].weight.data
    assert mg.gradcheck(lambda: run(model, X), params=list_parameters(model))
    assert record_state(model.parameters()) == expected
    assert model.layers[0].weight.data is weight_array


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradcheck_rejects_small_error_in_model_and_preserves_its_state(dtype):
    identity = Op("identity", lambda x: x, lambda g, out, x: g * 1.0005)
    model = mg.MLP(2, [2, 1], identity, seed=0, dtype=dtype)
    expected = record_state(model.parameters())
    with pytest.raises(AssertionError, match="rule of identity"):
        mg.gradcheck(lambda: mg.mse(model(X), Y), params=model.parameters())
    assert record_state(model.parameters()) == expected


@pytest.mark.parametrize("f", [lambda a, w: a * w * w.data, lambda a, w: a * w.data])
def test_gradcheck_names_parameter_whose_gradient_is_lost(f):
    a, w = Value(2.0), Value(3.0, "w")
    with pytest.raises(AssertionError, match=r"params\[1\] \(w\) is .* look for a use of .data"):
        mg.gradcheck(lambda: f(a, w), params=[a, w])


def test_gradcheck_checks_arguments_in_addition_to_params():
    w = Value(3.0)
    with pytest.raises(AssertionError, match="input 0 of f"):
        mg.gradcheck(lambda x: w * x.data, 2.0, params=[w])


def test_gradcheck_skips_frozen_parameter_and_integer_indices():
    table, frozen = Value(X), mg.Parameter(2.0, requires_grad=False)
    assert mg.gradcheck(lambda i: table[i] * frozen, np.array([1, 1, 0]), params=[table, frozen])


def test_gradcheck_leaves_parameter_without_gradient():
    w = Value([1.0, 2.0])
    mg.gradcheck(lambda: w * w, params=[w])
    with pytest.raises(RuntimeError, match="call backward"):
        mg.SGD([w], lr=1).step()


def test_gradcheck_rejects_parameters_of_another_model():
    model = mg.Neuron(2, seed=0)
    with pytest.raises(ValueError, match="depends on none of them"):
        mg.gradcheck(model, X, params=mg.Neuron(2).parameters())


def test_gradcheck_rejects_random_function():
    w, rng = Value([1.0, 2.0]), np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"model\.eval\(\)"):
        mg.gradcheck(lambda: w * rng.random(2), params=[w])


def test_gradcheck_preserves_running_statistics():
    model = mg.Sequential(mg.Embedding(3, 2, seed=0), mg.BatchNorm1d(2, dtype=np.float32))
    expected = model.state_dict()
    assert mg.gradcheck(model, [0, 1, 2], params=model.parameters())
    for name, actual in model.state_dict().items():
        np.testing.assert_array_equal(actual, expected[name], strict=True)
