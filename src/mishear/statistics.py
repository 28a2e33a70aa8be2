"""Means with 95% intervals, and tests, that treat a cluster (a clip, a listener) as the unit.

Observations of one cluster are alike, so counting them as independent would give intervals
that are too narrow. Results depend neither on the order of the rows nor on any global state.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, ndtr, ndtri, stdtrit

RESAMPLES = 2000
SIGN_FLIPS = 10_000
MAX_RESAMPLED_CLUSTERS = 500  # Beyond this, resampling has reached its normal limit.
_TAIL = 0.025
_SAME = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. What the observations cannot give is None."""

    value: float | None
    low: float | None
    high: float | None
    observations: int
    clusters: int


def mean(
    values: Iterable[float | None],
    clusters: Iterable[Hashable],
    *,
    seed: int = 0,
    within: tuple[float, float] | None = None,
) -> Estimate:
    """The mean of the values that are finite, with an interval over whole clusters.

    Clusters that agree show no spread, which does not prove that there is none. Where the values
    lie `within` two limits, the interval allows for unseen clusters at either; else there is none.
    """
    sums, counts = _totals(values, clusters)
    size, observations = len(sums), int(counts.sum())
    if size == 0:
        return Estimate(None, None, None, 0, 0)
    value = float(sums.sum() / observations)
    if size == 1 or (within is None and np.ptp(sums / counts) < _SAME):
        return Estimate(value, None, None, observations, size)
    # Student's interval holds for very few clusters, and resampling for skewed ones.
    margin = _reach(size) * float(np.linalg.norm(sums - value * counts)) / observations
    found = Estimate(value, value - margin, value + margin, observations, size)
    if size <= MAX_RESAMPLED_CLUSTERS:
        weights = resampling_weights(size, seed)
        found = _covering(found, bounds(weights @ sums / (weights @ counts), size))
    if within is None:
        return found
    unseen = _wilson(0, size)[1]
    return _covering(found, [value + unseen * (limit - value) for limit in within], within)


def rate(values: Iterable[float | None], clusters: Iterable[Hashable]) -> Estimate:
    """Like `mean`, for error rates: they start at 0, and pass 1 only where words are added."""
    values = list(values)
    return mean(values, clusters, within=(0, _highest_rate(values)))


def share(
    values: Iterable[float | None], clusters: Iterable[Hashable], *, seed: int = 0
) -> Estimate:
    """Like `mean`, for successes or their shares. The interval is never narrower than Wilson's."""
    found = mean(values, clusters, seed=seed, within=(0, 1))
    if found.value is None:
        return found
    return _covering(found, _wilson(found.value, found.observations), (0, 1))


def median(values: Iterable[float]) -> Estimate:
    """The median of one value for each cluster, between the ranks that the sign test allows.

    Five values or fewer have no such ranks, so their range is widened by Student's margin.
    """
    ranked = np.sort(list(values))
    size = len(ranked)
    found = mean(ranked, range(size))
    if size == 0:
        return found
    value, centre = float(np.median(ranked)), float(ranked.mean())
    found = replace(found, value=value)
    outside = int((bdtr(np.arange(size), size, 0.5) <= _TAIL).sum())
    if outside == 0:
        margin = (found.high or centre) - centre
        return _covering(found, (ranked[0], ranked[-1], value - margin, value + margin))
    low, high = float(ranked[outside - 1]), float(ranked[-outside])
    if high - low < _SAME:
        return replace(found, low=None, high=None)
    return replace(found, low=low, high=high)


def difference(
    first: Iterable[float | None], second: Iterable[float | None], clusters: Iterable[Hashable]
) -> Estimate:
    """The mean of `second` less `first`, pair by pair. A pair that lacks a value is left out."""
    return mean(_changes(first, second), clusters)


def rate_difference(
    first: Iterable[float | None], second: Iterable[float | None], clusters: Iterable[Hashable]
) -> Estimate:
    """Like `difference`, for error rates."""
    first, second = list(first), list(second)
    highest = _highest_rate([*first, *second])
    return mean(_changes(first, second), clusters, within=(-highest, highest))


def share_difference(
    first: Iterable[float | None], second: Iterable[float | None], clusters: Iterable[Hashable]
) -> Estimate:
    """Like `difference`, for successes or their shares. Never narrower than Tango's interval."""
    changes = _changes(first, second)
    found = mean(changes, clusters, within=(-1, 1))
    if found.value is None:
        return found
    lost = -math.fsum(change for change in changes if change is not None and change < 0)
    return _covering(found, _tango(found.value, lost, found.observations), (-1, 1))


def median_difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The median of `second` less that of `first`, where each cluster gives one pair.

    Resampled medians of a few pairs take few values, so the interval covers `difference`'s too.
    """
    size = len(first)
    found = difference(first, second, range(size))
    if size == 0:
        return found
    pairs = np.array(sorted(zip(first, second, strict=True)))
    drawn = np.random.default_rng(0).integers(size, size=(RESAMPLES, size))
    value = float(np.median(second) - np.median(first))
    resampled = np.diff(np.median(pairs[drawn], axis=1))
    return _covering(replace(found, value=value), np.quantile(resampled, [_TAIL, 1 - _TAIL]))


def unpaired_difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two figures over different clusters. Their margins add in quadrature (Newcombe)."""
    counts = min(first.observations, second.observations), min(first.clusters, second.clusters)
    if first.value is None or second.value is None:
        return Estimate(None, None, None, *counts)
    value = second.value - first.value
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return Estimate(value, None, None, *counts)
    below = math.hypot(second.value - second.low, first.high - first.value)
    above = math.hypot(second.high - second.value, first.value - first.low)
    return Estimate(value, value - below, value + above, *counts)


