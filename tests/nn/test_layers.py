"""The standard layers, against PyTorch, and with the rest of the library."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import (
    BatchNorm1d,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    Layer,
    LayerNorm,
    MaxPool2d,
    Sequential,
    Value,
)
from tests.helpers.compilation import compile_without_fallback
from tests.helpers.op_samples import create_weights

# The class name, its arguments, and the shape of the input
CASES = [
    ("Flatten", (), (2, 3, 4)),
    ("Flatten", (0, -2), (2, 3, 4)),
    ("Embedding", (4, 3), (5, 2)),
    ("Embedding", (4, 3), ()),
    ("Dropout", (0.0,), (2, 3)),
    ("Dropout", (1.0,), (2, 3)),
    ("BatchNorm1d", (3,), (5, 3)),
    ("BatchNorm1d", (1, 1e-2, 0.3), (4, 1)),
    ("BatchNorm1d", (3,), (1, 3, 4)),
    ("LayerNorm", (4,), (4,)),
    ("LayerNorm", (4, 1e-2), (2, 3, 4)),
    ("LayerNorm", ((3, 4),), (2, 3, 4)),
    ("Conv2d", (2, 3, 3), (2, 2, 4, 5)),
    ("Conv2d", (2, 1, 1), (2, 3, 3)),
    ("Conv2d", (1, 2, 2, 2, 1), (2, 1, 4, 2)),
    ("Conv2d", (2, 3, (2, 3), (3, 2), (2, 1)), (2, 2, 5, 4)),
    ("MaxPool2d", (2,), (2, 2, 4, 4)),
    ("MaxPool2d", ((2, 3),), (2, 5, 7)),
    ("MaxPool2d", (3, 2, 1), (2, 2, 5, 4)),
]
for_each_case = pytest.mark.parametrize("name, arguments, shape", CASES, ids=str)
for_each_dtype = pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-9), ("float32", 2e-4)])


def create_case(name, arguments, shape, dtype="float64"):
    """Return a layer with random parameters, and an input."""
    rng = np.random.default_rng(0)
    options = {} if name in ("Flatten", "Dropout", "MaxPool2d") else {"dtype": dtype}
    layer = getattr(mg, name)(*arguments, **options)
    for parameter in layer.parameters():
        parameter.data = rng.normal(size=parameter.shape)
    if name == "Embedding":
        return layer, Value(rng.integers(arguments[0], size=shape), requires_grad=False)
    return layer, Value(rng.normal(size=shape).astype(dtype))


def create_convnet(dtype=float, dropout=0.0, seed=0):
    options = {"seed": np.random.default_rng(seed), "dtype": dtype}
    return Sequential(
        *(Conv2d(1, 4, 3, padding=1, **options), "relu", MaxPool2d(2)),
        *(Conv2d(4, 4, 2, bias=False, **options), "relu", MaxPool2d(2, 1), Flatten()),
        *(BatchNorm1d(4, dtype=dtype), Dropout(dropout, seed=seed), LayerNorm(4, dtype=dtype)),
        Layer(4, 3, "linear", **options),
    )


def create_images(row_count=16, dtype=float):
    rng = np.random.default_rng(0)
    return rng.normal(size=(row_count, 1, 6, 6)).astype(dtype), rng.integers(3, size=row_count)


def train_steps(model, optimizer, loss_function, X, y, step_count):
    losses = []
    for _ in range(step_count):
        optimizer.zero_grad()
        (loss := loss_function(model(X), y)).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def get_pytorch_state(model):
    return {name.removeprefix("layers."): array for name, array in model.state_dict().items()}


def copy_state(model, torch_model, torch):
    torch_model.load_state_dict({k: torch.tensor(x) for k, x in get_pytorch_state(model).items()})


def assert_same_state(model, torch_model, tolerance):
    for name, actual in get_pytorch_state(model).items():
        expected = torch_model.state_dict()[name].numpy()
        assert_allclose(actual, expected, tolerance, tolerance, strict=True)


# Agreement with PyTorch


@pytest.mark.slow
@for_each_case
@for_each_dtype
def test_layer_matches_pytorch_in_both_modes(name, arguments, shape, dtype, tolerance, torch):
    layer, x = create_case(name, arguments, shape, dtype)
    reference = getattr(torch.nn, name)(*arguments).to(getattr(torch, dtype))
    assert list(layer.state_dict()) == list(reference.state_dict())
    copy_state(layer, reference, torch)
    tensor = torch.tensor(np.asarray(x.data), requires_grad=x.requires_grad)
    for is_training in (True, True, False):
        actual, expected = layer.train(is_training)(x), reference.train(is_training)(tensor)
        assert (actual.shape, actual.dtype) == (expected.shape, dtype)
        assert_allclose(actual.data, expected.detach(), tolerance, tolerance)
        upstream = create_weights(actual.shape).astype(dtype)
        actual.backward(upstream)
        expected.backward(torch.tensor(upstream))
        for leaf, torch_leaf in zip([x, *layer.parameters()], [tensor, *reference.parameters()]):
            if leaf.requires_grad:
                assert_allclose(leaf.grad, torch_leaf.grad, tolerance, tolerance)
        assert_same_state(layer, reference, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [(2,), (2, 1), (3, 2, 1), (17, 1, 8)])
def test_max_pool_breaks_ties_as_pytorch_does(arguments, torch):
    data = np.random.default_rng(0).integers(-2, 1, (3, 2, 6, 6)).astype(float)
    x, tensor = Value(data), torch.tensor(data, requires_grad=True)
    output = MaxPool2d(*arguments)(x)
    output.backward(upstream := create_weights(output.shape))
    torch.max_pool2d(tensor, *arguments).backward(torch.tensor(upstream))
    assert_allclose(x.grad, tensor.grad, 1e-12, 1e-12)


@pytest.mark.slow
@for_each_dtype
@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("kind", ["images", "tokens"])
def test_training_steps_match_pytorch(kind, is_training, dtype, tolerance, torch):
    nn, (X, y) = torch.nn, create_images(dtype=dtype)
    if kind == "images":
        model = create_convnet(dtype)
        reference = nn.Sequential(
            *(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(4, 4, 2, bias=False), nn.ReLU(), nn.MaxPool2d(2, 1), nn.Flatten()),
            *(nn.BatchNorm1d(4), nn.Dropout(0.0), nn.LayerNorm(4), nn.Linear(4, 3)),
        )
    else:
        X = np.random.default_rng(0).integers(5, size=(len(y), 3))
        model = Sequential(
            *(Embedding(5, 2, seed=0, dtype=dtype), BatchNorm1d(3, dtype=dtype), "tanh", Flatten()),
            Layer(6, 3, "linear", seed=0, dtype=dtype),
        )
        reference = nn.Sequential(
            nn.Embedding(5, 2), nn.BatchNorm1d(3), nn.Tanh(), nn.Flatten(), nn.Linear(6, 3)
        )
    copy_state(model.train(is_training), reference.to(getattr(torch, dtype)), torch)
    reference.train(is_training)
    actual = train_steps(model, mg.SGD(model.parameters(), 0.02), mg.cross_entropy, X, y, 20)
    optimizer, loss_function = torch.optim.SGD(reference.parameters(), 0.02), nn.CrossEntropyLoss()
    expected = train_steps(reference, optimizer, loss_function, *map(torch.tensor, (X, y)), 20)
    assert_allclose(actual, expected, tolerance)
    assert_same_state(model, reference, tolerance)


@pytest.mark.slow
def test_load_state_dict_accepts_pytorch_state(torch):
    nn, (X, _) = torch.nn, create_images()
    reference = nn.Sequential(nn.Conv2d(1, 2, 5), nn.Flatten(), nn.BatchNorm1d(8)).double()
    reference(torch.tensor(X))
    model = Sequential(Conv2d(1, 2, 5), Flatten(), BatchNorm1d(8))
    model.load_state_dict({f"layers.{k}": x.numpy() for k, x in reference.state_dict().items()})
    assert_allclose(model.predict(X), reference.eval()(torch.tensor(X)).detach())


def test_initial_parameters_have_pytorch_distributions():
    convolution, bound = Conv2d(4, 400, 5, seed=0), 1 / np.sqrt(4 * 5 * 5)
    for parameter in convolution.parameters():
        assert_allclose([parameter.data.min(), parameter.data.max()], [-bound, bound], 0.03)
    assert_allclose(Embedding(100, 100, seed=0).weight.data.std(), 1, 0.03)


def test_dropout_zeroes_a_fraction_p_and_rescales():
    x = Value(np.ones(10_000, np.float32))
    (output := Dropout(0.2, seed=0)(x)).sum().backward()
    assert (output.dtype, set(output.data)) == (np.float32, {0, 1.25})
    assert_allclose(np.mean(output.data == 0), 0.2, 0.05)
    assert_array_equal(x.grad, output.data)


# Inputs and errors


@pytest.mark.parametrize("dtype", [float, np.uint8, np.int32])
def test_embedding_accepts_whole_numbers_of_any_dtype(dtype):
    layer = Embedding(3, 2)
    assert_array_equal(layer(np.array([2, 0], dtype)).data, layer.weight.data[[2, 0]])


@pytest.mark.parametrize("index", [3, -1, 0.5, np.nan])
def test_embedding_rejects_invalid_index(index):
    with pytest.raises(IndexError, match=f"integers from 0 to 2, got {index}"):
        Embedding(3, 2)([0, index])


def test_layers_accept_integer_images_and_empty_batches():
    model = Sequential(MaxPool2d(2, padding=1), Conv2d(1, 2, 2, dtype=np.float32), Flatten())
    images = np.arange(16, dtype=np.uint8).reshape(1, 1, 4, 4)
    assert_array_equal(model(images).data, model(images.astype(np.float32)).data, strict=True)
    assert model(images[:0]).shape == (0, 8)


@pytest.mark.parametrize(
    "layer, shape, expected",
    [
        (Flatten(), (3,), "axis start_dim"),
        (BatchNorm1d(3), (4, 2), "(N, 3) or (N, 3, L), got shape (4, 2)"),
        (BatchNorm1d(3), (1, 3), "needs at least 2 rows"),
        (LayerNorm((2, 3)), (3,), "(..., 2, 3), got shape (3,)"),
        (Conv2d(1, 2, 3), (5, 8, 8), "(N, 1, H, W) or (1, H, W)"),
        (Conv2d(1, 2, 5, padding=(1, 0)), (1, 1, 3, 4), "H >= 3 and W >= 5"),
        (MaxPool2d(2), (4, 4), "(N, C, H, W)"),
    ],
    ids=str,
)
def test_layer_names_the_expected_shape(layer, shape, expected):
    with pytest.raises(ValueError, match=re.escape(expected)):
        layer(np.zeros(shape))


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("Dropout(1.5)", "p=1.5"),
        ("Embedding(0, 2)", "num_embeddings=0"),
        ("Embedding(2, 2, dtype=int)", "dtype must be float32 or float64"),
        ("BatchNorm1d(2, momentum=None)", "momentum=None"),
        ("LayerNorm(())", "normalized_shape=()"),
        ("Conv2d(1, 1, (1, 2, 3))", "kernel_size=(1, 2, 3)"),
        ("Conv2d(1, 1, 3, stride=0)", "stride=0"),
        ("Conv2d(1, 1, 3, padding='same')", "padding='same'"),
        ("MaxPool2d(2, padding=2)", "at most half of kernel_size=2"),
        ("Sequential('rleu')", "unknown activation 'rleu'"),
        ("Sequential(Flatten)", "layers[0] must be a Module instance"),
        ("Sequential([Flatten()])", "Sequential(*layers)"),
    ],
)
def test_constructor_names_the_invalid_argument(expression, expected):
    with pytest.raises((ValueError, TypeError), match=re.escape(expected)):
        eval(expression)


# Sequential


@pytest.mark.parametrize("shape", [(2,), (1, 2), (5, 2), (4, 1, 2)])
@pytest.mark.parametrize("activation", ["tanh", np.tanh])
@pytest.mark.parametrize("sizes", [[1, 3], [1, 1], [3, 1]])
def test_sequential_matches_mlp_with_layers_of_one_output(sizes, activation, shape):
    mlp, x = mg.MLP(2, sizes, "tanh", "tanh", seed=0), create_weights(shape)
    expected = mlp(x).data
    for layer in mlp.layers:
        layer.activation = "linear"
    model = Sequential(Sequential(mlp.layers[0], activation), mlp.layers[1], activation)
    assert np.shape(model(x).data) == np.shape(expected)
    assert_allclose(model(x).data, expected)


@pytest.mark.parametrize("last_layer", [BatchNorm1d(1), lambda x: x.squeeze(-1), Flatten(0)])
def test_sequential_passes_the_unit_axis_to_the_next_layer(last_layer):
    assert Sequential(Layer(2, 1), last_layer)(create_weights((5, 2))).shape == (5,)


def test_sequential_supports_indexing_slicing_and_repr():
    model = Sequential(layer := Flatten(), "relu", np.tanh)
    assert (len(model), model[0], list(model)[0]) == (3, layer, layer)
    assert repr(model[1:]) == "Sequential('relu', tanh)"


# Derivatives, compile, draw and explain


@for_each_case
def test_layer_second_derivatives_match_finite_differences(name, arguments, shape):
    layer, x = create_case(name, arguments, shape)

    def compute_loss(scale):
        output = layer(x) * scale if name == "Embedding" else layer((x * scale).sin())
        return (output.sin() * create_weights(output.shape)).sum()

    derivative = mg.grad(compute_loss)
    expected = (mg.no_grad()(derivative)(0.7 + 1e-6) - mg.no_grad()(derivative)(0.7 - 1e-6)) / 2e-6
    assert_allclose(mg.no_grad()(mg.grad(derivative))(0.7), expected, 1e-5, 1e-7)


@for_each_case
def test_layer_compiles_in_eval_mode(name, arguments, shape):
    layer, x = create_case(name, arguments, shape)
    scale = Value(0.5)

    def compute_loss(x):
        return (layer(x) * scale).sin().sum()

    layer.eval()
    leaves, program = [scale, *layer.parameters()], compile_without_fallback(compute_loss)
    program(x.data * 0)
    for leaf in leaves:
        leaf.grad = 0
    actual = program(x.data)
    (expected := compute_loss(x)).backward(-1.0)  # cancels the program's gradients
    assert_allclose(actual, expected.data)
    for leaf in leaves:
        assert_allclose(leaf.grad, 0, atol=1e-10)


def test_compile_follows_running_statistics():
    layer, X = BatchNorm1d(2).eval(), create_weights((4, 2))
    (program := mg.compile(lambda X: (layer(X) ** 2).sum()))(X)
    layer.train()(X + 5)
    layer.eval()
    assert_allclose(program(X), (layer(X) ** 2).sum().data)


def test_compiled_embedding_rejects_invalid_index():
    layer = Embedding(3, 2)
    (program := mg.compile(lambda indices: layer(indices).sum()))(np.array([0, 1]))
    with pytest.raises(IndexError, match="from 0 to 2, got -1"):
        program(np.array([0, -1]))


@pytest.mark.parametrize(
    "layer, expected",
    [(Dropout(0.5), r"Dropout\(p=0.5\) draws"), (BatchNorm1d(2), r"BatchNorm1d\(.*\) updates")],
)
def test_compile_refuses_a_layer_in_training_mode(layer, expected):
    program, X = mg.compile(lambda X: (layer(X) * Value(2.0)).sum()), create_weights((4, 2))
    layer.eval()
    program(X)
    layer.train()
    with pytest.raises(ValueError, match=expected):
        program(X)


def test_convnet_is_explained_and_drawn():
    model, (X, y) = create_convnet(dropout=0.3), create_images(3)
    explanation = mg.explain(loss := mg.cross_entropy(model(X), y))
    loss.backward()
    totals = {step.input: step.total for step in explanation.steps}
    for parameter in model.parameters():
        assert_allclose(totals[parameter], parameter.grad, 1e-10, 1e-12)
    assert "′" not in str(explanation)
    assert "convolve" in mg.draw(loss).source


# Checkpoints


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_load_rebuilds_sequential_and_resumes_exactly(dtype, tmp_path):
    model, (X, y) = Sequential(create_convnet(dtype, dropout=0.3)), create_images()

    def train(model):
        return train_steps(model, mg.SGD(model.parameters(), 0.1), mg.cross_entropy, X, y, 3)

    train(model)
    mg.save(model, path := tmp_path / "model.npz")
    other = Sequential(create_convnet(dtype, dropout=0.3, seed=1))
    copies = [mg.load(path), mg.load(path, into=other), pickle.loads(pickle.dumps(model))]
    expected = train(model)
    for copy in copies:
        assert (repr(copy), train(copy)) == (repr(model), expected)
        assert_array_equal(copy.predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize(
    "layers, expected",
    [
        ((Conv2d(1, 2, 2, stride=2), "relu"), "stride"),
        ((Conv2d(1, 2, 2, bias=False), "relu"), "bias"),
        ((Conv2d(1, 2, 2), "tanh"), "activation='tanh'"),
        ((Conv2d(1, 2, 2),), "layers.1"),
        ((Conv2d(1, 2, 2), "relu", Flatten()), "Flatten.* at layers.2"),
    ],
)
def test_load_rejects_another_architecture(layers, expected, tmp_path):
    mg.save(Sequential(Conv2d(1, 2, 2), "relu"), path := tmp_path / "model.npz")
    with pytest.raises(ValueError, match=expected):
        mg.load(path, into=Sequential(*layers))


def test_load_needs_into_for_a_function(tmp_path):
    mg.save(model := Sequential(Layer(2, 2), np.sin), path := tmp_path / "model.npz")
    with pytest.raises(ValueError, match="layers.1 .* into="):
        mg.load(path)
    actual = mg.load(path, into=Sequential(Layer(2, 2), np.sin)).predict([1, 2])
    assert_array_equal(actual, model.predict([1, 2]))


def test_layer_on_sequences_is_one_op_with_the_usual_formula():
    x, layer = mg.Value(np.ones((2, 4, 3))), mg.Layer(3, 2, "linear")
    z = layer(x)
    assert z.inputs[0] is x
    assert "z = x @ Wᵀ + b" in str(mg.explain(z.sum()))


def test_load_state_dict_error_lists_only_the_keys_that_differ():
    state = {"weight": np.ones((2, 3)), "offset": np.ones(2)}
    with pytest.raises(ValueError, match=r"missing keys \['bias'\], unexpected keys \['offset'\]"):
        mg.Layer(3, 2).load_state_dict(state)
