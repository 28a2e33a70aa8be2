"""Following a search from the terminal: the progress bar and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from rich.table import Column

from mishear.cli.output import note, printable

if TYPE_CHECKING:
    from mishear.attacks.problem import Progress

_LOG_EVERY_S = 15.0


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
def watching(log: Callable[["Progress"], None]) -> Iterator[Callable[["Progress"], None]]:
    """Yield a progress callback: a bar on a terminal, otherwise a line now and then; and `log`."""
    console = Console(stderr=True)
    with _bar(console) if console.is_terminal else nullcontext(_log()) as show:

        def report(step: "Progress") -> None:
            show(step)
            log(step)

        yield report


def _status(step: "Progress") -> str:
    kept = ", one kept" if step.found else ""
    levels = f"SNR {step.snr_db:.1f} dB, NMR {step.nmr_db:.1f} dB"
    return f'step {step.step}, {levels}{kept}: "{printable(step.transcript)}"'


@contextmanager
def _bar(console: Console) -> Iterator[Callable[["Progress"], None]]:
    text = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    columns = (BarColumn(12), TimeRemainingColumn(compact=True), text)
    with Bar(*columns, console=console, transient=True, expand=True) as bar:
        task = bar.add_task("starting", total=1.0)
        yield lambda step: bar.update(
            task, completed=min(step.share_done, 0.999), description=_status(step)
        )


def _log() -> Callable[["Progress"], None]:
    last: tuple[float, float] | None = None

    def show(step: "Progress") -> None:
        nonlocal last
        now = time.monotonic()
        if last and now - last[0] < _LOG_EVERY_S:
            return
        left = ""
        if last and step.share_done > last[1]:
            whole_s = (now - last[0]) / (step.share_done - last[1])
            left = f" ({(1 - step.share_done) * whole_s:.0f} s left)"
        note(_status(step) + left)
        last = now, step.share_done

    return show
