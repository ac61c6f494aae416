"""The statistics of `contingency_test`. Their scores take (cells, tables) counts."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np

from reshuffle._arrays import Array, Integers, fused, namespace, sign
from reshuffle._backends import Backend
from reshuffle._backends.base import KernelBackend
from reshuffle._backends.cpu import CPU
from reshuffle._design import Design
from reshuffle._engine.loop import Batch
from reshuffle._errors import refuse_past
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._plans.tables import Tables
from reshuffle._statistics.counting.protocol import (
    LEAST_PVALUE,
    SAMPLE,
    Counted,
    Counter,
    Demand,
    UncountableError,
)
from reshuffle._statistics.counting.urns import Urns
from reshuffle._statistics.protocol import (
    BoundTest,
    Null,
    Observed,
    TestStatistic,
    unchanged,
)
from reshuffle._statistics.rounding import EPSILON
from reshuffle._statistics.tables.enumeration import (
    Enumeration,
    Halves,
    TooManyTablesError,
    log_factorial_ratios,
)

Scorer: TypeAlias = Callable[[Array], Array]
# Statistics are on the scale of chi-squared. They tie if this close, relative to 1 + the data's.
TIE = 1e-9
# The cells whose covariance matrix is inverted.
MOST_FREE_CELLS = 2500
# Past this −log, a counted chance has lost digits.
UNDERFLOW = 650


@fused
def pearson_terms(counts: Array, expected: Array) -> Array:
    gaps = counts - expected
    gaps *= gaps
    gaps /= expected
    return gaps


@fused
def deviance_terms(counts: Array, expected: Array) -> Array:
    """2·(O·log(O / E) − (O − E)). The gaps add up to 0, and keep each term small."""
    xp, gaps = namespace(counts), counts - expected
    return 2 * (counts * xp.log1p(xp.where(counts > 0.5, gaps, 0.0) / expected) - gaps)


@fused
def root_deviance(excess: Array, expected: tuple[float, ...]) -> Array:
    """The signed root of a 2 × 2 table's G, from how far its first cell is above its mean."""
    cells = zip(expected, (excess, -excess, -excess, excess), strict=True)
    return sign(excess) * abs(sum(deviance_terms(x + e, e) for e, x in cells)) ** 0.5


def _surprise(counts: Integers) -> float:
    """−log P(the first cells' total), for (strata, 2, 2) tables where that chance underflows.

    Weighting each count k by exp(θ·k) moves the total's mean to the data's, where none does.
    """
    from scipy.optimize import brentq
    from scipy.special import gammaln

    (a, b), (c, d) = np.moveaxis(counts, 0, -1)
    sizes = np.minimum(a, d) + np.minimum(b, c) + 1
    starts = sizes.cumsum() - sizes
    k = np.arange(sizes.sum()) - (starts + np.minimum(a, d)).repeat(sizes)
    logs = -sum(gammaln(x.repeat(sizes) + s * k + 1) for x, s in ((a, 1), (b, -1), (c, -1), (d, 1)))

    def tilted(theta: float) -> tuple[Array, float]:
        totals = np.logaddexp.reduceat(logs + theta * k, starts)
        return np.exp(logs + theta * k - totals.repeat(sizes)), math.fsum(totals)

    # At either end of the total's range, no θ would give a mean of exactly 0.
    near = 0.25 if k.min() == 0 else -0.25
    chances, scale = tilted(brentq(lambda x: tilted(x)[0] @ k - near, -100, 100, xtol=1e-6))
    least, total = 0, np.ones(1)
    for own, first in zip(np.split(chances, starts[1:]), k[starts].tolist(), strict=True):
        likely = np.flatnonzero(own > 1e-30)
        total = np.convolve(total, own[likely[0] : likely[-1] + 1])
        kept = np.flatnonzero(total > 1e-30)
        least, total = least + first + likely[0] + kept[0], total[kept[0] : kept[-1] + 1]
    return tilted(0)[1] - scale - math.log(total[-least])


