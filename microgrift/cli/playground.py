"""`microgrift playground`: serve the live page until the user presses Ctrl-C."""

import threading
import webbrowser
from contextlib import suppress

from ..explanation import PlaygroundSession


def run_playground(
    formula: str | None, values: dict[str, float], port: int, open_browser: bool
) -> None:
    """Serve the playground for `formula` and `values` on `port`, and return on Ctrl-C."""
    from .server import PlaygroundServer  # importing http.server would slow the other subcommands

    with (
        suppress(KeyboardInterrupt),
        PlaygroundServer(PlaygroundSession(formula, values), port) as server,
    ):
        print(f"The playground is at {server.url}\nPress Ctrl-C to stop it.", flush=True)
        if open_browser:  # for some browsers, `open` blocks until the browser exits
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
