"""Binding a test to sparse data, without holding every tile's dense terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from reshuffle._arrays import Array, row_major
from reshuffle._backends import Cost
from reshuffle._engine import LONGEST_BATCH_NANOSECONDS
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler, Sums
from reshuffle._plans.masks import MaskedPlan
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.rounding import pivot_of

# Binding a tile costs as much as scoring it for 1,000 to 10,000 resamples.
REBOUND_ROWS = 8192


class SparseResampler(Resampler):
    """For terms in which equal values stay equal, so that most of a feature's are one number.

    It keeps only the others. A sum is that number's, plus what each of them adds to it.
    """

    plan: MaskedPlan

    def __init__(self, resampler: Resampler) -> None:
        vars(self).update(vars(resampler))
        self._ones = self.backend.ones((1, self.plan.n), np.float64)

    def _drawn(self, batch: Batch, groups: int) -> tuple[Array, Array]:
        """Each unit's bits, and each resample's total weight."""
        bits = self.drawer.empty((groups, -(-batch.rows // 64), self.plan.n), np.uint64)
        self.drawer.run("transposed_masks", self.plan.masks(self, batch), bits)
        return bits, self.plan.added_sums(self, [self._ones], groups).read(batch)[0][0]

    def sums(
        self, terms: Sequence[Array], *, every_group: bool = False, powers: Sequence[int] = (1,)
    ) -> Sums:
        assert len(terms) == len(powers)
        backend, term, groups = self.drawer, row_major(terms[0]), self.groups(every_group)
        xp, (features, n), usual = backend.xp, term.shape, pivot_of(term)
        at = xp.nonzero((term != usual).ravel())[0]
        bounds = xp.searchsorted(at, backend.arange(0, features + 1) * n)
        rows = bounds, backend.as_indices(at % n), term.ravel()[at], usual.ravel()
        (on, off), exponents = map(float, self.plan.bit_weights), backend.asarray(powers, np.int64)

        def read(batch: Batch) -> list[Array]:
            bits, totals = batch.once(("by unit", groups), lambda: self._drawn(batch, groups))
            out = backend.empty((len(powers), features, groups, batch.rows), np.float64)
            backend.run("sparse_sums", bits, on, off, totals, exponents, *rows, out)
            return list(out)

        sums = len(powers) * groups
        nanoseconds = sums * (0.015 * len(at) + 2 * features)
        return Sums(read, Cost(48 * sums * features + (groups + 1) * n / 4, nanoseconds, 512))


def detached(bound: BoundTest) -> BoundTest:
    """An estimate may be a view of a sorted tile, which it would keep alive."""
    return replace(bound, observed=Observed._make(x.copy() for x in bound.observed))


def rebound(bind: Callable[[], BoundTest], share: float) -> BoundTest:
    """For terms that are dense, such as residuals: each batch makes them again.

    Only long batches repay that, so this `share` of the features claims no more time than they
    allow.
    """
    bound = detached(bind())
    nanoseconds = min(bound.cost.nanoseconds, LONGEST_BATCH_NANOSECONDS / REBOUND_ROWS * share)
    cost = bound.cost._replace(nanoseconds=nanoseconds, least_rows=REBOUND_ROWS, uses_blas=True)
    return replace(bound, values=lambda batch: bind().values(batch), cost=cost, rough=None)
