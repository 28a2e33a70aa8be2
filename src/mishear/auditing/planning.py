"""From what is asked of an audit to its plan, and to what that will cost. No model is loaded."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from mishear.auditing.budgets import TARGETS, Budget, load_budget, with_channels
from mishear.auditing.kinds import aimed_kinds
from mishear.auditing.suite import UNDEFENDED, Suite, system_name
from mishear.defences.alarms import false_alarm_share
from mishear.errors import InputError
from mishear.experiments.plan import ModelSpec, Plan, Selection
from mishear.experiments.running.estimate import expected_jobs
from mishear.hardening.seen import trained_on
from mishear.inputs.clip import Clip
from mishear.inputs.datasets import read_clips
from mishear.models.loading.names import DEFAULT_MODEL
from mishear.verdicts.goals import AIMED


@dataclass(frozen=True)
class AuditCost:
    clips: int
    jobs: int
    passes: int
    """Of a whole audit, for a model whose step is one pass. Searches that converge may differ."""
    passes_per_clip: int
    passes_by_attack: dict[str, int]


@dataclass(frozen=True)
class PlannedAudit:
    suite: Suite
    plan: Plan
    listed: Mapping[str, Clip]

    @property
    def shared_targets(self) -> Sequence[str]:
        """The plan's targets, if any clip will be given them."""
        aimed = any(kind.role == "target" for kind in aimed_kinds(self.suite.budget))
        return (
            self.plan.targets if aimed and not all(c.target for c in self.listed.values()) else ()
        )

    def with_threshold(self, threshold: float) -> Self:
        """One for all clips, in place of one that each search would set from its own."""
        alarm = {"detector": self.suite.alarm["detector"], "detector_threshold": threshold}
        suite = replace(self.suite, alarm=alarm)
        return replace(
            self, suite=suite, plan=self.plan.model_copy(update={"settings": suite.settings()})
        )

    def cost(self) -> AuditCost:
        jobs, passes = expected_jobs(self.plan), Counter[str]()
        for entry, its_passes in jobs:
            passes[entry.setting] += round(its_passes)
        clips = len({entry.clip for entry, _ in jobs})
        total = passes.total()
        return AuditCost(clips, len(jobs), total, round(total / clips), dict(passes))


def plan_audit(
    data: str | os.PathLike[str],
    *,
    model: str | Sequence[str] | None,
    loading: Mapping[str, Any],
    defences: Sequence[str],
    budget: Budget | str | os.PathLike[str],
    channels: Sequence[str],
    clips: int | None,
    targets: Sequence[str],
    rooms: str | os.PathLike[str],
    companions: Mapping[str, str | None],
    goal: str,
    detector: str | None,
    false_alarms: str | float | None,
    seed: int,
) -> PlannedAudit:
    if goal not in AIMED:
        raise InputError(f"an audit's goal is {' or '.join(AIMED)}, not {goal!r}")
    if detector is None and false_alarms is not None:
        raise InputError("false alarms are a detector's: give --detector too")
    alarm = detector and {
        "detector": _names(detector)[0],
        "false_alarms": false_alarm_share(false_alarms),
    }
    budget = with_channels(load_budget(budget), channels)
    named = {role: _names(name)[0] for role, name in companions.items() if name is not None}
    suite = Suite(budget, system_names(defences), os.fspath(rooms), named, goal, alarm or {})
    if loading["deployed"] and not model:
        raise InputError(
            "an audit without gradients would flatter the pipeline: name its model with --model"
        )
    spec = ModelSpec.parse({"name": _names(model or DEFAULT_MODEL), **loading}, "model")
    listed = read_clips(data)
    keys = {
        "data": os.fspath(data),
        "select": _selection(listed, _training_clips(spec, listed), budget, clips),
        "models": [spec],
        "seed": seed,
        "targets": _names(targets) or TARGETS[: budget.targets],
        "settings": suite.settings(),
        "conditions": suite.conditions(),
    }
    return PlannedAudit(suite, Plan.parse(keys, "the audit"), {clip.name: clip for clip in listed})


def system_names(defences: Sequence[str]) -> list[str]:
    """The undefended model, then each defence once, in its full spelling."""
    return list(dict.fromkeys([UNDEFENDED, *map(system_name, _names(defences))]))


def _names(given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(
            'an audit takes models and defences by name: give your own as "package.module:function"'
        )
    return names


def _training_clips(model: ModelSpec, listed: Sequence[Clip]) -> set[str]:
    """A hardened model is at its best on the clips that it was trained on."""
    seen = {clip.name for name in model.name for clip in trained_on(name, listed)}
    if len(seen) == len(listed):
        raise InputError(f"{model.label} was hardened on all of these clips: audit it on others")
    return seen


def _selection(
    listed: Sequence[Clip], excluded: set[str], budget: Budget, asked: int | None
) -> Selection:
    wanted = budget.clips if asked is None else asked
    if wanted < 1:
        raise InputError(f"an audit needs 1 clip or more, not {wanted}")
    left = [clip for clip in listed if clip.name not in excluded]
    every = Selection(exclude=tuple(sorted(excluded)))

    def has_enough(max_s: float | None) -> bool:
        fitting = (clip for clip in left if _fits(clip, max_s))
        return len(list(islice(fitting, wanted))) == wanted

    if len(left) <= wanted or not has_enough(None):
        return every
    max_s = budget.short_s if has_enough(budget.short_s) else None
    return every.changed({"clips": wanted, "max_s": max_s})


def _fits(clip: Clip, max_s: float | None) -> bool:
    try:
        duration_s = clip.duration_s()
    except InputError:
        return False
    return max_s is None or duration_s <= max_s
