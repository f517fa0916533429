"""`fit`: its arguments, its agreement with a manual loop, and its environment."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import MLP, Layer, Neuron, fit
from tests.helpers.dependencies import import_optional
from tests.helpers.training import (
    XOR,
    create_linear_data,
    flatten_parameters,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_fit_with_optimizer_matches_manual_loop():
    model, reference_model = MLP(2, [4, 1], seed=0), MLP(2, [4, 1], seed=0)
    history = fit(model, *XOR, optimizer=mg.SGD(model.parameters(), 0.1), epochs=20, validation=XOR)
    optimizer, losses = mg.SGD(reference_model.parameters(), 0.1), []
    for _ in range(20):
        optimizer.zero_grad()
        loss = mg.mse(reference_model(XOR[0]), XOR[1])
        loss.backward()
        optimizer.step()
        losses.append(loss.data)
    assert_allclose(flatten_parameters(model), flatten_parameters(reference_model))
    assert_allclose(history.loss, losses)
    assert_allclose(history.validation_loss[:-1], losses[1:])


def test_fit_depends_on_seed_but_not_on_container():
    X, y = np.arange(20).reshape(10, 2) % 7, np.arange(10) % 3

    def train_model(X, y, seed=0):
        model = MLP(2, [3, 1], seed=0)
        fit(model, X, y, epochs=3, batch_size=4, seed=seed)
        return flatten_parameters(model)

    expected = train_model(X.astype(float), y.astype(float))
    datasets = [
        (X.tolist(), y.tolist()),
        (X, y[:, None]),
        (pd.DataFrame(X), pd.Series(y)),
        (pd.DataFrame(X).convert_dtypes(), pd.DataFrame(y)),
    ]
    for dataset in datasets:
        assert_array_equal(train_model(*dataset), expected)
    assert not np.array_equal(train_model(X, y, seed=1), expected)


def test_fit_calls_custom_activation_at_every_step():
    calls = []

    def record_call(x):
        calls.append(x.shape)
        return x.tanh()

    fit(MLP(2, [4, 1], record_call), *XOR, epochs=5)
    assert len(calls) >= 5


@pytest.mark.parametrize("is_terminal", [False, True])
def test_fit_shows_progress_bar_only_on_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    fit(MLP(2, [1]), *XOR, epochs=2)
    assert bool(stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    "model, X, y, options, message",
    [
        (MLP(1, [1]), [1, 2, np.nan], [1, 2, 3], {}, "X.*nan in row 2"),
        (MLP(1, [1]), [1, 2], pd.Series([1, None], dtype="Int64"), {}, "y.*in row 1"),
        (MLP(1, [1]), pd.DataFrame({"a": [1, None]}, [9, 7]), [1, 2], {}, "row 7, column a"),
        (MLP(2, [1]), pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [1, 2], {}, r"\['b'\]"),
        (MLP(2, [1]), XOR[0], [0, 0, 1, 0], {"loss": mg.cross_entropy}, "a single output"),
        (MLP(1, [1]), [1, 2, 3], [1, 2], {}, "3 rows.* 2"),
        (MLP(1, [1]), pd.Series([1, 2]), pd.Series([4, 3], [1, 0]), {}, r"y.loc\[X.index\]"),
        (MLP(1, [1]), [], [], {}, "a row for each sample"),
        (MLP(1, [2]), [1, 2, 3], ["a", "b", "c"], {}, "3 classes.* 2 outputs"),
        (MLP(1, [2]), [1, 2, 3], ["a", None, "c"], {}, "missing value in row 1"),
        (MLP(1, [2]), [1, 2], ["a", "b"], {"validation": ([1], ["c"])}, "'c' is not one of"),
        (MLP(1, [3]), [1, 2, 3], [0, 1, 2], {}, "loss=cross_entropy"),
        (
            MLP(1, [1]),
            pd.Series([1, 2, 3], [0, 1, 3]),
            pd.Series([1, 2, 3], [0, 2, 3]),
            {},
            "row labels",
        ),
        (MLP(1, [1]), pd.Series([1, 2]), pd.Series([1, 2], [0, 2]), {}, "row labels"),
        (
            MLP(1, [4, 1], dtype=np.float32),
            1.7e9 + np.arange(600),
            np.arange(600),
            {},
            "use float64",
        ),
        (MLP(2, [1]), *XOR, {"validation": ([[1, 2, 3]], [1])}, "takes 2 inputs"),
        (MLP(2, [1]), *XOR, {"epochs": 0}, "epochs"),
        (MLP(1, [2]), [1, 2, 3], [0, 1, 2], {"loss": mg.cross_entropy, "batch_size": 1}, "got 2"),
        (MLP(2, [2], output="softmax"), *XOR, {"loss": mg.cross_entropy}, "takes logits"),
        (
            MLP(2, [1]),
            *XOR,
            {"optimizer": mg.SGD(MLP(2, [1]).parameters(), 0.1)},
            "which would never train",
        ),
    ],
)
def test_fit_rejects_invalid_arguments_without_changing_weights(model, X, y, options, message):
    before = flatten_parameters(model)
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        fit(model, X, y, **options)
    assert_array_equal(flatten_parameters(model), before)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_fit_reports_summed_loss_equally_for_training_and_validation(batch_size):
    x, neuron = np.linspace(0, 1, 2000), Neuron(1, "linear", seed=0)
    history = fit(
        neuron,
        x,
        x + 5,
        loss=lambda p, t: ((p - t) ** 2).sum(),
        optimizer=mg.SGD(neuron.parameters(), lr=0),
        epochs=1,
        batch_size=batch_size,
        validation=(x, x + 5),
    )
    expected = np.mean((neuron.predict(x) - x - 5) ** 2) * (batch_size or len(x))
    assert_allclose([*history.loss, *history.validation_loss], expected)


def test_fit_compiles_builtin_model(monkeypatch):
    calls, backward = [], mg.Value.backward
    monkeypatch.setattr(mg.Value, "backward", lambda self: calls.append(1) or backward(self))
    fit(MLP(2, [4, 1], seed=0), *XOR, epochs=100)
    assert len(calls) < 20


class RunningMaximum(mg.Module):
    def __init__(self):
        self.layer, self.maximum = Layer(2, 1, "linear", seed=0), np.zeros(2)

    def forward(self, x):
        if self.training:
            self.maximum = np.maximum(self.maximum, np.abs(x).max(axis=0))
        return self.layer(x)


def test_fit_uses_training_mode_only_for_training_rows():
    (X, y), model = create_linear_data(), RunningMaximum().eval()
    fit(model, X, y, validation=(100 * X, y), epochs=5)
    model.predict(1000 * X)
    assert_allclose(model.maximum, np.abs(X).max(axis=0))
    assert not model.training and not model.layer.training


def test_fit_accepts_custom_optimizer():
    class GradientDescent(mg.Optimizer):
        def update(self, p):
            p.data -= self.lr * p.grad

    expected_model, actual_model = MLP(2, [4, 1], seed=0), MLP(2, [4, 1], seed=0)
    fit(expected_model, *XOR, optimizer=mg.SGD(expected_model.parameters(), 0.1), epochs=20)
    fit(actual_model, *XOR, optimizer=GradientDescent(actual_model.parameters(), 0.1), epochs=20)
    assert_allclose(flatten_parameters(actual_model), flatten_parameters(expected_model))


@pytest.mark.slow
@pytest.mark.parametrize("progress", [False, True])
def test_fit_starts_no_thread_or_multiprocessing_context(progress):
    code = f"""import multiprocessing, sys, threading, microgrift as mg
