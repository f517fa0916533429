"""`Movie`: its panels, its output formats and its memory use."""

import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_equal
from PIL import Image, ImageSequence

import microgrift as mg
from tests.helpers.plotting import LINE_DATA, XOR_DATA


@pytest.fixture
def rendered_frames(monkeypatch):
    """A list that receives the x label and the limits of each panel, for each rendered frame."""
    frames, original_draw = [], Figure.draw

    def record_frame(figure, renderer):
        original_draw(figure, renderer)
        frames.append([(ax.get_xlabel(), ax.get_xlim(), ax.get_ylim()) for ax in figure.axes])

    monkeypatch.setattr(Figure, "draw", record_frame)
    return frames


@pytest.mark.slow
def test_movie_leaves_training_unchanged_and_keeps_axis_limits(tmp_path, rendered_frames):
    model, reference_model = mg.MLP(2, [4, 1], seed=0), mg.MLP(2, [4, 1], seed=0)
    mg.fit(model, *XOR_DATA, epochs=300, callback=(movie := mg.Movie(model, *XOR_DATA)))
    mg.fit(reference_model, *XOR_DATA, epochs=300)
    movie.save(tmp_path / "xor.gif")
    assert_equal(model.state_dict(), reference_model.state_dict())
    assert [label[:6] for label, *_ in rendered_frames[0]] == ["step", "x[0]", "hidden", ""]
    assert all(frame == rendered_frames[0] for frame in rendered_frames)
    assert 20 < len(list(ImageSequence.Iterator(Image.open(tmp_path / "xor.gif")))) <= 48
    assert (tmp_path / "xor.gif").stat().st_size < 5e6


@pytest.mark.slow
@pytest.mark.parametrize("learning_rate", [0.05, 1e80])
def test_movie_landscape_includes_minimum_at_any_learning_rate(learning_rate, rendered_frames):
    line = mg.Neuron(1, "linear", seed=0)
    movie = mg.Movie(line, *LINE_DATA)
    for _ in range(2):
        (loss := mg.mse(line(LINE_DATA[0]), LINE_DATA[1])).backward()
        mg.SGD(line.parameters(), learning_rate).step()
        line.zero_grad()
        movie.add(loss)
    movie.render("html")
    label, x_limits, y_limits = rendered_frames[0][2]
    assert (
        label == "w[0]"
        and -30 < x_limits[0] < 2 < x_limits[1] < 30
        and y_limits[0] < 1 < y_limits[1]
    )


class EmbeddingModel(mg.Module):
    def __init__(self):
        self.table, self.out = mg.Parameter(np.eye(3)), mg.Layer(3, 2, "linear")

    def forward(self, indices):
        return self.out(self.table[indices])


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, X, y, expected_labels",
    [
        (mg.MLP(1, [3, 1]), *LINE_DATA, ["step", "x", "hidden neuron", ""]),
        (mg.MLP(3, [3, 1]), np.eye(3), [1, 2, 4], ["step", "prediction", ""]),
        (mg.Layer(2, 3, "linear"), XOR_DATA[0], list("abca"), ["step", "x[0]"]),
        (EmbeddingModel(), [0, 1, 2], list("aba"), ["step", ""]),
    ],
)
def test_movie_selects_panels_by_model(model, X, y, expected_labels, rendered_frames):
    mg.fit(model, X, y, epochs=2, callback=(movie := mg.Movie(model, X, y)))
    assert "<img" in movie._repr_html_().split("</iframe>")[1]
    assert [label for label, *_ in rendered_frames[0]] == expected_labels and rendered_frames[
        0
    ] == rendered_frames[-1]


@pytest.mark.slow
def test_movie_keeps_panels_with_zeroed_gradients_and_subsampled_rows(rendered_frames):
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 2
    movie = mg.Movie(model := mg.MLP(2, [2, 1], seed=0), X, y)
    (loss := mg.mse(model(X), y)).backward()
    for parameter in model.scalar_parameters():
        parameter.grad = 0
    movie.add(loss)
    movie.render("gif")
    assert [label[:6] for label, *_ in rendered_frames[0]] == ["step", "x[0]", "hidden", ""]


def test_movie_last_frame_notes_restored_best_epoch(monkeypatch):
    titles = []
    monkeypatch.setattr(Figure, "draw", lambda figure, _: titles.append(figure.get_suptitle()))
    movie = mg.Movie(mg.Neuron(1, "linear"), *LINE_DATA)
    movie(history := mg.History([1.0]))
    history.best_epoch = 1
    movie.render("gif")
    assert titles[0].endswith("restored the best epoch, 1") and "restored" not in titles[-1]


@pytest.mark.slow
def test_movie_memory_is_bounded():
    """The log keeps up to 48 frames, each with 8 kB of weights here, and 2,000 losses."""
    movie = mg.Movie(mg.Layer(100, 10), np.ones((1, 100)), np.ones((1, 10)))
    tracemalloc.start()
    for _ in range(10_000):
        movie.add(1.0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 48 * 10_000 + 2000 * 400


def test_movie_save_expands_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    movie = mg.Movie(mg.Layer(3, 2), np.eye(3), np.eye(3, 2))
    movie.add(1.0)
    movie.save("~/movie.gif")
    assert (tmp_path / "movie.gif").read_bytes().startswith(b"GIF")
