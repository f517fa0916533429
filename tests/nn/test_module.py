"""Parameter discovery, modes, and what pickles and checkpoints record about a module."""

import pickle
import pickletools

import numpy as np
import pytest

import microgrift as mg
from microgrift import MLP, Layer, Neuron, Value


def test_module_lists_each_parameter_once():
    class Model(mg.Module):
        def __init__(self):
            self.layer = Layer(2, 3)
            self.parts = [self.layer.neurons[0], {"scale": mg.Parameter(1.0), "alias": self.layer}]
            self.self_reference, self.plain = self, Value(1.0)

    assert list(Model().state_dict()) == ["layer.weight", "layer.bias", "parts.1.scale", "plain"]
    assert len(Model().scalar_parameters()) == 11


@pytest.mark.parametrize("wrap", [lambda w: w, lambda w: [{"w": w}]])
def test_module_rejects_non_leaf_weight(wrap):
    class Model(mg.Module):
        def __init__(self):
            self.W = wrap(mg.Parameter(np.ones(2)) * 0.01)

    with pytest.raises(TypeError, match=r"result of \*.*Parameter\(a \* 0.01\)"):
        Model()


def test_module_accepts_stored_output():
    class Model(mg.Module):
        def __init__(self):
            self.layer = Layer(2, 2)
            self(np.ones(2))

        def forward(self, x):
            self.out = self.layer(x)
            return self.out

    assert list(Model().state_dict()) == ["layer.weight", "layer.bias"]


def test_module_propagates_mode_and_predict_restores_it():
    class ModeReporter(mg.Module):
        def forward(self, x):
            return [self.training, *(item.training for item in self.parts)]

    model = ModeReporter()
    model.parts = [Layer(1, 1), Layer(1, 1).eval()]
    assert (model.predict(0).tolist(), model(0)) == ([False] * 3, [True, True, False])
    assert (model.eval()(0), model.train()(0)) == ([False] * 3, [True] * 3)


def test_classify_rejects_nan():
    with pytest.raises(ValueError, match="cannot classify an output of nan"):
        MLP(2, [3]).classify([[np.nan, 1]])


def create_trained_objects():
    model, neuron = MLP(2, [2, 1], seed=0), Neuron(2, seed=0)
    mg.fit(model, [[0, 1], [1, 0]], ["no", "yes"], epochs=2, seed=0)
    optimizer = mg.Adam(model.parameters())
    (model.unrolled([1, 2]) + neuron([1, 2])).backward()
    optimizer.step()
    return model, neuron, optimizer


def test_pickle_names_only_public_modules():
    model, neuron, optimizer = create_trained_objects()
    for item in (model, neuron, neuron.w, model.layers[0].neurons, optimizer, model.state_dict()):
        pickled = pickle.dumps(item)
        arguments = {str(argument) for _, argument, _ in pickletools.genops(pickled)}
        module_names = {name for name in arguments if name.startswith("microgrift")}
        assert {name.count(".") for name in module_names} == {1}, module_names
        assert type(pickle.loads(pickled)) is type(item)


def test_state_dict_records_only_public_attributes():
    model, neuron, optimizer = create_trained_objects()
    (layer, _) = model.state_dict().structure["tree"]["attributes"]["layers"]["items"]
    assert list(layer["attributes"]) == [
        "weight",
        "bias",
        "pre_activation_label",
        "activation_label",
    ]
    assert list(neuron.state_dict().structure["tree"]["attributes"]) == ["weight", "bias"]
    attributes = optimizer.state_dict()["attributes"]
    assert list(attributes) == ["lr", "state", "betas", "eps", "weight_decay"]
    for state in attributes["state"]["items"]:
        assert state["keys"] == ["step", "first_moment", "second_moment"]


@pytest.mark.slow
def test_named_parameters_matches_pytorch(torch):
    def list_names(base, create_parameter, create_layer, list_type):
        model = type("Model", (base,), {})()
        model.scale = create_parameter()
        model.blocks = list_type([create_layer(), create_layer()])
        model.blocks[1].weight = model.blocks[0].weight  # tied
        model.blocks[0].bias.requires_grad = False
        assert [id(p) for _, p in model.named_parameters()] == list(map(id, model.parameters()))
        return [name for name, _ in model.named_parameters()]

    actual = list_names(mg.Module, lambda: mg.Parameter(1.0), lambda: mg.Layer(2, 2), list)
    expected = list_names(
        torch.nn.Module,
        lambda: torch.nn.Parameter(torch.ones(())),
        lambda: torch.nn.Linear(2, 2),
        torch.nn.ModuleList,
    )
    assert actual == expected
