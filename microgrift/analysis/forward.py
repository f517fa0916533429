"""The forward-mode pass from one scalar leaf: the tangent of each node, and the steps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine import Value, enable_grad, format_non_finite, get_base_and_index
from ..transforms import Tangent, compute_tangent_terms, create_seed_tangent, propagate_tangents
from ..utils import Data, is_finite
from .formatting import to_printable
from .snapshot import GraphSnapshot, project_data, unwrap_scalar
from .steps import GraphView
from .symbolic.notation import MAX_ARGUMENTS, PRODUCT, SUM, TextNotation


class ForwardSnapshot(GraphSnapshot):
    """A snapshot in which the derivative of each node is its tangent, `∂node/∂wrt`.

    Parameters
    ----------
    root
        The output of the graph, of any shape.
    wrt
        The scalar leaf to differentiate with respect to, its name, or one element of a leaf.
    digits
        The number of significant digits with which numbers are displayed.
    """

    derivative_noun = "tangent"

    def __init__(self, root: Value, wrt: Value | str, digits: int = 4) -> None:
        super().__init__([root], digits)
        self.wrt = self.resolve_element(self._find_value(wrt), to_leaf=True)
        self.wrt_name = self.names.get(self.wrt) or to_printable(self.wrt.label) or "x"
        self.seeds = {
            x: create_seed_tangent(project_data(np.ones(self.wrt.shape), self.wrt, x))
            for x in self.list_aliases(self.wrt)
        }
        if op := get_base_and_index(self.wrt)[0].op:
            raise ValueError(f"wrt must be a leaf or one of its elements, got a result of {op}")
        if self.wrt.size != 1:
            raise ValueError(
                f"wrt must have one element, but {self.wrt_name} has shape {self.wrt.shape}; "
                f"select one, as in {self.wrt_name}{[0] * self.wrt.ndim}"
            )
        if not self.seeds:
            raise ValueError(f"wrt={self.wrt_name} {self.describe_unreached(self.wrt)}")

    def _find_value(self, wrt: Value | str) -> Value:
        if isinstance(wrt, Value):
            return wrt
        if not isinstance(wrt, str):
            raise TypeError(
                f"wrt must be a Value, one element of a Value, or a name, got {type(wrt).__name__}"
            )
        leaves = {self.names[x]: x for x in self.nodes}
        match = re.fullmatch(r"(.+?)\[(-?\d+(?:, *-?\d+)*)\]", wrt)
        if wrt not in leaves and match and match[1] in leaves:
            with enable_grad():
                return leaves[match[1]][tuple(map(int, match[2].split(",")))]
        if wrt not in leaves:
            names = [name for name, x in leaves.items() if not x.op and x.requires_grad]
            raise ValueError(f"{wrt=} names no Value; the leaves are {', '.join(names[:100])}")
        return leaves[wrt]

    @cached_property
    def tangents(self) -> dict[Value, Tangent]:
        """The tangent of each node that depends on `wrt`."""
        return propagate_tangents(self.nodes, self.seeds)

    @cached_property
    def gradients(self) -> dict[Value, Data]:
        """The tangent of every differentiable node. It is 0 if the node is independent of `wrt`."""
        return {
            x: unwrap_scalar(np.asarray(self.tangents[x].data))
            if x in self.tangents
            else unwrap_scalar(np.zeros(x.shape, x.dtype))
            for x in self.list_reached_nodes()
        }

    def list_reached_nodes(self) -> list[Value]:
        """Return the nodes that have a tangent."""
        return [x for x in self.nodes if x in self.differentiable_nodes]

    def sum_gradient(self, value: Value) -> Data:
        """Return the tangent of `value`. Unlike gradients, the tangents of aliases do not add."""
        return self.gradients[value]

    def format_partial(self, value: Value, notation: TextNotation) -> str:
        """Return the symbol for the tangent of `value`, such as `∂v/∂x`."""
        return notation.format_partial(self.names[value], self.wrt_name)

    def find_derivative_anomaly(self) -> dict[Value, str]:
        """Return the first node with a non-finite tangent, if that of the root is not finite."""
        if is_finite(self.gradients[self.root]):
            return {}
        node = next(x for x, tangent in self.gradients.items() if not is_finite(tangent))
        return {node: f"tangent {format_non_finite(self.gradients[node])}"}


class TangentTerm(NamedTuple):
    """What one input adds to the tangent of a node.

    Parameters
    ----------
    input
        The input.
    input_index
        Its index among the inputs of the node.
    local
        The local derivative if the node and the input are scalars, and otherwise None.
    contribution
        The product of the local Jacobian and the tangent of `input`.
    """

    input: Value
    input_index: int
    local: float | None
    contribution: Data


class ForwardStep:
    """The chain rule at one node: its tangent is the sum of one term for each input.

    Parameters
    ----------
    view
        The graph, whose snapshot is a `ForwardSnapshot`.
    node
        The output of an op, or of several collapsed ops.

    Attributes
    ----------
    node, node_name
        The Value and its name.
    tangent
        The derivative of `node` with respect to `wrt`, with the shape of `node`.

    Examples
    --------
    >>> from microgrift import Value, explain
    >>> a, b = Value(2.0, "a"), Value(-3.0, "b")
    >>> step = explain(a * b, mode="forward", wrt=a).steps[0]
    >>> step.node_name, step.tangent
    ('out', -3.0)
    """

    def __init__(self, view: GraphView, node: Value) -> None:
        assert isinstance(view.snapshot, ForwardSnapshot)
        self.view, self.snapshot = view, view.snapshot
        self.node, self.node_name = node, view.snapshot.names[node]
        self.tangent = view.snapshot.gradients[node]

    @cached_property
    def terms(self) -> list[TangentTerm]:
        """One term for each input that depends on `wrt`."""
        inputs = self.view.get_inputs(self.node)
        return [
            TangentTerm(inputs[i], i, self.view.get_local_derivative(self.node, i), contribution)
            for i, contribution in self.compute_contributions(self.snapshot.tangents).items()
        ]

    def compute_contributions(self, tangents: Mapping[Value, Tangent]) -> dict[int, Data]:
        """Apply this step to other tangents.

        Parameters
        ----------
        tangents
            The tangents of the inputs. An input that is missing is constant.

        Returns
        -------
        dict
            What each input adds to the tangent of `node`, by input index.
        """
        if self.view.shows_all_ops:
            terms = compute_tangent_terms(self.node, tangents)
        else:
            nodes, inputs = self.view.get_subgraph(self.node)
            passes = {
                i: propagate_tangents(nodes, {x: tangents[x]})
                for i, x in enumerate(inputs)
                if x in tangents
            }
            terms = {i: result[self.node] for i, result in passes.items() if self.node in result}
        return {i: unwrap_scalar(np.asarray(terms[i].data)) for i in sorted(terms)}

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
        symbol = self.snapshot.format_partial(self.node, notation)
        result = f"= {notation.format_data(self.tangent)}"
        if not self.terms:
            name, wrt_name = map(notation.format_name, (self.node_name, self.snapshot.wrt_name))
            reason = notation.format_text(" does not depend on ")
            return [f"{symbol} {result};", name + reason + wrt_name]
        if len(self.terms) > MAX_ARGUMENTS:
            description = f"the sum of the contributions of {len(self.terms):,} inputs"
            return [f"{symbol} = {notation.format_text(description)}", result]
        notes: list[str] = []
        if all(term.local is not None for term in self.terms):
            sums = self._format_scalar_sums(notation)
        else:
            sums, notes = self._format_tensor_sums(notation)
        fragments = [f"{'+' if i else '='} {x}" for terms in sums for i, x in enumerate(terms)]
        fragments[0] = f"{symbol} {fragments[0]}"
        fragments.append(result)
        for note in notes:
            fragments[-1] += ";"
            fragments.append(note)
        return fragments

    def _format_scalar_sums(self, notation: TextNotation) -> list[list[str]]:
        """Return each term as local derivative times tangent, in symbols and in numbers."""
        formulas, products = [], []
        for i, term in enumerate(self.terms):
            assert term.local is not None
            local = notation.format_data(term.local, parenthesize_negative=i > 0)
            expression = self.view.get_backward_formula(self.node, term.input_index)
            factor = notation.format_expression(expression, PRODUCT) if expression else local
            symbol = self.snapshot.format_partial(term.input, notation)
            formulas.append(
                symbol if factor == "1" else f"{factor} {notation.dot.strip()} {symbol}"
            )
            tangent = self.snapshot.gradients[term.input]
            is_unselected = term.contribution == 0 and not is_finite(tangent)
            product = local + notation.times + notation.format_data(tangent, True)
            products.append("0" if is_unselected else product)
        return [formulas, products]

    def _format_tensor_sums(self, notation: TextNotation) -> tuple[list[list[str]], list[str]]:
        """Return the terms as JVP formulas and in numbers, and the meaning of their symbols."""
        formulas: list[str] = []
        notes = {}
        for term in self.terms:
            input_symbol = self.snapshot.format_partial(term.input, notation)
            name = f"d{self.snapshot.names[term.input]}"
            while name in self.snapshot.names.values():
                name += "'"
            if expression := self.view.get_tangent_formula(self.node, term.input_index, name):
                formulas.append(notation.format_expression(expression, SUM + bool(formulas)))
                notes[name] = f"{notation.format_name(name)} = {input_symbol}"
            else:
                formulas.append(notation.format_text("the contribution from ") + input_symbol)
        numbers = [notation.format_data(x.contribution, i > 0) for i, x in enumerate(self.terms)]
        return [formulas, numbers] if len(numbers) > 1 else [formulas], list(notes.values())

    def __str__(self) -> str:
        return " ".join(self.format_fragments(self.view.notation))

    __repr__ = __str__


def list_forward_steps(view: GraphView) -> list[ForwardStep]:
    """Return one step for each differentiable result in `view`, in the order of computation."""
    return [ForwardStep(view, x) for x in view.nodes if x.op and x in view.snapshot.gradients]
