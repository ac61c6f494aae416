"""Statistics that compare groups, under relabelling."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from reshuffle._arrays import (
    Array,
    array_like,
    as_float,
    average,
    largest,
    namespace,
    pick,
    pooled,
    quantile_of_sorted,
    total,
)
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of
from reshuffle._statistics.order import quantile_error, sorted_about_median, weighted_quantile
from reshuffle._statistics.ranks import changes, midranks, sort_order
from reshuffle._statistics.rounding import (
    Standardised,
    adding_error,
    resolution,
    standardise,
    subtract,
    sum_error,
)
from reshuffle._statistics.scorer import (
    Scorer,
    TestStatistic,
    odds,
    quotient_range,
    ratio,
    t_from_correlation,
)

# In data of length 1, a smaller variance is the rounding of a constant group.
LEAST_VARIANCE = 1e-22


def _sizes(samples: Sequence[Array]) -> list[int]:
    return [x.shape[-1] for x in samples]


def _each_group(
    function: Callable[[Array], Array], values: Array, samples: Sequence[Array]
) -> Array:
    """A summary of each observed group's share of the pooled values, as (features, groups)."""
    summaries, start = [], 0
    for size in _sizes(samples):
        summaries.append(function(values[:, start : start + size]))
        start += size
    return namespace(values).concat(summaries, axis=-1)


def _squared_deviations(x: Array) -> Array:
    shifted = x - x[:, :1]  # So that a constant group gets exactly 0.
    deviations = shifted - average(shifted)
    return total(deviations * deviations)


def _contrast(summaries: Array) -> Array:
    """First minus second, or the widest gap among more groups."""
    if summaries.shape[-1] == 2:
        return summaries[:, :1] - summaries[:, 1:]
    return largest(summaries) + largest(-summaries)


def _mean_contrast(data: Standardised, samples: Sequence[Array]) -> Array:
    return _contrast(_each_group(average, data.shifted, samples))


