"""Errors that translate PyTorch's and micrograd's API."""

import pydoc

import pytest

import microgrift as mg
from microgrift import Value


@pytest.mark.parametrize(
    "name, hint",
    [
        ("view", "reshape"),
        ("numpy", r"v\.data"),
        ("_prev", r"v\.inputs"),
        ("clone", r"v\.copy"),
        ("float", "astype"),
        ("floor", r"np\.floor"),
    ],
)
def test_missing_attribute_error_names_the_equivalent(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(Value(1.0), name)


@pytest.mark.parametrize(
    "keywords, hint", [({"dim": 0}, "axis="), ({"keepdim": True}, "keepdims=")]
)
def test_pytorch_keyword_error_names_the_equivalent(keywords, hint):
    with pytest.raises(TypeError, match=hint):
        Value([1.0]).sum(**keywords)


@pytest.mark.parametrize("package", [mg, mg.nn])
@pytest.mark.parametrize(
    "name, hint",
    [
        ("tanh", r"v\.tanh\("),
        ("softmax", r"v\.softmax\("),
        ("einsum", r"np\.einsum\("),
        ("clamp", r"v\.clip\("),
        ("Linear", r"Layer\("),
        ("multinomial", r"choice\("),
        ("BatchNorm2d", "BatchNorm1d"),
        ("ReLU", '"relu"'),
        ("CrossEntropyLoss", r"cross_entropy\("),
        ("median", "'median'$"),
    ],
)
def test_missing_package_attribute_error_names_the_equivalent(package, name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(package, name)


@pytest.mark.parametrize("owner", [Value, mg.Parameter, Value([1.0])])
def test_dir_lists_no_name_that_only_raises(owner):
    public_names = [name for name in dir(owner) if not name.startswith("_")]
    assert [name for name in public_names if not hasattr(owner, name)] == []


def test_help_lists_no_hint():
    text = pydoc.render_doc(Value, renderer=pydoc.plaintext)
    assert "tolist" in text and "unsqueeze" not in text
