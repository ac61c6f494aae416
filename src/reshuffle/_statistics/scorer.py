"""A test statistic, made ready for one data set."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from reshuffle._arrays import Array, namespace
from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of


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


def sum_scorer(
    terms: Array, source: Resampler, observed: Array, tolerance: Array, **results: Any
) -> Scorer:
    """Scores are the signed sums of the terms, or the first group's."""
    sums = sums_of(source, [terms])
    return Scorer(
        score=lambda batch: sums.read(batch)[0][:, 0, :],
        cost=sums.cost,
        low=observed - tolerance,
        high=observed + tolerance,
        **results,
    )


def ratio(numerator: Array, denominator: Array) -> Array:
    """A quotient in which 0 / 0 is 0: no effect and no variance is no evidence."""
    return namespace(numerator).where(numerator == 0, 0.0, numerator / denominator)


def odds(share: Array, noise: float) -> Array:
    """share / (1 − share), which is infinite once the rest is only noise."""
    rest = 1 - share
    return share / namespace(share).where(rest > noise, rest, 0.0)


def t_from_correlation(
    r: Array, degrees_of_freedom: float, noise: float, backend: Backend
) -> Array:
    return backend.over_root(r * math.sqrt(degrees_of_freedom), 1 - r * r, noise)


def quotient_range(top: Array, top_error: Array, bottom: Array, bottom_error: Array) -> list[Array]:
    """The least and most that top / bottom can be. The bottom is not negative."""
    xp = namespace(top)
    least, most = xp.where(bottom > bottom_error, bottom - bottom_error, 0.0), bottom + bottom_error
    low, high = top - top_error, top + top_error
    return [
        ratio(low, xp.where(low > 0, most, least)),
        ratio(high, xp.where(high > 0, least, most)),
    ]
