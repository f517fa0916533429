"""The public API has complete NumPy-style docstrings, and `dir` and `help` list only what works."""

import inspect
import pydoc
import re
from functools import cached_property

import pytest

import microgrift as mg
from microgrift import Parameter, Value
from microgrift.utils import is_package_class

NAMES_WITH_EXAMPLES = [
    *("Value", "Value.backward", "Value.sum", "Value.tanh", "Value.relu", "Parameter", "Op"),
    *("no_grad", "formula", "grad", "gradcheck", "compile", "explain", "draw"),
    *("Module", "Neuron", "Layer", "MLP", "SGD", "Adam", "mse", "cross_entropy", "fit"),
]


def list_returned_classes():
    """Return the classes of the objects that the API returns but does not export."""
    x = Value(2.0, "x")
    explanation = mg.explain(x * x)
    answer = explanation.why(x)
    instances = [explanation, explanation.steps[0], answer, answer.paths[0]]
    instances += [explanation.check({"x": 4}), mg.compile(lambda: x * x)]
    return list(map(type, instances))


def list_public_members(cls):
    """Yield the name and object of each method and property that this package defines on `cls`."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if is_package_class(owner) and (not name.startswith("_") or name == "__call__"):
            member = getattr(cls, name)
            if inspect.isroutine(member) or isinstance(member, property | cached_property):
                yield f"{cls.__name__}.{name}", member


def collect_public_objects():
    objects = {name: getattr(mg, name) for name in mg.__all__}
    objects |= {cls.__name__: cls for cls in list_returned_classes()}
    for cls in sorted(filter(inspect.isclass, objects.values()), key=lambda cls: len(cls.__mro__)):
        for name, member in list_public_members(cls):
            if member not in objects.values():  # an inherited member is checked on its base class
                objects[name] = member
    return objects


def parse_sections(docstring):
    """Return the text of each section of a NumPy-style docstring, by title."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", docstring, flags=re.MULTILINE)
    return {"Summary": summary.strip(), **dict(zip(parts[::2], parts[1::2]))}


def get_sections(name):
    public_object = PUBLIC_OBJECTS[name]
    # A method may inherit the docstring of the one that it overrides, but a class needs its own.
    if inspect.isclass(public_object):
        return parse_sections(inspect.cleandoc(public_object.__doc__ or ""))
    return parse_sections(inspect.getdoc(public_object) or "")


def list_parameter_names(function):
    if inspect.isclass(function) and function.__init__ is object.__init__:
        return []
    names = inspect.signature(function).parameters
    return [name for name in names if name != "self"]


PUBLIC_OBJECTS = dict(sorted(collect_public_objects().items()))
# Users do not call the constructor of a class that is not exported.
CALLABLE_NAMES = [
    name
    for name, public_object in PUBLIC_OBJECTS.items()
    if callable(public_object) and ("." in name or name in mg.__all__)
]


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_starts_with_a_summary(name):
    first_paragraph = get_sections(name)["Summary"].split("\n\n")[0]
    assert first_paragraph.endswith(".")


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_docstring_lists_exactly_the_parameters(name):
    entries = re.findall(r"^[^\s:][^:\n]*", get_sections(name).get("Parameters", ""), re.MULTILINE)
    actual = [parameter.strip(" *") for entry in entries for parameter in entry.split(",")]
    assert sorted(actual) == sorted(list_parameter_names(PUBLIC_OBJECTS[name]))


@pytest.mark.parametrize(
    "name", [name for name in CALLABLE_NAMES if not inspect.isclass(PUBLIC_OBJECTS[name])]
)
def test_docstring_describes_the_return_value(name):
    sections = get_sections(name)
    returns_none = inspect.signature(PUBLIC_OBJECTS[name]).return_annotation in (None, "None")
    assert returns_none or sections.get("Returns", sections.get("Yields", "")).strip()


@pytest.mark.parametrize("name", NAMES_WITH_EXAMPLES)
def test_docstring_has_an_example(name):
    assert ">>> " in get_sections(name).get("Examples", "")


@pytest.mark.parametrize(
    "target", [Value, Parameter, Value(1.0), Value([1.0]), mg], ids=lambda target: repr(target)[:20]
)
def test_dir_lists_only_attributes_that_exist(target):
    assert [name for name in dir(target) if not hasattr(target, name)] == []


def test_help_lists_only_attributes_that_exist():
    text = pydoc.render_doc(Value, renderer=pydoc.plaintext)
    names = set(re.findall(r"^ \|  ([a-z]\w*)(?:\(| = |$)", text, re.MULTILINE))
    assert {"tanh", "backward", "grad"} <= names
    assert [name for name in names if not hasattr(Value(1.0), name)] == []
