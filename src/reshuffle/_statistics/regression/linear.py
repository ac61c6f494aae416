"""Freedman and Lane's test: resample the null model's residuals r, then refit.

The refit needs only a = Q·r for the model's basis Q, and for a robust statistic, `refits.py`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from reshuffle._arrays import Array, fused, namespace, nonzero_or_one, total
from reshuffle._backends import Cost
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler, Sums
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.regression.bases import Bases, rows_of
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.regression.refits import Fit, by_rows, robust_covariances, sandwich_refit
from reshuffle._statistics.regression.rough import rough_t
from reshuffle._statistics.regression.wald import Covariances, by_pair, tie_range, wald
from reshuffle._statistics.rounding import (
    EPSILON,
    LEAST_VARIANCE,
    Standardised,
    adding_error,
    capped,
)
from reshuffle._statistics.ties import ties


class Scaling(Enum):
    """What a tested coefficient is divided by."""

    ROBUST = "the HC2 standard error (MacKinnon and White 1985), or with clusters CR2"
    JACKKNIFE = "with clusters, the CR3 standard error (MacKinnon, Nielsen and Webb 2023)"
    CLASSICAL = "the standard error under one variance for all rows"
    CORRELATION = "the length of the null model's residuals"
    SCORE = "the spread that shuffling gives it"
    COEFFICIENT = "nothing, so it is in the data's units"

    @property
    def with_clusters(self) -> "Scaling":
        """A cluster's rows are not independent, so no standard error may count them as such."""
        return Scaling.ROBUST if self in (Scaling.CLASSICAL, Scaling.SCORE) else self

    def clustered_name(self, kind: str, *, shuffled: bool = False) -> str:
        prefix = "cluster-jackknife" if self is Scaling.JACKKNIFE else "cluster-robust"
        return f"{prefix} {kind}" + " of shuffled rows" * shuffled


class Residuals(NamedTuple):
    """The null model's, scaled to length 1."""

    values: Array
    varies: Array
    # The rounding errors of the values, of a part, and of a resample's variance.
    error: Array
    part_error: Array
    noise: float


@fused
def unit_residuals(
    r: Array, length: Array, error: Array, model_error: float, peak: float, epsilon: float
) -> tuple[Array, ...]:
    """Residuals scaled to length 1, their length in the data's units, and whether they are real.

    Then their relative error, and that of their product with a tested direction.
    """
    xp = namespace(r)
    left = xp.sqrt(total(r * r))
    varies = left > 2 * error + 1e-12
    error = capped((error + 8 * EPSILON) / nonzero_or_one(left)) + model_error
    # As both factors have length 1, the sizes of a part's products add up to at most 1.
    part_error = 4 * error * min(1.0, 4 * peak) + 4 * adding_error(r.shape[-1], epsilon)
    unit = r * xp.where(varies, 1 / left, 0.0)
    return unit, xp.where(varies, left * length, 0.0), varies, error, part_error


