"""Statistics that a CPU finds in one kernel, beside their plain formulas on the same draws."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reshuffle as rs


@pytest.mark.parametrize("n", [21, 64, 257, 2**14 + 1])
def test_a_lone_series_gets_the_shuffles_that_are_listed(n, place):
    x, options = np.random.default_rng(n).normal(size=n), {"n_resamples": 9, "rng": 3}
    lags, d = [1, n - 3], ((x - x.mean()) / x.std())[rs.permutation_indices(n, **options)]
    plain = rs.autocorrelation_test(place.put(x), lags, statistic="plain", **options)
    expected = [np.sqrt(n) * (d[:, :-lag] * d[:, lag:]).mean(axis=1) for lag in lags]
    assert_allclose(place.get(plain.null_distribution).T, expected, atol=1e-9)
    alone, twice = (
        place.get(rs.autocorrelation_test(place.put(own), lags, **options).null_distribution)
        for own in (x, np.stack([x, x], axis=1))
    )
    assert_allclose(alone, twice[..., 0], atol=1e-9)


@pytest.mark.parametrize("q", [0, 0.3, 0.5, 1])
def test_quantiles_in_small_strata_of_which_some_lack_a_group(q, place):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=40).round(1), rng.normal(size=50).round(1)
    strata = rng.integers(0, 15, 40), rng.integers(2, 18, 50)

    def gap(a, b):
        cells = [(a[strata[0] == at], b[strata[1] == at]) for at in np.intersect1d(*strata)]
        gaps = [np.quantile(u, q) - np.quantile(v, q) for u, v in cells]
        return np.average(gaps, weights=[len(u) * len(v) / (len(u) + len(v)) for u, v in cells])

    options = {"strata": strata, "n_resamples": 19, "rng": 3}
    fast = rs.two_sample_test(place.put(x), place.put(y), partial(np.quantile, q=q), **options)
    plain = rs.permutation_test((x, y), gap, **options)
    assert_allclose(place.get(fast.statistic), gap(x, y), atol=1e-12)
    assert_allclose(place.get(fast.null_distribution), plain.null_distribution, atol=1e-12)
