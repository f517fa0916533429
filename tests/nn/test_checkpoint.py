import io
import json
import os
import subprocess
import sys
import zipfile
from collections import deque
from dataclasses import make_dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import MLP, Layer, Neuron
from microgrift.nn import checkpoint


def describe_model(model):
    return repr(model), {k: (v.dtype, v.tobytes()) for k, v in model.state_dict().items()}


@pytest.fixture
def path(tmp_path):
    mg.save(MLP(2, [2, 1], seed=0), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def replace_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    if isinstance(content, np.ndarray):
        np.save(stream := io.BytesIO(), content)
        content = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in (members | {name: content}).items():
            archive.writestr(member, data)


@pytest.mark.parametrize(
    "model",
    [Neuron(3, "relu"), Layer(3, 2, "elu"), MLP(3, [4, 2], "relu", "softmax", dtype=np.float32)],
)
def test_load_round_trips_bit_exactly(model, tmp_path):
    mg.save(model, tmp_path / "model")
    assert describe_model(mg.load(tmp_path / "model")) == describe_model(model)
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_load_opens_version_1_fixture():
    model = mg.load(Path(__file__).parent / "version1.npz")
    assert repr(model) == "MLP(2, [2, 1], 'relu', output='sigmoid')"
    assert_allclose(model.predict([1, 2]), 1 / (1 + np.exp(-(0.5 * 5.25 - 1 * 0 - 2))))


def test_load_requires_into_for_custom_activation(path):
    model = MLP(2, [2, 1], np.sin)
    mg.save(model, path)
    with pytest.raises(ValueError, match="into="):
        mg.load(path)
    assert describe_model(mg.load(path, into=MLP(2, [2, 1], np.sin))) == describe_model(model)


@pytest.mark.parametrize(
    "other", [MLP(2, [3, 1]), MLP(2, [2, 2]), MLP(2, [2, 1], "relu"), Layer(2, 2)]
)
def test_load_leaves_mismatched_model_unchanged(path, other):
    expected = describe_model(other)
    with pytest.raises(ValueError, match="shape|activations"):
        mg.load(path, into=other)
    assert describe_model(other) == expected


def test_save_preserves_existing_file_on_failure(path, monkeypatch):
    expected = path.read_bytes()

    def raise_disk_full(_):
        raise OSError("no space left")

    monkeypatch.setattr(checkpoint.os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        mg.save(MLP(2, [9, 1]), path)
    assert path.read_bytes() == expected and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("stride", [97, pytest.param(1, marks=pytest.mark.slow)])
def test_load_detects_corruption_or_returns_same_weights(path, stride):
    original, expected = path.read_bytes(), describe_model(mg.load(path))
    bit_flips = [
        original[:i] + bytes([original[i] ^ 0x11]) + original[i + 1 :]
        for i in range(0, len(original), stride)
    ]
    for corrupted in bit_flips + [original[:i] for i in range(0, len(original), 7 * stride)]:
        path.write_bytes(corrupted)
        try:
            assert describe_model(mg.load(path)) == expected
        except ValueError as error:
            assert "cannot load" in str(error)


def test_load_rejects_newer_version(path):
    manifest = json.dumps({"format": "microgrift", "version": 4}).encode()
    replace_member(path, "__manifest__.npy", np.frombuffer(manifest, np.uint8))
    with pytest.raises(ValueError, match="version 4.*upgrade"):
        mg.load(path)


def test_load_rejects_pickles_and_false_sizes(path, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    for content in (np.array([{}]), header.getvalue()):
        replace_member(path, "layers.0.bias.npy", content)
        with pytest.raises(ValueError, match="layers.0.bias declares"):
            mg.load(path)
    monkeypatch.setattr(checkpoint, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        mg.load(path)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda layer: deque([layer]),
        lambda layer: SimpleNamespace(layer=layer),
        make_dataclass("Parts", ["layer"], slots=True),
        type("Plain", (), {"__init__": lambda self, layer: setattr(self, "_layer", layer)}),
    ],
)
def test_save_includes_layers_in_any_container(wrap, tmp_path):
    saved, loaded, layers = mg.Module(), mg.Module(), [mg.Layer(2, 2, seed=k) for k in (0, 1)]
    saved.parts, loaded.parts = map(wrap, layers)
    mg.save(saved, tmp_path / "model.npz")
    mg.load(tmp_path / "model.npz", into=loaded)
    assert np.array_equal(layers[1].weight.data, layers[0].weight.data)


def test_save_includes_plain_values(tmp_path):
    class DefaultParameters(mg.Module):
        def __init__(self, start):
            self.w, self.b = [mg.Value(start), mg.Value(2 * start)], mg.Value(-start)

    class CustomParameters(DefaultParameters):
        def parameters(self):
            return [self.b, *self.w]

    class Parent(mg.Module):
        def __init__(self, start):
            self.children = {1: CustomParameters(start), "1": CustomParameters(2 * start)}

    for module_class, expected in [
        (CustomParameters, [-5, 5, 10]),
        (DefaultParameters, [5, 10, -5]),
        (Parent, [5, 10, -5, 10, 20, -10]),
    ]:
        mg.save(module_class(5), tmp_path / "model.npz")
        loaded = mg.load(tmp_path / "model.npz", into=module_class(0))
        assert [p.data for p in loaded.parameters()] == expected
    with pytest.raises(ValueError, match="no parameters or state to save"):
        mg.save(mg.Module(), tmp_path / "model.npz")


class Stateful(mg.Module):
    """A module with many kinds of state. version2.npz depends on its attribute names."""

    def __init__(self, data=(0.0, 1.0)):
        self.layer, self.gain = Layer(2, 2, seed=len(data)), mg.Value(float(len(data)))
        self.mean, self.spread = np.full(2, np.mean(data)), np.std(data)
        self.offsets, self.top = list(data[:2]), {"value": int(max(data))}
        self.pair = (np.array(data[:2]), data[0])
        self.series, self.letters = pd.Series(data[-2:]), np.array(list("ab" * len(data)))
        self.running, self.first, self.calls = mg.Value(np.zeros(2), requires_grad=False), None, 0

    def forward(self, x):
        h = self.layer((x - self.mean) / self.spread + self.offsets - np.asarray(self.series))
        if self.training:
            self.running = 0.5 * self.running + 0.5 * h.mean(0, keepdims=True).detach()
            self.first, self.latest, self.calls = h[0].detach(), h.data.max(), self.calls + 1
        return (
            (h - self.running + self.first.exp() + self.latest + sum(self.pair))
            * self.gain
            * self.top["value"]
            / self.calls
        )


def create_stateful_model():
    model = Stateful([3.0, -1.0, 7.0])
    model(np.array([[1.0, 2.0], [5.0, 0.0]]))
    model.classes = ["no", "yes"]
    return model


def test_load_restores_state_from_versions_2_and_3(path):
    mg.save(model := create_stateful_model(), path)
    for file in (path, Path(__file__).parent / "version2.npz"):
        loaded = mg.load(file, into=Stateful())
        assert_allclose(loaded.predict(np.eye(2)), model.predict(np.eye(2)), 1e-12)
        assert (loaded.classes, len(loaded.letters), loaded.calls) == (["no", "yes"], 6, 1)


def test_load_restores_added_attributes(path):
    model = mg.MLP(2, [4, 1])
    model.mean = np.array([1.0, 2.0])
    mg.save(model, path)
    assert mg.load(path).mean.tolist() == [1, 2]

    class LoggingModule(mg.Module):
        temperature = 1.0

        def __init__(self):
            self.w, self.log = mg.Parameter(1), []

    (model := LoggingModule()).temperature = 0.5
    model.log += [(epoch, 1 / 2**epoch) for epoch in range(12)]
    mg.save(model, path)
    loaded = mg.load(path, into=LoggingModule())
    assert loaded.temperature == 0.5 and np.array_equal(loaded.log, model.log)


def test_load_state_dict_rejects_extra_parameters():
    class Chain(mg.Module):
        def __init__(self, n):
            self.weights = [mg.Parameter([1, 2]) for _ in range(n)]

    with pytest.raises(ValueError, match=r"weights\.2"):
        Chain(2).load_state_dict(Chain(3).state_dict())


def test_load_rejects_renamed_state(path):
    class NamedBuffer(mg.Module):
        def __init__(self, name):
            self.w = mg.Parameter(len(name))
            setattr(self, name, np.ones(2))

    mg.save(NamedBuffer("mu"), path)
    with pytest.raises(ValueError, match="array state in 'mean'"):
        mg.load(path, into=(model := NamedBuffer("mean")))
    assert model.w.data == 4 and not hasattr(model, "mu")


def test_load_opens_version_1_fixture_into_custom_module():
    class CustomParameters(mg.Module):
        def __init__(self):
            self.layer, self.gain, self.unsaved = Layer(1, 1), mg.Value(0.0), mg.Value(9.0)
            self.mean = np.ones(2)

        def parameters(self):
            return [*self.layer.parameters(), self.gain]

    model = mg.load(Path(__file__).parent / "version1-module.npz", into=CustomParameters())
    assert [x.tolist() for x in model.state_dict().values()] == [[[2]], [3], 4, 9, [1, 1]]


@pytest.mark.slow
def test_save_removes_temporary_file_of_killed_save(path):
    code = """import os, sys, microgrift as mg
os.fsync = lambda _: os._exit(1)
mg.save(mg.Neuron(1), sys.argv[1])"""
    subprocess.run([sys.executable, "-c", code, path])
    assert len(os.listdir(path.parent)) == 2 and isinstance(mg.load(path), MLP)
    mg.save(Neuron(1), path)
    assert os.listdir(path.parent) == [path.name]
