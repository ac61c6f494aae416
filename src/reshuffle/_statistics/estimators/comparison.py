"""An estimator's difference between two groups in one table. Group 1 is the baseline."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reshuffle._arrays import Array, Integers, average
from reshuffle._backends import CPU, Segments
from reshuffle._design import CONFOUNDED, Design
from reshuffle._engine import Engine
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._statistics.estimators.advice import Pole
from reshuffle._statistics.estimators.combined import Cell
from reshuffle._statistics.estimators.contrast import Contrast
from reshuffle._statistics.estimators.effects import EffectSize
from reshuffle._statistics.estimators.means import MEAN, Means
from reshuffle._statistics.estimators.poles import Lift
from reshuffle._statistics.estimators.protocol import (
    BoundEstimator,
    Estimator,
    Part,
    from_zero,
    origin_gap,
)
from reshuffle._statistics.estimators.quantiles import Quantile
from reshuffle._statistics.groups import clusters
from reshuffle._statistics.groups.statistics import AUTO
from reshuffle._statistics.protocol import Choice, first_flagged
from reshuffle._statistics.tiles import Binder, FastTest


def _cells(design: Design) -> Segments:
    """Each stratum's two groups in turn."""
    if min(design.sizes) < 2:
        raise DesignError("A group has fewer than two observations.")
    strata = 0 if design.strata is None else design.strata
    return Segments(CPU, 2 * strata + design.groups, 2 * int(np.max(strata)) + 2)


def _stratum_weights(cells: Segments) -> Array:
    """n₁n₂ / (n₁ + n₂), as shares. A stratum that lacks a group has none."""
    n1, n2 = cells.sizes.reshape(-1, 2).T
    if not (weights := n1 * n2 / (n1 + n2)).any():
        raise DesignError(CONFOUNDED)
    return weights / weights.sum()


