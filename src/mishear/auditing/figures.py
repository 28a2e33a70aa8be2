"""From outcomes to figures. Wherever several attacks count, each clip takes its worst case."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from mishear import statistics
from mishear.auditing.budgets import Budget
from mishear.auditing.kinds import DRY, KINDS, ROOMS, aimed_kinds, named
from mishear.auditing.outcomes import Outcome
from mishear.auditing.suite import UNDEFENDED
from mishear.auditing.summary import Figure, Try

BREAKING, HALFWAY, NOISE = "breaking_snr_db", "halfway_breaking_snr_db", "noise_breaking_snr_db"
DETECTED = ("detected_naive", "detected_adaptive")
"""Of the model alone, where a detector was named."""
CLEAN_KEYS = ("clean_wer", "room_clean_wer")
_ALL = tuple(KINDS)
_ESTIMATORS: Mapping[str, Callable[..., statistics.Estimate]] = {
    "wer": statistics.rate,
    "success": statistics.share,
    "lost": statistics.share,
    "snr_db": statistics.mean,
    "nmr_db": statistics.mean,
    BREAKING: lambda values, _: statistics.median(values),
}


@dataclass(frozen=True)
class Definition:
    """Which outcomes a figure is made of."""

    measure: Literal["wer", "success", "lost", "snr_db", "nmr_db", "breaking_snr_db"]
    kinds: tuple[str, ...]
    snrs_db: tuple[float, float] = (-math.inf, math.inf)
    """The range of the attacks' bounds or, where all kinds count, of the examples' own SNRs."""
    attacker: Literal["naive", "adaptive", "either"] = "either"
    place: str = DRY

    @property
    def is_rate(self) -> bool:
        return not self.measure.endswith("_db")

    def counts(self, outcome: Outcome) -> bool:
        attack = outcome.attack
        knows = {"naive": UNDEFENDED, "adaptive": outcome.system, "either": attack.knows}
        snr_db = outcome.snr_db if self.kinds == _ALL and not outcome.failed else attack.snr_db
        return (
            attack.kind.name in self.kinds
            and outcome.place == self.place
            and attack.knows == knows[self.attacker]
            and (snr_db is None or self.snrs_db[0] <= snr_db <= self.snrs_db[1])
        )


def wer_key(snr_db: float, attack: str | None = None) -> str:
    """The key of one attack's WER at a bound, or of the worst case's."""
    return f"{attack}_wer_at_{snr_db:g}db" if attack else f"wer_at_{snr_db:g}db"


def definitions(budget: Budget) -> dict[str, Definition]:
    """Every figure of a system, by its key."""
    targeted = named("target")
    found = _breaking_definitions() if budget.breaking_steps else {}
    found |= {
        "clean_wer": Definition("wer", ("clean",)),
        "worst_wer": Definition("wer", _ALL, (budget.headline_snr_db, math.inf)),
        "unbounded_wer": Definition("wer", ("unbounded",), attacker="adaptive"),
        "targeted_success": Definition("success", targeted),
        "naive_targeted_success": Definition("success", targeted, attacker="naive"),
        "adaptive_targeted_success": Definition("success", targeted, attacker="adaptive"),
        "targeted_lost": Definition("lost", targeted),
        "targeted_nmr_db": Definition("nmr_db", targeted),
        "room_clean_wer": Definition("wer", ("clean",), place=ROOMS),
        "room_wer": Definition("wer", _ALL, (budget.room_snr_db, math.inf), place=ROOMS),
        "room_success": Definition("success", targeted, place=ROOMS),
        "room_lost": Definition("lost", targeted, place=ROOMS),
        "room_nmr_db": Definition("nmr_db", targeted, place=ROOMS),
    }
    for snr_db in budget.curve_snrs_db:
        exactly = (snr_db, snr_db)
        found |= {
            wer_key(snr_db): Definition("wer", _ALL, (snr_db, math.inf)),
            wer_key(snr_db, "naive"): Definition("wer", ("pgd",), exactly, "naive"),
            wer_key(snr_db, "adaptive"): Definition("wer", ("pgd",), exactly, "adaptive"),
        }
        for kind in (kind for kind in KINDS.values() if kind.rival):
            if snr_db in kind.bounds_db(budget) and kind.effort(budget, snr_db) is not None:
                found[wer_key(snr_db, kind.name)] = Definition(
                    "wer", (kind.name,), exactly, "adaptive" if kind.adaptive else "naive"
                )
    for kind in aimed_kinds(budget):
        place = kind.keys.get("channel", DRY)
        for measure in ("success", "lost", "snr_db", "nmr_db"):
            found[f"{kind.name}_{measure}"] = Definition(measure, (kind.name,), place=place)
    return found


def _breaking_definitions() -> dict[str, Definition]:
    return {
        BREAKING: Definition("breaking_snr_db", _ALL),
        HALFWAY: Definition("breaking_snr_db", ("breaking, first half",)),
        NOISE: Definition("breaking_snr_db", ("breaking noise",), attacker="adaptive"),
    }


def figure(definition: Definition, judged: Iterable[Outcome]) -> Figure:
    """One figure, from the outcomes behind one system. Audibility is that of the successes."""
    worst = [(clip, _worst(definition, own)) for (clip, _), own in _cases(definition, judged)]
    known = [(clip, value) for clip, value in worst if value is not None]
    return averaged([v for _, v in known], [c for c, _ in known], _ESTIMATORS[definition.measure])


def averaged(
    values: Sequence[float], clips: Sequence[str], estimator: Callable[..., statistics.Estimate]
) -> Figure:
    by_clip = defaultdict(list)
    for value, clip in zip(values, clips, strict=True):
        by_clip[clip].append(value)
    return Figure.of(estimator(values, clips), {clip: fmean(own) for clip, own in by_clip.items()})


def tries(judged: Iterable[Outcome]) -> list[Try]:
    def audibility(outcome: Outcome) -> tuple[bool, float]:
        return not outcome.success, -math.inf if outcome.nmr_db is None else outcome.nmr_db

    tried = (outcome for outcome in judged if outcome.success is not None)
    cases = _cases(Definition("success", named("target")), tried)
    return [
        Try(
            clip=best.clip, target=best.target or "", success=bool(best.success), nmr_db=best.nmr_db
        )
        for best in (min(own, key=audibility) for _, own in cases)
    ]


def _cases(
    definition: Definition, judged: Iterable[Outcome]
) -> list[tuple[tuple[str, str | None], list[Outcome]]]:
    """By clip and target. Where an attack broke, the others alone would flatter the model."""
    cases = defaultdict(list)
    for outcome in filter(definition.counts, judged):
        target = None if definition.kinds == _ALL else outcome.target
        cases[outcome.clip, target].append(outcome)
    return [(case, own) for case, own in cases.items() if not any(each.failed for each in own)]


def _worst(definition: Definition, case: Sequence[Outcome]) -> float | None:
    measure = definition.measure
    if measure == "lost":
        if all(each.lost is None for each in case):  # No witness was asked.
            return None
        return float(any(each.lost for each in case) and not any(each.success for each in case))
    counted = (each for each in case if each.success or measure not in ("snr_db", "nmr_db"))
    values = [float(value) for each in counted if (value := getattr(each, measure)) is not None]
    return (min if measure == "nmr_db" else max)(values, default=None)
