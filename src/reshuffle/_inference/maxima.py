"""Max-t: counts of resamples whose largest statistic is at least each feature's observed one.

Step-down takes that maximum over the features that are no more extreme than the one in hand
(Westfall and Young 1993). Counts are kept as their steps from one feature to the next.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from reshuffle._arrays import Array, as_float, fused, namespace, pick, places, running_total
from reshuffle._backends import CPU
from reshuffle._backends.base import Side
from reshuffle._engine.loop import Tally, WholeMaps
from reshuffle._inference.adjust import family_first, largest_from_here_on
from reshuffle._inference.pvalues import PValues, TailCounts, pvalue
from reshuffle._plans import Resampler
from reshuffle._statistics.protocol import Observed, Tail


@fused
def _by_maxima(
    steps: Sequence[Array], inverses: Sequence[Array], family: int, resamples: int, *, exact: bool
) -> Array:
    xp = namespace(steps[0])

    def of_side(own: Array, inverse: Array) -> Array:
        p = pvalue(as_float(running_total(own)), resamples, len(steps), exact=exact)
        # No feature may come out ahead of a more extreme one.
        p = largest_from_here_on(xp.where(places(p, p.shape[1]) < family, p, 0.0))
        return xp.where(inverse < family, pick(p, inverse), 1.0)

    return reduce(xp.minimum, map(of_side, steps, inverses))


def _starts(side: Side) -> Array:
    """The least critical value that each feature's scores count for; NaN outside the family."""
    starts = np.full(len(side.order), np.nan)
    family = slice(side.family)
    starts[side.order[family]] = side.critical[family] if side.step_down else -np.inf
    return starts


class _Cover:
    """One side's hits on a CPU, which sees each tile once, while it is in cache.

    A score covers the critical values from its feature's start up to itself, and a resample is a
    hit for those that its scores cover between them. Nearly all of those ranges fall inside one
    widest range for each resample, so few are ever stored.
    """

    def __init__(self, side: Side, starts: Array, rows: int) -> None:
        self._side, self._starts, self._apart = side, starts, list[Array]()
        self._widest = np.full((2, rows), [[np.inf], [-np.inf]])

    def update(self, features: slice, values: Array) -> None:
        side, scores, done = self._side, np.ascontiguousarray(values), 0
        while done < len(scores):
            apart, progress = np.empty((2 * scores.shape[1], 3)), np.array([done, 0])
            CPU.run(
                "cover", scores, side.sign, self._starts[features], self._widest, apart, progress
            )
            done = progress[0]
            self._apart.append(apart[: progress[1]].copy())

    def summary(self) -> list[Array]:
        side, rows = self._side, self._widest.shape[1]
        critical, size = side.critical[: side.family], len(side.order) + 1
        row, low, high = np.vstack([np.c_[np.arange(rows), self._widest.T], *self._apart]).T
        # Lay the resamples end to end, so that one pass merges the overlaps within each.
        offset = row.astype(np.int64) * (len(critical) + 1)
        first = offset + np.searchsorted(critical, low)
        end = offset + np.searchsorted(critical, high, "right")
        order = np.argsort(first)
        reached = np.maximum.accumulate(np.maximum(end, first)[order])
        first, offset = first[order], offset[order]
        first[1:] = np.maximum(first[1:], reached[:-1])
        steps = np.bincount(first - offset, minlength=size)
        return [(steps - np.bincount(reached - offset, minlength=size))[:-1, None]]


class _Together:
    def __init__(self, *tallies: Tally) -> None:
        self._tallies = tallies

    def update(self, features: slice, values: Array) -> None:
        for tally in self._tallies:
            tally.update(features, values)

    def summary(self) -> list[Array]:
        return [counts for tally in self._tallies for counts in tally.summary()]


class MaxT(TailCounts):
    """Its summaries hold each tail's own counts, and then each one's steps."""

    def __init__(
        self, observed: Observed, tail: Tail, resampler: Resampler, *, step_down: bool
    ) -> None:
        super().__init__(observed, tail, resampler)
        self._family = int(self.backend.xp.count_nonzero(observed.varies))
        self._sides, self._inverses = [], []
        for sign in self.signs:
            critical = -self.high if sign < 0 else self.low
            order, inverse = family_first(critical, observed.varies)
            features, ordered = self.backend.as_indices(order[0, :]), pick(critical.T, order)[0, :]
            self._sides.append(Side(sign, step_down, features, self._family, ordered))
            self._inverses.append(inverse)
        self._streamed = [(side, _starts(side)) for side in self._sides if self.backend is CPU]

    def _of_maps(self, scores: Array) -> list[Array]:
        each = [self.backend.maximum_counts(scores, side) for side in self._sides]
        return [counts[kind] for kind in (0, 1) for counts in each]

    def start(self, resamples: range) -> Tally:
        covers = [_Cover(side, starts, len(resamples)) for side, starts in self._streamed]
        return _Together(super().start(resamples), *covers) if covers else WholeMaps(self._of_maps)

    def finish(self, summary: Sequence[Array]) -> PValues:
        steps = [x.T for x in summary[len(self.signs) :]]
        adjusted = _by_maxima(steps, self._inverses, self._family, self.resamples, exact=self.exact)
        return super().finish(summary)._replace(adjusted=adjusted.T)
