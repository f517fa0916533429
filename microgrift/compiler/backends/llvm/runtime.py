"""Compiling a schedule's kernels to machine code, and running it on a program's data."""

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from itertools import groupby

import llvmlite.binding as llvm

from ....engine import accumulate_gradients
from ....utils import Array, Data, to_data
from ...ir import IR
from ...update import TracedUpdate
from .kernels import Kernel
from .lowering import Schedule, Step

# LLVM would take more than a few seconds on a larger program, which therefore runs in NumPy.
MAX_OP_COUNT = 10_000
MAX_LINE_COUNT = 60_000

_Segment = ctypes.CFUNCTYPE(ctypes.c_bool)  # a call releases the GIL


def format_module(steps: Sequence[Step]) -> tuple[str, list[str | Callable[[], object]]]:
    """Return the LLVM IR, and `steps` with each run of kernels replaced by a function's name."""
    kernel_names: dict[str, str] = {}  # by text, so that equal kernels are defined once
    declarations: set[str] = set()
    functions: list[str] = []
    calls: list[str | Callable[[], object]] = []
    for is_native, group in groupby(steps, key=lambda step: isinstance(step, Kernel)):
        lines = ["  br label %call0"]
        for i, step in enumerate(group):
            if not isinstance(step, Kernel):
                calls.append(step)
                continue
            declarations |= step.declarations
            name = kernel_names.setdefault(step.text, f"@kernel{len(kernel_names)}")
            pointers = (f"ptr inttoptr (i64 {x.ctypes.data} to ptr)" for x in step.arrays)
            lines += [
                f"call{i}:",
                f"  %succeeded{i} = call i1 {name}({', '.join(pointers)})",
                f"  br i1 %succeeded{i}, label %call{i + 1}, label %failure",
            ]
        if is_native:
            calls.append(name := f"segment{len(functions)}")
            lines += [f"call{i + 1}:", "  ret i8 1", "failure:", "  ret i8 0"]
            functions.append("\n".join([f"define i8 @{name}() noinline optnone {{", *lines, "}"]))
    functions += [f"define internal i1 {name}{text}" for text, name in kernel_names.items()]
    return "\n\n".join([*functions, "\n".join(sorted(declarations))]), calls


def compile_module(source: str) -> llvm.ExecutionEngine:
    """Return an object that owns the machine code of `source`, for this computer's CPU."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    # The module must be freed before its context, an order that the garbage collector ignores.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.verify()
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        engine.remove_module(module)  # the machine code remains
    return engine


class NativeExecutable:
    """An `Executable` that runs machine code, and also applies `update`, if there is one."""

    def __init__(
        self,
        ir: IR,
        update: TracedUpdate | None,
        schedule: Schedule,
        source: str,
        calls: Sequence[str | Callable[[], object]],
    ) -> None:
        self.source = source
        self._leaves, self._update = ir.trainable_leaves, update
        # The machine code holds the addresses of the buffers, so they must live as long as it does.
        self._buffers = [step.arrays for step in schedule.steps if isinstance(step, Kernel)]
        self._inputs, self._checksum = schedule.inputs, schedule.checksum
        self._result, *outputs = schedule.outputs
        self._output_readers = list(map(_make_reader, outputs))
        self._engine = compile_module(source)
        self._calls = [
            _Segment(self._engine.get_function_address(call)) if isinstance(call, str) else call
            for call in calls
        ]
        self._lock = threading.Lock()  # all calls share the buffers

    def __call__(self, operands: tuple[Data, ...]) -> float | None:
        update, leaves = self._update, self._leaves
        with self._lock:
            try:
                if update is not None:
                    operands += update.read_inputs()
                for buffer, operand in zip(self._inputs, operands):
                    buffer[...] = operand
                for call in self._calls:
                    if call() is False:  # an index is out of bounds
                        return None
            except Exception:
                return None
            if not math.isfinite(self._checksum):
                return None
            result = float(self._result.item())
            outputs = [read_output() for read_output in self._output_readers]
        if update is None:
            accumulate_gradients(zip(leaves, outputs))
        else:
            update.write_outputs(zip(leaves, outputs), outputs[len(leaves) :])
        return result


def _make_reader(buffer: Array) -> Callable[[], Data]:
    """Return a function that copies the data out of `buffer`, which the next call overwrites."""
    return buffer.copy if buffer.ndim else lambda: to_data(buffer)


def load_executable(ir: IR, update: TracedUpdate | None) -> NativeExecutable | None:
    """Compile `ir` followed by `update`, or return None if they are too large."""
    if len(ir.use_counts) > MAX_OP_COUNT:
        return None
    if update is not None:
        ir.append_update(update)
    schedule = Schedule(ir)
    source, calls = format_module(schedule.steps)
    if source.count("\n") > MAX_LINE_COUNT:
        return None
    return NativeExecutable(ir, update, schedule, source, calls)
