"""`plot_gradients`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.plotting import PLANE_POINTS, ModelWithUnusedLayer, fit_categories


def test_plot_gradients_shows_rms_from_data_or_grad(ax):
    model = mg.MLP(1, [1, 1], "linear")
    model.layers[0].weight, model.layers[1].weight = [[1]], [[3]]
    with pytest.raises(ValueError, match="no gradients yet"):
        mg.plot_gradients(model)
    mg.plot_gradients(model, [1], [2], ax)
    model([1]).backward()
    mg.plot_gradients(model, ax=ax)
    assert_allclose([bar.get_height() for bar in ax.patches], [6, 2, 3, 1])


def test_plot_gradients_reads_y_as_class_labels(ax):
    model, labels = fit_categories([1, 2, 3], 3)
    mg.cross_entropy(model(PLANE_POINTS), labels - 1).backward()
    expected = np.sqrt(np.mean(np.append(model.weight.grad, model.bias.grad) ** 2))
    assert_allclose(
        mg.plot_gradients(model, PLANE_POINTS, labels, ax).patches[0].get_height(), expected
    )


@pytest.mark.parametrize("gradient", [0, 1e200, np.nan])
def test_plot_gradients_writes_out_a_value_outside_the_axis(gradient, ax):
    neuron = mg.Neuron(1)
    neuron.weight.grad, neuron.bias.grad = [gradient], gradient
    assert mg.plot_gradients(neuron, ax=ax).texts[0].get_text() == f"{gradient:.2g}"


def test_plot_gradients_shows_zero_for_unused_layer(ax):
    (model := ModelWithUnusedLayer()).unused([1, 1]).backward()
    hidden, _, unused = mg.plot_gradients(model, np.eye(2), [0, 1], ax).patches
    assert unused.get_height() == ax.get_ylim()[0] < hidden.get_height()
