"""State dicts: a module's parameters and state by name, with the structure that holds them.

An unmodified `StateDict` is loaded by its recorded structure. A plain mapping, or a checkpoint of
version 1 or 2, has only names, and is loaded by `plain_mapping`.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np

from ...engine import get_data
from ...utils import Array, NameGenerator, Picklable
from ..traversal import MISSING, ModuleBase, TreeEntry, contains_weights, walk_tree
from .decoder import StateMismatchError, TreeDecoder
from .encoder import TreeEncoder
from .naming import assign_tensor_names, collect_named_tensors
from .plain_mapping import load_by_name

Structure: TypeAlias = dict[str, Any]  # JSON data and arrays, as docs/checkpoints.md describes


class StateDict(Picklable, dict[str, Array]):
    """A dict of arrays that also records the structure of the module that they came from.

    Parameters
    ----------
    entries
        The arrays by name.
    structure
        The module tree, the names of the entries, and each module's fitted attributes. It is
        preserved by `copy`, `|`, `deepcopy` and `pickle`. It is None for an old checkpoint.
    strict
        Whether loading also requires the saved activations and all array state, as `load` does.
    """

    def __init__(
        self, entries: Any = (), structure: Structure | None = None, strict: bool = False
    ) -> None:
        super().__init__(entries)
        self.structure, self.strict = structure, strict

    def copy(self) -> StateDict:
        """Make a shallow copy.

        Returns
        -------
        StateDict
            The same arrays and the same structure.
        """
        return StateDict(self, self.structure, self.strict)

    def __or__(self, other: Mapping[str, object]) -> StateDict:  # type: ignore[override]
        return StateDict({**self, **other}, self.structure, self.strict)


def get_state_dict(module: ModuleBase) -> StateDict:
    """Copy a module's parameters and state, and record its structure."""
    entries = walk_tree(module)
    parameters, state = assign_tensor_names(module, entries)
    items = parameters | {name: entry.item for name, entry in state.items()}
    encoder = TreeEncoder(parameters, state)
    structure = {
        "tree": encoder.encode(module),
        "entries": list(items),
        "external_parameters": [
            name for name, p in parameters.items() if id(p) not in encoder.visited
        ],
        "fitted_attributes": {
            path: deepcopy(attributes)
            for path, submodule in _get_named_modules(module, entries).items()
            if (attributes := _get_fitted_attributes(submodule))
        },
    }
    return StateDict({name: np.array(get_data(item)) for name, item in items.items()}, structure)


def load_state(module: ModuleBase, state: Mapping[str, object]) -> None:
    """Load `state` into `module`. It is validated first, so an error leaves `module` unchanged."""
    if not isinstance(state, StateDict) or state.structure is None:
        load_by_name(module, state, include_private=isinstance(state, StateDict))
        return
    if state.keys() == set(state.structure["entries"]):
        _load_by_structure(module, state, state.structure)
    else:
        load_by_name(module, state, include_private=False)
    set_fitted_attributes(module, state.structure)


def construct_module(state: StateDict) -> ModuleBase:
    """Construct the built-in module that `state` describes."""
    assert state.structure is not None
    decoder = TreeDecoder(state)
    module: ModuleBase = decoder.decode(state.structure["tree"], MISSING, "")
    decoder.commit()
    set_fitted_attributes(module, state.structure)
    return module


def _load_by_structure(module: ModuleBase, state: StateDict, structure: Structure) -> None:
    parameters, _ = collect_named_tensors(module)
    decoder = TreeDecoder(state, module, state.strict)
    decoder.decode(structure["tree"], module, "")
    for name in structure["external_parameters"]:  # only a `parameters` method reaches these
        decoder.queue_parameter(state[name], parameters.get(name), name)
    matched_ids = decoder.restored_ids | decoder.replaced_ids
    if missing_names := [name for name, p in parameters.items() if id(p) not in matched_ids]:
        raise StateMismatchError(
            f"this {type(module).__name__} has the parameters {missing_names}, which the state "
            "lacks; load into a model with the saved shapes and activations"
        )
    decoder.commit()


def _get_named_modules(root: ModuleBase, entries: list[TreeEntry]) -> dict[str, ModuleBase]:
    """Return `root` and each module among its `entries` once, under its first path."""
    modules, names = {id(root): ("", root)}, NameGenerator([""])
    for entry in entries:
        if isinstance(entry.item, ModuleBase) and id(entry.item) not in modules:
            modules[id(entry.item)] = names.reserve_name(entry.name), entry.item
    return dict(modules.values())


def _get_fitted_attributes(module: ModuleBase) -> dict[str, object]:
    return {
        name: item
        for name, item in vars(module).items()
        if name in module._fitted_attribute_names and not contains_weights(item)
    }


def set_fitted_attributes(root: ModuleBase, structure: Structure) -> None:
    """Give each module the fitted attributes saved under its path, and reset the others."""
    for path, module in _get_named_modules(root, walk_tree(root)).items():
        for name in _get_fitted_attributes(module):
            del vars(module)[name]
        for name, saved in structure["fitted_attributes"].get(path, {}).items():
            if name in module._fitted_attribute_names:
                is_tuple = isinstance(getattr(module, name), tuple) and isinstance(saved, list)
                vars(module)[name] = tuple(saved) if is_tuple else deepcopy(saved)
