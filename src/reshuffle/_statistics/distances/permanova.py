"""PERMANOVA: a linear model of the rows, seen through Gower's matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from reshuffle._arrays import Array, as_float, fused, namespace, total
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._statistics.distances import dispersion
from reshuffle._statistics.distances.forms import (
    forms_cost,
    group_forms,
    rearranging,
    weighted_forms,
)
from reshuffle._statistics.distances.layout import Layout
from reshuffle._statistics.distances.pairs import Gram, Pairs, form_error
from reshuffle._statistics.protocol import BoundTest, Null, Observed, TestStatistic
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.ties import quotient_range, ratio

WITH_F2 = ", with p from F2 for unequal dispersions"
# The data's sums, a batch's, and their cost. The first two are the tested and residual squares.
Reader: TypeAlias = tuple[Any, Callable[[Batch], Any], Cost]


def no_evidence(backend: Backend) -> BoundTest:
    """For rows that don't differ, where every arrangement ties."""
    zero = backend.zeros((1, 1), backend.xp.float64)
    return BoundTest(
        lambda batch: backend.zeros((1, batch.rows), backend.xp.float64),
        Cost(8, 1, 2**16),
        Observed(zero, zero, zero, zero, zero > 0),
    )


@fused
def _pseudo_f(squares: tuple[Array, Array], noise: float, scale: float) -> Array:
    tested, residual = squares
    return scale * ratio(tested, namespace(tested).where(residual > noise, residual, 0.0))


@dataclass(frozen=True, kw_only=True)
class Permanova(TestStatistic):
    """Freedman and Lane's test: the null model's residuals meet the design in a new order."""

    upper_tail: bool = True
    layout: Layout
    gram: Gram
    # Whether the p-value comes from `dispersion.score`, and not the pseudo-F.
    robust: bool

    @staticmethod
    def of(squares: Pairs, layout: Layout, *, robust: bool) -> "Permanova":
        """From squared distances, which it overwrites."""
        backend, clusters = squares.backend, layout.rows.clusters
        if clusters is not None:
            squares = Pairs.of(backend, squares.means(Segments(backend, clusters)), squares.error)
        with Engine(backend).preparing(uses_blas=True):
            gram = Gram.of(squares, layout.units.by_stratum(backend), layout.nuisance(backend))
        label = "pseudo-F" + " of clusters' centroids" * (clusters is not None)
        label += " within strata" * (layout.rows.strata is not None)
        return Permanova(
            label=label + WITH_F2 * robust, estimate_label="partial " * layout.is_partial + "R²",
            layout=layout, gram=gram, robust=robust,
        )  # fmt: skip

    def units(self, null: Null, design: Design, backend: Backend) -> Units:
        own = self.layout.units
        return own.relabelling(backend) if len(own.sizes) > 1 else own.shuffles(backend)

    def _noise(self, value: float) -> float:
        gram, model, units = self.gram, self.layout.model, self.layout.units
        error = gram.error + (model.error * gram.size if model else 0)
        columns = len(model.basis) if model else len(units.sizes)
        return form_error(value, gram.size, error, units.n, columns)

    def _by_groups(self, resampler: Resampler, trace: float) -> Reader:
        backend = resampler.backend
        sizes = as_float(backend.asarray([self.layout.units.sizes]))
        forms, cost = group_forms(self.gram.pairs(backend), resampler, squares=self.robust)
        moments = dispersion.of_groups(self.gram, sizes, self._noise(0))

        def read(indices: Array) -> Any:
            if self.robust:
                return moments(forms(indices))
            return (tested := total(forms(indices).entries / sizes)), trace - tested

        observed = backend.as_indices(resampler.plan.observed[None, :])
        return read(observed), lambda batch: read(resampler.indices(batch)), cost

    def _by_model(self, resampler: Resampler, trace: float, model: Model) -> Reader:
        backend, pairs = resampler.backend, self.gram.pairs(resampler.backend)

        def read(moved: Array) -> Any:
            parts = weighted_forms(pairs, moved)[..., 0].T
            return total(parts[:, len(model.nuisance) :]), trace - total(parts)

        columns, width = backend.asarray(model.basis), len(model.basis)
        moved, cost = rearranging(resampler, columns), forms_cost(pairs, width, 20 + 16 * width)
        return read(columns[:, None, :]), lambda batch: read(moved(batch)), cost

    def _by_rows(self, resampler: Resampler, model: Model) -> Reader:
        """A CPU may score in float32, and again in float64 near the data's score."""
        backend, gram, width = resampler.backend, self.gram, len(model.basis)
        columns, exact, rough = dispersion.of_model(gram, model, self._noise(0), backend)
        observed, moved = exact(columns[:, None, :]), rearranging(resampler, columns)
        cost = forms_cost(gram.pairs(backend), 2 * width + 1, 100 + 32 * width)
        if rough is None:
            return observed, lambda batch: exact(moved(batch)), cost
        singles = rearranging(resampler, columns.astype(np.float32))
        with np.errstate(all="ignore"):
            low, high = self._score_range(observed)

        def read(batch: Batch) -> dispersion.Moments:
            moments = rough(singles(batch))
            least, most = dispersion.rough_range(moments, gram)
            if (close := ~((most < low) | (least > high))[:, 0]).any():
                for own, again in zip(moments, exact(moved(batch)[:, close]), strict=True):
                    own[close] = again
            return moments

        return observed, read, cost

    def _score_range(self, moments: dispersion.Moments) -> tuple[Array, Array]:
        noise = self._noise(float(moments.tested[0, 0]))
        return dispersion.score_range(moments, noise, self.layout.units.n)

    def sums(self, resampler: Resampler) -> Reader:
        trace, model = self.gram.trace, self.layout.model
        with resampler.engine.preparing(uses_blas=model is not None):
            if model and self.robust:
                return self._by_rows(resampler, model)
            if model:
                return self._by_model(resampler, trace, model)
            return self._by_groups(resampler, trace)

    def scored(self, reader: Reader, statistic: Array, estimate: Array, scale: Array) -> BoundTest:
        """By `dispersion.score`, for a statistic that is `scale` times the tested squares."""
        moments, read, cost = reader
        low, high = self._score_range(moments)
        observed = Observed(statistic, estimate, low, high, low <= high)
        link = partial(dispersion.equivalent, moments, scale)
        return BoundTest(lambda batch: dispersion.score(read(batch)).T, cost, observed, link)

    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        if not self.gram.squares:
            return no_evidence(resampler.backend)
        (tested, residual, *_), read, cost = reader = self.sums(resampler)
        trace, floor, freedom = self.gram.trace, self._noise(0), self.layout.freedom
        scale = freedom[1] / freedom[0]
        if trace <= 0 or residual[0, 0] < -self._noise(trace):
            raise ValueError(
                "The residual sum of squares is negative: these distances are too far from "
                "Euclidean for this model. Their square roots are often close enough."
            )
        with np.errstate(all="ignore"):
            f, share = _pseudo_f((tested, residual), floor, scale), tested / trace
            if self.robust:
                per_square = _pseudo_f((resampler.backend.xp.ones_like(f), residual), floor, scale)
                return self.scored(reader, f, share, per_square)
            noise = self._noise(float(tested[0, 0]))
            low, high = quotient_range(tested * scale, noise * scale, residual, 2 * noise)
        observed = Observed(f, share, low, high, low <= high)

        def scores(batch: Batch) -> Array:
            return _pseudo_f(read(batch), floor, scale).T

        return BoundTest(scores, cost, observed)
