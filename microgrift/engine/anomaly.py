"""Anomaly detection: validating a backward pass, and tracing an inf or a nan to its source."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from ..utils import Data, get_shape, has_nan, is_finite, to_data
from .op import Op, Operand
from .storage import cast_like

if TYPE_CHECKING:
    from .value import Value

ElementIndex: TypeAlias = tuple[int, ...]

_MAX_FORMATTED_OPERANDS = 4

# Advice that is added to the error message when one of these ops produces an inf or a nan.
NON_FINITE_HINTS: dict[Op, str] = {}


class BackwardEdge(NamedTuple):
    """One application of a VJP rule: `node` passed `contribution` back to `input_node`."""

    node: Value
    operand_index: int
    input_node: Value
    upstream: Data
    contribution: Any  # data, or a Value if the backward pass is itself being recorded


class Anomaly(NamedTuple):
    """A node whose `data`, at the time of the forward pass, is inf or nan at `index`."""

    node: Value
    data: Data
    index: ElementIndex  # type: ignore[assignment]

    @property
    def element(self) -> Data:
        """The non-finite element."""
        return to_data(np.asarray(self.data)[self.index])


# Validation


def create_seed_gradient(
    root: Value, gradient: Operand | None = None, check_finite: bool = True
) -> Data:
    """Validate `root` as the start of a backward pass, and return its gradient."""
    if not root._requires_grad:
        raise RuntimeError(
            "this Value does not require a gradient: it was computed under no_grad(), "
            "or only from constants, comparisons, and detached or frozen Values"
        )
    if gradient is None and type(root._raw_data) is float and math.isfinite(root._raw_data):
        return 1.0
    if check_finite:
        require_finite(root)
    if gradient is None and root.size != 1:
        raise ValueError(
            f"a backward pass starts from one number, got shape {root.shape}; "
            "reduce it with .sum() or .mean(), or pass a gradient of that shape"
        )
    return cast_like(1.0 if gradient is None else gradient, root, "gradient")


def require_finite(root: Value) -> None:
    """Raise `FloatingPointError` if `root` is one number that is inf or nan."""
    if getattr(root._raw_data, "size", 1) == 1 and not is_finite(data := root._get_snapshot()):
        raise FloatingPointError(
            f"cannot differentiate a result that is {format_non_finite(data)}: "
            f"{describe_non_finite_value(root)}"
        )


def find_nan_leaf(leaf_gradients: Sequence[tuple[Value, Data]]) -> Value | None:
    """Return a leaf whose `.grad` would contain a nan after accumulation, if there is one."""
    # Fast path: if a sum over all elements is finite, then so is every element.
    checksum = 0.0
    for _, gradient in leaf_gradients:
        if type(gradient) is ndarray:
            flat = gradient if gradient.ndim == 1 else gradient.ravel("K")
            checksum += flat.dot(flat)
        else:
            checksum += float(gradient)
    if not math.isfinite(checksum):
        for leaf, gradient in leaf_gradients:
            if has_nan(gradient if leaf._grad is None else leaf._grad + gradient):
                return leaf
    return None


def create_nan_error(edge_log: list[BackwardEdge], leaf: Value) -> FloatingPointError:
    """Return the error for a backward pass that gave `leaf` a nan gradient."""
    cause = describe_non_finite_gradient(edge_log, leaf)
    return FloatingPointError(f"a gradient would be nan: {cause}")


# Anomalies in the forward pass


def find_anomalies(root: Value) -> list[Anomaly]:
    """Return the node where a nan in `root` arose, if any, and the node where its cause did."""
    data = root._get_snapshot()
    path = [Anomaly(root, data, _find_non_finite_index(data))]
    while causes := _find_non_finite_inputs(path[-1]):
        path.append(max(causes, key=_is_nan))
    nans = list(filter(_is_nan, path))
    return path[-1:] if _is_nan(path[-1]) else nans[-1:] + path[-1:]


def _is_nan(anomaly: Anomaly) -> bool:
    return has_nan(anomaly.element)


def _find_non_finite_inputs(anomaly: Anomaly) -> list[Anomaly]:
    """Follow the one element where possible, since an inf elsewhere may be a deliberate mask."""
    node, causes = anomaly.node, []
    for input_node, operand, needs_grad in zip(
        node._inputs, node._operands, node._needs_input_grad
    ):
        if not (needs_grad or input_node.label):
            continue
        is_elementwise = node.op is not None and node.op.elementwise
        index = _unbroadcast_index(anomaly.index, operand) if is_elementwise else None
        if index is None:
            preferred_index = anomaly.index if get_shape(operand) == node.shape else ()
            index = _find_non_finite_index(operand, preferred_index)
        if np.size(operand) and not is_finite(np.asarray(operand)[index]):
            causes.append(Anomaly(input_node, operand, index))
    return causes


def _unbroadcast_index(output_index: ElementIndex, operand: Data) -> ElementIndex | None:
    """Return the index of the element of `operand` that was broadcast to `output_index`."""
    shape = get_shape(operand)
    if len(shape) > len(output_index) or 0 in shape:
        return None
    trailing_index = output_index[len(output_index) - len(shape) :]
    return tuple(min(i, length - 1) for i, length in zip(trailing_index, shape))


def _find_non_finite_index(data: Data, preferred_index: ElementIndex = ()) -> ElementIndex:
    """Return the index of a nan, or else of an inf, preferably in `preferred_index`'s row."""
    array = np.asarray(data)
    for row in (preferred_index[:-1], ()):
        for mask in (np.isnan(array[row]), np.isinf(array[row])):
            if mask.any():
                return (*row, *np.argwhere(mask)[0].tolist())
    return (0,) * array.ndim


