"""Checkpoints and state dicts restore the structure of a module tree."""

import copy
import datetime
import enum
import functools
import json
import pickle
import random
from collections import Counter, defaultdict, deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import microgrift as mg
from microgrift import MLP, Layer, Neuron

Color = enum.Enum("Color", "RED BLUE")
Pair = namedtuple("Pair", "first second")


class Container(mg.Module):
    def __init__(self, **attributes):
        self.weight = mg.Parameter([1.0, 2.0])
        for name, attribute in attributes.items():
            setattr(self, name, attribute)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture(params=["file", "state_dict"])
def transfer(request, path):
    def transfer_state(source, target):
        if request.param == "file":
            mg.save(source, path)
            return mg.load(path, into=target)
        target.load_state_dict(pickle.loads(pickle.dumps(source.state_dict().copy())))
        return target

    return transfer_state


def describe_tree(item, visited=None):
    """Return comparable data for the types, keys, bytes and ties in a tree."""
    visited = {} if visited is None else visited
    describe = functools.partial(describe_tree, visited=visited)
    if isinstance(item, mg.Value | mg.Module):
        if id(item) in visited:
            return "tied", visited[id(item)]
        visited[id(item)] = len(visited)
    if isinstance(item, mg.Value):
        return type(item), describe(np.array(item.data, item.dtype))
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tolist()
    if isinstance(item, np.random.Generator):
        return copy.deepcopy(item).random()
    if isinstance(item, mg.Module | SimpleNamespace):
        return type(item), {key: describe(x) for key, x in sorted(vars(item).items())}
    if isinstance(item, dict):
        return type(item), [(type(key), key, describe(x)) for key, x in item.items()]
    if isinstance(item, list | tuple | deque):
        return type(item), getattr(item, "maxlen", None), [describe(x) for x in item]
    return type(item), item


def create_random_state(rng, depth=0):
    def create_items():
        return [create_random_state(rng, depth + 1) for _ in range(rng.randrange(4))]

    keys = [1, "1", 2.5, None, (1, "a"), "a.b", "", datetime.date(2020, 1, 2)]
    factories = [
        lambda: rng.choice([None, True, "text", 10**30, b"\x00", {1, 2}]),
        lambda: rng.choice([int, float, np.float32, np.int16])(rng.uniform(-9, 9)),
        lambda: np.full([2] * rng.randrange(3), rng.random() * 9).astype(rng.choice("fdi?")),
        lambda: mg.Value(np.full(rng.randrange(1, 3), rng.random()), requires_grad=False),
        lambda: np.random.default_rng(rng.randrange(99)),
        lambda: rng.choice([list, tuple, deque, lambda x: deque(x, 5)])(create_items()),
        lambda: dict(zip(rng.sample(keys, 3), create_items())),
    ]
    return rng.choice(factories if depth < 3 else factories[:5])()


def create_random_tree(architecture, rng, parameters, depth=0):
    """`architecture` draws the modules and ties; `rng` draws the weights and state."""

    def create_children():
        count = architecture.randrange(1, 4)
        return [create_random_tree(architecture, rng, parameters, depth + 1) for _ in range(count)]

    kind = architecture.randrange(7 if depth < 3 else 3) if depth else 6
    if kind == 0:
        parameters.append(architecture.choice([mg.Parameter, mg.Value])([rng.random()] * 2))
        return parameters[-1]
    if kind == 1 and parameters:
        return architecture.choice(parameters)
    if kind <= 2:
        activation, dtype = architecture.choice(["relu", "tanh"]), architecture.choice("fd")
        model = MLP(2, [3, 2], activation, seed=rng.randrange(99), dtype=dtype)
        if rng.random() < 0.5:
            model.classes, model.fitted_columns = rng.sample("abc", 2), ("x", "y")
        return model
    if kind == 3:
        return architecture.choice([list, tuple, deque])(create_children())
    if kind == 4:
        return dict(zip([1, "1", (0, 1)], create_children()))
    attributes = {f"child{index}": child for index, child in enumerate(create_children())}
    return (SimpleNamespace if kind == 5 else Container)(
        **attributes, state=[create_random_state(rng)], extra=create_random_state(rng)
    )


