"""The state of the playground, and its validation. A request may come from any link."""

import math
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

MAX_VARIABLES = 40
MAX_HISTORY_LENGTH = 120
MAX_STEPS_PER_REQUEST = 50


@dataclass(frozen=True)
class PlaygroundState:
    """Everything that determines the numbers on the page. It holds only text and numbers."""

    formula: str = ""
    values: dict[str, float] = field(default_factory=dict)
    ranges: dict[str, float] = field(default_factory=dict)  # a slider covers [-range, range]
    variable: str = ""  # the one that is plotted and perturbed, and `wrt` in forward mode
    h: float = 0.1
    mode: str = "reverse"
    detail: str = "ops"
    frozen: list[str] = field(default_factory=list)  # the variables that descent does not update
    learning_rate: float = 0.1
    start_values: dict[str, float] = field(default_factory=dict)  # before the first descent step
    history: list[tuple[int, float]] = field(default_factory=list)  # (step count, loss)


def parse_state(request: Mapping[str, object]) -> dict[str, Any]:
    """Return the validated fields of `PlaygroundState` that `request` has. Ignore other keys."""
    names = [state_field.name for state_field in fields(PlaygroundState)]
    return {name: _PARSERS[name](name, request[name]) for name in names if name in request}


def parse_count(name: str, x: object, maximum: int) -> int:
    """Return `x`, which must be an integer from 0 to `maximum`."""
    if type(x) is not int or not 0 <= x <= maximum:
        raise _create_error(name, f"an integer from 0 to {maximum:,}", x)
    return x


def parse_finite_number(name: str, x: object) -> float:
    """Return `x` as a float. It must be a finite real number."""
    if isinstance(x, Real) and not isinstance(x, bool):
        with suppress(OverflowError):  # an integer can be too large for a float
            if math.isfinite(x):
                return float(x)
    raise _create_error(name, "a finite number", x)


def parse_text(name: str, x: object) -> str:
    """Return `x`, which must be a string."""
    if not isinstance(x, str):
        raise _create_error(name, "a string", x)
    return x


def parse_viewport_size(x: object) -> tuple[int, int] | None:
    """Return `x`, which must be None or a [width, height] in pixels."""
    if x is None:
        return None
    if not isinstance(x, list) or len(x) != 2:
        raise _create_error("viewport_size", "a list of a width and a height", x)
    width, height = (parse_count("an element of viewport_size", length, 2**31) for length in x)
    return width, height


def _create_error(name: str, expected: str, x: object) -> ValueError:
    return ValueError(f"{name} must be {expected}, got {reprlib.repr(x)}")


def _parse_positive_number(name: str, x: object) -> float:
    if (number := parse_finite_number(name, x)) <= 0:
        raise _create_error(name, "greater than 0", x)
    return number


def _parse_names(name: str, x: object) -> list[str]:
    if not isinstance(x, list) or len(x) > MAX_VARIABLES:
        raise _create_error(name, f"a list of at most {MAX_VARIABLES} names", x)
    return [parse_text(f"an element of {name}", element) for element in x]


def _parse_numbers_by_name(name: str, x: object) -> dict[str, float]:
    if not isinstance(x, dict) or len(x) > MAX_VARIABLES:
        raise _create_error(name, f"a mapping of at most {MAX_VARIABLES} names to numbers", x)
    for key in x:
        if not isinstance(key, str) or not key.isidentifier():
            raise _create_error(f"a key of {name}", "a variable name", key)
    return {key: parse_finite_number(f"{name}[{reprlib.repr(key)}]", x[key]) for key in x}


def _parse_history(name: str, x: object) -> list[tuple[int, float]]:
    if (
        not isinstance(x, list)
        or len(x) > MAX_HISTORY_LENGTH
        or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in x)
    ):
        raise _create_error(name, f"a list of at most {MAX_HISTORY_LENGTH} (step, loss) pairs", x)
    return [
        (parse_count(f"a step of {name}", step, 2**53), parse_finite_number("a loss", loss))
        for step, loss in x
    ]


def _create_choice_parser(*choices: str) -> Callable[[str, object], str]:
    def parse_choice(name: str, x: object) -> str:
        if not isinstance(x, str) or x not in choices:
            raise _create_error(name, " or ".join(map(repr, choices)), x)
        return x

    return parse_choice


_PARSERS: dict[str, Callable[[str, object], object]] = {
    "formula": parse_text,
    "values": _parse_numbers_by_name,
    "ranges": _parse_numbers_by_name,
    "variable": parse_text,
    "h": parse_finite_number,
    "mode": _create_choice_parser("reverse", "forward"),
    "detail": _create_choice_parser("ops", "names"),
    "frozen": _parse_names,
    "learning_rate": _parse_positive_number,
    "start_values": _parse_numbers_by_name,
    "history": _parse_history,
}
