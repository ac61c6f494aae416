"""A statistic for the bootstrap and the jackknife: by name, and made ready for one data set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reshuffle._arrays import Array, as_float
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._statistics.rounding import subtract


class Studentized(NamedTuple):
    """The data's standard error, and a batch's statistics with theirs."""

    error: Array
    replicate: Callable[[Batch], tuple[Array, Array]]
    cost: Cost


@dataclass(kw_only=True)
class Estimator:
    """Values are measured from `origin`, so that an offset in the data costs them no digits."""

    # It keeps the data's dtype: float64 would round a 64-bit timestamp.
    origin: Array | None = None
    # (features, 1)
    estimate: Array
    # (features, resamples)
    replicate: Callable[[Batch], Array]
    cost: Cost
    # (features, n): the statistic without each row.
    leave_one_out: Callable[[], Array]
    studentize: Callable[[], Studentized] | None = None


def origin_gap(first: Array | None, second: Array | None) -> Array | None:
    return None if first is None else subtract(first, second)


def from_zero(origin: Array | None, values: Array) -> Array:
    return values if origin is None else as_float(origin) + values


class Named(ABC):
    """A statistic with a fast path. Called, it is the plain formula."""

    # The number of paired columns that it takes.
    columns: int = 1
    # Whether its estimator can `studentize`. If not, each resample needs a jackknife of its own.
    has_error_formula: bool = True

    @abstractmethod
    def prepare(self, columns: Sequence[Array], source: Resampler) -> Estimator: ...

    @abstractmethod
    def __call__(self, *samples: Array, axis: int = -1) -> Array: ...

    def difference(self) -> "Named":
        """This statistic of one column, minus the same of a second that is paired with it."""
        return Difference(self)


class Difference(Named):
    columns, has_error_formula = 2, False

    def __init__(self, statistic: Named) -> None:
        self.statistic = statistic

    def __call__(self, *samples: Array, axis: int = -1) -> Array:
        first, second = (self.statistic(x, axis=axis) for x in samples)
        return first - second

    def prepare(self, columns: Sequence[Array], source: Resampler) -> Estimator:
        a, b = (self.statistic.prepare([x], source) for x in columns)
        return Estimator(
            origin=origin_gap(a.origin, b.origin),
            estimate=a.estimate - b.estimate,
            replicate=lambda batch: a.replicate(batch) - b.replicate(batch),
            cost=Cost.in_turn([a.cost, b.cost], 16 * a.estimate.shape[0]),
            leave_one_out=lambda: a.leave_one_out() - b.leave_one_out(),
        )
