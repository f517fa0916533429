"""Reading pandas, polars and pyarrow tables into NumPy, without importing those libraries."""

import numbers
import reprlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

ColumnNames: TypeAlias = tuple[str, ...]
Cells: TypeAlias = NDArray[Any]  # of a numeric dtype, or else of dtype object

_NUMERIC_KINDS = "biuf"  # bool, signed integer, unsigned integer and float


def is_table(x: object) -> bool:
    """Return whether `x` is a table or a column of a dataframe library."""
    return hasattr(type(x), "to_numpy") or bool(get_column_names(x))


def is_pandas(x: object) -> bool:
    """Return whether `x` is a pandas DataFrame or Series."""
    return hasattr(type(x), "iloc")


def get_column_names(table: object) -> ColumnNames:
    """Return the column names of `table`, or `()` for data that has none."""
    if len(getattr(table, "shape", ())) != 2:
        return ()
    attribute = "column_names" if hasattr(type(table), "column_names") else "columns"
    return tuple(map(str, getattr(table, attribute, ())))


def require_same_columns(columns: ColumnNames, x: Any) -> None:
    """Raise ValueError if `x` has column names, and they differ from `columns` or their order."""
    actual = get_column_names(x)
    is_series = is_pandas(x) and x.ndim == 1
    if is_series and len(columns) > 1 and len(x) == len(columns):  # it may be one row of a table
        labels = tuple(map(str, x.index))
        actual = labels if set(labels) & set(columns) else ()
    default_names = tuple(map(str, range(len(columns))))  # pandas' names for unnamed columns
    is_unnamed = default_names in (actual, columns) and set(actual) != set(columns)
    if columns and actual and actual != columns and not is_unnamed:
        raise ValueError(
            f"the model is fitted to the columns {list(columns)}, but got {list(actual)}; "
            "select those in that order, or pass .to_numpy() to match columns by position"
        )


def split_columns(table: Any) -> list[Any]:
    """Return the columns of a pandas, polars or pyarrow table. Other data has none."""
    if not get_column_names(table):
        return []
    if is_pandas(table):
        return [column for _, column in table.items()]
    if hasattr(type(table), "get_columns"):
        return list(table.get_columns())
    return list(table.columns) if hasattr(type(table), "column_names") else []


def read_cells(table: Any, name: str = "X") -> Cells:
    """Convert `table` to an array that is numeric if every cell is, and else holds the cells.

    `np.asarray` alone is lossy: it turns a nan among strings into "nan", a polars date beside a
    number into a day count, and a null in a pyarrow dictionary column into one of its labels.
    """
    # Fast path: a pandas table of one dtype needs no promotion, and converts as a whole.
    is_homogeneous = is_pandas(table) and table.ndim == 2 and len({*table.dtypes}) == 1
    if not is_homogeneous and (columns := split_columns(table)):
        arrays = [read_cells(column, name) for column in columns]
        is_numeric = all(array.dtype != object for array in arrays)
        if any(array.ndim != 1 for array in arrays):  # a nested column: each of its rows is a cell
            arrays, is_numeric = [np.fromiter(array, object) for array in arrays], False
        return np.array(arrays, None if is_numeric else object).T

    if hasattr(getattr(table, "type", None), "index_type"):  # a pyarrow dictionary column
        table = table.cast(table.type.value_type)
    try:
        array = np.asarray(table)
    except ValueError:
        _require_equal_row_shapes(table, name)
        raise
    if array.dtype.kind not in _NUMERIC_KINDS:
        if isinstance(table, list | tuple):
            array = np.array(table, object)
        if array.dtype.kind in "mM":  # `astype(object)` would give integer nanosecond counts
            array = np.fromiter(array.flat, object).reshape(array.shape)
        array = array.astype(object, copy=False)
        if not array.ndim and not is_real_type(type(array.item())):
            raise TypeError(_describe_unsupported_type(table, name))
    if hasattr(table, "recordmask") and np.any(table.mask):  # a masked array
        return np.where(table.mask, np.array(None), array)
    return array


def _require_equal_row_shapes(rows: Any, name: str) -> None:
    shapes = [np.array(row, object).shape for row in rows]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"{name} has rows of different lengths: row 0 has shape {shapes[0]}, "
                f"but row {index}, {reprlib.repr(rows[index])}, has shape {shape}"
            ) from None


def _describe_unsupported_type(table: object, name: str) -> str:
    if hasattr(type(table), "toarray"):
        advice = f"; pass {name}.toarray()"
    elif hasattr(type(table), "collect"):
        advice = f"; pass {name}.collect()"
    else:
        advice = f"; pass pandas.DataFrame({name})" if isinstance(table, Mapping) else ""
    return (
        f"{name} must be a list, an array, or a pandas, polars or pyarrow table, "
        f"but has type {type(table).__name__}{advice}"
    )


def is_real_type(cell_type: type) -> bool:
    """Return whether the instances of `cell_type` are real numbers."""
    is_number = issubclass(cell_type, numbers.Number | np.bool_)
    return is_number and not issubclass(cell_type, complex | np.complexfloating | np.timedelta64)
