"""Loading a mapping that has only names and arrays, by matching its keys to existing attributes."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...engine import Tensor, Value, get_data
from ...utils import is_package_class, is_pandas
from ..traversal import (
    MISSING,
    SEQUENCE_TYPES,
    ModuleBase,
    TreeEntry,
    create_sequence_like,
    get_children,
    walk_tree,
)
from .naming import collect_named_tensors


def load_by_name(module: ModuleBase, state: Mapping[str, Any], include_private: bool) -> None:
    """Validate the names and shapes in `state`, and then load it into `module`."""
    parameters, state_entries = collect_named_tensors(module, include_private)
    destinations = {}
    for name in state:
        if name in parameters:
            continue
        if entry := state_entries.get(name) or _find_new_destination(module, name):
            destinations[name] = entry
    # An unknown name is a mismatch, not new state, if an array of the module has no key.
    unmatched_items = [entry.item for name, entry in state_entries.items() if name not in state]
    has_unmatched_array = any(isinstance(item, np.ndarray) for item in unmatched_items)
    has_unknown_name = any(entry.item is MISSING for entry in destinations.values())
    expected_names = parameters.keys() | destinations.keys()
    if (has_unmatched_array and has_unknown_name) or state.keys() != expected_names:
        names = [*parameters, *state_entries]
        raise ValueError(
            f"the state does not match this {type(module).__name__}: missing keys "
            f"{[name for name in names if name not in state]}, "
            f"unexpected keys {[name for name in state if name not in names]}"
        )
    arrays = {name: np.asarray(get_data(state[name]), p.dtype) for name, p in parameters.items()}
    for name, p in parameters.items():
        if arrays[name].shape != p.shape:
            raise ValueError(f"{name} has shape {p.shape}, but the state has {arrays[name].shape}")
    for name, p in parameters.items():
        p.data = arrays[name]
    for name, entry in destinations.items():
        _restore_state(entry, state[name])


def _find_new_destination(module: ModuleBase, name: str) -> TreeEntry | None:
    """Locate state that is created at run time, and so is absent or None in a new module."""
    entries = {entry.name: entry for entry in walk_tree(module, include_private=True)}
    if name in entries:
        return None if isinstance(entries[name].item, ModuleBase) else entries[name]
    path, _, key = name.rpartition(".")
    if path and path not in entries:
        return None
    container = entries[path].item if path else module
    if isinstance(container, list) and key.isdecimal():  # a log, which is shorter in a new module
        has_weights = any(isinstance(item, Value | ModuleBase) for item in container)
        return None if has_weights else TreeEntry(name, container, int(key), MISSING)
    # A numeric class attribute may be shadowed, but a method may not.
    is_assignable = isinstance(getattr(container, key, None), int | float | np.ndarray | None)
    is_user_object = not is_package_class(type(container)) and hasattr(container, "__dict__")
    accepts_attributes = isinstance(container, ModuleBase) or is_user_object
    if isinstance(container, dict) or (is_assignable and accepts_attributes):
        return TreeEntry(name, container, key, MISSING)
    return None


def _restore_state(entry: TreeEntry, saved: Tensor) -> None:
    """Store `saved` at `entry`, converted to the type of the current item."""
    current, array = entry.item, np.array(get_data(saved))
    is_absent = current is None or current is MISSING
    if isinstance(current, Value) and current.op is None and current.shape == array.shape:
        current.data = array
    elif isinstance(current, Value) or (is_absent and isinstance(saved, Value)):
        _replace_item(entry, Value(array, requires_grad=False))
    elif isinstance(current, SEQUENCE_TYPES) and array.ndim:
        _replace_item(entry, create_sequence_like(current, array.tolist()))
    elif is_pandas(current) and current.shape == array.shape:  # its labels are preserved
        _replace_item(entry, type(current)(array, *current.axes))
    elif type(current) in (int, float, bool):
        _replace_item(entry, array.tolist())
    else:
        _replace_item(entry, array if array.ndim else array[()])


def _replace_item(entry: TreeEntry, item: object) -> None:
    _, container, key, _, parent = entry
    if isinstance(container, tuple):  # it is immutable, so it is replaced in its own container
        assert parent is not None
        items = list(dict(get_children(parent.container, include_private=True))[parent.key])
        items[key] = item
        _replace_item(parent, create_sequence_like(container, items))
    elif isinstance(container, list) and key >= len(container):
        container.append(item)
    elif isinstance(container, dict | list | deque):
        container[key] = item
    else:
        object.__setattr__(container, key, item)
