"""Relabellings: units dealt into groups."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reshuffle._arrays import Array, Integers, bounds_of, each_output, total
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._engine.loop import Batch
from reshuffle._plans.masks import MaskedPlan
from reshuffle._plans.plan import (
    MOST_ADDED_FEATURES,
    RANK_LIMIT,
    Plan,
    log10_factorials,
    rankable_product,
)
from reshuffle._plans.resampler import Resampler
from reshuffle._plans.shuffles import shuffling
from reshuffle._plans.sums import Products, Sums, by_partner, by_term, cell_cost, pairs_of

# A mask per group beats a shuffle only while the groups are few.
MOST_MASKED_GROUPS = 6


def _choices(sizes: Integers) -> Iterator[tuple[int, int]]:
    """For each group in turn: the rows left, and the fewer of those it takes and leaves."""
    for stratum in map(np.ndarray.tolist, sizes):
        left = sum(stratum)
        for size in stratum:
            yield left, min(size, left - size)
            left -= size


class Relabelling(Plan):
    """The units of each stratum are dealt into groups of `sizes[stratum, group]`.

    As observed, they are sorted by stratum and then by group. A row of the index matrix lists the
    members of the first group, then those of the second, and so on.
    """

    def __init__(self, sizes: Integers, count: int | None) -> None:
        self.sizes, self.count, self.bounds = sizes, count, bounds_of(sizes.sum(axis=1))
        self.n, self.groups = int(self.bounds[-1]), sizes.shape[1]
        self.group_sizes = sizes.sum(axis=0).tolist()

    @staticmethod
    def of(sizes: Integers) -> "Relabelling":
        count = rankable_product(
            math.comb(left, few) if few < 63 else RANK_LIMIT for left, few in _choices(sizes)
        )
        masked = sizes.shape[1] <= MOST_MASKED_GROUPS or count is not None
        return (_ByMasks if masked else _ByShuffles)(sizes, count)

    def log10_count(self) -> float:
        return log10_factorials(self.sizes.sum(axis=1)) - log10_factorials(self.sizes)

    @cached_property
    def cuts(self) -> Integers:
        """Where each group starts in a row of the index matrix."""
        return bounds_of(self.group_sizes)

    @cached_property
    def cell_starts(self) -> Integers:
        """Where each group's rows start in each stratum, as observed: (groups · strata,)."""
        return bounds_of(self.sizes.ravel())[:-1].reshape(self.sizes.shape).T.ravel()

    @cached_property
    def labels(self) -> Integers:
        """Each unit's observed group."""
        return np.repeat(np.arange(self.sizes.size) % self.groups, self.sizes.ravel())

    @cached_property
    def observed(self) -> Integers:
        return np.argsort(self.labels, kind="stable")

    @abstractmethod
    def added_sums(
        self, resampler: Resampler, terms: Sequence[Array], groups: int, *, by_stratum: bool = False
    ) -> Sums: ...

    def destinations(self, resampler: Resampler, batch: Batch) -> Array:
        """Each unit's match, which is observed in the group that the resample gives to the unit."""
        drawer, indices = resampler.drawer, self.indices(resampler, batch)
        matches = drawer.empty((batch.rows, self.n), np.int32)
        matches[drawer.arange(0, batch.rows)[:, None], indices] = resampler.table("observed")
        return matches

    def _by_cell(self, backend: Backend, partners: Sequence[Array]) -> Array:
        """Their values in each group of each stratum: (partners, groups · strata)."""
        # A row of each cell. An empty cell's is never used.
        rows = backend.asarray(self.cell_starts.clip(max=self.n - 1))
        return backend.xp.concat([backend.xp.take(x, rows, axis=-1) for x in partners])

    def _gain_products(self, resampler: Resampler, products: Products) -> Sums:
        """As if every row were in the last group, plus what the other groups' members gain."""
        backend, count = resampler.backend, len(self.sizes)
        strata = Segments(backend, np.repeat(np.arange(count), self.sizes.sum(axis=1)))
        gains, bases = [], []
        for term, partner in pairs_of(products):
            *others, last = each_output(self._by_cell(backend, [partner]), self.groups)
            last = strata.spread(last)
            gains.append([term * (strata.spread(x) - last) for x in others])
            bases.append(total(term * last))
        each = [self._sums_of_group(resampler, *x) for x in enumerate(zip(*gains, strict=True))]
        base = backend.xp.stack(bases, axis=1)

        def read(batch: Batch) -> list[Array]:
            gained = (backend.xp.concat(x.read(batch), axis=1) for x in each)
            return by_partner(sum(gained, base), products)

        return Sums(read, Cost.in_turn([x.cost for x in each], 0))

    def _sums_of_group(self, resampler: Resampler, group: int, terms: Sequence[Array]) -> Sums:
        if isinstance(self, MaskedPlan) and self.groups > 2:
            return self.added_sums(resampler, terms, 1, first_group=group)
        return resampler.sums(terms)

    def _cell_products(self, resampler: Resampler, products: Products) -> Sums:
        """A row meets one value for each group of its stratum, so those cells' sums are enough."""
        values = [self._by_cell(resampler.backend, partners) for _, partners in products]
        terms = [term for term, _ in products]
        sums = self.added_sums(resampler, terms, self.groups, by_stratum=True)

        def read(batch: Batch) -> list[Array]:
            return [own @ cells for own, cells in zip(values, sums.read(batch), strict=True)]

        results = len(pairs_of(products)) * terms[0].shape[0]
        nanoseconds = sums.cost.nanoseconds + results * (2 + 0.03 * self.sizes.size)
        cost = Cost(
            sums.cost.bytes + 32 * results, nanoseconds, sums.cost.least_rows, uses_blas=True
        )
        return Sums(read, cost)

    def _gains_are_quicker(self, resampler: Resampler, products: Products) -> bool:
        """Than the sums of small cells, if they also take little room."""
        features = products[0][0].shape[0]
        rows = (self.groups - 1) * len(pairs_of(products)) * self.n
        few = features <= MOST_ADDED_FEATURES and features * rows <= 2**22
        return few and resampler.tabulated and rows <= 128 * self.sizes.size * len(products)

    def products(self, resampler: Resampler, products: Products) -> Sums:
        # A small group has large values. Giving them to every row would round its ties apart.
        balanced = (self.sizes[:, :-1] <= 8 * self.sizes[:, -1:]).all()
        if balanced and (self.groups == 2 or self._gains_are_quicker(resampler, products)):
            return self._gain_products(resampler, products)
        # A cell's sum costs as much as about 16 rows of one partner's matrix product.
        small_cells = 16 * self.sizes.size * len(products) > self.n * len(pairs_of(products))
        term = products[0][0]
        if resampler.adds(term) and not (small_cells and resampler.multiplies(term)):
            return self._cell_products(resampler, products)
        return super().products(resampler, products)


