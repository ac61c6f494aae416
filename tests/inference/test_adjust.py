"""Corrections for many features."""

import formulas
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from peers import peer

import reshuffle as rs

METHODS = ["max-t", "single-step", "holm", "bonferroni", "fdr"]
TAILS = {
    "greater": {"alternative": "greater"},
    "less": {"alternative": "less"},
    "double": {},
    "absolute": {"two_sided": "absolute"},
}
RNG = np.random.default_rng(0)
X = np.round(RNG.normal(size=(14, 12)) + RNG.normal(size=(14, 1)) + np.linspace(-2, 2, 12), 1)
Y = np.round(RNG.normal(size=(11, 12)), 1)


def westfall_young(observed, null, step_down):
    def one(t):
        rivals = observed <= t + 1e-9 if step_down else slice(None)
        return (1 + np.sum(null[:, rivals].max(axis=1) >= t - 1e-9)) / (1 + len(null))

    p = np.array([one(t) for t in observed])
    return np.array([p[observed >= t - 1e-9].max() for t in observed])


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("statistic", ["welch", "t", "mean", "median", "rank"])
def test_max_t_follows_its_definition(statistic, method, tail, place):
    result = rs.two_sample_test(
        place.put(X), place.put(Y), statistic, adjust=method, n_resamples=499, rng=1, **TAILS[tail]
    )
    centre = 14 * 11 / 2 if statistic == "rank" else 0
    t, null = place.get(result.statistic) - centre, place.get(result.null_distribution) - centre
    up, down, either = (
        westfall_young(f(t), f(null), method == "max-t") for f in (np.positive, np.negative, abs)
    )
    expected = {
        "greater": up,
        "less": down,
        "absolute": either,
        "double": np.minimum(1, 2 * np.minimum(up, down)),
    }
    assert_allclose(place.get(result.adjusted_pvalue), expected[tail])


@pytest.mark.parametrize(
    ("method", "theirs"), [("holm", "holm"), ("bonferroni", "bonferroni"), ("fdr", "fdr_bh")]
)
def test_corrections_of_pvalues_agree_with_statsmodels(method, theirs, place):
    result = rs.one_sample_test(place.put(X), adjust=method, rng=1)
    correct = peer("statsmodels.stats.multitest").multipletests
    assert_allclose(
        place.get(result.adjusted_pvalue), correct(place.get(result.pvalue), method=theirs)[1]
    )


@pytest.mark.filterwarnings("ignore:1 feature")
@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("statistic", ["welch", "mean", formulas.TWO_SAMPLE["mean"]])
@pytest.mark.parametrize("filler", [7.0, np.nan])
def test_a_constant_or_missing_feature_changes_no_other(filler, statistic, method, tail):
    def adjusted(x, y):
        options = {"adjust": method, "n_resamples": 499, "rng": 1, "nan_policy": "omit"}
        return rs.two_sample_test(x, y, statistic, **options, **TAILS[tail]).adjusted_pvalue

    padded = adjusted(np.insert(X, 3, filler, axis=1), np.insert(Y, 3, filler, axis=1))
    assert_allclose(padded, np.insert(adjusted(X, Y), 3, 1 if filler == 7 else np.nan))


@pytest.mark.parametrize("method", METHODS)
def test_one_feature_needs_no_adjustment_and_constant_ones_get_one(method, place):
    alone = rs.one_sample_test(place.put(X[:, 8]), adjust=method, rng=1)
    assert place.get(alone.adjusted_pvalue) == place.get(alone.pvalue)
    assert_array_equal(
        place.get(rs.one_sample_test(place.put(0 * X), adjust=method).adjusted_pvalue), 1
    )


@pytest.mark.parametrize("statistic", ["t", formulas.one_sample_t])
def test_max_t_spans_features_with_different_gaps(statistic):
    x = np.random.default_rng(1).normal(0.8, size=(16, 6))
    x[:9, 0] = x[3, 1] = x[5:7, 2] = np.nan
    result = rs.one_sample_test(x, statistic=statistic, adjust="max-t", nan_policy="omit", rng=1)
    assert np.all(result.pvalue <= result.adjusted_pvalue)
    best = result.statistic[1:].argmax() + 1
    assert 2 * result.pvalue[best] < result.adjusted_pvalue[best] < 0.2


def test_too_few_resamples_are_warned_of():
    with pytest.warns(rs.ResamplingWarning, match="at least 480, or adjust='max-t'"):
        rs.one_sample_test(X, adjust="holm", n_resamples=400)


def test_lags_are_adjusted_together():
    x = np.random.default_rng(0).normal(size=(80, 2))
    result = rs.autocorrelation_test(
        x, 4, adjust="max-t", alternative="less", n_resamples=299, rng=1
    )
    expected = westfall_young(
        -result.statistic.ravel(), -result.null_distribution.reshape(299, 8), True
    )
    assert_allclose(result.adjusted_pvalue, expected.reshape(4, 2))


def test_mne_agrees():
    x = np.random.default_rng(2).normal(0.3, size=(25, 1500))
    t, p, _ = peer("mne.stats").permutation_t_test(x, 5000, rng=1, verbose=False)
    ours = rs.one_sample_test(x, statistic="t", adjust="single-step", two_sided="absolute", rng=1)
    assert_allclose(ours.statistic, t)
    assert_allclose(ours.adjusted_pvalue, p, atol=0.025)
