"""Freedman and Lane's test: resample the null model's residuals r, then refit.

The refit needs only a = Q·r for the model's basis Q. The sandwich variance is a quadratic in a,
whose coefficients are resampled sums too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeAlias

from reshuffle._arrays import Array, dot, fused, namespace, nonzero_or_one, row_major, total
from reshuffle._backends import Cost, Segments
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler, Sums
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.rounding import (
    EPSILON,
    LEAST_VARIANCE,
    Standardised,
    adding_error,
    capped,
)
from reshuffle._statistics.ties import quotient_range, ties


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


# The upper triangle of a covariance matrix, in the order of `Model.pairs`.
Covariances: TypeAlias = Sequence[Array]
MOST_SANDWICH_VALUES = 2**27


class Residuals(NamedTuple):
    """The null model's, scaled to length 1."""

    values: Array
    varies: Array
    # The rounding errors of the values, of a part, and of a resample's variance.
    error: Array
    part_error: Array
    noise: float


def _rows(x: Array) -> list[Array]:
    return [x[at : at + 1, :] for at in range(x.shape[0])]


def _by_pair(covariances: Covariances, count: int) -> dict[tuple[int, int], Array]:
    return dict(zip(combinations_with_replacement(range(count), 2), covariances, strict=True))


@fused
def _wald(
    parts: Sequence[Array], covariances: Covariances, ridge: Array, noise: float
) -> tuple[Array, Array]:
    """a'V⁻¹a by elimination, and its least pivot. An effect with no variance makes it infinite."""
    xp, parts, rest = namespace(parts[0]), list(parts), _by_pair(covariances, len(parts))
    value, least = 0.0, None
    for j, part in enumerate(parts):
        pivot = rest[j, j] + ridge
        sound = pivot > noise
        flat = xp.where(part * part > noise, xp.inf, xp.zeros_like(pivot))
        value = value + xp.where(sound, part * part / pivot, flat)
        least = pivot if least is None else xp.minimum(least, pivot)
        for k in range(j + 1, len(parts)):
            factor = xp.where(sound, rest[j, k] / pivot, 0.0)
            parts[k] = parts[k] - factor * part
            for m in range(k, len(parts)):
                rest[k, m] = rest[k, m] - factor * rest[j, m]
    return value, least


@fused
def _ties(
    parts: Sequence[Array], covariances: Covariances, part_error: Array, error: Array,
    unit_variance: float, noise: float, divisor: int,
) -> Sequence[Array]:  # fmt: skip
    """The range of the statistic, given the errors in the parts and in the residuals."""
    xp, variance, count = namespace(error), covariances[0], len(parts)
    slack = 2 * error * math.sqrt(unit_variance)
    if count == 1:
        spread = xp.sqrt(variance)
        low, high = quotient_range(
            parts[0], part_error, spread, slack + xp.sqrt(variance + 2 * noise) - spread
        )
        # With no variance, a part that is only noise counts as 0.
        none = (variance <= noise) & (parts[0] * parts[0] <= noise)
        return [xp.where(none, -1e-6, low), xp.where(none, 1e-6, high)]
    by_pair = _by_pair(covariances, count)
    ridge = 2 * noise + 2 * slack * xp.sqrt(sum(by_pair[j, j] for j in range(count)))
    (least, pivot), (most, _) = (_wald(parts, covariances, x, noise) for x in (ridge, -ridge))
    blur = part_error * count / xp.sqrt(pivot)
    low = xp.sqrt(least) - blur
    return [low * xp.abs(low) / divisor, (xp.sqrt(most) + blur) ** 2 / divisor]


