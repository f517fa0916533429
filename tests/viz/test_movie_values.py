"""The losses, gradients and paths that a `Movie` displays, including those of a diverging run."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import microgrift as mg
from tests.helpers.training import mark_slow

X = np.array([-2.0, -1, 0, 1, 3])
Y = 2 * X + 1


@pytest.fixture
def capture_frames(monkeypatch):
    """Return a function that renders a movie without rasterizing, and returns its frames."""

    def capture(movie):
        frames = []

        def record_frame(figure, _):
            loss_axes, *_, last_axes = figure.axes
            frame = SimpleNamespace(
                state=movie.model.state_dict(),
                title=figure.get_suptitle(),
                reported=loss_axes.lines[0].get_xydata(),
                losses=dict(loss_axes.lines[1].get_xydata()),
                bars=[bar.get_height() for bar in last_axes.patches],
                path=last_axes.lines[0].get_xydata() if last_axes.lines else None,
                notes=[text.get_text() for ax in figure.axes for text in ax.texts],
            )
            frames.insert(0, frame)

        monkeypatch.setattr(Figure, "draw", record_frame)
        movie.render("gif")
        return frames

    return capture


def create_loss(model, penalty):
    return lambda p, t: mg.mse(p, t) + penalty * sum((x * x).sum() for x in model.parameters())


def assert_frames_match_weights(frames, model, compute_loss):
    assert frames
    for step, frame in enumerate(frames):
        model.load_state_dict(frame.state)
        model.zero_grad()
        (loss := compute_loss()).backward()
        gradients = [np.append(layer.weight.grad, layer.bias.grad) for layer in model.layers]
        assert_allclose(frame.losses[step], loss.item())
        assert f"= {loss.item():.4g}" in frame.title
        assert_allclose(frame.bars, [np.sqrt(np.mean(gradient**2)) for gradient in gradients])


@pytest.mark.parametrize("batch_size", [*mark_slow(None), 2])
@pytest.mark.parametrize("penalty, use_sgd", [(0, False), (0, True), (0.5, True)])
def test_movie_under_fit_shows_the_loss_of_each_frame(batch_size, penalty, use_sgd, capture_frames):
    model = mg.MLP(1, [2, 1], seed=0)
    loss = create_loss(model, penalty) if penalty else None
    optimizer = mg.SGD(model.parameters(), 0.05) if use_sgd else None
    movie = mg.Movie(model, X, Y)
    mg.fit(
        model, X, Y, loss=loss, optimizer=optimizer, epochs=2, batch_size=batch_size, callback=movie
    )
    frames = capture_frames(movie)
    assert_frames_match_weights(frames, model, lambda: (loss or mg.mse)(model(X), Y))


@pytest.mark.parametrize("penalty", [*mark_slow(0), 0.5])
@pytest.mark.parametrize("style", ["value", "float", "every third update", "unrolled"])
def test_movie_add_pairs_a_loss_with_its_weights(style, penalty, capture_frames):
    model = mg.MLP(1, [2, 1], seed=0)
    loss_function, optimizer = create_loss(model, penalty), mg.SGD(model.parameters(), 0.05)
    forward = model.unrolled if style == "unrolled" else model
    movie = mg.Movie(model, X, Y)
    for _ in range(2):
        for _ in range(3 if style == "every third update" else 1):
            optimizer.zero_grad()
            (loss := loss_function(forward(X[:, None]), Y)).backward()
            optimizer.step()
        movie.add(loss.item() if style == "float" else loss)
    frames = capture_frames(movie)
    if penalty:  # the loop computed nothing at the final weights
        last_frame = frames.pop()
        assert (last_frame.title, last_frame.bars) == ("step 2", [])
    assert_frames_match_weights(frames, model, lambda: loss_function(model(X), Y))


def test_movie_add_pairs_a_recomputed_loss_with_the_current_weights(capture_frames):
    movie = mg.Movie(model := mg.MLP(1, [2, 1], seed=0), X, Y)
    model.layers[1].bias = [3.0]
    movie.add(loss := mg.mae(model(X), Y))
    assert capture_frames(movie)[1].losses == {1: loss.item()}


def test_movie_reads_numeric_categories_as_class_labels(capture_frames):
    inputs, indices = np.eye(3, 2), np.arange(3)
    model, labels = mg.MLP(2, [2, 3], seed=0), pd.Series(indices + 1, dtype="category")
    mg.fit(model, inputs, labels, epochs=1, callback=(movie := mg.Movie(model, inputs, labels)))
    frames = capture_frames(movie)
    assert_frames_match_weights(frames, model, lambda: mg.cross_entropy(model(inputs), indices))


@pytest.mark.slow
def test_movie_of_a_diverging_run_shows_the_true_curve_and_path(capture_frames):
    line = mg.Neuron(1, "linear", seed=0)
    movie, losses, path = mg.Movie(line, X, Y), [], []
    for _ in range(8):
        path.append([line.w[0].data, line.b.data])
        line.zero_grad()
        (loss := mg.mse(line(X), Y)).backward()
        mg.SGD(line.parameters(), 1e9).step()
        losses.append(loss.item())
        movie.add(loss)
    first_frame, *_, last_frame = capture_frames(movie)
    assert_allclose(last_frame.reported[:, 1], [*losses[:6], np.nan, np.nan])
    assert_allclose(last_frame.path[:3], [*path[:2], [np.nan, np.nan]])
    assert f"the loss leaves the view at step 6 ({losses[6]:.3g})" in last_frame.notes
    assert "the path leaves the view at step 1" in last_frame.notes
    assert not any("leaves" in note for note in first_frame.notes)


def test_movie_loss_argument_overrides_loss_of_fit(capture_frames):
    movie = mg.Movie(model := mg.MLP(1, [2, 1], seed=0), X, Y, loss=mg.mae)
    mg.fit(model, X, Y, epochs=1, callback=movie)
    assert_frames_match_weights(capture_frames(movie), model, lambda: mg.mae(model(X), Y))
