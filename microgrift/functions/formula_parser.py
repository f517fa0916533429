"""Parsing a formula in mathematical notation into a graph. The text is never executed as Python."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TypeAlias

from ..engine import Op, Operand, Value, ops
from . import elementwise
from .manipulation import to_value

Expression: TypeAlias = Value | float  # a subexpression of literals alone is folded to a float
Function: TypeAlias = Callable[..., Value]

MAX_FORMULA_LENGTH = 500

_FUNCTIONS: dict[str, Function] = {
    "abs": ops.absolute,
    "acos": elementwise.arccos,
    "arccos": elementwise.arccos,
    "arcsin": elementwise.arcsin,
    "arctan": elementwise.arctan,
    "arctan2": elementwise.arctan2,
    "asin": elementwise.arcsin,
    "atan": elementwise.arctan,
    "atan2": elementwise.arctan2,
    "ceil": elementwise.ceil,
    "clip": ops.clip,
    "cos": ops.cos,
    "cosh": elementwise.cosh,
    "elu": Value.elu,
    "exp": ops.exp,
    "expm1": ops.expm1,
    "floor": elementwise.floor,
    "leaky_relu": Value.leaky_relu,
    "ln": ops.log,
    "log": ops.log,
    "log10": elementwise.log10,
    "log1p": ops.log1p,
    "log2": elementwise.log2,
    "logaddexp": elementwise.logaddexp,
    "max": ops.maximum,
    "maximum": ops.maximum,
    "min": ops.minimum,
    "minimum": ops.minimum,
    "relu": ops.relu,
    "round": elementwise.round,
    "sigmoid": ops.sigmoid,
    "sin": ops.sin,
    "sinh": elementwise.sinh,
    "softplus": ops.softplus,
    "sqrt": ops.sqrt,
    "step": ops.step,
    "tan": elementwise.tan,
    "tanh": ops.tanh,
    "σ": ops.sigmoid,
}
_CONSTANTS = {"pi": (math.pi, "π"), "π": (math.pi, "π"), "e": (math.e, "Euler's e")}
_ASCII_OPERATORS = str.maketrans("×·⋅∗÷−–[]{}", "****/--()()")

# `re` compiles these patterns on first use, which keeps the import fast.
_IDENTIFIER = r"[^\W\d]\w*"
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = rf"{_NUMBER}|{_IDENTIFIER}|\S"
_STATEMENT = rf"(?s)(?:({_IDENTIFIER})\s*(\([\w\s,]*\))?\s*=)?(.*)"  # name(parameters) = body
_FRACTION = "[¼-¾⅐-⅞]"
_SHORT_GREEK_NAME = "chi|eta|mu|nu|phi|psi|rho|tau"
# In a name that has no value: four or more letters, or else one, with any subscript.
_IMPLICIT_NAME = rf"(?:[^\W\d_]{{4,}}|{_SHORT_GREEK_NAME}|[^\W\d])\d*(?:_\w*)?"


def formula(text: str, /, **values: Operand) -> Value:
    """Build the computation graph of a formula in mathematical notation.

    Parameters
    ----------
    text
        Statements separated by `;` or newlines, each an expression or `name = expression`. An
        expression has numbers, variables, `+ - * / ^`, implicit products such as `2x` or `wx`,
        superscripts, elementwise functions such as `tanh(x)`, and the constants `pi` and `e`.
    **values
        The value of each variable: a number, an array, a string such as `"pi/4"`, or a Value. A
        Value is used directly, so it receives its gradient, and is labeled if it has no label.

    Returns
    -------
    Value
        The result of the last statement. The result of each named statement has that label.

    Raises
    ------
    ValueError
        If `text` is invalid, ambiguous or longer than 500 characters, if a variable has no value,
        or if one of `values` is not used.

    Examples
    --------
    >>> formula("z = 2x + 1; y = z²", x=3)
    Value(data=49.0, grad=0.0, label='y')
    """
    statements = _split_statements(text)
    variables = {}
    for name, x in values.items():
        if not isinstance(x, Value):
            x = Value(parse_number(x) if isinstance(x, str) else x)
        name = _normalize_unicode(name)
        variables[name], x.label = x, x.label or name
    parser = _Parser(variables)
    for statement in statements:
        result = parser.parse_statement(statement)
    if unused_names := [name for name in variables if name not in parser.used_names]:
        raise ValueError(f"{unused_names[0]} has a value, but is not in the formula")
    return result


def list_free_variables(text: str, known_names: Iterable[str] = ()) -> list[str]:
    """Return the variables that `formula` needs values for, in order of first use.

    Parameters
    ----------
    text
        A formula. It is tokenized, but its grammar is not checked.
    known_names
        Names that are never split. Any other run of up to three letters is an implicit product,
        unless it is the name of a Greek letter. Digits and `_` start a subscript.

    Returns
    -------
    list of str
        The names that `text` uses before it assigns them, other than functions and constants.

    Raises
    ------
    ValueError
        If `text` is ambiguous or longer than 500 characters.

    Examples
    --------
    >>> list_free_variables("z = w1x1 + wx + bias; tanh(z)")
    ['w1', 'x1', 'w', 'x', 'bias']
    """
    placeholder = Value(0.0)
    parser = _Parser(dict.fromkeys(map(_normalize_unicode, known_names), placeholder))
    free_names: list[str] = []
    assigned_names: set[str] = set()
    for statement in _split_statements(text):
        assigned_name, _ = parser.tokenize_statement(statement)
        free_names += [name for name in parser.list_variables() if name not in assigned_names]
        assigned_names.add(assigned_name)
        if assigned_name:
            parser.variables[assigned_name] = placeholder
    return list(dict.fromkeys(free_names))


def parse_number(text: str) -> float:
    """Evaluate a formula that has no variables, such as `-1/2` or `2pi`."""
    if re.search(r"\d,\d", text):
        raise ValueError(
            f"the comma in {text.strip()!r} is ambiguous; write 1.5 for a decimal, and 1500 with "
            "no thousands separator"
        )
    return float(_Parser({}).parse_statement(text).item())


def _split_statements(text: str) -> list[str]:
    """Return the statements of a formula. An empty formula has one empty statement."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise ValueError(
            f"the formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH}"
        )
    statements = re.split("[;\n]", re.sub("#.*", "", text))
    return [statement for statement in statements if statement.strip()] or [""]


