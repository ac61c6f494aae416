"""Statistics of differences, under sign flips. Each takes x and what to subtract, or None."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    average,
    largest,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    quantile_of_sorted,
    total,
)
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of
from reshuffle._statistics.order import quantile_error, weighted_quantile
from reshuffle._statistics.ranks import midranks, sort_order
from reshuffle._statistics.rounding import adding_error, differences, sum_error
from reshuffle._statistics.scorer import Scorer, TestStatistic, ratio, t_from_correlation


def _signed_sum(
    terms: Array, length: Array, error: Array, source: Resampler, **results: Array
) -> Scorer:
    """Scores are the signed sums of terms with this length and relative error."""
    sums = sums_of(source, [terms])
    observed = total(terms)
    # A flip moves the sum by twice the term.
    tolerance = 2 * length * sum_error(error, terms.shape[-1], source.epsilon(terms))
    return Scorer(
        score=lambda batch: sums.read(batch)[0][:, 0, :],
        cost=sums.cost,
        low=observed - tolerance,
        high=observed + tolerance,
        varies=length > 0,
        **results,
    )


def mean(samples: Sequence[Array], source: Resampler) -> Scorer:
    d = differences(*samples)
    n, length, estimate = d.values.shape[-1], norm(d.values), average(d.values)
    error = d.error_norm(length) / nonzero_or_one(length)
    scorer = _signed_sum(d.values, length, error, source, statistic=estimate, estimate=estimate)
    scorer.link = lambda score: score / n
    return scorer


def t(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Flips keep the sum of squares, so t rises with the sum alone."""
    xp, d = namespace(samples[0]), differences(*samples)
    n, length = d.values.shape[-1], norm(d.values)
    divisor = nonzero_or_one(length)
    z = d.values / divisor
    shifted = d.values - d.values[:, :1]
    centre = average(shifted)
    deviations = (shifted - centre) / divisor
    estimate = d.values[:, :1] + centre
    error = xp.sqrt(total(deviations * deviations) / (n * (n - 1)))
    statistic = ratio(estimate / divisor, error)
    scorer = _signed_sum(
        z, xp.sign(length), d.error_norm(length) / divisor, source,
        statistic=statistic, estimate=estimate,
    )  # fmt: skip
    noise = 2 * adding_error(n, source.epsilon(z))
    scorer.link = lambda score: t_from_correlation(score / math.sqrt(n), n - 1, noise)
    return scorer


def rank(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Wilcoxon's W⁺. Zeros take no rank."""
    xp, d = namespace(samples[0]), differences(*samples)
    errors, sizes = d.errors(), xp.abs(d.values)
    zero = sizes <= errors
    zeros = total(xp.astype(zero, xp.float64))
    ranks = midranks(xp.where(zero, 0.0, sizes), xp.where(zero, 0.0, errors)) - zeros
    halves = xp.where(zero, 0.0, ranks / 2)
    terms, centre = halves * xp.sign(d.values), total(halves)
    return _signed_sum(
        terms, norm(terms), 0.0, source,
        statistic=centre + total(terms),
        estimate=quantile_of_sorted(xp.sort(d.values, axis=-1), 0.5),
        null_value=centre,
    )  # fmt: skip


def quantile(samples: Sequence[Array], source: Resampler, q: float = 0.5) -> Scorer:
    """Sort every value with both signs once. A resample then picks one of each pair."""
    xp, d = namespace(samples[0]), differences(*samples)
    n = d.values.shape[-1]
    candidates = xp.concat([d.values, -d.values], axis=-1)
    order = sort_order(candidates)
    ordered = pick(candidates, order)
    find = weighted_quantile(ordered, order, n, q, source.backend)

    def score(batch: Batch) -> Array:
        kept = source.counts(batch)
        return find(batch.once("picked", lambda: xp.concat([kept, 1 - kept], axis=-1)))

    observed = quantile_of_sorted(xp.sort(d.values, axis=-1), q)
    tolerance = quantile_error(ordered, q, d.relative, largest(d.absolute))
    return Scorer(
        score=score,
        cost=source.backend.walk_cost(*candidates.shape),
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=observed,
        varies=ordered[:, -1:] > 0,
    )


STATISTICS: dict[str, TestStatistic] = {"t": t, "mean": mean, "median": quantile, "rank": rank}
