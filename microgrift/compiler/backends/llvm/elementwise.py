"""The elementwise functions, on SIMD vectors, with NumPy's results for inf and nan."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ....engine import kernels
from .builder import Vector

VectorFunction: TypeAlias = Callable[..., Vector]

# log(2) as a sum of two numbers. The first has so few bits that its multiples are exact.
_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.1219444005469058277e-4


def emit_maximum(a: Vector, b: Vector) -> Vector:
    return (a.is_unequal(a) | (a > b)).select(a, b)  # only nan is unequal to itself


def emit_minimum(a: Vector, b: Vector) -> Vector:
    return (a.is_unequal(a) | (a < b)).select(a, b)


def emit_sign(x: Vector) -> Vector:
    return (x > 0).select(x.to_vector(1), (x < 0).select(x.to_vector(-1), x + 0))


def emit_intrinsic(name: str, x: Vector, *others: Vector) -> Vector:
    return x.call_intrinsic(name, *others)


# The C library computes exp and tanh one element at a time. These versions are several times as
# fast, and use exp(x) = 2**k * exp(r), where k is the nearest integer to x / log(2).


def _clamp(x: Vector, limit: float) -> Vector:
    x = (x > limit).select(x.to_vector(limit), x)
    return (x < -limit).select(x.to_vector(-limit), x)


def _reduce_exponent(x: Vector) -> tuple[Vector, Vector]:
    """Return k and exp(r) - 1. Since |r| < 0.35, a short Taylor series reaches full precision."""
    k = (x * (1 / math.log(2))).call_intrinsic("rint")
    r = k.call_intrinsic("fmuladd", -_LOG2_LOW, k.call_intrinsic("fmuladd", -_LOG2_HIGH, x))
    degree = 13 if x.dtype == np.float64 else 7
    series = r.to_vector(1 / math.factorial(degree))
    for n in range(degree - 1, 0, -1):  # Horner's method
        series = series.call_intrinsic("fmuladd", r, 1 / math.factorial(n))
    return k, series * r


def _emit_power_of_two(k: Vector) -> Vector:
    """Return 2**k for an integer k, by writing k into the exponent bits of a float."""
    info = np.finfo(k.dtype)
    # After adding 2**nmant, the last bit has the value 1, so the low bits hold the biased k.
    bits = (k + (2.0**info.nmant + info.maxexp - 1)).convert(
        "bitcast", np.dtype(f"i{info.bits // 8}")
    )
    return (bits << info.nmant).convert("bitcast", k.dtype)


def emit_exp(x: Vector) -> Vector:
    k, excess = _reduce_exponent(_clamp(x, np.finfo(x.dtype).maxexp))  # beyond it, 0 or inf
    half = (k * 0.5).call_intrinsic("floor")  # 2**k can be out of range when exp(x) is not
    return (excess + 1) * _emit_power_of_two(half) * _emit_power_of_two(k - half)


def emit_tanh(x: Vector) -> Vector:
    k, excess = _reduce_exponent(_clamp(x, 20) * 2)  # tanh(20) rounds to 1
    scale = _emit_power_of_two(k)
    expm1 = excess.call_intrinsic("fmuladd", scale, scale - 1)  # exp(2x) - 1, accurate near 0
    return (expm1 / (expm1 + 2)).call_intrinsic("copysign", x)


def emit_log1p(x: Vector) -> Vector:
    u = x + 1
    corrected = u.call_intrinsic("log") * (x / (u - 1))  # the ratio cancels the rounding of u
    return (u.is_equal(1) | u.is_equal(math.inf)).select(x, corrected)


class Lowering(NamedTuple):
    """How to emit an elementwise op."""

    emit: VectorFunction
    kinds: str  # the dtype kinds that it supports: "f" (float), "i" (integer) and "b" (bool)


_INTRINSIC_NAMES: dict[object, str] = {
    **{np.sqrt: "sqrt", np.abs: "fabs", np.floor: "floor", np.ceil: "ceil"},
    **{np.log: "log", np.sin: "sin", np.cos: "cos", kernels.power: "pow"},  # from the C library
}
COMPARISONS: dict[object, Lowering] = {
    **{f: Lowering(f, "fi") for f in (operator.lt, operator.le, operator.gt, operator.ge)},
    operator.eq: Lowering(lambda a, b: a.is_equal(b), "fib"),
    operator.ne: Lowering(lambda a, b: a.is_unequal(b), "fib"),
}
LOWERINGS: dict[object, Lowering] = {  # by the op's forward function
    **COMPARISONS,
    **{f: Lowering(f, "fi") for f in (operator.add, operator.sub, operator.mul)},
    **{f: Lowering(f, "ib") for f in (operator.and_, operator.or_)},
    **{f: Lowering(partial(emit_intrinsic, name), "f") for f, name in _INTRINSIC_NAMES.items()},
    operator.truediv: Lowering(operator.truediv, "f"),
    operator.neg: Lowering(lambda x: x * -1, "fi"),
    np.invert: Lowering(lambda x: x.is_equal(0), "b"),
    np.where: Lowering(Vector.select, "fib"),
    kernels.maximum: Lowering(emit_maximum, "fi"),
    np.minimum: Lowering(emit_minimum, "fi"),
    np.clip: Lowering(lambda x, low, high: emit_minimum(emit_maximum(x, low), high), "fi"),
    np.sign: Lowering(emit_sign, "fi"),
    np.exp: Lowering(emit_exp, "f"),
    np.tanh: Lowering(emit_tanh, "f"),
    np.log1p: Lowering(emit_log1p, "f"),
}
CONSTANT_POWERS: dict[float, VectorFunction] = {  # by exponent; NumPy also avoids `pow` for these
    0.5: partial(emit_intrinsic, "sqrt"),
    -1.0: lambda x: x.to_vector(1) / x,
    2.0: lambda x: x * x,
    3.0: lambda x: x * x * x,
    4.0: lambda x: (x * x) * (x * x),
}
