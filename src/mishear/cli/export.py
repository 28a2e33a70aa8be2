"""mishear export: a labelled set of clean and adversarial speech."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json, say


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run, audit or reproduction.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")
    ],
    data: Annotated[
        Path | None, typer.Option(help="The run's data set, to take the speakers from.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Draws the speakers of the test split.")] = 0,
    json: options.Json = False,
) -> None:
    """Write the successful examples and their originals as a Hugging Face audiofolder."""
    from mishear.experiments.selection import describe_counts
    from mishear.report.export import export_run

    exported = export_run(run, output, data=data, seed=seed)
    if json:
        print_json({"folder": str(output), **asdict(exported)})
    else:
        say(*(f"{output / name}: {describe_counts(n)}" for name, n in exported.splits.items()))
        if exported.left_out:
            say(f"Jobs left out: {describe_counts(exported.left_out)}")
    if exported.without_speaker:
        note(
            f"Clips whose speaker is not known: {exported.without_speaker:,}. So there is no test "
            "split: give the run's data set with a column speaker as --data."
        )
    elif len(exported.splits) < 2:
        note("All clips are of one speaker, so there is no test split.")