class _ByMasks(MaskedPlan, Relabelling):
    @cached_property
    def binomials(self) -> NDArray[np.uint64]:
        """C(m, j) at [j, m]. Entries that unranking never reads may have wrapped."""
        most_left, most_few = map(max, zip(*_choices(self.sizes), strict=True))
        table = np.zeros((most_few + 1, most_left + 1), np.uint64)
        table[0] = 1
        for j in range(most_few):
            np.cumsum(table[j, :-1], out=table[j + 1, 1:])
        return table

    def draw_masks(self, resampler: Resampler, batch: Batch, words: int) -> Array:
        drawer, design = resampler.drawer, (resampler.table("bounds"), resampler.table("sizes"))
        shape = batch.rows, self.groups, words
        out = (drawer.zeros if resampler.ranked else drawer.empty)(shape, np.uint64)
        if resampler.ranked:
            ranks, binomials = resampler.ranks(batch), resampler.table("binomials")
            drawer.run("ranked_group_masks", ranks, *design, binomials, out)
        else:
            drawer.run("group_masks", resampler.key, batch.start, *design, out)
        return out


class _ByShuffles(Relabelling):
    def adds(self, features: int) -> bool:
        return True

    def fill(self, resampler: Resampler, batch: Batch, out: Array, rows: None = None) -> None:
        drawer = resampler.drawer
        drawer.draw("shuffles", shuffling(resampler, batch), out)
        if len(self.sizes) > 1:
            out[...] = drawer.take(out, drawer.as_indices(resampler.table("observed")[None, :]))[
                :, 0, :
            ]

    def weights(self, resampler: Resampler, batch: Batch, groups: int) -> Array:
        slots = self.indices(resampler, batch).argsort(axis=1)
        cuts = resampler.table("cuts")[:, None, None]
        return ((cuts[:groups] <= slots) & (slots < cuts[1 : groups + 1])).astype(np.int32)

    def added_sums(
        self, resampler: Resampler, terms: Sequence[Array], groups: int, *, by_stratum: bool = False
    ) -> Sums:
        drawer, n, columns = resampler.drawer, self.n, len(terms) * len(terms[0])
        sizes = self.sizes if by_stratum else self.sizes.sum(axis=0, keepdims=True)
        shape, packed = (columns, groups * len(sizes)), drawer.pack(terms)
        # A shuffle lists its cells stratum by stratum, and the index matrix group by group.
        counts = sizes.T.ravel()
        cuts, few = drawer.asarray(bounds_of(counts)), super().adds(len(terms[0]))
        in_place = drawer.has_scratch and few and len(sizes) == len(self.sizes)

        def add(batch: Batch) -> Array:
            if in_place:
                design = *shuffling(resampler, batch), self.cell_starts, counts
                return drawer.add("shuffled_sums", (*shape, batch.rows), *design, packed)
            indices = resampler.indices(batch)
            return drawer.add("indexed_sums", (*shape, batch.rows), indices, cuts, packed)

        cost = cell_cost(n, *shape, 0 if in_place else 8 * n, (1 + 0.06 * columns) * n)
        return by_term(
            add, terms, cost if in_place else cost._replace(least_rows=min(2**20 // n, 512))
        )
