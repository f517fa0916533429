"""The backward pass: accumulation, depth and threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import microgrift as mg
from microgrift import Value


def test_backward_accumulates_only_in_leaves():
    x = Value(3)
    h = 2 * x
    (h * 1).backward()
    (h * 10).backward()
    assert (x.grad, h.grad) == (22, 10)
    y = h * h
    x.grad = 0
    y.backward()
    y.backward()
    assert (x.grad, h.grad) == (48, 12)


def test_backward_handles_exponentially_many_paths():
    y = x = Value(1)
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad == 2**100


@pytest.mark.parametrize("depth", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_backward_has_no_depth_limit(depth):
    x = Value(1)
    total = sum(x for _ in range(depth))
    total.backward()
    del total  # deallocation must not overflow the stack either
    assert x.grad == depth


def test_backward_loses_no_contribution_across_threads():
    w, switch_interval = Value(np.ones(50_000)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (w.sum() + w.data[0]).backward(), range(400)))
    finally:
        sys.setswitchinterval(switch_interval)
    assert_array_equal(w.grad, 400)


def test_backward_gives_each_gradient_the_dtype_of_its_leaf():
    a, b = Value(np.ones(2, np.float32)), Value(np.ones(2))
    (a * b).sum().backward()
    assert (a.grad.dtype, b.grad.dtype) == (np.float32, np.float64)
    assert mg.hessian(lambda x: ((x * np.ones(2)) ** 2).sum())(a.data).dtype == np.float32
