"""`Replicates` of a callable, which gets every part's columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from reshuffle._arrays import Array, average, norm, row_major
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls.deletions import dealt, deletions, of_single_deletions, shuffled
from reshuffle._calls.replicates import Job, Part, Replicates, collect
from reshuffle._engine import Engine
from reshuffle._inference.jackknife import Deleted
from reshuffle._plans import Draws, Integers, LeaveOut, Substitution
from reshuffle._statistics.callables import Plain, repeated, rows_of_units
from reshuffle._statistics.rounding import relative_noise

# Past this many units, the jackknife inside each resample deletes groups.
MOST_NESTED_DELETIONS = 64

# For each part, (resamples, units) indices, or None to leave it as it is.
Picks = Sequence[Array | None]


class PlainReplicates(Replicates):
    def __init__(self, plain: Plain, parts: Sequence[Part], engine: Engine) -> None:
        self._plain, self._engine, self._backend = plain, engine, engine.backend
        self._columns = [[row_major(x) for x in part.columns] for part in parts]
        self._schemes = [part.scheme for part in parts]
        self._clusters = [scheme.clusters for scheme in self._schemes]
        self.estimate, self.shape, self.epsilon = plain.observed, plain.shape, plain.epsilon

    def noise(self) -> Array:
        columns = [x for part in self._columns for x in part]
        return self._plain.per_output(relative_noise(columns, self.epsilon))

    def _gather(self, picks: Picks, units: Sequence[Segments | None]) -> Iterator[list[Array]]:
        """The function's arguments, for all the resamples or, if their lengths differ, for each."""
        for rows in rows_of_units(picks, units, self._backend):
            count = next(x.shape[0] for x in rows if x is not None)
            yield [
                repeated(x, count) if indices is None else self._backend.take(x, indices)
                for columns, indices in zip(self._columns, rows, strict=True)
                for x in columns
            ]

    def _evaluate(self, picks: Picks) -> Array:
        return self._plain.in_turn(self._gather(picks, self._clusters))

    def _draw(self, rows: range) -> list[Array]:
        return [scheme.source.indices(Batch(rows)) for scheme in self._schemes]

    def _job(self, pick: Callable[[range], Picks], units: Sequence[Segments | None]) -> Job:
        return Job(
            lambda rows: list(self._gather(pick(rows), units)),
            self._plain.cost,
            lambda gathered: [self._plain.in_turn(gathered)],
        )

    def values(self) -> Job:
        return self._job(self._draw, self._clusters)

    def _nested_error(self, picks: Sequence[Array]) -> Array:
        """Each resample's standard error, by a jackknife over groups of its own units."""
        backend, xp, pulls = self._backend, self._backend.xp, []
        for at, (scheme, indices) in enumerate(zip(self._schemes, picks, strict=True)):
            n, run = indices.shape[-1], scheme.block_rows
            size = run * math.ceil(n // run / MOST_NESTED_DELETIONS)
            if not scheme.blocks:
                indices = xp.take(indices, backend.asarray(dealt(n, size)), axis=1)
            shorter = (
                xp.concat([indices[:, :start], indices[:, start + size :]], axis=-1)
                if start + size < n
                else indices[:, :start]
                for start in range(0, n - size + 1, size)
            )
            values = xp.stack(
                [self._evaluate([*picks[:at], x, *picks[at + 1 :]]) for x in shorter], axis=-1
            )
            with np.errstate(all="ignore"):
                values = values - values[..., :1]
                pulls.append(
                    (values - average(values)) * math.sqrt((n - size) / (size * (n // size)))
                )
        with np.errstate(all="ignore"):
            error = norm(xp.concat(pulls, axis=-1))[..., 0]
        return xp.where(xp.isfinite(error), error, 0.0)

    def values_and_errors(self) -> tuple[Array, Job]:
        backend = self._backend
        own = [
            np.arange(x.source.plan.n) if x.blocks else shuffled(x.source.plan.n, x.strata)
            for x in self._schemes
        ]
        error = self._nested_error([backend.as_indices(x[None, :]) for x in own])
        cost = self._plain.cost
        cost = cost._replace(bytes=cost.bytes + 32 * MOST_NESTED_DELETIONS * error.shape[0])
        return error, Job(self._draw, cost, lambda x: [self._evaluate(x), self._nested_error(x)])

    def _each(self, at: int, plan: LeaveOut | Substitution, order: Integers | None = None) -> Array:
        """The statistic on one part's units, as the plan takes them in `order`."""
        backend, source = self._backend, Resampler(self._backend, Draws(plan))
        units = [scheme.clusters or scheme.blocks for scheme in self._schemes]
        ordered = None if order is None else backend.as_indices(order[None, :])

        def pick(rows: range) -> Picks:
            own = source.indices(Batch(rows))
            own = own if ordered is None else backend.take(ordered, own)[0, ...]
            return [own if part == at else None for part in range(len(units))]

        out = backend.empty((self.estimate.shape[0], plan.count), backend.xp.float64)
        collect(self._job(pick, units), range(plan.count), [out], self._engine)
        return out

    def _jackknife_part(self, at: int, *, exact: bool) -> Deleted:
        scheme, evaluate = self._schemes[at], partial(self._each, at)
        plan, order = deletions(scheme, exact=exact)
        if plan.size > 1:
            return Deleted(evaluate(plan, order))
        return of_single_deletions(
            evaluate(plan), self.estimate, scheme.strata, evaluate, exact=exact
        )

    def jackknife(self, *, exact: bool) -> list[Deleted]:
        return [self._jackknife_part(at, exact=exact) for at in range(len(self._schemes))]
