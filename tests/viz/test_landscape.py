"""`plot_landscape`."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.plotting import LINE_DATA


def test_plot_landscape_includes_minimum_and_restores_weights(ax):
    line = mg.Neuron(1, "linear")
    line.w, line.b = [-5], 9
    mg.plot_landscape(line, *LINE_DATA, [(-5, 9), (-4.9, 8.9)], ax)
    assert ax.get_xlim()[1] > 2 and ax.get_ylim()[0] < 1
    assert (line.w[0].data, line.b.data) == (-5, 9)
    assert_allclose(ax.lines[0].get_xydata(), [(-5, 9), (-4.9, 8.9)])


def test_plot_landscape_reads_y_as_class_labels(ax):
    model, x, labels = mg.Neuron(1, "linear", seed=0), [0, 1, 2, 3], [1, 2, 1, 2]
    mg.fit(model, x, pd.Series(labels, dtype="category"))
    assert "binary_cross_entropy" in mg.plot_landscape(model, x, labels, ax=ax).get_title()


def test_plot_landscape_keeps_the_direction_of_a_diverging_path(ax):
    path = [(0, 0), (1e20, 1e15), (-1e40, -1e35), (np.nan, np.nan)]
    mg.plot_landscape(mg.Neuron(1, "linear"), *LINE_DATA, path, ax)
    assert_allclose(ax.lines[0].get_xydata()[:3], [*path[:2], (np.nan, np.nan)])
    assert [text.get_text() for text in ax.texts] == ["the path leaves the view at step 1"]
