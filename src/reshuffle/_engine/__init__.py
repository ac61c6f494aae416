"""Cuts work into batches that fit in memory, and runs them on threads or an executor."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from reshuffle._arrays import cut
from reshuffle._backends.base import BYTES_A_NANOSECOND, Backend, Cost
from reshuffle._engine import executors
from reshuffle._engine.progress import Progress
from reshuffle._engine.threads import available_cores, in_order, serial_blas

Task = TypeVar("Task")
Done = TypeVar("Done")
Batches: TypeAlias = Generator[tuple[range, Any], None, None]

MEMORY_BYTES = 384 * 2**20
# A card's batches may take this share of its free memory, if that is more. CuPy's pool keeps it.
CARD_SHARE = 1 / 8
# Each batch holds the GIL for about 0.1 ms, which costs a shorter one more than its cache saves.
SHORTEST_BATCH_NANOSECONDS = 1.5e6
USUAL_BATCH_NANOSECONDS = 3e7
# Short enough for Ctrl-C to be felt.
LONGEST_BATCH_NANOSECONDS = 3e8
# A modest card does the work of about this many cores.
CORES_A_CARD = 100
# Below this, waking a thread costs more than it saves.
LEAST_SHARED_NANOSECONDS = 3.5e5


@dataclass(frozen=True)
class Engine:
    """How a call's work runs."""

    backend: Backend
    batch: int | None = None
    workers: int | None = None
    executor: Any = None
    progress: Progress = field(default_factory=lambda: Progress(False))

    @staticmethod
    def of(backend: Backend, options: Any) -> "Engine":
        executors.check(options.executor)
        progress = Progress(options.progress)
        return Engine(backend, options.batch, options.workers, options.executor, progress)

    @property
    def threads(self) -> int:
        return (self.workers or available_cores()) if self.backend.threaded else 1

    def memory_bytes(self) -> float:
        """What the batches in hand may take. Others may share a card, so never over half of it."""
        free = self.backend.free_bytes()
        if free == math.inf:
            return MEMORY_BYTES
        return max(min(MEMORY_BYTES, free / 2), CARD_SHARE * free)

    def tiles(self, features: int, n: int) -> list[slice]:
        """Ranges of features whose data and statistics stay in cache."""
        width = max(self.backend.tile_values // max(n, 128), self.backend.least_tile_features)
        width |= 8 * (width >= 64)  # Rows that lie a power of two apart evict each other.
        return cut(features, min(width, int(self.memory_bytes()) // (128 * n)))

    def preparing(self, *, uses_blas: bool) -> AbstractContextManager[None]:
        """BLAS's threads spin for a while after their work, on the cores that batches then need."""
        return serial_blas.held() if uses_blas and self.backend.threaded else nullcontext()

    def each(self, work: Callable[[Task], Done], tasks: Sequence[Task]) -> list[Done]:
        if len(tasks) == 1 or not self.backend.threaded:
            return [work(task) for task in tasks]
        with serial_blas.held():
            return list(in_order(work, tasks, self.threads))

    def _longest_batch(self, cost: Cost) -> float:
        cores = 1 if self.backend.threaded else CORES_A_CARD
        return cores * LONGEST_BATCH_NANOSECONDS / cost.nanoseconds

    def _rows_per_batch(self, rows: int, cost: Cost, threads: int) -> int:
        most = self.memory_bytes() / (cost.bytes * (2 * threads - 1))
        if self.backend.threaded:
            usual = min(
                self.backend.cache_bytes / cost.bytes, USUAL_BATCH_NANOSECONDS / cost.nanoseconds
            )
            most = min(
                most, max(usual, cost.least_rows, SHORTEST_BATCH_NANOSECONDS / cost.nanoseconds)
            )
        most = min(most, self._longest_batch(cost))
        most = max(int(min(most, self.batch or most)), 1)
        rounds = math.ceil(rows / (most * threads))
        return math.ceil(rows / (rounds * threads))

    def _on_device(self, run: Callable[[range], Any], resamples: range, cost: Cost) -> Batches:
        rows, queued = self._rows_per_batch(len(resamples), cost, 1), 0
        while resamples:
            # Launches return at once. Progress and Ctrl-C need the queue to stay short.
            if queued > self._longest_batch(cost):
                self.backend.wait()
                queued = 0
            try:
                done = run(resamples[:rows])
            except MemoryError:  # Others may share the card.
                if rows == 1:
                    raise
                rows //= 2
            else:
                yield resamples[:rows], done
                resamples, queued = resamples[rows:], queued + rows

    def _on_threads(
        self,
        work: Callable[[range], Any],
        resamples: range,
        cost: Cost,
        finish: Callable[[Any], Any] | None,
    ) -> Batches:
        shared = finish is not None and self.workers is not None
        # Without `workers`, threads only gather a callable's data.
        each = cost.nanoseconds if finish is None else cost.bytes / BYTES_A_NANOSECOND
        worthwhile = shared or len(resamples) * each > LEAST_SHARED_NANOSECONDS
        threads = self.threads if worthwhile else 1
        rows = self._rows_per_batch(len(resamples), cost, threads)

        def run(start: int) -> tuple[range, Any]:
            batch = range(start, min(start + rows, resamples.stop))
            done = work(batch)
            return batch, finish(done) if finish and shared else done

        # A callable on the caller's thread keeps its own BLAS threads.
        with (
            serial_blas.held() if cost.uses_blas or shared else nullcontext(),
            closing(in_order(run, resamples[::rows], threads)) as results,
        ):
            for batch, done in results:
                yield batch, finish(done) if finish and not shared else done

    def batches(
        self,
        work: Callable[[range], Any],
        resamples: range,
        cost: Cost,
        finish: Callable[[Any], Any] | None = None,
        merge: Callable[[Any, Any], Any] | None = None,
    ) -> Batches:
        """Each batch of `resamples` with finish(work(batch)), in order.

        `finish` runs the user's callable, so it stays on this thread unless `workers` or an
        executor is set. An executor's workers may `merge` neighbouring batches' results.
        """
        if not resamples:
            return
        if self.executor is not None:
            own = Engine(self.backend, self.batch, self.workers or 1)
            job = executors.Job(
                lambda rows: own.batches(work, rows, cost, finish), merge, self.backend
            )
            results = executors.batches(
                self.executor, job, resamples, int(LONGEST_BATCH_NANOSECONDS / cost.nanoseconds)
            )
        elif self.backend.threaded:
            results = self._on_threads(work, resamples, cost, finish)
        else:
            results = self._on_device(
                lambda rows: finish(work(rows)) if finish else work(rows), resamples, cost
            )
        self.progress.begin(len(resamples))
        with closing(results):
            for batch, done in results:
                self.progress.advance(len(batch))
                yield batch, done
