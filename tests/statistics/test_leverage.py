"""Predictors with far-out values, whose rows may also vary most."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reshuffle as rs

RNG = np.random.default_rng(3)
X, AGE = RNG.lognormal(sigma=1.3, size=40), RNG.normal(size=40)
Y = RNG.normal(size=(40, 6)) * X[:, None] + np.outer(X, [0, 0, 0, 1, 2, 4])
OPTIONS = {"n_resamples": 199, "rng": 1}
TESTS = {
    "one column": lambda y, x, **o: rs.regression_test(y, x, AGE, **o),
    "two columns": lambda y, x, **o: rs.regression_test(y, np.c_[x, AGE], **o),
    "each": lambda y, x, **o: rs.regression_test(y, np.c_[x, AGE], each=True, **o),
    "strata": lambda y, x, **o: rs.regression_test(y, x, strata=np.arange(40) % 3, **o),
    "anova": lambda y, x, **o: rs.anova_test(y, "x + z", pd.DataFrame({"x": x, "z": AGE}), **o),
}


def is_checked(x, **options):
    return "flips" in rs.regression_test(Y, x, **OPTIONS, **options).about.label


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_the_level_holds_when_far_rows_vary_most(test):
    """Shuffles alone reject about a quarter of these."""
    rng, rejected = np.random.default_rng(0), []
    for seed in range(20):
        x = rng.lognormal(size=40)
        p = test(rng.normal(size=(40, 60)) * x[:, None], x, n_resamples=199, rng=seed).pvalue
        rejected.append(np.atleast_2d(p)[0] <= 0.05)
    assert 0.02 < np.mean(rejected) < 0.11


@pytest.mark.parametrize("adjust", ["max-t", "cluster-mass", "tfce", "pooled-fdr", "holm"])
def test_so_does_a_familys(adjust):
    rng, x = np.random.default_rng(0), np.r_[12, 7, np.linspace(0.3, 3, 38)]
    each = (
        rs.regression_test(y * x[:, None], x, adjust=adjust, n_resamples=499, rng=seed)
        for seed, y in enumerate(rng.normal(size=(50, 40, 10)))
    )
    assert np.mean([np.nanmin(x.adjusted_pvalue) <= 0.05 for x in each]) <= 0.16


@pytest.mark.parametrize("adjust", [None, "max-t"])
def test_it_passes_the_wild_bootstrap_too(adjust):
    options = OPTIONS | {"adjust": adjust, "confidence_level": 0.9}
    both = rs.regression_test(Y, X, AGE, **options)
    flips = rs.regression_test(Y, X, AGE, errors="symmetric", **options)
    null, seen = both.null_distribution, both.statistic
    if adjust:
        assert (both.adjusted_pvalue >= flips.adjusted_pvalue).all()
    else:
        shuffles = (np.minimum((null >= seen).sum(axis=0), (null <= seen).sum(axis=0)) + 1) / 100
        assert_allclose(both.pvalue, np.maximum(shuffles, flips.pvalue).clip(max=1))
    (low, high), p = both.confidence_interval, both.adjusted_pvalue if adjust else both.pvalue
    assert (low <= flips.confidence_interval.low + 1e-5).all()
    assert (high >= flips.confidence_interval.high - 1e-5).all()
    assert_array_equal((low > 0) | (high < 0), p <= 0.1)
    assert p[-1] <= 0.1


def test_gaps_are_checked_too():
    y = np.where(np.eye(40, 6), np.nan, Y)
    together = rs.regression_test(y, X, nan_policy="omit", **OPTIONS)
    alone = [rs.regression_test(own, X, nan_policy="omit", **OPTIONS).pvalue for own in y.T]
    assert_array_equal(together.pvalue, alone)


def test_only_the_default_checks_and_only_far_out_numbers():
    assert is_checked(X)
    assert not is_checked(X, statistic="robust")
    assert not is_checked(np.arange(40))
    assert not is_checked(np.arange(40) < 3)
    assert not is_checked(np.r_[2, 1, 1, np.zeros(37)])
    assert not is_checked(np.random.default_rng(0).normal(size=(40, 100)), each=True)


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
@pytest.mark.parametrize("adjust", [None, "max-t", "tfce"])
def test_events_are_only_shuffled(test, adjust):
    events = np.sort(X)[-4] <= X
    assert "flips" not in test(events, X, **OPTIONS).about.label
    mixed = test(np.c_[events, Y], X, adjust=adjust, **OPTIONS)
    assert_array_equal(mixed.pvalue[..., 0], test(events, X, **OPTIONS).pvalue)
    assert_array_equal(mixed.pvalue[..., 1:], test(Y, X, **OPTIONS).pvalue)


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
@pytest.mark.parametrize("adjust", ["max-t", "cluster-mass"])
def test_a_gpu_agrees(test, adjust, cupy):
    y = np.c_[Y, X > 2]
    host, card = (test(own, X, adjust=adjust, **OPTIONS) for own in (y, cupy.asarray(y)))
    assert "flips" in card.about.label
    assert_allclose(card.pvalue.get(), host.pvalue)
    assert_allclose(card.adjusted_pvalue.get(), host.adjusted_pvalue)
