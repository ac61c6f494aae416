"""Corrections for testing many features. One that no resample changes is not in the family."""

from collections.abc import Sequence
from functools import partial, reduce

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
    running_total,
    signed,
)
from reshuffle._backends.base import Backend, Side
from reshuffle._backends.maxima import maximum_counters
from reshuffle._errors import warn
from reshuffle._inference.pvalues import Thresholds, at_most_one, pvalue

BY_MAXIMA = ("max-t", "single-step")


@fused
def _keys(values: Array, varies: Array) -> Array:
    return namespace(values).where(varies, signed(values, 1), float("nan"))


def _family_first(values: Array, varies: Array) -> tuple[Array, Array]:
    """The order that sorts the family by (features, 1) values, ahead of the rest; and its inverse.

    Both are (1, features).
    """
    xp = namespace(values)
    order = xp.argsort(_keys(values, varies).T, axis=-1)
    return order, xp.argsort(order, axis=-1)


def _largest_from_here_on(x: Array) -> Array:
    xp = namespace(x)
    return xp.flip(running_maximum(xp.flip(x, axis=-1)), axis=-1)


@fused
def _by_rank(p: Array, varies: Array, order: Array, inverse: Array, method: str) -> Array:
    xp, size = namespace(p), as_float(count(varies))
    ascending, ranks = pick(p, order), as_float(places(p, p.shape[1]) + 1)
    if method == "bonferroni":
        adjusted = ascending * size
    elif method == "holm":
        adjusted = running_maximum(ascending * (size + 1 - ranks))
    else:
        scaled = xp.where(ranks <= size, -ascending * (size / ranks), -1.0)
        adjusted = -_largest_from_here_on(scaled)
    return xp.maximum(xp.where(varies, at_most_one(pick(adjusted, inverse)), 1.0), p)


def from_pvalues(method: str, p: Array, varies: Array) -> Array:
    """Bonferroni's, Holm's, or Benjamini and Hochberg's. Arrays are (features, 1)."""
    return _by_rank(p.T, varies.T, *_family_first(p, varies), method).T


def cut_like(whole: Array, parts: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(whole[own, :] for own in ranges_of(part.shape[0] for part in parts))


def across_pieces(
    method: str, p: Sequence[Array], varies: Sequence[Array], backend: Backend
) -> tuple[Array, ...]:
    xp = backend.xp
    return cut_like(from_pvalues(method, xp.concat(p), xp.concat(varies)), p)


@fused
def _by_maxima(
    steps: Sequence[Array], inverses: Sequence[Array], family: int, resamples: int, *, exact: bool
) -> Array:
    xp = namespace(steps[0])

    def of_side(own: Array, inverse: Array) -> Array:
        p = pvalue(as_float(running_total(own)), resamples, len(steps), exact=exact)
        # No feature may come out ahead of a more extreme one.
        p = _largest_from_here_on(xp.where(places(p, p.shape[1]) < family, p, 0.0))
        return xp.where(inverse < family, pick(p, inverse), 1.0)

    return reduce(xp.minimum, map(of_side, steps, inverses))


class Maxima:
    """Westfall and Young's max-t, counted a batch at a time."""

    def __init__(
        self, method: str, thresholds: Thresholds, varies: Array, backend: Backend
    ) -> None:
        self._family, self._inverses, sides = int(backend.xp.count_nonzero(varies)), [], []
        for sign in thresholds.signs:
            bars = -thresholds.high if sign < 0 else thresholds.low
            order, inverse = _family_first(bars, varies)
            self._inverses.append(inverse)
            features, ordered = backend.as_indices(order[0, :]), pick(bars.T, order)[0, :]
            sides.append(Side(sign, method == "max-t", features, self._family, ordered))
        self.counter = maximum_counters(partial(thresholds.counter, backend), sides, backend)

    def pvalues(self, steps: Sequence[Array], resamples: int, *, exact: bool) -> Array:
        rows = [x.T for x in steps]
        return _by_maxima(rows, self._inverses, self._family, resamples, exact=exact).T


def warn_if_out_of_reach(method: str, varies: Sequence[Array], resamples: int, sides: int) -> None:
    family = sum(int(namespace(x).count_nonzero(x)) for x in varies)
    needed = 20 * sides * (max(family, 1) if method in ("holm", "bonferroni") else 1)
    if resamples + 1 < needed:
        warn(
            f"With {resamples:,} resamples, no p-value adjusted by {method!r} can reach 5%. Use "
            f"at least {needed:,}" + (", or adjust='max-t'." if needed > 20 * sides else ".")
        )
