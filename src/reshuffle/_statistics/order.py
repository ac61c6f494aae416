"""Quantiles of resamples by counting through data that is sorted once."""

from collections.abc import Callable, Sequence

from reshuffle._arrays import Array, as_float, fused, namespace, pick
from reshuffle._backends import Segments
from reshuffle._backends.base import Backend, Start
from reshuffle._statistics.ranks import sort_order
from reshuffle._statistics.rounding import EPSILON, subtract
from reshuffle._statistics.ties import ties


@fused
def _about_median(x: Array, order: Array) -> tuple[Array, Array]:
    ordered = pick(x, order)
    middle = ordered[:, x.shape[-1] // 2 : x.shape[-1] // 2 + 1]
    return subtract(ordered, middle), middle


def sorted_about_median(x: Array) -> tuple[Array, Array, Array]:
    """The sorted values less a middle one, their order, and that middle value."""
    order = sort_order(x)
    ordered, middle = _about_median(x, order)
    return ordered, order, middle


@fused
def _neighbours(places: Array) -> Array:
    xp = namespace(places)
    return xp.astype(xp.concat([xp.floor(places), xp.ceil(places)], axis=-1), xp.int64)


@fused
def _between(ordered: Array, lower: Array, upper: Array, place: Array) -> Array:
    """The sorted values at two positions, weighted by the fractional part of `place`."""
    lower, upper = pick(ordered, lower), pick(ordered, upper)
    return lower + (upper - lower) * (place - namespace(place).floor(place))


def quantiles_of_counts(
    ordered: Array, order: Array, counts: Array, places: Array, start: Start, backend: Backend
) -> Array:
    """The counted rows at (k, resamples or 1) sorted places, as (k, features, resamples)."""
    targets = backend.xp.reshape(_neighbours(places), (-1, places.shape[1]))
    found = backend.positions(counts, order, targets, start)
    return _between(ordered, found[0::2, ...], found[1::2, ...], places[:, None, :])


def weighted_quantiles(
    ordered: Array,
    order: Array,
    levels: Sequence[float],
    backend: Backend,
    clusters: Segments | None = None,
) -> Callable[[Array, int], Array]:
    """A function from counts of rows, and their total, to (levels, features, resamples).

    With `clusters`, the counts are of those, and it finds each total itself. The search starts at
    the data's own quantile, which few resamples are far from.
    """
    xp, n = backend.xp, order.shape[-1]
    each_level, place = backend.asarray(levels, xp.float64)[:, None], int((n - 1) * levels[0])
    early = xp.argsort(order, axis=-1) < place
    if clusters:
        early = xp.concat([clusters.sums(as_float(early)), clusters.lengths])
        order = clusters.codes_at(order)
    early, order = backend.as_indices(early), backend.as_indices(order)

    def find(counts: Array, size: int) -> Array:
        totals = backend.weighted_totals(counts, early)
        sizes = totals[-1, :] if clusters else size
        start = Start(place, totals[: order.shape[0], :])
        found = quantiles_of_counts(
            ordered, order, counts, (sizes - 1) * each_level, start, backend
        )
        return xp.where(sizes > 0, found, xp.nan) if clusters else found

    return find


def outlying(n: Array, q: float) -> Array:
    """How many at each end of n sorted values lie too far out to be a resample's quantile."""
    return n * min(q, 1 - q) // 5


@fused
def inner_size(ordered: Array, q: float) -> Array:
    """Of the largest value that is not `outlying`."""
    n = ordered.shape[-1]
    edge = int(outlying(n, q))
    ends = abs(ordered[:, edge : edge + 1]), abs(ordered[:, n - 1 - edge : n - edge])
    return namespace(ordered).maximum(*ends)


@fused
def quantile_ties(
    observed: Array, size: Array, relative: Array, absolute: Array
) -> tuple[Array, Array]:
    """The range that ties with a quantile, or a difference of two, of values of this size."""
    return ties(observed, 4 * ((relative + EPSILON) * size + absolute))
