"""How often the default intervals of effect sizes and model metrics miss."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri

import reshuffle as rs
from simulations.records import MISS, Row, Study, tailed
from simulations.sweep import INTERVAL_RESAMPLES, misses

# Data sets that share their labels and resamples, and the rows that stand for the population.
CHUNK, POPULATION = 10, 1_000_000


@dataclass(frozen=True)
class Design:
    n: int
    # The share of positive labels, or of events in the baseline.
    rate: float
    # How far positives score above negatives, or the other group lies above the baseline.
    shift: float
    cluster: int = 0
    # Clusters hold both groups, if they are `shared`.
    shared: bool = False
    strata: bool = False
    series: bool = False
    skewed: bool = False
    # The share of the rows in the other group.
    treated: float = 0.5

    def latent(self, rng, width):
        z = rng.normal(size=(self.n, width))
        if self.cluster:
            return np.sqrt(0.7) * z + np.sqrt(0.3) * z_of_clusters(self, rng, width)
        return lfilter([np.sqrt(0.75)], [1, -0.5], z, axis=0) if self.series else z

    @property
    def stratum(self):
        return np.arange(self.n) // max(self.cluster, 1) % 4 * self.strata

    @property
    def labels(self):
        labels = {"clusters": np.arange(self.n) // self.cluster} if self.cluster else {}
        labels |= {"strata": self.stratum} if self.strata else {}
        return labels | ({"blocks": "stationary", "block_length": 8} if self.series else {})


def z_of_clusters(design, rng, width):
    return rng.normal(size=(design.n // design.cluster, width)).repeat(design.cluster, axis=0)


def models(count, name, design, rng, width, /, **options):
    """The old model is a fifth weaker, and its errors have a correlation of 0.9 with the new's."""
    labels = design.latent(rng, 1)[:, 0] + 0.2 * design.stratum > -ndtri(design.rate)
    z, other = design.latent(rng, width), design.latent(rng, width)
    signal = design.shift * labels[:, None]
    columns = [signal + z, 0.8 * signal + 0.9 * z + np.sqrt(0.19) * other][:count]
    if name != "average_precision":
        columns = [x > design.shift / 2 + 0.5 for x in columns]
        defined = np.all([x.any(axis=0) | (name != "precision") for x in columns], axis=0)
        columns = [x[:, defined] for x in columns]
    return rs.bootstrap((labels, *columns), name, **design.labels, **options)


def groups(name, design, rng, width, /, **options):
    rows = np.arange(design.n)
    treated = (rows % design.cluster / design.cluster if design.shared else rows / design.n) < (
        design.treated
    )
    y = design.latent(rng, width) + (design.shift * treated + 0.2 * design.stratum)[:, None]
    if name.endswith("ratio"):
        y = y > -ndtri(design.rate)
        y = y[:, y.any(axis=0) & ~y.all(axis=0)]
    elif design.skewed:
        y = np.exp(y)
    return rs.compare((y,), name, groups=treated, **design.labels, **options)


def missed(trial, name, design, simulations):
    rng, rows = np.random.default_rng(0), []
    whole = replace(design, n=POPULATION, cluster=0, shared=False, series=False)
    true = trial(name, whole, rng, 1, n_resamples=2, method="percentile", rng=0).estimate
    for seed in range(ceil(simulations / CHUNK)):
        try:
            result = trial(name, design, rng, CHUNK, n_resamples=INTERVAL_RESAMPLES, rng=seed)
        except ValueError:  # The statistic is undefined, as recall is without a positive label.
            continue
        rows.append(misses(result, true))
    return np.hstack(rows)


CASES = {
    "30 cases": Design(30, 0.4, 1.5),
    "500 cases": Design(500, 0.3, 1.5),
    "500 cases, 2% positive": Design(500, 0.02, 2.5),
    "60 cases, nearly perfect": Design(60, 0.3, 4.5),
    "200 cases in 4 strata": Design(200, 0.1, 2, strata=True),
    "20 clusters of 10": Design(200, 0.3, 1.5, 10),
    "20 clusters, nearly perfect": Design(200, 0.2, 5, 10),
    "a series of 400, in blocks": Design(400, 0.2, 1.5, series=True),
}
ARMS = {
    "10 + 10": Design(20, 0.3, 0.5),
    "100 + 100": Design(200, 0.2, 0.5),
    "100 + 100, no effect": Design(200, 0.2, 0),
    "100 + 100, rare or skewed": Design(200, 0.01, 0.5, skewed=True),
    "20 + 180, rare or skewed, no effect": Design(200, 0.03, 0, skewed=True, treated=0.1),
    "15 + 15, far apart": Design(30, 0.07, 3),
    "60 + 60 in 4 strata": Design(120, 0.1, 0.5, strata=True),
    "10 + 10 clusters of 10": Design(200, 0.1, 0.5, 10),
    "20 shared clusters of 5 + 5": Design(200, 0.1, 0.5, 10, shared=True),
}
METRICS = ["accuracy", "precision", "recall", "f1", "average_precision"]
EFFECTS = ["cohens_d", "cliffs_delta", "risk_ratio", "odds_ratio"]


def each(row, trial, names, design, simulations):
    for name in names:
        yield tailed(row, missed(trial, name, design, simulations), target=f'"{name}"')


STUDIES = {
    name: Study(partial(each, Row(call, name, MISS), trial, names), designs, 1000)
    for name, call, trial, names, designs in [
        ("effect sizes", "compare", groups, EFFECTS, ARMS),
        ("a model's metrics", "bootstrap", partial(models, 1), METRICS, CASES),
        ("differences in metrics", "bootstrap", partial(models, 2), METRICS, CASES),
    ]
}
