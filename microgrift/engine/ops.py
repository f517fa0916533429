"""The basic ops and their derivatives, simplest first.

In a VJP rule, `g` is the upstream gradient: the gradient of the loss with respect to `out`, the
op's output. Where micrograd writes `a.grad += b.data * out.grad`, a rule only returns `g * b`.
backward.py does the accumulation, and calls `unbroadcast` so that no rule has to.

`log`, `sign` and `where` in a rule are other ops from this file. On numbers and arrays they behave
like the NumPy functions of the same name. array_ops.py has the remaining ops on whole arrays.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from ..utils import Axis, get_dtype, get_shape
from . import (
    array_ops,
    kernels,  # `kernels` has forward functions that NumPy lacks
)
from .array_ops import ArrayOp  # an Op with elementwise=False
from .indexing import SparseGradient, to_tensor  # the gradient of `x[key]` is stored sparsely
from .op import Op, Rule, Tensor


def define_operator(symbol: str, forward: Callable[..., Any], *rules: Rule | None) -> Op:
    """Define the op for a Python operator."""
    return Op(symbol, forward, *rules, symbol=symbol)


def define_ufunc(name: str, *rules: Rule | None, scalar: Callable[..., float] | None = None) -> Op:
    """Define the op for an elementwise NumPy function, `np.<name>`."""
    return Op(name, getattr(np, name), *rules, scalar=scalar, numpy_name=name)


# Arithmetic

add = define_operator("+", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
subtract = define_operator("-", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
multiply = define_operator(
    "*",
    operator.mul,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
)
divide = define_operator(
    "/",
    operator.truediv,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * a / b / b,
)
negative = Op("neg", operator.neg, lambda g, out, x: -g, symbol="-")


def compute_power_base_vjp(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """d(a**b)/da = b * a**(b - 1). Where b is 0 the derivative is 0, even if a**-1 is inf."""
    if type(b) is float and b == 2:  # the most common case
        return g * 2.0 * a
    if type(b) is float:
        return g * b * kernels.power(a, b - 1.0) if b != 0 else g * 0.0
    return g * b * where((a == 0) & (b == 0), 1.0, a) ** (b - 1)


def compute_power_exponent_vjp(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """d(a**b)/db = a**b * log(a). Where a is 0 the derivative is 0, so log(1) is used there."""
    return g * out * log(where(a == 0, 1.0, a))


power = Op(
    "**",
    kernels.power,
    compute_power_base_vjp,
    compute_power_exponent_vjp,
    scalar=math.pow,
    symbol="**",
)

# Elementary functions

exp: Op = define_ufunc("exp", lambda g, out, x: g * out, scalar=math.exp)
log: Op = define_ufunc("log", lambda g, out, x: g / x, scalar=math.log)
expm1 = define_ufunc("expm1", lambda g, out, x: g * exp(x), scalar=math.expm1)
log1p = define_ufunc("log1p", lambda g, out, x: g / (1 + x), scalar=math.log1p)
sqrt = define_ufunc("sqrt", lambda g, out, x: g / (2 * out), scalar=math.sqrt)
sin: Op = define_ufunc("sin", lambda g, out, x: g * cos(x), scalar=math.sin)
cos: Op = define_ufunc("cos", lambda g, out, x: -g * sin(x), scalar=math.cos)
absolute = define_ufunc("abs", lambda g, out, x: g * sign(x), scalar=math.fabs)

# Activation functions

tanh = define_ufunc("tanh", lambda g, out, x: g * (1.0 - out * out), scalar=math.tanh)
relu = Op(
    "relu",
    kernels.relu,
    lambda g, out, x: g * (x > 0.0),
    scalar=kernels.compute_scalar_relu,
    decomposable=True,
)
sigmoid = Op(
    "sigmoid",
    kernels.sigmoid,
    lambda g, out, x: g * out * (1.0 - out),
    scalar=kernels.compute_scalar_sigmoid,
    decomposable=True,
)
softplus = Op("softplus", kernels.softplus, lambda g, out, x: g * sigmoid(x), decomposable=True)
step = Op("step", kernels.step, lambda g, out, x: g * 0.0, decomposable=True)
leaky_relu = Op(
    "leaky_relu",
    kernels.leaky_relu,
    lambda g, out, x, slope: g * (slope + (1.0 - slope) * (x > 0.0)),
    decomposable=True,
)
elu = Op(
    "elu",
    kernels.elu,
    lambda g, out, x, alpha: g * where(x > 0, 1.0, out + alpha),
    decomposable=True,
)

# Selection. The gradient goes to the selected operand. `maximum` and `minimum` split it in a tie.

where: Op = define_ufunc(
    "where",
    None,
    lambda g, out, mask, a, b: where(mask, g, 0.0),
    lambda g, out, mask, a, b: where(mask, 0.0, g),
)


def select_where_greater(g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return `g` where a > b, half of `g` where a == b, and 0 elsewhere."""
    return where(a > b, g, where(a == b, g / 2.0, 0.0))


