"""Timing each op, NumPy function, loss and layer beside its PyTorch equivalent, on one thread.

A timed step resets the gradients, runs the forward pass, backpropagates a random upstream gradient
and reads the `.grad` of every leaf. Both libraries compute in float64, unless a case sets `dtype`.
"""

import operator
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import threadpoolctl
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional

import microgrift as mg

from .report import format_duration, format_markdown_table
from .timing import measure_seconds_per_call

SIDE_LENGTHS = {"small": 24, "large": 360}  # a matrix has 576 or 129,600 elements
TARGET_SPEEDUPS = {"small": (1, 2), "large": (0.5, 1)}  # for each case, and for the median
ROUND_COUNT = 25
SECONDS_PER_ROUND = 0.001  # short, so that some rounds run without preemption on a loaded machine
WORST_CASE_COUNT = 8

# Each of these functions creates one argument from a random generator and the side length `n`.


def create_matrix(rng, n):
    return rng.normal(size=(n, n))


def create_vector(rng, n):
    return rng.normal(size=n)


def create_batch(rng, n):
    return rng.normal(size=(4, n // 2, n // 2))


def create_images(rng, n):
    width = min(n // 3, 28)
    return rng.normal(size=(n * n // (4 * width * width), 4, width, width))


def create_probabilities(rng, n):
    return rng.uniform(0.1, 0.9, (n, n))


def create_distributions(rng, n):
    return rng.dirichlet(np.full(n, 5.0), n)


def create_invertible_matrix(rng, n):
    return np.eye(n) + rng.normal(size=(n, n)) / n


def create_indices(rng, n):
    return rng.integers(n, size=n)


def create_index_matrix(rng, n):
    return rng.integers(n, size=(n, n))


def create_mask(rng, n):
    return rng.random((n, n)) < 0.5


def create_binary_labels(rng, n):
    return rng.choice([0.0, 1.0], (n, n))


def create_signs(rng, n):
    return rng.choice([-1.0, 1.0], (n, n))


class Case(NamedTuple):
    """A function in both libraries, and the factories of its leaves and its constant arguments."""

    name: str
    function: Callable
    torch_function: Callable | None = None  # None if `function` also runs on PyTorch's tensors
    leaves: tuple = (create_matrix,)
    constants: tuple = ()
    dtype: type = np.float64
    is_random = False

    def create_functions(self, side_length):
        """Return the function and its parameters, for microgrift and for PyTorch."""
        return (self.function, []), (self.torch_function or self.function, [])


class LayerCase(NamedTuple):
    """A layer in training mode. Each of the two factories takes the side length."""

    name: str
    create_layer: Callable
    create_torch_layer: Callable
    leaves: tuple = (create_matrix,)
    constants: tuple = ()
    dtype: type = np.float64
    is_random: bool = False

    def create_functions(self, side_length):
        """Return the layer and its parameters, for microgrift and for PyTorch, with equal data."""
        layer, torch_layer = self.create_layer(side_length), self.create_torch_layer(side_length)
        torch_layer.to(getattr(torch, self.dtype.__name__))
        parameters, torch_parameters = list(layer.parameters()), list(torch_layer.parameters())
        for parameter, torch_parameter in zip(parameters, torch_parameters, strict=True):
            torch_parameter.data = torch.tensor(parameter.detach().data)
        return (layer, parameters), (torch_layer, torch_parameters)


def create_numpy_case(name, *arguments, torch_name=None, leaves=(create_matrix,)):
    """Return the case of a function that takes the same `arguments` in NumPy and PyTorch."""
    function = operator.attrgetter(name)(np)
    torch_function = operator.attrgetter(torch_name or name)(torch)
    return Case(
        f"np.{name}({', '.join([*'xy'[: len(leaves)], *map(str, arguments)])})",
        lambda *operands: function(*operands, *arguments),
        lambda *operands: torch_function(*operands, *arguments),
        leaves,
    )


def create_join_case(name):
    function, torch_function = getattr(np, name), getattr(torch, name)
    return Case(f"np.{name}", lambda *xs: function(xs), lambda *xs: torch_function(xs), PAIR)


def create_einsum_case(subscripts, leaves):
    return Case(
        f"np.einsum('{subscripts}')",
        lambda *operands: np.einsum(subscripts, *operands),
        lambda *operands: torch.einsum(subscripts, *operands),
        leaves,
    )


def create_loss_case(loss, torch_loss, create_prediction, create_target):
    return Case(loss.__name__, loss, torch_loss, (create_prediction,), (create_target,))


def create_convolution_case(dtype):
    return LayerCase(
        f"Conv2d(4, 8, 3, padding=1), {dtype.__name__}",
        lambda n: mg.Conv2d(4, 8, 3, padding=1, seed=0, dtype=dtype),
        lambda n: torch.nn.Conv2d(4, 8, 3, padding=1),
        (create_images,),
        dtype=dtype,
    )


PAIR = (create_matrix, create_matrix)
PROBABILITIES = (create_probabilities,)
INVERTIBLE = (create_invertible_matrix,)

ELEMENTWISE_CASES = [
    Case("x + y", operator.add, leaves=PAIR),
    Case("x + row", operator.add, leaves=(create_matrix, create_vector)),
    Case("x - y", operator.sub, leaves=PAIR),
    Case("x * y", operator.mul, leaves=PAIR),
    Case("x * 2.5", lambda x: x * 2.5),
    Case("x / y", operator.truediv, leaves=(create_matrix, create_probabilities)),
    Case("-x", operator.neg),
    Case("x**2", lambda x: x**2),
    Case("x**3", lambda x: x**3),
    Case("x**y", operator.pow, leaves=(create_probabilities, create_matrix)),
    *map(
        create_numpy_case,
        ["abs", "exp", "expm1", "square", "sin", "cos", "tan", "arctan", "sinh", "cosh"],
    ),
    *(
        create_numpy_case(f, leaves=PROBABILITIES)
        for f in ["sqrt", "log", "log1p", "log2", "log10"]
    ),
    *(create_numpy_case(f, leaves=PAIR) for f in ["maximum", "minimum", "logaddexp"]),
    *(create_numpy_case(f, leaves=PROBABILITIES) for f in ["arcsin", "arccos"]),
    create_numpy_case("arctan2", leaves=PAIR),
    *map(create_numpy_case, ["floor", "ceil", "round"]),
    create_numpy_case("clip", -0.5, 0.5),
    Case(
        "np.where",
        lambda x, y, mask: np.where(mask, x, y),
        lambda x, y, mask: torch.where(mask, x, y),
        PAIR,
        (create_mask,),
    ),
    *(Case(f, operator.methodcaller(f)) for f in ("tanh", "sigmoid", "relu")),
    *(
        Case(f, getattr(mg.Value, f), getattr(functional, f))
        for f in ("leaky_relu", "elu", "softplus")
    ),
]
REDUCTION_CASES = [
    Case("x.sum()", lambda x: x.sum()),
    Case("x.sum(0)", lambda x: x.sum(0)),
    Case("x.mean()", lambda x: x.mean()),
    Case("x.mean(1)", lambda x: x.mean(1)),
    Case("x.max()", lambda x: x.max()),
    Case("x.max(1)", lambda x: x.max(1), lambda x: x.amax(1)),
    Case("x.min(0)", lambda x: x.min(0), lambda x: x.amin(0)),
    Case("softmax", lambda x: x.softmax(-1)),
    Case("log_softmax", lambda x: x.log_softmax(-1)),
    Case("logsumexp", lambda x: x.logsumexp(-1)),
    Case("np.var(x, 0)", lambda x: np.var(x, 0), lambda x: x.var(0, correction=0)),
    Case("np.std(x, 1)", lambda x: np.std(x, 1), lambda x: x.std(1, correction=0)),
    create_numpy_case("prod", 0),
    create_numpy_case("cumsum", 1),
    create_numpy_case("diff"),
]
INDEXING_CASES = [
    Case("x[3]", lambda x: x[3]),
    Case("x[1:, :-1]", lambda x: x[1:, :-1]),
    Case("x[mask]", operator.getitem, constants=(create_mask,)),
    Case("x[rows]", operator.getitem, constants=(create_indices,)),
    Case("x[rows, columns]", lambda x, i, j: x[i, j], constants=(create_indices,) * 2),
    Case(
        "np.take_along_axis",
        lambda x, indices: np.take_along_axis(x, indices, 1),
        lambda x, indices: x.gather(1, indices),
        constants=(create_index_matrix,),
    ),
    Case("np.sort(x)", np.sort, lambda x: x.sort().values),
]
MANIPULATION_CASES = [
    Case("x.reshape(-1)", lambda x: x.reshape(-1)),
    Case("x.copy()", lambda x: x.copy(), torch.clone),
    Case("x.T", lambda x: x.T),
    create_numpy_case("ravel"),
    create_numpy_case("expand_dims", 1, torch_name="unsqueeze"),
    create_numpy_case("squeeze", leaves=(lambda rng, n: create_matrix(rng, n)[None],)),
    create_numpy_case("swapaxes", 1, 2, leaves=(create_batch,)),
    create_numpy_case("moveaxis", 0, 2, leaves=(create_batch,)),
    Case(
        "np.broadcast_to",
        lambda x: np.broadcast_to(x, x.shape * 2),
        lambda x: x.expand(x.shape * 2),
        (create_vector,),
    ),
    *map(create_join_case, ["stack", "concatenate", "hstack", "vstack", "column_stack"]),
    Case("np.split(x, 3)[1]", lambda x: np.split(x, 3)[1], lambda x: x.chunk(3)[1]),
    create_numpy_case("flip", (1,)),
    create_numpy_case("roll", 3, 1),
    create_numpy_case("tile", (2, 2)),
    create_numpy_case("repeat", 2, 0, torch_name="repeat_interleave"),
    Case("np.pad(x, 2)", lambda x: np.pad(x, 2), lambda x: functional.pad(x, (2,) * 4)),
    Case(
        "np.pad(x, 2, 'reflect')",
        lambda x: np.pad(x, 2, "reflect"),
        lambda x: functional.pad(x[None], (2,) * 4, "reflect")[0],
    ),
    Case(
        "sliding_window_view", lambda x: sliding_window_view(x, 3, 1), lambda x: x.unfold(1, 3, 1)
    ),
    *map(create_numpy_case, ("tril", "triu", "diagonal")),
    create_numpy_case("diag", leaves=(create_vector,)),
]
LINALG_CASES = [
    Case("x @ y", operator.matmul, leaves=PAIR),
    Case("x @ vector", operator.matmul, leaves=(create_matrix, create_vector)),
    Case("batch @ batch", operator.matmul, leaves=(create_batch,) * 2),
    create_numpy_case("dot", torch_name="mm", leaves=PAIR),
    create_numpy_case("outer", leaves=(create_vector,) * 2),
    create_numpy_case("tensordot", ([0, 2], [0, 1]), leaves=(create_batch,) * 2),
    create_numpy_case("trace"),
    create_einsum_case("ij,kj->ik", PAIR),
    create_einsum_case("bij,bjk->bik", (create_batch,) * 2),
    create_einsum_case("ij,ij->i", PAIR),
    create_numpy_case("linalg.norm"),
    create_numpy_case("linalg.norm", 1, 1),
    create_numpy_case("linalg.inv", leaves=INVERTIBLE),
    create_numpy_case("linalg.det", leaves=INVERTIBLE),
    Case("np.linalg.slogdet", lambda x: np.linalg.slogdet(x)[1], torch.logdet, INVERTIBLE),
    create_numpy_case("linalg.solve", leaves=(create_invertible_matrix, create_matrix)),
]
LOSS_CASES = [
    create_loss_case(mg.mse, functional.mse_loss, create_matrix, create_matrix),
    create_loss_case(mg.mae, functional.l1_loss, create_matrix, create_matrix),
    create_loss_case(mg.hinge, lambda p, t: (1 - t * p).relu().mean(), create_matrix, create_signs),
    create_loss_case(
        mg.binary_cross_entropy,
        functional.binary_cross_entropy,
        create_probabilities,
        create_binary_labels,
    ),
    create_loss_case(
        mg.binary_cross_entropy_with_logits,
        functional.binary_cross_entropy_with_logits,
        create_matrix,
        create_binary_labels,
    ),
    create_loss_case(mg.cross_entropy, functional.cross_entropy, create_matrix, create_indices),
    create_loss_case(
        mg.categorical_cross_entropy,
        lambda p, t: functional.nll_loss(p.log(), t),
        create_distributions,
        create_indices,
    ),
]
LAYER_CASES = [
    LayerCase("Layer", lambda n: mg.Layer(n, n, "linear", seed=0), lambda n: torch.nn.Linear(n, n)),
    LayerCase("Flatten", lambda n: mg.Flatten(), lambda n: torch.nn.Flatten(), (create_images,)),
    LayerCase(
        "Embedding",
        lambda n: mg.Embedding(n, n, seed=0),
        lambda n: torch.nn.Embedding(n, n),
        (),
        (create_indices,),
    ),
    LayerCase(
        "Dropout", lambda n: mg.Dropout(seed=0), lambda n: torch.nn.Dropout(), is_random=True
    ),
    LayerCase("BatchNorm1d", mg.BatchNorm1d, torch.nn.BatchNorm1d),
    LayerCase("LayerNorm", mg.LayerNorm, torch.nn.LayerNorm),
    # PyTorch has a faster convolution for float32 than for float64.
    *map(create_convolution_case, [np.float64, np.float32]),
    LayerCase(
        "MaxPool2d(2)", lambda n: mg.MaxPool2d(2), lambda n: torch.nn.MaxPool2d(2), (create_images,)
    ),
]
CASES = [
    *ELEMENTWISE_CASES,
    *REDUCTION_CASES,
    *INDEXING_CASES,
    *MANIPULATION_CASES,
    *LINALG_CASES,
    *LOSS_CASES,
    *LAYER_CASES,
]


class Timing(NamedTuple):
    """The time of one step in each library."""

    microgrift_seconds: float
    torch_seconds: float

    @property
    def speedup(self):
        return self.torch_seconds / self.microgrift_seconds


def make_step(function, parameters, inputs, constants, upstream_gradient):
    """Return the function to time, which returns the gradients of `inputs` and `parameters`."""
    leaves = [*inputs, *parameters]

    def run_step():
        for leaf in leaves:
            leaf.grad = None
        function(*inputs, *constants).backward(upstream_gradient)
        return [leaf.grad for leaf in leaves]

    return run_step


def make_steps(case, side_length):
    """Return the steps of microgrift and PyTorch, on equal data."""
    rng = np.random.default_rng(0)
    arrays = [create_array(rng, side_length).astype(case.dtype) for create_array in case.leaves]
    constants = [create_array(rng, side_length) for create_array in case.constants]
    (function, parameters), (torch_function, torch_parameters) = case.create_functions(side_length)
    inputs = [mg.Value(array) for array in arrays]
    upstream_gradient = rng.normal(size=function(*inputs, *constants).shape).astype(case.dtype)
    torch_step = make_step(
        torch_function,
        torch_parameters,
        [torch.tensor(array, requires_grad=True) for array in arrays],
        [torch.tensor(array) for array in constants],
        torch.tensor(upstream_gradient),
    )
    return make_step(function, parameters, inputs, constants, upstream_gradient), torch_step


def assert_equal_gradients(case, gradients, torch_gradients):
    for actual, torch_gradient in zip(gradients, torch_gradients, strict=True):
        expected = torch_gradient.numpy()
        if case.is_random:  # compare the elements that neither library dropped
            is_kept = (actual != 0) & (expected != 0)
            actual, expected = actual[is_kept], expected[is_kept]
        tolerance = np.finfo(case.dtype).eps ** 0.6 * np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=case.name, strict=True)


def measure_case(case, side_length):
    """Verify that the gradients agree, and return the minimum times over interleaved rounds."""
    steps = make_steps(case, side_length)
    assert_equal_gradients(case, *(step() for step in steps))
    call_seconds = min(measure_seconds_per_call(step, 1) for step in steps * 2)
    repeat_count = max(2, round(SECONDS_PER_ROUND / call_seconds))
    round_count = ROUND_COUNT if call_seconds < 2 * SECONDS_PER_ROUND else ROUND_COUNT // 3
    rounds = [
        [measure_seconds_per_call(step, repeat_count) for step in steps] for _ in range(round_count)
    ]
    return Timing(*map(min, zip(*rounds)))


def format_speedup(speedup, target_speedup):
    return f"**{speedup:.2f}×**" if speedup < target_speedup else f"{speedup:.2f}×"


def format_row(name, timings):
    cells = [f"`{name}`"]
    for size, timing in timings.items():
        cells += map(format_duration, timing)
        cells.append(format_speedup(timing.speedup, TARGET_SPEEDUPS[size][0]))
    return cells


def format_summary(size, timings_by_name):
    speedups = {name: timings[size].speedup for name, timings in timings_by_name.items()}
    case_target, median_target = TARGET_SPEEDUPS[size]
    median = format_speedup(statistics.median(speedups.values()), median_target)
    missed_count = sum(speedup < case_target for speedup in speedups.values())
    worst_names = sorted(speedups, key=speedups.get)[:WORST_CASE_COUNT]
    return (
        f"- At the {size} size, the median speedup is {median} (target {median_target}×), and "
        f"{missed_count} of {len(speedups)} cases are below {case_target}×. The lowest are "
        f"{', '.join(f'`{name}` {speedups[name]:.2f}×' for name in worst_names)}."
    )


def build_table(name_filter=""):
    """Time the cases whose name contains `name_filter`, and return the table and its summary."""
    if not (cases := [case for case in CASES if name_filter in case.name]):
        raise SystemExit(f"no case has {name_filter!r} in its name; see benchmarks/ops.py")
    torch_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpoolctl.threadpool_limits(1, "blas"):
        timings_by_name = {
            case.name: {size: measure_case(case, length) for size, length in SIDE_LENGTHS.items()}
            for case in cases
        }
    torch.set_num_threads(torch_thread_count)
    header = ["call", "small", "PyTorch", "speedup", "large", "PyTorch", "speedup"]
    table = format_markdown_table(header, (format_row(*item) for item in timings_by_name.items()))
    return "\n".join([table, "", *(format_summary(size, timings_by_name) for size in SIDE_LENGTHS)])
