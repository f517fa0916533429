"""Compiled programs: results, gradients, generated source and refusals."""

import ast
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value
from tests.helpers.compilation import compile_without_fallback


@pytest.mark.parametrize("method_name", ["forward", "unrolled"])
def test_program_follows_new_data_shapes_and_weights(method_name):
    rng = np.random.default_rng(0)
    model = mg.MLP(2, [4, 3], "relu", seed=0)
    getattr(model, method_name)([0.0, 0.0])  # `unrolled` caches its neurons on first use
    program = compile_without_fallback(
        lambda x, y: mg.cross_entropy(getattr(model, method_name)(x), y)
    )
    for row_count in (5, 5, 3, 5):
        X, labels = rng.normal(size=(row_count, 2)), rng.integers(3, size=row_count)
        loss = mg.cross_entropy(model(X), labels)
        loss.backward()
        expected_gradients = [p.grad.copy() for p in model.parameters()]
        assert_allclose(program(X.tolist(), labels), loss.data)
        for p, gradient in zip(model.parameters(), expected_gradients):
            assert_allclose(p.grad, 2 * gradient, atol=1e-15)
            p.data -= 0.1 * p.grad
        model.zero_grad()


def test_source_uses_variable_names_of_function():
    w, b = Value(0.5), Value(0.1)

    def compute_output(x):
        z = w * x + b
        y = z.tanh()
        return y

    y = (program := compile_without_fallback(compute_output))(2.0)
    for line in ("y = math.tanh(z)", "grad_z = 1.0 - (y * y)", "grad_w = grad_z * x"):
        assert line in program.source
    exec(program.source, namespace := {})
    assert_allclose(namespace["forward_and_backward"](2.0, 0.5, 0.1)[1], 2 * (1 - y**2))


@pytest.mark.parametrize(
    "label", ["np", "class", "a b", "1", "x\nimport os", "∂L", '"""', "float", "t1", "sum"]
)
def test_source_sanitizes_labels(label):
    op = mg.Op(label, lambda x: -x, lambda g, out, x: -g)
    a, b = Value([1, 2], label), Value(3, label)
    program = compile_without_fallback(lambda: op(np.exp(a * 0) * a * b).sum())
    assert (program(), b.grad) == (-9, -3)
    node_types = {type(node) for node in ast.parse(program.source).body}
    assert node_types <= {ast.Import, ast.Assign, ast.FunctionDef}


def test_program_recomputes_non_differentiable_results():
    w = Value([1, 1])

    def compute_loss(x):
        with mg.no_grad():
            scale = (w * x).max()
        return (w * (x > 0) * (w * x).detach()).sum() * scale

    program = compile_without_fallback(compute_loss)
    program([1.0, -1.0])
    w.grad = 0
    assert program([-2.0, 3.0]) == 9
    assert_array_equal(w.grad, [0, 9])


def test_program_supports_nested_grad():
    w = Value(3)
    program = compile_without_fallback(lambda x: mg.grad(lambda t: (w * t**3).sum())(x).sum())
    assert (program([1.0, 1.0]), program([1.0, 2.0]), w.grad) == (18, 45, 6 + 15)


def test_program_does_not_overwrite_caller_arrays():
    a, b = Value([1, 1]), Value([1, 1])
    program = compile_without_fallback(lambda x: (a + b) @ x)
    data = np.array([1.0, 2.0])
    program(data)
    previous_grad, data[0], b.grad[1] = a.grad, 7, 7
    a.grad = 0
    program(data)
    assert_array_equal([previous_grad, a.grad, data], [[1, 2], [7, 2], [7, 2]])


@pytest.mark.parametrize("shape", [(2,), (1, 2)])
def test_program_copies_gradient_that_aliases_argument(shape):
    w, data = Value(np.ones(shape)), np.array([1.0, 2.0])
    compile_without_fallback(lambda x: w.reshape(2) @ x)(data)
    data[0] = 7
    assert_array_equal(w.grad.ravel(), [1, 2])


def test_program_promotes_dtypes_like_eager_code():
    w = Value([0.25, 0.5])
    program = compile_without_fallback(lambda x: (w * x).sum())
    assert [program(x) for x in ([1, 2], [0.5, 0.5], [True, False])] == [1.25, 0.375, 0.25]
    assert compile_without_fallback(lambda rows, n: w[rows].sum() * n)([1, 1], 3) == 3


def test_program_raises_eager_errors():
    z, w = Value([[1.0, 2.0]]), Value(1)
    classify = mg.compile(lambda y: mg.cross_entropy(z, y))
    root = mg.compile(lambda x: (w * x) ** 0.5 + w / x)
    classify([0]), root(1.0)
    z.grad = w.grad = 0
    with pytest.raises(ValueError, match="but got -1"):
        classify([-1])
    for invalid_input, message in [(-4.0, r"-4 \*\* 0.5"), (0.0, "1 / 0")]:
        with pytest.raises(FloatingPointError, match=message):
            root(invalid_input)
    assert w.grad == 0 and not z.grad.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (5000,)])
def test_program_detects_nan_gradient_with_finite_result(shape, dtype):
    other, w, x = Value([1, 2]), Value(np.ones(shape, dtype)), np.ones(shape, dtype)
    program = mg.compile(lambda x: other.sum() + (w * x).sqrt().sum())
    program(x)
    other.grad, x.flat[-1] = 0, 0
    with pytest.raises(FloatingPointError, match=r"sqrt\(0\)"):
        program(x)
    assert not other.grad.any()


