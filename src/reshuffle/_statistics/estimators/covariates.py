"""Lin's (2013) regression adjustment, as values whose plain means are the adjusted ones.

Each group has slopes of its own, and its mean is predicted at all the groups' mean covariates.
A row's value is that prediction plus its influence on it, so any comparison of the values has the
variance that refitting would give: HC2 for rows, and nearly CR2 for clusters.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import (
    Array,
    Integers,
    as_float,
    average,
    count,
    dot,
    fused,
    largest,
    namespace,
    nonzero_or_one,
    widened,
)
from reshuffle._backends import CPU, Segments
from reshuffle._design import Design
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases
from reshuffle._statistics.rounding import about_pivot

# A direction with less than this share of a covariate's variance has none.
FLAT = 1e-12
# A group needs this many rows or clusters more than it has slopes and intercepts.
LEAST_FREEDOM = 2
FEW_EVENTS = 10
# Residuals under this share of a column's spread are rounding errors.
ROUNDING = 1e-9


class _Fit(NamedTuple):
    """One group's adjusted columns, and what the mean covariates' own error needs."""

    columns: list[Array]
    # For each column, (features, covariates).
    slopes: list[Array]
    # (covariates, rows), about the group's means in each stratum.
    centred: Array
    few_events: Array
    # For each column, the size of its rounding errors if its residuals are no more, or else 0.
    noise: list[Array]


@fused
def _has_few_events(x: Array) -> Array:
    """Whether nearly all of a feature's values are 0, or nearly all are 1."""
    events = namespace(x).minimum(count(x != 0), count(x != 1))
    return (events < FEW_EVENTS) & (2 * events <= x.shape[-1])


@fused
def _noise(residuals: Array, deviations: Array) -> Array:
    size = ROUNDING * largest(abs(deviations))
    return namespace(size).where(largest(abs(residuals)) < size, size, 0.0)


def _centred(x: Array, strata: Segments | None) -> Array:
    return x - (strata.means(x) if strata else average(x))


def _directions(x: Array, reference: float) -> tuple[Array, Array]:
    """The principal axes along which (covariates, rows) vary, and their sums of squares."""
    squares, axes = np.linalg.eigh(x @ x.T)
    kept = squares > FLAT * reference
    return axes.T[kept], squares[kept, None]


def _whitened(columns: Sequence[Array], design: Design) -> Array:
    """Uncorrelated, with length 1 within strata. Constant and repeated covariates drop out."""
    x = about_pivot(np.stack([*map(as_float, columns)]))[0]
    x = _centred(x / nonzero_or_one(abs(x).max(axis=1, keepdims=True)), design.by_stratum(CPU))
    lengths = np.sqrt(dot(x, x))
    x = np.where(lengths > 1e-12, x / nonzero_or_one(lengths), 0.0)
    axes, squares = _directions(x, 1.0)
    x = axes / np.sqrt(squares) @ x
    cells = design.groups + (0 if design.strata is None else len(design.sizes) * design.strata)
    with np.errstate(invalid="ignore"):
        within = _centred(x, Segments(CPU, cells))
    if len(_directions(within, 1e3)[0]) < len(x):
        raise DesignError(
            "A covariate, or a combination of them, is constant within every group, so adjusting "
            "for it would remove the difference itself. Use only what was known before assignment."
        )
    return x


def _residual_weights(x: Array, centred: Array, design: Design) -> tuple[Array, Array]:
    """The matrix that gives the slopes, and what to multiply each row's residual by."""
    axes, squares = _directions(centred, 1.0)
    units = design.n if design.clusters is None else int(design.clusters.max()) + 1
    if units < len(axes) + design.stratum_count + LEAST_FREEDOM:
        raise DesignError(
            f"A group has {units} {'rows' if design.clusters is None else 'clusters'}, too few "
            f"for {len(x)} covariate column(s), each with a slope in every group. Use fewer, or "
            "merge rare categories."
        )
    whiten = axes / np.sqrt(squares)
    basis, strata = whiten @ centred, design.by_stratum(CPU)
    rows = strata.spread(strata.lengths)[0] if strata else design.n
    size: Array
    if design.clusters is None:
        size, leverage = 1.0, (basis * basis).sum(axis=0)
    else:  # That of the cluster's mean, which is all of it if the covariates are the cluster's.
        clusters = Segments(CPU, design.clusters)
        size, sums = clusters.sizes[clusters.codes], clusters.sums(basis)
        leverage = (sums * sums).sum(axis=0)[clusters.codes] / size
    left = np.maximum(1 - leverage / np.maximum(1 - size / rows, FLAT), 0.05)
    # The prediction is at a distance from the group's own mean, so the slopes' error counts too.
    pull = 1 - (whiten @ x.sum(axis=1)) @ basis
    return whiten.T @ basis, pull / np.sqrt(left)


