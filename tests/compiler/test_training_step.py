"""`compile(f, optimizer)` trains as the eager loop does, with each backend."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import microgrift as mg
from microgrift import Value
from microgrift.nn import optimizers
from tests.helpers.compilation import compile_without_fallback, forbid_fallback
from tests.helpers.dependencies import import_optional
from tests.helpers.training import flatten_parameters

X = np.random.default_rng(0).normal(size=(9, 2))
Y = np.array([0, 1, 2] * 3)
OPTIMIZERS = {
    "SGD": partial(mg.SGD, lr=0.05),
    "momentum": partial(mg.SGD, lr=0.02, momentum=0.9, weight_decay=0.01),
    "Adam": partial(mg.Adam, lr=0.002, weight_decay=0.01),
    "AdamW": partial(mg.AdamW, lr=0.002, weight_decay=0.1),
}
for_each_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)
for_each_stateful_optimizer = pytest.mark.parametrize("name", ["momentum", "Adam"])


@pytest.fixture(params=["numpy", pytest.param("llvm", marks=pytest.mark.slow)])
def backend(request):
    if request.param == "llvm":
        import_optional("llvmlite")
    return request.param


class Trainer:
    """A small classifier and its optimizer."""

    def __init__(self, create_optimizer, dtype=float):
        self.model = mg.MLP(2, [3, 3], "tanh", seed=0)
        for p in self.model.parameters():
            p.data = p.data.astype(dtype)
        self.optimizer = create_optimizer(self.model.parameters())

    def compute_loss(self, x, y):
        return mg.cross_entropy(self.model(x), y)

    def step_eagerly(self, x, y):
        self.optimizer.zero_grad()
        (loss := self.compute_loss(x, y)).backward()
        self.optimizer.step()
        return loss.item()

    def compile_step(self, backend):
        return compile_without_fallback(self.compute_loss, self.optimizer, backend)


def assert_same_training(actual, expected, step, step_count=3, tolerance=1e-11, x=X):
    """Run `step` for the trainer `actual`, and eager steps for `expected`, and compare them."""
    for _ in range(step_count):
        assert_allclose(step(x, Y), expected.step_eagerly(x, Y), tolerance)
    for a, b in zip(actual.model.parameters(), expected.model.parameters(), strict=True):
        assert_allclose(a.data, b.data, tolerance, tolerance, strict=True)
        assert_allclose(a.grad, b.grad, tolerance, tolerance, strict=True)


@pytest.mark.slow
@for_each_optimizer
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-10), (np.float32, 2e-4)])
def test_step_matches_1000_eager_steps(name, dtype, tolerance, backend):
    actual, expected = (Trainer(OPTIMIZERS[name], dtype) for _ in range(2))
    step = actual.compile_step(backend)
    assert_same_training(actual, expected, step, 1000, tolerance, X.astype(dtype))


@for_each_optimizer
def test_native_step_includes_update(name, monkeypatch):
    monkeypatch.setattr(optimizers, "apply_updates", lambda *_: pytest.fail("Python did the step"))
    w = Value([1.0, 2.0])
    step = compile_without_fallback(lambda: w @ w, OPTIMIZERS[name]([w]), "llvm")
    assert step() > step()


@pytest.mark.parametrize(
    "name, changes",
    [
        ("momentum", {"lr": np.float64(0.1), "momentum": 0.5, "weight_decay": 0.2}),
        ("Adam", {"lr": np.float64(0.1), "betas": (0.5, 0.7), "eps": 0.1, "weight_decay": 0.2}),
        ("AdamW", {"lr": 1, "weight_decay": 0.2}),
        ("SGD", {"lr": 0}),
    ],
)
def test_step_follows_hyperparameters_without_recompiling(name, changes, backend):
    actual, expected = (Trainer(OPTIMIZERS[name], np.float32) for _ in range(2))
    step, x = actual.compile_step(backend), X.astype(np.float32)
    assert_same_training(actual, expected, step, 2, 1e-4, x)
    step._create_entry = lambda *_: pytest.fail("the program was compiled again")
    for trainer in (actual, expected):
        vars(trainer.optimizer).update(changes)
    assert_same_training(actual, expected, step, 2, 1e-4, x)


@pytest.mark.parametrize(
    "name, edit",
    [
        ("SGD", "optimizer.momentum = 0.9"),
        ("SGD", "optimizer.weight_decay = 0.1"),
        ("momentum", "optimizer.momentum = 0"),
        ("momentum", "optimizer.state.clear()"),
        ("Adam", "optimizer.state = {}"),
        ("Adam", "del optimizer.state[model.layers[0].bias]"),
        ("Adam", "optimizer.params.pop()"),
        ("Adam", "model.layers[0].weight.requires_grad = False"),
        ("Adam", "model.layers[0].weight.data[0] = 0.5"),
        ("Adam", "model.layers[0].neurons[1].b.data = 0.5"),
        ("Adam", "optimizer.step = lambda: None"),
        ("SGD", "for p in model.parameters(): p.data = np.float32(p.data)"),
    ],
)
def test_step_follows_edit(name, edit, backend):
    actual, expected = (Trainer(OPTIMIZERS[name]) for _ in range(2))
    step = actual.compile_step(backend)
    assert_same_training(actual, expected, step)
    for trainer in (actual, expected):
        exec(edit, {"np": np, **vars(trainer)})
    assert_same_training(actual, expected, step, tolerance=1e-6)


@for_each_optimizer
def test_step_alternates_with_eager_steps(name, backend):
    actual, expected = (Trainer(OPTIMIZERS[name]) for _ in range(2))
    for step in [actual.step_eagerly, actual.compile_step(backend)] * 3:
        assert_same_training(actual, expected, step, 2)


@for_each_stateful_optimizer
def test_step_keeps_float32_weights_with_float64_data(name, backend):
    actual, expected = (Trainer(OPTIMIZERS[name], np.float32) for _ in range(2))
    assert_same_training(actual, expected, actual.compile_step(backend), tolerance=1e-5)


class SignDescent(mg.Optimizer):
    def update(self, p):
        p.data -= self.lr * np.sign(p.grad)


class ClippedAdam(mg.Adam):
    def step(self):
        mg.clip_grad_norm(self.params, 0.01)
        super().step()


@pytest.mark.parametrize("optimizer_class", [SignDescent, ClippedAdam])
def test_step_calls_user_optimizer(optimizer_class, backend):
    actual, expected = (Trainer(optimizer_class) for _ in range(2))
    assert_same_training(actual, expected, actual.compile_step(backend))


@for_each_stateful_optimizer
@pytest.mark.parametrize("has_view_params", [False, True])
def test_step_trains_neuron_views(name, has_view_params, backend):
    actual, expected = (Trainer(OPTIMIZERS[name]) for _ in range(2))
    for trainer in (actual, expected):
        model = trainer.model
        if has_view_params:
            trainer.optimizer = OPTIMIZERS[name](model.layers[0].neurons[1].parameters())
        else:
            model.unrolled(X)  # this caches the neurons
            trainer.compute_loss = lambda x, y, model=model: mg.cross_entropy(model.unrolled(x), y)
    assert_same_training(actual, expected, actual.compile_step(backend))


@for_each_stateful_optimizer
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_step_handles_scalar_unused_and_external_parameters(name, dtype, backend):
    def train(is_compiled):
        scalar, linear, unused, external = leaves = [Value(dtype(n)) for n in (1, 2, 3, 4)]
        optimizer, unused.grad = OPTIMIZERS[name]([scalar, linear, unused]), 1

        def compute_loss():
            return (scalar * external).sin() + linear  # `linear` has a constant gradient

        def step_eagerly():
            optimizer.zero_grad(), compute_loss().backward(), optimizer.step()

        step = compile_without_fallback(compute_loss, optimizer, backend)
        for _ in range(3):
            step() if is_compiled else step_eagerly()
        return [leaf.data for leaf in leaves] + [leaf.grad for leaf in leaves]

    actual, expected = train(True), train(False)
    assert_allclose(actual, expected, 1e-5)
    assert list(map(type, actual)) == list(map(type, expected))


def test_step_raises_if_loss_reaches_no_parameter(backend):
    w, other = Value(1.0), Value(2.0)
    with pytest.raises(RuntimeError, match="has a new gradient"):
        mg.compile(lambda: other * other, mg.SGD([w], 0.1), backend)()


@for_each_stateful_optimizer
@pytest.mark.parametrize(
    "x, y, error",
    [(X, Y + 1, ValueError), (X, Y - 1, ValueError), (X * np.nan, Y, FloatingPointError)],
)
def test_failed_step_changes_no_weight_or_state(name, x, y, error, backend):
    actual, expected = (Trainer(OPTIMIZERS[name]) for _ in range(2))
    step = mg.compile(actual.compute_loss, actual.optimizer, backend)
    assert_same_training(actual, expected, step)
    weights, state = flatten_parameters(actual.model), actual.optimizer.state_dict()
    with pytest.raises(error) as expected_error:
        expected.step_eagerly(Value(x, requires_grad=False), y)
    with pytest.raises(error) as actual_error:
        step(x, y)
    assert str(actual_error.value) == str(expected_error.value)
    assert_array_equal(flatten_parameters(actual.model), weights)
    assert_equal(actual.optimizer.state_dict(), state)
    assert_same_training(actual, expected, forbid_fallback(step))


@pytest.mark.parametrize(
    "name, invalid, error", [("lr", None, TypeError), ("betas", (1.0, 0.9), ZeroDivisionError)]
)
def test_step_raises_eager_error_for_invalid_hyperparameter(name, invalid, error, backend):
    w = Value([1.0, 2.0])
    step = mg.compile(lambda: w @ w, optimizer := mg.Adam([w], lr=0), backend)
    step()
    setattr(optimizer, name, invalid)
    with pytest.raises(error):
        step()
    assert_array_equal(w.data, [1, 2])


def test_step_keeps_numbers_of_earlier_graphs_and_arrays(backend):
    w = Value([1.0, 2.0])
    optimizer = mg.SGD([w], 0.25, momentum=0.5)
    step = compile_without_fallback(lambda: w @ w, optimizer, backend)
    step()
    graph, arrays = (w**3).sum(), [w.grad, optimizer.state[w]]
    step(), step(), optimizer.zero_grad(), graph.backward()
    assert_array_equal([w.grad, *arrays], [[0.75, 3], [2, 4], [2, 4]])


@for_each_stateful_optimizer
def test_step_resumes_from_checkpoint(name, backend, tmp_path):
    saved, resumed, expected = (Trainer(OPTIMIZERS[name]) for _ in range(3))
    assert_same_training(saved, expected, saved.compile_step(backend))
    mg.save(saved.model, path := tmp_path / "model.npz", saved.optimizer)
    (step := resumed.compile_step(backend))(X, Y)
    mg.load(path, resumed.model, resumed.optimizer)
    assert_same_training(resumed, expected, step)


@pytest.mark.parametrize("duplicate", [deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copied_step_trains_copied_model(duplicate, backend):
    original, expected = (Trainer(OPTIMIZERS["Adam"]) for _ in range(2))
    assert_same_training(original, expected, step := original.compile_step(backend))
    weights = flatten_parameters(original.model)
    copied, copied_step = duplicate((original, step))
    assert copied_step._backend == backend
    assert_same_training(copied, expected, forbid_fallback(copied_step))
    assert_array_equal(flatten_parameters(original.model), weights)


def test_steps_in_threads_do_not_interleave(backend):
    actual, expected = (Trainer(OPTIMIZERS["Adam"]) for _ in range(2))
    step = actual.compile_step(backend)
    with ThreadPoolExecutor(4) as executor:
        losses = list(executor.map(step, [X] * 100, [Y] * 100))
    assert_allclose(sorted(losses), sorted(expected.step_eagerly(X, Y) for _ in range(100)))


@pytest.mark.parametrize("optimizer", [mg.SGD, "llvm", 0.1])
def test_compile_rejects_non_optimizer(optimizer):
    with pytest.raises(TypeError, match="got optimizer="):
        mg.compile(lambda: Value(1), optimizer)
