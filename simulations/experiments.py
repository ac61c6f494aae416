"""Family-wise error, joint coverage and power of many arms, covariates and bands."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

import reshuffle as rs
from simulations.records import ANY_FALSE, ANY_MISS, MISS, Row, Study, percent, record
from simulations.sweep import POPULATIONS, populations

RESAMPLES = 999
# The share of a metric's latent variance that all metrics have in common, and that a cluster has.
COMMON, CLUSTER = 0.3, 0.3
# The last arm's mean is this many times the others'.
EFFECT = 2.0


def latent(rng, n, metrics, clusters=None):
    def correlated(rows):
        common, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, metrics))
        return np.sqrt(COMMON) * common + np.sqrt(1 - COMMON) * own

    if clusters is None:
        return correlated(n)
    return np.sqrt(1 - CLUSTER) * correlated(n) + np.sqrt(CLUSTER) * correlated(n)[clusters]


@cache
def value_of(statistic, population, level=1.0):
    if statistic == "mean":
        return level * (0.05 if population == "rare events" else 1.0)
    z = np.random.default_rng(0).normal(size=4_000_001)
    x = POPULATIONS[population](z, level, 1)
    return float(POPULATIONS[population](0.0, level, 1) if statistic == "median" else x.std())


def misses(interval, truth):
    return (interval.low > truth + 1e-12) | (interval.high < truth - 1e-12)


@dataclass
class Arms:
    """The last arm has a real effect, and the first after the baseline has the `spread`."""

    sizes: list[int]
    metrics: int = 1
    spread: float = 1
    cluster_size: int = 0
    shared: bool = False
    strata: int = 0
    statistic: str = "mean"
    options: dict = field(default_factory=dict)

    def trial(self, population, rng):
        arm = np.arange(len(self.sizes)).repeat(self.sizes)
        rows = np.arange(len(arm))
        clusters = rows // self.cluster_size if self.cluster_size else None
        clusters = rows % self.sizes[0] if self.shared else clusters
        levels = np.r_[np.ones(arm[-1]), EFFECT]
        spreads = np.where(arm == 1, self.spread, 1)[:, None]
        y = POPULATIONS[population](
            latent(rng, len(arm), self.metrics, clusters), levels[arm, None], spreads
        )
        strata = rows % self.strata if self.strata else None
        result = rs.compare(
            (y + (strata[:, None] if self.strata else 0),), self.statistic, groups=arm,
            clusters=clusters, strata=strata, adjust="max-t", n_resamples=RESAMPLES, rng=rng,
            **self.options,
        )  # fmt: skip
        values = np.array([value_of(self.statistic, population, x) for x in levels])
        truth = (values[[*result.group]] - values[[*result.baseline]])[:, None]
        null, found = (
            np.broadcast_to(truth == 0, result.pvalue.shape),
            result.adjusted_pvalue <= 0.05,
        )
        return found[null].any(), misses(result.adjusted_interval, truth).any(), found[~null]

    def records(self, false, missed, found):
        row = partial(Row, "compare", 'many arms, adjust="max-t"')
        return record(row(ANY_FALSE), false, power=percent(found)), record(row(ANY_MISS), missed)


ALL = {"pairs": "all"}
ARMS = {
    "3 arms of 10, all pairs": Arms([10] * 3, options=ALL),
    "4 arms of 100, 5 metrics": Arms([100] * 4, 5),
    "4 arms of 100, 5 metrics, a null arm with SD 3": Arms([100] * 4, 5, 3),
    "400 + 3 arms of 40, 5 metrics": Arms([400, 40, 40, 40], 5),
    "400 + 3 arms of 40, 5 metrics, a small null arm with SD 3": Arms([400, 40, 40, 40], 5, 3),
    "8 arms of 20 to 160, all pairs": Arms([*range(20, 161, 20)], options=ALL),
    "3 arms of 50, 100 metrics": Arms([50] * 3, 100),
    "4 arms of 30 clusters of 4, 5 metrics": Arms([120] * 4, 5, cluster_size=4),
    "4 arms that share 60 clusters, all pairs": Arms([60] * 4, 2, shared=True, options=ALL),
    "4 arms of 100 in 5 strata, 5 metrics": Arms([100] * 4, 5, strata=5),
    "medians, 4 arms of 100, 5 metrics": Arms([100] * 4, 5, statistic="median"),
}


@dataclass
class Band:
    """Data is centred on the truth, so the chance of any false positive is that of a miss."""

    n: int
    outputs: int
    statistic: str = "mean"
    called: bool = False
    cluster_size: int = 0
    strata: int = 0
    persistence: float = 0
    spread = 1

    def trial(self, population, rng):
        rows = np.arange(self.n)
        clusters = rows // self.cluster_size if self.cluster_size else None
        z = latent(rng, self.n, self.outputs, clusters)
        for at in rows[1:] if self.persistence else ():
            z[at] = self.persistence * z[at - 1] + np.sqrt(1 - self.persistence**2) * z[at]
        summary = getattr(np, self.statistic)
        result = rs.bootstrap(
            (POPULATIONS[population](z, 1, 1),),
            (lambda x, axis: summary(x, axis)) if self.called else self.statistic,
            clusters=clusters, strata=rows % self.strata if self.strata else None,
            blocks="stationary" if self.persistence else None, adjust="max-t",
            n_resamples=RESAMPLES, rng=rng,
        )  # fmt: skip
        truth = value_of(self.statistic, population)
        return [
            misses(x, truth).any() for x in (result.adjusted_interval, result.confidence_interval)
        ]

    def records(self, band, pointwise):
        yield record(Row("bootstrap", 'bands, adjust="max-t"', ANY_MISS), band)
        yield record(Row("bootstrap", "bands, unadjusted", ANY_MISS, baseline=True), pointwise)


BANDS = {
    "means, 20 rows, 5 outputs": Band(20, 5),
    "means, 20 rows, 100 outputs": Band(20, 100),
    "means, 200 rows, 100 outputs": Band(200, 100),
    "means, 3,000 rows, 20 outputs": Band(3000, 20),
    "a callable's means, 100 rows, 20 outputs": Band(100, 20, called=True),
    "means, 30 clusters of 4, 20 outputs": Band(120, 20, cluster_size=4),
    "means, 100 rows in 10 strata, 20 outputs": Band(100, 20, strata=10),
    "means, blocks of 500 rows of AR(1) 0.3, 50 outputs": Band(500, 50, persistence=0.3),
    "medians, 50 rows, 20 outputs": Band(50, 20, "median"),
    "a callable's medians, 50 rows, 20 outputs": Band(50, 20, "median", called=True),
    "standard deviations, 100 rows, 20 outputs": Band(100, 20, "std"),
}


@dataclass
class Adjusted:
    """The outcome's latent value has a correlation of `first` or `second` with the covariate."""

    sizes: tuple[int, int]
    first: float = 0.7
    second: float = 0.7
    useless: int = 0
    cluster_size: int = 0
    strata: int = 0
    relative: bool = False
    ratio: bool = False
    spread = 1

    def trial(self, population, rng):
        """Features share a covariate, so a call is only ten data sets."""
        arm, rows = np.arange(2).repeat(self.sizes), np.arange(sum(self.sizes))
        clusters = rows // self.cluster_size if self.cluster_size else None
        units = rows if clusters is None else clusters
        x, r = (
            rng.normal(size=(len(rows), 1 + self.useless))[units],
            np.c_[[self.first, self.second]][arm],
        )
        noise = rng.normal(size=(2, len(rows), 10))
        noise = np.sqrt(1 - CLUSTER) * noise[0] + np.sqrt(CLUSTER) * noise[1][units]
        y = POPULATIONS[population](r * x[:, :1] + np.sqrt(1 - r * r) * noise, 1, 1)
        visits = rng.integers(1, 5, len(rows))
        data = (y * visits[:, None], visits) if self.ratio else (y + self.relative,)
        options = {"groups": arm, "clusters": clusters, "relative": self.relative, "rng": rng}
        options |= {"strata": units % self.strata if self.strata else None, "n_resamples": 599}
        before = x if population == "normal" else np.exp(x)
        adjusted, plain = (
            rs.compare(data, "ratio" if self.ratio else "mean", covariates=own, **options)
            for own in (before, None)
        )
        widths = [np.median(np.diff(x.confidence_interval, axis=0)) for x in (adjusted, plain)]
        missed = misses(adjusted.confidence_interval, 0)
        return adjusted.pvalue <= 0.05, missed, widths[0] / widths[1]

    def records(self, false, missed, widths):
        row, width = Row("compare", "covariates="), percent(widths[~np.isnan(widths)])
        return record(row, false), record(row._replace(counted=MISS), missed, relative_width=width)