def p_against(
    chance: float, values: Iterable[float | None], clusters: Iterable[Hashable], *, seed: int = 0
) -> float | None:
    """The two-sided p-value that the values are symmetric about `chance`.

    It flips the signs of whole clusters: every way where that is few enough, else at random.
    """
    sums, counts = _totals(values, clusters)
    if len(sums) == 0:
        return None
    excess = sums - chance * counts
    exact = 2 ** len(excess) <= SIGN_FLIPS
    if exact:
        bits = (np.arange(2 ** len(excess))[:, None] >> np.arange(len(excess))) & 1
        totals = (2 * bits - 1) @ excess
    else:
        # Clusters of equal excess are flipped together, by the count of those that stay.
        sizes, repeats = np.unique(np.abs(excess), return_counts=True)
        kept = np.random.default_rng(seed).binomial(repeats, 0.5, (SIGN_FLIPS, len(sizes)))
        totals = (2 * kept - repeats) @ sizes
    as_far = int((np.abs(totals) >= abs(excess.sum()) - 1e-9).sum())
    return as_far / len(totals) if exact else (as_far + 1) / (len(totals) + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value, corrected for the others by Holm's method."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def correlation(
    first: Sequence[float], second: Sequence[float], clusters: Sequence[str], *, seed: int = 0
) -> Estimate:
    """Spearman's correlation, with an interval from resampling whole clusters of ranks."""
    from scipy.stats import rankdata  # Slow to import, and only studies need it.

    names, members = np.unique(clusters, return_inverse=True)
    counts = (len(members), len(names))
    if len(set(first)) < 2 or len(set(second)) < 2:
        return Estimate(None, None, None, *counts)
    x, y = rankdata(first), rankdata(second)
    terms = (np.ones_like(x), x, y, x * x, y * y, x * y)
    sums = np.stack([np.bincount(members, term) for term in terms], axis=1)
    value = float(_pearson(sums.sum(axis=0, keepdims=True))[0])
    if len(names) == 1:
        return Estimate(value, None, None, *counts)
    resampled = _pearson(resampling_weights(len(names), seed) @ sums)
    return Estimate(value, *bounds(resampled, len(names)), *counts)


def _pearson(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    """Correlations from rows of Σ1, Σx, Σy, Σx², Σy² and Σxy; 0 where nothing varies."""
    count, x, y, xx, yy, xy = sums.T
    spread = np.sqrt(((count * xx - x * x) * (count * yy - y * y)).clip(min=0))
    return np.divide(count * xy - x * y, spread, out=np.zeros_like(spread), where=spread > 0)


@lru_cache(maxsize=16)
def resampling_weights(clusters: int, seed: int = 0) -> NDArray[np.float64]:
    """How often each cluster is drawn in each resample, as [RESAMPLES, clusters]."""
    draws = np.random.default_rng(seed).multinomial(clusters, [1 / clusters] * clusters, RESAMPLES)
    weights = draws.astype(np.float64)
    weights.flags.writeable = False
    return weights


def bounds(resampled: NDArray[np.float64], clusters: int) -> tuple[float, float]:
    """The 95% interval of a resampled statistic.

    Plain percentiles cover too little when clusters are few, so they are moved outward as far
    as Student's t would move them (the expanded percentile interval).
    """
    tail = float(ndtr(-_reach(clusters)))
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return float(low), float(high)


def _reach(clusters: int) -> float:
    return math.sqrt(clusters / (clusters - 1)) * float(stdtrit(clusters - 1, 1 - _TAIL))


def _totals(
    values: Iterable[float | None], clusters: Iterable[Hashable]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The sum and the count of each cluster's finite values, in a fixed order."""
    members = defaultdict(list)
    for value, cluster in zip(values, clusters, strict=True):
        if value is not None and math.isfinite(value):
            members[cluster].append(value)
    totals = sorted((math.fsum(group), len(group)) for group in members.values())
    sums, counts = np.array(totals, np.float64).reshape(-1, 2).T
    return sums, counts


def _wilson(value: float, trials: int) -> tuple[float, float]:
    spread = float(ndtri(_TAIL)) ** 2 / trials
    centre = (value + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * (value * (1 - value) + spread / 4)) / (1 + spread)
    return centre - margin, centre + margin


def _tango(value: float, lost: float, pairs: int) -> tuple[float, float]:
    """The score interval of Tango, "Equivalence test and confidence interval for the difference
    in proportions for the paired-sample design". `lost` pairs succeeded only the first time.
    """
    tried = np.linspace(-1, 1, 4001)
    discordant = 2 * lost + value * pairs
    linear = (2 * pairs - value * pairs) * tried - discordant
    root = np.sqrt((linear**2 + 8 * pairs * lost * tried * (1 - tried)).clip(min=0))
    variance = ((root - linear) / (2 * pairs) + tried * (1 - tried)) / pairs
    kept = tried[(value - tried) ** 2 <= ndtri(_TAIL) ** 2 * variance]
    return float(kept.min(initial=value)), float(kept.max(initial=value))


def _covering(
    found: Estimate, ends: Iterable[float], within: tuple[float, float] = (-math.inf, math.inf)
) -> Estimate:
    """With its interval, if it has one, stretched to `ends` and then cut to the limits."""
    if found.low is None or found.high is None:
        return found
    reached = np.clip([found.low, found.high, *ends], *within)
    return replace(found, low=float(reached.min()), high=float(reached.max()))


def _changes(first: Iterable[float | None], second: Iterable[float | None]) -> list[float | None]:
    pairs = zip(first, second, strict=True)
    return [None if a is None or b is None else float(b) - float(a) for a, b in pairs]


def _highest_rate(values: Iterable[float | None]) -> float:
    return max([1.0, *(value for value in values if value is not None and math.isfinite(value))])
