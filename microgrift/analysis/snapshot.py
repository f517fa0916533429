"""A snapshot of a computation graph: the name, data and gradient of every node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ..engine import (
    BackwardEdge,
    Parameter,
    Value,
    compute_gradients,
    create_seed_gradient,
    create_view,
    find_anomalies,
    find_non_finite_edges,
    find_variable_names,
    format_non_finite,
    get_base_and_index,
    get_data,
    get_op_call,
    indexing,
    is_derived_leaf,
    list_differentiable_inputs,
    sort_topologically,
)
from ..utils import Data, DefaultName, NameGenerator, get_caller_frame, get_shape, is_finite
from .formatting import format_number, to_printable
from .symbolic.notation import TextNotation

MAX_DIGITS = 17  # enough to distinguish any two float64 numbers
MAX_LISTED_NAMES = 100  # in an error message


class GraphSnapshot:
    """The graph that computed `roots`, with the data that each op received in the forward pass.

    Parameters
    ----------
    roots
        The outputs of the graph. All gradients are those of the first.
    digits
        The number of significant digits with which numbers are displayed.
    labels
        Names that override the labels of these Values.
    """

    derivative_noun = "gradient"  # what `gradients` holds, for messages

    def __init__(
        self, roots: Sequence[Value], digits: int = 4, labels: Mapping[Value, object] = {}
    ) -> None:
        for root in roots:
            if not isinstance(root, Value):
                hint = "; for a model, use draw_network" if hasattr(root, "parameters") else ""
                type_name = f"{type(root).__module__}.{type(root).__name__}"
                raise TypeError(
                    "expected a microgrift.Value, but got "
                    f"{type_name.removeprefix('builtins.')}{hint}"
                )
        if not isinstance(digits, int) or not 1 <= digits <= MAX_DIGITS:
            raise ValueError(f"digits must be an integer from 1 to {MAX_DIGITS}, got {digits=}")
        self.roots = list(dict.fromkeys(roots))
        self.root = self.roots[0]
        self.digits = digits
        self.nodes = sort_topologically(roots)
        self.node_indices = {node: i for i, node in enumerate(self.nodes)}
        self.data: dict[Value, Data] = {root: get_data(root) for root in self.roots}
        self.inputs: dict[Value, list[Value]] = {}
        self.constants: set[Value] = set()  # placeholders for operands that were not Values
        self.modified_leaves: set[Value] = set()  # their data changed between two uses
        for node in self.nodes:
            self.inputs[node] = self._read_inputs(node) if node.op else []
        # As recorded in the graph, since `requires_grad` may have been set on a leaf afterwards.
        self.differentiable_nodes = {root for root in self.roots if root.requires_grad}
        self.differentiable_nodes.update(*map(list_differentiable_inputs, self.nodes))

        name_generator = NameGenerator(separator="#")
        self.names = self._collect_names(labels, name_generator)
        self.named_nodes = set(self.names)  # excludes generated names, such as v1
        self._generate_missing_names(name_generator)

    def _read_inputs(self, node: Value) -> list[Value]:
        """Store the operands of `node` in `data`, and return one Value for each."""
        inputs, call = [], get_op_call(node)
        for argument, operand in zip(call.arguments, call.operands):
            if not isinstance(argument, Value):
                argument = Value(operand if np.ndim(operand) == 0 else 0.0, requires_grad=False)
                self.inputs[argument] = []
                self.constants.add(argument)
            first_operand = self.data.setdefault(argument, operand)
            if first_operand is not operand and not _is_equal(first_operand, operand):
                self.modified_leaves.add(argument)
            inputs.append(argument)
        return inputs

    def _collect_names(
        self, labels: Mapping[Value, object], name_generator: NameGenerator
    ) -> dict[Value, str]:
        """Return a unique name for each node that has a label or is in a variable of the caller."""
        variable_names = find_variable_names(get_caller_frame())
        preferred_names = {node: labels.get(node, node.label) for node in self.nodes}
        # The user's labels and variable names take precedence over default labels such as z1.
        default_names = {
            node: label
            for node, label in preferred_names.items()
            if isinstance(label, DefaultName) or label == ""
        }
        preferred_names |= {node: variable_names.get(node, "") for node in default_names}
        names: dict[Value, str] = {}
        for node, label in (*preferred_names.items(), *default_names.items()):
            if node not in names and (name := to_printable(label)):
                names[node] = name_generator.reserve_name(name)
        return names

    def _generate_missing_names(self, name_generator: NameGenerator) -> None:
        for value, data in self.data.items():
            if self.is_scalar_constant(value):
                self.names[value] = format_number(data, self.digits)
            elif value in self.constants:
                self.names[value] = name_generator.generate_numbered_name("c")
        roots = set(self.roots)
        for node in self.nodes:
            if node not in self.named_nodes:
                self.names[node] = (
                    name_generator.reserve_name("out")
                    if node in roots
                    else name_generator.generate_numbered_name("v")
                )

    @cached_property
    def values_by_name(self) -> dict[str, Value]:
        """The Values that have a gradient, by name."""
        return {self.names[node]: node for node in self.nodes if node in self.gradients}

    def get_value(self, name: str) -> Value:
        """Return the Value called `name`. Raise `ValueError` if no such Value has a gradient."""
        if name not in self.values_by_name:
            valid_names = ", ".join(list(self.values_by_name)[:MAX_LISTED_NAMES])
            raise ValueError(
                f"no {self.derivative_noun} is named {name!r}; the names are {valid_names}"
            )
        return self.values_by_name[name]

    def resolve_element(self, value: Value, to_leaf: bool = False) -> Value:
        """Convert the node that `w[1]` creates to a view of that element of `w`, if it is one.

        With `to_leaf`, indexing ops that are in the graph are resolved too.
        """
        if value.op is not indexing.index:
            return value
        call = get_op_call(value)
        base, key = call.arguments[0], call.options["key"]
        if not isinstance(base, Value) or not all(type(i) is int for i in key):
            return value
        if to_leaf or base not in self.data:
            base = self.resolve_element(base, to_leaf)  # as in w[1][0]
        element = create_view(base, tuple(i % length for i, length in zip(key, base.shape)))
        element.label = f"{self.names.get(base, base.label)}[{','.join(map(str, key))}]"
        return element

    def describe_unreached(self, value: Value) -> str:
        """Return the reason that no path reaches `value`, as a predicate to follow its name."""
        if value not in self.data:
            return (
                "is not in this graph: the result was computed without it, "
                "or from its .data, detach() or a comparison"
            )
        if value not in self.differentiable_nodes:
            return (
                "requires no gradient: it has requires_grad=False, or depends only on such Values"
            )
        return "is used only as a non-differentiable operand"

    def is_scalar_constant(self, value: Value) -> bool:
        """Return whether `value` represents a Python number, which is displayed as a literal."""
        return value in self.constants and not np.ndim(self.data[value])

    def format_partial(self, value: Value, notation: TextNotation) -> str:
        """Return the symbol for the gradient of `value`, such as `∂L/∂x`."""
        return notation.format_partial(self.names[self.root], self.names[value])

    def get_kind(self, value: Value) -> str:
        """Return "result", "constant", "parameter", "variable" or "data"."""
        if value.op is not None:
            return "result"
        if value in self.constants:
            return "constant"
        if isinstance(get_base_and_index(value)[0], Parameter):
            return "parameter"
        return "variable" if value in self.differentiable_nodes else "data"

    def is_computed(self, value: Value) -> bool:
        """Return whether `value` is a result, including one such as `z.detach()` that is a leaf."""
        return value.op is not None or is_derived_leaf(value)

    def is_stale(self, value: Value) -> bool:
        """Return whether `value` is a leaf whose data has changed since the forward pass."""
        return value.op is None and not _is_equal(self.data[value], get_data(value))

    @cached_property
    def gradients(self) -> dict[Value, Data]:
        """The gradient of every node that the root reaches. Empty unless the root is a scalar."""
        if self.root.size != 1 or not self.root.requires_grad or self.root is not self.nodes[-1]:
            return {}
        return compute_gradients(self.nodes, create_seed_gradient(self.root, check_finite=False))

    @cached_property
    def backward_edges(self) -> list[BackwardEdge]:
        """Every application of a VJP rule in the backward pass, in order."""
        edge_log: list[BackwardEdge] = []
        seed_gradient = create_seed_gradient(self.root, check_finite=False)
        compute_gradients(self.nodes, seed_gradient, edge_log=edge_log)
        return edge_log

    @cached_property
    def anomalies(self) -> dict[Value, str]:
        """The nodes where a nan or an inf in a root or a gradient arose, each with a label."""
        non_finite_roots = [root for root in self.roots if not is_finite(self.data[root])]
        return _label_origins(non_finite_roots) or self.find_derivative_anomaly()

    def find_derivative_anomaly(self) -> dict[Value, str]:
        """Return the node that causes a leaf's gradient to be nan or inf, with a label."""
        affected_leaves = [x for x, g in self.gradients.items() if not x.op and not is_finite(g)]
        for leaf in affected_leaves[:1]:
            for edge in find_non_finite_edges(self.backward_edges, leaf)[:1]:
                inputs = [x for x in self.inputs[edge.node] if x not in self.constants]
                for candidate in (edge.node, *inputs):
                    if not is_finite(self.data[candidate]):
                        return _label_origins([candidate])
                # The data is finite, so the VJP rule is the cause.
                return {edge.node: f"gradient {format_non_finite(edge.contribution)}"}
        return {}

    def list_reached_nodes(self) -> list[Value]:
        """Return the nodes that have a gradient."""
        return list(self.gradients)

    @cached_property
    def _nodes_by_base(self) -> dict[Value, list[Value]]:
        nodes_by_base = defaultdict(list)
        for node in self.list_reached_nodes():
            nodes_by_base[get_base_and_index(node)[0]].append(node)
        return nodes_by_base

    def list_aliases(self, value: Value) -> list[Value]:
        """Return the nodes with a gradient that overlap `value`: itself, its views and its base."""
        base, index = get_base_and_index(value)
        return [
            node
            for node in self._nodes_by_base.get(base, [])
            if all(i == j for i, j in zip(get_base_and_index(node)[1], index))
        ]

    def sum_gradient(self, value: Value) -> Data:
        """Return what a backward pass would add to `value.grad`, through all of its aliases."""
        gradients = (project_data(self.gradients[x], x, value) for x in self.list_aliases(value))
        return sum(gradients, unwrap_scalar(np.zeros(value.shape)))


