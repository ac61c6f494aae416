"""Puts per-piece (features, k) arrays back into the caller's shape, library and device."""

from collections.abc import Sequence
from dataclasses import dataclass

from reshuffle._arrays import Array
from reshuffle._inputs.missing import Piece, rejoin
from reshuffle._inputs.samples import Samples


@dataclass(frozen=True)
class Outputs:
    samples: Samples
    pieces: Sequence[Piece]
    # The shape of the first piece's statistic.
    piece_shape: tuple[int, ...]

    def __post_init__(self) -> None:
        first = self.pieces[0]
        if first.positions is not None and self.piece_shape[-1:] != first.shape:
            raise ValueError(
                "With nan_policy='omit' and features that have different gaps, `statistic` must "
                "return its results feature by feature."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        if self.pieces[0].positions is None:
            return self.piece_shape
        return (*self.piece_shape[:-1], *self.samples.shape)

    def join(self, parts: Sequence[Array]) -> Array:
        return rejoin(self.samples, self.pieces, parts)

    def values(self, parts: Sequence[Array]) -> Array:
        placement = self.samples.placement
        return placement.depart(placement.backend.xp.reshape(self.join(parts), self.shape))

    def distribution(self, parts: Sequence[Array], *, resamples_first: bool = False) -> Array:
        placement, xp = self.samples.placement, self.samples.placement.backend.xp
        shaped = xp.reshape(self.join(parts), (*self.shape, -1))
        return placement.depart(xp.moveaxis(shaped, -1, 0) if resamples_first else shaped)
