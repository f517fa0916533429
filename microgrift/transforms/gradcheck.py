"""`gradcheck`: comparing derivatives with finite differences, and locating an incorrect rule."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from ..engine import (
    Tensor,
    Tracer,
    Value,
    array_ops,
    compute_gradients,
    enable_grad,
    get_base_and_index,
    get_data,
    get_op_call,
    inference_mode,
    list_leaves,
    sort_topologically,
    substitute_float64_data,
    trace_ops,
)
from ..functions import to_operand, to_value
from ..utils import FLOAT_DTYPES, Array, Data, get_dtype, get_shape, is_finite, to_data
from .derivatives import Function, MaybeConstantFunction, jacobian

Index: TypeAlias = tuple[int, ...]

RELATIVE_TOLERANCE = 1e-5  # in addition to the error bound of the finite difference
MAX_ELEMENTS = (
    20_000  # each input element costs calls of f, and each output element a backward pass
)
MAX_JACOBIAN_SIZE = 10_000_000
MACHINE_EPSILON = float(np.finfo(float).eps)


class Mismatch(NamedTuple):
    """An element of the Jacobian whose analytical and numerical values disagree."""

    output_index: Index
    input_index: Index
    analytical: float
    numerical: float
    hint: str = ""

    def __str__(self) -> str:
        location = f" at element {list(self.input_index)}" if self.input_index else ""
        location += f" for output element {list(self.output_index)}" if self.output_index else ""
        text = f"{self.analytical:.8g}{location}, but finite differences give {self.numerical:.8g}"
        return f"{text} ({self.hint})" if self.hint else text


class Variable(NamedTuple):
    """An argument or a leaf, and the result of `f` as a function of it alone."""

    point: Array
    evaluate: Callable[[Array], Array]
    compute_jacobian: Callable[[float], Array]  # at `point`, with this upstream gradient


class LayerStateTracer(Tracer):
    """Makes `stack` restore the attributes that a layer replaces, such as running statistics."""

    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self.stack = stack

    def record_side_effect(self, layer: object, description: str) -> None:
        self.stack.callback(vars(layer).update, dict(vars(layer)))  # the earliest is applied last


@np.errstate(all="ignore")
def gradcheck(f: Function, *args: object, params: Iterable[Value] = ()) -> bool:
    """Compare every derivative of `f(*args)` with central finite differences.

    The tolerance is a relative error of 1e-5, plus the error bound of the finite difference.

    Parameters
    ----------
    f
        A function that returns a scalar or an array, such as an `Op`.
    *args
        The point at which to check. Each numeric argument is copied to a float64 Value. Masks,
        Values that require no gradient, and integers that `f` does not accept as floats, such as
        class labels, are passed unchanged and are not checked.
    params
        Leaves that `f` uses, such as `model.parameters()`, which are checked too unless they are
        frozen. They are float64 during the check. Their data and gradients are left unchanged.

    Returns
    -------
    bool
        True. A mismatch raises an exception.

    Raises
    ------
    AssertionError
        If a derivative is incorrect. The message names the op whose VJP rule is responsible.
    ValueError
        If `f` is random, is not finite at `args`, or uses nothing that is checked; or if an
        argument, a leaf or the result has over 20,000 elements, or a Jacobian over 10,000,000.

    Examples
    --------
    >>> gradcheck(lambda x, y: (x * y).tanh(), 0.5, [1.0, 2.0])
    True
    >>> w = Value([1.0, 2.0])
    >>> gradcheck(lambda: (w * w).sum(), params=[w])
    True
    """
    leaves = {
        p: f"params[{i}] ({p.label})" if p.label else f"params[{i}]"
        for i, p in enumerate(list_leaves(params, "gradcheck"))
        if p.requires_grad
    }
    with ExitStack() as stack:
        for base in {get_base_and_index(p)[0] for p in leaves}:
            stack.enter_context(substitute_float64_data(base, get_data(base)))
        _check_gradients(f, args, leaves, LayerStateTracer(stack))
    return True


def _check_gradients(
    f: Function, args: Sequence[object], leaves: dict[Value, str], tracer: Tracer
) -> None:
    """Raise unless the derivatives for the numeric arguments and the named `leaves` agree."""
    with trace_ops(tracer):
        checked_indices = _list_checked_indices(f, args)
    if not checked_indices and not leaves:  # calling f with floats then shows why it refuses them
        checked_indices = [i for i, x in enumerate(args) if _get_dtype_kind(x) in ("i", "u")]
    inputs = {i: Value(_to_float64(args[i])) for i in checked_indices}
    arguments = [inputs.get(i, argument) for i, argument in enumerate(args)]
    with enable_grad(), trace_ops(tracer):
        output = to_operand(f(*arguments))
    nodes = sort_topologically([output]) if isinstance(output, Value) else []
    if not leaves and (not inputs or (len(nodes) > 1 and set(inputs.values()).isdisjoint(nodes))):
        raise ValueError(
            "gradcheck has nothing to check: f must compute from its arguments, which are copied; "
            "to check the weights of a model, pass params=model.parameters(), not all frozen"
        )

    # The leaves are first, because their names locate a mismatch better than an argument's index.
    variables = {name: _select_leaf(partial(f, *arguments), p) for p, name in leaves.items()}
    for i, x in inputs.items():
        variables[f"input {i} of f"] = _select_argument(f, arguments, i, x.data)
    for name, variable in variables.items():
        if _find_mismatch(variable) is None:
            continue
        _require_deterministic(variable)
        if message := _find_incorrect_rule(nodes):
            raise AssertionError(message)
        # Every rule is correct, so allow for the rounding of large or float32 values inside f.
        rounding_error = sum(map(_estimate_rounding_error, nodes))
        if mismatch := _find_mismatch(variable, rounding_error):
            raise AssertionError(
                f"the gradient for {name} is {mismatch}. Every VJP rule is correct: "
                "look for a use of .data, .item(), detach() or an op whose rule is None"
            )
    used_bases = {get_base_and_index(node)[0] for node in nodes}
    if leaves and used_bases.isdisjoint(get_base_and_index(p)[0] for p in leaves):
        raise ValueError(
            "gradcheck has nothing to check in params: the result of f depends on none of them; "
            "pass the parameters of the model that f calls"
        )


def _to_float64(x: object) -> Array:
    """Return a float64 copy of the data in a Value, an array or a nested list."""
    return np.array(get_data(to_operand(x)), float)


# The result of f as a function of one argument or one leaf


def _select_argument(f: Function, args: Sequence[object], index: int, point: Data) -> Variable:
    """Return the argument at `index` as a variable, with the other arguments fixed."""

    def call_f(x: object) -> Tensor:
        return to_operand(f(*args[:index], x, *args[index + 1 :]))

    def compute_jacobian(upstream: float) -> Array:
        scaled_f = call_f if upstream == 1 else lambda x: call_f(x) * upstream
        return np.asarray(jacobian(MaybeConstantFunction(scaled_f))(_to_float64(point)))

    return Variable(_to_float64(point), lambda x: _to_float64(call_f(Value(x))), compute_jacobian)


def _select_leaf(f: Callable[[], object], leaf: Value) -> Variable:
    """Return a leaf that `f` uses as a variable. `f` may also use its base, or other views."""
    base, key = get_base_and_index(leaf)

    def evaluate(x: Array) -> Array:
        data = _to_float64(base)
        data[key] = x
        with substitute_float64_data(base, data):
            return _to_float64(f())

    def compute_jacobian(upstream: float) -> Array:
        with enable_grad():
            output = to_value(f())
        nodes = sort_topologically([output])
        aliases = [node for node in nodes if get_base_and_index(node)[0] is base]
        rows = np.zeros((*output.shape, *leaf.shape))
        for index in np.ndindex(output.shape) if aliases else ():
            seed_gradient, row = np.zeros(output.shape, output.dtype), np.zeros(base.shape)
            seed_gradient[index] = upstream
            gradients = compute_gradients(nodes, to_data(seed_gradient), aliases)
            for alias in gradients.keys() & aliases:
                row[get_base_and_index(alias)[1]] += gradients[alias]
            rows[index] = row[key]
        return rows

    return Variable(_to_float64(leaf), evaluate, compute_jacobian)


# Selecting the arguments to check


def _list_checked_indices(f: Function, args: Sequence[object]) -> list[int]:
    """Return the indices of the numeric arguments, except for the integers that `f` requires."""
    kinds = {i: _get_dtype_kind(argument) for i, argument in enumerate(args)}
    numeric_indices = [i for i, kind in kinds.items() if kind in ("f", "i", "u")]
    integer_indices = [i for i in numeric_indices if kinds[i] != "f"]
    if not integer_indices:
        return numeric_indices
    # Exclude as few integers as possible. Trying every subset would take exponential time.
    for excluded_count in (0, 1, 2, len(integer_indices)):
        for excluded_indices in combinations(integer_indices, excluded_count):
            indices = [i for i in numeric_indices if i not in excluded_indices]
            if indices and _can_perturb_integers(f, args, indices):
                return indices
    return [i for i in numeric_indices if i not in integer_indices]


def _get_dtype_kind(argument: object) -> str | None:
    """Return NumPy's `dtype.kind` for an argument, or None for a constant Value."""
    if isinstance(argument, Value):
        return "f" if argument.requires_grad else None
    return np.asarray(argument).dtype.kind


