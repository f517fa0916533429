"""PyTorch reference implementations of the losses of the largest examples.

Each function takes `state`, a dict of tensors as `convert_state_dict` returns it.
"""

import torch
from torch.nn import functional as F


def convert_state_dict(model):
    """Return the state dict of `model` as tensors, of which the parameters require gradients."""
    parameter_count = len(model.parameters())  # a state dict lists the parameters first
    return {
        name: torch.tensor(array, requires_grad=index < parameter_count)
        for index, (name, array) in enumerate(model.state_dict().items())
    }


def apply_linear(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])


def compute_character_loss(state, X, y, dropout):
    x = apply_linear(state, "hidden", F.embedding(X, state["embedding.weight"]).flatten(1))
    statistics = state["norm.running_mean"], state["norm.running_var"]
    x = F.batch_norm(x, *statistics, state["norm.weight"], state["norm.bias"], training=True)
    return F.cross_entropy(apply_linear(state, "output", dropout(x.tanh())), y)


def compute_transformer_loss(state, batch):
    def apply_layer_norm(index, x):
        weight, bias = state[f"norms.{index}.weight"], state[f"norms.{index}.bias"]
        return F.layer_norm(x, x.shape[-1:], weight, bias)

    x = F.embedding(batch[:, :-1], state["token_embedding.weight"])
    x = x + state["position_embedding"][:-1]
    normalized = apply_layer_norm(0, x)
    q, k, v = (
        apply_linear(state, f"attention.{name}", normalized).unflatten(-1, (2, -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    )
    head_outputs = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + apply_linear(state, "attention.output", head_outputs.transpose(1, 2).flatten(2))
    x = x + apply_linear(
        state, "mlp.layers.1", apply_linear(state, "mlp.layers.0", apply_layer_norm(1, x)).relu()
    )
    logits = apply_linear(state, "output", apply_layer_norm(2, x))[:, 4:]
    return F.cross_entropy(logits.flatten(0, 1), batch[:, 5:].flatten())


def compute_convolutional_loss(state, X, y):
    for name in ("layers.0", "layers.3"):
        X = F.conv2d(X, state[f"{name}.weight"], state[f"{name}.bias"], padding=1)
        X = F.max_pool2d(X.relu(), 2)
    return F.cross_entropy(apply_linear(state, "layers.7", X.flatten(1)), y)


def compute_oscillator_loss(state, times):
    t = torch.tensor(times, requires_grad=True)
    hidden = apply_linear(state, "layers.0", t[:, None]).tanh()
    hidden = apply_linear(state, "layers.1", hidden).tanh()
    u = 1 - 0.5 * t + t**2 * apply_linear(state, "layers.2", hidden)[:, 0]
    (du_dt,) = torch.autograd.grad(u.sum(), t, create_graph=True)
    (d2u_dt2,) = torch.autograd.grad(du_dt.sum(), t, create_graph=True)
    return ((d2u_dt2 + du_dt + 9.25 * u) ** 2).mean()
