"""Printing expressions and data as plain text, LaTeX or Markdown."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from ...engine import indexing, ops
from ...utils import Array, Data, Shape, get_shape
from ..formatting import escape_latex, format_number, is_small, summarize_array
from .algebra import Call, Expression, Product, Sum, Symbol

# Precedence levels, lowest first. An operand below the required level is parenthesized.
COMPARISON, SUM, MATMUL, PRODUCT, POWER, ATOM = range(6)
MAX_ARGUMENTS = 6  # further arguments of a call are elided
TRANSPOSE_SYMBOL = "ᵀ"

_BOOLEAN_OPERATORS = ("<", "<=", ">", ">=", "==", "!=", "&", "|")
_INFIX_PRECEDENCE = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "@": MATMUL, "⊗": MATMUL}
_ATOMIC_NAME_PATTERN = r"[\w.#'\[\],]+"
_SUPERSCRIPT_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class TextNotation:
    """Plain text, such as `1 - y²`. Subclasses override the tokens and inherit the precedence.

    Parameters
    ----------
    digits
        The number of significant digits.
    names
        All the names in the document, so that no two of them are printed identically.
    """

    times, dot, hadamard, arrow, plus_equals = " × ", "·", " ⊙ ", " → ", " += "
    blank = "______"

    def __init__(self, digits: int = 4, names: Iterable[str] = ()) -> None:
        self.digits = digits
        self.names = set(names)

    def format_text(self, text: str) -> str:
        return text

    def format_name(self, name: str) -> str:
        return name

    def format_number(self, x: Data) -> str:
        return format_number(x, self.digits)

    def format_operator(self, operator: str) -> str:
        return operator

    def format_power(self, base: str, exponent: Expression) -> str:
        text = self.format_expression(exponent, ATOM)
        return base + text.translate(_SUPERSCRIPT_DIGITS) if text.isdecimal() else f"{base}^{text}"

    def format_transpose(self, base: str) -> str:
        return base + TRANSPOSE_SYMBOL

    def format_fraction(self, numerator: str, denominator: str, is_compound: bool) -> str:
        """Format a quotient. `is_compound` is whether `denominator` has several factors."""
        return f"{numerator}/({denominator})" if is_compound else f"{numerator}/{denominator}"

    def format_partial(self, output_name: str, input_name: str) -> str:
        """Format the symbol of a partial derivative, such as `∂L/∂x`."""
        names = (output_name, input_name)
        return "/".join(
            f"∂{x}" if re.fullmatch(_ATOMIC_NAME_PATTERN, x) else f"∂({x})" for x in names
        )

    def format_factors(self, factors: Sequence[Data]) -> list[str]:
        """Format each factor of a numeric product."""
        return [self.format_data(x, parenthesize_negative=i > 0) for i, x in enumerate(factors)]

    def format_product(self, factors: Sequence[Data]) -> str:
        """Format a numeric product, such as `-2 × (-3)`."""
        return self.times.join(self.format_factors(factors))

    def format_data(self, data: Data, parenthesize_negative: bool = False) -> str:
        """Format a scalar, the elements of a small array, or a summary of a large one."""
        if not (shape := get_shape(data)):
            text = self.format_number(data)
            return f"({text})" if parenthesize_negative and data < 0 else text
        if not is_small(data):
            return self.format_text(f"({shape} array, {summarize_array(data)})")
        return self.format_matrix(np.vectorize(self.format_number, [object])(data))

    def format_matrix(self, cells: Array) -> str:
        """Format a 1-D or 2-D array of strings."""
        items = cells if cells.ndim == 1 else map(self.format_matrix, cells)
        return f"[{', '.join(items)}]"

    def format_blank(self, shape: Shape) -> str:
        """Format the space in which a student writes an answer of the given shape."""
        cells = np.full(shape, self.blank, object)
        return self.format_matrix(cells) if shape and is_small(cells) else self.blank

    def format_expression(self, expression: Expression, min_precedence: int = COMPARISON) -> str:
        """Format `expression`, in parentheses if its precedence is below `min_precedence`."""
        text, precedence = self._render_expression(expression)
        return text if precedence >= min_precedence else f"({text})"

    # Each `_render` method returns the text and the precedence of its outermost operator.

    def _render_expression(self, expression: Expression) -> tuple[str, int]:
        if isinstance(expression, Symbol):  # a label such as "a + b" needs parentheses
            is_atomic = re.fullmatch(_ATOMIC_NAME_PATTERN, expression.name)
            return self.format_name(expression.name), ATOM if is_atomic else SUM
        if isinstance(expression, Sum):
            first, *rest = (self.format_expression(term, SUM) for term in expression.terms)
            return first + "".join(f" - {x[1:]}" if x[0] == "-" else f" + {x}" for x in rest), SUM
        if isinstance(expression, Product):
            return self._render_product(expression)
        return self._render_call(expression)

    def _render_product(self, product: Product) -> tuple[str, int]:
        if product.coefficient < 0:
            negation = Product(-product.coefficient, product.factors)
            return "-" + self._render_product(negation)[0], SUM
        magnitude = abs(product.coefficient)
        count_factors = [
            (base, n)
            for base, n in product.factors
            if n == -1 and isinstance(base, Symbol) and base.is_count
        ]
        other_factors = tuple(x for x in product.factors if x not in count_factors)
        if count_factors and other_factors:  # (2/n)·x
            scale = self.format_fraction(self.format_number(magnitude), "n", is_compound=False)
            scale = f"({scale})" if "/" in scale else scale
            remainder = self.format_expression(Product(1.0, other_factors), PRODUCT)
            return scale + self.dot + remainder, PRODUCT

        numerator_factors = [(base, n) for base, n in product.factors if n > 0]
        denominator_factors = [(base, -n) for base, n in product.factors if n < 0]
        numerator, denominator = magnitude, 1.0
        if math.isfinite(magnitude) and (
            denominator_factors or float(format_number(magnitude, self.digits)) != magnitude
        ):
            ratio = Fraction(magnitude).limit_denominator(100)  # x/3 is clearer than 0.3333·x
            if 0 < ratio.numerator < 1000 and math.isclose(ratio, magnitude):
                numerator, denominator = ratio.numerator, ratio.denominator
        text = self._format_monomial(numerator, numerator_factors)
        if denominator_factors or denominator != 1:
            is_compound = len(denominator_factors) + (denominator != 1) > 1
            divisor = self._format_monomial(denominator, denominator_factors)
            return self.format_fraction(text, divisor, is_compound), PRODUCT
        has_exponent = "e" in format_number(numerator)  # LaTeX prints 2e7 as a product, 2·10⁷
        if len(numerator_factors) + (numerator != 1) > 1 or has_exponent:
            return text, PRODUCT
        return text, POWER if numerator_factors else ATOM

    def _format_monomial(self, coefficient: float, factors: list[tuple[Expression, int]]) -> str:
        text = self.format_number(coefficient) if coefficient != 1 or not factors else ""
        follows_tensor = False
        for base, exponent in factors:
            if text:
                text += self.hadamard if follows_tensor and base.is_tensor else self.dot
            if exponent == 1:
                text += self.format_expression(base, POWER)
            else:
                text += self.format_power(self.format_expression(base, ATOM), Product(exponent))
            follows_tensor = follows_tensor or base.is_tensor
        return text

    def _render_call(self, call: Call) -> tuple[str, int]:
        function, arguments = call.function, call.arguments
        if call.op is ops.power:
            base = self.format_expression(arguments[0], ATOM)
            return self.format_power(base, arguments[1]), POWER
        if call.op is ops.negative:
            return f"-{self.format_expression(arguments[0], POWER)}", SUM
        if call.op is indexing.index:
            subscript = self.format_text(f"[{call.extra_arguments}]")
            return self.format_expression(arguments[0], ATOM) + subscript, ATOM
        if function == TRANSPOSE_SYMBOL:
            return self.format_transpose(self.format_expression(arguments[0], ATOM)), POWER
        if function in _BOOLEAN_OPERATORS and len(arguments) == 2:
            left, right = map(self.format_expression, arguments)
            # An Iverson bracket, which is 1 if the condition is true and 0 otherwise.
            return f"[{left} {self.format_operator(function)} {right}]", ATOM
        if function in _INFIX_PRECEDENCE and len(arguments) == 2:
            precedence = _INFIX_PRECEDENCE[function]
            minima = (POWER, POWER) if precedence == MATMUL else (precedence, precedence + 1)
            left, right = map(self.format_expression, arguments, minima)
            return f"{left} {self.format_operator(function)} {right}", precedence
        texts = [self.format_expression(argument) for argument in arguments[:MAX_ARGUMENTS]]
        if len(arguments) > MAX_ARGUMENTS:
            texts.append(self.format_text("…"))
        if call.extra_arguments:
            texts.append(self.format_text(call.extra_arguments))
        return f"{self.format_text(function)}({', '.join(texts)})", ATOM


class LatexNotation(TextNotation):
    """LaTeX source for math mode."""

    times, dot, hadamard, arrow = r" \times ", r" \cdot ", r" \odot ", r" \to "
    plus_equals = r" \mathrel{{+}{=}} "
    blank = r"\boxed{\phantom{\dfrac{0000000}{0}}}"
    row_separator = r" \\ "
    operators = {
        **{"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "&": r"\land", "|": r"\lor"},
        **{"*": r"\cdot", "@": r"\,", "⊗": r"\otimes"},
    }

    def format_text(self, text: str) -> str:
        return rf"\text{{{escape_latex(text)}}}"

    def format_name(self, name: str) -> str:
        """Subscript `w1`, `w_1`, `net_h1` and `z1[0]`, but not `w1` if `w_1` is also a name."""
        match = re.fullmatch(r"([A-Za-z]+|[α-ω])(?:_([A-Za-z0-9]+)|([0-9]*))(\[[0-9,]+\])?", name)
        if not match:
            return self.format_text(name)
        stem, suffix, digits, index = match.groups("")
        if digits and f"{stem}_{digits}" in self.names:
            return self.format_text(name)
        base = stem if len(stem) == 1 and stem.isascii() else self.format_text(stem)
        subscript = suffix or digits
        return base + (f"_{{{subscript}}}" if subscript else "") + index

    def format_number(self, x: Data) -> str:
        text = format_number(x, self.digits)
        if not text[-1].isdigit():  # nan, inf or a bool
            return self.format_text(text)
        mantissa, _, exponent = text.partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def format_matrix(self, cells: Array) -> str:
        rows = self.row_separator.join(" & ".join(row) for row in np.atleast_2d(cells))
        return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"

    def format_operator(self, operator: str) -> str:
        return self.operators.get(operator, operator)

    def format_power(self, base: str, exponent: Expression) -> str:
        return f"{{{base}}}^{{{self.format_expression(exponent)}}}"

    def format_transpose(self, base: str) -> str:
        return rf"{{{base}}}^\top"

    def format_fraction(self, numerator: str, denominator: str, is_compound: bool) -> str:
        return rf"\frac{{{numerator}}}{{{denominator}}}"

    def format_partial(self, output_name: str, input_name: str) -> str:
        numerator, denominator = self.format_name(output_name), self.format_name(input_name)
        return rf"\frac{{\partial {numerator}}}{{\partial {denominator}}}"


class MarkdownNotation(LatexNotation):
    r"""Math between `$$`. Text that could be parsed as markup is replaced by a symbol in `legend`.

    Jupyter extracts math before it parses the Markdown, and GitHub does so afterwards. The output
    must therefore be unchanged by Markdown: it has no backslash before punctuation, as in `\\`
    or `\,`, and no underscore that can open emphasis.
    """

    row_separator = r" \cr "
    operators = LatexNotation.operators | {"<": r"\lt", ">": r"\gt", "@": r"\ "}

    def __init__(self, digits: int = 4, names: Iterable[str] = ()) -> None:
        super().__init__(digits, names)
        self.legend: dict[str, str] = {}  # the symbol that replaces each text

    def format_text(self, text: str) -> str:
        text = text.replace("_", " ") if text.isidentifier() and text not in self.names else text
        is_plain = re.fullmatch(r"(\w|[ .,:;()=/'…-]|\[[\w ,:.-]*\](?!\())*", text)
        if is_plain and not re.search(r"_|://|www\.", text):  # GitHub turns a URL into a link
            return rf"\text{{{text}}}"
        return self.legend.setdefault(text, rf"\square_{{{len(self.legend) + 1}}}")

    def format_name(self, name: str) -> str:
        stem, _, occurrence = name.partition("#")  # the second Value labeled "x" is named "x#2"
        if occurrence.isdecimal():
            latex = f"{super().format_name(stem)}^{{({occurrence})}}"
        else:
            latex = super().format_name(name)
        return latex.replace("}_{", "} _ {")  # between punctuation, an underscore opens emphasis
