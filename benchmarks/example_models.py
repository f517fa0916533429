"""Adam steps for the models in examples/, in microgrift and in PyTorch."""

from functools import partial

import numpy as np
import torch

import microgrift as mg
from examples import characters, oscillator, recurrent, transformer
from tests.helpers import pytorch_models

BATCH_SIZE = 32


def make_step(optimizer, compute_loss):
    def step():
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def make_pytorch_step(model, compute_loss, *arguments):
    state = pytorch_models.convert_state_dict(model)
    optimizer = torch.optim.Adam([tensor for tensor in state.values() if tensor.requires_grad])
    return make_step(optimizer, partial(compute_loss, state, *arguments))


def create_character_batch():
    X, y = characters.build_dataset(characters.generate_names(9, np.random.default_rng(0)))
    return X[:BATCH_SIZE], y[:BATCH_SIZE]


def make_character_step():
    model, (X, y) = characters.CharacterModel(0), create_character_batch()
    return make_step(mg.Adam(model.parameters()), lambda: mg.cross_entropy(model(X), y))


def make_pytorch_character_step():
    model, (X, y) = characters.CharacterModel(0), map(torch.tensor, create_character_batch())
    dropout = partial(torch.nn.functional.dropout, p=0.1)
    return make_pytorch_step(model, pytorch_models.compute_character_loss, X, y, dropout)


def create_transformer_batch():
    return transformer.generate_sequences(BATCH_SIZE, np.random.default_rng(0))


def make_transformer_step():
    model, batch = transformer.Transformer(0), create_transformer_batch()
    return make_step(mg.Adam(model.parameters()), lambda: transformer.compute_loss(model, batch))


def make_pytorch_transformer_step():
    model, batch = transformer.Transformer(0), torch.tensor(create_transformer_batch())
    return make_pytorch_step(model, pytorch_models.compute_transformer_loss, batch)


def make_recurrent_step(backend):
    model = recurrent.RecurrentNetwork()
    X = np.random.default_rng(0).integers(2, size=(200, 10)).astype(float)
    program = mg.compile(
        lambda X, y: mg.binary_cross_entropy_with_logits(model(X), y),
        mg.Adam(model.parameters()),
        backend,
    )
    return partial(program, X, X.cumsum(1) % 2)


def make_oscillator_step(backend):
    model = mg.MLP(1, [16, 16, 1], seed=0)
    return mg.compile(lambda: oscillator.compute_loss(model), mg.Adam(model.parameters()), backend)
