"""From a plan to the list of its jobs, asking the models only what ids and the selection need."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mishear.errors import InputError
from mishear.experiments.folder import FORMAT, RunFolder, read_stored
from mishear.experiments.jobs import PlannedJob, count_jobs, list_jobs
from mishear.experiments.own_code import OwnModule, own_modules
from mishear.experiments.plan import Plan, Selection, read_plan
from mishear.experiments.progress import Meter
from mishear.experiments.resolved import ResolvedPlan, resolve_plan
from mishear.experiments.running.pools import LocalWorkers, WorkerOptions, Workers, call_each
from mishear.experiments.running.worker import transcribe, warm_up
from mishear.experiments.selection import select_clips
from mishear.experiments.sources import Sources, load_as_planned, short_id
from mishear.experiments.store import Entry
from mishear.inputs.census import take_census
from mishear.inputs.clip import Clip
from mishear.inputs.datasets import read_clips
from mishear.storage.files import strict_json, write_atomically
from mishear.verdicts.goals import AIMED

_CLIPS_A_CALL = 8


@dataclass(frozen=True)
class OpenPlan:
    """A plan with all that it names read and checked, but its models and audio."""

    resolved: ResolvedPlan
    clips: Sequence[Clip]
    modules: Sequence[OwnModule]


@dataclass(frozen=True)
class PlannedRun:
    resolved: ResolvedPlan
    jobs: list[PlannedJob]
    selection: dict[str, int]
    workers: Workers
    batch_size: int
    """One that suits the workers' devices."""

    def narrowed(self, only: Callable[[Entry], bool] | None) -> Self:
        return replace(self, jobs=[job for job in self.jobs if not only or only(job.entry)])


@contextmanager
def open_plan(
    plan: Plan | str | os.PathLike[str], base: str | os.PathLike[str] | None
) -> Iterator[OpenPlan]:
    """Inside the block, modules beside the plan can be imported."""
    if not isinstance(plan, Plan):
        base, plan = base or Path(plan).parent, read_plan(plan)
    sources = Sources(Path(base or ""))
    with own_modules(plan.references(), sources.base) as modules:
        resolved, clips = resolve_plan(plan, sources), read_clips(sources.path(plan.data))
        _check_columns(resolved, clips)
        yield OpenPlan(resolved, clips, modules)


@contextmanager
def plan_run(
    opened: OpenPlan, options: WorkerOptions, folder: RunFolder | None, meter: Meter, *, keep: bool
) -> Iterator[PlannedRun]:
    """Start the workers and list the jobs. The folder is read; with `keep` it is added to.

    Without `keep` nothing is transcribed: a clip that no run has read is taken as read correctly.
    """
    resolved, plan = opened.resolved, opened.resolved.plan
    most = count_jobs(resolved, opened.clips if plan.select == Selection() else opened.clips[:1])
    with closing(
        _open_workers(options, folder.path if folder and keep else None, meter)
    ) as workers:
        workers.start(resolved.paths(), opened.modules)
        # Workers start side by side, and meet a bad model or setting before the folder changes.
        wanted = min(workers.count(), most * (plan.select.clips or 1)) if keep else 1
        calls = iter([(resolved.settings,)] * max(1, wanted))
        answers = [answer for _, answer in call_each(workers, warm_up, calls)]
        resolved = resolved.identified(answers[0].identities)
        meter.say(take_census(opened.clips).describe())
        read = _reader(resolved, workers, folder, meter, keep=keep)
        chosen, counts = select_clips(opened.clips, plan.select, plan.seed, read, plan.normaliser)
        jobs = list_jobs(resolved, chosen)
        yield PlannedRun(resolved, jobs, counts, workers, min(a.batch_size for a in answers))


def is_finished(job: PlannedJob, folder: RunFolder) -> bool:
    """Skipped and failed jobs are not: their cause may have been mended."""
    record = folder.read_record(job.entry.id)
    witnessed = record.witness_id == job.setting.identities.witness
    judged = all(map(record.is_judged, job.setting.conditions))
    return witnessed and judged and folder.has_example(job.entry.id, record)


def _check_columns(resolved: ResolvedPlan, clips: Sequence[Clip]) -> None:
    for setting in resolved.settings:
        keys, spec = setting.keys, setting.spec
        if spec.goal in AIMED and not (keys.targets or any(clip.target for clip in clips)):
            raise InputError(
                "there is nothing to aim for: give the plan targets or another goal, "
                "or the data set a column named target"
            )
        if keys.target_steps and any(clip.target for clip in clips):
            raise InputError(
                f"settings.{setting.name}: target_steps is for the plan's targets, "
                "and the data set has its own: remove one or the other"
            )
        starts = keys.init or keys.init_from
        if spec.method == "given" and not (starts or any(clip.example for clip in clips)):
            raise InputError(
                'method = "given" judges examples that were made elsewhere: '
                "name their files in a column of the data set named example"
            )


def _open_workers(options: WorkerOptions, folder: Path | None, meter: Meter) -> Workers:
    if options.scheduler is None:
        return LocalWorkers(options)
    from mishear.experiments.running.cluster import ClusterWorkers

    return ClusterWorkers(options, folder, meter.say)


def _reader(
    resolved: ResolvedPlan, workers: Workers, folder: RunFolder | None, meter: Meter, *, keep: bool
) -> Callable[[Sequence[Clip]], list[list[str | None]]]:
    """Reads clips with each model, unless the folder holds what it read of the same samples."""
    stored = (read_stored(folder.transcripts) if folder else None) or {"format": FORMAT}
    known: dict[str, str | None] = stored.setdefault("transcripts", {})
    models = {setting.identities.model: setting.model for setting in resolved.settings}
    samples = resolved.sources.samples

    def key(model_id: str, clip: Clip) -> str:
        return short_id(model=model_id, clip=samples(clip).digest)

    def read(drawn: Sequence[Clip]) -> list[list[str | None]]:
        for model_id, model in models.items() if keep else ():
            unread = [clip for clip in drawn if key(model_id, clip) not in known]
            size = max(1, min(_CLIPS_A_CALL, len(unread) // workers.capacity()))
            parts = [unread[start : start + size] for start in range(0, len(unread), size)]
            calls = (
                (model, [load_as_planned(clip, samples(clip).digest) for clip in part])
                for part in parts
            )
            for index, texts in call_each(workers, transcribe, calls):
                keys = (key(model_id, clip) for clip in parts[index])
                known.update(zip(keys, texts, strict=True))
                meter.read(len(texts))
            if folder and unread:
                write_atomically(folder.transcripts, strict_json(stored))
        asked = ([key(model_id, clip) for model_id in models] for clip in drawn)
        return [[known[each] for each in keys if each in known] for keys in asked]

    return read
