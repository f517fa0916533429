"""Reading and writing `.grad`."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import microgrift as mg
from microgrift import Value


def test_grad_arrays_share_no_memory():
    a, b, seed_gradient = Value([1, 2]), Value([3, 4]), np.ones(2)
    y = a + b
    y.backward(seed_gradient)
    a.grad[0] = y.grad[1] = seed_gradient[0] = 9
    assert_array_equal([a.grad, b.grad, y.grad], [[9, 1], [1, 1], [1, 9]])


@pytest.mark.parametrize("read_value", [repr, mg.draw, lambda p: p.grad, copy.deepcopy])
def test_grad_stays_undefined_when_it_is_only_read(read_value):
    used, unused = Value([1.0]), Value([1.0])
    used.sum().backward()
    read_value(unused)
    mg.SGD([used, unused], lr=0.5, weight_decay=1).step()
    assert (used.item(), unused.item()) == (0, 1)


def test_grad_becomes_defined_when_an_element_is_written():
    p = Value([1.0, 1.0])
    p.grad[0] = 2
    mg.SGD([p], lr=0.5).step()
    assert_array_equal(p.data, [0, 1])


def test_grad_of_an_indexed_leaf_refers_to_the_leaf_gradient():
    w = Value([[1.0, 2.0], [3.0, 4.0]])
    assert w[0, 0].grad == 0
    (w * w).sum().backward()
    assert [[p.grad for p in row] for row in w] == [[2, 4], [6, 8]]
    assert_array_equal(w.T.reshape(-1)[1:].grad, [6, 4, 8])
    w[0].grad = 0
    w.T[0, 1].grad = 5
    assert_array_equal(w.grad, [[0, 0], [5, 8]])


def test_grad_of_a_reached_index_node_is_its_own():
    w = Value([1.0, 2.0])
    first = w[0]
    (3 * first + w.sum()).backward()
    assert (first.grad, w[0].grad) == (3, 4)
