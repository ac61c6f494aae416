"""Statistics that compare several samples, under relabelling."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    array_like,
    as_float,
    average,
    fused,
    largest,
    namespace,
    pooled,
    total,
)
from reshuffle._backends.resampler import Resampler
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


@fused
def _between_groups(but_last: Array, n: Array) -> Array:
    """Σ sum² / n over the groups, on the last axis. The data is centred, so its sums add to 0."""
    sums = namespace(n).concat([but_last, -total(but_last)], axis=-1)
    return total(sums * sums / n)


@fused
def _observed_share(
    data: Standardised, samples: Sequence[Array], n: Array, epsilon: float
) -> tuple[Array, ...]:
    sums, sizes = each_group(total, data.z, samples), sizes_of(samples)
    root = namespace(n).sqrt(total(sums * sums / n))
    error = sum_error(data.error, sum(sizes), epsilon) * math.sqrt(sum(1 / n for n in sizes))
    return (root - error) * abs(root - error), (root + error) ** 2, root * root, data.length > 0


def _explained_share(
    data: Standardised, samples: Sequence[Array], source: Resampler, **results: Array
) -> Scorer:
    """Scores are the share of the variance that lies between groups."""
    n = array_like(data.z, sizes_of(samples), data.z.dtype)
    sums = sums_of(source, [data.z])
    low, high, share, varies = _observed_share(data, samples, n, source.epsilon(data.z))
    return Scorer(
        score=lambda batch: _between_groups(sums.read(batch)[0].mT, n)[..., 0],
        cost=sums.cost,
        low=low,
        high=high,
        statistic=share,
        varies=varies,
        **results,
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


@fused
def welch_formula(means: Array, variances: Array, floors: Array, n: Array) -> Array:
    """F from the groups' means and their variances, on the last axis. Floors give its limit."""
    xp, k, flat = namespace(means), means.shape[-1], variances <= floors
    weights = 1 / xp.where(flat, floors, variances)
    shares = weights / total(weights)
    apart = weights * (means - total(shares * means)) ** 2
    imbalance = total((1 - shares) ** 2 / (n - 1))
    f = total(apart) / ((k - 1) * (1 + 2 * (k - 2) / (k * k - 1) * imbalance))
    # Only another flat group, with another mean, can pull the centre away from a flat group.
    return xp.where(xp.any(flat & (apart > 1), axis=-1, keepdims=True), xp.inf, f)


def _floors(squares: Array, n: Array, sizes: Sequence[int], relative: float) -> Array:
    # The last term is for a group that sits at the pivot.
    return (relative / (min(sizes) - 1) * squares / n + 1e-200) / n


@fused
def _resampled_welch(
    sums: Sequence[Array], n: Array, sizes: Sequence[int], rounding: float
) -> Array:
    totals, squares = map(as_float, sums)
    means = totals / n
    variances = (squares - totals * means) / (n * (n - 1))
    return welch_formula(means, variances, _floors(squares, n, sizes, rounding * max(sizes)), n)


@fused
def _group_moments(values: Array, samples: Sequence[Array]) -> list[Array]:
    summaries = average, squared_deviations, lambda x: total(x * x)
    return [each_group(summary, values, samples) for summary in summaries]


@fused
def _observed_welch(
    moments: Sequence[Array], n: Array, sizes: Sequence[int], rounding: float,
    pivot: Array, unit: Array, relative: Array,
) -> tuple[Array, ...]:  # fmt: skip
    xp, (means, deviations, squares) = namespace(n), moments
    variances = deviations / (n * (n - 1))
    floor = _floors(squares, n, sizes, rounding * max(sizes))
    # Equal values round alike, so the data's error can't part flat groups.
    size = xp.sqrt(squares) + xp.abs(pivot / unit) * xp.sqrt(n)
    error = xp.where(deviations > 0, capped(relative * size / xp.sqrt(deviations)), 0.0)
    # F falls as the variances rise, so their extremes bracket it; then the means add their error.
    slack = 4 * error * variances + 2 * floor
    least, most = (xp.sqrt(welch_formula(means, variances + x, floor, n)) for x in (slack, -slack))
    blur = total(4 * error + rounding * xp.sqrt(squares / n / (variances + slack)))
    margin = largest(xp.where(variances > slack, slack / variances, 0.0)) / 4
    low = least * (1 - margin) - blur
    return (
        low * xp.abs(low),
        (most * (1 + margin) + blur) ** 2,
        welch_formula(means, variances, _floors(squares, n, sizes, LEAST_VARIANCE * 100), n),
        contrast(means) * unit,
        largest(squares) > 0,
    )


def welch(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Each group has its own sums and errors: F ignores one with an outlier, so they must too."""
    sizes, (values, pivot, unit) = sizes_of(samples), scaled_about_pivot(pooled(samples))
    sums = sums_of(source, [values, values * values], every_group=True)
    rounding = 4 * adding_error(sum(sizes), source.epsilon(values))
    design = array_like(values, sizes, values.dtype), sizes, rounding
    low, high, statistic, estimate, varies = _observed_welch(
        _group_moments(values, samples), *design, pivot, unit, resolution(*samples)
    )
    return Scorer(
        score=lambda batch: _resampled_welch([x.mT for x in sums.read(batch)], *design)[..., 0],
        cost=sums.cost._replace(bytes=2 * sums.cost.bytes),
        low=low,
        high=high,
        statistic=statistic,
        estimate=estimate,
        varies=varies,
    )


STATISTICS: dict[str, TestStatistic] = {"welch": welch, "f": f, "rank": kruskal}
