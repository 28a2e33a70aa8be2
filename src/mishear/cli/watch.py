"""Following long work from the terminal: its progress, and Ctrl-C."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Column

from mishear.cli.output import note, printable
from mishear.experiments.progress import RunProgress

if TYPE_CHECKING:
    from mishear.attacks.problem import Progress

_LOG_EVERY_S = 10.0


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that the step can end; a second one stops at once."""
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {n: signal.signal(n, request_stop) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def progress_bar() -> Iterator[Callable[[RunProgress], None]]:
    """A bar on a terminal; in a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _log()
        return
    text = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    columns = (BarColumn(12), TimeElapsedColumn(), text)
    with Bar(*columns, console=Console(stderr=True), transient=True, expand=True) as bar:
        task = bar.add_task("starting", total=None)

        def show(now: RunProgress) -> None:
            if now.note:
                bar.console.out(*map(printable, now.note.splitlines()), sep="\n", highlight=False)
            else:
                bar.update(task, completed=now.done, total=now.total, description=_line(now))

        yield show


@contextmanager
def watching(log: Callable[["Progress"], None]) -> Iterator[Callable[["Progress"], None]]:
    """Yield a search's progress callback, which shows each step and passes it to `log`."""
    began: tuple[float, float] | None = None
    with progress_bar() as show:

        def report(step: "Progress") -> None:
            nonlocal began
            now, share = time.monotonic(), step.share_done
            if began is None or share < began[1]:  # A search without a budget goes in rounds.
                began = now, share
            gained = share - began[1]
            left_s = (now - began[0]) * (1 - share) / gained if gained else None
            kept = ", one kept" if step.found else ""
            levels = f"SNR {step.snr_db:.1f} dB, NMR {step.nmr_db:.1f} dB"
            change = "no change" if step.snr_db == math.inf else levels
            detail = f'{change}{kept}: "{step.transcript}"'
            show(RunProgress("steps", step.step, left_s=left_s, detail=detail))
            log(step)

        yield report


def _log() -> Callable[[RunProgress], None]:
    logged_at, stage = -math.inf, ""

    def log(now: RunProgress) -> None:
        nonlocal logged_at, stage
        due = time.monotonic() - logged_at > _LOG_EVERY_S
        if now.note:
            note(*now.note.splitlines())
        elif due or now.stage != stage or now.done == now.total:
            logged_at, stage = time.monotonic(), now.stage
            note(_line(now))

    return log


def _line(now: RunProgress) -> str:
    total = "" if now.total is None else f" of {now.total:,}"
    unit = _singular(now.stage) if (now.total or now.done) == 1 else now.stage
    left = f"about {_duration(now.left_s)} left" if now.left_s else None
    return printable(", ".join(filter(None, [f"{now.done:,}{total} {unit}", left, now.detail])))


def _singular(stage: str) -> str:
    noun, space, rest = stage.partition(" ")
    return noun.removesuffix("es" if noun.endswith("sses") else "s") + space + rest


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"
