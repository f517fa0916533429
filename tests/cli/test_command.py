"""The arguments, output and exit status of `microgrift draw` and `microgrift explain`."""

import subprocess
import sys

import pytest

from microgrift.cli import main


@pytest.mark.parametrize(
    "assignments", [["x", "=", "1/2", "y", "=", "-pi"], ["x=0.5,", "y=−π"], ["x=½, y=-3.14159"]]
)
def test_explain_parses_assignments_in_any_notation(assignments, capsys):
    assert (
        main(["explain", "z = xy; f = 2z", *assignments, "--detail", "names", "--digits", "3"]) == 0
    )
    assert "f = 2 * z = -3.14\n" in capsys.readouterr().out


def test_draw_accepts_assignments_after_output_option(tmp_path):
    output_path = tmp_path / "neuron.svg"
    assert main(["draw", "tanh(w*x + b)", "w=-3", "-o", str(output_path), "x=2", "b=6.88"]) == 0
    assert "tanh" in output_path.read_text("utf-8")


def test_draw_prints_dot_source_by_default(capsys):
    assert main(["draw", "2x", "x=1"]) == 0
    assert capsys.readouterr().out.startswith("digraph")


@pytest.mark.slow
def test_module_entry_point_accepts_formula_with_leading_minus():
    output = subprocess.check_output([sys.executable, "-m", "microgrift", "explain", "-h^2", "h=3"])
    assert "∂out/∂h = -6" in output.decode()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["x + y", "x=1"], "y has no value"),
        (["foo(x)", "x=1"], "unknown function foo"),
        (["x", "x=one"], "NAME=NUMBER"),
        (["x", "x=1", "z=2"], "z has a value"),
        (["x +", "x=1"], "cannot parse"),
        (["x", "x=1,5"], "ambiguous"),
        (["x", "x=1", "x=2"], "assigned twice"),
        (["1/2x", "x=1"], "add parentheses"),
        (["abc", "a=1", "bc=2", "ab=3", "c=4"], "could be"),
        (["sin x", "x=1"], "write sin(...)"),
        (["x+" * 300 + "x", "x=1"], "limit is 500"),
        (["(" * 249 + "x" + ")" * 249, "x=1"], "cannot parse"),
        (["x.real", "x=1"], "unexpected token"),
        (["open('f', 'w')"], "unknown function open"),
        (["x", "x=1", "-o", "x.doc"], "must end in"),
    ],
)
@pytest.mark.parametrize("command", ["draw", "explain"])
def test_main_prints_one_line_and_returns_2_for_invalid_input(command, arguments, message, capsys):
    assert main([command, *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_main_does_not_read_sys_argv_when_given_empty_list(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["microgrift", "explain", "2x", "x=1"])
    with pytest.raises(SystemExit):
        main([])
    assert "required" in capsys.readouterr().err


@pytest.mark.parametrize("command, file_name", [("draw", "x.dot"), ("explain", "x.txt")])
def test_output_path_expands_home_directory(command, file_name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    assert main([command, "2x", "x=1", f"--out=~/{file_name}"]) == 0
    assert (tmp_path / file_name).is_file()
