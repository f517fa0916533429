"""Sample calls of every op, and the numerical derivatives that tests compare them with."""

from collections.abc import Callable
from copy import copy
from functools import partial
from operator import attrgetter, mul
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import microgrift as mg
from microgrift.engine import array_ops
from microgrift.nn.affine import apply_affine
from microgrift.nn.layers.normalization import center, divide_by_std, mean_square


class Sample(NamedTuple):
    """A function of Values, and the shapes of its arguments."""

    name: str
    function: Callable
    shapes: tuple
    torch_function: Callable | None = None  # takes the torch module first; defaults to `function`
    positive: bool = False  # whether the arguments must be positive

    def create_arguments(self, seed=0, dtype=float):
        rng = np.random.default_rng(seed)
        low = 0.2 if self.positive else -1.5
        arrays = [rng.uniform(low, 1.5, shape).astype(dtype) for shape in self.shapes]
        return [a if a.ndim else a[()] if dtype is np.float32 else float(a) for a in arrays]


def vary_shapes(name, function, shape_tuples, torch_function=None, **options):
    """Return one sample of `function` for each tuple of argument shapes."""
    return [
        Sample(f"{name} {shapes}", function, shapes, torch_function, **options)
        for shapes in shape_tuples
    ]


UNARY = [((),), ((3,),), ((2, 3),), ((0,),)]
BINARY = [((), ()), ((3,), ()), ((), (3,)), ((2, 3), (3,)), ((2, 1), (1, 3)), ((0, 3), (3,))]
MATRIX = [((2, 3),)]
RANK_3 = [((2, 3, 4),)]
AXES = [None, 0, -1, (0, 2), (-1, 1)]
MASK = np.array([[True, False, True], [False, False, True]])
INDICES = np.array([[2, 0], [1, 1]])
PROBABILITIES = np.array([[0.0, 1.0, 0.0], [0.25, 0.25, 0.5]])


def sample_reduction(name, torch_name, **torch_options):
    """Return samples of the method `name`, for each combination of `axis` and `keepdims`."""
    return [
        Sample(
            f"{name} axis={axis} keepdims={keepdims}",
            lambda x, axis=axis, keepdims=keepdims: getattr(x, name)(axis, keepdims=keepdims),
            RANK_3[0],
            lambda t, x, axis=axis, keepdims=keepdims: getattr(t, torch_name)(
                x, dim=(0, 1, 2) if axis is None else axis, keepdim=keepdims, **torch_options
            ),
        )
        for axis in AXES
        for keepdims in (False, True)
    ] + vary_shapes(
        name,
        lambda x: getattr(x, name)(),
        UNARY[:3],
        lambda t, x: getattr(t, torch_name)(x.ravel(), 0, **torch_options),
    )


def wrap_functional(name, **options):
    """Return a `torch_function` that calls `torch.nn.functional.<name>`."""
    return lambda t, *args: getattr(t.nn.functional, name)(*args, **options)


def apply_single_neuron(x, weight, bias):
    return apply_affine(x, weight, bias, squeeze=True)


def sample_windows(shape, window_shape, axis=None):
    """Return a sample of `sliding_window_view`, which PyTorch computes one axis at a time."""

    def unfold_axes(torch, x):
        for dimension, size in zip(axis or range(len(shape)), np.ravel(window_shape)):
            x = x.unfold(dimension % len(shape), int(size), 1)
        return x

    function = partial(sliding_window_view, window_shape=window_shape, axis=axis)
    return vary_shapes(f"sliding_window_view {window_shape}", function, [(shape,)], unfold_axes)


def call_with_parameters(layer, x, weight, bias):
    """Call a copy of `layer` whose parameters are the given Values."""
    layer = copy(layer)
    vars(layer).update(weight=weight, bias=bias)
    return layer(x)


