"""Visualization: Graphviz graphs and matplotlib plots."""

from .graphs.computation_graph import Drawing, draw
from .graphs.figure import Figure
from .graphs.layout import GraphLayout, LayoutNode
from .graphs.network import draw_network
from .graphs.step_drawing import DrawnStep, StepDrawing
from .output import embed_in_iframe, get_file_format
from .plots.gradients import plot_gradients
from .plots.landscape import plot_landscape
from .plots.movie import Movie
from .plots.neurons import plot_neurons
from .plots.results import plot_boundary, plot_fit, plot_history

__all__ = [
    "Drawing",
    "DrawnStep",
    "Figure",
    "GraphLayout",
    "LayoutNode",
    "Movie",
    "StepDrawing",
    "draw",
    "draw_network",
    "embed_in_iframe",
    "get_file_format",
    "plot_boundary",
    "plot_fit",
    "plot_gradients",
    "plot_history",
    "plot_landscape",
    "plot_neurons",
]
