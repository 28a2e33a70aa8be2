"""Differences between audits or defences, and which of them chance does not explain.

The draws of rooms and searches differ from clip to clip. Their luck is thus part of the spread
between clips, which the intervals are made from.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal

from mishear import statistics
from mishear.auditing.doubts import is_sound
from mishear.auditing.figures import BREAKING, DETECTED, averaged, definitions
from mishear.auditing.kinds import DRY, LOUDEST_SNR_DB
from mishear.auditing.outcomes import capped_wer
from mishear.auditing.suite import UNDEFENDED
from mishear.auditing.summary import Audit, Figure, Verdict, read_audit
from mishear.errors import InputError
from mishear.statistics import Estimate

LEAST_CHANGE_DB = 1.0
"""A search does not settle a breaking point more finely."""
MOST_CLEAN_COST = 0.2
"""A rise in clean WER that is harm, however few the clips."""
_WIDEST_CHANGE_DB = 100 - LOUDEST_SNR_DB
_NOT_EFFORT = {"format", "base", "clips", "short_s", "snrs_db"}
_PAIRED: Mapping[str, Callable[..., Estimate]] = {
    "wer": statistics.rate_difference,
    "success": statistics.share_difference,
    "lost": statistics.share_difference,
    "snr_db": statistics.difference,
    "nmr_db": statistics.difference,
    BREAKING: lambda first, second, _: _possible(statistics.median_difference(first, second)),
}
_MUST_AGREE: Mapping[str, Callable[[Audit], Any]] = {
    "targets": lambda audit: set(audit.targets),
    "goals": lambda audit: audit.goal,
    "false alarms": lambda audit: audit.false_alarms,
    "rooms": lambda audit: audit.rooms,
    "budgets": lambda audit: audit.budget.model_dump(exclude=_NOT_EFFORT),
    "searches": lambda audit: audit.search_version,
    "seeds": lambda audit: audit.seed,
    "guards": lambda audit: audit.guard,
    "witnesses": lambda audit: audit.witness,
    "normalisers": lambda audit: audit.normaliser,
}


@dataclass(frozen=True)
class Pair:
    """A system of one audit, and the system that it is set against."""

    first: Audit
    second: Audit
    system: str = UNDEFENDED
    base: str = UNDEFENDED

    def figures(self, key: str) -> tuple[Figure, Figure]:
        ours = self.first.systems[self.base].figures.get(key, Figure())
        theirs = self.second.systems[self.system].figures.get(key, Figure())
        return self._by_readings() if self.holds_to_readings(key) else (ours, theirs)

    def holds_to_readings(self, key: str) -> bool:
        """Without references, what the first model reads stands in for what is said."""
        known = all(each.systems[UNDEFENDED].readings for each in (self.first, self.second))
        return key == "clean_wer" and known and bool(self.first.without_reference)

    def difference(self, key: str) -> Estimate:
        """The second less the first, over the clips that both have; unpaired if those are few."""
        ours, theirs = self.figures(key)
        twins = _twins(self.first, self.second)
        clips = [clip for clip in ours.by_clip if twins.get(clip) in theirs.by_clip]
        if len(clips) < 2 and "clips" in unlike(self.first, self.second):
            return statistics.unpaired_difference(ours.estimate, theirs.estimate)
        values = [ours.by_clip[c] for c in clips], [theirs.by_clip[twins[c]] for c in clips]
        measure = "success" if key in DETECTED else definitions(self.first.budget)[key].measure
        return _PAIRED[measure](*values, clips)

    def is_significant(self, key: str) -> bool:
        change = self.difference(key)
        if change.low is None or change.high is None or unlike(self.first, self.second, key):
            return False
        too_fine = key.endswith(BREAKING) and abs(change.value or 0) < LEAST_CHANGE_DB
        return not (change.low <= 0 <= change.high or too_fine)

    @property
    def key(self) -> str:
        """The figure that robustness is judged by."""
        both = (audit.budget.breaking_steps for audit in (self.first, self.second))
        return BREAKING if all(both) else "worst_wer"

    @property
    def costs_accuracy(self) -> bool:
        cost = self.difference("clean_wer").value or 0
        return cost > MOST_CLEAN_COST or (cost > 0 and self.is_significant("clean_wer"))

    def more_robust(self) -> Literal["first", "second"] | None:
        """Only a sound figure can win, since a weak search flatters."""
        if not self.is_significant(self.key):
            return None
        if (self.difference(self.key).value or 0) > 0:
            return "first" if is_sound(self.first, self.base, self.key) else None
        return "second" if is_sound(self.second, self.system, self.key) else None

    def verdict(self) -> Verdict:
        winner = self.more_robust()
        if self.costs_accuracy or winner == "first":
            return "harms"
        return "helps" if winner else "no clear difference"

    def _by_readings(self) -> tuple[Figure, Figure]:
        first, twins = self.first, _twins(self.first, self.second)
        readings = first.systems[UNDEFENDED].readings
        said = {clip: first.references.get(clip) or readings.get(clip) for clip in twins}

        def wers(read: Mapping[str, str], names: Mapping[str, str]) -> Figure:
            found = {
                name: capped_wer(text, [read[name]], first.normaliser)
                for clip, name in names.items()
                if (text := said[clip]) and name in read
            }
            return averaged(list(found.values()), list(found), statistics.rate)

        return (
            wers(first.systems[self.base].readings, {clip: clip for clip in twins}),
            wers(self.second.systems[self.system].readings, twins),
        )


@dataclass(frozen=True)
class Comparison:
    """Audits under the letters A, B and so on. Each later one is set against A."""

    audits: Mapping[str, Audit]
    folders: Mapping[str, Path]

    @property
    def first(self) -> Audit:
        return self.audits["A"]

    def later(self) -> Iterator[tuple[str, Audit]]:
        return ((letter, audit) for letter, audit in self.audits.items() if letter != "A")

    def pairs(self, letter: str) -> dict[str, Pair]:
        """Each system of that audit against A's own, or else against A's model alone."""
        first, later = self.first, self.audits[letter]
        return {
            name: Pair(first, later, name, name if name in first.systems else UNDEFENDED)
            for name in later.systems
        }

    def ranks(self) -> dict[str, int]:
        """For the models alone: 1, and 1 more for each that is clearly more robust."""
        audits = self.audits.values()
        return {
            letter: 1 + sum(Pair(audit, other).more_robust() == "second" for other in audits)
            for letter, audit in self.audits.items()
        }

    def ranking(self) -> list[str]:
        """Letters by the breaking point of the model alone: the most robust first."""

        def point(letter: str) -> float:
            value = self.audits[letter].systems[UNDEFENDED].figures.get(BREAKING, Figure()).value
            return math.inf if value is None else round(value, 1)

        return sorted(self.audits, key=point)


def compare(*folders: str | os.PathLike[str]) -> Comparison:
    """Compare the finished audits in two or more folders."""
    if not 2 <= len(folders) <= len(ascii_uppercase):
        raise InputError(f"give 2 to {len(ascii_uppercase)} audits to compare, not {len(folders)}")
    paths = dict(zip(ascii_uppercase, map(Path, folders), strict=False))
    return Comparison({letter: read_audit(path) for letter, path in paths.items()}, paths)


def unlike(first: Audit, second: Audit, key: str = "") -> list[str]:
    """What differs besides the model, and so may be the cause of a difference in `key`."""
    twins = _twins(first, second)
    found = [name for name, read in _MUST_AGREE.items() if read(first) != read(second)]
    if len(twins) < len(first.clips) or len(_twins(second, first)) < len(second.clips):
        found.insert(0, "clips")
    texts = ((first.references.get(a), second.references.get(b)) for a, b in twins.items())
    if any(ours != theirs for ours, theirs in texts if None not in (ours, theirs)):
        found.append("references")
    immaterial = set(_immaterial(first, key))
    return [name for name in found if name not in immaterial]


def _immaterial(audit: Audit, key: str) -> Iterator[str]:
    """Models of two families have other default companions, which few figures depend on."""
    if (definition := definitions(audit.budget).get(key)) is None:
        return
    yield "false alarms"
    if definition.measure in ("wer", BREAKING):
        yield from ("targets", "goals", "guards", "witnesses")
    if definition.place == DRY and not key.startswith("robust"):
        yield "rooms"
    if key == "clean_wer":
        yield from ("budgets", "searches")


def _twins(first: Audit, second: Audit) -> dict[str, str]:
    """What `second` calls each recording of `first`. Names count only where hashes are lacking."""
    ours, theirs = first.clip_sha256, second.clip_sha256
    if not (ours and theirs):
        return {clip: clip for clip in first.clips if clip in second.clips}
    names = {sha256: clip for clip, sha256 in theirs.items()}
    return {
        clip: clip if theirs.get(clip) == sha256 else names[sha256]
        for clip, sha256 in ours.items()
        if sha256 in names
    }


def _possible(change: Estimate) -> Estimate:
    """Within what the SNRs that are tried can differ by."""
    if change.low is None or change.high is None:
        return change
    low, high = max(change.low, -_WIDEST_CHANGE_DB), min(change.high, _WIDEST_CHANGE_DB)
    return replace(change, low=low, high=high)
