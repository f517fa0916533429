"""Formatting benchmark results, and writing them into docs/performance.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import threadpoolctl
from matplotlib.figure import Figure

from microgrift.viz.colors import NEGATIVE_COLOR, POSITIVE_COLOR, TEXT_COLOR

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def write_section(section, text):
    """Replace the text between the markers `<!-- section -->` and `<!-- end -->`."""
    path = DOCS_DIRECTORY / "performance.md"
    pattern = f"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)"
    page = re.sub(pattern, lambda _: text + "\n", path.read_text("utf-8"), count=1, flags=re.S)
    path.write_text(page, "utf-8")


def format_duration(seconds):
    for unit, unit_seconds in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= unit_seconds * 0.9995 or unit == "µs":  # 0.9995 rounds to 1 at three digits
            return f"{seconds / unit_seconds:.3g} {unit}"


def format_markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows] if header else rows
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_target(result):
    if not result.target_speedup:
        return ""
    suffix = ", **missed**" if result.speedup < result.target_speedup else ""
    return f"{result.target_speedup:g}×{suffix}"


def format_peer_table(results, include_header=True):
    header = ["workload", "microgrift time", "peer", "peer time", "speedup", "target"]
    rows = [
        [
            result.workload,
            format_duration(result.microgrift_seconds),
            result.peer,
            format_duration(result.peer_seconds),
            f"{result.speedup:.3g}×",
            format_target(result),
        ]
        for result in results
    ]
    return format_markdown_table(header if include_header else None, rows)


def describe_machine():
    """Return a Markdown list of the CPU, the BLAS library and the package versions."""
    import torch

    blas = next(pool for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"])
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    packages = ("numpy", "torch", "jax", "autograd", "mygrad", "micrograd", "scikit-learn")
    return (
        f"- {match[1] if match else platform.machine()}, {os.cpu_count()} cores; "
        f"Python {platform.python_version()}\n"
        f"- BLAS: {blas['internal_api']} {blas['version']}, {blas.get('architecture')} kernel, "
        f"{blas['num_threads']} threads; PyTorch uses {torch.get_num_threads()} threads\n"
        f"- {', '.join(f'{name} {version(name)}' for name in packages)}"
    )


def save_chart(results):
    """Save a bar chart of the speedups that have a target."""
    results = [result for result in results if result.target_speedup]
    speedups = np.array([result.speedup for result in results])
    targets = np.array([result.target_speedup for result in results])
    positions = np.arange(len(results))
    colors = np.where(speedups >= targets, NEGATIVE_COLOR, POSITIVE_COLOR)  # blue or orange

    figure = Figure(figsize=(11, 0.36 * len(results) + 1), layout="constrained")
    ax = figure.subplots()
    ax.barh(positions, speedups - 1, left=1, color=colors, height=0.6)
    ax.scatter(targets, positions, marker="|", s=220, color=TEXT_COLOR, label="target")
    for position, result in zip(positions, results):
        label_x = max(result.speedup, result.target_speedup, 1) * 1.08
        ax.text(label_x, position, f"{result.speedup:.3g}× {result.peer}", va="center")
    ax.axvline(1, color=TEXT_COLOR, linewidth=1)
    ax.set_yticks(positions, [result.workload for result in results])
    ax.set(xscale="log", xlim=(0.3, 5 * speedups.max()), ylim=(len(positions) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set_xlabel("speedup of microgrift over the peer (orange where the target is missed)")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right")
    figure.savefig(DOCS_DIRECTORY / "pictures" / "performance.png", dpi=110)
