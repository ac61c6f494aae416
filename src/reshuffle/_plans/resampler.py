"""A plan with its source of randomness, on a backend."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._backends import Segments
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch
from reshuffle._plans.plan import Plan
from reshuffle._plans.sums import Products, Sums, multiplied_sums


class Units(NamedTuple):
    """A plan, and what it moves: the data's rows, or whole clusters of them."""

    plan: Plan
    # The data's rows in the order that the plan needs, unless that is their own.
    rows: Integers | None = None
    # Each of those rows' unit, and each unit's stratum.
    clusters: Segments | None = None
    strata: Segments | None = None
    # Runs of rows about as long as a block bootstrap's, for the jackknife to delete.
    blocks: Segments | None = None
    # Units on different streams are drawn independently.
    stream: int = 0


def key_of(seed: int, stream: int = 0) -> int:
    """A 64-bit key. Hashing makes neighbouring seeds and streams unrelated."""
    digest = hashlib.blake2b(f"{seed:x}/{stream}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


class Resampler:
    """Resample b is a function of the plan, the seed and b alone.

    If `ranked`, it draws arrangements by their ranks: all of them in order if it has as many
    `resamples`, and otherwise none twice, and never the data's own, whose rank is 0.
    """

    def __init__(
        self, units: Units, engine: Engine, seed: int | None = None, resamples: int = 0,
        *, ranked: bool = False, dtype: str = "float64",
    ) -> None:  # fmt: skip
        self.units, self.plan, self.engine = units, units.plan, engine
        self.backend, self.drawer = engine.backend, engine.backend.drawer
        self.key = np.uint64(0 if seed is None else key_of(seed, units.stream))
        self.resamples, self.ranked = resamples, ranked and self.plan.count is not None
        self.exact = self.ranked and resamples == self.plan.count
        # Whether it has every arrangement, but perhaps for the data's own.
        self.exhaustive = self.ranked and resamples + 1 >= (self.plan.count or 0)
        self.tabulated = self.plan.masked and self.backend.tabulates_masks
        # A large cluster's sandwich weights cancel more digits than float32 has.
        flips = self.plan.rescales or (self.plan.masked and not self.plan.group_sizes)
        self.dtype = "float64" if self.tabulated or (flips and units.clusters) else dtype
        self._tables: dict[str, Array] = {}
        # Every resample's masks, if they are kept for several passes.
        self.masks: Array | None = None

    def table(self, name: str) -> Array:
        """One of the plan's arrays, sent to the device once."""
        if name not in self._tables:
            self._tables[name] = self.drawer.asarray(np.ascontiguousarray(getattr(self.plan, name)))
        return self._tables[name]

    def ranks(self, batch: Batch) -> Array:
        if self.exact:
            return self.drawer.arange(batch.start, batch.start + batch.rows).view(np.uint64)
        out = self.drawer.empty((batch.rows,), np.uint64)
        self.drawer.run("distinct_ranks", self.key, self.plan.count, batch.start, out)
        return out

    @cached_property
    def _rows(self) -> Array:
        return self.backend.asarray(self.units.rows)

    def in_order(self, x: Array) -> Array:
        """(features, n) data, with its rows as the plan needs them."""
        return x if self.units.rows is None else self.backend.xp.take(x, self._rows, axis=-1)

    def indices(self, batch: Batch) -> Array:
        """The (resamples, units) index matrix."""
        return batch.once("indices", lambda: self.backend.asarray(self.plan.indices(self, batch)))

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        rows = self.units.rows
        assert rows is not None
        back = np.argsort(rows[self.plan.observed])
        return self.backend.as_indices(rows[None, :]), self.backend.asarray(back)

    def row_indices(self, batch: Batch) -> Array:
        """The same for data in its own order."""
        if self.units.rows is None:
            return self.indices(batch)
        rows, back = self._places
        drawn = self.backend.take(rows, self.indices(batch))[0, ...]
        return self.backend.xp.take(drawn, back, axis=1)

    def destinations(self, batch: Batch) -> Array:
        return batch.once(
            "destinations", lambda: self.backend.asarray(self.plan.destinations(self, batch))
        )

    def sources(self, batch: Batch) -> Array:
        """Of a shuffle: for each row of the partner, the row that meets it."""

        def make() -> Array:
            drawer, drawn = self.drawer, self.plan.indices(self, batch)
            out = drawer.empty(drawn.shape, np.int32)
            out[drawer.arange(0, batch.rows)[:, None], drawn] = drawer.arange(0, self.plan.n)
            return self.backend.asarray(out)

        return batch.once("sources", make)

    def counts(self, batch: Batch) -> Array:
        """(resamples, n): how often each unit is drawn, is in group 0, or keeps its sign."""
        return batch.once("counts", lambda: self.backend.asarray(self.plan.counts(self, batch)))

    def row_counts(self, batch: Batch) -> Array:
        """Each row gets its unit's count."""
        if (clusters := self.units.clusters) is None:
            return self.counts(batch)
        return batch.once("row counts", lambda: clusters.spread(self.counts(batch)))

    def weights(self, batch: Batch, groups: int = 1) -> Array:
        """(groups · resamples, n), for terms to be multiplied by."""

        def make() -> Array:
            weights = self.plan.weights(self, batch, groups).reshape(-1, self.plan.n)
            return self.backend.asarray(weights.astype(self.dtype))

        return batch.once(("weights", groups), make)

    def multiplies(self, term: Array) -> bool:
        """Whether a term's sums come from a matrix product, unless they are `tabulated`."""
        return self.drawer is not self.backend or not self.plan.adds(term.shape[0])

    def adds(self, term: Array) -> bool:
        return self.tabulated or not self.multiplies(term)

    def epsilon(self, term: Array) -> float:
        """The precision that terms of this shape are added in. Only products use `dtype`."""
        return float(np.finfo(self.dtype if self.multiplies(term) else "float64").eps)

    def groups(self, every_group: bool) -> int:
        return max(len(self.plan.group_sizes) - (not every_group), 1)

    def sums(
        self, terms: Sequence[Array], *, every_group: bool = False, powers: Sequence[int] = (1,)
    ) -> Sums:
        """For each (features, n) term, an array of its sums: (features, groups, resamples).

        Sign flips give the signed sum. A relabelling leaves out the last group unless
        `every_group` is set. If the terms are `powers` of the first, sparse data keeps only that.
        """
        add = self.plan.added_sums if self.adds(terms[0]) else multiplied_sums
        return add(self, terms, self.groups(every_group))

    def stacked_sums(self, terms: Sequence[Array]) -> Sums:
        """Under sign flips, or with two groups, as one (features, terms, resamples) array."""
        sums = self.sums(terms)
        return Sums(lambda batch: [self.backend.xp.concat(sums.read(batch), axis=1)], sums.cost)

    def products(self, products: Products) -> Sums:
        """For each fixed term, Σ term · rearranged partner: (features, partners, resamples).

        If partners are relabelled, they must be (1, n), and constant in each stratum's group.
        """
        return self.plan.products(self, products)
