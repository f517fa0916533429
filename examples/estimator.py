"""Wrap a model as a scikit-learn estimator, and cross-validate it.

The data is Fisher's irises (1936), as bundled with scikit-learn.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

import microgrift as mg


class Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, hidden_size=8, seed=0):
        self.hidden_size, self.seed = hidden_size, seed

    def fit(self, X, y):
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        self.model_ = mg.MLP(X.shape[1], [self.hidden_size, len(self.classes_)], seed=self.seed)
        mg.fit(self.model_, X, class_indices, loss=mg.cross_entropy, seed=self.seed, progress=False)
        return self

    def predict(self, X):
        return self.classes_[self.model_.classify(X)]


iris = load_iris()
scores = cross_val_score(Classifier(), iris.data, iris.target_names[iris.target], cv=5)
print(f"5-fold cross-validation accuracy: {scores.mean():.1%} ± {scores.std():.1%}")
