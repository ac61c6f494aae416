"""What the bootstrap and the jackknife share: from `data` and `statistic` to `Replicates`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from reshuffle._arrays import Array, cut
from reshuffle._calls.outputs import require_defined
from reshuffle._calls.replicates import Part, Replicates
from reshuffle._calls.replicates_contrast import Cell, Contrast
from reshuffle._calls.replicates_named import NamedReplicates
from reshuffle._calls.replicates_plain import PlainReplicates
from reshuffle._calls.schemes import Blocking, Schemes
from reshuffle._calls.setups import reordering
from reshuffle._engine import Engine
from reshuffle._inference.block_length import automatic_block_length
from reshuffle._inputs.convert import check_same_index, shape_of
from reshuffle._inputs.labels import as_labels, ordered_levels
from reshuffle._inputs.missing import Piece, split
from reshuffle._inputs.options import Options, choice, flag
from reshuffle._inputs.samples import Samples, clean_samples
from reshuffle._plans import Integers
from reshuffle._results import About
from reshuffle._statistics.auc import Auc
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.catalogue import ESTIMATORS, recognise
from reshuffle._statistics.estimator import Named, Scheme
from reshuffle._statistics.quantiles import Quantile
from reshuffle._statistics.rounding import standardise
from reshuffle._statistics.signatures import name_of

# What a tile of features takes for each value, of data or of distribution.
TILE_BYTES = 96

# From a tile's arrays, and the shape of its features, to its replicates.
Build: TypeAlias = Callable[[Sequence[Array], tuple[int, ...]], Replicates]


def estimator_of(statistic: Any) -> Named | None:
    if callable(statistic):
        return recognise(statistic)
    return ESTIMATORS[choice(statistic, "statistic", ESTIMATORS)]


def _with_positives(given: Mapping[str, Any], axis: int) -> dict[str, Any]:
    """The AUC's labels as 1 for the class that sorts last, 0 for the other, and NaN if missing."""
    check_same_index([(name, data, axis) for name, data in given.items()])
    name, labels = next(iter(given.items()))
    if len(shape := shape_of(labels, name)) != 1:
        raise ValueError(
            f"The AUC takes (labels, scores), and its labels must be 1-D; {name} is not."
        )
    classes, numbers = ordered_levels(labels, as_labels(labels, name, shape[0]))
    if len(classes) != 2:
        raise ValueError(
            f"The AUC takes (labels, scores) with two classes; {name} has {len(classes)}."
        )
    return {**given, name: np.where(numbers < 0, np.nan, numbers)}


def _check_count(statistic: Named, count: int) -> None:
    if statistic.columns > 1 and count != statistic.columns:
        raise ValueError(
            f"This statistic takes {statistic.columns} paired columns, as in data=(x, y); `data` "
            f"has {count} sample(s)."
        )
    if statistic.columns == 1 and count > 2:
        raise ValueError(
            f"This statistic takes one sample, or two to subtract; `data` has {count}. A list of "
            "rows is a list of samples: for one sample with many features, write (data,)."
        )


