"""The LLVM backend beside `jax.jit`, the NumPy backend and scikit-learn, and its compile time."""

import statistics
import time
from functools import partial

import numpy as np

from . import end_to_end, example_models, mlp_steps, report
from .comparisons import SMALL_WORKLOADS
from .mlp_steps import Workload
from .timing import Comparison, Result, measure_seconds_per_call

TUNED_WORKLOADS = [
    *SMALL_WORKLOADS,
    Workload((3, 5, 2), 6, "tanh", uses_mse=True),
    Workload((3, 20, 12, 2), 80, "tanh", uses_mse=True),
    Workload((50, 72, 8), 48, "tanh", uses_mse=True),
    Workload((20, 48, 24, 5), 200, "tanh", uses_mse=True),
]
UNTUNED_WORKLOADS = [
    Workload((7, 33, 19, 3), 37, "tanh"),
    Workload((13, 29, 4), 1, "relu"),
    Workload((30, 50, 21, 6), 90, "relu", np.float32),
]
LARGE_WORKLOAD = Workload((784, 256, 10), 128, "relu", np.float32)
ROUND_COUNT = 7
COMPILE_TARGET_SECONDS = 0.5


def get_tolerance(workload):
    return 1e-4 if workload.dtype is np.float32 else 1e-9


def create_jax_comparison(workload, has_targets):
    synchronous_target = 2 if workload.batch_size <= 100 else 1.5
    return Comparison(
        str(workload),
        {
            "microgrift": partial(mlp_steps.make_whole_step, workload, "llvm"),
            "jax.jit, synchronous": partial(mlp_steps.make_jax_jit_step, workload, True),
            "jax.jit": partial(mlp_steps.make_jax_jit_step, workload),
        },
        [
            ("microgrift", ["jax.jit, synchronous"], synchronous_target if has_targets else None),
            ("microgrift", ["jax.jit"], 1.2 if has_targets else None),
        ],
        tolerance=get_tolerance(workload),
        round_count=ROUND_COUNT,
    )


def create_backend_comparison(name, make_step, target_speedup, tolerance=1e-9):
    return Comparison(
        name,
        {"microgrift": partial(make_step, "llvm"), "NumPy backend": partial(make_step, "numpy")},
        [("microgrift", ["NumPy backend"], target_speedup)],
        tolerance=tolerance,
        round_count=ROUND_COUNT,
    )


class EpochComparison:
    """An epoch of `fit` beside scikit-learn's, without the setup and first epoch of either."""

    name = "an epoch of fit with Adam on the digits, batch 32"

    def run(self):
        """Verify and time both libraries in interleaved rounds, and return one `Result`."""
        rounds = [(self._measure_microgrift(), self._measure_sklearn()) for _ in range(5)]
        microgrift_seconds, peer_seconds = map(statistics.median, zip(*rounds))
        # The libraries shuffle the rows differently.
        np.testing.assert_allclose(self.final_loss, end_to_end.fit_with_sklearn(), 0.05)
        return [Result(self.name, microgrift_seconds, "scikit-learn", peer_seconds, 5)]

    def _measure_microgrift(self):
        end_times = []
        self.final_loss = end_to_end.fit_with_microgrift(
            backend="llvm", callback=lambda history: end_times.append(time.perf_counter())
        )
        return np.diff(end_times).mean()

    def _measure_sklearn(self):
        first_epoch_seconds = measure_seconds_per_call(partial(end_to_end.fit_with_sklearn, 1), 1)
        total_seconds = measure_seconds_per_call(end_to_end.fit_with_sklearn, 1)
        return (total_seconds - first_epoch_seconds) / (end_to_end.EPOCH_COUNT - 1)


def generate_step_comparisons():
    """Yield the comparisons of compiled code, in the order of the table."""
    yield from (create_jax_comparison(workload, True) for workload in TUNED_WORKLOADS)
    yield from (create_jax_comparison(workload, False) for workload in UNTUNED_WORKLOADS)
    yield create_backend_comparison("the recurrent example", example_models.make_recurrent_step, 4)
    yield create_backend_comparison(
        "the differential-equation example", example_models.make_oscillator_step, 4
    )
    yield EpochComparison()
    yield create_backend_comparison(
        str(LARGE_WORKLOAD),
        partial(mlp_steps.make_whole_step, LARGE_WORKLOAD),
        target_speedup=1,
        tolerance=get_tolerance(LARGE_WORKLOAD),
    )


def create_compile_comparison(workload):
    """Compare the first call of a new step function, which traces, compiles and runs it."""

    def make_first_call(make_step):
        return lambda: make_step()()

    factories = {
        "microgrift": partial(mlp_steps.make_whole_step, workload, "llvm"),
        "jax.jit": partial(mlp_steps.make_jax_jit_step, workload, synchronous=True),
    }
    return Comparison(
        f"compiling {workload}",
        {name: partial(make_first_call, make_step) for name, make_step in factories.items()},
        [("microgrift", ["jax.jit"], None)],
        round_count=3,
        verified_step_count=1,
    )


def format_compile_table(results):
    rows = [
        [
            result.workload,
            report.format_duration(result.microgrift_seconds),
            report.format_duration(result.peer_seconds),
            report.format_duration(COMPILE_TARGET_SECONDS)
            + (", **missed**" if result.microgrift_seconds > COMPILE_TARGET_SECONDS else ""),
        ]
        for result in results
    ]
    return report.format_markdown_table(
        ["workload", "microgrift time", "jax.jit time", "target"], rows
    )


def build_tables(name_filter):
    """Run the comparisons whose name contains `name_filter`, and return their Markdown tables."""
    compile_workloads = SMALL_WORKLOADS[0], SMALL_WORKLOADS[1], SMALL_WORKLOADS[-1]
    tables = []
    for comparisons, format_table in [
        (generate_step_comparisons(), report.format_peer_table),
        (map(create_compile_comparison, compile_workloads), format_compile_table),
    ]:
        selected = (comparison for comparison in comparisons if name_filter in comparison.name)
        if results := [result for comparison in selected for result in comparison.run()]:
            tables.append(format_table(results))
    if not tables:
        raise SystemExit(f"no comparison has {name_filter!r} in its name; see docs/performance.md")
    return "\n\n".join(tables)
