"""Compiled programs that cannot pass a test by falling back to another way of executing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.dependencies import import_optional


def forbid_fallback(program):
    """Fail the test if `program` runs eagerly, or uses NumPy in place of the requested backend."""
    create_entry = program._create_entry

    def create_native_entry(*arguments):
        entry = create_entry(*arguments)
        assert "define" in program.llvm_ir
        return entry

    if program._backend == "llvm":
        import_optional("llvmlite")
        program._create_entry = create_native_entry
    program._run_backward = lambda output: pytest.fail("the program ran f eagerly")
    return program


def compile_without_fallback(f, optimizer=None, backend="numpy"):
    """Return `compile(f, optimizer, backend)`, after `forbid_fallback`."""
    if backend == "llvm":
        import_optional("llvmlite")
    return forbid_fallback(mg.compile(f, optimizer, backend))


def assert_matches_eager(program, f, leaves, *inputs, tolerance=1e-12):
    """Compare the result and the gradients of `program(*inputs)` with those of `f(*inputs)`."""
    for leaf in leaves:
        leaf.grad = 0
    expected = f(*(mg.Value(x, requires_grad=False) for x in inputs))
    expected.backward()
    expected_gradients = [np.copy(leaf.grad) for leaf in leaves]
    for leaf in leaves:
        leaf.grad = 0
    assert_allclose(program(*inputs), expected.data, tolerance, tolerance)
    for leaf, gradient in zip(leaves, expected_gradients):
        assert_allclose(leaf.grad, gradient, tolerance, tolerance, strict=True)
