"""Intervals for a quotient whose divisor may be 0."""

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs

X, Y = np.random.default_rng(1).normal(size=(2, 30, 300))


def misses(result, truth):
    low, high = result.confidence_interval
    return np.mean(~((low <= truth) & (truth <= high)))


@pytest.mark.parametrize(
    "design", [{}, {"strata": np.arange(30) % 2}, {"clusters": np.arange(30) // 2}], ids=str
)
def test_a_ratio_covers_when_its_divisor_is_nearly_zero(design):
    """A finite interval misses 40% of the time."""
    result = rs.bootstrap((X + 1, Y + 0.02), "ratio", paired=True, n_resamples=199, rng=1, **design)
    assert misses(result, 50) < 0.09


def test_a_lift_covers_when_its_baseline_is_nearly_zero():
    data, groups = np.r_[Y + 0.02, X + 1.02], np.arange(60) >= 30
    result = rs.compare((data,), groups=groups, relative=True, n_resamples=199, rng=1)
    assert misses(result, 50) < 0.09
    assert np.isfinite(result.confidence_interval.low).mean() > 0.95
    assert result.confidence_interval.low.max() < 10  # Some estimates are in the thousands.


def test_it_is_unbounded_when_fiellers_is(place):
    y = Y[:, :40] + 0.35
    result = rs.bootstrap(
        (place.put(X[:, :40]), place.put(y)), "ratio", paired=True, n_resamples=99
    )
    unbounded = np.isinf(place.get(result.confidence_interval)).all(axis=0)
    np.testing.assert_array_equal(unbounded, stats.ttest_1samp(y, 0).pvalue > 0.05)
    assert "unbounded" in result.method


def test_a_divisor_that_is_never_negative_has_no_pole():
    amounts = np.r_[np.full(29, 0.01), 5.0]
    result = rs.bootstrap((X[:, 0], amounts), "ratio", paired=True, rng=1)
    assert np.isfinite(result.confidence_interval).all()


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_a_difference_in_ratios_has_no_sign_while_a_divisor_has_none(alternative):
    """The test rejects rightly, but often on the wrong side, and the interval once followed it."""
    groups, divisor = np.arange(60) >= 30, np.r_[Y + 0.02, Y[::-1, ::-1] + 2]
    data = np.r_[X, X[::-1, ::-1]] + 3, divisor
    result = rs.compare(
        data, "ratio", groups=groups, alternative=alternative, n_resamples=199, rng=1
    )
    low, high = result.confidence_interval
    assert misses(result, 1.5 - 150) < 0.09
    np.testing.assert_array_equal((low > 0) | (high < 0), result.pvalue <= 0.05)


def test_a_band_is_unbounded_where_fiellers_is_at_its_level(place):
    y, t = Y[:, :40] + 0.5, stats.ttest_1samp(Y[:, :40] + 0.5, 0).statistic
    result = rs.bootstrap(
        (place.put(X[:, :40] + 1), place.put(y)), "ratio", paired=True, adjust="max-t",
        n_resamples=499, rng=1,
    )  # fmt: skip
    unbounded = np.isinf(place.get(result.adjusted_interval)).all(axis=0)
    assert unbounded[t < 3].all()
    assert not unbounded[t > 4].any()


def test_contrasts_of_ratios_hold_together_near_a_pole():
    groups, divisor = np.arange(60) >= 30, np.r_[Y + 0.02, Y[::-1, ::-1] + 2]
    data = np.r_[X, X[::-1, ::-1]] + 3, divisor
    result = rs.compare(data, "ratio", groups=groups, adjust="max-t", n_resamples=199, rng=1)
    assert (result.adjusted_interval.low < 1.5 - 150).all()


@pytest.mark.parametrize("baseline", [-0.37, 0.37, 0.55])
def test_a_lift_covers_when_its_baseline_is_a_few_errors_from_zero(baseline):
    """The resamples alone miss 5% of the time on the far side."""
    x, y = np.random.default_rng(2).normal(baseline, size=(2, 30, 1000))
    data, groups = np.r_[y, x + 1], np.arange(60) >= 30
    result = rs.compare((data,), groups=groups, relative=True, n_resamples=99, rng=1)
    assert np.mean(result.confidence_interval.high < 1 / abs(baseline)) < 0.038


@pytest.mark.parametrize("sign", [1, -1])
def test_the_far_limit_is_at_least_fiellers(sign, place):
    """At his limit, top − limit · divisor is just significant."""
    x, y = X[:, :40] + 2, sign * (Y[:, :40] + 0.6)
    result = rs.bootstrap((place.put(x), place.put(y)), "ratio", paired=True, n_resamples=99, rng=1)
    far = place.get(result.confidence_interval[sign > 0])
    finite = np.isfinite(far)
    p = stats.ttest_1samp((x - far * y)[:, finite], 0).pvalue
    assert p.max() < 0.0501
    assert np.mean(p > 0.049) > 0.5
