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
from scipy.special import ndtr, ndtri, stdtrit

RESAMPLES = 2000
SIGN_FLIPS = 10_000
MAX_RESAMPLED_CLUSTERS = 500  # Beyond this, resampling has reached its normal limit.
_TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. What the observations cannot give is None."""

    value: float | None
    low: float | None
    high: float | None
    observations: int
    clusters: int


def mean(
    values: Iterable[float | None], clusters: Iterable[Hashable], *, seed: int = 0
) -> Estimate:
    """The mean of the values that are finite, with an interval from resampling whole clusters."""
    sums, counts = _totals(values, clusters)
    size, observations = len(sums), int(counts.sum())
    if size == 0:
        return Estimate(None, None, None, 0, 0)
    value = float(sums.sum() / observations)
    if size == 1:
        return Estimate(value, None, None, observations, 1)
    if size > MAX_RESAMPLED_CLUSTERS:
        margin = _reach(size) * float(np.linalg.norm(sums - value * counts)) / observations
        return Estimate(value, value - margin, value + margin, observations, size)
    weights = resampling_weights(size, seed)
    return Estimate(value, *bounds(weights @ sums / (weights @ counts), size), observations, size)


def share(
    values: Iterable[float | None], clusters: Iterable[Hashable], *, seed: int = 0
) -> Estimate:
    """Like `mean`, for values from 0 to 1. The interval is never narrower than Wilson's.

    Resampling alone would call 5 successes of 5 a certain 100%.
    """
    found = mean(values, clusters, seed=seed)
    if found.value is None or found.low is None or found.high is None:
        return found
    alike = math.isclose(found.low, found.high, abs_tol=1e-12)
    low, high = _wilson(found.value, found.clusters if alike else found.observations)
    return replace(found, low=max(0.0, min(low, found.low)), high=min(1.0, max(high, found.high)))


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