@fused
def _unit_residuals(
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
        self._backend, self._count = backend, len(model.tested)
        self._peak = float(abs(model.tested).max())
        self._divisor = self._count if per_column and scaling is not Scaling.SCORE else 1
        self._nuisance = backend.asarray(model.nuisance)
        self._tested = backend.asarray(model.tested)
        self._to_coefficients = backend.asarray(model.to_coefficients)
        self._clusters = None if model.clusters is None else Segments(backend, model.clusters)
        self._unit_variance = 1 / model.freedom if scaling is Scaling.CLASSICAL else 1.0
        self._basis = backend.asarray(
            model.tested if scaling in (Scaling.SCORE, Scaling.COEFFICIENT) else model.basis
        )
        if scaling is Scaling.SCORE:
            self._shuffling = _rows(backend.asarray(model.shuffling_weights))
            self._unit_variance = float(model.shuffling_weights.max())
        if scaling is Scaling.ROBUST:
            sums = len(model.pairs) * len(model.basis)
            if sums > 200 and sums * model.tested.shape[1] > MOST_SANDWICH_VALUES:
                raise ValueError(
                    f"The robust statistic for {self._count} tested columns needs {sums:,} sums "
                    f"over the rows, past the limit of {MOST_SANDWICH_VALUES:,} values. Test "
                    "fewer columns at once, or use the classical statistic."
                )
            self._sandwich = backend.asarray(model.sandwich)
            self._loadings = backend.asarray(model.loadings)
            self._refits = {
                (j, k): backend.asarray(model.loadings[j] @ model.loadings[k].T)
                for j, k in model.pairs
            }
            g, basis = self._sandwich, self._basis
            self._squares = [(g[j, :] * g[k, :])[None, :] for j, k in model.pairs]
            self._partners = _rows(basis)
            if model.clusters is None:
                for square, pair in zip(self._squares, model.pairs, strict=True):
                    self._partners += _rows(2 * square * basis - self._refits[pair] @ basis)
            self._unit_variance = float(self._xp.max(self._per_unit(self._sandwich**2)))

    def _per_unit(self, x: Array) -> Array:
        return self._clusters.sums(x) if self._clusters else x

    def _sums(self, r: Array) -> tuple[Sums, Covariances]:
        """The parts a along the basis and, if robust, the b and c of each covariance c − a·b.

        Flips don't change c, which is then returned beside the sums.
        """
        if self._scaling is not Scaling.ROBUST and not self._clusters:
            fixed = self._observed(r)[1] if self._scaling is Scaling.SCORE else []
            return self._resampler.products([(r, _rows(self._basis))]), fixed
        pairs = self._model.pairs if self._scaling is Scaling.ROBUST else []
        flipped = pairs and self._model.flips
        own = [self._per_unit(r * g) for g in _rows(self._sandwich)] if flipped else []
        constants = [total(own[j] * own[k]) for j, k in pairs if own]
        if not self._clusters:
            squares = [] if constants else [(r * r, self._squares)]
            return self._resampler.products([(r, self._partners), *squares]), constants
        xp = self._xp
        parts = xp.stack([self._clusters.sums(r * row) for row in _rows(self._basis)], axis=1)
        terms = [parts] + [
            own[j][:, None, :] * self._loadings[k, ...]
            + own[k][:, None, :] * self._loadings[j, ...]
            - self._refits[j, k] @ parts
            for j, k in pairs
        ]
        each = [x[:, at, :] for x in terms for at in range(x.shape[1])]
        return self._resampler.stacked_sums(each), constants

    def _resampled(self, sums: Sequence[Array], constants: Covariances, noise: float) -> Array:
        xp, size, pairs = self._xp, self._basis.shape[0], self._model.pairs
        parts, covariances = sums[0][:, :size, :], []
        if self._scaling is Scaling.ROBUST:
            for at in range(len(pairs)):
                slopes = sums[0][:, (at + 1) * size : (at + 2) * size, :]
                constant = constants[at] if constants else sums[1][:, at, :]
                covariances.append(constant - self._backend.inner(parts, slopes))
        elif self._scaling is Scaling.SCORE:
            covariances = [x + 0 * parts[:, 0, :] for x in constants]
        else:
            # The variance is what the refit leaves: after all of it, or after the nuisance.
            fitted = size if self._scaling is Scaling.CLASSICAL else size - self._count
            if self._count == 1:
                return self._backend.over_remainder(parts, fitted, self._unit_variance, noise)
            left = (1 - xp.sum(parts[:, :fitted, :] ** 2, axis=1)) * self._unit_variance
            covariances = [left if j == k else 0 * left for j, k in pairs]
        tested = [parts[:, at, :] for at in range(size - self._count, size)]
        return self._statistic(tested, covariances, noise)

    def _observed(self, r: Array) -> tuple[list[Array], Covariances]:
        """As a resample's, but from the residuals themselves, so that nothing cancels."""
        parts, pairs = r @ self._tested.T, self._model.pairs
        residuals = r - parts @ self._tested
        if self._scaling is Scaling.ROBUST:
            own = [self._per_unit(residuals * g) for g in _rows(self._sandwich)]
            covariances = [total(own[j] * own[k]) for j, k in pairs]
        elif self._scaling is Scaling.SCORE:
            covariances = [total(r * r * weights) for weights in self._shuffling]
        else:
            left = (
                total(residuals * residuals)
                if self._scaling is Scaling.CLASSICAL
                else 1 + 0 * r[:, :1]
            )
            covariances = [left * (self._unit_variance if j == k else 0.0) for j, k in pairs]
        return [parts[:, at : at + 1] for at in range(self._count)], covariances

    def _statistic(self, parts: Sequence[Array], covariances: Covariances, noise: float) -> Array:
        if self._count > 1:
            return _wald(parts, covariances, 0.0, noise)[0] / self._divisor
        return self._backend.over_root(parts[0], covariances[0], noise)

    def _shuffled_clusters(self, r: Array, noise: float) -> tuple[Callable[[Batch], Array], Cost]:
        """Shuffled rows change every cluster's sum, so no few sums give the variance."""
        backend, xp, (features, n) = self._backend, self._xp, r.shape
        r, size = row_major(r), self._basis.shape[0]

        def score(batch: Batch) -> Array:
            moved = xp.reshape(backend.take(r, self._resampler.indices(batch)), (-1, n))
            parts = moved @ self._basis.T
            own = [
                self._per_unit(moved * g) - parts @ self._loadings[j, ...]
                for j, g in enumerate(_rows(self._sandwich))
            ]
            tested = [parts[:, at : at + 1] for at in range(size - self._count, size)]
            value = self._statistic(
                tested, [dot(own[j], own[k]) for j, k in self._model.pairs], noise
            )
            return xp.reshape(value, (features, -1))

        work = features * n * (2 + 2 * self._count + 0.1 * size)
        return score, Cost((16.0 + 8 * self._count) * features * n + 4 * n, work, uses_blas=True)

    def _test(self, given: Residuals, estimate: Array) -> BoundTest:
        r, varies, error, part_error, noise = given
        if self._clusters and not self._model.flips:
            score, cost = self._shuffled_clusters(r, noise)
        else:
            sums, constants = self._sums(r)
            score, cost = lambda x: self._resampled(sums.read(x), constants, noise), sums.cost
        parts, covariances = self._observed(r)
        statistic = self._statistic(parts, covariances, LEAST_VARIANCE * self._unit_variance)
        low, high = _ties(
            parts, covariances, part_error, error, self._unit_variance, noise, self._divisor
        )
        return BoundTest(score, cost, Observed(statistic, estimate, low, high, varies))

    def __call__(self, data: Standardised) -> BoundTest:
        """`data` is centred as the model's intercepts require."""
        r, n = data.z, data.z.shape[-1]
        for _ in range(2 if self._nuisance.shape[0] else 0):  # Once more, for what rounding left.
            r = r - (r @ self._nuisance.T) @ self._nuisance
        epsilon, size = self._resampler.epsilon(r), self._basis.shape[0]
        r, length, varies, error, part_error = _unit_residuals(
            r, data.length, data.error, self._model.error, self._peak, epsilon
        )
        estimate = (r @ self._tested.T @ self._to_coefficients.T) * length
        if self._scaling is Scaling.COEFFICIENT:
            sums, scale = self._sums(r)[0], length * self._to_coefficients[0, 0]
            observed = Observed(estimate, estimate, *ties(estimate, part_error * scale), varies)
            return BoundTest(lambda x: sums.read(x)[0][:, 0, :] * scale, sums.cost, observed)
        noise = 8 * adding_error(n, epsilon) * math.sqrt(size) * self._unit_variance
        return self._test(Residuals(r, varies, error, part_error, noise), estimate)
