"""A linear model's design, reduced once, on the host, to what its resampled sums need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from reshuffle._arrays import Array, Integers, as_float, cut, nonzero_or_one, norm
from reshuffle._backends import CPU, Segments
from reshuffle._design.codes import per_unit
from reshuffle._errors import DesignError
from reshuffle._statistics.regression.effects import Effects
from reshuffle._statistics.regression.sandwich import (
    ONE_CLUSTER_DECIDES,
    adjusted,
    cluster_blocks,
    inverse_root,
    unbiased_in_strata,
)
from reshuffle._statistics.regression.tall import orthonormal, triangle_of
from reshuffle._statistics.rounding import EPSILON, Standardised, differences, standardise

__all__ = ["ONE_CLUSTER_DECIDES", "Model", "linear_model", "mean_model", "uncentred"]

# Flipping signs needs a dense column for each stratum.
MOST_DUMMY_VALUES = 2**24


@dataclass(frozen=True)
class Model:
    """Bases are orthonormal rows. The tested columns are made orthogonal to everything else."""

    # (covariates, n), without the intercepts.
    nuisance: Array
    # (tested columns, n)
    tested: Array
    # From a response's products with `tested` to its coefficients.
    to_coefficients: Array
    # The length of the rounding errors in `tested`.
    error: float
    # Each row's stratum, which has its own intercept. None if there is no intercept.
    strata: Integers | None
    clusters: Integers | None
    flips: bool
    # Whether the sandwich is CR3, the jackknife of clusters, and not CR2.
    jackknifed: bool = False
    # Whether the sandwich of rows allows for small strata, and is not plain HC2.
    unbiased: bool = False
    # Fixed effects, to which the bases are orthogonal. They take the place of `strata`.
    effects: Effects | None = None

    def only(self, columns: Array) -> "Model":
        """Of separate models for each tested column: one of them, or with none, the null model."""
        own = self.to_coefficients[columns]
        return replace(self, tested=self.tested[columns], to_coefficients=own)

    @cached_property
    def _stratum_sizes(self) -> Array:
        return np.zeros(0) if self.strata is None else np.bincount(self.strata)

    @cached_property
    def basis(self) -> Array:
        """Every direction that a resample can have a part in, with the tested ones last.

        Shuffling within strata leaves the intercepts alone. Flipping signs does not.
        """
        if not self.flips or self.strata is None:
            return np.vstack([self.nuisance, self.tested])
        # A stratum of one cluster flips as a whole, so its residuals still add up to 0.
        of_units = self.strata if self.clusters is None else per_unit(self.strata, self.clusters)
        moving = np.flatnonzero(np.bincount(of_units) > 1)[:, None]
        if len(moving) * len(self.strata) > MOST_DUMMY_VALUES:
            raise ValueError(
                f"Flipping signs takes a column for each of the {len(moving):,} strata; strata × "
                f"rows is past the limit of {MOST_DUMMY_VALUES:,}. Merge some strata, or pass "
                "them as `absorb`."
            )
        intercepts = (moving == self.strata) / np.sqrt(self._stratum_sizes[moving])
        return np.vstack([intercepts, self.nuisance, self.tested])

    @property
    def freedom(self) -> int:
        columns = len(self._stratum_sizes) + len(self.nuisance) + len(self.tested)
        return int(self.tested.shape[1] - columns - (self.effects.rank if self.effects else 0))

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.tested)), 2))

    @property
    def refits_effects(self) -> bool:
        """Whether a resample has parts in fixed effects that `basis` leaves out."""
        return self.effects is not None and self.effects.refitted

    @property
    def centring(self) -> Integers | None:
        """The labels within which a response is first centred."""
        return self.effects.first if self.effects else self.strata

    def _columns(self) -> Array:
        # A row, or a cluster, meets only its own stratum's intercept: one row stands for them all.
        intercept = [] if self.strata is None else [self._stratum_sizes[self.strata] ** -0.5]
        return np.vstack([*intercept, self.nuisance, self.tested])

    def leverages(self) -> Array:
        return (self._columns() ** 2).sum(axis=0) + (
            self.effects.leverages() if self.effects else 0
        )

    @cached_property
    def sandwich(self) -> Array:
        """(tested, n) weights g: HC2's and CR2's variances are sums of squared Σ g·residual."""
        if self.clusters is None:
            hc2 = self.tested * inverse_root(1 - self.leverages())
            return unbiased_in_strata(hc2, self.centring) if self.unbiased else hc2
        weights, power = np.empty(self.tested.shape), 1 + self.jackknifed
        for rows, blocks in cluster_blocks(self._columns(), self.clusters, self.effects):
            weights[:, rows] = adjusted(blocks, len(self.tested), power).transpose(2, 0, 1)
        return weights

    @cached_property
    def shuffling_weights(self) -> Array:
        """(pairs, n) weights w: shuffles give the tested parts of r the covariances Σ w·r²."""
        assert self.strata is not None
        strata = Segments(CPU, self.strata)
        products = np.stack([self.tested[j] * self.tested[k] for j, k in self.pairs])
        return strata.spread(strata.sums(products) / np.maximum(strata.sizes - 1, 1))

    @cached_property
    def loadings(self) -> Array:
        """(tested, basis, units): how much refitting each direction takes from each unit's sum."""
        if self.clusters is None:
            return self.sandwich[:, None, :] * self.basis
        return Segments(CPU, self.clusters).products(self.sandwich, self.basis)


