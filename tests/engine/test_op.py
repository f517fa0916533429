"""User-defined ops."""

import math
from collections import OrderedDict

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Op, Value
from tests.helpers.compilation import compile_without_fallback

hypot = Op("hypot", np.hypot, lambda g, out, a, b: g * a / out, lambda g, out, a, b: g * b / out)


def test_op_supports_backward_grad_compile_and_explain():
    a, b = Value(3), Value([4, 4])
    hypot(a, b).sum().backward()
    assert_allclose([a.grad, *b.grad], [1.2, 0.8, 0.8])
    assert_allclose(mg.grad(mg.grad(hypot))(3.0, 4.0), 16 / 125)
    assert compile_without_fallback(lambda b: hypot(a, b).sum())([0.0, 4.0]) == 8
    y = hypot(a, 4)
    assert [step.formula for step in mg.explain(y).steps] == ["a/y"]
    assert y.data == hypot(3, 4) == 5


def test_op_passes_a_copy_of_its_options_to_the_rule():
    scale = Op("scale", lambda x, factor: x * factor, lambda g, out, x, factor: g * factor)
    x, factor = Value([1, 1]), np.array([2.0, 3.0])
    y = scale(x, factor=factor).sum()
    factor[:] = 0
    y.backward()
    assert_allclose(x.grad, [2, 3])
    with pytest.raises(TypeError, match="as an operand"):
        scale(x, factor=x)


@pytest.mark.parametrize(
    "op, message",
    [
        (Op("f", np.add, lambda g, out, a, b: g), "no rule for operand 2"),
        (Op("f", np.add, lambda g, out, a, b: None, None), "rule of f .* returned None"),
        (Op("f", np.add, lambda g, out, a, b: (g, g), None), "returned a sequence"),
        (Op("f", np.add, lambda g, out: g, None), "rule of f .* positional"),
        (
            Op("f", np.add, lambda g, out, a, b: g[:2], None),
            r"rule of f .* returned .* \(2,\) .* \(3,\)",
        ),
        (Op("f", np.add, lambda g, out, a, b: g.__imul__(2), None), "read-only"),
        (Op("f", lambda a, b: a.__iadd__(b), None, None), "read-only"),
    ],
)
def test_op_with_invalid_definition_raises(op, message):
    with pytest.raises((TypeError, ValueError), match=message):
        op(Value([1, 2, 3]), Value([1, 2, 3])).sum().backward()


def test_op_with_float_only_rule_supports_only_first_derivatives():
    sine = Op("sine", math.sin, lambda g, out, x: g * math.cos(x))
    x = Value(0)
    assert mg.grad(sine)(0) == 1
    assert mg.explain(sine(x)).steps[0].formula == "sine′(x)"
    with pytest.raises(TypeError, match="math function"):
        mg.grad(mg.grad(sine))(0)
    with pytest.raises(TypeError, match="math function"):
        mg.compile(lambda: sine(x))()


def test_op_with_array_only_rule_is_named_in_the_hessian_error():
    ramp = Op("ramp", lambda x: x.clip(0), lambda g, out, x: g * (x > 0).view(np.int8))
    with pytest.raises(TypeError, match=r"rule of ramp.*view"):
        mg.hessian(lambda x: ramp(x).sum())([1.0, 2.0])


def test_op_output_is_copied_if_forward_reuses_a_buffer():
    buffer = np.zeros(3)
    exp = Op("exp", lambda x: np.exp(x, out=buffer[:1]), lambda g, out, x: g * out)
    x = Value([0])
    y = exp(x)
    exp(x + 1)
    y.backward()
    assert x.grad == 1


def test_op_is_exempt_from_common_subexpression_elimination():
    rng, w = np.random.default_rng(0), Value(1)
    add_noise = Op("add_noise", lambda x: x + rng.normal(), lambda g, out, x: g)
    assert compile_without_fallback(lambda: add_noise(w) - add_noise(w))() != 0


def test_op_copies_mapping_subclass_in_options():
    scale = Op("scale", lambda x, by: x * by["k"], lambda g, out, x, by: g * by["k"])
    x, by = Value(1.0), OrderedDict(k=2.0)
    output = scale(x, by=by)
    by["k"] = 5.0
    output.backward()
    assert x.grad == 2
