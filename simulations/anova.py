"""Error rates and power of `anova_test`, beside the classical F's."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from math import ceil

import numpy as np
import pandas as pd

import reshuffle as rs
from simulations.records import ANY_FALSE, Row, Study, percent, record
from simulations.sweep import CHUNK, FAMILY, POPULATIONS, RESAMPLES, populations


@dataclass
class Design:
    """Cells of a × b between units, and with subjects, the levels of c within them."""

    shape: tuple[int, int]
    sizes: list[int]
    formula: str
    # Each cell's standard deviation.
    spreads: list[float] | None = None
    levels: int = 1
    trials: int = 1
    # Whether subjects differ in the first level's effect, which also breaks sphericity.
    slopes: bool = False

    def __post_init__(self):
        cells = np.arange(len(self.sizes)).repeat(self.sizes)
        rows = product(range(len(cells)), range(self.levels), range(self.trials))
        self.unit, self.level, _ = np.array([*rows]).T
        (a, b), age = np.unravel_index(cells[self.unit], self.shape), np.sin(self.unit * 2.4)
        self.data = pd.DataFrame({"a": a, "b": b, "c": self.level}).astype(str).assign(age=age)
        self.spread = np.array(self.spreads or [1] * len(self.sizes))[cells[self.unit], None]
        self.subject = self.unit if self.levels > 1 else None
        # The effect lies in the first level of each factor of the last term.
        factors = [x for x in "abc" if x in self.formula.split(" + age")[0].split()]
        self.moved = (self.data[factors] == "0").all(axis=1).to_numpy()[:, None]

    def draw(self, population, rng, effect, width):
        z = rng.normal(size=(len(self.unit), width))
        if self.subject is not None:
            own = rng.normal(size=(2, self.unit[-1] + 1, width))[:, self.unit]
            varies = 2.0 * self.slopes * (self.level == 0)[:, None]
            z = (z + own[0] + varies * own[1]) / np.sqrt(2 + varies**2)
        return POPULATIONS[population](z + effect * self.moved, 1, self.spread)


UNEQUAL, FALLING = [3, 4, 6, 8, 10, 12], [3, 2.5, 2, 1.5, 1, 1]
BETWEEN = {
    "2 × 3 cells of 4": Design((2, 3), [4] * 6, "a * b"),
    "2 × 3 cells of 4, one SD 3:1": Design((2, 3), [4] * 6, "a * b", [3, 1, 1, 1, 1, 1]),
    "3 × 4 cells of 2": Design((3, 4), [2] * 12, "a * b"),
    "2 × 3 cells of 1 to 6": Design((2, 3), [6, 1, 2, 4, 4, 6], "a * b"),
    "2 × 3 cells of 3 to 12": Design((2, 3), UNEQUAL, "a * b"),
    "2 × 3 cells of 3 to 12, SD from 3 to 1": Design((2, 3), UNEQUAL, "a * b", FALLING),
    "2 × 3 cells of 3 to 12, SD from 1 to 3": Design((2, 3), UNEQUAL, "a * b", FALLING[::-1]),
    "2 × 3 cells of 3 to 12, SD from 3 to 1, a covariate": Design(
        (2, 3), UNEQUAL, "a * b + age", FALLING
    ),
    "2 × 3 cells of 15 to 60, SD from 3 to 1": Design(
        (2, 3), [5 * x for x in UNEQUAL], "a * b", FALLING
    ),
    "5 groups of 4 to 16, SD 3:1": Design((5, 1), [4, 4, 8, 12, 16], "a", [3, 3, 1, 1, 1]),
}
WITHIN = {
    "8 subjects × 3": Design((1, 1), [8], "c", levels=3),
    "20 subjects × 4": Design((1, 1), [20], "c", levels=4),
    "20 subjects × 4, own effects, 5 trials": Design(
        (1, 1), [20], "c", levels=4, trials=5, slopes=True
    ),
    "8 + 8 subjects × 4, own effects": Design((2, 1), [8, 8], "a * c", levels=4, slopes=True),
    "6 + 18 subjects × 3": Design((2, 1), [6, 18], "a * c", levels=3),
    "6 + 18 subjects × 3, own effects, SD 3:1": Design(
        (2, 1), [6, 18], "a * c", [3, 1], 3, slopes=True
    ),
}
FAMILIES = {
    title: (BETWEEN | WITHIN)[title]
    for title in (
        "2 × 3 cells of 3 to 12", "2 × 3 cells of 3 to 12, SD from 3 to 1", "20 subjects × 4",
        "20 subjects × 4, own effects, 5 trials", "6 + 18 subjects × 3",
    )
}  # fmt: skip


def findings(design, population, simulations, effect=0.0, *, family=False, **options):
    """Whether each term is found in each data set, which is a feature or a family of them."""
    rng, found = np.random.default_rng(1), []
    for _ in range(simulations if family else ceil(simulations / CHUNK)):
        result = rs.anova_test(
            design.draw(population, rng, effect, FAMILY if family else CHUNK),
            design.formula, design.data, subject=design.subject, rng=rng, n_resamples=RESAMPLES,
            adjust="max-t" if family else None, workers=1, **options,
        )  # fmt: skip
        found.append(result.adjusted_pvalue.min(1, keepdims=True) if family else result.pvalue)
    return dict(zip(result.terms, np.hstack(found) <= 0.05, strict=True))


def alone(design, simulations):
    """For power, one cell of normal data moves by 1.5 of its SDs, or by 0.8 with subjects."""
    rows = {"auto": Row("anova_test"), "f": Row("anova_test", '"f"', baseline=True)}
    for statistic, row in rows.items():
        run = partial(findings, design, simulations=simulations, statistic=statistic)
        moved = run("normal", effect=1.5 if design.levels == 1 else 0.8)
        for population in populations(design.spreads):
            for term, errors in run(population).items():
                power = percent(moved[term]) if population == "normal" else ""
                yield record(row, errors, population, target=f"term {term}", power=power)


def max_t(design, simulations):
    row = Row("anova_test", 'adjust="max-t"', ANY_FALSE)
    for population in populations(design.spreads):
        for term, errors in findings(design, population, simulations, family=True).items():
            yield record(row, errors, population, target=f"term {term}")


STUDIES = {
    "between": Study(alone, BETWEEN, 2000),
    "within": Study(alone, WITHIN, 2000),
    "max-t": Study(max_t, FAMILIES, 500),
}
