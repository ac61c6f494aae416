"""The jackknife's resamples."""

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._engine.loop import Batch
from reshuffle._plans.plan import Plan
from reshuffle._plans.resampler import Resampler


class LeaveOut(Plan):
    """Resample b lacks units b·size to (b + 1)·size."""

    count: int

    def __init__(self, n: int, size: int = 1) -> None:
        self.n, self.size, self.count = n, size, n // size

    def indices(self, resampler: Resampler, batch: Batch) -> Array:
        drawer = resampler.drawer
        slots = drawer.xp.arange(self.n - self.size, dtype=np.int32)
        gaps = drawer.arange(batch.start, batch.start + batch.rows) * self.size
        return slots + (slots >= gaps[:, None].astype(np.int32)) * np.int32(self.size)

    def weights(self, resampler: Resampler, batch: Batch, groups: int) -> Array:
        assert self.size == 1
        slots = resampler.drawer.arange(0, self.n)
        return (slots != slots[None, batch.start : batch.start + batch.rows, None]).astype(np.int32)


class Substitution(LeaveOut):
    """Resample b has unit `substitutes[b]` in place of unit b."""

    def __init__(self, substitutes: Integers) -> None:
        super().__init__(len(substitutes))
        self.substitutes = substitutes

    def indices(self, resampler: Resampler, batch: Batch) -> Array:
        drawer = resampler.drawer
        slots, own = drawer.arange(0, self.n), drawer.arange(batch.start, batch.start + batch.rows)
        substitutes = resampler.table("substitutes")
        return drawer.as_indices(drawer.xp.where(slots == own[:, None], substitutes, slots))

    def weights(self, resampler: Resampler, batch: Batch, groups: int) -> Array:
        own = resampler.table("substitutes")[batch.start : batch.start + batch.rows, None]
        return super().weights(resampler, batch, groups) + (
            resampler.drawer.arange(0, self.n) == own
        )