def _label_origins(non_finite_nodes: list[Value]) -> dict[Value, str]:
    """Return the nodes at which the nan or inf in `non_finite_nodes` arose, each with a label."""
    return {
        anomaly.node: f"first {format_non_finite(anomaly.data)}"
        for node in non_finite_nodes
        for anomaly in find_anomalies(node)
    }


def unwrap_scalar(data: Data) -> Data:
    """Convert 0-d data to a Python float, as the backward pass stores it. Return others as is."""
    return data if get_shape(data) else float(data)


def project_data(data: Data, source: Value, target: Value) -> Data:
    """Map `data` from the shape of `source` to that of `target`, where one is a view of the other.

    The elements of `target` that are outside `source` are 0.
    """
    source_index, target_index = get_base_and_index(source)[1], get_base_and_index(target)[1]
    overlap = np.asarray(data)[target_index[len(source_index) :]]
    projection = np.zeros(target.shape)
    projection[source_index[len(target_index) :]] = overlap
    return unwrap_scalar(projection)


def _is_equal(a: Data, b: Data) -> bool:
    """Compare the elements, treating nan as equal to nan."""
    if type(a) is float:  # much faster than NumPy; only a nan differs from itself
        return bool(a == b or (a != a and b != b))
    return np.array_equal(a, b, equal_nan=True)
