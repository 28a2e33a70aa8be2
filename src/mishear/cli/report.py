"""mishear report"""

from pathlib import Path
from typing import Annotated

import typer

from mishear.cli.options import Json
from mishear.cli.output import print_json, say
from mishear.cli.watch import progress_bar
from mishear.experiments.progress import RunProgress


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A run, audit, reproduction, study or recordings."),
    ],
    audio_examples: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="Examples whose audio is embedded.", show_default="16"
        ),
    ] = None,
    studies: Annotated[
        list[Path] | None,
        typer.Option("--study", metavar="STUDY", help="A listening study to show with the run."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write DIR/report.html, DIR/results.csv and the tables in DIR/tables."""
    from mishear.report.run import AUDIO_EXAMPLES, write_report
    from mishear.reproducing.notes import RUN, earlier_notes

    with progress_bar() as show:
        page = write_report(
            folder,
            audio_examples=AUDIO_EXAMPLES if audio_examples is None else audio_examples,
            studies=studies or (),
            progress=lambda done, total: show(RunProgress("examples", done, total)),
        )
    results = (folder / RUN if earlier_notes(folder) else folder) / "results.csv"
    written = {"report": page, "results": results, "tables": folder / "tables"}
    if as_json:
        print_json({name: str(path) for name, path in written.items()})
    else:
        say(*(f"{name.capitalize() + ':':<9}{path}" for name, path in written.items()))