RNG, EXTERNAL_RESULT = np.random.default_rng(0), Value(1) * 2


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda w, x: w * x.data.mean(), r"\.data"),
        (lambda w, x: w * w.data, r"\.data"),
        (lambda w, x: w * x[0] if abs(w.item()) < 1 else w, r"\.item"),
        (lambda w, x: (w * x[x > 0]).sum(), "depends on values"),
        (lambda w, x: w * x[0] if x[1] > 0 else w, "branch"),
        (lambda w, x: max(w * x[0], w * x[1]), "branch"),
        (lambda w, x: w * x[np.argmax(x)], "np.argmax"),
        (lambda w, x: w * x[0] * float(x[1]), "float"),
        (lambda w, x: (w * (RNG.random(50) < 0.5)).sum(), "random mask"),
        (lambda w, x: w * Value(RNG.random(), requires_grad=False), "random mask"),
        (lambda w, x: w * EXTERNAL_RESULT, "computed outside"),
        (lambda w, x: w * x, "one number"),
        (lambda w, x: mg.Op("f", abs, lambda g, out, a: g if a > 0 else -g)(w * x[0]), "rule"),
    ],
)
def test_compile_refuses_untraceable_function(f, message):
    w = Value(2)
    with pytest.raises(ValueError, match=message):
        mg.compile(lambda x: f(w, x))([1.0, 2.0])
    assert w.grad == 0


def test_compile_allows_branch_outside_function():
    w = Value(2)
    assert w > 0 and compile_without_fallback(lambda x: w * x)(3.0) == 6


def test_program_falls_back_for_data_dependent_shape():
    w, unique = Value(2), mg.Op("unique", np.unique, None)
    program = mg.compile(lambda x: (w * unique(x)).mean())
    assert (program([1.0, 2.0]), program([1.0, 1.0]), w.grad) == (3, 2, 2.5)


def test_program_retains_buffers_of_one_call():
    w = Value(1)
    program = mg.compile(lambda x: ((w * x).tanh() ** 2).sum())
    batches = [np.ones(100_000 + i) for i in range(3)]
    for x in batches:
        program(x)
    tracemalloc.start()
    program(batches[0])
    memory_after_one_call = tracemalloc.get_traced_memory()[0]
    for x in batches * 3:
        program(x)
    memory_after_ten_calls = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 800_000 < memory_after_ten_calls < 1.1 * memory_after_one_call


@pytest.mark.slow
def test_compile_handles_deep_graph():
    w = Value(1)
    actual = compile_without_fallback(lambda: sum(w * i for i in range(3000)))()
    assert actual == w.grad == sum(range(3000))


def test_program_follows_training_mode():
    class ModeDependent(mg.Module):
        w = Value(1)

        def forward(self, x):
            return self.w * x * (2 if self.training else 1)

    program = mg.compile(model := ModeDependent())
    for is_training, expected in [(True, 2), (False, 1), (True, 2)]:
        model.train(is_training)
        assert program(1.0) == expected


class Standardized(mg.Module):
    def __init__(self):
        self.mean, self.scale, self.net = np.zeros(2), 1.0, mg.MLP(2, [2, 1], seed=0)

    def forward(self, x):
        return self.net((x - self.mean) / self.scale).sum()


@pytest.mark.parametrize(
    "edit",
    [
        "model.mean += 1",
        "model.scale = 2.0",
        "model.net.layers[0].activation = 'relu'",
        "model.net.layers[0].bias = mg.Parameter([1, 2])",
        "model.net = mg.MLP(2, [3, 1], seed=1)",
        "model.load_state_dict(model.state_dict() | {'mean': np.ones(2)})",
    ],
)
def test_program_follows_module_edit(edit):
    program, x = mg.compile(model := Standardized()), np.array([[1.0, 3.0]])
    before = program(x)
    exec(edit, {"model": model, "mg": mg, "np": np})
    assert program(x) == pytest.approx(program(x))
    model.zero_grad()
    after, gradients = program(x), [p.grad.copy() for p in model.parameters()]
    model.zero_grad()
    (loss := model(x)).backward()
    assert after == pytest.approx(loss.data) != before
    for p, gradient in zip(model.parameters(), gradients):
        assert_allclose(gradient, p.grad)


def test_program_follows_module_through_bound_method():
    class Penalized(mg.Module):
        w, strength = Value(2), 0.0

        def compute_loss(self, x):
            return self.w * x + self.training * self.strength * self.w**2

    program = mg.compile((model := Penalized()).compute_loss)
    before, model.strength = program(1.0), 1.0
    assert (before, program(1.0), model.eval() and program(1.0)) == (2, 6, 2)


def test_program_stays_compiled_during_training():
    model = Standardized()
    program = compile_without_fallback(lambda x: model(x))
    for _ in range(3):
        program([[1.0, 3.0]]), program(np.ones((2, 2)))
        with mg.no_grad():
            model.net.layers[0].bias -= 0.1
    assert_allclose(model.net.layers[0].bias.data, -0.3)


@pytest.mark.parametrize("exponent", [2.0, 3.0, 4.0])
def test_program_promotes_mask_power_to_float(exponent):
    w = Value([1, 1])
    assert ((w > 0) ** exponent).dtype == float
    program = compile_without_fallback(lambda x: (w * ((x > 0) ** exponent + (x > 0))).sum())
    assert program([1.0, -1.0]) == 2
