"""Each resample's sums: by a kernel that draws and adds, or for many features by a product."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from reshuffle._arrays import Array, running_total, total, widened
from reshuffle._backends.base import Cost
from reshuffle._backends.cpu import CPU
from reshuffle._backends.resampler import MOST_ADDED_FEATURES, Batch, Resampler
from reshuffle._plans import Blocks, Relabelling, Replacement, Shuffles, SignFlips

PRODUCT_ROWS = 128


class Sums(NamedTuple):
    """Reads a batch's sums, one array for each term."""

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


def _product_cost(n: int, columns: int, matrices: int) -> Cost:
    nanoseconds = matrices * (n + columns * (0.03 * n + 2))
    return Cost(matrices * (12.0 * n + 32 * columns), nanoseconds, PRODUCT_ROWS, uses_blas=True)


def sums_of(source: Resampler, terms: Sequence[Array], *, every_group: bool = False) -> Sums:
    """Each (features, n) term's sum in each resample, as (features, groups, resamples).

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

    return Sums(read, _product_cost(source.plan.n, features * len(terms), groups))


def _added(source: Resampler, terms: Sequence[Array], layout: tuple[int, int, int]) -> Sums:
    drawer, plan, n, (groups, on, off) = source.drawer, source.plan, source.plan.n, layout
    features, columns = terms[0].shape[0], terms[0].shape[0] * len(terms)
    stacked = drawer.xp.concat(terms) if len(terms) > 1 else terms[0]
    if isinstance(plan, Blocks):
        once = running_total(stacked, from_zero=True)
        stacked = drawer.xp.concat([once[:, :-1], once + once[:, -1:]], axis=-1)
    packed = drawer.pack(stacked)

    def add(batch: Batch) -> Array:
        shape = columns, groups, batch.rows
        if isinstance(plan, Replacement | Blocks):
            kernel = "block_sums" if isinstance(plan, Blocks) else "replacement_sums"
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


def _destinations(source: Resampler, batch: Batch) -> Array:
    """For each row, the row of `moving` that it meets."""
    if isinstance(source.plan, Shuffles):
        return source.indices(batch)

    def make() -> Array:
        slots = source.draw_indices(batch).argsort(axis=1)
        return source.backend.as_indices(source.backend.asarray(source.table("observed")[slots]))

    return batch.once("destinations", make)


def _two_group_products(
    source: Resampler, plan: Relabelling, fixed: Sequence[Array], moving: Sequence[Array]
) -> Sums:
    """A row meets one of its stratum's two values, so only the first group's sum is needed."""
    xp, sizes = source.backend.xp, plan.sizes.sum(axis=1)
    ends = [
        source.backend.asarray(x.repeat(sizes)) for x in (plan.bounds[:-1], plan.bounds[1:] - 1)
    ]
    each = [
        (a, *(xp.take(b, x, axis=-1) for x in ends)) for a, b in zip(fixed, moving, strict=True)
    ]
    sums = sums_of(source, [a * (first - second) for a, first, second in each])
    rests = [total(a * second) for a, _, second in each]

    def read(batch: Batch) -> list[Array]:
        return [x[:, 0, :] + rest for x, rest in zip(sums.read(batch), rests, strict=True)]

    return Sums(read, sums.cost)


def products_of(source: Resampler, fixed: Sequence[Array], moving: Sequence[Array]) -> Sums:
    """Σ fixed · rearranged moving, for each pair of terms, as (features, resamples).

    `moving` is shuffled, relabelled or has its signs flipped, as the plan says. If it is
    relabelled, it must be constant within each stratum's group.
    """
    if isinstance(source.plan, Relabelling) and source.plan.groups == 2:
        return _two_group_products(source, source.plan, fixed, moving)
    backend, xp, n = source.backend, source.backend.xp, source.plan.n
    features, flips = fixed[0].shape[0], isinstance(source.plan, SignFlips)
    if moving[0].shape[0] == 1 and source.multiplies(fixed[0]):
        cast = {id(term): _cast(source, term) for term in (*fixed, *moving)}
        pairs = [(cast[id(a)], cast[id(b)]) for a, b in zip(fixed, moving, strict=True)]

        def moved(batch: Batch, term: Array) -> Array:
            if flips:
                return (_weights(source, batch, _layout(source)) * term).T
            return backend.take(term, _destinations(source, batch))[0, ...].T

        def multiply(batch: Batch) -> list[Array]:
            return [a @ batch.once(at, partial(moved, batch, b)) for at, (a, b) in enumerate(pairs)]

        return Sums(multiply, _product_cost(n, features, len(fixed)))
    if flips:
        signed = sums_of(source, [a * b for a, b in zip(fixed, moving, strict=True)])
        return Sums(lambda batch: [x[:, 0, :] for x in signed.read(batch)], signed.cost)
    columns = features * len(fixed)
    if source.drawer is not backend:

        def take_and_add(batch: Batch) -> list[Array]:
            taken = (backend.take(term, _destinations(source, batch)) for term in moving)
            return [xp.sum(a[:, None, :] * b, axis=-1) for a, b in zip(fixed, taken, strict=True)]

        return Sums(take_and_add, Cost(16.0 * features * n, 2.0 * columns * n))
    left = xp.ascontiguousarray(xp.concat(fixed))
    right = xp.ascontiguousarray(xp.concat([widened(term, features) for term in moving]))
    # A GPU has nowhere but the index matrix to shuffle in.
    fused = backend is CPU and features <= MOST_ADDED_FEATURES
    fused &= isinstance(source.plan, Shuffles) and not source.ranked

    def add(batch: Batch) -> list[Array]:
        kernel = "shuffled_products" if fused else "indexed_products"
        orders = source.kernel_arguments(batch) if fused else (_destinations(source, batch),)
        sums = source.drawer.add(kernel, (columns, batch.rows), *orders, left, right)
        return list(sums.reshape(len(fixed), features, batch.rows))

    row_bytes = 48.0 * columns + (0 if fused else 20 * n)
    return Sums(add, Cost(row_bytes, (0.7 + 0.3 * columns) * n + 100 * source.ranked))
