"""`plot_neurons`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.plotting import XOR_DATA, ModelWithUnusedLayer


def test_plot_neurons_shows_hidden_activations(ax):
    model = mg.MLP(2, [2, 1])
    model.layers[0].weight = [[1, 0], [0, -2]]
    mg.plot_neurons(model, [[0, 0], [1, 1]], ax)
    grid = np.linspace(-0.15, 1.15, 40)
    assert_allclose(ax.images[0].get_array()[0], np.tanh(grid))
    assert_allclose(ax.images[1].get_array()[:, 0], np.tanh(-2 * grid))
    with pytest.raises(ValueError, match="hidden Layer"):
        mg.plot_neurons(mg.Neuron(2), XOR_DATA[0])


def test_plot_neurons_excludes_reshaped_output_layer(ax):
    assert len(mg.plot_neurons(ModelWithUnusedLayer(), np.eye(2), ax).images) == 3


def test_plot_neurons_draws_no_plateau_beyond_the_scale(ax):
    model = mg.MLP(1, [1, 1], "relu")
    model.layers[0].weight = [[1]]
    heights = mg.plot_neurons(model, [0, 10], ax, scale=5).lines[0].get_ydata()
    assert np.all(np.diff(heights[np.isfinite(heights)]) > 0)
