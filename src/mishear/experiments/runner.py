"""Running a plan into a folder, so that the same call takes up whatever was left undone."""

import errno
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mishear.errors import InputError
from mishear.experiments.jobs import Design, PlannedJob
from mishear.experiments.plan import Plan
from mishear.experiments.planning import Planned, call_each, open_plan, open_workers, plan_jobs
from mishear.experiments.running.dispatch import Dispatcher
from mishear.experiments.running.pools import Workers
from mishear.experiments.running.site import warm_up
from mishear.experiments.store import Run, RunFolder, read_run

_OUR_NAMES = ("originals", "examples", "jobs", "tables", "results.csv", "report.html")


@dataclass(frozen=True)
class RunProgress:
    stage: str
    """What is counted: "clips read" during the selection, then "jobs"."""
    done: int
    total: int | None = None
    left_s: float | None = None
    """From this run's pace so far."""


def run_plan(
    plan: Plan | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    base: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    batch: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: Callable[[RunProgress], None] | None = None,
    for_audit: bool = False,
) -> Run:
    """Run, resume or extend a plan, given as a `Plan` or the path of one.

    The plan's paths are relative to `base`: by default its file's folder, or the current one.
    `jobs` counts local processes; `scheduler` is the address of a Dask cluster to use instead.
    `batch` is how many jobs a worker attacks at once: by default 1, and 8 on CUDA.
    """
    if batch is not None and batch < 1:
        raise InputError(f"--batch must be at least 1, not {batch}")
    design, clips = open_plan(plan, base)
    meter = _Meter(progress or (lambda _: None))
    with (
        _claimed(Path(folder)) as store,
        closing(open_workers(jobs, scheduler, device, trust, store.path)) as workers,
    ):
        planned = plan_jobs(design, clips, workers, store, keep=True, on_read=meter.read)
        unfinished = planned.unfinished(store)
        meter.start(len(planned.jobs), len(unfinished))
        usual_batch = _prepare(workers, design, unfinished)
        _write_index(store, design, planned)
        meter.start(len(planned.jobs), len(unfinished))
        Dispatcher(store, workers, batch or usual_batch, meter.settled).run(unfinished)
        return read_run(folder)


def _prepare(workers: Workers, design: Design, unfinished: Sequence[PlannedJob]) -> int:
    """Start the workers side by side, and meet a bad model or setting before the index changes."""
    if not unfinished:
        return 1
    workers.share(design.paths())
    attacks = list({id(job.attack): job.attack for job in unfinished}.values())
    calls = [(attacks,)] * min(workers.capacity(), len(unfinished))
    return min(size for _, size in call_each(workers, warm_up, iter(calls)))


def _write_index(store: RunFolder, design: Design, planned: Planned) -> None:
    plan = design.plan.model_copy(update={"settings": design.plan.full_settings()})
    entries = [job.entry for job in planned.jobs]
    store.write_index(
        plan.model_dump(mode="json"), design.condition_ids, entries, planned.selection
    )
    store.create()


@contextmanager
def _claimed(path: Path) -> Iterator[RunFolder]:
    """The folder, for this runner alone. The system frees the lock however the runner ends."""
    store = RunFolder(path.absolute())
    if path.exists() and not path.is_dir():
        raise InputError(f"cannot write a run into {path}: it is a file")
    taken = [name for name in _OUR_NAMES if (path / name).exists()]
    if (
        taken
        and not store.index.exists()
        and not any(path.glob("jobs/" + "[0-9a-f]" * 16 + ".json"))
    ):
        raise InputError(f"{path} is not a run folder, and holds {taken[0]}: choose another")
    try:
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / ".lock", timeout=0):
            if store.index.exists():
                read_run(path)  # Another program's file, or a newer format, is not overwritten.
            for pattern in ("", "originals/", "examples/", "jobs/"):
                for partial in path.glob(f"{pattern}.{'[0-9a-f]' * 32}.partial"):
                    partial.unlink()
            yield store
    except Timeout as error:
        raise InputError(
            f"another runner is working in {path}: wait for it, or choose another folder"
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"the disk is full ({error.strerror}): finished jobs are safe in {path}; "
            "free some space and run the same command again"
        ) from error


class _Meter:
    def __init__(self, progress: Callable[[RunProgress], None]) -> None:
        self._progress, self._clips = progress, 0

    def read(self, clips: int) -> None:
        self._clips += clips
        self._progress(RunProgress("clips read", self._clips))

    def start(self, total: int, left: int) -> None:
        self._total, self._left, self._timed, self._began = total, left, 0, time.monotonic()
        self._progress(RunProgress("jobs", total - left, total))

    def settled(self, worked: bool) -> None:
        self._left -= 1
        self._timed += worked  # A job that was refused at once says nothing of the pace.
        spent_s = time.monotonic() - self._began
        left_s = spent_s / self._timed * self._left if self._timed else None
        self._progress(RunProgress("jobs", self._total - self._left, self._total, left_s))
