import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import MLP, Layer, Neuron, Value
from microgrift.engine import sort_topologically
from microgrift.nn.activations import ACTIVATIONS

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def train_with_sgd(model, X, y, step_count):
    optimizer = mg.SGD(model.parameters(), lr=0.1)
    for _ in range(step_count):
        optimizer.zero_grad()
        mg.mse(model(X), y).backward()
        optimizer.step()
    return model


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 100), marks=pytest.mark.slow)])
def test_mlp_learns_xor_with_sgd(seeds):
    X, y = (np.array(item, float) for item in XOR)
    for seed in seeds:
        assert_allclose(
            train_with_sgd(MLP(2, [4, 1], seed=seed), X, y, 1000).predict(X), y, atol=0.1
        )


def test_neuron_converges_to_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    y = 3 * x + 2 + rng.normal(size=50)
    neuron = train_with_sgd(Neuron(1, "linear"), x, y, 300)
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(50)]), y)[0]
    assert_allclose([neuron.w[0].data, neuron.b.data], expected, atol=1e-6)


@pytest.mark.parametrize(
    "method_name", ["parameters", pytest.param("scalar_parameters", marks=pytest.mark.slow)]
)
def test_mlp_trains_with_micrograd_loop(method_name):
    model = MLP(2, [4, 1], seed=0)
    for _ in range(300):
        loss = sum((p - y) ** 2 for p, y in zip([model(x) for x in XOR[0]], XOR[1]))
        model.zero_grad()
        loss.backward()
        for p in getattr(model, method_name)():
            p.data -= 0.05 * p.grad
    assert loss.data < 1e-3
    with pytest.raises(TypeError, match=r"p\.data"):
        for p in getattr(model, method_name)():
            p -= 0.1 * p.grad


@pytest.mark.parametrize(
    "activation", [*ACTIVATIONS, np.sin, lambda v: v - v.mean(-1, keepdims=True)]
)
@pytest.mark.parametrize("x", [[0.3, -1], [[0.3, -1], [2, 0.5]]])
def test_unrolled_matches_forward_gradients(activation, x):
    results = []
    for method_name in ("forward", "unrolled"):
        model, sample = MLP(2, [3, 2], activation, activation, seed=0), Value(x)
        out = getattr(model, method_name)(sample)
        (out * [1, 3]).sum().backward()
        results.append([out.data, sample.grad, *(p.grad for p in model.parameters())])
    for expected, actual in zip(*results):
        assert_allclose(actual, expected, atol=1e-14)


def test_neuron_records_scalar_ops_for_sample_and_matmul_for_batch():
    def list_op_names(x):
        return [node.op.name for node in sort_topologically([Neuron(2)(x)]) if node.op]

    assert list_op_names([1, 2]) == ["*", "*", "+", "+", "tanh"]
    assert list_op_names([[1, 2], [3, 4]]) == ["@", "+", "tanh"]


def test_neuron_views_share_data_and_gradients_with_layer():
    layer = Layer(2, 3, "linear")
    neuron, weight = layer.neurons[1], layer.weight
    neuron.w, neuron.b = [1, 2], 3
    neuron.w[0] = 4
    neuron.w[1].data += 1
    assert_array_equal([*layer.weight.data[1], layer.bias.data[1]], [4, 3, 3])
    (neuron([1, 1]) + neuron([[1, 0]])[0] + layer([0, 5])[1]).backward()
    assert_array_equal(layer.weight.grad, [[0, 0], [2, 6], [0, 0]])
    assert [w.grad for w in neuron.w + [neuron.b]] == [2, 6, 3]
    neuron.w[0].grad = 0
    assert layer.weight.grad[1, 0] == 0
    layer.weight = np.ones((3, 2))
    assert layer.weight is weight and neuron.w[0].data == 1
    with pytest.raises(TypeError, match=r"\.data"):
        neuron.b = neuron.b - 1


@pytest.mark.parametrize(
    "create_model",
    [lambda n: Neuron(n, seed=0), lambda n: Layer(n, 1, seed=0), lambda n: MLP(n, [3, 1], seed=0)],
)
def test_forward_accepts_lists_arrays_and_dataframes(create_model):
    model, X = create_model(2), np.array([[1.0, 2.0], [0.0, 3.0]])
    expected = model.predict(X)
    assert expected.shape == (2,)
    frame = pd.DataFrame({"a": [True, False], "b": [2, 3]})
    for batch in (X.tolist(), X.astype(int), frame, Value(X), [[Value(1), 2], [0, 3]]):
        assert_allclose(model(batch).data, expected)
    for sample in ([1, 2], (Value(1), 2), pd.Series([1, 2]), Value([1, 2]), X[0]):
        assert model(sample).shape == ()
        with mg.no_grad():
            assert_allclose([model(sample).data, model.predict(sample)], expected[0])
    assert [create_model(1)(x).shape for x in (2.0, [2], [1, 2], [[1], [2]], Value(2))] == [
        (),
        (),
        (2,),
        (2,),
        (),
    ]


