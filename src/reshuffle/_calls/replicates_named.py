"""`Replicates` of a named statistic on one part."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls.deletions import deletions
from reshuffle._calls.replicates import Job, Part, Replicates, collect
from reshuffle._engine import Engine
from reshuffle._inference.jackknife import Deleted
from reshuffle._plans import Draws, LeaveOut
from reshuffle._statistics.estimator import Estimator, Named, Scheme, from_zero
from reshuffle._statistics.rounding import relative_noise


def _job(estimator: Estimator) -> Job:
    return Job(lambda rows: [estimator.replicate(Batch(rows))], estimator.cost)


class NamedReplicates(Replicates):
    def __init__(
        self, statistic: Named, part: Part, engine: Engine, as_callable: Callable[[], Replicates]
    ) -> None:
        """`as_callable` serves whatever the statistic has no shortcut for."""
        self._statistic, self._part, self._engine = statistic, part, engine
        self._as_callable = as_callable
        self._estimator = statistic.prepare(*part)
        self.origin, self.estimate = self._estimator.origin, self._estimator.estimate

    @cached_property
    def _plain(self) -> Replicates:
        return self._as_callable()

    def noise(self) -> Array:
        epsilon = self._part.scheme.source.epsilon(self.estimate)
        return relative_noise(self._part.columns, epsilon, centres=True)

    def values(self) -> Job:
        return _job(self._estimator)

    def values_and_errors(self) -> tuple[Array, Job]:
        if self._estimator.studentize is None:
            assert self.origin is None
            return self._plain.values_and_errors()
        error, replicate, cost = self._estimator.studentize()
        return error, Job(lambda rows: replicate(Batch(rows)), cost)

    def _without_each(self, units: Segments, *, exact: bool) -> Deleted:
        """A deletion is a resample too: it counts one group of units 0 times, and the rest once."""
        (columns, scheme), backend = self._part, self._engine.backend
        plan, order = deletions(scheme, exact=exact)
        groups = Segments(backend, (np.argsort(order) // plan.size)[units.codes])
        source = Resampler(backend, Draws(LeaveOut(groups.count)))
        estimator = self._statistic.prepare(columns, Scheme(source, groups))
        values = backend.empty((self.estimate.shape[0], plan.count), backend.xp.float64)
        collect(_job(estimator), range(plan.count), [values], self._engine)
        strata = scheme.strata if plan.size == 1 else None
        return Deleted.of_unweighted(values, self.estimate, strata)

    def jackknife(self, *, exact: bool) -> list[Deleted]:
        estimator, scheme = self._estimator, self._part.scheme
        if estimator.leave_unit_out:
            return [Deleted(estimator.leave_unit_out(), scheme.strata)]
        if scheme.strata and exact:
            (deleted,) = self._plain.jackknife(exact=exact)
            return [deleted._replace(values=deleted.values - from_zero(self.origin, 0.0))]
        if units := scheme.clusters or scheme.blocks:
            return [self._without_each(units, exact=exact)]
        return [Deleted.of_unweighted(estimator.leave_one_out(), self.estimate, scheme.strata)]