@pytest.mark.slow
def test_load_round_trips_random_module_trees(transfer):
    for seed in range(60):
        source, target = (
            create_random_tree(random.Random(seed), random.Random(2 * seed + offset), [])
            for offset in (0, 1)
        )
        expected = describe_tree(source)
        assert describe_tree(transfer(source, target)) == expected, seed


@pytest.mark.parametrize(
    "expected, initial",
    [
        ({1: 0.5}, {}),
        ({"cat": 0, "dog": 1}, {"dog": 0, "eel": 1}),
        ({0: "cat"}, {0: "dog", 1: "eel"}),
        ({"mean": np.ones(2)}, None),
        ([{"epoch": 1, "loss": 0.5}, {"epoch": 2, "loss": 0.25}], []),
        (deque([np.ones(2), np.zeros(2)], 4), deque(maxlen=4)),
        (Counter(a=2), Counter(b=1)),
        (defaultdict(list, a=[1, 0.5]), defaultdict(list)),
        (Pair(np.ones(2), 1), Pair(None, 0)),
        ({Color.BLUE: 1, Color.RED: 2}, dict.fromkeys(Color, 0)),
        (np.array(["a", None], object), None),
    ],
)
def test_load_restores_containers(expected, initial, transfer):
    actual = transfer(Container(state=expected), Container(state=copy.deepcopy(initial))).state
    assert describe_tree(actual) == describe_tree(expected)


@pytest.mark.parametrize(
    "expected",
    [
        pd.Series([1.0, 2.0], ["a", "b"], name="mean"),
        pd.Series(["x", "y"], pd.MultiIndex.from_tuples([(1, "a"), (2, "b")], names=["i", "j"])),
        pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}, index=[5, 3]),
    ],
)
def test_load_restores_pandas_labels(expected, transfer):
    for initial in (None, expected.iloc[::-1]):
        actual = transfer(Container(state=expected), Container(state=initial)).state
        assert actual.equals(expected) and actual.index.names == expected.index.names


@pytest.mark.parametrize("create", [np.random.default_rng, np.random.RandomState, random.Random])
def test_load_restores_random_generators(create, transfer):
    source = Container(rng=create(0))
    source.rng.random()
    assert transfer(source, Container(rng=create(1))).rng.random() == source.rng.random()


def test_load_restores_nested_classifier_labels(transfer):
    X, expected = np.array([[0.0], [1.0], [5.0], [6.0]]), ["low", "low", "high", "high"]
    mg.fit(classifier := MLP(1, [2], seed=0), X, expected, epochs=200)
    loaded = transfer(Container(parts=[classifier]), Container(parts=[MLP(1, [2])]))
    assert loaded.parts[0].classify(X).tolist() == expected
    assert transfer(classifier, MLP(1, [2])).classify(X).tolist() == expected
    assert transfer(MLP(1, [2]), classifier).classes is None


@pytest.mark.parametrize("into", [None, MLP(2, [2, 2])])
def test_load_ties_weights(into, path):
    model = MLP(2, [2, 2], seed=0)
    model.layers[1].weight = model.layers[0].weight
    mg.save(model, path)
    loaded = mg.load(path, into=into)
    assert loaded.layers[1].weight is loaded.layers[0].weight
    assert_array_equal(loaded.predict([1, 2]), model.predict([1, 2]))


def test_load_constructs_edited_built_in_model(path):
    model = MLP(2, [3, 3, 1], seed=0)
    model.layers[1], model.head = Layer(3, 3, "elu"), Neuron(2)
    model.layers[0].bias.requires_grad = False
    mg.save(model, path)
    loaded = mg.load(path)
    assert describe_tree(loaded) == describe_tree(model)
    actual, expected = (
        [(p.label, p.requires_grad) for p in m.parameters()] for m in (loaded, model)
    )
    assert actual == expected


@pytest.mark.parametrize("frozen_index", [0, 1])
def test_load_accepts_frozen_layers(frozen_index, transfer):
    models = [Container(layer=Layer(2, 2, seed=k), gain=mg.Value(float(k))) for k in (0, 1)]
    for parameter in models[frozen_index].parameters():
        parameter.requires_grad = False
    transfer(*models)
    assert describe_tree(models[1]) == describe_tree(models[0])
    assert models[1].gain.requires_grad == models[1].layer.bias.requires_grad == (frozen_index == 0)


