# mypy: disable-error-code="misc"
"""The named methods of `Value`. Each applies an op, or calls the NumPy function of its name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..utils import FLOAT_DTYPES, Axis, get_ndim
from . import array_ops, ops
from .keywords import require_default_keywords
from .op import Node, Operand
from .protocols import call_numpy_function
from .tracing import trace_data_access

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from .value import Value


class ArrayMethods(Node):
    """The base class of `Value` that holds its named methods."""

    __slots__ = ()

    # Elementary functions

    def abs(self: Value) -> Value:
        """Compute the absolute value of each element.

        Returns
        -------
        Value
            |x|. Its derivative at 0 is 0.
        """
        return ops.absolute(self)

    def exp(self: Value) -> Value:
        """Compute the exponential of each element.

        Returns
        -------
        Value
            eˣ.
        """
        return ops.exp(self)

    def log(self: Value) -> Value:
        """Compute the natural logarithm of each element.

        Returns
        -------
        Value
            ln(x), which is -inf at 0 and nan below 0.
        """
        return ops.log(self)

    def log1p(self: Value) -> Value:
        """Compute log(1 + x) for each element.

        Returns
        -------
        Value
            ln(1 + x), which is accurate even for very small x.
        """
        return ops.log1p(self)

    def sqrt(self: Value) -> Value:
        """Compute the square root of each element.

        Returns
        -------
        Value
            √x, which is nan below 0.
        """
        return ops.sqrt(self)

    def sin(self: Value) -> Value:
        """Compute the sine of each element.

        Returns
        -------
        Value
            sin(x), for x in radians.
        """
        return ops.sin(self)

    def cos(self: Value) -> Value:
        """Compute the cosine of each element.

        Returns
        -------
        Value
            cos(x), for x in radians.
        """
        return ops.cos(self)

    def clip(
        self: Value, min: Operand | None = None, max: Operand | None = None, **keywords: object
    ) -> Value:
        """Limit each element to an interval.

        Parameters
        ----------
        min, max
            The bounds. None means unbounded.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The clipped elements. The derivative at a bound is 1.
        """
        require_default_keywords(keywords)
        low, high = -math.inf if min is None else min, math.inf if max is None else max
        return self._apply_op(ops.clip, (self, low, high))

    def round(self: Value, decimals: int = 0, **keywords: object) -> Value:
        """Round each element, with ties to the even digit. `round(v, decimals)` does the same.

        Parameters
        ----------
        decimals
            The number of decimal places to keep.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The rounded elements. The derivative is 0 everywhere.
        """
        return _call_numpy(np.round, self, decimals, **keywords)

    # Activation functions

    def tanh(self: Value) -> Value:
        """Compute the hyperbolic tangent of each element.

        Returns
        -------
        Value
            tanh(x), between -1 and 1.

        Examples
        --------
        >>> from microgrift import Value
        >>> x = Value(0.0)
        >>> x.tanh().backward()
        >>> x.grad
        1.0
        """
        return ops.tanh(self)

    def relu(self: Value) -> Value:
        """Apply the rectified linear unit to each element.

        Returns
        -------
        Value
            max(x, 0). Its derivative at 0 is 0.

        Examples
        --------
        >>> from microgrift import Value
        >>> Value([-1.0, 2.0]).relu().data
        array([0., 2.])
        """
        return ops.relu(self)

    def sigmoid(self: Value) -> Value:
        """Apply the logistic function to each element.

        Returns
        -------
        Value
            1 / (1 + e⁻ˣ), between 0 and 1.
        """
        return ops.sigmoid(self)

    def softplus(self: Value) -> Value:
        """Apply a smooth approximation of `relu` to each element.

        Returns
        -------
        Value
            ln(1 + eˣ), computed without overflow.
        """
        return ops.softplus(self)

    def step(self: Value) -> Value:
        """Apply the Heaviside step function to each element.

        Returns
        -------
        Value
            1 where x >= 0, and 0 elsewhere. Its derivative is 0 everywhere.
        """
        return ops.step(self)

    def leaky_relu(self: Value, negative_slope: float = 0.01) -> Value:
        """Apply the leaky rectified linear unit to each element.

        Parameters
        ----------
        negative_slope
            The derivative below 0.

        Returns
        -------
        Value
            x where x > 0, and `negative_slope * x` elsewhere.
        """
        return self._apply_op(ops.leaky_relu, (self,), {"slope": float(negative_slope)})

    def elu(self: Value, alpha: float = 1.0) -> Value:
        """Apply the exponential linear unit to each element.

        Parameters
        ----------
        alpha
            The magnitude of the limit as x approaches -inf.

        Returns
        -------
        Value
            x where x > 0, and `alpha * (exp(x) - 1)` elsewhere.
        """
        return self._apply_op(ops.elu, (self,), {"alpha": float(alpha)})

    def softmax(self: Value, axis: Axis = -1, **keywords: object) -> Value:
        """Convert logits to probabilities.

        Parameters
        ----------
        axis
            The axis or axes to normalize over.
        **keywords
            PyTorch's `dim` raises an error that names the equivalent.

        Returns
        -------
        Value
            Values in proportion to eˣ that sum to 1 along `axis`.

        Examples
        --------
        >>> from microgrift import Value
        >>> Value([0.0, 0.0]).softmax().data
        array([0.5, 0.5])
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.softmax, (self,), {"axis": axis})

    def log_softmax(self: Value, axis: Axis = -1, **keywords: object) -> Value:
        """Convert logits to log-probabilities.

        Parameters
        ----------
        axis
            The axis or axes to normalize over.
        **keywords
            PyTorch's `dim` raises an error that names the equivalent.

        Returns
        -------
        Value
            The logarithm of `softmax`, which is accurate even where that underflows to 0.
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.log_softmax, (self,), {"axis": axis})

    # Reductions

    def sum(self: Value, axis: Axis = None, *, keepdims: bool = False, **keywords: object) -> Value:
        """Sum the elements.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The sums.

        Examples
        --------
        >>> from microgrift import Value
        >>> Value([[1.0, 2.0], [3.0, 4.0]]).sum(axis=0).data
        array([4., 6.])
        """
        require_default_keywords(keywords)
        return self._apply_op(ops.sum, (self,), {"axis": axis, "keepdims": keepdims})

    def mean(
        self: Value, axis: Axis = None, *, keepdims: bool = False, **keywords: object
    ) -> Value:
        """Compute the arithmetic mean of the elements.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The means.
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.mean, (self,), {"axis": axis, "keepdims": keepdims})

    def max(self: Value, axis: Axis = None, *, keepdims: bool = False, **keywords: object) -> Value:
        """Find the largest element.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The maxima. Tied elements receive equal parts of the gradient.
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.max, (self,), {"axis": axis, "keepdims": keepdims})

    def min(self: Value, axis: Axis = None, *, keepdims: bool = False, **keywords: object) -> Value:
        """Find the smallest element.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The minima. Tied elements receive equal parts of the gradient.
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.min, (self,), {"axis": axis, "keepdims": keepdims})

    def logsumexp(
        self: Value, axis: Axis = None, *, keepdims: bool = False, **keywords: object
    ) -> Value:
        """Compute log(sum(exp(x))) without overflow.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The logarithms of the sums.
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.logsumexp, (self,), {"axis": axis, "keepdims": keepdims})

    def prod(
        self: Value, axis: Axis = None, *, keepdims: bool = False, **keywords: object
    ) -> Value:
        """Multiply the elements.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The products.
        """
        return _call_numpy(np.prod, self, axis, keepdims=keepdims, **keywords)

    def var(
        self: Value, axis: Axis = None, *, keepdims: bool = False, ddof: int = 0, **keywords: object
    ) -> Value:
        """Compute the variance of the elements.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        ddof
            The divisor is the number of elements minus `ddof`. PyTorch's default is 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The variances.
        """
        return _call_numpy(np.var, self, axis, keepdims=keepdims, ddof=ddof, **keywords)

    def std(
        self: Value, axis: Axis = None, *, keepdims: bool = False, ddof: int = 0, **keywords: object
    ) -> Value:
        """Compute the standard deviation of the elements.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        keepdims
            Whether to keep the reduced axes, with length 1.
        ddof
            The divisor is the number of elements minus `ddof`. PyTorch's default is 1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The standard deviations. Where one is 0, its gradient is 0.
        """
        return _call_numpy(np.std, self, axis, keepdims=keepdims, ddof=ddof, **keywords)

    def cumsum(self: Value, axis: int | None = None, **keywords: object) -> Value:
        """Compute the cumulative sum of the elements.

        Parameters
        ----------
        axis
            The axis to sum along. By default, the flattened array.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The partial sums.
        """
        return _call_numpy(np.cumsum, self, axis, **keywords)

    # Linear algebra

    def dot(self: Value, other: Operand, **keywords: object) -> Value:
        """Compute the dot product, as `np.dot` does.

        Parameters
        ----------
        other
            The right operand.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The product. For vectors and matrices it equals `self @ other`.
        """
        return _call_numpy(np.dot, self, other, **keywords)

    def diagonal(self: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
        """Select a diagonal.

        Parameters
        ----------
        offset
            The distance above the main diagonal.
        axis1, axis2
            The axes of the matrices.

        Returns
        -------
        Value
            The diagonal elements, along the last axis.
        """
        return _call_numpy(np.diagonal, self, offset, axis1, axis2)

    def trace(
        self: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, **keywords: object
    ) -> Value:
        """Sum a diagonal.

        Parameters
        ----------
        offset
            The distance above the main diagonal.
        axis1, axis2
            The axes of the matrices.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The sum of the diagonal elements.
        """
        return _call_numpy(np.trace, self, offset, axis1, axis2, **keywords)

    # Shapes

    @property
    def ndim(self: Value) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self: Value) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self: Value) -> Value:
        """The transpose: this Value with its axes reversed."""
        return self._apply_op(array_ops.transpose, (self,), {"axes": None})

    def reshape(self: Value, *shape: int | Sequence[int], **keywords: object) -> Value:
        """Arrange the same elements in another shape.

        Parameters
        ----------
        *shape
            The lengths, as separate arguments or as one tuple. One length may be -1.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The reshaped Value.

        Examples
        --------
        >>> from microgrift import Value
        >>> Value([1.0, 2.0, 3.0, 4.0]).reshape(2, -1).shape
        (2, 2)
        """
        require_default_keywords(keywords)
        return self._apply_op(array_ops.reshape, (self,), {"shape": _parse_integers(shape)})

    def transpose(self: Value, *axes: int | Sequence[int] | None) -> Value:
        """Permute the axes.

        Parameters
        ----------
        *axes
            All axes in their new order, as separate arguments or as one tuple. By default, the
            order is reversed.

        Returns
        -------
        Value
            The transposed Value.

        Raises
        ------
        ValueError
            If two axes are given in PyTorch's sense, which is `swapaxes` here.
        """
        permutation = _parse_integers(axes) if axes and axes[0] is not None else None
        if permutation and len(axes) == 2 and (self.ndim != 2 or permutation[0] in (0, -2)):
            raise ValueError(
                f"transpose{permutation} swaps two axes in PyTorch, but lists all axes in NumPy; "
                f"to swap two axes, write .T for a matrix, or .swapaxes{permutation}"
            )
        return self._apply_op(array_ops.transpose, (self,), {"axes": permutation})

    def swapaxes(self: Value, axis1: int, axis2: int) -> Value:
        """Exchange two axes.

        Parameters
        ----------
        axis1, axis2
            The axes to exchange.

        Returns
        -------
        Value
            The transposed Value.
        """
        return _call_numpy(np.swapaxes, self, axis1, axis2)

    def squeeze(self: Value, axis: Axis = None, **keywords: object) -> Value:
        """Remove axes of length 1.

        Parameters
        ----------
        axis
            The axis or axes to remove. By default, all that have length 1.
        **keywords
            PyTorch's `dim` raises an error that names the equivalent.

        Returns
        -------
        Value
            The Value without those axes.
        """
        return _call_numpy(np.squeeze, self, axis, **keywords)

    def ravel(self: Value, order: str = "C", **keywords: object) -> Value:
        """Arrange all elements along one axis. `flatten` is the same method.

        Parameters
        ----------
        order
            "C" for row-major order, or "F" for column-major order.
        **keywords
            PyTorch's `start_dim` raises an error that names the equivalent.

        Returns
        -------
        Value
            A Value with one axis.
        """
        require_default_keywords(keywords)
        return _call_numpy(np.ravel, self, order)

    flatten = ravel

    def repeat(self: Value, repeats: int | Sequence[int], axis: int | None = None) -> Value:
        """Repeat each element, as `np.repeat` does. PyTorch's `repeat` is `np.tile`.

        Parameters
        ----------
        repeats
            The number of copies of each element.
        axis
            The axis to repeat along. By default, the flattened array.

        Returns
        -------
        Value
            The repeated elements.
        """
        return _call_numpy(np.repeat, self, repeats, axis)

    # Copies

    def copy(self: Value, **keywords: object) -> Value:
        """Copy this Value within the graph, as PyTorch's `clone` does. `detach` gives a leaf.

        Parameters
        ----------
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The current data, unaffected by later updates. It passes its gradient to this Value.
        """
        return self.astype(self.dtype, **keywords)

    def astype(self: Value, dtype: DTypeLike, **keywords: object) -> Value:
        """Convert the elements to another dtype.

        Parameters
        ----------
        dtype
            float64, float32, an integer type or bool.
        **keywords
            NumPy's other keywords, which are accepted only at their default values.

        Returns
        -------
        Value
            The converted elements. Integers and bools have no gradient.

        Raises
        ------
        TypeError
            If a Value cannot hold `dtype`, or if `casting=` forbids the conversion.

        Examples
        --------
        >>> from microgrift import Value
        >>> (Value([-1.0, 2.0]) > 0).astype(float).data
        array([0., 1.])
        """
        dtype = np.dtype(dtype)
        if dtype not in FLOAT_DTYPES and dtype.kind not in "biu":
            raise TypeError(
                f"dtype must be float64, float32, an integer type or bool, got dtype={dtype}; "
                "to convert the plain numbers, use v.data.astype(dtype)"
            )
        if "casting" in keywords:  # NumPy validates the conversion
            np.empty(0, self.dtype).astype(dtype, casting=keywords.pop("casting"))
        require_default_keywords(keywords)
        source = self if dtype.kind == "f" else self.detach()
        return self._apply_op(array_ops.astype, (source,), {"dtype": dtype.type})

    # Non-differentiable methods

    def detach(self: Value) -> Value:
        """Exclude this Value from the backward pass.

        Returns
        -------
        Value
            A leaf with the same data that requires no gradient.

        Examples
        --------
        >>> from microgrift import Value
        >>> x = Value(3.0)
        >>> (x * x.detach()).backward()
        >>> x.grad
        3.0
        """
        return self._apply_op(array_ops.detach, (self,))

    def item(self: Value) -> float:
        """Convert a Value with one element to a Python number.

        Returns
        -------
        float
            The element. It is an int or a bool if the data is.

        Raises
        ------
        ValueError
            If this Value does not have exactly one element.
        """
        if self.size != 1:
            raise ValueError(f"item() needs one element, got shape {self.shape}; use .data")
        trace_data_access(".item()")
        element: float = np.asarray(self._get_snapshot()).item()
        return element

    def tolist(self: Value) -> Any:
        """Convert the data to nested lists of Python numbers, which have no gradient.

        Returns
        -------
        list or number
            One level of nesting per axis, so a scalar gives a number.
        """
        trace_data_access(".tolist()")
        return np.asarray(self._get_snapshot()).tolist()

    def argmax(self: Value, axis: int | None = None, **keywords: object) -> Any:
        """Find the index of the largest element.

        Parameters
        ----------
        axis
            The axis to search along. By default, the flattened array.
        **keywords
            Passed to the NumPy function of the same name.

        Returns
        -------
        integer or array
            The index, or one index per position along the other axes.
        """
        return call_numpy_function(np.argmax, (self, axis), keywords)

    def argmin(self: Value, axis: int | None = None, **keywords: object) -> Any:
        """Find the index of the smallest element.

        Parameters
        ----------
        axis
            The axis to search along. By default, the flattened array.
        **keywords
            Passed to the NumPy function of the same name.

        Returns
        -------
        integer or array
            The index, or one index per position along the other axes.
        """
        return call_numpy_function(np.argmin, (self, axis), keywords)

    def argsort(self: Value, axis: int | None = -1, **keywords: object) -> Any:
        """Find the indices that would sort the elements.

        Parameters
        ----------
        axis
            The axis to sort along, or None for the flattened array.
        **keywords
            Passed to the NumPy function of the same name.

        Returns
        -------
        array
            The indices, in ascending order of their elements.
        """
        return call_numpy_function(np.argsort, (self, axis), keywords)

    def nonzero(self: Value) -> Any:
        """Find the indices of the nonzero elements.

        Returns
        -------
        tuple of arrays
            One array of indices per axis.
        """
        return call_numpy_function(np.nonzero, (self,), {})

    def all(self: Value, axis: Axis = None, **keywords: object) -> Any:
        """Test whether every element is nonzero.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        **keywords
            Passed to the NumPy function of the same name.

        Returns
        -------
        bool or array
            The result, or one result per position along the other axes.
        """
        return call_numpy_function(np.all, (self, axis), keywords)

    def any(self: Value, axis: Axis = None, **keywords: object) -> Any:
        """Test whether any element is nonzero.

        Parameters
        ----------
        axis
            The axis or axes to reduce. By default, all of them.
        **keywords
            Passed to the NumPy function of the same name.

        Returns
        -------
        bool or array
            The result, or one result per position along the other axes.
        """
        return call_numpy_function(np.any, (self, axis), keywords)


def _call_numpy(function: Callable[..., Any], *args: object, **kwargs: object) -> Value:
    result: Value = call_numpy_function(function, args, kwargs)
    return result


def _parse_integers(arguments: tuple[Any, ...]) -> tuple[int, ...]:
    """Convert the arguments of either `f(2, 3)` or `f((2, 3))` to a tuple of integers."""
    if len(arguments) == 1 and (isinstance(arguments[0], list | tuple) or get_ndim(arguments[0])):
        arguments = arguments[0]
    return tuple(map(operator.index, arguments))
