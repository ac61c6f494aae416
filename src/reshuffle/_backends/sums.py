"""Each resample's sums: by a kernel that draws and adds, or for many features by a product."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

from reshuffle._arrays import Array, running_total, total, widened
from reshuffle._backends.base import Cost
from reshuffle._backends.cpu import CPU
from reshuffle._backends.resampler import MOST_ADDED_FEATURES, Batch, Resampler
from reshuffle._plans import Blocks, Relabelling, Replacement, Shuffles, SignFlips, bounds_of

# A tile's products, over all its terms and groups, run best at about this many columns.
PRODUCT_COLUMNS = 1024
# Past this, drawing values at random misses the cache, and counting draws in bytes does not.
MOST_CACHED_ROWS = 2**17


# Fixed (features, n) terms, each with its (features or 1, n) partners.
Products: TypeAlias = Sequence[tuple[Array, Sequence[Array]]]


class Sums(NamedTuple):
    read: Callable[[Batch], Sequence[Array]]
    cost: Cost


def _layout(source: Resampler, every_group: bool = False) -> tuple[int, int, int]:
    """The groups to add up, and the weights of a set bit and a clear one."""
    plan = source.plan
    if isinstance(plan, Relabelling):
        return plan.groups - (not every_group), 1, 0
    return (1, -1, 1) if isinstance(plan, SignFlips) else (1, 1, 0)


def _cast(source: Resampler, x: Array) -> Array:
    xp = source.backend.xp
    return xp.astype(x, getattr(xp, source.dtype), copy=False)


def _weights(source: Resampler, batch: Batch, layout: tuple[int, int, int]) -> Array:
    """(groups · resamples, n), for terms to be multiplied by."""

    def make() -> Array:
        weights = source.draw_weights(batch, *layout).reshape(-1, source.plan.n)
        return source.backend.asarray(weights.astype(source.dtype))

    return batch.once(layout, make)


def _product_cost(n: int, features: int, products: int, matrices: int) -> Cost:
    """Of this many (features, resamples) products, with this many matrices of weights."""
    nanoseconds = matrices * n + products * features * (0.03 * n + 2)
    rows = min(max(PRODUCT_COLUMNS // products, 32), 512, 4 * features * products + 32)
    return Cost(12.0 * n * matrices + 32 * features * products, nanoseconds, rows, uses_blas=True)


def sums_of(source: Resampler, terms: Sequence[Array], *, every_group: bool = False) -> Sums:
    """For each (features, n) term, an array of its sums: (features, groups, resamples).

    Sign flips give the signed sum, and a relabelling leaves out the last group unless
    `every_group` is set.
    """
    layout = _layout(source, every_group)
    if not source.multiplies(terms[0]):
        return _added(source, terms, layout)
    xp, features, groups = source.backend.xp, terms[0].shape[0], layout[0]
    terms = [_cast(source, term) for term in terms]

    def read(batch: Batch) -> list[Array]:
        weights = _weights(source, batch, layout).T
        return [xp.reshape(term @ weights, (features, groups, -1)) for term in terms]

    return Sums(read, _product_cost(source.plan.n, features, groups * len(terms), groups))


def _added(source: Resampler, terms: Sequence[Array], layout: tuple[int, int, int]) -> Sums:
    drawer, plan, n, (groups, on, off) = source.drawer, source.plan, source.plan.n, layout
    features, columns = terms[0].shape[0], terms[0].shape[0] * len(terms)
    stacked = drawer.xp.concat(terms) if len(terms) > 1 else terms[0]
    if isinstance(plan, Blocks):
        once = running_total(stacked, from_zero=True)
        stacked = drawer.xp.concat([once[:, :-1], once + once[:, -1:]], axis=-1)
    counted = (
        drawer is CPU and isinstance(plan, Replacement) and (columns > 2 or n > MOST_CACHED_ROWS)
    )
    packed = drawer.xp.ascontiguousarray(stacked) if counted else drawer.pack(stacked)

    def add(batch: Batch) -> Array:
        shape = columns, groups, batch.rows
        if isinstance(plan, Replacement | Blocks):
            kernel = "block_sums" if isinstance(plan, Blocks) else "replacement_sums"
            kernel = "counted_sums" if counted else kernel
            return drawer.add(
                kernel, (columns, batch.rows), *source.kernel_arguments(batch), packed
            )
        if source.by_shuffle:
            return drawer.add(
                "indexed_sums", shape, source.indices(batch), source.table("cuts"), packed
            )
        return drawer.add("mask_sums", shape, source.draw_masks(batch), 1.0 * on, 1.0 * off, packed)

    sum_bytes = (48.0 + n / 64) * columns * groups
    if isinstance(plan, Replacement | Blocks):
        each = 3 / plan.length if isinstance(plan, Blocks) else 0.35
        cost = Cost(sum_bytes, (each * n + 4) * columns)
    elif source.by_shuffle:
        cost = Cost(sum_bytes + 4 * n, (1 + 0.4 * columns) * n)
    else:
        drawing = 40 * source.ranked + (0 if isinstance(plan, SignFlips) else 0.1 * n + 40)
        nanoseconds = groups * (drawing + (0.025 * n + 3) * columns)
        cost = Cost(sum_bytes + (groups + 1) * n / 8, nanoseconds, 2048)
    return Sums(lambda batch: list(add(batch).reshape(len(terms), features, groups, -1)), cost)


def signed_sums(source: Resampler, terms: Sequence[Array]) -> Sums:
    """Under sign flips, as one (features, terms, resamples) array."""
    sums = sums_of(source, terms)
    return Sums(lambda batch: [source.backend.xp.concat(sums.read(batch), axis=1)], sums.cost)


def _pairs(products: Products) -> list[tuple[Array, Array]]:
    return [(term, partner) for term, partners in products for partner in partners]


def _cut(sums: Array, products: Products) -> list[Array]:
    cuts = accumulate((len(partners) for _, partners in products), initial=0)
    return [sums[:, start:stop, :] for start, stop in pairwise(cuts)]


def _few_group_products(source: Resampler, plan: Relabelling, products: Products) -> Sums:
    """A row meets one value for each group of its stratum, so the groups' sums are enough."""
    backend, xp, pairs, others = (
        source.backend,
        source.backend.xp,
        _pairs(products),
        range(plan.groups - 1),
    )
    # A row of each cell. An empty cell's is never used.
    cells = bounds_of(plan.sizes.ravel())[:-1].clip(max=plan.n - 1).reshape(plan.sizes.shape)
    *firsts, last = (backend.asarray(x.repeat(plan.sizes.sum(axis=1))) for x in cells.T)
    terms = [
        a * (xp.take(b, x, axis=-1) - xp.take(b, last, axis=-1)) for x in firsts for a, b in pairs
    ]
    rests = xp.stack([total(a * xp.take(b, last, axis=-1)) for a, b in pairs], axis=1)
    sums = sums_of(source, terms)

    def read(batch: Batch) -> list[Array]:
        each, added = sums.read(batch), rests
        for group in others:
            own = each[group * len(pairs) : (group + 1) * len(pairs)]
            added = added + xp.stack([x[:, group, :] for x in own], axis=1)
        return _cut(added, products)

    return Sums(read, sums.cost)


