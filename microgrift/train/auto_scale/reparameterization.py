"""The weights of an input or output layer in standardized coordinates.

Gradient descent needs columns of similar scale. Standardizing a column is an affine map, so it is
equivalent to a change of coordinates for the weights of the adjacent layer. The model and the data
stay in their original units.
"""

import numpy as np

from ...engine import get_data
from ...utils import Data
from ..dataset import FloatArray
from .graph_analysis import AffineLayer
from .scaling import Scaling


class LayerReparameterization:
    """A layer `x @ Wᵀ + b`, expressed as `(s @ Uᵀ + c) * output_scale + output_mean`.

    `s` is the standardized input. `U` and `c` are the standardized weight and bias.

    Parameters
    ----------
    layer
        The weight and the bias.
    input_scaling, output_scaling
        The standardization of the layer's inputs and of its outputs. None is the identity.
    """

    def __init__(
        self, layer: AffineLayer, input_scaling: Scaling | None, output_scaling: Scaling | None
    ) -> None:
        self.layer, self.weight, self.bias = layer, layer.weight, layer.bias
        self.inputs = input_scaling or Scaling.create_identity(self.weight.size // self.bias.size)
        outputs = output_scaling or Scaling.create_identity(self.bias.size)
        self.output_mean, self.output_scale = outputs.mean[:, None], outputs.scale[:, None]
        self._weight_shape, self._bias_shape = self.weight.shape, self.bias.shape
        self._gradient_factor = self.inputs.is_varying / self.inputs.scale

    def _to_matrices(self, weight: Data, bias: Data) -> tuple[FloatArray, FloatArray]:
        """Reshape arrays from the parameters' shapes to a matrix W and a column b."""
        W, b = np.asarray(weight), np.asarray(bias).reshape(-1, 1)
        return (W.T if self.layer.is_transposed else W).reshape(len(b), -1), b

    def _whiten(self, matrix: FloatArray) -> FloatArray:
        whitening_matrix = self.inputs.whitening_matrix
        return matrix if whitening_matrix is None else matrix @ whitening_matrix

    def standardize_gradients(
        self, weight_gradient: Data, bias_gradient: Data
    ) -> tuple[FloatArray, FloatArray]:
        """Return the gradients of U and c, given those of W and b, by the chain rule."""
        dW, db = self._to_matrices(weight_gradient, bias_gradient)
        dU = self._whiten((dW - db * self.inputs.mean) * self._gradient_factor)
        return dU * self.output_scale, db * self.output_scale

    def unstandardize_updates(self, U: Data, c: Data) -> tuple[FloatArray, FloatArray]:
        """Return the updates of the weight and the bias that equal the updates `U` and `c`."""
        W = self._whiten(np.asarray(U)) / self.inputs.scale * self.output_scale
        b = c * self.output_scale - (W * self.inputs.mean).sum(axis=1, keepdims=True)
        W = W.T if self.layer.is_transposed else W
        return W.reshape(self._weight_shape), b.reshape(self._bias_shape)

    def compute_standardized_weights(self) -> tuple[FloatArray, FloatArray]:
        """Return the current U and c, without whitening."""
        W, b = self._to_matrices(get_data(self.weight), get_data(self.bias))
        c = b + (W * self.inputs.mean).sum(axis=1, keepdims=True) - self.output_mean
        return W * self.inputs.scale / self.output_scale, c / self.output_scale

    def reinitialize_weights(self, to_zero: bool) -> None:
        """Rescale the weights to an initialization for standardized data, or set U and c to 0.

        The current values were chosen either for standardized data, as a random initialization is,
        or for the data's own units. The interpretation nearer to Glorot's scale is used.
        """
        unconverted = self._to_matrices(get_data(self.weight), get_data(self.bias))
        glorot_std = np.sqrt(2 / sum(unconverted[0].shape))

        def compute_scale_error(weights: tuple[FloatArray, FloatArray]) -> float:
            column_rms = np.sqrt(np.mean(weights[0] ** 2, axis=0))
            return float(np.abs(np.log(column_rms[column_rms > 0] / glorot_std)).sum())

        U, c = min(unconverted, self.compute_standardized_weights(), key=compute_scale_error)
        if rms := np.sqrt(np.mean(U**2)):
            U = U * np.clip(rms, glorot_std / 5, glorot_std * 5) / rms
        U = U * self.inputs.is_varying
        c = np.where(np.abs(c) < 3, c, 0.0)  # a larger bias would saturate its neuron
        W, b = self.unstandardize_updates(*((0 * U, 0 * c) if to_zero else (U, c)))
        self.weight.data, self.bias.data = W, b + self.output_mean.reshape(self.bias.shape)