@inference_mode()
def _can_perturb_integers(f: Function, args: Sequence[object], indices: list[int]) -> bool:
    """Return whether `f` is finite when the integer arguments among `indices` are perturbed."""
    for step in (1e-5, -1e-5):
        arguments = list(args)
        for i in indices:
            perturbation = 0 if _get_dtype_kind(args[i]) == "f" else step
            arguments[i] = Value(_to_float64(args[i]) + perturbation)
        try:
            if not is_finite(_to_float64(f(*arguments))):
                return False
        except (ValueError, LookupError, TypeError, AttributeError, FloatingPointError):
            return False
    return True


# Comparing with finite differences


@inference_mode()
def _find_mismatch(variable: Variable, rounding_error: float = 0.0) -> Mismatch | None:
    """Return the first derivative for `variable` that disagrees with finite differences."""
    x = variable.point

    def evaluate_perturbed(index: Index, step: float) -> Array:
        perturbed = x.copy()
        perturbed[index] += step
        return variable.evaluate(perturbed)

    y = variable.evaluate(x)
    if y.size * x.size > MAX_JACOBIAN_SIZE or max(y.size, x.size) > MAX_ELEMENTS:
        raise ValueError(
            f"gradcheck supports up to {MAX_ELEMENTS:,} elements and {MAX_JACOBIAN_SIZE:,} "
            f"derivatives, but f maps {x.size:,} elements to {y.size:,}; "
            "use smaller arguments, or sum the result"
        )
    if not is_finite(y):
        raise ValueError("gradcheck requires a point where f is finite, but f returned inf or nan")
    noise = 4 * (rounding_error + MACHINE_EPSILON * (np.abs(y) + 1.0))  # the absolute error of y

    # An upstream gradient of 1 hides a rule that does not multiply by it, so -2 is tested too.
    derivatives, scaled = variable.compute_jacobian(1.0), variable.compute_jacobian(-2.0)
    is_nonlinear_in_g = ~np.isclose(
        scaled, -2 * derivatives, RELATIVE_TOLERANCE, noise.max(initial=0), equal_nan=True
    )
    for input_index in np.ndindex(x.shape):
        analytical, magnitude = derivatives[..., *input_index], abs(x.item(input_index))
        evaluate = partial(evaluate_perturbed, input_index)
        numerical, error_bound = _estimate_derivative(evaluate, magnitude, analytical, noise)
        error = np.abs(analytical - numerical)
        is_incorrect = ~(error <= RELATIVE_TOLERANCE * np.abs(numerical) + error_bound)
        if is_incorrect.any():
            i = _find_first_true(is_incorrect)
            step = 1e-7 * (magnitude or 1.0)
            forward, backward = (evaluate(step) - y)[i] / step, (y - evaluate(-step))[i] / step
            hint = ""
            if is_nonlinear_in_g.any():
                hint = "a rule must multiply by g"
            elif abs(forward - backward) > error[i] + 2 * noise[i] / step:  # one-sided differences
                hint = "this is a non-differentiable point, so try another"
            return Mismatch(i, input_index, float(analytical[i]), float(numerical[i]), hint)

    if is_nonlinear_in_g.any():
        i = _find_first_true(is_nonlinear_in_g)
        hint = "with an upstream gradient of -2: a rule must multiply by g"
        return Mismatch(i[: y.ndim], i[y.ndim :], scaled[i], -2 * derivatives[i], hint)
    return None


