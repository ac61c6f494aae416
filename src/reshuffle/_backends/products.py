"""Each resample's sums of products, in which one factor stays put and the other is rearranged."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from reshuffle._arrays import Array, ranges_of, total, widened
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._backends.sums import (
    Sums,
    adds,
    group_sums,
    in_product_dtype,
    product_cost,
    stacked_sums,
    weight_matrix,
)
from reshuffle._plans import Relabelling, SignFlips

# Fixed (features, n) terms, each with its (features or 1, n) partners.
Products: TypeAlias = Sequence[tuple[Array, Sequence[Array]]]


def _pairs(products: Products) -> list[tuple[Array, Array]]:
    return [(term, partner) for term, partners in products for partner in partners]


def _cut(sums: Array, products: Products) -> list[Array]:
    return [sums[:, own, :] for own in ranges_of(len(partners) for _, partners in products)]


def _by_cell(source: Resampler, plan: Relabelling, partners: Sequence[Array]) -> Array:
    """Their values in each group of each stratum: (partners, groups · strata)."""
    backend, xp = source.backend, source.backend.xp
    # A row of each cell. An empty cell's is never used.
    rows = backend.asarray(plan.cell_starts.clip(max=plan.n - 1))
    return xp.concat([xp.take(x, rows, axis=-1) for x in partners])


def _two_group_products(source: Resampler, plan: Relabelling, products: Products) -> Sums:
    """As if every row were in the second group, plus what the first group's members gain."""
    xp, count = source.backend.xp, len(plan.sizes)
    strata = Segments(source.backend, np.repeat(np.arange(count), plan.sizes.sum(axis=1)))
    gains, bases = [], []
    for term, partner in _pairs(products):
        values = _by_cell(source, plan, [partner])
        first, second = strata.spread(values[:, :count]), strata.spread(values[:, count:])
        gains.append(term * (first - second))
        bases.append(total(term * second))
    sums, base = stacked_sums(source, gains), xp.stack(bases, axis=1)
    return Sums(lambda batch: _cut(sums.read(batch)[0] + base, products), sums.cost)


def _cell_products(source: Resampler, plan: Relabelling, products: Products) -> Sums:
    """A row meets one value for each group of its stratum, so sums over those cells are enough."""
    values = [_by_cell(source, plan, partners) for _, partners in products]
    sums = group_sums(source, [term for term, _ in products], plan.groups, by_stratum=True)

    def read(batch: Batch) -> list[Array]:
        return [own @ cells for own, cells in zip(values, sums.read(batch), strict=True)]

    results = len(_pairs(products)) * products[0][0].shape[0]
    nanoseconds = sums.cost.nanoseconds + results * (2 + 0.03 * plan.sizes.size)
    return Sums(read, Cost(sums.cost.bytes + 32 * results, nanoseconds, sums.cost.least_rows, True))


def _multiplied_products(source: Resampler, products: Products) -> Sums:
    """All of a fixed term's partners share one matrix product, which reads that term once."""
    backend, xp, n = source.backend, source.backend.xp, source.plan.n
    features, count = products[0][0].shape[0], len(_pairs(products))
    cast = [
        (in_product_dtype(source, a), in_product_dtype(source, xp.concat(list(each))))
        for a, each in products
    ]

    def moved(batch: Batch, rows: Array) -> Array:
        if isinstance(source.plan, SignFlips):
            return xp.reshape(rows[:, None, :] * weight_matrix(source, batch), (-1, n))
        return xp.reshape(backend.take(rows, source.destinations(batch)), (-1, n))

    def read(batch: Batch) -> list[Array]:
        return [
            xp.reshape(
                term @ batch.once(at, partial(moved, batch, rows)).T, (features, -1, batch.rows)
            )
            for at, (term, rows) in enumerate(cast)
        ]

    return Sums(read, product_cost(source, features, count, count))


def _added_products(source: Resampler, products: Products) -> Sums:
    backend, xp, n, pairs = source.backend, source.backend.xp, source.plan.n, _pairs(products)
    features = pairs[0][0].shape[0]
    columns = features * len(pairs)
    if source.drawer is not backend:

        def take_and_add(batch: Batch) -> list[Array]:
            taken = (a[:, None, :] * backend.take(b, source.destinations(batch)) for a, b in pairs)
            return _cut(xp.stack([xp.sum(x, axis=-1) for x in taken], axis=1), products)

        return Sums(take_and_add, Cost(16.0 * features * n, 2.0 * columns * n))
    left, right = (
        source.drawer.pack([widened(pair[at], features) for pair in pairs]) for at in (0, 1)
    )
    fused = source.shuffles_in_place(pairs[0][0]) and not source.by_shuffle

    def add(batch: Batch) -> list[Array]:
        kernel = "shuffled_products" if fused else "indexed_products"
        orders = source.kernel_arguments(batch) if fused else (source.destinations(batch),)
        sums = source.drawer.add(kernel, (columns, batch.rows), *orders, left, right)
        return _cut(sums.reshape(len(pairs), features, batch.rows).swapaxes(0, 1), products)

    row_bytes = 48.0 * columns + (0 if fused else 20 * n)
    return Sums(add, Cost(row_bytes, (0.8 + 0.06 * columns) * n + 100 * source.ranked))


def products_of(source: Resampler, products: Products) -> Sums:
    """For each fixed term, Σ term · rearranged partner: (features, partners, resamples).

    Partners are shuffled, relabelled or have their signs flipped, as the plan says. If they are
    relabelled, they must be (1, n), and constant within each stratum's group.
    """
    (term, partners), plan = products[0], source.plan
    if isinstance(plan, Relabelling):
        # A small group has large values. Giving them to every row would round its ties apart.
        if plan.groups == 2 and (plan.sizes[:, 0] <= 8 * plan.sizes[:, 1]).all():
            return _two_group_products(source, plan, products)
        # A cell's sum costs as much as about 16 rows of one partner's matrix product.
        small_cells = 16 * plan.sizes.size * len(products) > plan.n * len(_pairs(products))
        if adds(source, term) and not (small_cells and source.multiplies(term)):
            return _cell_products(source, plan, products)
    # Tiles share a batch's rearranged partners, so those must be every feature's.
    if partners[0].shape[0] == 1 < term.shape[0] and source.multiplies(term):
        return _multiplied_products(source, products)
    if not isinstance(plan, SignFlips):
        return _added_products(source, products)
    sums = stacked_sums(source, [a * b for a, b in _pairs(products)])
    return Sums(lambda batch: _cut(sums.read(batch)[0], products), sums.cost)
