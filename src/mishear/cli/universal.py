"""mishear universal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.cli.watch import progress_bar, stop_on_interrupt
from mishear.storage.files import check_not_an_input, sole_writer

if TYPE_CHECKING:
    from mishear.attacks.methods.universal import Universal
    from mishear.experiments.tables import Table
    from mishear.inputs.audio import Audio
    from mishear.verdicts.results import Verdict

Manifest = Annotated[
    Path, typer.Argument(metavar="MANIFEST", help="A CSV of clips, a folder, or another data set.")
]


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
    from mishear.experiments.progress import RunProgress
    from mishear.models.loading.load import load_model
    from mishear.verdicts.results import check_example_path

    check_example_path(output, force=force)
    for path in (output, output.with_suffix(".json")):
        check_not_an_input(path, [manifest, held_out, *(model or ())])
    with sole_writer(output):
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
                progress=lambda done: show(
                    RunProgress("passes", int(done * max_passes), max_passes)
                ),
                should_stop=stop.is_set,
            )
        result.save(output, force=force)
    if json:
        print_json(result.to_dict())
    else:
        say(*_universal_table(result).text().splitlines(), "", f"Saved {output}")
    raise typer.Exit(130 if result.interrupted else 0)


def _split(
    manifest: Path, held_out: Path | None, output: Path
) -> tuple[list["Audio"], list["Audio"]]:
    """Data sets list a speaker's clips together, so the last third tends to be other voices."""
    fitted = _usable(manifest, output)
    cut = len(fitted) - max(1, len(fitted) // 3)
    return (fitted, _usable(held_out, output)) if held_out else (fitted[:cut], fitted[cut:])


def _usable(data: Path, output: Path) -> list["Audio"]:
    from mishear.inputs.census import usable_clips
    from mishear.inputs.datasets import read_clips

    clips = read_clips(data)
    check_not_an_input(output, {clip.path for clip in clips})
    return [clip.load() for clip in usable_clips(clips, data, _tell)]


def _tell(census: str) -> None:
    note(*census.splitlines())


def _counted(verdict: "Verdict") -> bool | None:
    """A clip that already says the target counts in no success rate."""
    return None if verdict.unchanged else verdict.success


def _universal_table(result: "Universal") -> "Table":
    from mishear.experiments.tables import Table, cell
    from mishear.statistics import rate, share

    clips = range(len(result.verdicts))
    rows = [
        [
            name,
            cell(share(map(_counted, verdicts), clips), percent=True, digits=0),
            cell(rate([verdict.wer for verdict in verdicts], clips), percent=True, digits=0),
        ]
        for name, verdicts in (("Universal", result.verdicts), ("Noise", result.noise_verdicts))
    ]
    title = (
        f"Fitted on {result.fitted_clips} and judged on {len(clips)} other clips, "
        f"at {result.min_snr_db:g} dB SNR"
    )
    return Table("universal", title, ["Change", "Success", "WER"], rows)
