"""How often the intervals that invert a test miss a true effect that is not 0."""

from functools import partial
from math import ceil

import numpy as np

import reshuffle as rs
from simulations.records import ANY_MISS, MISS, Row, Study, record

# A centred, unit-variance error from a normal one.
ERRORS = {
    "normal": lambda z: z,
    "heavy tails": lambda z: z * abs(z) / np.sqrt(3),
    "skewed": lambda z: (np.exp(0.6 * z - 0.18) - 1) / np.sqrt(np.expm1(0.36)),
}
EFFECT, OPTIONS = 2.0, {"confidence_level": 0.95, "n_resamples": 399}


def one_sample(errors, rng, n, **options):
    return rs.one_sample_test(EFFECT + errors(n), rng=rng, **OPTIONS, **options)


def paired(errors, rng, n, **options):
    return rs.paired_test(EFFECT + errors(n), errors(n), rng=rng, **OPTIONS, **options)


def two_samples(errors, rng, sizes, spread=1, **options):
    x, y = map(errors, sizes)
    return rs.two_sample_test(EFFECT + spread * x, y, rng=rng, **OPTIONS, **options)


def regression(errors, rng, n, count=0, symmetric=False, **options):
    """Noise grows with x. With `count` clusters, x and half the noise are each cluster's."""
    clusters = np.arange(n) % (count or n)
    x, age = rng.normal(size=n)[clusters], rng.normal(size=n)
    noise = (errors(n) + errors(n)[clusters] * bool(count)) * np.sqrt(1 + x * x / 2)[:, None]
    y, clusters = (EFFECT * x + age)[:, None] + noise, clusters if count else None
    options["errors"] = "symmetric" if symmetric else "exchangeable"
    return rs.regression_test(y, x, age, clusters=clusters, rng=rng, **OPTIONS, **options)


def wild(errors, rng, count, **options):
    return regression(errors, rng, 10 * count, count, **options)


def clustered_groups(errors, rng):
    clusters = np.arange(100) // 5
    x = errors(100) + errors(20)[clusters]
    labels = clusters[:40], clusters[40:]
    return rs.two_sample_test(EFFECT + x[:40], x[40:], clusters=labels, rng=rng, **OPTIONS)


STRATA = np.arange(24) % 4, np.arange(36) % 4
POINTWISE = {
    "one_sample_test": {f"{n} rows": partial(one_sample, n=n) for n in (20, 100)},
    "paired_test": {
        "12 pairs": partial(paired, n=12),
        '12 pairs, "rank"': partial(paired, n=12, statistic="rank"),
    },
    "two_sample_test": {
        "10 + 10": partial(two_samples, sizes=(10, 10)),
        "15 + 60, SD 2:1": partial(two_samples, sizes=(15, 60), spread=2),
        '15 + 30, "rank"': partial(two_samples, sizes=(15, 30), statistic="rank"),
        '15 + 30, "median"': partial(two_samples, sizes=(15, 30), statistic="median"),
        "24 + 36 in 4 strata": partial(two_samples, sizes=(24, 36), strata=STRATA),
        "8 + 12 clusters": clustered_groups,
    },
    "regression_test": {
        "60 rows": partial(regression, n=60),
        "30 clusters": partial(wild, count=30),
        "wild bootstrap, 30 clusters": partial(wild, count=30, symmetric=True),
        "wild bootstrap, 8 clusters": partial(wild, count=8, symmetric=True),
    },
}
# Each with its number of features.
SIMULTANEOUS = {
    "5 features, 12 pairs": (partial(paired, n=12), 5),
    "100 features, 12 pairs": (partial(paired, n=12), 100),
    "100 features, one sample of 30": (partial(one_sample, n=30), 100),
    "100 features, 15 + 60, SD 2:1": (partial(two_samples, sizes=(15, 60), spread=2), 100),
    "100 outcomes, regression, 60 rows": (partial(regression, n=60), 100),
    "30 outcomes, wild bootstrap, 8 clusters": (partial(wild, count=8, symmetric=True), 30),
}


def misses(call, shape, features, seed, correlation=0.0, **options):
    rng = np.random.default_rng(seed)

    def errors(n):
        own, shared = rng.normal(size=(n, features)), rng.normal(size=(n, 1))
        return shape(np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared)

    low, high = call(errors, rng, **options).confidence_interval
    return (low > EFFECT) | (high < EFFECT)


def pointwise(row, call, simulations):
    """Each feature is a data set, and each 50 have a design of their own."""
    for name, shape in ERRORS.items():
        each = [misses(call, shape, 50, seed) for seed in range(ceil(simulations / 50))]
        yield record(row, np.ravel(each), name)


def simultaneous(design, simulations):
    call, features = design
    row = Row("those four tests", 'confidence_level=, adjust="max-t"', ANY_MISS)
    for name, shape in ERRORS.items():
        each = partial(misses, call, shape, features, correlation=0.3, adjust="max-t")
        yield record(row, [each(seed).any() for seed in range(simulations)], name)


STUDIES = {
    call: Study(partial(pointwise, Row(call, "confidence_level=", MISS)), designs, 4000)
    for call, designs in POINTWISE.items()
} | {"max-t": Study(simultaneous, SIMULTANEOUS, 500)}
