"""The overrides against NumPy, on seeded random shapes and arguments, both valid and invalid."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from microgrift import Value

TRIAL_COUNT = 150
DTYPES = [np.float64, np.float64, np.float32, np.int64, np.bool_]
AXES = [0, 1, 2, -1, -2, np.int64(1), 3]
AXIS_TUPLES = [None, *AXES, (), (0,), (0, 1), (-1, 0), (0, 0)]
OFFSETS = [0, 1, -1, 2, -3, 5, np.int64(1)]
PAD_WIDTHS = [0, 1, 5, (2,), (1, 2), [[0, 3]], [[1], [2]], ((1, 0), (2, 4)), -1, 1.0, (1, 2, 3)]
if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
    PAD_WIDTHS += [{0: 1}, {-1: (2, 0), 0: 3}]

# Each function is linear in `x`, and is followed by the choices for each of its other arguments.
LINEAR_FUNCTIONS = {
    "flip": (np.flip, [*AXIS_TUPLES, [0, 1]]),
    "roll": (np.roll, [0, 1, -7, (1, 2), [3], np.array([1, -1]), np.uint8(1), [[1]]], AXIS_TUPLES),
    "tile": (np.tile, [0, 1, 2, (), (2,), [2, 1], (1, 0, 2), np.array([2, 1, 1, 2]), 1.5]),
    "repeat": (np.repeat, [0, 1, 3, np.int8(2), [2], [1, 0], (2, 0, 1), 2.0], [None, *AXES]),
    "split": (
        lambda *args: np.split(*args)[-1],
        [1, 2, 3, 2.0, np.int64(2), np.array(2), 0, -1, [], [1], (2, 1), [-1], np.array([1, 9])],
        AXES,
    ),
    "first section": (lambda *args: np.split(*args)[0], [1, 2, [1], [-1, 2]], AXES),
    "pad": (np.pad, PAD_WIDTHS, ["constant", "edge", "reflect", "symmetric", "wrap"]),
    "tril": (np.tril, OFFSETS),
    "triu": (np.triu, OFFSETS),
    "diag": (np.diag, [*OFFSETS, 1.0]),
    "diagonal": (np.diagonal, [*OFFSETS, 1.0], AXES, AXES),
    "trace": (np.trace, OFFSETS, AXES, AXES),
    "diff": (np.diff, [0, 1, 2, 5, -1], AXES),
    "take_along_axis": (
        np.take_along_axis,
        [*map(np.array, ([0, -1, 0], [[1], [0]], [[0, 2, -2]], [[[0]]], [[9]], [0.0], [True]))],
        [None, *AXES],
    ),
    "hstack": (lambda x: np.hstack([x, x]),),
    "vstack": (lambda x: np.vstack([x, x]),),
    "column_stack": (lambda x: np.column_stack([x, x]),),
    "tensordot": (
        lambda x, shape, axes: np.tensordot(x, np.ones(shape).cumsum().reshape(shape), axes),
        [(), (2,), (3, 2), (2, 3), (2, 2, 3)],
        [0, 1, 2, -1, (0, 0), (-1, 1), ([0], [-1]), ((1, 0), (0, 1)), ([], []), ([0, 1], [0])],
    ),
}
FUNCTIONS = LINEAR_FUNCTIONS | {
    "pad with constants": (
        lambda x, width, constants: np.pad(x, width, constant_values=constants),
        PAD_WIDTHS,
        [0, 2.5, (1, 2), ((1, 2), (3, 4))],
    ),
    "diff with padding": (lambda x, axis: np.diff(x, 1, axis, prepend=x, append=x.sum()), AXES),
    "sort": (np.sort, [None, *AXES]),
    "prod": (lambda x, axis: np.prod(x[None], axis, keepdims=True), AXIS_TUPLES),
    "var": (lambda x, axis, ddof: np.var(x[None], axis, ddof=ddof), AXIS_TUPLES, [0, 1]),
}


def generate_calls(name):
    """Yield an array and the other arguments for each trial of the function `name`."""
    chooser, rng = random.Random(name), np.random.default_rng(0)
    for _ in range(TRIAL_COUNT):
        shape = chooser.choices([0, 1, 2, 3, 4], [1, 3, 8, 6, 2], k=chooser.choice([0, 1, 2, 2, 3]))
        array = rng.integers(-9, 9, shape).astype(chooser.choice(DTYPES))
        yield array, [chooser.choice(choices) for choices in FUNCTIONS[name][1:]]


def call_or_return_error(function, *arguments):
    try:
        return function(*arguments)
    except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        return error


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the variance of too few elements
@pytest.mark.parametrize("name", FUNCTIONS)
def test_override_matches_numpy_result_or_error(name):
    function = FUNCTIONS[name][0]
    for array, arguments in generate_calls(name):
        context = f"{array!r}, {arguments}"
        expected = call_or_return_error(function, array, *arguments)
        x = Value(array, requires_grad=array.dtype.kind == "f")
        actual = call_or_return_error(function, x, *arguments)
        if isinstance(expected, Exception):
            assert isinstance(actual, type(expected)), f"{context}: {actual!r}, {expected!r}"
        else:
            assert isinstance(actual, Value), f"{context}: {actual!r}"
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
            assert_allclose(actual.data, expected, 1e-6, err_msg=context)


@pytest.mark.parametrize("name", LINEAR_FUNCTIONS)
def test_linear_override_gradient_is_adjoint_of_numpy_function(name):
    """For a linear f, the gradient of sum(g * f(x)) satisfies sum(grad * v) = sum(g * f(v))."""
    function, rng = FUNCTIONS[name][0], np.random.default_rng(0)
    for array, arguments in generate_calls(name):
        direction = rng.normal(size=array.shape)
        image = call_or_return_error(function, direction, *arguments)
        if not isinstance(image, Exception):
            x, upstream = Value(array.astype(float)), rng.normal(size=image.shape)
            function(x, *arguments).backward(upstream)
            actual, expected = np.sum(x.grad * direction), np.sum(upstream * image)
            assert_allclose(actual, expected, 1e-9, 1e-12, err_msg=f"{array.shape}, {arguments}")
