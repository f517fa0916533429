"""`fit(backend="llvm")` runs machine code, and behaves as it does with the NumPy backend."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import MLP, Layer, fit
from tests.helpers.dependencies import import_optional

X = np.random.default_rng(0).normal(size=(12, 2))
Y = np.sin(X[:, 0]) * X[:, 1]


@pytest.fixture
def llvmlite():
    return import_optional("llvmlite")


requires_llvmlite = pytest.mark.usefixtures("llvmlite")


class ResidualModel(mg.Module):
    def __init__(self):
        self.hidden, self.output = Layer(2, 2, "tanh", seed=0), Layer(2, 1, "linear", seed=1)
        self.scale = 1.0

    def forward(self, x):
        return self.output(x + self.scale * self.hidden(x))


class SignDescent(mg.Optimizer):
    def update(self, p):
        p.data -= self.lr * np.sign(p.grad)


def create_mlp():
    return MLP(2, [4, 1], seed=0)


def create_sequential():
    return mg.Sequential(
        Layer(2, 4, "tanh", seed=0), mg.LayerNorm(4), Layer(4, 1, "linear", seed=1)
    )


def compute_quartic_loss(prediction, target):
    return ((prediction.reshape(-1) - target) ** 4).mean()


def assert_equal_weights(model, expected, rtol=0):
    for name, actual in model.state_dict().items():
        assert_allclose(actual, expected[name], rtol, err_msg=name)


def assert_backends_agree(train):
    """Compare the model and the `History` that `train(backend)` returns for each backend."""
    (model, actual), (expected_model, expected) = train("llvm"), train("numpy")
    assert_allclose(actual.loss, expected.loss, 1e-7)
    assert_allclose(actual.validation_loss, expected.validation_loss, 1e-7)
    assert_equal_weights(model, expected_model.state_dict(), 1e-6)


@requires_llvmlite
@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "create_optimizer",
    [partial(mg.SGD, lr=0.05, momentum=0.9), mg.AdamW, SignDescent, lambda params: None],
    ids=["SGD", "AdamW", "custom", "default"],
)
@pytest.mark.parametrize(
    ("create_model", "loss"),
    [(create_mlp, None), (create_sequential, None), (ResidualModel, compute_quartic_loss)],
)
def test_fit_llvm_matches_numpy(create_model, loss, create_optimizer):
    def train(backend):
        model = create_model()
        options = {"loss": loss, "epochs": 6, "batch_size": 8, "validation": (X, Y), "seed": 0}
        optimizer = create_optimizer(model.parameters())
        return model, fit(model, X, Y, optimizer=optimizer, backend=backend, **options)

    assert_backends_agree(train)


@requires_llvmlite
@pytest.mark.parametrize("optimizer_class", [mg.SGD, mg.Adam, mg.AdamW])
def test_fit_llvm_runs_no_python_step_or_backward(optimizer_class, monkeypatch):
    model, calls = create_mlp(), []
    monkeypatch.setattr(mg.Value, "backward", lambda self: calls.append("backward"))
    monkeypatch.setattr(optimizer_class, "step", lambda self: calls.append("step"))
    optimizer = optimizer_class(model.parameters(), lr=0.01)
    history = fit(model, X, Y, optimizer=optimizer, epochs=3, backend="llvm")
    assert calls == []
    assert history.loss[-1] < history.loss[0]


@requires_llvmlite
@pytest.mark.slow
def test_fit_llvm_follows_callback_edits_and_exposes_gradients():
    gradients = {"llvm": [], "numpy": []}

    def train(backend):
        model = ResidualModel()
        optimizer = mg.Adam(model.parameters(), lr=0.05)

        def edit_training(history):
            gradients[backend].append(model.output.weight.grad.copy())
            optimizer.lr *= 0.5
            if len(history.loss) == 2:
                model.scale, model.hidden.bias.requires_grad = 0.5, False
                model.output.weight.data = model.output.weight.data * 0.5
            return len(history.loss) == 5

        options = {"optimizer": optimizer, "callback": edit_training, "backend": backend}
        return model, fit(model, X, Y, **options)

    assert_backends_agree(train)
    assert_allclose(gradients["llvm"], gradients["numpy"])


@requires_llvmlite
@pytest.mark.parametrize("has_external_parameter", [False, True])
def test_fit_llvm_restores_best_weights_after_divergence(has_external_parameter):
    def train_until_divergence(backend):
        model, offset = create_mlp(), mg.Value(0.0)
        optimizer = mg.SGD(model.parameters() + [offset] * has_external_parameter, 5.0, 0.5)
        options = {"loss": lambda p, t: mg.mse(p + offset, t), "backend": backend}
        with pytest.raises(FloatingPointError, match="diverged at step") as error:
            fit(model, X, Y, optimizer=optimizer, **options)
        assert optimizer.state == {}
        return model, offset.data, str(error.value)

    model, actual_offset, actual_message = train_until_divergence("llvm")
    expected_model, expected_offset, expected_message = train_until_divergence("numpy")
    assert actual_message == expected_message
    assert_allclose(actual_offset, expected_offset)
    assert_equal_weights(model, expected_model.state_dict(), 1e-9)


@requires_llvmlite
def test_fit_llvm_rejects_stale_optimizer_before_any_update():
    model = create_mlp()
    optimizer = mg.Adam(model.parameters())
    model.layers[1] = Layer(4, 1)
    expected = model.state_dict()
    with pytest.raises(ValueError, match="layers.1.weight.*would never train"):
        fit(model, X, Y, optimizer=optimizer, backend="llvm")
    assert_equal_weights(model, expected)


@requires_llvmlite
@pytest.mark.slow
def test_fit_llvm_rejects_layer_replacement_in_callback():
    model = create_mlp()

    def replace_layer(history):
        model.layers[1] = Layer(4, 1)

    optimizer = mg.Adam(model.parameters())
    with pytest.raises(ValueError, match="layers.1.weight.*would never train"):
        fit(model, X, Y, optimizer=optimizer, callback=replace_layer, backend="llvm")


@requires_llvmlite
def test_fit_llvm_raises_for_model_that_cannot_be_compiled():
    model = mg.Sequential(Layer(2, 4), mg.Dropout(0.5), Layer(4, 1))
    with pytest.raises(ValueError, match="cannot compile.*Dropout"):
        fit(model, X, Y, epochs=2, backend="llvm")


@requires_llvmlite
def test_fit_llvm_warns_once_if_it_runs_eagerly():
    calls = []

    def compute_logged_loss(prediction, target):
        calls.append(1)
        return mg.mse(prediction, target)

    with pytest.warns(UserWarning, match="generated no machine code") as warnings:
        fit(create_mlp(), X, Y, loss=compute_logged_loss, epochs=3, backend="llvm")
    assert len(warnings) == 1


def test_fit_rejects_unknown_backend_before_changing_model():
    model = create_mlp()
    expected = model.layers[0].weight.data.copy()
    with pytest.raises(ValueError, match="backend='cuda'"):
        fit(model, 1000 * X, Y, backend="cuda")
    assert_array_equal(model.layers[0].weight.data, expected)
