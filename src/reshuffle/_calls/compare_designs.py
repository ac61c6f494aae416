"""How `compare` resamples its two groups, for the interval and for the p-value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, average
from reshuffle._backends.base import Backend
from reshuffle._backends.cpu import CPU
from reshuffle._backends.resampler import Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls import setups_groups
from reshuffle._calls.estimation import Build, Estimation
from reshuffle._calls.replicates import Part, Replicates
from reshuffle._calls.replicates_contrast import Cell, Contrast
from reshuffle._calls.schemes import Schemes
from reshuffle._calls.setups import Chosen, Setup, reordering
from reshuffle._errors import DesignError
from reshuffle._inputs.labels import (
    Labels,
    compact,
    per_unit,
    renumbered_by,
    straddles,
)
from reshuffle._inputs.missing import Piece
from reshuffle._plans import Integers, Relabelling
from reshuffle._statistics import units
from reshuffle._statistics.estimator import Scheme, from_zero, origin_gap
from reshuffle._statistics.means import Means
from reshuffle._statistics.quantiles import Quantile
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

    @cached_property
    def shares_clusters(self) -> bool:
        return self.clusters is not None and bool(straddles(self.sides, self.clusters).any())

    @cached_property
    def cells(self) -> Segments:
        """Each stratum's two sides in turn."""
        strata = 0 if self.strata is None else self.strata
        return Segments(CPU, 2 * strata + self.sides, 2 * int(np.max(strata)) + 2)

    @cached_property
    def stratum_weights(self) -> Array:
        """n₁n₂ / (n₁ + n₂), as shares. A stratum that lacks a group has none."""
        n1, n2 = self.cells.sizes.reshape(-1, 2).T
        if not (weights := n1 * n2 / (n1 + n2)).any():
            raise DesignError(setups_groups.CONFOUNDED)
        return weights / weights.sum()

    def standardised(self) -> list[tuple[Integers, Array]]:
        """Each side's rows, with weights that give both sides the same mix of strata."""
        cell = self.cells.codes
        weights = self.stratum_weights[cell // 2] / self.cells.sizes[cell]
        each = (np.flatnonzero((self.sides == side) & (weights > 0)) for side in (0, 1))
        return [(rows, weights[None, rows] * len(rows)) for rows in each]


def _schemes(
    split: _Split, rows: Sequence[Integers], stream: int, schemes: Schemes
) -> list[tuple[Integers, Scheme, int]]:
    """For each side: its rows in the order to take them, their scheme, and its stream."""
    if split.shares_clusters and split.clusters is not None:
        both = np.concatenate(rows)
        strata = None if split.strata is None else split.strata[both]
        scheme, _ = schemes.of_rows(len(both), strata, split.clusters[both], stream)
        assert scheme.clusters is not None
        codes, count = np.split(scheme.clusters.codes, [len(rows[0])]), scheme.clusters.count
        return [
            (own, scheme._replace(clusters=Segments(schemes.backend, x, count)), stream)
            for own, x in zip(rows, codes, strict=True)
        ]
    made = []
    for at, own in enumerate(rows, stream):
        strata, clusters = (None if x is None else x[own] for x in (split.strata, split.clusters))
        scheme, order = schemes.of_rows(len(own), strata, clusters, at)
        made.append((own if order is None else own[order], scheme, at))
    return made


def _refuse_biased_cells(split: _Split, q: float) -> None:
    """A statistic of few rows is biased. Averaging many shrinks the error, but not the bias."""
    used = split.stratum_weights > 0
    weights, (a, b) = split.stratum_weights[used], 1 / split.cells.sizes.reshape(-1, 2)[used].T
    if len(weights) > 3 and abs(weights @ (a - b)) > math.sqrt(
        q * (1 - q) * (weights**2 @ (a + b))
    ):
        raise DesignError(
            f"In {len(weights)} strata this small, with groups this unequal, the statistic's bias "
            "in each would pass for an effect. Merge strata, or leave `strata` out if every one "
            "has the same share of each group. Functions of means have no such limit."
        )


class _Layout(NamedTuple):
    """What one `Cell` is made from."""

    job: Estimation
    rows: Integers
    scheme: Scheme
    stream: int
    side: int
    weight: float = 1.0
    # Columns to add to the data's.
    extra: Sequence[Array] = ()


def _layouts(job: Estimation, split: _Split, schemes: Schemes) -> Iterator[_Layout]:
    backend, statistic = job.engine.backend, job.named
    if not isinstance(statistic, Means):
        _refuse_biased_cells(split, statistic.q if isinstance(statistic, Quantile) else 0.5)
        by_cell = np.split(split.cells.order, split.cells.bounds[1:-1])
        for at in np.flatnonzero(split.stratum_weights).tolist():
            for side, drawn in enumerate(
                _schemes(split, by_cell[2 * at : 2 * at + 2], 2 * at, schemes)
            ):
                yield _Layout(job, *drawn, side, float(split.stratum_weights[at]))
    elif split.strata is None or statistic.is_total:
        sides = [np.flatnonzero(split.sides == side) for side in (0, 1)]
        for side, drawn in enumerate(_schemes(split, sides, 0, schemes)):
            yield _Layout(job, *drawn, side)
    else:
        kept, weights = zip(*split.standardised(), strict=True)
        for side, (rows, scheme, stream) in enumerate(_schemes(split, kept, 0, schemes)):
            weighted = statistic.weighted(Segments(backend, compact(split.strata[rows])))
            own = backend.asarray(weights[side][:, np.searchsorted(kept[side], rows)])
            yield _Layout(replace(job, named=weighted), rows, scheme, stream, side, extra=[own])


def builder(job: Estimation, sides: Integers, seed: int, relative: bool, piece: Piece) -> Build:
    """The two sides are resampled apart, unless they share clusters."""
    layouts = list(_layouts(job, _Split.of(piece, sides), job.schemes(seed)))

    def build(arrays: Sequence[Array], shape: tuple[int, ...]) -> Replicates:
        cells = []
        for own, rows, scheme, stream, side, weight, extra in layouts:
            part = Part([*map(reordering(rows, job.engine.backend), arrays), *extra], scheme)
            cells.append(Cell(own.of_parts([part], shape), side, stream, weight))
        return Contrast(cells, relative=relative)

    return build


def _pseudo_values(
    statistic: Means,
    job: Estimation,
    sides: Sequence[tuple[Integers, Array]],
    columns: Sequence[Array],
) -> list[Array]:
    """For each side's rows, values whose weighted mean has the statistic's value and variance."""
    backend, values, first = job.engine.backend, [], None
    for rows, row_weights in sides:
        weights, n = backend.asarray(row_weights), len(rows)
        own = [*map(reordering(rows, backend), columns), weights]
        estimator = statistic.weighted().prepare(own, job.schemes(0).of_rows(n, None, None, 0)[0])
        first = first or estimator
        pulls = (estimator.estimate - estimator.leave_one_out()) * (n / weights - 1)
        estimate = from_zero(origin_gap(estimator.origin, first.origin), estimator.estimate)
        values.append(estimate + pulls - average(pulls * weights))
    return values


def test_setup(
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
    by_side = split.standardised()
    labels = Labels._make(
        codes and [codes[0][rows] for rows, _ in by_side] for codes in piece.labels
    )
    stand_ins = Piece([weights for _, weights in by_side], piece.shape, labels)
    setup = setups_groups.independent(Chosen("welch"), False, "two-sided", stand_ins, backend)

    def named(columns: Sequence[Array], source: Resampler) -> Scorer:
        assert setup.named is not None
        return setup.named(_pseudo_values(statistic, job, by_side, columns), source)

    return replace(setup, named=named)
