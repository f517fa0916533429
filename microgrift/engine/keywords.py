"""The optional arguments of NumPy's functions: accepting defaults, and explaining the others."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

_PYTORCH_HINTS = {
    "dim": "axis=",
    "keepdim": "keepdims=",
    "unbiased": "ddof=1 or ddof=0",
    "start_dim": "v.reshape(len(v), -1)",
    "retain_graph": "nothing, since a graph is always retained",
    "create_graph": "grad(grad(f)) or hessian(f)",
}
# The values of NumPy's keywords that request the behavior that microgrift always has. A result is
# immutable and has no `out` to be cast to, so its memory layout and its copies are not observable.
_NEUTRAL_VALUES: dict[str, tuple[object, ...]] = {
    "dtype": (None,),
    "out": (None,),
    "where": (True,),
    "like": (None,),
    "signature": (None,),
    "copy": (None, True, False),
    "order": ("C", "K", None),
    "casting": ("safe", "same_kind", "unsafe"),
    "subok": (True, False),
    "reflect_type": ("even",),
}
# The keywords that no differentiable function supports at any other value, and their equivalents.
NUMPY_HINTS = {
    "dtype": "convert the operand with v.astype(dtype)",
    "out": "an array cannot hold a gradient, so instead of `a += v` write `a = a + v`",
    "where": "select the elements with v[mask] or np.where(mask, v, number)",
    "initial": "combine the result with that number, as in np.maximum(v.max(), initial)",
    "mean": "omit it, and the mean is computed",
}


class _Signature(NamedTuple):
    """The parts of a NumPy function's signature that `normalize_arguments` needs."""

    positional_names: tuple[str, ...]
    required_count: int  # the leading parameters that have no default or are positional-only
    defaults: dict[str, object]


@cache
def _get_signature(function: Callable[..., Any]) -> _Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # in early versions of NumPy 2, a function written in C has no signature
        return _Signature((), 0, {})
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return _Signature(
        tuple(p.name for p in positional),
        sum(p.default is p.empty or p.kind is p.POSITIONAL_ONLY for p in positional),
        {p.name: p.default for p in parameters if p.default is not p.empty},
    )


def normalize_arguments(
    function: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Sequence[object], dict[str, object]]:
    """Rewrite a call of a NumPy function, so that an override need not repeat its signature.

    The required arguments become positional, and the optional ones become keywords, which are
    omitted if they have their default values.
    """
    names, required_count, defaults = _get_signature(function)
    keywords = dict(kwargs)
    if required_count < len(args) <= len(names):
        keywords.update(zip(names[required_count:], args[required_count:]))
        args = args[:required_count]
    elif keywords:
        missing_names = names[len(args) : required_count]
        args = (*args, *(keywords.pop(name) for name in missing_names if name in keywords))
    if not keywords:
        return args, keywords
    if function is np.ravel and keywords.get("order") == "K":  # here it selects the element order
        return args, keywords
    return args, {
        name: argument
        for name, argument in remove_neutral_keywords(keywords).items()
        if name not in defaults or not _is_same_option(argument, defaults[name])
    }


def require_default_keywords(keywords: Mapping[str, object]) -> None:
    """Raise `TypeError` unless every keyword is one of NumPy's, with its default value."""
    for name in remove_neutral_keywords(keywords) if keywords else ():
        hint = f"; {NUMPY_HINTS[name]}" if name in NUMPY_HINTS else ""
        raise TypeError(f"the keyword {name}= is not supported{hint}")


def find_unsupported_keyword(override: Callable[..., Any], names: Iterable[str]) -> str | None:
    """Return the first of `names` that `override` has no parameter for, if there is one."""
    parameters = inspect.signature(override).parameters
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return None
    return next((name for name in names if name not in parameters), None)


def remove_neutral_keywords(keywords: Mapping[str, object]) -> dict[str, object]:
    """Return the keywords that have an effect. Raise `TypeError` for a PyTorch keyword."""
    remaining = {}
    for name, argument in keywords.items():
        if name in _PYTORCH_HINTS:
            raise TypeError(f"{name}= is a PyTorch keyword; write {_PYTORCH_HINTS[name]}")
        neutral_values = _NEUTRAL_VALUES.get(name)
        if not (neutral_values and any(_is_same_option(argument, x) for x in neutral_values)):
            remaining[name] = argument
    return remaining


def _is_same_option(argument: object, option: object) -> bool:
    """Compare the types first, because `==` on an array or a Value is elementwise."""
    return type(argument) is type(option) and argument == option