sys.stderr.isatty = lambda: True
mg.fit(mg.Neuron(1), [0, 1], [0, 1], epochs=2, progress={progress})
multiprocessing.set_start_method("spawn")
assert threading.active_count() == 1"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.slow
def test_fit_shows_progress_bar_without_warning_in_notebook():
    nbformat = import_optional("nbformat").v4
    cell = nbformat.new_code_cell("import microgrift as mg; mg.fit(mg.Neuron(1), [0, 1], [0, 1]);")
    import_optional("nbclient").NotebookClient(nbformat.new_notebook(cells=[cell])).execute()
    assert {output.name for output in cell.outputs} == {"stdout"} and "epoch/s" in str(cell.outputs)


def train_xor_model(seed):
    fit(model := MLP(2, [4, 1], seed=seed), *XOR, epochs=50)
    return model


@pytest.mark.slow
def test_fit_is_reproducible_on_dask_workers():
    options = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": None}
    with import_optional("dask.distributed").Client(host="127.0.0.1", **options) as client:
        models = client.gather(client.map(train_xor_model, range(4)))
    for seed, model in enumerate(models):
        assert_allclose(flatten_parameters(model), flatten_parameters(train_xor_model(seed)))


def test_fit_accepts_loss_with_weight_per_row():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(3000, 2)), rng.random(3000)
    line = Neuron(2, "linear", seed=0)
    fit(line, X, X @ [1, 2], loss=lambda p, t: (weights * (p - t) ** 2).mean(), epochs=300)
    assert_allclose(line.weight.data, [1, 2], 1e-3)


def test_fit_follows_model_edited_by_custom_optimizer():
    class EditingSGD(mg.SGD):
        def step(self):
            super().step()
            model.layers[0].activation = "relu"

    histories = []
    for loss in (mg.mse, lambda p, t: mg.mse(p, t)):  # the second is never compiled
        model = MLP(2, [4, 1], seed=0)
        optimizer = EditingSGD(model.parameters(), 0.1)
        histories.append(fit(model, *XOR, loss=loss, optimizer=optimizer, epochs=20))
    actual, expected = histories
    assert_allclose(actual.loss, expected.loss)