SAMPLES = [
    *vary_shapes("add", lambda a, b: a + b, BINARY),
    *vary_shapes("subtract", lambda a, b: a - b, BINARY),
    *vary_shapes("multiply", lambda a, b: a * b, BINARY),
    *vary_shapes("divide", lambda a, b: a / b, BINARY, positive=True),
    *vary_shapes("power", lambda a, b: a**b, BINARY, positive=True),
    *vary_shapes(
        "constant operands", lambda x: (2 - x) * 3 + 1 / (x * x + 1) + 2**x - x**3 + x**0, UNARY
    ),
    *vary_shapes("fractional and negative powers", lambda x: x**0.5 + x**-2, UNARY, positive=True),
    *vary_shapes("negative", lambda x: -x, UNARY),
    *vary_shapes("abs", abs, UNARY),
    *[
        sample
        for name in ("exp", "sin", "cos", "tanh", "sigmoid", "relu")
        for sample in vary_shapes(name, lambda x, name=name: getattr(x, name)(), UNARY)
    ],
    *[
        sample
        for name in ("log", "log1p", "sqrt")
        for sample in vary_shapes(
            name, lambda x, name=name: getattr(x, name)(), UNARY, positive=True
        )
    ],
    *vary_shapes(
        "leaky_relu",
        lambda x: x.leaky_relu(0.2),
        UNARY,
        wrap_functional("leaky_relu", negative_slope=0.2),
    ),
    *vary_shapes("elu", lambda x: x.elu(0.7), UNARY, wrap_functional("elu", alpha=0.7)),
    *vary_shapes("softplus", lambda x: x.softplus(), UNARY, wrap_functional("softplus")),
    *vary_shapes("step", lambda x: x.step() * x, UNARY, lambda t, x: (x >= 0) * x),
    *vary_shapes("clip", lambda x: x.clip(-0.5, 0.7) * x.clip(max=0.1), UNARY),
    *vary_shapes(
        "clip by values", lambda x, a, b: x.clip(a, b), [((8,), (8,), (8,)), ((), (), ())]
    ),
    *vary_shapes("maximum", mg.maximum, BINARY, lambda t, a, b: t.maximum(a, b)),
    *vary_shapes("minimum", mg.minimum, BINARY, lambda t, a, b: t.minimum(a, b)),
    *vary_shapes(
        "where",
        lambda a, b: mg.where(a > b, a * a, b),
        BINARY,
        lambda t, a, b: t.where(a > b, a * a, b),
    ),
    *vary_shapes(
        "masks", lambda a, b: a * ((a < b) & ~(b <= 0) | (a >= 1)) + b * (a != b) + (a == b), BINARY
    ),
    *sample_reduction("sum", "sum"),
    *sample_reduction("mean", "mean"),
    *sample_reduction("var", "var", correction=0),
    *sample_reduction("max", "amax"),
    *sample_reduction("min", "amin"),
    *sample_reduction("logsumexp", "logsumexp"),
    *vary_shapes(
        "sum of rows", lambda x: x.sum(0) * x.sum(-1).sum(), [((2, 3),), ((0, 3),), ((2, 0),)]
    ),
    *vary_shapes("softmax", lambda x: x.softmax(-1) + x.softmax(0), [((3,),), ((3, 3),), *RANK_3]),
    *vary_shapes(
        "log_softmax", lambda x: x.log_softmax(-1) * x.log_softmax(0), [((3,),), ((3, 3),), *RANK_3]
    ),
    *vary_shapes(
        "matmul",
        lambda a, b: a @ b,
        [
            *(((3,), (3,)), ((3, 3), (3,)), ((3,), (3, 3)), ((2, 3), (3, 4)), ((0, 3), (3, 2))),
            *(((2, 3, 3), (3,)), ((3,), (2, 3, 3)), ((2, 2, 3), (3, 4)), ((2, 1, 2, 3), (3, 3, 2))),
        ],
    ),
    *vary_shapes(
        "affine",
        array_ops.affine,
        [
            ((3,), (2, 3), (2,)),
            ((4, 3), (2, 3), (2,)),
            ((2, 1), (2, 1), (2,)),
            ((2, 2, 3), (2, 3), (2,)),
        ],
        wrap_functional("linear"),
    ),
    *vary_shapes(
        "affine with one output",
        apply_single_neuron,
        [((3,), (1, 3), (1,)), ((2, 4, 3), (1, 3), (1,))],
        lambda t, *args: t.nn.functional.linear(*args)[..., 0],
    ),
    *vary_shapes("expm1", np.expm1, UNARY, lambda t, x: x.expm1()),
    *vary_shapes("reshape", lambda x: x.reshape(-1, 1), [((),), ((2, 3),)]),
    *vary_shapes("T", lambda x: x.T, [((2, 3),)]),
    *vary_shapes(
        "transpose", lambda x: x.transpose(1, -1, 0), RANK_3, lambda t, x: x.permute(1, 2, 0)
    ),
    *vary_shapes(
        "index", lambda x: x[1, -1, 2] * x[0, 1:, ::2] + x[..., None, 0].sum() + x.sum(), RANK_3
    ),
    *vary_shapes("reversed slice", lambda x: x[::-1], [((4,),)], lambda t, x: x.flip(0)),
    *vary_shapes("repeated index", lambda x: x[[0, 0, 1], :, [3, 3, 0]], RANK_3),
    *vary_shapes(
        "index by a Value",
        lambda x: x[:, mg.Value([2, 0, 2], requires_grad=False)],
        [((2, 3),)],
        lambda t, x: x[:, [2, 0, 2]],
    ),
    *vary_shapes("mask index", lambda x: x[MASK], [((2, 3),), *RANK_3]),
    *vary_shapes("iteration", lambda x: sum(row * row for row in x), [((3,),), ((2, 3),)]),
    *vary_shapes(
        "stack",
        lambda a, b: mg.stack([a, b, a], -1),
        [((), ()), ((2, 3), (2, 3))],
        lambda t, a, b: t.stack([a, b, a], -1),
    ),
    *vary_shapes(
        "concatenate",
        lambda a, b: mg.concatenate([a, b, a], -1),
        [((2,), (0,)), ((2, 3), (2, 1))],
        lambda t, a, b: t.cat([a, b, a], -1),
    ),
    *vary_shapes(
        "mse", mg.mse, [((), ()), ((4,), (4,)), ((2, 3), (2, 3))], wrap_functional("mse_loss")
    ),
    *vary_shapes("mae", mg.mae, [((), ()), ((2, 3), (2, 3))], wrap_functional("l1_loss")),
    *vary_shapes(
        "hinge",
        lambda p: mg.hinge(p, [1, -1, 1, 1]),
        [((4,),)],
        lambda t, p: (1 - p * t.tensor([1, -1, 1, 1])).relu().mean(),
    ),
    *vary_shapes(
        "binary_cross_entropy_with_logits",
        lambda z, y: mg.binary_cross_entropy_with_logits(z, y.sigmoid()),
        [((), ()), ((4,), (4,))],
        lambda t, z, y: t.nn.functional.binary_cross_entropy_with_logits(z, y.sigmoid()),
    ),
    *vary_shapes(
        "binary_cross_entropy",
        lambda z, y: mg.binary_cross_entropy(z.sigmoid(), y.sigmoid()),
        [((), ()), ((4,), (4,))],
        lambda t, z, y: t.nn.functional.binary_cross_entropy_with_logits(z, y.sigmoid()),
    ),
    *vary_shapes(
        "cross_entropy",
        lambda z: mg.cross_entropy(z, [2, 0]),
        [((2, 3),)],
        lambda t, z: t.nn.functional.cross_entropy(z, t.tensor([2, 0])),
    ),
    *vary_shapes(
        "cross_entropy with soft targets",
        lambda z, y: mg.cross_entropy(z, y.softmax()),
        [((2, 3), (2, 3))],
        lambda t, z, y: t.nn.functional.cross_entropy(z, y.softmax(-1)),
    ),
    *vary_shapes(
        "categorical_cross_entropy",
        lambda z, y: sum(
            mg.categorical_cross_entropy(z.softmax(), t)
            for t in (y.softmax(), PROBABILITIES, [2, 0])
        ),
        [((2, 3), (2, 3))],
        lambda t, z, y: sum(
            t.nn.functional.cross_entropy(z, c)
            for c in (y.softmax(-1), t.tensor(PROBABILITIES), t.tensor([2, 0]))
        ),
    ),
]


