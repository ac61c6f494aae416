"""Shuffles."""

from functools import partial
from typing import Any

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._engine.loop import Batch
from reshuffle._plans.plan import Plan, log10_factorials, rankable_product
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.sums import Products, Sums, added_products


def shuffling(resampler: Resampler, batch: Batch) -> tuple[Any, ...]:
    """The first arguments of each kernel that shuffles."""
    return resampler.key, batch.start, resampler.table("bounds")


class Shuffles(Plan):
    """The rows of each stratum are put in any order."""

    def __init__(self, bounds: Integers) -> None:
        self.bounds, self.n, sizes = bounds, int(bounds[-1]), np.diff(bounds).tolist()
        self.count = rankable_product(factor for size in sizes for factor in range(2, size + 1))

    def log10_count(self) -> float:
        return log10_factorials(np.diff(self.bounds))

    def fill(self, resampler: Resampler, batch: Batch, out: Array, rows: Array = None) -> None:
        if resampler.ranked:
            ranks = resampler.ranks(batch)
            resampler.drawer.run("ranked_shuffles", ranks, resampler.table("bounds"), out)
        else:
            resampler.drawer.draw("shuffles", shuffling(resampler, batch), out, rows)

    def added_products(self, resampler: Resampler, products: Products) -> Sums:
        in_place = resampler.backend.has_scratch and not resampler.multiplies(products[0][0])
        drawing = partial(shuffling, resampler) if in_place and not resampler.ranked else None
        return added_products(resampler, products, drawing)
