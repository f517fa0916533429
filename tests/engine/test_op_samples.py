"""Every op, against finite differences, PyTorch, and its own compiled and explained forms."""

import inspect
import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from microgrift import Op, Value
from microgrift.engine import Tracer, array_ops, trace_ops
from tests.helpers.compilation import compile_without_fallback
from tests.helpers.op_samples import (
    SAMPLES,
    compute_finite_differences,
    create_weights,
    for_each_sample,
    for_each_sample_mostly_slow,
    reduce_to_scalar,
    wrap_for_arrays,
)


def evaluate_with_gradients(function, arguments):
    leaves = list(map(Value, arguments))
    output = function(*leaves)
    output.backward()
    return output, [leaf.grad for leaf in leaves]


def find_placeholder_formulas(explanation):
    """Return the formulas, `f′(x)` or `…(x)`, that stand in for rules that cannot be traced."""
    formulas = [step.formula for step in explanation.steps]
    return [formula for formula in formulas if "′" in formula or formula.startswith("…(")]


def test_samples_cover_every_differentiable_op():
    modules = [module for name, module in sys.modules.items() if name.startswith("microgrift.")]
    variables = [variable for module in modules for variable in vars(module).values()]
    differentiable_ops = {op for op in variables if isinstance(op, Op) and any(op.rules)}
    with trace_ops(tracer := Tracer()):
        for sample in SAMPLES:
            function = reduce_to_scalar(lambda *args, f=sample.function: f(*args) ** 2)
            mg.grad(function)(*map(Value, sample.create_arguments()))
    assert differentiable_ops <= {call.op for call in tracer.calls.values()} | {array_ops.astype}


@for_each_sample
def test_op_first_derivatives_match_finite_differences(sample):
    function, arguments = reduce_to_scalar(sample.function), sample.create_arguments()
    for index, actual in enumerate(evaluate_with_gradients(function, arguments)[1]):
        expected = compute_finite_differences(wrap_for_arrays(function), arguments, index)
        assert np.shape(actual) == sample.shapes[index]
        assert_allclose(actual, expected, 1e-6, 1e-8)


@for_each_sample_mostly_slow
def test_op_second_derivatives_match_finite_differences(sample):
    function = reduce_to_scalar(lambda *args: sample.function(*args).sin())
    arguments = sample.create_arguments()
    indices = range(len(arguments))
    hessian_blocks = mg.hessian(function, tuple(indices))(*arguments)
    for i in indices:
        for j in indices:
            expected = compute_finite_differences(
                lambda *args, i=i: evaluate_with_gradients(function, args)[1][i], arguments, j
            )
            assert_allclose(hessian_blocks[i][j], expected, 1e-5, 1e-7)


@pytest.mark.slow  # importing PyTorch takes seconds
@for_each_sample
def test_op_matches_pytorch(sample, torch):
    arguments = sample.create_arguments()
    leaves = list(map(Value, arguments))
    tensors = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arguments]
    actual = sample.function(*leaves)
    if sample.torch_function:
        expected = sample.torch_function(torch, *tensors)
    else:
        expected = sample.function(*tensors)
    assert actual.shape == expected.shape
    assert_allclose(actual.data, expected.detach(), 1e-12, 1e-14)
    actual.backward(create_weights(actual.shape))
    expected.backward(torch.tensor(create_weights(actual.shape)))
    for leaf, tensor in zip(leaves, tensors):
        assert_allclose(leaf.grad, tensor.grad, 1e-11, 1e-13)


@for_each_sample
def test_op_preserves_float32(sample):
    leaves = list(map(Value, sample.create_arguments(dtype=np.float32)))
    output = sample.function(*leaves)
    assert output.dtype == np.float32
    output.backward(create_weights(output.shape))
    _, expected_gradients = evaluate_with_gradients(
        reduce_to_scalar(sample.function), sample.create_arguments()
    )
    for leaf, expected in zip(leaves, expected_gradients):
        assert leaf.grad.dtype == np.float32 if leaf.shape else type(leaf.grad) is float
        assert_allclose(leaf.grad, expected, 1e-3, 1e-4)


@for_each_sample_mostly_slow
@pytest.mark.parametrize("dtype, tolerance", [(float, 1e-12), (np.float32, 1e-5)])
def test_compiled_op_matches_eager_execution_on_new_inputs(sample, dtype, tolerance):
    function = reduce_to_scalar(sample.function)
    leaves = list(map(Value, sample.create_arguments(0, dtype)))
    program = compile_without_fallback(lambda: function(*leaves))
    program()
    new_arguments = sample.create_arguments(1, dtype)
    for leaf, data in zip(leaves, new_arguments):
        leaf.data, leaf.grad = data, 0
    expected_output, expected_gradients = evaluate_with_gradients(function, new_arguments)
    assert_allclose(program(), expected_output.data, tolerance, tolerance)
    for leaf, expected in zip(leaves, expected_gradients):
        assert_allclose(leaf.grad, expected, tolerance, tolerance)
        assert np.asarray(leaf.grad).dtype == np.asarray(expected).dtype


@for_each_sample_mostly_slow
def test_compiled_op_source_runs_standalone(sample):
    function, arguments = reduce_to_scalar(sample.function), sample.create_arguments()
    leaves = [Value(x, f"x{index}") for index, x in enumerate(arguments)]
    (program := mg.compile(lambda: function(*leaves)))()
    exec(program.source, namespace := {})
    generated_function = namespace["forward_and_backward"]
    indices = [int(name[1:]) for name in inspect.signature(generated_function).parameters]
    output, *gradients = generated_function(*(arguments[index] for index in indices))
    assert_allclose(output, function(*leaves).data, 1e-12, 1e-12)
    for index, actual in zip(indices, gradients, strict=True):
        assert_allclose(actual, leaves[index].grad, 1e-12, 1e-12)


@for_each_sample_mostly_slow
def test_op_passes_gradcheck(sample):
    assert mg.gradcheck(sample.function, *sample.create_arguments())


@for_each_sample_mostly_slow
def test_op_is_explained_and_drawn(sample):
    leaves = list(map(Value, sample.create_arguments()))
    output = reduce_to_scalar(sample.function)(*leaves)
    explanation = mg.explain(output)
    output.backward()
    totals = {step.input: step.total for step in explanation.steps}
    for leaf in leaves:
        assert_allclose(totals[leaf], leaf.grad, 1e-12, 1e-14)
        assert_allclose(explanation.why(leaf).gradient, leaf.grad, 1e-12, 1e-14)
    assert find_placeholder_formulas(explanation) == []
    assert "′" not in str(explanation)
    assert mg.draw(output).source.count("->") >= len(leaves)


@pytest.mark.parametrize("detail", ["ops", "names"])
def test_find_placeholder_formulas_detects_an_untraceable_rule(detail):
    sine = Op("sine", math.sin, lambda g, out, x: g * math.cos(x))
    x = Value(1.0)
    assert len(find_placeholder_formulas(mg.explain(sine(x) * 2, detail=detail))) == 1
