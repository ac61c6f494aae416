"""P-values from counts of extreme resamples."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

from reshuffle._arrays import Array, as_float, fused, namespace
from reshuffle._backends.base import Backend
from reshuffle._backends.maxima import TailCounter

Tail = Literal["greater", "less", "double", "absolute"]
Z_95 = 1.959963984540054


def tail_of(alternative: str, two_sided: str) -> Tail:
    tails: dict[str, Tail] = {"greater": "greater", "less": "less"}
    return tails.get(alternative, "double" if two_sided == "double" else "absolute")


def at_most_one(p: Array) -> Array:
    return namespace(p).where(p > 1, 1.0, p)


class Thresholds(NamedTuple):
    """A resample is a hit in the upper tail from `low` up, and in the lower from `high` down."""

    tail: Tail
    low: Array
    high: Array

    @staticmethod
    def of(tail: Tail, low: Array, high: Array) -> "Thresholds":
        if tail == "absolute":
            low = namespace(low).maximum(low, -high)
        return Thresholds(tail, low, high)

    @property
    def signs(self) -> tuple[int, ...]:
        """What each tail multiplies the scores by. 0 makes them positive."""
        return {"greater": (1,), "less": (-1,), "double": (1, -1), "absolute": (0,)}[self.tail]

    def counter(self, backend: Backend) -> TailCounter:
        return TailCounter(self.signs, self.low, self.high, backend)


@fused
def pvalue_and_interval(
    counts: Sequence[Array], resamples: int, *, exact: bool
) -> tuple[Array, Array, Array]:
    """From each tail's hits. The smaller tail decides."""
    hits, sides = as_float(reduce(namespace(counts[0]).minimum, counts)), len(counts)
    p = pvalue(hits, resamples, sides, exact=exact)
    return (p, p, p) if exact else (p, *pvalue_interval(hits, resamples, sides))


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
