"""The standard layers, and a ConvNet built from them, against PyTorch and plain NumPy."""

from functools import partial

import numpy as np
import threadpoolctl
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

import microgrift as mg

from .timing import Comparison

LEARNING_RATE, BATCH_SIZE = 0.05, 32
TOLERANCES = {"float64": 1e-9, "float32": 1e-3}

# The class, then the arguments and the input shape of a small case and of a large one.
LAYER_CASES = [
    ("Flatten", (), (8, 8, 9), (), (40, 40, 81)),
    ("Embedding", (27, 24), (24,), (1000, 360), (360,)),
    ("Dropout", (0.3,), (24, 24), (0.3,), (360, 360)),
    ("BatchNorm1d", (24,), (24, 24), (360,), (360, 360)),
    ("LayerNorm", (24,), (24, 24), (360,), (360, 360)),
    ("Conv2d", (2, 4, 3, 1, 1), (4, 2, 8, 8), (8, 16, 3, 1, 1), (32, 8, 28, 28)),
    ("MaxPool2d", (2,), (4, 2, 8, 8), (2,), (32, 8, 28, 28)),
]


class SingleThreadComparison(Comparison):
    """A comparison in which PyTorch and BLAS each use one thread."""

    def run(self):
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with threadpoolctl.threadpool_limits(1, "blas"):
                return super().run()
        finally:
            torch.set_num_threads(thread_count)


def copy_parameters(model, torch_model):
    for parameter, torch_parameter in zip(
        model.parameters(), torch_model.parameters(), strict=True
    ):
        torch_parameter.data = torch.tensor(parameter.data)


# One layer: the forward pass, and the gradients of the input and the parameters. A step returns the
# first gradient. The input and the upstream gradient are in C order for every library.


class LayerComparison(SingleThreadComparison):
    """A comparison whose steps return a gradient instead of a loss."""

    def _assert_equal_losses(self, steps):
        for _ in range(self.verified_step_count):
            expected = np.asarray(steps["PyTorch"]()).copy()
            for name, step in steps.items():
                np.testing.assert_allclose(step(), expected, 0, self.tolerance, err_msg=name)


def make_layer_step(layer, x, upstream):
    leaves = [x] * x.requires_grad + list(layer.parameters())

    def run_step():
        for leaf in leaves:
            leaf.grad = None
        layer(x).backward(upstream)
        return [leaf.grad for leaf in leaves][0]

    return run_step


def make_numpy_convolution_step(layer, x, upstream):
    """Return `Conv2d`'s algorithm for a stride of 1: im2col, with the batch axis last."""
    weight, bias, (padding, _) = layer.weight.data, layer.bias.data, layer.padding
    out_channels, channels, size, _ = weight.shape
    batch_size, _, height, width = x.shape
    padded_shape = (channels, height + 2 * padding, width + 2 * padding, batch_size)
    interior = np.s_[:, padding : padding + height, padding : padding + width]

    def run_step():
        padded = np.zeros(padded_shape, x.dtype)
        padded[interior] = x.transpose(1, 2, 3, 0)
        windows = sliding_window_view(padded, (size, size), (1, 2)).transpose(0, 4, 5, 1, 2, 3)
        kernels = weight.reshape(out_channels, -1)
        columns = windows.reshape(kernels.shape[1], -1)
        output = kernels @ columns
        output += bias[:, None]

        g = upstream.transpose(1, 2, 3, 0).reshape(output.shape)
        parameter_gradients = (g @ columns.T).reshape(weight.shape), g.sum(1)  # noqa: F841
        window_gradients = (kernels.T @ g).reshape(windows.shape)
        padded_gradient = np.zeros(padded_shape, x.dtype)
        rows, columns = windows.shape[3:5]
        for i, j in np.ndindex(size, size):
            padded_gradient[:, i : i + rows, j : j + columns] += window_gradients[:, i, j]
        return padded_gradient[interior].transpose(3, 0, 1, 2)

    return run_step


