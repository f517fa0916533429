"""One training step of an MLP in each library, on the same weights, data and dtype."""

from typing import NamedTuple

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import mygrad
import numpy as np
import torch
from mygrad.nnet import relu as mygrad_relu
from mygrad.nnet import softmax_crossentropy

import microgrift as mg

jax.config.update("jax_enable_x64", True)

LEARNING_RATE = 0.01


class Workload(NamedTuple):
    """An MLP and a batch size. The loss is mse for one output or `uses_mse`, else cross-entropy."""

    layer_sizes: tuple
    batch_size: int
    activation: str
    dtype: type = np.float64
    uses_mse: bool = False

    def __str__(self):
        architecture = "-".join(map(str, self.layer_sizes))
        dtype_suffix = ", float32" if self.dtype is np.float32 else ""
        suffix = dtype_suffix + (", mse" if self.uses_mse else "")
        return f"{architecture} {self.activation}, batch {self.batch_size}{suffix}"

    @property
    def is_classification(self):
        return self.layer_sizes[-1] > 1 and not self.uses_mse

    def create_model(self):
        return mg.MLP(
            self.layer_sizes[0], self.layer_sizes[1:], self.activation, seed=0, dtype=self.dtype
        )

    def create_weights(self):
        return list(self.create_model().state_dict().values())

    def create_batch(self):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(self.batch_size, self.layer_sizes[0])).astype(self.dtype)
        if self.is_classification:
            return X, rng.integers(self.layer_sizes[-1], size=self.batch_size)
        if self.uses_mse:
            return X, np.sin(X[:, : self.layer_sizes[-1]])
        return X, X.prod(1)


def run_forward(weights, x, activation, affine=lambda x, W, b: x @ W.T + b):
    for W, b in zip(weights[:-2:2], weights[1:-2:2]):
        x = activation(affine(x, W, b))
    return affine(x, *weights[-2:])


def make_eager_step(workload):
    model, (X, y) = workload.create_model(), workload.create_batch()
    loss_function = mg.cross_entropy if workload.is_classification else mg.mse
    optimizer = mg.SGD(model.parameters(), LEARNING_RATE)

    def step():
        optimizer.zero_grad()
        loss = loss_function(model(X), y)
        loss.backward()
        optimizer.step()
        return loss.data

    return step


def make_compiled_step(workload):
    model, (X, y) = workload.create_model(), workload.create_batch()
    loss_function = mg.cross_entropy if workload.is_classification else mg.mse
    optimizer = mg.SGD(model.parameters(), LEARNING_RATE)
    program = mg.compile(lambda X, y: loss_function(model(X), y))

    def step():
        optimizer.zero_grad()
        loss = program(X, y)
        optimizer.step()
        return loss

    return step


def make_whole_step(workload, backend):
    """Return a step that is one call of a program, which includes the optimizer."""
    model, (X, y) = workload.create_model(), workload.create_batch()
    loss_function = mg.cross_entropy if workload.is_classification else mg.mse
    optimizer = mg.SGD(model.parameters(), LEARNING_RATE)
    program = mg.compile(lambda X, y: loss_function(model(X), y), optimizer, backend)
    return lambda: program(X, y)


def make_pytorch_step(workload, manual_update):
    """Return a step. On small networks, `manual_update=True` is faster than `torch.optim`."""
    F = torch.nn.functional
    weights = [torch.tensor(w, requires_grad=True) for w in workload.create_weights()]
    X, y = map(torch.tensor, workload.create_batch())
    loss_function, y = (
        (F.cross_entropy, y) if workload.is_classification else (F.mse_loss, y[:, None])
    )
    activation, optimizer = (
        getattr(torch, workload.activation),
        torch.optim.SGD(weights, LEARNING_RATE),
    )

    def step():
        loss = loss_function(run_forward(weights, X, activation, F.linear), y)
        loss.backward()
        if manual_update:
            with torch.no_grad():
                for w in weights:
                    w.sub_(w.grad, alpha=LEARNING_RATE)
                    w.grad = None
        else:
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def make_loss_function(workload, xp):
    """Return the loss function in the NumPy-like namespace `xp` of HIPS autograd or JAX."""
    activation = xp.tanh if workload.activation == "tanh" else lambda x: xp.maximum(x, 0)

    def compute_loss(weights, X, y):
        z = run_forward(weights, X, activation)
        if not workload.is_classification:
            return xp.mean(((z if workload.uses_mse else z[:, 0]) - y) ** 2)
        if xp is jnp:
            return -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1).mean()
        z = z - autograd.tracer.getval(z).max(axis=1, keepdims=True)
        return xp.mean(xp.log(xp.sum(xp.exp(z), axis=1)) - z[np.arange(len(y)), y])

    return compute_loss


