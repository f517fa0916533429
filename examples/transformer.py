"""A causal transformer with one block, which reads five digits and generates them in reverse."""

import numpy as np

import microgrift as mg

VOCABULARY_SIZE, PROMPT_LENGTH = 10, 5


class Attention(mg.Module):
    def __init__(self, size, head_count, rng):
        self.head_count = head_count
        self.query, self.key, self.value, self.output = (
            mg.Layer(size, size, "linear", seed=rng) for _ in range(4)
        )

    def forward(self, x):
        batch_size, length, size = x.shape
        q, k, v = (  # each has shape (batch_size, head_count, length, size / head_count)
            layer(x).reshape(batch_size, length, self.head_count, -1).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        causal_mask = np.triu(np.full((length, length), -np.inf), k=1)
        weights = (q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + causal_mask).softmax()
        return self.output((weights @ v).swapaxes(1, 2).reshape(batch_size, length, size))


class Transformer(mg.Module):
    def __init__(self, seed, size=32, head_count=2):
        rng = np.random.default_rng(seed)
        self.token_embedding = mg.Embedding(VOCABULARY_SIZE, size, seed=rng)
        self.position_embedding = mg.Parameter(rng.normal(size=(2 * PROMPT_LENGTH, size)))
        self.attention = Attention(size, head_count, rng)
        self.mlp = mg.MLP(size, [2 * size, size], "relu", seed=rng)
        self.norms = [mg.LayerNorm(size) for _ in range(3)]
        self.output = mg.Layer(size, VOCABULARY_SIZE, "linear", seed=rng)

    def forward(self, digits):
        """Return the logits of the next digit at each position."""
        x = self.token_embedding(digits) + self.position_embedding[: digits.shape[1]]
        x = x + self.attention(self.norms[0](x))
        x = x + self.mlp(self.norms[1](x))
        return self.output(self.norms[2](x))


def generate_sequences(sequence_count, rng):
    digits = rng.integers(VOCABULARY_SIZE, size=(sequence_count, PROMPT_LENGTH))
    return np.hstack([digits, digits[:, ::-1]])


def compute_loss(model, batch):
    """Return the loss on the reversed half of each sequence, because the first half is random."""
    return mg.cross_entropy(model(batch[:, :-1])[:, PROMPT_LENGTH - 1 :], batch[:, PROMPT_LENGTH:])


if __name__ == "__main__":
    rng, model = np.random.default_rng(0), Transformer(seed=0)
    optimizer = mg.Adam(model.parameters(), lr=0.01)
    for _ in range(200):
        optimizer.zero_grad()
        compute_loss(model, generate_sequences(32, rng)).backward()
        optimizer.step()

    test_sequences = generate_sequences(500, rng)
    generated = test_sequences[:, :PROMPT_LENGTH]
    for _ in range(PROMPT_LENGTH):
        generated = np.column_stack([generated, model.classify(generated)[:, -1]])
    accuracy = np.mean((generated == test_sequences).all(axis=1))
    print(f"input {generated[0, :PROMPT_LENGTH]}, output {generated[0, PROMPT_LENGTH:]}")
    print(f"exact-match accuracy: {accuracy:.1%}")
