"""mishear study create, serve, results, backup and withdraw"""

from pathlib import Path
from typing import Annotated

import typer

from mishear.cli.options import Json
from mishear.cli.output import note, print_json, say

StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Ask people whether the changes are audible.", no_args_is_help=True)
    for command in (create, serve, results, backup, withdraw):
        group.command()(command)
    app.add_typer(group, name="study")


def create(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A folder that `run` wrote.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="STUDY", help="A new folder.")],
    design: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Changes to the paper's design.")
    ] = None,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Accept few or failed examples, to try the page.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a listening study from a run's examples."""
    import shlex

    from mishear.study.create import create_study
    from mishear.study.schedule import schedule

    study = create_study(run, output, design=design, pilot=pilot)
    clips, questions = len({clip.name for clip in study.clips}), len(schedule(study, 0))
    if as_json:
        counts = {"clips": clips, "questions": questions}
        print_json({"study": str(output), **counts, "pilot": pilot, "notes": study.notes})
        return
    for line in study.notes:
        note(line)
    say(f"Made {output}. Clips: {clips}. Questions for each listener: {questions}.")
    say(f"Serve it with: mishear study serve {shlex.quote(str(output))}")


def serve(
    folder: StudyFolder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    as_json: Json = False,
) -> None:
    """Serve the study until Ctrl-C. Listeners go on where they were after a restart."""
    import sys

    from mishear.study.serve import serve_study

    def ready(url: str) -> None:
        if as_json:
            print_json({"url": url})
        else:
            print(f"The study is at {url}")
        sys.stdout.flush()

    serve_study(folder, host=host, port=port, ready=ready)


def results(folder: StudyFolder, as_json: Json = False) -> None:
    """Print the results so far, and write STUDY/report.html."""
    from mishear.report.run import write_study_report
    from mishear.report.study import tables
    from mishear.study.analysis import analyse_study

    findings = analyse_study(folder)
    page = write_study_report(folder, findings)
    if as_json:
        print_json({**findings.to_dict(), "report": str(page)})
        return
    for line in findings.study.notes:
        note(line)
    counts = ", ".join(f"{count} {standing}" for standing, count in findings.sessions.items())
    shown = (table.text() for table in tables(findings))
    print(f"Sessions: {counts}", *shown, sep="\n\n")
    say("", f"Report: {page}")


def backup(
    folder: StudyFolder,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="COPY", help="A new folder.")],
    as_json: Json = False,
) -> None:
    """Copy the study and its answers safely, also while it is served."""
    from mishear.study.upkeep import back_up_study

    sessions = back_up_study(folder, output)
    if as_json:
        print_json({"study": str(output), "sessions": sessions})
    else:
        say(f"Copied the study to {output}. Sessions: {sessions}.")


def withdraw(
    folder: StudyFolder,
    code: Annotated[str, typer.Argument(metavar="CODE", help="The code that the listener got.")],
    as_json: Json = False,
) -> None:
    """Erase a listener's answers for good, also while the study is served."""
    from mishear.report.run import write_report
    from mishear.study.upkeep import withdraw_listener

    had_report = (folder / "report.html").exists()
    withdraw_listener(folder, code)
    if had_report:
        write_report(folder)
    if as_json:
        print_json({"withdrawn": code})
    else:
        say(f"Erased {code}. Backups elsewhere, and runs' reports that show it, are not changed.")
