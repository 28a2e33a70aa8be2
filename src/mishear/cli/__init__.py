"""The command line. Commands import the library inside their bodies, so that --help is quick."""

import os
import signal
import sys

import typer

from mishear.cli import (
    air,
    attack,
    audit,
    check,
    demo,
    harden,
    models,
    report,
    rooms,
    run,
    simulate,
    study,
)
from mishear.cli.output import note
from mishear.errors import InputError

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
    audit,
    harden,
    report,
    study,
):
    commands.register(app)


def main() -> None:
    """Run a command. Bad input ends in one line and status 2, and SIGTERM as Ctrl-C does."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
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
    finally:
        signal.signal(signal.SIGTERM, before)
    sys.exit(2)
