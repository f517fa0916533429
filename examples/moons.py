"""Learn a nonlinear decision boundary for the two moons, which are not linearly separable."""

import numpy as np
from sklearn.datasets import make_moons

import microgrift as mg

X, y = make_moons(300, noise=0.15, random_state=0)

model = mg.MLP(2, [8, 1], seed=0)
mg.fit(model, X[:200], y[:200], loss=mg.binary_cross_entropy_with_logits, epochs=600)
accuracy = np.mean((model.predict(X[200:]) > 0) == y[200:])
print(f"test accuracy: {accuracy:.1%}")

mg.plot_boundary(model, X, y).get_figure().savefig("moons.png")
print("Wrote moons.png")