class Linear:
    """A test of a model's tested columns. One column gives a signed statistic; more, F or Wald."""

    def __init__(
        self, model: Model, scaling: Scaling, resampler: Resampler, *, per_column: bool = True
    ) -> None:
        """`per_column` divides Wald's statistic by the number of columns, as F is."""
        if scaling is Scaling.JACKKNIFE:
            model, scaling = replace(model, jackknifed=True), Scaling.ROBUST
        self._resampler, backend = resampler, resampler.backend
        self._model, self._scaling, self._xp = model, scaling, backend.xp
        self._backend, self._count, self.bases = backend, len(model.tested), Bases(model, backend)
        self._peak = float(abs(model.tested).max())
        self._divisor = self._count if per_column and scaling is not Scaling.SCORE else 1
        self._to_coefficients = backend.asarray(model.to_coefficients)
        self._unit_variance = 1 / model.freedom if scaling is Scaling.CLASSICAL else 1.0
        only_tested = scaling in (Scaling.SCORE, Scaling.COEFFICIENT)
        self._basis = self.bases.tested if only_tested else self.bases.basis
        if scaling is Scaling.SCORE:
            self._shuffling = rows_of(backend.asarray(model.shuffling_weights))
            self._unit_variance = float(model.shuffling_weights.max())
        if scaling is Scaling.ROBUST:
            self._unit_variance = float(self._xp.max(self.bases.per_unit(self.bases.sandwich**2)))

    def _parts(self, r: Array) -> Sums:
        """The parts a along the basis."""
        if not self.bases.clusters:
            return self._resampler.products([(r, rows_of(self._basis))])
        parts = self.bases.unit_sums(r, self._basis)
        return self._resampler.stacked_sums([parts[:, at, :] for at in range(parts.shape[1])])

    def _over_variance(self, parts: Sequence[Array], variance: Array, noise: float) -> Array:
        """The statistic, if the parts are uncorrelated and share this variance."""
        if self._count == 1:
            return self._backend.over_root(parts[0], variance, noise)
        length = self._xp.sqrt(self._xp.sum(self._xp.stack(list(parts)) ** 2, axis=0))
        return self._backend.over_root(length, variance, noise) ** 2 / self._divisor

    def _scorer(
        self, r: Array, noise: float, rest: Array = 0.0
    ) -> tuple[Callable[[Batch], Array], Cost]:
        """`rest` is a sum of squares that no refit changes. With r's, it makes 1."""
        size, unit = self._basis.shape[0], self._unit_variance
        if self._scaling is Scaling.ROBUST:
            refit = sandwich_refit(self.bases, self._resampler, r)
            return lambda batch: self._statistic(*refit.read(batch), noise), refit.cost
        if self._model.refits_effects:
            refit = by_rows(self.bases, self._resampler, r, robust=False)

            def classical(batch: Batch) -> Array:
                parts, (left,) = refit.read(batch)
                return self._over_variance(parts, (left + rest) * unit, noise)

            return classical, refit.cost
        sums = self._parts(r)
        fixed = self.fit(r).covariances if self._scaling is Scaling.SCORE else []
        # The variance is what the refit leaves: after all of it, or after the nuisance.
        fitted = size if self._scaling is Scaling.CLASSICAL else size - self._count

        def score(batch: Batch) -> Array:
            parts = sums.read(batch)[0]
            if self._count == 1 and not fixed:
                return self._backend.over_remainder(parts, fitted, unit, noise)
            tested = [parts[:, at, :] for at in range(size - self._count, size)]
            if fixed:
                return self._statistic(tested, [x + 0 * tested[0] for x in fixed], noise)
            left = 1 - self._xp.sum(parts[:, :fitted, :] ** 2, axis=1)
            return self._over_variance(tested, left * unit, noise)

        return score, sums.cost

    def fit(self, r: Array) -> Fit:
        """As a resample's, but from the residuals themselves, so that nothing cancels."""
        parts, pairs = r @ self.bases.tested.T, self._model.pairs
        residuals = r - parts @ self.bases.tested
        if self._scaling is Scaling.ROBUST:
            covariances = [x[:, None] for x in robust_covariances(self.bases, residuals)]
        elif self._scaling is Scaling.SCORE:
            covariances = [total(r * r * weights) for weights in self._shuffling]
        else:
            classical = self._scaling is Scaling.CLASSICAL
            left = total(residuals * residuals) if classical else 1 + 0 * r[:, :1]
            variance, zero = left * self._unit_variance, 0 * left
            covariances = [variance if j == k else zero for j, k in pairs]
        return Fit([parts[:, at : at + 1] for at in range(self._count)], covariances)

    def _statistic(self, parts: Sequence[Array], covariances: Covariances, noise: float) -> Array:
        if self._count > 1:
            return wald(parts, covariances, 0.0, noise)[0] / self._divisor
        return self._backend.over_root(parts[0], covariances[0], noise)

    def with_ties(self, given: Residuals, fit: Fit, estimate: Array) -> Observed:
        _, varies, error, part_error, noise = given
        statistic = self._statistic(*fit, LEAST_VARIANCE * self._unit_variance)
        low, high = tie_range(*fit, part_error, error, self._unit_variance, noise, self._divisor)
        return Observed(statistic, estimate, low, high, varies)

    def _test(self, given: Residuals, fit: Fit, estimate: Array) -> BoundTest:
        observed = self.with_ties(given, fit, estimate)
        r, resampler = given.values, self._resampler
        bound = BoundTest(*self._scorer(r, given.noise), observed)
        is_t = self._scaling is Scaling.CLASSICAL and self._count == 1
        plain = not (
            self.bases.clusters or self._model.refits_effects or resampler.plan.group_sizes
        )
        if is_t and plain and resampler.multiplies(r) and resampler.dtype == "float64":
            unit = self._unit_variance
            bound.rough = rough_t(resampler, r, self._basis, unit, given.noise, bound.values)
        return bound

    def _standard_errors(self, covariances: Covariances) -> Array:
        """Of the coefficients, for residuals of length 1."""
        xp, count, to = self._xp, self._count, self._to_coefficients
        if count == 1:
            return xp.sqrt(covariances[0]) * to
        matrix, scales = by_pair(covariances, count), xp.max(abs(to), axis=1)
        flat = xp.concat([matrix[j, k] for j in range(count) for k in range(count)], axis=1)
        to = to / scales[:, None]  # So that its squares stay in range.
        return xp.sqrt(abs(xp.sum(to @ xp.reshape(flat, (-1, count, count)) * to, axis=2))) * scales

    def residuals(self, data: Standardised) -> tuple[Residuals, Array]:
        """With their length in the data's units."""
        r, n = self.bases.null_residuals(data.z), data.z.shape[-1]
        epsilon, size = self._resampler.epsilon(r), self._basis.shape[0]
        if not self._model.flips and (self.bases.clusters or self._model.refits_effects):
            epsilon = EPSILON  # These refit the rows, in float64 whatever the `dtype`.
        r, length, varies, error, part_error = unit_residuals(
            r, data.length, data.error, self._model.error, self._peak, epsilon
        )
        noise = 8 * adding_error(n, epsilon) * math.sqrt(size) * self._unit_variance
        return Residuals(r, varies, error, part_error, noise), length

    def __call__(self, data: Standardised, *, standard_errors: bool = False) -> BoundTest:
        """`data` is centred as the model's intercepts require."""
        given, length = self.residuals(data)
        r, varies, _, part_error, _ = given
        estimate = (r @ self.bases.tested.T @ self._to_coefficients.T) * length
        if self._scaling is Scaling.COEFFICIENT:
            sums, scale = self._parts(r), length * self._to_coefficients[0, 0]
            observed = Observed(estimate, estimate, *ties(estimate, part_error * scale), varies)
            return BoundTest(lambda x: sums.read(x)[0][:, 0, :] * scale, sums.cost, observed)
        fit = self.fit(r)
        bound = self._test(given, fit, estimate)
        if standard_errors:
            bound.standard_error = self._standard_errors(fit.covariances) * length
        return bound
