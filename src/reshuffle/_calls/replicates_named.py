"""`Replicates` of a named statistic on one part."""

from collections.abc import Callable
from functools import cached_property

from reshuffle._arrays import Array
from reshuffle._backends.resampler import Batch
from reshuffle._calls.replicates import Job, Part, Replicates
from reshuffle._inference.jackknife import Deleted
from reshuffle._statistics.estimator import Named, from_zero
from reshuffle._statistics.rounding import relative_noise


class NamedReplicates(Replicates):
    def __init__(self, statistic: Named, part: Part, as_callable: Callable[[], Replicates]) -> None:
        """`as_callable` serves whatever the statistic has no shortcut for."""
        self._part, self._as_callable = part, as_callable
        self._estimator = statistic.prepare(*part)
        self.origin, self.estimate = self._estimator.origin, self._estimator.estimate

    @cached_property
    def _plain(self) -> Replicates:
        return self._as_callable()

    def noise(self) -> Array:
        epsilon = self._part.scheme.source.epsilon(self.estimate)
        return relative_noise(self._part.columns, epsilon, centres=True)

    def values(self) -> Job:
        replicate = self._estimator.replicate
        return Job(lambda rows: [replicate(Batch(rows))], self._estimator.cost)

    def values_and_errors(self) -> tuple[Array, Job]:
        if self._estimator.studentize is None:
            assert self.origin is None
            return self._plain.values_and_errors()
        error, replicate, cost = self._estimator.studentize()
        return error, Job(lambda rows: replicate(Batch(rows)), cost)

    def jackknife(self, *, exact: bool) -> list[Deleted]:
        estimator, scheme = self._estimator, self._part.scheme
        if estimator.leave_unit_out:
            return [Deleted(estimator.leave_unit_out(), scheme.strata)]
        if scheme.clusters or scheme.blocks or (scheme.strata and exact):
            (deleted,) = self._plain.jackknife(exact=exact)
            return [deleted._replace(values=deleted.values - from_zero(self.origin, 0.0))]
        return [Deleted.of_unweighted(estimator.leave_one_out(), self.estimate, scheme.strata)]
