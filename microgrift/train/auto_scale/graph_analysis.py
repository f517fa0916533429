"""Finding, in a recorded forward pass, the affine layers that read data or produce the output."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine import (
    Value,
    array_ops,
    get_base_and_index,
    get_data,
    get_op_call,
    indexing,
    ops,
    sort_topologically,
)
from ...nn import convolve, single_affine
from ...utils import Array


@dataclass(frozen=True, eq=False)
class AffineLayer:
    """The parameters of `x @ Wᵀ + b`. If `is_transposed`, `weight` holds Wᵀ instead of W."""

    weight: Value
    bias: Value
    is_transposed: bool


class BoundaryLayers(NamedTuple):
    """The input and output layers of a model. A layer can be both.

    Attributes
    ----------
    inputs
        Each layer whose input needs no gradient, with that input as a matrix.
    outputs
        Each layer that produces output columns, with the index of its first column.
    activation
        The elementwise op after the output layers, if any.
    """

    inputs: dict[AffineLayer, Array]
    outputs: dict[AffineLayer, int]
    activation: partial[Value] | None

    def list_layers(self) -> list[AffineLayer]:
        """Return each input or output layer once."""
        return list(dict.fromkeys([*self.inputs, *self.outputs]))


def find_boundary_layers(
    output: Value | Mapping[str, object] | Iterable[object], parameters: list[Value]
) -> BoundaryLayers:
    """Find the input and output layers in the graph of `output`.

    Parameters
    ----------
    output
        The model's output: a Value, or a tuple or dict of Values for a custom loss.
    parameters
        The model's parameters. A layer whose weight or bias is frozen, is used twice, or is not
        among these cannot be reparameterized, and is omitted.
    """
    if isinstance(output, Value):
        roots = [output]
    else:
        items = output.values() if isinstance(output, Mapping) else output
        roots = [item for item in items if isinstance(item, Value)]
    nodes = [node for node in sort_topologically(roots) if node.op]
    arguments = [x for node in nodes for x in get_op_call(node).arguments if isinstance(x, Value)]
    use_counts = Counter(get_base_and_index(x)[0] for x in arguments)
    eligible = {p for p in parameters if p.requires_grad and use_counts[p] == 1}
    matches = {node: match for node in nodes if (match := _match_affine_layer(node, eligible))}
    inputs = {layer: data for layer, data in matches.values() if data is not None}
    if not isinstance(output, Value):
        return BoundaryLayers(inputs, {}, None)
    layers = {node: layer for node, (layer, _) in matches.items()}
    return BoundaryLayers(inputs, *_find_output_layers(output, layers))


def _find_output_layers(
    output: Value, layers: dict[Value, AffineLayer]
) -> tuple[dict[AffineLayer, int], partial[Value] | None]:
    """Traverse backward from `output`, through one activation and ops that preserve columns."""
    first_columns, activation = {}, None
    queue = [(output, 0)]
    for node, column in queue:
        if node in layers:
            first_columns[layers[node]] = column
        elif node.op:
            op, arguments, _, options = get_op_call(node)
            if node is output and op.elementwise and len(arguments) == 1:
                activation = partial(op, **options)
            elif not _preserves_columns(node):
                continue
            for argument in arguments:
                if isinstance(argument, Value):
                    queue.append((argument, column))
                if op is array_ops.concatenate:
                    column += np.shape(argument)[-1]
                elif op is array_ops.stack:
                    column += 1
    return first_columns, activation


def _preserves_columns(node: Value) -> bool:
    op, _, operands, options = get_op_call(node)
    if op is indexing.index:
        return np.size(operands[0]) == node.size
    if op in (array_ops.stack, array_ops.concatenate):
        return options["axis"] in (-1, node.ndim - 1)
    return op in (ops.add, array_ops.astype, array_ops.reshape)


def _match_affine_layer(
    node: Value, eligible: set[Value]
) -> tuple[AffineLayer, Array | None] | None:
    """Match `affine(x, W, b)`, `x @ W + b` or `x @ W.T + b`. Also return `x` if it is data."""
    op, arguments, operands, _ = get_op_call(node)
    if op is convolve:
        return _match_convolution(node, eligible)
    products = [x for x in arguments if isinstance(x, Value) and x.op is ops.matmul]
    if op is ops.add and len(products) == 1:
        bias = arguments[1] if arguments[0] is products[0] else arguments[0]
        _, (x, weight), operands, _ = get_op_call(products[0])
        is_transposed = True
        if isinstance(weight, Value) and weight.op is array_ops.transpose:
            weight, is_transposed = get_op_call(weight).arguments[0], False
    elif op in (array_ops.affine, single_affine):
        x, weight, bias = arguments
        is_transposed = False
    else:
        return None
    if not (isinstance(weight, Value) and isinstance(bias, Value) and {weight, bias} <= eligible):
        return None
    input_count = np.shape(operands[0])[-1]
    if weight.size != bias.size * input_count or weight.ndim > 2:
        return None
    reads_data = not getattr(x, "requires_grad", False)
    data = np.reshape(operands[0], (-1, input_count)) if reads_data else None
    return AffineLayer(weight, bias, is_transposed), data


def _match_convolution(node: Value, eligible: set[Value]) -> tuple[AffineLayer, Array] | None:
    """Match a `Conv2d` that reads data. It is an affine layer with one input row per window."""
    windows, *parameters = node.inputs
    if windows.requires_grad or len(parameters) != 2 or not set(parameters) <= eligible:
        return None
    weight, bias = parameters
    rows = np.transpose(get_data(windows)).reshape(-1, weight.size // bias.size)
    return AffineLayer(weight, bias, is_transposed=False), rows
