"""Cuts work into batches that fit in memory, and runs them on threads."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from reshuffle._backends.base import Backend, Cost

Task = TypeVar("Task")
Done = TypeVar("Done")

MEMORY_BYTES = 384 * 2**20
# Short enough for Ctrl-C to be felt.
LONGEST_BATCH_NANOSECONDS = 5e8
# Below this, waking a thread costs more than it saves.
LEAST_SHARED_NANOSECONDS = 2.5e5


def available_cores() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cores or 1, int(limit)) if limit.isdigit() and int(limit) else cores or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="reshuffle")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any call runs its own. The setting is process-wide."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.users = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.limit = _blas().limit(limits=1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.restore_original_limits()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_serial_blas.reset)


def in_order(work: Callable[[Task], Done], tasks: Sequence[Task], threads: int) -> Iterator[Done]:
    """Map on `threads` threads, of which the caller's is one, with few results held at once."""
    if threads == 1 or len(tasks) == 1:
        yield from map(work, tasks)
        return
    pool = _pool(threads - 1)
    running: deque[Future[Done]] = deque()
    submitted = 0
    try:
        for first in range(0, len(tasks), threads):
            # The pool stays a round ahead, so it works while the caller uses these results.
            ahead = range(submitted, min(first + 2 * threads, len(tasks)))
            running.extend(pool.submit(work, tasks[at]) for at in ahead if at % threads)
            submitted = ahead.stop
            yield work(tasks[first])
            for at in range(first + 1, min(first + threads, len(tasks))):
                # A task that has not started is behind another caller's, or behind this one's.
                done = work(tasks[at]) if running[0].cancel() else running[0].result()
                running.popleft()
                yield done
    finally:
        if running:
            wait([future for future in running if not future.cancel()])


@dataclass(frozen=True)
class Engine:
    """How a call's work runs."""

    backend: Backend
    batch: int | None = None
    workers: int | None = None

    @property
    def threads(self) -> int:
        return (self.workers or available_cores()) if self.backend.threaded else 1

    def tiles(self, features: int, n: int) -> list[slice]:
        """Ranges of features whose data and statistics stay in cache."""
        width = max(self.backend.tile_values // max(n, 128), self.backend.least_tile_features)
        width = min(width, max(MEMORY_BYTES // (128 * n), 1))
        return [slice(at, min(at + width, features)) for at in range(0, features, width)]

    def each(self, work: Callable[[Task], Done], tasks: Sequence[Task]) -> list[Done]:
        if len(tasks) == 1 or not self.backend.threaded:
            return [*map(work, tasks)]
        with _serial_blas.held():
            return list(in_order(work, tasks, self.threads))

    def _rows_per_batch(self, rows: int, cost: Cost, threads: int) -> int:
        most = MEMORY_BYTES / (cost.bytes * (2 * threads - 1))
        if self.backend.threaded:
            cached = min(
                self.backend.cache_bytes / cost.bytes,
                LONGEST_BATCH_NANOSECONDS / 10 / cost.nanoseconds,
            )
            most = min(
                most, max(cached, cost.least_rows), LONGEST_BATCH_NANOSECONDS / cost.nanoseconds
            )
        most = max(int(min(most, self.batch or most)), 1)
        rounds = math.ceil(rows / (most * threads))
        return math.ceil(rows / (rounds * threads))

    def batches(
        self,
        work: Callable[[range], Any],
        resamples: range,
        cost: Cost,
        finish: Callable[[Any], Any] | None = None,
    ) -> Iterator[tuple[range, Any]]:
        """Each batch of `resamples` with finish(work(batch)), in order.

        `finish` runs the user's callable, so it stays on this thread unless `workers` is set.
        """
        if not resamples:
            return
        shared = finish is not None and self.workers is not None
        worthwhile = shared or len(resamples) * cost.nanoseconds > LEAST_SHARED_NANOSECONDS
        threads = self.threads if worthwhile else 1
        rows = self._rows_per_batch(len(resamples), cost, threads)

        def run(start: int) -> tuple[range, Any]:
            batch = range(start, min(start + rows, resamples.stop))
            done = work(batch)
            return batch, finish(done) if finish and shared else done

        with _serial_blas.held() if cost.uses_blas and self.backend.threaded else nullcontext():
            for batch, done in in_order(run, resamples[::rows], threads):
                yield batch, finish(done) if finish and not shared else done
