"""Restoring the nodes of `encoder` into an existing object tree, or into a new one.

Decoding validates the nodes and queues the updates. Nothing is modified before `commit`.
"""

import inspect
import random
from collections import deque
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from enum import Enum
from functools import cached_property, partial
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from ...engine import Parameter, Value, View, get_data, is_parameter
from ...utils import Array, DefaultName, is_pandas, warn_caller
from ..traversal import (
    MISSING,
    SEQUENCE_TYPES,
    ModuleBase,
    create_sequence_like,
    get_children,
    is_numeric,
    walk_tree,
)
from .encoder import OPAQUE, Node, TreeEncoder, TypedNode, encode_arguments
from .literals import JSON_SCALARS, LiteralCodec
from .registry import MODULE_SPECS, get_arguments, is_registered

_PYTHON_NUMBERS = {"bool": bool, "int": int, "float": float}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_MAX_ALLOCATED_ELEMENTS = 2**28


class StateMismatchError(ValueError):
    """The saved state is well formed, but does not match the object that it is loaded into."""


class TreeDecoder:
    """Restores one object tree.

    Parameters
    ----------
    entries
        The state dict that the nodes refer to.
    root
        The module to load into, or None to construct built-in modules.
    strict
        Whether other constructor arguments, or arrays that were not saved, are errors.
    optimizer_parameters
        When restoring an optimizer, its parameters.
    """

    def __init__(
        self,
        entries: Mapping[str, Any],
        root: object = None,
        strict: bool = False,
        optimizer_parameters: Sequence[Value] = (),
    ) -> None:
        self.entries, self.strict, self.constructs_modules = entries, strict, root is None
        self.may_tie = root is None or is_registered(root)  # user code may hold other references
        self.literals = LiteralCodec(optimizer_parameters)
        self.updates: list[Callable[[], object]] = []
        self.decoded: dict[int, Any] = {}  # by node id
        self.restored_ids: set[int] = set()  # of the existing objects that a node has matched
        self.replaced_ids: set[int] = set()  # of those that a tie or a saved result replaces
        self.allocated_elements = 0

    def commit(self) -> None:
        """Apply the queued updates."""
        for update in self.updates:
            update()

    def decode(self, node: Node, current: object, path: str) -> Any:
        """Return the object to store at `path`, which now holds `current` or is `MISSING`."""
        if not isinstance(node, dict):
            # A function or a figure is not state, so a saved None does not remove it.
            return current if node is None and _is_opaque(current) else node
        return self._register_target(node, _DECODERS[node["type"]](self, node, current, path))

    def _register_target(self, node: TypedNode, item: object) -> object:
        """Make `item` the target of later references to `node`."""
        if "id" in node:
            self.decoded[node["id"]] = item
        return item

    def _claim_object(self, current: object) -> bool:
        """Return whether `current` can be updated in place, which only one node may do."""
        is_unclaimed = id(current) not in self.restored_ids
        self.restored_ids.add(id(current))
        return is_unclaimed

    def _get_array(self, node: TypedNode) -> Array:
        if "elements" in node:
            elements = map(self.literals.decode, node["elements"])
            return np.fromiter(elements, object).reshape(node["shape"])
        return np.array(get_data(self.entries[node["entry"]] if "entry" in node else node["data"]))

    def _decode_literal(self, node: TypedNode, current: object, path: str) -> object:
        return self.literals.decode(node["value"])

    def _decode_default_name(self, node: TypedNode, current: object, path: str) -> DefaultName:
        return DefaultName(node["text"])

    def _decode_module(self, node: TypedNode, current: object, path: str) -> object:
        if self.constructs_modules:
            current = self._construct_module(node, path)
        elif not isinstance(current, ModuleBase):
            raise _create_type_error(node, current, path)
        elif self.strict:
            _check_arguments(node, current, path)
        return self._decode_attributes(node, current, path)

    def _construct_module(self, node: TypedNode, path: str) -> ModuleBase:
        if not node["built_in"] or node["class"] not in MODULE_SPECS:
            raise StateMismatchError(
                f"{path or 'the model'} is a {node['class']} with user-defined code, which a "
                "checkpoint does not contain; create the model and pass it as into="
            )
        spec = MODULE_SPECS[node["class"]]
        arguments = {
            key: self.literals.decode(node["arguments"][key]) for key in spec.argument_names
        }
        element_count = spec.count_elements(**arguments)
        self.allocated_elements += element_count
        is_too_large = element_count > sum(map(np.size, self.entries.values()))
        if is_too_large or self.allocated_elements > _MAX_ALLOCATED_ELEMENTS:
            raise ValueError(f"{path} declares {element_count} weights, more than the file has")
        return spec.constructor(**arguments)

    def _decode_object(self, node: TypedNode, current: object, path: str) -> object:
        if current is None or current is MISSING:
            if node["type"] != "namespace":
                raise _create_type_error(node, current, path)
            current = SimpleNamespace()
        elif not _has_attributes(current):
            raise _create_type_error(node, current, path)
        return self._decode_attributes(node, current, path)

    def _decode_attributes(self, node: TypedNode, owner: object, path: str) -> object:
        self._register_target(node, owner)
        existing = dict(get_children(owner))
        for name, child in node["attributes"].items():
            child_path = _join_path(path, name)
            current = existing.get(name, MISSING)
            decoded = self.decode(child, current, child_path)
            is_same_label = type(decoded) is type(current) is DefaultName and decoded == current
            if decoded is current or is_same_label:
                continue
            default = inspect.getattr_static(owner, name, MISSING)
            is_code = hasattr(default, "__get__") and not isinstance(default, cached_property)
            if isinstance(default, MemberDescriptorType) and not name.startswith("__"):
                self.updates.append(partial(default.__set__, owner, decoded))
            elif name not in existing and (name.startswith("__") or is_code):
                raise StateMismatchError(f"saved attribute {child_path} is a method or property")
            else:
                self.updates.append(partial(vars(owner).__setitem__, name, decoded))
        for name in existing.keys() - node["attributes"].keys():
            self._decode_opaque(OPAQUE, existing[name], _join_path(path, name))
        return owner

    def _decode_opaque(self, node: TypedNode, current: object, path: str) -> object:
        """Keep what was not saved, unless it is array state that would then be out of date."""
        if self.strict and not self.constructs_modules:
            for item in (current, *(entry.item for entry in walk_tree(current))):
                is_constant = isinstance(item, Value) and item.op is None and not is_parameter(item)
                is_array = hasattr(item, "shape") and not isinstance(item, Value | np.generic)
                if is_constant or (is_array and is_numeric(item) and not _is_opaque(item)):
                    raise StateMismatchError(
                        f"the model has array state in {path!r}, which the checkpoint lacks; "
                        "load into a model that has the saved attributes"
                    )
        return current

    def _decode_parameter(self, node: TypedNode, current: object, path: str) -> Value:
        array = self._get_array(node)
        if not self.constructs_modules:
            return self.queue_parameter(array, current, path)
        parameter = (Parameter if node["class"] == "Parameter" else Value)(array, node["label"])
        if not node["requires_grad"]:
            parameter.requires_grad = False
        return parameter

    def queue_parameter(self, data: Array, current: object, path: str) -> Value:
        """Check that `data` matches the leaf `current`, and queue the assignment."""
        if not isinstance(current, Value) or current.op is not None:
            raise StateMismatchError(f"the saved parameter {path} is not a parameter of the model")
        if not self._claim_object(current):
            raise StateMismatchError(f"{path} is tied to another parameter, but was saved untied")
        array = np.asarray(get_data(data), current.dtype)
        if array.shape != current.shape:
            raise StateMismatchError(
                f"{path} has shape {current.shape}, but the state has {array.shape}"
            )
        self.updates.append(partial(setattr, current, "data", array))
        return current

    def _decode_value(self, node: TypedNode, current: Any, path: str) -> Value:
        array = self._get_array(node)
        is_weight = is_parameter(current) and current.shape == array.shape
        if node["type"] == "value" and (is_weight or isinstance(current, Parameter | View)):
            return self.queue_parameter(array, current, path)
        if isinstance(current, Value) and current.shape == array.shape:
            is_compatible = current.op is None and current.dtype == array.dtype
            if node["type"] == "value" and is_compatible and id(current) not in self.restored_ids:
                return self.queue_parameter(array, current, path)
            if current.op is not None and np.array_equal(get_data(current), array):
                return current
        if not isinstance(current, Parameter | View):
            self.replaced_ids.add(id(current))  # the initial value of a hidden state
        return Value(array, requires_grad=False)

    def _decode_view(self, node: TypedNode, current: object, path: str) -> View:
        if not isinstance(current, View):
            raise _create_type_error(node, current, path)
        return current

    def _decode_reference(self, node: TypedNode, current: object, path: str) -> object:
        target = self.decoded.get(node["target"], MISSING)
        if "entry" in node and not isinstance(target, Value):
            array = self._get_array(node)
            if array.tobytes() != np.asarray(target).tobytes():  # only one entry was edited
                return array
        if target is MISSING or target is current:
            return current
        if self.may_tie:
            for item in (current, *(entry.item for entry in walk_tree(current))):
                self.replaced_ids.add(id(item))
        elif is_parameter(current) or isinstance(current, ModuleBase):
            raise StateMismatchError(
                f"{path} was saved tied to another attribute, but is separate in the model; "
                "tie it before loading"
            )
        return target

    def _decode_number(self, node: TypedNode, current: Any, path: str) -> object:
        array = self._get_array(node)
        if is_parameter(current):
            return self.queue_parameter(array, current, path)
        number = array if array.ndim else _convert_number(array[()], node["number_type"])
        return current if isinstance(current, Enum) and current == number else number

    def _decode_array(self, node: TypedNode, current: Any, path: str) -> object:
        array = self._get_array(node)
        if is_parameter(current):
            return self.queue_parameter(array, current, path)
        is_other_array_type = type(current) is not np.ndarray and hasattr(current, "__array__")
        if is_other_array_type and np.array_equal(np.asarray(current), array):
            return current
        return array

    def _decode_pandas(self, node: TypedNode, current: Any, path: str) -> object:
        import pandas as pd  # type: ignore[import-untyped, unused-ignore]

        array, axes = self._get_array(node), []
        is_same_type = is_pandas(current) and current.ndim == array.ndim
        for index, (labels, names) in enumerate(zip(node["axes"], node["axis_names"])):
            existing = current.axes[index] if is_same_type else pd.Index([])
            if [self.literals.encode(label) for label in existing] != labels:
                existing = pd.Index(self.literals.decode_keys(labels, existing))
            names = self.literals.decode(names)
            axes.append(
                existing.set_names(list(names)) if existing.nlevels == len(names) else existing
            )
        if array.ndim == 1:
            return pd.Series(array, axes[0], name=self.literals.decode(node["name"]))
        dtypes = {index: np.dtype(x) for index, x in enumerate(node["dtypes"]) if x}
        return pd.DataFrame(array, axes[0]).astype(dtypes).set_axis(axes[1], axis=1)

    def _decode_sequence(self, node: TypedNode, current: Any, path: str) -> object:
        empty: Any = {"list": [], "tuple": (), "deque": deque((), node.get("maxlen"))}[node["type"]]
        if node.get("items") == [] and _is_opaque(current):
            return current
        has_same_type = isinstance(current, type(empty))
        has_same_type &= getattr(current, "maxlen", None) == node.get("maxlen")
        sequence = (
            current if has_same_type and (empty == () or self._claim_object(current)) else empty
        )
        if not isinstance(sequence, tuple):
            self._register_target(node, sequence)
        if "entry" in node:
            array, types = self._get_array(node), node["number_types"]
            types = types if len(types) == len(array) else types[:1] * len(array)
            items = [
                _convert_number(number, number_type) for number, number_type in zip(array, types)
            ]
        else:
            existing = dict(enumerate(current)) if isinstance(current, SEQUENCE_TYPES) else {}
            for index, item in existing.items():
                if index >= len(node["items"]) and _is_parameterless_module(item):
                    raise StateMismatchError(
                        f"the model has {item} at {_join_path(path, index)}, which the state "
                        "lacks; load into a model with the saved layers"
                    )
            items = [
                self._decode_item(child, existing.get(index, MISSING), _join_path(path, index))
                for index, child in enumerate(node["items"])
            ]
        if isinstance(sequence, tuple):
            return create_sequence_like(sequence, items)
        self.updates += [sequence.clear, partial(sequence.extend, items)]
        return sequence

    def _decode_dict(self, node: TypedNode, current: object, path: str) -> object:
        if not node["items"] and _is_opaque(current):
            return current
        existing = current if isinstance(current, Mapping) else {}
        mapping = (
            current if isinstance(current, MutableMapping) and self._claim_object(current) else {}
        )
        self._register_target(node, mapping)
        keys = self.literals.decode_keys(node["keys"], existing)
        items = {
            key: self._decode_item(child, existing.get(key, MISSING), _join_path(path, key))
            for key, child in zip(keys, node["items"], strict=True)
        }
        if not self.literals.parameters:  # a module's items with Values as keys are not saved
            items |= {key: item for key, item in existing.items() if isinstance(key, Value)}
        self.updates.append(mapping.clear)
        self.updates += [partial(mapping.__setitem__, *pair) for pair in items.items()]
        return mapping

    def _decode_item(self, node: Node, current: object, path: str) -> object:
        item = self.decode(node, current, path)
        if item is MISSING:
            warn_caller(f"{path} has a type that cannot be saved, and is loaded as None")
            return None
        return item

    def _decode_generator(self, node: TypedNode, current: Any, path: str) -> object:
        """Set the state of a new generator first, which validates it."""
        state = node["state"]
        if node["type"] == "random":
            state = (state[0], tuple(state[1]), state[2])
            (generator := random.Random()).setstate(state)
            if type(current) is not random.Random or not self._claim_object(current):
                return generator
            self.updates.append(partial(current.setstate, state))
            return current
        if state["bit_generator"] not in _BIT_GENERATORS:
            raise StateMismatchError(f"{path} has unknown bit generator {state['bit_generator']}")
        bit_generator = getattr(np.random, state["bit_generator"])()
        if node["type"] == "generator":
            bit_generator.state = state
            is_same = type(getattr(current, "bit_generator", None)) is type(bit_generator)
            if not is_same or not self._claim_object(current):
                return np.random.Generator(bit_generator)
            self.updates.append(partial(setattr, current.bit_generator, "state", state))
            return current
        (random_state := np.random.RandomState(bit_generator)).set_state(state)
        return random_state


