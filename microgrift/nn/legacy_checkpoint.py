"""Loading checkpoints of versions 1 and 2, which record names but not the module tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine import Parameter, get_data
from .builtin_models import get_layers, has_builtin_classes
from .module import Module
from .networks import MLP, Layer, Neuron
from .serialization import (
    StateDict,
    StateMismatchError,
    collect_named_tensors,
    iterate_custom_parameters,
)
from .traversal import walk_tree


def load_legacy_state(model: Module, manifest: dict[str, Any], state: StateDict) -> None:
    """Load the arrays by name, and the fitted attributes of the top-level module."""
    expected = manifest["activations"]
    actual = [
        layer.activation if isinstance(layer.activation, str) else None
        for layer in get_layers(model)
    ]
    if expected and actual and actual != expected:
        raise StateMismatchError(f"it has the activations {expected}, but the model has {actual}")
    fitted_attributes = {
        "fitted_columns": tuple(manifest.get("columns", ())),
        "fitted_threshold": manifest.get("threshold"),
    }
    if "classes" in manifest or has_builtin_classes(model):
        fitted_attributes["classes"] = manifest.get("classes")
    if manifest["version"] == 1:
        state = _convert_version_1(state, model)
    else:
        parameters, other_state = collect_named_tensors(model, include_private=True)
        names = {*model.state_dict(), *parameters, *other_state}
        if unknown_names := set(manifest["parameters"]) - names:
            raise StateMismatchError(
                f"it has the parameter {min(unknown_names)}, which the model lacks"
            )
    model.load_state_dict(state)
    for name in set(model._fitted_attribute_names) - {"classes"}:
        vars(model).pop(name, None)
    vars(model).update(fitted_attributes)


def _convert_version_1(state: StateDict, model: Module) -> StateDict:
    """Version 1 named a plain Value by its index in `parameters()`, or else omitted it."""
    names = {p: name for name, p in collect_named_tensors(model, include_private=True)[0].items()}
    custom_parameters = iterate_custom_parameters(model, walk_tree(model, include_private=True))
    new_names = {old_name: names[p] for old_name, p in custom_parameters if p in names}
    omitted = {name: get_data(p) for p, name in names.items() if not isinstance(p, Parameter)}
    return StateDict(omitted | {new_names.get(name, name): array for name, array in state.items()})


def construct_legacy_model(manifest: dict[str, Any], state: StateDict) -> Module:
    """Construct a model whose sizes come from the arrays, so the file bounds the allocation."""
    class_name, activations = manifest["model"], manifest["activations"]
    if class_name is None or None in activations:
        raise StateMismatchError("its model has user-defined code; create it and pass it as into=")
    if class_name == "MLP":
        weights = [state[f"layers.{k}.weight"] for k in range(len(activations))]
        model = MLP(weights[0].shape[1], [1] * len(weights))  # its layers are resized below
        for layer, weight, activation in zip(model.layers, weights, activations):
            resized_layer = _create_layer(weight, activation)
            resized_layer.weight.label, resized_layer.bias.label = (
                layer.weight.label,
                layer.bias.label,
            )
            layer.weight, layer.bias, layer.activation = (
                resized_layer.weight,
                resized_layer.bias,
                activation,
            )
        return model
    weight = state["weight"]
    (activation,) = activations
    return (
        Neuron(weight.size, activation)
        if class_name == "Neuron"
        else _create_layer(weight, activation)
    )


def _create_layer(weight: NDArray[np.floating], activation: str) -> Layer:
    nout, nin = weight.shape
    return Layer(nin, nout, activation, dtype=weight.dtype)