def _find_first_true(mask: Array) -> Index:
    return tuple(np.argwhere(mask)[0].tolist())


def _estimate_derivative(
    f: Callable[[float], Array], magnitude: float, analytical: Array, noise: Array
) -> tuple[Array, Data]:
    """Return the central difference of `f` at 0 that has the smallest error bound, and that bound.

    A large step has a large truncation error and a small step has a large rounding error, so
    several are tried. The search ends early at an estimate that agrees with `analytical`.
    """
    best_estimate = np.full(analytical.shape, np.nan)
    best_bound = np.full(analytical.shape, np.inf)
    for base_step in (1e-5, 1e-7, 1e-3, 1e-9):
        for step in sorted({base_step, base_step * (magnitude or 1.0)}, reverse=True):
            if (step := (magnitude + step) - magnitude) == 0:  # makes x + step representable
                continue
            estimate = (f(step) - f(-step)) / (2 * step)
            if np.all(np.abs(analytical - estimate) <= RELATIVE_TOLERANCE * np.abs(estimate)):
                return estimate, 0.0
            coarse_estimate = (f(2 * step) - f(-2 * step)) / (4 * step)
            error_bound = np.abs(estimate - coarse_estimate) + noise / step
            best_estimate = np.where(error_bound < best_bound, estimate, best_estimate)
            best_bound = np.fmin(error_bound, best_bound)
    return best_estimate, best_bound


