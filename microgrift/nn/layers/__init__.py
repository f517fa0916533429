"""The standard layers, with PyTorch's arguments, initialization and weight layout."""

from .basic import Dropout, Embedding, Flatten
from .convolution import Conv2d, MaxPool2d
from .image_ops import convolve
from .normalization import BatchNorm1d, LayerNorm
from .sequential import ActivationLayer, Sequential

__all__ = [
    "ActivationLayer",
    "BatchNorm1d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "MaxPool2d",
    "Sequential",
    "convolve",
]
