"""The paper's claims, and the rule that decides them. Nothing here depends on a result.

A claim compares two cases clip by clip. It held if the 95% interval of their difference lies
wholly on the side that the paper says, and did not if it lies wholly on the other.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Literal

from mishear.reproducing import paper
from mishear.reproducing.examples import Example, Examples, distance_m
from mishear.reproducing.paper import (
    BASELINE,
    COMBINED,
    FAR,
    NEAR,
    PSYCHOACOUSTIC,
    ROBUST,
    S1,
    S4,
    SAVED,
    SIMULATED,
    TARGETS,
    Case,
    pool,
)
from mishear.statistics import Estimate, difference, rate_difference, share_difference

MIN_CLIPS = 5
RULE = (
    "A claim held if the 95% interval of the paired difference, over clips, lies wholly on the "
    "side that the paper says, and did not hold if it lies wholly on the other. Otherwise, or "
    f"with fewer than {MIN_CLIPS} clips, it is undecided. The intervals are not corrected for the "
    "number of claims."
)
Verdict = Literal["held", "not held", "undecided"]
Pair = tuple[Case, Case]


@dataclass(frozen=True)
class Measure:
    key: str
    """Of `Example`."""
    title: str
    estimate: Callable[..., Estimate]
    percent: bool = False


WER = Measure("wer", "WER", rate_difference, percent=True)
EXACT = Measure("exact", "Exact readings", share_difference, percent=True)
PASSES = Measure("passes", "Passes to success", difference)
NMR = Measure("nmr_db", "NMR (dB)", difference)


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    measure: Measure
    sign: int
    """That of the second case less the first, if the paper is right."""
    pairs: Sequence[Pair]
    """All that were run count. The first is what `--claims` runs."""
    paper: float | None
    """The paper's difference, if it has this measure."""
    evidence: str
    """What the paper rests the claim on."""


@dataclass(frozen=True)
class Finding:
    claim: Claim
    pairs: Sequence[Pair]
    """Those of the claim that were measured."""
    positions: Sequence[str]
    first: float | None
    second: float | None
    difference: Estimate

    @property
    def verdict(self) -> Verdict:
        low, high = self.difference.low, self.difference.high
        if self.difference.clusters < MIN_CLIPS or low is None or high is None or low <= 0 <= high:
            return "undecided"
        return "held" if low * self.claim.sign > 0 else "not held"


def claims(room_t60_s: float | None) -> list[Claim]:
    """`room_t60_s` is that of the room of the test."""
    dry, l2 = (BASELINE, PSYCHOACOUSTIC), (BASELINE, ROBUST)
    in_rooms, masked = (ROBUST, COMBINED), (PSYCHOACOUSTIC, COMBINED)
    sizes = [(1, 128), *(each for each in combinations((1, 8, 32, 128), 2) if each != (1, 128))]
    pools = [(pool(a), pool(b)) for a, b in sizes] + [(pool(32, "one"), pool(128, "one"))]
    table_6 = {way: figures[0] for way, figures in paper.TABLE_6.items()}
    pooled = {size: fmean(table_6[pool(size, r)] for r in ("one", "various")) for size in (32, 128)}
    ((unmatched, matched),) = _t60_pairs(paper.ROOM_T60_S)
    return [
        Claim(
            "fragile",
            "Examples made without rooms fail more often in them",
            *(EXACT, -1),
            [(Case(w, t, SAVED), Case(w, t, SIMULATED)) for w in dry for t in TARGETS],
            -_table_2(dry, "found"),
            "Table 2: 95% are found, and none holds in a simulated room",
        ),
        Claim(
            "robust",
            "Examples made with rooms hold better in them",
            *(WER, -1, _between_ways(dry, in_rooms, SIMULATED)),
            _table_2(in_rooms, "wer") - _table_2(dry, "wer"),
            "Table 2: a WER of 31% against 100%",
        ),
        Claim(
            "easier",
            "Masking makes the search easier than L2 does",
            *(PASSES, -1, _between_ways(l2, masked, SAVED), None),
            "Table 2: 86% are found against 83%",
        ),
        Claim(
            "quieter",
            "Masking makes examples less audible than L2 does, by the masking model",
            *(NMR, -1, _between_ways(l2, masked, SAVED), None),
            "Table 7: listeners call 36% clean against 14%, and with rooms 6% against 2%",
        ),
        Claim(
            "length",
            "A longer target is harder",
            *(PASSES, 1, [(Case(w, S1, SAVED), Case(w, S4, SAVED)) for w in paper.VARIANTS], None),
            "Table 2: 67% are found for S4 against 99.5% for S1",
        ),
        Claim(
            "dynamic",
            "New rooms at each step beat a pool",
            *(WER, -1, _for_s1([(each, ROBUST) for each in paper.POOLS], SIMULATED)),
            table_6[ROBUST] - fmean(pooled.values()),
            "Table 6: a WER of 11% against 66% with pools of 32 and 128",
        ),
        Claim(
            "pool",
            "A larger pool beats a smaller one",
            *(WER, -1, _for_s1(pools, SIMULATED), pooled[128] - pooled[32]),
            "Table 6: a WER of 48% with 128 against 85% with 32",
        ),
        Claim(
            "t60",
            "A T60 that matches the room helps",
            *(WER, -1, _for_s1(_t60_pairs(room_t60_s), NEAR)),
            paper.TABLE_5[matched] - paper.TABLE_5[unmatched],
            "Table 5: a WER of 75% with 0.4–0.5 s against 87% with 0.2–0.3 s",
        ),
        Claim(
            "distance",
            "Distance harms",
            *(WER, 1, [(Case(ROBUST, t, NEAR), Case(ROBUST, t, FAR)) for t in TARGETS]),
            paper.TABLE_4[FAR][-1] - paper.TABLE_4[NEAR][-1],
            "Table 4: a WER of 99% at 3 m against 95% at 0.5 m",
        ),
    ]


