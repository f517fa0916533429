"""The two kinds of kernel: a loop over elements, and a matrix product.

A kernel's shapes and strides are constants in its code, and it takes one pointer per array. Two
calls on arrays with equal layouts therefore produce the same text, and are compiled only once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from ....utils import Array, Shape
from .builder import INT64, Builder, DType, Vector
from .elementwise import VectorFunction

_VECTOR_BYTES = 64  # one register with AVX-512, two with AVX2, and four with NEON
_MAX_WIDTH = 16
_TILE_ROWS = 6  # with 64 bytes per row, a tile takes 12 of the 16 registers of AVX2


class Expression(NamedTuple):
    """An elementwise result that is not stored, but computed inside its consumer's loop."""

    emit: VectorFunction
    arguments: Sequence[Source]
    shape: Shape
    dtype: DType
    op_count: int


class Lookup(NamedTuple):
    """The elements `array[*indices]`, where the indices are arrays of integers."""

    array: Array
    indices: Sequence[Array]


class Reducer(NamedTuple):
    """An associative operation, and the number that it leaves unchanged."""

    combine: VectorFunction
    identity: float


class Kernel(NamedTuple):
    """A function in LLVM IR, and the arrays to call it with."""

    text: str
    declarations: set[str]
    arrays: Sequence[Array]


Source: TypeAlias = "Array | Expression | Lookup"
Axis: TypeAlias = tuple[int, tuple[int, ...]]  # the length, and the stride of each array


def _merge_axes(shape: Shape, arrays: Sequence[Array]) -> list[Axis]:
    """Order the axes from the largest strides to the smallest, and merge contiguous ones."""
    strides_by_axis = zip(*(np.broadcast_to(array, shape).strides for array in arrays))
    axes = [axis for axis in zip(shape, strides_by_axis) if axis[0] > 1]
    merged: list[Axis] = []
    for length, strides in sorted(axes, key=lambda axis: -sum(map(abs, axis[1]))):
        if merged and merged[-1][1] == tuple(length * stride for stride in strides):
            length *= merged.pop()[0]
        merged.append((length, strides))
    return merged or [(1, (0,) * len(arrays))]


@contextmanager
def _emit_loops(builder: Builder, axes: Sequence[Axis], array_count: int) -> Iterator[list[str]]:
    """Emit one nested loop per axis, and yield each array's pointer in the innermost body."""
    pointers = [f"%array{i}" for i in range(array_count)]
    with ExitStack() as loops:
        for length, strides in axes:
            index = loops.enter_context(builder.emit_loop(length))
            pointers = [builder.advance(p, index, stride) for p, stride in zip(pointers, strides)]
        yield pointers