def sample_numpy(name, shape_tuples, *args, torch_function=None, **options):
    """Return samples of `np.<name>`. `torch_function` may be a name, and defaults to `name`."""
    get_torch_function = attrgetter(torch_function if isinstance(torch_function, str) else name)
    if not callable(torch_function):

        def torch_function(t, *tensors):
            return get_torch_function(t)(*tensors, *args)

    function = attrgetter(name)(np)
    return vary_shapes(
        f"np.{name}{args}",
        lambda *xs: function(*xs, *args),
        shape_tuples,
        torch_function,
        **options,
    )


def sample_einsum(pattern, *shapes):
    return vary_shapes(
        pattern, partial(np.einsum, pattern), [shapes], lambda t, *xs: t.einsum(pattern, *xs)
    )


def sample_linalg(name, *other_shapes, postprocess=lambda result: result):
    """Return samples of `linalg.<name>`, on matrices that are made invertible by adding 3 I."""

    def apply_function(library, matrix, *others):
        identity = library.tril(library.triu(matrix * 0 + 1))
        return postprocess(getattr(library.linalg, name)(matrix + 3 * identity, *others))

    shape_tuples = [(shape, *other_shapes) for shape in ((3, 3), (2, 3, 3))]
    return vary_shapes(name, partial(apply_function, np), shape_tuples, apply_function)


