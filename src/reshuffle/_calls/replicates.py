"""A statistic's values on bootstrap and jackknife resamples, by a fast path or a callable."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, average, norm, row_major
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._engine import Engine
from reshuffle._plans import Draws, LeaveOut, Shuffles, bounds_of
from reshuffle._statistics.callables import Plain, repeated
from reshuffle._statistics.estimator import Named, origin_gap
from reshuffle._statistics.rounding import EPSILON, relative_noise

# Past these many rows, a callable's jackknife deletes groups: for BCa, and inside each resample.
MOST_DELETIONS = 2000
MOST_NESTED_DELETIONS = 64


class Part(NamedTuple):
    """Columns whose rows are resampled together."""

    columns: Sequence[Array]
    source: Resampler


class Job(NamedTuple):
    """Work for `Engine.batches` that gives (features, resamples) arrays."""

    work: Callable[[range], Any]
    cost: Cost
    finish: Callable[[Any], Sequence[Array]] | None = None


def collect(job: Job, resamples: range, outs: Sequence[Array], engine: Engine) -> None:
    """Write each batch's arrays into their columns of `outs`."""
    for rows, arrays in engine.batches(job.work, resamples, job.cost, job.finish):
        for out, values in zip(outs, arrays, strict=True):
            out[:, rows.start : rows.stop] = values


class Replicates(ABC):
    # (features, 1)
    estimate: Array
    # The precision of the arithmetic behind the statistic.
    epsilon: float
    # `jackknife` measures from the origin, and the estimate is the sum of these two.
    origin: Array = 0.0
    from_origin: Array

    @abstractmethod
    def noise(self) -> Array:
        """The statistic's rounding error, as a share of its standard error."""

    @abstractmethod
    def values(self) -> Job: ...

    @abstractmethod
    def values_and_errors(self) -> tuple[Array, Job]:
        """The data's standard error, and a job that gives each resample's too."""

    @abstractmethod
    def jackknife(self, *, exact: bool) -> list[Array]:
        """For each part, the statistic without each row or, unless `exact`, group of rows."""


def _first_minus_second(values: Sequence[Array]) -> Array:
    return values[0] if len(values) == 1 else values[0] - values[1]


def _quiet(work: Callable[[range], Any]) -> Callable[[range], Any]:
    """Degenerate resamples divide by zero. The result reports them."""

    def quietly(rows: range) -> Any:
        with np.errstate(all="ignore"):
            return work(rows)

    return quietly


class FastReplicates(Replicates):
    """A named statistic of one part, or its difference between two."""

    def __init__(self, statistic: Named, parts: Sequence[Part], engine: Engine) -> None:
        self._parts, self._engine = parts, engine
        self._estimators = [statistic.prepare(*part) for part in parts]
        origins = [x.origin for x in self._estimators]
        origin = origins[0] if len(parts) == 1 else origin_gap(*origins)
        self.origin = 0.0 if origin is None else as_float(origin)
        self.from_origin = _first_minus_second([x.estimate for x in self._estimators])
        self.estimate = self.origin + self.from_origin
        self.epsilon = EPSILON

    def noise(self) -> Array:
        columns = [x for part in self._parts for x in part.columns]
        return relative_noise(columns, self._parts[0].source.epsilon(self.estimate), centres=True)

    def _cost(self, costs: Sequence[Cost]) -> Cost:
        return Cost.in_turn(costs, 16 * self.estimate.shape[0])

    def values(self) -> Job:
        def work(rows: range) -> list[Array]:
            each = [estimator.replicate(Batch(rows)) for estimator in self._estimators]
            return [self.origin + _first_minus_second(each)]

        return Job(_quiet(work), self._cost([x.cost for x in self._estimators]))

    def values_and_errors(self) -> tuple[Array, Job]:
        xp = self._engine.backend.xp
        studentized = [x.studentize() for x in self._estimators if x.studentize]

        def work(rows: range) -> list[Array]:
            values, errors = zip(*(x.replicate(Batch(rows)) for x in studentized), strict=True)
            return [self.origin + _first_minus_second(values), reduce(xp.hypot, errors)]

        error = reduce(xp.hypot, [x.error for x in studentized])
        return error, Job(_quiet(work), self._cost([x.cost for x in studentized]))

    def jackknife(self, *, exact: bool) -> list[Array]:
        estimates = [x.estimate for x in self._estimators]
        return [
            _first_minus_second([*estimates[:at], x.leave_one_out(), *estimates[at + 1 :]])
            for at, x in enumerate(self._estimators)
        ]


