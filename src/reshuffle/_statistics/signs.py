"""Statistics of differences, under sign flips. Each takes x and what to subtract, or None."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    as_float,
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
from reshuffle._backends.segments import Segments
from reshuffle._statistics.order import quantile_error, weighted_quantiles
from reshuffle._statistics.ranks import midranks, sort_order
from reshuffle._statistics.rounding import (
    Differences,
    adding_error,
    differences,
    squared_deviations,
    sum_error,
)
from reshuffle._statistics.scorer import (
    Scorer,
    TestStatistic,
    ratio,
    sum_scorer,
    t_from_correlation,
)


def _signed_sum(
    terms: Array, length: Array, error: Array, source: Resampler, **results: Array
) -> Scorer:
    """Scores are the signed sums of terms with this length and relative error."""
    # A flip moves the sum by twice the term.
    tolerance = 2 * length * sum_error(error, terms.shape[-1], source.epsilon(terms))
    return sum_scorer(terms, source, total(terms), tolerance, varies=length > 0, **results)


def mean(samples: Sequence[Array], source: Resampler) -> Scorer:
    d, length, error = differences(*samples).measured()
    n, estimate = d.shape[-1], average(d)
    scorer = _signed_sum(d, length, error, source, statistic=estimate, estimate=estimate)
    scorer.link = lambda score: score / n
    return scorer


def t(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Flips keep the sum of squares, so t rises with the sum alone."""
    xp, (d, length, error) = namespace(samples[0]), differences(*samples).measured()
    n, z = d.shape[-1], d / nonzero_or_one(length)
    centre, squares = average(z), squared_deviations(z)
    statistic = ratio(centre, xp.sqrt(squares / (n * (n - 1))))
    scorer = _signed_sum(
        z, xp.sign(length), error, source, statistic=statistic, estimate=average(d)
    )
    noise = 2 * adding_error(n, source.epsilon(z))
    scorer.link = lambda score: t_from_correlation(
        score / math.sqrt(n), n - 1, noise, source.backend
    )
    return scorer


def signed_ranks(d: Differences) -> Array:
    """Zeros take no rank."""
    xp, errors, sizes = namespace(d.values), d.errors(), abs(d.values)
    zero = sizes <= errors
    ranks = midranks(xp.where(zero, 0.0, sizes), xp.where(zero, 0.0, errors))
    return xp.where(zero, 0.0, ranks - total(as_float(zero))) * xp.sign(d.values)


def rank(samples: Sequence[Array], source: Resampler) -> Scorer:
    """Wilcoxon's W⁺."""
    xp, d = namespace(samples[0]), differences(*samples)
    terms = signed_ranks(d) / 2
    centre = total(xp.abs(terms))
    return _signed_sum(
        terms, norm(terms), 0.0, source,
        statistic=centre + total(terms),
        estimate=quantile_of_sorted(xp.sort(d.values, axis=-1), 0.5),
        null_value=centre,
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