_DECODERS = {
    "module": TreeDecoder._decode_module,
    "object": TreeDecoder._decode_object,
    "namespace": TreeDecoder._decode_object,
    "parameter": TreeDecoder._decode_parameter,
    "value": TreeDecoder._decode_value,
    "result": TreeDecoder._decode_value,
    "view": TreeDecoder._decode_view,
    "reference": TreeDecoder._decode_reference,
    "array": TreeDecoder._decode_array,
    "pandas": TreeDecoder._decode_pandas,
    "number": TreeDecoder._decode_number,
    "list": TreeDecoder._decode_sequence,
    "tuple": TreeDecoder._decode_sequence,
    "deque": TreeDecoder._decode_sequence,
    "dict": TreeDecoder._decode_dict,
    "generator": TreeDecoder._decode_generator,
    "random_state": TreeDecoder._decode_generator,
    "random": TreeDecoder._decode_generator,
    "opaque": TreeDecoder._decode_opaque,
    "literal": TreeDecoder._decode_literal,
    "default_name": TreeDecoder._decode_default_name,
}


def _has_attributes(item: object) -> bool:
    """Return whether `item` is an object whose state is in its attributes."""
    if isinstance(item, (Value, Mapping, type, *SEQUENCE_TYPES)) or is_numeric(item):
        return False
    return hasattr(item, "__dict__") or bool(get_children(item))


