"""Quotients and squares of statistics, and the range of values that tie with the data's."""

import math
from collections.abc import Callable
from typing import Any

from reshuffle._arrays import Array, fused, namespace, total
from reshuffle._backends import Backend
from reshuffle._plans import Resampler
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.rounding import sum_error


@fused
def ties(observed: Array, tolerance: Array) -> tuple[Array, Array]:
    return observed - tolerance, observed + tolerance


@fused
def sum_ties(
    terms: Array, length: Array, error: Array, epsilon: float, n1: int | None = None
) -> tuple[Array, Array, Array]:
    """`low`, `high` and `varies` for the sum of the first `n1` terms, or the signed sum of all.

    The terms have this length and relative error, and are centred if they are relabelled.
    """
    # A flip moves the sum by twice the term.
    tolerance = (1 if n1 else 2) * length * sum_error(error, terms.shape[-1], epsilon)
    return *ties(total(terms[:, :n1]), tolerance), length > 0


def of_sum(resampler: Resampler, terms: Array, observed: Observed, **keywords: Any) -> BoundTest:
    """Scores are the signed sums of the terms, or the first group's."""
    sums = resampler.sums([terms])
    return BoundTest(lambda batch: sums.read(batch)[0][:, 0, :], sums.cost, observed, **keywords)


@fused
def ratio(numerator: Array, denominator: Array) -> Array:
    """A quotient in which 0 / 0 is 0: no effect and no variance is no evidence."""
    return namespace(numerator).where(numerator == 0, 0.0, numerator / denominator)


@fused
def odds(share: Array, noise: float) -> Array:
    """share / (1 − share), which is infinite once the rest is only noise."""
    rest = 1 - share
    return share / namespace(share).where(rest > noise, rest, 0.0)


@fused
def _t(score: Array, scale: float, freedom: float, noise: float, backend: Backend) -> Array:
    r = score * scale
    return backend.over_root(r * math.sqrt(freedom), 1 - r * r, noise)


def t_link(
    scale: float, freedom: float, noise: float, backend: Backend
) -> Callable[[Array], Array]:
    """t = r·√(freedom / (1 − r²)), where r = score · scale."""
    return lambda score: _t(score, scale, freedom, noise, backend)


@fused
def quotient_range(top: Array, top_error: Array, bottom: Array, bottom_error: Array) -> list[Array]:
    """The least and most that top / bottom can be. The bottom is not negative."""
    xp = namespace(top)
    least, most = xp.where(bottom > bottom_error, bottom - bottom_error, 0.0), bottom + bottom_error
    low, high = top - top_error, top + top_error
    return [
        ratio(low, xp.where(low > 0, most, least)),
        ratio(high, xp.where(high > 0, least, most)),
    ]


@fused
def _squared(observed: Observed) -> Observed:
    xp, (statistic, estimate, low, high, varies) = namespace(observed.low), observed
    least = xp.maximum(xp.maximum(low, -high), xp.zeros_like(low))
    return Observed(statistic**2, estimate, least**2, xp.maximum(high, -low) ** 2, varies)


def squared(bound: BoundTest) -> BoundTest:
    """Of a statistic that is its own score."""
    return BoundTest(lambda batch: bound.values(batch) ** 2, bound.cost, _squared(bound.observed))
