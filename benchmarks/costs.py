"""What a default, an interval or a keyword costs, beside our own call without it."""

from functools import partial

import numpy as np

import reshuffle as rs
from benchmarks.jobs import RESAMPLES, Job, Match, normal
from benchmarks.stopping import genes

WIDE = {"adjust": "max-t", "n_resamples": 1000}
SITES = (np.arange(100) % 5,) * 2


def _changed(make, ours, plain, size):
    call = make(size)
    return Match(partial(call, **ours), [partial(call, **plain)])


def cost(title, beside, target, size, make, ours, plain, **sizes):
    """`make` gives a call of some size, which is timed with each of two sets of keywords."""
    at = partial(_changed, make, ours, plain)
    return Job(title, beside, target, size, at, is_cost=True, **sizes)


def _defaults(n, *features):
    """Each call, and the textbook statistic or method that its default replaces."""
    y, x, covariates, rows = normal(n, *features), normal(n, seed=1), normal(n, 3), np.arange(n)
    pair, sites = np.split(y, [n // 3]), np.split(rows % 3, [n // 3])
    regression = partial(rs.regression_test, x=x, covariates=covariates)
    tests = {
        "`one_sample_test`": (partial(rs.one_sample_test, y), "t"),
        "`two_sample_test`, 1:2": (partial(rs.two_sample_test, *pair), "welch"),
        "`two_sample_test`, 3 strata": (partial(rs.two_sample_test, *pair, strata=sites), "welch"),
        "`k_sample_test`, 2:3:5": (
            partial(rs.k_sample_test, *np.split(y, [n // 5, n // 2])), "welch"
        ),
        "`regression_test`": (partial(regression, y), "robust"),
        "`regression_test`, clusters of 4": (partial(regression, y, clusters=rows // 4), "robust"),
        "`regression_test`, lognormal clusters, 1:9": (
            partial(regression, np.exp(y), x=rows % 10 == 0, clusters=rows // 4), "robust"
        ),
    }  # fmt: skip
    return {
        title: (partial(call, **WIDE) if features else call, {"statistic": name})
        for title, (call, name) in tests.items()
    } | {
        f"`bootstrap`, {name}": (
            partial(rs.bootstrap, (y,), name, n_resamples=1000 if features else RESAMPLES),
            {"method": "BCa"},
        )
        for name in ("mean", "median", "std")
    }


def _default(title, rows, size):
    return _defaults(*rows, size)[title][0]


DEFAULTS = [
    cost(f"{title}, {shape}", f'`"{name}"`', 2, 1000, partial(_default, title, rows), {}, plain)
    for rows, shape in (((), "n = 1,000"), ((100,), "100 × 1,000, 1,000 resamples"))
    for title, (_, plain) in _defaults(20).items()
    for name in plain.values()
]


def _two(n, *features, **options):
    x, y = normal(3 * n // 10, *features), normal(7 * n // 10, *features)
    return partial(rs.two_sample_test, x, y, **options)


def _paired(*shape):
    return partial(rs.paired_test, normal(*shape), normal(*shape, seed=1))


def _regression(n, columns=1, clusters=0):
    labels = np.arange(n) % clusters if clusters else None
    return partial(rs.regression_test, normal(n), normal(n, columns), normal(n, 3), clusters=labels)


INTERVALS = [
    cost(title, "the test alone", 4, size, make, {"confidence_level": 0.95}, {})
    for title, size, make in (
        ("`one_sample_test`, n = 1,000", 1000, lambda n: partial(rs.one_sample_test, normal(n))),
        ("`paired_test`, n = 1,000", 1000, _paired),
        ("`two_sample_test`, 300 + 700", 1000, _two),
        ("`two_sample_test`, rank, 300 + 700", 1000, partial(_two, statistic="rank")),
        ("`two_sample_test`, median, 300 + 700", 1000, partial(_two, statistic="median")),
        ("`regression_test`, n = 1,000", 1000, _regression),
        ("`regression_test`, n = 1,000 in 40 clusters", 1000, partial(_regression, clusters=40)),
        ("`paired_test`, 50 × 500", 500, partial(_paired, 50)),
        ("`two_sample_test`, (21 + 49) × 500", 500, partial(_two, 70)),
        ("`two_sample_test`, max-t, (21 + 49) × 500", 500, partial(_two, 70, adjust="max-t")),
    )
]


def _pooled(n, statistic, features):
    return partial(genes(n, n, features), statistic=statistic, n_resamples=999)


def _rounded(test, statistic, *shape, **options):
    return partial(test, *(normal(*shape, seed=x).round(1) for x in (0, 1)), statistic, **options)


_ranks = partial(_rounded, rs.two_sample_test, "rank")
OTHERS = [
    cost(
        "`regression_test`, robust, 20 tested columns, n = 1,000", "F", 15, 1000,
        partial(_regression, columns=20), {}, {"statistic": "t"},
    ),
    *(
        cost(
            f'pooled FDR, `"{statistic}"`, ({n} + {n}) × 20,000, 999 resamples', "no adjustment", 3,
            20_000, partial(_pooled, n, statistic), {"adjust": "pooled-fdr"},
            {"keep_distribution": False},
        )
        for n in (6, 30)
        for statistic in ("auto", "t", "moderated")
    ),
    *(
        cost(
            f"counted {title}, one decimal", "sampled", target, size, make,
            {"n_resamples": np.inf}, {}, scales=False,
        )
        for title, target, size, make in (
            ("ranks, 30 + 30", 2, 30, _ranks),
            ("ranks with an interval, 30 + 30", None, 30, partial(_ranks, confidence_level=0.95)),
            ("ranks, (30 + 30) × 2,000", None, 2000, partial(_ranks, 30)),
            ("ranks, 200 + 200", None, 200, _ranks),
            ("ranks, 100 + 100 in 5 strata", None, 100, partial(_ranks, strata=SITES)),
            ("signed ranks, 500 pairs", None, 500, partial(_rounded, rs.paired_test, "rank")),
            ("t, 200 + 200", None, 200, partial(_rounded, rs.two_sample_test, "t")),
        )
    ),
]  # fmt: skip
