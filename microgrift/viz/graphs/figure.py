"""`Figure`: a Graphviz graph that can be saved, or displayed in a notebook."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..colors import FONT_FAMILY, MUTED_COLOR, TEXT_COLOR
from ..output import get_file_format
from . import graphviz_runner

if TYPE_CHECKING:
    from graphviz import Digraph


class Figure:
    """A drawing of a graph, as returned by `draw` and `draw_network`.

    Parameters
    ----------
    graph
        The graph to display.

    Examples
    --------
    >>> from microgrift import Value, draw
    >>> draw(Value(2.0) * 3).source.startswith("digraph")
    True
    """

    def __init__(self, graph: Digraph) -> None:
        self._graph = graph

    @property
    def source(self) -> str:
        """The graph in the DOT language. Reading it does not run Graphviz."""
        return str(self._graph.source)

    def to_graphviz(self) -> Digraph:
        """Return a copy of the graph, for restyling.

        Returns
        -------
        graphviz.Digraph
            A copy whose modification does not affect this figure.
        """
        return self._graph.copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure to a file.

        Parameters
        ----------
        path
            Must end in `.svg`, `.png`, `.pdf` or `.dot`. A leading `~` is expanded.

        Raises
        ------
        ValueError
            If `path` has another suffix.
        TimeoutError
            If the layout takes longer than 60 seconds.
        """
        content = self.render(get_file_format(path, ("svg", "png", "pdf", "dot")))
        Path(os.path.expanduser(path)).write_bytes(content)

    def render(self, file_format: str) -> bytes:
        """Return the bytes that `save` would write.

        Parameters
        ----------
        file_format
            "svg", "png", "pdf" or "dot".

        Returns
        -------
        bytes
            The content of the file.

        Raises
        ------
        TimeoutError
            If the layout takes longer than 60 seconds.
        """
        if file_format == "dot":
            return self.source.encode()
        return graphviz_runner.run_graphviz(self.source, file_format)

    def svg(self) -> str:
        """Render the figure for inclusion in a web page.

        Returns
        -------
        str
            An `<svg>` element, without the XML prolog.
        """
        document = self.render("svg").decode()
        return document[document.index("<svg") :]

    _repr_svg_ = svg

    def _repr_png_(self) -> bytes:  # an untrusted notebook does not display SVG
        return self.render("png")

    def __repr__(self) -> str:
        return "<Figure: call .save('picture.svg') to see it>"


def create_graph(node_font_size: int, **attributes: str) -> Digraph:
    """Return an empty graph with the package's fonts and the given graph attributes."""
    import graphviz  # deferred, because it is slow to import

    graph = graphviz.Digraph()
    graph.graph_attr.update(
        fontname=FONT_FAMILY, fontsize="12", fontcolor=MUTED_COLOR, **attributes
    )
    graph.node_attr.update(
        fontname=FONT_FAMILY, fontsize=str(node_font_size), fontcolor=TEXT_COLOR, shape="plain"
    )
    return graph