COVARIATES = {
    "15 + 15": Adjusted((15, 15)),
    "200 + 200": Adjusted((200, 200)),
    "200 + 200, correlations 0.8 and −0.8": Adjusted((200, 200), 0.8, -0.8),
    "300 + 40, correlations 0.3 and 0.8": Adjusted((300, 40), 0.3, 0.8),
    "50 + 50, and 10 useless covariates": Adjusted((50, 50), useless=10),
    "20 + 20 clusters of 5, and 3 useless": Adjusted((100, 100), useless=3, cluster_size=5),
    "100 + 100 in 10 strata": Adjusted((100, 100), strata=10),
    "a lift, 200 + 200": Adjusted((200, 200), relative=True),
    "a ratio, 200 + 200": Adjusted((200, 200), ratio=True),
}


def simulated(design, simulations):
    median = getattr(design, "statistic", "") == "median"
    # The last two populations have a median of 0, whatever their level.
    for population in populations(design.spread != 1)[: 2 if median else None]:
        rng = np.random.default_rng(250)
        trials = [design.trial(population, rng) for _ in range(simulations)]
        for own in design.records(*map(np.hstack, zip(*trials, strict=True))):
            yield own | {"population": population}


STUDIES = {
    "many arms": Study(simulated, ARMS, 200),
    "covariates": Study(simulated, COVARIATES, 100),
    "bands": Study(simulated, BANDS, 200),
}