def _normalize_unicode(text: str) -> str:
    """Normalize text as Python normalizes identifiers, so that `wᴸ` becomes `wL`."""
    return unicodedata.normalize("NFKC", text)


def _is_superscript(character: str) -> bool:
    return unicodedata.decomposition(character).startswith("<super>")


def _normalize_notation(text: str) -> str:
    """Rewrite mathematical notation with ASCII operators and function calls."""
    text = re.sub(r"\b(np|numpy|math|torch)\.(?=[a-z])", "", text)  # as in pasted code
    text = re.sub(r"\|([^|]+)\|", r" abs(\1)", text.replace("**", "^"))
    text = "".join(  # x² becomes x^(²)
        f"^({''.join(characters)})" if is_superscript else "".join(characters)
        for is_superscript, characters in groupby(text, _is_superscript)
    )
    text = re.sub(r"√\s*([\w.]+(\^\([^()]*\)|\^[\w.]+)?)", r"√(\1)", text)  # √x^2 becomes √(x^2)
    text = re.sub(rf"(?<![\w.^])(\d+) *({_FRACTION})", r"(\1+\2)", text)  # 1½ becomes (1+½)
    text = re.sub(_FRACTION, r"(\g<0>)", text)
    text = _normalize_unicode(text).replace("⁄", "/")  # ² becomes 2, and ½ becomes 1/2
    return text.translate(_ASCII_OPERATORS).replace("√", " sqrt").strip()


