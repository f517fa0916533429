"""`Figure`: output to files and notebooks."""

import pytest

import microgrift as mg
from microgrift import Value, draw
from tests.helpers.svg import SPECIAL_LABELS


@pytest.mark.slow
@pytest.mark.parametrize(
    "file_format, expected_prefix",
    [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_figure_saves_without_dot_on_path(file_format, expected_prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    draw(sum(Value(1, label) for label in SPECIAL_LABELS)).save(tmp_path / f"graph.{file_format}")
    assert (tmp_path / f"graph.{file_format}").read_bytes().startswith(expected_prefix)


def test_figure_save_expands_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    mg.draw(mg.Value(1)).save("~/graph.dot")
    assert (tmp_path / "graph.dot").read_text("utf-8").startswith("digraph")


def test_figure_save_rejects_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        draw(Value(1)).save(tmp_path / "graph.jpg")


def test_figure_has_png_output_for_untrusted_notebook():
    assert draw(Value(1))._repr_png_().startswith(b"\x89PNG")