def _storage_errors(x: Array) -> Array:
    """Their lengths. Whole numbers, such as dates, are taken as stored, in any dtype."""
    if x.dtype.kind != "f":
        return 0.0
    lengths = float(np.finfo(x.dtype).eps) / 2 * norm(as_float(x))[:, 0]
    return lengths if (x[:, 0] % 1).all() else lengths * (x != x.round()).any(axis=1)


def uncentred(x: Array) -> Standardised:
    """Scaled to length 1, for a model with no intercept but a tested one."""
    values, length, error = differences(x).measured()
    return Standardised(values / nonzero_or_one(length), length, error, values)


def _independent(triangle: Array, errors: Array, order: Integers) -> tuple[list[int], Array]:
    """The columns that add more than rounding to those kept before them, in this order.

    Then the relative error of what each adds. It is its own, and that of the columns that it
    leans on, so a coarse column can't decide another's rank.
    """
    kept, blur, alone = list[int](), np.zeros(len(order)), np.eye(len(order))
    directions, to_weights = np.zeros(triangle.T.shape), np.zeros(alone.shape)
    for at in order.tolist():
        rest, weights, so_far = triangle[:, at], alone[at], slice(len(kept))
        for _ in range(2):  # Once more, to remove what rounding left.
            parts = directions[so_far] @ rest
            rest, weights = rest - parts @ directions[so_far], weights - parts @ to_weights[so_far]
        size, noise = math.sqrt(rest @ rest), math.sqrt(weights**2 @ errors**2)
        if size > max(2 * noise, 1e-11):
            directions[len(kept)], to_weights[len(kept)] = rest / size, weights / size
            kept.append(at)
            blur[at] = noise / size
    return kept, blur


def mean_model(n: int, clusters: Integers) -> Model:
    """The intercept alone, and tested."""
    root = n**-0.5
    return Model(
        np.zeros((0, n)), np.full((1, n), root), np.array([[root]]), 0.0, None, clusters, True
    )


