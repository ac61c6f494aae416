"""Two groups in long-format data: their difference, its interval and its p-value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from reshuffle._arrays import Array, average
from reshuffle._backends.base import Backend
from reshuffle._backends.cpu import CPU
from reshuffle._backends.resampler import Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls import setups_groups
from reshuffle._calls.estimation import Build, Estimation, estimator_of
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.replicates import Part, Replicates
from reshuffle._calls.replicates_contrast import Cell, Contrast
from reshuffle._calls.run_bootstrap import Request, run_bootstrap
from reshuffle._calls.run_test import run_on
from reshuffle._calls.setups import Chosen, Hypothesis, Setup, reordering
from reshuffle._errors import DesignError
from reshuffle._inference import adjust
from reshuffle._inputs.convert import check_same_index
from reshuffle._inputs.labels import (
    Labels,
    compact,
    complete_labels,
    ordered_levels,
    per_unit,
    renumbered_by,
)
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import TestKeywords, TestOptions, flag, seed_from
from reshuffle._inputs.samples import named_samples
from reshuffle._plans import Integers, Relabelling
from reshuffle._results import ComparisonResult
from reshuffle._statistics import units
from reshuffle._statistics.estimator import from_zero, origin_gap
from reshuffle._statistics.means import Means
from reshuffle._statistics.scorer import Scorer


@dataclass(frozen=True)
class _Split:
    """One piece's rows. Side 0 is the group, and side 1 the baseline."""

    sides: Integers
    strata: Integers | None
    clusters: Integers | None

    @staticmethod
    def of(piece: Piece, sides: Integers) -> "_Split":
        sides = sides if piece.rows is None else sides[piece.rows]
        if np.bincount(sides, minlength=2).min() < 2:
            raise DesignError("A group has fewer than two observations.")
        return _Split(sides, *(compact(codes[0]) if codes else None for codes in piece.labels))

    @property
    def shares_clusters(self) -> bool:
        clusters = self.clusters
        return clusters is not None and bool(
            (per_unit(self.sides, clusters)[clusters] != self.sides).any()
        )

    def cells(self) -> list[tuple[float, Integers, Integers]]:
        """For each stratum that has both groups: its weight, and the two sides' rows."""
        if self.strata is None:
            return [(1.0, np.flatnonzero(self.sides == 0), np.flatnonzero(self.sides == 1))]
        by_cell = Segments(CPU, 2 * self.strata + self.sides, 2 * int(self.strata.max()) + 2)
        rows, (n1, n2) = (
            np.split(by_cell.order, by_cell.bounds[1:-1]),
            by_cell.sizes.reshape(-1, 2).T,
        )
        weights = n1 * n2 / (n1 + n2)
        if not weights.any():
            raise DesignError(setups_groups.CONFOUNDED)
        return [
            (weights[at] / weights.sum(), rows[2 * at], rows[2 * at + 1])
            for at in np.flatnonzero(weights)
        ]


def _builder(job: Estimation, sides: Integers, seed: int, relative: bool, piece: Piece) -> Build:
    """Each stratum's groups are resampled apart, unless they share clusters."""
    split, schemes, backend = _Split.of(piece, sides), job.schemes(seed), job.engine.backend
    shared, stratified, layouts = split.shares_clusters, split.strata is not None, []
    for at, (weight, *rows) in enumerate(split.cells()):
        codes = [None if split.clusters is None else compact(split.clusters[x]) for x in rows]
        counts = [
            len(x) if own is None else int(own.max()) + 1
            for x, own in zip(rows, codes, strict=True)
        ]
        if shared and split.clusters is not None:
            both = compact(split.clusters[np.concatenate(rows)])
            codes, counts = [both[: len(rows[0])], both[len(rows[0]) :]], [int(both.max()) + 1] * 2
        for side in (0, 1):
            stream = 2 * at + (0 if shared else side)
            scheme = schemes.of_units(counts[side], stream, codes[side], stratum=stratified)
            layouts.append((reordering(rows[side], backend), scheme, side, stream, float(weight)))

    def build(arrays: Sequence[Array], shape: tuple[int, ...]) -> Replicates:
        cells = [
            Cell(job.of_parts([Part([*map(select, arrays)], scheme)], shape), side, stream, weight)
            for select, scheme, side, stream, weight in layouts
        ]
        return Contrast(cells, relative=relative)

    return build


def _pseudo_values(
    statistic: Means, job: Estimation, cells: Sequence[Integers], columns: Sequence[Array]
) -> Array:
    """For the cells' rows end to end, values whose mean and variance are those of the statistic."""
    backend, parts, first = job.engine.backend, [], None
    for rows in cells:
        own = [*map(reordering(rows, backend), columns)]
        estimator = statistic.prepare(own, job.schemes(0).of_units(len(rows), 0))
        first = first or estimator
        without = estimator.leave_one_out()
        pulls = (average(without) - without) * (len(rows) - 1)
        parts.append(
            from_zero(origin_gap(estimator.origin, first.origin), estimator.estimate) + pulls
        )
    return backend.xp.concat(parts, axis=-1)


