"""Spearman's correlation, for the bootstrap and the jackknife, with no sort per resample."""

from collections.abc import Callable, Sequence

from reshuffle._arrays import (
    Array,
    as_float,
    dot,
    total,
    widened,
)
from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.resampler import Batch
from reshuffle._statistics.estimator import Estimator, Named, Scheme
from reshuffle._statistics.means import correlation
from reshuffle._statistics.ranks import midranks, sort_order, tie_runs


class _Column:
    """One feature of one sample, sorted. Ranks here are doubled and centred, so whole."""

    def __init__(self, x: Array, backend: Backend) -> None:
        order = sort_order(x)
        first, last = tie_runs(x, order)
        self.backend, self.first, self.end = backend, first[0, :], last[0, :] + 1
        self._order, self._first, self._end = map(backend.as_indices, (order, first, last + 1))

    def signed_total(self, weights: Array) -> Array:
        """For each row, the weight of the rows below it less that of the rows above."""
        reached = self.backend.running_totals(weights, self._order)
        signed = self.backend.take(reached, self._first)[:, 0, :]
        signed += self.backend.take(reached, self._end)[:, 0, :]
        signed -= reached[:, -1:]
        return signed


def _concordance(x: _Column, y: _Column) -> Array:
    """Σ_j sign(x_i − x_j) · sign(y_i − y_j) for each i, in O(n log² n).

    Each pair is counted at the highest bit in which its x ranks differ.
    """
    xp, n = x.backend.xp, x.first.shape[0]
    score = xp.zeros_like(x.first)
    for bit in range(n.bit_length()):
        block = x.first >> bit
        keys, other = xp.sort(block * n + y.first), (block ^ 1) * n
        below = xp.searchsorted(keys, other + y.first) - xp.searchsorted(keys, other)
        above = xp.searchsorted(keys, other + n) - xp.searchsorted(keys, other + y.end)
        score = score + (below - above) * (2 * (block & 1) - 1)
    return as_float(score)[None, :]


def _of_counts(counts: Array, x: _Column, y: _Column) -> Array:
    a, b = x.signed_total(counts), y.signed_total(counts)
    weights = as_float(counts)
    weighted = weights * a
    return correlation(dot(weighted, b), dot(weighted, a) * dot(weights * b, b)).T


def _leave_one_out(x: _Column, y: _Column) -> Array:
    """Without row i, each other row's rank a_j becomes a_j − sign(x_j − x_i)."""
    ones = x.backend.ones((1, x.first.shape[0]), x.backend.xp.float64)
    a, b = x.signed_total(ones), y.signed_total(ones)

    def products(u: _Column, v: _Column, of_u: Array, of_v: Array, agreement: Array) -> Array:
        moved = u.signed_total(of_v) + v.signed_total(of_u)
        return total(of_u * of_v) - of_u * of_v + moved + agreement

    def squares(u: _Column, ranks: Array) -> Array:
        return products(u, u, ranks, ranks, total(ones) - as_float(u.end - u.first))

    return correlation(products(x, y, a, b, _concordance(x, y)), squares(x, a) * squares(y, b))


class Spearman(Named):
    columns = 2

    def formula(self, *columns: Array) -> Array:
        a, b = (midranks(x) - (x.shape[-1] + 1) / 2 for x in columns)
        return correlation(total(a * b), total(a * a) * total(b * b))

    def prepare(self, columns: Sequence[Array], scheme: Scheme) -> Estimator:
        backend, xp = scheme.source.backend, scheme.source.backend.xp
        features, n = max(x.shape[0] for x in columns), columns[0].shape[-1]
        pairs = [
            [_Column(widened(x, features)[at : at + 1, :], backend) for x in columns]
            for at in range(features)
        ]

        def each(function: Callable[[_Column, _Column], Array]) -> Array:
            return xp.concat([function(x, y) for x, y in pairs])

        def replicate(batch: Batch) -> Array:
            counts = scheme.row_counts(batch)
            return each(lambda x, y: _of_counts(counts, x, y))

        return Estimator(
            estimate=self.formula(*columns),
            replicate=replicate,
            cost=Cost(56.0 * n + 16 * features, 4.0 * n * features),
            leave_one_out=lambda: each(_leave_one_out),
        )