@pytest.mark.parametrize(
    "saved, other, message",
    [
        ({"net": MLP(2, [2, 1], "relu")}, {"net": MLP(2, [2, 1])}, "net.layers.0 has activation"),
        ({"net": Neuron(2)}, {"net": Layer(2, 1)}, "saved as a Neuron"),
        ({}, {"mean": np.ones(2)}, "array state in 'mean'"),
        ({}, {"stats": {"mean": np.ones(2)}}, "array state in 'stats'"),
        ({"bias": None}, {"bias": mg.Parameter(0.0)}, r"parameters \['bias'\]"),
        ({"p": [mg.Value(0.0)] * 2}, {"p": [mg.Value(0.0), mg.Value(0.0)]}, "saved tied"),
        ({"p": [mg.Value(0.0), mg.Value(0.0)]}, {"p": [mg.Value(0.0)] * 2}, "saved untied"),
        ({"forward": 1.0}, {}, "method or property"),
    ],
)
def test_load_rejects_mismatch_without_changes(saved, other, message, path):
    source, target = Container(log=[1, 2], **saved), Container(log=[3], **other)
    source.weight, source.classes = [5, 6], ["a", "b"]
    mg.save(source, path)
    expected = describe_tree(target)
    with pytest.raises(ValueError, match=message):
        mg.load(path, into=target)
    assert describe_tree(target) == expected


@pytest.mark.slow
def test_save_skips_figures_and_keeps_estimators(transfer):
    from matplotlib.figure import Figure
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVR

    def create_model():
        figure = Figure()
        axes = figure.subplots(2)
        return Container(figure=figure, axes=axes, lines=axes[0].plot([1]), callbacks=[print])

    assert list(create_model().state_dict()) == ["weight"]
    X = np.random.default_rng(0).normal(size=(9, 2))
    source, target = create_model(), create_model()
    source.scaler, target.scaler = StandardScaler().fit(X), StandardScaler()
    source.svr = make_pipeline(StandardScaler(), SVR()).fit(X, X[:, 0])
    target.svr = make_pipeline(StandardScaler(), SVR()).fit(X[:4], X[:4, 1])
    expected_figure = target.figure
    transfer(source, target)
    assert target.figure is expected_figure and target.callbacks == [print]
    assert_array_equal(target.scaler.transform(X), source.scaler.transform(X))
    assert_array_equal(target.svr.predict(X), source.svr.predict(X))


def test_load_restores_hidden_state_and_cached_property(transfer):
    class Recurrent(Container):
        @functools.cached_property
        def table(self):
            return np.arange(3)

        def forward(self, x):
            self.hidden = (self.weight * self.hidden + x + self.table[1]).tanh()
            return self.hidden

    source, target = (Recurrent(hidden=mg.Value([0.0, 0.0])) for _ in range(2))
    source(-0.5)
    assert_array_equal(transfer(source, target)(-1.0).data, source(-1.0).data)


def test_load_state_dict_applies_edit_to_aliased_array():
    model = Container(first=(shared := np.zeros(2)), second=shared)
    model.load_state_dict(model.state_dict())
    assert model.first is model.second
    model.load_state_dict(model.state_dict() | {"second": np.ones(2)})
    assert (model.first.tolist(), model.second.tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize(
    "edit, message",
    [
        ({"class": "os.system"}, "into="),
        ({"arguments": {"nin": 10**12, "activation": "relu"}}, "declares"),
    ],
)
def test_load_rejects_unknown_class_and_false_size(edit, message, path):
    mg.save(Neuron(2), path)
    arrays = dict(np.load(path))
    manifest = json.loads(arrays["__manifest__"].tobytes())
    manifest["structure"]["tree"] |= edit
    arrays["__manifest__"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=message):
        mg.load(path)


def test_save_and_load_expand_home_directory(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    mg.save(Neuron(2), "~/model.npz")
    assert (tmp_path / "model.npz").exists() and mg.load("~/model.npz").nin == 2
