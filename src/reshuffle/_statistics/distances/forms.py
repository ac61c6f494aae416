"""Quadratic forms w′·M·w, where resampling rearranges w: a group's indicator, or any column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, dot, row_major
from reshuffle._backends import Cost
from reshuffle._backends.cpu.packing import LANES
from reshuffle._engine import LONGEST_BATCH_NANOSECONDS
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._plans.relabelling import Relabelling
from reshuffle._statistics.distances.pairs import Pairs, diagonal

# A batch this large repays a pass over the matrix, even one that makes it.
BATCH = 512
# Tables of partial sums take a pass for each group but one. With more, compare labels.
MOST_TABLED_GROUPS = 5


def forms_cost(pairs: Pairs, passes: float, row_bytes: float, *, uses_blas: bool = True) -> Cost:
    """Of this many passes over the upper triangle, with this many bytes for each row."""
    nanoseconds = pairs.n * (0.015 * passes * pairs.n + row_bytes / 4)
    if pairs.held is not None and uses_blas:
        return Cost(row_bytes * pairs.n, nanoseconds, max(int(BATCH / passes), 96), True)
    # Short batches would spend their time on making the matrix, or its tables, again.
    nanoseconds = min(nanoseconds, LONGEST_BATCH_NANOSECONDS / BATCH)
    return Cost(row_bytes * pairs.n, nanoseconds, BATCH, uses_blas)


def weighted_forms(pairs: Pairs, weights: Array) -> Array:
    """(..., n) weights give (..., 1). The part under the diagonal is never read."""
    xp, sums = pairs.backend.xp, 0.0
    flat = xp.reshape(weights, (-1, pairs.n))
    for rows, stripe in pairs.stripes():
        own, height = flat[:, rows], stripe.shape[0]
        products = own @ stripe[:, :height]
        if rows.stop < pairs.n:
            products += 2 * (flat[:, rows.stop :] @ stripe[:, height:].T)
        sums = sums + as_float(dot(products, own))
    return xp.reshape(sums, (*weights.shape[:-1], 1))


def rearranging(resampler: Resampler, columns: Array) -> Callable[[Batch], Array]:
    """From a batch to the (k, resamples, n) columns that the rows meet, in the rows' own order."""
    backend, rows = resampler.backend, resampler.units.rows
    ordered = resampler.in_order(columns)
    if rows is None:
        return lambda batch: backend.take(ordered, resampler.destinations(batch))
    back = backend.as_indices(np.argsort(rows)[None, :])
    return lambda batch: backend.take(
        ordered, backend.take(resampler.destinations(batch), back)[:, 0, :]
    )


class GroupForms(NamedTuple):
    """Sums over each group's own block of the matrix. Each is (resamples, groups)."""

    entries: Array
    squares: Array
    diagonal: Array
    diagonal_squares: Array


def group_forms(
    pairs: Pairs, resampler: Resampler, *, squares: bool
) -> tuple[Callable[[Array], GroupForms], Cost]:
    """From a relabelling's index matrix. Without `squares`, only the entries' sums are made."""
    backend, plan, n = resampler.backend, resampler.plan, pairs.n
    assert isinstance(plan, Relabelling)
    rows = backend.as_indices(
        np.arange(n) if resampler.units.rows is None else resampler.units.rows
    )
    xp, cuts = backend.xp, backend.asarray(plan.cuts)

    def by_kernel(indices: Array) -> GroupForms:
        if plan.groups <= MOST_TABLED_GROUPS:
            lister, kernel = "listed_masks", "tabled_within"
            groups = backend.zeros((-(-n // 64), plan.groups, len(indices)), np.uint64)
        else:
            lister, kernel = "listed_labels", "compared_within"
            groups = backend.zeros((-(-len(indices) // LANES), n, LANES), np.uint16)
        resampler.drawer.run(lister, indices, cuts, rows, groups)
        out = backend.zeros((len(indices), plan.groups, 4), np.float64)
        for own, stripe in pairs.stripes():
            resampler.drawer.run(kernel, row_major(stripe), own.start, groups, squares, out)
        # With the groups outermost in memory, NumPy adds them up in a few long loops.
        return GroupForms(*np.ascontiguousarray(out.T).mT)

    def by_products(indices: Array) -> GroupForms:
        slots = xp.argsort(backend.take(rows[None, :], indices)[0, ...], axis=1)[:, None, :]
        members = as_float((cuts[:-1, None] <= slots) & (slots < cuts[1:, None]))
        sums = [weighted_forms(pairs, members), None, None, None]
        if squares:
            own = diagonal(pairs.held)
            sums[1] = weighted_forms(pairs.mapped(xp.square), members)
            sums[2:] = dot(members, own), dot(members, own * own)
        return GroupForms(*(x if x is None else x[..., 0] for x in sums))

    if backend.has_scratch:
        passes = min(plan.groups - 1, MOST_TABLED_GROUPS) / 2
        return by_kernel, forms_cost(pairs, passes, 5 + 600 * plan.groups / n, uses_blas=False)
    return by_products, forms_cost(pairs, plan.groups * (1 + squares), 24 + 20 * plan.groups)
