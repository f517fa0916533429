"""The update rules, and the detection of an optimizer whose model was replaced."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import MLP, Value

X, Y = [[0.0, 1.0], [1.0, 0.0]], [1.0, -1.0]


class PlainDescent(mg.Optimizer):
    def update(self, p):
        p.data -= self.lr * p.grad


@pytest.mark.parametrize("optimizer_type", [mg.SGD, mg.Adam, PlainDescent])
@pytest.mark.parametrize("list_parameters", [mg.MLP.parameters, mg.MLP.scalar_parameters])
@pytest.mark.parametrize("wrap", [lambda f: lambda: f().backward(), mg.compile])
def test_step_raises_after_the_model_is_reloaded(optimizer_type, list_parameters, wrap, tmp_path):
    model = mg.MLP(2, [2, 1], seed=0)
    optimizer = optimizer_type(list_parameters(model), lr=0.1)
    run_backward = wrap(lambda: mg.mse(model(X), Y))
    run_backward()
    optimizer.step()
    mg.save(model, tmp_path / "model.npz")
    model = mg.load(tmp_path / "model.npz")
    model.zero_grad()
    run_backward()
    with pytest.raises(RuntimeError, match="create the optimizer again"):
        optimizer.step()


def test_step_accepts_interleaved_passes_of_two_models():
    a, b = mg.Value(1.0), mg.Value(1.0)
    optimizers = [mg.SGD([p], lr=0.25) for p in (a, b)]
    for _ in range(2):
        for optimizer, p in zip(optimizers, (a, b)):
            optimizer.zero_grad()
            (p * p).backward()
        for optimizer in optimizers:
            optimizer.step()
    assert (a.data, b.data) == (0.25, 0.25)


@pytest.mark.parametrize("statement", ["p.grad = worker.grad", "p.grad[:] = worker.grad"])
def test_step_accepts_gradients_copied_from_another_model(statement):
    p, worker = mg.Value(np.zeros(2)), mg.Value(np.zeros(2))
    optimizer = mg.SGD([p], lr=1)
    for _ in range(3):
        worker.grad = 0
        worker.sum().backward()
        exec(statement, {"p": p, "worker": worker})
        optimizer.step()
    assert_allclose(p.data, [-3, -3])


@pytest.mark.parametrize(
    "name, options",
    [
        ("SGD", {"lr": 0.1}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
        ("Adam", {}),
        ("Adam", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("AdamW", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
    ],
)
@pytest.mark.slow
def test_optimizer_matches_pytorch(name, options, torch):
    initial_data = [[0.5, -1.0, 2.0], 0.3, 1.0]
    values = list(map(Value, initial_data))
    tensors = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in initial_data]
    for (w, b, intermittent), library in ((values, mg), (tensors, torch.optim)):
        optimizer = getattr(library, name)([w, b, intermittent], **options)
        for step in range(50):
            optimizer.zero_grad()
            (
                ((w * b).sin() + w**2).sum() + (intermittent**2 if step % 3 == 0 or step < 5 else 0)
            ).backward()
            optimizer.step()
    for actual, expected in zip(values, tensors):
        assert_allclose(actual.data, expected.detach(), 1e-10, 1e-10)


def test_optimizer_updates_duplicate_parameter_once():
    layer = mg.Layer(1, 1, "linear")
    layer.weight = [[1]]
    optimizer = mg.SGD(layer.parameters() * 2 + layer.scalar_parameters(), lr=1)
    optimizer.lr = 0.25
    layer(1).backward()
    optimizer.step()
    mg.SGD(layer.scalar_parameters(), lr=0.25).step()
    assert layer.weight.item() == 0.5


@pytest.mark.parametrize(
    "params, lr", [([], 1), ([Value(1) * 2], 1), (mg.Neuron(1), 1), ([Value(1)], -1)]
)
def test_optimizer_rejects_invalid_arguments(params, lr):
    with pytest.raises((TypeError, ValueError), match="optimizer|lr"):
        mg.SGD(params, lr)


def test_optimizer_resumes_from_read_only_memory_map(tmp_path):
    p = mg.Value([1.0, 2.0])
    p.grad, optimizer = [3, -3], mg.Adam([p], lr=0.25)
    optimizer.step()
    joblib.dump(optimizer, tmp_path / "adam")
    loaded = joblib.load(tmp_path / "adam", mmap_mode="r")
    loaded.step()
    assert_allclose(loaded.params[0].data, [0.5, 2.5])  # a constant gradient gives steps of lr


def test_step_raises_for_parameters_of_another_model():
    optimizer = mg.SGD(MLP(2, [1]).parameters(), 0.1)
    mg.mse(MLP(2, [1])(X), Y).backward()
    with pytest.raises(RuntimeError, match="create the optimizer again"):
        optimizer.step()


@pytest.mark.parametrize("optimizer_type", [mg.SGD, mg.Adam, PlainDescent])
def test_step_skips_frozen_weight_among_scalar_parameters(optimizer_type):
    layer = mg.Layer(2, 1, seed=0)
    optimizer = optimizer_type(layer.scalar_parameters(), lr=0.1)
    layer([1, 2]).backward()
    layer.weight.requires_grad = False
    expected = layer.weight.data.tolist()
    optimizer.step()
    assert layer.weight.data.tolist() == expected and layer.bias.item() < 0


def run_adam_step(optimizer, gradients):
    for p, gradient in zip(optimizer.params, gradients):
        p.grad = gradient
    optimizer.step()


def test_adam_stores_moments_per_parameter():
    w, b = Value([0.0, 0.0]), Value(0.0)
    optimizer = mg.Adam([w, b], betas=(0.5, 0.25))
    for _ in range(2):
        run_adam_step(optimizer, ([1, 2], 4))
    actual = {name: np.asarray(item).tolist() for name, item in optimizer.state[w].items()}
    assert actual == {"step": 2, "first_moment": [1.5, 3], "second_moment": [1.25, 5]}


def test_adam_restarts_after_state_is_cleared():
    optimizer = mg.Adam([w := Value([0.0, 0.0])], lr=0.25)
    run_adam_step(optimizer, [[1, 2]])
    optimizer.state.clear()
    run_adam_step(optimizer, [[-3, -3]])
    assert_allclose(w.data, [0, 0], atol=1e-7)  # a first step has size lr


def test_compute_updates_ignores_order_of_gradients():
    w, b = Value([0.0, 0.0]), Value(0.0)
    optimizer = mg.Adam([w, b], lr=0.25)
    optimizer.compute_updates({w: np.ones(2), b: -1.0})
    actual = optimizer.compute_updates({b: -1.0, w: np.ones(2)})
    assert_allclose([*actual[w], actual[b]], [-0.25, -0.25, 0.25])


class PerParameterAdamW(mg.AdamW):
    def update(self, p):
        super().update(p)


@pytest.mark.parametrize("optimizer_type", [mg.AdamW, PerParameterAdamW])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adamw_decays_weights_independently_of_gradient(optimizer_type, dtype):
    w = Value(np.array([2, -4], dtype))
    run_adam_step(optimizer_type([w], lr=0.25, weight_decay=0.5), [[3, 1e-3]])
    expected = np.array([2, -4]) * (1 - 0.25 * 0.5) - 0.25  # a first step has size lr
    assert_allclose(w.data, expected, 1e-5)
    assert w.dtype == dtype


@pytest.mark.parametrize("container_type", [list, iter])
def test_optimizer_rejects_parameter_groups(container_type):
    groups = [{"params": [Value(1.0)], "lr": 0.1}, {"params": [Value(2.0)]}]
    with pytest.raises(TypeError, match="use two optimizers"):
        mg.AdamW(container_type(groups))
