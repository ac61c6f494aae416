"""`Replicates` of a difference between two sides, each a weighted mean of some cells."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, namespace
from reshuffle._backends.base import Cost
from reshuffle._calls.replicates import Job, Replicates
from reshuffle._inference.jackknife import Deleted
from reshuffle._statistics.estimator import from_zero, origin_gap


class Cell(NamedTuple):
    """A statistic of one part. Cells on one stream draw the same units."""

    replicates: Replicates
    # 0 for the first side, and 1 for the one that is subtracted.
    side: int
    stream: int
    weight: float = 1.0


class Contrast(Replicates):
    def __init__(self, cells: Sequence[Cell], *, relative: bool = False) -> None:
        self._cells, self._relative = cells, relative
        first = cells[0].replicates
        self._xp, self.shape, self.epsilon = namespace(first.estimate), first.shape, first.epsilon
        # Every cell is measured from the first one's origin, which cancels in the difference.
        self._base = from_zero(first.origin, 0.0)
        gaps = [origin_gap(cell.replicates.origin, first.origin) for cell in cells]
        self._offsets = self._sides([from_zero(gap, 0.0) for gap in gaps], [0.0, 0.0])
        self._observed = self._sides([cell.replicates.estimate for cell in cells], self._offsets)
        if relative and self._xp.any(self._base + self._observed[1] == 0):
            raise ValueError("The baseline's value is 0, so there is no relative difference.")
        self.estimate = self._contrast(self._observed)

    def _sides(self, values: Sequence[Array], start: Sequence[Array]) -> list[Array]:
        sides = list(start)
        for cell, value in zip(self._cells, values, strict=True):
            sides[cell.side] = sides[cell.side] + cell.weight * value
        return sides

    def _contrast(self, sides: Sequence[Array]) -> Array:
        difference = sides[0] - sides[1]
        return difference / abs(self._base + sides[1]) if self._relative else difference

    def _error(self, sides: Sequence[Array], errors: Sequence[Array]) -> Array:
        """It ignores any covariance between cells. Resamples and data agree in that."""
        scales: list[Array] = [1.0, 1.0]
        if self._relative:
            top, bottom = self._base + sides[0], self._base + sides[1]
            scales = [1 / bottom, top / bottom / bottom]
        each = zip(self._cells, errors, strict=True)
        return reduce(self._xp.hypot, (x * cell.weight * scales[cell.side] for cell, x in each))

    def noise(self) -> Array:
        return reduce(self._xp.maximum, (cell.replicates.noise() for cell in self._cells))

    def _joined(self, jobs: Sequence[Job], combine: Callable[..., list[Array]]) -> Job:
        cost = Cost.in_turn([job.cost for job in jobs], 16 * self.estimate.shape[0] * len(jobs))

        def work(rows: range) -> list[Any]:
            return [job.work(rows) for job in jobs]

        def finish(begun: Sequence[Any]) -> list[Array]:
            done = [job.finish(x) if job.finish else x for job, x in zip(jobs, begun, strict=True)]
            with np.errstate(all="ignore"):
                return combine(*zip(*done, strict=True))

        if any(job.finish for job in jobs):
            return Job(work, cost._replace(bytes=sum(job.cost.bytes for job in jobs)), finish)
        return Job(lambda rows: finish(work(rows)), cost)

    def values(self) -> Job:
        jobs = [cell.replicates.values() for cell in self._cells]
        return self._joined(
            jobs, lambda values: [self._contrast(self._sides(values, self._offsets))]
        )

    def values_and_errors(self) -> tuple[Array, Job]:
        def combine(values: Sequence[Array], errors: Sequence[Array]) -> list[Array]:
            sides = self._sides(values, self._offsets)
            return [self._contrast(sides), self._error(sides, errors)]

        errors, jobs = zip(
            *(cell.replicates.values_and_errors() for cell in self._cells), strict=True
        )
        return self._error(self._observed, errors), self._joined(jobs, combine)

    def jackknife(self, *, exact: bool) -> list[Deleted]:
        streams: dict[int, tuple[Deleted, list[Array]]] = {}
        for cell in self._cells:
            (deleted,) = cell.replicates.jackknife(exact=exact)
            _, sides = streams.setdefault(cell.stream, (deleted, list(self._observed)))
            sides[cell.side] = sides[cell.side] + cell.weight * (
                deleted.values - cell.replicates.estimate
            )
        return [
            deleted._replace(values=self._contrast(sides)) for deleted, sides in streams.values()
        ]
