"""Plans whose resamples are bit masks, shaped (resamples, groups, words), with row i at bit i."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from reshuffle._arrays import Array, bounds_of
from reshuffle._engine.loop import Batch
from reshuffle._plans.plan import Plan
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.sums import Sums, by_term, cell_cost

MOST_KEPT_BYTES = 2**26


class MaskedPlan(Plan):
    masked = True
    # What a set bit and a clear one multiply their rows by.
    bit_weights = (1, 0)

    @abstractmethod
    def draw_masks(self, resampler: Resampler, batch: Batch, words: int) -> Array: ...

    def masks(self, resampler: Resampler, batch: Batch) -> Array:
        if resampler.masks is not None:
            return resampler.masks[batch.start : batch.start + batch.rows]
        return batch.once("masks", lambda: self.draw_masks(resampler, batch, (self.n + 63) // 64))

    def keep_draws(self, resampler: Resampler) -> None:
        size = resampler.resamples * (self.n + 63) // 8 * max(len(self.group_sizes), 1)
        if size <= MOST_KEPT_BYTES:
            resampler.masks = self.masks(resampler, Batch(range(resampler.resamples)))

    def fill(self, resampler: Resampler, batch: Batch, out: Array, rows: None = None) -> None:
        resampler.drawer.run("mask_indices", self.masks(resampler, batch), out)

    def unpacked(self, resampler: Resampler, batch: Batch, groups: int, on: int, off: int) -> Array:
        out = resampler.drawer.empty((groups, batch.rows, self.n), np.int32)
        resampler.drawer.run("mask_weights", self.masks(resampler, batch), on, off, out)
        return out

    def weights(self, resampler: Resampler, batch: Batch, groups: int) -> Array:
        return self.unpacked(resampler, batch, groups, *self.bit_weights)

    def added_sums(
        self, resampler: Resampler, terms: Sequence[Array], groups: int,
        *, by_stratum: bool = False, first_group: int = 0,
    ) -> Sums:  # fmt: skip
        """`by_stratum` gives each group a sum for each stratum."""
        drawer, n = resampler.drawer, self.n
        rows, weights = drawer.stacked(terms), tuple(map(float, self.bit_weights))
        bounds = resampler.table("bounds") if by_stratum else drawer.asarray(bounds_of([n]))
        shape = (len(rows), groups * (len(bounds) - 1))

        def add(batch: Batch) -> Array:
            masks = self.masks(resampler, batch)
            if first_group:
                masks = masks[:, first_group : first_group + groups].copy()
            return drawer.add("mask_sums", (*shape, batch.rows), masks, *weights, bounds, rows)

        drawing = 40 * resampler.ranked + (0.05 * n + 10) * bool(self.group_sizes)
        nanoseconds = groups * (drawing + (0.025 + 0.006 * len(rows)) * n)
        return by_term(add, terms, cell_cost(n, *shape, (groups + 1) * n / 8, nanoseconds))
