"""Traversal of a module tree: its submodules, Values, arrays, numbers and containers."""

import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import PurePath
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..engine import Value, get_base_and_index, is_parameter, sort_topologically
from ..utils import is_package_class

_NUMBER_TYPES = (int, float, np.number, np.bool_)
SEQUENCE_TYPES = (list, tuple, deque)
MISSING = object()  # an attribute or item that does not exist
_RUNTIME_ATTRIBUTES = ("training",)
_model_packages: set[str] = set()  # the top-level packages that define a module class
forward_code_objects: set[CodeType] = set()  # of each module class's `forward` and `__call__`


class ModuleBase:
    """The part of `Module` that traversal and serialization need, which `Module` imports."""

    training: bool
    _fitted_attribute_names: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        _model_packages.add(_get_package(cls))
        for method in (getattr(cls, "forward", None), cls.__call__):
            if method and hasattr(function := inspect.unwrap(method), "__code__"):
                forward_code_objects.add(function.__code__)

    def _list_custom_parameters(self) -> list[Value]:
        """Return `parameters()` if a subclass overrides it, as micrograd's modules do."""
        return []


class TreeEntry(NamedTuple):
    """One edge of a module tree: `item` is the attribute or element `key` of `container`."""

    name: str  # the dotted path from the root
    container: Any
    key: Any
    item: Any
    parent: "TreeEntry | None" = None  # the entry whose item is `container`


def walk_tree(root: object, include_private: bool = False) -> list[TreeEntry]:
    """List everything under `root` in depth-first order, entering each container once.

    `include_private` also searches all of a third-party object, as format versions 1 and 2 did.
    """
    entries: list[TreeEntry] = []
    visited = {id(root)}

    def visit_children(container: object, parent: TreeEntry | None) -> None:
        prefix = f"{parent.name}." if parent else ""
        for key, item in get_children(container, include_private):
            if isinstance(item, str) or (not include_private and is_plot_object(item)):
                continue
            entry = TreeEntry(f"{prefix}{key}", container, key, item, parent)
            entries.append(entry)
            if not isinstance(item, Value) and id(item) not in visited and not is_numeric(item):
                visited.add(id(item))
                visit_children(item, entry)

    if not isinstance(root, Value) and not is_numeric(root):
        visit_children(root, None)
    return entries


def list_values_and_modules(container: object, visited: set[int]) -> list[Value | ModuleBase]:
    """List the Values and modules that `walk_tree` finds, fast enough for every training step."""
    members: list[Value | ModuleBase] = []
    visited.add(id(container))
    is_module = isinstance(container, ModuleBase)
    for _, item in container.__dict__.items() if is_module else get_children(container):
        if isinstance(item, Value):
            members.append(item)
        elif not isinstance(item, str) and item is not None and id(item) not in visited:
            if isinstance(item, ModuleBase):
                members += [item, *list_values_and_modules(item, visited)]
            elif not is_numeric(item):
                members += list_values_and_modules(item, visited)
    return members


