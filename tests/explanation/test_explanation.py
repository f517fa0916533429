"""`explain` and `Explanation`: size limits, saving, printing and notebook output."""

import os
import subprocess
import sys

import pytest

from microgrift import Value, explain


@pytest.mark.slow
def test_explain_truncates_large_graph_and_rejects_larger_one(monkeypatch):
    total = sum(Value(i) for i in range(2000))
    explanation = explain(total)
    assert len(explanation.steps) == 3999 and "… and 2,999 more …" in str(explanation)
    assert len(explanation.render("html")) < 100_000
    monkeypatch.setattr(sys.modules["microgrift.explanation.explanation"], "MAX_VALUES", 1000)
    with pytest.raises(ValueError, match="up to 1,000 values"):
        explain(total)


def test_save_expands_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    explanation = explain(Value(1) * 2)
    explanation.save("~/steps.txt")
    assert (tmp_path / "steps.txt").read_bytes() == explanation.render("txt")


@pytest.mark.slow
@pytest.mark.parametrize(
    "encoding, expected", [("cp1252", "UnicodeEncodeError"), ("utf-8", "∂out/∂x = 2")]
)
def test_print_follows_documented_encoding_setting(encoding, expected):
    source = "import microgrift as mg; print(mg.explain(mg.Value(1, 'x') * 2))"
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    process = subprocess.run([sys.executable, "-c", source], capture_output=True, env=environment)
    assert expected in (process.stdout + process.stderr).decode(encoding)


def test_notebook_output_has_text_fallback():
    fallback_html = explain(Value(2, "x") * 3)._repr_html_().split("</iframe>")[1]
    assert "∂out/∂x = 3" in fallback_html


@pytest.mark.parametrize("file_format, blank", [("pdf", False), ("html", True)])
def test_render_rejects_unsupported_format(file_format, blank):
    with pytest.raises(ValueError, match=f"got file_format='{file_format}'"):
        explain(Value(1) * 2).render(file_format, blank=blank)
