"""Quantiles of resamples by counting through data that is sorted once."""

from collections.abc import Callable, Sequence

from reshuffle._arrays import Array, as_float, namespace, pick
from reshuffle._backends.base import Backend
from reshuffle._statistics.ranks import sort_order
from reshuffle._statistics.rounding import EPSILON, subtract


def sorted_about_median(x: Array) -> tuple[Array, Array, Array]:
    """The sorted values less a middle one, their order, and that middle value."""
    order = sort_order(x)
    ordered = pick(x, order)
    middle = ordered[:, x.shape[-1] // 2 : x.shape[-1] // 2 + 1]
    return subtract(ordered, middle), order, middle


def quantiles_of_counts(
    ordered: Array, order: Array, counts: Array, places: Array, backend: Backend
) -> Array:
    """The counted rows at (k, resamples or 1) sorted places, as (k, features, resamples)."""
    xp, below = backend.xp, backend.xp.floor(places)
    sides = xp.astype(xp.stack([below, xp.ceil(places)], axis=1), xp.int64)
    found = pick(
        ordered, backend.positions(counts, order, xp.reshape(sides, (-1, places.shape[1])))
    )
    lower, upper = found[0::2, ...], found[1::2, ...]
    return lower + (upper - lower) * (places - below)[:, None, :]


def weighted_quantiles(
    ordered: Array, order: Array, levels: Sequence[float], size: int | None, backend: Backend
) -> Callable[[Array], Array]:
    """A function from counts to quantiles, as (levels, features, resamples).

    `size` is what each resample's counts add up to, or None if that varies.
    """
    xp, order = backend.xp, backend.as_indices(order)
    each_level = backend.asarray(levels, xp.float64)[:, None]

    def find(counts: Array) -> Array:
        if size is not None:
            return quantiles_of_counts(ordered, order, counts, (size - 1) * each_level, backend)
        sizes = as_float(xp.sum(counts, axis=-1))
        found = quantiles_of_counts(ordered, order, counts, (sizes - 1) * each_level, backend)
        return xp.where(sizes > 0, found, xp.nan)

    return find


def quantile_error(ordered: Array, q: float, relative: Array, absolute: Array) -> Array:
    """The rounding error in comparing differences of quantiles. Outliers play no part in it."""
    xp = namespace(ordered)
    edge = int(ordered.shape[-1] * min(q, 1 - q) / 5)
    size = xp.maximum(xp.abs(ordered[:, edge]), xp.abs(ordered[:, -1 - edge]))[:, None]
    return 4 * ((relative + EPSILON) * size + absolute)
