"""Running a playground server in a thread of the test process."""

import threading
from contextlib import contextmanager

from microgrift.cli.server import PlaygroundServer
from microgrift.explanation import PlaygroundSession


@contextmanager
def start_server(source=None, port=0, **values):
    """Yield a running server for `source`. Its page is at `server.url`."""
    with PlaygroundServer(PlaygroundSession(source, values), port) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
