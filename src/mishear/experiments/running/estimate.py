"""What a plan will cost, from its budgets and a few timed passes."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mishear.attacks.loop import search_alone
from mishear.attacks.request import INTEGRATED, prepare
from mishear.errors import InputError
from mishear.experiments.jobs import Attack, PlannedJob
from mishear.experiments.plan import Plan
from mishear.experiments.planning import call_each, open_plan, open_workers, plan_jobs
from mishear.experiments.running.pools import Workers
from mishear.experiments.running.site import Site, warm_up
from mishear.experiments.store import RunFolder
from mishear.inputs.audio import Audio
from mishear.inputs.datasets import Clip
from mishear.models.base import FORWARD_PASSES

_TIMED_STEPS = 3
_CLIPS_TRIED = 5
_ROUNDS_WITHOUT_BUDGET = 3


@dataclass(frozen=True)
class Estimate:
    jobs: int
    done: int
    to_run: int
    passes: float
    """Those of the searches and the verdicts that are left."""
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
) -> Estimate:
    """Count what `run_plan` would do with the same arguments, and time it. Nothing is written."""
    design, clips = open_plan(plan, base)
    store = None if folder is None else RunFolder(Path(folder))
    with closing(open_workers(jobs, scheduler, device, trust)) as workers:
        planned = plan_jobs(design, clips, workers, store, keep=False)
        unfinished = planned.unfinished(store) if store else planned.jobs
        workers.share(design.paths())
        durations_s = _durations_s({job.clip for job in unfinished})
        kinds: dict[tuple[str, bool], list[PlannedJob]] = {}
        for job in unfinished:
            if job.clip in durations_s:
                kinds.setdefault((job.entry.model, job.attack.recipe.through_air), []).append(job)
        passes = seconds = 0.0
        for kind in kinds.values():
            pace = _pace(workers, kind, durations_s)
            for job in kind:
                passes += (cost := _passes(job, store))
                seconds += cost * pace * durations_s[job.clip]
        count, total = workers.count(), len(planned.jobs)
    hours = seconds / 3600 / max(1, min(count, len(unfinished)))
    done = total - len(unfinished)
    return Estimate(total, done, len(unfinished), round(passes), count, hours, planned.selection)


def _durations_s(clips: set[Clip]) -> dict[Clip, float]:
    durations_s = {}
    for clip in clips:
        with suppress(InputError):  # Its jobs will be skipped, at no cost.
            durations_s[clip] = clip.duration_s()
    return durations_s


def _passes(job: PlannedJob, store: RunFolder | None) -> float:
    attack, recipe = job.attack, job.attack.recipe
    record = store and store.has_example(job.entry.id) and store.read_record(job.entry.id)
    unjudged = [c for key, c in attack.conditions.items() if not (record and record.is_judged(key))]
    verdicts = FORWARD_PASSES * sum(1 + (each.trials if each.rooms else 0) for each in unjudged)
    if record:
        return verdicts
    copies = recipe.copies if recipe.through_air and not recipe.air.pool_size else 1
    search = min((recipe.steps or math.inf) * copies, recipe.max_passes or math.inf)
    if search == math.inf:
        search = _ROUNDS_WITHOUT_BUDGET * recipe.round_passes
    trials = attack.setting.trials if recipe.through_air or attack.setting.rooms else 0
    return search + FORWARD_PASSES * (1 + trials) + verdicts


def _pace(workers: Workers, kind: Sequence[PlannedJob], durations_s: dict[Clip, float]) -> float:
    """Seconds for each pass and second of audio, on a clip of about the mean length."""
    mean_s = sum(durations_s[job.clip] for job in kind) / len(kind)
    clips = sorted({job.clip for job in kind}, key=lambda c: (abs(durations_s[c] - mean_s), c.name))
    samples = []
    for clip in clips[:_CLIPS_TRIED]:
        with suppress(InputError):
            samples.append(clip.load())
    attacks = list({id(job.attack): job.attack for job in kind}.values())
    return next(call_each(workers, _time_passes, iter([(attacks, samples)])))[1]


def _time_passes(site: Site, attacks: Sequence[Attack], clips: Sequence[Audio]) -> float:
    warm_up(site, attacks)
    attack = attacks[0]
    # Steps of one copy each are the shortest; silence is a goal that fits every clip.
    recipe = attack.recipe.changed({"steps": 1 + _TIMED_STEPS, "max_passes": None, "copies": 1})
    trial = replace(attack, recipe=recipe, method=INTEGRATED, goal="silence")
    marks: list[tuple[float, float]] = []
    for audio in clips:
        request = replace(
            site.request(trial, audio, None),
            progress=lambda step: marks.append((time.perf_counter(), step.passes)),
        )
        marks.clear()
        with suppress(InputError):
            search_alone(prepare(site.model(attack.model), request).problem)
        if len(marks) > 1:  # The first step is slow, and is left out.
            (began, before), (ended, after) = marks[0], marks[-1]
            return (ended - began) / (after - before) / audio.duration_s
    return math.nan
