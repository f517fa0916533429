"""Timing several implementations of one workload in interleaved rounds."""

import gc
import statistics
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SECONDS_PER_ROUND = 0.06  # the approximate time that each implementation runs in one round


def measure_seconds_per_call(step, repeat_count):
    """Call `step` `repeat_count` times, and return the mean wall-clock time of a call."""
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        loss = step()
    if hasattr(loss, "block_until_ready"):  # JAX dispatches asynchronously
        loss.block_until_ready()
    return (time.perf_counter() - start_time) / repeat_count


class Result(NamedTuple):
    """The times of microgrift and one peer on a workload, and the target for their ratio."""

    workload: str
    microgrift_seconds: float
    peer: str
    peer_seconds: float
    target_speedup: float | None

    @property
    def speedup(self):
        return self.peer_seconds / self.microgrift_seconds


@dataclass
class Comparison:
    """A workload, its implementations, and the speedups to report.

    Parameters
    ----------
    name
        The description of the workload.
    implementations
        Maps a name to a factory. The factory returns a function that runs one step and returns
        the loss.
    speedups
        Tuples of a microgrift implementation, a list of peers, and the target speedup or None.
        The speedup is computed against the fastest of those peers.
    tolerance
        The relative tolerance within which the implementations' losses must agree.
    round_count
        The number of times that each implementation is timed. The median is reported.
    verified_step_count
        The number of steps whose losses are compared before the timing starts.
    cooldown_seconds
        The delay before each timing, in which the previous implementation's threads become idle.
    collect_garbage
        Whether to collect garbage before each timing, so that it excludes the cost of collecting
        the previous implementation's objects.
    """

    name: str
    implementations: dict
    speedups: list
    tolerance: float = 1e-9
    round_count: int = 15
    verified_step_count: int = 3
    cooldown_seconds: float = 0.01
    collect_garbage: bool = False

    def run(self):
        """Verify and time the implementations, and return one `Result` for each speedup."""
        steps = {name: make_step() for name, make_step in self.implementations.items()}
        self._assert_equal_losses(steps)
        medians = self._measure_median_seconds(steps)
        results = []
        for variant, peers, target_speedup in self.speedups:
            peer = min(peers, key=medians.get)
            workload = self.name if variant == "microgrift" else f"{self.name}, {variant}"
            results.append(Result(workload, medians[variant], peer, medians[peer], target_speedup))
        gc.collect()
        return results

    def _assert_equal_losses(self, steps):
        """Compare the losses of consecutive steps, which also verifies gradients and updates."""
        losses = {
            name: [float(step()) for _ in range(self.verified_step_count)]
            for name, step in steps.items()
        }
        expected = next(iter(losses.values()))
        for name, actual in losses.items():
            np.testing.assert_allclose(actual, expected, self.tolerance, err_msg=name)

    def _measure_median_seconds(self, steps):
        repeat_counts = {
            name: max(1, round(SECONDS_PER_ROUND / measure_seconds_per_call(step, 1)))
            for name, step in steps.items()
        }
        timings = {name: [] for name in steps}
        for _ in range(self.round_count):
            for name, step in steps.items():
                if self.collect_garbage:
                    gc.collect()
                time.sleep(self.cooldown_seconds)
                timings[name].append(measure_seconds_per_call(step, repeat_counts[name]))
        return {name: statistics.median(seconds) for name, seconds in timings.items()}