# Diagnosing a mismatch


@inference_mode()
def _require_deterministic(variable: Variable) -> None:
    """Raise if calls of `f` at the same point differ, which invalidates finite differences."""
    first, *others = (variable.evaluate(variable.point) for _ in range(4))
    if not all(np.array_equal(first, other) for other in others):
        raise ValueError(
            "gradcheck requires a deterministic f, but calls with the same arguments gave "
            "different results; call model.eval() to disable dropout, or seed the generator in f"
        )


def _find_incorrect_rule(nodes: list[Value]) -> str | None:
    """Check each op separately on its recorded operands, and describe the first incorrect rule."""
    for node in nodes:
        if node.op in (None, array_ops.astype) or not is_finite(get_data(node)):
            continue
        op, arguments, operands, options = get_op_call(node)
        operands = [_to_float64(x) if get_dtype(x) == np.float32 else x for x in operands]
        for i, argument in enumerate(arguments):
            if not isinstance(argument, Value) or not argument.requires_grad:
                continue
            variable = _select_argument(partial(op, **options), operands, i, operands[i])
            try:
                mismatch = _find_mismatch(variable)
            except ValueError:  # the operand is too large, or a perturbation left the op's domain
                continue
            if mismatch:
                element = np.asarray(operands[i])[mismatch.input_index]
                detail = f", where that element is {element:g}" if mismatch.input_index else ""
                return (
                    f"the VJP rule of {op} for input {i} (counting from 0) gives {mismatch}, "
                    f"at {op}({', '.join(map(_format_operand, operands))}){detail}"
                )
    return None


def _format_operand(operand: Data) -> str:
    return f"shape {shape}" if (shape := get_shape(operand)) else f"{operand:g}"


def _estimate_rounding_error(node: Value) -> float:
    """Return the machine epsilon of a node's dtype times its largest finite magnitude."""
    if node.dtype not in FLOAT_DTYPES:
        return 0.0
    magnitudes = np.abs(_to_float64(node))
    return float(
        np.finfo(node.dtype).eps * magnitudes.max(initial=0, where=np.isfinite(magnitudes))
    )
