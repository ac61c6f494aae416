"""CuPy arrays, with CUDA C kernels. They run on the current device and stream."""

import math
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import KernelBackend

BLOCK = 128
SOURCES = (
    "common", "generator", "groups", "shuffles", "replacement", "blocks", "masks", "ordered",
    "tally",
)  # fmt: skip


def source() -> str:
    return "\n".join(files(__name__).joinpath(f"{name}.cu").read_text("utf-8") for name in SOURCES)


@cache
def _function(name: str) -> Any:
    import cupy

    return cupy.RawKernel(source(), name)


def _arguments(arg: Any) -> tuple[Any, ...]:
    """An array goes as its pointer and its shape; a Python integer as a signed 64-bit one."""
    if isinstance(arg, np.uint64 | float):
        return (arg if isinstance(arg, np.uint64) else np.float64(arg),)
    if isinstance(arg, int):
        return (np.int64(arg),)
    return (arg, *map(np.int64, arg.shape))


class CudaBackend(KernelBackend):
    name = "cupy"

    def __reduce__(self) -> tuple[Any, ...]:
        return on_gpu, ()  # In a worker, that worker's own.

    def wait(self) -> None:
        import cupy

        cupy.cuda.get_current_stream().synchronize()

    def free_bytes(self) -> float:
        import cupy

        return float(self.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    def function(self, kernel: str) -> Any:
        return _function(kernel)

    def to_host(self, x: Array) -> Array:
        return x.get()

    def normal_cdf(self, z: Array) -> Array:
        from cupyx.scipy.special import ndtr

        return ndtr(z)

    def normal_quantile(self, p: Array) -> Array:
        from cupyx.scipy.special import ndtri

        return ndtri(p)

    def launch(self, kernel: str, rows: int, lanes: int, *args: Any) -> None:
        grid = (rows * lanes + BLOCK - 1) // BLOCK
        flat = tuple(part for arg in (rows, lanes, *args) for part in _arguments(arg))
        self.function(kernel)((grid,), (BLOCK,), flat)

    def pack(self, terms: Sequence[Array]) -> Array:
        return self.stacked(terms)

    def _added(self, parts: Array) -> Array:
        """The sum over a first axis. CuPy's own rounds differently for each shape of the rest."""
        if len(parts) == 1:
            return parts[0]
        out = self.empty(parts.shape[1:], np.float64)
        self.launch("add_parts", out.size, 1, parts.reshape(len(parts), -1), out.reshape(-1))
        return out

    def add(self, kernel: str, shape: tuple[int, ...], *args: Any) -> Array:
        # The parts follow the design alone, so that a sum rounds the same way in every batch.
        cells = math.prod(shape[1:-1])
        count = min(args[-1].shape[1] // max(512, 64 * cells) + 1, 1024)
        parts = self.empty((count, *shape), np.float64)
        # Sums over cells have a thread for each part, term and cell. Others draw for each term.
        self.launch(
            kernel, shape[-1], parts.size // shape[-1] if len(shape) == 3 else count, *args, parts
        )
        return self._added(parts)

    def segment_sums(self, x: Array, segments: Any) -> Array:
        lanes = min(x.shape[1] // (256 * segments.count) + 1, 1024)
        parts = self.empty((lanes, x.shape[0], segments.count), np.float64)
        values = self.xp.ascontiguousarray(x, dtype=np.float64)
        self.launch("segment_sums", parts[0].size, lanes, values, *segments.on_device, parts)
        return self._added(parts)

    def maximum_counts(
        self, scores: Array, sign: int, order: Array, bars: Array
    ) -> tuple[Array, Array]:
        rows, lanes = scores.shape[1], math.isqrt(len(order))
        arrays = self.xp.ascontiguousarray(scores, dtype=np.float64), sign, order
        maxima, hits = self.empty((lanes, rows), np.float64), self.empty((len(order), rows), bool)
        self.launch("stretch_maxima", rows, lanes, *arrays, maxima)
        self.launch("maximum_hits", rows, lanes, *arrays, maxima, bars, hits)
        return self.xp.sum(hits, axis=1, dtype=np.int64), self.xp.max(maxima, axis=0)


def on_gpu(device_id: int | None = None) -> CudaBackend:
    """The backend for a device, by default the current one."""
    import array_api_compat.cupy as xp
    import cupy

    return CudaBackend(xp, cupy.cuda.Device(device_id))
