"""nan_policy="omit": features that keep as many rows, or the same ones, are analysed together."""

import math
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import numpy as np

from reshuffle._arrays import Array, as_float, row_major, widened
from reshuffle._errors import warn
from reshuffle._inputs.labels import Labels
from reshuffle._inputs.samples import LEAST_OBSERVATIONS, Samples
from reshuffle._plans import Integers


@dataclass(frozen=True)
class Piece:
    """Some features of every sample, with nothing missing."""

    arrays: list[Array]
    shape: tuple[int, ...]
    labels: Labels = field(default_factory=Labels)
    # Which features they are, and which rows of the first sample. None means all, in order.
    positions: Integers | None = None
    rows: Integers | None = None

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    def tile(self, features: slice) -> list[Array]:
        return [x if x.shape[0] == 1 else x[features, :] for x in self.arrays]


def _refuse_inner_gaps(samples: Samples, gaps: list[Array]) -> None:
    xp = samples.placement.backend.xp
    for name, gap in zip(samples.names, gaps, strict=True):
        runs = xp.count_nonzero(gap[:, :-1] & ~gap[:, 1:], axis=-1) + xp.astype(
            ~gap[:, 0], xp.int64
        )
        if xp.any(runs > 1):
            raise ValueError(
                f"{name} has missing values inside the series. Leaving them out would make "
                "neighbours of points that were not, so nan_policy='omit' only trims the ends. "
                "Fill the gaps, or analyse one unbroken stretch."
            )


def warn_of_lost_features(count: int, cause: str) -> None:
    warn(f"{count} feature(s) have NaN results once their missing values are left out. {cause}")


def split(samples: Samples, *, series: bool = False, same_rows: bool = False) -> list[Piece]:
    """With `same_rows`, or with labels, a piece's features all keep the very same rows."""
    if not samples.has_missing:
        return [Piece(samples.arrays, samples.shape, samples.labels)]
    backend = samples.placement.backend
    xp, features = backend.xp, samples.features
    # `take` would otherwise reorder the whole array for each piece.
    values = [row_major(x) for x in samples.arrays]
    gaps = [widened(xp.isnan(as_float(x)), features) for x in values]
    if samples.paired:
        gaps = [reduce(or_, gaps)] * len(gaps)
    if series:
        _refuse_inner_gaps(samples, gaps)
    sizes = backend.to_host(xp.stack([xp.count_nonzero(~gap, axis=-1) for gap in gaps], axis=-1))
    same_rows |= samples.labels.given
    patterns = [backend.to_host(gap) for gap in gaps] if same_rows else []
    keys = np.packbits(np.hstack(patterns), axis=1) if same_rows else sizes
    usable = sizes.min(axis=1) >= LEAST_OBSERVATIONS
    if not usable.any():
        raise ValueError(
            f"{samples.names[sizes[0].argmin()]} has {sizes[0].min()} observation(s) once missing "
            f"values are left out, and needs at least {LEAST_OBSERVATIONS}."
        )
    if not usable.all():
        warn_of_lost_features(int((~usable).sum()), "Too few values are left.")
    alike: dict[bytes, list[int]] = {}
    for feature in np.flatnonzero(usable).tolist():
        alike.setdefault(keys[feature].tobytes(), []).append(feature)

    def closed_up(x: Array, gap: Array, members: list[int]) -> Array:
        if x.shape[0] == 1 and same_rows:
            members = members[:1]  # A sample that serves every feature still does.
        chosen = backend.asarray(members)
        kept = xp.take(widened(x, features), chosen, axis=0)[~xp.take(gap, chosen, axis=0)]
        return xp.reshape(kept, (len(members), -1))

    def piece(members: list[int]) -> Piece:
        arrays = [closed_up(x, gap, members) for x, gap in zip(values, gaps, strict=True)]
        rows = [np.flatnonzero(~pattern[members[0]]) for pattern in patterns]
        labels, first = samples.labels.select(rows), rows[0] if rows else None
        if len(members) == features:
            return Piece(arrays, samples.shape, labels, None, first)
        return Piece(arrays, (len(members),), labels, np.array(members), first)

    return [piece(members) for members in alike.values()]