def _whole(count: float) -> float:
    return int(count) if count < math.inf else count


@dataclass
class _CountedTables(Counter):
    arrangements: float
    scores: Array
    probabilities: Array
    own: float
    link: Scorer = unchanged
    whole: bool = True
    equally_likely = False

    def count(self, feature: int) -> Counted:
        order, tie = np.argsort(self.scores), TIE * (1 + abs(self.own))
        ends = self.own - tie, self.own + tie
        return Counted(self.scores[order], self.probabilities[order], *ends, self.link)


@dataclass(frozen=True, kw_only=True, eq=False)
class TableStatistic(TestStatistic):
    # (strata, rows, columns). No row or column is empty in every stratum.
    counts: Integers
    # None for a chi-squared statistic that gives its own Cramér's V.
    estimate: float | None
    upper_tail: bool = True
    # Whether a count adds as much to the statistic in any cell.
    symmetric: ClassVar[bool] = False

    @cached_property
    def plan(self) -> Tables:
        return Tables(self.counts)

    @cached_property
    def cells(self) -> Array:
        return self.counts.sum(axis=0, dtype=float).reshape(-1, 1)

    @cached_property
    def expected(self) -> Array:
        rows, columns = self.plan.rows, self.plan.columns
        return np.einsum("ki,kj->ij", rows / rows.sum(axis=1)[:, None], columns).reshape(-1, 1)

    @cached_property
    def own(self) -> float:
        return float(self.scorer(CPU)(self.cells)[0])

    @property
    def effect(self) -> float:
        if self.estimate is not None:
            return self.estimate
        return math.sqrt(min(self.own / self.largest() / (min(self.counts.shape[1:]) - 1), 1))

    def largest(self) -> int:
        """What chi-squared is for a 2 × 2 table with all its counts on a diagonal."""
        return self.plan.n

    def units(self, null: Null, design: Design, backend: Backend) -> Units:
        return Units(self.plan)

    @abstractmethod
    def scorer(self, drawer: KernelBackend) -> Scorer: ...

    def tie(self) -> float:
        return TIE * (1 + self.own)

    def link(self, scores: Array) -> Array:
        return scores

    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        backend, plan, score = resampler.backend, self.plan, self.scorer(resampler.drawer)
        own, tie = self.own, self.tie()
        numbers = [float(self.link(np.array([own]))[0]), self.effect, own - tie, own + tie]
        row = backend.asarray([numbers])
        observed = Observed(
            row[:, :1], row[:, 1:2], row[:, 2:3], row[:, 3:], row[:, 3:] > -math.inf
        )

        def values(batch: Batch) -> Array:
            return backend.asarray(score(plan.cells(resampler, batch))[None, :])

        return BoundTest(values, plan.cost, observed, self.link)

    def term(self, cell: int, counts: Integers) -> Array:
        """What each of these counts in a cell adds to a table's tally: (counts, tally_width)."""
        raise NotImplementedError

    @property
    def tally_width(self) -> int:
        return 1

    def of_tallies(self, tallies: Array) -> Array:
        return tallies[:, 0]

    def of_first_cell(self, counts: Integers, chances: Array) -> Array:
        """Of 2 × 2 tables, whose margins give the other cells."""
        change = (counts - self.cells[0]) * np.array([[1], [-1], [-1], [1]])
        return self.scorer(CPU)(self.cells + change)

    def _count_first_cell(self, most: float) -> Counter | None:
        """It is a sum of hypergeometrics, one for each stratum."""
        rows, columns = self.plan.rows, self.plan.columns
        ranges = np.hstack([rows, columns]).min(axis=1)
        if ranges.sum() + 1 > most:
            return None
        tables = _whole(math.prod((ranges + 1.0).tolist()))
        bounds, values = 2 * np.arange(len(rows) + 1), np.tile([0, 1], len(rows))
        urns = Urns(values, columns[:, ::-1].ravel(), bounds, rows[:, 0].copy())
        try:
            counts, chances = urns.distribution(urns.checked_size())
        except UncountableError as error:
            raise ValueError(f"The tables are many, and {error}. {self.remedy()}") from None
        first = int(self.cells[0, 0])
        own = self.of_first_cell(np.array([first]), chances[counts == first].sum(keepdims=True))
        scores = self.of_first_cell(counts, chances)
        return _CountedTables(tables, scores, chances, float(own[0]), self.link)

    def remedy(self) -> str:
        return SAMPLE

    def counter(self, data: CompleteCases, units: Units, demand: Demand) -> Counter | None:
        if self.counts.shape[1:] == (2, 2):
            return self._count_first_cell(demand.resamples)
        try:
            every = Enumeration(self.plan, self.term, demand.resamples, symmetric=self.symmetric)
            found = every.tallies(self.tally_width)
        except TooManyTablesError as error:
            if demand.resamples < math.inf:
                return None
            raise ValueError(
                f"These margins have at least {error.args[0]:.2g} tables, and counting them would "
                f"pass the limit of {error.args[1]:,} numbers. {SAMPLE}"
            ) from None
        own = sum(map(self.term, range(len(self.cells)), self.cells.astype(np.int64)))
        tables, score = _whole(every.tables), float(self.of_tallies(own)[0])
        if isinstance(found, Halves):  # The statistic is then its tally, but for a constant.
            p = found.tail(float(np.sum(own)) - TIE * (1 + score))
            sides = np.array([-np.inf, score]), np.array([1 - p, p])
            return _CountedTables(tables, *sides, score, whole=False)
        return _CountedTables(tables, self.of_tallies(found[0]), found[1], score, self.link)


