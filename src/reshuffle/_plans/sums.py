"""Ways to add terms up over each resample that serve more than one plan."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from reshuffle._arrays import Array, ranges_of, widened
from reshuffle._backends import Cost
from reshuffle._engine.loop import Batch

if TYPE_CHECKING:
    from reshuffle._plans.resampler import Resampler

# A tile's products, over all its terms and groups, run best at about this many columns.
PRODUCT_COLUMNS = 1024

# Fixed (features, n) terms, each with its (features or 1, n) partners.
Products: TypeAlias = Sequence[tuple[Array, Sequence[Array]]]


class Sums(NamedTuple):
    # For each term, (features, groups or partners, resamples).
    read: Callable[[Batch], Sequence[Array]]
    cost: Cost


def by_term(add: Callable[[Batch], Array], terms: Sequence[Array], cost: Cost) -> Sums:
    """From a kernel's (terms · features, ..., resamples) sums."""
    shape = len(terms), terms[0].shape[0], -1
    return Sums(lambda batch: list(add(batch).reshape(*shape, batch.rows)), cost)


def cell_cost(n: int, columns: int, cells: int, other_bytes: float, nanoseconds: float) -> Cost:
    sums = columns * cells
    # Many resamples repay the making of tables, and the calls that finish each score. Fewer keep
    # their sums in cache.
    rows = 2048 if sums < 128 else 512 if sums < 4096 else 128
    partial_sums = n / 64 * columns * min(cells, 8)  # A GPU's threads each keep their own.
    return Cost(48 * sums + partial_sums + other_bytes, nanoseconds + 2 * sums, rows)


def _product_cost(resampler: "Resampler", features: int, products: int, matrices: int) -> Cost:
    """Of this many (features, resamples) products, with this many matrices of weights."""
    n, results = resampler.plan.n, resampler.backend.product_bytes * features * products
    nanoseconds = matrices * n + products * features * (0.03 * n + 2)
    rows = min(max(PRODUCT_COLUMNS // products, 32), 512, 4 * features * products + 32)
    return Cost(12.0 * n * matrices + results, nanoseconds, rows, uses_blas=True)


def _in_product_dtype(resampler: "Resampler", x: Array) -> Array:
    xp = resampler.backend.xp
    return xp.astype(x, getattr(xp, resampler.dtype), copy=False)


def multiplied_sums(resampler: "Resampler", terms: Sequence[Array], groups: int) -> Sums:
    xp, features = resampler.backend.xp, terms[0].shape[0]
    terms = [_in_product_dtype(resampler, term) for term in terms]

    def read(batch: Batch) -> list[Array]:
        weights = resampler.weights(batch, groups).T
        return [xp.reshape(term @ weights, (features, groups, -1)) for term in terms]

    return Sums(read, _product_cost(resampler, features, groups * len(terms), groups))


def pairs_of(products: Products) -> list[tuple[Array, Array]]:
    return [(term, partner) for term, partners in products for partner in partners]


def by_partner(sums: Array, products: Products) -> list[Array]:
    """From (features, pairs, resamples)."""
    return [sums[:, own, :] for own in ranges_of(len(partners) for _, partners in products)]


def multiplied_products(resampler: "Resampler", products: Products) -> Sums:
    """All of a fixed term's partners share one matrix product, which reads that term once."""
    xp, plan, cast = resampler.backend.xp, resampler.plan, partial(_in_product_dtype, resampler)
    features, count = products[0][0].shape[0], len(pairs_of(products))
    factors = [(cast(term), cast(xp.concat(list(partners)))) for term, partners in products]

    def read(batch: Batch) -> list[Array]:
        moved = (
            batch.once(at, partial(plan.rearranged, resampler, batch, partners))
            for at, (_, partners) in enumerate(factors)
        )
        return [
            xp.reshape(term @ xp.reshape(x, (-1, plan.n)).T, (features, -1, batch.rows))
            for (term, _), x in zip(factors, moved, strict=True)
        ]

    return Sums(read, _product_cost(resampler, features, count, count))


def added_products(
    resampler: "Resampler", products: Products, drawing: Callable[[Batch], Any] | None = None
) -> Sums:
    """`drawing` gives the first arguments of a kernel that shuffles as it adds."""
    backend, drawer, n = resampler.backend, resampler.drawer, resampler.plan.n
    xp, pairs, features = backend.xp, pairs_of(products), products[0][0].shape[0]
    columns = features * len(pairs)
    if drawer is not backend:

        def take_and_add(batch: Batch) -> list[Array]:
            each = (
                a[:, None, :] * backend.take(b, resampler.destinations(batch)) for a, b in pairs
            )
            return by_partner(xp.stack([xp.sum(x, axis=-1) for x in each], axis=1), products)

        return Sums(take_and_add, Cost(16.0 * features * n, 2.0 * columns * n))
    left, right = (drawer.pack([widened(pair[at], features) for pair in pairs]) for at in (0, 1))

    def add(batch: Batch) -> list[Array]:
        kernel = "shuffled_products" if drawing else "indexed_products"
        orders = drawing(batch) if drawing else (resampler.destinations(batch),)
        sums = drawer.add(kernel, (columns, batch.rows), *orders, left, right)
        return by_partner(sums.reshape(len(pairs), features, batch.rows).swapaxes(0, 1), products)

    row_bytes = 48.0 * columns + (0 if drawing else 20 * n)
    return Sums(add, Cost(row_bytes, (0.8 + 0.06 * columns) * n + 100 * resampler.ranked))
