"""`microgrift demo`: train a linear regression and an XOR network, and draw both."""

import io
import itertools
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..explanation import explain
from ..nn import MLP, SGD, Neuron, mse
from ..train import fit
from ..viz import Movie, draw, draw_network, plot_boundary, plot_fit, plot_history

OutputFiles: TypeAlias = Iterator[tuple[str, bytes]]  # the name and content of each file


def run_demo(output_directory: Path) -> None:
    """Train both models, print their results, and write the figures to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    files = itertools.chain(_run_regression_demo(), _run_xor_demo())
    paths = [_write_new_file(output_directory / name, content) for name, content in files]
    print(f"\nWrote these files to {output_directory.resolve()}:")
    for path in paths:
        print(f"  {path.name}")
    if not find_spec("matplotlib"):
        print('For plots too, run pip install ".[plot]" in your clone, or pip install matplotlib.')


def _run_regression_demo() -> OutputFiles:
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 40)
    y = 3 * x + 2 + rng.normal(0, 0.8, 40)
    neuron = Neuron(1, "linear", seed=0)
    fit(neuron, x, y, optimizer=SGD(neuron.parameters(), lr=0.1), epochs=200, progress=False)
    slope, intercept = np.polyfit(x, y, 1)
    print("One linear neuron, on 40 noisy points")
    print(f"  gradient descent  w = {neuron.w[0].data:.6f}  b = {neuron.b.data:.6f}")
    print(f"  least squares     w = {slope:.6f}  b = {intercept:.6f}")

    prediction = neuron(x[0])
    loss = (prediction - y[0]) ** 2
    prediction.label, loss.label = "prediction", "loss"
    loss.backward()
    yield "regression-graph.svg", draw(loss).render("svg")
    yield from _render_plot("regression-fit.svg", plot_fit, neuron, x, y)


def _run_xor_demo() -> OutputFiles:
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = MLP(2, [4, 1], seed=0)
    optimizer = SGD(model.parameters(), lr=0.1)
    # The graphs show the untrained network, because the gradients are nearly 0 after training.
    batch_loss = mse(model(X), y)
    sample_loss = (model.unrolled(X[2]) - y[2]) ** 2
    batch_loss.label = sample_loss.label = "loss"
    batch_loss.backward()
    yield "xor-graph.svg", draw(batch_loss).render("svg")
    yield "xor-backprop.html", explain(sample_loss).render("html")

    movie = Movie(model, X, y)
    history = fit(model, X, y, optimizer=optimizer, epochs=1000, progress=False, callback=movie)
    print(f"\nXOR, with {model}\n  a  b  target  output")
    for (a, b), target, output in zip(X, y, model.predict(X)):
        print(f"  {a}  {b}  {target:6}  {output:z6.3f}")
    yield "xor-network.svg", draw_network(model, X[2]).render("svg")
    yield from _render_plot("xor-loss.svg", plot_history, history)
    yield from _render_plot("xor-boundary.svg", plot_boundary, model, X, y)
    if find_spec("matplotlib"):
        yield "xor-learning.gif", movie.render("gif")
        yield "xor-learning.html", movie.render("html")


def _render_plot(file_name: str, plot: Callable[..., object], *arguments: object) -> OutputFiles:
    """Yield a plot as an SVG file, or nothing if matplotlib is not installed."""
    if find_spec("matplotlib"):
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        buffer = io.BytesIO()
        plot(*arguments, ax=figure.subplots())
        with rc_context({"svg.hashsalt": "microgrift"}):  # makes the output deterministic
            figure.savefig(buffer, format="svg", metadata={"Date": None})
        yield file_name, buffer.getvalue()


def _write_new_file(preferred_path: Path, content: bytes) -> Path:
    """Write `content` and return its path, which is numbered if a different file has that name."""
    path = preferred_path
    for suffix in itertools.count(2):
        try:
            with open(path, "xb") as file:
                file.write(content)
            break
        except FileExistsError:
            if path.is_file() and path.read_bytes() == content:
                break
        path = preferred_path.with_stem(f"{preferred_path.stem}-{suffix}")
    return path