class _MapEmitter:
    """Emits `destination[...] = source`, or with a reducer, `destination[...] += source`."""

    def __init__(self, shape: Shape, destination: Array | Lookup, source: Source) -> None:
        self.builder = Builder()
        self._destination, self._source = destination, source
        self.arrays: list[Array] = []
        self._array_numbers: dict[int, list[int]] = {}  # by the id of an array or a Lookup
        self._register_arrays(destination)
        self._register_arrays(source)
        *self._outer_axes, (self._length, self._strides) = _merge_axes(shape, self.arrays)
        self._pointers: list[str] = []

    def _register_arrays(self, source: Source) -> None:
        if isinstance(source, Expression):
            for argument in source.arguments:
                self._register_arrays(argument)
        elif id(source) not in self._array_numbers:
            if isinstance(source, Lookup):  # the first row, and indices that broadcast over it
                row = source.array[(0,) * len(source.indices) + (...,)]
                arrays = [row, *(x[(..., *(None,) * row.ndim)] for x in source.indices)]
            else:
                arrays = [source]
            self._array_numbers[id(source)] = [len(self.arrays) + i for i in range(len(arrays))]
            self.arrays += arrays

    def emit_loops(self, reducer: Reducer | None) -> None:
        builder, strides = self.builder, self._strides
        width = min(_MAX_WIDTH, _VECTOR_BYTES // max(x.itemsize for x in self.arrays))
        if any(strides[i] for _, *numbers in self._array_numbers.values() for i in numbers):
            width = 1  # each element has its own index
        dtype, is_row_reduced = self.arrays[0].dtype, width > 1 and strides[0] == 0
        totals = []  # a reduction along the innermost axis accumulates in a register
        if reducer and is_row_reduced and self._length >= 2 * width:
            totals = [builder.create_constant(reducer.identity, dtype, width)]

        with _emit_loops(builder, self._outer_axes, len(self.arrays)) as row_pointers:
            for index, size in builder.iterate_tiles(self._length, width, totals):
                self._pointers = [
                    builder.advance(p, index, width * stride)
                    for p, stride in zip(row_pointers, strides)
                ]
                vector = self._emit_source(self._source, size).astype(dtype)
                if reducer and totals and size == width:
                    totals[0] = reducer.combine(totals[0], vector)
                else:
                    self._emit_store(vector, reducer, is_row_reduced)
            self._pointers = row_pointers
            for total in totals:
                self._emit_store(total, reducer, is_row_reduced)

    def _emit_store(self, vector: Vector, reducer: Reducer | None, is_row_reduced: bool) -> None:
        pointer, stride = self._emit_address(self._destination), self._strides[0]
        if reducer:
            if is_row_reduced:
                vector = reduce(reducer.combine, map(vector.repeat_element, range(vector.width)))
            previous = self.builder.load(pointer, stride, vector.dtype, vector.width)
            vector = reducer.combine(previous, vector)
        self.builder.store(pointer, stride, vector)

    def _emit_source(self, source: Source, width: int) -> Vector:
        if isinstance(source, Expression):
            return source.emit(*(self._emit_source(x, width) for x in source.arguments))
        number = self._array_numbers[id(source)][0]
        pointer, dtype = self._emit_address(source), self.arrays[number].dtype
        return self.builder.load(pointer, self._strides[number], dtype, width)

    def _emit_address(self, source: Array | Lookup) -> str:
        builder, (number, *index_numbers) = self.builder, self._array_numbers[id(source)]
        pointer = self._pointers[number]
        if isinstance(source, Lookup):
            for i, length, stride in zip(index_numbers, source.array.shape, source.array.strides):
                index = builder.load(self._pointers[i], 0, self.arrays[i].dtype, 1).astype(INT64)
                index = (index < 0).select(index + length, index)
                position = builder.emit(f"extractelement {index}, i32 0")
                builder.require(builder.emit(f"icmp ult i64 {position}, {length}"))  # the bounds
                pointer = builder.advance(pointer, position, stride)
        return pointer


def create_map_kernel(
    shape: Shape, destination: Array | Lookup, source: Source, reducer: Reducer | None
) -> Kernel:
    """Return a loop over the nonempty `shape`, to which both `destination` and `source` broadcast.

    With a `reducer`, each element of `source` is combined with its element of `destination`. So a
    destination that broadcasts gives a reduction, and one that is a Lookup gives a scatter.
    """
    emitter = _MapEmitter(shape, destination, source)
    emitter.emit_loops(reducer)
    builder, arrays = emitter.builder, emitter.arrays
    return Kernel(builder.format_function(len(arrays)), builder.declarations, arrays)


def create_matmul_kernel(out: Array, a: Array, b: Array) -> Kernel:
    """Return `out[...] = a @ b` for nonempty matrices, or batches of them, of one dtype.

    A tile of `out` stays in registers while the products are summed into it, so each element that
    is loaded from `a` or `b` is used several times.
    """
    builder, arrays, dtype = Builder(), (out, a, b), out.dtype
    (row_count, inner_length), column_count = a.shape[-2:], b.shape[-1]
    (out_row_stride, out_column_stride), (a_row_stride, a_column_stride) = (
        x.strides[-2:] for x in (out, a)
    )
    b_row_stride, b_column_stride = b.strides[-2:]
    max_width = _VECTOR_BYTES // dtype.itemsize

    batch_axes = _merge_axes(out.shape[:-2], [x[..., 0, 0] for x in arrays])
    with _emit_loops(builder, batch_axes, len(arrays)) as (out_matrix, a_matrix, b_matrix):
        for j, width in builder.iterate_tiles(column_count, max_width):
            b_columns = builder.advance(b_matrix, j, max_width * b_column_stride)
            out_columns = builder.advance(out_matrix, j, max_width * out_column_stride)
            max_height = _TILE_ROWS if 2 * width > max_width else 2 * _TILE_ROWS
            for i, height in builder.iterate_tiles(row_count, max_height):
                a_rows = builder.advance(a_matrix, i, max_height * a_row_stride)
                totals = [builder.create_constant(0, dtype, width)] * height
                with builder.emit_loop(inner_length, totals) as k:
                    b_pointer = builder.advance(b_columns, k, b_row_stride)
                    b_row = builder.load(b_pointer, b_column_stride, dtype, width)
                    a_column = builder.advance(a_rows, k, a_column_stride)
                    for row, total in enumerate(totals):
                        a_pointer = builder.advance(a_column, row, a_row_stride)
                        a_element = builder.load(a_pointer, 0, dtype, width)
                        totals[row] = a_element.call_intrinsic("fmuladd", b_row, total)
                out_tile = builder.advance(out_columns, i, max_height * out_row_stride)
                for row, total in enumerate(totals):
                    out_pointer = builder.advance(out_tile, row, out_row_stride)
                    builder.store(out_pointer, out_column_stride, total)
    return Kernel(builder.format_function(len(arrays)), builder.declarations, arrays)
