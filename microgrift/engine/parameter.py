"""Trainable leaves: `Parameter`, `View`, and the functions by which optimizers update them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy import ndarray

from ..utils import FLOAT64, Data, Shape
from .backward import get_backward_count
from .indexing import format_key
from .op import Key
from .storage import GradientBuffer, cast_like, get_gradient
from .tracing import trace_data_access
from .value import NO_OPTIONS, Value, sequence_counter


class Parameter(Value):
    """A Value that is meant to be trained, such as a weight of a `Module`.

    Parameters
    ----------
    data
        The initial data, as for `Value`.
    label
        The name that `draw` and `explain` show. By default, the module attribute that holds it.
    requires_grad
        False creates a frozen parameter.

    Examples
    --------
    >>> Parameter([1.0, 2.0]).shape
    (2,)
    """

    __slots__ = ()
    _is_declared_parameter = True


class View(Value):
    """A leaf for `base[index]`, whose `.data` and `.grad` read and write those of `base`.

    A neuron's weights are views of its layer's matrix. A *detached* view, which indexing returns
    under `no_grad`, never requires a gradient.
    """

    __slots__ = ("_is_detached", "_shape", "base", "index")
    _is_declared_parameter = True

    def __init__(self, base: Value, index: Key, is_detached: bool = False) -> None:
        self.base, self.index, self._is_detached = base, index, is_detached
        self._shape: Shape = np.shape(np.asarray(base._raw_data)[index])
        self.label = "" if is_detached else f"{base.label}[{format_key(index).replace(' ', '')}]"
        self._sequence_number = next(sequence_counter) if is_detached else base._sequence_number
        self.op = self._origin = None
        self._is_model_output = self._is_grad_read = False
        self._is_frozen = is_detached and base._is_frozen
        self._inputs = self._operands = self._needs_input_grad = ()
        self._options = NO_OPTIONS

    def _select(self, array: Data) -> Data:
        part: Data = array[self.index]  # type: ignore[index]
        return float(part) if type(part) is np.float64 else part

    @property
    def _raw_data(self) -> Data:
        # This is `_select`, inlined because every scalar op on a neuron's weight reads it.
        part: Data = self.base._raw_data[self.index]  # type: ignore[index]
        return float(part) if type(part) is np.float64 else part

    @_raw_data.setter
    def _raw_data(self, new_data: Data) -> None:
        self.base.data[self.index] = new_data

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def data(self) -> Any:
        """The selected elements of `base.data`."""
        trace_data_access(".data")
        return self.base.data[self.index] if self._shape else float(self._raw_data)

    @data.setter
    def data(self, new_data: Any) -> None:
        self._raw_data = new_data if type(new_data) is float else cast_like(new_data, self, "data")
        self._is_grad_read = False

    @property  # type: ignore[override]
    def _grad(self) -> Data | None:
        base_gradient = get_gradient(self.base)
        return None if base_gradient is None else self._select(base_gradient)

    @_grad.setter
    def _grad(self, new_gradient: Data | None) -> None:
        buffer = self.base._grad
        if type(buffer) is GradientBuffer:
            buffer.array[self.index] = 0.0 if new_gradient is None else new_gradient
            buffer.is_defined = buffer.is_defined or new_gradient is not None
        elif buffer is not None or new_gradient is not None:
            self.base.grad[self.index] = 0.0 if new_gradient is None else new_gradient
            if type(self.base._grad) is GradientBuffer:
                self.base._grad.is_defined = True

    @property
    def grad(self) -> Any:
        """The selected elements of `base.grad`."""
        self._is_grad_read = True
        part = self.base.grad[self.index]
        return part if self._shape else float(part)

    @grad.setter
    def grad(self, new_grad: Any) -> None:
        if np.any(new_grad):
            self._grad = cast_like(new_grad, self, "gradient")
            self._grad_version = get_backward_count() + 1  # newer than every backward pass so far
        else:
            self._grad = None

    @property
    def _grad_version(self) -> int:
        return self.base._grad_version

    @_grad_version.setter
    def _grad_version(self, version: int) -> None:
        self.base._grad_version = version

    @property
    def _is_data_writable(self) -> bool:
        return self.base.op is None and self.base._is_data_writable

    @_is_data_writable.setter
    def _is_data_writable(self, is_writable: bool) -> None:
        """Ignore the assignment: an update of a view writes into the array of its base."""

    @property
    def _requires_grad(self) -> bool:
        return self.base._requires_grad and not self._is_detached

    @_requires_grad.setter
    def _requires_grad(self, requires_grad: bool) -> None:
        raise AttributeError(
            "cannot set requires_grad on part of a leaf; set it on the whole leaf, "
            "such as layer.weight, or on a copy, v.detach()"
        )

    def __getstate__(self) -> tuple[Any, ...]:
        return self.base, self.index, self._is_detached

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        View.__init__(self, *state)


def is_parameter(x: object) -> bool:
    """Return whether `x` is a leaf that is trainable, or that would be if it were not frozen."""
    if not isinstance(x, Value) or x.op is not None:
        return False
    if type(x) is View:
        return not x._is_detached
    return x._requires_grad or x._is_frozen or x._is_declared_parameter


# Views


def get_base_and_index(value: Value) -> tuple[Value, Key]:
    """Return the Value that stores the data of `value`, and the index of `value` in it."""
    return (value.base, value.index) if isinstance(value, View) else (value, ())


def create_view(value: Value, index: tuple[int, ...]) -> Value:
    """Return the view of `value` at an integer `index`."""
    base, base_index = get_base_and_index(value)
    return View(base, base_index + index) if index else value


def list_scalar_views(value: Value) -> list[Value]:
    """Return one view for each element of a leaf."""
    return [create_view(value, index) for index in np.ndindex(value.shape)]


def deduplicate_views(values: Collection[Value]) -> list[Value]:
    """Return `values` without the views whose base is also among them."""
    return [x for x in values if not (isinstance(x, View) and x.base in values)]


# Optimizer support. These do what `.data` and `.grad` would, without their copies.


def apply_updates(updates: dict[Value, Data], scale: float | None = None) -> None:
    """Do `leaf.data += scale * update` for each leaf.

    If `scale` is None, the updates are added unscaled, and their arrays are overwritten.
    """
    scale_array = np.array(scale or 0.0)  # NumPy would otherwise convert it for every product
    for leaf, update in updates.items():
        data = leaf._raw_data
        if type(data) is ndarray and type(update) is ndarray and data.dtype is update.dtype:
            if scale is None:
                update += data
            else:
                update = data + update * (scale_array if data.dtype is FLOAT64 else scale)
            update.setflags(False)  # write=False
            leaf._raw_data = update  # the old array is unchanged, for any graph that still holds it
            leaf._is_grad_read = leaf._is_data_writable = False
        else:
            leaf.data = data + (update if scale is None else update * scale)


def replace_data(leaves: Iterable[Value], new_data: Iterable[Data]) -> None:
    """Do `leaf.data = data` for each leaf, with new data that has the leaf's shape and dtype."""
    for leaf, data in zip(leaves, new_data):
        if type(data) is ndarray:
            data.setflags(False)  # write=False
        leaf._raw_data = data
        leaf._is_grad_read = leaf._is_data_writable = False


def reset_gradients(leaves: Iterable[Value]) -> None:
    """Reset the gradient of each leaf."""
    for leaf in leaves:
        leaf._grad = None


def collect_gradients(leaves: Iterable[Value], last_backward_count: int) -> dict[Value, Data]:
    """Return the gradient of each unfrozen leaf that has one. The arrays must not be modified.

    The result is empty if the gradients are stale: backward passes have run since the backward
    count was `last_backward_count`, and none of them reached any of the leaves.
    """
    gradients = {}
    is_current = get_backward_count() <= last_backward_count
    for leaf in leaves:
        gradient = leaf._grad
        if isinstance(gradient, GradientBuffer):
            gradient = get_gradient(leaf)
        if gradient is not None and leaf._requires_grad:
            gradients[leaf] = gradient
            is_current = is_current or leaf._grad_version > last_backward_count
    return gradients if is_current else {}
