"""nan_policy="omit": features that keep the same number of rows are analysed together."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from reshuffle._arrays import Array, as_float, widened
from reshuffle._inputs.samples import LEAST_OBSERVATIONS, Samples
from reshuffle._plans import Integers
from reshuffle._warnings import warn


@dataclass(frozen=True)
class Piece:
    """Some features of every sample, with nothing missing."""

    arrays: list[Array]
    shape: tuple[int, ...]
    # Which features they are. None means all, in order.
    positions: Integers | None = None

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    def tile(self, features: slice) -> list[Array]:
        return [x if x.shape[0] == 1 else x[features, :] for x in self.arrays]


def split(samples: Samples) -> list[Piece]:
    if not samples.has_missing:
        return [Piece(samples.arrays, samples.shape)]
    backend = samples.placement.backend
    xp, features = backend.xp, samples.features
    gaps = [widened(xp.isnan(as_float(x)), features) for x in samples.arrays]
    if samples.paired:
        gaps = [reduce(or_, gaps)] * len(gaps)
    kept = xp.stack([xp.count_nonzero(~gap, axis=-1) for gap in gaps], axis=-1)
    sizes, size_of = np.unique(backend.to_host(kept), axis=0, return_inverse=True)
    usable = sizes.min(axis=1) >= LEAST_OBSERVATIONS
    if not usable.any():
        raise ValueError(
            f"{samples.names[sizes[0].argmin()]} has {sizes[0].min()} observation(s) once missing "
            f"values are left out, and needs at least {LEAST_OBSERVATIONS}."
        )
    if lost := np.count_nonzero(~usable[size_of]):
        warn(f"{lost} feature(s) have too few values that are not missing: their results are NaN.")

    def closed_up(x: Array, gap: Array, chosen: Array, n: int) -> Array:
        values = xp.take(widened(x, features), chosen, axis=0)
        return xp.reshape(values[~xp.take(gap, chosen, axis=0)], (-1, n))

    pieces = []
    for at in np.flatnonzero(usable):
        positions = np.flatnonzero(size_of.ravel() == at)
        chosen = backend.asarray(positions)
        lengths = sizes[at].tolist()
        arrays = [
            closed_up(x, gap, chosen, n)
            for x, gap, n in zip(samples.arrays, gaps, lengths, strict=True)
        ]
        whole = len(sizes) == 1
        pieces.append(
            Piece(arrays, samples.shape) if whole else Piece(arrays, positions.shape, positions)
        )
    return pieces
