"""Writing LLVM IR as text: vectors with Python's operators, memory access, and loops."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL, BYTE, FLOAT64, INT64 = map(np.dtype, (bool, np.int8, np.float64, np.int64))
LLVM_TYPES = {
    **{FLOAT64: "double", np.dtype(np.float32): "float"},
    **{INT64: "i64", np.dtype(np.int32): "i32", BYTE: "i8", BOOL: "i1"},
}


@dataclass(frozen=True)
class Vector:
    """A SIMD register of `width` elements. Each operator emits one instruction.

    LLVM accepts any width, and splits a vector into as many of the CPU's registers as it needs.
    """

    builder: Builder
    name: str
    dtype: DType
    width: int

    @property
    def type(self) -> str:
        return f"<{self.width} x {LLVM_TYPES[self.dtype]}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def emit(self, instruction: str, dtype: DType | None = None) -> Vector:
        """Emit an instruction whose result has this width, and by default this dtype."""
        name = self.builder.emit(instruction)
        return Vector(self.builder, name, self.dtype if dtype is None else dtype, self.width)

    def to_vector(self, x: Vector | float) -> Vector:
        """Return a Vector unchanged, and convert a number to a constant of this type."""
        return (
            x if isinstance(x, Vector) else self.builder.create_constant(x, self.dtype, self.width)
        )

    def apply_binary(self, float_opcode: str, integer_opcode: str, other: Vector | float) -> Vector:
        opcode = float_opcode if self.dtype.kind == "f" else integer_opcode
        instruction = f"{opcode} {self}, {self.to_vector(other).name}"
        return self.emit(instruction, BOOL if "cmp" in opcode else None)

    __add__ = __radd__ = partialmethod(apply_binary, "fadd", "add")
    __sub__ = partialmethod(apply_binary, "fsub", "sub")
    __mul__ = __rmul__ = partialmethod(apply_binary, "fmul", "mul")
    __truediv__ = partialmethod(apply_binary, "fdiv", "")
    __and__ = partialmethod(apply_binary, "", "and")
    __or__ = partialmethod(apply_binary, "", "or")
    __lshift__ = partialmethod(apply_binary, "", "shl")
    # An "ordered" comparison is false for nan, and an "unordered" one is true, as in NumPy.
    __lt__ = partialmethod(apply_binary, "fcmp olt", "icmp slt")
    __le__ = partialmethod(apply_binary, "fcmp ole", "icmp sle")
    __gt__ = partialmethod(apply_binary, "fcmp ogt", "icmp sgt")
    __ge__ = partialmethod(apply_binary, "fcmp oge", "icmp sge")
    is_equal = partialmethod(apply_binary, "fcmp oeq", "icmp eq")
    is_unequal = partialmethod(apply_binary, "fcmp une", "icmp ne")

    def select(self, if_true: Vector, if_false: Vector | float) -> Vector:
        """Use this vector as the mask of `np.where`."""
        return if_true.emit(f"select {self}, {if_true}, {if_true.to_vector(if_false)}")

    def call_intrinsic(self, name: str, *others: Vector | float) -> Vector:
        """Call one of LLVM's built-in functions, whose arguments and result have this type."""
        callee = f"{self.type} @llvm.{name}.v{self.width}f{8 * self.dtype.itemsize}"
        arguments = [self, *map(self.to_vector, others)]
        self.builder.declarations.add(f"declare {callee}({', '.join(x.type for x in arguments)})")
        return self.emit(f"call {callee}({', '.join(map(str, arguments))})")

    def convert(self, opcode: str, dtype: DType) -> Vector:
        return self.emit(f"{opcode} {self} to <{self.width} x {LLVM_TYPES[dtype]}>", dtype)

    def astype(self, dtype: DType) -> Vector:
        """Convert the elements as NumPy does. Floats cannot be converted to integers."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.is_unequal(0)
        if self.dtype == BOOL:
            return self.convert("uitofp" if dtype.kind == "f" else "zext", dtype)
        is_wider = dtype.itemsize > self.dtype.itemsize
        if self.dtype.kind == "f":
            return self.convert("fpext" if is_wider else "fptrunc", dtype)
        return self.convert(
            "sitofp" if dtype.kind == "f" else "sext" if is_wider else "trunc", dtype
        )

    def repeat_element(self, index: int, width: int = 1) -> Vector:
        """Return a vector of `width` copies of one element."""
        mask = f"<{width} x i32> splat (i32 {index})"
        name = self.builder.emit(f"shufflevector {self}, {self.type} poison, {mask}")
        return Vector(self.builder, name, self.dtype, width)


class Builder:
    """The body of one function, in static single assignment form. Strides are in bytes."""

    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.declarations: set[str] = set()
        self._block = "entry"

    def emit(self, instruction: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def create_constant(self, number: float, dtype: DType, width: int) -> Vector:
        """Return the constant vector whose elements all equal `number`."""
        element = dtype.type(number).item()
        literal = f"0x{struct.pack('>d', element).hex()}" if dtype.kind == "f" else int(element)
        return Vector(self, f"splat ({LLVM_TYPES[dtype]} {literal})", dtype, width)

    # Memory

    def advance(self, pointer: str, index: str | int, stride: int) -> str:
        """Return `pointer + index * stride`."""
        if index == 0 or stride == 0:
            return pointer
        offset = index * stride if type(index) is int else self.emit(f"mul i64 {index}, {stride}")
        return self.emit(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def load(self, pointer: str, stride: int, dtype: DType, width: int) -> Vector:
        """Read `width` elements that are `stride` apart."""
        if dtype == BOOL:  # a byte in memory, and a bit in a register
            return self.load(pointer, stride, BYTE, width).astype(BOOL)
        vector = Vector(self, "poison", dtype, width)
        if stride == dtype.itemsize or width == 1:
            return vector.emit(f"load {vector.type}, ptr {pointer}, align 1")
        if stride == 0:  # a broadcast operand
            return self.load(pointer, 0, dtype, 1).repeat_element(0, width)
        for i in range(width):
            address = self.advance(pointer, i, stride)
            element = self.emit(f"load {LLVM_TYPES[dtype]}, ptr {address}, align 1")
            vector = vector.emit(f"insertelement {vector}, {LLVM_TYPES[dtype]} {element}, i32 {i}")
        return vector

    def store(self, pointer: str, stride: int, vector: Vector) -> None:
        """Write the elements of `vector`, `stride` apart."""
        if vector.dtype == BOOL:
            vector = vector.astype(BYTE)
        if stride == vector.dtype.itemsize or vector.width == 1:
            self.lines.append(f"  store {vector}, ptr {pointer}, align 1")
        else:
            for i in range(vector.width):
                self.store(self.advance(pointer, i, stride), 0, vector.repeat_element(i))

    # Control flow

    def _start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._block = label

    def require(self, condition: str) -> None:
        """Make the function return false unless `condition` holds."""
        label = f"valid{len(self.lines)}"
        self.lines.append(f"  br i1 {condition}, label %{label}, label %failure")
        self._start_block(label)

    @contextmanager
    def emit_loop(
        self, count: int, accumulators: list[Vector] | None = None
    ) -> Iterator[str | int]:
        """Repeat the instructions that are emitted in this context, and yield the loop's index.

        `count` is at least 1. The body may replace the items of `accumulators`, and each
        iteration then starts with the items of the one before.
        """
        if count == 1:
            yield 0
            return
        accumulators = accumulators or []
        label, entry_block, initial_items = f"loop{len(self.lines)}", self._block, [*accumulators]
        self.lines.append(f"  br label %{label}")
        self._start_block(label)
        # A phi selects a value according to the preceding block: the entry, or the end of the body.
        first_phi = len(self.lines)
        index = self.emit(f"phi i64 [0, %{entry_block}]")
        accumulators[:] = [
            x.emit(f"phi {x.type} [{x.name}, %{entry_block}]") for x in initial_items
        ]
        yield index
        next_index = self.emit(f"add i64 {index}, 1")
        for i, name in enumerate([next_index, *(x.name for x in accumulators)]):
            self.lines[first_phi + i] += f", [{name}, %{self._block}]"
        is_done = self.emit(f"icmp eq i64 {next_index}, {count}")
        self.lines.append(f"  br i1 {is_done}, label %{label}.end, label %{label}")
        self._start_block(f"{label}.end")

    def iterate_tiles(
        self, length: int, tile_size: int, accumulators: list[Vector] | None = None
    ) -> Iterator[tuple[str | int, int]]:
        """Yield the index and size of a full tile inside a loop, then those of the remainder."""
        tile_count, remainder = divmod(length, tile_size)
        if tile_count:
            with self.emit_loop(tile_count, accumulators) as index:
                yield index, tile_size
        if remainder:
            yield tile_count, remainder

    def format_function(self, pointer_count: int) -> str:
        """Return the parameters and body of a function that returns whether it succeeded."""
        parameters = ", ".join(f"ptr %array{i}" for i in range(pointer_count))
        lines = [*self.lines, "  ret i1 true", "failure:", "  ret i1 false"]
        return f"({parameters}) {{\n" + "\n".join(lines) + "\n}"
