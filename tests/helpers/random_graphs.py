"""Random graphs with reused nodes, broadcasting, and scalars mixed with arrays."""

import numpy as np
from hypothesis import strategies as st

import microgrift as mg
from tests.helpers.op_samples import reduce_to_scalar

SHAPES = [(), (), (3,), (2, 1), (2, 3), (1, 3), (2, 2, 3)]
BINARY_FUNCTIONS = [
    lambda a, b: a + b,
    lambda a, b: a - 2 * b,
    lambda a, b: (a * b).tanh(),
    lambda a, b: a / (b * b + 1),
    lambda a, b: (a.sigmoid() + 0.5) ** b.cos(),
    lambda a, b: a.softplus() - b.mean(),
    lambda a, b: a.logsumexp(-1, keepdims=True) * b.sin() if a.shape else -a,
    lambda a, b: a[..., ::-1] + b.reshape(-1)[[0, 0]].sum() if a.shape else a * 1,
    lambda a, b: mg.stack([a.sum(), b.var(), 1.0]).softmax(),
    lambda a, b: mg.where(a > 0.123, a, b.sin()),
]

# Generates `(shapes, operations)`: the shapes of the leaves, and for each further node a tuple
# `(function, left_index, right_index)` whose indices select two earlier nodes as its inputs.
random_graphs = st.tuples(
    st.lists(st.sampled_from(SHAPES), min_size=1, max_size=3),
    st.lists(
        st.tuples(st.sampled_from(BINARY_FUNCTIONS), st.integers(0, 9), st.integers(0, 9)),
        min_size=1,
        max_size=9,
    ),
)


def build_function(operations):
    """Return a function of the leaves that applies `operations` and returns a scalar Value."""

    def sum_nodes(*leaves):
        nodes = list(leaves)
        for function, left_index, right_index in operations:
            left, right = nodes[-1 - left_index % len(nodes)], nodes[right_index % len(nodes)]
            nodes.append(function(left, right))
        return sum(nodes)

    return reduce_to_scalar(sum_nodes)


def create_arrays(shapes, seed, dtype=float):
    """Return one array for each of `shapes`, uniformly distributed on [-1, 1)."""
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
