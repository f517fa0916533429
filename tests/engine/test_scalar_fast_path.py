"""The fast path for Python floats gives the same results as the general path and as arrays."""

import math
from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from microgrift import Value
from tests.helpers.training import mark_slow

EDGE_CASES = [0.0, -0.0, 1.0, -4.0, 0.5, 1e308, -1e308, 1000.0, math.inf, -math.inf, math.nan]
NUMBERS = EDGE_CASES + np.random.default_rng(0).normal(0, 3, 200).tolist()
UNARY_NAMES = [
    *("exp", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid", "relu"),
    *("abs", "__abs__", "__neg__"),
]
BINARY_NAMES = [
    f"__{prefix}{name}__"
    for name in ("add", "sub", "mul", "truediv", "pow")
    for prefix in ("", "r")
]


def create_constant(data):
    return Value(data, requires_grad=False)


def run_method(method, arguments):
    """Return the result of `method`, and the arguments' gradients unless `backward` raises."""
    result = method(*arguments)
    try:
        result.backward()
    except (FloatingPointError, RuntimeError):
        return result, []
    return result, [argument.grad for argument in arguments if isinstance(argument, Value)]


def describe_call(method, constructors, numbers):
    """Return what must match exactly, including the sign of a zero, and the computed numbers."""
    arguments = [constructor(number) for constructor, number in zip(constructors, numbers)]
    result, gradients = run_method(method, arguments)
    inputs = [(node.data, node.requires_grad) for node in result.inputs]
    computed = [result.data, *gradients]
    types_and_zeros = [(type(x), x if x == 0 else None) for x in computed]
    return repr((result.op, result.requires_grad, inputs, types_and_zeros)), computed


def assert_paths_match(name, constructors, numbers):
    method = getattr(Value, name)
    actual, actual_numbers = describe_call(method, constructors, numbers)
    expected, expected_numbers = describe_call(method.__wrapped__, constructors, numbers)
    assert actual == expected, numbers
    assert_allclose(actual_numbers, expected_numbers, rtol=1e-14, atol=1e-15, err_msg=str(numbers))


def test_fast_path_has_no_untested_method():
    actual = {name for name, method in vars(Value).items() if hasattr(method, "__wrapped__")}
    assert actual - {"_apply_op"} == {*UNARY_NAMES, *BINARY_NAMES}


@pytest.mark.parametrize("constructor", [Value, create_constant])
@pytest.mark.parametrize("name", UNARY_NAMES)
def test_unary_fast_path_equals_general_path(name, constructor):
    for x in NUMBERS:
        assert_paths_match(name, [constructor], [x])


@pytest.mark.parametrize(
    "constructors",
    [
        (Value, Value),
        *mark_slow((Value, float), (Value, create_constant), (create_constant, Value)),
    ],
    ids=lambda constructors: "-".join(constructor.__name__ for constructor in constructors),
)
@pytest.mark.parametrize("name", BINARY_NAMES)
def test_binary_fast_path_equals_general_path(name, constructors):
    for numbers in [*product(EDGE_CASES, repeat=2), *pairwise(NUMBERS[:60])]:
        assert_paths_match(name, constructors, numbers)


@pytest.mark.parametrize("name", BINARY_NAMES)
def test_binary_fast_path_equals_general_path_for_integers(name):
    for numbers in product(NUMBERS[:30], [0, 1, 2, 3, 4, -1, -2]):
        assert_paths_match(name, [Value, int], numbers)


@pytest.mark.parametrize(
    "name", [*UNARY_NAMES, "softplus", "step", "elu", "leaky_relu", *BINARY_NAMES[::2]]
)
def test_scalar_matches_array_on_edge_cases(name):
    def evaluate_method(arguments):
        result, gradients = run_method(getattr(Value, name), list(map(Value, arguments)))
        return [result.item(), *np.ravel(gradients)]

    for numbers in product(EDGE_CASES, repeat=2 if name in BINARY_NAMES else 1):
        expected = evaluate_method([[x] for x in numbers])
        assert_allclose(evaluate_method(numbers), expected, 1e-12, err_msg=str(numbers))