def _multiplied_products(source: Resampler, products: Products) -> Sums:
    """All of a fixed term's partners share one matrix product, which reads that term once."""
    backend, xp, n = source.backend, source.backend.xp, source.plan.n
    features, count = products[0][0].shape[0], len(_pairs(products))
    cast = [(_cast(source, a), _cast(source, xp.concat(list(each)))) for a, each in products]

    def moved(batch: Batch, rows: Array) -> Array:
        if isinstance(source.plan, SignFlips):
            return xp.reshape(rows[:, None, :] * _weights(source, batch, _layout(source)), (-1, n))
        return xp.reshape(backend.take(rows, source.destinations(batch)), (-1, n))

    def read(batch: Batch) -> list[Array]:
        return [
            xp.reshape(
                term @ batch.once(at, partial(moved, batch, rows)).T, (features, -1, batch.rows)
            )
            for at, (term, rows) in enumerate(cast)
        ]

    return Sums(read, _product_cost(n, features, count, count))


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
        xp.ascontiguousarray(xp.concat([widened(pair[at], features) for pair in pairs]))
        for at in (0, 1)
    )
    # A GPU has nowhere but the index matrix to shuffle in.
    fused = backend is CPU and features <= MOST_ADDED_FEATURES
    fused &= isinstance(source.plan, Shuffles) and not source.ranked

    def add(batch: Batch) -> list[Array]:
        kernel = "shuffled_products" if fused else "indexed_products"
        orders = source.kernel_arguments(batch) if fused else (source.destinations(batch),)
        sums = source.drawer.add(kernel, (columns, batch.rows), *orders, left, right)
        return _cut(sums.reshape(len(pairs), features, batch.rows).swapaxes(0, 1), products)

    row_bytes = 48.0 * columns + (0 if fused else 20 * n)
    return Sums(add, Cost(row_bytes, (0.6 + 0.3 * columns) * n + 100 * source.ranked))


def products_of(source: Resampler, products: Products) -> Sums:
    """For each fixed term, Σ term · rearranged partner: (features, partners, resamples).

    Partners are shuffled, relabelled or have their signs flipped, as the plan says. If they are
    relabelled, they must be constant within each stratum's group.
    """
    (term, partners), plan = products[0], source.plan
    if isinstance(plan, Relabelling) and plan.groups <= 3:
        return _few_group_products(source, plan, products)
    # Tiles share a batch's rearranged partners, so those must be every feature's.
    if partners[0].shape[0] == 1 < term.shape[0] and source.multiplies(term):
        return _multiplied_products(source, products)
    if not isinstance(plan, SignFlips):
        return _added_products(source, products)
    sums = signed_sums(source, [a * b for a, b in _pairs(products)])
    return Sums(lambda batch: _cut(sums.read(batch)[0], products), sums.cost)
