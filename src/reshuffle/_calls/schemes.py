"""From strata, clusters and blocks to how a bootstrap draws each set of rows."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import Backend
from reshuffle._backends.resampler import Resampler
from reshuffle._backends.segments import Segments
from reshuffle._errors import DesignError
from reshuffle._inputs.labels import compact, per_unit, renumbered_by
from reshuffle._inputs.options import choice
from reshuffle._plans import Blocks, Draws, Integers, Replacement, bounds_of, key_of
from reshuffle._statistics.estimator import Scheme


@dataclass(frozen=True)
class Blocking:
    """The blocks that were asked for. The length is None until it has been chosen."""

    kind: str
    length: float | None

    @staticmethod
    def of(blocks: Any, length: Any) -> "Blocking | None":
        automatic = isinstance(length, str) and length.lower() == "auto"
        if blocks is None:
            if not automatic:
                raise ValueError(
                    "`block_length` needs `blocks`: 'stationary', 'circular' or 'moving'."
                )
            return None
        kind = choice(blocks, "blocks", ("stationary", "circular", "moving"))
        if automatic:
            return Blocking(kind, None)
        valid = isinstance(length, Real) and 1 <= float(length) < math.inf
        if not valid or (kind != "stationary" and length != int(length)):
            number = "number" if kind == "stationary" else "whole number"
            raise ValueError(
                f"`block_length` must be 'auto' or a {number} of at least 1; got {length!r}."
            )
        return Blocking(kind, float(length) if kind == "stationary" else int(length))

    def with_length(self, length: float) -> "Blocking":
        return Blocking(self.kind, length if self.kind == "stationary" else math.ceil(length))


def _require_two(units: int, *, clustered: bool, stratum: bool) -> None:
    if units < 2:
        remedy = "Merge it with a similar stratum." if stratum else "It needs at least two."
        raise DesignError(
            f"A {'stratum' if stratum else 'sample'} has only one "
            f"{'cluster' if clustered else 'observation'}, so it shows no variance. {remedy}"
        )


@dataclass(frozen=True)
class Schemes:
    """Makes the schemes of one call. Each stream draws independently of the others."""

    backend: Backend
    seed: int
    dtype: str

    def _source(self, plan: Replacement | Blocks, stream: int) -> Resampler:
        return Resampler(self.backend, Draws(plan, key_of(self.seed, stream)), self.dtype)

    def of_series(self, n: int, blocking: Blocking, stream: int) -> Scheme:
        assert blocking.length is not None
        if blocking.length >= n:
            raise DesignError(
                f"`block_length` is {blocking.length:g}, but the series has {n} observations. Use "
                f"'auto', or a length well below that, such as {math.ceil(n ** (1 / 3))}."
            )
        scheme = Scheme(self._source(Blocks(n, blocking.kind, blocking.length), stream))
        runs = np.arange(n) * (n // scheme.block_rows) // n
        return scheme._replace(blocks=Segments(self.backend, runs))

    def of_rows(
        self, n: int, strata: Integers | None, clusters: Integers | None, stream: int
    ) -> tuple[Scheme, Integers | None]:
        """The scheme, and the order to put the rows in, if they must move."""
        clusters = None if clusters is None else compact(clusters)
        if strata is None:
            count = n if clusters is None else int(clusters.max()) + 1
            _require_two(count, clustered=clusters is not None, stratum=False)
            source = self._source(Replacement(bounds_of([count])), stream)
            return Scheme(
                source, None if clusters is None else Segments(self.backend, clusters)
            ), None
        strata, order = compact(strata), None
        if clusters is None:
            order = np.argsort(strata, kind="stable")
            strata = strata[order]
        else:
            clusters, strata = renumbered_by(clusters, per_unit(strata, clusters))
        segments = Segments(self.backend, strata)
        _require_two(int(segments.sizes.min()), clustered=clusters is not None, stratum=True)
        source = self._source(Replacement(segments.bounds, omit_one=True), stream)
        return Scheme(
            source, None if clusters is None else Segments(self.backend, clusters), segments
        ), order

    def of_classes(
        self, positive: Array, strata: Integers | None
    ) -> tuple[Scheme, Integers | None]:
        """Each class keeps its size, within any strata."""
        if strata is not None:
            return self.of_rows(len(positive), 2 * strata + positive, None, 0)
        order = np.argsort(positive, kind="stable")
        classes = Segments(self.backend, compact(positive[order].astype(np.int64)))
        return Scheme(self._source(Replacement(classes.bounds), 0), strata=classes), order
