"""Block bootstraps."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reshuffle._arrays import Array, Integers, count, largest, namespace, ranges_of, running_total
from reshuffle._backends.constants import GUIDE_BITS
from reshuffle._engine.loop import Batch
from reshuffle._plans.replacement import DrawnPlan
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.sums import Sums

# With blocks this long, one addition for each beats a matrix product at any width.
LEAST_ADDED_BLOCK = 10


def _by_magnitude(term: Array) -> list[Array]:
    """Parts that add up to it. In a running total, an outlier would swamp every later block."""
    xp, sizes = namespace(term), abs(term)
    small = sizes < 1e-6 * largest(sizes)
    swamped = count(small & (sizes > 0)) > term.shape[-1] // 20
    if not xp.any(swamped):
        return [term]
    small &= swamped
    return [xp.where(small, 0.0, term), *_by_magnitude(xp.where(small, term, 0.0))]


class Blocks(DrawnPlan):
    """Runs of consecutive rows are laid end to end, and cut off at n.

    "moving" blocks lie inside the series. "circular" ones wrap around its end, and so do
    "stationary" ones, whose lengths are geometric with mean `length`.
    """

    kernel = "blocks"

    def __init__(self, n: int, kind: str, length: float) -> None:
        self.n, self.length = n, length
        self.starts = n - int(length) + 1 if kind == "moving" else n
        # 0 if lengths are random.
        self.fixed_length = 0 if kind == "stationary" and length > 1 else int(length)
        self.block_rows = min(math.ceil(length), n // 2)

    @cached_property
    def survival(self) -> NDArray[np.uint64]:
        """A block is longer than k if a random word is below entry k. The last entry is 0.

        Comparing integers gives the same lengths on every device, which logarithms would not.
        """
        if self.fixed_length:
            return np.zeros(2, np.uint64)
        # Past 45 mean lengths, the chance is below 2⁻⁶⁴.
        longer = np.arange(1, min(self.n, math.ceil(45 * self.length)))
        chances = np.exp(longer * math.log1p(-1 / self.length))
        return np.array(np.concatenate([[0], chances, [0]]) * 2.0**64, np.uint64)

    @cached_property
    def guide(self) -> Integers:
        """The shortest length that a word can give, by its top bits."""
        tops = (np.arange(2**GUIDE_BITS, 0, -1, dtype=np.uint64) << (64 - GUIDE_BITS)) - 1
        above = len(self.survival) - 1 - np.searchsorted(self.survival[:0:-1], tops[::-1], "right")
        return above + 1

    def drawing(self, resampler: Resampler, batch: Batch) -> tuple[Any, ...]:
        lengths = self.fixed_length, resampler.table("survival"), resampler.table("guide")
        return resampler.key, batch.start, self.starts, *lengths

    def adds(self, features: int) -> bool:
        return self.length >= LEAST_ADDED_BLOCK or super().adds(features)

    def added_sums(self, resampler: Resampler, terms: Sequence[Array], groups: int) -> Sums:
        """A block's sum is a difference of running totals, taken over the series twice."""
        drawer, parts = resampler.drawer, [_by_magnitude(term) for term in terms]
        flat, ranges = [x for own in parts for x in own], ranges_of(map(len, parts))
        once = (running_total(x, from_zero=True) for x in flat)
        twice = [drawer.xp.concat([x[:, :-1], x + x[:, -1:]], axis=-1) for x in once]
        sums = self.added_by("block_sums", resampler, flat, drawer.pack(twice), 3 / self.length)

        def read(batch: Batch) -> list[Array]:
            each = sums.read(batch)
            return [reduce(add, each[own]) for own in ranges]

        return Sums(read, sums.cost)
