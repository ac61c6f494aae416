"""The index matrices themselves."""

from typing import Any, Literal

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.selection import place
from reshuffle._calls.entry import entry
from reshuffle._calls.limits import MOST_RESULT_VALUES, refuse_past
from reshuffle._engine import Engine
from reshuffle._inputs.options import Options, Seed, seed_from, whole_number
from reshuffle._inputs.samples import MOST_OBSERVATIONS
from reshuffle._plans import Draws, Replacement, Shuffles, bounds_of, key_of


def _index_matrix(
    kind: type[Shuffles | Replacement], n: int, n_resamples: int, rng: Seed, options: Options
) -> Array:
    n, rows = whole_number(n, "n", 1), whole_number(n_resamples, "n_resamples", 0)
    refuse_past(n, MOST_OBSERVATIONS, "`n`", "Indices are 32-bit integers.")
    remedy = "Ask for fewer resamples at a time."
    refuse_past(n * rows, MOST_RESULT_VALUES, "The size of the index matrix", remedy)
    placement = place([], options.backend, n * rows, options.executor)
    backend = placement.backend
    source = Resampler(backend, Draws(kind(bounds_of([n])), key_of(seed_from(rng))))

    def fill(resamples: range) -> None:
        source.fill(Batch(resamples), out[resamples.start : resamples.stop])

    def make(resamples: range) -> Array:
        return source.indices(Batch(resamples))

    engine, remote = Engine.of(backend, options), options.executor is not None
    with placement.active(), engine.progress.showing(rows):
        out = backend.empty((rows, n), np.int32)
        # Filling the result in place holds nothing more, so a GPU makes it all in one launch.
        cost = Cost(bytes=4.0 * n if remote else 1e-6, nanoseconds=n + 10)
        for batch, made in engine.batches(make if remote else fill, range(rows), cost):
            if remote:
                out[batch.start : batch.stop] = made
    return out


@entry
def permutation_indices(
    n: int,
    n_resamples: int = 9999,
    *,
    rng: Seed = None,
    backend: Literal["numpy", "cupy", "auto"] | None = None,
    batch: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | Literal["auto"] = "auto",
) -> Array:
    """Make independent, uniformly random permutations of range(n).

    Row b depends on the seed, n and b alone: it is the same on every backend, and whatever
    `n_resamples` is.

    Parameters
    ----------
    n, n_resamples : int
        The length of each row, and the number of rows.
    rng : int or numpy.random.Generator, optional
        The source of the seed.
    backend : {"numpy", "cupy", "auto"}, optional
        Where the matrix is made, and stays.
    batch, workers : int, optional
        The most rows to make at once, and the number of threads.
    executor, progress : optional
        As for the tests. An executor's workers have to send their rows back, which is slower
        than making them.

    Returns
    -------
    array of int32, of shape (n_resamples, n)

    Examples
    --------
    >>> import reshuffle as rs
    >>> sorted(rs.permutation_indices(4, 10, rng=1)[0].tolist())
    [0, 1, 2, 3]
    """
    options = Options(
        backend=backend, batch=batch, workers=workers, executor=executor, progress=progress
    )
    return _index_matrix(Shuffles, n, n_resamples, rng, options)


@entry
def bootstrap_indices(
    n: int,
    n_resamples: int = 9999,
    *,
    rng: Seed = None,
    backend: Literal["numpy", "cupy", "auto"] | None = None,
    batch: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | Literal["auto"] = "auto",
) -> Array:
    """Make rows of n independent, uniform draws from range(n).

    They are the rows that `bootstrap` draws from its first sample, with the same seed.

    Parameters
    ----------
    n, n_resamples, rng, backend, batch, workers, executor, progress
        As for `permutation_indices`.

    Returns
    -------
    array of int32, of shape (n_resamples, n)

    Examples
    --------
    >>> import reshuffle as rs
    >>> rs.bootstrap_indices(4, 10, rng=1).shape
    (10, 4)
    """
    options = Options(
        backend=backend, batch=batch, workers=workers, executor=executor, progress=progress
    )
    return _index_matrix(Replacement, n, n_resamples, rng, options)
