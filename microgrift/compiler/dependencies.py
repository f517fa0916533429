"""Finding the Python state that a function can read, and creating a guard for each part of it.

The analysis traverses the objects that are reachable from the function: its globals, closure cells
and default arguments, the elements of containers, and every attribute whose name occurs in the
reachable code. It covers all branches, so it can find more than one run reads, which costs only
speed. It calls none of the function's code and installs no trace or profile hook.
"""

import builtins
import functools
import inspect
import keyword
import pickle
import random
import re
import sys
import threading
import types
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib.util import resolve_name
from typing import Any

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence, default_rng

from ..engine import Op, Value
from ..utils import Array
from .bytecode import Origin, find_names, get_origin
from .guards import TRUTHY, Guard, create_array_guards, create_elements_guard

MAX_GUARD_COST = 2**28  # in bytes compared per call
_COST_PER_GUARD = 256  # one identity check takes as long as comparing this many bytes
_MAX_USER_FUNCTIONS = 300
_MAX_OBJECTS = 200_000
_MAX_UNROLLED_LENGTH = 32  # the elements of a longer container are checked in a loop
_IMMUTABLE_TYPE_FLAG = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which marks a class written in C
_SLOT_TYPE = types.MemberDescriptorType
_MISSING = object()

_IMMUTABLE_TYPES = (
    *(type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range),
    *(np.number, np.bool_, np.dtype, np.finfo, np.iinfo, re.Pattern),
    *(types.GenericAlias, types.UnionType),
)
_CONTAINER_TYPES = (tuple, frozenset, list, set, deque, bytearray, dict, types.MappingProxyType)
_GENERATOR_TYPES = (random.Random, RandomState, Generator, BitGenerator, SeedSequence)
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
_NUMPY_GLOBAL_GENERATOR = getattr(np.random.rand, "__self__")  # noqa: B009
# The attributes through which an immutable wrapper refers to other objects.
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
# Special methods that using an existing instance does not call.
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_UNUSED_METHODS = {"__repr__", "__getstate__", "__setstate__", "__reduce__", "__dir__", "__del__"}
# Python and NumPy call these implicitly; a protocol such as __sklearn_tags__ is called by name.
_IMPLICIT_METHOD_NAME = re.compile(r"__([a-z]+|array_\w+)__")
# Code with one of these names can read attributes whose names it does not contain.
_REFLECTION_NAMES = {
    *("getattr", "hasattr", "setattr", "vars", "dir", "__dict__", "__getattribute__"),
    *("AttributeError", "attrgetter", "methodcaller", "getmembers", "asdict", "astuple", "dumps"),
}
# State that no guard can check: the clock, files, entropy, and names computed at run time.
_UNGUARDABLE_MODULES = {
    *("time", "datetime", "io", "_io", "posix", "nt", "pathlib", "glob", "genericpath"),
    *("secrets", "uuid", "importlib", "subprocess", "os"),
}
_UNGUARDABLE_FUNCTIONS = (
    *(eval, exec, globals, input, __import__, default_rng),
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.memmap),
)
# These methods read or write the data or gradients of leaves without recording an op.
_UNTRACED_METHODS = {"backward", "zero_grad", "state_dict", "load_state_dict"}


