"""Logistic regression with one sigmoid neuron, which classifies tumors as benign or malignant.

The data is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian (1995),
as bundled with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import microgrift as mg

X, y = load_breast_cancer(return_X_y=True)
X = X[:, :2]  # the mean radius and the mean texture

neuron = mg.Neuron(2, "sigmoid", seed=0)
mg.fit(neuron, X, y, loss=mg.binary_cross_entropy)
# C=inf disables regularization.
reference_model = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(X, y)

microgrift_results = [*neuron.weight.data, neuron.b.data, np.mean((neuron.predict(X) > 0.5) == y)]
sklearn_results = [
    *reference_model.coef_[0],
    *reference_model.intercept_,
    reference_model.score(X, y),
]
print("                radius  texture     bias accuracy")
print("microgrift  ", *(f"{result:8.4f}" for result in microgrift_results))
print("scikit-learn", *(f"{result:8.4f}" for result in sklearn_results))
