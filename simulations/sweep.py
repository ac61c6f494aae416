"""Measures each default's error rates and power over its designs."""

from dataclasses import dataclass, replace
from functools import cache, partial
from math import ceil

import numpy as np
from scipy.special import ndtr, ndtri

import reshuffle as rs
from simulations.records import ANY_FALSE, MISS, Row, Study, percent, tailed

# Each data set is a feature. Features share resamples, so each chunk gets a new seed.
CHUNK, FAMILY = 250, 20
# An interval from only 199 resamples would miss about one point more often than it does in use.
RESAMPLES, INTERVAL_RESAMPLES = 199, 599
# The shares of a row's latent variance that its cluster, and its group in that cluster, explain.
CLUSTER, CELL = 0.2, 0.1
# An effect of this many standard errors gives a z test 80% power.
EFFECT = 2.8


def zero_inflated(z, level, spread):
    rate = 0.2 / spread
    return level * np.exp(ndtri(np.maximum(1 - ndtr(-z) / rate, 0)) - 0.5) / rate


# Each is a rising function of a standard normal z, so that dependence between the z leaves every
# row's distribution alone. The mean is proportional to `level`, whatever the `spread`.
POPULATIONS = {
    "normal": lambda z, level, spread: level * (1 + spread * z),
    "skewed": lambda z, level, spread: level * (1 + spread * (np.exp(z - 0.5) - 1)),
    "rare events": lambda z, level, spread: 1.0 * (z > -ndtri(0.05 * level)),
    "zero-inflated": zero_inflated,
}


@dataclass
class Design:
    """Each row's labels. Group 0 has the `spread`, and takes the effect."""

    group: np.ndarray
    spread: float = 1
    strata: np.ndarray | None = None
    clusters: np.ndarray | None = None

    def __post_init__(self):
        self.n, self.first = len(self.group), self.group == 0
        self.labels = {"strata": self.strata, "clusters": self.clusters}
        self.spreads = np.where(self.first, self.spread, 1)
        self.levels = np.ones(self.n) if self.strata is None else 0.5 + self.strata % 2

    def latent(self, rng, width=CHUNK):
        z = rng.normal(size=(self.n, width))
        if self.clusters is None:
            return z
        shared = rng.normal(size=(self.clusters.max() + 1, self.group.max() + 2, width))
        return (
            np.sqrt(CLUSTER) * shared[self.clusters, -1]
            + np.sqrt(CELL) * shared[self.clusters, self.group]
            + np.sqrt(1 - CLUSTER - CELL) * z
        )

    def correlation(self):
        """Of the rows' latent values."""
        if self.clusters is None:
            return np.eye(self.n)
        cluster, group = (np.equal.outer(x, x) for x in (self.clusters, self.group))
        return cluster * (CLUSTER + CELL * group) + (1 - CLUSTER - CELL) * np.eye(self.n)

    def shift(self):
        """What moves group 0's normal mean by EFFECT standard errors, against the other rows'."""
        w = np.where(self.first, self.spread / self.first.sum(), -1 / max((~self.first).sum(), 1))
        return EFFECT * np.sqrt(w @ self.correlation() @ w) / self.spread

    def values(self, population, z):
        return POPULATIONS[population](z, self.levels[:, None], self.spreads[:, None])

    def draw(self, population, rng, effect, width=CHUNK):
        """Data sets in columns. With `effect`, all have one, or of a family the first."""
        z = self.latent(rng, width)
        if effect:
            z[self.first, : CHUNK if width == CHUNK else 1] += self.shift()
        return self.values(population, z)

    def split(self, x):
        groups = range(self.group.max() + 1)
        return None if x is None else tuple(x[self.group == g] for g in groups)