def _quantile_contrast(samples: Sequence[Array], q: float = 0.5) -> Array:
    values = pooled(samples)
    ordered = _each_group(lambda x: pick(x, sort_order(x)), values, samples)
    shifted = subtract(ordered, ordered[:, samples[0].shape[-1] // 2][:, None])
    return _contrast(_each_group(partial(quantile_of_sorted, q=q), shifted, samples))


def _first_group_sum(
    terms: Array, length: Array, error: Array, n1: int, source: Resampler, **results: Array
) -> Scorer:
    """Scores are the first group's sums of centred terms with this length and relative error."""
    sums = sums_of(source, [terms])
    observed = total(terms[:, :n1])
    tolerance = length * sum_error(error, terms.shape[-1], source.epsilon(terms))
    return Scorer(
        score=lambda batch: sums.read(batch)[0][:, 0, :],
        cost=sums.cost,
        low=observed - tolerance,
        high=observed + tolerance,
        varies=length > 0,
        **results,
    )


def mean(samples: Sequence[Array], source: Resampler) -> Scorer:
    data, (n1, n2) = standardise(*samples), _sizes(samples)
    estimate = _mean_contrast(data, samples)
    return _first_group_sum(
        data.z * data.length, data.length, data.error, n1, source,
        statistic=estimate, estimate=estimate, link=lambda score: score * (1 / n1 + 1 / n2),
    )  # fmt: skip


def t(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Relabelling keeps the total sum of squares, so the pooled t rises with one sum."""
    xp, data, (n1, n2) = namespace(samples[0]), standardise(*samples), _sizes(samples)
    spread, freedom = math.sqrt(1 / n1 + 1 / n2), n1 + n2 - 2
    estimate = _mean_contrast(data, samples)
    within = total(_each_group(_squared_deviations, data.z, samples))
    noise = 4 * adding_error(n1 + n2, source.epsilon(data.z))
    return _first_group_sum(
        data.z, xp.sign(data.length), data.error, n1, source,
        statistic=ratio(estimate, data.length * spread * xp.sqrt(within / freedom)),
        estimate=estimate,
        link=lambda score: t_from_correlation(score * spread, freedom, noise),
    )  # fmt: skip


def rank(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Mann and Whitney's U for the first sample."""
    n1, n2 = _sizes(samples)
    terms = midranks(pooled(samples)) - (n1 + n2 + 1) / 2
    return _first_group_sum(
        terms, total(terms * terms) ** 0.5, 0.0, n1, source,
        statistic=total(terms[:, :n1]) + n1 * n2 / 2,
        estimate=_quantile_contrast(samples),
        null_value=n1 * n2 / 2,
    )  # fmt: skip


def _cancellation(sizes: Sequence[int], epsilon: float) -> float:
    """The error in a group's squared deviations, when they come from its sums of z and z²."""
    return 4 * adding_error(sum(sizes), epsilon) * math.sqrt(sum(sizes) / min(sizes))


def welch(samples: Sequence[Array], source: Resampler) -> Scorer:
    xp, data, (n1, n2) = namespace(samples[0]), standardise(*samples), _sizes(samples)
    sums = sums_of(source, [data.z, data.z * data.z])
    # The difference in means is `lever` times the first group's sum. In those units, its
    # variance is a · (first group's squared deviations) + b · (second's).
    lever = 1 / n1 + 1 / n2
    a, b = (1 / (n * (n - 1) * lever**2) for n in (n1, n2))
    noise = (a + b) * _cancellation([n1, n2], source.epsilon(data.z))

    def score(batch: Batch) -> Array:
        first, squares = (x[:, 0, :] for x in sums.read(batch))
        variance = first * first
        variance *= -(a / n1 + b / n2)
        variance += (a - b) * squares + b
        return first / xp.sqrt(xp.where(variance > noise, variance, 0.0))

    deviations = _each_group(_squared_deviations, data.z, samples)
    error = xp.sqrt(a * deviations[:, :1] + b * deviations[:, 1:])
    slack = xp.sqrt(error * error + 2 * noise) - xp.sqrt(
        xp.maximum(error * error - 2 * noise, 0 * error)
    )
    estimate = _mean_contrast(data, samples)
    first = ratio(estimate, data.length * lever)
    low, high = quotient_range(
        first, sum_error(data.error, n1 + n2, source.epsilon(data.z)),
        error, slack + 2 * data.error * math.sqrt(max(a, b)),
    )  # fmt: skip
    return Scorer(
        score=score,
        cost=sums.cost,
        low=low,
        high=high,
        statistic=ratio(first, error),
        estimate=estimate,
        varies=data.length > 0,
    )


def quantile(samples: Sequence[Array], source: Resampler, q: float = 0.5) -> Scorer:
    ordered, order, middle = sorted_about_median(pooled(samples))
    first, second = (
        weighted_quantile(ordered, order, n, q, source.backend) for n in _sizes(samples)
    )

    def score(batch: Batch) -> Array:
        members = source.counts(batch)
        return first(members) - second(batch.once("others", lambda: 1 - members))

    observed, relative = _quantile_contrast(samples, q), resolution(*samples)
    tolerance = quantile_error(ordered, q, relative, relative * abs(as_float(middle)))
    return Scorer(
        score=score,
        cost=source.backend.walk_cost(2 * order.shape[0], order.shape[1]),
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=observed,
        varies=ordered[:, -1:] > ordered[:, :1],
    )


def ks(samples: Sequence[Array], source: Resampler, alternative: str = "two-sided") -> Scorer:
    """Kolmogorov and Smirnov's D. Scores are n₁n₂·D, which is a whole number."""
    backend, values, (n1, n2) = source.backend, pooled(samples), _sizes(samples)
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
        estimate=_quantile_contrast(samples),
        varies=xp.any(steps, axis=-1, keepdims=True),
        link=lambda score: score / (n1 * n2),
        one_tail=True,
    )


def _with_last(sums: Array, whole: float) -> Array:
    """Every group's sum, from all but the last one's."""
    xp = namespace(sums)
    return xp.concat([sums, whole - xp.sum(sums, axis=1, keepdims=True)], axis=1)


def _explained_share(
    data: Standardised, samples: Sequence[Array], source: Resampler, **results: Array
) -> Scorer:
    """Scores are the share of the variance that lies between groups."""
    xp, sizes = namespace(data.z), _sizes(samples)
    n = array_like(data.z, sizes, xp.float64)[:, None]
    sums = sums_of(source, [data.z])

    def share(group_sums: Array) -> Array:
        return xp.sum(group_sums * group_sums / n, axis=1)

    root = xp.sqrt(share(_each_group(total, data.z, samples)[:, :, None]))
    error = sum_error(data.error, sum(sizes), source.epsilon(data.z)) * math.sqrt(
        sum(1 / n for n in sizes)
    )
    return Scorer(
        score=lambda batch: share(_with_last(sums.read(batch)[0], 0.0)),
        cost=sums.cost,
        low=(root - error) * xp.abs(root - error),
        high=(root + error) ** 2,
        varies=data.length > 0,
        **({"statistic": root * root} | results),
    )


def f(samples: Sequence[Array], source: Resampler) -> Scorer:
    data, sizes = standardise(*samples), _sizes(samples)
    scale = (sum(sizes) - len(sizes)) / (len(sizes) - 1)
    noise = _cancellation(sizes, source.epsilon(data.z))
    scorer = _explained_share(
        data, samples, source,
        estimate=_mean_contrast(data, samples), link=lambda share: odds(share, noise) * scale,
    )  # fmt: skip
    within = total(_each_group(_squared_deviations, data.z, samples))
    scorer.statistic = ratio(scorer.statistic * scale, within)
    return scorer


def kruskal(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Kruskal and Wallis's H, corrected for ties."""
    ranks = standardise(midranks(pooled(samples)))
    scale = sum(_sizes(samples)) - 1
    scorer = _explained_share(
        ranks, samples, source, estimate=_quantile_contrast(samples), link=lambda x: x * scale
    )
    scorer.statistic = scorer.statistic * scale
    return scorer


def _welch_f(means: Array, deviations: Array, n: Array, floor: float) -> Array:
    """From (features, groups, resamples) summaries. A floor on variances gives F its limit."""
    xp, k = namespace(means), means.shape[1]
    variances = deviations / (n - 1)
    flat = variances <= floor
    weights = n / xp.where(flat, floor, variances)
    shares = weights / xp.sum(weights, axis=1, keepdims=True)
    apart = weights * (means - xp.sum(shares * means, axis=1, keepdims=True)) ** 2
    imbalance = xp.sum((1 - shares) ** 2 / (n - 1), axis=1)
    f = xp.sum(apart, axis=1) / ((k - 1) * (1 + 2 * (k - 2) / (k * k - 1) * imbalance))
    # Only another flat group, with another mean, can pull the centre away from a flat group.
    return xp.where(xp.any(flat & (apart > 1), axis=1), xp.inf, f)


def welch_f(samples: Sequence[Array], source: Resampler) -> Scorer:
    xp, data, sizes = namespace(samples[0]), standardise(*samples), _sizes(samples)
    n = array_like(data.z, sizes, xp.float64)[:, None]
    sums = sums_of(source, [data.z, data.z * data.z])
    epsilon = source.epsilon(data.z)
    floor = _cancellation(sizes, epsilon) / (min(sizes) - 1)

    def score(batch: Batch) -> Array:
        first, squares = sums.read(batch)
        totals = _with_last(first, 0.0)
        means = totals / n
        return _welch_f(means, _with_last(squares, 1.0) - totals * means, n, floor)

    means = _each_group(average, data.z, samples)[:, :, None]
    deviations = _each_group(_squared_deviations, data.z, samples)[:, :, None]
    # F falls as the variances rise, so their extremes bracket it; then the means add their error.
    slack = 4 * data.error[:, :, None] * xp.sqrt(deviations) + 2 * floor * (n - 1)
    weights = (n - 1) / (n * (deviations + slack))
    # Equal values round alike, so the data's error can't part flat groups.
    blur = sum_error(0.0, sum(sizes), epsilon) * xp.sqrt(xp.sum(weights, axis=1))
    blur += 4 * data.error * xp.sqrt(xp.sum(xp.where(deviations > 0, weights, 0.0), axis=1))
    least, most = (xp.sqrt(_welch_f(means, deviations + x, n, floor)) for x in (slack, -slack))
    margin = xp.max(xp.where(deviations > slack, slack / deviations, 0.0), axis=1)
    low = least * (1 - margin) - blur
    return Scorer(
        score=score,
        cost=sums.cost._replace(bytes=2 * sums.cost.bytes),
        low=low * xp.abs(low),
        high=(most * (1 + margin) + blur) ** 2,
        statistic=_welch_f(means, deviations, n, LEAST_VARIANCE),
        estimate=_mean_contrast(data, samples),
        varies=data.length > 0,
    )


TWO_SAMPLE: dict[str, TestStatistic] = {
    "welch": welch,
    "t": t,
    "mean": mean,
    "median": quantile,
    "rank": rank,
    "ks": ks,
}
K_SAMPLE: dict[str, TestStatistic] = {"welch": welch_f, "f": f, "rank": kruskal}
