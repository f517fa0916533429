"""Validating the cells of a table, with errors that give the row, the column and the content."""

import re
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .arrays import Data, to_data
from .dataframes import Cells, get_column_names, is_pandas, is_real_type, read_cells

CellIndex: TypeAlias = tuple[int, ...]

_NUMERIC_PREFIX = re.compile(r"\W*\d")  # "1,5", "$1,200", "12 kg"


def read_real_array(table: object, name: str = "X") -> Data:
    """Convert `table` to a real array or scalar, or raise an error that locates an invalid cell."""
    cells = read_cells(table, name)
    if cells.dtype == object:
        if not all(map(is_real_type, set(map(type, cells.flat)))):
            require_no_missing_cell(table, cells, name)
            raise TypeError(describe_non_numeric_cell(table, cells, name))
        cells = cells.astype(float)
    return to_data(cells)


def is_real(cell: object) -> bool:
    """Return whether `cell` is a real number, as opposed to a string that represents one."""
    return is_real_type(type(cell))


def is_float_literal(cell: object) -> bool:
    """Return whether `cell` is a string that `float` parses."""
    if not isinstance(cell, str):
        return False
    try:
        float(cell)
    except ValueError:
        return False
    return True


def has_numeric_prefix(cell: object) -> bool:
    """Return whether the text of `cell` starts with a digit, after any sign or currency symbol."""
    return _NUMERIC_PREFIX.match(str(cell)) is not None


def is_missing(cell: object) -> bool:
    """Return whether `cell` is None, nan, NaT or pandas' NA."""
    if isinstance(cell, np.ndarray):
        return False
    equals_itself: object = cell == cell  # False for nan and NaT, and NA for NA
    return cell is None or not (equals_itself is True or equals_itself is np.True_)


def find_cell(cells: Cells, predicate: Callable[[Any], bool]) -> CellIndex | None:
    """Return the index of the first cell, in row-major order, that satisfies `predicate`."""
    for flat_index, cell in enumerate(cells.flat):
        if predicate(cell):
            return tuple(map(int, np.unravel_index(flat_index, cells.shape)))
    return None


def format_location(table: Any, index: CellIndex) -> str:
    """Return "row 3, column price", with the table's row labels and column names if it has any."""
    row = table.index[index[0]] if is_pandas(table) else index[0]
    if len(index) > 2:
        return f"row {row}, index {index[1:]}"
    if len(index) == 2:
        names = get_column_names(table)
        return f"row {row}, column {names[index[1]] if names else index[1]}"
    series_name = getattr(table, "name", None)
    return f"row {row}" if series_name in (None, "") else f"row {row}, column {series_name}"


def format_cell(cell: object) -> str:
    """Return the content of a cell, with quotes if it is a string, and truncated if it is long."""
    text = repr(str(cell)) if isinstance(cell, str) else str(cell)
    return text if len(text) <= 60 else f"{text[:57]}..."


def require_no_missing_cell(table: Any, cells: Cells, name: str) -> None:
    """Raise ValueError at the first missing value in `cells`, which were read from `table`."""
    if index := find_cell(cells, is_missing):
        raise ValueError(describe_missing_cell(table, cells, index, name))


def describe_missing_cell(table: Any, cells: Cells, index: CellIndex, name: str) -> str:
    """Return the error message for the missing value at `index`."""
    return (
        f"{name} has a missing value in {format_location(table, index)}: "
        f"{format_cell(cells[index])}; drop that row or fill the cell"
    )


def describe_non_numeric_cell(table: Any, cells: Cells, name: str) -> str:
    """Return the error message for the cell that prevents `cells` from being numeric.

    One unparsable cell makes a CSV reader return its whole column as strings, so the cause is the
    first cell that does not parse, which need not be the first string.
    """
    unparsable = find_cell(cells, lambda cell: not (is_real(cell) or is_float_literal(cell)))
    index = unparsable or find_cell(cells, is_float_literal) or ()
    cell = cells[index]
    if not unparsable:
        advice = "convert the strings to numbers, as .astype(float) does"
    elif not isinstance(cell, str):
        advice = f"convert each {type(cell).__name__} to a real number, or drop the column"
    elif has_numeric_prefix(cell):
        advice = (
            "parse the column first: remove any units, and pass decimal= or thousands= to "
            "pandas.read_csv"
        )
    elif any(map(has_numeric_prefix, np.moveaxis(cells, 0, -1)[index[1:]])):
        advice = "correct that cell or drop its row, and convert the column to numbers"
    else:
        advice = "encode categories as numbers, as pandas.get_dummies does"
    message = (
        f"{name} has {format_cell(cell)} in {format_location(table, index)}, "
        f"which is not a real number; {advice}"
    )
    columns = zip(get_column_names(table), cells.T)
    if invalid_columns := [label for label, column in columns if not all(map(is_real, column))]:
        message += f". The non-numeric columns are {reprlib.repr(invalid_columns)}"
    return message
