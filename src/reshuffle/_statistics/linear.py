"""Freedman and Lane's test: resample the null model's residuals r, then refit.

The refit needs only a = Q·r for the model's basis Q. The sandwich variance is a quadratic in a,
whose coefficients are resampled sums too.
"""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from reshuffle._arrays import Array, as_float, namespace, nonzero_or_one, total
from reshuffle._backends.base import Backend
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._backends.sums import Sums, products_of, sums_of
from reshuffle._statistics.model import Model
from reshuffle._statistics.rounding import (
    EPSILON,
    LEAST_VARIANCE,
    Standardised,
    adding_error,
    capped,
)
from reshuffle._statistics.scorer import Scorer, quotient_range

# "robust" and "classical" divide by a standard error, "correlation" by the residuals' length,
# and "score" by the spread that shuffling gives. "coefficient" is in the data's units.
Flavour: TypeAlias = Literal["robust", "classical", "correlation", "score", "coefficient"]
Covariances: TypeAlias = dict[tuple[int, int], Array]
MOST_SANDWICH_VALUES = 2**27


def _rows(x: Array) -> list[Array]:
    return [x[at : at + 1, :] for at in range(x.shape[0])]


def _wald(
    parts: Sequence[Array], covariances: Covariances, ridge: Array, noise: float
) -> tuple[Array, Array]:
    """a'V⁻¹a by elimination, and its least pivot. An effect with no variance makes it infinite."""
    xp, parts, rest = namespace(parts[0]), list(parts), dict(covariances)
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


