"""Statistics of differences, under sign flips. Each takes x and what to subtract, or None."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    fused,
    largest,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    quantile_of_sorted,
    sign,
    total,
)
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._statistics.order import quantile_ties, weighted_quantiles
from reshuffle._statistics.ranks import midranks, sort_order
from reshuffle._statistics.rounding import (
    Differences,
    adding_error,
    differences,
    squared_deviations,
)
from reshuffle._statistics.scorer import (
    Scorer,
    TestStatistic,
    ratio,
    sum_scorer,
    t_from_correlation,
)


def mean(samples: Sequence[Array], source: Resampler) -> Scorer:
    d, length, error = differences(*samples).measured()
    n, estimate = d.shape[-1], average(d)
    return sum_scorer(
        d, length, error, source, None,
        statistic=estimate, estimate=estimate, link=lambda score: score / n,
    )  # fmt: skip


@fused
def _observed_t(differences: Differences) -> tuple[Array, ...]:
    d, length, error = differences.measured()
    n, z = d.shape[-1], d / nonzero_or_one(length)
    statistic = ratio(average(z), namespace(d).sqrt(squared_deviations(z) / (n * (n - 1))))
    return z, sign(length), error, statistic, average(d)


def t(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Flips keep the sum of squares, so t rises with the sum alone."""
    z, length, error, statistic, estimate = _observed_t(differences(*samples))
    n, noise = z.shape[-1], 2 * adding_error(z.shape[-1], source.epsilon(z))
    return sum_scorer(
        z, length, error, source, None, statistic=statistic, estimate=estimate,
        link=lambda score: t_from_correlation(score / math.sqrt(n), n - 1, noise, source.backend),
    )  # fmt: skip


@fused
def _sizes(d: Differences) -> tuple[Array, Array]:
    """Each size and its error. Both are 0 where the size is only error."""
    xp, errors, sizes = namespace(d.values), d.errors(), abs(d.values)
    return xp.where(sizes <= errors, 0.0, sizes), xp.where(sizes <= errors, 0.0, errors)


@fused
def _with_signs(ranks: Array, sizes: Array, values: Array) -> Array:
    zero = sizes == 0
    return namespace(ranks).where(zero, 0.0, ranks - total(as_float(zero))) * sign(values)


def signed_ranks(d: Differences) -> Array:
    """Zeros take no rank."""
    sizes, errors = _sizes(d)
    return _with_signs(midranks(sizes, errors), sizes, d.values)


@fused
def _observed_rank(ranks: Array) -> tuple[Array, ...]:
    terms = ranks / 2
    centre = total(abs(terms))
    return terms, norm(terms), centre, centre + total(terms)


def rank(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Wilcoxon's W⁺."""
    xp, d = namespace(samples[0]), differences(*samples)
    terms, length, centre, statistic = _observed_rank(signed_ranks(d))
    return sum_scorer(
        terms, length, 0.0, source, None, statistic=statistic, null_value=centre,
        estimate=quantile_of_sorted(xp.sort(d.values, axis=-1), 0.5),
    )  # fmt: skip


def quantile(
    samples: Sequence[Array], source: Resampler, q: float = 0.5, clusters: Segments | None = None
) -> Scorer:
    """Sort every value with both signs once. A resample then picks one of each pair."""
    xp, d = namespace(samples[0]), differences(*samples)
    n = d.values.shape[-1]
    candidates = xp.concat([d.values, -d.values], axis=-1)
    order = sort_order(candidates)
    ordered = pick(candidates, order)
    find = weighted_quantiles(ordered, order, [q], source.backend)

    def score(batch: Batch) -> Array:
        kept = source.counts(batch, clusters)
        return find(batch.once("picked", lambda: xp.concat([kept, 1 - kept], axis=-1)), n)[0, ...]

    observed = quantile_of_sorted(xp.sort(d.values, axis=-1), q)
    low, high = quantile_ties(observed, ordered, q, d.relative, largest(d.absolute))
    return Scorer(
        score=score,
        cost=source.backend.walk_cost(*candidates.shape),
        low=low,
        high=high,
        statistic=observed,
        estimate=observed,
        varies=ordered[:, -1:] > 0,
    )


STATISTICS: dict[str, TestStatistic] = {"t": t, "mean": mean, "median": quantile, "rank": rank}
