"""Converting modules and optimizers to arrays and JSON data, and back. Nothing here uses files."""

from .decoder import StateMismatchError
from .naming import collect_named_tensors, iterate_custom_parameters
from .optimizer_state import get_optimizer_state, load_optimizer_state
from .registry import ModuleSpec, get_arguments, is_registered, register_module
from .state_dict import (
    StateDict,
    construct_module,
    get_state_dict,
    load_state,
    set_fitted_attributes,
)

__all__ = [
    "ModuleSpec",
    "StateDict",
    "StateMismatchError",
    "collect_named_tensors",
    "construct_module",
    "get_arguments",
    "get_optimizer_state",
    "get_state_dict",
    "is_registered",
    "iterate_custom_parameters",
    "load_optimizer_state",
    "load_state",
    "register_module",
    "set_fitted_attributes",
]
