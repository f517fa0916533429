"""Indexing, `x[key]`, and its VJP, which scatters the gradient into an array of zeros."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from ..utils import Array, Data, Shape, get_dtype, get_shape, to_data
from .array_ops import ArrayOp, RearrangementOp
from .op import Key, Node, Op, Operand, Tensor

if TYPE_CHECKING:
    from .value import Value

KeyItem: TypeAlias = "Operand | slice | EllipsisType | None"
UserKey: TypeAlias = "KeyItem | tuple[KeyItem, ...]"  # as written between square brackets

# Index arrays are operands of the op, so that `compile` can take them as data. This placeholder
# marks their positions in the key.
ARRAY_OPERAND = "array"


def to_tensor(x: object) -> Tensor:
    """Return a Value unchanged, and convert anything else to a number or an array."""
    return cast("Value", x) if isinstance(x, Node) else to_data(x)


def parse_key(user_key: UserKey) -> tuple[Key, list[Tensor]]:
    """Split a NumPy-style index into a key with placeholders, and the arrays that fill them."""
    key: list[object] = []
    index_arrays = []
    for item in user_key if isinstance(user_key, tuple) else (user_key,):
        if type(item) is int or item is None or item is ...:
            key.append(item)
        elif isinstance(item, np.integer):
            key.append(int(item))
        elif isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            key.append(slice(*(i if i is None else operator.index(i) for i in bounds)))
        else:
            key.append(ARRAY_OPERAND)
            index_arrays.append(_to_index_array(item))
    return tuple(key), index_arrays


def _to_index_array(item: object) -> Tensor:
    if isinstance(item, list | tuple) and not item:
        return np.zeros(0, int)
    array = to_tensor(item)
    if get_dtype(array).kind == "f":
        raise IndexError(
            "an index must hold integers or booleans, got floats; "
            "create a Value of indices with requires_grad=False"
        )
    return array


def substitute_index_arrays(key: Key, index_arrays: Sequence[object]) -> Key:
    """Replace each `ARRAY_OPERAND` in `key` with the next of `index_arrays`."""
    if not index_arrays:
        return key
    remaining = iter(index_arrays)
    return tuple(next(remaining) if item is ARRAY_OPERAND else item for item in key)


def format_key(key: Key, array_names: Sequence[str] = ()) -> str:
    """Format `key` as it is written between square brackets."""

    def format_item(item: object) -> str:
        if isinstance(item, slice):
            bounds = ("" if i is None else str(i) for i in (item.start, item.stop, item.step))
            return ":".join(bounds).removesuffix(":")
        if isinstance(item, np.ndarray):
            return "…"
        return "..." if item is ... else str(item)

    return ", ".join(map(format_item, substitute_index_arrays(key, array_names))) or "()"


def is_row_gather(key: Key, index_arrays: Sequence[Data]) -> bool:
    """Return whether the index is one integer array, for which `take` is several times as fast."""
    if not len(key) == len(index_arrays) == 1:
        return False
    rows = index_arrays[0]
    return type(rows) is np.ndarray and rows.dtype == int


def gather_elements(x: Data, *index_arrays: Array, key: Key) -> Data:
    if type(x) is np.ndarray and is_row_gather(key, index_arrays):
        return x.take(index_arrays[0], 0)
    return np.asarray(x)[substitute_index_arrays(key, index_arrays)]


def add_to_zeros(*sources: Data, keys: tuple[Key, ...], shape: Shape) -> Array:
    result = np.zeros(shape, np.result_type(*sources))
    for i, (key, source) in enumerate(zip(keys, sources)):
        index_arrays = [item for item in key if isinstance(item, np.ndarray)]
        if not index_arrays:
            if i == 0:  # writing is faster than adding to zeros
                result[key] = source
            else:
                result[key] += source
        elif is_row_gather(key, index_arrays) and result.ndim > 1 and np.size(source) > 1024:
            add_to_rows(result, index_arrays[0], source)
        else:
            np.add.at(result, key, source)  # unlike +=, this accumulates over repeated indices
    return result


def add_to_rows(result: Array, rows: Array, source: Data) -> None:
    """Do `np.add.at(result, rows, source)` with flat indices, which is four times as fast."""
    row_size = math.prod(result.shape[1:])
    flat_indices = rows.reshape(-1, 1) * row_size + np.arange(row_size)
    np.add.at(result.ravel(), flat_indices.ravel(), np.ravel(source))


def compute_index_vjp(
    g: Tensor, out: Tensor, x: Tensor, *index_arrays: Tensor, key: Key
) -> Tensor | SparseGradient:
    if any(isinstance(array, Node) for array in index_arrays):  # Values cannot be stored in a key
        return scatter(g, *index_arrays, key=key, shape=get_shape(x))
    return SparseGradient(get_shape(x), substitute_index_arrays(key, index_arrays), g)


# Gathering and scattering are each the VJP of the other. `scatter_add` takes several sources with
# constant keys, and `scatter` takes one source whose index arrays are operands.
index: Op = RearrangementOp("index", gather_elements, compute_index_vjp, symbol="[]")
scatter_add = RearrangementOp(  # `np.pad` uses it to surround an array with a constant
    "scatter_add",
    add_to_zeros,
    lambda g, out, *sources, keys, shape: [index(g, key=key) for key in keys],
    variadic=True,
    symbol="[] +=",
)
scatter: Op = ArrayOp(
    "scatter",
    lambda source, *arrays, key, shape: add_to_zeros(
        source, keys=(substitute_index_arrays(key, arrays),), shape=shape
    ),
    lambda g, out, source, *arrays, key, shape: index(g, *arrays, key=key),
    symbol="[] +=",
)


class SparseGradient:
    """A gradient that is zero except at some indices.

    A dense gradient for each of n reads from a vector of length n would take O(n²) time. Adding
    sparse gradients only concatenates lists, and the sum is converted to an array once.
    """

    __array_ufunc__ = None  # makes `array + sparse_gradient` call `__radd__`

    def __init__(self, shape: Shape, key: Key, gradient: Tensor) -> None:
        self.shape = shape
        self.keys = [key]
        self.gradients = [gradient]
        self.element_count = math.prod(get_shape(gradient))

    def __add__(self, other: Tensor | SparseGradient) -> SparseGradient:
        if not isinstance(other, SparseGradient):
            other = SparseGradient(self.shape, (...,), other)
        self.keys += other.keys
        self.gradients += other.gradients
        self.element_count += other.element_count
        if self.element_count > 3 * math.prod(self.shape):  # the dense form is now smaller
            return SparseGradient(self.shape, (...,), self.to_dense())
        return self

    __radd__ = __add__

    def to_dense(self) -> Tensor:
        dense = scatter_add(*self.gradients, keys=tuple(self.keys), shape=self.shape)
        return dense if self.shape else to_tensor(dense)
