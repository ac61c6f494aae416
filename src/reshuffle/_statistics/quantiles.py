"""Quantiles, for the bootstrap and the jackknife."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

from reshuffle._arrays import (
    Array,
    as_float,
    fused,
    namespace,
    pick,
    quantile_of_sorted,
    straddle,
)
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.selection import as_scalar
from reshuffle._statistics.estimator import Estimator, Named, Scheme, Studentized
from reshuffle._statistics.order import sorted_about_median, weighted_quantiles
from reshuffle._statistics.ranks import sort_order


def _finder(
    ordered: Array, order: Array, levels: Sequence[float], scheme: Scheme
) -> Callable[[Batch], Array]:
    find = weighted_quantiles(ordered, order, levels, scheme.source.backend, scheme.clusters)
    return lambda batch: find(scheme.source.counts(batch), order.shape[-1])


def _first_level(find: Callable[[Batch], Array], batch: Batch) -> Array:
    return find(batch)[0, ...]


@fused
def _at_neighbours(ordered: Array, positions: Sequence[Array], fraction: float) -> Array:
    lower, upper = (pick(ordered, x) for x in positions)
    return lower + (upper - lower) * fraction


@fused
def _without_each(ordered: Array, position: Array, q: float) -> Array:
    xp, (below, above, fraction) = namespace(ordered), straddle(ordered.shape[-1] - 1, q)
    lower, upper = (
        xp.where(position > j, ordered[:, j : j + 1], ordered[:, j + 1 : j + 2])
        for j in (below, above)
    )
    return lower + (upper - lower) * fraction


def _cost(order: Array, scheme: Scheme) -> Cost:
    return scheme.source.backend.walk_cost(order.shape[0], order.shape[1], scheme.source.plan.n)


@dataclass(frozen=True)
class Quantile(Named):
    """A quantile. `quantile` makes one."""

    q: float
    # False where resamples must be real rows, because something else is computed on them too.
    may_skip_rows: bool = True

    @property
    def name(self) -> str:
        return f"{self.q:g} quantile"

    def formula(self, *columns: Array) -> Array:
        (x,) = columns
        return quantile_of_sorted(namespace(x).sort(as_float(x), axis=-1), self.q)

    def prepare(self, columns: Sequence[Array], scheme: Scheme) -> Estimator:
        ordered, order, middle = sorted_about_median(columns[0])
        skips = self.may_skip_rows and scheme.source.has_independent_rows and not scheme.clusters
        if skips:
            replicate = partial(self._without_rows, ordered, scheme.source)
        else:
            replicate = partial(_first_level, _finder(ordered, order, [self.q], scheme))
        return Estimator(
            origin=middle,
            estimate=quantile_of_sorted(ordered, self.q),
            replicate=replicate,
            cost=Cost(64, 60) if skips else _cost(order, scheme),
            leave_one_out=lambda: _without_each(ordered, sort_order(order), self.q),
            studentize=lambda: self._studentize(ordered, order, scheme),
        )

    def _without_rows(self, ordered: Array, source: Resampler, batch: Batch) -> Array:
        below, _, fraction = straddle(ordered.shape[-1], self.q)
        pair = source.neighbouring_order_statistics(batch, below)
        return _at_neighbours(ordered, (pair[:1, :], pair[1:, :]), fraction)

    def _studentize(self, ordered: Array, order: Array, scheme: Scheme) -> Studentized:
        """The spread of the quantile's level, times the slope of the quantiles near it."""
        n = order.shape[-1]
        spread = math.sqrt(max(n * self.q * (1 - self.q), 1)) / n
        least, most = max(self.q - 2 * spread, 0), min(self.q + 2 * spread, 1)
        find = _finder(ordered, order, [least, self.q, most], scheme)
        scale = spread / (most - least)

        def replicate(batch: Batch) -> tuple[Array, Array]:
            found = find(batch)
            return found[1, ...], (found[2, ...] - found[0, ...]) * scale

        error = (quantile_of_sorted(ordered, most) - quantile_of_sorted(ordered, least)) * scale
        return Studentized(error, replicate, _cost(order, scheme))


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
    q = as_scalar(q)
    if not isinstance(q, Real) or not 0 <= float(q) <= 1:
        raise ValueError(f"`q` must be one number from 0 to 1, such as 0.95; got {q!r}.")
    return Quantile(float(q))
