"""Numeric data: its types, conversion from user input, and read-only snapshots.

A scalar is stored as a Python number or a `np.float32`, and anything larger as an array. Arrays in
a computation graph are read-only, so that many nodes can share one safely.
"""

import contextvars
import math
import numbers
import reprlib
from typing import Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy import ndarray  # every op tests for this type, and `np.ndarray` costs a lookup

from .dataframes import is_pandas, is_table, read_cells

Array: TypeAlias = ndarray[Any, np.dtype[Any]]
Data: TypeAlias = Array | float | np.float32
Shape: TypeAlias = tuple[int, ...]
Axis: TypeAlias = int | tuple[int, ...] | None

T = TypeVar("T")

FLOAT64 = np.dtype(np.float64)
FLOAT_DTYPES = (FLOAT64, np.dtype(np.float32))

# `ignore_float_errors().run(f, ...)` calls `f` as if inside `np.errstate(all="ignore")`, at a tenth
# of the cost. Overflow and 0/0 then give inf and nan with no warning; `backward` reports the cause.
_no_warnings_context = contextvars.Context()
_no_warnings_context.run(np.seterr, all="ignore")
ignore_float_errors = _no_warnings_context.copy


def get_shape(x: object) -> Shape:
    """Return `x.shape`, or `()` for a Python number."""
    return getattr(x, "shape", ())


def get_ndim(x: object) -> int:
    """Return `x.ndim`, or 0 for a Python number."""
    return getattr(x, "ndim", 0)


def get_dtype(x: object) -> np.dtype[Any]:
    """Return `x.dtype`, or the dtype that NumPy gives a Python number."""
    if type(x) is float:
        return FLOAT64
    dtype = getattr(x, "dtype", None)
    return np.dtype(type(x)) if dtype is None else dtype


def is_finite(data: Data) -> bool:
    """Return whether no element is inf or nan."""
    return math.isfinite(data) if type(data) is float else bool(np.isfinite(data).all())


def has_nan(data: Data) -> bool:
    """Return whether any element is nan."""
    return bool(np.isnan(data).any())


def to_data(x: object) -> Data:
    """Convert a number, nested list, array or pandas object. The result may share its memory."""
    if type(x) is ndarray and x.ndim and x.dtype.char in "dfl":  # float64, float32 or int
        return x
    if type(x) is float or type(x) is int or type(x) is bool:
        return x
    if type(x) is np.float64:
        return float(x)
    array = x if type(x) is ndarray else _to_array(x)
    if array.dtype not in FLOAT_DTYPES:
        array = _to_supported_dtype(array)
    if array.ndim:
        return array
    scalar: Data = array[()] if array.dtype == np.float32 else array.item()
    return scalar


def _to_array(x: object) -> Array:
    # `np.asarray` would drop a mask. Testing for an attribute avoids importing `np.ma`.
    if hasattr(x, "recordmask") and np.ma.is_masked(x):
        raise ValueError("a Value cannot hold masked elements; replace them with .filled(number)")
    if not isinstance(x, list | tuple) and is_table(x) and not is_pandas(x):
        return read_cells(x, "data")  # polars and pyarrow would convert a date to a day count
    try:
        return np.asarray(x)
    except ValueError:
        if not isinstance(x, list | tuple):  # the error is from the object's own `__array__`
            raise
        raise ValueError(_format_invalid_data("rows of different lengths")) from None


def _to_supported_dtype(array: Array) -> Array:
    if array.dtype.kind in "biu":  # bool, signed or unsigned integer
        return array
    if array.dtype.kind != "f":  # a DataFrame with columns of mixed dtypes has dtype object
        for element in array.flat:
            is_number = isinstance(element, numbers.Number | np.bool_)
            if not is_number or isinstance(element, complex | np.complexfloating | np.timedelta64):
                invalid = element.item() if isinstance(element, np.generic) else element
                raise TypeError(_format_invalid_data(reprlib.repr(invalid)))
    return array.astype(np.float32 if array.dtype == np.float16 else float)


def _format_invalid_data(description: str) -> str:
    return f"data must be a real number, or a list or array of real numbers, got {description}"


def to_float(data: Data) -> Data:
    """Convert integers and bools to float64, and return floating-point data unchanged."""
    if type(data) is ndarray:
        return data if data.dtype.kind == "f" else freeze_array(data.astype(float))
    return data if type(data) is np.float32 else float(data)


def freeze_array(data: T) -> T:
    """Make `data` read-only if it is an array, and return it."""
    if isinstance(data, ndarray):
        data.setflags(False)  # write=False; the positional form is twice as fast
    return data


_MIN_CACHED_BYTES = 4096
_MAX_BYTEWISE_COMPARISON = 65_536
_snapshot_cache: WeakValueDictionary[int, Array] = WeakValueDictionary()  # by id of the original


def take_snapshot(x: object) -> Data:
    """Return `to_data(x)` as a read-only copy, which later writes to `x` do not affect."""
    data = to_data(x)
    if type(data) is not ndarray:
        return data
    if data.nbytes < _MIN_CACHED_BYTES:
        return freeze_array(data.copy())
    # A matrix used in a loop would be copied at each iteration, so an equal snapshot is reused.
    snapshot = _snapshot_cache.get(id(data))
    if snapshot is None or not _is_same_array(snapshot, data):
        snapshot = _snapshot_cache[id(data)] = freeze_array(data.copy("K"))
    return snapshot


def _is_same_array(a: Array, b: Array) -> bool:
    if a.dtype != b.dtype or a.shape != b.shape or a.item(0) != b.item(0):
        return False
    if a.nbytes < _MAX_BYTEWISE_COMPARISON:  # at this size, NumPy's call overhead dominates
        return a.tobytes() == b.tobytes()
    return np.array_equal(a, b)