class Dependencies:
    """The current Python state that `function` can read.

    Parameters
    ----------
    function
        Any callable, or None for no dependencies. It is not called.

    Attributes
    ----------
    guards
        Conditions that are satisfied as long as the state is unchanged.
    values
        The reachable Values.
    cost
        The estimated cost of checking the guards, in bytes compared.
    is_guardable
        False if some of the state cannot be checked, so that no trace of `function` is reusable.
    """

    def __init__(self, function: Callable[..., object] | None) -> None:
        self.guards: list[Guard] = []
        self.values: list[Value] = []
        self.cost = 0
        self.is_guardable = True
        self._generator_states: list[tuple[object, bytes]] = []
        self._pending: list[object] = [function]
        self._visited: dict[int, object] = {}  # keeps each object alive, so that ids stay unique
        self._namespaces: dict[int, tuple[object, set[str]]] = {}  # with the names guarded so far
        self._attribute_names: set[str] = set()
        self._user_attribute_names: set[str] = set()
        self._assigned_names: set[str] = set()
        self._reflection_origins: set[Origin] = set()
        self._user_function_count = 0
        self._calls_super = False  # if so, overridden attributes are reachable too

        # A new method adds attribute names, which lead to more methods: iterate to a fixed point.
        previous_size = -1
        while previous_size != (size := len(self.guards) + len(self._namespaces)):
            previous_size = size
            while self._pending and not self._exceeds_limits():
                self._visit_object(self._pending.pop())
            for owner, _ in list(self._namespaces.values()):
                if self._calls_super and isinstance(owner, type):
                    for base in owner.__mro__:
                        self._add_class(base)
            for owner, guarded_names in list(self._namespaces.values()):
                self._guard_attributes(owner, guarded_names)
        if "label" in self._user_attribute_names:
            self.guards += [Guard("{0}.label", (value,), value.label) for value in self.values]
        self.is_guardable &= not self._exceeds_limits()

    def find_advanced_generator(self) -> object | None:
        """Return a random generator whose state has changed since the analysis, if there is one."""
        for generator, state in self._generator_states:
            if _serialize_generator(generator) != state:
                return generator
        return None

    def _exceeds_limits(self) -> bool:
        return (
            self.cost > MAX_GUARD_COST
            or self._user_function_count > _MAX_USER_FUNCTIONS
            or len(self._visited) + len(self._pending) > _MAX_OBJECTS
        )

    def _add_guard(self, expression: str, *operands: object, expected: object = TRUTHY) -> None:
        """Guard the value of `expression`, and schedule that value for traversal."""
        self.guards.append(Guard(expression, operands, expected))
        self.cost += _COST_PER_GUARD
        self._pending.append(expected)

    def _guard_key(self, mapping: Mapping[Any, object], key: object) -> None:
        if key not in mapping:
            self._add_guard("{1} not in {0}", mapping, key)
        elif type(mapping) in (dict, types.MappingProxyType):
            self._add_guard("{0}[{1}]", mapping, key, expected=mapping[key])
        else:  # indexing a defaultdict would insert a deleted key again
            self._add_guard("{0}.get({1})", mapping, key, expected=mapping.get(key))

    def _guard_elements(self, collection: Collection[object]) -> None:
        self.cost += _COST_PER_GUARD * len(collection)
        if not self._exceeds_limits():
            self.guards.append(create_elements_guard(collection))
            self._pending += collection

    def _visit_object(self, target: Any) -> None:
        if target is _MISSING or target is TRUTHY or id(target) in self._visited:
            return
        self._visited[id(target)] = target
        cls = type(target)
        origin = get_origin(cls.__module__)
        if isinstance(target, _IMMUTABLE_TYPES) and origin is not Origin.USER:
            return
        if cls in _WRAPPER_ATTRIBUTES:
            self._pending += [getattr(target, name) for name in _WRAPPER_ATTRIBUTES[cls]]
            self.is_guardable &= not _is_untraced_method(target)
        elif isinstance(target, Value):
            self.values.append(target)
            if origin is Origin.USER:
                self._add_instance(target)
        elif isinstance(target, Op):  # a user's forward function runs on each call; rules do not
            self._add_guard("{0}.rules", target, expected=target.rules)
        elif isinstance(target, _GENERATOR_TYPES) and not isinstance(target, random.SystemRandom):
            self._generator_states.append((target, _serialize_generator(target)))
        elif cls in (np.ndarray, np.memmap):
            self._visit_array(target)
        elif isinstance(target, types.ModuleType):
            self._namespaces[id(target)] = target, set()
        elif _is_unguardable(target):
            self.is_guardable = False
        elif isinstance(target, types.FunctionType):
            self._visit_function(target)
        elif isinstance(target, type):
            self._add_class(target)
            self._add_class(cls)  # the metaclass
            if get_origin(target.__module__) is Origin.USER:
                self._pending += [inspect.getattr_static(target, n, None) for n in _CONSTRUCTORS]
        elif isinstance(target, _CONTAINER_TYPES):
            self._visit_container(target)
            if cls not in _CONTAINER_TYPES:
                self._add_instance(target)
        elif cls.__module__ != "logging" and cls not in _LOCK_TYPES:  # these affect no result
            self._visit_instance(target)

    def _visit_array(self, array: Array) -> None:
        self.cost += array.nbytes + 3 * _COST_PER_GUARD
        if not self._exceeds_limits():
            self.guards += create_array_guards(array)
            if array.dtype.hasobject:
                self._pending += array.ravel().tolist()

    def _visit_container(self, container: Any) -> None:
        is_short = len(container) <= _MAX_UNROLLED_LENGTH
        if isinstance(container, tuple | frozenset):
            self._pending += container
        elif type(container) is list and is_short:
            self._add_guard("len({0}) == {1}", container, len(container))
            for index, element in enumerate(container):
                self._add_guard("{0}[{1}]", container, index, expected=element)
        else:
            self._guard_elements(container)
            if isinstance(container, Mapping):
                if is_short:
                    for key in container:
                        self._guard_key(container, key)
                else:
                    self._guard_elements(container.values())
                if isinstance(container, defaultdict):
                    self._pending.append(container.default_factory)

    def _visit_function(self, function: types.FunctionType) -> None:
        origin = get_origin(function.__globals__.get("__name__"))
        if origin is Origin.EXTERNAL and "__wrapped__" in vars(function):  # a standard decorator
            self._pending += [vars(function).get(name) for name in ("__wrapped__", "registry")]
            return
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if cell == types.CellType():  # the variable is not assigned yet
                self._add_guard("{0} == {1}", cell, types.CellType())
            elif name != "__class__":  # the cell for super(), whose class the instance leads to
                self._add_guard("{0}.cell_contents", cell, expected=cell.cell_contents)
        if origin in (Origin.EXTERNAL, Origin.ENGINE):
            return

        names = find_names(function.__code__)
        self._attribute_names |= names.attribute_names
        self._calls_super |= "super" in names.global_names
        if origin is Origin.LIBRARY:
            if "vars" in names.global_names:
                self._reflection_origins.add(origin)
            for name in names.global_names:
                helper = function.__globals__.get(name)
                if isinstance(helper, types.FunctionType) and (
                    get_origin(helper.__globals__.get("__name__")) is origin
                ):
                    self._pending.append(helper)
            return

        self._user_function_count += 1
        self._user_attribute_names |= names.attribute_names
        self._assigned_names |= names.assigned_attribute_names
        if _REFLECTION_NAMES & (names.global_names | names.attribute_names):
            self._reflection_origins.add(origin)
        if _UNTRACED_METHODS & names.attribute_names:
            self.is_guardable = False
        self._namespaces[id(function)] = function, set()
        self.guards.append(Guard("{0}.__code__", (function,), function.__code__))
        self._add_guard("{0}.__defaults__", function, expected=function.__defaults__)
        if function.__kwdefaults__:
            self._add_guard("{0}.__kwdefaults__", function, expected=function.__kwdefaults__)
        for name in names.global_names:
            self._guard_key(function.__globals__, name)
            if name not in function.__globals__:
                self._pending.append(vars(builtins).get(name))
        for name in names.imported_modules:
            package = function.__globals__.get("__package__")
            module_name = resolve_name(name, package) if package else name
            for key in {module_name, module_name.partition(".")[0]}:
                self._guard_key(sys.modules, key)

    def _visit_instance(self, instance: object) -> None:
        """Visit an object that is not a function, class, module, array or container."""
        cls = type(instance)
        if not any(map(_has_native_state, cls.__mro__)):
            self._add_instance(instance)
        elif _is_native_function(instance):
            # A function written in C depends on the object that it is bound to, or that it wraps.
            self._pending.append(getattr(instance, "__wrapped__", None))
            if not isinstance(owner := getattr(instance, "__self__", None), types.ModuleType):
                self._pending.append(owner)
            if str(getattr(instance, "__module__", "")).startswith("numpy.random"):
                self._pending.append(_NUMPY_GLOBAL_GENERATOR)
        elif isinstance(instance, _IMMUTABLE_TYPES):
            self._add_instance(instance)
        else:
            self.is_guardable = False

    def _add_instance(self, instance: object) -> None:
        self._namespaces[id(instance)] = instance, set()
        self.guards.append(Guard("type({0})", (instance,), type(instance)))
        if hasattr(instance, "__dict__"):
            self.guards.append(Guard("{0}.__dict__", (instance,), vars(instance)))
        self._add_class(type(instance))

    def _add_class(self, cls: type) -> None:
        if any(map(_is_analyzed_class, cls.__mro__)):
            self._namespaces.setdefault(id(cls), (cls, set()))

    def _guard_attributes(self, owner: object, guarded_names: set[str]) -> None:
        """Guard the attributes of `owner` that the code found so far can access."""
        namespace = getattr(owner, "__dict__", {})
        names, includes_all = self._select_attributes(owner)
        if includes_all:
            names |= {name for name in namespace if not _is_special_name(name)}
            if "__dict__" not in guarded_names:  # an attribute that is added later matters too
                guarded_names.add("__dict__")
                self.guards.append(create_elements_guard(namespace))
        for name in names - guarded_names - {"__dict__", "__class__"}:
            guarded_names.add(name)
            if isinstance(owner, type):
                self._guard_class_attribute(owner, name)
            elif isinstance(slot := _find_class_attribute(type(owner), name), _SLOT_TYPE):
                self._guard_slot(owner, slot)
            else:
                self._guard_key(namespace, name)

    def _select_attributes(self, owner: object) -> tuple[set[str], bool]:
        """Return the names to guard, and whether all of `vars(owner)` must be guarded too."""
        has_user_reflection = Origin.USER in self._reflection_origins
        if isinstance(owner, types.ModuleType | types.FunctionType):
            is_module = isinstance(owner, types.ModuleType)
            is_user = not is_module or get_origin(owner.__name__) is Origin.USER
            names = self._user_attribute_names & vars(owner).keys()
            if is_user:
                names |= self._assigned_names | ({"__getattr__"} & vars(owner).keys())
            return names, is_user and has_user_reflection

        cls = owner if isinstance(owner, type) else type(owner)
        class_names = set[str]().union(*map(vars, cls.__mro__))
        if isinstance(owner, type):
            names = (self._attribute_names & class_names) | self._assigned_names
            for base in filter(_is_analyzed_class, cls.__mro__):
                names |= _find_special_methods(base)
                if has_user_reflection and get_origin(base.__module__) is Origin.USER:
                    self._add_class(base)
            return names, has_user_reflection and get_origin(cls.__module__) is Origin.USER

        includes_all = (
            bool(self._reflection_origins)
            or "__getattr__" in class_names
            or any(map(_has_unanalyzed_methods, cls.__mro__))
        )
        # An instance attribute that is assigned later would shadow one of the class.
        names = self._attribute_names & (class_names | getattr(owner, "__dict__", {}).keys())
        if includes_all:
            names |= {n for n in class_names if type(_find_class_attribute(cls, n)) is _SLOT_TYPE}
        return names | self._assigned_names, includes_all

    def _guard_class_attribute(self, cls: type, name: str) -> None:
        attribute = _find_class_attribute(cls, name)
        is_stable = isinstance(attribute, types.FunctionType | property) or _is_data_attribute(
            attribute
        )
        if is_stable and _is_identifier(name) and getattr(cls, name, None) is attribute:
            self._add_guard(f"{{0}}.{name}", cls, expected=attribute)  # covers the base classes
            return
        for base in cls.__mro__[:-1]:
            self._guard_key(vars(base), name)
            if name in vars(base):
                break

    def _guard_slot(self, instance: object, slot: types.MemberDescriptorType) -> None:
        if not isinstance(instance, Value) or not hasattr(Value, slot.__name__):
            expected = _read_slot(slot, instance)
            self._add_guard("{0}({1}, {2})", _read_slot, slot, instance, expected=expected)


