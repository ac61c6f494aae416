"""Puts the complete cases' (outputs · features, k) arrays into the caller's shape and library."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from reshuffle._arrays import Array, namespace, reshaped, stretches
from reshuffle._design import Design
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases, warn_of_lost_features
from reshuffle._results import Deferred
from reshuffle._statistics.protocol import BoundTest

Done = TypeVar("Done")


def each_usable(
    cases: Sequence[CompleteCases], work: Callable[[CompleteCases], Done]
) -> tuple[list[CompleteCases], list[Done]]:
    """Features whose missing values break the design must not sink the others."""
    usable, done, errors = [], [], []
    for data in cases:
        try:
            done.append(work(data))
            usable.append(data)
        except DesignError as error:
            errors.append(error)
    if not usable:
        raise errors[0]
    if errors:
        lost = sum(x.features for x in cases) - sum(x.features for x in usable)
        warn_of_lost_features(lost, str(errors[0]))
    return usable, done


def described(designs: Sequence[Design]) -> str:
    """Such as "300 rows in groups of 100 and 200; strata: 4". Features' counts can differ."""

    def span(counts: Iterable[int]) -> str:
        least, most = min(own := [*counts]), max(own)
        return f"{least:,}" + f" to {most:,}" * (most > least)

    text = f"{span(x.n for x in designs)} rows"
    *sizes, last = map(span, zip(*(x.sizes for x in designs), strict=True))
    if sizes:
        listed = f"groups of {', '.join(sizes)} and {last}"
        text += f" in {listed if len(sizes) < 6 else f'{len(sizes) + 1} groups'}"
    for name in ("strata", "clusters"):
        if getattr(designs[0], name) is not None:
            text += f"; {name}: {span(int(getattr(x, name).max()) + 1 for x in designs)}"
    if factors := [*zip(*(x.absorbed for x in designs), strict=True)]:
        text += "; absorbed: " + " + ".join(span(int(x.max()) + 1 for x in own) for own in factors)
    return text


class Outputs:
    """It holds none of the data, so a result may keep it."""

    def __init__(self, cases: Sequence[CompleteCases], shape: tuple[int, ...]) -> None:
        """`shape` is that of the statistic on the first of them."""
        samples = cases[0].samples
        self.placement, self._features = samples.placement, samples.features
        self._positions = [x.positions for x in cases if x.positions is not None]
        if self._positions and shape[-1:] != cases[0].shape:
            raise ValueError(
                "With nan_policy='omit' and features that have different gaps, `statistic` must "
                "return its results feature by feature."
            )
        self.shape = (*shape[:-1], *samples.shape) if self._positions else shape
        self.size, self._names = math.prod(self.shape), samples.feature_names

    def labels(self, own: tuple[tuple[Any, ...], ...]) -> dict[str, Any]:
        """For `About`. If the statistic's `own` name every axis, the last stands for features."""
        if own and len(own) == len(self.shape):
            return {"outputs": own[:-1], "features": own[-1]}
        return {"outputs": own, "features": self._names}

    def joined(self, parts: Sequence[Array]) -> Array:
        """NaN fills in for features that were lost, and for resamples that one lacks."""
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

    def split(self, whole: Array) -> list[Array]:
        """The inverse of `joined`, for one value of each output."""
        backend, xp = self.placement.backend, self.placement.backend.xp
        rows = xp.reshape(whole, (-1, self._features if self._positions else 1))
        each = [xp.take(rows, backend.asarray(x), axis=1) for x in self._positions]
        return [xp.reshape(x, (-1, 1)) for x in each or [rows]]

    def values(self, parts: Sequence[Array], *, counts: bool = False) -> Array:
        """`counts` are whole numbers, and 0 for a feature that was lost."""
        xp, whole = self.placement.backend.xp, self.joined(parts)
        if counts:
            whole = xp.astype(xp.where(xp.isnan(whole), 0.0, whole), xp.int64)
        return self.placement.depart(reshaped(whole, self.shape))

    def estimates(self, parts: Sequence[Array]) -> Array:
        """Several for a feature, such as coefficients, go on a leading axis."""
        several = parts[0].shape[-1] > 1
        return self.distribution(parts, resamples_first=True) if several else self.values(parts)

    def distribution(self, parts: Sequence[Array], *, resamples_first: bool = False) -> Array:
        xp = self.placement.backend.xp
        shaped = xp.reshape(self.joined(parts), (*self.shape, -1))
        return self.placement.depart(xp.moveaxis(shaped, -1, 0) if resamples_first else shaped)


def null_distribution(
    each: Sequence[BoundTest], scores: Sequence[Array], outputs: Outputs
) -> Deferred:
    """Turning scores into statistics can cost more than the test, and few callers look."""
    pending = [
        (kept, stretch, bound.link, bound.null_value)
        for bound, kept in zip(each, scores, strict=True)
        for stretch in stretches(kept)
    ]

    def make() -> Array:
        with outputs.placement.active(), np.errstate(all="ignore"):
            while pending:  # In place, so a read that was interrupted must carry on, not restart.
                kept, stretch, link, null_value = pending[-1]
                xp, own = namespace(kept), kept[:, stretch]
                kept[:, stretch] = xp.where(xp.isnan(own), own, link(own) + null_value)
                pending.pop()
            return outputs.distribution(scores, resamples_first=True)

    return Deferred(make)
