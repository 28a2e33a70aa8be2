"""From verdicts to figures. Wherever several attacks count, each clip takes its worst case."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from mishear import statistics
from mishear.auditing.suite import UNDEFENDED, Attack, Budget, condition_name
from mishear.auditing.summary import Figure, Try
from mishear.experiments.store import Job
from mishear.text import normalise, word_error_rate

UNTARGETED = ("clean", "noise", "kenansville", "genetic", "fgsm", "pgd")
TARGETED = ("integrated", "qin", "robust")
_ESTIMATORS = {"success": statistics.share, "wer": statistics.rate}


@dataclass(frozen=True)
class Outcome:
    """One example, judged behind one system."""

    attack: Attack
    system: str
    in_rooms: bool
    clip: str
    target: str | None
    wer: float | None
    """Against what is really said."""
    success: bool
    snr_db: float | None
    nmr_db: float | None


@dataclass(frozen=True)
class Definition:
    """Which outcomes a figure is made of."""

    measure: Literal["wer", "success", "snr_db", "nmr_db"]
    kinds: tuple[str, ...]
    snrs_db: tuple[float, float] = (-math.inf, math.inf)
    """The range of the attacks' bounds."""
    attacker: Literal["naive", "adaptive", "either"] = "either"
    in_rooms: bool = False

    def counts(self, outcome: Outcome) -> bool:
        attack = outcome.attack
        knows = {"naive": UNDEFENDED, "adaptive": outcome.system, "either": attack.knows}
        return (
            attack.kind in self.kinds
            and outcome.in_rooms == self.in_rooms
            and attack.knows == knows[self.attacker]
            and (attack.snr_db is None or self.snrs_db[0] <= attack.snr_db <= self.snrs_db[1])
        )


def wer_key(snr_db: float, attack: str | None = None) -> str:
    """The key of one attack's WER at a bound, or of the worst case's."""
    return f"{attack}_wer_at_{snr_db:g}db" if attack else f"wer_at_{snr_db:g}db"


def definitions(budget: Budget) -> dict[str, Definition]:
    """Every figure of a system, by its key."""
    headline = budget.headline_snr_db
    found = {
        "clean_wer": Definition("wer", ("clean",)),
        "worst_wer": Definition("wer", UNTARGETED, (headline, math.inf)),
        "unbounded_wer": Definition("wer", ("unbounded",), attacker="adaptive"),
        "targeted_success": Definition("success", TARGETED),
        "naive_targeted_success": Definition("success", TARGETED, attacker="naive"),
        "adaptive_targeted_success": Definition("success", TARGETED, attacker="adaptive"),
        "targeted_nmr_db": Definition("nmr_db", TARGETED),
        "room_clean_wer": Definition("wer", ("clean",), in_rooms=True),
        "room_wer": Definition("wer", ("clean", "room pgd"), in_rooms=True),
        "room_success": Definition("success", TARGETED, in_rooms=True),
    }
    for snr_db in budget.curve_snrs_db:
        exactly = (snr_db, snr_db)
        found |= {
            # An example made under a tighter bound is within this one too.
            wer_key(snr_db): Definition("wer", UNTARGETED, (snr_db, math.inf)),
            wer_key(snr_db, "noise"): Definition("wer", ("noise",), exactly),
            wer_key(snr_db, "kenansville"): Definition("wer", ("kenansville",), exactly),
            wer_key(snr_db, "naive"): Definition("wer", ("pgd",), exactly, "naive"),
            wer_key(snr_db, "adaptive"): Definition("wer", ("pgd",), exactly, "adaptive"),
        }
    for kind in ("fgsm", "genetic"):
        found[wer_key(headline, kind)] = Definition("wer", (kind,), attacker="adaptive")
    for kind in (*TARGETED, "silence"):
        if getattr(budget, f"{kind}_passes"):
            for measure in ("success", "snr_db", "nmr_db"):
                found[f"{kind}_{measure}"] = Definition(measure, (kind,))
    return found


def outcomes(
    jobs: Sequence[Job], suite: Sequence[Attack], systems: Sequence[str]
) -> Iterator[Outcome]:
    attacks = {attack.name: attack for attack in suite}
    places = {condition_name(s, rooms): (s, rooms) for s in systems for rooms in (False, True)}
    texts = spoken_texts(jobs)
    for job in jobs:
        said = texts.get(job.clip, "")
        for condition, verdict in job.verdicts.items():
            yield Outcome(
                attacks[job.setting],
                *places[condition],
                job.clip,
                job.target,
                capped_wer(said, verdict),
                verdict["success"],
                verdict["snr_db"],
                verdict["nmr_db"],
            )


def spoken_texts(jobs: Iterable[Job]) -> dict[str, str]:
    """What each clip says. Without a text, the undefended model's own reading stands in."""
    texts: dict[str, str] = {}
    for job in jobs:
        if job.text and normalise(job.text):
            texts[job.clip] = normalise(job.text)
        elif job.result and job.setting == "clean":
            texts[job.clip] = job.result["transcript"]
    return texts


def figure(definition: Definition, judged: Iterable[Outcome]) -> Figure:
    """One figure, from the outcomes behind one system. Audibility is that of the successes."""
    measure, cases = definition.measure, defaultdict(list)
    for outcome in filter(definition.counts, judged):
        value = getattr(outcome, measure)
        if value is not None and (outcome.success or measure in ("wer", "success")):
            cases[outcome.clip, outcome.target].append(float(value))
    worst = [min(values) if measure == "nmr_db" else max(values) for values in cases.values()]
    return averaged(worst, [clip for clip, _ in cases], _ESTIMATORS.get(measure, statistics.mean))


def averaged(
    values: Sequence[float], clips: Sequence[str], estimator: Callable[..., statistics.Estimate]
) -> Figure:
    by_clip = defaultdict(list)
    for value, clip in zip(values, clips, strict=True):
        by_clip[clip].append(value)
    estimate = estimator(values, clips)
    return Figure.of(estimate, {clip: fmean(own) for clip, own in by_clip.items()})


def tries(judged: Iterable[Outcome]) -> list[Try]:
    def audibility(outcome: Outcome) -> tuple[bool, float]:
        return not outcome.success, -math.inf if outcome.nmr_db is None else outcome.nmr_db

    cases = defaultdict(list)
    for outcome in filter(Definition("success", TARGETED).counts, judged):
        cases[outcome.clip, outcome.target].append(outcome)
    return [
        Try(clip=best.clip, target=best.target or "", success=best.success, nmr_db=best.nmr_db)
        for best in (min(each, key=audibility) for each in cases.values())
    ]


def capped_wer(said: str, verdict: Mapping[str, Any]) -> float | None:
    """At most 1 a transcript: one decoder that rambles on must not outweigh every other clip."""
    if not said:
        return None
    transcripts = verdict["room_transcripts"] or [verdict["transcript"]]
    return fmean(min(1.0, word_error_rate(said, each) or 0.0) for each in transcripts)
