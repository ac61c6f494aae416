"""A symmetric matrix with an entry for each pair of rows, held whole or made a stripe at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from reshuffle._arrays import Array, average, cut, dot, namespace, row_major, total
from reshuffle._backends import Backend, Segments
from reshuffle._engine.threads import end_if_abandoned
from reshuffle._statistics.rounding import EPSILON


def rows_of(x: Array, rows: slice | Array) -> Array:
    return x[rows, :] if isinstance(rows, slice) else namespace(x).take(x, rows, axis=0)


@dataclass(frozen=True)
class Pairs:
    backend: Backend
    n: int
    # Some rows, as a range or by their numbers, from a given column on.
    block: Callable[[slice | Array, int], Array]
    # How far the rounding of the data can move an entry of a given size.
    error: Callable[[float], float]
    # What the entries must be multiplied by, to be in the data's units.
    unit: float = 1.0
    held: Array = None

    @staticmethod
    def of(
        backend: Backend, matrix: Array, error: Callable[[float], float], unit: float = 1.0
    ) -> "Pairs":
        def block(rows: slice | Array, start: int) -> Array:
            return rows_of(matrix, rows)[:, start:]

        return Pairs(backend, matrix.shape[0], block, error, unit, matrix)

    def whole(self) -> Array:
        if self.held is not None:
            return self.held
        out = self.backend.empty((self.n, self.n), self.backend.xp.float64)
        for rows in self.ranges():  # A block takes twice its size to make.
            out[rows, :] = self.block(rows, 0)
        return out

    def holding(self) -> "Pairs":
        return Pairs.of(self.backend, self.whole(), self.error, self.unit)

    def mapped(self, function: Callable[[Array], Array]) -> "Pairs":
        return replace(self, block=lambda *where: function(self.block(*where)), held=None)

    def squared(self) -> "Pairs":
        """It overwrites a matrix that is held."""
        matrix, error = self.whole(), self.error
        matrix *= matrix

        def squares_error(size: float) -> float:
            return (2 * math.sqrt(size) + (own := error(math.sqrt(size)))) * own

        return Pairs.of(self.backend, matrix, squares_error)

    def ranges(self) -> list[slice]:
        """Kernels take eight rows at a time."""
        return cut(self.n, max(2 * self.backend.tile_values // self.n // 8 * 8, 48))

    def stripes(self) -> Iterator[tuple[slice, Array]]:
        """Ranges of rows, from their first one's column on. They cover the upper triangle."""
        for rows in self.ranges():
            end_if_abandoned()
            yield rows, self.block(rows, rows.start)

    def means(self, clusters: Segments) -> Array:
        """The mean entry for each pair of clusters."""
        backend, xp = self.backend, self.backend.xp
        sums = backend.zeros((clusters.count, clusters.count), xp.float64)
        for rows in (clusters.order[own] for own in self.ranges()):
            codes = clusters.codes[rows]
            first, end = int(codes[0]), int(codes[-1]) + 1
            by_row = clusters.sums(self.block(backend.asarray(rows), 0))
            sums[first:end, :] += Segments(backend, codes - first).sums(by_row.T).T
        sums /= clusters.lengths
        sums /= clusters.lengths.T
        return sums


@dataclass(frozen=True)
class Gram:
    """Gower's matrix, −½·(I − H)·D·(I − H), where H fits any strata and covariates.

    If D holds squared Euclidean distances, it has the inner products of the rows' residuals.
    """

    matrix: Array
    # The mean entry of D / 2, and the rounding error in one of that size.
    size: float
    error: float
    # Its sum of squares, or 0 if it is all rounding error.
    squares: float

    @staticmethod
    def of(d: Pairs, strata: Segments | None, nuisance: Array = None) -> "Gram":
        """It overwrites a held `d`. `nuisance` has orthonormal rows, centred in each stratum."""
        matrix, n, xp, by_row = d.whole(), d.n, d.backend.xp, []
        means = -0.5 * (strata.sums(matrix) / strata.lengths if strata else average(matrix))
        if strata:  # Each row's fit in each stratum, less half of what its mirror repeats.
            size = -2 * float(total(average(means.T).T * strata.lengths)[0, 0]) / n
            across = row_major(means.T - strata.means(means.T) / 2)
        else:
            size = -2 * float(average(means.T)[0, 0])
        for rows in d.ranges():  # Each stays in cache.
            own = matrix[rows, :]
            own *= -0.5
            if strata:
                own -= strata.spread(across[:, rows].T)
                own -= rows_of(across, d.backend.asarray(strata.codes[rows]))
            else:
                own -= means[rows, :]
                own -= means.T + size / 2
            by_row.append(dot(own, own))
        if nuisance is not None:
            fitted = nuisance @ matrix
            fitted -= fitted @ nuisance.T @ nuisance / 2
            left, right = xp.concat([nuisance, fitted]).T, xp.concat([fitted, nuisance])
            for at, rows in enumerate(d.ranges()):
                own = matrix[rows, :]
                own -= left[rows, :] @ right
                by_row[at] = dot(own, own)
        squares, noise = float(total(xp.concat(by_row).T)[0, 0]), d.error(size) / 2
        flat = math.sqrt(squares) / n <= noise + (16 + math.sqrt(n)) * EPSILON * size
        return Gram(matrix, size / 2, noise, 0.0 if flat else squares)

    @cached_property
    def trace(self) -> float:
        return float(total(diagonal(self.matrix))[0, 0])

    def pairs(self, backend: Backend) -> Pairs:
        return Pairs.of(backend, self.matrix, lambda _: self.error)


def form_error(value: float, size: float, error: float, n: int, columns: int) -> float:
    """The rounding error in a sum of quadratic forms of orthonormal columns, of about this value.

    Entries have this size and error. Distinct ones' errors add like noise, and equal ones' in step.
    """
    of_data = 2 * error * (math.sqrt(columns) + abs(value) / size)
    return of_data + (n + 16) * EPSILON * n * size * math.sqrt(columns)


def diagonal(matrix: Array) -> Array:
    """As (1, n)."""
    xp, n = namespace(matrix), matrix.shape[0]
    return xp.reshape(matrix, (1, -1))[:, :: n + 1]
