"""Romano and Tirlea's studentized autocorrelation (arXiv:2009.03170)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, fused, largest, namespace, row_major
from reshuffle._engine.loop import Batch
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler
from reshuffle._plans.shuffles import shuffling
from reshuffle._statistics import critical
from reshuffle._statistics.protocol import BoundTest, Narrowed, Observed, outputs_and_features_with
from reshuffle._statistics.rounding import EPSILON, Standardised, adding_error, standardise
from reshuffle._statistics.ties import quotient_range
from reshuffle._statistics.tiles import Binder, FastTest

LEAST_PAIRS = 3


def default_bandwidth(n: int) -> int:
    """⌊n^(1/3)⌋ + 1. The floating-point cube root of 1000 is below 10."""
    nearest = round(math.cbrt(n))
    return nearest + (nearest**3 <= n)


def _of_autocorrelation(sums: Sequence[Array]) -> Array:
    """Equation 2.12 as printed. With −2ρν, as in 2.9, the test rejects far too often."""
    rho, _, variance, cross, of_squares = sums
    return variance - rho * (cross - rho * of_squares)


def _of_autocovariance(sums: Sequence[Array]) -> Array:
    return sums[2]


class _Formula(NamedTuple):
    """From `Backend.lagged_sums` to the statistic, √n·ρ over its estimated spread."""

    variance: Callable[[Sequence[Array]], Array] | None
    floor: float | None
    n: int
    reach: int

    @property
    def rounding(self) -> float:
        return 8 * adding_error(self.n, EPSILON)

    def _variance(self, sums: Sequence[Array]) -> Array:
        xp = namespace(sums[0])
        if self.variance is None:
            return xp.ones_like(sums[0])
        floor = sums[1] / 4 if self.floor is None else xp.full_like(sums[1], self.floor)
        return xp.maximum(self.variance(sums), floor)

    def measure(self, sums: Sequence[Array], error: Array) -> tuple[Array, Array, Array]:
        """The statistic, ρ and the spread, given the data's rounding error."""
        xp, variance = namespace(error), self._variance(sums)
        # Products that are all alike have a variance that is the square of their errors.
        noise = (self.rounding + 8 * error) ** 2 * (2 * self.reach + 1)
        rho = xp.where(xp.abs(sums[0]) > self.rounding, sums[0], 0.0)
        spread = xp.sqrt(xp.where(variance > noise, variance, 0.0))
        return xp.where(rho == 0, 0.0, math.sqrt(self.n) * rho / spread), rho, spread


@fused
def _resampled(sums: Sequence[Array], error: Array, formula: _Formula) -> Array:
    return formula.measure(sums, error)[0]


@fused
def _observed(
    sums: Sequence[Array], data: Standardised, formula: _Formula, longest: int
) -> Observed:
    xp, (_, _, n, reach), rounding = namespace(data.z), formula, formula.rounding
    statistic, rho, spread = formula.measure(sums, data.error)
    slack = (8 * data.error * math.sqrt(reach + 1) + rounding * (reach + 1)) * (
        1 + reduce(xp.maximum, map(abs, sums))
    )
    error = (8 * data.error * largest(xp.abs(data.z)) + rounding) * n / (n - longest)
    low, high = quotient_range(
        math.sqrt(n) * rho, math.sqrt(n) * error, spread, xp.where(spread > 0, slack / spread, 0.0)
    )
    return Observed(statistic, rho, low, high, xp.broadcast_to(data.length > 0, rho.shape))


@dataclass(frozen=True, kw_only=True)
class Autocorrelation(FastTest):
    """Its scores are lag by lag: (lags · features, resamples)."""

    # The variance of √n·ρ, from `Backend.lagged_sums`. Without it, that is taken as 1.
    variance: Callable[[Sequence[Array]], Array] | None
    estimate_label: str | None = "autocorrelation"
    lags: Sequence[int] = (1,)
    bandwidth: int | None = None
    floor: float | None = None

    def critical(self, data: CompleteCases, tail: float) -> float:
        return critical.normal(tail)

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        # A range may be too long to look through.
        longest = self.lags[-1] if isinstance(self.lags, range) else max(self.lags)
        if longest > (most := (n := data.design.n) - LEAST_PAIRS):
            remedy = f"Use lags up to {most}." if most > 0 else "It needs a longer series."
            raise DesignError(
                f"Lag {longest} leaves fewer than {LEAST_PAIRS} pairs in {n} observations. {remedy}"
            )
        return partial(self._bind, resampler)

    def narrowed(
        self, data: CompleteCases, resampler: Resampler, bound: BoundTest, wanted: Array
    ) -> Narrowed | None:
        chosen, features, rows = outputs_and_features_with(wanted, data)
        lags = [*compress(self.lags, chosen)]
        fewer = replace(self, lags=lags, outputs=(len(lags),))
        return fewer._by_tiles(data.subset(features), resampler), rows

    def _bind(self, resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
        backend, xp, data = resampler.backend, resampler.backend.xp, standardise(samples[0])
        features, n = data.z.shape
        d = row_major(data.z * math.sqrt(n))
        reach = min(default_bandwidth(n) if self.bandwidth is None else self.bandwidth, n)
        formula = _Formula(self.variance, self.floor, n, reach)

        def sums(indices: Array) -> list[Array]:
            return backend.lagged_sums(d, indices, self.lags, reach if self.variance else None)

        def flat(x: Array) -> Array:
            return xp.reshape(x, (len(self.lags) * features, -1))

        cost = backend.lagged_cost(features, n, len(self.lags))
        in_place = backend.has_scratch and features == 1 and not resampler.ranked

        def score(batch: Batch) -> Array:
            if not in_place:
                return flat(_resampled(sums(resampler.indices(batch)), data.error, formula))
            shape = 5 if self.variance else 1, len(self.lags), 1, batch.rows
            given = d[0], np.array(self.lags, np.int64), reach if self.variance else 0
            found = resampler.drawer.add(
                "shuffled_lagged_sums", shape, *shuffling(resampler, batch), *given
            )
            return flat(_resampled(list(found), data.error, formula))

        as_observed = sums(backend.as_indices(backend.arange(0, n))[None, :])
        return BoundTest(
            score,
            cost._replace(bytes=cost.bytes - 4 * n) if in_place else cost,
            Observed._make(map(flat, _observed(as_observed, data, formula, max(self.lags)))),
        )


STATISTICS = {
    "autocorrelation": Autocorrelation(
        label="studentized autocorrelation", variance=_of_autocorrelation
    ),
    "autocovariance": Autocorrelation(
        label="studentized autocovariance", variance=_of_autocovariance
    ),
    "plain": Autocorrelation(label="unstudentized autocorrelation", variance=None),
}
