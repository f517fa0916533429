"""Symbolic expressions: deriving formulas from VJP rules, and printing them."""