maximum = Op(
    "maximum",
    kernels.maximum,
    lambda g, out, a, b: select_where_greater(g, a, b),
    lambda g, out, a, b: select_where_greater(g, b, a),
    numpy_name="maximum",
)
minimum = define_ufunc(
    "minimum",
    lambda g, out, a, b: select_where_greater(g, b, a),
    lambda g, out, a, b: select_where_greater(g, a, b),
)
clip = define_ufunc(
    "clip",
    lambda g, out, x, low, high: where(out == x, g, 0.0),
    lambda g, out, x, low, high: where((out != x) & (out == low), g, 0.0),
    lambda g, out, x, low, high: where((out != x) & (out != low), g, 0.0),
)

# Non-differentiable ops

less = define_operator("<", operator.lt, None, None)
less_equal = define_operator("<=", operator.le, None, None)
greater = define_operator(">", operator.gt, None, None)
greater_equal = define_operator(">=", operator.ge, None, None)
equal = define_operator("==", operator.eq, None, None)
not_equal = define_operator("!=", operator.ne, None, None)
logical_and = define_operator("&", operator.and_, None, None)
logical_or = define_operator("|", operator.or_, None, None)
logical_not = Op("~", np.invert, None, numpy_name="invert")
sign: Op = define_ufunc("sign", None)

# The matrix product. In out = a @ b, the element a[i, k] is multiplied by b[k, j] and added to
# out[i, j], for every j. So its gradient is the sum over j of g[i, j] * b[k, j], which is g @ bᵀ.
# Vectors and batches of matrices follow the same formula, with other axes.

matmul = ArrayOp(
    "@",
    np.matmul,
    lambda g, out, a, b: (
        g @ b.T if a.ndim == b.ndim == 2 else array_ops.compute_matmul_lhs_vjp(g, a, b)
    ),
    lambda g, out, a, b: (
        a.T @ g if a.ndim == b.ndim == 2 else array_ops.compute_matmul_rhs_vjp(g, a, b)
    ),
    symbol="@",
)

# Summation and broadcasting. Each is the VJP of the other.


def compute_sum_vjp(g: Tensor, out: Tensor, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    """Every element of `x` receives the gradient of the sum that it is a term of."""
    return array_ops.broadcast(array_ops.restore_axes(g, x, axis, keepdims), shape=get_shape(x))


sum = ArrayOp("sum", kernels.sum, compute_sum_vjp, numpy_name="sum")


def unbroadcast(gradient: Tensor | SparseGradient, operand: Tensor) -> Tensor | SparseGradient:
    """Convert the result of a VJP rule to the shape and dtype of its operand.

    Broadcasting uses each element of an operand several times, so the gradients of those uses are
    summed.
    """
    if type(gradient) is ndarray and type(operand) is ndarray:
        if gradient.dtype is operand.dtype:  # fast paths for the most common cases
            if gradient.shape == operand.shape:
                return gradient
            if gradient.shape[1:] == operand.shape:  # a bias, added to every row of a batch
                return kernels.sum(gradient, 0)
            if gradient.shape[-1:] == operand.shape:  # the same, for a batch of sequences
                return kernels.sum(kernels.merge_batch_axes(gradient), 0)
    elif isinstance(gradient, SparseGradient):  # from indexing, and already in the operand's shape
        return gradient if gradient.shape else gradient.to_dense()
    else:
        gradient = _validate_rule_result(gradient)

    gradient_shape, shape = get_shape(gradient), get_shape(operand)
    if gradient_shape != shape:
        if not gradient_shape:  # a rule may return one number for all elements
            gradient = array_ops.broadcast(gradient, shape=shape)
        elif gradient_shape[1:] == shape:
            gradient = sum(gradient, axis=0, keepdims=False)
        else:
            axes = kernels.find_broadcast_axes(gradient_shape, shape)
            gradient = array_ops.reshape(sum(gradient, axis=axes, keepdims=False), shape=shape)
    if get_dtype(gradient) != (dtype := get_dtype(operand)):
        gradient = array_ops.astype(gradient, dtype=dtype.type)
    return gradient if shape else to_tensor(gradient)


def _validate_rule_result(result: object) -> Tensor:
    if result is None or type(result) in (tuple, list):
        description = "None" if result is None else "a sequence"
        raise TypeError(f"the rule returned {description}, expected the gradient of one operand")
    # Python gives a complex number for (-1.0) ** 0.5, where NumPy gives nan.
    return math.nan if type(result) is complex else to_tensor(result)
