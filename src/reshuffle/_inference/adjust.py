"""Corrections for testing many features. One that no resample changes is not in the family."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from reshuffle._arrays import Array, as_float, namespace, running_maximum
from reshuffle._backends.base import Backend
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
        return backend.zeros((features, 1), xp.float64) + 1
    by_feature, everyone = xp.argsort(order), backend.arange(0, features)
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
    cuts = accumulate((part.shape[0] for part in parts), initial=0)
    return tuple(whole[start:stop, :] for start, stop in pairwise(cuts))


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
        self._step_down, self._backend, self._features = method == "max-t", backend, varies.shape[0]
        signs = {"greater": [1], "less": [-1], "double": [1, -1], "absolute": [0]}[thresholds.tail]
        self._sides = []
        for sign in signs:
            bars = -thresholds.high if sign < 0 else thresholds.low
            order = _ordered_family(bars, varies, backend)
            self._sides.append(
                (sign, backend.as_indices(order), backend.xp.take(bars[:, 0], order))
            )

    def tally(self, scores: Array) -> Array:
        """A batch's hits, as (sides, family), from the least significant feature up."""
        xp, hits = self._backend.xp, []
        for sign, order, bars in self._sides:
            if not order.shape[0]:
                return self._backend.zeros((len(self._sides), 0), xp.int64)
            counts, maxima = self._backend.maximum_counts(scores, sign, order, bars)
            if not self._step_down:
                counts = scores.shape[-1] - xp.searchsorted(xp.sort(maxima), bars)
            hits.append(xp.astype(counts, xp.int64, copy=False))
        return xp.stack(hits)

    def pvalues(self, hits: Array, resamples: int, *, exact: bool) -> Array:
        xp, each = self._backend.xp, []
        for side, (_, order, _) in enumerate(self._sides):
            p = pvalue(as_float(hits[side, :]), resamples, len(self._sides), exact=exact)
            # No feature may come out ahead of a more extreme one.
            p = xp.flip(running_maximum(xp.flip(p)))
            each.append(_in_place(p, order, self._features, self._backend))
        return each[0] if len(each) == 1 else xp.minimum(*each)


def warn_if_out_of_reach(method: str, varies: Sequence[Array], resamples: int, sides: int) -> None:
    family = sum(int(namespace(x).count_nonzero(x)) for x in varies)
    needed = 20 * sides * (max(family, 1) if method in ("holm", "bonferroni") else 1)
    if resamples + 1 < needed:
        warn(
            f"With {resamples:,} resamples, no p-value adjusted by {method!r} can reach 5%. Use "
            f"at least {needed:,}" + (", or adjust='max-t'." if needed > 20 * sides else ".")
        )
