"""Properties that hold on every graph."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import microgrift as mg
from microgrift import Value
from tests.helpers.compilation import compile_without_fallback
from tests.helpers.op_samples import compute_finite_differences, wrap_for_arrays
from tests.helpers.random_graphs import build_function, create_arrays, random_graphs

for_each_example_count = pytest.mark.parametrize(
    "example_count", [15, pytest.param(150, marks=pytest.mark.slow)]
)


@for_each_example_count
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-6), (np.float32, 1e-3)])
def test_backward_matches_finite_differences_and_preserves_inputs(dtype, tolerance, example_count):
    @settings(max_examples=example_count)
    @given(random_graphs)
    def check_graph(graph):
        shapes, operations = graph
        function, arrays = build_function(operations), create_arrays(shapes, 0, dtype)
        leaves = list(map(Value, arrays))
        output = function(*leaves)
        output.backward()
        assert output.dtype == dtype
        for index, (leaf, original) in enumerate(zip(leaves, create_arrays(shapes, 0, dtype))):
            expected = compute_finite_differences(
                wrap_for_arrays(function), [array.astype(float) for array in arrays], index
            )
            assert_allclose(leaf.grad, expected, tolerance, tolerance)
            assert leaf.grad.dtype == dtype if leaf.shape else type(leaf.grad) is float
            assert_array_equal([leaf.data, arrays[index]], [original, original])

    check_graph()


@for_each_example_count
def test_compile_matches_eager_execution_on_new_inputs(example_count):
    @settings(max_examples=example_count)
    @given(random_graphs)
    def check_graph(graph):
        shapes, operations = graph
        function, new_inputs = build_function(operations), create_arrays(shapes, 1)
        leaves = [Value(np.zeros(shape)) for shape in shapes]
        program = compile_without_fallback(
            lambda *inputs: function(*(leaf + x for leaf, x in zip(leaves, inputs)))
        )
        program(*create_arrays(shapes, 0))
        for leaf in leaves:
            leaf.grad = 0
        expected, expected_gradients = mg.value_and_grad(function, range(len(leaves)))(*new_inputs)
        assert_allclose(program(*new_inputs), expected, 1e-12, 1e-12)
        for leaf, expected_gradient in zip(leaves, expected_gradients):
            assert_allclose(leaf.grad, expected_gradient, 1e-11, 1e-12)

    check_graph()
