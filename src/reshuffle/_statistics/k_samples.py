"""Statistics that compare several samples, under relabelling."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    array_like,
    as_float,
    average,
    largest,
    namespace,
    pooled,
    total,
)
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of
from reshuffle._statistics.groups import (
    cancellation,
    contrast,
    each_group,
    mean_contrast,
    quantile_contrast,
    sizes_of,
)
from reshuffle._statistics.ranks import midranks
from reshuffle._statistics.rounding import (
    LEAST_VARIANCE,
    Standardised,
    adding_error,
    capped,
    resolution,
    scaled_about_pivot,
    squared_deviations,
    standardise,
    sum_error,
)
from reshuffle._statistics.scorer import (
    Scorer,
    TestStatistic,
    odds,
    ratio,
)


def _explained_share(
    data: Standardised, samples: Sequence[Array], source: Resampler, **results: Array
) -> Scorer:
    """Scores are the share of the variance that lies between groups."""
    xp, sizes = namespace(data.z), sizes_of(samples)
    n = array_like(data.z, sizes, xp.float64)[:, None]
    sums = sums_of(source, [data.z])

    def share(group_sums: Array) -> Array:
        return xp.sum(group_sums * group_sums / n, axis=1)

    def score(batch: Batch) -> Array:
        (but_last,) = sums.read(batch)
        return share(xp.concat([but_last, -xp.sum(but_last, axis=1, keepdims=True)], axis=1))

    root = xp.sqrt(share(each_group(total, data.z, samples)[:, :, None]))
    error = sum_error(data.error, sum(sizes), source.epsilon(data.z)) * math.sqrt(
        sum(1 / n for n in sizes)
    )
    return Scorer(
        score=score,
        cost=sums.cost,
        low=(root - error) * xp.abs(root - error),
        high=(root + error) ** 2,
        varies=data.length > 0,
        **({"statistic": root * root} | results),
    )


def f(samples: Sequence[Array], source: Resampler) -> Scorer:
    data, sizes = standardise(*samples), sizes_of(samples)
    scale = (sum(sizes) - len(sizes)) / (len(sizes) - 1)
    noise = cancellation(sizes, source.epsilon(data.z))
    scorer = _explained_share(
        data, samples, source,
        estimate=mean_contrast(data, samples), link=lambda share: odds(share, noise) * scale,
    )  # fmt: skip
    within = total(each_group(squared_deviations, data.z, samples))
    scorer.statistic = ratio(scorer.statistic * scale, within)
    return scorer


def kruskal(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Kruskal and Wallis's H, corrected for ties."""
    ranks = standardise(midranks(pooled(samples)))
    scale = sum(sizes_of(samples)) - 1
    scorer = _explained_share(
        ranks, samples, source, estimate=quantile_contrast(samples), link=lambda x: x * scale
    )
    scorer.statistic = scorer.statistic * scale
    return scorer


def welch_formula(means: Array, variances: Array, floors: Array, n: Array) -> Array:
    """F from (features, groups, resamples) means and their variances. Floors give its limit."""
    xp, k, flat = namespace(means), means.shape[1], variances <= floors
    weights = 1 / xp.where(flat, floors, variances)
    shares = weights / xp.sum(weights, axis=1, keepdims=True)
    apart = weights * (means - xp.sum(shares * means, axis=1, keepdims=True)) ** 2
    imbalance = xp.sum((1 - shares) ** 2 / (n - 1), axis=1)
    f = xp.sum(apart, axis=1) / ((k - 1) * (1 + 2 * (k - 2) / (k * k - 1) * imbalance))
    # Only another flat group, with another mean, can pull the centre away from a flat group.
    return xp.where(xp.any(flat & (apart > 1), axis=1), xp.inf, f)


def welch(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Each group has its own sums and errors: F ignores one with an outlier, so they must too."""
    xp, sizes = namespace(samples[0]), sizes_of(samples)
    values, pivot, unit = scaled_about_pivot(pooled(samples))
    n = array_like(values, sizes, xp.float64)[:, None]
    sums = sums_of(source, [values, values * values], every_group=True)
    rounding = 4 * adding_error(sum(sizes), source.epsilon(values))

    def floors(squares: Array, relative: float) -> Array:
        # The last term is for a group that sits at the pivot.
        return (relative / (min(sizes) - 1) * squares / n + 1e-200) / n

    def score(batch: Batch) -> Array:
        totals, squares = map(as_float, sums.read(batch))
        means = totals / n
        variances = (squares - totals * means) / (n * (n - 1))
        return welch_formula(means, variances, floors(squares, rounding * max(sizes)), n)

    means, deviations, squares = (
        each_group(summary, values, samples)[:, :, None]
        for summary in (average, squared_deviations, lambda x: total(x * x))
    )
    variances, floor = deviations / (n * (n - 1)), floors(squares, rounding * max(sizes))
    # Equal values round alike, so the data's error can't part flat groups.
    size = xp.sqrt(squares) + xp.abs(pivot / unit)[:, :, None] * xp.sqrt(n)
    error = capped(resolution(*samples)[:, :, None] * size / xp.sqrt(deviations))
    error = xp.where(deviations > 0, error, 0.0)
    # F falls as the variances rise, so their extremes bracket it; then the means add their error.
    slack = 4 * error * variances + 2 * floor
    least, most = (xp.sqrt(welch_formula(means, variances + x, floor, n)) for x in (slack, -slack))
    blur = xp.sum(4 * error + rounding * xp.sqrt(squares / n / (variances + slack)), axis=1)
    margin = xp.max(xp.where(variances > slack, slack / variances, 0.0), axis=1) / 4
    low = least * (1 - margin) - blur
    return Scorer(
        score=score,
        cost=sums.cost._replace(bytes=2 * sums.cost.bytes),
        low=low * xp.abs(low),
        high=(most * (1 + margin) + blur) ** 2,
        statistic=welch_formula(means, variances, floors(squares, LEAST_VARIANCE * 100), n),
        estimate=contrast(means[:, :, 0]) * unit,
        varies=largest(xp.abs(values)) > 0,
    )


STATISTICS: dict[str, TestStatistic] = {"welch": welch, "f": f, "rank": kruskal}
