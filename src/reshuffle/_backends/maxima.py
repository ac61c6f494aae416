"""Counts a batch's hits: each feature's own and, for max-t, those of the largest statistic.

A counter is given the batch's scores a tile of features at a time, in any order. Its counts are
(features, 1) arrays: for each tail the features' own, and then any from `Backend.maximum_counts`.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from reshuffle._arrays import Array, namespace
from reshuffle._backends.base import Backend, Side
from reshuffle._backends.cpu import CPU


def _joined(tiles: dict[int, Array]) -> Array:
    parts = [tiles[start] for start in sorted(tiles)]
    return namespace(parts[0]).concat(parts) if len(parts) > 1 else parts[0]


class TailCounter:
    """A score is a hit from `low` up for sign 1, or in size for sign 0; from `high` down for −1."""

    def __init__(self, signs: Sequence[int], low: Array, high: Array, backend: Backend) -> None:
        self._signs, self._low, self._high, self._backend = signs, low, high, backend
        self._tiles: list[dict[int, Array]] = [{} for _ in signs]

    def add(self, features: slice, scores: Array) -> None:
        upper, lower = self._backend.tail_counts(
            abs(scores) if 0 in self._signs else scores,
            self._low[features, :],
            self._high[features, :],
        )
        for sign, tiles in zip(self._signs, self._tiles, strict=True):
            tiles[features.start] = lower if sign < 0 else upper

    def counts(self) -> list[Array]:
        return [_joined(tiles) for tiles in self._tiles]


class HeldMaxima:
    """Holds the batch's scores, and counts both kinds of hit in one pass for each tail."""

    def __init__(self, sides: Sequence[Side], backend: Backend) -> None:
        self._sides, self._backend, self._tiles = sides, backend, dict[int, Array]()

    def add(self, features: slice, scores: Array) -> None:
        self._tiles[features.start] = scores

    def counts(self) -> list[Array]:
        scores = _joined(self._tiles)
        each = [self._backend.maximum_counts(scores, side) for side in self._sides]
        return [counts[kind] for kind in (0, 1) for counts in each]


class StreamedMaxima:
    """For a CPU: it sees each tile once, while it is in cache."""

    def __init__(self, tails: TailCounter, covers: Sequence["_Cover"]) -> None:
        self._counters: list[TailCounter | _Cover] = [tails, *covers]

    def add(self, features: slice, scores: Array) -> None:
        for counter in self._counters:
            counter.add(features, scores)

    def counts(self) -> list[Array]:
        return [counts for counter in self._counters for counts in counter.counts()]


def _starts(side: Side) -> Array:
    """The lowest bar that each feature's scores count for. It is NaN outside the family."""
    starts = np.full(len(side.order), np.nan)
    family = slice(side.family)
    starts[side.order[family]] = side.ordered_bars[family] if side.step_down else -np.inf
    return starts


class _Cover:
    """One side's hits for max-t, on a CPU.

    A score covers the bars from its feature's start up to itself, and a resample is a hit for
    the bars that its scores cover between them. Nearly all of those ranges fall inside one
    widest range for each resample, so few are ever stored.
    """

    def __init__(self, side: Side, starts: Array, rows: int) -> None:
        self._side, self._starts, self._apart = side, starts, list[Array]()
        self._widest = np.full((2, rows), [[np.inf], [-np.inf]])

    def add(self, features: slice, scores: Array) -> None:
        side, scores, done = self._side, np.ascontiguousarray(scores), 0
        while done < len(scores):
            apart, progress = np.empty((2 * scores.shape[1], 3)), np.array([done, 0])
            CPU.run(
                "cover", scores, side.sign, self._starts[features], self._widest, apart, progress
            )
            done = progress[0]
            self._apart.append(apart[: progress[1]].copy())

    def counts(self) -> list[Array]:
        side, rows = self._side, self._widest.shape[1]
        bars, size = side.ordered_bars[: side.family], len(side.order) + 1
        row, low, high = np.vstack([np.c_[np.arange(rows), self._widest.T], *self._apart]).T
        # Lay the resamples' bars end to end, so that one pass merges overlaps within each.
        offset = row.astype(np.int64) * (len(bars) + 1)
        first = offset + np.searchsorted(bars, low)
        end = offset + np.searchsorted(bars, high, "right")
        order = np.argsort(first)
        reached = np.maximum.accumulate(np.maximum(end, first)[order])
        first, offset = first[order], offset[order]
        first[1:] = np.maximum(first[1:], reached[:-1])
        steps = np.bincount(first - offset, minlength=size)
        return [(steps - np.bincount(reached - offset, minlength=size))[:-1, None]]


Counter: TypeAlias = TailCounter | HeldMaxima | StreamedMaxima


def maximum_counters(
    tails: Callable[[], TailCounter], sides: Sequence[Side], backend: Backend
) -> Callable[[int], Counter]:
    """From a batch's number of resamples to a counter for it."""
    if backend is not CPU:
        return lambda rows: HeldMaxima(sides, backend)
    starts = [(side, _starts(side)) for side in sides]
    return lambda rows: StreamedMaxima(tails(), [_Cover(*each, rows) for each in starts])
