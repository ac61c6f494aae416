"""Each resample's sums: by a kernel that draws and adds, or for many features by a product."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reshuffle._arrays import Array, running_total
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._plans import Blocks, Relabelling, Replacement, SignFlips, bounds_of

# A tile's products, over all its terms and groups, run best at about this many columns.
PRODUCT_COLUMNS = 1024
# Past this, drawing values at random misses the cache, and counting draws in bytes does not.
MOST_CACHED_ROWS = 2**17


class Sums(NamedTuple):
    read: Callable[[Batch], Sequence[Array]]
    cost: Cost


def _bit_weights(source: Resampler) -> tuple[int, int]:
    """The weights of a mask's set bits and its clear ones."""
    return (-1, 1) if isinstance(source.plan, SignFlips) else (1, 0)


def in_product_dtype(source: Resampler, x: Array) -> Array:
    xp = source.backend.xp
    return xp.astype(x, getattr(xp, source.dtype), copy=False)


def weight_matrix(source: Resampler, batch: Batch, groups: int = 1) -> Array:
    """(groups · resamples, n), for terms to be multiplied by."""

    def make() -> Array:
        weights = source.draw_weights(batch, groups, *_bit_weights(source))
        return source.backend.asarray(weights.reshape(-1, source.plan.n).astype(source.dtype))

    return batch.once(("weights", groups), make)


