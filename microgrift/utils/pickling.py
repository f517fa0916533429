"""Pickles that refer to a class by its public path, so that moving a file does not break them."""

from importlib import import_module
from typing import Any, SupportsIndex

from .frames import is_package_class


def create_instance(package: str, class_name: str, *arguments: object) -> object:
    """Create an uninitialized instance of a class that `package` exports. Pickles call this."""
    cls = getattr(import_module(package), class_name)
    return cls.__new__(cls, *arguments)


create_instance.__module__ = __name__.rpartition(".")[0]


class Picklable:
    """Base class of the objects that users pickle. Their subpackage must export their class."""

    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        reduced = super().__reduce_ex__(2)  # (constructor, (class, *arguments), state, ...)
        cls = type(self)
        if not is_package_class(cls):
            return reduced
        package = ".".join(cls.__module__.split(".")[:2])
        return create_instance, (package, cls.__name__, *reduced[1][1:]), *reduced[2:]
