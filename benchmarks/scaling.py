"""How time and memory scale with the size of a graph and the length of a training run."""

import gc
import tracemalloc

import numpy as np

import microgrift as mg

from .report import format_duration, format_markdown_table
from .timing import measure_seconds_per_call


def differentiate_chain(node_count):
    y = x = mg.Value(1.0)
    for _ in range(node_count // 2):
        y = y * 0.5 + x
    y.backward()
    return y


def differentiate_stack(operand_count):
    total = mg.stack([mg.Value(1.0) for _ in range(operand_count)]).sum()
    total.backward()
    return total


def measure_graph(name, unit, differentiate, size):
    """Return a table row with the time and peak memory of `differentiate(size)`, per `unit`."""
    seconds = min(measure_seconds_per_call(lambda: differentiate(size), 1) for _ in range(3))
    tracemalloc.start()
    differentiate(size)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return [
        f"{name}, {size:,} {unit}s",
        f"{format_duration(seconds / size)} per {unit}",
        f"{peak_bytes / size:.0f} bytes per {unit}",
    ]


def measure_training_memory():
    """Yield table rows with the memory in use after 1,000 and 10,000 training steps."""
    model, X = mg.MLP(2, [16, 16, 1]), np.random.default_rng(0).normal(size=(100, 2))
    optimizer = mg.Adam(model.parameters())
    gc.disable()  # reference counting alone must free each graph
    tracemalloc.start()
    for step_count in range(1, 10_001):
        optimizer.zero_grad()
        mg.mse(model(X), X.prod(1)).backward()
        optimizer.step()
        if step_count in (1000, 10_000):
            yield [
                f"training, after {step_count:,} steps",
                "",
                f"{tracemalloc.get_traced_memory()[0]:,} bytes in use",
            ]
    tracemalloc.stop()
    gc.enable()


def build_table():
    rows = [
        measure_graph("a scalar graph", "node", differentiate_chain, size)
        for size in (100_000, 300_000, 1_000_000)
    ]
    rows += [
        measure_graph("`stack`", "operand", differentiate_stack, size) for size in (10_000, 100_000)
    ]
    rows += measure_training_memory()
    return format_markdown_table(["workload, with backward", "time", "peak memory"], rows)
