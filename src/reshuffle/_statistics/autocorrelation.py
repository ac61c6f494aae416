"""Romano and Tirlea's studentized autocorrelation (arXiv:2009.03170)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from reshuffle._arrays import Array, as_float, fused, largest, namespace, places, row_major, total
from reshuffle._backends.resampler import Resampler
from reshuffle._statistics.rounding import EPSILON, Standardised, adding_error, standardise
from reshuffle._statistics.scorer import Scorer, quotient_range

STATISTICS = ("autocorrelation", "autocovariance", "plain")


def default_bandwidth(n: int) -> int:
    """⌊n^(1/3)⌋ + 1. The floating-point cube root of 1000 is below 10."""
    nearest = round(math.cbrt(n))
    return nearest + (nearest**3 <= n)


class _Formula(NamedTuple):
    """From `Backend.lagged_sums` to the statistic, √n·ρ over its estimated spread."""

    name: str
    floor: float | None
    n: int
    reach: int

    @property
    def rounding(self) -> float:
        return 8 * adding_error(self.n, EPSILON)

    def _variance(self, sums: Sequence[Array]) -> Array:
        xp = namespace(sums[0])
        if self.name == "plain":
            return xp.ones_like(sums[0])
        rho, squares, variance, cross, of_squares = sums
        if self.name == "autocorrelation":
            # Equation 2.12 as printed. With −2ρν, as in 2.9, the test rejects far too often.
            variance = variance - rho * (cross - rho * of_squares)
        floor = squares / 4 if self.floor is None else xp.full_like(squares, self.floor)
        return xp.maximum(variance, floor)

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
) -> tuple[Array, ...]:
    xp, (_, _, n, reach), rounding = namespace(data.z), formula, formula.rounding
    statistic, rho, spread = formula.measure(sums, data.error)
    slack = (8 * data.error * math.sqrt(reach + 1) + rounding * (reach + 1)) * (
        1 + reduce(xp.maximum, map(abs, sums))
    )
    error = (8 * data.error * largest(xp.abs(data.z)) + rounding) * n / (n - longest)
    low, high = quotient_range(
        math.sqrt(n) * rho, math.sqrt(n) * error, spread, xp.where(spread > 0, slack / spread, 0.0)
    )
    return low, high, statistic, rho, xp.broadcast_to(data.length > 0, rho.shape)


@dataclass(frozen=True)
class Autocorrelation:
    """Its scores are lag by lag: (lags · features, resamples)."""

    name: str
    lags: Sequence[int]
    bandwidth: int | None
    floor: float | None

    def __call__(self, samples: Sequence[Array], source: Resampler) -> Scorer:
        backend, xp, data = source.backend, source.backend.xp, standardise(samples[0])
        features, n = data.z.shape
        d = row_major(data.z * math.sqrt(n))
        reach = min(default_bandwidth(n) if self.bandwidth is None else self.bandwidth, n)
        formula = _Formula(self.name, None if self.floor is None else float(self.floor), n, reach)

        def sums(indices: Array) -> list[Array]:
            return backend.lagged_sums(
                d, indices, self.lags, None if self.name == "plain" else reach
            )

        def flat(x: Array) -> Array:
            return xp.reshape(x, (len(self.lags) * features, -1))

        as_observed = sums(backend.as_indices(backend.arange(0, n))[None, :])
        low, high, statistic, rho, varies = map(
            flat, _observed(as_observed, data, formula, max(self.lags))
        )
        return Scorer(
            score=lambda batch: flat(_resampled(sums(source.indices(batch)), data.error, formula)),
            cost=backend.lagged_cost(features, n, len(self.lags)),
            low=low,
            high=high,
            statistic=statistic,
            estimate=rho,
            varies=varies,
        )


def _first_lag(u: Array) -> Array:
    return total(u[:, 1:] * u[:, :-1])


@fused
def _drifts(z: Array) -> Array:
    xp, n = namespace(z), z.shape[-1]
    # A random walk's n·(1 − ρ) is under 20 about 98 times in 100, whatever n is.
    walk = _first_lag(z) > max(1 - 20 / n, 0.8)
    time = (as_float(places(z, n)) - (n - 1) / 2) / math.sqrt(n * (n * n - 1) / 12)
    slope = total(z * time)
    rest = z - slope * time
    unexplained, lagged = total(rest * rest), _first_lag(rest)
    memory = xp.where(lagged > 0, lagged / unexplained, 0.0)
    # The slope's squared t, allowing for the residuals' memory, is past 6².
    trend = slope * slope * (n - 2) * (1 - memory) > 36 * unexplained * (1 + memory)
    return walk | trend


def looks_nonstationary(x: Array) -> Array:
    """Whether each series looks like a random walk or a trend."""
    return _drifts(standardise(x).z)
