"""Lowering the IR to a schedule of native kernels and NumPy calls, on preallocated buffers.

Each buffer is a NumPy array. A reshape, a transpose or a slice is therefore only a view that NumPy
creates now, and costs nothing when the program runs. No buffer is reused within a run, so an
elementwise op can be deferred until its consumer needs it, and fused into that consumer's loop.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import EllipsisType, NoneType
from typing import TypeAlias

import numpy as np

from ....engine import (
    ARRAY_OPERAND,
    Key,
    Op,
    Tensor,
    ValidationOp,
    Value,
    array_ops,
    indexing,
    kernels,
    ops,
)
from ....utils import Array, Shape, get_dtype, get_shape, to_data
from ...ir import IR, Instruction
from ..numpy_optimized import wrap_op_call
from .builder import BOOL, FLOAT64, INT64, LLVM_TYPES, DType, Vector
from .elementwise import (
    COMPARISONS,
    CONSTANT_POWERS,
    LOWERINGS,
    VectorFunction,
    emit_maximum,
    emit_minimum,
)
from .kernels import (
    Expression,
    Kernel,
    Lookup,
    Reducer,
    Source,
    create_map_kernel,
    create_matmul_kernel,
)

Step: TypeAlias = Kernel | Callable[[], object]
Elements: TypeAlias = Array | Expression

MAX_NATIVE_PRODUCT_SIZE = 2**21  # multiplications per matrix; above it, BLAS is faster
_MAX_FUSED_OPS = 16  # longer expressions gain little, and are less likely to share a kernel
_CACHE_LINE_BYTES = 64

_ADD = Reducer(operator.add, 0)
_REDUCERS = {
    **{ops.sum: _ADD, array_ops.mean: _ADD},
    array_ops.max: Reducer(emit_maximum, -math.inf),
    array_ops.min: Reducer(emit_minimum, math.inf),
}


def allocate_buffer(shape: Shape, dtype: DType) -> Array:
    """Return a C-contiguous array that starts at a cache line, so that vectors span few lines."""
    memory = np.zeros(math.prod(shape) * dtype.itemsize + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _CACHE_LINE_BYTES)


def _create_expression(emit: VectorFunction, dtype: DType, *arguments: Elements) -> Expression:
    shape = np.broadcast_shapes(*(x.shape for x in arguments))
    op_count = 1 + sum(x.op_count for x in arguments if isinstance(x, Expression))
    return Expression(emit, arguments, shape, dtype, op_count)


def _cast(x: Elements, dtype: DType) -> Elements:
    return (
        x if x.dtype == dtype else _create_expression(partial(Vector.astype, dtype=dtype), dtype, x)
    )


class Schedule:
    """The steps that compute the outputs of an IR from its inputs.

    Attributes
    ----------
    steps
        The kernels and NumPy calls, in execution order.
    inputs, outputs
        The buffers to fill before the steps, and to read after them.
    checksum
        The sum of the result, the gradients and any new weights: finite only if they all are.
    """

    def __init__(self, ir: IR) -> None:
        self.steps: list[Step] = []
        self.inputs = [allocate_buffer(x.shape, x.dtype) for x in ir.inputs]
        self.checksum = self._fill((), FLOAT64, 0)
        self._results: dict[Value, Elements] = dict(zip(ir.inputs, self.inputs))
        for result, call in ir.instructions.items():
            if (use_count := ir.use_counts.get(result)) is not None:
                elements = self._lower_natively(result, call)
                if elements is None:
                    elements = self._add_numpy_call(result, call)
                is_fused = use_count == 1 and getattr(elements, "op_count", 0) < _MAX_FUSED_OPS
                self._results[result] = elements if is_fused else self._store(elements)
        self.outputs = [self._get_array(x) for x in ir.outputs]
        for output in self.outputs[: 1 + 2 * len(ir.trainable_leaves)]:  # the state comes last
            self._add_map(output.shape, self.checksum, output, _ADD)

    # Buffers and loops

    def _get_elements(self, operand: Tensor) -> Elements:
        return self._results[operand] if isinstance(operand, Value) else np.asarray(operand)

    def _get_array(self, operand: Tensor) -> Array:
        return self._store(self._get_elements(operand))

    def _store(self, elements: Elements) -> Array:
        return self._copy(elements) if isinstance(elements, Expression) else elements

    def _copy(self, elements: Elements) -> Array:
        buffer = allocate_buffer(elements.shape, elements.dtype)
        self._add_map(buffer.shape, buffer, elements)
        return buffer

    def _fill(self, shape: Shape, dtype: DType, number: float) -> Array:
        return self._copy(np.broadcast_to(np.array(number, dtype), shape))

    def _add_map(
        self,
        shape: Shape,
        destination: Array | Lookup,
        source: Source,
        reducer: Reducer | None = None,
    ) -> None:
        if 0 not in shape:
            self.steps.append(create_map_kernel(shape, destination, source, reducer))

    def _add_numpy_call(self, result: Value, call: Instruction) -> Array:
        function, buffer = wrap_op_call(call, result), allocate_buffer(result.shape, result.dtype)
        operands = [self._get_array(x) if isinstance(x, Value) else x for x in call.arguments]
        may_keep_operands = call.op.is_opaque and not isinstance(call.op, ValidationOp)

        def call_numpy() -> None:
            copies = map(np.copy, operands) if may_keep_operands else operands
            buffer[...] = function(*map(to_data, copies))

        self.steps.append(call_numpy)
        return buffer

    # Each of the remaining methods returns an op's result, or None if NumPy must compute it.

    def _lower_natively(self, result: Value, call: Instruction) -> Elements | None:
        op, arguments, _, options = call
        if isinstance(op, ValidationOp):
            return self._lower_validation(op, call)
        dtypes = {result.dtype, *(self._get_elements(x).dtype for x in arguments)}
        if op.is_opaque or not dtypes <= LLVM_TYPES.keys():
            return None
        if op.elementwise and not options:
            return self._lower_elementwise(result, call)
        if op is array_ops.astype:
            is_truncation = get_dtype(arguments[0]).kind == "f" and result.dtype.kind == "i"
            return None if is_truncation else _cast(self._get_elements(arguments[0]), result.dtype)
        if op in (array_ops.reshape, array_ops.transpose, array_ops.broadcast):
            return self._lower_view(op, self._get_array(arguments[0]), result.shape, options)
        if op is indexing.index:
            return self._lower_index(result, call)
        if op in (indexing.scatter, indexing.scatter_add):
            return self._lower_scatter(result, call)
        if op in (array_ops.stack, array_ops.concatenate):
            return self._lower_join(result, call)
        is_float = result.dtype.kind == "f"
        if is_float and op in (ops.matmul, array_ops.outer):
            return self._lower_product(result, call)
        if op in _REDUCERS and get_shape(arguments[0]) and (op is ops.sum or is_float):
            return self._lower_reduction(result, call)
        return None

    def _lower_validation(self, op: ValidationOp, call: Instruction) -> Array | None:
        """Add a nan to the checksum for each invalid element."""
        if op.integer_condition is None or get_dtype(call.arguments[0]) != INT64:
            return None
        is_valid, x = partial(op.integer_condition, **call.options), call.arguments[0]
        mask = _create_expression(is_valid, BOOL, self._get_elements(x))
        terms = _create_expression(Vector.select, FLOAT64, mask, np.array(0.0), np.array(math.nan))
        self._add_map(terms.shape, self.checksum, terms, _ADD)
        return np.array(True)

    def _lower_elementwise(self, result: Value, call: Instruction) -> Expression | None:
        op, arguments, operands, _ = call
        if not result.shape and result.dtype.kind == "i":  # a Python int has no size limit
            return None
        if (lowering := LOWERINGS.get(op.forward)) is None:
            return None
        dtype = np.result_type(*operands) if op.forward in COMPARISONS else result.dtype
        if dtype.kind not in lowering.kinds:
            return None
        if dtype.kind == "i" and not all(np.can_cast(get_dtype(x), dtype) for x in operands):
            return None  # a Python int can be outside the range of a narrower dtype
        emit = lowering.emit
        if op is ops.power and type(exponent := arguments[1]) is float:
            emit = CONSTANT_POWERS.get(exponent, emit)
            arguments = arguments if emit is lowering.emit else arguments[:1]
        sources = []
        for i, x in enumerate(map(self._get_elements, arguments)):
            if x.shape != result.shape:  # fusing it would repeat the computation
                x = self._store(x)
            sources.append(_cast(x, BOOL if op.forward is np.where and i == 0 else dtype))
        return _create_expression(emit, result.dtype, *sources)

    def _lower_view(self, op: Op, x: Array, shape: Shape, options: dict[str, object]) -> Array:
        if op is array_ops.broadcast:
            return np.broadcast_to(x, shape)
        view: Array = op.forward(x, **options)
        if not np.may_share_memory(view, x):  # NumPy reshapes some views only by copying them
            view = op.forward(self._copy(x), **options)
        return view

    def _select(self, x: Array, key: Key, index_arrays: Sequence[Tensor]) -> Array | Lookup | None:
        """Return `x[key]` if `key` has no arrays, or has only integer arrays."""
        key = indexing.substitute_index_arrays(key, [self._get_array(i) for i in index_arrays])
        indices = [item for item in key if isinstance(item, np.ndarray)]
        if not indices:
            view: Array = x[key if ... in key else (*key, ...)]  # with `...`, it is never a scalar
            return view
        has_integers = all(i.dtype.kind == "i" and i.dtype in LLVM_TYPES for i in indices)
        return Lookup(x, indices) if len(indices) == len(key) and has_integers and x.size else None

    def _lower_index(self, result: Value, call: Instruction) -> Array | None:
        x, *index_arrays = call.arguments
        if not _is_native_key(call.options["key"]) or not result.size:
            return None
        selection = self._select(self._get_array(x), call.options["key"], index_arrays)
        if not isinstance(selection, Lookup):
            return selection
        buffer = allocate_buffer(result.shape, result.dtype)
        self._add_map(result.shape, buffer, selection)
        return buffer

    def _lower_scatter(self, result: Value, call: Instruction) -> Array | None:
        if call.op is indexing.scatter:
            keys, sources, index_arrays = (
                [call.options["key"]],
                call.arguments[:1],
                call.arguments[1:],
            )
        else:
            keys, sources, index_arrays = call.options["keys"], call.arguments, []
        if result.dtype.kind != "f" or not all(map(_is_native_key, keys)):
            return None
        buffer = self._fill(result.shape, result.dtype, 0)
        for key, source in zip(keys, map(self._get_elements, sources)):
            if (selection := self._select(buffer, key, index_arrays)) is None:
                return None
            self._add_map(getattr(selection, "shape", source.shape), selection, source, _ADD)
        return buffer

    def _lower_join(self, result: Value, call: Instruction) -> Array:
        buffer, axis = allocate_buffer(result.shape, result.dtype), call.options["axis"]
        # The VJP of a join splits an array into the parts that correspond to its operands.
        split = call.op.rules[0]
        assert split is not None
        parts = split(buffer[..., None], None, *call.operands, axis=axis % buffer.ndim)
        for part, source in zip(parts, map(self._get_elements, call.arguments)):
            self._add_map(source.shape, part[..., 0], source)
        return buffer

    def _lower_reduction(self, result: Value, call: Instruction) -> Elements:
        x, axis = self._get_elements(call.arguments[0]), call.options["axis"]
        total = self._reduce(
            x, kernels.get_reduced_shape(x.shape, axis), result, _REDUCERS[call.op]
        )
        if call.op is array_ops.mean:
            count = np.array(float(kernels.count_reduced_elements(x.shape, axis)))
            total = _create_expression(operator.truediv, FLOAT64, total, count)
        return _cast(total, result.dtype)

    def _reduce(
        self, x: Elements, reduced_shape: Shape, result: Value, reducer: Reducer
    ) -> Elements:
        """Reduce `x` in 64 bits, since a running sum in float32 is less accurate than NumPy's."""
        dtype = FLOAT64 if result.dtype.kind == "f" else INT64
        total = self._fill(reduced_shape, dtype, reducer.identity)
        self._add_map(x.shape, total, x, reducer)
        return total.reshape(result.shape)

    def _lower_product(self, result: Value, call: Instruction) -> Elements:
        a, b = (self._store(_cast(self._get_elements(x), result.dtype)) for x in call.arguments)
        if call.op is array_ops.outer:
            return _create_expression(operator.mul, result.dtype, a[:, None], b)
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        (row_count, inner_length), column_count = a.shape[-2:], b.shape[-1]
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), row_count, column_count)
        is_large = row_count * inner_length * column_count > MAX_NATIVE_PRODUCT_SIZE
        if not is_large and (min(row_count, inner_length, column_count) < 2 or not result.size):
            terms = _create_expression(operator.mul, a.dtype, a[..., None], b[..., None, :, :])
            total = self._reduce(terms, (*shape[:-1], 1, column_count), result, _ADD)
            return _cast(total, result.dtype)  # with a vector, there is no tile to reuse
        out = allocate_buffer(shape, result.dtype)
        if is_large:
            self.steps.append(partial(np.matmul, a, b, out))
        else:
            has_contiguous_rows = b.strides[-1] == b.itemsize
            self.steps.append(
                create_matmul_kernel(out, a, b if has_contiguous_rows else self._copy(b))
            )
        return out.reshape(result.shape)


def _is_native_key(key: Key) -> bool:
    """Return whether `key` selects a view, or has only arrays. A mixture has complex rules."""
    is_basic = all(type(item) in (int, slice, NoneType, EllipsisType) for item in key)  # not bool
    return is_basic or all(item is ARRAY_OPERAND or isinstance(item, np.ndarray) for item in key)
