"""The default optimizer of `fit`: Adam in standardized coordinates, for data in any units.

`graph_analysis` finds the input and output layers, `scaling` computes the statistics of their
data, `reparameterization` changes their coordinates, `warm_start` decides what to keep from earlier
training, `optimizers` takes the steps, and `configure` combines them.
"""

from .configure import configure_auto_scaled_training

__all__ = ["configure_auto_scaled_training"]
