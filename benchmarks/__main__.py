"""Run the benchmarks, and write their tables and chart into docs/performance.md."""

import argparse

from . import generalization, micro, playground, report, scaling

TABLE_BUILDERS = {
    "micro": micro.build_table,
    "scaling": scaling.build_table,
    "generalization": generalization.build_table,
    "playground": playground.build_table,
}


# PyTorch and JAX create many objects that the garbage collector must traverse, which would slow the
# benchmarks of large graphs. The next three groups import them after the other groups have run.


def run_op_benchmarks(name_filter):
    """Time the ops whose name contains `name_filter`. Only a complete run is written."""
    from . import ops

    table = ops.build_table(name_filter)
    print(table)
    if not name_filter:
        report.write_section("ops", table)


def run_native_comparisons(name_filter):
    """Time the LLVM backend where the name contains `name_filter`. Only a full run is written."""
    from . import native

    tables = native.build_tables(name_filter)
    print(tables)
    if not name_filter:
        report.write_section("native", tables)


def run_peer_comparisons(name_filter):
    """Run the comparisons whose name contains `name_filter`. Only a complete run is written."""
    from .comparisons import generate_comparisons

    all_results = []
    for comparison in generate_comparisons():
        if name_filter in comparison.name:
            results = comparison.run()
            print(report.format_peer_table(results, include_header=False), flush=True)
            all_results += results
    if not all_results:
        raise SystemExit(f"no comparison has {name_filter!r} in its name; see docs/performance.md")
    if not name_filter:
        report.write_section("machine", report.describe_machine())
        report.write_section("peers", report.format_peer_table(all_results))
        report.save_chart(all_results)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "group",
        nargs="?",
        choices=[*TABLE_BUILDERS, "ops", "native", "peers"],
        help="the group to run (default: all)",
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="run only the ops or comparisons whose name contains TEXT, and write no files",
    )
    arguments = parser.parse_args()
    if arguments.only and arguments.group in TABLE_BUILDERS:
        parser.error(
            f"--only applies to 'ops', 'native' and 'peers', got group={arguments.group!r}"
        )

    for group, build_table in TABLE_BUILDERS.items():
        if arguments.group in (None, group) and not arguments.only:
            table = build_table()
            print(table)
            report.write_section(group, table)
    if arguments.group == "ops" or not (arguments.group or arguments.only):
        run_op_benchmarks(arguments.only)
    if arguments.group == "native" or not (arguments.group or arguments.only):
        run_native_comparisons(arguments.only)
    if arguments.group in (None, "peers"):
        run_peer_comparisons(arguments.only)


if __name__ == "__main__":
    main()
