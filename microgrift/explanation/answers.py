"""Parsing submitted answers: the keys of a CSV row, and numbers that were typed as text."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine import Value

_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|Infinity)"

# The quiz parses typed text with the same patterns, so each must also be valid JavaScript.
GRAMMAR: dict[str, Any] = {
    "substitutions": [("[−–]", "-"), (r"-\s+", "-"), (r"\s*/\s*", "/"), (r"∞|\binf\b", "Infinity")],
    # A comma between digits separates elements, is a decimal point, or groups thousands.
    "comma_conventions": [
        (",", ","),
        ("(?<=[0-9]),(?=[0-9])", "."),
        (r"(?<=[0-9])(?<!\b0)[,\s](?=[0-9]{3}\b)", ""),
    ],
    "row_separator": r"[;\n]|[\])][\s,]*[\[(]",
    "element_separator": r"""[\s,\[\]()'"]+""",
    "element": f"^{_NUMBER}(?:/{_NUMBER})?$",
    "nested_brackets": r"^\s*[\[(]\s*[\[(]",
}
UNREADABLE_HINT = "Write numbers such as -8, 0.25, 1/4 or [[1, 2], [3, 4]]"
_MISSING_MARKERS = ("", "nan", "<na>")  # the last is str(pandas.NA), in lowercase


def normalize_keys(answers: Mapping[str, object], names: Collection[str]) -> dict[Any, object]:
    """Return `answers` as a dict, without the padding that a CSV header leaves in its keys.

    Parameters
    ----------
    answers
        A mapping, such as a row of `csv.DictReader`, or a pandas row.
    names
        The names of the gradients. A key that is one of them is not changed.

    Raises
    ------
    TypeError
        If `answers` is not one mapping or row.
    ValueError
        If two keys give the same name, or the names are misplaced in a table's header.
    """
    if not hasattr(answers, "items") or getattr(answers, "ndim", 1) != 1:
        raise TypeError(
            f"answers must be a mapping or one row of a table, got {type(answers).__name__}; "
            "pass {name: gradient}, and call check once for each student"
        )
    normalized: dict[Any, object] = {}
    for key, answer in answers.items():
        name = key.strip('\ufeff\xa0\t "') if isinstance(key, str) and key not in names else key
        if name in normalized and name in names:
            raise ValueError(f"answers has two keys for the name {name!r}; remove one")
        normalized[name] = answer
    if not any(name in names for name in normalized):
        _check_header(normalized, names)
    return normalized


def _check_header(row: Mapping[Any, object], names: Collection[str]) -> None:
    """Raise if `row`, in which no key is a name, has the names in another case or position.

    Every row of such a table would otherwise be graded as unanswered.
    """
    lowercase_names = {name.lower() for name in names}
    extra_cells: Any = row.get(None, [])
    for text in (*row, *row.values(), *extra_cells):
        fields = re.split("[,;\t]", text.lower()) if isinstance(text, str) else []
        if any(field.strip('" ') in lowercase_names for field in fields):
            raise ValueError(
                f"no key of answers names a gradient, but the row contains {text!r}. The keys are "
                f"{list(row)}, and the names are {', '.join(list(names)[:100])}; check the file's "
                "delimiter, the case of its header, and that the header is its first line"
            )


def parse_answer(answer: object, expected: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Return the numbers of one answer, or None if the question is unanswered.

    Parameters
    ----------
    answer
        A number, an array, a Value, or text such as "1/2", "0,5" or "(21.5, -7)".
    expected
        The gradient. Its shape decides what a comma means. Where two meanings fit, as in
        "1,401", the one nearer to `expected` is used.

    Raises
    ------
    ValueError
        If `answer` cannot be parsed as numbers.
    """
    if isinstance(answer, str):
        return _parse_text(answer, expected)
    try:
        numbers = np.asarray(answer.data if isinstance(answer, Value) else answer, np.float64)
    except (TypeError, ValueError, OverflowError):  # such as pandas.NA, or a list of strings
        return _parse_text(str(answer), expected)
    if np.isnan(numbers).all():  # None converts to nan, and an empty list has no elements
        return None
    if getattr(answer, "dtype", None) == np.float32:  # 1.24, not 1.2400000095
        numbers = numbers.astype(np.float32).astype(str).astype(np.float64)
    return (
        numbers.reshape(expected.shape) if numbers.shape == () and expected.size == 1 else numbers
    )


def _parse_text(text: str, expected: NDArray[np.float64]) -> NDArray[np.float64] | None:
    if text.strip().lower() in _MISSING_MARKERS:
        return None
    for pattern, replacement in GRAMMAR["substitutions"]:
        text = re.sub(pattern, replacement, text)
    candidates = [
        numbers
        for pattern, replacement in GRAMMAR["comma_conventions"]
        if (numbers := _parse_rows(re.sub(pattern, replacement, text), expected.shape)) is not None
    ]
    if not candidates:
        raise ValueError(f"cannot parse answer={text!r} as numbers")
    matching = [numbers for numbers in candidates if numbers.shape == expected.shape]
    with np.errstate(invalid="ignore"):
        return min(matching, key=lambda x: np.abs(x - expected).max(), default=candidates[0])


def _parse_rows(text: str, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    """Return the array in `text`, or None. A flat list of the right size fills `shape` by rows."""
    lines = re.split(GRAMMAR["row_separator"], text)
    rows = [list(filter(None, re.split(GRAMMAR["element_separator"], line))) for line in lines]
    rows = list(filter(None, rows))
    if len({len(row) for row in rows}) != 1:
        return None
    numbers = np.array([[_parse_element(element) for element in row] for row in rows])
    if np.isnan(numbers).any():
        return None
    if 1 in numbers.shape and not re.search(GRAMMAR["nested_brackets"], text):
        numbers = numbers.squeeze()
        return numbers.reshape(shape) if numbers.size == math.prod(shape) else numbers
    is_stack_of_matrices = len(shape) > 2 and numbers.shape == (math.prod(shape[:-1]), shape[-1])
    return numbers.reshape(shape) if is_stack_of_matrices else numbers


def _parse_element(text: str) -> float:
    """Return the value of a number or a fraction, or nan if `text` is neither."""
    if not re.search(GRAMMAR["element"], text):
        return math.nan
    numerator, _, denominator = text.partition("/")
    divisor = float(denominator or 1)
    return float(numerator) / divisor if divisor else math.nan