@dataclass(frozen=True, kw_only=True, eq=False)
class Divergence(TableStatistic):
    """A sum over the cells, of a function of each one's count and its expected count."""

    terms: Callable[[Array, Array], Array]

    def scorer(self, drawer: KernelBackend) -> Scorer:
        expected = drawer.asarray(self.expected)
        return lambda cells: self.terms(cells, expected).sum(axis=0)

    def term(self, cell: int, counts: Integers) -> Array:
        return self.terms(counts[:, None], self.expected[cell])


@dataclass(frozen=True, kw_only=True, eq=False)
class Improbability(TableStatistic):
    """−log of the table's probability, Π rows! · Π columns! / (n! · Π cells!). Fisher's."""

    symmetric = True

    @cached_property
    def _of_margins(self) -> float:
        margins = [*self.plan.rows[0].tolist(), *self.plan.columns[0].tolist()]
        return math.fsum(math.lgamma(x + 1) for x in margins) - math.lgamma(self.plan.n + 1)

    def scorer(self, drawer: KernelBackend) -> Scorer:
        known, constant = drawer.asarray(self.plan.log_factorials), self._of_margins

        def score(cells: Array) -> Array:
            out = drawer.zeros(cells.shape[1:], np.float64)
            drawer.run("log_factorial_sums", cells, known, out)
            return out - constant

        return score

    def tie(self) -> float:
        return super().tie() + 4 * EPSILON * math.sqrt(len(self.cells)) * abs(self._of_margins)

    def _least(self, cell: int) -> int:
        i, j = divmod(cell, self.counts.shape[2])
        return max(int(self.plan.rows[0, i] + self.plan.columns[0, j]) - self.plan.n, 0)

    def term(self, cell: int, counts: Integers) -> Array:
        return log_factorial_ratios(counts, self._least(cell))[:, None]

    def of_tallies(self, tallies: Array) -> Array:
        least = (math.lgamma(self._least(cell) + 1) for cell in range(len(self.cells)))
        return tallies[:, 0] + (math.fsum(least) - self._of_margins)

    def of_first_cell(self, counts: Integers, chances: Array) -> Array:
        return 0 - np.log(np.maximum(chances, LEAST_PVALUE * EPSILON))


