"""Quantiles of resamples by counting through data that is sorted once."""

from collections.abc import Callable

from reshuffle._arrays import Array, namespace, pick
from reshuffle._backends.base import Backend
from reshuffle._statistics.ranks import sort_order
from reshuffle._statistics.rounding import EPSILON, subtract


def sorted_about_median(x: Array) -> tuple[Array, Array, Array]:
    """The sorted values less a middle one, their order, and that middle value."""
    order = sort_order(x)
    ordered = pick(x, order)
    middle = ordered[:, x.shape[-1] // 2 : x.shape[-1] // 2 + 1]
    return subtract(ordered, middle), order, middle


def straddle(size: int, q: float) -> tuple[int, int, float]:
    """The order statistics on each side of a quantile, and how far between them it lies."""
    position = (size - 1) * q
    return int(position), min(int(position) + 1, size - 1), position - int(position)


def weighted_quantile(
    ordered: Array, order: Array, size: int, q: float, backend: Backend
) -> Callable[[Array], Array]:
    """A function from counts, which add up to `size` in each resample, to the quantile."""
    below, above, fraction = straddle(size, q)
    targets, order = backend.asarray([[below], [above]]), backend.as_indices(order)

    def find(counts: Array) -> Array:
        pair = pick(ordered, backend.positions(counts, order, targets))
        return pair[0, ...] + (pair[1, ...] - pair[0, ...]) * fraction

    return find


def quantile_error(ordered: Array, q: float, relative: Array, absolute: Array) -> Array:
    """The rounding error in comparing differences of quantiles. Outliers play no part in it."""
    xp = namespace(ordered)
    edge = int(ordered.shape[-1] * min(q, 1 - q) / 5)
    size = xp.maximum(xp.abs(ordered[:, edge]), xp.abs(ordered[:, -1 - edge]))[:, None]
    return 4 * ((relative + EPSILON) * size + absolute)
