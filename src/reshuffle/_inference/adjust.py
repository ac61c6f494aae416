"""Corrections for testing many features. One that no resample changes is not in the family."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import (
    Array,
    as_float,
    count,
    fused,
    namespace,
    pick,
    places,
    ranges_of,
    running_maximum,
    signed,
)
from reshuffle._errors import warn
from reshuffle._inference.pvalues import at_most_one


@fused
def _keys(values: Array, varies: Array) -> Array:
    return namespace(values).where(varies, signed(values, 1), float("nan"))


def family_first(values: Array, varies: Array) -> tuple[Array, Array]:
    """The order that sorts the family by (features, 1) values, ahead of the rest; and its inverse.

    Both are (1, features).
    """
    xp = namespace(values)
    order = xp.argsort(_keys(values, varies).T, axis=-1)
    if xp is not np:
        return order, xp.argsort(order, axis=-1)
    inverse = np.empty_like(order)
    inverse[0, order[0]] = np.arange(order.size)
    return order, inverse


def largest_from_here_on(x: Array) -> Array:
    xp = namespace(x)
    return xp.flip(running_maximum(xp.flip(x, axis=-1)), axis=-1)


def _bonferroni(ascending: Array, ranks: Array, size: Array) -> Array:
    return ascending * size


def _holm(ascending: Array, ranks: Array, size: Array) -> Array:
    """Holm (1979): the j-th smallest p times m + 1 − j, and never less than an earlier one."""
    return running_maximum(ascending * (size + 1 - ranks))


def _benjamini_hochberg(ascending: Array, ranks: Array, size: Array) -> Array:
    """Benjamini and Hochberg (1995): the j-th smallest p times m / j, or any later one if less."""
    scaled = namespace(ranks).where(ranks <= size, -ascending * (size / ranks), -1.0)
    return -largest_from_here_on(scaled)


class Adjustment(NamedTuple):
    # From the family's sorted p-values, their ranks and their number. Max-t has none.
    of_pvalues: Callable[[Array, Array, Array], Array] | None = None
    step_down: bool = False
    # Whether the least adjusted p-value is the least p-value times the family's size.
    grows_with_family: bool = False
    # Whether it controls the chance of any false positive, and not their share.
    familywise: bool = True
    # Whether it adjusts p-values that are counted among all the features' resamples.
    pooled: bool = False


ADJUSTMENTS = {
    "max-t": Adjustment(step_down=True),
    "single-step": Adjustment(),
    "holm": Adjustment(_holm, grows_with_family=True),
    "bonferroni": Adjustment(_bonferroni, grows_with_family=True),
    "fdr": Adjustment(_benjamini_hochberg, familywise=False),
    "pooled-fdr": Adjustment(_benjamini_hochberg, familywise=False, pooled=True),
}


@fused
def _by_rank(
    p: Array, varies: Array, orders: Sequence[Array], adjust: Callable[..., Array]
) -> Array:
    xp, (order, inverse), ranks = namespace(p), orders, as_float(places(p, p.shape[1]) + 1)
    adjusted = adjust(pick(p, order), ranks, as_float(count(varies)))
    return xp.maximum(xp.where(varies, at_most_one(pick(adjusted, inverse)), 1.0), p)


def cut_like(whole: Array, parts: Sequence[Array]) -> list[Array]:
    return [whole[own, :] for own in ranges_of(part.shape[0] for part in parts)]


def from_pvalues(method: Adjustment, each: Sequence[Array], varies: Sequence[Array]) -> list[Array]:
    """One family, from several (features, 1) arrays."""
    assert method.of_pvalues
    p, members = (namespace(each[0]).concat(x) for x in (each, varies))
    return cut_like(_by_rank(p.T, members.T, family_first(p, members), method.of_pvalues).T, each)


def least_pvalue(
    method: str | None, varies: Sequence[Array], resamples: int, sides: int, *, exact: bool
) -> float:
    """The least that any feature could get. If adjusting leaves that above 5%, it warns."""
    least = sides / (resamples + (not exact))
    if method is None:
        return min(least, 1)
    family = 1
    if method in ADJUSTMENTS and ADJUSTMENTS[method].grows_with_family:
        family = max(sum(int(namespace(x).count_nonzero(x)) for x in varies), 1)
    if least * family > 0.05 * (1 + 1e-9):
        remedy = "It takes more observations" if exact else f"Use at least {20 * sides * family:,}"
        warn(
            f"With {resamples:,} {'arrangements' if exact else 'resamples'}, no p-value adjusted "
            f"by {method!r} can reach 5%. {remedy}" + ", or adjust='max-t'" * (family > 1) + "."
        )
    return min(least * family, 1)
