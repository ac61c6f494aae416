"""Circular shifts."""

import math

import numpy as np

from reshuffle._arrays import Array, Integers, fused, namespace, widened
from reshuffle._backends import Cost
from reshuffle._engine.loop import Batch
from reshuffle._plans.plan import Plan, rankable_product
from reshuffle._plans.replacement import Replacement
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.sums import Products, Sums, by_partner, pairs_of


@fused
def _rotated(shifts: Array, places: Array, ends: Array, sizes: Array) -> Array:
    moved = places + shifts
    moved -= namespace(moved).astype(moved >= ends, moved.dtype) * sizes
    return moved


class Shifts(Plan):
    """Each stratum's rows are rotated by any amount. Its dependence survives, but for one seam."""

    def __init__(self, bounds: Integers) -> None:
        self.bounds, self.n, self.sizes = bounds, int(bounds[-1]), np.diff(bounds)
        self.count = rankable_product(self.sizes.tolist())
        self.strata = np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)
        # Each row's place, and its stratum's end and size. Unsigned, twice n fits in 32 bits.
        own = [np.arange(self.n), bounds[1:][self.strata], self.sizes[self.strata]]
        self.geometry = np.array(own, np.uint32)[:, None, :]
        # A rank's digits, in the mixed radix of the sizes, are the strata's shifts.
        self.digits = np.cumprod(np.r_[1, self.sizes[:-1]])

    def log10_count(self) -> float:
        return sum(map(math.log10, self.sizes.tolist()))

    def _shifts(self, resampler: Resampler, batch: Batch) -> Array:
        """(resamples, strata)."""
        if resampler.ranked:
            ranks = resampler.ranks(batch).view(np.int64)[:, None]
            return ranks // resampler.table("digits") % resampler.table("sizes")
        # A stratum's first draw with replacement is uniform over its rows.
        starts = resampler.table("bounds")[:-1]
        return Replacement(self.bounds).indices(resampler, batch)[:, starts] - starts

    def indices(self, resampler: Resampler, batch: Batch) -> Array:
        shifts = self._shifts(resampler, batch).astype(np.uint32)
        if len(self.sizes) > 1:
            shifts = resampler.drawer.take(shifts, resampler.table("strata")[None, :])[:, 0, :]
        return _rotated(shifts, *resampler.table("geometry")).view(np.int32)

    def added_products(self, resampler: Resampler, products: Products) -> Sums:
        drawer, pairs, features = resampler.drawer, pairs_of(products), products[0][0].shape[0]
        if drawer is not resampler.backend:
            return super().added_products(resampler, products)
        terms = [drawer.stacked([widened(pair[at], features) for pair in pairs]) for at in (0, 1)]
        bounds, columns = resampler.table("bounds"), len(terms[0])

        def add(batch: Batch) -> list[Array]:
            shifts = drawer.as_indices(self._shifts(resampler, batch))
            sums = drawer.add("shifted_products", (columns, batch.rows), shifts, bounds, *terms)
            return by_partner(sums.reshape(len(pairs), features, -1).swapaxes(0, 1), products)

        drawn = 6 * len(self.sizes) if resampler.ranked else self.n
        return Sums(add, Cost(48.0 * columns + 4 * drawn, 0.2 * columns * self.n + 2 * drawn))
