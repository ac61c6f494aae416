"""Setups for samples whose rows go together: sign flips, pairings and regression."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from reshuffle._arrays import Array, array_like, nonzero_or_one, quantile_of_sorted, total
from reshuffle._backends.base import Backend
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls import arrange
from reshuffle._calls.setups import Chosen, Setup, paired_labels, reordering, segments
from reshuffle._errors import DesignError
from reshuffle._inputs.design import Variables
from reshuffle._inputs.missing import Piece
from reshuffle._plans import Integers, Shuffles, SignFlips, bounds_of
from reshuffle._statistics import pairs, signs
from reshuffle._statistics.callables import repeated
from reshuffle._statistics.linear import Flavour, Linear
from reshuffle._statistics.model import linear_model, mean_model
from reshuffle._statistics.ranks import rank_scores
from reshuffle._statistics.rounding import Standardised, differences, standardise
from reshuffle._statistics.scorer import Scorer, TestStatistic


def _by_cluster(chosen: Chosen, clusters: Segments) -> TestStatistic:
    if chosen.name == "median":
        return partial(signs.quantile, q=chosen.q, clusters=clusters)
    backend, model = clusters.backend, mean_model(len(clusters.codes), clusters.codes)
    linear = Linear(model, "coefficient" if chosen.name == "mean" else "robust", backend)

    def named(samples: Sequence[Array], source: Resampler) -> Scorer:
        d = differences(*samples)
        ranked = chosen.name == "rank"
        values, length, error = (
            differences(2 * signs.signed_ranks(d), None) if ranked else d
        ).measured()
        scorer = linear(
            Standardised(values / nonzero_or_one(length), length, error, values), source
        )
        if ranked:
            scorer.estimate = quantile_of_sorted(backend.xp.sort(d.values, axis=-1), 0.5)
        return scorer

    return named


def sign_flips(chosen: Chosen, popmean: Array, piece: Piece, backend: Backend) -> Setup:
    """Of x − y, or of x − popmean. Flips never leave a stratum, so strata change nothing."""
    clusters = segments(backend, paired_labels(piece)[1])
    plan = SignFlips(clusters.count if clusters else piece.arrays[0].shape[-1])

    def both(samples: Sequence[Array]) -> Sequence[Array]:
        if len(samples) == 2:
            return samples
        return [samples[0], None if popmean is None else array_like(samples[0], [[popmean]])]

    if chosen.name is None:
        return Setup(plan, arrange=lambda x, source: arrange.flip(both(x), source, clusters))
    if clusters:
        named = _by_cluster(chosen, clusters)
    else:
        named = (
            partial(signs.quantile, q=chosen.q)
            if chosen.name == "median"
            else signs.STATISTICS[chosen.name]
        )
    return Setup(plan, lambda samples, source: named(both(samples), source))


def within_rows(piece: Piece, backend: Backend) -> Setup:
    """SciPy's "samples": each row's values change places."""
    clusters, count = segments(backend, paired_labels(piece)[1]), len(piece.arrays)
    n = piece.arrays[0].shape[-1]
    if count == 2:
        plan = SignFlips(clusters.count if clusters else n)
        return Setup(plan, arrange=partial(arrange.swap_pairs, clusters=clusters))
    if clusters:
        raise ValueError("permutation_type='samples' takes `clusters` for one or two samples only.")
    return Setup(Shuffles(np.arange(n + 1) * count), arrange=arrange.shuffle_within_rows)


def _shuffles(n: int, strata: Integers | None) -> tuple[Shuffles, Integers | None, Integers | None]:
    """The plan, the order that it needs the rows in, and the strata in that order."""
    if strata is None:
        return Shuffles(bounds_of([n])), None, None
    order = np.argsort(strata, kind="stable")
    return Shuffles(bounds_of(np.bincount(strata))), order, strata[order]


def each_sample(piece: Piece, backend: Backend) -> Setup:
    """SciPy's "pairings": each sample is shuffled by itself."""
    (strata, clusters), n = paired_labels(piece), piece.arrays[0].shape[-1]
    if clusters is not None:
        raise ValueError("permutation_type='pairings' can't take `clusters`. Use correlation_test.")
    one, order, _ = _shuffles(n, strata)
    starts = np.arange(len(piece.arrays))[:, None] * n
    plan = Shuffles(bounds_of(np.tile(np.diff(one.bounds), len(starts))))
    order = None if order is None else (starts + order).ravel()
    return Setup(plan, arrange=partial(arrange.shuffle_each, order=order))