def get_children(item: object, include_private: bool = False) -> Iterable[tuple[Any, Any]]:
    """Return the (key, child) pairs directly inside a container or an object."""
    if isinstance(item, ModuleBase):
        excluded = (*_RUNTIME_ATTRIBUTES, *item._fitted_attribute_names)
        attributes = vars(item)
        if attributes.keys().isdisjoint(excluded):
            return attributes.items()
        return [
            (key, child)
            for key, child in attributes.items()
            if key not in excluded or contains_weights(child)
        ]
    if isinstance(item, SimpleNamespace):
        return vars(item).items()
    if isinstance(item, SEQUENCE_TYPES):
        return enumerate(item)
    package = _get_package(type(item))
    if is_package_class(type(item)):  # such as an optimizer, which is not part of the model
        return ()
    if isinstance(item, Mapping):
        return [(key, child) for key, child in item.items() if not isinstance(key, Value)]
    if isinstance(item, set | frozenset) and any(isinstance(x, ModuleBase | Value) for x in item):
        raise TypeError("a set is unordered, so its weights cannot be saved; store them in a list")
    if is_dataclass(item) and not isinstance(item, type):
        return [(field.name, getattr(item, field.name, None)) for field in fields(item)]
    if package in sys.stdlib_module_names or isinstance(
        item, type
    ):  # such as a function or a logger
        return ()
    slots = [(name, getattr(item, name, None)) for name in getattr(item, "__slots__", ())]
    pairs = [*getattr(item, "__dict__", {}).items(), *slots]
    if include_private or package in _model_packages or not _is_installed(package):
        return pairs
    if is_plot_object(item):
        return ()
    is_estimator = hasattr(type(item), "fit")  # scikit-learn keeps some fitted arrays private
    return [
        (key, child)
        for key, child in pairs
        if not key.startswith("_")
        or contains_weights(child)
        or (is_estimator and is_numeric(child))
    ]


def contains_weights(item: object, depth: int = 8) -> bool:
    """Return whether `item` is a Value or a module, or has one in nested built-in containers."""
    if isinstance(item, (dict, *SEQUENCE_TYPES)) and depth:
        elements = item.values() if isinstance(item, dict) else item
        return any(contains_weights(element, depth - 1) for element in elements)
    return isinstance(item, Value | ModuleBase)


def is_plot_object(item: object) -> bool:
    """Return whether `item` belongs to matplotlib, whose objects are output and never state."""
    return type(item).__module__.startswith(("matplotlib.", "mpl_toolkits."))


def _get_package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


@cache
def _is_installed(package: str) -> bool:
    """Return whether a package was imported from an installation directory."""
    path = PurePath(getattr(sys.modules.get(package), "__file__", None) or "")
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def create_sequence_like(sequence: Any, items: list[object]) -> object:
    """Return `items` in a container of the same type as `sequence`."""
    if isinstance(sequence, deque):
        return deque(items, sequence.maxlen)
    if hasattr(sequence, "_make"):  # a named tuple
        return sequence._make(items)
    return type(sequence)(items)


def is_numeric(item: object) -> bool:
    """Return whether `item` is a number, a flat sequence of numbers, or an array-like object."""
    if isinstance(item, SEQUENCE_TYPES):
        if not item or not isinstance(item[0], _NUMBER_TYPES):  # fast path: a list of layers
            return False
        return all(isinstance(element, _NUMBER_TYPES) for element in item)
    return isinstance(item, _NUMBER_TYPES) or hasattr(type(item), "__array__")


def require_leaf_parameters(root: ModuleBase) -> None:
    """Reject `self.W = Parameter(a) * 0.01`, whose leaf is unregistered and would never train."""
    values = [
        (entry.name, entry.item) for entry in walk_tree(root) if isinstance(entry.item, Value)
    ]
    registered_bases = {get_base_and_index(value)[0] for _, value in values}
    for name, value in values:
        if any(
            is_parameter(node) and get_base_and_index(node)[0] not in registered_bases
            for node in sort_topologically([value])
        ):
            raise TypeError(
                f"{name} is the result of {value.op}, so it cannot be trained or saved; do the "
                "arithmetic first: Parameter(a * 0.01), not Parameter(a) * 0.01"
            )


def list_modules(root: ModuleBase) -> list[ModuleBase]:
    """Return `root` and each of its submodules once."""
    members = list_values_and_modules(root, set())
    return [root, *(member for member in members if isinstance(member, ModuleBase))]


@contextmanager
def set_training_mode(model: ModuleBase, training: bool) -> Iterator[None]:
    """Set training or eval mode inside a `with` block, and then restore each submodule's mode."""
    changed_modules = [module for module in list_modules(model) if module.training != training]
    for module in changed_modules:
        vars(module)["training"] = training
    try:
        yield
    finally:
        for module in changed_modules:
            vars(module)["training"] = not training
