"""Means with 95% intervals, and tests, that treat a cluster (a clip, a listener) as the unit.

Observations of one cluster are alike, so counting them as independent would give intervals
that are too narrow. Results depend neither on the order of the rows nor on any global state.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It imports scipy.stats, which is slow, on first use.
from numpy.typing import NDArray

RESAMPLES = 2000
SIGN_FLIPS = 10_000
MAX_RESAMPLED_CLUSTERS = 500  # Beyond this, resampling has reached its normal limit.
MIN_MEDIAN_PAIRS = 5
_TAIL = 0.025
_SAME = 1e-9
_UNLIMITED = (-math.inf, math.inf)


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
    within: tuple[float, float] = _UNLIMITED,
) -> Estimate:
    """The mean of the values that are finite, with an interval over whole clusters.

    Two clusters, or any number that agree, tell next to nothing of the spread. Where the values
    lie `within` two finite limits, the interval allows for unseen clusters at either; else such
    clusters give none.
    """
    sums, counts = _totals(values, clusters)
    size, observations = len(sums), int(counts.sum())
    if size == 0:
        return Estimate(None, None, None, 0, 0)
    value = float(sums.sum() / observations)
    limited = math.isfinite(within[1] - within[0])
    if size == 1 or (not limited and (size == 2 or np.ptp(sums / counts) < _SAME)):
        return Estimate(value, None, None, observations, size)
    # Student's interval holds for very few clusters, and resampling for skewed ones.
    margin = _reach(size) * float(np.linalg.norm(sums - value * counts)) / observations
    ends: list[float] = []
    if size <= MAX_RESAMPLED_CLUSTERS:
        ends += _bootstrap((sums, counts), _ratio, seed)
    if limited:
        ends += [value + _wilson(0, size)[1] * (limit - value) for limit in within]
    found = Estimate(value, value - margin, value + margin, observations, size)
    return _covering(found, ends, within)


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

    Five values or fewer have no interval: even their whole range misses once in 16 times.
    """
    ranked = np.sort(list(values))
    size = len(ranked)
    if size == 0:
        return Estimate(None, None, None, 0, 0)
    value = float(np.median(ranked))
    outside = int((scipy.special.bdtr(np.arange(size), size, 0.5) <= _TAIL).sum())
    low, high = float(ranked[outside - 1]), float(ranked[-outside])
    if outside == 0 or high - low < _SAME:
        return Estimate(value, None, None, size, size)
    return Estimate(value, low, high, size, size)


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

    Resampled medians of a few pairs stay within the pairs' own differences, which is too narrow,
    so the interval covers Student's margin too, about the mean difference and about the value.
    Fewer than MIN_MEDIAN_PAIRS have none: all fall on one side of the truth too often.
    """
    size = len(first)
    if size == 0:
        return Estimate(None, None, None, 0, 0)
    pairs = tuple(np.array(sorted(zip(first, second, strict=True))).T)
    value, changes = float(_median_change(pairs[0], pairs[1], 0)), pairs[1] - pairs[0]
    if size < MIN_MEDIAN_PAIRS or np.ptp(changes) < _SAME:
        return Estimate(value, None, None, size, size)
    margin = _reach(size) * float(changes.std()) / math.sqrt(size)
    found = Estimate(value, value - margin, value + margin, size, size)
    about_mean = changes.mean() - margin, changes.mean() + margin
    return _covering(found, [*about_mean, *_bootstrap(pairs, _median_change)])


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
    names, members = np.unique(clusters, return_inverse=True)
    counts = (len(members), len(names))
    if len(set(first)) < 2 or len(set(second)) < 2:
        return Estimate(None, None, None, *counts)
    value = float(scipy.stats.spearmanr(first, second).statistic)
    if len(names) < 3:
        return Estimate(value, None, None, *counts)
    # Each cluster's sums stand for its rows, so that no resample has to be ranked again.
    x, y = scipy.stats.rankdata([first, second], axis=1)
    sums = [np.bincount(members, term) for term in (np.ones_like(x), x, y, x * x, y * y, x * y)]
    return Estimate(value, *_bootstrap(sums, _pearson, seed), *counts)


def _bootstrap(
    samples: Sequence[np.ndarray], statistic: Callable[..., object], seed: int = 0
) -> tuple[float, float]:
    """The 95% interval of `statistic`, from samples that hold one value for each cluster.

    Plain percentiles cover too little when clusters are few, so they are moved outward as far
    as Student's t would move them (the expanded percentile interval).
    """
    resampled = scipy.stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=RESAMPLES // 4,
        paired=True,
        confidence_level=1 - 2 * scipy.special.ndtr(-_reach(len(samples[0]))),
        method="percentile",
        random_state=np.random.default_rng(seed),
    )
    low, high = resampled.confidence_interval
    return float(low), float(high)


def _ratio(sums: NDArray[np.float64], counts: NDArray[np.float64], axis: int) -> object:
    return sums.sum(axis) / counts.sum(axis)


def _median_change(
    first: NDArray[np.float64], second: NDArray[np.float64], axis: int
) -> NDArray[np.float64]:
    return np.median(second, axis) - np.median(first, axis)


def _pearson(*sums: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    """The correlation from clusters' Σ1, Σx, Σy, Σx², Σy² and Σxy; 0 where nothing varies."""
    count, x, y, xx, yy, xy = (each.sum(axis) for each in sums)
    spread = np.sqrt(((count * xx - x * x) * (count * yy - y * y)).clip(min=0))
    return np.divide(count * xy - x * y, spread, out=np.zeros_like(spread), where=spread > 0)


def _reach(clusters: int) -> float:
    student = float(scipy.special.stdtrit(clusters - 1, 1 - _TAIL))
    return math.sqrt(clusters / (clusters - 1)) * student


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
    """Where trials succeed in part, each end is that of the next whole count beyond it."""
    successes = round(value * trials, 6)
    low, high = (
        scipy.stats.binomtest(count, trials).proportion_ci(method="wilson")
        for count in (math.floor(successes), math.ceil(successes))
    )
    return float(low.low), float(high.high)


def _tango(value: float, lost: float, pairs: int) -> tuple[float, float]:
    """The score interval of Tango, "Equivalence test and confidence interval for the difference
    in proportions for the paired-sample design". `lost` pairs succeeded only the first time.
    """
    tried = np.linspace(-1, 1, 4001)
    discordant = 2 * lost + value * pairs
    linear = (2 * pairs - value * pairs) * tried - discordant
    root = np.sqrt((linear**2 + 8 * pairs * lost * tried * (1 - tried)).clip(min=0))
    variance = ((root - linear) / (2 * pairs) + tried * (1 - tried)) / pairs
    kept = tried[(value - tried) ** 2 <= scipy.special.ndtri(_TAIL) ** 2 * variance]
    return float(kept.min(initial=value)), float(kept.max(initial=value))


def _covering(
    found: Estimate, ends: Iterable[float], within: tuple[float, float] = _UNLIMITED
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
