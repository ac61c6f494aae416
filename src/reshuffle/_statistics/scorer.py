"""A test statistic, made ready for one data set."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from reshuffle._arrays import Array, fused, namespace, total
from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of
from reshuffle._statistics.rounding import sum_error


def unchanged(scores: Array) -> Array:
    return scores


@dataclass(kw_only=True)
class Observed:
    """The data's statistic, and how scores relate to it. Arrays have shape (features, 1)."""

    # Scores in this range tie with the data's.
    low: Array
    high: Array
    statistic: Array
    estimate: Array
    # False for a feature that no resample can change.
    varies: Array
    # The statistic is link(score) + null_value. All features share the link.
    link: Callable[[Array], Array] = unchanged
    null_value: Array = 0.0
    # Whether the alternative is in the statistic, so that only its upper tail counts.
    one_tail: bool = False


@dataclass(kw_only=True)
class Scorer(Observed):
    """A resample's score rises with its statistic, is often cheaper, and is 0 at no effect."""

    # A batch's scores, as (features, resamples).
    score: Callable[[Batch], Array]
    cost: Cost


TestStatistic: TypeAlias = Callable[[Sequence[Array], Resampler], Scorer]


@fused
def ties(observed: Array, tolerance: Array) -> tuple[Array, Array]:
    return observed - tolerance, observed + tolerance


@fused
def _sum_ties(
    terms: Array, length: Array, error: Array, epsilon: float, count: int, move: int
) -> tuple[Array, Array, Array]:
    tolerance = move * length * sum_error(error, terms.shape[-1], epsilon)
    return *ties(total(terms[:, :count]), tolerance), length > 0


def sum_scorer(
    terms: Array, length: Array, error: Array, source: Resampler, n1: int | None, **results: Any
) -> Scorer:
    """Scores are the sums of the first group's `n1` terms or, without it, signed sums of all.

    The terms have this length and relative error, and are centred if they are relabelled.
    """
    sums, epsilon = sums_of(source, [terms]), source.epsilon(terms)
    # A flip moves the sum by twice the term.
    count, move = (terms.shape[-1], 2) if n1 is None else (n1, 1)
    low, high, varies = _sum_ties(terms, length, error, epsilon, count, move)
    return Scorer(
        score=lambda batch: sums.read(batch)[0][:, 0, :],
        cost=sums.cost,
        low=low,
        high=high,
        varies=varies,
        **results,
    )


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
def t_from_correlation(
    r: Array, degrees_of_freedom: float, noise: float, backend: Backend
) -> Array:
    return backend.over_root(r * math.sqrt(degrees_of_freedom), 1 - r * r, noise)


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