def test_mlp_preserves_float32():
    model = train_with_sgd(MLP(2, [4, 1], dtype=np.float32), *XOR, step_count=2)
    assert {a.dtype.name for p in model.parameters() for a in (p.data, p.grad)} == {"float32"}
    assert model.predict(XOR[0]).dtype == np.float32


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda: Neuron(2)([1, 2, 3]), "takes 2 inputs, but this sample has 3"),
        (lambda: Layer(3, 4)(np.ones((5, 2))), r"takes 3 inputs, .* \(5, 2\)"),
        (lambda: MLP(2, [1]).unrolled([1]), "takes 2 inputs, but this sample has 1"),
        (lambda: MLP(2, [1], "tahn"), "unknown activation 'tahn'"),
        (lambda: MLP(2, 4), "list of layer sizes"),
        (lambda: Layer(0, 4), "nin must be a positive integer, got nin=0"),
        (lambda: MLP(2, [4, 1], output="softmax"), "always 1"),
    ],
)
def test_network_rejects_invalid_arguments(f, message):
    with pytest.raises(ValueError, match=message):
        f()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_mlp_copy_trains_independently(clone):
    model = MLP(2, [4, 1], seed=0)
    model.unrolled([1, 1]).backward()
    original_output, trained_copy = (
        model.predict(XOR[0]),
        train_with_sgd(clone(model), *XOR, step_count=1000),
    )
    assert_allclose(trained_copy.unrolled(XOR[0]).data, XOR[1], atol=0.01)
    assert_array_equal(model.predict(XOR[0]), original_output)


@pytest.mark.slow
def test_mlp_trains_in_joblib_workers():
    jobs = (joblib.delayed(train_with_sgd)(MLP(2, [4, 1], seed=seed), *XOR, 5) for seed in range(2))
    for seed, model in enumerate(joblib.Parallel(2)(jobs)):
        assert_array_equal(
            model.predict(XOR[0]),
            train_with_sgd(MLP(2, [4, 1], seed=seed), *XOR, 5).predict(XOR[0]),
        )


@pytest.mark.parametrize("model", [Layer(3, 2), Layer(3, 1), MLP(3, [4, 1], np.sin), Neuron(3)])
def test_forward_accepts_multiple_batch_axes(model):
    x = np.random.default_rng(0).normal(size=(2, 5, 3))
    assert_allclose(model(x).data, [model(rows).data for rows in x])
    assert mg.gradcheck(model, x)


def test_neuron_updates_in_place_under_no_grad():
    for neuron in (Neuron(1), Layer(1, 2).neurons[1]):
        neuron.w, neuron.b = [1], 2
        with mg.no_grad():
            neuron.w[0] += 1
            neuron.b *= 2
        assert (neuron.w[0].data, neuron.b.data) == (2, 4)


class DoubledByForward(Layer):
    def forward(self, x):
        return 2 * super().forward(x)


class DoubledByCall(Layer):
    def __call__(self, x):
        return 2 * super().__call__(x)


class Doubler(mg.Module):
    def forward(self, x):
        return 2 * x


def create_patched_layer(*args):
    layer = Layer(*args)
    layer.forward = lambda x: 2 * Layer.forward(layer, x)
    return layer


def compute_mlp_with_doubling(layers, x, doubled_index):
    """Compute a tanh network with one output in NumPy, doubling one layer's activations."""
    for index, layer in enumerate(layers):
        x = np.tanh(x @ layer.weight.data.T + layer.bias.data) * (1 + (index == doubled_index))
    return x[..., 0]


@pytest.mark.parametrize("shape", [(2,), (1, 2), (4, 2), (3, 4, 2)])
@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("create_layer", [DoubledByForward, DoubledByCall, create_patched_layer])
def test_mlp_calls_custom_layer(create_layer, index, shape):
    model = MLP(2, [3, 1, 1], output="tanh", seed=0)
    model.layers[index] = create_layer(model.layers[index].nin, model.layers[index].nout)
    x = np.random.default_rng(0).normal(size=shape)
    expected = compute_mlp_with_doubling(model.layers, x, index)
    assert_allclose(model(x).data, expected, strict=True)
    assert_allclose(model.predict(x.tolist()), expected, strict=True)
    with pytest.raises(TypeError, match=r"custom forward.*call model\(x\)"):
        model.unrolled(x)


@pytest.mark.parametrize("shape", [(2,), (1, 2), (4, 2), (3, 4, 2)])
@pytest.mark.parametrize("index", range(4))
def test_mlp_calls_inserted_module(index, shape):
    model = MLP(2, [3, 1, 1], output="tanh", seed=0)
    x = np.random.default_rng(0).normal(size=shape)
    expected = compute_mlp_with_doubling(model.layers, x if index else 2 * x, index - 1)
    model.layers.insert(index, Doubler())
    assert_allclose(model(x.tolist()).data, expected, strict=True)
    assert "Doubler" in repr(model)
    with pytest.raises(TypeError, match="custom forward of Doubler"):
        model.unrolled(x)


@pytest.mark.parametrize("index", range(3))
def test_mlp_with_inserted_module_is_fitted_and_restored(index, tmp_path):
    model, restored = MLP(2, [8, 2], seed=0), MLP(2, [8, 2], seed=1)
    for network in (model, restored):
        network.layers.insert(index, Doubler())
    expected = ["even", "odd", "odd", "even"]
    mg.fit(model, XOR[0], expected, epochs=200, seed=0)
    mg.save(model, tmp_path / "model.npz")
    mg.load(tmp_path / "model.npz", into=restored)
    assert restored.classify(XOR[0]).tolist() == expected


def test_unrolled_rejects_mlp_subclass_with_custom_forward():
    class DoubledMLP(MLP):
        def forward(self, x):
            return 2 * super().forward(x)

    with pytest.raises(TypeError, match="custom forward of DoubledMLP"):
        DoubledMLP(2, [1]).unrolled([1, 2])


def test_unrolled_accepts_layer_subclass_with_inherited_forward():
    class NamedLayer(Layer):
        pass

    model = MLP(2, [3, 1], seed=0)
    model.layers[0] = NamedLayer(2, 3, seed=0)
    assert_allclose(model.unrolled(XOR[0]).data, model(XOR[0]).data)
