"""Checks that a named statistic gives what its plain formula gives, on the same seed."""

from numpy.testing import assert_allclose

import reshuffle as rs


def assert_same_test(fast, plain, place):
    for field in ("statistic", "null_distribution"):
        assert_allclose(place.get(getattr(fast, field)), getattr(plain, field), 1e-8, 1e-9)
    assert_allclose(place.get(fast.pvalue), plain.pvalue, rtol=1e-12)


def run_both(call, samples, fast, formula, place, **options):
    options |= {"n_resamples": 300, "rng": 7}
    named = call(*map(place.put, samples), statistic=fast, **options)
    assert_same_test(named, call(*samples, statistic=formula, **options), place)


def assert_same_bootstrap(samples, fast, formula, place, **options):
    # The default interval depends on what is known of the statistic.
    options = {"method": "BCa", "n_resamples": 200, "rng": 3} | options
    named = rs.bootstrap(tuple(map(place.put, samples)), fast, **options)
    plain = rs.bootstrap(samples, formula, **options)
    for field in ("estimate", "bootstrap_distribution", "standard_error", "bias"):
        assert_allclose(place.get(getattr(named, field)), getattr(plain, field), 1e-7, 1e-9)
    assert_allclose(place.get(named.confidence_interval), plain.confidence_interval, 1e-7, 1e-9)


def assert_same_jackknife(samples, fast, formula, place, **options):
    if fast == "sum":  # It is weighted up to its full size, which a callable can't be.
        return
    named = rs.jackknife(tuple(map(place.put, samples)), fast, **options)
    plain = rs.jackknife(samples, formula, **options)
    for field in ("estimate", "jackknife_distribution", "standard_error", "bias"):
        assert_allclose(place.get(getattr(named, field)), getattr(plain, field), 1e-7, 1e-9)
