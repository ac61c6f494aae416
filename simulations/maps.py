"""Measures the family-wise error of each method for maps."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

import reshuffle as rs
from simulations.records import ANY_FALSE, Row, Study, record
from simulations.sweep import CLUSTER, ONE, TWO, pick

SHAPE, RESAMPLES = (16, 12), 99
METHODS = "cluster-mass", "cluster-size", "tfce"


def field(rng, n, width):
    """Standard normal maps, smoothed by a Gaussian with this standard deviation."""
    smooth = partial(ndimage.gaussian_filter, sigma=width, mode="wrap", axes=(1, 2))
    impulse = np.eye(1, np.prod(SHAPE)).reshape(1, *SHAPE)
    return smooth(rng.normal(size=(n, *SHAPE))) / np.linalg.norm(smooth(impulse))


def draw(design, population, rng):
    """A cluster's own effect, in each group, is smoother than its rows' noise.

    A "mixed" map is half normal and half rare events.
    """
    z = field(rng, design.n, 1.5)
    if design.clusters is not None:
        cells = np.unique(design.clusters * 9 + design.group, return_inverse=True)[1]
        z = np.sqrt(1 - CLUSTER) * z + np.sqrt(CLUSTER) * field(rng, cells.max() + 1, 4)[cells]
    z = z.reshape(design.n, -1)
    if population != "mixed":
        return design.values(population, z).reshape(-1, *SHAPE)
    halves = np.split(z, 2, axis=1)
    mixed = map(design.values, ("normal", "rare events"), halves)
    return np.hstack([*mixed]).reshape(-1, *SHAPE)


def means(population):
    rare = np.arange(SHAPE[0]) >= SHAPE[0] * {"rare events": 0, "mixed": 0.5}.get(population, 1)
    return np.where(rare, 0.05, 1)[:, None] + np.zeros(SHAPE)


def one_sample(design, population, rng):
    x = draw(design, population, rng)
    return partial(rs.one_sample_test, x, means(population), **design.labels)


def paired_with_gaps(design, population, rng):
    """A third of the subjects each lack one column of the map."""
    x, y = (draw(design, population, rng) for _ in range(2))
    x[np.arange(design.n // 3), :, rng.integers(SHAPE[1], size=design.n // 3)] = np.nan
    return partial(rs.paired_test, x, y, nan_policy="omit")


def samples(test, design, population, rng):
    labels = {name: design.split(x) for name, x in design.labels.items()}
    return partial(test, *design.split(draw(design, population, rng)), **labels)


def regression(design, population, rng):
    age = rng.normal(size=design.n) + design.first / 2
    y = draw(design, population, rng) + age[:, None, None] * (population in ("normal", "skewed"))
    return partial(rs.regression_test, y, design.first, age, **design.labels)


two, three = (partial(samples, test) for test in (rs.two_sample_test, rs.k_sample_test))
SHARED = "20 shared clusters of 1 + 5"
CASES = {
    "one sample, 15 rows": (one_sample, ONE["15 rows"]),
    "one sample, 100 rows": (one_sample, ONE["100 rows"]),
    "15 pairs, with gaps": (paired_with_gaps, ONE["15 rows"]),
    "two samples, 20 + 80": (two, TWO["20 + 80"]),
    "two samples, 20 + 80, SD 2:1": (two, TWO["20 + 80, SD 2:1"]),
    "two samples, 4 strata of 8 + 16": (two, TWO["4 strata of 8 + 16"]),
    "two samples, 10 + 20 clusters": (two, TWO["10 + 20 clusters"]),
    "three samples, 10 + 20 + 30": (
        three,
        replace(ONE["15 rows"], group=np.repeat([0, 1, 2], [10, 20, 30])),
    ),
    "regression, 20 + 80": (regression, TWO["20 + 80"]),
    f"regression, {SHARED}": (regression, TWO[SHARED]),
}


def family_wise(design, simulations, note="", **options):
    make, design = design
    # Events with one rate have one variance.
    for population in ["normal", "skewed"] + ["mixed"] * (design.spread == 1):
        errors = {method: [] for method in METHODS}
        for seed in range(simulations):
            call = make(design, population, np.random.default_rng([seed, design.n]))
            for method, own in errors.items():
                result = call(adjust=method, n_resamples=RESAMPLES, rng=seed, **options)
                own.append((result.adjusted_pvalue <= 0.05).any())
        for method, own in errors.items():
            row = Row("tests of maps", f'{note}adjust="{method}"', ANY_FALSE, bool(options))
            yield record(row, own, population)


STUDIES = {
    "default": Study(family_wise, CASES, 1000),
    "Student's t": Study(
        partial(family_wise, note='"t", ', statistic="t"), pick(CASES, "one sample, 100 rows"), 1000
    ),
}
