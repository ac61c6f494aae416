"""Lays terms side by side, so that one load and one add in a kernel serve several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, ranges_of

# The float64 values in a cache line, and in the widest vector.
WIDTH = 8
# The same for float32.
SINGLES = 16
# The resamples whose labels are compared at once.
LANES = 16
# How many values `below` compares.
COMPARED = 32


class Packed(NamedTuple):
    # (packs, n, lanes)
    values: Array
    # One for each lane. Its length tells numba which vectors to compile for.
    zeros: tuple[float, ...]


def pack(terms: Sequence[Array]) -> Packed:
    count, n = sum(map(len, terms)), terms[0].shape[1]
    if count == 1:
        return Packed(np.require(terms[0], requirements=["C", "W"])[:, :, None], (0.0,))
    lanes = min(1 << (count - 1).bit_length(), WIDTH)
    spare = np.zeros(-(-count // lanes) * n * lanes + WIDTH)
    first = -spare.ctypes.data // 8 % WIDTH  # No row then straddles two cache lines.
    values = spare[first : first - WIDTH].reshape(-1, n, lanes)
    for term, own in zip(terms, ranges_of(map(len, terms)), strict=True):
        for at in range(own.start, min(own.start + lanes, own.stop)):
            rows = term[at - own.start :: lanes]
            values[at // lanes : at // lanes + len(rows), :, at % lanes] = rows
    return Packed(values, (0.0,) * lanes)


def unpack(sums: Array, count: int) -> Array:
    """(packs, ..., lanes) as (terms, ...)."""
    by_lane = sums.transpose(0, -1, *range(1, sums.ndim - 1))
    return np.ascontiguousarray(by_lane).reshape(-1, *sums.shape[1:-1])[:count]
