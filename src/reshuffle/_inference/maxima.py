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
from reshuffle._backends.cpu.packing import COMPARED
from reshuffle._engine.loop import Tally, WholeMaps
from reshuffle._inference.adjust import family_first, largest_from_here_on
from reshuffle._inference.pvalues import PValues, TailCounts, pvalue
from reshuffle._plans import Resampler
from reshuffle._statistics.protocol import Observed, Rough, Tail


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


def _starts(side: Side, critical: Array, varies: Array) -> Array:
    """The least critical value that each feature's scores count for; NaN outside the family."""
    return np.where(varies[:, 0], critical if side.step_down else -np.inf, np.nan)


class _Cover:
    """One side's hits on a CPU, which sees each tile once, while it is in cache.

    A score covers the critical values from its feature's start up to itself, and a resample is a
    hit for those that its scores cover between them. Nearly all of those ranges fall inside one
    widest range for each resample, so few are ever stored, or need more than a rough score.
    """

    def __init__(self, side: Side, critical: Array, starts: Array, rows: int) -> None:
        self._side, self._critical, self._starts = side, critical, starts
        self._rows, self._apart = rows, list[Array]()
        self._widest = np.full((2, max(rows, COMPARED)), [[np.inf], [-np.inf]])
        self.hits = np.empty(len(starts), np.int64)

    def update(self, features: slice, values: Array | Rough) -> None:
        scores, error, at = values if isinstance(values, Rough) else (values, 0.0, None)
        scores, done, room = np.ascontiguousarray(scores), 0, 16 * scores.shape[1]
        critical, starts = self._critical[features], self._starts[features]
        state = self._side.sign, critical, starts, self._widest, self.hits[features]
        apart, doubted = np.empty((2 * room, 3)), np.empty((room, 2), np.int64)
        while done < len(scores):
            progress = np.array([done, 0, 0])
            CPU.run("cover", scores, error, doubted, *state, apart, progress)
            if at and progress[2]:
                CPU.run("settle", at(doubted[: progress[2]]), doubted, *state, apart, progress)
            done = progress[0]
            self._apart.append(apart[: progress[1]].copy())

    def steps(self) -> Array:
        side, rows = self._side, self._rows
        critical, size = side.critical[: side.family], len(side.order) + 1
        widest = np.c_[np.arange(rows), self._widest[:, :rows].T]
        row, low, high = np.vstack([widest, *self._apart]).T
        # Lay the resamples end to end, so that one pass merges the overlaps within each.
        offset = row.astype(np.int64) * (len(critical) + 1)
        first = offset + np.searchsorted(critical, low)
        end = offset + np.searchsorted(critical, high, "right")
        order = np.argsort(first)
        reached = np.maximum.accumulate(np.maximum(end, first)[order])
        first, offset = first[order], offset[order]
        first[1:] = np.maximum(first[1:], reached[:-1])
        steps = np.bincount(first - offset, minlength=size)
        return (steps - np.bincount(reached - offset, minlength=size))[:-1, None]


class _Covers(list[_Cover]):
    def update(self, features: slice, values: Array | Rough) -> None:
        for cover in self:
            cover.update(features, values)

    def summary(self) -> list[Array]:
        return [x.hits[:, None] for x in self] + [x.steps() for x in self]


class MaxT(TailCounts):
    """Its summaries hold each tail's own counts, and then each one's steps."""

    def __init__(
        self, observed: Observed, tail: Tail, resampler: Resampler, *, step_down: bool
    ) -> None:
        super().__init__(observed, tail, resampler)
        self._family = int(self.backend.xp.count_nonzero(observed.varies))
        self._sides, self._inverses, self._streamed = [], [], []
        self.reads_rough = self.backend is CPU
        for sign in self.signs:
            critical = -self.high if sign < 0 else self.low
            order, inverse = family_first(critical, observed.varies)
            features, ordered = self.backend.as_indices(order[0, :]), pick(critical.T, order)[0, :]
            self._sides.append(side := Side(sign, step_down, features, self._family, ordered))
            self._inverses.append(inverse)
            if self.backend is CPU:
                own = np.ascontiguousarray(critical[:, 0])
                self._streamed.append((side, own, _starts(side, own, observed.varies)))

    def _of_maps(self, scores: Array) -> list[Array]:
        each = [self.backend.maximum_counts(scores, side) for side in self._sides]
        return [counts[kind] for kind in (0, 1) for counts in each]

    def start(self, resamples: range) -> Tally:
        covers = _Covers(_Cover(*side, len(resamples)) for side in self._streamed)
        return covers or WholeMaps(self._of_maps)

    def finish(self, summary: Sequence[Array]) -> PValues:
        steps = [x.T for x in summary[len(self.signs) :]]
        adjusted = _by_maxima(steps, self._inverses, self._family, self.resamples, exact=self.exact)
        return super().finish(summary)._replace(adjusted=adjusted.T)
