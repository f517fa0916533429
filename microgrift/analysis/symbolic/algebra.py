"""Expression trees, with enough simplification to print a derivative as a textbook would."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

from ...engine import Op, array_ops, ops

Expression: TypeAlias = "Symbol | Call | Product | Sum"
Factors: TypeAlias = tuple[tuple[Expression, int], ...]  # (base, exponent) pairs

# The result of each is zero if any operand is zero.
_MULTILINEAR_OPS = (ops.matmul, ops.sum, array_ops.outer, array_ops.transpose)


@dataclass(frozen=True)
class Symbol:
    """A named variable."""

    name: str
    is_tensor: bool = False
    is_count: bool = False  # the n of a mean, which is printed with the coefficient: (2/n)·x


@dataclass(frozen=True)
class Call:
    """An application of a function or an operator, which is not simplified."""

    function: str
    arguments: tuple[Expression, ...]
    is_tensor: bool = False
    extra_arguments: str = ""  # text such as `axis=0`
    op: Op | None = None


@dataclass(frozen=True)
class Product:
    """A coefficient times factors with integer exponents. With no factors, it is a constant."""

    coefficient: float
    factors: Factors = ()

    @property
    def is_tensor(self) -> bool:
        return any(base.is_tensor for base, _ in self.factors)


@dataclass(frozen=True)
class Sum:
    """A sum of two or more terms."""

    terms: tuple[Product, ...]

    @property
    def is_tensor(self) -> bool:
        return any(term.is_tensor for term in self.terms)


def is_constant(expression: Expression) -> bool:
    """Return whether `expression` is a numeric literal."""
    return isinstance(expression, Product) and not expression.factors


def list_symbol_names(expression: Expression) -> list[str]:
    """Return the distinct names in `expression`, in order of first occurrence."""
    if isinstance(expression, Symbol):
        return [expression.name]
    if isinstance(expression, Product):
        children = tuple(base for base, _ in expression.factors)
    else:
        children = expression.arguments if isinstance(expression, Call) else expression.terms
    return list(dict.fromkeys(name for child in children for name in list_symbol_names(child)))


def list_factor_names(expression: Expression) -> list[str]:
    """Return the names of the symbols that make `expression` zero if they are zero."""
    if isinstance(expression, Product):
        bases = [base for base, exponent in expression.factors if exponent > 0]
        return [name for base in bases for name in list_factor_names(base)]
    if isinstance(expression, Call) and expression.op in _MULTILINEAR_OPS:
        return [name for argument in expression.arguments for name in list_factor_names(argument)]
    return [expression.name] if isinstance(expression, Symbol) else []


def _to_product(expression: Expression) -> Product:
    return expression if isinstance(expression, Product) else Product(1.0, ((expression, 1),))


def _simplify_product(coefficient: float, exponents: dict[Expression, int]) -> Expression:
    factors = tuple((base, n) for base, n in exponents.items() if n and coefficient)
    if len(factors) == 1 and factors[0][1] == 1:
        base = factors[0][0]
        if coefficient == 1:
            return base
        if coefficient < 0 and isinstance(base, Sum) and len(base.terms) == 2:
            a, b = base.terms
            if b.coefficient < 0 < a.coefficient:  # rewrite -(a - b) as b - a
                terms = Product(-b.coefficient, b.factors), Product(-a.coefficient, a.factors)
                return _simplify_product(-coefficient, {Sum(terms): 1})
    return Product(coefficient, factors)


def multiply(a: Expression, b: Expression) -> Expression:
    """Return `a * b`, adding the exponents of equal bases."""
    a, b = _to_product(a), _to_product(b)
    exponents = dict(a.factors)
    for base, exponent in b.factors:
        exponents[base] = exponents.get(base, 0) + exponent
    return _simplify_product(a.coefficient * b.coefficient, exponents)


def exponentiate(base: Expression, exponent: Expression) -> Expression:
    """Return `base ** exponent`, distributing a small integer exponent over the factors."""
    n, product = _to_product(exponent).coefficient, _to_product(base)
    is_small_integer = is_constant(exponent) and n % 1 == 0 and abs(n) <= 20
    if is_small_integer and 1e-9 < abs(product.coefficient) < 1e9:
        exponents = {factor: m * int(n) for factor, m in product.factors}
        return _simplify_product(product.coefficient**n, exponents)
    return Call("**", (base, exponent), base.is_tensor or exponent.is_tensor, op=ops.power)


def divide(a: Expression, b: Expression) -> Expression:
    """Return `a / b`, canceling common factors."""
    divisor = _to_product(b)
    if not divisor.coefficient or not math.isfinite(divisor.coefficient):
        return multiply(a, Product(1.0, ((b, -1),)))
    inverse_factors = tuple((base, -exponent) for base, exponent in divisor.factors)
    return multiply(a, Product(1 / divisor.coefficient, inverse_factors))


def negate(a: Expression) -> Expression:
    """Return `-a`."""
    return multiply(Product(-1.0), a)


def add(a: Expression, b: Expression) -> Expression:
    """Return `a + b`, combining like terms."""
    coefficients: dict[Factors, float] = {}
    for operand in (a, b):
        for term in operand.terms if isinstance(operand, Sum) else [_to_product(operand)]:
            coefficients[term.factors] = coefficients.get(term.factors, 0.0) + term.coefficient
    terms = [Product(c, factors) for factors, c in coefficients.items() if c]
    if not terms:
        return Product(0.0)
    if len(terms) == 1:
        return _simplify_product(terms[0].coefficient, dict(terms[0].factors))
    return Sum(tuple(terms))


def subtract(a: Expression, b: Expression) -> Expression:
    """Return `a - b`, combining like terms."""
    return add(a, negate(b))
