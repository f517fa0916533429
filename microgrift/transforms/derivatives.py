"""Derivatives of functions: `grad`, `value_and_grad`, `jacobian` and `hessian`.

When these transforms are nested, the inner backward pass runs on Values instead of arrays. Its
gradient is then a graph too, which the outer transform differentiates.

An argument may be a *tree*, like a pytree in JAX: nested dicts, lists and tuples of arrays.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar, overload

import numpy as np

from ..engine import (
    BackwardEdge,
    Tensor,
    Value,
    array_ops,
    compute_gradients,
    create_alias,
    create_nan_error,
    enable_grad,
    find_dependents,
    get_data,
    get_thread_state,
    is_created_before,
    require_finite,
    sort_topologically,
)
from ..functions import stack, to_operand, to_value
from ..utils import get_dtype, has_nan, to_data, to_float, warn_caller

Function: TypeAlias = Callable[..., object]
Argnums: TypeAlias = int | Sequence[int]
Tree: TypeAlias = Any  # a Tensor or a container of trees, depending on the arguments at run time
Result = TypeVar("Result", covariant=True)


class Derivative(Protocol[Result]):
    """The type of a transformed function. Outside `no_grad`, it maps Values to `Result`."""

    @overload
    def __call__(self, *args: Value, **kwargs: object) -> Result: ...
    @overload
    def __call__(self, *args: object, **kwargs: object) -> Tree: ...


class MaybeConstantFunction(partial[Tree]):
    """A function that may be constant without causing a warning, such as the derivative of 3x."""


@overload
def grad(f: Function, argnums: int = 0) -> Derivative[Value]: ...
@overload
def grad(f: Function, argnums: Sequence[int]) -> Derivative[tuple[Value, ...]]: ...
def grad(f: Function, argnums: Argnums = 0) -> Derivative[Tree]:
    """Create a function that computes the gradient of a scalar function.

    Parameters
    ----------
    f
        A function whose result has one element. It receives the selected arguments as Values.
    argnums
        The index of the positional argument to differentiate with respect to, or several indices.
        An argument is a number, an array, a Value, or nested dicts, lists and tuples of them.

    Returns
    -------
    callable
        Takes the arguments of `f`, and returns a gradient with the structure of the selected
        argument, or a tuple of gradients if `argnums` is a sequence. It changes no `.grad`.

        The gradient consists of floats and arrays. If a selected argument is a Value, or if `f`
        uses one from outside, it consists of Values instead, except under `no_grad`.

    Raises
    ------
    ValueError
        From the returned function, if the result of `f` does not have exactly one element.
    FloatingPointError
        From the returned function, if the result of `f` is not finite or the gradient is nan.

    Examples
    --------
    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    """
    compute_value_and_grad = value_and_grad(f, argnums)
    return MaybeConstantFunction(lambda *args, **kwargs: compute_value_and_grad(*args, **kwargs)[1])


@overload
def value_and_grad(f: Function, argnums: int = 0) -> Derivative[tuple[Value, Value]]: ...
@overload
def value_and_grad(
    f: Function, argnums: Sequence[int]
) -> Derivative[tuple[Value, tuple[Value, ...]]]: ...
def value_and_grad(f: Function, argnums: Argnums = 0) -> Derivative[Tree]:
    """Create a function that computes both the result and the gradient of a scalar function.

    Parameters
    ----------
    f
        A function whose result has one element.
    argnums
        The index of the positional argument to differentiate with respect to, or several indices.

    Returns
    -------
    callable
        Takes the arguments of `f`, calls it once, and returns `(result, gradient)`. The types of
        both, and the exceptions, are as described for `grad`.

    Examples
    --------
    >>> value_and_grad(lambda x, y: x * y, argnums=(0, 1))(2.0, 5.0)
    (10.0, (5.0, 2.0))
    """

    def compute_value_and_grad(*args: object, **kwargs: object) -> Tree:
        call = TracedCall(f, argnums, args, kwargs)
        if call.output.size != 1:
            raise ValueError(
                f"grad requires f to return a scalar, got shape {call.output.shape}; "
                "reduce it with .sum(), or use jacobian"
            )
        return call.convert_result(call.output), call.unflatten(call.compute_jacobian_row(0))

    return compute_value_and_grad


@overload
def jacobian(f: Function, argnums: int = 0) -> Derivative[Value]: ...
@overload
def jacobian(f: Function, argnums: Sequence[int]) -> Derivative[tuple[Value, ...]]: ...
def jacobian(f: Function, argnums: Argnums = 0) -> Derivative[Tree]:
    """Create a function that computes the Jacobian, with one backward pass per output element.

    Parameters
    ----------
    f
        A function that returns a scalar or an array.
    argnums
        The index of the positional argument to differentiate with respect to, or several indices.

    Returns
    -------
    callable
        Takes the arguments of `f`, and returns a Jacobian of shape `result.shape + argument.shape`,
        or a tuple of them if `argnums` is a sequence. Its type is as described for `grad`.

    Examples
    --------
    >>> jacobian(lambda x: x * x)([1.0, 2.0])
    array([[2., 0.],
           [0., 4.]])
    """

    def compute_jacobian(*args: object, **kwargs: object) -> Tree:
        call = TracedCall(f, argnums, args, kwargs)
        rows = [call.compute_jacobian_row(index) for index in range(call.output.size)]
        jacobians = []
        for i, x in enumerate(call.inputs):
            stacked_rows = stack(row[i] for row in rows) if rows else np.zeros(0, x.dtype)
            jacobians.append(array_ops.reshape(stacked_rows, shape=call.output.shape + x.shape))
        return call.unflatten(jacobians)

    return MaybeConstantFunction(compute_jacobian)


@overload
def hessian(f: Function, argnums: int = 0) -> Derivative[Value]: ...
@overload
def hessian(f: Function, argnums: Sequence[int]) -> Derivative[tuple[tuple[Value, ...], ...]]: ...
def hessian(f: Function, argnums: Argnums = 0) -> Derivative[Tree]:
    """Create a function that computes the Hessian, the Jacobian of the gradient.

    Parameters
    ----------
    f
        A function whose result has one element.
    argnums
        The index of the positional argument to differentiate with respect to, or several indices.
        Each selected argument must be a single number, array or Value.

    Returns
    -------
    callable
        Takes the arguments of `f`, and returns a Hessian of shape `argument.shape * 2`, or a tuple
        of tuples of blocks if `argnums` is a sequence. Its type is as described for `grad`.

    Examples
    --------
    >>> hessian(lambda x: x[0] ** 2 * x[1])([1.0, 3.0])
    array([[6., 2.],
           [2., 0.]])
    """
    if not isinstance(argnums, Sequence):
        return jacobian(grad(f, argnums), argnums)
    block_rows = [jacobian(grad(f, argnum), argnums) for argnum in argnums]

    def compute_blocks(*args: object, **kwargs: object) -> Tree:
        return tuple(compute_row(*args, **kwargs) for compute_row in block_rows)

    return compute_blocks


class TracedCall:
    """One call of `f`, with the graph from the arguments that `argnums` selects to the output."""

    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        allows_tree_output: bool = False,
    ) -> None:
        self.returns_tuple = isinstance(argnums, Sequence)
        indices = argnums if isinstance(argnums, Sequence) else [argnums]
        if not all(-len(args) <= i < len(args) for i in indices):
            raise TypeError(
                f"argnums={argnums} is out of range for {len(args)} positional arguments"
            )
        self.inputs: list[Value] = []  # one for each array in the selected arguments
        self.has_value_argument = False
        args = list(args)
        with enable_grad():
            for i in dict.fromkeys(i % len(args) for i in indices):
                args[i] = map_tree(self._create_input, args[i])
            if not self.inputs:
                raise ValueError(f"argnums={argnums} selects no number or array to differentiate")
            # The containers are copied because `f` may modify them.
            self.input_trees = [map_tree(lambda x: x, args[i], is_subtree=True) for i in indices]
            output = f(*args, **kwargs)
            if isinstance(output, Mapping) and not allows_tree_output:
                raise TypeError(
                    "f must return one array, got a dict; hessian also requires an array argument"
                )
            self.output_tree = (
                map_containers(to_value, output) if allows_tree_output else to_value(output)
            )
        self.outputs: list[Value] = []
        self.map_outputs(self.outputs.append)
        self.nodes = sort_topologically(self.outputs, since=self.inputs[0])

        # If the output depends on an older Value, so does the gradient, which must then be a graph.
        state = get_thread_state()
        self.create_graph = state.tracer is not None or (
            state.grad_enabled and any(is_created_before(x, self.inputs[0]) for x in self.nodes[:1])
        )
        self.returns_values = self.create_graph or (state.grad_enabled and self.has_value_argument)
        is_constant = find_dependents(self.nodes, self.inputs).isdisjoint(self.outputs)
        if is_constant and not isinstance(f, MaybeConstantFunction):
            warn_caller(
                "the result of f does not depend on its argument, so the derivative is zero; "
                "look for a use of .data, .item(), detach() or no_grad()"
            )

    @property
    def output(self) -> Value:
        """The result of an `f` that returns one array."""
        return self.outputs[0]

    def map_outputs(self, function: Callable[[Value], object]) -> Tree:
        """Apply `function` to each array in the result of `f`, and keep the structure."""
        return map_containers(function, self.output_tree)

    def register_directions(self, directions: Iterable[Tensor]) -> None:
        """Make the derivatives differentiable if a tangent or cotangent is a Value."""
        if get_thread_state().grad_enabled and any(isinstance(x, Value) for x in directions):
            self.create_graph = self.returns_values = True

    def compute_jacobian_row(self, flat_index: int) -> list[Tensor]:
        """Return the gradient of one output element with respect to each input."""
        one_hot = np.zeros(self.output.shape, get_dtype(to_float(get_data(self.output))))
        one_hot.flat[flat_index] = 1.0
        return self.compute_vjp(self.output, to_data(one_hot))

    def compute_vjp(self, output: Value, seed_gradient: Tensor) -> list[Tensor]:
        """Return the gradient of each input, given that of `output`."""
        require_finite(output)
        nodes = [x for x in self.nodes if not is_created_before(output, x)]
        gradients = compute_gradients(
            nodes, seed_gradient, self.inputs, create_graph=self.create_graph
        )
        for x in self.inputs:
            if x in gradients and has_nan(get_data(gradients[x])):
                edge_log: list[BackwardEdge] = []  # repeat the pass to find the op that caused it
                compute_gradients(nodes, get_data(seed_gradient), self.inputs, edge_log=edge_log)
                raise create_nan_error(edge_log, x)
        return [gradients[x] if x in gradients else np.zeros(x.shape, x.dtype) for x in self.inputs]

    def convert_result(self, x: Tensor) -> Tensor:
        """Return `x` as a Value if it may be differentiated again, or else as a float or array."""
        if self.returns_values:
            return to_value(x)
        return np.array(get_data(x)) if np.ndim(x) else float(get_data(x))

    def unflatten(self, derivatives: list[Tensor]) -> Tree:
        """Arrange one derivative per input in the structure of the selected arguments."""
        results: dict[object, Tensor] = dict(
            zip(self.inputs, map(self.convert_result, derivatives))
        )
        trees = [map_tree(results.__getitem__, tree, is_subtree=True) for tree in self.input_trees]
        return tuple(trees) if self.returns_tuple else trees[0]

    def _create_input(self, x: Tensor) -> Value:
        """Create a new node for `x`, so that nested transforms of the same Value stay distinct."""
        if isinstance(x, Value):
            self.has_value_argument = True
            self.inputs.append(create_alias(x, to_float(get_data(x)), requires_grad=True))
        else:
            self.inputs.append(Value(x))
        return self.inputs[-1]


def map_tree(function: Callable[[Tensor], Tensor], tree: Tree, is_subtree: bool = False) -> Tree:
    """Apply `function` to each array in `tree`, and return the results in the same structure.

    A list or tuple that converts to one array counts as one, unless it is a subtree whose items
    are already arrays, such as the `(weights, bias)` of one layer.
    """
    if isinstance(tree, Mapping):
        return {key: map_tree(function, child, True) for key, child in tree.items()}
    if not isinstance(tree, list | tuple):
        return function(to_operand(tree))
    if not is_subtree or not any(hasattr(child, "shape") for child in tree):
        with suppress(ValueError, TypeError):
            return function(to_operand(tree))
    return _rebuild_sequence(tree, [map_tree(function, child, True) for child in tree])


def map_containers(function: Callable[[Value], object], tree: Tree) -> Tree:
    """As `map_tree`, for a result: every list and tuple is a container, and None is kept."""
    if isinstance(tree, Mapping):
        return {key: map_containers(function, child) for key, child in tree.items()}
    if isinstance(tree, list | tuple):
        return _rebuild_sequence(tree, [map_containers(function, child) for child in tree])
    return None if tree is None else function(tree)


def _rebuild_sequence(sequence: Tree, children: list[Tree]) -> Tree:
    is_named_tuple = hasattr(sequence, "_fields")
    return type(sequence)(*children) if is_named_tuple else type(sequence)(children)
