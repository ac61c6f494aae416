"""Statistics of relabelled groups whose sizes can vary, because whole clusters move."""

from collections.abc import Sequence

import numpy as np

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    fused,
    largest,
    namespace,
    nonzero_or_one,
    pick,
    ranges_of,
    row_major,
    running_total,
    total,
)
from reshuffle._backends import Segments
from reshuffle._backends.base import Start
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics import corrected
from reshuffle._statistics.estimators.delta import Delta
from reshuffle._statistics.estimators.means import MEAN, Means
from reshuffle._statistics.groups.summaries import contrast
from reshuffle._statistics.order import outlying, quantile_ties, quantiles_of_counts
from reshuffle._statistics.protocol import BoundTest, Observed, unchanged
from reshuffle._statistics.ranks import order_within
from reshuffle._statistics.rounding import (
    EPSILON,
    adding_error,
    capped,
    relative_noise,
    resolution,
    subtract,
)
from reshuffle._statistics.ties import ratio, ties


@fused
def _contrast(values: Sequence[Array], errors: Sequence[Array]) -> Array:
    """First minus second or, given their errors, that over its standard error."""
    xp, gap = namespace(values[0]), values[0] - values[1]
    if not errors:
        return gap
    size = xp.maximum(abs(values[0]), abs(values[1]))
    return ratio(xp.where(abs(gap) > 1e-14 * size, gap, 0 * gap), xp.hypot(*errors))


@fused
def _shares(errors: Sequence[Array]) -> list[Array]:
    """Of the variance, in any units."""
    whole = nonzero_or_one(namespace(errors[0]).hypot(*errors))
    return [(x / whole) ** 2 for x in errors]


@fused
def _group_means(terms: Sequence[Array], sizes: Sequence[int]) -> list[list[Array]]:
    return [[average(x[:, group]) for x in terms] for group in ranges_of(sizes)]


@fused
def _over(sums: Sequence[Array], size: int) -> list[Array]:
    return [x / size for x in sums]


@fused
def _observed_means(
    observed: Array, values: Sequence[Array], errors: Sequence[Array], noise: Array,
    rows: Array | None, *, studentized: bool,
) -> Observed:  # fmt: skip
    """`rows` are a mean's terms. Clusters' totals carry their rounding, even if all are equal."""
    xp = namespace(observed)
    error = largest(xp.concat(list(errors), axis=-1))
    if studentized:  # The floor is for the numerical gradient.
        tolerance = (noise + 1e-9) * (abs(observed) + 1)
    else:
        tolerance = noise * (abs(observed) + error + (0 if rows is None else average(abs(rows))))
    near = ties(observed, xp.where(xp.isfinite(tolerance), tolerance, 0.0))
    estimate = contrast(xp.concat(list(values), axis=-1))
    return Observed(observed, estimate, *near, (observed != 0) | (error > 0))


def of_means(
    resampler: Resampler, columns: Sequence[Array], statistic: Means, *, studentized: bool,
    corrects_skew: bool = False,
) -> BoundTest:  # fmt: skip
    """A function of means in the first group less the second, or that over its standard error.

    `columns` hold both groups' rows, in the plan's order.
    """
    backend, clusters, sizes = (
        resampler.backend,
        resampler.units.clusters,
        resampler.plan.group_sizes,
    )
    form = (of_rows := statistic.form(*columns)).over(clusters)
    delta = Delta(form, epsilon := resampler.epsilon(form.terms[0]))
    terms, own = delta.terms(), delta.term_count
    powers = corrected.influence_powers(form.terms, form.combine) if corrects_skew else []
    sums = resampler.sums([*terms, *powers] if studentized else form.terms, every_group=True)
    design = *map(float, sizes), corrected.evenness(clusters)
    all_cubes = total(powers[2]) if powers else None

    def finished(t: Array, errors: Sequence[Array], of_powers: Sequence[Array]) -> Array:
        if not powers:
            return t
        return backend.corrected_clusters([t, *_shares(errors), *of_powers, all_cubes], design)

    def score(batch: Batch) -> Array:
        read = sums.read(batch)
        means = [_over([x[:, at, :] for x in read[:own]], size) for at, size in enumerate(sizes)]
        if not studentized:
            return _contrast([form.combine(n, *x) for n, x in zip(sizes, means, strict=True)], ())
        values, errors = zip(*map(delta, sizes, means), strict=True)
        return finished(_contrast(values, errors), errors, [x[:, 0, :] for x in read[own:]])

    values, errors = zip(*map(delta, sizes, _group_means(terms, sizes)), strict=True)
    noise = relative_noise(columns, epsilon, centres=True)
    t = _contrast(values, errors if studentized else ())
    if powers:  # Groups that lie far apart leave few digits for their third moments.
        noise = noise + capped(1e-13 * abs(t) ** 3)
    own_score = finished(t, errors, [total(x[:, : sizes[0]]) for x in powers])
    rows = of_rows.terms[0] if statistic is MEAN else None
    observed = _observed_means(own_score, values, errors, noise, rows, studentized=studentized)
    link = corrected.signed_root if powers else unchanged
    cost = corrected.with_formula(sums.cost, 10 * len(terms) * t.shape[0])
    return BoundTest(score, cost, observed._replace(statistic=link(own_score)), link)


