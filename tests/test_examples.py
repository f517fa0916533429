"""Every example runs, and produces the result that it demonstrates."""

import ast
import copy
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from examples import characters, convolutional, oscillator, transformer

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"

# Each predicate takes the script's global variables and its printed output.
RESULT_PREDICATES = {
    "regression": lambda variables, _: (
        abs(variables["neuron"].w[0].data - variables["slope"]) < 1e-6
    ),
    "xor": lambda variables, _: np.allclose(variables["outputs"], [0, 1, 1, 0], atol=0.01),
    "custom_op": lambda _, output: "rule of arctan" in output and "at 1: -0.5" in output,
    "custom_layer": lambda variables, output: (
        "correct: True" in output and variables["max_difference"] < 1e-12
    ),
    "newton": lambda variables, _: np.allclose(variables["point"], 1),
    "logic_gates": lambda variables, output: (
        "AND: (0, 0, 0, 1)\nOR:  (0, 1, 1, 1)" in output
        and variables["missing_gates"] == [(0, 1, 1, 0), (1, 0, 0, 1)]
    ),
    "activations": lambda variables, _: np.allclose(
        variables["derivatives"]["tanh", 2], np.cosh(variables["grid"] + 2) ** -2
    ),
    "forward_pass": lambda variables, _: np.allclose(
        variables["activations"], variables["model"].predict(variables["x"]), 1e-12
    ),
    "diabetes": lambda variables, _: variables["loss"] < 1.001 * variables["least_squares_loss"],
    "logistic": lambda variables, _: np.allclose(
        variables["microgrift_results"], variables["sklearn_results"], 1e-3
    ),
    "estimator": lambda variables, _: variables["scores"].mean() >= 0.94,
    "characters": lambda variables, _: (
        sum(bool(re.fullmatch("([klmnrst][aeio])+", name)) for name in variables["names"]) >= 18
        and np.array_equal(
            variables["loaded_model"].predict(variables["X"]),
            variables["model"].predict(variables["X"]),
        )
    ),
    "transformer": lambda variables, _: variables["accuracy"] >= 0.99,
    "oscillator": lambda variables, _: variables["max_error"] < 0.01,
    "moons": lambda variables, _: variables["accuracy"] >= 0.95 and Path("moons.png").exists(),
    "digits": lambda variables, _: variables["accuracy"] >= 0.97,
    "convolutional": lambda variables, _: variables["accuracy"] >= 0.97,
    "recurrent": lambda variables, _: variables["accuracy"] >= 0.99,
}
FAST_EXAMPLES = {"custom_op", "forward_pass", "logic_gates", "newton", "regression", "xor"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.stem, marks=() if path.stem in FAST_EXAMPLES else pytest.mark.slow)
        for path in sorted(EXAMPLES_DIRECTORY.glob("*.py"))
    ],
)
def test_example_produces_expected_result(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
    assert RESULT_PREDICATES[name](variables, capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["characters", "transformer", "convolutional", "oscillator"])
def test_example_gradients_match_pytorch(name, torch):
    from tests.helpers import pytorch_models

    rng = np.random.default_rng(0)
    if name == "characters":
        model = characters.CharacterModel(0)
        X, y = characters.build_dataset(characters.generate_names(9, rng))
        dropout_mask = torch.tensor(copy.deepcopy(model.dropout)(np.ones((len(X), 64))).data)
        actual = mg.cross_entropy(model(X), y)
        compute_reference_loss = pytorch_models.compute_character_loss
        arguments = [torch.tensor(X), torch.tensor(y), dropout_mask.mul]
    elif name == "transformer":
        model, batch = transformer.Transformer(0), transformer.generate_sequences(4, rng)
        actual = transformer.compute_loss(model, batch)
        compute_reference_loss = pytorch_models.compute_transformer_loss
        arguments = [torch.tensor(batch)]
    elif name == "convolutional":
        model, (X, y) = convolutional.create_model(0), convolutional.load_images()
        actual = mg.cross_entropy(model(X[:8]), y[:8])
        compute_reference_loss = pytorch_models.compute_convolutional_loss
        arguments = [torch.tensor(X[:8]), torch.tensor(y[:8])]
    else:
        model = mg.MLP(1, [5, 4, 1], seed=0)
        actual = oscillator.compute_loss(model)
        compute_reference_loss = pytorch_models.compute_oscillator_loss
        arguments = [oscillator.TIMES]
    state = pytorch_models.convert_state_dict(model)
    expected = compute_reference_loss(state, *arguments)
    actual.backward()
    expected.backward()
    assert_allclose(actual.data, expected.item(), 1e-12)
    for parameter_name, parameter in model.named_parameters():
        assert_allclose(parameter.grad, state[parameter_name].grad, 1e-9, 1e-12)


def run_cell(source, namespace):
    """Execute a notebook cell, and return the value of its final expression, if it has one."""
    module = ast.parse(source)
    last_statement = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "<cell>", "exec"), namespace)
    return last_statement and eval(ast.unparse(last_statement), namespace)


@pytest.mark.slow
def test_tour_cells_can_be_rerun_after_run_all():
    notebook = json.loads((EXAMPLES_DIRECTORY / "tour.ipynb").read_text("utf-8"))
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    namespace = {}
    first_results = {cell: str(run_cell(cell, namespace)) for cell in cells}
    namespace_after_run_all = dict(namespace)

    for cell in cells:
        actual = str(run_cell(cell, dict(namespace_after_run_all)))
        if ".check(" in cell or ".why(" in cell:
            assert actual == first_results[cell]

    # Section 2's exercise: L = (ab + c)² at a = 2, b = -3, c = 10.
    (exercise,) = [cell for cell in cells if '"a": -3' in cell]
    assert not run_cell(exercise, namespace)
    assert run_cell(exercise.replace('"a": -3', '"a": -24, "b": 16'), namespace)
