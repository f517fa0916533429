"""`Value`, a node of the computation graph, and the forward pass that builds the graph.

In `c = a * b`, the Values `a` and `b` are the *inputs* of `c`, and the data that they held at that
moment are its *operands*. A Value that no op produced, such as a weight, is a *leaf*. A result
that requires no gradient is a leaf too, because its inputs are not recorded.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..utils import Data, Shape, get_dtype, ignore_float_errors, take_snapshot, to_float
from . import ops
from .anomaly import create_seed_gradient
from .backward import get_backward_count, run_backward
from .dispatch import (
    Origin,
    find_origin,
    has_differentiable_input,
    is_numeric,
    prepare_operands,
    propagates_model_output,
    run_forward,
)
from .grad_mode import thread_states
from .keywords import require_default_keywords
from .methods import ArrayMethods
from .migration_hints import MigrationHints
from .op import Op, Operand, Options
from .protocols import Protocols
from .storage import GradientBuffer, cast_like, read_gradient, write_gradient
from .tracing import trace_data_access, trace_op_call

sequence_counter = itertools.count()  # numbers the Values in the order of their creation
NO_OPTIONS: Options = {}


def apply_op(op: Op, arguments: Sequence[Operand], options: Options = NO_OPTIONS) -> Value:
    """Run `op` on Values or plain data, and return a Value that records how it was computed."""
    inputs, operands, needs_input_grad = [], [], []
    # A `Module` flags its output, so that predictions of shape (n,) can be prevented from
    # broadcasting against targets of shape (n, 1), even when no graph is recorded.
    has_model_output = False
    for argument in arguments:
        # Operands are read-only snapshots, so the backward pass sees the data that this pass saw.
        if isinstance(argument, Value):
            is_writable = argument.op is None and argument._is_data_writable
            operands.append(argument._get_snapshot() if is_writable else argument._raw_data)
            has_model_output = has_model_output or argument._is_model_output
        else:
            operands.append(take_snapshot(argument))
            argument = CONSTANT  # the placeholder input for an argument that is not a Value
        inputs.append(argument)
        needs_input_grad.append(argument._requires_grad)
    if has_model_output or False in needs_input_grad:
        prepare_operands(op, inputs, operands)  # converts integers in place, and validates shapes

    if has_differentiable_input(op, needs_input_grad):  # false under `no_grad`, and for `a < b`
        data = run_forward(op, operands, options, requires_grad=True)
        node = create_node(data, op, inputs, tuple(operands), needs_input_grad, options)
    else:
        node = create_constant(run_forward(op, operands, options, requires_grad=False))
        node._origin = find_origin(op, inputs, operands, options)
    if has_model_output:
        node._is_model_output = propagates_model_output(op)
    if thread_states:  # empty except inside a context such as `no_grad`, or a trace by `compile`
        trace_op_call(node, op, arguments, operands, options)
    return node


def apply_operator(op: Op, left: Operand, right: Operand) -> Value:
    """Apply a binary operator, unless the type of `right` asks to handle it (NumPy's NEP 13)."""
    if getattr(right, "__array_ufunc__", True) is None:
        return NotImplemented  # type: ignore[no-any-return]
    return apply_op(op, (left, right))


def create_node(
    data: Data,
    op: Op,
    inputs: Sequence[Value],
    operands: tuple[Data, ...],
    needs_input_grad: Sequence[bool],
    options: Options,
) -> Value:
    """Create the node for an op's output. `Value.__init__` creates only leaves."""
    node = _allocate(Value)
    node._raw_data = data
    node._grad = None
    node._requires_grad = True
    node._sequence_number = next(sequence_counter)
    node._is_model_output = False
    node.label = ""
    node.op = op
    node._inputs = inputs
    node._operands = operands
    node._needs_input_grad = needs_input_grad
    node._options = options
    return node


def create_constant(data: Data) -> Value:
    """Create a leaf that requires no gradient, from read-only data, without copying it."""
    leaf = _allocate(Value)
    leaf._initialize_leaf(data, "", False)
    return leaf


_allocate = object.__new__


class Value(ArrayMethods, Protocols, MigrationHints):
    """A scalar or an array that records the ops applied to it, for automatic differentiation.

    Parameters
    ----------
    data
        A number, a nested list, an array or a pandas object. It is copied. Integers and bools are
        converted to float64 if `requires_grad` is true.
    label
        The name that `draw` and `explain` show.
    requires_grad
        Whether `backward` computes a gradient for this Value. Pass False for input data.

    Raises
    ------
    TypeError, ValueError
        If `data` is not a real number or a rectangular array of real numbers.

    Examples
    --------
    >>> a, b = Value(2.0), Value([1.0, 3.0])
    >>> (a * b).sum().backward()
    >>> a.grad, b.grad
    (4.0, array([2., 2.]))
    """

    # Named methods such as `tanh` and `sum` are in methods.py, conversions are in protocols.py, and
    # inplace.py adds `-=` and the other in-place operators.

    _raw_data: Data  # not `_data`, which `np.ma` would read directly, discarding the gradient
    _grad: Data | GradientBuffer | None  # None until a backward pass reaches this Value
    _requires_grad: bool
    _sequence_number: int  # greater than that of every input
    _is_model_output: bool  # whether it is a `Module`'s output, or computed from one
    label: str

    op: Op | None  # the op that produced this Value, or None for a leaf
    _inputs: Sequence[Value]
    _operands: tuple[Data, ...]
    _needs_input_grad: Sequence[bool]  # each input's `requires_grad` when the op ran
    _options: Options

    # Only leaves have these. All but the first serve to detect mistakes in a training loop.
    _is_data_writable: bool  # whether `.data` has returned `_raw_data` as a writable array
    _is_frozen: bool  # whether `requires_grad` was changed from True to False
    _is_grad_read: bool  # whether `.grad` was read since `.data` was last assigned
    _grad_version: int  # the number of backward passes that had run when `.grad` last changed
    _origin: Origin | None  # the op that produced a result that requires no gradient

    __slots__ = tuple(__annotations__)  # with no `__dict__`, a node is small and fast to create

    def __init__(self, data: Operand, label: str = "", *, requires_grad: bool = True) -> None:
        snapshot = take_snapshot(data)
        self._initialize_leaf(
            to_float(snapshot) if requires_grad else snapshot, label, requires_grad
        )

    def _initialize_leaf(self, data: Data, label: str, requires_grad: bool) -> None:
        self._raw_data = data
        self._grad = self.op = self._origin = None
        self._requires_grad = requires_grad
        self._sequence_number = next(sequence_counter)
        self._is_model_output = self._is_data_writable = False
        self._is_frozen = self._is_grad_read = False
        self._grad_version = 0
        self.label = label
        self._inputs = self._operands = self._needs_input_grad = ()
        self._options = NO_OPTIONS

    @property
    def data(self) -> Any:
        """The data: a Python number for a scalar, and otherwise an array.

        A leaf's data can be assigned or modified in place, and keeps its shape and dtype.
        """
        if thread_states:
            trace_data_access(".data")
        data = self._raw_data
        if type(data) is ndarray and self.op is None and not self._is_data_writable:
            data = self._raw_data = data.copy()  # a recorded graph may hold the read-only array
            self._is_data_writable = True
        return float(data) if type(data) is np.float32 else data

    @data.setter
    def data(self, new_data: Any) -> None:
        if thread_states:
            trace_data_access("setting .data")
        if self.op is not None:
            raise AttributeError(
                f"cannot set the data of a result of {self.op}, only that of a leaf; write "
                "Value(a * 0.01) instead of Value(a) * 0.01, or w.data[i] instead of w[i].data"
            )
        if type(new_data) is float and type(self._raw_data) is float:
            self._raw_data = new_data
        elif new_data is not self._raw_data:  # else `p.data -= step` has changed it in place
            self._raw_data = cast_like(new_data, self, "data")
            self._is_data_writable = False
        self._is_grad_read = False

    def _get_snapshot(self) -> Data:
        """Return the data in a form that later writes to `.data` do not affect."""
        if self.op is None and self._is_data_writable:
            return take_snapshot(self._raw_data)
        return self._raw_data

    @property
    def grad(self) -> Any:
        """The gradient, in the same form as `data`. It is zero until a backward pass reaches it.

        A leaf's gradient accumulates over backward passes. Assign 0 to reset it.
        """
        if thread_states:
            trace_data_access(".grad")
        self._is_grad_read = True
        return (
            self._grad if type(self._grad) is float else read_gradient(self, get_backward_count())
        )

    @grad.setter
    def grad(self, new_grad: Any) -> None:
        write_gradient(self, new_grad, get_backward_count())

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this Value are recorded. Set it to False to freeze a leaf.

        Setting it does not affect graphs that are already recorded.
        """
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        if not isinstance(requires_grad, bool | np.bool_):
            raise TypeError(f"requires_grad must be True or False, got {requires_grad!r}")
        if requires_grad == self._requires_grad:
            return
        if self.op is not None:
            raise AttributeError(
                f"cannot set requires_grad on a result of {self.op}, only on a leaf; "
                "use v.detach() to stop the gradient"
            )
        trace_data_access("setting .requires_grad")
        self._requires_grad = bool(requires_grad)
        self._is_frozen = not requires_grad
        if self.dtype.kind != "f":
            self._raw_data, self._is_data_writable = to_float(self._raw_data), False

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The Values that `op` was applied to, in operand order. A leaf has none."""
        return tuple(
            create_constant(operand) if input_node is CONSTANT else input_node
            for input_node, operand in zip(self._inputs, self._operands)
        )

    @property
    def shape(self) -> Shape:
        """The length of each axis. A scalar has the shape `()`."""
        return getattr(self._raw_data, "shape", ())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the data."""
        return get_dtype(self._raw_data)

    def backward(self, gradient: Operand | None = None, **keywords: object) -> None:
        """Add the gradient of this Value to the `.grad` of every leaf that it depends on.

        Parameters
        ----------
        gradient
            The upstream gradient of each element. Required if this Value has several elements.
        **keywords
            PyTorch's keywords, such as `retain_graph`, raise an error that names the equivalent.

        Raises
        ------
        FloatingPointError
            If this Value is not finite, or if a leaf's gradient would be nan. The message names
            the op that caused it, and no leaf is changed.
        RuntimeError
            If this Value does not require a gradient.

        Examples
        --------
        >>> x = Value(3.0)
        >>> (x * x).backward()
        >>> x.grad
        6.0
        """
        if keywords:
            require_default_keywords(keywords)
        seed_gradient = create_seed_gradient(self, gradient)  # by default d(self)/d(self), or 1
        # This runs without NumPy's floating-point warnings: a nan raises a more specific error.
        ignore_float_errors().run(run_backward, self, seed_gradient)

    _apply_op = staticmethod(apply_op)

    # Operators. scalar_fast_path.py speeds these up for Python floats, with the same results.

    def __add__(self, other: Operand) -> Value:
        return apply_operator(ops.add, self, other)

    def __sub__(self, other: Operand) -> Value:
        return apply_operator(ops.subtract, self, other)

    def __mul__(self, other: Operand) -> Value:
        return apply_operator(ops.multiply, self, other)

    def __truediv__(self, other: Operand) -> Value:
        return apply_operator(ops.divide, self, other)

    def __pow__(self, other: Operand) -> Value:
        return apply_operator(ops.power, self, other)

    def __matmul__(self, other: Operand) -> Value:
        return apply_operator(ops.matmul, self, other)

    def __neg__(self) -> Value:
        return apply_op(ops.negative, (self,))

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return apply_op(ops.absolute, (self,))

    # Reflected operators, as in `2 * v`

    def __radd__(self, other: Operand) -> Value:
        return apply_op(ops.add, (other, self))

    def __rsub__(self, other: Operand) -> Value:
        return apply_op(ops.subtract, (other, self))

    def __rmul__(self, other: Operand) -> Value:
        return apply_op(ops.multiply, (other, self))

    def __rtruediv__(self, other: Operand) -> Value:
        return apply_op(ops.divide, (other, self))

    def __rpow__(self, other: Operand) -> Value:
        return apply_op(ops.power, (other, self))

    def __rmatmul__(self, other: Operand) -> Value:
        return apply_op(ops.matmul, (other, self))

    # Comparisons and logical operators, which return boolean masks

    def __lt__(self, other: Operand) -> Value:
        return apply_op(ops.less, (self, other))

    def __le__(self, other: Operand) -> Value:
        return apply_op(ops.less_equal, (self, other))

    def __gt__(self, other: Operand) -> Value:
        return apply_op(ops.greater, (self, other))

    def __ge__(self, other: Operand) -> Value:
        return apply_op(ops.greater_equal, (self, other))

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return apply_op(ops.equal, (self, other)) if is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return apply_op(ops.not_equal, (self, other)) if is_numeric(other) else NotImplemented

    def __and__(self, other: Operand) -> Value:
        return apply_op(ops.logical_and, (self, other))

    def __or__(self, other: Operand) -> Value:
        return apply_op(ops.logical_or, (self, other))

    def __invert__(self) -> Value:
        return apply_op(ops.logical_not, (self,))

    __rand__, __ror__ = __and__, __or__
    __hash__ = object.__hash__  # by identity, so that Values can be dict keys and set members


# In `v * 2`, the 2 is an operand but not a Value. This placeholder represents it in `_inputs`. It
# requires no gradient, so the backward pass skips it, and its own data is never used.
CONSTANT = create_constant(math.nan)