SAMPLES += [
    *[s for name in ("tan", "arctan", "sinh", "cosh") for s in sample_numpy(name, UNARY)],
    *[s for name in ("log2", "log10") for s in sample_numpy(name, UNARY, positive=True)],
    *sample_numpy("logaddexp", BINARY),
    *sample_numpy("arctan2", BINARY),
    *vary_shapes("arcsin", lambda x: np.arcsin(x / 2), UNARY, lambda t, x: t.arcsin(x / 2)),
    *vary_shapes("arccos", lambda x: np.arccos(x / 2), UNARY, lambda t, x: t.arccos(x / 2)),
    *vary_shapes("floor", lambda x: np.floor(x) * x, UNARY, lambda t, x: x.floor() * x),
    *vary_shapes("ceil", lambda x: np.ceil(x) * x, UNARY, lambda t, x: x.ceil() * x),
    *vary_shapes("round", lambda x: (x.round() + x.round(decimals=1)) * x, UNARY),
    *vary_shapes("copy", lambda x: x.copy() * x, UNARY, lambda t, x: x.clone() * x),
    *vary_shapes(
        "astype",
        lambda x: (x.astype(float) * (3 * x).astype(int)).astype(x.dtype),
        UNARY,
        lambda t, x: x * (3 * x).long(),
    ),
    *vary_shapes("small powers", lambda x: x.abs() + x**2 + x**3 + x**4, UNARY),
    *sample_numpy("ravel", UNARY),
    *vary_shapes("flatten", lambda x: x.flatten(), RANK_3),
    *sample_numpy("squeeze", [((1, 3, 1),)]),
    *sample_numpy("expand_dims", UNARY, -1, torch_function="unsqueeze"),
    *sample_numpy("swapaxes", RANK_3, 0, -1),
    *sample_numpy("moveaxis", RANK_3, 0, -1),
    *sample_numpy("broadcast_to", [((),), ((2, 1),)], (3, 2, 2)),
    *[
        sample
        for name in ("hstack", "vstack", "column_stack")
        for sample in vary_shapes(
            name,
            lambda *xs, name=name: getattr(np, name)(xs),
            [((), ()), ((3,), (3,)), ((2, 3), (2, 3))],
            lambda t, *xs, name=name: getattr(t, name)(xs),
        )
    ],
    *vary_shapes(
        "split", lambda x: mul(*np.split(x, 2, -1)), RANK_3, lambda t, x: mul(*x.chunk(2, -1))
    ),
    *sample_numpy("repeat", MATRIX, 2, 1, torch_function="repeat_interleave"),
    *sample_numpy("tile", MATRIX, (2, 1, 2)),
    *sample_numpy("flip", RANK_3, (0, 2)),
    *sample_numpy("roll", MATRIX, 1),
    *sample_numpy("roll", RANK_3, (1, -2), (0, 2)),
    *sample_numpy("repeat", MATRIX, [2, 0, 1], 1, torch_function=lambda t, x: x[:, [0, 0, 2]]),
    *sample_numpy(
        "pad",
        MATRIX,
        ((0, 1), (2, 0)),
        torch_function=lambda t, x: t.nn.functional.pad(x, (2, 0, 0, 1)),
    ),
    *vary_shapes(
        "pad with 2",
        lambda x: np.pad(x, 1, constant_values=2),
        MATRIX,
        wrap_functional("pad", pad=(1,) * 4, value=2),
    ),
    *sample_numpy(
        "pad", [((4,),)], 2, "reflect", torch_function=lambda t, x: x[[2, 1, 0, 1, 2, 3, 2, 1]]
    ),
    *sample_numpy("diag", [((3,),), ((3, 4),)], 1),
    *sample_numpy("tril", RANK_3, -1),
    *sample_numpy("triu", MATRIX),
    *sample_numpy("sort", [((5,),), *RANK_3], 0, torch_function=lambda t, x: x.sort(0).values),
    *sample_numpy(
        "take_along_axis",
        MATRIX,
        INDICES,
        1,
        torch_function=lambda t, x: x.gather(1, t.tensor(INDICES)),
    ),
    # The std of a scalar is 0, where it is not differentiable.
    *(x for x in sample_reduction("std", "std", correction=0) if x.shapes != ((),)),
    *sample_numpy("prod", [((),), ((0,),), ((5,),), ((2, 3),)]),
    *vary_shapes(
        "prod of rows", lambda x: x.prod(1, keepdims=True), RANK_3, lambda t, x: x.prod(1, True)
    ),
    *sample_numpy("cumsum", [((3,),), *RANK_3], -1),
    *sample_numpy("diff", RANK_3, 2, 1),
    *vary_shapes(
        "diff from 0",
        lambda x: np.diff(x, prepend=0),
        MATRIX,
        lambda t, x: x.diff(prepend=x[:, :1] * 0),
    ),
    *sample_numpy("trace", [((3, 4),)]),
    *sample_numpy("trace", RANK_3, 1, 1, 2, torch_function=lambda t, x: x.diagonal(1, 1, 2).sum(1)),
    *sample_numpy("tensordot", [((2, 3, 4), (3, 4, 2)), ((2, 3), (2, 3))]),
    *sample_numpy("tensordot", [((2,), (3,)), ((), (3,))], 0),
    *sample_numpy("tensordot", [((2, 3, 4), (4, 5, 2))], ([-1, 0], [0, 2])),
    *sample_numpy("diagonal", RANK_3, -1, 2, 0),
    *sample_numpy("outer", [((2,), (3,))]),
    *vary_shapes("dot", lambda a, b: a.dot(b), [((3,), (3,))]),
    *sample_einsum("ij,jk", (2, 3), (3, 2)),
    *sample_einsum("bij,bkj,k->ib", (2, 3, 2), (2, 4, 2), (4,)),
    *sample_einsum("iij->j", (2, 2, 3)),
    *sample_einsum("...i, ...i -> ...", (2, 1, 3), (4, 3)),
    *sample_einsum("i,j,->ji", (2,), (1,), ()),
    *sample_einsum("ij,ij->", (2, 1), (2, 3)),
    *sample_numpy("linalg.norm", [((3,),), *RANK_3]),
    *[s for p in (1, 3, np.inf, -np.inf) for s in sample_numpy("linalg.norm", MATRIX, p, 1)],
    *[s for p in (1, -1, np.inf, "fro") for s in sample_numpy("linalg.norm", MATRIX, p)],
    *sample_linalg("inv"),
    *sample_linalg("det"),
    *sample_numpy("linalg.det", [((1, 1),), ((9, 9),)]),
    *sample_linalg("slogdet", postprocess=lambda result: result.sign * result.logabsdet),
    *sample_linalg("solve", (3,)),
    *sample_linalg("solve", (3, 2)),
    *sample_windows((5,), 2),
    *sample_windows((6,), 5),
    *sample_windows((3, 4), (2, 3)),
    *sample_windows((2, 4, 3), (3, 2), (-2, 2)),
    *sample_windows((6,), (2, 4), (0, 0)),
    Sample(
        "Conv2d",
        partial(call_with_parameters, mg.Conv2d(2, 2, (1, 2), (1, 2), (0, 1))),
        ((2, 2, 2, 2), (2, 2, 1, 2), (2,)),
        lambda t, *operands: t.conv2d(*operands, (1, 2), (0, 1)),
    ),
    *[
        Sample(
            f"LayerNorm {shape}",
            partial(call_with_parameters, mg.LayerNorm(shape)),
            ((2, 2, 3), shape, shape),
            lambda t, x, weight, bias: t.layer_norm(x, weight.shape, weight, bias),
        )
        for shape in [(3,), (2, 3)]
    ],
    *vary_shapes("center", center, MATRIX, lambda t, x: x - x.mean(0)),
    Sample(
        "divide_by_std",
        lambda x, std: divide_by_std(x, std * std, eps=0.1),
        ((3,), (3,)),
        lambda t, x, std: x / (std * std + 0.1).sqrt(),
    ),
    *vary_shapes("mean_square", mean_square, MATRIX, lambda t, x: (x * x).mean(0)),
    *vary_shapes(
        "MaxPool2d",
        mg.MaxPool2d(2, 1, (0, 1)),
        [((2, 1, 3, 2),)],
        lambda t, x: t.max_pool2d(x, 2, 1, (0, 1)),
    ),
]