def designs(k):
    """The designs for k groups, of which all but the first are alike."""

    def groups(first, others):
        return np.repeat(np.arange(k), [first] + [others] * (k - 1))

    def within(group, sizes):
        clusters = np.repeat(np.arange(len(group)), np.resize(sizes, len(group)))
        return Design(group[clusters], clusters=clusters)

    def repeated(group, count, label, spread=1):
        labels = np.arange(count).repeat(len(group))
        return Design(np.tile(group, count), spread, **{label: labels})

    dominant = np.r_[np.zeros(40 * k, int), 1 + np.arange(19 * 2 * k) // (2 * k)]
    if k == 1:
        return {
            "15 rows": Design(groups(15, 0)),
            "100 rows": Design(groups(100, 0)),
            "4 strata of 25": repeated(groups(25, 0), 4, "strata"),
            "30 strata of 3": repeated(groups(3, 0), 30, "strata"),
            "30 clusters of 4": within(groups(30, 0), 4),
            "6 clusters of 10": within(groups(6, 0), 10),
            "20 unequal clusters": within(groups(20, 0), [1, 2, 3, 6, 18]),
            "a dominant cluster": within(groups(20, 0), [80] + [4] * 19),
        }
    return {
        "40 + 40": Design(groups(40, 40)),
        "40 + 40, SD 2:1": Design(groups(40, 40), 2),
        "20 + 80": Design(groups(20, 80)),
        "20 + 80, SD 2:1": Design(groups(20, 80), 2),
        "5 + 20, SD 2:1": Design(groups(5, 20), 2),
        "4 strata of 8 + 16": repeated(groups(8, 16), 4, "strata"),
        "20 strata of 1 + 3, SD 2:1": repeated(groups(1, 3), 20, "strata", 2),
        "12 strata of 2 + 6, SD 2:1": repeated(groups(2, 6), 12, "strata", 2),
        "30 strata of 1 + 2, SD 4:1": repeated(groups(1, 2), 30, "strata", 4),
        "10 + 20 clusters": within(groups(10, 20), 4),
        "6 + 24 clusters, SD 2:1": replace(within(groups(6, 24), 4), spread=2),
        "3 + 7 clusters": within(groups(3, 7), 8),
        "10 + 10 unequal clusters": within(groups(10, 10), [1, 2, 3, 6, 18]),
        "10 + 10 clusters, one dominant": within(groups(10, 10), [80] + [4] * (10 * k - 1)),
        "20 shared clusters of 1 + 5": repeated(groups(1, 5), 20, "clusters"),
        "6 shared clusters of 5 + 5": repeated(groups(5, 5), 6, "clusters"),
        "20 shared clusters, one dominant": Design(np.arange(78 * k) % k, clusters=dominant),
        "20 + 180, one cluster shared": Design(
            groups(20, 180), clusters=np.r_[0:20, 19 : 19 + 180 * (k - 1)]
        ),
    }


STATISTICS = {
    "mean": ("mean", np.mean),
    "ratio": ("ratio", np.mean),
    "std": ("std", np.std),
    "median": ("median", np.median),
    "0.9 quantile": (rs.quantile(0.9), partial(np.quantile, q=0.9, method="inverted_cdf")),
}


@cache
def truth(statistic, population, levels, spread=1, shift=0):
    """A statistic of an equal mixture of `levels`, from a fine grid of its quantiles."""
    z = ndtri((np.arange(200_000) + 0.5) / 200_000) + shift
    return STATISTICS[statistic][1]([POPULATIONS[population](z, x, spread) for x in levels])


def columns(statistic, x, rng):
    """A ratio's denominator is independent of x, so that the true ratio is the mean of x."""
    if statistic != "ratio":
        return (x,)
    visits = rng.integers(1, 6, x.shape).astype(float)
    return x * visits, visits


# A trial gives rows with a value for each data set: whether it erred downward, whether upward,
# whether it was refused, and for an interval, its width.


def rejections(result, pvalue=None):
    pvalue, down = (
        result.pvalue if pvalue is None else pvalue,
        result.estimate < result.about.null_value,
    )
    return (pvalue <= 0.05) & down, (pvalue <= 0.05) & ~down, np.isnan(pvalue)


def misses(result, true):
    low, high = result.confidence_interval
    return high < true - 1e-9, low > true + 1e-9, np.isnan(low) | np.isnan(high), high - low


def one_sample(design, population, rng, effect, width=CHUNK, /, **options):
    x, mean = design.draw(population, rng, effect, width), 0.05 if "rare" in population else 1
    return rs.one_sample_test(x, mean, **design.labels, **options)


def paired(design, population, rng, effect, width=CHUNK, /, **options):
    """The latent values of a pair have a correlation of a half."""
    z, moved = design.latent(rng, width), (width == CHUNK) | (np.arange(width) == 0)
    x = design.values(population, z + effect * moved * design.shift())
    y = replace(design, spread=1).values(
        population, z / 2 + np.sqrt(0.75) * design.latent(rng, width)
    )
    return rs.paired_test(x, y, **design.labels, **options)


def samples(test, design, population, rng, effect, width=CHUNK, /, **options):
    labels = {name: design.split(x) for name, x in design.labels.items()}
    return test(*design.split(design.draw(population, rng, effect, width)), **labels, **options)


def regression(design, population, rng, effect, width=CHUNK, /, **options):
    """The covariate goes with the group. It adds to y, unless that would spoil y's zeros."""
    y, age = design.draw(population, rng, effect, width), rng.normal(size=design.n)
    age += design.first / 2
    y += age[:, None] * (population in ("normal", "skewed"))
    return rs.regression_test(y, design.first, age, **design.labels, **options)


def correlation(design, population, rng, effect, /, **options):
    """Where spreads differ, x and y share them, and so are dependent but uncorrelated."""
    x, y = design.latent(rng), design.latent(rng)
    r = effect * np.tanh(EFFECT * np.linalg.norm(design.correlation()) / design.n)
    x, y = (design.values(population, z) for z in (x, r * x + np.sqrt(1 - r * r) * y))
    return rs.correlation_test(x, y, **design.labels, **options)


def tested(test, *case, **options):
    return rejections(test(*case, **options))


def family(test, design, population, rng, effect, /, **options):
    """Each data set is a call. With `effect`, only its first feature has one, and counts."""
    results = [
        test(design, population, rng, effect, FAMILY, **options | {"rng": options["rng"] + at})
        for at in range(CHUNK)
    ]
    down, up, refused = np.transpose([rejections(x, x.adjusted_pvalue) for x in results], (1, 2, 0))
    own = slice(1 if effect else None)
    return down[own].any(0) & ~up[own].any(0), up[own].any(0), refused.all(0)


def compare(statistic, design, population, rng, effect, /, **options):
    """The p-value's rejections, and then the interval's misses."""
    x, shift = design.draw(population, rng, effect), effect * design.shift()
    true = 0
    levels = np.unique(design.levels)
    for level in levels:
        of = partial(truth, statistic, population, (level,))
        if statistic == "median":  # Spreading a skewed group about its mean moves its median.
            x[design.first & (design.levels == level)] -= of(design.spread) - of()
        true += (of(design.spread, shift) - of(design.spread)) / len(levels)
    data = columns(statistic, x, rng)
    options["n_resamples"] = INTERVAL_RESAMPLES
    result = rs.compare(data, statistic, groups=design.first, **design.labels, **options)
    return *rejections(result), *misses(result, true)


def bootstrap(statistic, design, population, rng, effect, /, **options):
    data = columns(statistic, design.draw(population, rng, effect), rng)
    options["n_resamples"] = INTERVAL_RESAMPLES
    result = rs.bootstrap(data, STATISTICS[statistic][0], paired=True, **design.labels, **options)
    return misses(result, truth(statistic, population, tuple(np.unique(design.levels))))


def simulate(trial, design, population, simulations, effect):
    """The trial's rows, or None if the design is refused."""
    chunks = []
    for chunk in range(ceil(simulations / CHUNK)):
        rng = np.random.default_rng([chunk, effect, design.n, *population.encode()])
        seed = int(rng.integers(2**31))
        try:
            chunks.append(trial(design, population, rng, effect, n_resamples=RESAMPLES, rng=seed))
        except ValueError:
            return None
    return np.hstack(chunks)


def populations(unequal):
    """Events with one rate have one variance."""
    return [x for x in POPULATIONS if not (unequal and x == "rare events")]


def with_power(row, null, moved, population):
    if null is None or moved is None:
        return tailed(row, None, population)
    found = tailed(row, null[:3], population, power=percent(moved[0] + moved[1]))
    # An F has only one tail.
    return found | {"lower": "", "upper": ""} if row.call == "k_sample_test" else found


def of_test(row, trial, design, simulations):
    for population in populations(design.spread != 1):
        null, moved = (simulate(trial, design, population, simulations, x) for x in (False, True))
        yield with_power(row, null, moved, population)


def of_compare(statistic, design, simulations):
    trial = partial(compare, statistic)
    for population in populations(design.spread != 1):
        null, moved = (simulate(trial, design, population, simulations, x) for x in (False, True))
        yield with_power(Row("compare", statistic), null, moved, population)
        missed = None if moved is None else moved[3:]
        yield tailed(Row("compare", statistic, MISS), missed, population)


def of_bootstrap(statistic, design, simulations):
    for population in POPULATIONS:
        missed = simulate(partial(bootstrap, statistic), design, population, simulations, False)
        yield tailed(Row("bootstrap", statistic, MISS), missed, population)


def pick(cases, *titles):
    return {title: cases[title] for title in titles}


ONE, TWO = designs(1), designs(2)
UNSTRATIFIED = {title: design for title, design in ONE.items() if design.strata is None}
PAIRS = UNSTRATIFIED | {
    f"{title}, SD 2:1": replace(ONE[title], spread=2)
    for title in ("15 rows", "100 rows", "30 clusters of 4")
}
FAMILIES = pick(
    TWO,
    "40 + 40, SD 2:1",
    "20 + 80",
    "20 + 80, SD 2:1",
    "5 + 20, SD 2:1",
    "10 + 20 clusters",
    "20 shared clusters of 1 + 5",
)
max_t = partial(family, adjust="max-t")
two_samples, k_samples = partial(samples, rs.two_sample_test), partial(samples, rs.k_sample_test)
THREE = designs(3)
TESTS = {
    "one_sample_test": (one_sample, UNSTRATIFIED),
    "paired_test": (paired, PAIRS),
    "two_sample_test": (two_samples, TWO),
    "k_sample_test": (k_samples, THREE),
    "regression_test": (regression, TWO),
    "correlation_test": (correlation, TWO),
}
MAX_T = {
    "one_sample_test": pick(ONE, "15 rows", "100 rows", "30 clusters of 4", "20 unequal clusters"),
    "paired_test": pick(PAIRS, "15 rows", "15 rows, SD 2:1", "100 rows, SD 2:1"),
    "two_sample_test": FAMILIES,
    "k_sample_test": pick(THREE, "20 + 80", "20 + 80, SD 2:1"),
    "regression_test": FAMILIES,
}
STUDIES = {}
for call, (test, cases) in TESTS.items():
    STUDIES[call] = Study(partial(of_test, Row(call), partial(tested, test)), cases, 1000)
for call, cases in MAX_T.items():
    row, trial = Row(call, 'adjust="max-t"', ANY_FALSE), partial(max_t, TESTS[call][0])
    STUDIES[f"max-t, {call}"] = Study(partial(of_test, row, trial), cases, 1000)
for name in ("mean", "ratio", "median"):
    STUDIES[f"compare {name}"] = Study(partial(of_compare, name), TWO, 1000)
for name in STATISTICS:
    STUDIES[f"bootstrap {name}"] = Study(partial(of_bootstrap, name), ONE, 1000)
