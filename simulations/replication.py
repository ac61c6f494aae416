"""Error rates and power of the tests for time series, with Romano and Tirlea's own simulations."""

import warnings
from itertools import product

import numpy as np
from scipy import signal, stats

import reshuffle as rs
from reshuffle._statistics.series.stationarity import looks_nonstationary
from simulations.records import Row, Study, record, rejected

SIZES, PERMUTATIONS = (20, 100, 500, 1000), 2000
FLOOR = Row("autocorrelation_test", "the paper's variance_floor=1e-6", baseline=True)
PLAIN = Row("autocorrelation_test", '"plain"', baseline=True)
TESTS = {
    Row("autocorrelation_test"): {},
    FLOOR: {"variance_floor": 1e-6},
    PLAIN: {"statistic": "plain"},
}
# One-sided rejection rates at 5%, from arXiv:2009.03170.
PAPER = {
    "m = 0": {FLOOR: (0.0489, 0.0500, 0.0488, 0.0525)},
    "m = 1": {
        FLOOR: (0.0578, 0.0582, 0.0532, 0.0534),
        PLAIN: (0.1249, 0.1553, 0.1692, 0.1749),
    },
    "m = 2": {
        FLOOR: (0.0638, 0.0683, 0.0608, 0.0582),
        PLAIN: (0.1588, 0.2327, 0.2580, 0.2721),
    },
    "m = 3": {
        FLOOR: (0.0708, 0.0706, 0.0647, 0.0566),
        PLAIN: (0.1716, 0.2748, 0.3269, 0.3364),
    },
    "AR(2)": {
        FLOOR: (0.0215, 0.0448, 0.0464, 0.0480),
        PLAIN: (0.0901, 0.1372, 0.1541, 0.1658),
    },
}
FILTERS = {
    "AR(2)": [1, 0, -0.5],
    "AR(1), 0.2": [1, -0.2],
    "AR(1), 0.6": [1, -0.6],
    "AR(1), 0.9": [1, -0.9],
    "random walk": [1, -1],
}


def simulate(series, n, count):
    """(count, n) series. "m = k" is a moving product of k + 1 standard normals."""
    noise = np.random.default_rng([n, *series.encode()]).normal(size=(count, n + 200))
    if series in FILTERS:
        return signal.lfilter([1], FILTERS[series], noise)[:, 200:]
    if series == "trend of 3 SD":
        return noise[:, :n] + np.linspace(0, 3, n)
    return np.prod([noise[:, at : at + n] for at in range(int(series[-1]) + 1)], axis=0)


def ljung_box(x, lags=1):
    n, d = x.shape[1], x - x.mean(axis=1, keepdims=True)
    terms = sum((d[:, k:] * d[:, :-k]).sum(axis=1) ** 2 / (n - k) for k in range(1, lags + 1))
    return stats.chi2.sf(n * (n + 2) * terms / (d * d).sum(axis=1) ** 2, lags)


def pvalues(test, *samples, **options):
    """Series share their resamples, so each hundred gets a new seed."""
    with warnings.catch_warnings(action="ignore", category=rs.ResamplingWarning):
        p = [
            test(*(x[at : at + 100] for x in samples), axis=1, rng=at, **options).pvalue
            for at in range(0, len(samples[0]), 100)
        ]
    return np.concatenate(p, axis=-1).ravel()


def rejection_rate(test, *samples, **options):
    return np.mean(pvalues(test, *samples, **options) <= 0.05)


def first_lag(design, simulations):
    """False positives are one-sided, as in the paper, and power two-sided."""
    x, null = simulate(*design, simulations), design[0] in PAPER
    options = {"alternative": "greater" if null else "two-sided", "n_resamples": PERMUTATIONS}
    for row, own in TESTS.items():
        yield rejected(row, pvalues(rs.autocorrelation_test, x, **options, **own), null)
    yield rejected(Row("Ljung-Box", "lag 1", baseline=True), ljung_box(x), null)


def joint(design, simulations):
    x, null = simulate(*design, simulations), design[0] in PAPER
    p = pvalues(rs.autocorrelation_test, x, lags=10, joint=True, n_resamples=499)
    yield rejected(Row("autocorrelation_test", "joint=True"), p, null)
    yield rejected(Row("Ljung-Box", "10 lags", baseline=True), ljung_box(x, 10), null)


def shift(design, simulations):
    pair = np.split(simulate(*design, 2 * simulations), 2)
    for null in ("shift", "shuffle"):
        p = pvalues(rs.correlation_test, *pair, null=null, n_resamples=PERMUTATIONS)
        row = Row("correlation_test", f'two series, null="{null}"', baseline=null == "shuffle")
        yield record(row, p <= 0.05)


def drift(design, simulations):
    warned = looks_nonstationary(simulate(*design, simulations))
    yield record(Row("autocorrelation_test", counted="warnings"), warned, level="")


def designs(series, sizes):
    return {f"{name}, n = {n}": (name, n) for name, n in product(series, sizes)}


POWER = designs(["AR(1), 0.6"], (30, 100)) | designs(["AR(1), 0.2"], (100, 500))
SLOW = "AR(1), 0.6", "AR(1), 0.9", "random walk"
STUDIES = {
    "size": Study(first_lag, designs(PAPER, SIZES), 10_000),
    "power": Study(first_lag, POWER, 10_000),
    "joint": Study(joint, designs(("m = 0", "m = 1", "m = 2", "AR(1), 0.2"), (100, 500)), 10_000),
    "shift": Study(shift, designs(SLOW, (50, 200, 1000)), 10_000),
    "drift": Study(drift, designs(("m = 0", "m = 3", *FILTERS, "trend of 3 SD"), SIZES), 10_000),
}
