"""The examples that the playground offers."""

from typing import NamedTuple

from .state import PlaygroundState


class Preset(NamedTuple):
    """A state, with a title and a suggestion of what to try."""

    title: str
    description: str
    state: PlaygroundState
    tab: str = "tangent"


PRESETS = [
    Preset(
        "A product",
        "Drag a: the gradient of b follows it, and the gradient of a does not change.",
        PlaygroundState("L = a*b + c", {"a": 2.0, "b": -3.0, "c": 1.0}),
    ),
    Preset(
        "A reused variable",
        "x reaches L along two paths, and their contributions add. At x = -0.5 they cancel.",
        PlaygroundState("u = x + 1; L = u*x", {"x": 2.0}),
    ),
    Preset(
        "A neuron",
        "The loss is the squared error of one tanh neuron on the input x, with target t.",
        PlaygroundState(
            "z = wx + b; y = tanh(z); L = (y - t)²",
            {"w": 0.5, "x": 1.5, "b": -1.0, "t": 0.5},
            detail="names",
            frozen=["x", "t"],
        ),
    ),
    Preset(
        "A dead ReLU",
        "z is negative, so no gradient reaches w or b. Drag b above 1.5 to activate the ReLU.",
        PlaygroundState(
            "z = wx + b; y = relu(z); L = (y - t)²",
            {"w": -1.0, "x": 1.5, "b": -0.5, "t": 1.0},
            variable="b",
            detail="names",
            frozen=["x", "t"],
        ),
    ),
    Preset(
        "A saturated sigmoid",
        "The output is wrong, yet w has almost no gradient. Drag w toward 0 and it grows.",
        PlaygroundState(
            "z = wx + b; y = σ(z); L = (y - t)²",
            {"w": 4.0, "x": 2.0, "b": 1.0, "t": 0.0},
            detail="names",
            frozen=["x", "t"],
            learning_rate=1.0,
        ),
    ),
    Preset(
        "A line fit",
        "Run descent to fit wx + b to (1, 3), (2, 5) and (3, 7). Then try a rate of 0.07.",
        PlaygroundState(
            "r1 = w + b - 3\nr2 = 2w + b - 5\nr3 = 3w + b - 7\nL = r1² + r2² + r3²",
            {"w": -1.0, "b": 0.0},
            detail="names",
            learning_rate=0.04,
        ),
        tab="descent",
    ),
    Preset(
        "XOR",
        "Run descent to train a 2-2-1 network on XOR.",
        PlaygroundState(
            "y00 = p tanh(a) + q tanh(b) + c\n"
            "y01 = p tanh(v+a) + q tanh(z+b) + c\n"
            "y10 = p tanh(u+a) + q tanh(w+b) + c\n"
            "y11 = p tanh(u+v+a) + q tanh(w+z+b) + c\n"
            "L = y00² + (y01-1)² + (y10-1)² + y11²",
            {"u": 1.0, "v": 0.8, "a": -0.2, "w": 0.6, "z": 0.5, "b": -1.0}
            | {"p": 0.5, "q": -0.5, "c": 0.0},
            detail="names",
            learning_rate=0.08,
        ),
        tab="descent",
    ),
]
