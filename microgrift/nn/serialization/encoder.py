"""Describing a module tree, or an optimizer's attributes, as JSON data and arrays.

A node is a JSON scalar, or a dict with a "type". docs/checkpoints.md lists the types, and
`decoder` restores them.
"""

import random
from collections import deque
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from ...engine import Parameter, Value, View, get_data
from ...utils import DefaultName, is_pandas
from ..traversal import (
    SEQUENCE_TYPES,
    ModuleBase,
    TreeEntry,
    get_children,
    is_numeric,
    is_plot_object,
)
from .literals import JSON_SCALARS, LiteralCodec, is_decodable
from .registry import get_arguments, is_registered

TypedNode: TypeAlias = dict[str, Any]  # a JSON object with a "type"
Node: TypeAlias = TypedNode | str | int | float | bool | None
OPAQUE: TypedNode = {"type": "opaque"}  # code or a resource, which is not saved
_UNSAVED_OPTIMIZER_ATTRIBUTES = ("params", "_last_backward_count", "_flat_state")


class TreeEncoder:
    """Describes one object tree.

    Parameters
    ----------
    parameters, state
        The entries of a module's state dict. Nodes refer to these by name, and contain a copy
        of any other array.
    optimizer_parameters
        When describing an optimizer, its parameters, which nodes refer to by index.
    """

    def __init__(
        self,
        parameters: Mapping[str, Value],
        state: Mapping[str, TreeEntry],
        optimizer_parameters: Sequence[Value] = (),
    ) -> None:
        self.parameter_names = {parameter: name for name, parameter in parameters.items()}
        self.state_names = {(id(entry.container), entry.key): name for name, entry in state.items()}
        self.literals = LiteralCodec(optimizer_parameters)
        self.visited: dict[int, tuple[int, object]] = {}  # the reference keeps each id unique
        self.opaque_ids: set[int] = set()

    def encode(self, item: object, entry: str | None = None) -> Node:
        """Return the node for `item`, whose name in the state dict is `entry`, if it has one."""
        if isinstance(item, DefaultName):
            return {"type": "default_name", "text": str(item)}
        if id(item) in self.literals.indices:
            return {"type": "literal", "value": self.literals.encode(item)}
        if entry is None and type(item) in JSON_SCALARS:
            return item  # type: ignore[return-value]
        if isinstance(item, (int, float, np.generic)) and np.asarray(item).dtype != object:
            return {"type": "number", "number_type": _get_number_type(item)} | _encode_data(
                item, entry
            )
        is_number_tuple = isinstance(item, tuple) and (not item or is_numeric(item))
        if id(item) in self.visited and not is_number_tuple:
            node_id, _ = self.visited[id(item)]
            if node_id in self.opaque_ids:
                return OPAQUE
            return {"type": "reference", "target": node_id} | ({"entry": entry} if entry else {})
        node_id, _ = self.visited.setdefault(id(item), (len(self.visited), item))
        node = self._encode_object(item, entry)
        if node is OPAQUE:
            self.opaque_ids.add(node_id)
            return OPAQUE
        return node | {"id": node_id}

    def _encode_object(self, item: object, entry: str | None) -> TypedNode:
        if isinstance(item, Value):
            return self._encode_value(item, entry)
        if isinstance(item, ModuleBase):
            return OPAQUE if self.literals.parameters else self._encode_module(item)
        if isinstance(item, np.random.Generator):
            return {"type": "generator", "state": item.bit_generator.state}
        if isinstance(item, np.random.RandomState):
            return {"type": "random_state", "state": item.get_state(legacy=False)}
        if type(item) is random.Random:
            return {"type": "random", "state": item.getstate()}
        if isinstance(item, SEQUENCE_TYPES):
            return self._encode_sequence(item, entry)
        if is_numeric(item):
            return self._encode_array(item, entry)
        if isinstance(item, Mapping):
            return self._encode_mapping(item)
        attributes = self._encode_children(item)
        if isinstance(item, SimpleNamespace):
            return {"type": "namespace", "attributes": attributes}
        if any(node is not OPAQUE for node in attributes.values()):
            return {"type": "object", "class": type(item).__name__, "attributes": attributes}
        is_date = hasattr(item, "isoformat")
        if is_date or isinstance(item, set | frozenset | slice | bytes | complex):
            literal = self.literals.encode(item)
            return {"type": "literal", "value": literal} if is_decodable(literal) else OPAQUE
        return OPAQUE

    def _encode_children(self, container: object) -> dict[Any, Node]:
        pairs = get_children(container)
        is_optimizer_state = bool(self.literals.parameters)
        if is_optimizer_state and isinstance(container, dict):
            pairs = container.items()  # an optimizer's dicts have Values as keys
        elif is_optimizer_state and hasattr(container, "step") and hasattr(container, "params"):
            # An optimizer that wraps another one also saves the inner one's state.
            pairs = list_optimizer_attributes(container)
        return {
            key: self.encode(child, self.state_names.get((id(container), key)))
            for key, child in pairs
        }

    def _encode_value(self, value: Value, entry: str | None) -> TypedNode:
        if value in self.parameter_names:
            return {
                "type": "parameter",
                "entry": self.parameter_names[value],
                "class": "Parameter" if isinstance(value, Parameter | View) else "Value",
                "label": str(value.label),
                "requires_grad": bool(value.requires_grad),
            }
        if isinstance(value, View):
            return {"type": "view"}  # its base is saved
        return {"type": "value" if value.op is None else "result"} | _encode_data(value, entry)

    def _encode_module(self, module: ModuleBase) -> TypedNode:
        arguments = get_arguments(module)
        attributes = self._encode_children(module)
        return {
            "type": "module",
            "class": type(module).__name__,
            "built_in": is_registered(module) and not any(map(callable, arguments.values())),
            "arguments": encode_arguments(arguments),
            "attributes": {name: x for name, x in attributes.items() if name not in arguments},
        }

    def _encode_sequence(self, sequence: Sequence[object], entry: str | None) -> TypedNode:
        type_name = next(base.__name__ for base in SEQUENCE_TYPES if isinstance(sequence, base))
        node: TypedNode = {"type": type_name}
        if isinstance(sequence, deque):
            node["maxlen"] = sequence.maxlen
        if entry is not None:  # a flat sequence of numbers is one array
            types = [_get_number_type(number) for number in sequence]
            node["number_types"] = types if len(set(types)) > 1 else types[:1]
            return node | {"entry": entry}
        items = list(self._encode_children(sequence).values())
        is_opaque = items and all(item is OPAQUE for item in items)
        return OPAQUE if is_opaque else node | {"items": items}

    def _encode_mapping(self, mapping: Mapping[Any, Any]) -> TypedNode:
        items = self._encode_children(mapping)
        if mapping and all(node is OPAQUE for node in items.values()):
            return OPAQUE
        if not isinstance(mapping, dict) and not any(type(x) is dict for x in items.values()):
            return OPAQUE  # such as os.environ
        keys = [self.literals.encode(key) for key in items]
        return {"type": "dict", "keys": keys, "items": list(items.values())}

    def _encode_array(self, item: Any, entry: str | None) -> TypedNode:
        if is_plot_object(item):
            return OPAQUE
        array = np.asarray(item)
        node: TypedNode = {"type": "array"}
        if array.dtype == object:
            elements = [self.literals.encode(element) for element in array.flat]
            if not all(map(is_decodable, elements)):
                return OPAQUE
            node |= {"shape": list(array.shape), "elements": elements}
        else:
            node |= _encode_data(array, entry)
        if is_pandas(item):
            dtypes = item.dtypes if array.ndim == 2 else [item.dtype]
            node |= {
                "type": "pandas",
                "axes": [[self.literals.encode(label) for label in axis] for axis in item.axes],
                "axis_names": [self.literals.encode(tuple(axis.names)) for axis in item.axes],
                "dtypes": [x.str if isinstance(x, np.dtype) else None for x in dtypes],
                "name": self.literals.encode(item.name) if array.ndim == 1 else None,
            }
        return node


def list_optimizer_attributes(optimizer: object) -> list[tuple[str, object]]:
    """Return the attributes of an optimizer that are saved."""
    return [
        pair for pair in vars(optimizer).items() if pair[0] not in _UNSAVED_OPTIMIZER_ATTRIBUTES
    ]


def encode_arguments(arguments: Mapping[str, object]) -> dict[str, Any]:
    """Return a module's constructor arguments as JSON data, with None for a function."""
    encode = LiteralCodec().encode
    return {name: None if callable(x) else encode(x) for name, x in arguments.items()}


def _encode_data(data: Any, entry: str | None) -> dict[str, Any]:
    """Refer to an entry of the state dict, or copy data that has no entry."""
    return {"data": np.array(get_data(data))} if entry is None else {"entry": entry}


def _get_number_type(number: object) -> str:
    """Return "bool", "int" or "float" for a Python number, and the dtype for a NumPy scalar."""
    if isinstance(number, np.generic):
        return number.dtype.str
    return next(
        type_name.__name__ for type_name in (bool, int, float) if isinstance(number, type_name)
    )
