"""Statistics of differences, under sign flips. Each takes x, and anything to subtract."""

import math
from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    fused,
    largest,
    maybe_any,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    quantile_of_sorted,
    sign,
    total,
)
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics.order import inner_size, quantile_ties, weighted_quantiles
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.ranks import midranks, sort_order
from reshuffle._statistics.rounding import (
    Differences,
    adding_error,
    differences,
    squared_deviations,
)
from reshuffle._statistics.ties import of_sum, ratio, sum_ties, t_link


def mean(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    d, length, error = differences(*samples).measured()
    n, estimate = d.shape[-1], average(d)
    observed = Observed(estimate, estimate, *sum_ties(d, length, error, resampler.epsilon(d)))
    return of_sum(resampler, d, observed, link=lambda score: score / n)


@fused
def _observed_t(differences: Differences, epsilon: float) -> tuple[Array, Observed]:
    d, length, error = differences.measured()
    n, z = d.shape[-1], d / nonzero_or_one(length)
    xp, mean = namespace(d), average(z)
    left = 1 - n * mean * mean
    if maybe_any(cancels := left < 0.01):
        left = xp.where(cancels, squared_deviations(z), left)
    statistic = ratio(mean, xp.sqrt(left / (n * (n - 1))))
    return z, Observed(statistic, average(d), *sum_ties(z, sign(length), error, epsilon))


def t(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    """Flips keep the sum of squares, so t rises with the sum alone."""
    d = differences(*samples)
    n, epsilon = d.values.shape[-1], resampler.epsilon(d.values)
    link = t_link(1 / math.sqrt(n), n - 1, 2 * adding_error(n, epsilon), resampler.backend)
    return of_sum(resampler, *_observed_t(d, epsilon), link=link)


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
def _observed_rank(ranks: Array, ordered: Array, epsilon: float) -> tuple[Array, Observed, Array]:
    terms, median = ranks / 2, quantile_of_sorted(ordered, 0.5)
    centre, near = total(abs(terms)), sum_ties(terms, norm(terms), 0.0, epsilon)
    return terms, Observed(centre + total(terms), median, *near), centre


def rank(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    """Wilcoxon's W⁺: the sum of the positive differences' ranks."""
    d = differences(*samples)
    ordered = resampler.backend.xp.sort(d.values, axis=-1)
    terms, observed, centre = _observed_rank(signed_ranks(d), ordered, resampler.epsilon(ordered))
    return of_sum(resampler, terms, observed, null_value=centre)


@fused
def _quantile_ties(value: Array, d: Differences, size: Array) -> tuple[Array, Array]:
    """An outlier's rounding plays no part, and a pair of equal values has none."""
    counted = (d.values != 0) & (abs(d.values) <= size)
    absolute = largest(namespace(value).where(counted, d.absolute, 0.0))
    return quantile_ties(value, size, d.relative, absolute)


def quantile(resampler: Resampler, samples: Sequence[Array], q: float) -> BoundTest:
    """Sort every value with both signs once. A resample then picks one of each pair."""
    xp, d = namespace(samples[0]), differences(*samples)
    n = d.values.shape[-1]
    candidates = xp.concat([d.values, -d.values], axis=-1)
    order = sort_order(candidates)
    ordered = pick(candidates, order)
    find = weighted_quantiles(ordered, order, [q], resampler.backend)

    def score(batch: Batch) -> Array:
        kept = resampler.row_counts(batch)
        return find(batch.once("picked", lambda: xp.concat([kept, 1 - kept], axis=-1)), n)[0, ...]

    value = quantile_of_sorted(xp.sort(d.values, axis=-1), q)
    near = _quantile_ties(value, d, inner_size(ordered, q))
    cost = resampler.backend.walk_cost(*candidates.shape)
    return BoundTest(score, cost, Observed(value, value, *near, ordered[:, -1:] > 0))
