"""P-values from counts of extreme resamples."""

from typing import Literal, NamedTuple

from reshuffle._arrays import Array, as_float, namespace
from reshuffle._backends.base import Backend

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

    def tally(self, features: slice, scores: Array, backend: Backend) -> Array:
        """Some features' hits in a batch, as (2, features)."""
        scores = abs(scores) if self.tail == "absolute" else scores
        return backend.tail_counts(scores, self.low[features, :], self.high[features, :])

    def hits(self, counts: Array) -> Array:
        """The hits in the tail that decides, as (features, 1)."""
        upper, lower = counts[0, :], counts[1, :]
        if self.tail == "double":
            return as_float(namespace(counts).minimum(upper, lower))[:, None]
        return as_float(lower if self.tail == "less" else upper)[:, None]

    @property
    def sides(self) -> int:
        return 2 if self.tail == "double" else 1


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
