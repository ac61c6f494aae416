"""What a bound estimator knows of itself that decides its default interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reshuffle._arrays import Array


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


class Rates(NamedTuple):
    """For the features in `where`, the statistic is a rate, or first minus second of two."""

    where: Array
    sides: Sequence[Rate]
    correlation: Array = 0.0
    relative: bool = False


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
    # For a difference with few events: rates of them, whose interval its own must hold.
    rare: Rates | None = None
    order: Order | None = None
