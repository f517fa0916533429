"""A graph at a chosen level of detail, and the chain-rule steps along its edges."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine import Value, compute_contributions, compute_gradients, get_op_call, ops
from ..utils import Data, get_shape
from .snapshot import GraphSnapshot, unwrap_scalar
from .symbolic.algebra import Call, Expression, is_constant, list_symbol_names
from .symbolic.formulas import ELEMENT_COUNT, NodeFormulas, derive_origin_formula
from .symbolic.notation import MAX_ARGUMENTS, PRODUCT, TextNotation

MAX_FORMULA_OPS = 150  # a common subexpression counts once for each occurrence
MAX_FORMULA_LENGTH = 110  # in characters


class Subgraph(NamedTuple):
    """The ops that are collapsed into one visible node."""

    nodes: list[Value]  # in topological order, so the visible node is the last
    inputs: list[Value]  # the visible nodes that they read


class GraphView:
    """A graph in which each hidden node is collapsed into the visible nodes that consume it.

    Parameters
    ----------
    snapshot
        The full graph.
    visible_nodes
        The nodes to show, in addition to the leaves and the roots. None shows every op.
    """

    def __init__(
        self, snapshot: GraphSnapshot, visible_nodes: Collection[Value] | None = None
    ) -> None:
        self.snapshot = snapshot
        self.shows_all_ops = visible_nodes is None
        self.notation = TextNotation(snapshot.digits)
        self._visible_nodes = {*(visible_nodes or ()), *snapshot.roots}
        self.nodes = [
            node
            for node in snapshot.nodes
            if self.shows_all_ops or not node.op or node in self._visible_nodes
        ]
        self._subgraphs: dict[Value, Subgraph] = {}
        self._local_derivatives: dict[Value, dict[int, Data]] = {}
        self._formulas: dict[Value, NodeFormulas | None] = {}
        self._backward_formulas: dict[Value, dict[int, Expression]] = {}

    @staticmethod
    def from_detail(snapshot: GraphSnapshot, detail: str) -> GraphView:
        """Return the view for the `detail` parameter of `draw` and `explain`."""
        if detail not in ("ops", "names"):
            raise ValueError(f"detail must be 'ops' or 'names', got {detail=}")
        if detail == "ops":
            return GraphView(snapshot)
        return GraphView(snapshot, snapshot.named_nodes | set(snapshot.anomalies))

    def get_subgraph(self, node: Value) -> Subgraph:
        """Return the ops that `node` represents in this view, and their inputs."""
        snapshot = self.snapshot
        if self.shows_all_ops or not node.op:
            return Subgraph([node], snapshot.inputs[node])
        if node not in self._subgraphs:
            nodes, inputs = [], []
            visited = set()
            stack = [node]
            while stack:  # depth first, so that the inputs are in the order of the formula
                current = stack.pop()
                if current in visited or snapshot.is_scalar_constant(current):
                    continue
                visited.add(current)
                if current is node or (current.op and current not in self._visible_nodes):
                    nodes.append(current)
                    stack += reversed(snapshot.inputs[current])
                else:
                    inputs.append(current)
            nodes.sort(key=snapshot.node_indices.__getitem__)
            self._subgraphs[node] = Subgraph(nodes, inputs)
        return self._subgraphs[node]

    def get_inputs(self, node: Value) -> list[Value]:
        """Return the visible nodes that have an edge to `node`."""
        return self.snapshot.inputs[node] if self.shows_all_ops else self.get_subgraph(node).inputs

    def compute_contributions(self, node: Value, upstream: Data) -> dict[int, Data]:
        """Return the VJP of `node` for the gradient `upstream`, by input index."""
        if self.shows_all_ops:
            return compute_contributions(node, upstream)
        nodes, inputs = self.get_subgraph(node)
        differentiable_inputs = [x for x in inputs if x in self.snapshot.differentiable_nodes]
        gradients = compute_gradients(
            [*differentiable_inputs, *nodes], upstream, differentiable_inputs
        )
        return {i: gradients[x] for i, x in enumerate(inputs) if x in gradients}

    def get_local_derivative(self, node: Value, input_index: int) -> float | None:
        """Return the derivative on an edge, or None unless it is a differentiable scalar edge."""
        if node.shape or self.get_inputs(node)[input_index].shape:
            return None
        if node not in self._local_derivatives:
            self._local_derivatives[node] = self.compute_contributions(node, 1.0)
        derivative = self._local_derivatives[node].get(input_index)
        return None if derivative is None else float(derivative)

    def get_formulas(self, node: Value) -> NodeFormulas | None:
        """Return the formulas of `node`, or None if they would exceed `MAX_FORMULA_OPS`."""
        if node not in self._formulas:
            nodes, inputs = self.get_subgraph(node)
            op_counts: dict[Value, int] = {}
            for current in nodes:
                op_count = 1 + sum(op_counts.get(x, 0) for x in self.snapshot.inputs[current])
                op_counts[current] = min(op_count, MAX_FORMULA_OPS + 1)  # it can double at each op
            is_readable = op_counts[node] <= MAX_FORMULA_OPS
            formulas = NodeFormulas(self.snapshot, nodes, inputs) if is_readable else None
            self._formulas[node] = formulas
        return self._formulas[node]

    def _is_short(self, formula: Expression) -> bool:
        if self.shows_all_ops:
            return True
        return len(self.notation.format_expression(formula)) <= MAX_FORMULA_LENGTH

    def get_forward_formula(self, node: Value) -> Expression:
        """Return `node` in terms of its inputs. A long formula is abbreviated to `f(a, b)`."""
        if node.op is None:
            return derive_origin_formula(self.snapshot, node)
        formulas = self.get_formulas(node)
        if formulas and self._is_short(formulas.forward):
            return formulas.forward
        names = [self.snapshot.names[x] for x in self.get_inputs(node)]
        if len(names) > MAX_ARGUMENTS:
            names[MAX_ARGUMENTS - 1 :] = ["…"]
        return Call("f", (), extra_arguments=", ".join(names))

    def get_backward_formula(self, node: Value, input_index: int) -> Expression | None:
        """Return the local derivative or the VJP on an edge, or None if it is too long."""
        if node not in self._backward_formulas:
            formulas = self.get_formulas(node)
            self._backward_formulas[node] = (
                formulas.derive_backward(per_operand=self.shows_all_ops) if formulas else {}
            )
        formula = self._backward_formulas[node].get(input_index)
        return formula if formula and self._is_short(formula) else None

    def get_tangent_formula(self, node: Value, input_index: int, name: str) -> Expression | None:
        """Return the JVP on an edge in terms of the tangent `name`, or None if it is too long."""
        if not self.get_formulas(node):
            return None
        formulas = NodeFormulas(self.snapshot, *self.get_subgraph(node))
        formula = formulas.derive_tangent(input_index, name, per_operand=self.shows_all_ops)
        return formula if formula and self._is_short(formula) else None

    def format_definition(self, node: Value, notation: TextNotation | None = None) -> str:
        """Return text such as `d = a * b`, or only the name if `node` was not computed."""
        notation = notation or self.notation
        name = notation.format_name(self.snapshot.names[node])
        if not self.snapshot.is_computed(node):
            return name
        return f"{name} = {notation.format_expression(self.get_forward_formula(node))}"

    def describe_dead_relus(self, node: Value) -> str:
        """Describe the ReLUs in the subgraph of `node` that have zero derivative, or return ""."""
        relu_nodes = [x for x in self.get_subgraph(node).nodes if x.op is ops.relu]
        operands = [get_op_call(x).operands[0] for x in relu_nodes]
        dead_count = sum(np.count_nonzero(operand <= 0) for operand in operands)
        if not dead_count:
            return ""
        total_count = sum(map(np.size, operands))
        return "dead ReLU" if total_count == 1 else f"{dead_count} of {total_count} ReLUs dead"

    @cached_property
    def steps(self) -> list[Step]:
        """One step for each differentiable edge, in the order of the backward pass."""
        steps = []
        totals: dict[Value, Data] = {}
        gradients = self.snapshot.gradients
        with np.errstate(all="ignore"):
            for node in reversed(self.nodes):
                if node.op and node in gradients:
                    inputs = self.get_inputs(node)
                    contributions = self.compute_contributions(node, gradients[node])
                    for i, contribution in contributions.items():
                        step = Step(self, node, i, contribution, totals.get(inputs[i]))
                        totals[step.input] = step.total
                        steps.append(step)
        return steps


class Step:
    """One application of the chain rule: `node` adds `contribution` to the gradient of `input`.

    Parameters
    ----------
    view
        The graph that contains the edge from `input` to `node`.
    node
        The output of an op, or of several collapsed ops.
    input_index
        The index of `input` among the inputs of `node`.
    contribution
        The term that this step adds to the gradient of `input`.
    previous_total
        The sum of the earlier contributions to that gradient, or None if there are none.

    Attributes
    ----------
    node, input
        The two Values that the edge connects.
    node_name, input_name
        Their names.
    upstream
        The gradient of `node`.
    contribution
        The term that this step adds.
    total
        The gradient of `input` after this step.

    Examples
    --------
    >>> from microgrift import Value, explain
    >>> step = explain(Value(2.0, "a") * Value(-3.0, "b")).steps[0]
    >>> step.input_name, step.formula, step.contribution
    ('a', 'b', -3.0)
    """

    def __init__(
        self,
        view: GraphView,
        node: Value,
        input_index: int,
        contribution: Data,
        previous_total: Data | None,
    ) -> None:
        snapshot = view.snapshot
        self.view, self.input_index = view, input_index
        self.node, self.input = node, view.get_inputs(node)[input_index]
        self.node_name, self.input_name = snapshot.names[node], snapshot.names[self.input]
        self.upstream = unwrap_scalar(snapshot.gradients[node])
        self.contribution = unwrap_scalar(contribution)
        self.previous_total = previous_total
        self.total = self.contribution
        if previous_total is not None:
            self.total = previous_total + self.contribution

    @property
    def local(self) -> float | None:
        """The local derivative if `node` and `input` are scalars, and otherwise None."""
        return self.view.get_local_derivative(self.node, self.input_index)

    @property
    def expression(self) -> Expression | None:
        """The expression tree of `formula`, or None if it is too long to read."""
        return self.view.get_backward_formula(self.node, self.input_index)

    @property
    def formula(self) -> str:
        """The local derivative as text, or for tensors the VJP in terms of the upstream `g`."""
        expression = self.expression
        return self.view.notation.format_expression(expression) if expression else ""

    @property
    def operand_side(self) -> str:
        """The text "left" or "right" if `input` is both operands, as in `x * x`, or else ""."""
        inputs = self.view.get_inputs(self.node)
        is_repeated = len(inputs) == 2 and inputs[0] is inputs[1]
        return ("left", "right")[self.input_index] if is_repeated else ""

    def compute_contribution(self, upstream: Data) -> Data:
        """Apply this step to another upstream gradient.

        Parameters
        ----------
        upstream
            A gradient with the shape of `node`.

        Returns
        -------
        float or ndarray
            The contribution to the gradient of `input`.
        """
        if (local_derivative := self.local) is not None:
            return upstream * local_derivative
        return self.view.compute_contributions(self.node, upstream)[self.input_index]

    def format_fragments(self, notation: TextNotation) -> list[str]:
        """Format the step as one line of text.

        Parameters
        ----------
        notation
            The output format: plain text, LaTeX or Markdown.

        Returns
        -------
        list of str
            The fragments of the line, between which it may be wrapped.
        """
        snapshot, expression, local_derivative = self.view.snapshot, self.expression, self.local
        formulas = self.view.get_formulas(self.node)
        upstream_symbol = snapshot.format_partial(self.node, notation)
        fragments = [snapshot.format_partial(self.input, notation) + notation.plus_equals]
        notes = []
        element_count = formulas and formulas.element_count
        if element_count and expression and ELEMENT_COUNT.name in list_symbol_names(expression):
            notes.append(f"{ELEMENT_COUNT.name} = {element_count}")
        if local_derivative is not None:
            dot = notation.dot.strip()
            local_symbol = notation.format_partial(self.node_name, self.input_name)
            fragments[0] += f"{upstream_symbol} {dot} {local_symbol}"
            if expression and not is_constant(expression):
                formula = notation.format_expression(expression, PRODUCT)
                fragments.append(f"= {notation.format_number(self.upstream)} {dot} {formula}")
            fragments.append(f"= {notation.format_product([self.upstream, local_derivative])}")
        elif expression and formulas:
            fragments[0] += notation.format_expression(expression)
            notes.append(f"{notation.format_name(formulas.upstream_name)} = {upstream_symbol}")
            notes.append(self._format_shapes(expression, formulas, notation))
            if isinstance(expression, Call) and expression.op is ops.sum:
                notes.append(notation.format_text("the sum undoes broadcasting"))
        else:
            fragments[0] += notation.format_text("the contribution from ") + upstream_symbol
        fragments.append(f"= {notation.format_data(self.contribution)}")

        if self.operand_side:
            notes.append(notation.format_text(f"as the {self.operand_side} operand"))
        if self.previous_total is not None:
            previous = notation.format_data(self.previous_total)
            addend = notation.format_data(self.contribution, parenthesize_negative=True)
            total = notation.format_data(self.total)
            notes.append(f"{notation.format_text('total ')}{previous} + {addend} = {total}")
        for note in notes:
            fragments[-1] += ";"
            fragments.append(note)
        return fragments

    def _format_shapes(
        self, expression: Expression, formulas: NodeFormulas, notation: TextNotation
    ) -> str:
        """Return text such as `shapes g (5, 3), x (5, 2) → (3, 2)`."""
        snapshot = self.view.snapshot
        values = [self.node, *formulas.inputs[:9]]
        shapes = {snapshot.names[x]: get_shape(snapshot.data[x]) for x in values}
        shapes[formulas.upstream_name] = self.node.shape
        operand_shapes = ", ".join(
            notation.format_name(name) + notation.format_text(f" {shapes[name]}")
            for name in list_symbol_names(expression)
            if name in shapes
        )
        result_shape = notation.format_text(str(self.input.shape))
        return notation.format_text("shapes ") + operand_shapes + notation.arrow + result_shape

    def __str__(self) -> str:
        return " ".join(self.format_fragments(self.view.notation))

    __repr__ = __str__
