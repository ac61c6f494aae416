"""False positives and coverage of the defaults, the named methods and SciPy, on the same data."""

from functools import partial
from math import ceil

import numpy as np
from scipy import stats

import reshuffle as rs
from simulations.records import ANY_FALSE, FALSE, MISS, Row, Study, record

# Each data set is a feature. Features share resamples, so each chunk gets a new seed.
CHUNK, RESAMPLES = 250, 999
LOGNORMAL_SD = np.sqrt((np.e - 1) * np.e)
# How to draw each population, which has mean 0; and its median and standard deviation.
POPULATIONS = {
    "normal": (lambda rng, size: rng.normal(size=size), 0, 1),
    "heavy tails": (lambda rng, size: rng.standard_t(3, size), 0, np.sqrt(3)),
    "skewed": (
        lambda rng, size: rng.lognormal(size=size) - np.exp(0.5),
        1 - np.exp(0.5),
        LOGNORMAL_SD,
    ),
    "ties": (lambda rng, size: rng.binomial(4, 0.5, size) - 2.0, 0, 1),
    "clusters of 5": (
        lambda rng, size: (
            rng.normal(size=size) + rng.normal(size=(size[0] // 5, size[1])).repeat(5, 0)
        ),
        0,
        np.sqrt(2),
    ),
}
REGRESSIONS = {
    "the default": {},
    '"robust"': {"statistic": "robust"},
    '"t"': {"statistic": "t"},
    'errors="symmetric"': {"errors": "symmetric"},
}


def baseline(call, method, counted=FALSE):
    return Row(call, method, counted, baseline=True)


def named(call, name, counted=FALSE):
    return baseline(call, "the default" if name == "auto" else f'"{name}"', counted)


def scipy(method):
    return baseline("scipy.stats.permutation_test", method)


def draw(population, rng, n):
    return POPULATIONS[population][0](rng, (n, CHUNK))


def clusters(population, n):
    return np.arange(n) // 5 if population == "clusters of 5" else None


def scipy_test(data, statistic, kind, n_resamples, rng):
    return stats.permutation_test(
        data, statistic, permutation_type=kind, n_resamples=n_resamples, batch=20, rng=rng
    )


def one_sample(rng, population, n):
    x, labels = draw(population, rng, n), clusters(population, n)
    # A skewed population's median and signed ranks are not centred where its mean is.
    names = ["auto", "t", "mean"] + ["median", "rank"] * (population != "skewed")
    calls = {
        named("one_sample_test", name): partial(
            rs.one_sample_test, x, statistic=name, clusters=labels
        )
        for name in names
    }
    return calls | {scipy("one mean"): partial(scipy_test, (x,), np.mean, "samples")}


def groups(rng, population, n, unequal):
    """A fifth of the rows in the first group, with twice the spread if `unequal`."""
    values, first = draw(population, rng, n), np.arange(n) < n // 5
    return values * (1 + unequal * first[:, None]), first, clusters(population, n)


def two_samples(rng, population, n, unequal=False):
    values, first, labels = groups(rng, population, n, unequal)
    x = values[first]
    y = values[~first]
    each = None if labels is None else (labels[first], labels[~first])
    same_medians = not (unequal and population == "skewed")
    names = (
        ["auto", "welch", "t", "mean"]
        + ["median", "rank"] * same_medians
        + ["ks"] * (not unequal and labels is None)
    )
    calls = {
        named("two_sample_test", name): partial(rs.two_sample_test, x, y, name, clusters=each)
        for name in names
    }
    if same_medians:
        calls[baseline("compare", "median")] = partial(
            rs.compare, (values,), "median", groups=first, clusters=labels
        )
    return calls | {
        scipy("two means"): partial(
            scipy_test, (x, y), lambda x, y, axis: x.mean(axis) - y.mean(axis), "independent"
        )
    }


def models(rng, population, n, unequal=False):
    values, first, labels = groups(rng, population, n, unequal)
    cuts, age = [n // 5, 3 * n // 5], rng.normal(size=n)
    samples, each = np.split(values, cuts), None if labels is None else np.split(labels, cuts)
    k_sample = partial(rs.k_sample_test, *samples, clusters=each)
    regression = partial(rs.regression_test, values + age[:, None], first, age, clusters=labels)
    calls = {
        named("k_sample_test", name): partial(k_sample, statistic=name)
        for name in ["auto", "welch", "f"] + ["rank"] * (not (unequal and population == "skewed"))
    }
    return calls | {
        baseline("regression_test", name): partial(regression, **options)
        for name, options in REGRESSIONS.items()
    }


def pearson(x, y, axis):
    return ((x - x.mean(axis, keepdims=True)) * y).sum(axis)


def correlations(rng, population, n, dependent=False):
    x, y, labels = draw(population, rng, n), draw(population, rng, n), clusters(population, n)
    y = y * x if dependent else y
    test = partial(rs.correlation_test, x, y, clusters=labels)
    calls = {named("correlation_test", "auto"): test} | {
        named("correlation_test", name): partial(test, name) for name in ("pearson", "spearman")
    }
    return calls | {scipy("Pearson's r"): partial(scipy_test, (x, y), pearson, "pairings")}


def intervals(statistic, rng, population, n):
    x, labels = draw(population, rng, n), clusters(population, n)
    data = (x,)
    theirs = {"mean": np.mean, "median": np.median, "std": partial(np.std, ddof=1)}[statistic]
    truth = dict(zip(("mean", "median", "std"), (0, *POPULATIONS[population][1:]), strict=True))[
        statistic
    ]

    def missed(call, **options):
        """A NaN limit counts as a miss."""
        low, high = call(**options).confidence_interval
        return ~((low <= truth) & (truth <= high))

    methods = ("auto", "BCa", "percentile", "basic", "normal", "studentized")
    calls = {
        named("bootstrap", method, MISS): partial(
            missed, partial(rs.bootstrap, data, statistic, method=method, clusters=labels)
        )
        for method in methods
    }
    return calls | {
        baseline("scipy.stats.bootstrap", "BCa", MISS): partial(
            missed, partial(stats.bootstrap, data, theirs, batch=100)
        )
    }


def rates(make, design, simulations):
    """`make` gives a call for each row. It has a p-value, or says which intervals missed."""
    n, populations, *more = design
    for population in populations:
        errors, title = {}, ", ".join([population, *more])
        for seed in range(ceil(simulations / CHUNK)):
            rng = np.random.default_rng([seed, n, *title.encode()])
            for row, call in make(rng, population, n, *map(bool, more)).items():
                result = call(n_resamples=RESAMPLES, rng=seed)
                errors.setdefault(row, []).extend(
                    result if row.counted == MISS else result.pvalue <= 0.05
                )
        yield from (record(row, own, population) for row, own in errors.items())


def of_intervals(statistic, design, simulations):
    for own in rates(partial(intervals, statistic), design, simulations):
        yield own | {"target": statistic}


def family_wise(spread, simulations):
    """Of 100 features, with one covariate."""
    first = np.arange(120) < 24
    for population in ("normal", "skewed"):
        errors = []
        for seed in range(simulations):
            rng = np.random.default_rng(seed)
            y = draw(population, rng, 120)[:, :100] * np.where(first, spread, 1)[:, None]
            test = partial(
                rs.regression_test, y, first, rng.normal(size=120), adjust="max-t",
                n_resamples=RESAMPLES, rng=seed,
            )  # fmt: skip
            errors.append([test(**x).adjusted_pvalue.min() <= 0.05 for x in REGRESSIONS.values()])
        for name, own in zip(REGRESSIONS, np.transpose(errors), strict=True):
            row = baseline("regression_test", f'{name}, adjust="max-t"', ANY_FALSE)
            yield record(row, own, population)


def sized(small):
    """Each design's number of rows, and its populations."""
    *independent, clustered = POPULATIONS
    return {f"{n} rows": (n, independent) for n in (small, 200)} | {
        f"{n} rows": (n, [clustered]) for n in (50, 250)
    }


UNEQUAL = {f"{n} rows, SD 2:1": (n, ["normal", "skewed"], "SD 2:1") for n in (25, 200)}
DEPENDENT = {f"{n} rows, y = x · noise": (n, ["normal"], "dependent") for n in (15, 200)}
STUDIES = {
    "one sample": Study(partial(rates, one_sample), sized(15), 2000),
    "two samples": Study(partial(rates, two_samples), sized(25) | UNEQUAL, 2000),
    "models": Study(partial(rates, models), sized(25) | UNEQUAL, 2000),
    "max-t": Study(family_wise, {"24 + 96": 1, "24 + 96, SD 2:1": 2}, 500),
    "correlations": Study(partial(rates, correlations), sized(15) | DEPENDENT, 2000),
} | {x: Study(partial(of_intervals, x), sized(15), 2000) for x in ("mean", "median", "std")}