@dataclass(frozen=True)
class Estimation:
    samples: Samples
    pieces: list[Piece]
    options: Options
    engine: Engine
    named: Named | None
    function: Callable[..., Any]
    blocking: Blocking | None

    @staticmethod
    def of(
        given: Mapping[str, Any], statistic: Any, options: Options, *, paired: bool, resamples: int,
        blocking: Blocking | None = None, same_rows: bool = False,
    ) -> "Estimation":  # fmt: skip
        named = estimator_of(statistic)
        if isinstance(named, Auc):
            named, given = Auc(3 if len(given) == 3 else 2), _with_positives(given, options.axis)
        paired = bool(flag(paired, "paired") or (named and named.columns > 1))
        if named:
            _check_count(named, len(given))
            if paired and len(given) > named.columns:
                named = named.of_pairs() or named
        samples = clean_samples(
            given, options, paired=paired, resamples=resamples, named=bool(named)
        )
        if isinstance(named, Quantile) and (samples.features > 1 or (paired and len(given) > 1)):
            # Columns must share their rows, or their joint distribution would be wrong.
            named = replace(named, may_skip_rows=False)
        if blocking and samples.labels.given:
            raise ValueError(
                "`blocks` can't go with `strata` or `clusters`. For many short series, make each "
                "a cluster; for a few long ones, pass each as a sample."
            )
        engine = Engine.of(samples.placement.backend, options)
        with samples.placement.active():
            pieces = split(
                samples, series=blocking is not None, same_rows=same_rows or isinstance(named, Auc)
            )
            job = Estimation(samples, pieces, options, engine, named, statistic, blocking)
            if blocking and blocking.length is None:
                job = replace(job, blocking=blocking.with_length(job._block_length(blocking.kind)))
        return job

    @property
    def block_length(self) -> float | None:
        return self.blocking.length if self.blocking else None

    def about(self, title: str) -> About:
        kind, names = self.blocking.kind if self.blocking else None, self.samples.feature_names
        count = len(self.samples.arrays)
        if (statistic := estimator_of(self.function)) and count > statistic.columns:
            title += " of first minus second"
        return About(title=title, statistic=name_of(self.function), features=names, blocks=kind)

    def schemes(self, seed: int) -> Schemes:
        return Schemes(self.engine.backend, seed, self.options.dtype)

    def _tiles(self, piece: Piece, resamples: int) -> list[slice]:
        values = max(sum(x.shape[-1] for x in piece.arrays), resamples)
        return cut(piece.features, int(self.engine.memory_bytes()) // (TILE_BYTES * values))

    def passes(self, resamples: int) -> int:
        """How many times the resamples are gone through."""
        return sum(len(self._tiles(x, resamples)) if self.named else 1 for x in self.pieces)

    def _influence_series(self, arrays: Sequence[Array]) -> Iterator[Array]:
        """What the statistic is nearly a mean of; for a callable, the likely candidates."""
        if self.named is None:
            for x in arrays:
                z = standardise(x).z
                yield from (z, z * z)
        else:
            for columns in [arrays] if self.named.columns > 1 else [[x] for x in arrays]:
                scheme, _ = self.schemes(0).of_rows(columns[0].shape[-1], None, None, 0)
                yield self.named.prepare(columns, scheme).leave_one_out()

    def _block_length(self, kind: str) -> float:
        with np.errstate(all="ignore"):
            return max(
                automatic_block_length(standardise(series).z, stationary=kind == "stationary")
                for piece in self.pieces
                for tile in self._tiles(piece, 1)
                for series in self._influence_series(piece.tile(tile))
            )

    def of_parts(self, parts: Sequence[Part], shape: tuple[int, ...]) -> Replicates:
        """The statistic itself. A named one takes a single part."""

        def plain(function: Callable[..., Any], vectorized: bool | None, lend: bool) -> Replicates:
            columns = [x for part in parts for x in part.columns]
            placement = (
                self.samples.placement if lend else replace(self.samples.placement, guest=None)
            )
            called = Plain(function, vectorized, columns, shape, placement, resamples_first=False)
            return PlainReplicates(called, parts, self.engine)

        if (named := self.named) is None:
            return plain(self.function, self.options.vectorized, True)
        with np.errstate(all="ignore"):
            return NamedReplicates(named, parts[0], self.engine, lambda: plain(named, True, False))

    def builder(self, piece: Piece, seed: int) -> Build:
        schemes, backend, paired = self.schemes(seed), self.engine.backend, self.samples.paired
        layouts: list[tuple[Scheme, Integers | None]] = []
        for at, x in enumerate(piece.arrays[:1] if paired else piece.arrays):
            strata, clusters = (codes[at] if codes else None for codes in piece.labels)
            if self.blocking:
                layouts.append((schemes.of_series(x.shape[-1], self.blocking, at), None))
            elif isinstance(self.named, Auc) and clusters is None:
                layouts.append(schemes.of_classes(backend.to_host(x)[0] > 0, strata))
            else:
                layouts.append(schemes.of_rows(x.shape[-1], strata, clusters, at))

        def build(arrays: Sequence[Array], shape: tuple[int, ...]) -> Replicates:
            parts = []
            for columns, (scheme, order) in zip(
                [arrays] if paired else [[x] for x in arrays], layouts, strict=True
            ):
                parts.append(Part([*map(reordering(order, backend), columns)], scheme))
            if self.named is None or self.named.columns == len(arrays):
                return self.of_parts(parts, shape)
            halves = [Part([x], part.scheme) for part in parts for x in part.columns]
            return Contrast([
                Cell(self.of_parts([half], shape), side, stream=0 if paired else side)
                for side, half in enumerate(halves)
            ])  # fmt: skip

        return build

    def tiles(
        self, piece: Piece, build: Build, resamples: int
    ) -> Iterator[tuple[tuple[int, ...], slice, Replicates]]:
        """The statistic's shape, and for each tile of features, where it goes and its values."""
        xp = self.engine.backend.xp
        if self.named is None:  # A callable may mix its features, so it gets them all.
            replicates = build(piece.arrays, piece.shape)
            assert replicates.shape is not None
            require_defined(replicates.estimate, replicates.shape, xp)
            yield replicates.shape, slice(0, replicates.estimate.shape[0]), replicates
            return
        for tile in self._tiles(piece, resamples):
            with np.errstate(all="ignore"):
                replicates = build(piece.tile(tile), (tile.stop - tile.start,))
            require_defined(replicates.estimate, piece.shape, xp, tile.start)
            yield piece.shape, tile, replicates
