"""Runs ranges of resamples on a `concurrent.futures` executor or a Dask client."""

import io
import math
import pickle
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial, reduce
from itertools import cycle, islice
from typing import Any, NamedTuple

from reshuffle._backends import Backend
from reshuffle._backends.availability import require_cupy
from reshuffle._engine.progress import Progress
from reshuffle._engine.threads import available_cores, serial_blas

# Enough for workers of unequal speed to finish together.
TASKS_PER_WORKER = 8

# In a worker: the latest jobs, by token, so that the data is sent and unpacked once.
_jobs: dict[str, "Job"] = {}


class Job(NamedTuple):
    batches: Callable[[range], Iterable[tuple[range, Any]]]
    merge: Callable[[Any, Any], Any] | None
    backend: Backend

    def run(self, resamples: range) -> list[tuple[range, Any]]:
        with self.backend.active(), serial_blas.held():
            if self.merge is None:
                done = list(self.batches(resamples))
            else:
                done = [(resamples, reduce(self.merge, (x for _, x in self.batches(resamples))))]
            self.backend.wait()
        return done


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "scatter") and hasattr(executor, "nthreads")


def check(executor: Any) -> None:
    if not (executor is None or isinstance(executor, Executor) or _is_dask(executor)):
        raise TypeError(
            "`executor` must be a concurrent.futures executor or a Dask distributed.Client; got "
            f"{executor!r}. For a number of threads, pass `workers`."
        )


def _packed(job: Job, executor: Any) -> bytes:
    import cloudpickle

    class WithoutExecutor(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # The call's options hold these. Workers need neither, and neither can be pickled.
            if value is executor or isinstance(value, Progress):
                return (type(None), ()) if value is executor else (Progress, (False,))
            return super().reducer_override(value)

    packed = io.BytesIO()
    pickle.dump(job.backend.name, packed)
    WithoutExecutor(packed).dump(job)
    return packed.getvalue()


def _unpacked(packed: bytes) -> Job:
    stream = io.BytesIO(packed)
    if pickle.load(stream) == "cupy":  # First, since loading the job's arrays needs the GPU.
        require_cupy("The executor's worker needs CuPy", "Or pass backend='numpy'.")
    job: Job = pickle.load(stream)
    return job


def _run_task(token: str, packed: bytes | None, resamples: range) -> bytes | None:
    """None asks for the job, which this worker has not seen."""
    if (job := _jobs.get(token)) is None:
        if packed is None:
            return None
        job = _jobs[token] = _unpacked(packed)
        for old in list(_jobs)[:-2]:
            _jobs.pop(old, None)
    # CuPy unpickles onto the current device, so the caller's thread must do it, not the executor's.
    return pickle.dumps(job.run(resamples))


class _WorkerError(Exception):
    """Carries an exception home. Plain pickle can't, if its class came here by cloudpickle."""


def _run_in_pool(token: str, packed: bytes | None, resamples: range) -> Any:
    import cloudpickle

    try:
        return _run_task(token, packed, resamples)
    except Exception as error:
        raise _WorkerError(cloudpickle.dumps(error)) from error


def _result(future: Any) -> Any:
    try:
        return future.result()
    except _WorkerError as carrier:
        raise pickle.loads(carrier.args[0]) from carrier.__cause__


def _submitter(executor: Any, job: Job) -> Callable[[range, bool], Any]:
    """A function from a range, and whether to send the job with it, to a future."""
    if isinstance(executor, ThreadPoolExecutor):
        return lambda rows, _: executor.submit(job.run, rows)
    token, packed = uuid.uuid4().hex, _packed(job, executor)
    if not _is_dask(executor):
        return lambda rows, send: executor.submit(
            _run_in_pool, token, packed if send else None, rows
        )
    # As a task's result, and not scattered, it outlives any worker that dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = executor.submit(bytes, packed, key=f"reshuffle-job-{token}")
    submit = partial(executor.submit, _run_task, token, shared, pure=False)
    workers = list(executor.nthreads())
    turns = cycle(workers)
    # Left to itself, Dask would queue the tasks on the one worker that holds the job.
    return lambda rows, _: submit(
        rows, workers=[next(turns)] if workers else None, allow_other_workers=bool(workers)
    )


def batches(
    executor: Any, job: Job, resamples: range, most_rows: int
) -> Generator[tuple[range, Any], None, None]:
    if _is_dask(executor):
        workers = sum(executor.nthreads().values()) or 1
    else:
        workers = getattr(executor, "_max_workers", None) or available_cores()
    rows = max(min(math.ceil(len(resamples) / (TASKS_PER_WORKER * workers)), most_rows), 1)
    job.backend.wait()
    submit, running = _submitter(executor, job), deque[tuple[range, Any]]()
    tasks = enumerate(resamples[at : at + rows] for at in range(0, len(resamples), rows))
    try:
        while True:
            for at, task in islice(tasks, 3 * workers - len(running)):
                running.append((task, submit(task, at < workers)))
            if not running:
                return
            task, future = running[0]
            if (done := _result(future)) is None:
                running[0] = task, submit(task, True)
                continue
            running.popleft()
            yield from pickle.loads(done) if isinstance(done, bytes) else done
    finally:
        for _, future in running:
            future.cancel()
