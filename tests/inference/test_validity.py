"""Seeded simulations: about 5% false positives, and 95% coverage, where a naive call fails."""

import numpy as np
import pytest

import reshuffle as rs

# Each feature is one simulated data set.
SETS = 1500
SEEDED = {"rng": 1, "n_resamples": 999}
USER = np.repeat(np.arange(40), np.random.default_rng(0).integers(2, 12, size=40))
N, SITE = len(USER), USER % 4
# The first arm is common at the first site, and rare at the last.
BY_ROW = np.random.default_rng(1).random(N) < np.array([0.7, 0.5, 0.3, 0.15])[SITE]
BY_USER = np.array([6, 4, 3, 2])[SITE] > USER // 4


def noise(seed, labels=None):
    rows = np.arange(N) if labels is None else labels
    return np.random.default_rng(seed).normal(size=(rows.max() + 1, SETS))[rows]


def two_samples(y, group, **labels):
    labels = {name: (codes[group], codes[~group]) for name, codes in labels.items()}
    return rs.two_sample_test(y[group], y[~group], **labels, **SEEDED).pvalue


def compared(data, statistic, group, **labels):
    return rs.compare(data, statistic, groups=group, **labels, **SEEDED).pvalue


def missed(result):
    """0 where an interval misses 0, so that it can stand in for a p-value."""
    low, high = result.confidence_interval
    return 1.0 * ((low < 0) & (high > 0))


SITES = noise(1) * (1 + BY_ROW[:, None]) + 3 * SITE[:, None]
USERS = noise(2) + noise(3, USER)
VARYING_EFFECT = USERS + 2 * noise(4, USER) * BY_ROW[:, None]
PER_USER = noise(5, USER)[:, 0] + 0.5 * noise(6)[:, 0]
FEW = np.arange(N) % 10 == 0
UNEQUAL = noise(7) * (1 + FEW[:, None])
PAIRS = np.arange(N // 2 * 2) // 2

# Each takes the design's labels, or for the naive call none.
CASES = {
    "strata with site effects": (lambda **o: two_samples(SITES, BY_ROW, **o), {"strata": SITE}),
    "correlation within strata": (
        lambda **o: rs.correlation_test(SITE + noise(8)[:, 0], SITES, **o, **SEEDED).pvalue,
        {"strata": SITE},
    ),
    "regression within strata": (
        lambda **o: rs.regression_test(SITES, BY_ROW, **o, **SEEDED).pvalue,
        {"strata": SITE},
    ),
    "each cluster in one group": (lambda **o: two_samples(USERS, BY_USER, **o), {"clusters": USER}),
    "clusters within strata": (
        lambda **o: two_samples(USERS + SITE[:, None], BY_USER, **o),
        {"clusters": USER, "strata": SITE},
    ),
    "clusters with both groups": (
        lambda **o: two_samples(VARYING_EFFECT, BY_ROW, **o),
        {"clusters": USER},
    ),
    "one clustered sample": (
        lambda **o: rs.one_sample_test(USERS, **o, **SEEDED).pvalue,
        {"clusters": USER},
    ),
    "clustered regression": (
        lambda **o: rs.regression_test(USERS, PER_USER, BY_ROW, **o, **SEEDED).pvalue,
        {"clusters": USER},
    ),
    "clustered correlation": (
        lambda **o: rs.correlation_test(USERS, PER_USER, **o, **SEEDED).pvalue,
        {"clusters": USER},
    ),
    "clustered ratio": (
        lambda **o: compared((USERS + 3, np.exp(noise(9) / 2)), "ratio", BY_USER, **o),
        {"clusters": USER},
    ),
    "stratified ratio": (
        lambda **o: compared((SITES + 3, np.exp(noise(9) / 2)), "ratio", BY_ROW, **o),
        {"strata": SITE},
    ),
    "clustered median": (
        lambda **o: compared((USERS,), "median", BY_USER, **o),
        {"clusters": USER},
    ),
    "median with shared clusters": (
        lambda **o: compared((VARYING_EFFECT,), "median", BY_ROW, **o),
        {"clusters": USER},
    ),
    "clustered interval": (
        lambda **o: missed(rs.bootstrap((USERS,), **o, **SEEDED)),
        {"clusters": USER},
    ),
}


@pytest.mark.parametrize(("call", "labels"), CASES.values(), ids=CASES)
def test_labels_bring_false_positives_down_to_five_percent(call, labels):
    assert np.mean(call() <= 0.05) > 0.11
    assert 0.03 < np.mean(call(**labels) <= 0.05) < 0.085


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_compare_holds_with_unequal_sizes_and_variances(statistic):
    assert 0.03 < np.mean(compared((UNEQUAL,), statistic, FEW) <= 0.05) < 0.085


@pytest.mark.parametrize("method", ["auto", "BCa", "studentized"])
def test_intervals_cover_with_strata_of_two(method):
    x = noise(10)[: len(PAIRS)] + (PAIRS - PAIRS.mean())[:, None]
    assert 0.93 < missed(rs.bootstrap((x,), strata=PAIRS, method=method, **SEEDED)).mean() < 0.97


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_max_t_holds_the_family_wise_rate(gaps):
    rng, hits = np.random.default_rng(0), []
    for seed in range(600):
        x = rng.normal(size=(24, 30)) + rng.normal(size=(24, 1))
        x[rng.random(x.shape) < gaps] = np.nan
        result = rs.one_sample_test(x, adjust="max-t", nan_policy="omit", n_resamples=199, rng=seed)
        hits.append(result.adjusted_pvalue.min() <= 0.05)
    assert 0.02 < np.mean(hits) < 0.075
