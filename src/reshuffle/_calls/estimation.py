"""What the bootstrap and the jackknife share: from `data` and `statistic` to `Replicates`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.resampler import Resampler
from reshuffle._calls.replicates import FastReplicates, Part, PlainReplicates, Replicates
from reshuffle._calls.scoring import require_defined
from reshuffle._engine import Engine
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import Options, choice, flag
from reshuffle._inputs.samples import Samples, clean_samples, named_samples
from reshuffle._plans import Draws, Replacement, bounds_of, key_of
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.catalogue import ESTIMATORS, recognise
from reshuffle._statistics.estimator import Named
from reshuffle._statistics.quantiles import Quantile

# Features go through in blocks of about this many values, of data or of distribution.
BLOCK_VALUES = 2**22


def _fit_to_samples(statistic: Named, count: int, paired: bool) -> Named:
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
    return statistic.difference() if paired and count > statistic.columns else statistic


@dataclass(frozen=True)
class Estimation:
    samples: Samples
    options: Options
    engine: Engine
    named: Named | None
    function: Callable[..., Any]

    @staticmethod
    def of(
        data: Any, statistic: Any, options: Options, paired: bool, resamples: int
    ) -> "Estimation":
        given = named_samples(data)
        if not callable(statistic):
            statistic = ESTIMATORS[choice(statistic, "statistic", ESTIMATORS)]
        named = recognise(statistic)
        paired = bool(flag(paired, "paired") or (named and named.columns > 1))
        if named:
            statistic = named = _fit_to_samples(named, len(given), paired)
        samples = clean_samples(
            given, options, paired=paired, resamples=resamples, named=bool(named)
        )
        if isinstance(named, Quantile) and samples.features > 1:
            # Features must share their rows, or their joint distribution would be wrong.
            named = replace(named, may_skip_rows=False)
        engine = Engine(samples.placement.backend, options.batch, options.workers)
        return Estimation(samples, options, engine, named, statistic)

    def without_fast_path(self) -> "Estimation":
        return replace(self, named=None, options=replace(self.options, vectorized=True))

    def _sources(self, arrays: Sequence[Array], seed: int) -> list[Resampler]:
        leads = arrays[:1] if self.samples.paired else arrays
        plans = [Replacement(bounds_of([x.shape[-1]])) for x in leads]
        return [
            Resampler(self.engine.backend, Draws(plan, key_of(seed, at)), self.options.dtype)
            for at, plan in enumerate(plans)
        ]

    def _parts(self, arrays: Sequence[Array], sources: Sequence[Resampler]) -> list[Part]:
        if self.samples.paired:
            return [Part(arrays, sources[0])]
        return [Part([x], source) for x, source in zip(arrays, sources, strict=True)]

    def blocks(
        self, piece: Piece, seed: int, resamples: int
    ) -> Iterator[tuple[tuple[int, ...], slice, Replicates]]:
        """The statistic's shape, and for each block of features, where it goes and its values."""
        sources, xp = self._sources(piece.arrays, seed), self.engine.backend.xp
        if self.named is None:
            plain = Plain(
                self.function, self.options.vectorized, piece.arrays, piece.shape,
                self.samples.placement, resamples_first=False,
            )  # fmt: skip
            require_defined(plain.observed, plain.shape, xp)
            replicates = PlainReplicates(plain, self._parts(piece.arrays, sources), self.engine)
            yield plain.shape, slice(0, plain.observed.shape[0]), replicates
            return
        n = sum(x.shape[-1] for x in piece.arrays)
        width = max(BLOCK_VALUES // max(n, resamples), 1)
        for start in range(0, piece.features, width):
            block = slice(start, min(start + width, piece.features))
            with np.errstate(all="ignore"):
                fast = FastReplicates(
                    self.named, self._parts(piece.tile(block), sources), self.engine
                )
            require_defined(fast.estimate, piece.shape, xp, start)
            yield piece.shape, block, fast
