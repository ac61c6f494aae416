"""What a bound estimator knows of itself that decides its default interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reshuffle._arrays import Array, as_float, fused, namespace


@fused
def is_binary(x: Array, whole: Array = 1.0) -> Array:
    """Whether each of a feature's values is all or none of a `whole` that is not negative."""
    x = as_float(x)
    both = ((x == 0) | (x == whole)) & (whole >= 0)
    return namespace(x).all(both, axis=-1, keepdims=True)


class Rate(NamedTuple):
    """The share of ones in a column. Arrays are (features, 1)."""

    share: Array
    # The rows, or with weights Kish's (Σw)² / Σw²; and the same count of clusters or blocks.
    rows: Array
    units: Array
    in_units: bool
    # The share's jackknife variance and its degrees of freedom, unless the rows are plain.
    spread: tuple[Array, Array] | None = None
    # The statistic is the share times this.
    factor: Array = 1.0
    # Or, for a spread, it is (share · (1 − share))^power times it, and the share is at most ½.
    power: float | None = None
    # Or it is this rising function of the share.
    link: Callable[[Array], Array] | None = None
    # Whether one to three hits, or misses, get Poisson's limit on the side of the range's end.
    poisson: bool = False

    def statistic(self, share: Array) -> Array:
        if self.link:
            return self.link(share)
        if self.power is None:
            return self.factor * share
        variance = namespace(share).where(share < 0.5, share * (1 - share), 0.25)
        return self.factor * variance**self.power


class Rates(NamedTuple):
    """For the features in `where`, the statistic is a rate, or first minus second of two."""

    where: Array
    sides: Sequence[Rate]
    correlation: Array = 0.0
    relative: bool = False
    # If given, the statistic is instead the ratio of this function of each, such as its odds.
    ratio_of: Callable[[Array], Array] | None = None
    # If given, the statistic is instead first minus second of these differences.
    differences: "Sequence[Rates]" = ()


class Events(NamedTuple):
    """A mean or total of amounts that, for the features in `where`, are mostly 0."""

    where: Array
    # Whether few are not 0; and Σx and √Σx².
    few: Array
    total: Array
    length: Array
    # From the size of an event, the rate of such events that would give this statistic.
    rate: Callable[[Array], Rate]


class Order(NamedTuple):
    """The statistic is the quantile q of this sorted data, which is measured from the origin."""

    ordered: Array
    q: float
    independent: bool


class Skew(NamedTuple):
    """The statistic is nearly a mean, so its jackknife values show how skewed it is."""

    of_squares: bool
    # For clusters, the size of the rows' skewness. Few or unequal clusters look skewed by chance.
    of_rows: Callable[[], Array] | None = None


class Numerator(NamedTuple):
    """Its size in standard errors, and that size's correlation with the divisor's."""

    t: Array
    correlation: Array


class Pole(NamedTuple):
    """The statistic divides by an estimate that may have either sign."""

    # That divisor's size in standard errors, and their degrees of freedom.
    t: Array
    freedom: Array
    # The quotient's share of the statistic's standard error, or NaN if that is unknown; and its
    # correlation with that size.
    error: Array
    correlation: Array
    # Given for a lift, which divides by the size, and so keeps this one's sign across the pole.
    numerator: Numerator | None = None


@dataclass(frozen=True)
class Advice:
    """With nothing set, the interval is BCa at levels widened by t, which serves any statistic."""

    # Whether each resample's standard error is cheap, and makes a good pivot.
    studentize: bool = False
    # The statistic's range.
    least: float = -math.inf
    most: float = math.inf
    # The features whose data keeps the statistic from being negative.
    positive: Callable[[], Array] | None = None
    # If given, those features stay above this instead, and are studentized as log(value − floor).
    floor: float | None = None
    rates: Rates | None = None
    events: Callable[[], Events | None] | None = None
    # With few events, or few pairs out of order: rates, whose interval its own must hold.
    rare: Rates | None = None
    order: Order | None = None
    skew: Skew | None = None
    poles: Sequence[Pole] = ()
