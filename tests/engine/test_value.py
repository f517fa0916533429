"""Creating Values, their attributes, and the graph that the forward pass records."""

import gc
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value
from tests.helpers.memory import trace_memory


@pytest.mark.parametrize("data", ["3", None, 1j, [[1], [2, 3]], [1, None], {}, np.array(["a"])])
def test_value_rejects_non_numeric_data(data):
    with pytest.raises((TypeError, ValueError), match="must be a real number"):
        Value(data)


@pytest.mark.parametrize("number", [2, 2.0, np.int8(2), np.float32(2), np.array(2), Fraction(2)])
def test_value_exposes_a_scalar_as_a_python_float(number):
    x = Value(number)
    assert type(x.grad) is float
    (y := abs(x.sin())).backward()
    assert {type(x.data), type(x.grad), type(y.data), type(y.grad)} == {float}


def test_value_keeps_integer_dtype_without_requires_grad():
    indices = Value([2, 0], requires_grad=False)
    assert indices.data.dtype.kind == "i" and Value([2, 0]).data.dtype == float
    assert_array_equal(Value([5, 6, 7, 8])[indices + 1].data, [8, 6])


def test_inputs_are_in_operand_order():
    x = Value(3)
    y = 2 - x
    assert (y.op.name, y.inputs[0].data, x.op, x.inputs) == ("-", 2, None, ())
    assert y.inputs[1] is x


@pytest.mark.parametrize(
    "other", [np.int64(2), np.array([2, 2]), [2, 2], pd.Series([2, 2]), pd.DataFrame([[2, 2]])]
)
def test_operators_accept_array_likes_on_either_side(other):
    x = Value(3)
    for y in (other * x, x * other, other - x, x**other):
        assert isinstance(y, Value)
        y.mean().backward()
    assert_allclose(x.grad, 2 + 2 - 1 + 6)


@pytest.mark.parametrize(
    "function, error_type, message",
    [
        (lambda: Value([1, 2]) + Value([1, 2, 3]), ValueError, r"\+ on shapes \(2,\) and \(3,\)"),
        (lambda: Value([[1, 2]]) @ Value([[1, 2]]), ValueError, r"@ on shape \(1, 2\)"),
        (lambda: Value([1, 2]).sum(3), ValueError, r"sum on shape \(2,\).*axis 3"),
        (lambda: Value([1, 2]).reshape(3), ValueError, r"reshape on shape \(2,\)"),
        (lambda: Value([]).max(), ValueError, r"max on shape \(0,\)"),
        (lambda: Value([1, 2])[2], IndexError, r"index on shape \(2,\)"),
        (lambda: Value([1, 2])[Value(0)], IndexError, "requires_grad=False"),
        (
            lambda: mg.stack([Value(1), Value([1, 2])]),
            ValueError,
            r"stack on shapes \(\) and \(2,\)",
        ),
        (lambda: Value([1, 2]).backward(), ValueError, r"shape \(2,\)"),
        (lambda: Value([1, 2]).backward([1, 2, 3]), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: (Value(1) > 0).backward(), RuntimeError, "does not require a gradient"),
        (lambda: setattr(Value([1, 2]), "data", [1]), ValueError, r"\(2,\).*\(1,\)"),
        (lambda: bool(Value([1, 2])), ValueError, "ambiguous"),
        (lambda: Value(np.ma.array([1, 2], mask=[0, 1])), ValueError, "masked"),
    ],
)
def test_value_error_names_the_cause(function, error_type, message):
    with pytest.raises(error_type, match=message):
        function()


# A gradient is computed from the data that the forward pass saw.


def test_graph_ignores_later_assignment_to_a_scalar():
    a, b = Value(2), Value(3)
    y = a * b
    b.data = 100
    y.backward()
    assert a.grad == 3


@pytest.mark.parametrize(
    "statement", ["b.data -= 1", "b.data[0] = 9", "b.data = [7, 7]", "alias[:] = 0"]
)
def test_graph_ignores_later_writes_to_a_leaf(statement):
    a, b = Value([1, 2]), Value([3, 4])
    alias = b.data
    y = (a * b).sum()
    exec(statement, {"b": b, "alias": alias})
    y.backward()
    assert_array_equal(a.grad, [3, 4])
    assert (a * b).sum().data == a.data @ b.data != y.data


@pytest.mark.parametrize("size", [3, 20_000])
def test_graph_ignores_later_writes_to_a_constant_or_index(size):
    x, factors, indices = Value(np.ones(size)), np.ones(size), np.array([0, 0])
    y = (x * factors).sum() + x[indices].sum()
    factors[:], indices[:] = 5, 1
    y = y + (x * factors).sum()
    factors[:] = 100
    y.backward()
    assert_array_equal(x.grad[:3], [8, 6, 6])


def test_data_of_a_leaf_stays_aliased_across_ops():
    w = Value([[1.0, 2.0]])
    alias = w.data.ravel()
    for expected in (4, 5, 6):
        alias[0] += 1
        assert w.sum().data == expected


def test_data_of_a_result_is_read_only():
    result = Value([1.0]).exp()
    with pytest.raises(ValueError, match="read-only"):
        result.data[0] = 0
    with pytest.raises(AttributeError, match=r"result of exp.*Value\(a"):
        result.data = [0]


# Memory


def test_graph_shares_one_snapshot_of_a_reused_matrix():
    constant = np.ones((300, 300))
    weight, h = Value(constant), Value(np.zeros(300))
    writable_weight = weight.data
    with trace_memory():
        for _ in range(50):
            h = weight @ h + constant @ h
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    assert allocated_bytes < 4 * writable_weight.nbytes


def test_graph_has_no_reference_cycle():
    gc.collect()
    gc.disable()
    try:
        model = mg.MLP(2, [3, 1])
        (model.unrolled([1, 2]) * model([[1, 2]])[0]).backward()
        del model
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_result_without_requires_grad_retains_no_graph():
    w, X = Value(np.ones((50, 50))), np.ones((100, 50))
    running_mean, active_sum, allocated_bytes = np.zeros(50), 0, []
    with trace_memory():
        for _ in range(60):
            h = (X @ w).tanh()
            running_mean = 0.9 * running_mean + 0.1 * h.mean(0).detach()
            active_sum += (h > 0).mean()
            h.sum().backward()
            allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    assert allocated_bytes[-1] < allocated_bytes[10] + X.nbytes
    assert (running_mean.op, running_mean.inputs) == (None, ())
    assert (active_sum.op, active_sum.data) == (None, 60)
