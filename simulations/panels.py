"""Error rates and power of regressions with fixed effects, the intercept, scans and leverage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import reshuffle as rs
from simulations.records import ANY_FALSE, Row, Study
from simulations.sweep import CHUNK, POPULATIONS, of_test, rejections

YEARS = 6
# The latent effect, and how a state's or county's shock carries over to the next year.
EFFECT, PERSISTENCE = 0.8, 0.7


def shocks(rng, units):
    z = rng.normal(size=(units, YEARS, CHUNK))
    for year in range(1, YEARS):
        z[:, year] = PERSISTENCE * z[:, year - 1] + np.sqrt(1 - PERSISTENCE**2) * z[:, year]
    return z


@dataclass
class Panel:
    """Counties in states. The first states are treated, from the third, fourth or fifth year.

    If `clustered`, half of a row's latent variance comes from its state's and its county's shocks.
    """

    counties: list[int]
    treated: int
    # The share of rows that are kept, and the levels of a third factor that crosses the states.
    kept: float = 1
    trades: int = 0
    clustered: bool = True
    first_year: int = 2
    spread = 1

    def __post_init__(self):
        rng, states = np.random.default_rng(0), np.arange(len(self.counties)).repeat(self.counties)
        rows = np.flatnonzero(rng.random(len(states) * YEARS) < self.kept)
        self.n, (self.county, self.year) = len(rows), np.divmod(rows, YEARS)
        self.state = states[self.county]
        self.x = (self.state < self.treated) & (
            self.year >= np.minimum(self.first_year + self.state % 3, YEARS - 1)
        )
        trade = [rng.integers(self.trades, size=self.n)] if self.trades else []
        self.absorb = [self.county, self.year, *trade]


def panel(design, population, rng, effect, /, **options):
    z = rng.normal(size=(design.n, CHUNK))
    if design.clustered:
        shared = (shocks(rng, x.max() + 1)[x, design.year] for x in (design.state, design.county))
        z = np.sqrt(0.5) * z + 0.5 * sum(shared)
    y = POPULATIONS[population](z + effect * EFFECT * design.x[:, None], 1, 1)
    y += sum(rng.normal(size=(x.max() + 1, CHUNK))[x] for x in design.absorb)
    clusters = design.state if design.clustered else None
    return rejections(
        rs.regression_test(y, design.x, absorb=design.absorb, clusters=clusters, **options)
    )


PANELS = {
    "30 states of 4 counties, 15 treated": Panel([4] * 30, 15),
    "30 states, 3 treated": Panel([4] * 30, 3),
    "30 states, 5 treated in the last year only": Panel([4] * 30, 5, first_year=5),
    "10 states, 5 treated": Panel([4] * 10, 5),
    "6 states, 3 treated": Panel([4] * 6, 3),
    "20 states of 1 to 18 counties": Panel([1, 2, 3, 6, 18] * 4, 10),
    "20 states, 60% of the rows": Panel([4] * 20, 10, 0.6),
    "20 states, 25% of the rows, many singletons": Panel([10] * 20, 10, 0.25),
    "20 states, crossed by 100 trades": Panel([4] * 20, 10, trades=100),
}
INDEPENDENT = {
    "no clusters, 40 counties": Panel([2] * 20, 4, clustered=False),
    "no clusters, treated in the last year only": Panel([2] * 20, 4, clustered=False, first_year=5),
    "no clusters, many singletons": Panel([5] * 20, 6, 0.3, clustered=False),
    "no clusters, crossed by 100 trades": Panel([3] * 20, 4, trades=100, clustered=False),
}


@dataclass
class Sample:
    n: int
    cluster_size: int = 0
    spread = 1


def intercept(design, population, rng, effect, /, **options):
    """The covariate is not centred on its sample mean."""
    z, age = rng.normal(size=(design.n, CHUNK)), rng.normal(size=design.n)
    clusters = np.arange(design.n) // design.cluster_size if design.cluster_size else None
    if design.cluster_size:
        z = np.sqrt(0.7) * z + np.sqrt(0.3) * rng.normal(size=z.shape)[clusters]
    y = POPULATIONS[population](z + effect * EFFECT / 2, 1, 1) + age[:, None]
    y -= 0.05 if "rare" in population else 1
    return rejections(rs.regression_test(y, 1, age, clusters=clusters, **options))


def scan(design, population, rng, effect, /, **options):
    """Whether single-step max-t finds any of 12 predictors, for each outcome as its own family."""
    x = rng.binomial(2, np.linspace(0.15, 0.5, 12), (design.n, 12))
    z = rng.normal(size=(design.n, CHUNK)) + effect * EFFECT * (x[:, -1:] - 1)
    y, age = POPULATIONS[population](z, 1, 1), rng.normal(size=design.n)
    result = rs.regression_test(y, x, age, each=True, keep_distribution=True, **options)
    hits = (
        (
            (sign * result.null_distribution).max(axis=1)
            >= (sign * result.statistic).max(axis=0) - 1e-9
        )
        for sign in (-1, 1)
    )
    down, up = ((x.sum(axis=0) + 1) / (len(x) + 1) <= 0.025 for x in hits)
    return down & ~up, up, np.isnan(result.pvalue).any(axis=0)


@dataclass
class Predictor:
    """The errors' SD is the predictor's size to this power."""

    n: int
    draw: Callable
    power: float

    @property
    def spread(self):
        return 1 + self.power


def far_out(test, design, population, rng, effect, /, **options):
    """Each fifth of the data sets has a predictor of its own."""

    def pvalues(z):
        x = design.draw(rng, design.n)[:, None]
        z = z + effect * 2.8 * (x - x.mean()) / np.linalg.norm(x - x.mean())
        y = POPULATIONS[population](z, 1, abs(x) ** design.power)
        return np.ravel(test(y, x[:, 0], **options).pvalue)

    p = np.hstack([*map(pvalues, np.split(rng.normal(size=(design.n, CHUNK)), 5, axis=1))])
    return p < 0, p <= 0.05, np.isnan(p)


def of_predictors(design, simulations):
    for row, test in OF_PREDICTORS.items():
        for own in of_test(row, partial(far_out, test), design, simulations):
            yield own | {"lower": "", "upper": ""}


LONG_TAIL = "a long-tailed predictor"
OF_PREDICTORS = {
    Row("regression_test", LONG_TAIL): rs.regression_test,
    Row("anova_test", LONG_TAIL): lambda y, x, **o: rs.anova_test(y, "x", {"x": x}, **o),
    Row("correlation_test", LONG_TAIL): rs.correlation_test,
    Row("regression_test", f'"robust", {LONG_TAIL}', baseline=True): partial(
        rs.regression_test, statistic="robust"
    ),
}
DRAWS = {
    "exponential": lambda rng, n: rng.exponential(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "t₃": lambda rng, n: rng.standard_t(3, n),
}
PREDICTORS = {
    f"{n} rows, {name} x{spread}": Predictor(n, draw, power)
    for name, draw in DRAWS.items()
    for n in (30, 100)
    for spread, power in {"": 0, ", SD ∝ √x": 0.5, ", SD ∝ x": 1}.items()
}
SAMPLES = {"20 rows": Sample(20), "100 rows": Sample(100), "30 clusters of 4": Sample(120, 4)}
regression = partial(Row, "regression_test")
WILD = regression('absorb=, errors="symmetric"'), partial(panel, errors="symmetric")
STUDIES = {
    "fixed effects": Study(
        partial(of_test, regression("absorb="), panel), PANELS | INDEPENDENT, 2000
    ),
    "wild cluster bootstrap": Study(partial(of_test, *WILD), PANELS, 2000),
    "intercept": Study(partial(of_test, regression("the intercept"), intercept), SAMPLES, 2000),
    "predictors": Study(of_predictors, PREDICTORS, 1000),
    "scan": Study(
        partial(of_test, regression('each=True, adjust="max-t"', ANY_FALSE), scan),
        {"40 rows": Sample(40), "100 rows": Sample(100)},
        2000,
    ),
}