def _test_setup(
    statistic: Means, job: Estimation, sides: Integers, piece: Piece, backend: Backend
) -> Setup:
    split = _Split.of(piece, sides)
    if split.strata is None and not split.shares_clusters:
        order, clusters, of_units = np.argsort(split.sides, kind="stable"), None, split.sides
        if split.clusters is not None:
            codes, of_units = renumbered_by(split.clusters, per_unit(split.sides, split.clusters))
            clusters = Segments(backend, codes)
        in_order = reordering(None if clusters else order, backend)
        return Setup(
            Relabelling(np.bincount(of_units)[None, :]),
            lambda x, source: units.of_means(
                [*map(in_order, x)], source, statistic, clusters, studentized=True
            ),
        )
    # These designs have tests for a difference in means, which the pseudo-values reduce it to.
    _, *by_side = zip(*split.cells(), strict=True)
    rows = [np.concatenate(each) for each in by_side]
    labels = Labels._make(codes and [codes[0][x] for x in rows] for codes in piece.labels)
    stand_ins = Piece([np.empty((0, len(x))) for x in rows], piece.shape, labels)
    setup = setups_groups.independent(Chosen("welch"), False, "two-sided", stand_ins, backend)

    def named(columns: Sequence[Array], source: Resampler) -> Scorer:
        assert setup.named is not None
        values = _pseudo_values(statistic, job, [*by_side[0], *by_side[1]], columns)
        return setup.named([values[:, : len(rows[0])], values[:, len(rows[0]) :]], source)

    return replace(setup, named=named)


def _two_groups(groups: Any, n: int) -> tuple[Any, Any, Integers]:
    values = complete_labels(groups, "`groups`", n)
    levels = ordered_levels(groups, values)
    if len(levels) != 2:
        shown = ", ".join(map(repr, levels[:5])) + (", …" if len(levels) > 5 else "")
        raise ValueError(
            f"`groups` must have exactly two labels; it has {len(levels)}: {shown}. Select the "
            "rows of two groups, or use k_sample_test."
        )
    return levels[1], levels[0], (values == levels[0]).astype(np.int64)


@takes(TestOptions)
def compare(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    groups: Any,
    relative: bool = False,
    confidence_level: float = 0.95,
    method: str = "BCa",
    **keywords: Unpack[TestKeywords],
) -> ComparisonResult:
    """Compare two groups in long-format data: the difference, its interval and its p-value.

    The baseline is the label that sorts first, such as "control", "A", 0 or False, or a
    categorical's first category. With `strata`, the groups are compared within each.

    Parameters
    ----------
    data : array_like, or a tuple of them
        One column or several features, or paired columns, with every group's rows.
    statistic : str or callable, default "mean"
        As for `bootstrap`. A callable gets one group's columns.
    groups : array_like
        One of two labels for each row.
    relative : bool, default False
        Whether to divide the difference by the baseline's value, for the lift.
    confidence_level : float, default 0.95
        Between 0 and 1.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}
        The kind of interval.

    Returns
    -------
    ComparisonResult
        For a function of means, the p-value permutes the studentized difference. For anything
        else, it is 1 less the confidence level at which the interval just holds 0.

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.compare([3, 5, 4, 4, 6, 7, 9, 10], groups=list("AAAABBBB"), rng=1)
    >>> result.group, result.baseline, float(result.estimate), round(float(result.pvalue), 3)
    ('B', 'A', 4.0, 0.029)
    """
    options, given = parse(TestOptions, keywords), named_samples(data)
    request = Request.of(method, confidence_level, options)
    job = Estimation.of(
        given, statistic, options, paired=True, resamples=request.resamples, same_rows=True
    )
    if len(given) > 1 and (known := estimator_of(statistic)) and known.columns == 1:
        raise ValueError("This statistic takes one column, with the rows of both groups in it.")
    group, baseline, sides = _two_groups(groups, job.samples.arrays[0].shape[-1])
    check_same_index([(*next(iter(given.items())), options.axis), ("`groups`", groups, 0)])
    permuted = job.named if isinstance(job.named, Means) else None
    if options.adjust in adjust.BY_MAXIMA and not permuted:
        raise ValueError(
            f"adjust={options.adjust!r} needs permutations, which only functions of means have "
            "here. Use 'holm' or 'fdr'."
        )
    seed, about = seed_from(options.rng), replace(job.about("Comparison"), adjust=options.adjust)
    builder = partial(_builder, job, sides, seed, bool(flag(relative, "relative")))
    fields, outputs, summaries = run_bootstrap(
        job, replace(request, inverted=not permuted), builder, seed
    )
    if permuted:
        hypothesis = Hypothesis(partial(_test_setup, permuted, job, sides), paired=True)
        test = run_on(
            job.samples,
            hypothesis,
            replace(options, rng=seed, keep_distribution=False),
            about,
            job.pieces,
        )
        pvalue, adjusted = test.pvalue, test.adjusted_pvalue
    else:
        with job.samples.placement.active():
            p, varies = (
                [x.pvalue for x in summaries],
                [(x.error > 0) | (x.estimate != 0) for x in summaries],
            )
            pvalue, adjusted = outputs.values(p), None
            if options.adjust:
                sides_tested = 2 if options.alternative == "two-sided" else 1
                adjust.warn_if_out_of_reach(options.adjust, varies, request.resamples, sides_tested)
                adjusted = outputs.values(
                    adjust.across_pieces(options.adjust, p, varies, job.engine.backend)
                )
    return ComparisonResult(
        **fields,
        about=about,
        group=group,
        baseline=baseline,
        relative=bool(relative),
        pvalue=pvalue,
        adjusted_pvalue=adjusted,
    )
