"""Statistics that compare two samples, under relabelling."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    as_float,
    fused,
    namespace,
    pick,
    pooled,
    sign,
    total,
)
from reshuffle._backends.base import Backend
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of
from reshuffle._statistics.groups import (
    cancellation,
    each_group,
    mean_contrast,
    quantile_contrast,
    sizes_of,
)
from reshuffle._statistics.order import quantile_ties, sorted_about_median, weighted_quantiles
from reshuffle._statistics.ranks import changes, midranks, sort_order
from reshuffle._statistics.rounding import (
    Standardised,
    adding_error,
    resolution,
    squared_deviations,
    standardise,
    sum_error,
)
from reshuffle._statistics.scorer import (
    Scorer,
    TestStatistic,
    quotient_range,
    ratio,
    sum_scorer,
    t_from_correlation,
)


def mean(samples: Sequence[Array], source: Resampler) -> Scorer:
    data, (n1, n2) = standardise(*samples), sizes_of(samples)
    estimate = mean_contrast(data, samples)
    return sum_scorer(
        data.z * data.length, data.length, data.error, source, n1,
        statistic=estimate, estimate=estimate, link=lambda score: score * (1 / n1 + 1 / n2),
    )  # fmt: skip


@fused
def _observed_t(data: Standardised, samples: Sequence[Array], spread: float) -> tuple[Array, ...]:
    estimate, freedom = mean_contrast(data, samples), data.z.shape[-1] - 2
    within = total(each_group(squared_deviations, data.z, samples))
    error = data.length * spread * namespace(within).sqrt(within / freedom)
    return estimate, ratio(estimate, error), sign(data.length)


def t(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Relabelling keeps the total sum of squares, so the pooled t rises with one sum."""
    data, (n1, n2) = standardise(*samples), sizes_of(samples)
    spread, freedom = math.sqrt(1 / n1 + 1 / n2), n1 + n2 - 2
    estimate, statistic, length = _observed_t(data, samples, spread)
    noise = 4 * adding_error(n1 + n2, source.epsilon(data.z))
    return sum_scorer(
        data.z, length, data.error, source, n1, statistic=statistic, estimate=estimate,
        link=lambda score: t_from_correlation(score * spread, freedom, noise, source.backend),
    )  # fmt: skip


@fused
def _observed_rank(ranks: Array, n1: int, n2: int) -> tuple[Array, ...]:
    terms = ranks - (n1 + n2 + 1) / 2
    return terms, total(terms * terms) ** 0.5, total(terms[:, :n1]) + n1 * n2 / 2


