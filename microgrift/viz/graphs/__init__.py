"""Graphviz drawings of computation graphs and networks."""
