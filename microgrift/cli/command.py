"""The `microgrift` command: argument parsing, and the subcommands `draw` and `explain`."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ..explanation import DEFAULT_PORT, explain
from ..functions import formula, parse_number
from ..viz import Figure, draw
from .demo import run_demo
from .playground import run_playground

_FORMULA_HELP = 'such as "tanh(w*x + b)" or "z = 2x + 1; y = z^2"'
_FORMULA_COMMANDS = {  # the help text of each subcommand, and of its option --out
    "draw": (
        "draw the computation graph of a formula",
        "a .svg, .png, .pdf or .dot file; by default, the DOT source is printed",
    ),
    "explain": (
        "explain the backward pass of a formula, step by step",
        "a .txt, .md, .tex or .html file; by default, the text is printed",
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default `sys.argv[1:]`, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    # A leading space stops argparse from treating a formula such as "-x^2" as an option.
    argv = [f" {item}" if re.match(r"-(?![ho]$|-[a-z])", item) else item for item in argv]
    parser = _create_parser()
    arguments, extra_arguments = parser.parse_known_args(argv)  # NAME=NUMBER may follow an option
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        if arguments.command == "playground":
            values = _parse_assignments(" ".join(arguments.values + extra_arguments))
            run_playground(arguments.formula, values, arguments.port, not arguments.no_browser)
        elif arguments.command != "demo":
            _run_formula_command(arguments, arguments.values + extra_arguments)
        elif extra_arguments:
            parser.error(f"unrecognized arguments: {' '.join(extra_arguments)}")
        else:
            run_demo(arguments.out)
    except (ValueError, OSError, RuntimeError) as error:
        _print_error(error)
        return 2
    return 0


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="microgrift",
        description="Draw and explain backpropagation.",
        epilog='example: microgrift explain "tanh(w*x + b)" w=-3 x=2 b=6.88',
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    demo = subparsers.add_parser("demo", help="train a linear regression and XOR, and draw both")
    demo.add_argument(
        "--out",
        type=_parse_path,
        default=Path("microgrift-demo"),
        metavar="DIR",
        help="the output directory; by default, %(default)s",
    )
    for name, (command_help, output_help) in _FORMULA_COMMANDS.items():
        command = subparsers.add_parser(name, help=command_help)
        command.add_argument("formula", help=_FORMULA_HELP)
        command.add_argument("values", nargs="*", metavar="NAME=NUMBER")
        command.add_argument("--detail", choices=["ops", "names"], default="ops")
        command.add_argument("--digits", type=int, default=4, help="significant digits")
        command.add_argument("-o", "--out", type=_parse_path, metavar="FILE", help=output_help)
    playground = subparsers.add_parser(
        "playground", help="move the variables of a formula in a browser, and watch the gradients"
    )
    playground.add_argument(
        "formula", nargs="?", type=str.strip, help=f"{_FORMULA_HELP}; by default, a preset"
    )
    playground.add_argument("values", nargs="*", metavar="NAME=NUMBER")
    playground.add_argument(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        help="the port on 127.0.0.1, or 0 for any free port; by default, %(default)s",
    )
    playground.add_argument("--no-browser", action="store_true", help="only print the URL")
    return parser


def _parse_path(text: str) -> Path:
    """Expand `~`, which a shell does not expand in `--out=~/graph.svg` or on Windows."""
    return Path(os.path.expanduser(text))


def _parse_assignments(text: str) -> dict[str, float]:
    """Parse assignments such as `x = 3 y=-1/2` or `x=1, y=2`."""
    prefix, *fields = re.split(r"(?:^|[\s,;]+)([^\W\d]\w*)\s*=", text)
    if prefix.strip():
        raise ValueError(f"expected NAME=NUMBER, such as x=2, got {prefix.strip()!r}")
    values = {}
    for name, number_text in zip(fields[::2], fields[1::2]):
        if name in values:
            raise ValueError(f"{name} is assigned twice")
        try:
            values[name] = parse_number(number_text.rstrip(",; "))
        except ValueError as error:
            raise ValueError(f"expected NAME=NUMBER for {name}: {error}") from None
    return values


def _run_formula_command(arguments: argparse.Namespace, assignments: list[str]) -> None:
    result = formula(arguments.formula, **_parse_assignments(" ".join(assignments)))
    if not result.requires_grad:
        raise ValueError("the formula has no variable to differentiate with respect to")
    if arguments.command == "draw":
        try:
            result.backward()
        except FloatingPointError as error:  # the graph is still drawn, and shows the cause
            _print_error(error)
    create_output = draw if arguments.command == "draw" else explain
    output = create_output(result, detail=arguments.detail, digits=arguments.digits)
    if arguments.out is None:
        print(output.source if isinstance(output, Figure) else output)
    else:
        output.save(arguments.out)
        print(f"Wrote {arguments.out}")


def _print_error(error: Exception) -> None:
    print(f"microgrift: {error}", file=sys.stderr)