class _Parser:
    """A recursive-descent parser that builds the graph as it reads this grammar.

    statement = [name [parameters] "="] sum
    sum       = product {("+" | "-") product}
    product   = power {["*" | "/"] power}
    power     = {"+" | "-"} atom ["^" power]
    atom      = number | name | "(" sum ")" | function "(" sum {"," sum} ")"
    """

    def __init__(self, variables: dict[str, Value]) -> None:
        self.variables = dict(variables)  # each named statement adds one
        self.used_names: set[str] = set()
        self.parameter_tokens: dict[str, list[str]] = {}  # for `y(x) = ...`, the tokens of `(x)`
        self.statement = ""
        self.tokens: list[str] = []  # those of the current statement that are not yet consumed
        self.constants: dict[float, Value] = {}  # one node for all uses of π, and one for e
        self.e_dependent_constants: set[Value] = set()  # e and its results, which get a label

    def parse_statement(self, text: str) -> Value:
        """Return the result of a statement, and bind it to the statement's name if it has one."""
        name, parameters = self.tokenize_statement(text)
        try:
            expression = self._parse_sum()
        except RecursionError:
            raise self._create_error("it is nested too deeply") from None
        if self.tokens:
            hint = "; separate statements with ';'" if "=" in self.tokens[1:] else ""
            raise self._create_error(f"unexpected token {self.tokens[0]!r}{hint}")
        if name in self.variables:
            raise self._create_error(f"{name} already has a value")
        result = to_value(expression)
        if name:
            if result.label:  # in `y = x`, y must be a new node, so that x keeps its label
                result = result + 0
            self.variables[name], result.label = result, name
            self.parameter_tokens[name] = re.findall(_TOKEN, parameters)
        return result

    # Tokenization

    def tokenize_statement(self, text: str) -> tuple[str, str]:
        """Set `tokens` to the body of a statement, and return its name and its parameter list."""
        self.statement = text.strip()
        if any(re.fullmatch(r"\s*[\w(](.*[\w)])?\s*", gap) for gap in text.split("|")[2:-1:2]):
            raise self._create_error("|a|b|c| could be nested; write abs(...) or add *")
        if re.search(r"√\s*[\d.]+(?![eE][-+]?\d)[A-Za-zα-ω]", text):
            raise self._create_error("√2x could be √(2x) or (√2)*x; add parentheses")
        if "\\" in text:
            raise self._create_error("LaTeX is not supported; write a/b, sqrt(x) or sin(x)")
        if indexing := re.search(rf"{_IDENTIFIER}\[\d+\]", text):
            raise self._create_error(f"indexing is not supported; use a variable for {indexing[0]}")
        text = _normalize_notation(self._normalize_variable_names(text))
        name, parameters, body = re.findall(_STATEMENT, text)[0]
        self.tokens = [
            part for token in re.findall(_TOKEN, body) for part in self._split_identifier(token)
        ]
        return name, parameters

    def list_variables(self) -> list[str]:
        """Return the variables in `tokens`, splitting each unknown identifier by its spelling."""
        names = []
        for token, next_token in zip(self.tokens, [*self.tokens[1:], ""]):
            if token in self.variables:
                names.append(token)
            elif token.isidentifier() and token not in _CONSTANTS:
                is_call = next_token == "(" and len(token) > 2 and token.isalpha()
                if is_call or token.lower() in _FUNCTIONS:
                    continue
                factors = re.findall(_IMPLICIT_NAME, token)
                if "e" in factors and "e" not in self.variables:
                    raise self._create_error(
                        f"{token} could be one name or a product with Euler's e; write "
                        f"{'*'.join(factors)}, or use a name of four or more letters"
                    )
                names += [factor for factor in factors if factor != "π"]
        return names

    def _normalize_variable_names(self, text: str) -> str:
        """Rewrite `wᴸ` as `wL` if that is a variable, so that `ᴸ` is not parsed as an exponent."""
        assigned_name = _normalize_unicode(text.partition("=")[0].strip()) if "=" in text else ""
        names = {*self.variables, assigned_name}
        for word in re.findall(r"[^\W\d²³¹⁰⁴-⁹]+", text):
            name = _normalize_unicode(word)
            if name in names and _normalize_unicode(word[0]) == word[0]:
                text = text.replace(word, name)
        return text

    def _split_identifier(self, token: str) -> list[str]:
        """Split an implicit product such as `wx` into variable names. Return other tokens whole."""
        if not token.isidentifier() or token in self.variables or token.lower() in _FUNCTIONS:
            return [token]
        # Dynamic programming: splits[n] has up to two ways to split token[:n] into names.
        splits: list[list[list[str]]] = [[[]]]
        for end in range(1, len(token) + 1):
            names = [name for name in (*self.variables, "π") if token[:end].endswith(name)]
            splits.append(
                [[*prefix, name] for name in names for prefix in splits[end - len(name)]][:2]
            )
        if len(splits[-1]) > 1:
            raise self._create_error(f"{token} could be {' or '.join(map('*'.join, splits[-1]))}")
        return splits[-1][0] if splits[-1] else [token]

    def _peek_token(self) -> str:
        """Return the next token without consuming it, or "" at the end of the statement."""
        return self.tokens[0] if self.tokens else ""

    def _consume_token(self, *candidates: str) -> str:
        """Consume and return the next token if it is one of `candidates`. Otherwise return ""."""
        return self.tokens.pop(0) if self._peek_token() in candidates else ""

    def _create_error(self, reason: str) -> ValueError:
        return ValueError(f"cannot parse {self.statement[:60]!r}: {reason}")

    # The grammar rules

    def _parse_sum(self) -> Expression:
        result = self._parse_product()
        while sign := self._consume_token("+", "-"):
            op = ops.add if sign == "+" else ops.subtract
            result = self._apply_function(op, result, self._parse_product())
        return result

    def _parse_product(self) -> Expression:
        result, symbol = self._parse_power(), ""
        while True:
            follows_division, symbol = symbol == "/", self._consume_token("*", "/")
            if not symbol:  # either an implicit product or the end of the product
                if self._peek_token() != "(" and not self._peek_token().isidentifier():
                    return result
                if follows_division:
                    raise self._create_error("a/bc could be (a/b)*c or a/(b*c); add parentheses")
            op = ops.divide if symbol == "/" else ops.multiply
            result = self._apply_function(op, result, self._parse_power())

    def _parse_power(self) -> Expression:
        is_negative = False
        while sign := self._consume_token("+", "-"):
            is_negative ^= sign == "-"
        if self.tokens[:2] == ["e", "^"] and "e" not in self.variables:
            del self.tokens[:2]
            is_parenthesized = self._peek_token() == "("
            result = self._apply_function(ops.exp, self._parse_power())
            next_token = self._peek_token()
            if not is_parenthesized and (next_token.isidentifier() or next_token == "("):
                raise self._create_error("e^2x could be e^(2x) or (e^2)*x; add parentheses")
        else:
            result = self._parse_atom()
            if self._consume_token("^"):
                result = self._apply_function(ops.power, result, self._parse_power())
        return self._apply_function(ops.negative, result) if is_negative else result

    def _parse_atom(self) -> Expression:
        if not self.tokens:
            raise self._create_error("expected an operand at the end")
        token = self.tokens.pop(0)
        if token in self.variables:
            return self._parse_variable(token)
        if token in _CONSTANTS:
            return self._parse_constant(token)
        if token == "(":
            return self._parse_arguments("a pair of parentheses", 1)[0]
        return self._parse_call(token) if token.isidentifier() else self._parse_literal(token)

    def _parse_variable(self, name: str) -> Value:
        self.used_names.add(name)
        # After `y(x) = ...`, `y(x)` means y. `y(3)` is an error, and not the product y * 3.
        if (parameters := self.parameter_tokens.get(name)) and self._peek_token() == "(":
            if self.tokens[: len(parameters)] != parameters:
                raise self._create_error(f"{name} is defined only as {name}{''.join(parameters)}")
            del self.tokens[: len(parameters)]
        return self.variables[name]

    def _parse_constant(self, name: str) -> Value:
        number, label = _CONSTANTS[name]
        constant = self.constants.setdefault(number, Value(number, label, requires_grad=False))
        if name == "e":
            self.e_dependent_constants.add(constant)
        return constant

    def _parse_literal(self, token: str) -> float:
        if not re.fullmatch(_NUMBER, token):
            raise self._create_error(f"expected a number, a name or '(', got {token!r}")
        # With a variable named e, `2e-1` could be 2*e - 1. `1e-1` is always a number.
        if "e" in self.variables and re.match(r"(?!1e).*e[-+]", token):
            raise self._create_error(
                f"{token} could be {float(token):f} or use the variable e; write a decimal or add *"
            )
        return float(token)

    def _parse_call(self, name: str) -> Expression:
        function, has_arguments = _FUNCTIONS.get(name.lower()), self._consume_token("(")
        if function and has_arguments:
            operand_count = len(function.rules) if isinstance(function, Op) else 1
            return self._apply_function(function, *self._parse_arguments(name, operand_count))
        if has_arguments:
            raise ValueError(f"unknown function {name}; expected one of {', '.join(_FUNCTIONS)}")
        if function:
            raise ValueError(f"{name} is a function; write {name}(...), with any exponent after it")
        raise ValueError(f"{name} has no value; add {name}=NUMBER")

    def _parse_arguments(self, description: str, expected_count: int) -> list[Expression]:
        arguments = [self._parse_sum()]
        while self._consume_token(","):
            arguments.append(self._parse_sum())
        if not self._consume_token(")"):
            raise self._create_error("expected a closing parenthesis")
        if len(arguments) != expected_count:
            raise self._create_error(
                f"{description} takes {expected_count} argument(s), got {len(arguments)}"
            )
        return arguments

    def _apply_function(self, function: Function, *operands: Expression) -> Expression:
        """Record a function call in the graph, or fold it to a float if every operand is one."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        if not values:
            return function(*map(to_value, operands)).item()
        result = function(*operands)
        # A constant records no inputs, so only its label can show that `e` was not a variable.
        if not result.requires_grad and not self.e_dependent_constants.isdisjoint(values):
            result.label = "from Euler's e"
            self.e_dependent_constants.add(result)
        return result
