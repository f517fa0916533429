"""Data sets and models that the tests of several plots share."""

import numpy as np
import pandas as pd

import microgrift as mg

XOR_DATA = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
LINE_DATA = [-2, -1, 0, 1, 2], [-3, -1, 1, 3, 5]  # y = 2x + 1
PLANE_POINTS = np.array([[0.0, 0], [0, 1], [2, 0], [2, 1], [4, 0], [4, 1]])


class ModelWithUnusedLayer(mg.Module):
    def __init__(self):
        self.hidden, self.output = mg.Layer(2, 3, seed=0), mg.Layer(3, 1, "sigmoid", seed=0)
        self.unused = mg.Layer(2, 1, seed=0)

    def forward(self, x):
        return self.output(self.hidden(x)).reshape(-1)


def fit_categories(classes, output_count):
    """Return a model fitted to categorical labels of `PLANE_POINTS`, and those labels."""
    model = mg.Layer(2, output_count, "linear", seed=0)
    labels = np.repeat(classes, len(PLANE_POINTS) // len(classes))
    mg.fit(model, PLANE_POINTS, pd.Series(labels, dtype="category"), epochs=3)
    return model, labels


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
