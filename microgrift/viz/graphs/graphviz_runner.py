"""Running Graphviz in a child process that has a timeout and cannot outlive this process."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LAYOUT_TIMEOUT_SECONDS = 60

_EXIT_NO_PYGRAPHVIZ, _EXIT_TIMEOUT = 3, 124
_PNG_OPTIONS = ["-Gdpi=144", "-Gsize=60,60"]  # sharp on a slide, and at most 8,640 pixels a side
# The network simplex that positions the nodes runs for minutes on a graph with many long edges.
# This caps its iterations at a multiple of the node count, which ordinary graphs do not reach.
_LAYOUT_OPTIONS = ["-Gnslimit=5"]

# Takes the same arguments as `dot`: -Tformat -opath [-Gname=value ...] source_path
_PYGRAPHVIZ_SCRIPT = f"""
import sys
try:
    import pygraphviz
except ImportError:
    sys.exit({_EXIT_NO_PYGRAPHVIZ})
file_format, output_path, *attributes = (option[2:] for option in sys.argv[1:-1])
with open(sys.argv[-1], "rb") as file:
    graph = pygraphviz.AGraph(string=file.read().decode())
graph.graph_attr.update(attribute.split("=") for attribute in attributes)
with open(output_path, "wb") as file:
    file.write(graph.draw(format=file_format, prog="dot"))
"""

# Runs a command until it exits, the timeout expires, or stdin reaches end of file. The operating
# system closes the parent's end of that pipe however the parent dies. The supervisor is a
# separate process because Graphviz holds the GIL throughout a layout.
_SUPERVISOR_SCRIPT = f"""
import os, subprocess, sys, threading
timeout, *command = sys.argv[1:]
finished = threading.Event()
def signal_after(function, *arguments):
    function(*arguments)
    finished.set()
worker = subprocess.Popen(command, stdin=subprocess.DEVNULL)
try:
    for call in [(worker.wait,), (os.read, 0, 1)]:
        threading.Thread(target=signal_after, args=call, daemon=True).start()
    timed_out = not finished.wait(float(timeout))
finally:
    worker.kill()
    worker.wait()
sys.exit({_EXIT_TIMEOUT} if timed_out else worker.returncode)
"""


def run_graphviz(source: str, file_format: str) -> bytes:
    """Lay out and render a graph. No other function in the package starts Graphviz.

    Parameters
    ----------
    source
        The graph in the DOT language.
    file_format
        A Graphviz output format, such as "svg".

    Returns
    -------
    bytes
        The content of the rendered file.

    Raises
    ------
    TimeoutError
        If Graphviz runs for longer than `LAYOUT_TIMEOUT_SECONDS`.
    RuntimeError
        If Graphviz is not installed, or fails.
    """
    # The result is passed in a file, because the child may print warnings to stdout.
    with tempfile.TemporaryDirectory() as directory:
        source_path, output_path = Path(directory, "source"), Path(directory, "output")
        source_path.write_bytes(source.encode())
        options = _LAYOUT_OPTIONS + (_PNG_OPTIONS if file_format == "png" else [])
        arguments = [f"-T{file_format}", f"-o{output_path}", *options, str(source_path)]
        exit_code, stderr = _run_supervised(
            [sys.executable, "-P", "-c", _PYGRAPHVIZ_SCRIPT, *arguments]
        )
        if exit_code == _EXIT_NO_PYGRAPHVIZ:
            if (dot_path := shutil.which("dot")) is None:
                raise RuntimeError(
                    "rendering requires Graphviz, but pygraphviz cannot be imported and there is "
                    "no `dot` on PATH; install it with `apt install graphviz`, `brew install "
                    "graphviz` or from graphviz.org, or save the figure as .dot"
                )
            exit_code, stderr = _run_supervised([dot_path, *arguments])
        if exit_code == _EXIT_TIMEOUT:
            raise TimeoutError(
                f"the Graphviz layout exceeded the timeout of {LAYOUT_TIMEOUT_SECONDS} seconds; "
                'pass a lower limit= or detail="names", or save the figure as .dot and run '
                "`dot` on that file"
            )
        if exit_code:
            raise RuntimeError(f"Graphviz failed with exit code {exit_code}: {stderr}")
        return output_path.read_bytes()


def _run_supervised(command: list[str]) -> tuple[int, str]:
    """Run `command` under the supervisor, and return its exit code and stderr."""
    supervisor_command = [sys.executable, "-I", "-S", "-c", _SUPERVISOR_SCRIPT]
    # Leaving this block, as on KeyboardInterrupt, closes stdin and so stops the command.
    with subprocess.Popen(
        [*supervisor_command, str(LAYOUT_TIMEOUT_SECONDS), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    ) as supervisor:
        assert supervisor.stderr is not None
        stderr = supervisor.stderr.read().decode(errors="replace")
        return supervisor.wait(), stderr
