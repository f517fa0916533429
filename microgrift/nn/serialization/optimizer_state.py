"""The state dict of an optimizer, which refers to each parameter by its index."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...engine import Value
from ..traversal import MISSING
from .decoder import StateMismatchError, TreeDecoder
from .encoder import TreeEncoder, list_optimizer_attributes


def get_optimizer_state(optimizer: object, params: Sequence[Value]) -> dict[str, object]:
    """Return a copy of the attributes of `optimizer`, which updates `params`."""
    encoder = TreeEncoder(parameters={}, state={}, optimizer_parameters=params)
    return {
        "class": type(optimizer).__name__,
        "shapes": [list(p.shape) for p in params],
        "attributes": {
            name: encoder.encode(item) for name, item in list_optimizer_attributes(optimizer)
        },
    }


def load_optimizer_state(
    optimizer: object, params: Sequence[Value], state: Mapping[str, Any]
) -> None:
    """Restore the result of `get_optimizer_state`. An error leaves `optimizer` unchanged."""
    if not {"class", "shapes", "attributes"} <= state.keys():
        raise ValueError(f"state must come from Optimizer.state_dict, got keys {list(state)}")
    expected = state["class"], [tuple(shape) for shape in state["shapes"]]
    actual = type(optimizer).__name__, [p.shape for p in params]
    if actual != expected:
        raise StateMismatchError(
            f"the optimizer is {actual[0]} with parameter shapes {actual[1]}, but the state is "
            f"of {expected[0]} with {expected[1]}; create the optimizer as in the saved run"
        )
    decoder = TreeDecoder(entries={}, root=optimizer, optimizer_parameters=params)
    attributes = {
        name: decoder.decode(node, vars(optimizer).get(name, MISSING), name)
        for name, node in state["attributes"].items()
    }
    decoder.commit()
    vars(optimizer).update({name: item for name, item in attributes.items() if item is not MISSING})
