"""Linear regression with one neuron, on ten unscaled features.

The data is from Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression" (2004),
as bundled with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_diabetes

import microgrift as mg

X, y = load_diabetes(return_X_y=True, scaled=False)

neuron = mg.Neuron(10, "linear", seed=0)
mg.fit(neuron, X, y)
loss = mg.mse(neuron(X), y).data

design_matrix = np.column_stack([X, np.ones(len(X))])
least_squares_loss = np.mean((design_matrix @ np.linalg.lstsq(design_matrix, y)[0] - y) ** 2)
print(f"mean squared error: one neuron {loss:.3f}, least squares {least_squares_loss:.3f}")
