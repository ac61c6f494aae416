"""Statistics of relabelled groups whose sizes can vary, because whole clusters move."""

from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    array_like,
    as_float,
    average,
    largest,
    pick,
    ranges_of,
    running_total,
    total,
)
from reshuffle._backends.base import Start
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._backends.sums import sums_of
from reshuffle._plans import Relabelling
from reshuffle._statistics.delta import Delta
from reshuffle._statistics.groups import contrast
from reshuffle._statistics.k_samples import welch_formula
from reshuffle._statistics.means import Means
from reshuffle._statistics.order import quantile_error, quantiles_of_counts
from reshuffle._statistics.ranks import order_within
from reshuffle._statistics.rounding import relative_noise, resolution, subtract
from reshuffle._statistics.scorer import Scorer, ratio


def of_means(
    columns: Sequence[Array],
    source: Resampler,
    statistic: Means,
    clusters: Segments | None,
    *,
    studentized: bool,
) -> Scorer:
    """First minus second, or that over its standard error, or for more groups Welch's F.

    `columns` hold all the groups' rows, and the units are in the order of their groups.
    """
    plan, xp = source.plan, source.backend.xp
    assert isinstance(plan, Relabelling)
    form, sizes = statistic.form(*columns).over(clusters), plan.sizes[0].tolist()
    delta = Delta(form, source.epsilon(form.terms[0]))
    terms = delta.terms()
    sums = sums_of(source, terms if studentized else form.terms, every_group=True)
    n = array_like(form.terms[0], sizes, xp.float64)[:, None]

    def summaries(means: Sequence[Sequence[Array]], *, errors: bool) -> list[Array]:
        each = [
            delta(size, own) if errors else (form.combine(size, *own),)
            for size, own in zip(sizes, means, strict=True)
        ]
        return [xp.stack(list(x), axis=1) for x in zip(*each, strict=True)]

    def formula(values: Array, errors: Array = None) -> Array:
        gap, size = values[:, 0, :] - values[:, 1, :], xp.max(xp.abs(values), axis=1)
        if errors is None:
            return gap
        if len(sizes) == 2:
            gap = xp.where(xp.abs(gap) > 1e-14 * size, gap, 0 * gap)
            return ratio(gap, xp.hypot(errors[:, 0, :], errors[:, 1, :]))
        unit = xp.where(size > 0, size, 1.0)[:, None, :]
        return welch_formula(values / unit, (errors / unit) ** 2, 1e-22 / n, n)

    def score(batch: Batch) -> Array:
        read = sums.read(batch)
        means = [[x[:, at, :] / size for x in read] for at, size in enumerate(sizes)]
        return formula(*summaries(means, errors=studentized))

    own = [[average(x[:, group]) for x in terms] for group in ranges_of(sizes)]
    values, errors = summaries(own, errors=True)
    observed = formula(values, errors if studentized else None)
    # The floor is for the numerical gradient.
    noise = relative_noise(columns, source.epsilon(form.terms[0]), centres=True) + 1e-9
    tolerance = noise * (xp.abs(observed) + (1.0 if studentized else largest(errors[:, :, 0])))
    tolerance = xp.where(xp.isfinite(tolerance), tolerance, 0.0)
    return Scorer(
        score=score,
        cost=sums.cost._replace(
            nanoseconds=sums.cost.nanoseconds + 20 * len(terms) * len(sizes) * observed.shape[0]
        ),
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=contrast(values[:, :, 0]),
        varies=(observed != 0) | (largest(errors[:, :, 0]) > 0),
    )


def of_quantiles(
    values: Array,
    source: Resampler,
    q: float,
    first: Array,
    strata: Segments,
    clusters: Segments | None,
) -> Scorer:
    """Each stratum's difference in quantiles, weighted by n₁n₂ / (n₁ + n₂).

    `first` flags the first group's rows. One walk through the sorted rows serves all strata.
    """
    backend, xp = source.backend, source.backend.xp
    order = backend.as_indices(order_within(values, strata))
    shifted = subtract(values, strata.firsts(values))
    ordered, start = pick(shifted, order), Start(0, backend.zeros((1, 1), xp.float64))

    def quantiles(members: Array, sizes: Array) -> Array:
        # An empty group has no weight, so any place in range will do for it.
        places = xp.where(sizes > 0, running_total(sizes) - sizes + (sizes - 1) * q, 0.0)
        return quantiles_of_counts(ordered, order, members, places.T, start, backend)

    def difference(members: Array, n1: Array) -> Array:
        n2 = strata.lengths - n1
        weights = n1 * n2 / total(n1 * n2 / strata.lengths) / strata.lengths
        return xp.sum(
            (quantiles(members, n1) - quantiles(1 - members, n2)) * weights.T[:, None, :], axis=0
        )

    sizes = strata.sums(as_float(first))
    if clusters:  # The walk then looks up each row's cluster, and counts stay one for each.
        leaders = clusters.order[clusters.bounds[:-1]]
        order, first = clusters.codes_at(order), xp.take(first, backend.asarray(leaders), axis=-1)
        of_clusters = Segments(backend, strata.codes[leaders])

    def score(batch: Batch) -> Array:
        members = source.counts(batch)
        if clusters:
            return difference(members, of_clusters.sums(as_float(members) * clusters.lengths))
        return difference(members, sizes)

    observed, relative = difference(backend.as_indices(first), sizes), resolution(values)
    offset = relative * largest(xp.abs(as_float(strata.firsts(values))))
    tolerance = quantile_error(xp.sort(shifted, axis=-1), q, relative, offset)
    cost = backend.walk_cost(2 * order.shape[0], order.shape[1])
    return Scorer(
        score=score,
        cost=cost._replace(bytes=cost.bytes + 80 * strata.count * order.shape[0]),
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=observed,
        varies=largest(xp.abs(shifted)) > 0,
    )
