"""Sign flips."""

import math

import numpy as np

from reshuffle._arrays import Array
from reshuffle._engine.loop import Batch
from reshuffle._plans.masks import MaskedPlan
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.sums import Products, Sums, by_partner, pairs_of


class SignFlips(MaskedPlan):
    """Each of n units keeps or changes its sign. A set bit is a flip."""

    bit_weights = (-1, 1)

    def __init__(self, n: int) -> None:
        self.n, self.count = n, 2**n if n < 63 else None

    def log10_count(self) -> float:
        return self.n * math.log10(2)

    def draw_masks(self, resampler: Resampler, batch: Batch, words: int) -> Array:
        if resampler.ranked:
            return resampler.ranks(batch).reshape(batch.rows, 1, 1)
        out = resampler.drawer.empty((batch.rows, 1, words), np.uint64)
        resampler.drawer.run("sign_masks", resampler.key, batch.start, out)
        return out

    def counts(self, resampler: Resampler, batch: Batch) -> Array:
        return self.unpacked(resampler, batch, 1, 0, 1)[0]

    def rearranged(self, resampler: Resampler, batch: Batch, partners: Array) -> Array:
        return partners[:, None, :] * resampler.weights(batch)

    def added_products(self, resampler: Resampler, products: Products) -> Sums:
        sums = resampler.stacked_sums([a * b for a, b in pairs_of(products)])
        return Sums(lambda batch: by_partner(sums.read(batch)[0], products), sums.cost)
