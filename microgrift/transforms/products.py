"""Products with the Jacobian of a function, which is never formed: `jvp` and `vjp`."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import reduce
from operator import add

import numpy as np

from ..engine import (
    Tensor,
    Value,
    array_ops,
    get_data,
    get_thread_state,
    require_finite,
)
from ..functions import to_operand
from ..utils import get_shape, has_nan, to_data
from .derivatives import Function, TracedCall, Tree
from .tangents import Tangent, create_seed_tangent, propagate_tangents


def jvp(f: Function, primals: Sequence[object], tangents: Sequence[object]) -> tuple[Tree, Tree]:
    """Compute `f(*primals)` and its derivative along `tangents`, in one forward-mode pass.

    Parameters
    ----------
    f
        A function that returns a number, an array, or nested dicts, lists and tuples of them.
    primals
        A tuple or list of the positional arguments of `f`, each as described for `grad`.
    tangents
        The direction, with the structure and the shapes of `primals`. Each tangent is converted to
        the dtype of its primal.

    Returns
    -------
    tuple
        The result of `f`, and the Jacobian-vector product, which has the same structure. Their
        types are as described for `grad`.

    Raises
    ------
    TypeError
        If `primals` or `tangents` is not a tuple or list, or if their structures differ.
    ValueError
        If a tangent does not have the shape of its primal.
    FloatingPointError
        If the result of `f` is not finite, or if its tangent is nan.

    Examples
    --------
    >>> jvp(lambda x, y: x * y, (2.0, 5.0), (1.0, 0.0))
    (10.0, 5.0)
    """
    for name, argument in (("primals", primals), ("tangents", tangents)):
        if not isinstance(argument, tuple | list):
            raise TypeError(
                f"{name} must be a tuple or list with one item for each argument of f, got "
                f"{type(argument).__name__}; for one argument, write (x,)"
            )
    call = _trace_call(f, primals)
    directions = dict(_match_tree(call.input_trees, tangents, "tangents"))
    call.register_directions(directions.values())
    is_traced = get_thread_state().tracer is not None
    # A support can depend on the data, as it does after `max`, so `compile` must not record one.
    create_seed = Tangent if is_traced else create_seed_tangent
    seeds = {x: create_seed(t if call.create_graph else get_data(t)) for x, t in directions.items()}
    node_tangents = propagate_tangents(call.nodes, seeds, call.create_graph)

    def get_tangent(output: Value) -> Tensor:
        require_finite(output)
        if output not in node_tangents:
            return call.convert_result(np.zeros(output.shape, np.result_type(output.dtype, 0.0)))
        if not is_traced and has_nan(get_data(node_tangents[output].data)):
            origin = next(x for x, t in node_tangents.items() if has_nan(get_data(t.data)))
            cause = "tangents contains nan"
            if origin not in seeds:
                cause = f"the first nan is at {origin.op}, where a derivative is inf or undefined"
            raise FloatingPointError(f"the tangent of the result of f is nan: {cause}")
        return call.convert_result(node_tangents[output].data)

    return call.map_outputs(call.convert_result), call.map_outputs(get_tangent)


def vjp(f: Function, *primals: object) -> tuple[Tree, Callable[[object], tuple[Tree, ...]]]:
    """Compute `f(*primals)`, and a function that backpropagates any upstream gradient from it.

    Parameters
    ----------
    f
        A function that returns a number, an array, or nested dicts, lists and tuples of them.
    *primals
        The positional arguments of `f`, each as described for `grad`.

    Returns
    -------
    tuple
        The result of `f`, and a function that may be called many times. It takes a cotangent with
        the structure and the shapes of the result, and returns a tuple with the vector-Jacobian
        product for each of `primals`. The types are as described for `grad`.

    Raises
    ------
    TypeError, ValueError
        From the returned function, if the cotangent has another structure or shape.
    FloatingPointError
        From the returned function, if the result of `f` is not finite or a gradient is nan.

    Examples
    --------
    >>> result, compute_vjp = vjp(lambda x, y: x * y, 2.0, 5.0)
    >>> result, compute_vjp(1.0)
    (10.0, (5.0, 2.0))
    """
    traced_call = _trace_call(f, primals)

    def compute_vjp(cotangent: object) -> tuple[Tree, ...]:
        pairs = _match_tree(traced_call.output_tree, cotangent, "cotangent")
        call = copy(traced_call)
        call.register_directions(seed for _, seed in pairs)
        rows = [
            call.compute_vjp(output, seed if call.create_graph else get_data(seed))
            for output, seed in pairs
        ]
        zeros: list[Tensor] = [np.zeros(x.shape, x.dtype) for x in call.inputs]
        return tuple(call.unflatten([reduce(add, terms) for terms in zip(*(rows or [zeros]))]))

    return traced_call.map_outputs(traced_call.convert_result), compute_vjp


def _trace_call(f: Function, primals: Sequence[object]) -> TracedCall:
    if not primals:
        raise ValueError("primals is empty; pass at least one argument of f")
    return TracedCall(f, range(len(primals)), primals, {}, allows_tree_output=True)


def _match_tree(reference: Tree, tree: object, path: str) -> list[tuple[Value, Tensor]]:
    """Pair each Value in `reference` with the array at the same position in `tree`."""
    if reference is None and tree is None:
        return []
    if isinstance(reference, Value):
        try:
            operand = to_operand(tree)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{path} must be a number or an array: {error}") from None
        if (shape := get_shape(get_data(operand))) != reference.shape:
            raise ValueError(f"{path} must have shape {reference.shape}, got shape {shape}")
        dtype = np.result_type(reference.dtype, 0.0)
        if isinstance(operand, Value):
            return [(reference, array_ops.astype(operand, dtype=dtype.type))]
        return [(reference, to_data(np.array(operand, dtype)))]
    if isinstance(reference, Mapping):
        if not isinstance(tree, Mapping) or tree.keys() != reference.keys():
            actual = f"keys {list(tree)}" if isinstance(tree, Mapping) else type(tree).__name__
            raise TypeError(f"{path} must be a dict with keys {list(reference)}, got {actual}")
        keys = list(reference)
    elif reference is None:
        raise TypeError(f"{path} must be None, got {type(tree).__name__}")
    elif not isinstance(tree, list | tuple) or len(tree) != len(reference):
        actual = f"length {len(tree)}" if isinstance(tree, list | tuple) else type(tree).__name__
        raise TypeError(f"{path} must be a tuple or list of length {len(reference)}, got {actual}")
    else:
        keys = list(range(len(reference)))
    return [pair for k in keys for pair in _match_tree(reference[k], tree[k], f"{path}[{k!r}]")]
