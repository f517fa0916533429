"""Compute the forward pass of a 3-5-2 network manually. w_ij connects input j to neuron i."""

import math

import microgrift as mg

model = mg.MLP(3, [5, 2], "sigmoid", output="sigmoid", seed=0)
x = [0.5, -1.0, 2.0]

activations = x
for layer_number, layer in enumerate(model.layers, start=1):
    print(f"layer {layer_number}")
    w, b = layer.weight.data, layer.bias.data
    outputs = []
    for i in range(layer.nout):
        z = sum(w[i, j] * a for j, a in enumerate(activations)) + b[i]
        outputs.append(1 / (1 + math.exp(-z)))
        symbolic_sum = " + ".join(f"w_{i}{j}*a_{j}" for j in range(layer.nin))
        numeric_sum = " + ".join(f"{w[i, j]:.2f}*{a:.2f}" for j, a in enumerate(activations))
        print(f"  z_{i} = {symbolic_sum} + b_{i}")
        print(f"      = {numeric_sum} + {b[i]:.2f} = {z:.3f}")
        print(f"  sigmoid(z_{i}) = {outputs[i]:.3f}")
    activations = outputs

print("manual:    ", *(f"{a:.10f}" for a in activations))
print("microgrift:", *(f"{a:.10f}" for a in model.predict(x)))