def _reduced(
    columns: list[Array], centring: Integers | None, effects: Effects | None
) -> tuple[Array, Array, Array, Array]:
    """Columns that had length 1 or 0 before the `effects` went, their lengths, and their errors.

    The first errors decide the rank. The second decide ties, which need a coarser grid to lie on.
    """
    segments = Segments(CPU, centring) if centring is not None and centring.any() else None
    z = np.empty((len(columns), len(columns[0])))
    lengths, stored, gridded = np.empty((3, len(columns)))
    for dtype in {x.dtype for x in columns}:
        own = [at for at, x in enumerate(columns) if x.dtype == dtype]
        for some in (own[piece] for piece in cut(len(own), 2**16 // z.shape[1])):
            x = np.stack([columns[at] for at in some])
            found = uncentred(x) if centring is None else standardise(x, strata=segments)
            z[some], lengths[some], gridded[some] = found.z, found.length[:, 0], found.error[:, 0]
            stored[some] = _storage_errors(x)
    if effects and len(effects.factors) > 1:
        remove = effects.remover(CPU)
        z = remove(remove(z))
    errors = stored / nonzero_or_one(lengths)
    return z, lengths, errors + 16 * EPSILON, gridded * (errors > 0) + 16 * EPSILON


def linear_model(
    tested: list[Array], covariates: list[Array], strata: Integers | None,
    clusters: Integers | None, *, flips: bool, collinear: str, effects: Effects | None = None,
    intercept: bool = True, each: Sequence[str] = (),
) -> Model:  # fmt: skip
    """`collinear` is the error for tested columns that add nothing. `effects` replace strata.

    With the names of `each` tested column, it holds their separate models, for `Model.only`.
    """
    n, first = len(tested[0]), len(covariates)
    if effects or not intercept:
        strata, intercepts = None, effects.rank if effects else 0
    else:
        strata = np.zeros(n, np.int64) if strata is None else strata
        intercepts = int(strata.max()) + 1
    z, lengths, errors, gridded = _reduced(
        [*covariates, *tested], effects.first if effects else strata, effects
    )
    joint = first if each else len(z)
    # Covariates that repeat each other, or the intercept, do no harm: the coarser are dropped.
    order = np.r_[np.argsort(errors[:first], kind="stable"), first:joint]
    kept, blur = _independent(triangle := triangle_of(z[:joint]), errors[:joint], order)
    others = [at for at in kept if at < first]
    nuisance, leaning = orthonormal(z[others], triangle[:, others].T)
    columns = intercepts + (1 if each else len(tested))
    if columns + len(nuisance) >= n:
        raise DesignError(
            f"The model has {columns + len(covariates)} columns with its intercepts, and only "
            f"{n} rows. It needs more rows than columns: use fewer covariates, strata or fixed "
            "effects."
        )
    z, lengths, parts = z[first:], lengths[first:], z[first:] @ nuisance.T
    z -= parts @ nuisance
    z -= (z @ nuisance.T) @ nuisance
    if each:
        weights, sizes = np.linalg.solve(leaning, parts.T).T, norm(z)[:, 0]
        noise = np.hypot(errors[first:], np.linalg.norm(weights * errors[others], axis=1))
        if (explained := sizes <= np.maximum(2 * noise, 1e-11)).any():
            raise DesignError(collinear.replace("`x`", each[explained.argmax()], 1))
        directions, to_coefficients = z / sizes[:, None], (1 / sizes / lengths)[:, None]
        blur, coarse = np.r_[blur, (noise / sizes).max()], float(gridded[first:].max())
    else:
        if len(kept) < len(nuisance) + len(tested):
            raise DesignError(collinear)
        basis, triangle = orthonormal(z)
        signs, coarse = np.sign(np.diagonal(triangle)), math.hypot(*gridded[first:])
        to_coefficients = np.linalg.inv(triangle * signs[:, None]) / lengths[:, None]
        directions = basis * signs[:, None]
    # Rows with equal covariates round alike, so a coarse covariate need not widen the ties.
    error = min(coarse + min(math.hypot(*blur), 1e-6), 0.02)
    return Model(
        nuisance, directions, to_coefficients, error, strata, clusters, flips, effects=effects
    )
