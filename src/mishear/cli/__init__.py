"""The command line. Commands import the library inside their bodies, so that --help is quick."""

import io
import os
import re
import signal
import sys
import traceback
from pathlib import Path

import typer

from mishear.cli import (
    air,
    attack,
    audit,
    check,
    demo,
    export,
    harden,
    models,
    report,
    reproduce,
    rooms,
    run,
    simulate,
    study,
)
from mishear.cli.output import note
from mishear.errors import InputError, first_line

__all__ = ["main"]

app = typer.Typer(
    help="Measure how easily an open speech recogniser is made to mishear.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    demo,
    attack,
    check,
    simulate,
    models,
    rooms,
    air,
    run,
    reproduce,
    export,
    audit,
    harden,
    report,
    study,
):
    commands.register(app)


def main() -> None:
    """Run a command. Bad input ends in one line and status 2, and SIGTERM as Ctrl-C does."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe may have an encoding such as cp1252.
        sys.stdout.reconfigure(errors="backslashreplace")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(app(prog_name="mishear", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):  # A group that is given no command answers with its help.
            note(*message.splitlines())
        else:
            note(f"mishear: {' '.join(message.split())}")
    except (InputError, OSError) as error:
        note(f"mishear: {error}")
    except Exception as error:  # Python's own status for it is 1, which here is a verdict.
        if os.environ.get("MISHEAR_TRACEBACK"):
            traceback.print_exc()
        note(f"mishear: {_unexpected(error)}")
        sys.exit(3)
    finally:
        signal.signal(signal.SIGTERM, before)
    sys.exit(2)


def _unexpected(error: Exception) -> str:
    cause = first_line(error)
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", cause):
        return f"out of memory: try a shorter clip, fewer jobs or another --device ({cause[:100]})"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"unexpected {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: "
        f"{cause} (MISHEAR_TRACEBACK=1 shows more)"
    )
