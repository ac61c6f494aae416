"""Quantiles, for the bootstrap and the jackknife."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

from reshuffle._arrays import Array, as_float, fused, namespace, pick, quantile_of_sorted, straddle
from reshuffle._backends import Backend, Cost
from reshuffle._backends.selection import as_scalar
from reshuffle._engine.loop import Batch
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler
from reshuffle._plans.order_statistics import Neighbours, in_strata, of_independent_rows
from reshuffle._plans.replacement import Replacement
from reshuffle._statistics.estimators.advice import Advice, Order
from reshuffle._statistics.estimators.formula import BoundFormula, Formula
from reshuffle._statistics.estimators.protocol import BoundEstimator, Part, Studentized, from_zero
from reshuffle._statistics.order import sorted_about_median, weighted_quantiles
from reshuffle._statistics.ranks import sort_order


def _finder(
    ordered: Array, order: Array, levels: Sequence[float], resampler: Resampler
) -> Callable[[Batch], Array]:
    find = weighted_quantiles(ordered, order, levels, resampler.backend, resampler.units.clusters)
    return lambda batch: find(resampler.counts(batch), order.shape[-1])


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


def _cost(order: Array, resampler: Resampler) -> Cost:
    return resampler.backend.walk_cost(order.shape[0], order.shape[1], resampler.plan.n)


@dataclass(frozen=True)
class Quantile(Formula):
    """A quantile. `quantile` makes one."""

    q: float
    # False where resamples must be real rows, because something else is computed on them too.
    may_skip_rows: bool = True

    jackknife_warning = (
        "A quantile's jackknife standard error is unreliable at any size. Use `bootstrap`."
    )

    @property
    def label(self) -> str:  # type: ignore[override]
        return "median" if self.q == 0.5 else f"{self.q:g} quantile"

    def formula(self, *columns: Array) -> Array:
        (x,) = columns
        return quantile_of_sorted(namespace(x).sort(as_float(x), axis=-1), self.q)

    def bind_parts(self, parts: Sequence[Part], data: CompleteCases) -> BoundEstimator:
        # Columns must share their rows, or their joint distribution would be wrong.
        alone = data.samples.features == 1 == len(parts[0].columns)
        return Formula.bind_parts(replace(self, may_skip_rows=alone), parts, data)

    def prepare(self, part: Part) -> BoundFormula:
        (ordered, order, middle), resampler = sorted_about_median(part.columns[0]), part.resampler
        of_rows = resampler.plan.independent_rows and not resampler.units.clusters
        if known := self._neighbours(order, resampler):
            replicate = partial(self._between, ordered, known, resampler.backend)
        else:
            replicate = partial(_first_level, _finder(ordered, order, [self.q], resampler))
        return BoundFormula(
            formula=self,
            part=part,
            origin=middle,
            estimate=quantile_of_sorted(ordered, self.q),
            values=replicate,
            cost=known.cost if known else _cost(order, resampler),
            leave_one_out=lambda: _without_each(ordered, sort_order(order), self.q),
            studentize=lambda: self._studentize(ordered, order, resampler),
            advise=lambda _: Advice(
                order=Order(ordered, self.q, of_rows),
                positive=lambda: from_zero(middle, ordered[:, :1]) >= 0,
            ),
        )

    def _neighbours(self, order: Array, resampler: Resampler) -> Neighbours | None:
        """The order statistics around the quantile, where their law is known."""
        (plan, _, clusters, strata, *_), below = (
            resampler.units,
            straddle(order.shape[-1], self.q)[0],
        )
        if clusters or not self.may_skip_rows:
            return None
        if strata and isinstance(plan, Replacement) and plan.omit_one:
            return in_strata(resampler, below, strata.codes[resampler.backend.to_host(order)[0]])
        return of_independent_rows(resampler, below) if plan.independent_rows else None

    def _between(self, ordered: Array, known: Neighbours, backend: Backend, batch: Batch) -> Array:
        pair, fraction = backend.asarray(known.draw(batch)), straddle(ordered.shape[-1], self.q)[2]
        return _at_neighbours(ordered, (pair[:1, :], pair[1:, :]), fraction)

    def _studentize(self, ordered: Array, order: Array, resampler: Resampler) -> Studentized:
        """The spread of the quantile's level, times the slope of the quantiles near it."""
        n = order.shape[-1]
        spread = math.sqrt(max(n * self.q * (1 - self.q), 1)) / n
        least, most = max(self.q - 2 * spread, 0), min(self.q + 2 * spread, 1)
        find = _finder(ordered, order, [least, self.q, most], resampler)
        scale = spread / (most - least)

        def replicate(batch: Batch) -> tuple[Array, Array]:
            found = find(batch)
            return found[1, ...], (found[2, ...] - found[0, ...]) * scale

        error = (quantile_of_sorted(ordered, most) - quantile_of_sorted(ordered, least)) * scale
        return Studentized(error=error, values=replicate, cost=_cost(order, resampler))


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
