"""From a plan to the list of its jobs, asking the models only what the selection needs."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line
from mishear.experiments.jobs import Design, PlannedJob
from mishear.experiments.plan import Plan, read_plan
from mishear.experiments.running.pools import LocalWorkers, Workers
from mishear.experiments.running.site import transcribe
from mishear.experiments.selection import select_clips
from mishear.experiments.sources import Sources, digest
from mishear.experiments.store import FORMAT, RunFolder
from mishear.files import check_format, read_json, strict_json, write_atomically
from mishear.inputs.datasets import Clip, read_clips

MAX_PROCESSES = 256
_CLIPS_A_CALL = 8


@dataclass(frozen=True)
class Planned:
    jobs: list[PlannedJob]
    selection: dict[str, int]

    def unfinished(self, folder: RunFolder) -> list[PlannedJob]:
        """Skipped and failed jobs are among them: their cause may have been mended."""
        return [job for job in self.jobs if not _finished(job, folder)]


def open_plan(
    plan: Plan | str | os.PathLike[str], base: str | os.PathLike[str] | None
) -> tuple[Design, list[Clip]]:
    """Read and check all that a plan names, but its models and audio."""
    if not isinstance(plan, Plan):
        base, plan = base or Path(plan).parent, read_plan(plan)
    sources = Sources(Path(base or ""))
    design, clips = Design(plan, sources), read_clips(sources.path(plan.data))
    for attack in design.attacks:
        aimless = attack.goal == "target" and not attack.setting.targets
        if aimless and not any(clip.target for clip in clips):
            raise InputError(
                "there is nothing to aim for: give the plan targets or another goal, "
                "or the data set a column named target"
            )
    return design, clips


def open_workers(
    jobs: int, scheduler: str | None, device: str | None, trust: bool, folder: Path | None = None
) -> Workers:
    if not 1 <= jobs <= MAX_PROCESSES:
        raise InputError(f"--jobs must be 1 to {MAX_PROCESSES}, not {jobs}")
    if scheduler is None:
        return LocalWorkers(jobs, device, trust)
    if jobs > 1:
        raise InputError("give --jobs or --scheduler, not both: a cluster brings its own workers")
    from mishear.experiments.running.cluster import ClusterWorkers

    return ClusterWorkers(scheduler, device, trust, folder)


def plan_jobs(
    design: Design,
    clips: Sequence[Clip],
    workers: Workers,
    folder: RunFolder | None,
    *,
    keep: bool,
    on_read: Callable[[int], None] = lambda _: None,
) -> Planned:
    """The folder holds what the models have read before; `keep` adds to that."""
    stored: dict[str, Any] = {"format": FORMAT}
    if folder and folder.transcripts.exists():
        stored = read_json(folder.transcripts)
        check_format(stored.get("format"), FORMAT, folder.transcripts)
    known: dict[str, str | None] = stored.setdefault("transcripts", {})
    sources, models = design.sources, list(design.models.values())

    def read(drawn: Sequence[Clip]) -> list[list[str | None]]:
        ids = [sources.model_id(model) for model in models]
        keys = [[digest(each, sources.clip_id(clip)) for each in ids] for clip in drawn]
        for column, model in enumerate(models):
            unread = [row for row in range(len(drawn)) if keys[row][column] not in known]
            size = max(1, min(_CLIPS_A_CALL, len(unread) // workers.capacity()))
            parts = [unread[start : start + size] for start in range(0, len(unread), size)]
            calls = ((model, [drawn[row].load() for row in part]) for part in parts)
            for index, texts in call_each(workers, transcribe, calls):
                known.update(zip((keys[row][column] for row in parts[index]), texts, strict=True))
                on_read(len(texts))
            if folder and keep and unread:
                write_atomically(folder.transcripts, strict_json(stored))
        return [[known[key] for key in row] for row in keys]

    chosen, counts = select_clips(clips, design.plan.select, design.plan.seed, read)
    return Planned(design.jobs(chosen), counts)


def call_each(
    workers: Workers, function: Callable[..., Any], calls: Iterator[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """Each call's number and answer, as they come."""
    running: dict[Future[Any], int] = {}
    numbered = enumerate(calls)
    while True:
        while len(running) < workers.capacity() and (call := next(numbered, None)):
            running[workers.submit(function, *call[1])] = call[0]
        if not running:
            return
        for future in wait(running, 1.0, FIRST_COMPLETED).done:
            error = future.exception()
            if error and not isinstance(error, InputError | OSError):
                cause = f"{type(error).__name__}: {first_line(error)}"
                raise InputError(f"a worker could not run the model: {cause}") from error
            yield running.pop(future), future.result()


def _finished(job: PlannedJob, folder: RunFolder) -> bool:
    record = folder.read_record(job.entry.id)
    return folder.has_example(job.entry.id) and all(map(record.is_judged, job.attack.conditions))
