"""Neural networks, losses, optimizers and checkpoints."""

from typing import TYPE_CHECKING

from ..engine import create_attribute_error
from . import (
    losses,
    traced_update,  # noqa: F401 (it registers the optimizers with `compile`)
)
from .activations import get_activation_name
from .affine import single_affine
from .builtin_models import get_layers, has_builtin_classes, is_fully_builtin
from .checkpoint import load, save
from .clipping import clip_grad_norm
from .inputs import prepare_input
from .layers import (
    ActivationLayer,
    BatchNorm1d,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    MaxPool2d,
    Sequential,
    convolve,
)
from .losses import (
    CROSS_ENTROPIES,
    LOSSES,
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    categorical_cross_entropy,
    cross_entropy,
    hinge,
    mae,
    mse,
)
from .module import Module
from .networks import MLP, AffineModule, Layer, Neuron
from .optimizers import SGD, Adam, AdamW, Optimizer
from .prediction import get_threshold
from .serialization import StateDict, collect_named_tensors
from .traversal import list_modules, set_training_mode, walk_tree
from .weight_list import WeightList

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Name the equivalent of a class in `torch.nn`, such as `nn.Linear`."""
        raise create_attribute_error(name, __name__)


__all__ = [
    "ActivationLayer",
    "Adam",
    "AdamW",
    "AffineModule",
    "BatchNorm1d",
    "CROSS_ENTROPIES",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LOSSES",
    "Layer",
    "LayerNorm",
    "MLP",
    "MaxPool2d",
    "Module",
    "Neuron",
    "Optimizer",
    "SGD",
    "Sequential",
    "StateDict",
    "WeightList",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "categorical_cross_entropy",
    "clip_grad_norm",
    "collect_named_tensors",
    "convolve",
    "cross_entropy",
    "get_activation_name",
    "get_layers",
    "get_threshold",
    "has_builtin_classes",
    "hinge",
    "is_fully_builtin",
    "list_modules",
    "load",
    "losses",
    "mae",
    "mse",
    "prepare_input",
    "save",
    "set_training_mode",
    "single_affine",
    "walk_tree",
]
