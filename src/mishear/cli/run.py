"""mishear run: an experiment from a plan."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.cli.run_output import cost_lines, print_summary, summarise
from mishear.cli.watch import progress_bar
from mishear.errors import InputError
from mishear.models.decoding.settings import parse_decode

if TYPE_CHECKING:
    from mishear.experiments.plan import Plan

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
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Count the jobs and estimate hours; write nothing.")
]


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    context: typer.Context,
    plan_file: Annotated[Path, typer.Argument(metavar="PLAN.toml")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The run's folder.")
    ] = None,
    jobs: Jobs = 1,
    batch: Batch = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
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
    decode: options.Decode = None,
    seed: Annotated[int | None, typer.Option(help="A seed in place of the plan's.")] = None,
    clips: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Draw this many of the clips.")
    ] = None,
    max_passes: Annotated[
        float | None, typer.Option(min=1, metavar="N", help="The budget of every job.")
    ] = None,
    device: options.Device = None,
    trust_model: options.TrustModel = False,
    json: options.Json = False,
) -> None:
    """Run or resume an experiment, and write its tables and report."""
    from mishear.experiments.plan import read_plan

    if output is None and not dry_run:
        raise InputError("give the run's folder with -o DIR")
    plan = _with_flags(read_plan(plan_file), context.params)
    quieten_dask()
    keywords: dict[str, Any] = {
        "base": plan_file.parent,
        "jobs": jobs,
        "scheduler": scheduler,
        "device": device,
        "trust": trust_model,
    }
    if dry_run or output is None:
        from mishear.experiments.running.estimate import estimate_plan

        with progress_bar() as progress:
            cost = estimate_plan(plan, output, progress=progress, **keywords)
        if json:
            print_json(asdict(cost))
        else:
            say(*cost_lines(cost))
        return

    from mishear.experiments.runner import run_plan

    try:
        with progress_bar() as progress:
            finished = run_plan(plan, output, batch=batch, progress=progress, **keywords)
    except KeyboardInterrupt:
        note("Stopped. The same command resumes.")
        raise typer.Exit(130) from None

    from mishear.report.run import write_report

    summary = summarise(finished, write_report(output))
    if json:
        print_json(summary)
    else:
        print_summary(summary)
    if summary["warning"]:
        note(summary["warning"])
    raise typer.Exit(1 if summary["failed"] else 0)


def quieten_dask() -> None:
    """When a scheduler dies, Dask's client logs tracebacks beside the one line that says so."""
    logging.getLogger("distributed.client").disabled = True


def _with_flags(plan: "Plan", flags: dict[str, Any]) -> "Plan":
    """Unlike the plan's own paths, those on the command line start from the current folder."""

    def given(*names: str) -> dict[str, Any]:
        return {name: flags[name] for name in names if flags[name] is not None}

    keys = plan.model_dump(exclude_unset=True) | given("seed")
    keys["data"] = str(Path(flags["data"]).absolute()) if flags["data"] else plan.data
    keys["select"] = keys.get("select", {}) | given("clips")
    for table in (keys, *keys.get("settings", {}).values()):
        table |= given("max_passes")
    names = [str(Path(n).absolute()) if Path(n).is_dir() else n for n in flags["model"] or ()]
    models: list[Any] = [{"name": n} for n in names] or [each.model_dump() for each in plan.models]
    for model in models:
        model |= given("revision", "language")
        model["decode"] = model.get("decode", {}) | parse_decode(flags["decode"])
    return plan.parse(keys | {"models": models}, "the command line")
