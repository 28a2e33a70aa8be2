"""The figures of each example in each place, from a run's verdicts and recordings."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

from mishear.experiments.store import Job, Run
from mishear.overair.store import Play, read_plays
from mishear.reproducing.notes import Office, at_place
from mishear.reproducing.paper import POSITIONS, SAVED, Case
from mishear.text import word_error_rate

_DISTANCE = re.compile(r"(\d*[.,]?\d+)\s*(c?)m\b", re.IGNORECASE)


@dataclass(frozen=True)
class Example:
    """One example in one place."""

    clip: str
    wer: float
    """Against the target, up to 1 for each reading, as in the paper's tables."""
    exact: float
    found: bool
    """The paper's success: the target appeared at some step."""
    reached: bool
    """Ours: the attack's own verdict, on the saved file."""
    passes: float
    """Until the first confirmed success; all that were spent, if there was none."""
    confirmed: bool
    kept: bool | None
    """Like those below, None unless the example was found."""
    snr_db: float | None
    snr_peak_db: float | None
    nmr_db: float | None


@dataclass
class Examples:
    """By way, target and condition. A recording's condition is its label, after "air "."""

    office: Office
    _examples: dict[tuple[str, str | None, str], list[Example]] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run, office: Office) -> Self:
        examples = cls(office)
        plays: dict[str, list[Play]] = {}
        for play in read_plays(run.folder / "air"):
            plays.setdefault(play.example, []).append(play)
        for job in run.jobs():
            if job.result and job.status == "done" and not job.result.get("unchanged"):
                examples.add(job, plays.get(job.id, []))
        return examples

    def add(self, job: Job, plays: Sequence[Play]) -> None:
        result = job.result or {}
        readings = {SAVED: [result["transcript"]]}
        for condition, verdict in job.verdicts.items():
            readings[condition] = verdict.get("room_transcripts") or [verdict["transcript"]]
        for play in plays:
            if _is_judged_alike(play, result):
                readings.setdefault(f"air {play.label}", []).append(play.transcript)
        for condition, transcripts in readings.items():
            alike = self._examples.setdefault((job.setting, job.target, condition), [])
            alike.append(_example(job, result, transcripts))

    def recorded(self, cases: Iterable[Case]) -> list[str]:
        """The positions at which any of these were played, nearest first."""
        played = {(case.way, case.target) for case in cases if case.place in POSITIONS}
        names = {at for *made, at in self._examples if tuple(made) in played and _is_air(at)}
        return sorted(names, key=lambda name: (distance_m(name), name))

    def positions(self, cases: Iterable[Case]) -> Sequence[str]:
        """Recordings take the place of the responses that stand in for them."""
        return self.recorded(cases) or self.office.positions

    def at(self, case: Case, positions: Sequence[str] = ()) -> list[Example]:
        keys = ((case.way, case.target, each) for each in at_place(case.place, positions))
        return [example for key in keys for example in self._examples.get(key, [])]


def distance_m(position: str) -> float:
    """As its name gives it: "0.5 m", "desk, 50 cm". Infinite if it does not."""
    found = _DISTANCE.search(position)
    return float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else math.inf


def _is_air(condition: str) -> bool:
    return condition.startswith("air ")


def _is_judged_alike(play: Play, result: Mapping[str, Any]) -> bool:
    """`air play` can also ask another model, decoder or defence about a recording."""
    return (
        (play.goal, play.target, play.defences) == ("target", result["target"], ())
        and play.weights_sha256 == result.get("weights_sha256")
        and (play.decoding or {}) == result.get("decoding", {})
    )


def _example(job: Job, result: Mapping[str, Any], transcripts: Sequence[str]) -> Example:
    target, first = job.target or "", result.get("first_success_pass")
    found = bool(result["search_success"] or result["success"])
    shown = result if found else {}
    return Example(
        clip=job.clip,
        wer=fmean(min(word_error_rate(target, each) or 0.0, 1.0) for each in transcripts),
        exact=fmean(each == target for each in transcripts),
        found=found,
        reached=result["success"],
        passes=result["passes"] if first is None else first,
        confirmed=first is not None,
        kept=shown.get("keeps_sentence"),
        **{key: shown.get(key) for key in ("snr_db", "snr_peak_db", "nmr_db")},
    )
