"""The dependencies between the subpackages, and the cost of importing the package."""

import ast
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import microgrift

PACKAGE_DIRECTORY = Path(microgrift.__file__).parent
SUBPACKAGES = [  # each may import only those before it
    *("utils", "engine", "functions", "transforms", "compiler", "nn", "train"),
    *("analysis", "viz", "explanation", "cli"),
]


def walk_syntax_trees(directory):
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield path, node


def list_imported_paths(path, node):
    """Return the absolute dotted path, as a list, of each name that an import statement binds."""
    if isinstance(node, ast.Import):
        return [alias.name.split(".") for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    prefix = path.relative_to(PACKAGE_DIRECTORY.parent).parts[: -node.level] if node.level else ()
    module = node.module.split(".") if node.module else []
    return [[*prefix, *module, alias.name] for alias in node.names]


@cache
def find_private_names(subpackage):
    names = set()
    for _, node in walk_syntax_trees(PACKAGE_DIRECTORY / subpackage):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            names.add(getattr(node, "attr", getattr(node, "id", "")))
    return {name for name in names if name.startswith("_") and not name.endswith("_")}


def run_python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_layout_lists_every_subpackage():
    actual = {path.parent.name for path in PACKAGE_DIRECTORY.glob("*/__init__.py")}
    assert actual == set(SUBPACKAGES)


@pytest.mark.parametrize("subpackage", SUBPACKAGES)
def test_subpackage_imports_only_exports_of_earlier_subpackages(subpackage):
    earlier = SUBPACKAGES[: SUBPACKAGES.index(subpackage)]
    for path, node in walk_syntax_trees(PACKAGE_DIRECTORY / subpackage):
        for package, *parts in list_imported_paths(path, node):
            if package == "microgrift" and parts[0] != subpackage:
                assert len(parts) == 2 and parts[0] in earlier, (path, parts)
                assert parts[1] in import_module(f"microgrift.{parts[0]}").__all__, (path, parts)
            elif subpackage == "engine":
                assert package in {"microgrift", "numpy", *sys.stdlib_module_names}, path


@pytest.mark.parametrize("subpackage", SUBPACKAGES[2:])
def test_subpackage_reads_no_private_attribute_of_another(subpackage):
    earlier = SUBPACKAGES[: SUBPACKAGES.index(subpackage)]
    own_names = find_private_names(subpackage) - find_private_names("engine")
    foreign_names = set().union(*map(find_private_names, earlier)) - own_names
    for path, node in walk_syntax_trees(PACKAGE_DIRECTORY / subpackage):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            assert node.attr not in foreign_names, (path, node.lineno)


def test_import_loads_no_library_except_numpy():
    module_names = run_python("""import sys, numpy
before = set(sys.modules)
import microgrift
print(*set(sys.modules) - before)""")
    libraries = {name.split(".")[0] for name in module_names} - sys.stdlib_module_names
    assert libraries <= {"microgrift", "numpy"}


@pytest.mark.slow
def test_import_allocates_no_block_that_changes_malloc_thresholds():
    (peak_bytes,) = run_python("""import numpy, tracemalloc
tracemalloc.start()
import microgrift
print(tracemalloc.get_traced_memory()[1])""")
    assert int(peak_bytes) < 8_000_000