def _clustered_correlation(
    chosen: Chosen, piece: Piece, strata: Segments | None, clusters: Segments
) -> Setup:
    """A regression of y on x, or of the wide sample on the lone one."""
    backend, plan = clusters.backend, SignFlips(clusters.count)
    step = -1 if piece.arrays[0].shape[0] > piece.arrays[1].shape[0] else 1

    def ranked(x: Array) -> Array:
        return rank_scores(x, strata) if chosen.name == "spearman" else x

    def gathered(samples: Sequence[Array], source: Resampler) -> arrange.Arranged:
        x, y = samples[::step]
        flipped = arrange.flip_residuals(y, source, strata, clusters)

        def gather(batch: Batch) -> list[list[Array]]:
            return [[repeated(x, batch.rows), *each][::step] for each in flipped.gather(batch)]

        return flipped._replace(
            observed=[x, *flipped.observed][::step], gather=gather, origins=samples
        )

    def on(x: Array) -> Callable[[Standardised, Resampler], Scorer]:
        column = backend.to_host(ranked(x))[0]
        constant = not standardise(x, strata=strata).length[0, 0] > 0
        # A constant x is related to nothing: any column will do, with y taken as constant too.
        column = np.arange(len(column)) if constant else column
        model = linear_model(
            [column],
            [],
            strata.codes if strata else None,
            clusters.codes,
            flips=True,
            collinear="Each stratum has only one observation.",
        )
        linear = Linear(model, "robust" if chosen.name == "studentized" else "correlation", backend)
        direction = backend.asarray(model.tested)

        def scorer(data: Standardised, source: Resampler) -> Scorer:
            data = data._replace(z=0 * data.z) if constant else data
            return replace(linear(data, source), estimate=total(data.z * direction))

        return scorer

    if chosen.name is None:
        return Setup(plan, arrange=gathered)
    lone = piece.arrays[::step][0]
    shared = on(lone) if lone.shape[0] == 1 else None

    def named(samples: Sequence[Array], source: Resampler) -> Scorer:
        x, y = samples[::step]
        return (shared or on(x))(standardise(ranked(y), strata=strata), source)

    return Setup(plan, named, one_by_one=shared is None)


def pairings(chosen: Chosen, piece: Piece, backend: Backend) -> Setup:
    strata, clusters = paired_labels(piece)
    if clusters is not None:
        return _clustered_correlation(
            chosen, piece, segments(backend, strata), Segments(backend, clusters)
        )
    plan, order, strata = _shuffles(piece.arrays[0].shape[-1], strata)
    if chosen.name is None:
        return Setup(plan, arrange=partial(arrange.shuffle_one, order=order))
    statistic, within = pairs.STATISTICS[chosen.name], segments(backend, strata)
    in_order, step = reordering(order, backend), -1 if arrange.lone_first(piece.arrays) else 1
    return Setup(plan, lambda xy, source: statistic([*map(in_order, xy[::step])], source, within))


def regression(
    tested: Variables,
    covariates: Variables,
    flavour: Flavour,
    symmetric: bool,
    piece: Piece,
    backend: Backend,
) -> Setup:
    (strata, clusters), n = paired_labels(piece), piece.arrays[0].shape[-1]
    plan: Shuffles | SignFlips = SignFlips(n if clusters is None else int(clusters.max()) + 1)
    flips, order = symmetric or clusters is not None, None
    if not flips:
        plan, order, strata = _shuffles(n, strata)

    rows = np.arange(len(tested.gaps)) if piece.rows is None else piece.rows
    rows = rows if order is None else rows[order]
    if len(columns := tested.columns(rows)) < len(tested.columns(~(tested.gaps | covariates.gaps))):
        raise DesignError("A level of `x` has no observations.")
    model = linear_model(
        columns, covariates.columns(rows), strata, clusters, flips=flips,
        collinear=(
            f"`x` is constant{'' if strata is None else ' within every stratum'}, or collinear "
            "with the covariates or itself, so its effect can't be told from theirs. Drop the "
            f"column{'' if strata is None else ', or the `strata`,'} that it repeats."
        ),
    )  # fmt: skip
    # Rows of one cluster are not independent, so no statistic may count them as if they were.
    flavour = flavour if clusters is None else "robust"
    linear = Linear(model, flavour, backend, per_column=flavour == "classical")
    in_order, within = reordering(order, backend), segments(backend, strata)
    return Setup(plan, lambda y, source: linear(standardise(in_order(y[0]), strata=within), source))
