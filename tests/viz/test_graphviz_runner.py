"""The Graphviz child process: how it is found, and when it is stopped."""

import os
import select
import signal
import subprocess
import sys

import pytest

import microgrift as mg
from microgrift import Value, draw
from microgrift.viz.graphs import graphviz_runner

requires_posix = pytest.mark.skipif(
    os.name != "posix", reason="uses a named pipe or a shell script"
)


@pytest.fixture(params=["pygraphviz", "dot"])
def worker_pipe(request, tmp_path, monkeypatch):
    """Mock Graphviz with a process that writes one byte to this pipe, and then hangs."""
    os.mkfifo(pipe_path := tmp_path / "pipe")
    script = f"import time\npipe = open({str(pipe_path)!r}, 'wb', 0)\npipe.write(b'x')\n"
    script += "time.sleep(120)"
    is_dot = request.param == "dot"
    (tmp_path / "pygraphviz.py").write_text("raise ImportError" if is_dot else script)
    (tmp_path / "dot").write_text(f"#!{sys.executable}\n{script}")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    descriptor = os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK)
    yield descriptor
    os.close(descriptor)


def read_byte(descriptor):
    """Return the next byte, or b"" once the writing process has exited."""
    assert select.select([descriptor], [], [], 30)[0]
    return os.read(descriptor, 1)


@pytest.mark.slow
@requires_posix
def test_layout_is_stopped_at_the_timeout(worker_pipe, monkeypatch):
    monkeypatch.setattr(graphviz_runner, "LAYOUT_TIMEOUT_SECONDS", 1)
    with pytest.raises(TimeoutError, match="timeout of 1 seconds"):
        mg.draw(mg.Value(1)).svg()
    os.read(worker_pipe, 1)
    assert os.read(worker_pipe, 1) == b""  # a live writer would cause BlockingIOError


@pytest.mark.slow
@requires_posix
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_layout_does_not_outlive_its_parent(signal_name, worker_pipe):
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += "import microgrift as mg; mg.draw(mg.Value(1)).svg()"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as parent:
        assert read_byte(worker_pipe) == b"x"
        parent.send_signal(getattr(signal, signal_name))
        assert read_byte(worker_pipe) == b""


@requires_posix
def test_render_falls_back_to_dot_or_reports_missing_graphviz(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="install graphviz"):
        draw(Value(1)).save(tmp_path / "graph.svg")
    (tmp_path / "dot").write_text("#!/bin/sh\necho $1 > ${2#-o}")
    (tmp_path / "dot").chmod(0o755)
    draw(Value(1)).save(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text() == "-Tsvg\n"


@pytest.mark.slow
def test_render_inherits_sys_path_and_ignores_child_stdout(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hello')")
    code = f"""import sys; sys.path[:0] = {[str(tmp_path), *sys.path]}
import microgrift as mg; mg.draw(mg.Value(1)).save({str(tmp_path / "graph.png")!r})"""
    interpreter = getattr(sys, "_base_executable", sys.executable)  # outside any venv
    subprocess.run([interpreter, "-c", code], check=True)
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
