"""A plan on a backend: for a range of resamples, their indices, weights and sums."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, widened
from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.cpu import CPU
from reshuffle._plans import (
    LONGEST_SWAPPED,
    Draws,
    LeaveOut,
    Relabelling,
    Replacement,
    SignFlips,
)

# With more features than this, a matrix product beats drawing and adding.
MOST_ADDED_FEATURES = 6
PRODUCT_ROWS = 128


class Batch:
    """Some consecutive resamples. It keeps what was drawn, for every tile of features to use."""

    def __init__(self, resamples: range) -> None:
        self.start, self.rows = resamples.start, len(resamples)
        self._kept: dict[Any, Any] = {}

    def once(self, key: Any, make: Callable[[], Array]) -> Array:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


class Sums(NamedTuple):
    """Reads a batch's sums, one array for each term."""

    read: Callable[[Batch], Sequence[Array]]
    cost: Cost


class Resampler:
    def __init__(self, backend: Backend, draws: Draws, dtype: str = "float64") -> None:
        self.backend, self.draws, self.dtype = backend, draws, dtype
        self.plan = draws.plan
        self._drawer = backend.drawer
        self._key = np.uint64(draws.key)
        self._ranked = draws.sampling != "independent"
        self._by_shuffle = isinstance(self.plan, Relabelling) and not self.plan.masked
        self._tables: dict[str, Array] = {}

    def _table(self, name: str) -> Array:
        """One of the plan's arrays, sent to the device once."""
        if name not in self._tables:
            self._tables[name] = self._drawer.asarray(
                np.ascontiguousarray(getattr(self.plan, name))
            )
        return self._tables[name]

    @cached_property
    def _lanes(self) -> int:
        """GPU threads for a resample whose entries are independent."""
        return min(self.plan.n // 16 + 1, max(self.plan.n // 256, 32), 2**16)

    def _ranks(self, batch: Batch) -> Array:
        drawer = self._drawer
        if self.draws.sampling == "all":
            return drawer.arange(batch.start, batch.start + batch.rows).view(np.uint64)
        out = drawer.empty((batch.rows,), np.uint64)
        drawer.launch(
            "distinct_ranks", batch.rows, 1, self._key, self.draws.count, batch.start, out
        )
        return out

    def _masks(self, batch: Batch) -> Array:
        """(resamples, groups, words). Under sign flips, a set bit is a flip."""
        return batch.once("masks", lambda: self._draw_masks(batch))

    def _draw_masks(self, batch: Batch) -> Array:
        drawer, plan, rows = self._drawer, self.plan, batch.rows
        words = (plan.n + 63) // 64
        if isinstance(plan, Relabelling):
            out = drawer.zeros((rows, plan.groups, words), np.uint64)
            design = self._table("bounds"), self._table("sizes")
            if self._ranked:
                ranks, binomials = self._ranks(batch), self._table("binomials")
                drawer.launch("ranked_group_masks", rows, 1, ranks, *design, binomials, out)
            else:
                drawer.launch("group_masks", rows, 1, self._key, batch.start, *design, out)
        elif self._ranked:
            out = self._ranks(batch).reshape(rows, 1, 1)
        else:
            out = drawer.empty((rows, 1, words), np.uint64)
            drawer.launch("sign_masks", rows, min(words, 1024), self._key, batch.start, out)
        return out

    def _shuffle(self, batch: Batch, out: Array) -> None:
        bounds = self._table("bounds")
        if self._ranked:
            self._drawer.launch("ranked_shuffles", batch.rows, 1, self._ranks(batch), bounds, out)
        else:
            strata = len(bounds) - 1
            lanes = self._lanes if self.plan.n > LONGEST_SWAPPED else min(strata, 32)
            self._drawer.launch("shuffles", batch.rows, lanes, self._key, batch.start, bounds, out)

    def _replace(self, plan: Replacement, batch: Batch, out: Array, *, counted: bool) -> None:
        design = self._table("bounds"), plan.omit_one, counted
        self._drawer.launch(
            "replacements", batch.rows, self._lanes, self._key, batch.start, *design, out
        )

    def fill(self, batch: Batch, out: Array) -> None:
        """Write a batch's index matrix into an int32 array of the drawing backend."""
        plan = self.plan
        if isinstance(plan, Replacement):
            self._replace(plan, batch, out, counted=False)
        elif isinstance(plan, Relabelling) and plan.masked:
            lanes = min(self._lanes, 32)
            self._drawer.launch("mask_indices", batch.rows, lanes, self._masks(batch), out)
        else:
            self._shuffle(batch, out)
            if isinstance(plan, Relabelling) and len(plan.sizes) > 1:
                out[...] = out[:, self._table("observed")]

    def _draw_indices(self, batch: Batch) -> Array:
        plan, drawer = self.plan, self._drawer
        if isinstance(plan, LeaveOut):
            slots = drawer.xp.arange(plan.n - plan.size, dtype=np.int32)
            gaps = drawer.arange(batch.start, batch.start + batch.rows) * plan.size
            return slots + (slots >= gaps[:, None].astype(np.int32)) * np.int32(plan.size)
        out = drawer.empty((batch.rows, plan.n), np.int32)
        self.fill(batch, out)
        return out

    def indices(self, batch: Batch) -> Array:
        """The (resamples, rows) index matrix. Sign flips have none."""
        return batch.once("indices", lambda: self.backend.asarray(self._draw_indices(batch)))

    def _spread_masks(self, batch: Batch, groups: int, on: int, off: int) -> Array:
        out = self._drawer.empty((groups, batch.rows, self.plan.n), np.int32)
        self._drawer.launch(
            "mask_weights", batch.rows, self._lanes, self._masks(batch), on, off, out
        )
        return out

    def _draw_counts(self, batch: Batch) -> Array:
        if isinstance(self.plan, Replacement):
            out = self._drawer.zeros((batch.rows, self.plan.n), np.int32)
            self._replace(self.plan, batch, out, counted=True)
            return out
        return self._spread_masks(
            batch, 1, *((0, 1) if isinstance(self.plan, SignFlips) else (1, 0))
        )[0]

    def counts(self, batch: Batch) -> Array:
        """(resamples, n): how often each row is drawn, is in the first group, or keeps its sign."""
        return batch.once("counts", lambda: self.backend.asarray(self._draw_counts(batch)))

    @property
    def _groups(self) -> int:
        """The groups to add up. The last has whatever the others leave."""
        return self.plan.groups - 1 if isinstance(self.plan, Relabelling) else 1

    @property
    def _on_and_off(self) -> tuple[int, int]:
        return (-1, 1) if isinstance(self.plan, SignFlips) else (1, 0)

    def _weights(self, batch: Batch) -> Array:
        """(n, groups · resamples), for terms to be multiplied by."""
        if isinstance(self.plan, Replacement):
            weights = self._draw_counts(batch)
        elif self._by_shuffle:
            slots = self._draw_indices(batch).argsort(axis=1)
            cuts = self._table("cuts")[:, None, None]
            weights = (cuts[:-2] <= slots) & (slots < cuts[1:-1])
        else:
            weights = self._spread_masks(batch, self._groups, *self._on_and_off)
        return self.backend.asarray(weights.reshape(-1, self.plan.n).astype(self.dtype)).T

    def _multiplies(self, term: Array) -> bool:
        """Whether sums come from a matrix product, and not from a kernel that draws and adds."""
        wide = term.shape[0] > MOST_ADDED_FEATURES and not self._by_shuffle
        return wide or self._drawer is not self.backend

    def epsilon(self, term: Array) -> float:
        """The precision that terms of this shape are added in. Only products use `dtype`."""
        return float(np.finfo(self.dtype if self._multiplies(term) else "float64").eps)

    def sums(self, terms: Sequence[Array]) -> Sums:
        """Each (features, n) term's sum in each resample, as (features, groups, resamples).

        Sign flips give the signed sum, and a relabelling every group's sum but the last.
        """
        if not self._multiplies(terms[0]):
            return self._added_sums(terms)
        xp, features, groups = self.backend.xp, terms[0].shape[0], self._groups
        terms = [xp.astype(term, getattr(xp, self.dtype), copy=False) for term in terms]

        def read(batch: Batch) -> list[Array]:
            weights = batch.once("weights", lambda: self._weights(batch))
            return [xp.reshape(term @ weights, (features, groups, -1)) for term in terms]

        return self._product_sums(read, features * len(terms), groups)

    def _product_sums(
        self, read: Callable[[Batch], Sequence[Array]], columns: int, matrices: int
    ) -> Sums:
        n = self.plan.n
        nanoseconds = matrices * (n + columns * (0.03 * n + 2))
        cost = Cost(matrices * (12.0 * n + 32 * columns), nanoseconds, PRODUCT_ROWS, True)
        return Sums(read, cost)

    def _added_sums(self, terms: Sequence[Array]) -> Sums:
        drawer, plan, groups, n = self._drawer, self.plan, self._groups, self.plan.n
        features, columns = terms[0].shape[0], terms[0].shape[0] * len(terms)
        packed = drawer.pack(drawer.xp.concat(terms) if len(terms) > 1 else terms[0])

        def add(batch: Batch) -> Array:
            shape = columns, groups, batch.rows
            if isinstance(plan, Replacement):
                design = self._key, batch.start, self._table("bounds"), plan.omit_one
                return drawer.add("replacement_sums", (columns, batch.rows), *design, packed)
            if self._by_shuffle:
                return drawer.add(
                    "indexed_sums", shape, self.indices(batch), self._table("cuts"), packed
                )
            signs = map(float, self._on_and_off)
            return drawer.add("mask_sums", shape, self._masks(batch), *signs, packed)

        sum_bytes = (48.0 + n / 64) * columns * groups
        if isinstance(plan, Replacement):
            cost = Cost(sum_bytes, (0.35 * n + 4) * columns)
        elif self._by_shuffle:
            cost = Cost(sum_bytes + 4 * n, (1 + 0.4 * columns) * n)
        else:
            drawing = 40 * self._ranked + (0 if isinstance(plan, SignFlips) else 0.1 * n + 40)
            nanoseconds = groups * (drawing + (0.025 * n + 3) * columns)
            cost = Cost(sum_bytes + (groups + 1) * n / 8, nanoseconds, 2048)
        return Sums(lambda batch: list(add(batch).reshape(len(terms), features, groups, -1)), cost)

    def products(self, fixed: Sequence[Array], moving: Sequence[Array]) -> Sums:
        """Σ fixed[i] · moving[shuffle[i]] for each pair of terms, as (features, resamples)."""
        backend, xp, n = self.backend, self.backend.xp, self.plan.n
        features = fixed[0].shape[0]
        columns = features * len(fixed)
        has_kernels = self._drawer is backend
        if moving[0].shape[0] == 1 and self._multiplies(fixed[0]):
            dtype = getattr(xp, self.dtype)
            cast = {id(term): xp.astype(term, dtype, copy=False) for term in (*fixed, *moving)}

            def weights(batch: Batch, at: int) -> Array:
                return backend.take(cast[id(moving[at])], self.indices(batch))[0, ...].T

            def multiply(batch: Batch) -> list[Array]:
                return [
                    cast[id(term)] @ batch.once(("moved", at), lambda at=at: weights(batch, at))  # type: ignore[misc]
                    for at, term in enumerate(fixed)
                ]

            return self._product_sums(multiply, features, len(fixed))
        if not has_kernels:

            def take_and_add(batch: Batch) -> list[Array]:
                taken = (backend.take(term, self.indices(batch)) for term in moving)
                return [
                    xp.sum(a[:, None, :] * b, axis=-1) for a, b in zip(fixed, taken, strict=True)
                ]

            return Sums(take_and_add, Cost(16.0 * features * n, 2.0 * columns * n))
        left = xp.ascontiguousarray(xp.concat(fixed))
        right = xp.ascontiguousarray(xp.concat([widened(term, features) for term in moving]))
        # A GPU has nowhere but the index matrix to shuffle in.
        fused = backend is CPU and not self._ranked and features <= MOST_ADDED_FEATURES

        def add(batch: Batch) -> list[Array]:
            shape = columns, batch.rows
            if fused:
                design = self._key, batch.start, self._table("bounds")
                sums = self._drawer.add("shuffled_products", shape, *design, left, right)
            else:
                sums = self._drawer.add("indexed_products", shape, self.indices(batch), left, right)
            return list(sums.reshape(len(fixed), features, batch.rows))

        row_bytes = 48.0 * columns + (0 if fused else 4 * n)
        return Sums(add, Cost(row_bytes, (0.7 + 0.3 * columns) * n + 100 * self._ranked))

    @property
    def has_independent_rows(self) -> bool:
        plan = self.plan
        return isinstance(plan, Replacement) and len(plan.bounds) == 2 and not plan.omit_one

    def neighbouring_order_statistics(self, batch: Batch, j: int) -> Array:
        """(2, resamples): the j-th smallest row drawn, and the next, for independent rows.

        Always drawn on the CPU: logarithms round differently on a GPU, and the work is slight.
        """
        out = np.empty((2, batch.rows), np.int64)
        design = self._key, batch.start, self.plan.n, j
        CPU.launch("neighbouring_order_statistics", batch.rows, 1, *design, out)
        return self.backend.asarray(out)
