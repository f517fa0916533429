"""`Playground`: the notebook widget that connects the playground's page to a session."""

import json
from collections.abc import Callable
from typing import Any

from ...engine import Value
from ..page import read_asset
from .address import DEFAULT_PORT, format_server_url
from .session import PlaygroundSession


class Playground:
    """The live page in a notebook: move a variable, and watch the gradients change.

    Display it as the last expression of a cell. It needs the extra `notebook` and a running kernel.

    Parameters
    ----------
    source
        A formula, or a function whose parameters are the variables and which returns a scalar.
    **values
        The initial number of each variable. The others start at the function's default, or at 1.

    Raises
    ------
    ImportError
        If anywidget is not installed.
    TypeError
        If `source` is neither a string nor a function.
    ValueError
        If `source` cannot be evaluated, or if one of `values` is not a finite number or is not
        a variable of `source`.

    Examples
    --------
    >>> playground = Playground("tanh(w*x + b)", w=-3, x=2, b=6.88)  # doctest: +SKIP
    >>> playground.values  # doctest: +SKIP
    {'w': -3.0, 'x': 2.0, 'b': 6.88}
    """

    def __init__(self, source: str | Callable[..., Value], /, **values: float) -> None:
        try:
            from anywidget import AnyWidget
        except ImportError as error:
            raise ImportError(
                "Playground needs anywidget, which is in the extra 'notebook': run "
                'pip install ".[notebook]" in your clone, or pip install anywidget, '
                "and restart Jupyter"
            ) from error
        from traitlets import Dict, Unicode

        class PlaygroundWidget(AnyWidget):
            _esm = read_asset("widget.js")
            page_html = Unicode().tag(sync=True)
            # A new view starts at the latest state, so that it agrees with `values`.
            latest_state = Dict(None, allow_none=True).tag(sync=True)

            def __repr__(self) -> str:  # a viewer without a kernel shows this text
                return "<Playground: run this cell to show it>"

        self._session = PlaygroundSession(source, values)
        server_url = json.dumps(format_server_url(DEFAULT_PORT))
        transport_script = read_asset("widget_transport.js")
        page_html = self._session.render_html(transport_script.replace("SERVER_URL", server_url))
        self._widget = PlaygroundWidget(page_html=page_html)
        self._widget.on_msg(self._handle_message)

    @property
    def values(self) -> dict[str, float]:
        """The current number of each variable, by name, as a new dict."""
        return dict(self._session.values)

    def _handle_message(self, widget: object, message: dict[str, Any], buffers: object) -> None:
        reply = self._session.handle_request(message["request"])
        self._widget.send({"request_id": message["request_id"], "reply": reply})
        if "state" in reply:
            self._widget.latest_state = reply["state"]

    def __repr__(self) -> str:
        return f"<Playground with values={self.values}>"

    def _repr_mimebundle_(self, **options: object) -> object:
        return self._widget._repr_mimebundle_()
