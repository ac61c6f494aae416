"""Error rates and power of the tests of whole rows."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

import reshuffle as rs
from simulations.records import Row, Study, percent, record, rejected

RESAMPLES, COLUMNS = 199, 20
PERMANOVA, CLASSICAL = Row("permanova_test"), Row("permanova_test", '"f"', baseline=True)


def stretched(rng, spread):
    """The extra variance lies along three of the columns."""
    return rng.normal(size=(len(spread), COLUMNS)) * spread ** (np.arange(COLUMNS) < 3)


def counts(rng, spread):
    """Negative binomial, with means from 20 down to 2.5. Spread adds overdispersion."""
    shape, means = 4 / spread**2, 20 / np.arange(1, COLUMNS + 1) ** 0.7
    return rng.negative_binomial(shape, shape / (shape + means))


# From a column of each row's spread to rows that all have the same mean.
POPULATIONS = {
    "normal": lambda rng, spread: rng.normal(size=(len(spread), COLUMNS)) * spread,
    "2 skewed columns": lambda rng, x: (rng.exponential(size=(len(x), 2)) - 1) * x,
    "counts": counts,
    "spread in 3 columns": stretched,
}
# The groups' sizes and spreads, and what else the design has.
DESIGNS = {
    "10 + 30": ([10, 30], [1, 1], ""),
    "10 + 30, SD 3:1": ([10, 30], [3, 1], ""),
    "10 + 30, SD 1:3": ([10, 30], [1, 3], ""),
    "5 + 20, SD 3:1": ([5, 20], [3, 1], ""),
    "40 + 120, SD 3:1": ([40, 120], [3, 1], ""),
    "10 + 20 + 40, SD 3:2:1": ([10, 20, 40], [3, 2, 1], ""),
    "4 groups of 10, one SD 3:1": ([10] * 4, [3, 1, 1, 1], ""),
    "10 + 30, SD 3:1, a covariate": ([10, 30], [3, 1], "covariates"),
    "10 + 30, SD 3:1, 5 strata": ([10, 30], [3, 1], "strata"),
    "4 groups of 10, one SD 3:1, 5 strata": ([10] * 4, [3, 1, 1, 1], "strata"),
    "40 rows, SD from 1 to 3 along a numeric x": ([1] * 40, np.linspace(1, 3, 40), "numeric"),
    "40 rows, SD 1 + an exponential x": ([1] * 40, 1 - np.log(np.arange(0.5, 40) / 40), "numeric"),
    "8 clusters of 2 + 16 of 6": ([8, 16], [1, 1], "clusters"),
}


def permanova(design, population, rng, effect=0.0):
    sizes, spreads, extra = design
    groups, options, shared = np.repeat(np.arange(len(sizes)), sizes), {}, 0
    if extra == "clusters":
        options[extra] = own = np.repeat(np.arange(len(groups)), np.where(groups, 6, 2))
        groups, shared = groups[own], population(rng, np.ones((len(groups), 1)))[own] / 2
    elif extra in ("covariates", "strata"):
        options[extra] = np.arange(len(groups)) % 5 + groups * (extra == "covariates")
        shared = options[extra][:, None]
    rows = (
        population(rng, np.take(spreads, groups)[:, None])
        + shared
        + effect * (groups == 0)[:, None]
    )
    options |= {"metric": "euclidean", "n_resamples": RESAMPLES, "rng": rng, "workers": 1}
    labels = spreads if extra == "numeric" else groups.astype(str)
    return [rs.permanova_test(rows, labels, statistic=x, **options).pvalue for x in ("auto", "f")]


def pvalues(trial, simulations):
    """A row for each test."""
    return np.transpose([trial(np.random.default_rng(seed)) for seed in range(simulations)])


def of_permanova(design, simulations):
    """For power, where spreads are equal, the first group's normal means move by 0.3 SD."""
    for name, population in POPULATIONS.items():
        trial, powers = partial(permanova, design, population), ("", "")
        if name == "normal" and len({*design[1]}) == 1:
            powers = map(percent, pvalues(partial(trial, effect=0.3), simulations) <= 0.05)
        each = zip((PERMANOVA, CLASSICAL), pvalues(trial, simulations), powers, strict=True)
        yield from (record(row, p <= 0.05, name, power=power) for row, p, power in each)


