"""Statistics that compare two samples, under relabelling."""

import math
from collections.abc import Sequence

from reshuffle._arrays import Array, as_float, fused, namespace, pick, pooled, sign, total
from reshuffle._backends import Backend
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics.groups.summaries import (
    cancellation,
    each_group,
    mean_contrast,
    quantile_contrast,
    sizes_of,
)
from reshuffle._statistics.order import (
    inner_size,
    quantile_ties,
    sorted_about_median,
    weighted_quantiles,
)
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.ranks import changes, midranks, sort_order
from reshuffle._statistics.rounding import (
    Standardised,
    adding_error,
    resolution,
    squared_deviations,
    standardise,
    sum_error,
)
from reshuffle._statistics.ties import of_sum, quotient_range, ratio, sum_ties, t_link, ties


def mean(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    data, (n1, n2) = standardise(*samples), sizes_of(samples)
    terms, estimate = data.z * data.length, mean_contrast(data, samples)
    near = sum_ties(terms, data.length, data.error, resampler.epsilon(terms), n1)
    observed = Observed(estimate, estimate, *near)
    return of_sum(resampler, terms, observed, link=lambda score: score * (1 / n1 + 1 / n2))


@fused
def _observed_t(data: Standardised, samples: Sequence[Array], epsilon: float) -> Observed:
    estimate, (n1, n2) = mean_contrast(data, samples), sizes_of(samples)
    within = total(each_group(squared_deviations, data.z, samples))
    error = data.length * math.sqrt(1 / n1 + 1 / n2) * (within / (n1 + n2 - 2)) ** 0.5
    near = sum_ties(data.z, sign(data.length), data.error, epsilon, n1)
    return Observed(ratio(estimate, error), estimate, *near)


def t(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    """Relabelling keeps the total sum of squares, so the pooled t rises with one sum."""
    data, (n1, n2) = standardise(*samples), sizes_of(samples)
    epsilon, spread = resampler.epsilon(data.z), math.sqrt(1 / n1 + 1 / n2)
    link = t_link(spread, n1 + n2 - 2, 4 * adding_error(n1 + n2, epsilon), resampler.backend)
    return of_sum(resampler, data.z, _observed_t(data, samples, epsilon), link=link)


@fused
def _observed_rank(
    ranks: Array, estimate: Array, n1: int, epsilon: float
) -> tuple[Array, Observed]:
    terms, n2 = ranks - (ranks.shape[-1] + 1) / 2, ranks.shape[-1] - n1
    near = sum_ties(terms, total(terms * terms) ** 0.5, 0.0, epsilon, n1)
    return terms, Observed(total(terms[:, :n1]) + n1 * n2 / 2, estimate, *near)


def rank(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    """Mann and Whitney's U for the first sample."""
    ranks, (n1, n2) = midranks(pooled(samples)), sizes_of(samples)
    terms, observed = _observed_rank(
        ranks, quantile_contrast(samples), n1, resampler.epsilon(ranks)
    )
    return of_sum(resampler, terms, observed, null_value=n1 * n2 / 2)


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
def _observed_welch(data: Standardised, samples: Sequence[Array], epsilon: float) -> Observed:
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
    return Observed(ratio(first, error), estimate, low, high, data.length > 0)


def welch(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    data, (n1, n2) = standardise(*samples), sizes_of(samples)
    sums = resampler.sums([data.z, data.z * data.z], powers=(1, 2))
    epsilon = resampler.epsilon(data.z)

    def score(batch: Batch) -> Array:
        first, squares = (x[:, 0, :] for x in sums.read(batch))
        return _resampled_welch(first, squares, n1, n2, epsilon, resampler.backend)

    return BoundTest(score, sums.cost, _observed_welch(data, samples, epsilon))


def quantile(resampler: Resampler, samples: Sequence[Array], q: float) -> BoundTest:
    ordered, order, middle = sorted_about_median(pooled(samples))
    find, (n1, n2) = weighted_quantiles(ordered, order, [q], resampler.backend), sizes_of(samples)

    def score(batch: Batch) -> Array:
        members = resampler.counts(batch)
        return (find(members, n1) - find(batch.once("others", lambda: 1 - members), n2))[0, ...]

    gap, relative = quantile_contrast(samples, q), resolution(*samples)
    near = quantile_ties(gap, inner_size(ordered, q), relative, relative * abs(as_float(middle)))
    cost = resampler.backend.walk_cost(2 * order.shape[0], order.shape[1])
    return BoundTest(score, cost, Observed(gap, gap, *near, ordered[:, -1:] > ordered[:, :1]))


def ks(resampler: Resampler, samples: Sequence[Array], alternative: str) -> BoundTest:
    """Kolmogorov and Smirnov's D. Scores are n₁n₂·D, which is a whole number, so ties are exact."""
    backend, values, (n1, n2) = resampler.backend, pooled(samples), sizes_of(samples)
    xp, order = backend.xp, backend.as_indices(sort_order(values))
    steps = changes(pick(values, order))
    ends = backend.as_indices(xp.concat([steps, xp.ones_like(steps[:, :1])], axis=-1))

    def distance(members: Array) -> Array:
        walked = as_float(backend.excursions(members, order, ends, n2, n1))
        above, below = walked[0, ...], 0 - walked[1, ...]
        return {"greater": above, "less": below}.get(alternative, xp.maximum(above, below))

    own = distance(backend.as_indices(backend.arange(0, n1 + n2) < n1)[None, :])
    varies = xp.any(steps, axis=-1, keepdims=True)
    return BoundTest(
        lambda batch: distance(resampler.counts(batch)),
        backend.walk_cost(2 * order.shape[0], order.shape[1]),
        Observed(own / (n1 * n2), quantile_contrast(samples), *ties(own, 0.0), varies),
        link=lambda score: score / (n1 * n2),
    )
