"""Whether a checkpoint is shown to be better than the original. What chance could explain is not.

Both models meet the same clips, so each figure is a mean of paired differences, with Student's
one-sided bound. A checkpoint must pass every test, so none needs a correction for the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev

import scipy

from mishear.hardening.record import CONDITIONS, Checkup

_RISE_CONFIDENCE, _GAIN_CONFIDENCE = 0.9, 0.95
_LEAST_SPREAD_DB = 2.0  # Two searches of one clip can end this far apart.


@dataclass(frozen=True)
class Rise:
    """Of the WER in one condition."""

    condition: str
    value: float
    at_most: float

    def describe(self) -> str:
        return (
            f"the WER {CONDITIONS[self.condition]} changed by {100 * self.value:+.1f} points "
            f"(at most {100 * self.at_most:+.1f}, allowing for chance)"
        )


@dataclass(frozen=True)
class Gain:
    """By how much each clip's breaking point fell."""

    each_db: Sequence[float]

    @property
    def at_least_db(self) -> float:
        """Of the mean."""
        clips = len(self.each_db)
        spread = max(stdev(self.each_db) if clips > 1 else 0.0, _LEAST_SPREAD_DB)
        return fmean(self.each_db) - _student(clips, _GAIN_CONFIDENCE) * spread / math.sqrt(clips)

    def describe(self) -> str:
        each = self.each_db
        subject = f"on {len(each)} clip{'s' * (len(each) > 1)}, the breaking point"
        if fmean(each) < 0:
            return f"{subject} rose by {-fmean(each):.1f} dB (lower is more robust)"
        return (
            f"{subject} fell by {fmean(each):.1f} dB (at least {self.at_least_db:.1f}, allowing "
            f"for chance; median {median(each):.1f}, least {min(each):.1f})"
        )


def worst_rise(original: Checkup, check: Checkup) -> Rise:
    rises = (_rise(original, check, condition) for condition in CONDITIONS)
    return max(rises, key=lambda rise: rise.at_most)


def reads_well(original: Checkup, check: Checkup, max_wer_rise: float) -> bool:
    return bool(check.errors) and worst_rise(original, check).at_most <= max_wer_rise + 1e-9


def gain(original: Checkup, check: Checkup) -> Gain | None:
    """None without a search. A model gains nothing by reading no word of a clip."""
    pairs = zip(original.breaking_snrs_db, check.breaking_snrs_db, strict=False)
    each_db = [0.0 if old is None or new is None else old - new for old, new in pairs]
    return Gain(each_db) if each_db else None


def merit_db(original: Checkup, check: Checkup | None, max_wer_rise: float) -> float:
    """The gain that is shown within the limit, or 0."""
    found = check and reads_well(original, check, max_wer_rise) and gain(original, check)
    return max(found.at_least_db, 0.0) if found else 0.0


def _rise(original: Checkup, check: Checkup, condition: str) -> Rise:
    pairs = zip(original.errors[condition], check.errors[condition], strict=True)
    more, words = [new - old for old, new in pairs], sum(check.words)
    value, clips = sum(more) / words, len(more)
    squares = sum((n - value * size) ** 2 for n, size in zip(more, check.words, strict=True))
    # One error is added, since a few words that are read alike do not show that all would be.
    error = math.sqrt(squares * clips / max(clips - 1, 1) + 1) / words
    at_most = value + _student(clips, _RISE_CONFIDENCE) * error
    return Rise(condition, value, min(at_most, 1 - original.wer(condition)))


def _student(clips: int, confidence: float) -> float:
    return float(scipy.special.stdtrit(max(clips - 1, 1), confidence))
