"""Corrections for testing many features. One that no resample changes is not in the family."""

from collections.abc import Sequence
from typing import Any

from reshuffle._arrays import Array, as_float, namespace, ranges_of, running_maximum
from reshuffle._backends.base import Backend
from reshuffle._backends.maxima import Side, counter
from reshuffle._errors import warn
from reshuffle._inference.pvalues import Thresholds, at_most_one, pvalue

BY_MAXIMA = ("max-t", "single-step")


def _ordered_family(keys: Array, varies: Array, backend: Backend) -> Array:
    xp = backend.xp
    family = xp.nonzero(varies[:, 0])[0]
    return xp.take(family, xp.argsort(xp.take(keys[:, 0], family)))


def _in_place(values: Array, order: Array, features: int, backend: Backend) -> Array:
    """The family's values back in the features' order, with 1 for the others."""
    xp = backend.xp
    if not order.shape[0]:
        return backend.ones((features, 1), xp.float64)
    by_feature, everyone = xp.argsort(order), backend.arange(0, features)
    if order.shape[0] == features:
        return xp.take(values, by_feature)[:, None]
    members = xp.astype(xp.take(order, by_feature), xp.int64)
    nearest = xp.clip(xp.searchsorted(members, everyone), 0, order.shape[0] - 1)
    found = xp.take(values, xp.take(by_feature, nearest))
    return xp.where(xp.take(members, nearest) == everyone, found, 1.0)[:, None]


def from_pvalues(method: str, p: Array, varies: Array, backend: Backend) -> Array:
    """Bonferroni's, Holm's, or Benjamini and Hochberg's. Arrays are (features, 1)."""
    xp, order = backend.xp, _ordered_family(p, varies, backend)
    ascending, size = xp.take(p[:, 0], order), order.shape[0]
    ranks = as_float(backend.arange(1, size + 1))
    if method == "bonferroni":
        adjusted = ascending * size
    elif method == "holm":
        adjusted = running_maximum(ascending * (size + 1 - ranks))
    else:
        adjusted = -xp.flip(running_maximum(xp.flip(-ascending * (size / ranks))))
    return xp.maximum(at_most_one(_in_place(adjusted, order, p.shape[0], backend)), p)


def cut_like(whole: Array, parts: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(whole[own, :] for own in ranges_of(part.shape[0] for part in parts))


def across_pieces(
    method: str, p: Sequence[Array], varies: Sequence[Array], backend: Backend
) -> tuple[Array, ...]:
    xp = backend.xp
    return cut_like(from_pvalues(method, xp.concat(p), xp.concat(varies), backend), p)


class Maxima:
    """Westfall and Young's max-t, counted a batch at a time."""

    def __init__(
        self, method: str, thresholds: Thresholds, varies: Array, backend: Backend
    ) -> None:
        xp, self._backend, self._features = backend.xp, backend, varies.shape[0]
        signs = {"greater": [1], "less": [-1], "double": [1, -1], "absolute": [0]}[thresholds.tail]
        self._sides = []
        for sign in signs:
            bars = -thresholds.high if sign < 0 else thresholds.low
            order = backend.as_indices(_ordered_family(bars, varies, backend))
            starts = xp.where(
                varies, bars if method == "max-t" else xp.full_like(bars, -xp.inf), xp.nan
            )
            self._sides.append(
                Side(sign, method == "max-t", starts[:, 0], order, xp.take(bars[:, 0], order))
            )

    def counters(self, rows: int) -> list[Any]:
        """One for each side of a batch. Their counts go from the least significant feature up."""
        return [counter(side, rows, self._backend) for side in self._sides if side.order.shape[0]]

    def pvalues(self, hits: Sequence[Array], resamples: int, *, exact: bool) -> Array:
        xp = self._backend.xp
        least = self._backend.ones((self._features, 1), xp.float64)
        for side, own in zip(self._sides, hits, strict=False):
            p = pvalue(as_float(own), resamples, len(self._sides), exact=exact)
            # No feature may come out ahead of a more extreme one.
            p = xp.flip(running_maximum(xp.flip(p)))
            least = xp.minimum(least, _in_place(p, side.order, self._features, self._backend))
        return least


def warn_if_out_of_reach(method: str, varies: Sequence[Array], resamples: int, sides: int) -> None:
    family = sum(int(namespace(x).count_nonzero(x)) for x in varies)
    needed = 20 * sides * (max(family, 1) if method in ("holm", "bonferroni") else 1)
    if resamples + 1 < needed:
        warn(
            f"With {resamples:,} resamples, no p-value adjusted by {method!r} can reach 5%. Use "
            f"at least {needed:,}" + (", or adjust='max-t'." if needed > 20 * sides else ".")
        )
