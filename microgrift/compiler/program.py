"""`compile` and `Program`: selecting a valid cached trace for each call, or running eagerly."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Literal, NamedTuple, TypeAlias, get_args

from numpy.typing import ArrayLike

from ..engine import Value, enable_grad
from ..functions import to_value
from ..utils import (
    ColumnNames,
    Data,
    get_column_names,
    get_dtype,
    get_shape,
    ignore_float_errors,
    to_data,
)
from .backends.numpy_optimized import Executable, OptimizedCodeGenerator
from .backends.numpy_source import CodeGenerator
from .dependencies import MAX_GUARD_COST, Dependencies
from .guards import Guard, GuardFunction, compile_guards
from .ir import IR
from .trace import ForwardPass, build_trace, record_forward_pass, require_repeatable
from .update import UPDATE_TRACERS, Steppable

Backend: TypeAlias = Literal["numpy", "llvm"]
Signature = tuple[object, ...]  # the shapes, dtypes and column names of the arguments

_MAX_SIGNATURES = 128
_MAX_TRACES_PER_SIGNATURE = 4
# The number of cache misses that run eagerly after each consecutive retrace. A trace costs tens of
# eager calls, so state that changes on every call must not cause one each time.
_RETRACE_DELAYS = (0, 0, 4, 16, 64, 256, 1024)
_HITS_TO_RESET_DELAY = 50
# Guards may cost this much, in bytes compared, before eager execution is the faster choice.
_BASE_GUARD_BUDGET = 2**18
_GUARD_BUDGET_PER_OP = 2**15


def compile(
    f: Callable[..., Value], optimizer: Steppable | None = None, backend: Backend = "numpy"
) -> "Program":
    """Compile a scalar-valued function and its backward pass, or a whole training step.

    Parameters
    ----------
    f
        A function that takes Values and returns a Value with one element. It may read any Python
        state: the program follows changes to that state.
    optimizer
        If given, each call does `optimizer.zero_grad()` before `f`, and `optimizer.step()` after
        the backward pass.
    backend
        `"numpy"` generates straight-line NumPy. `"llvm"` generates machine code, which takes longer
        to compile and is several times as fast on small arrays.

    Returns
    -------
    Program
        A callable that takes plain data, returns the result as a float, and adds to each `.grad`.

    Raises
    ------
    TypeError
        If `f` is not callable, or `optimizer` is not an optimizer.
    ValueError
        If `backend` is unknown.
    ModuleNotFoundError
        If `backend` is `"llvm"`, and the extra `llvm` is not installed.

    Examples
    --------
    >>> w = Value(3.0)
    >>> step = compile(lambda x: w * x)
    >>> step(5.0), w.grad
    (15.0, 5.0)
    """
    if not callable(f):
        raise TypeError(
            "compile takes a function, such as lambda x, y: mse(model(x), y), "
            f"but got f of type {type(f).__name__}"
        )
    if optimizer is not None and (isinstance(optimizer, type) or not hasattr(optimizer, "step")):
        raise TypeError(
            "optimizer must be None or an instance such as SGD(model.parameters(), lr=0.1), "
            f"got optimizer={optimizer!r}"
        )
    _require_backend(backend)
    return Program(f, optimizer, backend)


def _require_backend(backend: object) -> None:
    """Raise unless `backend` is the name of a backend whose dependencies are installed."""
    if backend not in get_args(Backend):
        raise ValueError(f'backend must be "numpy" or "llvm", got backend={backend!r}')
    if backend == "llvm" and find_spec("llvmlite") is None:
        raise ModuleNotFoundError(
            'backend="llvm" needs llvmlite; install the extra `llvm`, with pip install ".[llvm]" '
            "in microgrift's directory",
            name="llvmlite",
        )


class _CacheEntry(NamedTuple):
    check_guards: GuardFunction
    executable: Executable
    guard_cost: int
    includes_update: bool = False  # whether `executable` also does the optimizer's work


_EMPTY_ENTRY = _CacheEntry(lambda arguments: None, lambda operands: None, 0)


class Program:
    """A compiled function, as returned by `compile`.

    Parameters
    ----------
    function
        The function to trace.
    optimizer, backend
        As for `compile`.
    is_static
        Whether the caller guarantees that `function` is deterministic, and that nothing it reads
        changes except the elements of leaves. If so, only the arguments are guarded.
    """

    def __init__(
        self,
        function: Callable[..., Value],
        optimizer: Steppable | None = None,
        backend: Backend = "numpy",
        *,
        is_static: bool = False,
    ) -> None:
        self._function, self._is_static = function, is_static
        self._optimizer, self._backend = optimizer, backend
        self._step_lock = threading.RLock()  # steps in several threads must not interleave
        self._latest_llvm_ir: str | None = None
        self._trace_cache: dict[Signature, deque[_CacheEntry]] = {}
        self._latest_entry = _EMPTY_ENTRY  # tried first, which saves computing a signature
        self._retained_buffers: dict[str, Data] = {}
        self._latest_ir: IR | None = None
        self._hit_count = 0  # since the latest retrace
        self._retrace_count = 0
        self._remaining_delay = 0

    @property
    def source(self) -> str:
        """The latest trace, as a standalone NumPy module.

        Returns
        -------
        str
            Source that defines `forward_and_backward`.

        Raises
        ------
        AttributeError
            If the program has not been called.
        """
        if self._latest_ir is None:
            raise AttributeError("a program has no source until it has been called with data")
        return CodeGenerator(self._latest_ir).generate_module()

    @property
    def llvm_ir(self) -> str:
        """The LLVM IR of the latest trace.

        Returns
        -------
        str
            A module with one function per kernel, and one per run of consecutive kernel calls.

        Raises
        ------
        AttributeError
            If the latest trace was not compiled to machine code.
        """
        if self._latest_llvm_ir is None:
            raise AttributeError(
                'a program has no LLVM IR unless backend="llvm", it has been called with data, '
                "and its graph is small enough and can be reused"
            )
        return self._latest_llvm_ir

    def __reduce__(self) -> tuple[object, ...]:
        """Copy or pickle a program without its generated code, which refers to the original."""
        arguments = self._function, self._optimizer, self._backend
        return partial(Program, is_static=self._is_static), arguments

    def __call__(self, *inputs: ArrayLike) -> float:
        """Evaluate the function, add its gradients to the leaves, and step the optimizer, if any.

        Parameters
        ----------
        *inputs
            Numbers, arrays, nested lists or tables.

        Returns
        -------
        float
            The function's result.

        Raises
        ------
        ValueError
            If the function reads a Value's data in Python, or draws random numbers.
        """
        if self._optimizer is None:
            return self._dispatch_call(inputs)
        with self._step_lock:
            return self._dispatch_call(inputs)

    def _dispatch_call(self, inputs: Sequence[ArrayLike]) -> float:
        entry = self._latest_entry
        if (operands := entry.check_guards(inputs)) is None:
            data = tuple(map(to_data, inputs))
            columns = tuple(map(get_column_names, inputs))
            signature = (*((type(x), get_shape(x), get_dtype(x)) for x in data), columns)
            for entry in self._trace_cache.get(signature, ()):
                if (operands := entry.check_guards(data)) is not None:
                    break
            else:
                return self._handle_cache_miss(signature, inputs, data)
            if not any(columns):  # guards do not check column names
                self._latest_entry = entry
        self._hit_count += 1
        return self._run_entry(entry, operands, inputs)

    def _run_entry(
        self, entry: _CacheEntry, operands: tuple[Data, ...], inputs: Sequence[ArrayLike]
    ) -> float:
        if (optimizer := self._optimizer) is None or entry.includes_update:
            result = ignore_float_errors().run(entry.executable, operands)
        else:
            optimizer.zero_grad()
            if (result := ignore_float_errors().run(entry.executable, operands)) is not None:
                optimizer.step()
        # After an exception or a non-finite result, eager execution reports the cause.
        return self._run_eagerly(inputs) if result is None else result

    def _handle_cache_miss(
        self, signature: Signature, inputs: Sequence[ArrayLike], data: Sequence[Data]
    ) -> float:
        is_retrace = signature in self._trace_cache or len(self._trace_cache) >= _MAX_SIGNATURES
        if self._hit_count >= _HITS_TO_RESET_DELAY * (1 + self._retrace_count):
            self._retrace_count = self._remaining_delay = 0
        if is_retrace and self._remaining_delay:
            self._remaining_delay -= 1
            return self._run_eagerly(inputs)
        result = self._trace_and_run(signature, inputs, data)
        if is_retrace:
            self._remaining_delay = _RETRACE_DELAYS[self._retrace_count]
            self._retrace_count = min(self._retrace_count + 1, len(_RETRACE_DELAYS) - 1)
            self._hit_count = 0
        return result

    def _trace_and_run(
        self, signature: Signature, inputs: Sequence[ArrayLike], data: Sequence[Data]
    ) -> float:
        dependencies = Dependencies(None if self._is_static else self._function)
        placeholders = list(map(_create_placeholder, inputs))
        forward_pass = record_forward_pass(self._function, placeholders)
        _refuse_random_draws(dependencies)
        is_reusable = _is_reusable(forward_pass, dependencies)
        if is_reusable and not self._is_static:
            # A second run detects state that the analysis cannot reach, as in an extension module.
            first_pass = forward_pass
            forward_pass = record_forward_pass(self._function, placeholders)
            require_repeatable(first_pass, forward_pass)
        trace = build_trace(self._function, forward_pass)
        ir = self._latest_ir = ignore_float_errors().run(IR, trace)
        self._latest_llvm_ir = None
        _refuse_random_draws(dependencies)  # the VJP rules have now run too

        if is_reusable:
            entry = ignore_float_errors().run(self._create_entry, ir, dependencies)
            if (operands := entry.check_guards(data)) is not None:
                self._update_cache(signature, entry)
                return self._run_entry(entry, operands, inputs)
        # The recorded run serves as the eager call, so that its side effects happen exactly once.
        self._update_cache(signature, None)
        return self._run_backward(forward_pass.output)

    def _create_entry(self, ir: IR, dependencies: Dependencies) -> _CacheEntry:
        """Generate the guards and the code of a trace."""
        guards = dependencies.guards
        leaves = [] if self._is_static else ir.variables + dependencies.values
        if self._backend == "llvm":
            from .backends.llvm.runtime import load_executable  # this imports llvmlite

            update = None
            if trace_update := UPDATE_TRACERS.get(type(self._optimizer)):
                gradients = {leaf: to_value(ir.gradients[leaf]) for leaf in ir.trainable_leaves}
                update = trace_update(self._optimizer, gradients)
            if native := load_executable(ir, update):
                self._latest_llvm_ir = native.source
                if update:
                    guards = [*guards, Guard("{0}.is_current()", (update,))]
                check_guards = compile_guards(guards, ir, leaves)
                return _CacheEntry(check_guards, native, dependencies.cost, update is not None)
        executable = OptimizedCodeGenerator(ir).load_executable(self._retained_buffers)
        return _CacheEntry(compile_guards(guards, ir, leaves), executable, dependencies.cost)

    def _update_cache(self, signature: Signature, entry: _CacheEntry | None) -> None:
        """Record `signature` with its new `entry`, and evict the least recently traced entries."""
        cache, self._latest_entry = self._trace_cache, _EMPTY_ENTRY
        # A copy, because another thread may be iterating over the entries.
        entries = deque(cache.pop(signature, ()), _MAX_TRACES_PER_SIGNATURE)
        if entry is not None:
            entries.appendleft(entry)
        cache[signature] = entries
        while len(cache) > _MAX_SIGNATURES or self._get_total_guard_cost() > MAX_GUARD_COST:
            if len(cache) > 1:
                del cache[next(iter(cache))]
            else:
                entries.pop()

    def _get_total_guard_cost(self) -> int:
        """Return the cost of all guards, which is mostly the size of their copies of arrays."""
        return sum(entry.guard_cost for group in self._trace_cache.values() for entry in group)

    @enable_grad()
    def _run_eagerly(self, inputs: Sequence[ArrayLike]) -> float:
        return self._run_backward(self._function(*map(_create_placeholder, inputs)))

    def _run_backward(self, output: Value) -> float:
        if self._optimizer is not None:
            self._optimizer.zero_grad()
        output.backward()
        if self._optimizer is not None:
            self._optimizer.step()
        return float(output.item())


class _TablePlaceholder(Value):
    """A placeholder that keeps a table's column names, which a fitted model checks."""

    __slots__ = ("columns",)
    columns: ColumnNames


def _create_placeholder(argument: ArrayLike) -> Value:
    if not (columns := get_column_names(argument)):
        return Value(argument, requires_grad=False)
    placeholder = _TablePlaceholder(argument, requires_grad=False)
    placeholder.columns = columns
    return placeholder


def _refuse_random_draws(dependencies: Dependencies) -> None:
    if (generator := dependencies.find_advanced_generator()) is not None:
        raise ValueError(
            f"cannot compile: f draws random numbers from a {type(generator).__name__}, as for a "
            "random mask or branch, and a trace would reuse one draw; draw them outside f and pass "
            "them as an argument"
        )


def _is_reusable(forward_pass: ForwardPass, dependencies: Dependencies) -> bool:
    """Return whether the run modified no guarded state, and guards cost less than eager calls."""
    budget = _BASE_GUARD_BUDGET + sum(
        _GUARD_BUDGET_PER_OP + sum(getattr(operand, "nbytes", 0) for operand in call.operands)
        for call in forward_pass.calls.values()
    )
    return (
        dependencies.is_guardable
        and dependencies.cost <= budget
        and all(guard.is_satisfied() for guard in dependencies.guards)
    )
