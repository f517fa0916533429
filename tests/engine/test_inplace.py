"""An update of a parameter is either applied or rejected, and never lost."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Parameter, Value


@pytest.mark.parametrize(
    "update, expected",
    [
        ("*= 0.1", 0.2),
        ("-= Value(1)", 1),
        ("+= 1", 3),
        ("/= 4", 0.5),
        ("**= 3", 8),
        ("@= np.eye(2)", 2),
    ],
)
def test_inplace_operator_updates_a_leaf_under_no_grad(update, expected):
    w = Value([2, 2])
    namespace = {"w": w, "Value": Value, "np": np}
    loss_before_update = (w * w).sum()
    with mg.no_grad():
        exec(f"w {update}", namespace)
    assert namespace["w"] is w
    (loss_before_update + (w * w).sum()).backward()
    assert_allclose(w.grad, [4 + 2 * expected] * 2)


def test_inplace_operator_rejects_an_update_outside_no_grad():
    w, p = Value([1, 2]), Parameter(1.0)
    w.sum().backward()
    with pytest.raises(TypeError, match=r"no_grad.*p\.data -="):
        w -= 0.1 * w.grad
    with pytest.raises(TypeError, match=r"p\.data \*="):
        p *= 0.5


def test_inplace_operator_rebinds_an_accumulator():
    initial = total = Value([0, 0])
    assert not total.grad.any()
    total += Value([1, 2])
    assert_array_equal([initial.data, total.data], [[0, 0], [1, 2]])


def test_inplace_operator_in_forward_does_not_update_the_bias():
    class Line(mg.Module):
        def __init__(self):
            self.w, self.b = Parameter(0.0), Parameter(0.0)

        def forward(self, x):
            output = self.b
            output += self.w * x
            return output

    line = Line()
    for _ in range(100):
        loss = (line(1.0) - 5) ** 2 + (line(-1.0) + 1) ** 2
        line.zero_grad()
        loss.backward()
        mg.SGD(line.parameters(), 0.1).step()
    with mg.no_grad():
        assert_allclose([line(1.0).data, line.predict(1.0), line.b.data], [5, 5, 2])


@pytest.mark.parametrize("leaf_type", [Value, Parameter])
@pytest.mark.parametrize("data", [2.0, [1.0, 2.0]])
def test_inplace_operator_rejects_weight_decay_outside_no_grad(leaf_type, data):
    p = leaf_type(data)
    (p * p).sum().backward()
    with pytest.raises(TypeError, match="no_grad"):
        p -= 0.1 * (p.grad + 0.01 * p)
    assert_array_equal(p.data, data)


@pytest.mark.parametrize("data", [0.5, [0.5]])
def test_inplace_operator_allows_expressions_that_start_from_a_parameter(data):
    initial_state, w = Parameter(data), Parameter(0.3)
    for _ in range(3):  # micrograd's order: the forward pass runs before the gradients are reset
        h = initial_state
        h += (w * h).tanh()
        initial_state.grad = w.grad = 0
        h.sum().backward()
        expected = 1 + w.data / np.cosh(w.data * initial_state.data) ** 2
        assert_allclose(initial_state.grad, expected)
        pre_activation = initial_state
        pre_activation += w * 2.0
        assert pre_activation is not initial_state
        initial_state.data -= 0.1 * initial_state.grad


@pytest.mark.parametrize(
    "statement, expected",
    [
        ("for row in w: row -= 1", [[0, 1], [2, 3]]),
        ("for row in w:\n for x in row: x *= 2", [[2, 4], [6, 8]]),
        ("for row in w: row -= row.grad", [[-1, -2], [-3, -4]]),
        ("w[0].data -= 1", [[0, 1], [3, 4]]),
        ("w[0, 1].data -= 1", [[1, 1], [3, 4]]),
        ("w[:, ::-1][1].data[0] = 9", [[1, 2], [3, 9]]),
        ("w[..., None][-1] -= 1", [[1, 2], [2, 3]]),
        ("w[0] -= 1", [[0, 1], [3, 4]]),
        ("w[0][1] = 7", [[1, 7], [3, 4]]),
        ("w[[1]] = w[0] * 2", [[1, 2], [2, 4]]),
        ("w[w > 2] -= 3", [[1, 2], [0, 1]]),
    ],
)
@pytest.mark.parametrize("requires_grad", [True, False])
def test_indexed_write_under_no_grad_updates_the_leaf(statement, expected, requires_grad):
    w = Value([[1.0, 2.0], [3.0, 4.0]])
    loss = (w * w).sum()
    loss.backward()
    w.requires_grad = requires_grad
    with mg.no_grad():
        exec(statement, {"w": w})
    assert_array_equal(w.data, expected)
    w.grad = 0
    loss.backward()
    assert_array_equal(w.grad, [[2, 4], [6, 8]])  # the recorded graph keeps the old data


@pytest.mark.parametrize("statement", ["w[0] = 1", "w[0] -= 1", "w[0].data -= 1"])
def test_indexed_write_outside_no_grad_raises(statement):
    w = Value([1.0, 2.0])
    with pytest.raises((TypeError, AttributeError), match=r"\.data\["):
        exec(statement, {"w": w})
    assert_array_equal(w.data, [1, 2])


def test_view_from_no_grad_requires_no_gradient():
    w = Value(np.array([1.0, 2.0], np.float32))
    with mg.no_grad():
        first = w[0]
        assert (float(first), first.dtype, np.asarray(w[1:]).tolist()) == (1, np.float32, [2])
        with pytest.raises(IndexError):
            w[2]
    (w * first).sum().backward()
    assert_array_equal(w.grad, [1, 1])


def test_module_forward_under_no_grad_does_not_update_through_an_index():
    class Offset(mg.Module):
        def __init__(self):
            self.w = Parameter([1.0, 2.0])

        def forward(self, x):
            h = self.w[0]
            h += x
            return h

    model = Offset()
    with mg.no_grad():
        assert model(5.0).data == 6
    assert_array_equal(model.w.data, [1, 2])


def test_compiled_function_follows_a_view_from_no_grad():
    w = Value([1.0, 2.0])

    def compute_loss():
        with mg.no_grad():
            scale = w[1:][0]
        return w.sum() * scale

    program = mg.compile(compute_loss)
    assert program() == 6
    w.data = [1.0, 3.0]
    assert program() == 12


@pytest.mark.parametrize(
    "statement",
    ["for p in w: p -= 0.1 * p.grad", "with mg.no_grad(): scaled -= 0.1 * scaled.grad"],
)
def test_inplace_operator_rejects_update_of_result_from_its_gradient(statement):
    w = Value([1.0, 2.0])
    scaled = w * 0.1
    scaled.sum().backward()
    with pytest.raises(TypeError, match="leaf itself under no_grad"):
        exec(statement, {"w": w, "scaled": scaled, "mg": mg})


def test_inplace_operator_allows_residual_connection_after_reading_gradient():
    h = initial_state = Value([0.5])
    initial_state.sum().backward()
    assert initial_state.grad == 1
    h += (initial_state * h).tanh()
    assert_allclose([h.item(), initial_state.item()], [0.5 + np.tanh(0.25), 0.5])


def test_indexed_write_updates_frozen_leaf_outside_no_grad():
    w = Value([[1.0, 2.0]])
    w.sum().backward()
    w.requires_grad = False
    w[0][1].data -= 5
    assert_array_equal([w.data[0], w[0].grad], [[1, -3], [1, 1]])


@pytest.mark.parametrize("element", [None, "7"])
def test_indexed_write_rejects_non_numeric_element(element):
    w = Value([1.0, 2.0])
    with mg.no_grad(), pytest.raises(TypeError, match="real number"):
        w[0] = element


def test_indexed_gradient_can_be_scaled_in_place():
    w = Value([[1.0], [2.0]])
    (w * w).sum().backward()
    for row in w:
        row.grad *= 0.5
    assert_array_equal(w.grad, [[1], [2]])
