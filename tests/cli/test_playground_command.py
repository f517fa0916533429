"""The arguments, output and exit status of `microgrift playground`."""

import os
import queue
import re
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest

from microgrift.cli import main
from microgrift.cli.server import PlaygroundServer
from tests.helpers.playground_server import start_server


@pytest.fixture
def servers(monkeypatch):
    """The servers that the command starts. Each receives Ctrl-C immediately."""
    servers = []

    def interrupt_server(server):
        servers.append(server)
        raise KeyboardInterrupt

    monkeypatch.setattr(PlaygroundServer, "serve_forever", interrupt_server)
    return servers


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ([], (None, {}, 8642, True)),
        (["-x^2", "x=-1/2", "--no-browser"], ("-x^2", {"x": -0.5}, 8642, False)),
        (["a*b", "a=1", "--port", "0", "b=2"], ("a*b", {"a": 1, "b": 2}, 0, True)),
        (["--port", "0", "a*b", "a=1"], ("a*b", {"a": 1}, 0, True)),
    ],
)
def test_playground_parses_arguments(arguments, expected, monkeypatch):
    calls = []
    monkeypatch.setattr("microgrift.cli.command.run_playground", lambda *call: calls.append(call))
    assert main(["playground", *arguments]) == 0
    assert calls == [expected]


def test_playground_prints_url_and_opens_it_in_browser(servers, monkeypatch, capsys):
    opened_urls = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened_urls.put)
    assert main(["playground", "a*b", "a=2", "b=3", "--port", "0"]) == 0
    (server,) = servers
    assert server.session.values == {"a": 2, "b": 3}
    assert opened_urls.get(timeout=60) == server.url
    assert server.url in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["x +"], "cannot parse"),
        (["x", "x=one"], "NAME=NUMBER"),
        (["x", "z=2"], "z has a value"),
        (["x", "--port", "70000"], "port=70000"),
    ],
)
def test_playground_prints_one_line_for_invalid_input(arguments, message, servers, capsys):
    assert main(["playground", "--no-browser", "--port", "0", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_playground_reports_port_in_use(capsys):
    with start_server("x") as server:
        port = server.server_address[1]
        assert main(["playground", "x", "--no-browser", f"--port={port}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"port={port}: it is in use" in line and "--port" in line


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_playground_exits_on_ctrl_c_with_open_connection_and_restarts_on_same_port():
    port = 0
    for _ in range(2):
        with subprocess.Popen(
            [sys.executable, "-m", "microgrift", "playground", "--no-browser", f"--port={port}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A background job ignores SIGINT, and the child process would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("GET", "/")
                    assert b"playgroundTransport" in connection.getresponse().read()
                    process.send_signal(signal.SIGINT)
                    _, error_output = process.communicate(timeout=60)
            finally:
                process.kill()
        assert (process.returncode, error_output) == (0, "")
