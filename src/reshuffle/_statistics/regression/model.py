"""A linear model's design, reduced once, on the host, to what its resampled sums need."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from reshuffle._arrays import Array, Integers, as_float, nonzero_or_one, norm
from reshuffle._backends import CPU, Segments
from reshuffle._design.codes import per_unit
from reshuffle._errors import DesignError
from reshuffle._statistics.rounding import EPSILON, standardise

# Flipping signs needs a dense column for each stratum.
MOST_DUMMY_VALUES = 2**24
ONE_CLUSTER_DECIDES = (
    "The effect rests on one cluster: without it, a tested column or level is constant, or nearly "
    "so. Nothing then shows how the effect varies between clusters. Merge rare levels, and look "
    "for outliers."
)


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
                "them as `clusters` too."
            )
        intercepts = (moving == self.strata) / np.sqrt(self._stratum_sizes[moving])
        return np.vstack([intercepts, self.nuisance, self.tested])

    @property
    def freedom(self) -> int:
        columns = len(self._stratum_sizes) + len(self.nuisance) + len(self.tested)
        return int(self.tested.shape[1] - columns)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.tested)), 2))

    @cached_property
    def sandwich(self) -> Array:
        """(tested, n) weights g: HC2's and CR2's variances are sums of squared Σ g·residual."""
        # A row, or a cluster, meets only its own stratum's intercept: one row stands for them all.
        intercept = [] if self.strata is None else [self._stratum_sizes[self.strata] ** -0.5]
        basis, count = np.vstack([*intercept, self.nuisance, self.tested]), len(self.tested)
        if self.clusters is None:
            return self.tested * _inverse_root(1 - (basis * basis).sum(axis=0))
        # With a cluster's rows of the basis as U·s·V', (I − QQ')^p·Q = U·(1 − s²)^p·s·V'.
        clusters, weights = Segments(CPU, self.clusters), np.empty(self.tested.shape)
        for size in np.unique(clusters.sizes).tolist():
            rows = clusters.order[clusters.bounds[:-1][clusters.sizes == size, None] + range(size)]
            u, s, v = np.linalg.svd(basis.T[rows], full_matrices=False)
            scales = _inverse_root(1 - s * s) ** (1 + self.jackknifed)
            if self.jackknifed and abs(v[scales == 0][:, -count:]).max(initial=0) > 1e-4:
                raise DesignError(ONE_CLUSTER_DECIDES)
            own = (u * (scales * s)[:, None, :]) @ v[:, :, -count:]
            weights[:, rows] = own.transpose(2, 0, 1)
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
        products = self.sandwich[:, None, :] * self.basis
        if self.clusters is None:
            return products
        return np.stack([Segments(CPU, self.clusters).sums(x) for x in products])


def _inverse_root(room: Array) -> Array:
    """A direction that the model fits exactly has no residual, and gets no weight."""
    return np.where(room > 1e-10, 1 / np.sqrt(np.maximum(room, 1e-10)), 0.0)


def _storage_error(x: Array) -> float:
    """Its length. Whole numbers, such as dates, are taken as stored, however coarse their dtype."""
    if x.dtype.kind != "f" or (x == x.round()).all():
        return 0.0
    return float(np.finfo(x.dtype).eps) / 2 * float(norm(as_float(x[None, :]))[0, 0])


def _centred(columns: list[Array], strata: Integers) -> tuple[Array, Array, Array, Array]:
    """Columns of length 1 or 0, their former lengths, and their relative errors.

    The first errors decide the rank. The second decide ties, which need a coarser grid to lie on.
    """
    segments = Segments(CPU, strata) if strata.any() else None
    each = [standardise(x[None, :], strata=segments) for x in columns]
    z, lengths, gridded = (np.vstack([x[at] for x in each]) for at in range(3))
    errors = np.array([*map(_storage_error, columns)]) / nonzero_or_one(lengths[:, 0])
    return z, lengths[:, 0], errors + 16 * EPSILON, gridded[:, 0] * (errors > 0) + 16 * EPSILON


def _independent(z: Array, errors: Array, order: Integers) -> tuple[list[int], Array]:
    """The columns that add more than rounding to those kept before them, in this order.

    Then the relative error of what each adds. It is its own, and that of the columns that it
    leans on, so a coarse column can't decide another's rank.
    """
    triangle: Array = np.linalg.qr(z.T, mode="r")
    kept, blur = list[int](), np.zeros(len(z))
    directions, to_weights = np.zeros((len(triangle), 0)), np.zeros((len(z), 0))
    for at in order.tolist():
        rest, weights = triangle[:, at], np.eye(1, len(z), at)[0]
        for _ in range(2):  # Once more, to remove what rounding left.
            parts = rest @ directions
            rest, weights = rest - directions @ parts, weights - to_weights @ parts
        size, noise = np.linalg.norm(rest), np.linalg.norm(weights * errors)
        if size > max(2 * noise, 1e-11):
            kept.append(at)
            blur[at] = noise / size
            directions, to_weights = (
                np.c_[directions, rest / size],
                np.c_[to_weights, weights / size],
            )
    return kept, blur


def mean_model(n: int, clusters: Integers) -> Model:
    """The intercept alone, and tested."""
    root = n**-0.5
    return Model(
        np.zeros((0, n)), np.full((1, n), root), np.array([[root]]), 0.0, None, clusters, True
    )


def linear_model(
    tested: list[Array],
    covariates: list[Array],
    strata: Integers | None,
    clusters: Integers | None,
    *,
    flips: bool,
    collinear: str,
) -> Model:
    """`collinear` is the error for tested columns that add nothing."""
    n = len(tested[0])
    strata = np.zeros(n, np.int64) if strata is None else strata
    columns, first = int(strata.max()) + 1 + len(tested), len(covariates)
    z, lengths, errors, gridded = _centred([*covariates, *tested], strata)
    # Covariates that repeat each other, or the intercept, do no harm: the coarser are dropped.
    order = np.r_[np.argsort(errors[:first], kind="stable"), first : len(z)]
    kept, blur = _independent(z, errors, order)
    nuisance = np.linalg.qr(z[[at for at in kept if at < first]].T)[0].T
    if columns + len(nuisance) >= n:
        raise DesignError(
            f"The model has {columns + len(covariates)} columns with its intercepts, and only "
            f"{n} rows. It needs more rows than columns: use fewer covariates or strata."
        )
    if len(kept) < len(nuisance) + len(tested):
        raise DesignError(collinear)
    z, lengths = z[first:], lengths[first:]
    for _ in range(2):
        z = z - (z @ nuisance.T) @ nuisance
    basis, triangle = np.linalg.qr(z.T)
    signs = np.sign(np.diagonal(triangle))
    to_coefficients = np.linalg.inv(triangle * signs[:, None]) / nonzero_or_one(lengths)[:, None]
    directions = np.ascontiguousarray((basis * signs).T)
    # Rows with equal covariates round alike, so a coarse covariate need not widen the ties.
    error = min(math.hypot(*gridded[first:]) + min(math.hypot(*blur), 1e-6), 0.02)
    nuisance = np.ascontiguousarray(nuisance)
    return Model(nuisance, directions, to_coefficients, error, strata, clusters, flips)
