"""Lays terms side by side, so that one load and one add in a kernel serve several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array

# The float64 values in a cache line, and in the widest vector.
WIDTH = 8


class Packed(NamedTuple):
    # (packs, n, lanes)
    values: Array
    # One for each lane. Its length tells numba which vectors to compile for.
    zeros: tuple[float, ...]


def pack(terms: Sequence[Array]) -> Packed:
    rows = [row for term in terms for row in term]
    count, n = len(rows), len(rows[0])
    if count == 1:
        return Packed(np.require(terms[0], requirements=["C", "W"])[:, :, None], (0.0,))
    lanes = min(1 << (count - 1).bit_length(), WIDTH)
    spare = np.zeros(-(-count // lanes) * n * lanes + WIDTH)
    first = -spare.ctypes.data // 8 % WIDTH  # No row then straddles two cache lines.
    values = spare[first : first - WIDTH].reshape(-1, n, lanes)
    for at, row in enumerate(rows):
        values[at // lanes, :, at % lanes] = row
    return Packed(values, (0.0,) * lanes)


def unpack(sums: Array, count: int) -> Array:
    """(packs, ..., lanes) as (terms, ...)."""
    by_lane = sums.transpose(0, -1, *range(1, sums.ndim - 1))
    return np.ascontiguousarray(by_lane).reshape(-1, *sums.shape[1:-1])[:count]