class PlainReplicates(Replicates):
    """A callable, which gets every part's columns."""

    def __init__(self, plain: Plain, parts: Sequence[Part], engine: Engine) -> None:
        self._plain, self._engine, self._backend = plain, engine, engine.backend
        self._parts = [Part([row_major(x) for x in part.columns], part.source) for part in parts]
        self.estimate = self.from_origin = plain.observed
        self.epsilon = plain.epsilon

    def noise(self) -> Array:
        columns = [x for part in self._parts for x in part.columns]
        return self._plain.per_output(relative_noise(columns, self.epsilon))

    def _gather(self, rows: range) -> list[list[Array]]:
        drawn = [(part.columns, part.source.indices(Batch(rows))) for part in self._parts]
        return [[self._backend.take(x, indices) for x in columns] for columns, indices in drawn]

    def _call(self, parts: Sequence[Sequence[Array]]) -> Array:
        return self._plain([x for columns in parts for x in columns])

    def values(self) -> Job:
        return Job(self._gather, self._plain.cost, lambda parts: [self._call(parts)])

    def _error(self, jackknives: Sequence[Array], sizes: Sequence[int]) -> Array:
        """From each part's values with `size` rows deleted, which are along the last axis."""
        xp, pulls = self._backend.xp, []
        with np.errstate(all="ignore"):
            for part, values, size in zip(self._parts, jackknives, sizes, strict=True):
                shifted, n = values - values[..., :1], part.source.plan.n
                scale = math.sqrt((n - size) / (size * values.shape[-1]))
                pulls.append((shifted - average(shifted)) * scale)
            error = norm(xp.concat(pulls, axis=-1))[..., 0]
        return xp.where(xp.isfinite(error), error, 0.0)

    def _sizes(self, most: int) -> list[int]:
        return [math.ceil(part.source.plan.n / most) for part in self._parts]

    def values_and_errors(self) -> tuple[Array, Job]:
        xp, sizes = self._backend.xp, self._sizes(MOST_NESTED_DELETIONS)

        def without(parts: list[list[Array]], at: int, start: int) -> Array:
            stop = start + sizes[at]
            shorter = [xp.concat([x[..., :start], x[..., stop:]], axis=-1) for x in parts[at]]
            # Copies, because the function may write to its arguments.
            others = [
                [xp.asarray(x, copy=True) for x in columns]
                for columns in parts[:at] + parts[at + 1 :]
            ]
            return self._call([*others[:at], shorter, *others[at:]])

        def finish(parts: list[list[Array]]) -> list[Array]:
            jackknives = []
            for at, size in enumerate(sizes):
                starts = range(0, parts[at][0].shape[-1] - size + 1, size)
                jackknives.append(xp.stack([without(parts, at, x) for x in starts], axis=-1))
            return [self._call(parts), self._error(jackknives, sizes)]

        error = self._error(self.jackknife(exact=False), self._sizes(MOST_DELETIONS))[:, None]
        cost = self._plain.cost
        cost = cost._replace(bytes=cost.bytes + 32 * MOST_NESTED_DELETIONS * error.shape[0])
        return error, Job(self._gather, cost, finish)

    def _jackknife_part(self, at: int, size: int) -> Array:
        backend, (columns, source) = self._backend, self._parts[at]
        n = source.plan.n
        if size > 1:  # Neighbours in sorted data would be alike, so the groups are random.
            order = Resampler(backend, Draws(Shuffles(bounds_of([n])))).indices(Batch(range(1)))
            columns = [backend.take(x, order)[:, 0, :] for x in columns]
        plan = LeaveOut(n, size)
        deleter = Resampler(backend, Draws(plan))

        def gather(rows: range) -> list[list[Array]]:
            indices = deleter.indices(Batch(rows))
            return [
                [backend.take(x, indices) for x in columns]
                if other == at
                else [repeated(x, len(rows)) for x in part.columns]
                for other, part in enumerate(self._parts)
            ]

        out = backend.empty((self.estimate.shape[0], plan.count), backend.xp.float64)
        job = Job(gather, self._plain.cost, lambda parts: [self._call(parts)])
        collect(job, range(plan.count), [out], self._engine)
        return out

    def jackknife(self, *, exact: bool) -> list[Array]:
        sizes = [1] * len(self._parts) if exact else self._sizes(MOST_DELETIONS)
        return [self._jackknife_part(at, size) for at, size in enumerate(sizes)]
