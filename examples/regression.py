"""Fit a line with one neuron, using an explicit gradient descent loop."""

import numpy as np

import microgrift as mg

rng = np.random.default_rng(0)
x = rng.uniform(-2, 2, 40)
y = 3 * x + 2 + rng.normal(0, 0.5, 40)

neuron = mg.Neuron(1, "linear", seed=0)
for _ in range(200):
    loss = mg.mse(neuron(x), y)
    neuron.zero_grad()
    loss.backward()
    for parameter in neuron.parameters():
        parameter.data -= 0.1 * parameter.grad

slope, intercept = np.polyfit(x, y, 1)
print(f"gradient descent: w = {neuron.w[0].data:.6f}, b = {neuron.b.data:.6f}")
print(f"least squares:    w = {slope:.6f}, b = {intercept:.6f}")
