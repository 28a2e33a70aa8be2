import numpy as np
import pytest
from scipy import stats

from mishear import statistics
from mishear.statistics import Estimate, correlation, holm, mean, p_against, share


@pytest.mark.parametrize("size", [60, 800])
def test_independent_values_give_students_interval(size):
    values = np.random.default_rng(0).normal(10, 2, size)
    found = mean(values, range(size))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=0.1 * (found.high - found.low))


def test_repeating_each_clip_does_not_narrow_the_interval():
    values = np.random.default_rng(1).normal(size=20)
    once = mean(values, range(20))
    repeated = mean(np.repeat(values, 10), np.repeat(np.arange(20), 10))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert (repeated.observations, repeated.clusters) == (200, 20)


def test_intervals_cover_the_truth_with_few_correlated_clusters():
    random, clusters = np.random.default_rng(2), np.repeat(np.arange(8), 5)
    samples = (random.normal(size=8)[clusters] + 0.3 * random.normal(size=40) for _ in range(400))
    covered = [(found := mean(values, clusters)).low < 0 < found.high for values in samples]
    assert 0.92 < np.mean(covered) < 0.98


def test_the_order_of_rows_does_not_matter():
    values, clusters = [1.0, 5.0, 2.0, 9.0, 4.0], list("abacd")
    assert mean(values, clusters) == mean(values[::-1], clusters[::-1])


def test_what_cannot_be_estimated_is_none():
    assert mean([None, float("inf")], "ab") == Estimate(None, None, None, 0, 0)
    assert mean([1, 3, None], "aab") == Estimate(2, None, None, 2, 1)
    assert p_against(0.5, [], []) is None


def test_a_unanimous_share_gets_wilsons_interval_over_its_clusters():
    found = share([True] * 15, list("abcde") * 3)
    expected = stats.binomtest(5, 5).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize(("right", "size", "tolerance"), [(8, 10, 1e-12), (35, 55, 0.01)])
def test_one_answer_a_cluster_gives_the_binomial_test(right, size, tolerance):
    values = [1] * right + [0] * (size - right)
    expected = stats.binomtest(right, size).pvalue
    assert p_against(0.5, values, range(size)) == pytest.approx(expected, abs=tolerance)


def test_many_answers_of_two_listeners_are_not_significant():
    assert p_against(0.5, [1] * 100, [0, 1] * 50) == 0.5


def test_holm_scales_by_rank_and_keeps_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([]) == []


def test_the_correlation_is_spearmans_with_about_fishers_interval():
    random = np.random.default_rng(3)
    first = random.normal(size=200)
    second = np.round(0.5 * first + random.normal(size=200))
    found = correlation(list(first), list(second), [str(at) for at in range(200)])
    expected = stats.spearmanr(first, second).statistic
    fisher = np.tanh(np.arctanh(expected) + np.array([-1.96, 1.96]) / np.sqrt(197))
    assert found.value == pytest.approx(expected)
    assert (found.low, found.high) == pytest.approx(fisher, abs=0.03)


def covers(estimate, truth):
    return estimate.low is None or estimate.low <= truth <= estimate.high


def test_clips_that_agree_never_give_an_interval_without_width():
    assert mean([7.0] * 3, "abc") == Estimate(7, None, None, 3, 3)
    assert statistics.median([7.0] * 9) == Estimate(7, None, None, 9, 9)
    wilson = stats.binomtest(3, 3).proportion_ci(method="wilson")
    wrong = statistics.rate([1.0] * 3, "abc")
    assert (wrong.low, wrong.high) == pytest.approx(wilson)
    some = statistics.rate([0.2] * 3, "abc")
    assert some.low < 0.1 and some.high > 0.6
    assert statistics.rate([2.0] * 3, "abc").low < 1


def test_three_of_three_against_none_of_three_shows_no_difference():
    found = statistics.share_difference([1] * 3, [0] * 3, "abc")
    assert (found.value, found.low) == (-1, -1)
    assert found.high == pytest.approx((3.8415 - 3) / (3.8415 + 3), abs=1e-3)


