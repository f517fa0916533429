"""The playground's HTTP server: its replies, its guards and its connections."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from microgrift.cli.server import MAX_REQUEST_BYTES
from tests.helpers.playground_server import start_server


@pytest.fixture(scope="module")
def server():
    with start_server("a * b", a=2, b=3) as server:
        yield server


def open_connection(server):
    return closing(HTTPConnection(*server.server_address, timeout=60))


def send_request(server, method="GET", path="/", body=None, headers=None):
    """Return the status and the text of the response to one request on a new connection."""
    with open_connection(server) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


def request_reply(server, **state):
    status, text = send_request(server, "POST", body=json.dumps(state))
    assert status == 200
    return json.loads(text)


def test_server_listens_on_loopback_address_only(server):
    host, port = server.socket.getsockname()
    assert (host, server.url) == ("127.0.0.1", f"http://127.0.0.1:{port}/")


@pytest.mark.parametrize(
    "host", ["127.0.0.1:{port}", "localhost:{port}", "localhost:9", "localhost"]
)
def test_server_serves_page_to_local_host_with_same_origin(server, host):
    host = host.format(port=server.server_address[1])
    status, text = send_request(server, headers={"Host": host, "Origin": f"http://{host}"})
    assert status == 200 and "playgroundTransport" in text


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "name, value",
    [
        ("Host", "other.invalid"),
        ("Host", "localhost.other.invalid"),
        ("Host", ""),
        ("Origin", "http://other.invalid"),
        ("Origin", "http://127.0.0.1:9"),
        ("Origin", "null"),
    ],
)
def test_server_refuses_other_host_or_origin(server, method, name, value):
    status, text = send_request(server, method, headers={name: value})
    assert status == 403 and text.startswith(f"{name}={value!r}")


def test_server_serves_no_file_from_working_directory(server, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("content")
    monkeypatch.chdir(tmp_path)
    assert send_request(server, path="/notes.txt") == (404, f"the only page is {server.url}")


@pytest.mark.parametrize(
    "length, expected", [(str(MAX_REQUEST_BYTES + 1), 413), ("-1", 411), ("many", 411)]
)
def test_server_refuses_content_length_before_reading_body(server, length, expected):
    actual, _ = send_request(server, "POST", headers={"Content-Length": length})
    assert actual == expected


def test_server_accepts_request_at_size_limit(server):
    actual, _ = send_request(server, "POST", body="{}".ljust(MAX_REQUEST_BYTES))
    assert actual == 200


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 50_000], ids=len)
def test_server_refuses_body_that_is_not_json(server, body):
    status, text = send_request(server, "POST", body=body)
    assert status == 400 and "not JSON" in text


def test_server_does_not_execute_formula(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert request_reply(server, formula="open('output', 'w')", values={})["error"]
    assert list(tmp_path.iterdir()) == []


def test_server_reuses_connection_and_disables_nagle_algorithm(server, monkeypatch):
    accepted_sockets, accept_connection = [], server.get_request

    def record_connection():
        connection, address = accept_connection()
        accepted_sockets.append(connection)
        return connection, address

    monkeypatch.setattr(server, "get_request", record_connection)
    with open_connection(server) as connection:
        for _ in range(3):
            connection.request("GET", "/")
            connection.getresponse().read()
        (accepted_socket,) = accepted_sockets
        assert accepted_socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.slow
def test_server_replies_to_concurrent_requests_as_to_sequential_requests(server):
    states = [{"formula": text, "values": {"x": x}} for x in range(4) for text in ("x^2", "3x")]
    expected = [request_reply(server, **state) for state in states]
    with open_connection(server) as idle_connection, ThreadPoolExecutor(4) as executor:
        idle_connection.connect()
        actual = list(executor.map(lambda state: request_reply(server, **state), states[::-1]))
    assert actual[::-1] == expected and expected[0] != expected[2]
