"""A character-level model that generates names, with an embedding, batch norm and dropout."""

import numpy as np

import microgrift as mg

VOCABULARY = ".abcdefghijklmnopqrstuvwxyz"  # "." marks the start and the end of a name
CONTEXT_LENGTH = 3


class CharacterModel(mg.Module):
    def __init__(self, seed, embedding_size=8, hidden_size=64):
        rng = np.random.default_rng(seed)
        self.embedding = mg.Embedding(len(VOCABULARY), embedding_size, seed=rng)
        self.hidden = mg.Layer(CONTEXT_LENGTH * embedding_size, hidden_size, "linear", seed=rng)
        self.norm, self.dropout = mg.BatchNorm1d(hidden_size), mg.Dropout(0.1, seed=rng)
        self.output = mg.Layer(hidden_size, len(VOCABULARY), "linear", seed=rng)

    def forward(self, contexts):
        """Return the logits of the next token for each context."""
        x = self.embedding(contexts).reshape(len(contexts), -1)
        return self.output(self.dropout(self.norm(self.hidden(x)).tanh()))


def generate_names(name_count, rng):
    syllables = [consonant + vowel for consonant in "klmnrst" for vowel in "aeio"]
    return ["".join(rng.choice(syllables, rng.integers(2, 4))) for _ in range(name_count)]


def build_dataset(names):
    """Return every context of CONTEXT_LENGTH token IDs, and the ID of the token that follows it."""
    texts = ["." * CONTEXT_LENGTH + name + "." for name in names]
    windows = [
        text[i : i + CONTEXT_LENGTH + 1]
        for text in texts
        for i in range(len(text) - CONTEXT_LENGTH)
    ]
    token_ids = np.array([[VOCABULARY.index(letter) for letter in window] for window in windows])
    return token_ids[:, :-1], token_ids[:, -1]


def sample_name(model, rng):
    token_ids = [0] * CONTEXT_LENGTH
    while len(token_ids) == CONTEXT_LENGTH or token_ids[-1] != 0:
        logits = model.predict(np.array([token_ids[-CONTEXT_LENGTH:]]))[0]
        token_ids.append(rng.choice(len(VOCABULARY), p=mg.Value(logits).softmax().data))
    return "".join(VOCABULARY[i] for i in token_ids).strip(".")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, y = build_dataset(generate_names(1000, rng))
    model = CharacterModel(seed=0)
    history = mg.fit(model, X, y, loss=mg.cross_entropy, epochs=20, seed=0)
    mg.save(model, "characters.npz")

    loaded_model = mg.load("characters.npz", into=CharacterModel(seed=1))
    names = [sample_name(loaded_model, rng) for _ in range(20)]
    print(f"loss {history.loss[-1]:.2f}, uniform baseline {np.log(len(VOCABULARY)):.2f}")
    print(*names)
