"""Plot each activation and its derivative. A bias shifts both curves horizontally."""

import matplotlib.pyplot as plt
import numpy as np

import microgrift as mg

activation_names = ["linear", "step", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus"]
grid = np.linspace(-5, 5, 401)
figure, axes = plt.subplots(
    2, len(activation_names), figsize=(16, 4.5), sharex=True, layout="constrained"
)

derivatives = {}
for name, (output_ax, derivative_ax) in zip(activation_names, axes.T):
    neuron = mg.Neuron(1, name)
    for bias in (-2, 0, 2):
        neuron.w, neuron.b = [1], bias
        x = mg.Value(grid)
        y = neuron(x)
        y.sum().backward()  # y[i] depends only on x[i], so x.grad[i] is dy[i]/dx[i]
        output_ax.plot(grid, y.data, label=f"b = {bias}")
        derivative_ax.plot(grid, x.grad)
        derivatives[name, bias] = x.grad
    output_ax.set_title(name)
    print(f"{name:>10}: maximum derivative {derivatives[name, 0].max():.2f}")

axes[0, 0].set_ylabel("output")
axes[1, 0].set_ylabel("derivative")
axes[0, 0].legend()
figure.savefig("activations.png")
print("Wrote activations.png")
