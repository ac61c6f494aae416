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


def _bit_weights(source: Resampler) -> tuple[int, int]:
    """The weights of a mask's set bits and its clear ones."""
    return (-1, 1) if isinstance(source.plan, SignFlips) else (1, 0)


def _usual_groups(source: Resampler) -> range:
    return range(source.plan.groups - 1 if isinstance(source.plan, Relabelling) else 1)


def _cast(source: Resampler, x: Array) -> Array:
    xp = source.backend.xp
    return xp.astype(x, getattr(xp, source.dtype), copy=False)


def _weights(source: Resampler, batch: Batch, groups: range) -> Array:
    """(groups · resamples, n), for terms to be multiplied by."""
    drawn = max(groups.stop, _usual_groups(source).stop)

    def make() -> Array:
        weights = source.draw_weights(batch, drawn, *_bit_weights(source))
        return source.backend.asarray(weights.reshape(-1, source.plan.n).astype(source.dtype))

    weights = batch.once(("weights", drawn), make)
    return weights[groups.start * batch.rows : groups.stop * batch.rows, :]


def _product_cost(n: int, features: int, products: int, matrices: int) -> Cost:
    """Of this many (features, resamples) products, with this many matrices of weights."""
    nanoseconds = matrices * n + products * features * (0.03 * n + 2)
    rows = min(max(PRODUCT_COLUMNS // products, 32), 512, 4 * features * products + 32)
    return Cost(12.0 * n * matrices + 32 * features * products, nanoseconds, rows, uses_blas=True)


def sums_of(source: Resampler, terms: Sequence[Array], groups: range | None = None) -> Sums:
    """For each (features, n) term, an array of its sums: (features, groups, resamples).

    Sign flips give the signed sum. A relabelling's `groups` are by default all but the last.
    """
    groups = groups or _usual_groups(source)
    # A CPU's tables of partial sums are quicker than its matrix product, however many features.
    if not source.multiplies(terms[0]) or (source.masked and source.backend is CPU):
        return _added(source, terms, groups)
    xp, features, count = source.backend.xp, terms[0].shape[0], len(groups)
    terms = [_cast(source, term) for term in terms]

    def read(batch: Batch) -> list[Array]:
        weights = _weights(source, batch, groups).T
        return [xp.reshape(term @ weights, (features, count, -1)) for term in terms]

    return Sums(read, _product_cost(source.plan.n, features, count * len(terms), count))


def _added(source: Resampler, terms: Sequence[Array], chosen: range) -> Sums:
    drawer, plan, n, groups = source.drawer, source.plan, source.plan.n, len(chosen)
    features, columns = terms[0].shape[0], terms[0].shape[0] * len(terms)
    stacked = drawer.xp.concat(terms) if len(terms) > 1 else terms[0]
    if isinstance(plan, Blocks):
        once = running_total(stacked, from_zero=True)
        stacked = drawer.xp.concat([once[:, :-1], once + once[:, -1:]], axis=-1)
    counted = (
        drawer is CPU and isinstance(plan, Replacement) and (columns > 2 or n > MOST_CACHED_ROWS)
    )
    packed = (
        drawer.xp.ascontiguousarray(stacked) if counted or source.masked else drawer.pack(stacked)
    )

    def add(batch: Batch) -> Array:
        shape = columns, groups, batch.rows
        if isinstance(plan, Replacement | Blocks):
            kernel = "block_sums" if isinstance(plan, Blocks) else "replacement_sums"
            kernel = "counted_sums" if counted else kernel
            return drawer.add(
                kernel, (columns, batch.rows), *source.kernel_arguments(batch), packed
            )
        if source.by_shuffle:
            cuts = source.table("cuts")[chosen.start :]
            return drawer.add("indexed_sums", shape, source.indices(batch), cuts, packed)
        masks = drawer.xp.ascontiguousarray(source.draw_masks(batch)[:, chosen.start :])
        return drawer.add("mask_sums", shape, masks, *map(float, _bit_weights(source)), packed)

    sum_bytes = (48.0 + n / 64) * columns * groups
    if isinstance(plan, Replacement | Blocks):
        each = 3 / plan.length if isinstance(plan, Blocks) else 0.35
        cost = Cost(sum_bytes, (each * n + 4) * columns)
    elif source.by_shuffle:
        cost = Cost(sum_bytes + 4 * n, (1 + 0.4 * columns) * n)
    else:
        drawing = 40 * source.ranked + (0 if isinstance(plan, SignFlips) else 0.1 * n + 40)
        nanoseconds = groups * (drawing + 0.04 * n + (0.006 * n + 2) * columns)
        cost = Cost(sum_bytes + (groups + 1) * n / 8, nanoseconds, 2048 if columns < 128 else 512)
    return Sums(lambda batch: list(add(batch).reshape(-1, features, groups, batch.rows)), cost)


def stacked_sums(source: Resampler, terms: Sequence[Array], group: range | None = None) -> Sums:
    """Under sign flips, or of one group, as one (features, terms, resamples) array."""
    sums = sums_of(source, terms, group)
    return Sums(lambda batch: [source.backend.xp.concat(sums.read(batch), axis=1)], sums.cost)


def _pairs(products: Products) -> list[tuple[Array, Array]]:
    return [(term, partner) for term, partners in products for partner in partners]


def _cut(sums: Array, products: Products) -> list[Array]:
    cuts = accumulate((len(partners) for _, partners in products), initial=0)
    return [sums[:, start:stop, :] for start, stop in pairwise(cuts)]


def _few_group_products(source: Resampler, plan: Relabelling, products: Products) -> Sums:
    """A row meets one value for each group of its stratum, so the groups' sums are enough."""
    backend, xp, pairs = source.backend, source.backend.xp, _pairs(products)
    # A row of each cell. An empty cell's is never used.
    cells = bounds_of(plan.sizes.ravel())[:-1].clip(max=plan.n - 1).reshape(plan.sizes.shape)
    *firsts, last = (backend.asarray(x.repeat(plan.sizes.sum(axis=1))) for x in cells.T)
    in_last = [xp.take(b, last, axis=-1) for _, b in pairs]
    rests = xp.stack([total(a * b) for (a, _), b in zip(pairs, in_last, strict=True)], axis=1)

    def gains(group: int) -> Sums:
        each = zip(pairs, in_last, strict=True)
        terms = [a * (xp.take(b, firsts[group], axis=-1) - rest) for (a, b), rest in each]
        return stacked_sums(source, terms, range(group, group + 1))

    sums = [gains(group) for group in _usual_groups(source)]
    cost = Cost.in_turn([x.cost for x in sums], 8 * rests.shape[0] * len(pairs))
    return Sums(lambda batch: _cut(sum((x.read(batch)[0] for x in sums), rests), products), cost)


def _multiplied_products(source: Resampler, products: Products) -> Sums:
    """All of a fixed term's partners share one matrix product, which reads that term once."""
    backend, xp, n = source.backend, source.backend.xp, source.plan.n
    features, count = products[0][0].shape[0], len(_pairs(products))
    cast = [(_cast(source, a), _cast(source, xp.concat(list(each)))) for a, each in products]

    def moved(batch: Batch, rows: Array) -> Array:
        if isinstance(source.plan, SignFlips):
            return xp.reshape(rows[:, None, :] * _weights(source, batch, range(1)), (-1, n))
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
    sums = stacked_sums(source, [a * b for a, b in _pairs(products)])
    return Sums(lambda batch: _cut(sums.read(batch)[0], products), sums.cost)
