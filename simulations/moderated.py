"""Error rates and power of the moderated t, beside Student's."""

from functools import partial

import numpy as np

import reshuffle as rs
from simulations.records import ANY_FALSE, FALSE, FDR, Row, Study, percent, record

FEATURES, REAL, RESAMPLES = 500, 25, 999


def normal(rng, n, correlation=0.0):
    """Blocks of 50 features are correlated. Variances are drawn from a prior of 4 df."""
    shared = np.tile(rng.normal(size=(n, FEATURES // 50)), 50)
    z = np.sqrt(1 - correlation) * rng.normal(size=(n, FEATURES)) + np.sqrt(correlation) * shared
    return z * np.sqrt(4 / rng.chisquare(4, FEATURES))


def unlike(rng, n):
    """In turn: normal, lognormal, t with 3 df, and events with a rate of 0.2."""
    shape = n, FEATURES // 4
    each = rng.normal(size=shape), rng.lognormal(size=shape), rng.standard_t(3, shape)
    return np.stack([*each, rng.random(shape) < 0.2], axis=-1).reshape(n, -1)


def unlike_units(rng, n):
    return normal(rng, n) * 1000.0 ** (np.arange(FEATURES) % 3)


def shifted(noise, rng, first):
    """The real features move by 3 in their own units, in the `first` rows."""
    y = noise(rng, len(first))
    units = 1000.0 ** (np.arange(REAL) % 3) if noise is unlike_units else 1
    y[:, :REAL] += 3 * np.outer(first, units * rng.choice([-1, 1], REAL))
    return y


def counts(rng, first):
    """log(1 + count), of rates that are mostly under 1. A real feature's is 10 in `first` rows."""
    rates = np.tile(0.5 * rng.lognormal(size=FEATURES), (len(first), 1))
    rates[first, :REAL] = 10
    return np.log1p(rng.poisson(rates))


def null_counts(rng, first):
    return counts(rng, np.zeros_like(first))


def two_samples(draw, n1, n2, rng, spread=1):
    y = draw(rng, np.arange(n1 + n2) < n1)
    y[:n1, REAL:] *= spread
    return partial(rs.two_sample_test, y[:n1], y[n1:])


def pairs(draw, n, rng):
    return partial(rs.paired_test, *np.split(draw(rng, np.arange(2 * n) < n), 2))


def regression(draw, n, rng):
    first = np.arange(n) < n // 2
    age = rng.normal(size=n) + first / 2
    return partial(rs.regression_test, draw(rng, first) + age[:, None], first, age)


NORMAL, UNLIKE, UNITS = (partial(shifted, x) for x in (normal, unlike, unlike_units))
CORRELATED = partial(shifted, partial(normal, correlation=0.7))
CASES = {
    "6 + 6, normal": partial(two_samples, NORMAL, 6, 6),
    "6 + 6, correlated": partial(two_samples, CORRELATED, 6, 6),
    "6 + 6, unlike distributions": partial(two_samples, UNLIKE, 6, 6),
    "6 + 6, unlike units": partial(two_samples, UNITS, 6, 6),
    "6 + 6, sparse counts": partial(two_samples, counts, 6, 6),
    "4 + 12, unlike distributions": partial(two_samples, UNLIKE, 4, 12),
    "8 pairs, correlated": partial(pairs, CORRELATED, 8),
    "8 pairs, unlike distributions": partial(pairs, UNLIKE, 8),
    "12 rows and a covariate, correlated": partial(regression, CORRELATED, 12),
    "12 rows and a covariate, unlike distributions": partial(regression, UNLIKE, 12),
    "12 rows and a covariate, sparse counts": partial(regression, counts, 12),
    "12 rows and a covariate, sparse counts, no effects": partial(regression, null_counts, 12),
    "6 + 6, normal, SD 2:1": partial(two_samples, NORMAL, 6, 6, spread=2),
    "4 + 12, normal, SD 2:1": partial(two_samples, NORMAL, 4, 12, spread=2),
    "4 + 12, normal, SD 1:2": partial(two_samples, NORMAL, 4, 12, spread=0.5),
}


def outcomes(call, statistic, seed):
    """False positives alone; any under max-t; their share under FDR; and both methods' power."""
    results = [
        call(statistic=statistic, adjust=x, n_resamples=RESAMPLES, rng=seed)
        for x in ("max-t", "pooled-fdr")
    ]
    by_maxima, by_fdr = (x.adjusted_pvalue <= 0.05 for x in results)
    alone, share = results[0].pvalue[REAL:] <= 0.05, by_fdr[REAL:].sum() / max(by_fdr.sum(), 1)
    return (
        alone.mean(),
        by_maxima[REAL:].any(),
        share,
        by_maxima[:REAL].mean(),
        by_fdr[:REAL].mean(),
    )


def rates(make, simulations):
    for statistic in ("moderated", "t"):
        each = [outcomes(make(np.random.default_rng(x)), statistic, x) for x in range(simulations)]
        alone, any_false, share, by_maxima, by_fdr = np.transpose(each)
        row = partial(Row, "tests of 500 features", baseline=statistic == "t")
        name = f'"{statistic}"'
        yield record(row(name, FALSE), alone)
        yield record(row(f'{name}, adjust="max-t"', ANY_FALSE), any_false, power=percent(by_maxima))
        yield record(row(f'{name}, adjust="pooled-fdr"', FDR), share, power=percent(by_fdr))


STUDIES = {"moderated": Study(rates, CASES, 1000)}
