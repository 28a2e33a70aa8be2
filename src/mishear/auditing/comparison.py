"""Differences between audits, and which of them chance does not explain.

Each job has a seed of its own, so the draws of rooms and searches differ from clip to clip. Their
luck is thus part of the spread between clips, which the intervals are made from.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from mishear import statistics
from mishear.auditing.figures import BREAKING, definitions
from mishear.auditing.suite import UNDEFENDED
from mishear.auditing.summary import Audit, Figure, read_audit
from mishear.errors import InputError
from mishear.statistics import Estimate

_NOT_EFFORT = {"format", "base", "clips", "short_s", "snrs_db"}
_PAIRED: Mapping[str, Callable[..., Estimate]] = {
    "wer": statistics.rate_difference,
    "success": statistics.share_difference,
    "lost": statistics.share_difference,
    "snr_db": statistics.difference,
    "nmr_db": statistics.difference,
    BREAKING: lambda first, second, _: statistics.median_difference(first, second),
}
_MUST_AGREE: Mapping[str, Callable[[Audit], Any]] = {
    "clips": lambda audit: set(audit.clips),
    "targets": lambda audit: set(audit.targets),
    "rooms": lambda audit: audit.rooms,
    "budgets": lambda audit: audit.budget.model_dump(exclude=_NOT_EFFORT),
    "seeds": lambda audit: audit.seed,
    "guards": lambda audit: audit.guard,
    "witnesses": lambda audit: audit.witness,
    "normalisers": lambda audit: audit.normaliser,
}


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

    @property
    def shared_systems(self) -> list[str]:
        audits = self.audits.values()
        return [name for name in self.first.systems if all(name in a.systems for a in audits)]

    def ranking(self) -> list[str]:
        """Letters by the breaking point of the model alone: the most robust first."""

        def point(letter: str) -> float:
            value = self.audits[letter].systems[UNDEFENDED].figures.get(BREAKING, Figure()).value
            return math.inf if value is None else value

        return sorted(self.audits, key=point)


def compare(*folders: str | os.PathLike[str]) -> Comparison:
    """Compare the finished audits in two or more folders."""
    if not 2 <= len(folders) <= len(ascii_uppercase):
        raise InputError(f"give 2 to {len(ascii_uppercase)} audits to compare, not {len(folders)}")
    paths = dict(zip(ascii_uppercase, map(Path, folders), strict=False))
    return Comparison({letter: read_audit(path) for letter, path in paths.items()}, paths)


def unlike(first: Audit, second: Audit) -> list[str]:
    """What differs besides the model, and so may be the cause of a difference."""
    return [name for name, read in _MUST_AGREE.items() if read(first) != read(second)]


def difference(first: Audit, second: Audit, system: str, key: str) -> Estimate:
    """The second less the first, over the clips that both have, or unpaired if those are few."""
    ours, theirs = (audit.systems[system].figures.get(key, Figure()) for audit in (first, second))
    clips = [clip for clip in ours.by_clip if clip in theirs.by_clip]
    if len(clips) < 2 and set(first.clips) != set(second.clips):
        return statistics.unpaired_difference(ours.estimate, theirs.estimate)
    values: Sequence[list[float]] = [[each.by_clip[c] for c in clips] for each in (ours, theirs)]
    return _PAIRED[definitions(first.budget)[key].measure](*values, clips)


def is_significant(change: Estimate, first: Audit, second: Audit) -> bool:
    if change.low is None or change.high is None or unlike(first, second):
        return False
    return not change.low <= 0 <= change.high
