"""Microbenchmarks of individual API calls, each at a base size and at ten times that size."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import microgrift as mg

from .report import format_duration, format_markdown_table
from .timing import measure_seconds_per_call

NODES_PER_SAMPLE = 650  # the approximate size of the unrolled graph of a 2-16-16-1 MLP

rng = np.random.default_rng(0)


class Case(NamedTuple):
    """A microbenchmark. `prepare(size)` does the untimed setup and returns the function to time."""

    name: str
    unit: str
    size: int  # 0 if the call has no size
    prepare: Callable


def prepare_dict_gradient(array_count):
    weights = {i: np.ones(i % 3 + 1) for i in range(array_count)}
    return lambda: mg.grad(lambda params: sum(w.sum() for w in params.values()))(weights)


def prepare_default_fit(row_count):
    X = rng.normal(size=(row_count, 10))
    labels = np.where(X[:, 0] * X[:, 1] > 0, "yes", "no")
    return lambda: mg.fit(mg.MLP(10, [16, 1], seed=0), X, labels, progress=False)


def make_python_runner(*arguments):
    return lambda: subprocess.check_output([sys.executable, *arguments])


def prepare_fit_in_subprocess(row_count):
    """Use a new process, because earlier benchmarks make this one's allocator retain memory."""
    script = f"""import microgrift as mg, numpy as np
X, model = np.random.default_rng(0).normal(size=({row_count}, 2)), mg.MLP(2, [32, 32, 1], seed=0)
mg.fit(model, X, X.prod(1), optimizer=mg.SGD(model.parameters(), 0.01), epochs=2000)"""
    return make_python_runner("-c", script)


def prepare_predict(row_count):
    model, X = mg.MLP(2, [16, 16, 1]), rng.normal(size=(row_count, 2))
    return lambda: model.predict(X[0] if row_count == 1 else X)


def prepare_neuron(input_count):
    neuron, x = mg.Neuron(input_count), rng.normal(size=input_count)
    return lambda: neuron(x).backward()


