"""Quantiles, for the bootstrap and the jackknife."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from reshuffle._arrays import Array, as_float, as_result, namespace, pick, quantile_of_sorted
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._statistics.estimator import Difference, Estimator, Named, Studentized
from reshuffle._statistics.order import sorted_about_median, straddle, weighted_quantile


@dataclass(frozen=True)
class Quantile(Named):
    """A quantile. `quantile` makes one."""

    q: float
    # False where resamples must be real rows, because something else is computed on them too.
    may_skip_rows: bool = True

    def __call__(self, *samples: Array, axis: int = -1) -> Array:
        (x,) = samples
        xp = namespace(x)
        ordered = xp.sort(xp.moveaxis(as_float(x), axis, -1), axis=-1)
        return as_result(quantile_of_sorted(ordered, self.q)[..., 0])

    def difference(self) -> Named:
        return Difference(Quantile(self.q, may_skip_rows=False))

    def prepare(self, columns: Sequence[Array], source: Resampler) -> Estimator:
        ordered, order, middle = sorted_about_median(columns[0])
        n = order.shape[-1]
        find = weighted_quantile(ordered, order, n, self.q, source.backend)
        estimator = Estimator(
            origin=middle,
            estimate=quantile_of_sorted(ordered, self.q),
            replicate=lambda batch: find(source.counts(batch)),
            cost=source.backend.walk_cost(*order.shape),
            leave_one_out=lambda: self._leave_one_out(ordered, order),
            studentize=lambda: self._studentize(ordered, order, source),
        )
        if self.may_skip_rows and source.has_independent_rows:
            below, _, fraction = straddle(n, self.q)

            def skip_rows(batch: Batch) -> Array:
                pair = pick(ordered, source.neighbouring_order_statistics(batch, below))
                return pair[:1, :] + (pair[1:, :] - pair[:1, :]) * fraction

            estimator.replicate, estimator.cost = skip_rows, Cost(64, 60)
        return estimator

    def _leave_one_out(self, ordered: Array, order: Array) -> Array:
        xp = namespace(ordered)
        position = xp.argsort(order, axis=-1)
        below, above, fraction = straddle(order.shape[-1] - 1, self.q)
        lower, upper = (
            xp.where(position > j, ordered[:, j : j + 1], ordered[:, j + 1 : j + 2])
            for j in (below, above)
        )
        return lower + (upper - lower) * fraction

    def _studentize(self, ordered: Array, order: Array, source: Resampler) -> Studentized:
        """The spread of the quantile's rank, times the slope of the order statistics near it."""
        backend, n = source.backend, order.shape[-1]
        below, above, fraction = straddle(n, self.q)
        spread = math.sqrt(max(n * self.q * (1 - self.q), 1))
        first, last = max(below - int(2 * spread), 0), min(above + int(2 * spread), n - 1)
        targets = backend.asarray([[first], [below], [above], [last]])
        order, scale = backend.as_indices(order), spread / (last - first)

        def replicate(batch: Batch) -> tuple[Array, Array]:
            found = pick(ordered, backend.positions(source.counts(batch), order, targets))
            least, lower, upper, most = (found[at, ...] for at in range(4))
            return lower + (upper - lower) * fraction, (most - least) * scale

        error = (ordered[:, last] - ordered[:, first])[:, None] * scale
        return Studentized(error, replicate, backend.walk_cost(*order.shape))


def quantile(q: float) -> Quantile:
    """Make a statistic for a quantile, with NumPy's default linear interpolation.

    Parameters
    ----------
    q : float
        From 0 to 1.

    Returns
    -------
    callable
        A `statistic` for `bootstrap`, `jackknife`, and the one- and two-sample tests.

    Examples
    --------
    >>> import reshuffle as rs
    >>> float(rs.bootstrap(range(101), rs.quantile(0.95), rng=1).estimate)
    95.0
    """
    if not isinstance(q, Real) or not 0 <= float(q) <= 1:
        raise ValueError(f"`q` must be one number from 0 to 1, such as 0.95; got {q!r}.")
    return Quantile(float(q))