def normal(rng, n=40, columns=3):
    return rng.normal(size=(n, columns))


def clustered(rng, count, size):
    return normal(rng, count).repeat(size, axis=0) + normal(rng, count * size)


SITES = np.arange(40) // 10
# Each gives two samples, and any keywords. The first ones differ in nothing.
ALIKE = {
    "10 + 70 lognormal rows": lambda r: (np.exp(normal(r, 10)), np.exp(normal(r, 70)), {}),
    "20 + 60 rare binary rows": lambda r: (normal(r, 20) > 1.5, normal(r, 60) > 1.5, {}),
    "unbalanced strata": lambda r: (
        normal(r) + (SITES > 0)[:, None], normal(r) + (SITES > 2)[:, None],
        {"strata": (SITES > 0, SITES > 2)},
    ),
    "8 clusters of 2 + 16 of 6": lambda r: (
        clustered(r, 8, 2), clustered(r, 16, 6),
        {"clusters": (np.arange(16) // 2, 8 + np.arange(96) // 6)},
    ),
}  # fmt: skip
SAME_MEANS = {
    "SD 1:1.6": lambda r: (normal(r), 1.6 * normal(r), {}),
    "correlations of 0 and 1": lambda r: (normal(r), normal(r, 40, 1).repeat(3, axis=1), {}),
}
SHIFTED = {"means 0.4 SD apart": lambda r: (normal(r), normal(r) + 0.4, {})}
INDEPENDENT = {
    "lognormal rows": lambda r: (np.exp(normal(r)), np.exp(normal(r)), {}),
    "rare binary rows": lambda r: (normal(r) > 1.5, normal(r) > 1.5, {}),
    "4 strata": lambda r: (
        normal(r) + SITES[:, None], normal(r) + SITES[:, None], {"strata": SITES}
    ),
}  # fmt: skip
DEPENDENT = {
    "linear": lambda r: (x := normal(r), 0.4 * x + normal(r), {}),
    "quadratic": lambda r: (x := normal(r), x**2 + normal(r), {}),
    "x sets y's spread": lambda r: (x := normal(r), x * normal(r), {}),
}
TWO_SAMPLE_TESTS = {
    Row("multivariate_test"): rs.multivariate_test,
    Row("multivariate_test", '"mmd"'): partial(rs.multivariate_test, statistic="mmd"),
    PERMANOVA: lambda *xy, **o: rs.permanova_test(
        np.vstack(xy), np.repeat([0, 1], [*map(len, xy)]), metric="euclidean",
        **{name: np.concatenate(x) if isinstance(x, tuple) else x for name, x in o.items()},
    ),
}  # fmt: skip
PAIRED_TESTS = {
    Row("independence_test"): rs.independence_test,
    Row("independence_test", '"hsic"'): partial(rs.independence_test, statistic="hsic"),
    Row("mantel_test"): lambda *xy, **o: rs.mantel_test(*map(pdist, xy), **o),
}


def rejections(tests, nulls, draw, simulations):
    """`nulls` are the tests whose null hypothesis is true."""

    def trial(rng):
        *samples, options = draw(rng)
        options |= {"n_resamples": RESAMPLES, "rng": rng, "workers": 1}
        return [test(*samples, **options).pvalue for test in tests.values()]

    for row, p in zip(tests, pvalues(trial, simulations), strict=True):
        yield rejected(row, p, row in nulls)


STUDIES = {"permanova": Study(of_permanova, DESIGNS, 1000)} | {
    name: Study(partial(rejections, tests, nulls), designs, 1000)
    for name, tests, nulls, designs in [
        ("alike", TWO_SAMPLE_TESTS, TWO_SAMPLE_TESTS, ALIKE),
        ("same means", TWO_SAMPLE_TESTS, [PERMANOVA], SAME_MEANS),
        ("shifted", TWO_SAMPLE_TESTS, [], SHIFTED),
        ("independent", PAIRED_TESTS, PAIRED_TESTS, INDEPENDENT),
        ("dependent", PAIRED_TESTS, [], DEPENDENT),
    ]
}
