"""A linear model's design, reduced once, on the host, to what its resampled sums need."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from reshuffle._arrays import Array, Integers, nonzero_or_one
from reshuffle._backends import CPU, Segments
from reshuffle._design.codes import per_unit
from reshuffle._errors import DesignError
from reshuffle._statistics.rounding import EPSILON, standardise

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
        # (I − QQ')^(−1/2)·Q = Q·(I − Q'Q)^(−1/2), which is small however large the cluster is.
        clusters = Segments(CPU, self.clusters)
        grams = np.stack([clusters.sums(basis * row) for row in basis]).T
        values, vectors = np.linalg.eigh(grams)
        roots = (vectors * _inverse_root(1 - values)[:, None, :]) @ vectors[:, -count:, :].mT
        return sum(clusters.spread(roots[:, at, :].T) * row for at, row in enumerate(basis))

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


def _centred(columns: list[Array], strata: Integers | None) -> tuple[Array, Array, Array]:
    """Columns of length 1 or 0, their former lengths, and their relative errors."""
    segments = Segments(CPU, strata) if strata is not None and strata.any() else None
    each = [standardise(x[None, :], strata=segments) for x in columns]
    z, lengths, errors = (np.vstack([x[at] for x in each]) for at in range(3))
    return z, lengths[:, 0], errors[:, 0] * (lengths[:, 0] > 0) + 16 * EPSILON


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
    columns = int(strata.max()) + 1 + len(tested)
    nuisance, noise = np.zeros((0, n)), 0.0
    if covariates:
        z, _, errors = _centred(covariates, strata)
        _, sizes, directions = np.linalg.svd(z, full_matrices=False)
        # Covariates that repeat each other, or the intercept, do no harm: they are dropped.
        noise = float(np.linalg.norm(errors))
        nuisance = directions[sizes > max(2 * noise, 1e-11)]
    if columns + len(nuisance) >= n:
        raise DesignError(
            f"The model has {columns + len(covariates)} columns with its intercepts, and only "
            f"{n} rows. It needs more rows than columns: use fewer covariates or strata."
        )
    z, lengths, errors = _centred(tested, strata)
    for _ in range(2):  # Once more, to remove what rounding left.
        z = z - (z @ nuisance.T) @ nuisance
    basis, triangle = np.linalg.qr(z.T)
    noise += float(np.linalg.norm(errors))
    left = np.abs(np.diagonal(triangle)).min()
    if left <= max(2 * noise, 1e-11):
        raise DesignError(collinear)
    signs = np.sign(np.diagonal(triangle))
    to_coefficients = np.linalg.inv(triangle * signs[:, None]) / nonzero_or_one(lengths)[:, None]
    directions = np.ascontiguousarray((basis * signs).T)
    error = min(noise / float(left), 0.02)
    return Model(nuisance, directions, to_coefficients, error, strata, clusters, flips)
