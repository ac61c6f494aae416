"""A plan on a backend: for a range of resamples, their masks, indices and counts."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import Backend
from reshuffle._backends.cpu import CPU
from reshuffle._backends.segments import Segments
from reshuffle._plans import (
    Blocks,
    Draws,
    LeaveOut,
    Relabelling,
    Replacement,
    Shuffles,
    SignFlips,
    Substitution,
)

# With more features than this, a matrix product beats drawing and adding...
MOST_ADDED_FEATURES = 6
# ...unless one addition covers a block at least this long.
LEAST_ADDED_BLOCK = 10


class Batch:
    """Some consecutive resamples. It keeps what was drawn, for every tile of features to use."""

    def __init__(self, resamples: range) -> None:
        self.start, self.rows = resamples.start, len(resamples)
        self._kept: dict[Any, Any] = {}

    def once(self, key: Any, make: Callable[[], Array]) -> Array:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


class Resampler:
    """Methods named draw_* give arrays of the drawing backend, and the others of the data's."""

    def __init__(self, backend: Backend, draws: Draws, dtype: str = "float64") -> None:
        self.backend, self.draws = backend, draws
        self.plan, self.drawer = draws.plan, backend.drawer
        self.key = np.uint64(draws.key)
        self.ranked = draws.sampling != "independent"
        self.by_shuffle = isinstance(self.plan, Relabelling) and not self.plan.masked
        self.masked = isinstance(self.plan, Relabelling | SignFlips) and not self.by_shuffle
        self.tabulated = self.masked and backend.tabulates_masks
        self.dtype = "float64" if self.tabulated else dtype
        self._tables: dict[str, Array] = {}

    def table(self, name: str) -> Array:
        """One of the plan's arrays, sent to the device once."""
        if name not in self._tables:
            self._tables[name] = self.drawer.asarray(np.ascontiguousarray(getattr(self.plan, name)))
        return self._tables[name]

    def multiplies(self, term: Array) -> bool:
        """Whether a term's sums come from a matrix product, unless they are `tabulated`."""
        long_blocks = isinstance(self.plan, Blocks) and self.plan.length >= LEAST_ADDED_BLOCK
        wide = term.shape[0] > MOST_ADDED_FEATURES and not (self.by_shuffle or long_blocks)
        return wide or self.drawer is not self.backend

    def shuffles_in_place(self, term: Array) -> bool:
        """Whether a kernel adds as it shuffles."""
        shuffled = self.by_shuffle or (isinstance(self.plan, Shuffles) and not self.ranked)
        return shuffled and self.backend.has_scratch and term.shape[0] <= MOST_ADDED_FEATURES

    def epsilon(self, term: Array) -> float:
        """The precision that terms of this shape are added in. Only products use `dtype`."""
        return float(np.finfo(self.dtype if self.multiplies(term) else "float64").eps)

    @cached_property
    def _observed(self) -> Array:
        return self.drawer.as_indices(self.table("observed")[None, :])

    def kernel_arguments(self, batch: Batch) -> tuple[Any, ...]:
        """How the kernels for draws with replacement, for blocks and for shuffles begin."""
        plan, lead = self.plan, (self.key, batch.start)
        if isinstance(plan, Blocks):
            return (
                *lead,
                plan.starts,
                plan.fixed_length,
                self.table("survival"),
                self.table("guide"),
            )
        if isinstance(plan, Replacement):
            return *lead, self.table("bounds"), plan.omit_one
        return *lead, self.table("bounds")

    def _draw_ranks(self, batch: Batch) -> Array:
        if self.draws.sampling == "all":
            return self.drawer.arange(batch.start, batch.start + batch.rows).view(np.uint64)
        out = self.drawer.empty((batch.rows,), np.uint64)
        self.drawer.run("distinct_ranks", self.key, self.draws.count, batch.start, out)
        return out

    def draw_masks(self, batch: Batch) -> Array:
        """(resamples, groups, words). Under sign flips, a set bit is a flip."""
        return batch.once("masks", lambda: self._make_masks(batch))

    def _make_masks(self, batch: Batch) -> Array:
        drawer, plan, rows = self.drawer, self.plan, batch.rows
        words = (plan.n + 63) // 64
        if isinstance(plan, Relabelling):
            out = drawer.zeros((rows, plan.groups, words), np.uint64)
            design = self.table("bounds"), self.table("sizes")
            if self.ranked:
                ranks, binomials = self._draw_ranks(batch), self.table("binomials")
                drawer.run("ranked_group_masks", ranks, *design, binomials, out)
            else:
                drawer.run("group_masks", self.key, batch.start, *design, out)
        elif self.ranked:
            out = self._draw_ranks(batch).reshape(rows, 1, 1)
        else:
            out = drawer.empty((rows, 1, words), np.uint64)
            drawer.run("sign_masks", self.key, batch.start, out)
        return out

    def _shuffle(self, batch: Batch, out: Array) -> None:
        if self.ranked:
            self.drawer.run("ranked_shuffles", self._draw_ranks(batch), self.table("bounds"), out)
        else:
            self.drawer.shuffle(self.key, batch.start, self.table("bounds"), out)

    def _replace(self, batch: Batch, out: Array, *, counted: bool) -> None:
        kernel = "blocks" if isinstance(self.plan, Blocks) else "replacements"
        self.drawer.run(kernel, *self.kernel_arguments(batch), counted, out)

    def fill(self, batch: Batch, out: Array) -> None:
        """Write a batch's index matrix into an int32 array of the drawing backend."""
        plan = self.plan
        if isinstance(plan, Replacement | Blocks):
            self._replace(batch, out, counted=False)
        elif self.masked:
            self.drawer.run("mask_indices", self.draw_masks(batch), out)
        else:
            self._shuffle(batch, out)
            if isinstance(plan, Relabelling) and len(plan.sizes) > 1:
                out[...] = self.drawer.take(out, self._observed)[:, 0, :]

    def draw_indices(self, batch: Batch) -> Array:
        plan, drawer = self.plan, self.drawer
        if isinstance(plan, LeaveOut):
            slots = drawer.xp.arange(plan.n - plan.size, dtype=np.int32)
            gaps = drawer.arange(batch.start, batch.start + batch.rows) * plan.size
            return slots + (slots >= gaps[:, None].astype(np.int32)) * np.int32(plan.size)
        if isinstance(plan, Substitution):
            slots = drawer.arange(0, plan.n)
            own = drawer.arange(batch.start, batch.start + batch.rows)
            return drawer.as_indices(
                drawer.xp.where(slots == own[:, None], self.table("substitutes"), slots)
            )
        out = drawer.empty((batch.rows, plan.n), np.int32)
        self.fill(batch, out)
        return out

    def indices(self, batch: Batch) -> Array:
        """The (resamples, rows) index matrix. Sign flips have none."""
        return batch.once("indices", lambda: self.backend.asarray(self.draw_indices(batch)))

    def destinations(self, batch: Batch) -> Array:
        """A shuffle's indices; or for a relabelling, each row's match among the observed rows.

        That match is observed in the group which the resample gives to the row.
        """
        if not isinstance(self.plan, Relabelling):
            return self.indices(batch)

        def make() -> Array:
            indices = self.draw_indices(batch)
            matches = self.drawer.empty((batch.rows, self.plan.n), np.int32)
            matches[self.drawer.arange(0, batch.rows)[:, None], indices] = self.table("observed")
            return self.backend.asarray(matches)

        return batch.once("destinations", make)

    def draw_weights(self, batch: Batch, groups: int, on: int, off: int) -> Array:
        """(groups, resamples, n): counts, or `on` for members and flips and `off` for the rest."""
        if isinstance(self.plan, Replacement | Blocks):
            out = self.drawer.zeros((1, batch.rows, self.plan.n), np.int32)
            self._replace(batch, out[0], counted=True)
            return out
        if isinstance(self.plan, LeaveOut | Substitution):
            assert self.plan.count == self.plan.n
            slots = self.drawer.arange(0, self.plan.n)
            own = slice(batch.start, batch.start + batch.rows)
            out = (slots != slots[None, own, None]).astype(np.int32)
            if isinstance(self.plan, Substitution):
                out += slots == self.table("substitutes")[own, None]
            return out
        if self.by_shuffle:
            slots = self.draw_indices(batch).argsort(axis=1)
            cuts = self.table("cuts")[:, None, None]
            return ((cuts[:groups] <= slots) & (slots < cuts[1 : groups + 1])).astype(np.int32)
        out = self.drawer.empty((groups, batch.rows, self.plan.n), np.int32)
        self.drawer.run("mask_weights", self.draw_masks(batch), on, off, out)
        return out

    def counts(self, batch: Batch, clusters: Segments | None = None) -> Array:
        """(resamples, n): how often each unit is drawn, is in the first group, or keeps its sign.

        If the units are `clusters`, it gives each row its cluster's count.
        """
        if clusters is not None:
            return batch.once("row counts", lambda: clusters.spread(self.counts(batch)))
        on, off = (0, 1) if isinstance(self.plan, SignFlips) else (1, 0)
        return batch.once(
            "counts", lambda: self.backend.asarray(self.draw_weights(batch, 1, on, off)[0])
        )

    @property
    def has_independent_rows(self) -> bool:
        plan = self.plan
        return isinstance(plan, Replacement) and len(plan.bounds) == 2 and not plan.omit_one

    def neighbouring_order_statistics(self, batch: Batch, j: int) -> Array:
        """(2, resamples): the j-th smallest row drawn, and the next, for independent rows.

        Always drawn on the CPU: logarithms round differently on a GPU, and the work is slight.
        """
        out = np.empty((2, batch.rows), np.int64)
        design = self.key, batch.start, self.plan.n, j
        CPU.run("neighbouring_order_statistics", *design, out)
        return self.backend.asarray(out)