def product_cost(source: Resampler, features: int, products: int, matrices: int) -> Cost:
    """Of this many (features, resamples) products, with this many matrices of weights."""
    n, results = source.plan.n, source.backend.product_bytes * features * products
    nanoseconds = matrices * n + products * features * (0.03 * n + 2)
    rows = min(max(PRODUCT_COLUMNS // products, 32), 512, 4 * features * products + 32)
    return Cost(12.0 * n * matrices + results, nanoseconds, rows, uses_blas=True)


def adds(source: Resampler, term: Array) -> bool:
    """Whether a kernel gives the sums, and not a matrix product."""
    return source.tabulated or not source.multiplies(term)


def sums_of(source: Resampler, terms: Sequence[Array], *, every_group: bool = False) -> Sums:
    """For each (features, n) term, an array of its sums: (features, groups, resamples).

    Sign flips give the signed sum. A relabelling leaves out the last group unless
    `every_group` is set.
    """
    groups = source.plan.groups - (not every_group) if isinstance(source.plan, Relabelling) else 1
    if adds(source, terms[0]):
        drawn = isinstance(source.plan, Replacement | Blocks)
        return _drawn_sums(source, terms) if drawn else group_sums(source, terms, groups)
    xp, features = source.backend.xp, terms[0].shape[0]
    terms = [in_product_dtype(source, term) for term in terms]

    def read(batch: Batch) -> list[Array]:
        weights = weight_matrix(source, batch, groups).T
        return [xp.reshape(term @ weights, (features, groups, -1)) for term in terms]

    return Sums(read, product_cost(source, features, groups * len(terms), groups))


def _by_term(add: Callable[[Batch], Array], terms: Sequence[Array], cost: Cost) -> Sums:
    shape = len(terms), terms[0].shape[0], -1
    return Sums(lambda batch: list(add(batch).reshape(*shape, batch.rows)), cost)


def _drawn_sums(source: Resampler, terms: Sequence[Array]) -> Sums:
    drawer, plan, n = source.drawer, source.plan, source.plan.n
    columns, each = len(terms) * len(terms[0]), 0.35
    if isinstance(plan, Blocks):
        once = (running_total(term, from_zero=True) for term in terms)
        twice = [drawer.xp.concat([x[:, :-1], x + x[:, -1:]], axis=-1) for x in once]
        kernel, packed, each = "block_sums", drawer.pack(twice), 3 / plan.length
    elif drawer.has_scratch and n > MOST_CACHED_ROWS:
        kernel, packed = "counted_sums", drawer.stacked(terms)
    else:
        kernel, packed = "replacement_sums", drawer.pack(terms)

    def add(batch: Batch) -> Array:
        return drawer.add(kernel, (columns, batch.rows), *source.kernel_arguments(batch), packed)

    return _by_term(
        add, terms, Cost((48 + n / 64) * columns, each * n * (1 + columns / 8) + 4 * columns)
    )


def _cell_cost(n: int, columns: int, cells: int, other_bytes: float, nanoseconds: float) -> Cost:
    sums = columns * cells
    # Many resamples repay the making of tables, and the calls that finish each score. Fewer keep
    # their sums in cache.
    rows = 2048 if sums < 128 else 512 if sums < 4096 else 128
    partial_sums = n / 64 * columns * min(cells, 8)  # A GPU's threads each keep their own.
    return Cost(48 * sums + partial_sums + other_bytes, nanoseconds + 2 * sums, rows)


def _masked_sums(source: Resampler, terms: Sequence[Array], groups: int, by_stratum: bool) -> Sums:
    drawer, n = source.drawer, source.plan.n
    rows = drawer.stacked(terms)
    bounds = source.table("bounds") if by_stratum else drawer.asarray(bounds_of([n]))
    shape = (len(rows), groups * (len(bounds) - 1))
    weights = tuple(map(float, _bit_weights(source)))

    def add(batch: Batch) -> Array:
        masks = source.draw_masks(batch)
        return drawer.add("mask_sums", (*shape, batch.rows), masks, *weights, bounds, rows)

    drawing = 40 * source.ranked + (0 if isinstance(source.plan, SignFlips) else 0.1 * n + 40)
    nanoseconds = groups * (drawing + (0.04 + 0.006 * len(rows)) * n)
    return _by_term(add, terms, _cell_cost(n, *shape, (groups + 1) * n / 8, nanoseconds))


def _shuffled_sums(
    source: Resampler, terms: Sequence[Array], groups: int, by_stratum: bool
) -> Sums:
    drawer, plan, columns = source.drawer, source.plan, len(terms) * len(terms[0])
    assert isinstance(plan, Relabelling)
    sizes = plan.sizes if by_stratum else plan.sizes.sum(axis=0, keepdims=True)
    shape, packed = (columns, groups * len(sizes)), drawer.pack(terms)
    # A shuffle lists its cells stratum by stratum, and the index matrix group by group.
    counts = sizes.T.ravel()
    cuts = drawer.asarray(bounds_of(counts))
    fused = source.shuffles_in_place(terms[0]) and len(sizes) == len(plan.sizes)

    def add(batch: Batch) -> Array:
        if fused:
            design = *source.kernel_arguments(batch), plan.cell_starts, counts
            return drawer.add("shuffled_sums", (*shape, batch.rows), *design, packed)
        return drawer.add("indexed_sums", (*shape, batch.rows), source.indices(batch), cuts, packed)

    nanoseconds = (1 + 0.06 * columns) * plan.n
    if fused:
        return _by_term(add, terms, _cell_cost(plan.n, *shape, 0, nanoseconds))
    cost = _cell_cost(plan.n, *shape, 8 * plan.n, nanoseconds)
    return _by_term(add, terms, cost._replace(least_rows=min(2**20 // plan.n, 512)))


def group_sums(
    source: Resampler, terms: Sequence[Array], groups: int, *, by_stratum: bool = False
) -> Sums:
    """As `sums_of`, where it `adds`. `by_stratum` gives each group a sum for each stratum."""
    return (_masked_sums if source.masked else _shuffled_sums)(source, terms, groups, by_stratum)


def stacked_sums(source: Resampler, terms: Sequence[Array]) -> Sums:
    """Under sign flips, or with two groups, as one (features, terms, resamples) array."""
    sums = sums_of(source, terms)
    return Sums(lambda batch: [source.backend.xp.concat(sums.read(batch), axis=1)], sums.cost)
