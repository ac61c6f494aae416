"""NumPy arrays, with numba kernels. numba is imported when the first kernel runs."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from reshuffle._arrays import Array, DType, as_float
from reshuffle._backends.base import Cost, KernelBackend
from reshuffle._backends.cpu.joint import joint_products
from reshuffle._backends.cpu.maps import Clusters, Tfce
from reshuffle._backends.cpu.packing import Packed, pack, unpack
from reshuffle._backends.cpu.search import SearchInPlace
from reshuffle._backends.descent import Search
from reshuffle._backends.maps import MapSearch, MapTally

KERNEL_FILES = (
    "bins", "blocks", "clusters", "counting", "cover", "descent", "generator", "groups", "lagged",
    "masks", "order_statistics", "ordered", "pairs", "replacement", "sandwich", "shifts",
    "shuffles", "skew", "sparse", "stratified_order", "tables", "tally", "tfce", "within",
)  # fmt: skip


@cache
def _kernels() -> dict[str, Callable[..., None]]:
    # Freeing one large block teaches glibc to reuse memory of that size. Otherwise it returns
    # each batch's arrays to the system, and faulting them in again costs more than the call.
    np.empty(30 * 2**20, np.uint8)
    from reshuffle._backends.cpu.jit import KERNELS

    for name in KERNEL_FILES:
        import_module(f"{__name__}.{name}")
    return KERNELS


def _unsigned(arg: Any) -> Any:
    # Unsigned indices spare numba a check for negative ones.
    return arg.view(np.uint32) if type(arg) is np.ndarray and arg.dtype == np.int32 else arg


class CpuBackend(KernelBackend):
    name = "numpy"
    threaded = True
    tile_values = 2**16
    held_bytes = 0
    tabulates_masks = has_scratch = True

    def __reduce__(self) -> str:
        return "CPU"

    def asarray(self, x: Any, dtype: DType = None) -> Array:
        return np.asarray(x, dtype=dtype)

    def to_host(self, x: Array) -> Array:
        return x

    def run(self, kernel: str, *args: Any) -> None:
        _kernels()[kernel](*map(_unsigned, args))

    def draw(self, kernel: str, args: Sequence[Any], out: Array, rows: Array = None) -> None:
        self.run(kernel, *args, out)
        if rows is not None:
            self.run("as_rows", rows, out)

    def pack(self, terms: Sequence[Array]) -> Packed:
        return pack(terms)

    def add(self, kernel: str, shape: tuple[int, ...], *args: Any) -> Array:
        if not isinstance(terms := args[-1], Packed):
            out = np.empty(shape)
            self.run(kernel, *args, out)
            return out
        out = np.zeros((len(terms.values), *shape[1:], len(terms.zeros)))
        arrays = (x.values if isinstance(x, Packed) else x for x in args)
        self.run(kernel, *arrays, terms.zeros, out)
        return unpack(out, shape[0])

    def take(self, values: Array, indices: Array) -> Array:
        if indices.dtype != np.int32:
            return super().take(values, indices)
        out = np.empty((len(values), *indices.shape), values.dtype)
        bits = f"u{values.itemsize}"
        source = np.ascontiguousarray(values).view(bits)
        self.run("gather", source, np.ascontiguousarray(indices), out.view(bits))
        return out

    def tail_counts(self, scores: Array, low: Array, high: Array) -> tuple[Array, Array]:
        out = np.empty((2, len(scores)), np.int64)
        self.run("tail_counts", np.ascontiguousarray(scores), low, high, out)
        return out[0, :, None], out[1, :, None]

    def bins(self, edges: Array) -> tuple[Array, Array, float, float]:
        finite = edges[np.isfinite(edges)]
        low, centre, high = np.quantile(finite if finite.size else 0.0, [0.2, 0.5, 0.8]).tolist()
        cells = 1 << (16 * len(edges)).bit_length()
        table = np.zeros(cells + 4, np.uint32), centre, min(high - low, 1e290) or 1.0
        self.run("index_edges", edges, *table)
        return np.r_[edges, [np.nan] * 3], *table

    def add_to_bins(self, scores: Array, members: Array, bins: Any, counts: Array) -> None:
        self.run("add_to_bins", *map(np.ascontiguousarray, (scores, members)), *bins, counts)

    def map_tally(self, search: MapSearch, rows: int) -> MapTally:
        return (Clusters if search.weights is None else Tfce)(self, search, rows)

    def map_bytes(self, share: float, *, tfce: bool) -> float:
        return 8 if tfce else 20 * share

    def search(self, *args: Any) -> Search:
        return SearchInPlace(self, *args)

    def inner(self, a: Array, b: Array) -> Array:
        return np.einsum("ijk,ijk->ik", a, b)

    def over_root(self, top: Array, variance: Array, noise: float) -> Array:
        out = np.empty(top.shape)
        self.run("over_root", top.ravel(), variance.ravel(), noise, out.ravel())
        return out

    def corrected_mean(self, sums: Sequence[Array], n: int, noise: float) -> Array:
        out, flat = np.empty(sums[0].shape), (np.ravel(as_float(x)) for x in sums)
        self.run("corrected_mean", *flat, float(n), noise, out.ravel())
        return out

    def _squared_scores(self, kernel: str, shape: tuple[int, ...], *args: Any) -> Array:
        """Finish a kernel that gives `skew.wallace`'s a and b. NumPy vectorises the logarithm."""
        scales, ratios = np.empty((2, *shape))
        self.run(kernel, *args, scales, ratios)
        scales *= np.log1p(ratios, out=ratios)
        return scales

    def corrected_difference(self, sums: Sequence[Array], n1: int, n2: int) -> Array:
        given = (np.ascontiguousarray(x, np.float64) for x in sums)
        sizes = float(n1), float(n2)
        return self._squared_scores("corrected_difference", sums[0].shape, *given, *sizes)

    def corrected_coefficient(self, sums: Sequence[Array], design: tuple[Array, ...]) -> Array:
        designs = np.array(design, np.float64).reshape(len(design), -1)
        rows = [np.ravel(as_float(x)).reshape(designs.shape[1], -1) for x in sums]
        scores = self._squared_scores("corrected_coefficient", rows[0].shape, *rows, designs)
        return scores.reshape(sums[0].shape)

    def corrected_clusters(self, given: Sequence[Array], design: Sequence[float]) -> Array:
        arrays = (np.ascontiguousarray(x, np.float64) for x in given)
        return self._squared_scores("corrected_clusters", given[0].shape, *arrays, *design)

    def corrected_groups(self, t: Array, skewness: Array, inverse_freedom: Array) -> Array:
        given = [np.ascontiguousarray(x.mT).reshape(-1, t.shape[-2]) for x in (t, skewness)]
        scores = self._squared_scores("corrected_groups", given[0].shape, *given, inverse_freedom)
        return scores.reshape(t.mT.shape).mT

    def signed_totals(self, weights: Array, order: Array, first: Array, end: Array) -> Array:
        out = np.empty((len(order), weights.shape[1], first.shape[1]))
        self.run("signed_totals", self.as_indices(weights), order, first, end, out)
        return out

    def weighted_totals(self, weights: Array, table: Array) -> Array:
        out = np.empty((len(table), len(weights)))
        self.run("weighted_totals", self.as_indices(weights), table, out)
        return out

    def over_remainder(self, parts: Array, fitted: int, scale: float, noise: float) -> Array:
        out = np.empty((len(parts), parts.shape[2]))
        self.run("over_remainder", np.ascontiguousarray(parts), fitted, scale, noise, out)
        return out

    def segment_sums(self, x: Array, segments: Any) -> Array:
        out = np.zeros((len(x), segments.count))
        self.run("segment_sums", x, segments.codes, out)
        return out

    def segment_products(self, x: Array, others: Array, segments: Any) -> Array:
        out = np.zeros((len(x), len(others), segments.count))
        self.run("segment_products", *map(np.ascontiguousarray, (x, others)), segments.codes, out)
        return out

    def row_distances(self, a: Array, b: Array, *, squared: bool) -> Array:
        rows = map(np.ascontiguousarray, (a, b))
        return self.add("row_distances", (len(a), len(b)), *rows, squared)

    def joint_products(
        self, moving: Array, fixed: Array, low: Array, high: Array
    ) -> Callable[[Array], Array]:
        return joint_products(self, moving, fixed, low, high)

    def lagged_cost(self, features: int, n: int, lags: int) -> Cost:
        return Cost(4.0 * n + 100 * features * lags, n * (1 + features * (0.6 + 0.5 * lags)), 8)

    def lagged_sums(
        self, values: Array, indices: Array, lags: Sequence[int], bandwidth: int | None
    ) -> list[Array]:
        out = np.empty((1 if bandwidth is None else 5, len(lags), len(values), len(indices)))
        arrays = np.ascontiguousarray(values), indices, np.array(lags, np.int64)
        self.run("lagged_sums", *arrays, bandwidth or 0, out)
        return list(out)


CPU = CpuBackend(np, "cpu")
