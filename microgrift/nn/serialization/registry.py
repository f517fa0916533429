"""The built-in module classes that `load` can construct, with their constructor arguments."""

from collections.abc import Callable
from typing import NamedTuple

from ..traversal import ModuleBase


class ModuleSpec(NamedTuple):
    """How to record and construct one built-in class.

    Attributes
    ----------
    module_class
        The class.
    argument_names
        Constructor arguments, each readable as an attribute. A module passed as `into` must
        have the saved values. Parameters, state and submodules are restored after construction.
    constructor
        Creates an instance from those arguments.
    count_elements
        Number of weights that the constructor allocates, which `load` checks first.
    """

    module_class: type[ModuleBase]
    argument_names: tuple[str, ...]
    constructor: Callable[..., ModuleBase]
    count_elements: Callable[..., int]


MODULE_SPECS: dict[str, ModuleSpec] = {}  # by the class name that checkpoints record


def register_module(spec: ModuleSpec) -> None:
    """Allow `load` to construct the class of `spec`."""
    MODULE_SPECS[spec.module_class.__name__] = spec


def get_arguments(module: ModuleBase) -> dict[str, object]:
    """Return the constructor arguments of the module's built-in base class, if it has one."""
    for spec in MODULE_SPECS.values():
        if isinstance(module, spec.module_class):
            return {name: getattr(module, name, None) for name in spec.argument_names}
    return {}


def is_registered(module: object) -> bool:
    """Return whether `module` is an instance of a built-in class, with its original `forward`."""
    spec = MODULE_SPECS.get(type(module).__name__)
    return spec is not None and type(module) is spec.module_class and "forward" not in vars(module)
