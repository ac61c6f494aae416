"""The level of stopped p-values, and false discovery rates."""

from functools import partial
from math import ceil

import numpy as np

import reshuffle as rs
from simulations.records import FDR, Row, Study, percent, record

# Each data set is a feature. Features share resamples, so each chunk gets a new seed.
CHUNK, LEVELS = 500, (0.05, 0.01, 0.001)
FEATURES, REAL, BLOCK = 20_000, 200, 100


def normal(rng, n, width=FEATURES):
    return rng.normal(size=(n, width))


def skewed(rng, n, width=FEATURES):
    return np.exp(normal(rng, n, width) - 0.5) - 1


def blocks(rng, n):
    """Correlated by 0.64 within blocks. Real features are spread among them."""
    return 0.6 * normal(rng, n) + 0.8 * np.tile(normal(rng, n, FEATURES // BLOCK), BLOCK)


def one_factor(rng, n):
    """Every two features are correlated by 0.3."""
    return 0.7**0.5 * normal(rng, n) + 0.3**0.5 * normal(rng, n, 1)


def unlike(rng, n):
    """In turn: normal, lognormal, t with 3 df, and Poisson counts with a mean of 1."""
    shape = n, FEATURES // 4
    each = normal(rng, *shape), skewed(rng, *shape), rng.standard_t(3, shape), rng.poisson(1, shape)
    return np.stack(each, axis=-1).reshape(n, -1)


def sparse(rng, n):
    return rng.poisson(0.3 * rng.lognormal(size=FEATURES), (n, FEATURES)) * 1.0


def gaps(rng, n):
    return np.where(rng.random((n, FEATURES)) < 0.03, np.nan, normal(rng, n))


def two_samples(y, first, **options):
    return rs.two_sample_test(y[first], y[~first], nan_policy="omit", **options)


def other_units(y, first, **options):
    units = 1.3 ** (np.arange(FEATURES) % 4)
    return two_samples(y * units, first, statistic="mean", **options)


def in_strata(y, first, **options):
    site = np.arange(len(y)) % 2
    return two_samples(y, first, strata=(site[first], site[~first]), **options)


def three_samples(y, first, **options):
    return rs.k_sample_test(y[first], *np.array_split(y[~first], 2), **options)


def pairs(y, first, **options):
    return rs.paired_test(y[first], y[~first], **options)


def regression(y, first, **options):
    age = np.cos(np.arange(len(y))) + first / 2
    return rs.regression_test(y + age[:, None], first, age, **options)


def anova(y, first, **options):
    data = {"treated": first, "batch": np.arange(len(y)) % 2 > 0}
    return rs.anova_test(y, "treated + batch", data, **options)


def clusters(y, first, **options):
    """Each row becomes a cluster of three."""
    rows, labels = y.repeat(3, axis=0), np.arange(len(y)).repeat(3)
    rows = rows + np.random.default_rng([1, options["rng"]]).normal(0, 0.5, rows.shape)
    first = first.repeat(3)
    return two_samples(rows, first, clusters=(labels[first], labels[~first]), **options)


# The test, the noise, the groups' sizes, the real features' effect, and the first group's SD.
FAMILIES = {
    "6 + 6": (two_samples, normal, 6, 6, 4, 1),
    "6 + 6, correlated in blocks": (two_samples, blocks, 6, 6, 4, 1),
    "6 + 6, all correlated": (two_samples, one_factor, 6, 6, 4, 1),
    "6 + 6, unlike distributions": (two_samples, unlike, 6, 6, 4, 1),
    "6 + 6, sparse counts": (two_samples, sparse, 6, 6, 4, 1),
    "6 + 6, 3% missing": (two_samples, gaps, 6, 6, 4, 1),
    '6 + 6, "mean", unlike units': (other_units, normal, 6, 6, 4, 1),
    "6 + 6, SD 2:1": (two_samples, normal, 6, 6, 6, 2),
    "6 + 6, SD 3:1": (two_samples, normal, 6, 6, 9, 3),
    "6 + 6, lognormal, SD 2:1": (two_samples, skewed, 6, 6, 6, 2),
    "4 + 8": (two_samples, normal, 4, 8, 5, 1),
    "4 + 8, lognormal": (two_samples, skewed, 4, 8, 5, 1),
    "4 + 8, SD 2:1": (two_samples, normal, 4, 8, 10, 2),
    "4 + 8, SD 3:1": (two_samples, normal, 4, 8, 15, 3),
    "6 + 6 in 2 strata, SD 3:1": (in_strata, normal, 6, 6, 9, 3),
    "6 + 6 clusters, SD 2:1": (clusters, normal, 6, 6, 6, 2),
    "6 + 6 + 6, SD 2:1": (three_samples, normal, 6, 12, 6, 2),
    "8 pairs, unlike distributions": (pairs, unlike, 8, 8, 4, 1),
    "regression, 6 + 6, SD 2:1": (regression, normal, 6, 6, 8, 2),
    "ANOVA, 6 + 6, SD 2:1": (anova, normal, 6, 6, 8, 2),
    "20 + 20": (two_samples, normal, 20, 20, 1.6, 1),
    "20 + 20, correlated in blocks": (two_samples, blocks, 20, 20, 1.6, 1),
    "20 + 20, all correlated": (two_samples, one_factor, 20, 20, 1.6, 1),
    "20 + 20, unlike distributions": (two_samples, unlike, 20, 20, 1.6, 1),
    "20 + 20, SD 2:1": (two_samples, normal, 20, 20, 2.5, 2),
}
METHODS = {
    'adjust="pooled-fdr"': {"adjust": "pooled-fdr", "n_resamples": 999, "keep_distribution": False},
    'adjust="fdr", stop_after=20': {"adjust": "fdr", "n_resamples": 49_999, "stop_after": 20},
}


def outcome(family, options, seed):
    """The share of findings that are false, and the share of real effects that are found."""
    test, noise, n1, n2, effect, spread = family
    y, first = noise(np.random.default_rng(seed), n1 + n2), np.arange(n1 + n2) < n1
    y[first] *= spread
    y[first, :REAL] += effect * np.resize([1, -1, 1], REAL)
    found = test(y, first, rng=seed, **options).adjusted_pvalue.ravel()[:FEATURES] <= 0.05
    return found[REAL:].sum() / max(found.sum(), 1), found[:REAL].mean()


def discoveries(family, simulations):
    for method, options in METHODS.items():
        # With fewer rows, no feature's own p-value can be small enough.
        if "stop_after" not in options or family[2] >= 20:
            false, found = np.transpose([outcome(family, options, x) for x in range(simulations)])
            yield record(Row("tests of 20,000 features", method, FDR), false, power=percent(found))


def difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


# Each takes skewed data with no effect, and flags for a third of its rows.
NULLS = {
    "10 + 20": (two_samples, 30),
    "10 + 20, one-sided": (partial(two_samples, alternative="greater"), 30),
    "10 + 20, a callable": (partial(two_samples, statistic=difference), 30),
    "10 + 20, tied ranks": (
        lambda y, x, **o: two_samples(y.round(), x, statistic="rank", **o),
        30,
    ),
    "5 + 10, with only 3,003 arrangements": (two_samples, 15),
    "three samples, 10 + 10 + 10": (three_samples, 30),
    "15 pairs": (lambda y, _, **o: rs.paired_test(y[:15], y[15:], **o), 30),
    "correlation, 30 rows": (lambda y, x, **o: rs.correlation_test(y, x.cumsum(), **o), 30),
    "autocorrelation, 60 points": (lambda y, _, **o: rs.autocorrelation_test(y, **o), 60),
}


def sizes(design, simulations):
    test, n = design
    first, row = np.arange(n) < n // 3, Row("any test", "stop_after=")
    for hits in (5, 50):
        data = (
            skewed(np.random.default_rng(x), n, CHUNK) for x in range(ceil(simulations / CHUNK))
        )
        p = np.ravel([test(y, first, stop_after=hits, rng=x).pvalue for x, y in enumerate(data)])
        for level in LEVELS:
            yield record(row, p <= level, "skewed", target=f"stop_after={hits}", level=100 * level)


STUDIES = {"sizes": Study(sizes, NULLS, 20_000), "discoveries": Study(discoveries, FAMILIES, 40)}