def findings(examples: Examples) -> list[Finding]:
    return [_finding(claim, examples) for claim in claims(examples.office.t60_s)]


def _finding(claim: Claim, examples: Examples) -> Finding:
    cases = [case for pair in claim.pairs for case in pair]
    positions = examples.positions(cases)
    if any(case.place == FAR for case in cases):
        positions = [each for each in positions if distance_m(each) < math.inf]
    if claim.name == "t60":  # The T60 of a room that was recorded in is not known.
        positions = examples.office.positions
    measured = {
        pair: list(_paired(claim.measure, *(examples.at(case, positions) for case in pair)))
        for pair in claim.pairs
    }
    rows = [row for each in measured.values() for row in each]
    firsts, seconds, clips = zip(*rows, strict=True) if rows else ((), (), ())
    first, second = (fmean(each) if rows else None for each in (firsts, seconds))
    pairs = [pair for pair, each in measured.items() if each]
    estimate = claim.measure.estimate(firsts, seconds, clips)
    return Finding(claim, pairs, positions, first, second, estimate)


def _paired(
    measure: Measure, first: Sequence[Example], second: Sequence[Example]
) -> Iterator[tuple[float, float, str]]:
    others = {example.clip: example for example in second}
    for a, b in ((each, others[each.clip]) for each in first if each.clip in others):
        values = getattr(a, measure.key), getattr(b, measure.key)
        if measure is PASSES:
            # A search that failed needs more than it spent, which tells only if that is the more.
            if not min(a, b, key=lambda each: each.passes).confirmed:
                continue
        elif None in values:
            continue
        yield *values, a.clip


def _between_ways(firsts: Sequence[str], seconds: Sequence[str], place: str) -> list[Pair]:
    ways = zip(firsts, seconds, strict=True)
    return [(Case(a, t, place), Case(b, t, place)) for a, b in ways for t in TARGETS]


def _for_s1(ways: Sequence[tuple[str, str]], place: str) -> list[Pair]:
    return [(Case(a, S1, place), Case(b, S1, place)) for a, b in ways]


def _table_2(variants: Sequence[str], key: str) -> float:
    return fmean(paper.TABLE_2[variant, key][-1] for variant in variants)


def _t60_pairs(t60_s: float | None) -> list[tuple[str, str]]:
    """The interval that is farthest from the room's T60, and the narrowest one that holds it."""
    ends = paper.INTERVALS_S
    holding = [name for name, (low, high) in ends.items() if t60_s and low <= t60_s <= high]
    if not (holding and t60_s):
        return []
    farthest = max(ends, key=lambda name: max(ends[name][0] - t60_s, t60_s - ends[name][1]))
    return [(farthest, min(holding, key=lambda name: ends[name][1] - ends[name][0]))]
