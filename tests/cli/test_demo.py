"""The printed results and the output files of `microgrift demo`."""

import pytest

from microgrift.cli import main
from microgrift.cli.demo import _write_new_file


@pytest.mark.slow
def test_demo_trains_both_models_and_preserves_existing_files(tmp_path, capsys):
    (tmp_path / "xor-graph.svg").write_text("existing")
    for _ in range(2):
        assert main(["demo", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    gradient_descent_line, least_squares_line = lines[1:3]
    assert gradient_descent_line.split()[-6:] == least_squares_line.split()[-6:]
    xor_outputs = [float(line.split()[-1]) for line in lines[6:10]]
    assert xor_outputs == pytest.approx([0, 1, 1, 0], abs=0.01)
    assert (tmp_path / "xor-graph.svg").read_text() == "existing"
    assert "<svg" in (tmp_path / "xor-graph-2.svg").read_text("utf-8")
    assert "data:image/" in (tmp_path / "xor-learning.html").read_text("utf-8")
    assert len(list(tmp_path.iterdir())) == 10


def test_write_new_file_numbers_name_only_for_different_content(tmp_path):
    for content in (b"first", b"second", b"first", b"second"):
        assert _write_new_file(tmp_path / "plot.svg", content).read_bytes() == content
    assert {path.name for path in tmp_path.iterdir()} == {"plot.svg", "plot-2.svg"}