@pytest.mark.parametrize(("gained", "lost", "pairs"), [(7, 1, 21), (12, 2, 50), (0, 0, 30)])
def test_paired_shares_cover_the_differences_that_the_score_test_accepts(gained, lost, pairs):
    def score(tried):
        both_ways = np.linspace(max(0, -tried), (1 - tried) / 2, 2001)[1:-1]
        chances = np.stack([both_ways + tried, both_ways, 1 - 2 * both_ways - tried], axis=1)
        likeliest = both_ways[np.argmax(np.log(chances) @ [gained, lost, pairs - gained - lost])]
        variance = pairs * (2 * likeliest + tried * (1 - tried))
        return abs(gained - lost - pairs * tried) / np.sqrt(variance)

    first = [0] * gained + [1] * (pairs - gained)
    second = [1] * gained + [0] * lost + [1] * (pairs - gained - lost)
    found = statistics.share_difference(first, second, range(pairs))
    assert 1.94 < min(score(found.low), score(found.high)) < 2.15


def test_a_paired_difference_is_the_paired_t_tests_and_skips_half_pairs():
    first, second = [3.0, 9.0, 4.0, 20.0], [4.0, 12.0, 4.5, 22.0]
    found = statistics.difference([*first, None], [*second, 1.0], range(5))
    expected = stats.ttest_rel(second, first).confidence_interval()
    assert (found.low, found.high, found.observations) == pytest.approx((*expected, 4))


@pytest.mark.parametrize("clips", [3, 5, 20])
def test_every_interval_covers_the_truth_nineteen_times_in_twenty(clips):
    random, names = np.random.default_rng(clips), range(clips)

    def covered():
        level = random.normal(30, 6, clips)
        first, second = level + random.normal(size=(2, clips))
        ease = random.uniform(0, 0.6, clips)
        won, won_more = random.random((2, clips)) < [ease, ease + 0.3]
        wers = random.binomial(8, [ease, ease + 0.1]) / 8
        return [
            covers(statistics.difference(first, second, names), 0),
            covers(statistics.median(first), 30),
            covers(statistics.median_difference(first, second), 0),
            covers(statistics.share_difference(won, won_more, names), 0.3),
            covers(statistics.rate(wers[0], names), 0.3),
            covers(statistics.rate_difference(*wers, names), 0.1),
        ]

    coverage = np.mean([covered() for _ in range(200)], axis=0)
    assert coverage.min() > 0.91
    assert coverage[0] < 0.985


def test_very_few_clips_give_no_interval_of_a_median_or_of_a_mean_without_limits():
    levels = [30.5, 48.5, 41.0, 37.0, 44.0, 52.0]
    assert mean(levels[:2], "ab") == Estimate(39.5, None, None, 2, 2)
    for size in range(1, 6):
        assert statistics.median(levels[:size]).low is None
        assert (statistics.median_difference([0.0] * size, levels[:size]).low is None) == (size < 5)
    assert statistics.median(levels) == Estimate(42.5, 30.5, 52.0, 6, 6)


@pytest.mark.parametrize("size", [6, 12, 41])
def test_a_medians_interval_is_the_sign_tests(size):
    values = np.random.default_rng(size).exponential(size=size)
    found = statistics.median(values)
    assert (found.low, found.high) == tuple(stats.quantile_test(values).confidence_interval())


def test_five_pairs_tell_a_clear_change_and_cover_a_skewed_one():
    before = np.array([31.0, 44.0, 38.0, 52.0, 27.0])
    assert statistics.median_difference(before, before - [9, 11, 10, 12, 8]).high < 0
    random = np.random.default_rng(4)

    def drawn(size):
        first = random.normal(30, 6, size)
        return first, first + random.exponential(6, size)

    [truth] = np.diff(np.median(drawn(200_000), axis=1))
    covered = [covers(statistics.median_difference(*drawn(5)), truth) for _ in range(300)]
    assert np.mean(covered) > 0.92


def test_a_mean_with_one_limit_stays_on_its_side():
    found = mean([10, 20, 900], "abc", within=(0, np.inf))
    assert found.low == 0
    assert found.high == pytest.approx(stats.ttest_1samp([10, 20, 900], 0).confidence_interval()[1])
