"""What the playground differentiates: a formula, or a Python function of scalar leaves."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ...engine import Value, compute_gradients, enable_grad, sort_topologically
from ...functions import formula, list_free_variables
from ...utils import Array, Data
from .state import MAX_VARIABLES


class Evaluation(NamedTuple):
    """The graph of a source at one point."""

    root: Value
    leaves: dict[str, Value]

    def get_result(self) -> float:
        """Return the data of the root."""
        return float(self.root.item())

    def compute_gradients(self) -> dict[str, float]:
        """Return the gradient of each variable, without changing any `.grad`."""
        seed_gradient = np.ones(self.root.shape) if self.root.shape else 1.0
        gradients = compute_gradients(sort_topologically([self.root]), seed_gradient)
        return {name: float(gradients.get(leaf, 0.0)) for name, leaf in self.leaves.items()}


class Source(ABC):
    """A scalar function of named scalar variables."""

    def __init__(self, names: list[str]) -> None:
        if len(names) > MAX_VARIABLES:
            raise ValueError(
                f"the playground supports up to {MAX_VARIABLES} variables, got {len(names)}; "
                "replace some with numbers"
            )
        self.names = names

    @abstractmethod
    def build_graph(self, leaves: Mapping[str, Value]) -> Value:
        """Return the result for these leaves."""

    @enable_grad()
    def evaluate(self, values: Mapping[str, float]) -> Evaluation:
        """Return the graph at `values`. Raise `ValueError` if it has no gradient to show."""
        leaves = {name: Value(values[name], name) for name in self.names}
        root = self.build_graph(leaves)
        if not leaves or not root.requires_grad:
            raise ValueError(
                "the result depends on no variable; use a name that is not assigned, as in x^2"
            )
        return Evaluation(root, leaves)

    def compute_result(self, values: Mapping[str, float]) -> float:
        """Return the result at `values`, or nan where the source is undefined."""
        try:
            return self.evaluate(values).get_result()
        except ValueError:
            return math.nan

    def sample_results(self, values: Mapping[str, float], name: str, points: Array) -> Array:
        """Return the result with the variable `name` at each of `points`."""
        return np.array([self.compute_result({**values, name: x}) for x in points.tolist()])


class FormulaSource(Source):
    """A formula, in which none of `known_names` is read as an implicit product."""

    def __init__(self, text: str, known_names: Iterable[str]) -> None:
        known_names = list(known_names)
        names = list_free_variables(text, known_names)
        # Existing sliders keep their order when the formula is edited.
        super().__init__([x for x in dict.fromkeys([*known_names, *names]) if x in names])
        self.text = text

    def build_graph(self, leaves: Mapping[str, Value]) -> Value:
        """Return the result for these leaves."""
        return formula(self.text, **leaves)

    def sample_results(self, values: Mapping[str, float], name: str, points: Array) -> Array:
        """Return the results from one evaluation, since every op of a formula is elementwise."""
        operands: dict[str, Data] = {**values, name: points}
        root = formula(self.text, **operands)
        return np.broadcast_to(root.data, points.shape)


class FunctionSource(Source):
    """A function whose parameters are the variables, except those with a non-numeric default."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function = function
        self.signature = inspect.signature(function)
        parameters = [
            parameter
            for parameter in self.signature.parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        self.defaults = {x.name: x.default for x in parameters if type(x.default) in (int, float)}
        super().__init__(
            [x.name for x in parameters if x.default is x.empty or x.name in self.defaults]
        )

    def format_call(self) -> str:
        """Return text such as `compute_loss(w, b)`."""
        return f"{getattr(self.function, '__name__', 'f')}({', '.join(self.names)})"

    def build_graph(self, leaves: Mapping[str, Value]) -> Value:
        """Call the function. Any exception that it raises becomes a `ValueError`."""
        call = self.signature.bind_partial()
        call.arguments.update(leaves)
        call.apply_defaults()
        try:
            root = self.function(*call.args, **call.kwargs)
        except Exception as error:
            raise ValueError(f"the function raised {type(error).__name__}: {error}") from error
        if not isinstance(root, Value):
            raise ValueError(
                f"the function must return a Value, got {type(root).__name__}; compute the result "
                "from its parameters, without .data, float() or the math module"
            )
        if root.size != 1:
            raise ValueError(
                f"the function must return a Value with one element, got shape {root.shape}; "
                "reduce it with .sum() or .mean()"
            )
        return root