def of_quantiles(
    resampler: Resampler, values: Array, q: float, first: Array, strata: Segments
) -> BoundTest:
    """Each stratum's difference in quantiles, weighted by n₁n₂ / (n₁ + n₂).

    `first` flags the first group's rows. One walk through the sorted rows serves all strata.
    """
    backend, xp, clusters = resampler.backend, resampler.backend.xp, resampler.units.clusters
    order = backend.as_indices(order_within(values, strata))
    ordered, start = pick(values, order), Start(0, backend.zeros((1, 1), xp.float64))
    edges, bounds = outlying(strata.sizes, q).astype(np.int64), strata.bounds
    places = bounds[:-1] + edges, bounds[:-1] + strata.sizes // 2, bounds[1:] - 1 - edges
    low, middle, high, centres = (
        xp.take(ordered, backend.asarray(at), axis=-1)
        for at in (*places, places[1].repeat(strata.sizes))
    )
    # Less its stratum's middle value, each keeps its digits beside an outlier.
    ordered = subtract(ordered, centres)

    def weights(n1: Array) -> Array:
        each = n1 * (strata.lengths - n1) / strata.lengths
        return each / total(each)

    def quantiles(members: Array, sizes: Array) -> Array:
        # An empty group has no weight, so any place in range will do for it.
        places = xp.where(sizes > 0, running_total(sizes) - sizes + (sizes - 1) * q, 0.0)
        return quantiles_of_counts(ordered, order, members, places.T, start, backend)

    def difference(members: Array) -> Array:
        if backend.has_scratch:
            shape, given = (len(order), len(members)), map(row_major, (members, order, ordered))
            return resampler.drawer.add("quantile_gaps", shape, *given, strata.bounds, float(q))
        n1 = of_clusters.sums(as_float(members) * clusters.lengths) if clusters else sizes
        gaps = quantiles(members, n1) - quantiles(1 - members, strata.lengths - n1)
        return xp.sum(gaps * weights(n1).T[:, None, :], axis=0)

    sizes = strata.sums(as_float(first))
    if clusters:  # The walk then looks up each row's cluster, and counts stay one for each.
        leaders = clusters.order[clusters.bounds[:-1]]
        order, first = clusters.codes_at(order), xp.take(first, backend.asarray(leaders), axis=-1)
        of_clusters = Segments(backend, strata.codes[leaders])

    gap, relative = difference(backend.as_indices(first)), resolution(values)
    reach = xp.maximum(subtract(middle, low), subtract(high, middle))
    size, offset = (total(weights(sizes) * x) for x in (reach, abs(as_float(middle))))
    adding = adding_error(strata.count, EPSILON) * (size + abs(gap))
    near = quantile_ties(gap, size, relative, relative * offset + adding)
    cost = backend.walk_cost(2 * order.shape[0], order.shape[1])
    if not backend.has_scratch:
        cost = cost._replace(bytes=cost.bytes + 80 * strata.count * order.shape[0])
    observed = Observed(gap, gap, *near, largest(abs(ordered)) > 0)
    return BoundTest(lambda batch: difference(resampler.counts(batch)), cost, observed)
