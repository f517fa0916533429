"""Computation graphs that several tests share. Local variable names become node labels."""

import numpy as np

import microgrift as mg
from microgrift import Value


def build_mazur_example():
    """From Matt Mazur, A Step by Step Backpropagation Example."""
    weights = {f"w{i}": w for i, w in enumerate([0.15, 0.2, 0.25, 0.3, 0.4, 0.45, 0.5, 0.55], 1)}
    values = {name: Value(x) for name, x in (weights | {"b1": 0.35, "b2": 0.6}).items()}
    source = """
        net_h1 = w1 i1 + w2 i2 + b1; h1 = σ(net_h1); net_h2 = w3 i1 + w4 i2 + b1; h2 = σ(net_h2)
        net_o1 = w5 h1 + w6 h2 + b2; o1 = σ(net_o1); net_o2 = w7 h1 + w8 h2 + b2; o2 = σ(net_o2)
        E = (0.01 - o1)²/2 + (0.99 - o2)²/2"""
    inputs = {"i1": Value(0.05, requires_grad=False), "i2": Value(0.1, requires_grad=False)}
    return mg.formula(source, **values, **inputs), values


def build_network_loss(activation="tanh"):
    return (mg.MLP(3, [4, 4, 1], activation, seed=0).unrolled([2, 3, -1]) - 1) ** 2


def build_tanh_chain(h=None):
    h = Value(1, "x") if h is None else h
    for _ in range(12):
        h = (h * 1.1).tanh()
    return h


def build_line_fit_loss():
    w, b = Value(0.5, "w"), Value(0, "b")
    return sum((w * x + b - 2 * x) ** 2 for x in np.linspace(-1, 1, 20).tolist()) / 20