def _standardised(design: Design) -> tuple[list[Integers], Array]:
    """Each group's rows that count, and weights that give both groups one mix of strata."""
    cells = _cells(design)
    weights = _stratum_weights(cells)[cells.codes // 2] / cells.sizes[cells.codes]
    return [np.flatnonzero((design.groups == at) & (weights > 0)) for at in (0, 1)], weights


def _each_stratum(design: Design) -> dict[int, list[Integers]]:
    """The two groups' rows, in each stratum that holds both."""
    cells = _cells(design)
    rows, both = np.split(cells.order, cells.bounds[1:-1]), np.flatnonzero(_stratum_weights(cells))
    return {at: rows[2 * at : 2 * at + 2] for at in both.tolist()}


def _is_standardised(means: Means) -> bool:
    """Whether it is of means alone. A spread of mixed strata would measure their gaps."""
    return means.kind.linear or means.kind.divisor is not None


def _stream(data: CompleteCases, rows: Integers, usual: int) -> int:
    """Among many groups, the same units get the same draws in every pair that they are in."""
    whole = data.samples.design
    if len(whole.sizes) == 2:
        return usual
    assert data.rows is not None
    units = data.rows[rows]
    if data.design.clusters_span_groups and whole.clusters is not None:
        units = np.flatnonzero(np.bincount(whole.clusters[units]))
    return len(units) << 32 | zlib.crc32(units.astype("<i8").data)


def _drawn(
    estimator: Estimator, data: CompleteCases, rows: Sequence[Integers], stream: int
) -> Iterator[Units]:
    """Some rows of each group. They are resampled apart, unless the groups share clusters."""
    design, backend = data.design, data.backend
    if design.clusters_span_groups:
        both = design.select(np.concatenate(rows)).replacement(backend)
        assert both.clusters is not None
        stream = _stream(data, np.concatenate(rows), stream)
        for own, codes in zip(rows, np.split(both.clusters.codes, [len(rows[0])]), strict=True):
            yield both._replace(
                rows=own, clusters=Segments(backend, codes, both.plan.n), stream=stream
            )
        return
    for at, own in enumerate(rows, stream):
        units = estimator.replacement(data, design.select(own), own)
        ordered = own if units.rows is None else own[units.rows]
        yield units._replace(rows=ordered, stream=_stream(data, own, at))


def _refuse_biased_cells(cells: Segments, q: float) -> None:
    """A statistic of few rows is biased. Averaging many shrinks the error, but not the bias."""
    weights = _stratum_weights(cells)
    weights, (a, b) = weights[weights > 0], 1 / cells.sizes.reshape(-1, 2)[weights > 0].T
    if len(weights) > 3 and abs(weights @ (a - b)) > math.sqrt(
        q * (1 - q) * (weights**2 @ (a + b))
    ):
        raise DesignError(
            f"In {len(weights)} strata this small, with groups this unequal, the statistic's bias "
            "in each would pass for an effect. Merge strata, or leave `strata` out if every one "
            "has the same share of each group. Means and ratios have no such limit."
        )


class Comparison(Estimator):
    """The statistic in each stratum's two groups, averaged over the strata."""

    same_rows = True

    def __init__(self, estimator: Estimator, *, relative: bool) -> None:
        self.label, self.portable = estimator.label, estimator.portable
        self.null, self.undefined = estimator.null, estimator.undefined
        self.relation = estimator.relation
        # An effect size is made from the cells of a difference in means.
        self._effect = estimator if isinstance(estimator, EffectSize) else None
        self._estimator, self._relative = MEAN if self._effect else estimator, relative
        if self._effect and relative:
            raise ValueError(f"This statistic ({self.label}) has no units. Leave out `relative`.")

    def units(self, data: CompleteCases) -> list[Units]:
        cells = _cells(data.design)
        _refuse_biased_cells(
            cells, self._estimator.q if isinstance(self._estimator, Quantile) else 0.5
        )
        return [
            units
            for at, rows in _each_stratum(data.design).items()
            for units in _drawn(self._estimator, data, rows, 2 * at)
        ]

    def bind(self, data: CompleteCases, resamplers: Sequence[Resampler]) -> BoundEstimator:
        return self.bind_parts([Part([*map(x.in_order, data.arrays)], x) for x in resamplers], data)

    def _weighted(
        self, parts: Sequence[Part], data: CompleteCases
    ) -> Iterator[tuple[BoundEstimator, float]]:
        weights = _stratum_weights(_cells(data.design))
        for part, weight in zip(parts, weights[weights > 0].repeat(2).tolist(), strict=True):
            yield self._estimator.bind_parts([part], data), weight

    def _measured(self, part: Part) -> Part:
        """Without any column that the statistic does not read."""
        return part

    def _baseline_pole(
        self, parts: Sequence[Part], data: CompleteCases, lift: Lift, signed: Array | None
    ) -> Pole | None:
        freedom: float = max(sum(x.resampler.plan.n - 1 for x in parts[1::2]), 1)
        if isinstance(self._estimator, Quantile):  # Its error rests on the √n or so nearest rows.
            freedom = min(freedom, 3 * math.sqrt(freedom))
        return lift.by_pilot(signed, parts[0].resampler.engine, freedom)

    def bind_parts(self, parts: Sequence[Part], data: CompleteCases) -> BoundEstimator:
        own = [*map(self._measured, parts)]
        each = enumerate(zip(parts, self._weighted(own, data), strict=True))
        cells = [
            Cell(bound, at % 2, part.resampler.units.stream, weight)
            for at, (part, (bound, weight)) in each
        ]
        pole = partial(self._baseline_pole, parts, data)
        contrast = Contrast(cells, relative=self._relative, baseline_pole=pole)
        bound = self._effect.of_cells(cells) if self._effect else contrast
        bound.groups = contrast.sides
        return bound

    def require_defined(self, bound: BoundEstimator, data: CompleteCases, start: int = 0) -> None:
        assert bound.groups
        if self._relative and (at := first_flagged(bound.groups()[:, 1:] == 0)) is not None:
            raise ValueError(
                f"The baseline's value is 0{data.place(start + at, bound.shape)}, so there is no "
                "relative difference. Leave out `relative`, or such features."
            )
        super().require_defined(bound, data, start)

    @property
    def divides(self) -> bool:
        """Whether each group's own value has a divisor."""
        return isinstance(self._estimator, Means) and self._estimator.kind.divisor is not None

    def test(self) -> "SmoothComparisonTest | None":
        """The permutation test of no difference, if there is a valid one."""
        # Relabelling keeps the groups' sizes, so it can't ask whether their totals are equal.
        if not isinstance(means := self._estimator, Means) or means.is_total or self._effect:
            return None
        return SmoothComparisonTest(label=self.label, means=means)


class SmoothComparison(Comparison):
    """A function of means is computed once for each group, with any strata weighted alike."""

    _estimator: Means

    def _reweights(self, design: Design) -> bool:
        return design.strata is not None and not self._estimator.is_total

    def units(self, data: CompleteCases) -> list[Units]:
        design = data.design
        # A total counts even the strata that lack a group.
        rows, _ = _standardised(design if self._reweights(design) else replace(design, strata=None))
        return list(_drawn(self._estimator, data, rows, 0))

    def _weighted(
        self, parts: Sequence[Part], data: CompleteCases
    ) -> Iterator[tuple[BoundEstimator, float]]:
        if not self._reweights(data.design):
            yield from ((self._estimator.prepare(part), 1.0) for part in parts)
            return
        weights, backend = _standardised(data.design)[1], data.backend
        for columns, resampler in parts:
            rows = resampler.units.rows
            assert rows is not None
            weighted = self._estimator.weighted(data.design.select(rows).by_stratum(backend))
            own = backend.asarray(weights[None, rows] * len(rows))
            yield weighted.prepare(Part([*columns, own], resampler)), 1.0

    def _measured(self, part: Part) -> Part:
        """With covariates, a lift's last column is the baseline's drift, from `Adjusted.pair`."""
        return part._replace(columns=part.columns[: self._estimator.columns])

    def _baseline_pole(
        self, parts: Sequence[Part], data: CompleteCases, lift: Lift, signed: Array | None
    ) -> Pole | None:
        if signed is None:
            return super()._baseline_pole(parts, data, lift, signed)
        (_, *others), resampler = parts[0]
        if len(others) < self._estimator.columns:
            return lift.by_jackknife(signed, None)
        ((drift, _),) = self._weighted([Part([others[-1], *others[:-1]], resampler)], data)
        return lift.by_jackknife(signed, Cell(drift, 2, resampler.units.stream))


@dataclass(frozen=True, kw_only=True)
class SmoothComparisonTest(FastTest):
    """The difference over its standard error.

    A mean takes the default test of two samples. With strata, or clusters that span the groups,
    jackknife pseudo-values (Tukey 1958) turn any function of means into a mean.
    """

    means: Means

    def choices(self, data: CompleteCases) -> list[Choice]:
        design, backend = data.design, data.backend
        if self.means is not MEAN and design.strata is None and not design.clusters_span_groups:
            return [(data, self)]
        groups, weights = _standardised(design)
        engine, xp = Engine(backend), backend.xp
        if _is_standardised(self.means):
            cells, own_weights = groups, [weights[x] * len(x) for x in groups]
        else:
            cells = [rows for pair in _each_stratum(design).values() for rows in pair]
            own_weights = [np.ones(len(x)) for x in cells]
        sides = [
            [*map(backend.asarray, (x, w[None, :]))]
            for x, w in zip(cells, own_weights, strict=True)
        ]

        def values(tile: slice) -> Iterator[Array]:
            """A cell's weighted mean of these has the statistic's value and variance."""
            first = None
            for rows, weights in sides:
                own = [xp.take(x, rows, axis=-1) for x in data.tile(tile)]
                if self.means is MEAN:
                    yield own[0]
                    continue
                bound = self.means.weighted().of_rows([*own, weights], engine)
                first = first or bound
                influence = (bound.estimate - bound.leave_one_out()) * (rows.shape[0] / weights - 1)
                estimate = from_zero(origin_gap(bound.origin, first.origin), bound.estimate)
                yield estimate + influence - average(influence * weights)

        with np.errstate(all="ignore"):
            tiles = zip(*map(values, engine.tiles(data.features, data.length)), strict=True)
            of_cells = [xp.concat(list(each)) for each in tiles]
        arrays = [xp.concat(of_cells[at::2], axis=-1) for at in (0, 1)]
        apart = replace(design.select(np.concatenate(cells[::2] + cells[1::2])), labels=None)
        return AUTO.choices(replace(data, arrays=arrays, design=apart))

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        # Only in a mean or a ratio is a row's influence the same whichever group it joins.
        corrects = _is_standardised(self.means) and len(set(resampler.plan.group_sizes)) > 1
        test = partial(clusters.of_means, resampler, studentized=True, corrects_skew=corrects)
        return lambda columns: test([*map(resampler.in_order, columns)], self.means)


def comparison(estimator: Estimator, design: Design, *, relative: bool) -> Comparison:
    whole = isinstance(estimator, Means) and (design.strata is None or _is_standardised(estimator))
    whole |= isinstance(estimator, EffectSize) and estimator.standardised
    return (SmoothComparison if whole else Comparison)(estimator, relative=relative)
