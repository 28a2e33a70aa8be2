"""mishear reproduce: the paper's experiments, its tables and its claims."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.cli.run import Batch, DryRun, Jobs, Scheduler, quieten_dask
from mishear.cli.run_output import cost_lines, print_summary, summarise
from mishear.cli.watch import progress_bar
from mishear.errors import InputError
from mishear.experiments.progress import RunProgress
from mishear.models.decoding.settings import parse_decode

if TYPE_CHECKING:
    from mishear.experiments.running.estimate import RunCost
    from mishear.reproducing.claims import Finding
    from mishear.reproducing.planning import Reproduction

MODEL = "openai/whisper-tiny"


def register(app: typer.Typer) -> None:
    app.command()(reproduce)


def reproduce(
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="LibriSpeech's test-clean, or any clips with texts."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = None,
    tables: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="One of Tables 2 to 6. May be repeated.", show_default="all"
        ),
    ] = None,
    claims: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run the least that tests this claim. May be repeated."),
    ] = None,
    clips: Annotated[int, typer.Option(min=1, metavar="N", help="The paper has 50.")] = 12,
    max_s: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Draw no longer clip.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME_OR_FOLDER", show_default=MODEL)
    ] = None,
    revision: options.Revision = None,
    language: options.Language = None,
    decode: options.Decode = None,
    recipe: Annotated[str, typer.Option(help="fast, paper or FILE.toml.")] = "fast",
    steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Of each search.", show_default="300 with fast"),
    ] = None,
    room_steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Of each search through rooms.",
            show_default="--steps, or 400 with fast",
        ),
    ] = None,
    long_steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Of those for the three long targets.",
            show_default="--room-steps, or 1000 with fast",
        ),
    ] = None,
    max_passes: Annotated[
        float | None,
        typer.Option(min=1, metavar="N", help="A budget in passes, in place of the default steps."),
    ] = None,
    rooms: Annotated[
        str | None,
        typer.Option(
            "--rooms",
            metavar="ROOMS",
            help="Measured responses for the paper's office, listed with their distance_m.",
            show_default="a simulated office",
        ),
    ] = None,
    room: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Which room of that list.", show_default="its office"),
    ] = None,
    trials: options.Trials = 10,
    guard: options.Guard = None,
    witness: options.Witness = None,
    about: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A paragraph on the data, for the pages.")
    ] = None,
    seed: options.Seed = 0,
    jobs: Jobs = 1,
    batch: Batch = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
    device: options.Device = None,
    trust_model: options.TrustModel = False,
    json: options.Json = False,
) -> None:
    """Run or resume the paper's experiments, and judge its claims."""
    from mishear.experiments.running.estimate import estimate_plan
    from mishear.reproducing.notes import RUN
    from mishear.reproducing.planning import Request, reproduction

    if output is None and not dry_run:
        raise InputError("give the folder to write with -o DIR")
    keys = _plan_keys(context.params)
    request = Request(keys, tables or (), claims or (), room_steps, long_steps, rooms, room, about)
    workers: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "device": device}
    workers["trust"] = trust_model
    quieten_dask()
    with reproduction(request, output) as planned:
        if output and not dry_run:
            finished = _run(planned, output / RUN, batch=batch, **workers)
            raise typer.Exit(_conclude(output, finished=finished, json=json))
        with progress_bar() as progress:
            workers |= {"progress": progress, "only": planned.is_asked}
            cost = estimate_plan(planned.plan, output and output / RUN, **workers)
    if json:
        print_json(asdict(cost))
    else:
        say(*cost_lines(cost))


