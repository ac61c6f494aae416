"""P-values from counts of extreme resamples."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, fused, namespace
from reshuffle._engine.loop import Accumulator, Tally, joined
from reshuffle._plans import Resampler
from reshuffle._statistics.protocol import Observed, Tail

Z_95 = 1.959963984540054
# What each tail multiplies the scores by. 0 makes them positive.
SIGNS = {"greater": (1,), "less": (-1,), "double": (1, -1), "absolute": (0,)}


class PValues(NamedTuple):
    """Each is (features, 1). `low` and `high` bound the p-value that enumeration would give."""

    pvalue: Array
    low: Array
    high: Array
    adjusted: Array | None = None


def at_most_one(p: Array) -> Array:
    return np.minimum(p, 1.0) if type(p) is np.ndarray else namespace(p).where(p > 1, 1.0, p)


def pvalue(hits: Array, resamples: int, sides: int, *, exact: bool) -> Array:
    """An enumeration holds the observed arrangement. A sample has it added."""
    if exact:
        return at_most_one(sides * namespace(hits).where(hits > 0, hits, 1.0) / resamples)
    return at_most_one(sides * (hits + 1) / (resamples + 1))


def pvalue_interval(hits: Array, resamples: int, sides: int) -> tuple[Array, Array]:
    """Wilson's 95% interval."""
    xp = namespace(hits)
    centre = hits + Z_95**2 / 2
    reach = Z_95 * xp.sqrt(hits * (1 - hits / resamples) + Z_95**2 / 4)
    scale = sides / (resamples + Z_95**2)
    low, high = xp.where(hits > 0, centre - reach, 0.0) * scale, (centre + reach) * scale
    return at_most_one(low), xp.where((hits == resamples) | (high > 1), 1.0, high)


@fused
def from_counts(counts: Sequence[Array], resamples: int, *, exact: bool) -> PValues:
    """From each tail's hits. The smaller tail decides."""
    hits, sides = as_float(reduce(namespace(counts[0]).minimum, counts)), len(counts)
    p = pvalue(hits, resamples, sides, exact=exact)
    return PValues(p, p, p) if exact else PValues(p, *pvalue_interval(hits, resamples, sides))


@fused
def critical_values(low: Array, high: Array, signs: Sequence[int]) -> list[Array]:
    """For each tail, the least `signed` score that is a hit."""
    ends = {1: low, -1: -high, 0: namespace(low).maximum(low, -high)}
    return [ends[sign] for sign in signs]


@fused
def _added(a: Sequence[Array], b: Sequence[Array]) -> Sequence[Array]:
    return [x + y for x, y in zip(a, b, strict=True)]


class _TailTally:
    def __init__(self, tails: "TailCounts") -> None:
        self._tails, self._counts = tails, [dict[int, Array]() for _ in tails.signs]

    def update(self, features: slice, values: Array) -> None:
        tails = self._tails
        upper, lower = tails.backend.tail_counts(
            abs(values) if 0 in tails.signs else values,
            tails.low[features, :],
            tails.high[features, :],
        )
        for sign, counts in zip(tails.signs, self._counts, strict=True):
            counts[features.start] = lower if sign < 0 else upper

    def summary(self) -> list[Array]:
        return [joined(counts) for counts in self._counts]


class TailCounts(Accumulator):
    """For each tail, counts of resamples whose score is at least as extreme as the data's.

    A score is a hit in the upper tail from `low` up, and in the lower from `high` down.
    """

    # Whether its tiles may be `Rough`.
    reads_rough = False

    def __init__(self, observed: Observed, tail: Tail, resampler: Resampler) -> None:
        self.signs, self.low, self.high = SIGNS[tail], observed.low, observed.high
        self.backend, self.resamples, self.exact = (
            resampler.backend,
            resampler.resamples,
            resampler.exact,
        )
        if 0 in self.signs:
            self.low = self.backend.xp.maximum(self.low, -self.high)

    def start(self, resamples: range) -> Tally:
        return _TailTally(self)

    def merge(self, earlier: Sequence[Array], later: Sequence[Array]) -> Sequence[Array]:
        return _added(earlier, later)

    def finish(self, summary: Sequence[Array]) -> PValues:
        return from_counts(summary[: len(self.signs)], self.resamples, exact=self.exact)