def _is_unguardable(target: object) -> bool:
    """Return whether `target` gives access to state that no guard can check."""
    if isinstance(target, type):
        return issubclass(target, _GENERATOR_TYPES) or _is_unguardable_routine(target)
    if inspect.isroutine(target):
        return _is_unguardable_routine(target)
    cls = type(target)
    return (
        isinstance(target, Iterator | random.SystemRandom)
        or hasattr(cls, "__array__")  # a table or a tensor of another library
        or str(cls.__module__).startswith(("pathlib", "weakref"))
        or str(cls.__module__).startswith(f"{__package__}.")  # another compiled function
    )


def _is_unguardable_routine(routine: object) -> bool:
    package = str(getattr(routine, "__module__", "")).partition(".")[0]
    return package in _UNGUARDABLE_MODULES or any(routine is f for f in _UNGUARDABLE_FUNCTIONS)


def _is_untraced_method(wrapper: object) -> bool:
    return isinstance(wrapper, types.MethodType) and any(
        _find_class_attribute(type(wrapper.__self__), name) is wrapper.__func__
        for name in _UNTRACED_METHODS
    )


def _is_native_function(target: object) -> bool:
    return (
        inspect.isroutine(target)
        or inspect.isdatadescriptor(target)
        or isinstance(target, np.ufunc)
        or hasattr(target, "__wrapped__")
    )


