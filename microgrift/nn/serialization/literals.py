"""Encoding dict keys, index labels and other immutable values as JSON data."""

import datetime
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...engine import Value

JSON_SCALARS = (type(None), bool, int, float, str)
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PARSERS: dict[str, Callable[[str], object]] = {
    "bytes": bytes.fromhex,
    "complex": complex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}


class LiteralCodec:
    """Converts literals to JSON data and back.

    Parameters
    ----------
    parameters
        An optimizer's parameters. Each one, and its `id`, is encoded as its index.
    """

    def __init__(self, parameters: Sequence[Value] = ()) -> None:
        self.parameters = parameters
        self.indices = {id(parameter): index for index, parameter in enumerate(parameters)}

    def encode(self, item: Any) -> Any:
        """Return JSON data for `item`. An unsupported object is recorded by its `repr`."""
        if isinstance(item, np.number | np.bool_ | np.str_):
            item = item.item()
        type_name = type(item).__name__
        if id(item) in self.indices:
            return {"type": "parameter_index", "index": self.indices[id(item)]}
        if type(item) is int and item in self.indices:
            return {"type": "parameter_id", "index": self.indices[item]}
        if type(item) in JSON_SCALARS:
            return item
        if isinstance(item, tuple) or type(item) in (set, frozenset):
            type_name = "tuple" if isinstance(item, tuple) else type_name
            return {"type": type_name, "literals": [self.encode(element) for element in item]}
        if isinstance(item, slice):
            return {"type": type_name, "literals": [item.start, item.stop, item.step]}
        if type(item) in (bytes, complex):
            return {"type": type_name, "text": item.hex() if type_name == "bytes" else str(item)}
        if isinstance(item, datetime.date) and type_name != "NaTType":
            type_name = "datetime" if isinstance(item, datetime.datetime) else "date"
            return {"type": type_name, "text": item.isoformat()}
        return {"type": "unsupported", "text": re.sub(" at 0x[0-9a-fA-F]+", "", repr(item))}

    def decode(self, node: Any) -> Any:
        """Invert `encode`. Raise `ValueError` for an object that was recorded by its `repr`."""
        if type(node) in JSON_SCALARS:
            return node
        type_name = node["type"]
        if type_name in ("parameter_index", "parameter_id"):
            parameter = self.parameters[node["index"]]
            return parameter if type_name == "parameter_index" else id(parameter)
        if type_name == "slice":
            return slice(*node["literals"])
        if type_name in _COLLECTIONS:
            return _COLLECTIONS[type_name](map(self.decode, node["literals"]))
        if type_name in _PARSERS:
            return _PARSERS[type_name](node["text"])
        raise ValueError(
            f"cannot construct the saved key or label {node['text']}; add it to the model "
            "before loading, or use strings, numbers, dates or tuples as keys"
        )

    def decode_keys(self, nodes: Iterable[Any], existing_keys: Iterable[Any]) -> list[Any]:
        """Decode keys, reusing each existing key that has the same encoding, such as an enum."""
        candidates: dict[str, list[Any]] = {}
        for key in existing_keys:
            candidates.setdefault(repr(self.encode(key)), []).append(key)
        return [
            matches.pop(0) if (matches := candidates.get(repr(node))) else self.decode(node)
            for node in nodes
        ]


def is_decodable(node: Any) -> bool:
    """Return whether an encoded literal contains no unsupported object."""
    if type(node) in JSON_SCALARS:
        return True
    return node["type"] != "unsupported" and all(map(is_decodable, node.get("literals", ())))
