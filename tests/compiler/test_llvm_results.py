"""The native backend computes the same numbers as eager code."""

import operator
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

import microgrift as mg
from microgrift import Value
from microgrift.compiler.program import Program
from tests.helpers.compilation import (
    assert_matches_eager,
    compile_without_fallback,
    forbid_fallback,
)
from tests.helpers.op_samples import SAMPLES, reduce_to_scalar
from tests.helpers.random_graphs import build_function, create_arrays, random_graphs

for_each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])
TOLERANCES = {np.float64: 1e-12, np.float32: 2e-5}


def check_on_new_data(function, traced_data, new_data, dtype):
    leaves = list(map(Value, traced_data))

    def compute_loss():
        return function(*leaves)

    program = compile_without_fallback(compute_loss, backend="llvm")
    program()
    for leaf, data in zip(leaves, new_data):
        leaf.data = data
    assert_matches_eager(program, compute_loss, leaves, tolerance=TOLERANCES[dtype])


@for_each_dtype
@pytest.mark.parametrize(
    "sample",
    [
        pytest.param(sample, id=sample.name, marks=pytest.mark.slow if index % 40 else ())
        for index, sample in enumerate(SAMPLES)
    ],
)
def test_op_matches_eager_execution(sample, dtype):
    arguments = [sample.create_arguments(seed, dtype) for seed in (0, 1)]
    check_on_new_data(reduce_to_scalar(sample.function), *arguments, dtype)


@pytest.mark.slow
@for_each_dtype
@settings(max_examples=25)
@given(graph=random_graphs)
def test_random_graph_matches_eager_execution(graph, dtype):
    shapes, operations = graph
    arguments = [create_arrays(shapes, seed, dtype) for seed in (0, 1)]
    check_on_new_data(build_function(operations), *arguments, dtype)


@pytest.mark.parametrize(
    "key", [(True, 1), (np.True_,), (False,), (np.int64(1), -1), (np.array(1),), ()], ids=str
)
def test_scalar_index_matches_eager_execution(key):
    arguments = [create_arrays([(2, 3)], seed) for seed in (0, 1)]
    check_on_new_data(reduce_to_scalar(lambda x: x[key]), *arguments, np.float64)


def evaluate_natively(function, *arrays):
    """Return `function(*arrays)` from machine code, and from eager code.

    An op records the elements, since a non-finite result or gradient would be recomputed eagerly.
    """
    outputs, w = [], Value(1.0)
    record = mg.Op("record", lambda x: outputs.append(np.copy(x)) or 1.0, None)
    program = Program(lambda *xs: w * record(function(*xs)), backend="llvm", is_static=True)
    with np.errstate(all="ignore"):
        forbid_fallback(program)(*map(np.ones_like, arrays))
        program(*arrays)
        return outputs[-1], function(*(Value(x, requires_grad=False) for x in arrays)).data


def create_special_numbers(dtype):
    info = np.finfo(dtype)
    magnitudes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 1, 2, 3, info.max, np.inf]
    return np.array([*magnitudes, *np.negative(magnitudes), np.nan], dtype)


def assert_same_floats(actual, expected, max_ulp):
    """Compare the dtype, the positions of nan and inf, the signs, and the distance in ulps."""
    assert actual.dtype == expected.dtype
    is_finite, is_number = np.isfinite(expected), ~np.isnan(expected)
    assert_array_equal(actual[~is_finite], expected[~is_finite])
    assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))
    assert_array_max_ulp(actual[is_finite], expected[is_finite], max_ulp)


@for_each_dtype
@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p, np.tanh])
def test_transcendental_function_is_accurate_over_whole_range(function, dtype):
    info = np.finfo(dtype)
    magnitudes = np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 20_000)
    limits = np.log([float(info.smallest_subnormal), float(info.tiny), float(info.max)])
    near_limits = [np.linspace(limit - 2, limit + 2, 2000) for limit in limits]
    near_one = [sign + np.arange(-50, 50) * info.eps for sign in (-1, 1)]
    parts = [magnitudes, -magnitudes, np.linspace(-25, 25, 20_001), *near_limits, *near_one]
    x = np.concatenate([*parts, create_special_numbers(dtype)]).astype(dtype)
    assert_same_floats(*evaluate_natively(function, x), max_ulp=4)


