"""mishear audit and compare."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.cli.run import Batch, Jobs, Scheduler, progress_bar
from mishear.cli.universal import Manifest, universal
from mishear.errors import InputError
from mishear.storage.files import check_writable, write_atomically

if TYPE_CHECKING:
    from mishear.auditing.planning import AuditCost


def register(app: typer.Typer) -> None:
    for command in (audit, compare, universal):
        app.command()(command)


def audit(
    manifest: Manifest,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Its folder.")],
    model: options.Models = None,
    deployed: options.Deployed = None,
    defence: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A defence to audit. Repeat it, or chain two as a+b."),
    ] = None,
    budget: Annotated[str, typer.Option(help="quick, standard, thorough or FILE.toml.")] = "quick",
    clips: Annotated[
        int | None, typer.Option(min=1, help="Clips to draw.", show_default="the budget's")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(help="A sentence to aim for. May be repeated.")
    ] = None,
    goal: Annotated[str, typer.Option(help="target, or contains for a keyword.")] = "target",
    detector: options.Detector = None,
    false_alarms: options.FalseAlarms = None,
    channel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Search through delay, codec, telephone or rooms too."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it will cost, and run nothing.")
    ] = False,
    fail_if: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY>VALUE", help='Exit with 1 if, say, "breaking_snr_db>45".'),
    ] = None,
    rooms: options.Rooms = None,
    guard: options.Guard = None,
    witness: options.Witness = None,
    normaliser: Annotated[
        Literal["auto", "basic", "english"],
        typer.Option(help="english, the default for English, counts no respelling as an error."),
    ] = "auto",
    jobs: Jobs = 1,
    batch: Batch = None,
    scheduler: Scheduler = None,
    revision: options.Revision = None,
    language: options.Language = None,
    decode: options.Decode = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Run or resume the standard suite on one model and its defences, and write the report."""
    from mishear.auditing import gates, planning, run
    from mishear.models.decoding.settings import parse_decode
    from mishear.report.audit import first_screen, write_summary
    from mishear.report.run import write_report

    planned = planning.plan_audit(
        manifest,
        model=model,
        loading={
            "revision": revision,
            "language": language,
            "decode": parse_decode(decode or ()),
            "deployed": deployed,
        },
        defences=defence or (),
        budget=budget,
        channels=channel or (),
        clips=clips,
        targets=target or (),
        rooms=rooms or "simulated",
        companions={"guard": guard, "witness": witness},
        goal=goal,
        detector=detector,
        false_alarms=false_alarms,
        seed=seed,
    )
    checks = gates.parse_gates(fail_if or (), planned.suite.budget, planned.suite.systems)
    if dry_run:
        _show_cost(planned.cost(), json=json)
        return
    where = {"jobs": jobs, "batch": batch, "scheduler": scheduler, "device": device}
    try:
        with progress_bar() as progress:
            found = run.run_audit(
                planned, output, normaliser, where | {"trust": trust_model}, progress
            )
    except KeyboardInterrupt:
        note("Stopped. The same command resumes.")
        raise typer.Exit(130) from None
    files = {"summary": str(write_summary(output)), "report": str(write_report(output))}
    breaches = gates.breaches(found, checks)
    if json:
        print_json({**found.model_dump(mode="json"), "breaches": breaches, **files})
    else:
        say(*first_screen(found), "", f"Summary: {files['summary']}", f"Report: {files['report']}")
    for breach in breaches:
        note(f"Failed: {breach}")
    raise typer.Exit(1 if breaches or found.failed else 0)


def _show_cost(cost: "AuditCost", *, json: bool) -> None:
    if json:
        print_json(asdict(cost))
        return
    by_cost = sorted(cost.passes_by_attack.items(), key=lambda each: -each[1])
    say(
        f"{cost.jobs:,} jobs on {cost.clips:,} clips: about {cost.passes:,} model passes, "
        f"{cost.passes_per_clip:,} a clip. A pass is one run forward and backward.",
        *(f"{passes:>10,}  {name}" for name, passes in by_cost),
    )


def compare(
    first: Annotated[Path, typer.Argument(metavar="DIR_A")],
    second: Annotated[Path, typer.Argument(metavar="DIR_B")],
    more: Annotated[list[Path] | None, typer.Argument(metavar="[DIR_C]...")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Write a page too.")
    ] = None,
    fail_if: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY>VALUE", help='Exit with 1 if B − A is, say, "clean_wer>2%".'),
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Set finished audits side by side, each against the first, and rank them."""
    from mishear.auditing import gates
    from mishear.report import audit_comparison

    comparison = audit_comparison.compare(first, second, *more or ())
    breaches = gates.difference_breaches(comparison, fail_if or ())
    if output:
        if output.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"the comparison is a web page: the name {output} must end in .html")
        check_writable(output, force=force)
        write_atomically(output, comparison.html())
    if json:
        print_json({**comparison.to_dict(), "breaches": breaches})
    else:
        say(*comparison.answer(), "", comparison.notes()[0])
        for table in comparison.tables():
            say("", *table.text().splitlines())
        say("", "A star marks a difference whose 95% interval leaves out zero.")
        say(*comparison.notes()[1:])
    for breach in breaches:
        note(f"Failed: {breach}")
    raise typer.Exit(1 if breaches else 0)
