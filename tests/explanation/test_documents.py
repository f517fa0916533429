"""The text, Markdown and LaTeX exports, and their blank worksheet forms."""

import html
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

import microgrift as mg
from microgrift import Value, explain
from tests.helpers.dependencies import import_optional
from tests.helpers.latex import compile_latex
from tests.helpers.svg import SPECIAL_LABELS


@pytest.fixture
def special_explanation():
    """An explanation whose labels contain the metacharacters of every output format."""
    op = mg.Op("$\\bad{", np.negative, lambda g, out, x: -g)
    scalars = sum(
        op(Value(i + 1, label)) ** Value(1e-7) / 3 for i, label in enumerate(SPECIAL_LABELS)
    )
    tensors = mg.cross_entropy(mg.MLP(2, [3, 2], "relu", seed=0)([1, 2])[::-1], 0)
    return explain(scalars + tensors)


def test_text_and_markdown_escape_labels(special_explanation, tmp_path):
    special_explanation.save(tmp_path / "e.txt")
    special_explanation.save(tmp_path / "e.md")
    rendered = MarkdownIt().render((tmp_path / "e.md").read_text("utf-8"))
    for label in SPECIAL_LABELS:
        assert f"  {label} = " in (tmp_path / "e.txt").read_text("utf-8")
        assert f"<code>{html.escape(label)}<" in rendered or rf"\text{{{label}}}" in rendered
    assert set(re.findall(r"<(\w+)", rendered)) == {"h2", "p", "code"}


@pytest.mark.slow
def test_latex_export_compiles(special_explanation, tmp_path):
    special_explanation.save(tmp_path / "e.tex")
    compile_latex(tmp_path / "e.tex")


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize("detail", ["ops", "names"])
def test_markdown_math_is_unchanged_by_github_parser(special_explanation, detail, blank):
    """Jupyter passes the source between `$$` to MathJax, and GitHub passes the parsed text."""
    labels = ["net_h1", "out_h1", "www.example.com", "see http://example.com", "x[_i_]", "net_h1"]
    named_sum = sum(Value(2, label) for label in labels)
    matrix_loss = ((Value([[1, 2], [3, 4]], "W") @ Value(np.eye(2), "X")).relu() ** 2).sum()
    cmarkgfm = import_optional("cmarkgfm")
    for explanation in (special_explanation, explain(named_sum * matrix_loss, detail=detail)):
        source = explanation.render("md", blank=blank).decode()
        rendered = cmarkgfm.github_flavored_markdown_to_html(source)
        expected = re.findall(r"^\$\$\n(.+)\n\$\$$", source, re.M)
        actual = re.findall(r"<p>\$\$\n(.+)\n\$\$</p>", rendered)
        assert expected and list(map(html.unescape, actual)) == expected
        assert source.count("\n$$\n") == 2 * len(expected)


def render_worksheets(error, detail, blank):
    explanation = mg.explain(error, detail=detail)
    documents = [
        explanation.render(file_format, blank=blank).decode()
        for file_format in ("txt", "md", "tex")
    ]
    return [mg.draw(error, detail=detail, blank=blank).source, *documents]


def build_exercise(x):
    W, b = Value([[1.5, -2.5], [0.25, 4]]), Value(x)
    h = (W[:, 0] * b + W[:, 1]).relu()
    error = mg.maximum(h.sum(), 3).log() * b
    error.backward()
    return error


@pytest.mark.parametrize("detail", ["ops", "names"])
def test_blank_worksheet_contains_no_answer(detail):
    """The blank worksheets of two exercises differ only in the leaf that differs."""
    first, second = build_exercise(7.125), build_exercise(-9.625)
    for first_sheet, second_sheet in zip(
        render_worksheets(first, detail, True), render_worksheets(second, detail, True)
    ):
        assert (
            first_sheet != second_sheet and first_sheet.replace("7.125", "-9.625") == second_sheet
        )
    assert all(
        f"{first.data:.4g}" in solution for solution in render_worksheets(first, detail, False)
    )


def test_blank_worksheet_compiles_as_latex(tmp_path):
    explain(build_exercise(1)).save(tmp_path / "e.tex", blank=True)
    compile_latex(tmp_path / "e.tex")


def test_blank_worksheet_rejects_html_format(tmp_path):
    with pytest.raises(ValueError, match="must end in .txt, .md, .tex$"):
        explain(build_exercise(1)).save(tmp_path / "e.html", blank=True)


@pytest.mark.parametrize("detail", ["ops", "names"])
def test_blank_worksheet_omits_results_that_require_no_gradient(detail):
    def render_blank_worksheets(x):
        z = Value(x, "x") * 3
        z.label = "z"
        with mg.no_grad():
            scale = z * 2
        return render_worksheets(
            z * z.detach() * (z > 0) * (2 * z.detach()) * scale, detail, blank=True
        )

    first, second = render_blank_worksheets(7.125), render_blank_worksheets(-9.625)
    assert [sheet.replace("7.125", "-9.625") for sheet in first] == second
    assert "= detach(z) = ______" in first[1] and "= [z > 0] = ______" in first[1]
