"""The keys of a state dict: a unique dotted path for each parameter and each piece of state."""

from collections.abc import Iterator

import numpy as np

from ...engine import Value, deduplicate_views, is_parameter
from ...utils import NameGenerator
from ..traversal import ModuleBase, TreeEntry, is_numeric, walk_tree
from .registry import get_arguments


def collect_named_tensors(
    module: ModuleBase, include_private: bool = False
) -> tuple[dict[str, Value], dict[str, TreeEntry]]:
    """Return a module's parameters and the tree entries of its state, each by a unique name."""
    return assign_tensor_names(module, walk_tree(module, include_private))


def assign_tensor_names(
    root: ModuleBase, entries: list[TreeEntry]
) -> tuple[dict[str, Value], dict[str, TreeEntry]]:
    """Do the work of `collect_named_tensors`, given the result of `walk_tree(root)`."""
    paths: dict[Value, str] = {}  # a tied parameter is named by its first path
    for entry in entries:
        if is_parameter(entry.item):
            paths.setdefault(entry.item, entry.name)
    for path, parameter in iterate_custom_parameters(root, entries):
        paths.setdefault(parameter, path)

    names = NameGenerator()  # the dict keys 1 and "1" have the same path
    parameters = {names.reserve_name(paths[p]): p for p in deduplicate_views(paths)}
    state = {
        names.reserve_name(entry.name): entry
        for entry in entries
        if not (isinstance(entry.item, Value) and entry.item in paths)
        and _is_state(entry.item)
        and not _is_argument(entry)
    }
    return parameters, state


def iterate_custom_parameters(
    root: ModuleBase, entries: list[TreeEntry]
) -> Iterator[tuple[str, Value]]:
    """Yield the results of each overridden `parameters` method, with paths made from indices."""
    modules = [(entry.name, entry.item) for entry in entries if isinstance(entry.item, ModuleBase)]
    for path, module in [("", root), *modules]:
        for index, parameter in enumerate(module._list_custom_parameters()):
            yield f"{path}.parameters.{index}".lstrip("."), parameter


def _is_state(item: object) -> bool:
    """Return whether `item` is data that is saved but not trained, like a PyTorch buffer."""
    if isinstance(item, Value):
        return not item.requires_grad and not is_parameter(item)
    return is_numeric(item) and np.asarray(item).dtype.kind != "O"


def _is_argument(entry: TreeEntry) -> bool:
    """Return whether `entry` is a constructor argument of a built-in layer, such as a stride."""
    return isinstance(entry.container, ModuleBase) and entry.key in get_arguments(entry.container)
