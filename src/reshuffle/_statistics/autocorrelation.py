"""Romano and Tirlea's studentized autocorrelation (arXiv:2009.03170)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reshuffle._arrays import Array, largest, namespace, row_major, total
from reshuffle._backends.base import Backend
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._statistics.rounding import EPSILON, adding_error, standardise
from reshuffle._statistics.scorer import Scorer, quotient_range

STATISTICS = ("autocorrelation", "autocovariance", "plain")


def default_bandwidth(n: int) -> int:
    """⌊n^(1/3)⌋ + 1. The floating-point cube root of 1000 is below 10."""
    nearest = round(math.cbrt(n))
    return nearest + (nearest**3 <= n)


@dataclass(frozen=True)
class Autocorrelation:
    """Its scores are lag by lag: (lags · features, resamples)."""

    name: str
    lags: Sequence[int]
    bandwidth: int | None
    floor: float | None

    def _variance(self, sums: Array) -> Array:
        xp = namespace(sums)
        if self.name == "plain":
            return xp.ones_like(sums[0, ...])
        rho, squares, variance, cross, of_squares = (sums[at, ...] for at in range(5))
        if self.name == "autocorrelation":
            # Equation 2.12 as printed. With −2ρν, as in 2.9, the test rejects far too often.
            variance = variance - rho * (cross - rho * of_squares)
        floor = squares / 4 if self.floor is None else xp.full_like(squares, self.floor)
        return xp.maximum(variance, floor)

    def __call__(self, samples: Sequence[Array], source: Resampler) -> Scorer:
        backend, xp, data = source.backend, source.backend.xp, standardise(samples[0])
        features, n = data.z.shape
        d, root = row_major(data.z * math.sqrt(n)), math.sqrt(n)
        reach = min(default_bandwidth(n) if self.bandwidth is None else self.bandwidth, n)
        rounding = 8 * adding_error(n, EPSILON)
        # Products that are all alike have a variance that is the square of their errors.
        noise = (rounding + 8 * data.error) ** 2 * (2 * reach + 1)

        def measure(indices: Array) -> tuple[Array, Array, Array]:
            sums = backend.lagged_sums(
                d, indices, self.lags, None if self.name == "plain" else reach
            )
            variance = self._variance(sums)
            rho = xp.where(xp.abs(sums[0, ...]) > rounding, sums[0, ...], 0.0)
            return rho, xp.sqrt(xp.where(variance > noise, variance, 0.0)), sums

        def flat(x: Array) -> Array:
            return xp.reshape(x, (len(self.lags) * features, -1))

        def statistic(rho: Array, spread: Array) -> Array:
            return flat(xp.where(rho == 0, 0.0, root * rho / spread))

        def score(batch: Batch) -> Array:
            return statistic(*measure(source.indices(batch))[:2])

        rho, spread, sums = measure(backend.as_indices(backend.arange(0, n))[None, :])
        slack = (8 * data.error * math.sqrt(reach + 1) + rounding * (reach + 1)) * (
            1 + xp.max(xp.abs(sums), axis=0)
        )
        error = (8 * data.error * largest(xp.abs(data.z)) + rounding) * n / (n - max(self.lags))
        low, high = quotient_range(
            root * rho, root * error, spread, xp.where(spread > 0, slack / spread, 0.0)
        )
        return Scorer(
            score=score,
            cost=backend.lagged_cost(features, n, len(self.lags)),
            low=flat(low),
            high=flat(high),
            statistic=statistic(rho, spread),
            estimate=flat(rho),
            varies=xp.tile(data.length > 0, (len(self.lags), 1)),
        )


def looks_nonstationary(x: Array, backend: Backend) -> Array:
    """Whether each series looks like a random walk or a trend."""
    xp, z, n = backend.xp, standardise(x).z, x.shape[-1]

    def first_lag(u: Array) -> Array:
        return total(u[:, 1:] * u[:, :-1])

    # A random walk's n·(1 − ρ) is under 20 about 98 times in 100, whatever n is.
    walk = first_lag(z) > max(1 - 20 / n, 0.8)
    time = standardise(backend.arange(0, n)[None, :]).z
    slope = total(z * time)
    rest = z - slope * time
    unexplained = total(rest * rest)
    memory = xp.where(first_lag(rest) > 0, first_lag(rest) / unexplained, 0.0)
    # The slope's squared t, allowing for the residuals' memory, is past 6².
    trend = slope * slope * (n - 2) * (1 - memory) > 36 * unexplained * (1 + memory)
    return walk | trend