UNARY_FUNCTIONS = {
    **{f.__name__: f for f in (np.sqrt, np.abs, np.floor, np.ceil, np.sign, np.sin, np.cos)},
    **{name: operator.methodcaller(name) for name in ("relu", "sigmoid", "softplus", "elu")},
    **{f"power {n}": lambda x, n=n: x**n for n in (0.0, 0.5, -1.0, 2.0, 3.0, 4.0, -0.5, 1.5)},
    "negative": operator.neg,
    "clip": lambda x: x.clip(-1, 2),
    "astype": lambda x: x.astype(np.float32).astype(bool).astype(float),
}


@for_each_dtype
@pytest.mark.parametrize("name", UNARY_FUNCTIONS)
def test_unary_function_matches_eager_code_on_special_numbers(name, dtype):
    x = create_special_numbers(dtype)
    assert_same_floats(*evaluate_natively(UNARY_FUNCTIONS[name], x), max_ulp=4)


@for_each_dtype
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow"])
def test_arithmetic_matches_eager_code_on_special_numbers(name, dtype):
    x = create_special_numbers(dtype)
    assert_same_floats(*evaluate_natively(getattr(operator, name), x[:, None], x), max_ulp=2)


SELECTIONS = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "maximum": mg.maximum,  # NumPy does not specify which of 0.0 and -0.0 it returns
    "minimum": mg.minimum,
    "where": lambda a, b: mg.where(a, b, 7.0),
    "max": lambda a, b: mg.stack([a + b] * 2 + [a - b] * 35, -1).max(-1),
    "min": lambda a, b: (a * b).min(0),
}


@for_each_dtype
@pytest.mark.parametrize("name", SELECTIONS)
def test_selection_matches_eager_code_on_special_numbers(name, dtype):
    x = create_special_numbers(dtype)
    assert_array_equal(*evaluate_natively(SELECTIONS[name], x[:, None], x), strict=True)


INTEGER_FUNCTIONS = {
    "arithmetic": lambda x: -(x * x - x + 3),
    "comparison with a large int": lambda x: (x < 300) & (x != 2**32 + 1) & (x > -(2**40)),
    "comparison with a huge int": lambda x: x < 2**63,
    "comparison with a float": lambda x: x > 0.5,
    "clip": lambda x: x.clip(-1000, 1000),
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x[:, 1:].mean(0),
    "max": lambda x: x.max(0),
    "matmul": lambda x: x @ x.T,
    "where": lambda x: mg.where(x, x, 2),
    "concatenate": lambda x: mg.concatenate([x, x > 0]),
    "astype": lambda x: x.astype(np.int8).astype(np.float32),
}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("name", INTEGER_FUNCTIONS)
def test_integer_function_matches_eager_code(name, dtype):
    info = np.iinfo(dtype)
    x = np.array([[info.min, 0, 1], [info.max, 100, 44]], dtype)
    assert_array_equal(*evaluate_natively(INTEGER_FUNCTIONS[name], x), strict=True)


def test_float32_sum_does_not_accumulate_rounding_errors():
    actual, _ = evaluate_natively(lambda x: x.sum(), np.full(10**6, 0.1, np.float32))
    assert_allclose(actual, 10**5, 1e-6)


@pytest.mark.slow
@for_each_dtype
@pytest.mark.parametrize(
    "shapes",
    [
        *(((m, k), (k, n)) for m, k, n in product((1, 13), (1, 7), (1, 3, 37))),
        *(((5, 0), (0, 3)), ((5, 2), (2, 0)), ((0, 2, 3), (3, 2)), ((33,), (33,))),
        *(((3, 1, 5, 9), (2, 9, 17)), ((9,), (2, 9, 17)), ((3, 17, 9), (9,))),
        ((130, 131), (131, 133)),  # large enough for BLAS
    ],
    ids=str,
)
def test_matmul_matches_eager_execution(shapes, dtype):
    arguments = [[x / 4 for x in create_arrays(shapes, seed, dtype)] for seed in (0, 1)]
    check_on_new_data(reduce_to_scalar(operator.matmul), *arguments, dtype)


VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "strided": lambda x: x[::2, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "copied by reshape": lambda x: x.T.reshape(-1).reshape(x.shape),
    "one element": lambda x: x[3:4, 2:3].reshape(()).reshape(1, 1),
}


@pytest.mark.slow
@for_each_dtype
@pytest.mark.parametrize("name", VIEWS)
def test_matmul_of_views_matches_eager_execution(name, dtype):
    view = VIEWS[name]
    arguments = [create_arrays([(19, 19)] * 2, seed, dtype) for seed in (0, 1)]
    check_on_new_data(reduce_to_scalar(lambda a, b: view(a) @ view(b) / 8), *arguments, dtype)