def create_layer_comparison(class_name, arguments, shape, dtype, target_speedup):
    rng = np.random.default_rng(0)
    has_parameters = class_name not in ("Flatten", "Dropout", "MaxPool2d")
    layer = getattr(mg, class_name)(*arguments, **({"dtype": dtype} if has_parameters else {}))
    torch_layer = getattr(torch.nn, class_name)(*arguments).to(getattr(torch, dtype))
    copy_parameters(layer, torch_layer)
    is_lookup = class_name == "Embedding"
    x = (
        rng.integers(arguments[0], size=shape)
        if is_lookup
        else rng.normal(size=shape).astype(dtype)
    )
    upstream = rng.normal(size=layer.predict(x).shape).astype(dtype)
    value = mg.Value(x, requires_grad=not is_lookup)
    tensor = torch.tensor(x, requires_grad=not is_lookup)
    implementations = {
        "microgrift": partial(make_layer_step, layer, value, upstream),
        "PyTorch": partial(make_layer_step, torch_layer, tensor, torch.tensor(upstream)),
    }
    speedups = [("microgrift", ["PyTorch"], target_speedup)]
    if class_name == "Conv2d" and shape[-1] == 28:
        implementations["NumPy"] = partial(make_numpy_convolution_step, layer, x, upstream)
        speedups.append(("microgrift", ["NumPy"], 0.85))
    return LayerComparison(
        f"layer {class_name}({', '.join(map(str, arguments))}) on {shape}, {dtype}",
        implementations,
        speedups,
        TOLERANCES[dtype],
        verified_step_count=0 if class_name == "Dropout" else 1,  # the masks are random
    )


# A training step of a ConvNet on the 8x8 digits


def create_convnet(dtype):
    options = {"seed": np.random.default_rng(0), "dtype": dtype}
    return mg.Sequential(
        *(mg.Conv2d(1, 16, 3, padding=1, **options), "relu", mg.MaxPool2d(2)),
        *(mg.Conv2d(16, 32, 3, padding=1, **options), "relu", mg.MaxPool2d(2)),
        *(mg.Flatten(), mg.Layer(128, 10, "linear", **options)),
    )


def make_convnet_step(X, y):
    model = create_convnet(X.dtype)
    optimizer = mg.SGD(model.parameters(), lr=LEARNING_RATE)
    return partial(run_training_step, model, optimizer, mg.cross_entropy, X, y)


def make_torch_convnet_step(X, y):
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(128, 10)),
    )
    copy_parameters(create_convnet(X.dtype), model)
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
    loss_function = nn.functional.cross_entropy
    X, y = torch.tensor(X), torch.tensor(y)
    return partial(run_training_step, model, optimizer, loss_function, X, y)


def run_training_step(model, optimizer, loss_function, X, y):
    optimizer.zero_grad()
    loss = loss_function(model(X), y)
    loss.backward()
    optimizer.step()
    return loss.item()


def generate_layer_comparisons():
    """Yield the comparisons of the ConvNet and of each layer, in both precisions."""
    images, labels = load_digits(return_X_y=True)
    for dtype, tolerance in TOLERANCES.items():
        X, y = (images[:BATCH_SIZE] / 16).reshape(-1, 1, 8, 8).astype(dtype), labels[:BATCH_SIZE]
        yield SingleThreadComparison(
            f"layers of a ConvNet on 8×8 digits, batch {BATCH_SIZE}, training step, {dtype}",
            {
                "microgrift": partial(make_convnet_step, X, y),
                "PyTorch": partial(make_torch_convnet_step, X, y),
            },
            [("microgrift", ["PyTorch"], 1.0)],
            tolerance,
        )
        for class_name, small_arguments, small_shape, large_arguments, large_shape in LAYER_CASES:
            yield create_layer_comparison(class_name, small_arguments, small_shape, dtype, 1.0)
            yield create_layer_comparison(class_name, large_arguments, large_shape, dtype, 0.5)
