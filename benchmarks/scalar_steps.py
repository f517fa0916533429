"""Training steps on scalar Values, in microgrift and in micrograd."""

import micrograd.nn
import numpy as np

import microgrift as mg

LEARNING_RATE = 1e-4
INITIAL_POINT = (0.7, -1.3, 0.9)
X = np.random.default_rng(0).normal(size=(100, 2)).tolist()
Y = [a * b for a, b in X]


def evaluate_expression(a, b, c):
    """Evaluate an expression of 25 ops, which includes every op that micrograd supports."""
    u = a * b + c
    v = (a - b) ** 2 / 4 + u * c
    w = (u + v).relu() * 0.5 - b / (c * c + 1)
    z = w * w + (v - 1) * (u + 2)
    return (z - 3) ** 2 / 10 + a * a * 0.1


def make_sgd_step(compute_loss, parameters):
    def step():
        loss = compute_loss()
        loss.backward()
        for parameter in parameters:
            parameter.data -= LEARNING_RATE * parameter.grad
            parameter.grad = 0
        return loss.data

    return step


def make_eager_expression_step(value_class):
    leaves = [value_class(x) for x in INITIAL_POINT]
    return make_sgd_step(lambda: evaluate_expression(*leaves), leaves)


def make_compiled_expression_step():
    leaves = [mg.Value(x) for x in INITIAL_POINT]
    program = mg.compile(lambda: evaluate_expression(*leaves))

    def step():
        loss = program()
        for leaf in leaves:
            leaf.data -= LEARNING_RATE * leaf.grad
            leaf.grad = 0
        return loss

    return step


def create_model():
    return mg.MLP(2, [16, 16, 1], "relu", seed=0)


def make_unbatched_step(model):
    """Return a step on the sum of squared errors, which calls `model` once for each sample."""
    return make_sgd_step(lambda: sum((model(x) - y) ** 2 for x, y in zip(X, Y)), model.parameters())


def make_microgrift_mlp_step():
    return make_unbatched_step(create_model())


def make_micrograd_mlp_step(value_class):
    """Return a step for micrograd's MLP, with parameters of type `value_class`."""
    model = micrograd.nn.MLP(2, [16, 16, 1])
    for layer, source_layer in zip(model.layers, create_model().layers):
        for neuron, source_neuron in zip(layer.neurons, source_layer.neurons):
            neuron.w = [value_class(weight.data) for weight in source_neuron.w]
            neuron.b = value_class(source_neuron.b.data)
    return make_unbatched_step(model)
