"""Groups' means over their standard errors between clusters, whose labels move.

With totals z and sizes m, a group of G clusters has the mean μ = Σz / Σm, and that has the variance
G / (G − 1) · Σ(z − μ·m)² / (Σm)² as any ratio has (Cochran 1977).
"""

from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    array_like,
    as_float,
    fused,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    ranges_of,
    total,
)
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics import corrected
from reshuffle._statistics.groups.k_samples import welch_formula
from reshuffle._statistics.protocol import BoundTest, Observed, unchanged
from reshuffle._statistics.rounding import (
    LEAST_VARIANCE,
    about_pivot,
    adding_error,
    capped,
    standardise,
)
from reshuffle._statistics.ties import ties

# Of a mean of totals with length 1, a smaller square is rounding.
LEAST_SQUARE = 1e-28


@fused
def _terms(
    means: Array, m: Array, error: Array, most: float, noise: float
) -> tuple[list[Array], Array]:
    """z, z² and 2z·m, and the scale that gave z length 1."""
    length = norm(means * m)
    # If the totals are only rounding, every cluster sits at its stratum's mean.
    scale = namespace(m).where(length > 2 * error * most**0.5 + 1e-12, 1 / length, 0.0)
    z = means * m * scale
    # A variance that is only `noise` then comes out below 0.
    return [z, z * z * (1 - noise), 2 * z * m], scale


@fused
def _in_groups(terms: Sequence[Array], order: Array, counts: Sequence[int]) -> list[Array]:
    xp, groups = namespace(order), ranges_of(counts)
    return [xp.concat([total(pick(x, order[:, own])) for own in groups], axis=-1) for x in terms]


@fused
def _about_own_means(z: Array, m: Array, order: Array, counts: Sequence[int]) -> list[list[Array]]:
    """The groups' sums in a form that gives the same variances, and in which nothing cancels."""
    xp, each = namespace(z), []
    for own in ranges_of(counts):
        totals, sizes = pick(z, order[:, own]), pick(m, order[:, own])
        residuals = totals - sizes * (total(totals) / total(sizes))
        each.append([total(totals), total(residuals * residuals), total(sizes)])
    totals, squares, rows = (xp.concat(list(x), axis=-1) for x in zip(*each, strict=True))
    return [[totals, squares, 0 * totals], [rows, 0 * rows]]


@fused
def _mean_and_variance(
    sums: Sequence[Array], of_sizes: Sequence[Array], count: Array
) -> tuple[Array, Array]:
    (totals, squares, crossed), (rows, square_rows) = map(as_float, sums), map(as_float, of_sizes)
    mean = totals * (1 / rows)
    variance = mean * square_rows
    variance -= crossed
    variance *= mean
    variance += squares
    variance += abs(variance)
    variance *= count / (2 * (count - 1) * rows * rows)
    return mean, variance


@fused
def _welch_f(sums: Sequence[Array], of_sizes: Sequence[Array], n: Array, pivot: Array) -> Array:
    """Groups are on the last axis."""
    means, variances = _mean_and_variance(sums, of_sizes, n)
    return welch_formula(
        means, variances, LEAST_VARIANCE * (means * means + pivot * pivot) + 1e-200, n
    )


def _of_two(
    sums: Sequence[Array], of_sizes: Sequence[Array], counts: Sequence[int], backend: Backend
) -> tuple[Array, Array, Array]:
    """t, and each group's variance."""
    (gap, first), (other, second) = (
        _mean_and_variance([x[:, at, :] for x in sums], [x[:, at, :] for x in of_sizes], count)
        for at, count in enumerate(counts)
    )
    gap -= other
    return backend.over_root(gap, first + second, LEAST_SQUARE), first, second


@fused
def _ties(score: Array, t: Array, error: Array, noise: float) -> tuple[Array, Array]:
    """Groups that lie far apart leave few digits for their variances, and fewer for their skews."""
    blur = 1e-9 + capped(8 * error + noise * t)
    return ties(score, namespace(t).where(abs(score) < 1e300, blur * (1 + abs(score)), 0.0))


def of_cluster_means(
    resampler: Resampler, x: Array, strata: Segments | None, *, corrects_skew: bool = False
) -> BoundTest:
    """t or the skew-corrected z of two groups, and Welch's F of more. It gives no estimate."""
    backend, clusters, counts = (
        resampler.backend,
        resampler.units.clusters,
        resampler.plan.group_sizes,
    )
    assert clusters is not None
    xp, m, data = backend.xp, clusters.lengths, standardise(x, strata=strata)
    # An outlier would drag the pooled mean away from the other groups, and cost them their digits.
    totals = clusters.sums(data.z if strata else about_pivot(x)[0])
    means, pivot = about_pivot(totals / m / (1 if strata else nonzero_or_one(data.length)))
    noise = 16 * adding_error(clusters.count, resampler.epsilon(totals))
    terms, scale = _terms(means, m, data.error, float(clusters.sizes.max()), noise)
    powers = (
        corrected.influence_powers([terms[0], m], lambda _, z, m: z / m) if corrects_skew else []
    )
    n, trust = array_like(m, counts, xp.float64), corrected.evenness(clusters)
    design = (*map(float, counts), trust)
    all_cubes, centre = total(powers[2]) if powers else None, (pivot * scale)[..., None]

    def formula(
        sums: Sequence[Array], of_sizes: Sequence[Array], of_powers: Sequence[Array]
    ) -> tuple[Array, Array]:
        """The score, and t or F before any correction. Sums are (features, groups, resamples)."""
        if len(counts) > 2:
            f = _welch_f([x.mT for x in sums], [x.mT for x in of_sizes], n, centre)[..., 0]
            return f, f
        t, *variances = _of_two(sums, of_sizes, counts, backend)
        if not of_powers:
            return t, t
        given = [t, *variances, *(x[:, 0, :] for x in of_powers), all_cubes]
        return backend.corrected_clusters(given, design), t

    each = [terms, [m, m * m], powers]
    sums = [resampler.sums(x, every_group=x is not powers) for x in each if x]

    def score(batch: Batch) -> Array:
        of_sizes = batch.once("cluster sizes", lambda: sums[1].read(batch))  # For every tile.
        return formula(sums[0].read(batch), of_sizes, sums[2].read(batch) if powers else [])[0]

    # The data's score must round as a resample's does. Its statistic is worth all its digits.
    order = backend.asarray(resampler.plan.observed[None, :])
    own = [_in_groups(x, order, counts) if x else [] for x in each]
    (observed, t), (statistic, _) = (
        formula(*([x[..., None] for x in kind] for kind in given))
        for given in (own, [*_about_own_means(terms[0], m, order, counts), own[2]])
    )
    lost = abs(t) ** (1 if len(counts) > 2 else 3 if powers else 2)
    link = corrected.signed_root if powers else unchanged
    near, varies = _ties(observed, lost, data.error * scale, noise), scale > 0
    cost = corrected.with_formula(Cost.in_turn([x.cost for x in sums], 0), 4 * totals.shape[0])
    return BoundTest(score, cost, Observed(link(statistic), observed, *near, varies), link)
