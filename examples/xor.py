"""Train an MLP on XOR, and print the activations of each hidden neuron."""

import microgrift as mg

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
y = [0, 1, 1, 0]

model = mg.MLP(2, [4, 1], seed=0)
optimizer = mg.SGD(model.parameters(), lr=0.1)
for _ in range(1000):
    loss = mg.mse(model(X), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

outputs = model.predict(X)
for (a, b), output in zip(X, outputs):
    print(f"{a} XOR {b} = {output:z.3f}")

print(
    "\nEach hidden neuron has a linear boundary. The output is a weighted sum of the activations."
)
print("           00     01     10     11   weight")
hidden_neurons, (output_neuron,) = model.layers[0].neurons, model.layers[1].neurons
for i, (neuron, weight) in enumerate(zip(hidden_neurons, output_neuron.w)):
    activations = " ".join(f"{activation:6.2f}" for activation in neuron.predict(X))
    print(f"neuron {i} {activations} {weight:7.2f}")

mg.draw_network(model).save("xor.svg")
print("\nWrote xor.svg")
