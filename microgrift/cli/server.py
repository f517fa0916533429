"""The local HTTP server that connects the playground's page to a `PlaygroundSession`."""

import errno
import json
import os
import re
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from ..explanation import PlaygroundSession, format_server_url, read_asset

MAX_REQUEST_BYTES = 256 * 1024
# Another name indicates DNS rebinding. Any port is valid, because `ssh -L` can change it.
_LOCAL_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


class PlaygroundServer(socketserver.ThreadingTCPServer):
    """A server on 127.0.0.1 that answers `GET /` with the page, and `POST /` with a reply.

    A request contains the whole state of its tab, so all tabs share one session. The base class is
    not `HTTPServer`, whose constructor makes a DNS query that can take seconds offline.

    Parameters
    ----------
    session
        Renders the page and computes the replies.
    port
        The TCP port, or 0 for any free port.

    Raises
    ------
    ValueError
        If `port` is out of range.
    OSError
        If `port` is in use or not permitted.
    """

    daemon_threads = True  # an open tab must not delay the exit
    # SO_REUSEADDR permits an immediate restart. On Windows, it would bind a port that is in use.
    allow_reuse_address = os.name == "posix"

    def __init__(self, session: PlaygroundSession, port: int) -> None:
        if not 0 <= port <= 65535:
            raise ValueError(f"port must be between 0 and 65535, got port={port}")
        self.page_html = session.render_html(read_asset("transport.js"))
        self.session = session
        self.session_lock = threading.Lock()
        try:
            super().__init__(("127.0.0.1", port), _RequestHandler)
        except OSError as error:
            cause = error.strerror
            if error.errno == errno.EADDRINUSE:
                cause = f"it is in use, possibly by a playground at {format_server_url(port)}"
            raise OSError(
                f"cannot listen on port={port}: {cause}; pass another --port, or 0 for a free port"
            ) from None
        self.url = format_server_url(self.server_address[1])


class _RequestHandler(BaseHTTPRequestHandler):
    """Answers the requests of one connection."""

    server: PlaygroundServer
    protocol_version = "HTTP/1.1"  # enables keep-alive
    disable_nagle_algorithm = True  # or the body waits 40 ms for the delayed ACK of the headers

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed or reloaded
            super().handle()

    def parse_request(self) -> bool:
        """Parse the headers. If the request is refused, send the error and return False."""
        if not super().parse_request():
            return False
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin")
        if not _LOCAL_HOST_PATTERN.fullmatch(host):
            self._refuse_request(
                HTTPStatus.FORBIDDEN, f"Host={host!r} is not 127.0.0.1 or localhost"
            )
        elif origin not in (None, f"http://{host}"):
            self._refuse_request(HTTPStatus.FORBIDDEN, f"Origin={origin!r} is not http://{host}")
        elif self.path.partition("?")[0] != "/":
            self._refuse_request(HTTPStatus.NOT_FOUND, f"the only page is {self.server.url}")
        else:
            return True
        return False

    def do_GET(self) -> None:
        self._send_text(HTTPStatus.OK, "text/html", self.server.page_html)

    def do_POST(self) -> None:
        length_text = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length_text):
            message = f"Content-Length must be a non-negative integer, got {length_text!r}"
            return self._refuse_request(HTTPStatus.LENGTH_REQUIRED, message)
        if int(length_text) > MAX_REQUEST_BYTES:
            message = f"the request has {length_text} bytes, but the limit is {MAX_REQUEST_BYTES}"
            return self._refuse_request(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        try:
            request = json.loads(self.rfile.read(int(length_text)))
        except (ValueError, RecursionError) as error:
            return self._refuse_request(HTTPStatus.BAD_REQUEST, f"the body is not JSON: {error}")
        with self.server.session_lock:
            reply = self.server.session.handle_request(request)
        self._send_text(HTTPStatus.OK, "application/json", json.dumps(reply))

    def log_message(self, format: str, *args: object) -> None:
        """Print nothing, because a slider sends dozens of requests per second."""

    def _refuse_request(self, status: HTTPStatus, message: str) -> None:
        self._send_text(status, "text/plain", message)

    def _send_text(self, status: HTTPStatus, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")  # the next run may have another formula
        self.send_header("X-Content-Type-Options", "nosniff")
        if status != HTTPStatus.OK:  # an unread body must not be parsed as the next request
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
