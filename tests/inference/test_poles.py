"""Intervals for a quotient whose divisor may be 0."""

import numpy as np
import pytest
from scipy import stats

import reshuffle as rs

X, Y = np.random.default_rng(1).normal(size=(2, 30, 300))
GROUPS = np.arange(60) >= 30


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
    data = np.r_[Y + 0.02, X + 1.02]
    result = rs.compare((data,), groups=GROUPS, relative=True, n_resamples=199, rng=1)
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
    divisor = np.r_[Y + 0.02, Y[::-1, ::-1] + 2]
    data = np.r_[X, X[::-1, ::-1]] + 3, divisor
    result = rs.compare(
        data, "ratio", groups=GROUPS, alternative=alternative, n_resamples=199, rng=1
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
    divisor = np.r_[Y + 0.02, Y[::-1, ::-1] + 2]
    data = np.r_[X, X[::-1, ::-1]] + 3, divisor
    result = rs.compare(data, "ratio", groups=GROUPS, adjust="max-t", n_resamples=199, rng=1)
    assert (result.adjusted_interval.low < 1.5 - 150).all()


@pytest.mark.parametrize("baseline", [-0.37, 0.37, 0.55])
def test_a_lift_covers_when_its_baseline_is_a_few_errors_from_zero(baseline):
    """The resamples alone miss 5% of the time on the far side."""
    x, y = np.random.default_rng(2).normal(baseline, size=(2, 30, 1000))
    data = np.r_[y, x + 1]
    result = rs.compare((data,), groups=GROUPS, relative=True, n_resamples=99, rng=1)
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


def mean(x, axis):
    return x.mean(axis)


@pytest.mark.parametrize("statistic", ["mean", "sum", "median", "sharpe", mean])
@pytest.mark.parametrize("effect", [0, 0.1, -0.2])
def test_a_lift_covers_when_its_difference_is_nearly_zero_too(statistic, effect):
    """Then it may be huge with either sign. A limit on the side of 0 misses up to 35%."""
    data = np.r_[Y, X + effect] + 0.01
    result = rs.compare((data,), statistic, groups=GROUPS, relative=True, n_resamples=199, rng=1)
    assert misses(result, effect / 0.01) < 0.09
    low, high = result.confidence_interval
    np.testing.assert_array_equal((low > 0) | (high < 0), result.pvalue <= 0.05)


def test_past_the_pole_a_lifts_near_limit_holds_fiellers(place):
    """At his limit, the difference less limit · |baseline| is just significant."""
    x, y = X[:, :60] + 3, Y[:, :60]
    result = rs.compare(
        (place.put(np.r_[y, x]),), groups=GROUPS, relative=True, n_resamples=199, rng=1
    )
    low, high = place.get(result.confidence_interval)
    t = stats.ttest_ind(x, y * (1 + low * np.sign(y.mean(axis=0))), equal_var=False).statistic
    t = t[np.isinf(high)] / stats.t.isf(0.025, 29)
    assert t.min() > 0.99
    assert np.median(t) < 1.02


@pytest.mark.parametrize("design", [{}, {"strata": np.arange(60) % 2}], ids=str)
@pytest.mark.parametrize("statistic", ["mean", "ratio"])
def test_a_baseline_has_the_error_of_the_mean_covariates(statistic, design, place):
    """Here that is nearly all of its error, which is about 1 / √60."""
    covariate = X[:, 0] - X[:, 0].mean()
    covariate = np.r_[covariate, covariate[::-1]] / covariate.std()
    data = (covariate + GROUPS + 0.01 * Y[:, :2].ravel())[:, None] + [0.2, 0.32]
    columns = (data,) if statistic == "mean" else (3 * data, np.full(60, 3.0))
    lift, difference = (
        rs.compare(
            tuple(map(place.put, columns)), statistic, groups=GROUPS, covariates=covariate,
            relative=relative, n_resamples=199, rng=1, **design,
        )
        for relative in (True, False)
    )  # fmt: skip
    assert np.isinf(place.get(lift.confidence_interval.high)).tolist() == [True, False]
    np.testing.assert_array_equal(place.get(lift.pvalue), place.get(difference.pvalue))


@pytest.mark.parametrize("side", [0, 1])
def test_a_difference_in_ratios_holds_each_ones_far_limit(side):
    x, y = X[:, :40] + 2, Y[:, :40] + 0.6
    data = np.r_[x, np.zeros_like(x)], np.r_[y, np.ones_like(y)]
    result = rs.compare(data, "ratio", groups=side != GROUPS, n_resamples=99, rng=1)
    far = abs(result.confidence_interval[side])
    assert stats.ttest_1samp((x - far * y)[:, np.isfinite(far)], 0).pvalue.max() < 0.0501


def test_a_huge_lifts_band_does_not_follow_its_estimate():
    """Its baseline came out near 0. No limit may pass what a plausible baseline would give."""
    y = Y[:, :10] - Y[:, :10].mean(axis=0) + 1e-4
    data = np.r_[y, X[:, :10] + 0.9]
    result = rs.compare(
        (data,), groups=GROUPS, relative=True, adjust="max-t", n_resamples=999, rng=1
    )
    assert (result.adjusted_interval.low < result.group_estimate / (2.5 * stats.sem(y))).all()
    assert (result.adjusted_interval.low > 0).any()


def test_p_values_that_a_pole_raised_are_the_ones_adjusted():
    data = np.r_[X, X[::-1, ::-1]][:, :8] + 3, np.r_[Y + 0.02, Y[::-1, ::-1] + 2][:, :8]
    result = rs.compare(data, "ratio", groups=GROUPS, adjust="bonferroni", n_resamples=999, rng=1)
    np.testing.assert_allclose(result.adjusted_pvalue, np.minimum(8 * result.pvalue, 1))
