"""NumPy's elementwise functions: arithmetic, elementary functions, selection and logic."""

import math
import operator
from typing import overload

import numpy as np

from ..engine import NUMPY_OVERRIDES, Op, Operand, Tensor, Value, define_ufunc, ops
from ..utils import Array
from .manipulation import to_value


@overload
def where(mask: Value, a: Operand, b: Operand) -> Value: ...
@overload
def where(mask: Operand, a: Value, b: Operand) -> Value: ...
@overload
def where(mask: Operand, a: Operand, b: Value) -> Value: ...
@overload
def where(mask: Operand, a: Operand, b: Operand) -> Tensor: ...
def where(mask: Operand, a: Operand, b: Operand) -> Tensor:
    """Select each element from `a` where `mask` is true, and from `b` elsewhere.

    Parameters
    ----------
    mask
        The boolean condition.
    a, b
        The operands to select from, which broadcast with `mask`. Only the selected elements
        receive a gradient.

    Returns
    -------
    Value or array
        A Value if any argument is one.

    Examples
    --------
    >>> x = Value([-1.0, 2.0])
    >>> where(x > 0, x, 0).data
    array([0., 2.])
    """
    return ops.where(mask, a, b)


@overload
def maximum(a: Value, b: Operand) -> Value: ...
@overload
def maximum(a: Operand, b: Value) -> Value: ...
@overload
def maximum(a: Operand, b: Operand) -> Tensor: ...
def maximum(a: Operand, b: Operand) -> Tensor:
    """Compute the elementwise maximum of two operands.

    Parameters
    ----------
    a, b
        The operands, which broadcast together. Where they are equal, each receives half of the
        gradient.

    Returns
    -------
    Value, number or array
        A Value if either operand is one.

    Examples
    --------
    >>> maximum(Value([-1.0, 2.0]), 0).data
    array([0., 2.])
    """
    return ops.maximum(a, b)


@overload
def minimum(a: Value, b: Operand) -> Value: ...
@overload
def minimum(a: Operand, b: Value) -> Value: ...
@overload
def minimum(a: Operand, b: Operand) -> Tensor: ...
def minimum(a: Operand, b: Operand) -> Tensor:
    """Compute the elementwise minimum of two operands.

    Parameters
    ----------
    a, b
        The operands, which broadcast together. Where they are equal, each receives half of the
        gradient.

    Returns
    -------
    Value, number or array
        A Value if either operand is one.

    Examples
    --------
    >>> minimum(Value([-1.0, 2.0]), 0).data
    array([-1.,  0.])
    """
    return ops.minimum(a, b)


# Ops that the engine itself does not need

tan = define_ufunc("tan", lambda g, out, x: g * (1 + out * out), scalar=math.tan)
arcsin = define_ufunc("arcsin", lambda g, out, x: g / ops.sqrt(1 - x * x), scalar=math.asin)
arccos = define_ufunc("arccos", lambda g, out, x: -g / ops.sqrt(1 - x * x), scalar=math.acos)
arctan = define_ufunc("arctan", lambda g, out, x: g / (1 + x * x), scalar=math.atan)
arctan2 = define_ufunc(
    "arctan2",
    lambda g, out, y, x: g * x / (x * x + y * y),
    lambda g, out, y, x: -g * y / (x * x + y * y),
    scalar=math.atan2,
)
sinh: Op = define_ufunc("sinh", lambda g, out, x: g * cosh(x), scalar=math.sinh)
cosh: Op = define_ufunc("cosh", lambda g, out, x: g * sinh(x), scalar=math.cosh)
log2 = define_ufunc("log2", lambda g, out, x: g / (x * math.log(2)), scalar=math.log2)
log10 = define_ufunc("log10", lambda g, out, x: g / (x * math.log(10)), scalar=math.log10)
logaddexp = define_ufunc(
    "logaddexp",
    lambda g, out, a, b: g * ops.sigmoid(a - b),
    lambda g, out, a, b: g * ops.sigmoid(b - a),
)
# Rounding is piecewise constant. As for `step`, the derivative is 0, even at a discontinuity.
floor = define_ufunc("floor", lambda g, out, x: g * 0.0)
ceil = define_ufunc("ceil", lambda g, out, x: g * 0.0)
round = define_ufunc("round", lambda g, out, x, decimals=0: g * 0.0)
# The square root for norms and standard deviations. As in PyTorch, its derivative at 0 is 0 and its
# second derivative is nan. Without the last term, the Hessian of norm(x)**2 at 0 would be 0, not 2.
safe_sqrt = define_ufunc(
    "sqrt",
    lambda g, out, x: g / (2 * ops.where(out == 0, math.inf, out)) + 0.0 * ops.sqrt(x),
)


def _clip(
    a: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Value:
    return to_value(a).clip(min if a_min is None else a_min, max if a_max is None else a_max)


def _where(condition: Value | Array, *choices: Operand) -> Tensor | tuple[Array, ...]:
    """Override `np.where`, which returns the indices of the true elements if given no choices."""
    return where(condition, *choices) if choices else np.nonzero(condition)


NUMPY_OVERRIDES |= {
    # Arithmetic
    np.add: ops.add,
    np.subtract: ops.subtract,
    np.multiply: ops.multiply,
    np.divide: ops.divide,
    np.power: ops.power,
    np.negative: ops.negative,
    np.positive: operator.pos,
    np.square: lambda x: x**2,
    np.sqrt: ops.sqrt,
    np.absolute: ops.absolute,
    np.sign: ops.sign,
    # Exponentials and logarithms
    np.exp: ops.exp,
    np.expm1: ops.expm1,
    np.log: ops.log,
    np.log1p: ops.log1p,
    np.log2: log2,
    np.log10: log10,
    np.logaddexp: logaddexp,
    # Trigonometric and hyperbolic functions
    np.sin: ops.sin,
    np.cos: ops.cos,
    np.tan: tan,
    np.arcsin: arcsin,
    np.arccos: arccos,
    np.arctan: arctan,
    np.arctan2: arctan2,
    np.sinh: sinh,
    np.cosh: cosh,
    np.tanh: ops.tanh,
    # Rounding and conversion
    np.floor: floor,
    np.ceil: ceil,
    np.rint: round,
    np.round: round,
    np.around: round,
    np.copy: Value.copy,
    np.astype: Value.astype,
    # Selection
    np.maximum: ops.maximum,
    np.minimum: ops.minimum,
    np.clip: _clip,
    np.where: _where,
    # Comparisons and logic
    np.less: ops.less,
    np.less_equal: ops.less_equal,
    np.greater: ops.greater,
    np.greater_equal: ops.greater_equal,
    np.equal: ops.equal,
    np.not_equal: ops.not_equal,
    np.invert: ops.logical_not,
    np.bitwise_and: ops.logical_and,
    np.bitwise_or: ops.logical_or,
    np.logical_and: lambda a, b: ops.logical_and(ops.not_equal(a, 0), ops.not_equal(b, 0)),
    np.logical_or: lambda a, b: ops.logical_or(ops.not_equal(a, 0), ops.not_equal(b, 0)),
    np.logical_not: lambda x: x == 0,
}