def _has_native_state(cls: type) -> bool:
    """Return whether `cls` is written in C, and stores data outside its instances' `__dict__`."""
    is_native = bool(cls.__flags__ & _IMMUTABLE_TYPE_FLAG) and cls is not types.SimpleNamespace
    return is_native and cls.__basicsize__ > object.__basicsize__


def _has_unanalyzed_methods(cls: type) -> bool:
    """Return whether code that the analysis skips can read the attributes of an instance."""
    is_stateless = cls in (object, types.SimpleNamespace) or vars(cls).get("__slots__") == ()
    return get_origin(cls.__module__) is Origin.EXTERNAL and not is_stateless


def _is_analyzed_class(cls: type) -> bool:
    origin = get_origin(cls.__module__)
    return origin is Origin.USER or (origin is Origin.LIBRARY and not issubclass(cls, Value | Op))


def _find_special_methods(cls: type) -> set[str]:
    """Return the names of the methods of `cls` that operators and built-in functions can call."""
    excluded = _CONSTRUCTORS | _UNUSED_METHODS
    if get_origin(cls.__module__) is Origin.LIBRARY:  # the assigned attributes are guarded anyway
        excluded |= {"__setattr__", "__delattr__"}
    methods = {name for name, x in vars(cls).items() if isinstance(x, types.FunctionType)}
    return set(filter(_IMPLICIT_METHOD_NAME.fullmatch, methods)) - excluded


def _is_data_attribute(attribute: object) -> bool:
    """Return whether the class attribute `attribute` is data, as opposed to a descriptor."""
    return not hasattr(type(attribute), "__get__")


def _is_identifier(name: object) -> bool:
    """Return whether `name` is safe to write as an attribute name in generated code."""
    is_ascii_name = type(name) is str and name.isascii() and name.isidentifier()
    return is_ascii_name and not keyword.iskeyword(str(name))


def _is_special_name(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def _find_class_attribute(cls: type, name: str) -> object:
    """Look `name` up in the method resolution order, without invoking a descriptor."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)


def _read_slot(slot: types.MemberDescriptorType, instance: object) -> object:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return _MISSING


def _serialize_generator(generator: object) -> bytes:
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    if isinstance(generator, Generator):
        generator = generator.bit_generator
    seed_sequence = getattr(generator, "seed_seq", None)  # `spawn` changes only this
    return pickle.dumps([getattr(source, "state", None) for source in (generator, seed_sequence)])