def describe_non_finite_value(root: Value) -> str:
    """Describe the ops that made `root` inf or nan."""

    def describe_anomaly(anomaly: Anomaly) -> str:
        node, element = anomaly.node, format_non_finite(anomaly.element)
        if node.op is None:
            return f"{node.label or 'a leaf'} holds {element}{_format_location(anomaly.index)}"
        return f"{_format_call(node, anomaly.index)} gave {element}"

    anomalies = find_anomalies(root)
    return ", after ".join(map(describe_anomaly, anomalies)) + _format_hint(anomalies[-1].node)


# Anomalies in the backward pass


def find_non_finite_edges(edge_log: list[BackwardEdge], leaf: Value) -> list[BackwardEdge]:
    """Return the edges that carried an inf or a nan to `leaf`, from the one where it arose."""
    incoming_edges = defaultdict(list)
    for edge in edge_log:
        if not is_finite(edge.contribution):
            incoming_edges[edge.input_node].append(edge)
    path: list[BackwardEdge] = []
    while candidates := incoming_edges[path[-1].node if path else leaf]:
        path.append(max(candidates, key=lambda edge: has_nan(edge.contribution)))
    return path[::-1]


def describe_non_finite_gradient(edge_log: list[BackwardEdge], leaf: Value) -> str:
    """Describe the ops that made the gradient of `leaf` inf or nan."""
    if not (path := find_non_finite_edges(edge_log, leaf)):
        return "it was not finite before this pass, or the sum of its contributions overflowed"
    node, _, _, upstream, contribution = first_edge = path[0]
    if not is_finite(upstream):
        return f"the gradient that reached {node.op} was already {format_non_finite(upstream)}"
    index = _find_non_finite_index(contribution) if get_shape(contribution) == node.shape else ()
    message = (
        f"the gradient through {_format_call(node, index)} is {format_non_finite(contribution)}"
    )
    nan_edges = [edge for edge in path if has_nan(edge.contribution)]
    if nan_edges and nan_edges[0] is not first_edge:
        message += f", which becomes nan at {nan_edges[0].node.op}"
    if has_nan(contribution) and np.any(upstream == 0):
        message += (
            ", because 0 times inf or nan is nan. Elements that a later index or where() discards "
            f"are differentiated too, so mask first, before {node.op}: "
            "f(x[valid]), or where(valid, f(where(valid, x, 1)), 0)"
        )
    return message + _format_hint(node)


# Formatting


def format_non_finite(data: Data) -> str:
    """Return "nan" if `data` contains one, and otherwise "inf" or "-inf"."""
    if has_nan(data):
        return "nan"
    return "inf" if np.any(data == np.inf) else "-inf"


def _format_hint(node: Value) -> str:
    return f"; {NON_FINITE_HINTS[node.op]}" if node.op in NON_FINITE_HINTS else ""


def _format_location(index: ElementIndex) -> str:
    if len(index) == 2:
        return f" in row {index[0]}, column {index[1]}"
    return f" at index {list(index)}" if index else ""


def _format_call(node: Value, index: ElementIndex) -> str:
    """Format the op of `node` with the operand elements that gave its element `index`."""
    op = node.op
    assert op is not None

    def format_operand(operand: Data) -> str:
        shape = get_shape(operand)
        operand_index = _unbroadcast_index(index, operand) if op.elementwise or not shape else None
        if operand_index is None:
            return f"shape {shape}"
        return f"{to_data(np.asarray(operand)[operand_index]):g}"

    operands = [format_operand(operand) for operand in node._operands[:_MAX_FORMATTED_OPERANDS]]
    if len(node._operands) > _MAX_FORMATTED_OPERANDS:
        operands.append("...")
    if op.is_binary_operator:
        return f" {op} ".join(operands) + _format_location(index)
    return f"{op}({', '.join(operands)}){_format_location(index)}"
