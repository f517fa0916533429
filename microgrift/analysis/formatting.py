"""Formatting numbers, and escaping text for DOT, Markdown and LaTeX."""

import html
import re
import unicodedata

import numpy as np

from ..utils import Data, get_shape

MAX_LABEL_LENGTH = 80


def format_number(x: Data, digits: int = 4) -> str:
    """Format a scalar with `digits` significant digits. Below 1e7, no integer digit is dropped."""
    if isinstance(x, bool | np.bool_):
        return str(bool(x)).lower()
    x = float(x) + 0.0  # converts -0 to 0
    if 10**digits - 0.5 <= abs(x) < 1e7:
        return f"{x:.0f}"
    return f"{x:.{digits}g}"


def is_small(data: Data) -> bool:
    """Return whether `data` is small enough to display every element."""
    shape = get_shape(data)
    max_length = 6 if len(shape) == 2 else 10
    return len(shape) <= 2 and 0 < np.size(data) <= 24 and max(shape, default=1) <= max_length


def get_max_magnitude(data: Data) -> float:
    """Return the largest finite absolute value in `data`, or 0 if there is none."""
    magnitudes = np.abs(np.asarray(data, float))
    return float(magnitudes.max(initial=0.0, where=np.isfinite(magnitudes)))


def summarize_array(data: Data) -> str:
    """Describe the range of the elements, or the number that are nan."""
    array = np.asarray(data)
    if not array.size:
        return "empty"
    if nan_count := np.count_nonzero(np.isnan(array)):
        return f"{nan_count:,} of {array.size:,} are nan"
    minimum, maximum = array.min(), array.max()
    if minimum == maximum:
        return f"all {format_number(minimum, 3)}"
    return f"{format_number(minimum, 3)} to {format_number(maximum, 3)}"


def pluralize_noun(count: int, noun: str) -> str:
    """Return a phrase such as "1 path" or "2 paths"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def to_printable(label: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Convert `label` to text, truncate it to `max_length`, and escape its control characters."""
    text = str(label)
    text = text if len(text) <= max_length else text[: max_length - 1] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text).strip()


def escape_dot(text: str) -> str:
    """Escape `text` for an HTML-like label, in which Graphviz also interprets backslashes."""
    return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;") or " "


def format_dot_color(markup: str, color: str) -> str:
    """Set the font color of `markup`, which must already be escaped."""
    return f'<FONT COLOR="{color}">{markup}</FONT>'


def format_dot_table(rows: list[str], attributes: str = 'BORDER="0"') -> str:
    """Return a table for an HTML-like label. Each of `rows` is a string of `<TD>` elements."""
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f"<TABLE {attributes}>{body}</TABLE>"


def escape_markdown(text: str) -> str:
    """Return `text` as a code span, whose delimiter is longer than any run of backticks in it."""
    max_run_length = max(map(len, re.findall("`+", text)), default=0)
    delimiter = "`" * (max_run_length + 1)
    return f"{delimiter} {text} {delimiter}" if max_run_length else f"`{text}`"


_LATEX_SYMBOLS = {
    **{"∂": r"\partial", "×": r"\times", "·": r"\cdot", "→": r"\to", "…": r"\ldots"},
    **{"∇": r"\nabla", "∞": r"\infty", "²": "{}^2", "³": "{}^3", "ᵀ": r"{}^\top", "′": "'"},
    **{"≤": r"\le", "≥": r"\ge", "−": "-", "⊙": r"\odot", "⊗": r"\otimes", "λ": r"\lambda"},
}
_LATEX_GREEK = dict(
    zip(
        "αβγδεζηθικμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau "  # noqa: SIM905
        "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
    )
)
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0307\u0308\u030c\u0327", "`'^~=.\"vc"))


def escape_latex(text: str) -> str:
    """Escape `text` for pdflatex. A character that its fonts lack is shown as its code point."""
    return "".join(map(_escape_latex_character, text))


def _escape_latex_character(char: str) -> str:
    if char.isascii():
        if char.isalnum() or char in " .,:;()+=/":
            return char
        # Only the typewriter font has every ASCII character at its ASCII position.
        return rf"\texttt{{\symbol{{{ord(char)}}}}}"
    if char in _LATEX_SYMBOLS or char in _LATEX_GREEK:
        symbol = _LATEX_SYMBOLS.get(char) or "\\" + _LATEX_GREEK[char]
        return rf"\ensuremath{{{symbol}}}"
    if (decomposition := unicodedata.decomposition(char)).startswith(("<sub>", "<super>")):
        command = r"\textsubscript" if "<sub>" in decomposition else r"\textsuperscript"
        return f"{command}{{{escape_latex(unicodedata.normalize('NFKC', char))}}}"
    letter, *accents = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _LATEX_ACCENTS:
        return rf"\textrm{{\{_LATEX_ACCENTS[accents[0]]}{{{letter}}}}}"
    return f"(U+{ord(char):04X})"
