"""`Replicates` of a named statistic on one part."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls.deletions import deletions, of_single_deletions
from reshuffle._calls.replicates import Job, Part, Replicates, collect
from reshuffle._engine import Engine
from reshuffle._inference.jackknife import Deleted
from reshuffle._plans import Draws, LeaveOut, Substitution
from reshuffle._statistics.estimator import Estimator, Named, Scheme
from reshuffle._statistics.rounding import relative_noise


def _job(estimator: Estimator) -> Job:
    return Job(lambda rows: [estimator.replicate(Batch(rows))], estimator.cost)


class NamedReplicates(Replicates):
    def __init__(
        self, statistic: Named, part: Part, engine: Engine, as_callable: Callable[[], Replicates]
    ) -> None:
        """`as_callable` gives standard errors, if the statistic has no formula for them."""
        self._statistic, self._part, self._engine = statistic, part, engine
        self._as_callable = as_callable
        self._estimator = statistic.prepare(*part)
        self.origin, self.estimate = self._estimator.origin, self._estimator.estimate

    def noise(self) -> Array:
        epsilon = self._part.scheme.source.epsilon(self.estimate)
        return relative_noise(self._part.columns, epsilon, centres=True)

    def values(self) -> Job:
        return _job(self._estimator)

    def values_and_errors(self) -> tuple[Array, Job]:
        if self._estimator.studentize is None:
            assert self.origin is None
            return self._as_callable().values_and_errors()
        error, replicate, cost = self._estimator.studentize()
        return error, Job(lambda rows: replicate(Batch(rows)), cost)

    def _each(self, units: Segments | None, plan: LeaveOut | Substitution) -> Array:
        """A deletion is a resample too, which counts some units 0 times."""
        backend = self._engine.backend
        scheme = Scheme(Resampler(backend, Draws(plan)), units)
        job = _job(self._statistic.prepare(self._part.columns, scheme))
        values = backend.empty((self.estimate.shape[0], plan.count), backend.xp.float64)
        collect(job, range(plan.count), [values], self._engine)
        return values

    def jackknife(self, *, exact: bool) -> list[Deleted]:
        estimator, scheme, strata = self._estimator, self._part.scheme, self._part.scheme.strata
        if estimator.leave_unit_out:
            return [Deleted(estimator.leave_unit_out(), strata)]
        if units := scheme.clusters or scheme.blocks:
            plan, order = deletions(scheme, exact=exact)
            of_unit = np.argsort(order) // plan.size
            groups = Segments(units.backend, of_unit[units.codes], int(of_unit.max()) + 1)
            values = self._each(groups, LeaveOut(groups.count))[:, : plan.count]
            if plan.size > 1:
                return [Deleted(values)]
        else:
            values = estimator.leave_one_out()
        evaluate = partial(self._each, scheme.clusters)
        return [of_single_deletions(values, self.estimate, strata, evaluate, exact=exact)]
