"""From a plan to its jobs, each with an id that follows from all that decides its result."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mishear.attacks.spec import INTEGRATED
from mishear.errors import InputError
from mishear.experiments.folder import OWN_VERDICT
from mishear.experiments.plan import MAX_JOBS
from mishear.experiments.resolved import PlannedSetting, ResolvedPlan
from mishear.experiments.sources import short_id
from mishear.experiments.store import Entry
from mishear.inputs.clip import Clip
from mishear.seeds import derive_seed
from mishear.text import normalise

_SEEDS = 2**32  # Short enough to type, and exact in a spreadsheet.


@dataclass(frozen=True)
class PlannedJob:
    entry: Entry
    clip: Clip
    setting: PlannedSetting
    start: Clip | None
    """The file that it starts from, or that is its given example."""
    starts_from: "PlannedJob | None"
    samples: tuple[str | None, str | None]
    """The digests of `clip` and of `start` that its id holds."""

    @property
    def depth(self) -> int:
        """How many jobs must finish, one after another, before this one can start."""
        return self.starts_from.depth + 1 if self.starts_from else 0


def count_jobs(resolved: ResolvedPlan, clips: Sequence[Clip]) -> int:
    """Refuses more than the limit."""
    with_own = sum(bool(clip.target) for clip in clips)
    count = sum(
        each.keys.repeats * (with_own + (len(clips) - with_own) * len(_shared_targets(each)))
        for each in resolved.settings
    )
    if count > MAX_JOBS:
        raise InputError(
            f"the plan has {count:,} jobs; the limit is {MAX_JOBS:,}: "
            "choose fewer clips with select.clips, or split it"
        )
    return count


def list_jobs(resolved: ResolvedPlan, clips: Sequence[Clip]) -> list[PlannedJob]:
    count_jobs(resolved, clips)
    seen: Counter[str] = Counter()
    # Twins, such as one recording under two names, are numbered in the order of their names.
    by_name = sorted(range(len(clips)), key=lambda index: clips[index].name)
    jobs = {index: list(_clip_jobs(resolved, clips[index], seen)) for index in by_name}
    return list(itertools.chain.from_iterable(jobs[index] for index in range(len(clips))))


def _clip_jobs(resolved: ResolvedPlan, clip: Clip, seen: Counter[str]) -> Iterator[PlannedJob]:
    sources, made = resolved.sources, dict[tuple[str | None, ...], list[PlannedJob]]()
    content = sources.samples(clip).digest or clip.name
    for setting in resolved.settings:
        start, spec = _start(setting, clip), setting.spec
        samples = sources.samples(clip).digest, sources.samples(start).digest if start else None
        conditions = tuple(setting.keys.conditions or resolved.plan.conditions or [OWN_VERDICT])
        for target in _targets(setting, clip):
            aim = target if spec.target else None
            place = (setting.label, setting.variant, aim)
            parents = made.get((setting.keys.init_from, *place))
            if setting.keys.init_from and not parents:
                raise InputError(
                    f"settings.{setting.name}: init_from needs the same variants and targets "
                    f"in settings.{setting.keys.init_from}"
                )
            repeats = made[setting.name, *place] = []
            for repeat in range(setting.keys.repeats):
                # Not from the setting or the model: those that are compared meet the same draws.
                seed = derive_seed(resolved.plan.seed, content, aim, repeat) % _SEEDS
                parent = parents[repeat % len(parents)] if parents else None
                begins = parent.entry.id if parent else samples[1]
                attack = setting.identities.attack
                twins = short_id(attack=attack, clip=content, target=target, seed=seed, init=begins)
                seen[twins] += 1
                entry = Entry(
                    id=short_id(twins=twins, number=seen[twins]),
                    clip=clip.name,
                    text=clip.text,
                    model=setting.label,
                    variant=setting.variant,
                    method=None if spec.method == INTEGRATED else spec.method,
                    goal=spec.goal,
                    target=target,
                    setting=setting.name,
                    seed=seed,
                    conditions=tuple(dict.fromkeys(conditions)),
                    repeat=repeat,
                )
                repeats.append(PlannedJob(entry, clip, setting, start, parent, samples))
            yield from repeats


def _start(setting: PlannedSetting, clip: Clip) -> Clip | None:
    given = setting.spec.method == "given" and clip.example
    path = None if setting.keys.init_from else given or setting.spec.init
    return Clip(Path(path).name, Path(path)) if path else None


def _targets(setting: PlannedSetting, clip: Clip) -> list[str | None]:
    """A clip with no target at all still gets a job, whose row says so."""
    if setting.spec.goal == "breaking":  # It is measured against what is really said.
        return [normalise(clip.text or "") or None]
    return (
        [normalise(clip.target)]
        if clip.target and setting.spec.target
        else _shared_targets(setting)
    )


def _shared_targets(setting: PlannedSetting) -> list[str | None]:
    return [*setting.keys.targets] if setting.keys.targets and setting.spec.target else [None]
