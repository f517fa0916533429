"""Batch normalization written by hand, as an example of a layer with parameters and state."""

import numpy as np

import microgrift as mg


class BatchNorm(mg.Module):
    def __init__(self, size):
        self.weight, self.bias = mg.Parameter(np.ones(size)), mg.Parameter(np.zeros(size))
        # Plain arrays are saved in checkpoints, but are not trained.
        self.running_mean, self.running_var = np.zeros(size), np.ones(size)

    def forward(self, x):
        if self.training:
            mean, variance = x.mean(axis=0), x.var(axis=0)
            unbiased_variance = variance.data * len(x) / (len(x) - 1)
            self.running_mean = 0.9 * self.running_mean + 0.1 * mean.data
            self.running_var = 0.9 * self.running_var + 0.1 * unbiased_variance
        else:
            mean, variance = self.running_mean, self.running_var
        return (x - mean) / np.sqrt(variance + 1e-5) * self.weight + self.bias


def train_and_predict(norm_layer, X, y):
    model = mg.Sequential(
        mg.Layer(2, 8, "linear", seed=0), norm_layer, "tanh", mg.Layer(8, 1, "linear", seed=1)
    )
    mg.fit(model, X, y, optimizer=mg.SGD(model.parameters(), lr=0.1), epochs=100)
    return model.predict(X)


X = np.random.default_rng(0).normal(size=(32, 2))
y = X[:, 0] * X[:, 1]

# The layer has no backward method: the ops in `forward` provide the gradients.
layer = BatchNorm(2)
print("gradients are correct:", mg.gradcheck(layer, X[:4], params=layer.parameters()))

custom_predictions = train_and_predict(BatchNorm(8), X, y)
builtin_predictions = train_and_predict(mg.BatchNorm1d(8), X, y)
max_difference = np.abs(custom_predictions - builtin_predictions).max()
print(f"largest difference from BatchNorm1d after training: {max_difference:.1e}")
