"""The training loop, and `fit`."""

from .fit import fit
from .loop import History, Loss
from .tables import encode_labels, read_inputs_and_targets, read_numeric_table
from .task import TrainingTask

__all__ = [
    "History",
    "Loss",
    "TrainingTask",
    "encode_labels",
    "fit",
    "read_inputs_and_targets",
    "read_numeric_table",
]
