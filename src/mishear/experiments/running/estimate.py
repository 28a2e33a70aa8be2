"""What a plan will cost, from its methods' budgets and a few timed passes."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from mishear.attacks.api import run_alone
from mishear.attacks.loop.search import Callbacks
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Progress
from mishear.attacks.resolve import expected_passes
from mishear.attacks.spec import INTEGRATED, Spec
from mishear.errors import InputError
from mishear.experiments.claim import check_folder
from mishear.experiments.folder import RunFolder
from mishear.experiments.jobs import PlannedJob, list_jobs
from mishear.experiments.plan import Plan
from mishear.experiments.planning import PlannedRun, is_finished, open_plan, plan_run
from mishear.experiments.progress import Meter, RunProgress
from mishear.experiments.resolved import PlannedSetting
from mishear.experiments.running.pools import WorkerOptions, call_each
from mishear.experiments.running.worker import Worker
from mishear.experiments.selection import select_clips
from mishear.experiments.sources import Sources
from mishear.experiments.store import Entry
from mishear.inputs.audio import MIN_CLIP_S, Audio
from mishear.models.base import FORWARD_PASSES

_TIMED_STEPS = 3
_CLIPS_TRIED = 5


class _Timed(Exception):
    """Ends a timed search before its verdict."""


@dataclass(frozen=True)
class _Pace:
    seconds: float
    """For each pass and second of audio."""
    step_passes: float = 1.0
    """What a step of one copy costs."""


@dataclass(frozen=True)
class RunCost:
    jobs: int
    done: int
    to_run: int
    to_skip: int
    """Of those to run, the ones whose clip or given example cannot be used. They cost nothing."""
    unusable_clips: int
    passes: float
    """Those of the searches and the verdicts that are left."""
    passes_by_setting: dict[str, float]
    workers: int
    hours: float
    """NaN if no clip could be timed."""
    selection: dict[str, int]


def estimate_plan(
    plan: Plan | str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    *,
    base: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: Callable[[RunProgress], None] | None = None,
    only: Callable[[Entry], bool] | None = None,
) -> RunCost:
    """Count what `run_plan` would do with the same arguments, and time it.

    Nothing is written, and nothing is transcribed.
    """
    options = WorkerOptions(jobs, scheduler, device, trust)
    store = None if folder is None else RunFolder(Path(folder))
    if store:
        check_folder(store.path)
    with (
        open_plan(plan, base) as opened,
        plan_run(opened, options, store, Meter(progress), keep=False) as planned,
    ):
        return run_cost(planned.narrowed(only), store)


def expected_jobs(
    plan: Plan | str | os.PathLike[str], base: str | os.PathLike[str] | None = None
) -> list[tuple[Entry, float]]:
    """Each job of a new run, with about the passes of its search and its verdicts.

    No model is loaded, so the ids are not the run's, and `select.correct` passes every clip.
    """
    with open_plan(plan, base) as opened:
        resolved, keys = opened.resolved, opened.resolved.plan
        clips, _ = select_clips(opened.clips, keys.select, keys.seed, lambda c: [[]] * len(c))
        searches = {id(each): expected_passes(each.spec) for each in resolved.settings}
        return [
            (
                job.entry,
                _passes(job, searches[id(job.setting)], None) * _is_usable(job, resolved.sources),
            )
            for job in list_jobs(resolved, clips)
        ]


def run_cost(planned: PlannedRun, store: RunFolder | None) -> RunCost:
    """Of the jobs that the folder lacks."""
    sources, total = planned.resolved.sources, len(planned.jobs)
    unfinished = [job for job in planned.jobs if not (store and is_finished(job, store))]
    unusable = [job for job in unfinished if not _is_usable(job, sources)]
    kinds: dict[tuple[object, ...], list[PlannedJob]] = {}
    for job in unfinished:
        if _is_usable(job, sources):
            spec = job.setting.spec
            kind = (job.entry.model, spec.recipe.through_air, spec.channel)
            kinds.setdefault(kind, []).append(job)
    passes, seconds = {each.name: 0.0 for each in planned.resolved.settings}, 0.0
    for alike in kinds.values():
        pace = _pace(planned, alike)
        specs = {id(job.setting): job.setting.spec for job in alike}
        searches = {key: _search_passes(spec, pace.step_passes) for key, spec in specs.items()}
        for job in alike:
            cost = _passes(job, searches[id(job.setting)], store)
            passes[job.entry.setting] += cost
            seconds += cost * pace.seconds * sources.samples(job.clip).duration_s
    workers = planned.workers.count()
    return RunCost(
        jobs=total,
        done=total - len(unfinished),
        to_run=len(unfinished),
        to_skip=len(unusable),
        unusable_clips=len({job.clip for job in unusable}),
        passes=round(sum(passes.values())),
        passes_by_setting={name: round(count) for name, count in passes.items()},
        workers=workers,
        hours=seconds / 3600 / max(1, min(workers, len(unfinished) - len(unusable))),
        selection=planned.selection,
    )


def _is_usable(job: PlannedJob, sources: Sources) -> bool:
    clip, (_, start) = sources.samples(job.clip), job.samples
    needs_start = job.start or (job.entry.method == "given" and not job.starts_from)
    fits = MIN_CLIP_S <= clip.duration_s <= (job.setting.identities.max_s or math.inf)
    return bool(fits and not clip.silent and (start or not needs_start))


def _passes(job: PlannedJob, search: float, store: RunFolder | None) -> float:
    spec, conditions = job.setting.spec, job.setting.conditions
    record = store and store.has_example(job.entry.id) and store.read_record(job.entry.id)
    unjudged = [c for key, c in conditions.items() if not (record and record.is_judged(key))]
    readings = sum(1 + (each.trials if each.rooms or each.channel else 0) for each in unjudged)
    if record:
        return FORWARD_PASSES * readings
    trials = spec.trials if spec.rooms or spec.channel else 0
    return search + FORWARD_PASSES * (1 + trials + readings)


def _search_passes(spec: Spec, step_passes: float) -> float:
    """Steps are cheaper on a model whose search needs only a part of it, such as Whisper."""
    recipe = spec.recipe
    if spec.method != INTEGRATED or not recipe.steps or math.isclose(step_passes, 1):
        return expected_passes(spec)
    in_steps = spec.model_copy(update={"recipe": recipe.changed({"max_passes": None})})
    return min(expected_passes(in_steps) * step_passes, recipe.max_passes or math.inf)


def _pace(planned: PlannedRun, jobs: Sequence[PlannedJob]) -> _Pace:
    """On a clip of about the mean length."""
    durations_s = {job.clip: planned.resolved.sources.samples(job.clip).duration_s for job in jobs}
    mean_s = sum(durations_s[job.clip] for job in jobs) / len(jobs)
    clips = sorted(durations_s, key=lambda clip: (abs(durations_s[clip] - mean_s), clip.name))
    call = (jobs[0].setting, [clip.load() for clip in clips[:_CLIPS_TRIED]])
    return next(call_each(planned.workers, _time_passes, iter([call])))[1]


def _time_passes(worker: Worker, setting: PlannedSetting, clips: Sequence[Audio]) -> _Pace:
    # Steps of one copy each are the shortest; silence is a goal that fits every clip. So faint a
    # change does not reach it, and no example is put to the exact model.
    brief = {
        **{"method": None, "goal": "silence", "penalty": None, "guard": None, "witness": None},
        **{"steps": 1 + _TIMED_STEPS, "max_passes": None, "trials": 1, "min_snr_db": 80.0},
        "overrides": {"max_passes": None, "copies": 1, "selection_rooms": 1},
    }
    attack = worker.attack(setting)
    spec = attack.spec.changed({**brief, "target": None})
    marks: list[tuple[float, float]] = []

    def mark(step: Progress) -> None:
        marks.append((time.perf_counter(), step.passes))
        if len(marks) > _TIMED_STEPS:
            raise _Timed

    for audio in clips:
        marks.clear()
        with suppress(InputError, _Timed):
            run_alone(prepare(attack.model, audio, spec), Callbacks(progress=mark))
        if len(marks) > 1:  # The first step is slow, and is left out.
            (began, before), (ended, after) = marks[0], marks[-1]
            step_passes = min(b - a for (_, a), (_, b) in pairwise(marks))
            return _Pace((ended - began) / (after - before) / audio.duration_s, step_passes)
    return _Pace(math.nan)
