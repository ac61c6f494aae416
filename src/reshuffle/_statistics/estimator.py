"""A statistic for the bootstrap and the jackknife: by name, and made ready for one data set."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reshuffle._arrays import Array, as_float, as_result, namespace
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._plans import Blocks
from reshuffle._statistics.rounding import subtract


class Scheme(NamedTuple):
    """How some rows are resampled. The source draws units: clusters, or else the rows."""

    source: Resampler
    clusters: Segments | None = None
    # Of the units.
    strata: Segments | None = None
    # Runs of rows about as long as a block bootstrap's, for the jackknife to delete.
    blocks: Segments | None = None

    @property
    def block_rows(self) -> int:
        """A block's length as a whole number that leaves at least two of them."""
        plan = self.source.plan
        return min(math.ceil(plan.length), plan.n // 2) if isinstance(plan, Blocks) else 1

    def row_counts(self, batch: Batch) -> Array:
        return self.source.counts(batch, self.clusters)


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
    # The same for each cluster or block, with the rest of its stratum weighted up to replace it.
    leave_unit_out: Callable[[], Array] | None = None
    studentize: Callable[[], Studentized] | None = None


def origin_gap(first: Array | None, second: Array | None) -> Array | None:
    return None if first is None else subtract(first, second)


def from_zero(origin: Array | None, values: Array) -> Array:
    return values if origin is None else as_float(origin) + values


class Named(ABC):
    """A statistic with a fast path. Called, it is the plain formula."""

    # The number of paired columns that it takes.
    columns: int = 1

    @abstractmethod
    def prepare(self, columns: Sequence[Array], scheme: Scheme) -> Estimator: ...

    @abstractmethod
    def formula(self, *columns: Array) -> Array:
        """From (k, n) arrays to (k, 1)."""

    def __call__(self, *samples: Array, axis: int = -1) -> Array:
        xp = namespace(samples[0])
        moved = xp.broadcast_arrays(*(xp.moveaxis(x, axis, -1) for x in samples))
        value = self.formula(*(xp.reshape(x, (-1, x.shape[-1])) for x in moved))
        return as_result(xp.reshape(value, moved[0].shape[:-1]))

    def first_minus_second(self, x: Array, y: Array, axis: int = -1) -> Array:
        return self(x, axis=axis) - self(y, axis=axis)

    def of_pairs(self) -> "Named | None":
        """First minus second as one statistic of paired columns, if that serves better than two."""
        return None
