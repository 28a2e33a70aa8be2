"""Running a plan into a folder, so that the same call takes up whatever was left undone."""

import os
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from mishear.errors import InputError
from mishear.experiments.claim import claimed, earlier_run
from mishear.experiments.folder import RunFolder
from mishear.experiments.jobs import PlannedJob
from mishear.experiments.plan import Plan
from mishear.experiments.planning import PlannedRun, is_finished, open_plan, plan_run
from mishear.experiments.progress import Meter, RunProgress
from mishear.experiments.repair import has_result_file, repair
from mishear.experiments.running.dispatch import Dispatcher
from mishear.experiments.running.estimate import RunCost, run_cost
from mishear.experiments.running.pools import WorkerOptions
from mishear.experiments.store import Entry, Run, read_run

_PLACE = ("clip", "model", "setting", "variant", "target", "repeat")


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
    only: Callable[[Entry], bool] | None = None,
    announce: Callable[[RunCost], None] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> Run:
    """Run, resume or extend a plan, given as a `Plan` or the path of one.

    The plan's paths are relative to `base`: by default its file's folder, or the current one.
    `jobs` counts local processes; `scheduler` is the address of a Dask cluster to use instead.
    `batch` is how many jobs a worker attacks at once: by default 1, and 8 on CUDA.
    The folder of an audit is refused, unless the run is `for_audit`.
    Jobs for which `only` is false are listed, and left as they are. `announce` is told what the
    rest will cost, before the first one starts. `notes` are stored beside the plan's keys.
    """
    if batch is not None and batch < 1:
        raise InputError(f"--batch must be at least 1, not {batch}")
    options, meter = WorkerOptions(jobs, scheduler, device, trust), Meter(progress)
    with (
        open_plan(plan, base) as opened,
        claimed(Path(folder), for_audit=for_audit) as store,
        plan_run(opened, options, store, meter, keep=True) as planned,
    ):
        wanted = planned.narrowed(only)
        unfinished = [job for job in wanted.jobs if _needs_work(store, job)]
        if outdated := _count_outdated(store, unfinished):
            meter.say(
                f"Jobs that run again, since their settings, weights, code or samples, or mishear "
                f"itself, have changed: {outdated:,}. Their earlier results stay on disk."
            )
        _write_index(store, planned, {**(notes or {}), **({"audit": True} if for_audit else {})})
        if announce:
            announce(run_cost(wanted, store))
        meter.start(len(wanted.jobs), len(unfinished))
        Dispatcher(store, planned.workers, batch or planned.batch_size, meter.settled).run(
            unfinished
        )
        return read_run(folder)


def _needs_work(store: RunFolder, job: PlannedJob) -> bool:
    """Once all has been mended that needs no worker."""
    if is_finished(job, store) and has_result_file(store, job.entry.id):
        return False
    repair(store, job)
    return not is_finished(job, store)


def _count_outdated(store: RunFolder, unfinished: Sequence[PlannedJob]) -> int:
    """Jobs that were done under another id, in the same place of the plan."""
    earlier, place = earlier_run(store.path), attrgetter(*_PLACE)
    ids = {place(entry): entry.id for entry in earlier.entries} if earlier else {}
    pairs = ((ids.get(place(job.entry)), job.entry.id) for job in unfinished)
    return sum(1 for old, new in pairs if old and old != new and store.read_record(old).result)


def _write_index(store: RunFolder, planned: PlannedRun, notes: dict[str, Any]) -> None:
    plan = planned.resolved.plan
    keys = plan.model_copy(update={"settings": plan.full_settings()}).model_dump(mode="json")
    keys["companions"] = {
        role: sorted({getattr(each.spec, role) for each in planned.resolved.settings} - {None})
        for role in ("guard", "witness")
    }
    store.write_index(
        keys | notes,
        planned.resolved.condition_ids,
        [job.entry for job in planned.jobs],
        planned.selection,
        {job.clip.name: job.clip.speaker for job in planned.jobs if job.clip.speaker},
    )
    store.create()
