"""The attacks behind the docs' figures.

    python benchmarks/attacks run DATA none delay baseline rooms:500:2
    python benchmarks/attacks docs

DATA holds speech/, rooms/ and devices/, each with a manifest.csv. A suite is NAME, or
NAME:PASSES:CLIPS for another budget or fewer clips; either number may be left empty. `run` adds a
row to benchmarks/rows/NAME.csv for each job that has none: delete a row to run its job again. The
same command resumes a stopped search, and several processes may run it at once. `docs` rewrites
the marked tables in README.md and docs/, and the plot.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from bench import Bench
from plot import draw
from rows import Rows
from suites import SUITES, Suite
from tables import with_tables

ROOT = Path(__file__).resolve().parents[2]


def named_suite(text: str) -> tuple[str, Suite]:
    name, passes, clips = [*text.split(":"), "", ""][:3]
    if name not in SUITES:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(SUITES)}, not {name!r}")
    suite = SUITES[name]
    budgets = [int(passes)] if passes else suite.budgets
    return name, replace(suite, budgets=budgets, clips=int(clips or suite.clips))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run, docs = commands.add_parser("run"), commands.add_parser("docs")
    run.add_argument("data", type=Path)
    run.add_argument("suites", nargs="+", type=named_suite, help=", ".join(SUITES))
    run.add_argument(
        "-o", "--output", type=Path, default=ROOT / "benchmarks" / "out", help="for the examples"
    )
    run.add_argument("--device")
    run.add_argument("--trials", type=int, default=30, help="draws of a channel in each verdict")
    docs.add_argument("pages", nargs="*", type=Path, help="in place of README.md and docs/*.md")
    docs.add_argument("--plot", type=Path, default=ROOT / "docs" / "audibility.png")
    for command in (run, docs):
        command.add_argument("--rows", type=Path, default=ROOT / "benchmarks" / "rows")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    rows = Rows(arguments.rows)
    if arguments.command == "run":
        bench = Bench(arguments.data, arguments.output, rows, arguments.device, arguments.trials)
        for name, suite in arguments.suites:
            for job in suite.jobs(name, arguments.data):
                bench.run(job)
        return
    for page in arguments.pages or [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        page.write_text(with_tables(page.read_text("utf-8"), rows), "utf-8")
    draw(rows, arguments.plot)


if __name__ == "__main__":
    main()
