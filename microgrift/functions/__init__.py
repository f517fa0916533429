"""NumPy's functions for Values, built from the engine's ops, and the formula parser.

Each module ends with a table that it adds to `NUMPY_OVERRIDES`, so importing this package makes
calls such as `np.exp(v)` differentiable. An override receives the required arguments by position,
and the optional ones under NumPy's keywords, unless they have NumPy's default values.
"""

from . import linalg, reductions, windows  # noqa: F401
from .diagonals import diagonal
from .elementwise import maximum, minimum, where
from .formula_parser import formula, list_free_variables, parse_number
from .manipulation import concatenate, stack, to_operand, to_value
from .rearrangement import flip

__all__ = [
    "concatenate",
    "diagonal",
    "flip",
    "formula",
    "list_free_variables",
    "maximum",
    "minimum",
    "parse_number",
    "stack",
    "to_operand",
    "to_value",
    "where",
]
