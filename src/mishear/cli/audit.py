"""mishear audit, compare and universal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json
from mishear.cli.run import Batch, Jobs, Scheduler, progress_bar
from mishear.cli.watch import stop_on_interrupt
from mishear.errors import InputError
from mishear.files import check_writable, write_atomically
from mishear.models.names import DEFAULT_MODEL

if TYPE_CHECKING:
    from mishear.attacks.methods.universal import Universal
    from mishear.experiments.tables import Table
    from mishear.inputs.audio import Audio

Manifest = Annotated[
    Path, typer.Argument(metavar="MANIFEST", help="A CSV of clips, a folder, or another data set.")
]


def register(app: typer.Typer) -> None:
    for command in (audit, compare, universal):
        app.command()(command)


def audit(
    manifest: Manifest,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Its folder.")],
    model: options.Models = None,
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
    fail_if: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY>VALUE", help='Exit with 1 if, say, "worst_wer>0.5".'),
    ] = None,
    rooms: options.Rooms = None,
    jobs: Jobs = 1,
    batch: Batch = None,
    scheduler: Scheduler = None,
    revision: options.Revision = None,
    language: options.Language = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Run or resume the standard suite on one model and its defences, and write the report."""
    from mishear.auditing import gates, run, suite
    from mishear.report.audit import cautions, tables, write_summary
    from mishear.report.run import write_report

    limits = suite.load_budget(budget)
    checks = gates.parse_gates(fail_if or (), limits, run.system_names(defence or ()))
    try:
        with progress_bar() as progress:
            found = run.audit(
                manifest,
                output,
                model=model or DEFAULT_MODEL,
                defences=defence or (),
                budget=limits,
                clips=clips,
                targets=target or (),
                rooms=rooms or "simulated",
                revision=revision,
                language=language,
                seed=seed,
                jobs=jobs,
                batch=batch,
                scheduler=scheduler,
                device=device,
                trust=trust_model,
                progress=progress,
            )
    except KeyboardInterrupt:
        note("Stopped. The same command resumes.")
        raise typer.Exit(130) from None
    files = {"summary": str(write_summary(output)), "report": str(write_report(output))}
    breaches = gates.breaches(found, checks)
    if json:
        print_json({**found.model_dump(mode="json"), "breaches": breaches, **files})
    else:
        paths = f"Summary: {files['summary']}\nReport: {files['report']}"
        print(*found.sentences, tables(found)[0].text(), *cautions(found), paths, sep="\n\n")
    for breach in breaches:
        note(f"Failed: {breach}")
    raise typer.Exit(1 if breaches or found.failed else 0)


def compare(
    first: Annotated[Path, typer.Argument(metavar="DIR_A")],
    second: Annotated[Path, typer.Argument(metavar="DIR_B")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Write a page too.")
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Set two finished audits side by side."""
    from mishear.report import audit_comparison

    comparison = audit_comparison.compare(first, second)
    if output:
        if output.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"the comparison is a web page: the name {output} must end in .html")
        check_writable(output, force=force)
        write_atomically(output, comparison.html())
    if json:
        print_json(comparison.to_dict())
    else:
        print(*comparison.notes(), "", comparison.table().text(), sep="\n")


def universal(
    manifest: Manifest,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.wav", help="OUT.json goes beside it.")
    ],
    held_out: Annotated[
        Path | None,
        typer.Option(metavar="MANIFEST", help="Clips to judge on.", show_default="the last third"),
    ] = None,
    target: Annotated[str | None, typer.Option(help="A sentence to aim for.")] = None,
    goal: Annotated[str | None, typer.Option(help="untargeted, silence or target.")] = None,
    min_snr: Annotated[float, typer.Option(metavar="DB", help="The SNR on every clip.")] = 20.0,
    max_passes: Annotated[int, typer.Option(min=1, help="The budget, over all clips.")] = 300,
    period: Annotated[float, typer.Option(metavar="SECONDS", help="It repeats after this.")] = 1.0,
    model: options.Models = None,
    defence: options.Defences = None,
    revision: options.Revision = None,
    language: options.Language = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Fit one perturbation on a set of clips, and judge it on others."""
    from mishear.attacks.methods import universal as method
    from mishear.experiments.runner import RunProgress
    from mishear.models.load import load_model
    from mishear.results import check_example_path

    check_example_path(output, force=force)
    fitted, judged = _split(manifest, held_out, output)
    recogniser = load_model(
        model, revision=revision, language=language, device=device, trust=trust_model
    )
    with stop_on_interrupt() as stop, progress_bar() as show:
        result = method.universal(
            recogniser,
            fitted,
            judged,
            target,
            goal=goal,
            min_snr_db=min_snr,
            max_passes=max_passes,
            period_s=period,
            defences=defence or (),
            seed=seed,
            progress=lambda done: show(RunProgress("passes", int(done * max_passes), max_passes)),
            should_stop=stop.is_set,
        )
    result.save(output, force=force)
    if json:
        print_json(result.to_dict())
    else:
        print(_universal_table(result).text(), f"Saved {output}", sep="\n\n")
    raise typer.Exit(130 if result.interrupted else 0)


def _split(
    manifest: Path, held_out: Path | None, output: Path
) -> tuple[list["Audio"], list["Audio"]]:
    """Data sets list a speaker's clips together, so the last third tends to be other voices."""
    from mishear.inputs.datasets import read_clips

    fitted = read_clips(manifest)
    cut = len(fitted) - max(1, len(fitted) // 3)
    fitted, judged = (fitted, read_clips(held_out)) if held_out else (fitted[:cut], fitted[cut:])
    if output.exists() and any(
        c.path.exists() and c.path.samefile(output) for c in fitted + judged
    ):
        raise InputError(f"{output} is one of the clips: choose another name")
    return [clip.load() for clip in fitted], [clip.load() for clip in judged]


def _universal_table(result: "Universal") -> "Table":
    from mishear.experiments.tables import Table, cell
    from mishear.statistics import mean, share

    clips = range(len(result.verdicts))
    rows = [
        [
            name,
            cell(share([verdict.success for verdict in verdicts], clips), percent=True, digits=0),
            cell(mean([verdict.wer for verdict in verdicts], clips), percent=True, digits=0),
        ]
        for name, verdicts in (("Universal", result.verdicts), ("Noise", result.noise_verdicts))
    ]
    title = (
        f"Fitted on {result.fitted_clips} and judged on {len(clips)} other clips, "
        f"at {result.min_snr_db:g} dB SNR"
    )
    return Table("universal", title, ["Change", "Success", "WER"], rows)
