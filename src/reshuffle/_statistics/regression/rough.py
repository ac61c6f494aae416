"""A classical t in float32, which halves the time of its matrix product on a CPU."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends import CPU
from reshuffle._engine.loop import Batch, Tile
from reshuffle._plans import Resampler
from reshuffle._statistics.protocol import Rough

# Making a score again costs as much as float32 saves on about twenty. With a larger error, or with
# tied data, more than this share would be in doubt.
MOST_ERROR, MOST_DOUBTED = 0.02, 0.04
# A batch's first tile also has about this many largest scores so far, in each resample.
FIRST_MAXIMA = 40


def rough_t(
    resampler: Resampler, r: Array, basis: Array, unit: float, noise: float,
    exact: Callable[[Batch], Array],
) -> Callable[[Batch], Iterator[Tile]]:  # fmt: skip
    """For a / √(unit·L), where a is the last of k parts of r along the basis, and L = 1 − Σ parts².

    The factors have length 1, so a part is off by at most about n roundings, in any order.
    The gradient of a / √L has a length of at most L^(−3/2).
    """
    (features, n), size = r.shape, basis.shape[0]
    shift = math.sqrt(size) * (n + size + 8) * 2.0**-24

    def scores(batch: Batch) -> Array | Rough:
        given_up = batch.once("float32 given up", list)
        if given_up or shift > MOST_ERROR * math.sqrt(unit):
            return exact(batch)
        moved = batch.once("basis", lambda: resampler.plan.rearranged(resampler, batch, basis))
        singles = batch.once("basis in float32", lambda: moved.reshape(-1, n).astype(np.float32))
        parts = (r.astype(np.float32, order="K") @ singles.T).reshape(features, size, -1)
        out, least = np.empty((features, batch.rows), np.float32), np.ones(batch.rows, np.float32)
        CPU.run("rough_over_remainder", parts, np.float32(unit), least, out)
        error = shift / math.sqrt(unit) / max(float(least.min()) - 3 * shift, 0.01) ** 1.5
        if error > MOST_ERROR or least.min() < 0.1:
            given_up.append(True)
            return exact(batch)

        allowed = (MOST_DOUBTED * features + FIRST_MAXIMA) * batch.rows

        def at(places: Array) -> Array:
            nonlocal allowed
            if (allowed := allowed - len(places)) < 0:
                given_up.append(True)
            own = np.empty((1, size, len(places)))
            CPU.run("listed_products", r, moved, places, own[0])
            return CPU.over_remainder(own, size, unit, noise)[0]

        return Rough(out, error, at)

    return lambda batch: iter([(slice(0, features), scores(batch))])
