"""Saving and resuming optimizers, frozen parameters, and overriding `update`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import microgrift as mg
from microgrift import MLP


class NoisyModel(mg.Module):
    def __init__(self, seed, dtype):
        self.network, self.gain = MLP(2, [3, 1], seed=seed, dtype=dtype), mg.Value(1.0)
        self.rng, self.dtype = np.random.default_rng(seed), dtype

    def forward(self):
        return (self.network(self.rng.normal(size=(4, 2)).astype(self.dtype)) * self.gain - 1) ** 2


class RMSprop(mg.Optimizer):
    def update(self, p):
        self.step_count = getattr(self, "step_count", 0) + 1
        state = self.state.setdefault(p, {"square": 0.0})
        state["square"] = 0.9 * state["square"] + 0.1 * p.grad**2
        self.state[id(p)] = self.state[p, "last"] = p.grad + self.state.get(id(p), 0) / 2
        p.data -= self.lr * self.state[p, "last"] / (state["square"] + 1 / self.step_count)


class AdamWrapper(mg.Optimizer):
    def __init__(self, params):
        super().__init__(params)
        self.inner = mg.Adam(params, 0.05)

    def step(self):
        self.inner.step()


OPTIMIZER_FACTORIES = [
    AdamWrapper,
    lambda params: mg.SGD(params, 0.05, momentum=0.9, weight_decay=0.01),
    lambda params: mg.Adam(params, 0.05),
    lambda params: mg.Adam([*params, mg.Value(0.0)], 0.05),  # separate moments per parameter
    lambda params: RMSprop(params, 0.05),
]


def create_runs(seed):
    for dtype in (np.float64, np.float32):
        for create_optimizer in OPTIMIZER_FACTORIES:
            model = NoisyModel(seed, dtype)
            yield model, create_optimizer(model.parameters())


def run_steps(model, optimizer, step_count):
    for _ in range(step_count):
        optimizer.zero_grad()
        model().mean().backward()
        optimizer.step()
        optimizer.lr *= 0.9


def resume_runs(directory):
    for index, (model, optimizer) in enumerate(create_runs(seed=1)):
        mg.load(path := f"{directory}/{index}.npz", into=model, optimizer=optimizer)
        run_steps(model, optimizer, 4)
        mg.save(model, path)


@pytest.mark.slow
def test_load_resumes_exactly_in_new_process(tmp_path):
    expected = []
    for index, (model, optimizer) in enumerate(create_runs(seed=0)):
        run_steps(model, optimizer, 3)
        mg.save(model, tmp_path / f"{index}.npz", optimizer=optimizer)
        run_steps(model, optimizer, 4)
        expected.append({name: x.tobytes() for name, x in model.state_dict().items()})
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['resume_runs'](sys.argv[2])"
    subprocess.run([sys.executable, "-c", code, __file__, tmp_path], check=True)
    for index, expected_bytes in enumerate(expected):
        with np.load(tmp_path / f"{index}.npz") as actual:
            assert {name: actual[name].tobytes() for name in expected_bytes} == expected_bytes


def test_state_dict_is_independent_copy():
    for model, optimizer in create_runs(seed=0):
        run_steps(model, optimizer, 2)
        model_state, optimizer_state = model.state_dict(), optimizer.state_dict()
        results = []
        for _ in range(3):
            run_steps(model, optimizer, 2)
            results.append(model.state_dict())
            model.load_state_dict(model_state)
            optimizer.load_state_dict(optimizer_state)
        assert_equal(results[1:], results[:-1])


def test_load_opens_version_3_fixture():
    """The fixture is one step of SGD(lr=0.25, momentum=0.5) on w·x + b, from zero, at x=[1, 2]."""
    path = Path(__file__).parent / "version3.npz"
    model = mg.load(path)
    mg.load(path, into=model, optimizer=(optimizer := mg.SGD(model.parameters(), lr=1)))
    model([1, 2]).backward()
    optimizer.step()
    assert model.layers[0].weight.data.tolist() == [[-0.625, -1.25]]
    assert model.classes == ["no", "yes"]


@pytest.mark.parametrize(
    "activation, create_optimizer, message",
    [
        ("tanh", mg.Adam, "optimizer is Adam"),
        ("tanh", lambda params: mg.SGD(params[::-1], 1), "same order"),
        ("tanh", lambda params: mg.SGD(params[:2], 1), "parameter shapes"),
        ("tanh", lambda _: mg.SGD(MLP(2, [2, 2]).parameters(), 1), "none of the model's"),
        ("relu", lambda params: mg.SGD(params, 1), "activation"),
    ],
)
def test_load_rejects_mismatch_without_changes(activation, create_optimizer, message, tmp_path):
    saved, model = MLP(2, [2, 2], seed=0), MLP(2, [2, 2], activation, seed=1)
    mg.save(saved, path := tmp_path / "model.npz", optimizer=mg.SGD(saved.parameters(), 0.1))
    optimizer = create_optimizer(model.parameters())
    expected = model.state_dict(), optimizer.state_dict()
    with pytest.raises(ValueError, match=message):
        mg.load(path, into=model, optimizer=optimizer)
    assert_equal((model.state_dict(), optimizer.state_dict()), expected)


def test_load_requires_into_and_saved_optimizer(tmp_path):
    mg.save(model := MLP(2, [1]), path := tmp_path / "model.npz")
    optimizer = mg.Adam(model.parameters())
    with pytest.raises(ValueError, match="requires into="):
        mg.load(path, optimizer=optimizer)
    with pytest.raises(ValueError, match="no optimizer state"):
        mg.load(path, into=model, optimizer=optimizer)


@pytest.mark.parametrize("base", [mg.SGD, mg.Adam])
def test_step_calls_overridden_update(base):
    class Clipped(base):
        def update(self, p):
            p.grad = np.clip(p.grad, -1, 1)
            super().update(p)

    actual, expected = ([mg.Value([1.0, 2.0]), mg.Value(3.0)] for _ in range(2))
    optimizers = Clipped(actual, 0.1, weight_decay=0.1), base(expected, 0.1, weight_decay=0.1)
    for scale in (5, 0.5, -3):
        for optimizer, gradient in zip(optimizers, (scale, np.clip(scale, -1, 1))):
            optimizer.zero_grad()
            (sum(p.sum() for p in optimizer.params) * gradient).backward()
            optimizer.step()
    assert_allclose(*(np.hstack([p.data for p in params]) for params in (actual, expected)))


@pytest.mark.parametrize("create_optimizer", OPTIMIZER_FACTORIES)
def test_step_skips_frozen_parameter_with_old_gradient(create_optimizer):
    model = NoisyModel(0, float)
    run_steps(model, optimizer := create_optimizer(model.parameters()), 2)
    frozen, trained = model.parameters()[:2]
    frozen.requires_grad = False
    expected, previous = frozen.data.copy(), trained.data.copy()
    model().mean().backward()
    optimizer.step()
    assert_equal(frozen.data, expected)
    assert (trained.data != previous).all() and model.parameters()[0] is frozen
