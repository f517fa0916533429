"""Reading and validating training data: finite inputs, and targets that are numbers or labels."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from ..engine import get_data
from ..nn import Module
from ..utils import (
    Cells,
    describe_missing_cell,
    describe_non_numeric_cell,
    find_cell,
    format_cell,
    format_location,
    has_numeric_prefix,
    is_float_literal,
    is_missing,
    is_real,
    read_cells,
    read_real_array,
    require_no_missing_cell,
    require_same_columns,
    split_columns,
    warn_caller,
)

# An empty CSV field, and what `astype(str)` and spreadsheets make of a missing value.
_MISSING_STRINGS = {"", "nan", "NaN", "<NA>", "#N/A"}
# These often denote a missing value, but can be real labels: "NA" is also North America.
_AMBIGUOUS_STRINGS = {"", "?", "-", "NA", "N/A", "n/a", "NULL", "null", "None"}


def read_inputs_and_targets(
    model: Module, X: Any, y: Any, name_prefix: str = ""
) -> tuple[Cells, Cells]:
    """Convert inputs and targets to arrays with equal row counts.

    Parameters
    ----------
    model
        The model that the data is for.
    X, y
        Lists, arrays, or pandas, polars or pyarrow tables.
    name_prefix
        Prefix of "X" and "y" in error messages.

    Returns
    -------
    tuple of ndarray
        The inputs and the targets. Class labels are a flat array of dtype object.

    Raises
    ------
    TypeError, ValueError
        If a cell is invalid, with its row, column and content, or if the rows do not match.
    """
    require_same_columns(model.fitted_columns, X)
    _require_aligned_rows(X, y)
    inputs_name, targets_name = f"{name_prefix}X", f"{name_prefix}y"
    inputs, targets = read_numeric_table(X, inputs_name), read_cells(get_data(y), targets_name)
    _require_rows(targets, targets_name)
    if _contains_labels(y, targets):
        _validate_labels(y, targets, targets_name, model, inputs)
        targets = targets.astype(object).reshape(-1)
    else:
        targets = read_numeric_table(y, targets_name)
    if len(inputs) != len(targets):
        raise ValueError(
            f"{inputs_name} has {len(inputs)} rows, but {targets_name} has {len(targets)}"
        )
    return inputs, targets


def read_numeric_table(table: Any, name: str) -> Cells:
    """Convert `table` to a non-empty array of finite numbers. Errors refer to it as `name`."""
    array = np.asarray(read_real_array(get_data(table), name))
    _require_rows(array, name)
    if not (is_finite := np.isfinite(array)).all():
        index = tuple(np.argwhere(~is_finite)[0].tolist())
        raise ValueError(
            f"{name} has {array[index]} in {format_location(table, index)}; "
            "drop that row or fill the cell"
        )
    return array


def _require_rows(cells: Cells, name: str) -> None:
    if not cells.ndim or not cells.size:
        raise ValueError(f"{name} needs a row for each sample, but has shape {cells.shape}")


def _require_aligned_rows(X: Any, y: Any) -> None:
    """Rows are paired by position, so a pandas row label must have one position in both."""
    if not (hasattr(X, "iloc") and hasattr(y, "iloc") and len(X) == len(y)):
        return
    is_shared = X.index.isin(y.index)
    # One side of a shuffled split may have a new default index, as a scaler's output does.
    is_reindexed = not is_shared.all() and any(
        np.array_equal(a.index, np.arange(len(a))) and not b.index.is_monotonic_increasing
        for a, b in ((X, y), (y, X))
    )
    if is_shared.any() and not X.index.equals(y.index) and not is_reindexed:
        raise ValueError(
            "X and y have different row labels, or the same in another order; drop rows from both "
            "at once, or pass y.loc[X.index] to pair by label, or y.to_numpy() to pair by position"
        )


def _is_categorical(y: Any) -> bool:
    """Return whether `y` has a categorical dtype, which pyarrow calls a dictionary type."""
    column = (split_columns(y) or [y])[0]
    dtype_name = str(getattr(column, "dtype", None) or getattr(column, "type", ""))
    return dtype_name.lower().startswith(("categor", "enum", "dictionary"))


def _contains_labels(y: Any, cells: Cells) -> bool:
    """Return whether `y` is one column, and is categorical or has a non-numeric cell."""
    if cells.size != len(cells):
        return False
    if cells.dtype != object:
        return _is_categorical(y)
    examples = dict(zip(map(type, cells.flat), cells.flat)).values()  # one cell of each type
    is_hashable = all(isinstance(cell, Hashable) for cell in examples)
    return is_hashable and (_is_categorical(y) or not all(map(is_real, examples)))


def _validate_labels(y: Any, cells: Cells, name: str, model: Module, inputs: Cells) -> None:
    """Reject missing labels, and numeric columns that were read as strings.

    Text alone is ambiguous: "1", "2", "3+" can be classes or a corrupt numeric column. So such
    labels are accepted if the model has an output for each, and a categorical dtype is trusted.
    """
    counts = Counter(cells.ravel().tolist())
    if any(map(is_missing, counts)):
        require_no_missing_cell(y, cells, name)
    if isinstance(model.classes, list) and counts.keys() <= set(model.classes):
        return
    _require_one_label_type(y, cells, name, counts)

    markers = {label for label in counts if str(label).strip() in _AMBIGUOUS_STRINGS}
    others = counts.keys() - markers
    is_inferred = not _is_categorical(y)
    is_numeric = is_inferred and 2 * sum(map(has_numeric_prefix, others)) >= max(len(others), 1)
    if is_inferred:
        is_marked_numeric = is_numeric and all(map(is_float_literal, others))
        _reject_markers(y, cells, name, counts.keys() & _MISSING_STRINGS)
        _reject_markers(y, cells, name, markers if is_marked_numeric else ())
    variants = _describe_label_variants(y, cells, name, counts)
    rarest = min(counts, key=counts.__getitem__)
    has_singleton_class = counts[rarest] == 1 and len(counts) < len(cells)

    may_be_invalid = len(counts) > 2 and (markers or is_numeric or variants or has_singleton_class)
    output_count = np.size(model.predict(inputs[:1])) if may_be_invalid else len(counts)
    has_excess_classes = len(counts) > output_count
    is_continuous = len(counts) == len(cells) > 1 and all(map(_is_formatted_number, counts))
    if is_numeric and (has_excess_classes or is_continuous):
        raise TypeError(
            f"{describe_non_numeric_cell(y, cells, name)}. If these are {len(counts)} classes, "
            "use a categorical column and one output per class"
        )
    if has_excess_classes:
        _reject_markers(y, cells, name, markers)
        raise ValueError(
            variants
            or f"{name} has {len(counts)} classes, but the model has {output_count} outputs; "
            f"give it one for each, or correct the rarest label, {_locate_label(y, cells, rarest)}"
        )
    if variants:  # they may be distinct classes, as the genotypes "AA" and "Aa" are
        warn_caller(variants)


def _locate_label(y: Any, cells: Cells, label: object) -> str:
    """Return `label` with the location of its first occurrence, as in "'no' (row 3)"."""
    index = find_cell(cells, lambda cell: cell == label) or ()
    return f"{format_cell(label)} ({format_location(y, index)})"


def _is_formatted_number(label: object) -> bool:
    """Return whether `label` is like "1.5", "1,5" or "$1,200", and unlike "1", "1st" or "1-5"."""
    text = str(label).strip(" +-")
    digits = text.strip(" $€£¥%").replace(",", "").replace(".", "")
    return digits.isdigit() and digits != text


def _require_one_label_type(y: Any, cells: Cells, name: str, labels: Collection[object]) -> None:
    if len(set(map(is_real, labels))) > 1:
        raise TypeError(
            f"{describe_non_numeric_cell(y, cells, name)}. "
            "If these are class labels, make all of them strings"
        )


def _reject_markers(y: Any, cells: Cells, name: str, markers: Collection[object]) -> None:
    if markers and (index := find_cell(cells, markers.__contains__)):
        raise ValueError(
            f"{describe_missing_cell(y, cells, index, name)}. "
            "If it is a class, use a categorical column and one output per class"
        )


def _describe_label_variants(y: Any, cells: Cells, name: str, labels: Collection[object]) -> str:
    """List the labels that are equal after normalization, or return "" if there are none."""
    groups = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            text = " ".join(unicodedata.normalize("NFKC", label).split())
            groups[text.casefold() if len(text) > 1 else text].append(label)  # "a" is not "A"
    variants = next((group for group in groups.values() if len(group) > 1), None)
    if variants is None:
        return ""
    located = [_locate_label(y, cells, label) for label in variants]
    return (
        f"{name} has labels that differ only in case, whitespace or Unicode form, and each "
        f"counts as a class: {', '.join(located)}; to merge them, normalize the strings"
    )


def encode_labels(labels: Cells, classes: list[Any]) -> Cells:
    """Return the index in `classes` of each label, or raise ValueError for an unknown label."""
    indices = {label: index for index, label in enumerate(classes)}
    label_list = labels.tolist()
    try:
        return np.array([indices[label] for label in label_list], np.intp)
    except KeyError as error:
        (label,) = error.args
        raise ValueError(
            f"the label {label!r} is not one of the classes {classes}; "
            f"it is in row {label_list.index(label)}, counting from 0"
        ) from None
