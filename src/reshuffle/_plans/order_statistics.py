"""Two neighbouring order statistics of each resample with replacement, without drawing its rows.

They are always drawn on the CPU: logarithms round differently on a GPU, and the work is slight.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._backends import CPU, Cost, Segments
from reshuffle._engine.loop import Batch
from reshuffle._plans.resampler import Resampler

# Rows are left out if an order statistic falls beyond them with a chance below e^−TAIL.
TAIL = 30


class Neighbours(NamedTuple):
    # The places of both in the sorted data, as (2, resamples).
    draw: Callable[[Batch], Integers]
    cost: Cost


def of_independent_rows(resampler: Resampler, j: int) -> Neighbours:
    """The j-th smallest, from 0, and the next."""

    def draw(batch: Batch) -> Integers:
        out, n = np.empty((2, batch.rows), np.int64), resampler.plan.n
        CPU.run("neighbouring_order_statistics", resampler.key, batch.start, n, j, out)
        return out

    return Neighbours(draw, Cost(64, 60))


def _angles(reach: float, variance: float) -> Array:
    """The ω at which to find E e^iωC, for counts that stay within 2 · `reach` of their target.

    It is at most exp(−`variance` · (1 − cos ω) / 3), for the variance from strata of over two rows.
    They fill vectors of 8, which also avoids ω = π / 2, where a stratum of two has a factor of 0.
    """
    points = 8 * (int(reach + 2) // 8 + 1)
    angles = (np.arange(points) + 0.5) * (np.pi / points)
    needed = np.count_nonzero(variance * (1 - np.cos(angles)) / 3 < 2 * TAIL)
    return angles[: 8 * math.ceil(needed / 8)]


def in_strata(resampler: Resampler, j: int, codes: Integers) -> Neighbours:
    """The same where each stratum omits a row. `codes` are the strata of the sorted rows."""
    strata, ranks = Segments(CPU, codes), np.empty_like(codes)
    ranks[strata.order] = np.arange(len(codes)) - np.repeat(strata.bounds[:-1], strata.sizes)
    sizes = strata.sizes[codes]
    # The count of draws in the first p rows has mean p, and for a stratum with k of its n rows
    # there, variance k(n − k) / (n − 1). Bernstein's inequality, for steps of 2, gives its reach.
    steps = (sizes - 2 * ranks - 1) / (sizes - 1)
    reach = 2 * TAIL / 3 + np.sqrt((2 * TAIL / 3) ** 2 + 2 * TAIL * np.cumsum(steps))
    near = np.flatnonzero(abs(np.arange(len(codes)) - j) <= reach)
    first, window = near[0], slice(near[0], near[-1] + 1)
    smooth = np.cumsum(np.where(sizes > 2, steps, 0))[window].min()
    angles = _angles(min(reach[window].max(), len(codes) / 2), smooth)
    before, base = np.bincount(codes[:first], minlength=strata.count), len(codes) + 1
    kinds, counts = np.unique(strata.sizes * base + before, return_counts=True)
    rows = np.stack([x[window] for x in (codes, sizes, ranks)], axis=1)
    law = np.stack([*divmod(kinds, base), counts], axis=1), rows, before, angles, j + 1

    def draw(batch: Batch) -> Integers:
        levels, (found, out) = np.empty(batch.rows), np.empty((2, 2, batch.rows), np.int64)
        CPU.run("uniforms", resampler.key, batch.start, levels)
        order = np.argsort(levels)
        CPU.run("stratified_order_statistics", levels[order], *law, found)
        out[0, order], out[1, order] = found + first
        return out

    # One sweep of the rows serves a whole batch, so a second thread would only repeat it.
    return Neighbours(draw, Cost(96, 20, 2**17))