def prepare_scalar_parameters(weight_count):
    return mg.Layer(99, weight_count // 100).scalar_parameters


def prepare_unrolled(weight_count):
    model = mg.MLP(9, [weight_count // 11, 1])
    return lambda: model.unrolled(np.ones(9)).backward()


def prepare_indexing(element_count):
    x = mg.Value(np.ones(element_count))
    return lambda: sum(x[i] for i in range(element_count)).backward()


def compute_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def prepare_hessian(variable_count):
    return lambda: mg.hessian(compute_rosenbrock)(np.zeros(variable_count))


def prepare_gradcheck(variable_count):
    return lambda: mg.gradcheck(compute_rosenbrock, np.zeros(variable_count))


def make_scalar_loss_function(node_count):
    """Return a function that builds a scalar graph of about `node_count` nodes."""
    model = mg.MLP(2, [16, 16, 1], seed=0)
    X = rng.normal(size=(node_count // NODES_PER_SAMPLE, 2))
    # The first call of `unrolled` caches each layer's neurons. If that modification of the model
    # happened during tracing, the program would run eagerly and skip code generation.
    model.unrolled(X[0])
    return lambda: sum((model.unrolled(x) - 1) ** 2 for x in X)


def prepare_compile(node_count):
    return lambda: mg.compile(make_scalar_loss_function(node_count))()


def create_graph_case(name, process_graph):
    """Return a case that times `process_graph(root)` after the backward pass from `root`."""

    def prepare(node_count):
        root = make_scalar_loss_function(node_count)()
        root.backward()
        return lambda: process_graph(root)

    return Case(name, "nodes", 10 * NODES_PER_SAMPLE, prepare)


def call_why_and_check(root):
    explanation = mg.explain(root)
    explanation.why(explanation.steps[-1].input)
    explanation.check({explanation.steps[-1].input_name: 0})


def prepare_formula(term_count):
    return lambda: mg.formula("+".join(["2x"] * term_count), x=1)


def prepare_movie(epoch_count):
    model, X = mg.MLP(2, [8, 8, 1], seed=0), rng.normal(size=(100, 2))

    def train_and_render():
        y = X.prod(1) > 0
        movie = mg.Movie(model, X, y)
        mg.fit(model, X, y, epochs=epoch_count, callback=movie, progress=False)
        movie.render("gif", progress=False)

    return train_and_render


def create_checkpoint_case(name, use_checkpoint):
    """Return a case that times `use_checkpoint(model, path)` on an existing checkpoint."""

    def prepare(weight_count):
        model, directory = mg.Layer(1000, weight_count // 1000), tempfile.TemporaryDirectory()
        mg.save(model, Path(directory.name) / "model.npz")
        # The closure references `directory`, which is deleted when it is garbage collected.
        return lambda: use_checkpoint(model, Path(directory.name) / "model.npz")

    return Case(name, "weights", 100_000, prepare)


def prepare_explain_command(_size):
    return make_python_runner("-m", "microgrift", "explain", "x^2", "x=3")


CASES = [
    Case("`grad` over a dict", "arrays", 100, prepare_dict_gradient),
    Case("`fit` with defaults, on string labels", "rows", 1000, prepare_default_fit),
    Case(
        "a new process that fits 2-32-32-1 for 2,000 steps", "rows", 500, prepare_fit_in_subprocess
    ),
    Case("`predict`, 2-16-16-1", "sample", 1, prepare_predict),
    Case("`predict`, 2-16-16-1", "rows", 100_000, prepare_predict),
    Case("a `Neuron` on one sample, with backward", "inputs", 1000, prepare_neuron),
    Case("`scalar_parameters`", "weights", 10_000, prepare_scalar_parameters),
    Case("`unrolled`, with backward", "weights", 1000, prepare_unrolled),
    Case("indexing each element, with backward", "elements", 1000, prepare_indexing),
    Case("`hessian`", "variables", 20, prepare_hessian),
    Case("`gradcheck`", "variables", 20, prepare_gradcheck),
    Case("`compile`", "nodes", 10 * NODES_PER_SAMPLE, prepare_compile),
    create_graph_case("`draw`, to SVG", lambda root: mg.draw(root).svg()),
    create_graph_case("`explain`, to text", lambda root: str(mg.explain(root))),
    create_graph_case("`explain`, to HTML", lambda root: mg.explain(root)._repr_html_()),
    create_graph_case(
        '`explain`, with `detail="names"`', lambda root: str(mg.explain(root, detail="names"))
    ),
    create_graph_case("`why` and `check`", call_why_and_check),
    Case("`formula`", "terms", 16, prepare_formula),
    Case("a `Movie`, including training", "epochs", 1000, prepare_movie),
    create_checkpoint_case("`save`", mg.save),
    create_checkpoint_case("`load`", lambda _, path: mg.load(path)),
    Case("`microgrift explain`", "", 0, prepare_explain_command),
]


def measure_minimum_seconds(function):
    """Return the minimum time per call over 5 rounds of about 30 ms, or 2 if a call exceeds 1 s."""
    first_call_seconds = measure_seconds_per_call(function, 1)
    repeat_count = max(1, round(0.03 / first_call_seconds))
    round_count = 2 if first_call_seconds > 1 else 5
    return min(measure_seconds_per_call(function, repeat_count) for _ in range(round_count))


def measure_case(case):
    """Return the table row of `case`."""

    def measure_at(size):
        return format_duration(measure_minimum_seconds(case.prepare(size)))

    if not case.size:
        return [case.name, "", measure_at(0), ""]
    size_label = f"{case.size:,} {case.unit}"
    return [case.name, size_label, measure_at(case.size), measure_at(10 * case.size)]


def build_table():
    header = ["call", "size", "time", "time at ten times the size"]
    return format_markdown_table(header, map(measure_case, CASES))
