# mypy: disable-error-code="misc"
"""The Python, NumPy and pandas protocols of `Value`: conversion, printing, pickling and dispatch.

A conversion that would discard a gradient raises an error. NumPy passes calls such as `np.exp(v)`
to `__array_ufunc__` and `__array_function__`, as specified in its proposals NEP 13 and NEP 18.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..utils import Array, Data, Picklable, get_caller_frame, take_snapshot
from .keywords import (
    NUMPY_HINTS,
    find_unsupported_keyword,
    normalize_arguments,
    remove_neutral_keywords,
    require_default_keywords,
)
from .op import Node, Operand
from .storage import get_gradient
from .tracing import trace_data_access

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from .indexing import UserKey
    from .value import Value

# The differentiable replacement for each supported NumPy function. `microgrift.functions` fills it.
NUMPY_OVERRIDES: dict[Callable[..., Any], Callable[..., Any]] = {}

# Non-differentiable functions, which run on the data and return plain NumPy results.
_SHAPE_FUNCTIONS = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like}
_DATA_FUNCTIONS = {
    *(np.argmax, np.argmin, np.argsort, np.nonzero, np.count_nonzero, np.any, np.all),
    *(np.allclose, np.isclose, np.array_equal, np.isnan, np.isinf, np.isfinite),
}


class Protocols(Node, Picklable):
    """The base class of `Value` that implements its special methods, other than the operators."""

    __slots__ = ()
    _is_declared_parameter = False  # true for `Parameter` and `View`

    # Sequences

    if TYPE_CHECKING:  # inplace.py defines these

        def __getitem__(self, key: UserKey) -> Value: ...
        def __setitem__(self, key: UserKey, new_data: Operand) -> None: ...

    def __len__(self: Value) -> int:
        if not self.shape:
            raise TypeError("a scalar Value has no length and cannot be iterated")
        return self.shape[0]

    def __iter__(self: Value) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    # Conversion

    def _convert(self: Value, conversion: str, hint: str) -> Data:
        if self._requires_grad:
            if get_caller_frame().f_globals.get("__name__", "").startswith("scipy."):
                raise RuntimeError(  # SciPy would replace a TypeError with one of its own
                    "SciPy needs plain numbers, and would discard this Value's gradient; instead "
                    "of scipy.special, use a method such as v.logsumexp() or v.softmax(), or pass "
                    "v.data; if an optimizer's function uses Values such as a model's weights, "
                    "wrap it, as in minimize(no_grad()(value_and_grad(f)), x, jac=True)"
                )
            raise TypeError(f"{conversion} would discard this Value's gradient; {hint}")
        trace_data_access(conversion)
        return self._get_snapshot()

    def __float__(self: Value) -> float:
        hint = (
            "use its own methods, such as v.exp(), or v.item() for the plain number; instead of "
            "`array[i] = v`, collect a list and join it with microgrift.stack"
        )
        return float(self._convert("float(v) or a math function", hint))

    def __int__(self: Value) -> int:
        return int(self._convert("int(v)", "use v.item() for the plain number"))

    def __round__(self: Value, ndigits: int | None = None) -> Value:
        return self.round(ndigits or 0)

    def __index__(self: Value) -> int:
        return np.asarray(self._convert("use as an integer", "use v.item()")).__index__()

    def __array__(self: Value, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        hint = (
            "join a list of Values with microgrift.stack, or use v.data for the plain numbers; "
            "write `X @ w` instead of `X.dot(w)`, `df.to_numpy() @ v` for a DataFrame, and "
            "`m.filled(0) * v` for a masked array"
        )
        return np.array(self._convert("conversion to an array", hint), dtype)

    def __bool__(self: Value) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a Value of shape {self.shape} is ambiguous; "
                "use where(mask, a, b), np.any or np.all"
            )
        trace_data_access("a Python branch, such as `if v > 0` or `max(v, w)`,")
        return bool(self._get_snapshot())

    # Printing

    def __format__(self: Value, format_spec: str) -> str:
        if not format_spec:
            return str(self)
        data = self._get_snapshot()
        if not isinstance(data, np.ndarray):
            return format(data, format_spec)
        return np.array2string(data, formatter={"all": lambda x: format(x, format_spec)})

    def __repr__(self: Value) -> str:
        fields = [f"data={self._get_snapshot()!s}"]
        if self._requires_grad:
            gradient = get_gradient(self)
            fields.append(f"grad={np.zeros(self.shape) if gradient is None else gradient}")
        if self.label:
            fields.append(f"label={self.label!r}")
        return f"{type(self).__name__}({', '.join(fields)})"

    # Copying and pickling

    def __getstate__(self: Value) -> tuple[Any, ...]:
        if self.op is not None:
            raise TypeError(
                f"cannot copy or pickle a result of {self.op}, because the copy would lose its "
                "graph; use v.detach() or v.data"
            )
        trace_data_access("copying a Value")
        data, gradient = self._get_snapshot(), get_gradient(self)
        return data, self.label, self._requires_grad, self._is_frozen, gradient

    def __setstate__(self: Value, state: tuple[Any, ...]) -> None:
        data, label, requires_grad, is_frozen, gradient = state
        self._initialize_leaf(take_snapshot(data), label, requires_grad)
        self._is_frozen = is_frozen
        self.grad = gradient

    # Dispatch from pandas and NumPy

    @property
    def __pandas_priority__(self) -> int:
        """A priority above that of a DataFrame, so that `df * v` calls `v.__rmul__`."""
        # pandas also reads this for `df *= v`, and then fails with an unrelated error.
        pandas_frame = get_caller_frame().f_back
        if pandas_frame and pandas_frame.f_code.co_name == "_inplace_method":
            raise TypeError(
                "a pandas object cannot hold a gradient, so instead of `a += v` write `a = a + v`"
            )
        return 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: Any) -> Any:
        if not all(map(_is_supported_type, (*args, *kwargs.get("out", ())))):
            return NotImplemented  # NumPy then tries the other operand
        if method != "__call__":
            raise TypeError(_format_unsupported_error(f"np.{ufunc.__name__}.{method}"))
        return call_numpy_function(ufunc, args, kwargs)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Any:
        if not all(issubclass(cls, Node | np.ndarray) for cls in types):
            return NotImplemented
        return call_numpy_function(function, args, kwargs)


def _is_supported_type(x: object) -> bool:
    """Return whether `x` is a Value, a pandas object, or data that does not override ufuncs."""
    if isinstance(x, np.ndarray) or not hasattr(x, "__array_ufunc__"):
        return True
    return hasattr(type(x), "__pandas_priority__")


def call_numpy_function(
    function: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
) -> Any:
    """Call a NumPy function whose arguments include a Value."""
    if (override := NUMPY_OVERRIDES.get(function)) is not None:
        try:
            if not isinstance(function, np.ufunc):
                args, kwargs = normalize_arguments(function, args, kwargs)
                if kwargs and (names := kwargs.keys() & NUMPY_HINTS):
                    require_default_keywords({name: kwargs[name] for name in sorted(names)})
            elif kwargs:  # a ufunc's override takes only the operands
                args, kwargs = normalize_arguments(function, args, kwargs)
                require_default_keywords(kwargs)
            return _call_override(override, args, kwargs)
        except TypeError as error:
            raise TypeError(f"{_get_function_name(function)} on a Value: {error}") from error
    if function in _DATA_FUNCTIONS:
        trace_data_access(_get_function_name(function))
    elif function not in _SHAPE_FUNCTIONS:
        raise TypeError(_format_unsupported_error(_get_function_name(function)))
    kwargs = remove_neutral_keywords(kwargs)
    return function(*map(_unwrap, args), **{name: _unwrap(x) for name, x in kwargs.items()})


def _call_override(
    override: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
) -> Any:
    try:
        return override(*args, **kwargs)
    except TypeError:  # Python's message for an unknown keyword would name the private override
        if name := find_unsupported_keyword(override, kwargs):
            raise TypeError(f"the keyword {name}= is not supported") from None
        raise


def _unwrap(x: object) -> object:
    return cast("Value", x)._get_snapshot() if isinstance(x, Node) else x


def _get_function_name(function: Callable[..., Any]) -> str:
    """Return the name for an error message. Ufuncs of SciPy and NumPy 2.0 have no `__module__`."""
    module = getattr(function, "__module__", "np" if hasattr(np, function.__name__) else "")
    return f"{module.replace('numpy', 'np')}.{function.__name__}".lstrip(".")


def _format_unsupported_error(function_name: str) -> str:
    return (
        f"{function_name} is not a microgrift op; compose it from the supported ops, "
        "define an Op for it, or call it on v.data, which discards the gradient"
    )