class Linear:
    """A test of a model's tested columns. One column gives a signed statistic; more, F or Wald."""

    def __init__(
        self, model: Model, flavour: Flavour, backend: Backend, *, per_column: bool = True
    ) -> None:
        """`per_column` divides Wald's statistic by the number of columns, as F is."""
        self._model, self._flavour, self._xp = model, flavour, backend.xp
        self._backend, self._count = backend, len(model.tested)
        self._peak = float(abs(model.tested).max())
        self._divisor = self._count if per_column and flavour != "score" else 1
        self._nuisance, self._tested = (
            backend.asarray(model.nuisance),
            backend.asarray(model.tested),
        )
        self._to_coefficients = backend.asarray(model.to_coefficients)
        self._clusters = None if model.clusters is None else Segments(backend, model.clusters)
        self._unit_variance = 1 / model.freedom if flavour in ("classical", "score") else 1.0
        self._basis = backend.asarray(
            model.tested if flavour in ("score", "coefficient") else model.basis
        )
        if flavour == "robust":
            sums = len(model.pairs) * len(model.basis)
            if sums > 200 and sums * model.tested.shape[1] > MOST_SANDWICH_VALUES:
                raise ValueError(
                    f"The robust statistic for {self._count} tested columns needs {sums:,} sums "
                    f"over the rows, past the limit of {MOST_SANDWICH_VALUES:,} values. Test "
                    "fewer columns at once, or use the classical statistic."
                )
            self._sandwich, self._pulls = (
                backend.asarray(model.sandwich),
                backend.asarray(model.pulls),
            )
            self._refits = {
                (j, k): backend.asarray(model.pulls[j] @ model.pulls[k].T) for j, k in model.pairs
            }
            self._unit_variance = float(self._xp.max(self._per_unit(self._sandwich**2)))

    def _per_unit(self, x: Array) -> Array:
        return self._clusters.sums(x) if self._clusters else x

    def _sums(self, r: Array, source: Resampler) -> tuple[Sums, Covariances]:
        """The parts along the basis and, if robust, each covariance's linear and constant terms.

        Flips don't change the constant terms, which are then returned beside the sums.
        """
        basis, pairs = _rows(self._basis), self._model.pairs if self._flavour == "robust" else []
        g = _rows(self._sandwich) if pairs else []
        own = [self._per_unit(r * x) for x in g] if self._model.flips else []
        constants = {(j, k): total(own[j] * own[k]) for j, k in pairs if own}
        if self._clusters:
            terms = [self._clusters.sums(r * row) for row in basis]
            for j, k in pairs:
                pulls = zip(_rows(self._pulls[j, ...]), _rows(self._pulls[k, ...]), strict=True)
                terms += [own[j] * of_k + own[k] * of_j for of_j, of_k in pulls]
            sums = sums_of(source, terms)
            return Sums(lambda batch: [x[:, 0, :] for x in sums.read(batch)], sums.cost), constants
        moving = basis + [2 * g[j] * g[k] * row for j, k in pairs for row in basis]
        squared = [] if constants else [g[j] * g[k] for j, k in pairs]
        fixed = [r] * len(moving) + ([r * r] * len(squared) if squared else [])
        return products_of(source, fixed, moving + squared), constants

    def _covariances(self, sums: Sequence[Array], constants: Covariances) -> Covariances:
        xp, size, pairs = self._xp, self._basis.shape[0], self._model.pairs
        if self._flavour != "robust":
            # What the refit leaves of the residuals' length: all of it, the nuisance, or nothing.
            fitted = {"classical": size, "correlation": size - self._count}.get(self._flavour, 0)
            left = xp.full_like(sums[0], 1.0)
            for part in sums[:fitted]:
                left -= part * part
            left *= self._unit_variance
            return {(j, k): left if j == k else 0 * left for j, k in pairs}
        parts, covariances = xp.stack(list(sums[:size])), {}
        for at, pair in enumerate(pairs):
            slopes = xp.reshape(
                self._refits[pair] @ as_float(xp.reshape(parts, (size, -1))), parts.shape
            )
            for row, linear in enumerate(sums[(at + 1) * size : (at + 2) * size]):
                slopes[row, ...] -= linear
            slopes *= parts
            constant = constants[pair] if constants else sums[at - len(pairs)]
            covariances[pair] = constant + xp.sum(slopes, axis=0)
        return covariances

    def _observed(self, r: Array) -> tuple[list[Array], Covariances]:
        """As a resample's, but from the residuals themselves, so that nothing cancels."""
        parts, pairs = r @ self._tested.T, self._model.pairs
        residuals = r - parts @ self._tested
        if self._flavour == "robust":
            own = [self._per_unit(residuals * g) for g in _rows(self._sandwich)]
            covariances = {(j, k): total(own[j] * own[k]) for j, k in pairs}
        else:
            left = (
                total(residuals * residuals) if self._flavour == "classical" else 1 + 0 * r[:, :1]
            )
            covariances = {
                (j, k): left * (self._unit_variance if j == k else 0.0) for j, k in pairs
            }
        return [parts[:, at : at + 1] for at in range(self._count)], covariances

    def _statistic(self, parts: Sequence[Array], covariances: Covariances, noise: float) -> Array:
        xp = self._xp
        if self._count > 1:
            return _wald(parts, covariances, 0.0, noise)[0] / self._divisor
        variance = covariances[0, 0]
        t = parts[0] / xp.sqrt(variance)
        # A CPU can look before it does the rare work; a GPU would have to stop for that.
        if self._backend.threaded and not xp.any(variance <= noise):
            return t
        flat = xp.where(parts[0] * parts[0] > noise, parts[0] * xp.inf, 0.0)
        return xp.where(variance > noise, t, flat)

    def _ties(
        self,
        parts: Sequence[Array],
        covariances: Covariances,
        part_error: Array,
        slack: Array,
        noise: float,
    ) -> list[Array]:
        """The range of the statistic, given the errors in the parts and in a standard error."""
        xp, variance = self._xp, covariances[0, 0]
        if self._count == 1:
            error = xp.sqrt(variance)
            low, high = quotient_range(
                parts[0], part_error, error, slack + xp.sqrt(variance + 2 * noise) - error
            )
            # With no variance, a part that is only noise counts as 0.
            none = (variance <= noise) & (parts[0] * parts[0] <= noise)
            return [xp.where(none, -1e-6, low), xp.where(none, 1e-6, high)]
        ridge = 2 * noise + 2 * slack * xp.sqrt(sum(covariances[j, j] for j in range(self._count)))
        (least, pivot), (most, _) = (_wald(parts, covariances, x, noise) for x in (ridge, -ridge))
        blur = part_error * self._count / xp.sqrt(pivot)
        low = xp.sqrt(least) - blur
        return [low * xp.abs(low) / self._divisor, (xp.sqrt(most) + blur) ** 2 / self._divisor]

    def __call__(self, data: Standardised, source: Resampler) -> Scorer:
        """`data` is centred as the model's intercepts require."""
        xp, r, n = self._xp, data.z, data.z.shape[-1]
        for _ in range(2 if self._nuisance.shape[0] else 0):  # Once more, for what rounding left.
            r = r - (r @ self._nuisance.T) @ self._nuisance
        left = xp.sqrt(total(r * r))
        varies = left > 2 * data.error + 1e-12
        r = r * xp.where(varies, 1 / left, 0.0)
        length = xp.where(varies, left * data.length, 0.0)
        sums, constants = self._sums(r, source)
        parts, covariances = self._observed(r)
        epsilon, size = source.epsilon(r), self._basis.shape[0]
        noise = 8 * adding_error(n, epsilon) * math.sqrt(size) * self._unit_variance
        error = capped((data.error + 8 * EPSILON) / nonzero_or_one(left)) + self._model.error
        # As both factors have length 1, the sizes of a part's products add up to at most 1.
        part_error = 4 * error * min(1.0, 4 * self._peak) + 4 * adding_error(n, epsilon)
        coefficients = (xp.concat(parts, axis=-1) @ self._to_coefficients.T) * length
        scale = length * self._to_coefficients[0, 0] if self._flavour == "coefficient" else None
        if scale is not None:
            statistic = coefficients
            low, high = statistic - part_error * scale, statistic + part_error * scale
        else:
            statistic = self._statistic(parts, covariances, LEAST_VARIANCE * self._unit_variance)
            slack = 2 * error * math.sqrt(self._unit_variance)
            low, high = self._ties(parts, covariances, part_error, slack, noise)

        def score(batch: Batch) -> Array:
            each = sums.read(batch)
            if scale is not None:
                return each[0] * scale
            return self._statistic(
                each[size - self._count : size], self._covariances(each, constants), noise
            )

        return Scorer(
            score=score,
            cost=sums.cost,
            low=low,
            high=high,
            statistic=statistic,
            estimate=coefficients,
            varies=varies,
        )
