"""Puts per-piece (outputs · features, k) arrays into the caller's shape, library and device."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from reshuffle._arrays import Array
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import Piece, warn_of_lost_features
from reshuffle._inputs.samples import Samples

Done = TypeVar("Done")


def require_defined(values: Array, shape: Sequence[int], xp: Any, start: int = 0) -> None:
    """`values` are those of the features from `start` on."""
    if xp.any(xp.isnan(values)):
        first = start + int(xp.argmax(xp.astype(xp.isnan(values[:, 0]), xp.int8)))
        where = f" at {tuple(map(int, np.unravel_index(first, shape)))}" if shape else ""
        raise ValueError(
            f"The statistic is NaN on the data{where}. A constant sample or a mean of zero often "
            "leaves one undefined; leave such features out, or choose another statistic."
        )


def each_usable(
    pieces: Sequence[Piece], work: Callable[[Piece], Done]
) -> tuple[list[Piece], list[Done]]:
    """Work on each piece. One whose missing values break the design must not sink the others."""
    usable, done, errors = [], [], []
    for piece in pieces:
        try:
            done.append(work(piece))
            usable.append(piece)
        except DesignError as error:
            errors.append(error)
    if not usable:
        raise errors[0]
    if errors:
        lost = sum(piece.features for piece in pieces) - sum(piece.features for piece in usable)
        warn_of_lost_features(lost, str(errors[0]))
    return usable, done


class Outputs:
    """It holds none of the data, so a result may keep it."""

    def __init__(self, samples: Samples, pieces: Sequence[Piece], shape: tuple[int, ...]) -> None:
        """`shape` is that of the first piece's statistic."""
        self.placement, self._features = samples.placement, samples.features
        self._positions = [piece.positions for piece in pieces if piece.positions is not None]
        if self._positions and shape[-1:] != pieces[0].shape:
            raise ValueError(
                "With nan_policy='omit' and features that have different gaps, `statistic` must "
                "return its results feature by feature."
            )
        self.shape = (*shape[:-1], *samples.shape) if self._positions else shape
        self.size = math.prod(self.shape)

    def joined(self, parts: Sequence[Array]) -> Array:
        """NaN fills in for features that no piece has, and for resamples that one lacks."""
        if not self._positions:
            return parts[0]
        backend, features = self.placement.backend, self._features
        xp, width = backend.xp, max(part.shape[1] for part in parts)
        outputs = self.size // features
        stacked = backend.zeros((outputs, features + 1, width), xp.float64) + xp.nan
        source, filled = np.full(features, features), 0
        for positions, part in zip(self._positions, parts, strict=True):
            stop = filled + len(positions)
            stacked[:, filled:stop, : part.shape[1]] = xp.reshape(
                part, (outputs, stop - filled, -1)
            )
            source[positions], filled = np.arange(filled, stop), stop
        return xp.take(stacked, backend.asarray(source), axis=1)

    def values(self, parts: Sequence[Array]) -> Array:
        xp = self.placement.backend.xp
        return self.placement.depart(xp.reshape(self.joined(parts), self.shape))

    def distribution(self, parts: Sequence[Array], *, resamples_first: bool = False) -> Array:
        xp = self.placement.backend.xp
        shaped = xp.reshape(self.joined(parts), (*self.shape, -1))
        return self.placement.depart(xp.moveaxis(shaped, -1, 0) if resamples_first else shaped)