for_each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=attrgetter("name"))


def parametrize_mostly_slow(samples):
    """Parametrize an expensive test: without `--runslow`, only every tenth sample runs."""
    parameters = [
        pytest.param(sample, id=sample.name, marks=pytest.mark.slow if index % 10 else ())
        for index, sample in enumerate(samples)
    ]
    return pytest.mark.parametrize("sample", parameters)


for_each_sample_mostly_slow = parametrize_mostly_slow(SAMPLES)


def create_weights(shape):
    """Return distinct weights, so that errors in different elements do not cancel in a sum."""
    return np.cos(np.arange(1, np.prod(shape, dtype=int) + 1)).reshape(shape)


def reduce_to_scalar(function):
    """Return a function that computes a weighted sum of the output of `function`."""

    def compute_weighted_sum(*args):
        output = function(*args)
        return (output * create_weights(output.shape).astype(output.dtype)).sum()

    return compute_weighted_sum


def compute_finite_differences(function, arguments, argument_index, step_size=1e-6):
    """Return the Jacobian of a function of arrays for one argument, by central differences."""
    x = np.array(arguments[argument_index], float)

    def evaluate_perturbed(element_index, perturbation):
        perturbed = list(arguments)
        perturbed[argument_index] = x.copy()
        perturbed[argument_index][element_index] += perturbation
        return np.asarray(function(*perturbed))

    jacobian = np.zeros(np.shape(function(*arguments)) + x.shape)
    for index in np.ndindex(x.shape):
        difference = evaluate_perturbed(index, step_size) - evaluate_perturbed(index, -step_size)
        jacobian[..., *index] = difference / (2 * step_size)
    return jacobian


def wrap_for_arrays(function):
    """Convert a function of Values to a function of arrays."""
    return lambda *args: function(*map(mg.Value, args)).data