def make_hips_autograd_step(workload):
    weights, (X, y) = workload.create_weights(), workload.create_batch()
    value_and_grad = autograd.value_and_grad(make_loss_function(workload, anp))

    def step():
        loss, gradients = value_and_grad(weights, X, y)
        for w, gradient in zip(weights, gradients):
            w -= LEARNING_RATE * gradient
        return loss

    return step


def make_mygrad_step(workload):
    weights, (X, y) = list(map(mygrad.tensor, workload.create_weights())), workload.create_batch()
    activation = mygrad.tanh if workload.activation == "tanh" else mygrad_relu

    @mygrad.mem_guard_off  # MyGrad's documentation recommends this for speed
    def step():
        z = run_forward(weights, X, activation)
        loss = (
            softmax_crossentropy(z, y)
            if workload.is_classification
            else ((z[:, 0] - y) ** 2).mean()
        )
        loss.backward()
        for w in weights:
            w.data -= LEARNING_RATE * w.grad
        return loss.item()

    return step


def prepare_jax_training(workload):
    """Return a pure SGD update function, and the weights, inputs and targets as JAX arrays."""

    def update(weights, X, y):
        loss, gradients = jax.value_and_grad(make_loss_function(workload, jnp))(weights, X, y)
        return [w - LEARNING_RATE * gradient for w, gradient in zip(weights, gradients)], loss

    return (
        update,
        list(map(jnp.asarray, workload.create_weights())),
        *map(jnp.asarray, workload.create_batch()),
    )


def make_jax_jit_step(workload, synchronous=False):
    update, weights, X, y = prepare_jax_training(workload)
    update = jax.jit(update)

    def step():
        nonlocal weights
        weights, loss = update(weights, X, y)
        return float(loss) if synchronous else loss

    return step


def make_jax_scan_loop(workload, step_count):
    update, weights, X, y = prepare_jax_training(workload)
    run_loop = jax.jit(
        lambda w, X, y: jax.lax.scan(lambda w, _: update(w, X, y), w, length=step_count)[1][-1]
    )
    return lambda: run_loop(weights, X, y)


def make_numpy_step(workload):
    """Return a handwritten NumPy step with no checks: a lower bound for NumPy-based autograd."""
    weights, (X, y) = workload.create_weights(), workload.create_batch()
    row_indices, is_relu = np.arange(len(y)), workload.activation == "relu"
    ones = np.ones(len(y), workload.dtype)

    def step():
        layer_inputs = [X]
        for k in range(0, len(weights), 2):
            z = layer_inputs[-1].dot(weights[k].T)
            z += weights[k + 1]
            if k + 2 < len(weights):
                layer_inputs.append(np.maximum(z, 0, out=z) if is_relu else np.tanh(z, out=z))
        if workload.is_classification:
            g = np.exp(z - z.max(axis=1, keepdims=True))
            g /= g.sum(axis=1, keepdims=True)
            loss = -np.log(g[row_indices, y]).sum() / len(y)
            g[row_indices, y] -= 1
            g *= LEARNING_RATE / len(y)
        else:
            residual = z[:, 0] - y
            loss, g = (
                residual.dot(residual) / len(y),
                residual[:, None] * (2 * LEARNING_RATE / len(y)),
            )
        for k in range(len(weights) - 2, -1, -2):
            x = layer_inputs[k // 2]
            updates = g.T.dot(x), ones.dot(g)
            if k:
                g = g.dot(weights[k])
                g *= x > 0 if is_relu else 1 - x * x
            weights[k] -= updates[0]
            weights[k + 1] -= updates[1]
        return loss

    return step