def rank(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Mann and Whitney's U for the first sample."""
    n1, n2 = sizes_of(samples)
    terms, length, statistic = _observed_rank(midranks(pooled(samples)), n1, n2)
    return sum_scorer(
        terms, length, 0.0, source, n1,
        statistic=statistic, estimate=quantile_contrast(samples), null_value=n1 * n2 / 2,
    )  # fmt: skip


def _welch_constants(n1: int, n2: int, epsilon: float) -> tuple[float, float, float, float]:
    """The difference in means is `lever` times the first group's sum.

    In those units, its variance is a · (first group's squared deviations) + b · (second's).
    """
    lever = 1 / n1 + 1 / n2
    a, b = (1 / (n * (n - 1) * lever**2) for n in (n1, n2))
    return lever, a, b, (a + b) * cancellation([n1, n2], epsilon)


@fused
def _resampled_welch(
    first: Array, squares: Array, n1: int, n2: int, epsilon: float, backend: Backend
) -> Array:
    """From the first group's sums of z and z². It may overwrite the latter."""
    _, a, b, noise = _welch_constants(n1, n2, epsilon)
    variance = first * first
    variance *= -(a / n1 + b / n2)
    squares *= a - b
    variance += squares
    variance += b
    return backend.over_root(first, variance, noise)


@fused
def _observed_welch(
    data: Standardised, samples: Sequence[Array], epsilon: float
) -> tuple[Array, ...]:
    xp, (n1, n2) = namespace(data.z), sizes_of(samples)
    lever, a, b, noise = _welch_constants(n1, n2, epsilon)
    deviations = each_group(squared_deviations, data.z, samples)
    error = xp.sqrt(a * deviations[:, :1] + b * deviations[:, 1:])
    slack = xp.sqrt(error * error + 2 * noise) - xp.sqrt(
        xp.maximum(error * error - 2 * noise, 0 * error)
    )
    estimate = mean_contrast(data, samples)
    first = ratio(estimate, data.length * lever)
    low, high = quotient_range(
        first, sum_error(data.error, n1 + n2, epsilon),
        error, slack + 2 * data.error * math.sqrt(max(a, b)),
    )  # fmt: skip
    return low, high, ratio(first, error), estimate, data.length > 0, data.z * data.z


def welch(samples: Sequence[Array], source: Resampler) -> Scorer:
    data, (n1, n2) = standardise(*samples), sizes_of(samples)
    epsilon = source.epsilon(data.z)
    low, high, statistic, estimate, varies, squares = _observed_welch(data, samples, epsilon)
    sums = sums_of(source, [data.z, squares])

    def score(batch: Batch) -> Array:
        first, squares = (x[:, 0, :] for x in sums.read(batch))
        return _resampled_welch(first, squares, n1, n2, epsilon, source.backend)

    return Scorer(
        score=score,
        cost=sums.cost,
        low=low,
        high=high,
        statistic=statistic,
        estimate=estimate,
        varies=varies,
    )


def quantile(samples: Sequence[Array], source: Resampler, q: float = 0.5) -> Scorer:
    ordered, order, middle = sorted_about_median(pooled(samples))
    find, (n1, n2) = weighted_quantiles(ordered, order, [q], source.backend), sizes_of(samples)

    def score(batch: Batch) -> Array:
        members = source.counts(batch)
        return (find(members, n1) - find(batch.once("others", lambda: 1 - members), n2))[0, ...]

    observed, relative = quantile_contrast(samples, q), resolution(*samples)
    low, high = quantile_ties(observed, ordered, q, relative, relative * abs(as_float(middle)))
    return Scorer(
        score=score,
        cost=source.backend.walk_cost(2 * order.shape[0], order.shape[1]),
        low=low,
        high=high,
        statistic=observed,
        estimate=observed,
        varies=ordered[:, -1:] > ordered[:, :1],
    )


def ks(samples: Sequence[Array], source: Resampler, alternative: str = "two-sided") -> Scorer:
    """Kolmogorov and Smirnov's D. Scores are n₁n₂·D, which is a whole number."""
    backend, values, (n1, n2) = source.backend, pooled(samples), sizes_of(samples)
    xp, order = backend.xp, backend.as_indices(sort_order(values))
    steps = changes(pick(values, order))
    ends = backend.as_indices(xp.concat([steps, xp.ones_like(steps[:, :1])], axis=-1))

    def distance(members: Array) -> Array:
        walked = as_float(backend.excursions(members, order, ends, n2, n1))
        above, below = walked[0, ...], 0 - walked[1, ...]
        return {"greater": above, "less": below}.get(alternative, xp.maximum(above, below))

    observed = distance(backend.as_indices(backend.arange(0, n1 + n2) < n1)[None, :])
    return Scorer(
        score=lambda batch: distance(source.counts(batch)),
        cost=backend.walk_cost(2 * order.shape[0], order.shape[1]),
        low=observed - 0.5,
        high=observed + 0.5,
        statistic=observed / (n1 * n2),
        estimate=quantile_contrast(samples),
        varies=xp.any(steps, axis=-1, keepdims=True),
        link=lambda score: score / (n1 * n2),
        one_tail=True,
    )


STATISTICS: dict[str, TestStatistic] = {
    "welch": welch,
    "t": t,
    "mean": mean,
    "median": quantile,
    "rank": rank,
    "ks": ks,
}
