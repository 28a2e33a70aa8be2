"""What a run tells its caller as it goes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class RunProgress:
    stage: str
    """What is counted: "clips read" during the selection, then "jobs"."""
    done: int
    total: int | None = None
    left_s: float | None = None
    """From this run's pace so far."""
    note: str | None = None
    """To be shown once, such as why the run waits. The counts are then those of the last call."""
    detail: str | None = None
    """To be shown beside the counts."""


class Meter:
    def __init__(self, progress: Callable[[RunProgress], None] | None) -> None:
        self._progress, self._now = progress or (lambda _: None), RunProgress("clips read", 0)

    def say(self, note: str) -> None:
        self._progress(replace(self._now, note=note))

    def read(self, clips: int) -> None:
        self._show(replace(self._now, done=self._now.done + clips))

    def start(self, total: int, left: int) -> None:
        self._total, self._left, self._timed, self._began = total, left, 0, time.monotonic()
        self._show(RunProgress("jobs", total - left, total))

    def settled(self, worked: bool) -> None:
        self._left -= 1
        self._timed += worked  # A job that was refused at once says nothing of the pace.
        spent_s = time.monotonic() - self._began
        left_s = spent_s / self._timed * self._left if self._timed else None
        self._show(RunProgress("jobs", self._total - self._left, self._total, left_s))

    def _show(self, now: RunProgress) -> None:
        self._now = now
        self._progress(now)
