"""General helpers that do not depend on `Value`."""

from .arrays import (
    FLOAT64,
    FLOAT_DTYPES,
    Array,
    Axis,
    Data,
    Shape,
    freeze_array,
    get_dtype,
    get_ndim,
    get_shape,
    has_nan,
    ignore_float_errors,
    is_finite,
    take_snapshot,
    to_data,
    to_float,
)
from .dataframes import ColumnNames, get_column_names
from .frames import get_caller_frame, is_package_class, warn_caller
from .naming import DefaultName, NameGenerator
from .pickling import Picklable, create_instance
from .progress import iterate_with_progress

__all__ = [
    "FLOAT64",
    "FLOAT_DTYPES",
    "Array",
    "Axis",
    "ColumnNames",
    "Data",
    "DefaultName",
    "NameGenerator",
    "Picklable",
    "Shape",
    "create_instance",
    "freeze_array",
    "get_caller_frame",
    "get_column_names",
    "get_dtype",
    "get_ndim",
    "get_shape",
    "has_nan",
    "ignore_float_errors",
    "is_finite",
    "is_package_class",
    "iterate_with_progress",
    "take_snapshot",
    "to_data",
    "to_float",
    "warn_caller",
]