def _is_parameterless_module(item: object) -> bool:
    """Return whether `item` is a module whose removal the check for unloaded parameters misses."""
    return isinstance(item, ModuleBase) and not any(is_parameter(x.item) for x in walk_tree(item))


def _is_opaque(item: object) -> bool:
    """Return whether `item` exists and has nothing that a checkpoint would save."""
    if item is MISSING or type(item) in JSON_SCALARS:
        return False
    return TreeEncoder({}, {}).encode(item) is OPAQUE


def _check_arguments(node: TypedNode, module: ModuleBase, path: str) -> None:
    """Raise if a built-in module, or a subclass, is configured differently from the saved one."""
    name = path or "the model"
    if node["built_in"] and is_registered(module) and node["class"] != type(module).__name__:
        raise _create_type_error(node, module, path)
    for key, actual in encode_arguments(get_arguments(module)).items():
        if (expected := node["arguments"].get(key, actual)) != actual:
            actual, expected = ("a function" if x is None else repr(x) for x in (actual, expected))
            raise StateMismatchError(
                f"{name} has {key}={actual}, but was saved with {key}={expected}; load into a "
                "model with the saved shapes and activations"
            )


def _create_type_error(node: TypedNode, current: object, path: str) -> StateMismatchError:
    actual = "missing" if current is MISSING else f"of type {type(current).__name__}"
    return StateMismatchError(
        f"{path or 'the model'} was saved as a {node.get('class', node['type'])}, but is {actual}; "
        "create a model with the saved classes, shapes and activations, and pass it as into="
    )


def _convert_number(number: Any, number_type: str) -> Any:
    """Convert to the saved type, unless an edit of the state dict has made that lossy."""
    converted = (_PYTHON_NUMBERS.get(number_type) or np.dtype(number_type).type)(number)
    return converted if converted == number else number.item()


def _join_path(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
