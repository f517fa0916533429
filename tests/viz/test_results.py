"""`plot_history`, `plot_fit` and `plot_boundary`."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.plotting import (
    PLANE_POINTS,
    fit_categories,
    get_legend_texts,
)


def test_plot_history_draws_training_and_validation_loss(ax):
    assert mg.plot_history(mg.History([3, 2], [4, 5]), ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines] == [[3, 2], [4, 5]]


@pytest.mark.parametrize("last_loss, expected", [(0, "log"), (-2, "linear")])
def test_plot_history_uses_linear_scale_for_negative_loss(last_loss, expected, ax):
    assert mg.plot_history(mg.History([100, 1, last_loss]), ax).get_yscale() == expected


def test_plot_history_overlays_runs_given_as_sequences(ax):
    mg.plot_history([3, 2, mg.Value(1)], ax)
    mg.plot_history(np.array([5, 4]), ax)
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["training", "run 2"]


def test_plot_history_legend_keeps_a_leading_underscore(ax):
    mg.plot_history(mg.History([2, 1], [3, 2]), ax, label="_a")
    mg.plot_history([2, 1], ax)
    assert get_legend_texts(ax) == ["_a", "_a, validation", "run 2"]


@pytest.mark.parametrize("loss", [1e308, np.inf, np.nan])
def test_plot_history_notes_a_loss_that_it_cannot_display(loss, ax):
    mg.plot_history([1, 100, loss], ax).figure.draw_without_rendering()
    assert f"leaves the view at epoch 3 ({loss:.3g})" in ax.texts[0].get_text()


def test_plot_history_names_extra_if_matplotlib_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        mg.plot_history(mg.History([1]))


def test_plot_fit_draws_curve_residuals_and_literal_labels(ax):
    neuron = mg.Neuron(1, "linear")
    neuron.w, neuron.b = [2], 1
    mg.plot_fit(neuron, pd.DataFrame({"$^$": [0, 1]}), pd.Series([2, 2], name="price"), ax)
    ax.figure.draw_without_rendering()
    x, y = ax.lines[0].get_data()
    assert_allclose(y, 2 * x + 1)
    assert_allclose(ax.collections[0].get_segments(), [[[0, 1], [0, 2]], [[1, 3], [1, 2]]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$^$", "price")


@pytest.mark.parametrize("plot", [mg.plot_fit, mg.plot_boundary])
def test_plots_reject_reordered_columns_and_rows(plot, ax):
    table, y, model = pd.DataFrame({"a": [0, 1, 2], "b": [1, 0, 0]}), [0, 1, 1], mg.MLP(2, [1])
    mg.fit(model, table, y, epochs=1)
    with pytest.raises(ValueError, match="order"):
        plot(model, table[["b", "a"]], y, ax=ax)
    with pytest.raises(ValueError, match="row labels"):
        plot(model, table, pd.Series(y)[::-1], ax=ax)


@pytest.mark.parametrize(
    "model, loss, labels",
    [
        (mg.Neuron(2, "sigmoid", seed=0), mg.binary_cross_entropy, [0, 1]),
        (mg.Neuron(2, "linear", seed=0), mg.binary_cross_entropy_with_logits, [0, 1]),
        (mg.Neuron(2, "linear", seed=0), mg.mse, [0, 1]),
        (mg.Neuron(2, "tanh", seed=0), mg.mse, [-1, 1]),
        (mg.Layer(2, 2, "linear", seed=0), mg.cross_entropy, [0, 1]),
    ],
)
def test_plot_boundary_separates_classes(model, loss, labels, ax):
    X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], np.repeat(labels, 2)
    mg.fit(model, X, y, loss=loss)
    mg.plot_boundary(model, X, y, ax)
    assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0].mean(), 1, atol=0.03)


def test_plot_boundary_thresholds_probabilities_at_half(ax):
    class SigmoidModel(mg.Module):
        def forward(self, x):
            return mg.Value(20 * x[:, 0]).sigmoid()

    mg.plot_boundary(SigmoidModel(), [[-1, 0], [-1, 1], [1, 0], [1, 1]], [0, 1, 0, 1], ax)
    assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], 0, atol=0.01)


@pytest.mark.parametrize("w, b, threshold", [(0.29, -0.07, 0), (1, 0, 0.5)])
def test_plot_boundary_states_threshold_of_unfitted_model(w, b, threshold, ax):
    neuron = mg.Neuron(2, "linear")
    neuron.w, neuron.b = [w, 0], b
    mg.plot_boundary(neuron, [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1], ax)
    assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], (threshold - b) / w)
    assert ax.get_legend().get_title().get_text().endswith(f"output {threshold}")


def test_plot_boundary_shows_string_labels_literally(ax):
    X, y, model = [[0, 0], [0, 1], [2, 0], [2, 1]], ["a", "a", "$^$", "$^$"], mg.MLP(2, [2])
    mg.fit(model, X, y)
    mg.plot_boundary(model, X, y, ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$^$", "a"]


def test_plot_boundary_rejects_unknown_label(ax):
    with pytest.raises(ValueError, match="the label 3 is not one of"):
        mg.plot_boundary(mg.Layer(2, 3, "linear"), np.eye(3, 2), [1, 2, 3], ax)


def test_plot_boundary_reads_y_as_class_labels(ax):
    model, labels = fit_categories([1, 2, 3], 3)
    mg.plot_boundary(model, PLANE_POINTS, labels, ax)
    assert get_legend_texts(ax) == ["1", "2", "3"]
    (first_class,) = [points for points in ax.collections if points.get_label() == "1"]
    assert_allclose(first_class.get_offsets(), PLANE_POINTS[:2])


@pytest.mark.parametrize(
    "labels, expected",
    [
        (pd.cut(pd.Series(PLANE_POINTS[:, 0]), [-1, 1, 5]), ["(-1, 1]", "(1, 5]"]),
        (PLANE_POINTS[:, 0] > 1, ["False", "True"]),
        (pd.Series(PLANE_POINTS[:, 0] > 1, dtype="boolean"), ["False", "True"]),
        (pd.Series(PLANE_POINTS[:, 0] > 1, dtype="category"), ["False", "True"]),
        (["_a"] * 3 + ["b"] * 3, ["_a", "b"]),
        (pd.Series([1234567] * 3 + [1234568] * 3, dtype="category"), ["1234567", "1234568"]),
    ],
)
@pytest.mark.parametrize("output_count, loss", [(1, None), (2, mg.cross_entropy)])
def test_plot_boundary_legend_shows_the_labels(labels, expected, output_count, loss, ax):
    mg.fit(
        model := mg.Layer(2, output_count, "linear", seed=0),
        PLANE_POINTS,
        labels,
        loss=loss,
        epochs=2,
    )
    assert get_legend_texts(mg.plot_boundary(model, PLANE_POINTS, labels, ax)) == expected
