"""mishear run: an experiment from a plan."""

import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json
from mishear.errors import InputError

if TYPE_CHECKING:
    from mishear.experiments.plan import Plan
    from mishear.experiments.runner import RunProgress
    from mishear.experiments.running.estimate import Estimate
    from mishear.experiments.store import Run

Jobs = Annotated[
    int, typer.Option(min=1, help="Local processes, each with a GPU or a share of the cores.")
]
Batch = Annotated[
    int | None,
    typer.Option(min=1, help="Jobs that a worker attacks at once.", show_default="1; 8 on CUDA"),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
]

_LOG_EVERY_S = 10
_REASONS_SHOWN = 5


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    plan_file: Annotated[Path, typer.Argument(metavar="PLAN.toml")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The run's folder.")
    ] = None,
    jobs: Jobs = 1,
    batch: Batch = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the jobs and estimate hours; write nothing.")
    ] = False,
    data: Annotated[Path | None, typer.Option(help="A data set in place of the plan's.")] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_FOLDER",
            help="A model in place of the plan's. Repeat it to attack each of several.",
        ),
    ] = None,
    revision: options.Revision = None,
    language: options.Language = None,
    seed: Annotated[int | None, typer.Option(help="A seed in place of the plan's.")] = None,
    device: options.Device = None,
    trust_model: options.TrustModel = False,
    json: options.Json = False,
) -> None:
    """Run or resume an experiment, and write its tables and report."""
    from mishear.experiments.plan import read_plan

    if output is None and not dry_run:
        raise InputError("give the run's folder with -o DIR")
    plan = _with_flags(read_plan(plan_file), data, model, revision, language, seed)
    # When a scheduler dies, Dask's client logs tracebacks beside the one line that says so.
    logging.getLogger("distributed.client").disabled = True
    keywords: dict[str, Any] = {
        "base": plan_file.parent,
        "jobs": jobs,
        "scheduler": scheduler,
        "device": device,
        "trust": trust_model,
    }
    if dry_run or output is None:
        from mishear.experiments.running.estimate import estimate_plan

        _print_estimate(estimate_plan(plan, output, **keywords), json)
        return

    from mishear.experiments.runner import run_plan

    try:
        with progress_bar() as progress:
            finished = run_plan(plan, output, batch=batch, progress=progress, **keywords)
    except KeyboardInterrupt:
        note("Stopped. The same command resumes.")
        raise typer.Exit(130) from None

    from mishear.report.run import write_report

    summary = _summary(finished, write_report(output))
    _print_summary(summary, json)
    raise typer.Exit(1 if summary["failed"] else 0)


@contextmanager
def progress_bar() -> Iterator[Callable[["RunProgress"], None]]:
    """A bar on a terminal; in a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("planning", total=None)
        yield lambda now: bar.update(
            task, completed=now.done, total=now.total, description=_say(now)
        )


def _logger() -> Callable[["RunProgress"], None]:
    logged_at, stage = -math.inf, ""

    def log(now: "RunProgress") -> None:
        nonlocal logged_at, stage
        due = time.monotonic() - logged_at > _LOG_EVERY_S
        if due or now.stage != stage or now.done == now.total:
            logged_at, stage = time.monotonic(), now.stage
            note(_say(now))

    return log


def _say(now: "RunProgress") -> str:
    total = "" if now.total is None else f" of {now.total:,}"
    left = f", about {_span(now.left_s)} left" if now.left_s else ""
    return f"{now.done:,}{total} {now.stage}{left}"


def _span(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


def _with_flags(
    plan: "Plan",
    data: Path | None,
    names: list[str] | None,
    revision: str | None,
    language: str | None,
    seed: int | None,
) -> "Plan":
    """Unlike the plan's own paths, those on the command line start from the current folder."""
    located = [str(Path(name).absolute()) if Path(name).is_dir() else name for name in names or ()]
    models = [{"name": name} for name in located] or [each.model_dump() for each in plan.models]
    given = {key: value for key, value in [("revision", revision), ("language", language)] if value}
    changes = {
        "data": str(data.absolute()) if data else plan.data,
        "models": [model | given for model in models],
        "seed": plan.seed if seed is None else seed,
    }
    return plan.parse(plan.model_dump(exclude_unset=True) | changes, "the command line")


def _summary(finished: "Run", report: Path) -> dict[str, Any]:
    """A job counts as done only if each of its conditions is."""
    statuses = dict.fromkeys(("done", "skipped", "failed", "pending"), 0)
    reasons: Counter[str] = Counter()
    for job in finished.jobs():
        faults = sorted(job.unjudged.values(), key=lambda fault: fault[0] != "failed")
        status, reason = faults[0] if faults else ("done", None)
        statuses[status] += 1
        if reason:
            reasons[reason] += 1
    return {
        "jobs": len(finished.entries),
        **statuses,
        "reasons": dict(reasons.most_common()),
        "selection": finished.selection,
        "results": str(report.with_name("results.csv")),
        "report": str(report),
    }


def _print_summary(summary: dict[str, Any], json: bool) -> None:
    from mishear.experiments.selection import describe_counts

    if json:
        print_json(summary)
        return
    counts = {key: summary[key] for key in ("done", "skipped", "failed")}
    print(f"Clips: {describe_counts(summary['selection'])}")
    print(f"Jobs: {describe_counts(counts)}")
    reasons = list(summary["reasons"].items())
    for reason, count in reasons[:_REASONS_SHOWN]:
        print(f"  {count} × {reason}")
    if len(reasons) > _REASONS_SHOWN:
        print(f"  and {len(reasons) - _REASONS_SHOWN} more reasons, in the results")
    print(f"Results: {summary['results']}\nReport: {summary['report']}")


def _print_estimate(estimate: "Estimate", json: bool) -> None:
    from mishear.experiments.selection import describe_counts

    if json:
        print_json(asdict(estimate))
        return
    print(f"Clips: {describe_counts(estimate.selection)}")
    print(f"{estimate.jobs} jobs: {estimate.done} done, {estimate.to_run} to run")
    workers = "1 worker" if estimate.workers == 1 else f"{estimate.workers} workers"
    hours = f"{estimate.hours:,.{1 if estimate.hours >= 1 else 3}f} hours"
    if math.isnan(estimate.hours):
        hours = "the model refused the clips that were to be timed"
    print(f"About {estimate.passes:,.0f} passes on {workers}: {hours}")
