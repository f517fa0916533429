"""A recurrent network that learns parity: whether a sequence has an odd number of ones.

The network is trained on sequences of 10 bits, and tested on sequences of 20 bits.
"""

import numpy as np

import microgrift as mg


class RecurrentNetwork(mg.Module):
    def __init__(self, hidden_size=12):
        self.cell = mg.Layer(hidden_size + 1, hidden_size, "tanh", seed=0)
        self.readout = mg.Neuron(hidden_size, "linear", seed=1)

    def forward(self, bits):
        """Return the logit of the parity of each prefix of `bits`."""
        hidden_state, logits = np.zeros((len(bits), self.cell.nout)), []
        for t in range(bits.shape[1]):
            hidden_state = self.cell(mg.concatenate([hidden_state, bits[:, t : t + 1]], axis=1))
            logits.append(self.readout(hidden_state))
        return mg.stack(logits, axis=1)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X_train, X_test = rng.integers(2, size=(200, 10)), rng.integers(2, size=(500, 20))
    y_train = X_train.cumsum(1) % 2

    model = RecurrentNetwork()
    mg.fit(model, X_train, y_train, loss=mg.binary_cross_entropy_with_logits, epochs=800)
    accuracy = np.mean((model.predict(X_test)[:, -1] > 0) == X_test.sum(1) % 2)
    print(f"accuracy on sequences of 20 bits: {accuracy:.1%}")
