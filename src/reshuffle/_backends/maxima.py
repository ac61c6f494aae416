"""Max-t's count: in how many resamples a feature's rivals reach its bar.

A feature's rivals are those whose `start` is at or below its bar. In step-down, a feature starts
at its own bar; in single-step, at −∞; and if it is outside the family, at NaN.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import Backend
from reshuffle._backends.cpu import CPU


@dataclass(frozen=True)
class Side:
    """One tail. Scores are multiplied by `sign`, or made positive if it is 0."""

    sign: int
    step_down: bool
    # Every feature's.
    starts: Array
    # The family, and their bars, in ascending order of those.
    order: Array
    bars: Array


class _Whole:
    """Holds a batch's scores, and runs a maximum through them in order."""

    def __init__(self, side: Side, backend: Backend) -> None:
        self._side, self._backend, self._tiles = side, backend, list[Array]()

    def add(self, features: slice, scores: Array) -> None:
        self._tiles.append((features.start, scores))

    def counts(self) -> Array:
        side, xp = self._side, self._backend.xp
        tiles = [scores for _, scores in sorted(self._tiles, key=lambda tile: tile[0])]
        scores = xp.concat(tiles) if len(tiles) > 1 else tiles[0]
        counts, maxima = self._backend.maximum_counts(scores, side.sign, side.order, side.bars)
        if not side.step_down:
            counts = scores.shape[-1] - xp.searchsorted(xp.sort(maxima), side.bars)
        return xp.astype(counts, xp.int64, copy=False)


class _Streamed:
    """Sees each tile once, while it is in cache, and in any order.

    A score covers the bars from its feature's start up to itself, and a resample is a hit for
    the bars that its scores cover between them. Nearly all of those ranges fall inside one
    widest range for each resample, so few are ever stored.
    """

    def __init__(self, side: Side, rows: int) -> None:
        self._side, self._apart = side, list[Array]()
        self._widest = np.full((2, rows), [[np.inf], [-np.inf]])

    def add(self, features: slice, scores: Array) -> None:
        side, scores, done = self._side, np.ascontiguousarray(scores), 0
        while done < len(scores):
            apart, progress = np.empty((2 * scores.shape[1], 3)), np.array([done, 0])
            CPU.run(
                "cover", scores, side.sign, side.starts[features], self._widest, apart, progress
            )
            done = progress[0]
            self._apart.append(apart[: progress[1]].copy())

    def counts(self) -> Array:
        bars, rows = self._side.bars, self._widest.shape[1]
        row, low, high = np.vstack([np.c_[np.arange(rows), self._widest.T], *self._apart]).T
        # Lay the resamples' bars end to end, so that one pass merges overlaps within each.
        offset = row.astype(np.int64) * (len(bars) + 1)
        first = offset + np.searchsorted(bars, low)
        end = offset + np.searchsorted(bars, high, "right")
        order = np.argsort(first)
        reached = np.maximum.accumulate(np.maximum(end, first)[order])
        first, offset = first[order], offset[order]
        first[1:] = np.maximum(first[1:], reached[:-1])
        steps = np.bincount(first - offset, minlength=len(bars) + 1)
        return np.cumsum(steps - np.bincount(reached - offset, minlength=len(bars) + 1))[:-1]


def counter(side: Side, rows: int, backend: Backend) -> Any:
    """`add` each tile of a batch to it; `counts` then gives the hits, in the side's order."""
    return _Streamed(side, rows) if backend is CPU else _Whole(side, backend)
