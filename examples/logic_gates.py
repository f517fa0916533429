"""Logic gates from a McCulloch-Pitts neuron, which outputs 1 if w·x + b >= 0, and 0 otherwise."""

import itertools

import microgrift as mg

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
neuron = mg.Neuron(2, "step")


def compute_truth_table(w0, w1, b):
    neuron.w, neuron.b = [w0, w1], b
    return tuple(int(output) for output in neuron.predict(X))


print("AND:", compute_truth_table(1, 1, -1.5))
print("OR: ", compute_truth_table(1, 1, -0.5))

parameter_grid = itertools.product([-2, -1, 0, 1, 2], [-2, -1, 0, 1, 2], [-1.5, -0.5, 0.5, 1.5])
representable_gates = set(itertools.starmap(compute_truth_table, parameter_grid))
missing_gates = sorted(set(itertools.product([0, 1], repeat=4)) - representable_gates)
print(f"One neuron represents {len(representable_gates)} of the 16 gates.")
print(f"It cannot represent {missing_gates}.")
print("""
XOR is 1 at (0, 1) and (1, 0):  w1 + b >= 0 and w0 + b >= 0,  so w0 + w1 + 2b >= 0.
XOR is 0 at (0, 0) and (1, 1):  b < 0 and w0 + w1 + b < 0,    so w0 + w1 + 2b < 0.
No weights satisfy both inequalities.""")