def _fit(columns: Sequence[Array], x: Array, design: Design, data: CompleteCases) -> _Fit:
    backend, centred = data.backend, _centred(x, design.by_stratum(CPU))
    solver, weights = _residual_weights(x, centred, design)
    few = widened(_has_few_events(as_float(columns[0])), data.features)
    strata, fit = design.by_stratum(backend), _Fit([], [], backend.asarray(centred), few, [])
    solver, weights, gaps = map(backend.asarray, (solver.T, weights[None, :], x - centred))
    for column in columns:
        values = about_pivot(column)[0]
        deviations = _centred(values, strata)
        slopes = deviations @ solver
        residuals = _centred((deviations - slopes @ fit.centred) * weights, strata)
        fit.columns.append(as_float(column) + (residuals - deviations - slopes @ gaps))
        fit.slopes.append(slopes)
        fit.noise.append(_noise(residuals, deviations))
    return fit


class Adjusted:
    """The columns of a mean, or of a ratio of means, in every group."""

    def __init__(self, data: CompleteCases, covariates: Sequence[Array], rows: Sequence[Integers]):
        """`rows` are each group's."""
        self._data, backend, design = data, data.backend, data.design
        x = _whitened(covariates, design)
        self._fits, self._rows = [], rows
        for own in rows:
            if len(own) < 2:
                raise DesignError("A group has fewer than two observations.")
            at, alone = backend.asarray(own), replace(design.select(own), sizes=(len(own),))
            columns = [backend.xp.take(column, at, axis=-1) for column in data.arrays]
            self._fits.append(_fit(columns, x[:, own], alone, data))

    def few_events(self, first: int, second: int) -> Array:
        """The features on which shuffled values can't show the events that a group lacks."""
        return self._fits[first].few_events | self._fits[second].few_events

    def pair(self, first: int, second: int, *, relative: bool) -> list[Array]:
        """The two groups' columns, end to end.

        The mean covariates are estimates too, which matters if the groups' slopes differ, or for a
        lift. The first group's values carry that variance. A lift also gets a last column, whose
        statistic in the first group varies as they make the baseline drift.
        """
        a, b, xp = self._fits[first], self._fits[second], self._data.backend.xp

        def linearised(fit: _Fit) -> tuple[Array, Array, Array]:
            """The statistic, its slopes, and its divisor."""
            top, *bottom = map(average, fit.columns)
            if not bottom:
                return top, fit.slopes[0], 1.0
            value = top / bottom[0]
            return value, (fit.slopes[0] - value * fit.slopes[1]) / bottom[0], bottom[0]

        (value, slopes, divisor), (base, base_slopes, _) = linearised(a), linearised(b)
        gap = (slopes - (value / base if relative else 1.0) * base_slopes) * divisor
        share = (a.centred.shape[1] / self._data.design.n) ** 0.5

        def carried(slopes: Array) -> Array:
            return xp.where(xp.isfinite(slopes), slopes * share, 0.0) @ a.centred

        top = a.columns[0] + carried(gap)
        columns = [
            self._without_noise(
                xp.concat([x, widened(y, x.shape[0])], axis=-1), noise, first, second
            )
            for x, y, noise in zip([top, *a.columns[1:]], b.columns, a.noise, strict=True)
        ]
        if not relative:
            return columns
        drift = carried(base_slopes * divisor)
        rest = xp.zeros_like(widened(b.columns[0], drift.shape[0]))
        return [*columns, xp.concat([drift, rest], axis=-1)]

    def _without_noise(self, x: Array, noise: Array, *groups: int) -> Array:
        """Where the covariates determine a column in both groups alike, it is constant."""
        backend = self._data.backend
        if not backend.xp.any(noise > 0):
            return x
        rows = np.concatenate([self._rows[at] for at in groups])
        strata = self._data.design.select(rows).by_stratum(backend)
        means = strata.means(x) if strata else average(x)
        return backend.xp.where(largest(abs(x - means)) < noise, means, x)
