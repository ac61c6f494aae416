"""Draws with replacement."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._backends import Cost
from reshuffle._engine.loop import Batch
from reshuffle._plans.plan import Plan
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.sums import Sums, by_term

# Past this, drawing values at random misses the cache, and counting draws in bytes does not.
MOST_CACHED_ROWS = 2**17


class DrawnPlan(Plan):
    """One kernel lists a resample's rows or counts them, and others add terms as they draw."""

    kernel: str

    @abstractmethod
    def drawing(self, resampler: Resampler, batch: Batch) -> tuple[Any, ...]:
        """The first arguments of each of those kernels."""

    def fill(self, resampler: Resampler, batch: Batch, out: Array, rows: Array = None) -> None:
        counted = False
        resampler.drawer.draw(self.kernel, (*self.drawing(resampler, batch), counted), out, rows)

    def weights(self, resampler: Resampler, batch: Batch, groups: int) -> Array:
        out, counted = resampler.drawer.zeros((1, batch.rows, self.n), np.int32), True
        resampler.drawer.draw(self.kernel, (*self.drawing(resampler, batch), counted), out[0])
        return out

    def added_by(
        self, kernel: str, resampler: Resampler, terms: Sequence[Array], packed: Any, per_row: float
    ) -> Sums:
        """`per_row` is the kernel's nanoseconds for each row of a resample."""
        drawer, n, columns = resampler.drawer, self.n, len(terms) * len(terms[0])

        def add(batch: Batch) -> Array:
            return drawer.add(
                kernel, (columns, batch.rows), *self.drawing(resampler, batch), packed
            )

        nanoseconds = per_row * n * (1 + columns / 8) + 4 * columns
        return by_term(add, terms, Cost((48 + n / 64) * columns, nanoseconds))


class Replacement(DrawnPlan):
    """Each stratum is refilled with draws from its own rows.

    With `omit_one`, a random row of each stratum sits the resample out (Hesterberg's
    bootknife). That raises a mean's variance by n / (n − 1), as Rao and Wu's weights do,
    and needs no weights, so it serves callables too.
    """

    kernel = "replacements"

    def __init__(self, bounds: Integers, *, omit_one: bool = False) -> None:
        self.bounds, self.n, self.omit_one = bounds, int(bounds[-1]), omit_one
        self.independent_rows = len(bounds) == 2 and not omit_one

    def drawing(self, resampler: Resampler, batch: Batch) -> tuple[Any, ...]:
        return resampler.key, batch.start, resampler.table("bounds"), self.omit_one

    def added_sums(self, resampler: Resampler, terms: Sequence[Array], groups: int) -> Sums:
        drawer = resampler.drawer
        if drawer.has_scratch and self.n > MOST_CACHED_ROWS:
            return self.added_by("counted_sums", resampler, terms, drawer.stacked(terms), 0.35)
        return self.added_by("replacement_sums", resampler, terms, drawer.pack(terms), 0.35)
