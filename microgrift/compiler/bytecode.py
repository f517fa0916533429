"""Static analysis of Python code: the names that it refers to, and the package that it is from."""

import dis
import os
import sys
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

_PACKAGE = __name__.partition(".")[0]


class Origin(Enum):
    """The source of a function, class or module, which decides how far it is analyzed."""

    USER = auto()  # any other code, installed or not: its names are followed and guarded
    LIBRARY = auto()  # this package: only its attribute names are collected
    ENGINE = auto()  # reads no state of the user's, other than Values and ops
    EXTERNAL = auto()  # NumPy and the standard library: not analyzed


class CodeNames(NamedTuple):
    """The names in a code object and in the code objects nested in it."""

    global_names: frozenset[str]
    attribute_names: frozenset[str]
    assigned_attribute_names: frozenset[str]
    imported_modules: frozenset[str]  # a relative import keeps its leading dots


@lru_cache(maxsize=1024)
def get_origin(module_name: str | None) -> Origin:
    """Return the origin of the code that is defined in the module `module_name`."""
    package, _, submodule = str(module_name).partition(".")
    if package == _PACKAGE:
        return Origin.ENGINE if submodule.startswith(("engine", "utils")) else Origin.LIBRARY
    if package in sys.stdlib_module_names:  # a user's file can shadow a standard module
        path = getattr(sys.modules.get(package), "__file__", None)
        if path is None or path.startswith(os.path.dirname(os.__file__)) or path[-3:] != ".py":
            return Origin.EXTERNAL
    return Origin.EXTERNAL if package == "numpy" else Origin.USER


@lru_cache(maxsize=1024)
def find_names(code: CodeType) -> CodeNames:
    """Return the names that `code` can read or assign, on any branch."""
    global_names, attribute_names, assigned_names, imported_modules = (set[str]() for _ in range(4))
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opcode not in dis.hasname:
            continue
        if instruction.opname == "IMPORT_NAME":  # preceded by its level and its from-list
            imported_modules.add("." * instructions[index - 2].argval + instruction.argval)
        elif "GLOBAL" in instruction.opname or instruction.opname.endswith("_NAME"):
            global_names.add(instruction.argval)
        else:
            attribute_names.add(instruction.argval)
            if instruction.opname == "STORE_ATTR":
                assigned_names.add(instruction.argval)
    # A class pattern reads attributes by computed names, and an except clause can detect a missing
    # attribute, so both count as uses of getattr. PUSH_EXC_INFO, POP_TOP starts a bare except.
    for pair in pairwise(instruction.opname for instruction in instructions):
        if pair[0] in ("MATCH_CLASS", "CHECK_EXC_MATCH") or pair == ("PUSH_EXC_INFO", "POP_TOP"):
            global_names.add("getattr")
    nested = [find_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    groups = zip((global_names, attribute_names, assigned_names, imported_modules), *nested)
    return CodeNames(*(frozenset[str]().union(*group) for group in groups))