@dataclass(frozen=True, kw_only=True, eq=False)
class StratifiedImprobability(Improbability):
    """−log of the probability of the first cells' total. Only counting gives it."""

    @cached_property
    def _counter(self) -> Counter:
        counter = self._count_first_cell(math.inf)
        assert counter
        return counter

    def counter(self, data: CompleteCases, units: Units, demand: Demand) -> Counter:
        return self._counter

    @cached_property
    def own(self) -> float:
        assert isinstance(self._counter, _CountedTables)
        return own if (own := self._counter.own) < UNDERFLOW else _surprise(self.counts)

    def remedy(self) -> str:
        return "Use statistic='chi2', which can be sampled."


@dataclass(frozen=True, kw_only=True, eq=False)
class MantelHaenszel(TableStatistic):
    """d′V⁻d, where d is the summed table less its mean (Landis, Heyman and Koch 1978).

    A stratum adds n²/(n − 1) · (diag p − pp′) ⊗ (diag q − qq′) to V, for margins n·p and n·q.
    """

    def largest(self) -> int:
        return self.plan.n - len(self.counts)

    @cached_property
    def whitening(self) -> Array:
        """(degrees of freedom, cells). Strata that share no rows or columns leave V singular."""
        _, r, c = self.counts.shape
        remedy = "Merge some rows or columns."
        refuse_past((r - 1) * (c - 1), MOST_FREE_CELLS, "With strata, (r - 1)(c - 1)", remedy)
        n = self.plan.rows.sum(axis=1, dtype=float)[:, None]
        # The largest row and column are left out, since the others would nearly cancel them.
        kept = [np.argsort(x.sum(axis=0))[:-1] for x in (self.plan.rows, self.plan.columns)]
        p, q = (x[:, own] for x, own in zip((self.plan.rows, self.plan.columns), kept, strict=True))
        variance, step = np.zeros(((r - 1) ** 2, (c - 1) ** 2)), 2**22 // (r * r + c * c) + 1
        for own in (slice(at, at + step) for at in range(0, len(n), step)):
            a, b = (
                (x[own, :, None] * (n[own, None] * np.eye(x.shape[1]) - x[own, None, :]))
                .reshape(len(n[own]), -1) for x in (p, q)
            )  # fmt: skip
            variance += (a / (n[own] ** 2 * (n[own] - 1))).T @ b
        size = (r - 1) * (c - 1)
        variance = variance.reshape(r - 1, r - 1, c - 1, c - 1).swapaxes(1, 2).reshape(size, size)
        scale = np.where(variance.diagonal() > 0, variance.diagonal(), np.inf) ** -0.5
        sizes, axes = np.linalg.eigh(variance * scale * scale[:, None])
        real = sizes > 64 * size * EPSILON
        whitening = np.zeros((real.sum(), r * c))
        cells = (kept[0][:, None] * c + kept[1]).ravel()
        whitening[:, cells] = (axes[:, real] / np.sqrt(sizes[real])).T * scale
        return whitening

    def scorer(self, drawer: KernelBackend) -> Scorer:
        whitening, expected = map(drawer.asarray, (self.whitening, self.expected))
        return lambda cells: ((whitening @ (cells - expected)) ** 2).sum(axis=0)

    def term(self, cell: int, counts: Integers) -> Array:
        tallies = np.zeros((len(counts), len(self.cells)))
        tallies[:, cell] = counts
        return tallies

    @property
    def tally_width(self) -> int:
        return len(self.cells)

    def of_tallies(self, tallies: Array) -> Array:
        return self.scorer(CPU)(tallies.T)


@dataclass(frozen=True, kw_only=True, eq=False)
class FirstCell(TableStatistic):
    """For a one-sided test of 2 × 2 tables: any statistic that rises with the first cell."""

    # From that cell's excess over its mean.
    of_excess: Scorer

    def scorer(self, drawer: KernelBackend) -> Scorer:
        expected = float(self.expected[0, 0])
        return lambda cells: cells[0] - expected

    def tie(self) -> float:
        return 0.25

    def link(self, scores: Array) -> Array:
        return self.of_excess(scores)
