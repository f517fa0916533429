"""`draw_network`: the diagram of neurons and weights."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.plotting import (
    PLANE_POINTS,
    fit_categories,
)
from tests.helpers.svg import extract_svg_texts


def get_deltas(figure):
    return [float(text) for text in re.findall(r"δ = (\S+?)<", figure.source)]


def test_draw_network_shows_weights_and_activations():
    layer = mg.Layer(2, 2, "relu")
    layer.weight, layer.bias = [[1, -2], [0.5, 4]], [0.25, 0]
    figure = mg.draw_network(layer, [3, 1])
    assert {"-2", "0.5", "b = 0.25", "1.25", "5.5", "relu"} <= set(extract_svg_texts(figure))
    widths = [float(width) for width in re.findall(r"penwidth=([\d.]+)", figure.source)]
    assert np.argsort(widths).tolist() == [2, 0, 1, 3]
    wide_layer_texts = extract_svg_texts(mg.draw_network(mg.MLP(784, [256, 10])))
    assert len(wide_layer_texts) < 80 and "… 776 more …" in wide_layer_texts
    assert "1 neuron" in extract_svg_texts(mg.draw_network(mg.Neuron(1), 2))


def test_draw_network_shows_the_backward_pass():
    model = mg.MLP(1, [1, 1], "sigmoid", seed=0)
    model.layers[0].weight, model.layers[1].weight = [[0]], [[3]]
    # The output is 1.5, so its δ is 1.
    text = " ".join(extract_svg_texts(mg.draw_network(model, [2], 1)))
    for expected in ("δ = 1", "3 ∇ 0.5", "δ = 0.75", "0 ∇ 1.5"):
        assert expected in text
    assert not model.layers[0].weight.grad.any()
    model.classes = ["cat", "dog"]  # now 1.5 is a logit, and δ is sigmoid(1.5) - 1
    assert "δ = -0.182" in extract_svg_texts(mg.draw_network(model, [2], "dog"))
    deep_figure = mg.draw_network(mg.MLP(1, [1] * 6, "sigmoid", "sigmoid", seed=0), [1], 0)
    widths = [float(width) for width in re.findall(r"penwidth=([\d.]+)", deep_figure.source)]
    assert widths[0] < 0.7 and widths[-1] > 4


def test_draw_network_formats_large_and_small_activations():
    neuron = mg.Neuron(2, "linear")
    neuron.w = [200, 0]
    assert {"1200", "-3e-4", "2.4e5"} <= set(
        extract_svg_texts(mg.draw_network(neuron, [1200, -0.0003]))
    )


def test_draw_network_includes_penalty_in_gradient_but_not_delta():
    neuron = mg.Neuron(1, "linear")
    neuron.w, neuron.b = [3], 2

    def compute_loss(prediction, target):
        return mg.mse(prediction, target) + sum(q * q for q in neuron.scalar_parameters())

    source = mg.draw_network(neuron, [1], 1, compute_loss).source
    assert "δ = 8<" in source and "∇ 14<" in source


def test_draw_network_rejects_batch():
    with pytest.raises(ValueError, match="one sample"):
        mg.draw_network(mg.Neuron(2), [[1, 2], [3, 4]])


@pytest.mark.parametrize("loss", [None, mg.cross_entropy])
@pytest.mark.parametrize("classes", [[1, 2, 3], [0.5, 1.0, 2.0], ["a", "b", "c"]])
def test_draw_network_reads_y_as_a_class_label(classes, loss):
    model, _ = fit_categories(classes, 3)
    exponentials = np.exp(model.predict(PLANE_POINTS[1]))
    for index, label in enumerate(classes):
        expected = exponentials / exponentials.sum() - np.eye(3)[index]
        assert_allclose(
            get_deltas(mg.draw_network(model, PLANE_POINTS[1], label, loss)), expected, rtol=1e-2
        )


def test_draw_network_reads_y_as_a_class_label_of_a_single_output():
    model, _ = fit_categories([1, 2], 1)
    expected = 1 / (1 + np.exp(-model.predict(PLANE_POINTS[1])))  # the label 1 is class 0
    assert_allclose(get_deltas(mg.draw_network(model, PLANE_POINTS[1], 1)), expected, rtol=1e-2)


def test_draw_network_keeps_mse_for_a_regression_on_two_values():
    mg.fit(model := mg.Neuron(2, "linear", seed=0), PLANE_POINTS, [1, 1, 1, 2, 2, 2])
    expected = 2 * (model.predict(PLANE_POINTS[1]) - 1)
    assert_allclose(get_deltas(mg.draw_network(model, PLANE_POINTS[1], 1)), expected, rtol=1e-2)


def test_draw_network_rejects_an_index_that_is_not_a_label():
    with pytest.raises(ValueError, match="0 is not one of the classes"):
        mg.draw_network(fit_categories([1, 2, 3], 3)[0], PLANE_POINTS[1], 0, mg.cross_entropy)


def test_draw_network_shows_the_derivatives_of_a_frozen_layer():
    model = mg.MLP(2, [2, 1], seed=0)
    expected = mg.draw_network(model, PLANE_POINTS[1], 1).source
    model.layers[0].weight.requires_grad = model.layers[0].bias.requires_grad = False
    assert mg.draw_network(model, PLANE_POINTS[1], 1).source == expected
    assert not model.layers[0].weight.requires_grad


def test_draw_network_passes_numeric_target_unchanged_to_custom_loss():
    def compute_logistic_loss(prediction, target):
        return (-prediction * target).softplus().mean()

    model = mg.Neuron(2, "linear", seed=0)
    mg.fit(model, PLANE_POINTS, [-1, 1, -1, 1, 1, -1], loss=compute_logistic_loss, epochs=2)
    actual = get_deltas(mg.draw_network(model, PLANE_POINTS[0], -1, compute_logistic_loss))
    expected = 1 / (1 + np.exp(-model.predict(PLANE_POINTS[0])))
    assert_allclose(actual, expected, rtol=1e-2)


def test_draw_network_shows_values_of_custom_forward():
    class ScaledMLP(mg.MLP):
        def forward(self, x):
            return self.layers[1](self.layers[0](x / 10) + 1) * 2

    model = ScaledMLP(1, [1, 1], "linear")
    model.layers[0].weight, model.layers[1].weight = [[3]], [[5]]
    figure = mg.draw_network(model, [20], 69)
    assert re.findall(r"\tn\d_0 \[label=<(.*?)>", figure.source) == ["2", "7", "70"]
    assert get_deltas(figure) == [20, 4]


def test_draw_network_rejects_sample_if_custom_forward_skips_layer():
    class TruncatedMLP(mg.MLP):
        def forward(self, x):
            return self.layers[0](x)

    model = TruncatedMLP(2, [2, 2])
    assert "2 neurons" in mg.draw_network(model).source
    with pytest.raises(ValueError, match="TruncatedMLP.forward to call each layer once"):
        mg.draw_network(model, [1, 2])


def test_draw_network_blank_shows_the_givens_and_empty_fields():
    model = mg.MLP(1, [1, 1], "sigmoid", seed=0)
    model.layers[0].weight, model.layers[1].weight = [[0.125]], [[3]]
    actual = extract_svg_texts(mg.draw_network(model, [2], 1, blank=True))
    assert {"2", "0.125 ∇ ________", "3 ∇ ________", "the loss is mse against 1"} <= set(actual)
    assert actual.count("δ = ________") == 2
    assert "_" not in "".join(extract_svg_texts(mg.draw_network(model, [2], blank=True)))


@pytest.mark.parametrize("y", [None, [1, 0]])
def test_draw_network_blank_source_is_independent_of_the_answers(y):
    def create_source(scale, blank):
        def activate(z):
            return scale * z

        model = mg.MLP(2, [3, 2], activate, seed=0)
        return mg.draw_network(model, [1, -2], y, blank=blank).source

    assert create_source(1, blank=True) == create_source(-50, blank=True)
    assert create_source(1, blank=False) != create_source(-50, blank=False)