def _plan_keys(flags: dict[str, Any]) -> dict[str, Any]:
    def given(*names: str) -> dict[str, Any]:
        return {name: flags[name] for name in names if flags[name] is not None}

    name, *others = flags["model"] or [MODEL]
    if others:
        raise InputError("the paper's tables are of one model: give each --model its own folder")
    if flags["recipe"].lower().endswith(".json"):
        raise InputError("a result's recipe is of one variant: give fast, paper or FILE.toml")
    model = {
        "name": _located(name),
        "decode": parse_decode(flags["decode"]),
        **given("revision", "language"),
    }
    return {
        **given("steps", "max_passes", "trials", "seed"),
        **{key: _located(name) for key, name in given("recipe", "guard", "witness").items()},
        "data": str(flags["data"]),
        "select": given("clips", "max_s"),
        "models": [model],
    }


def _located(name: str) -> str:
    """A path from the root, by which the pages know to leave its folders out."""
    is_path = name not in ("fast", "paper", "auto", "none") and name and Path(name).exists()
    return str(Path(name).absolute()) if is_path else name


def _run(planned: "Reproduction", folder: Path, **workers: Any) -> bool:
    """Whether it ran to its end. Stopped before its first job, it has nothing to show."""
    from mishear.experiments.runner import run_plan
    from mishear.reproducing.notes import KEY

    costs = []
    try:
        with progress_bar() as progress:

            def announce(cost: "RunCost") -> None:
                costs.append(cost)
                progress(RunProgress("jobs", cost.done, note="\n".join(cost_lines(cost))))

            workers |= {"progress": progress, "announce": announce, "only": planned.is_asked}
            run_plan(planned.plan, folder, notes={KEY: planned.notes.model_dump()}, **workers)
    except KeyboardInterrupt:
        note("Stopped. The same command resumes.")
        if not costs:
            raise typer.Exit(130) from None
        return False
    return True


def _conclude(folder: Path, *, finished: bool, json: bool) -> int:
    """Write and print what the finished jobs show, and return the exit status."""
    from mishear.experiments.store import read_run
    from mishear.report.reproduction import write_reproduction
    from mishear.report.run import AUDIO_EXAMPLES, write_report
    from mishear.report.written import PAGE
    from mishear.reproducing.notes import LATEX, MARKDOWN, RUN
    from mishear.reproducing.tables import claims_table

    summary = summarise(read_run(folder / RUN), write_report(folder / RUN, audio_examples=0))
    found = write_reproduction(folder, AUDIO_EXAMPLES)
    pages = {"report": PAGE, "markdown": MARKDOWN, "latex": LATEX}
    summary |= {key: str(folder / name) for key, name in pages.items()}
    if json:
        print_json({"claims": [*map(_claim_keys, found)], **summary})
    else:
        say(*claims_table(found).text().splitlines(), "")
        print_summary(summary)
        say(f"Markdown: {summary['markdown']}", f"LaTeX: {summary['latex']}")
    (note if json else say)(*_next_steps(folder, folder / RUN))
    if summary["warning"] and finished:
        note(summary["warning"])
    return (1 if summary["failed"] else 0) if finished else 130


def _claim_keys(finding: "Finding") -> dict[str, Any]:
    from mishear.reproducing.tables import compared

    claim, difference = finding.claim, finding.difference
    return {
        "claim": claim.text,
        "paper": claim.paper,
        "ours": difference.value,
        "low": difference.low,
        "high": difference.high,
        "verdict": finding.verdict,
        "name": claim.name,
        "measure": claim.measure.key,
        "clips": difference.clusters,
        "compared": [compared(finding, 1), compared(finding, 0)],
        "evidence": claim.evidence,
    }


def _next_steps(folder: Path, run: Path) -> list[str]:
    ours, its_run, study = (shlex.quote(str(each)) for each in (folder, run, folder / "study"))
    return [
        "",
        "For Tables 3 and 4 in a real room, play the examples at each distance:",
        f'  mishear air play {its_run} --label "0.5 m"',
        f"  mishear report {ours}",
        "For Table 7, the listening study:",
        f"  mishear study create {its_run} -o {study}",
        f"  mishear study serve {study}",
    ]
