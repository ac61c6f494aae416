"""The index matrices themselves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._arrays import Array, bounds_of
from reshuffle._backends import Backend, Cost
from reshuffle._backends.selection import place
from reshuffle._design import Design
from reshuffle._drivers.limits import MOST_RESULT_VALUES
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch
from reshuffle._errors import refuse_past
from reshuffle._inputs.labels import design_of
from reshuffle._inputs.options import Options, blocking_of, seed_from, whole_number
from reshuffle._inputs.samples import MOST_OBSERVATIONS
from reshuffle._plans import Resampler, Units
from reshuffle._plans.shuffles import Shuffles


def _index_matrix(draw: Callable[[Design, Backend], Units], n: int, options: Options) -> Array:
    n, rows = whole_number(n, "n", 1), whole_number(options.n_resamples, "n_resamples", 0)
    refuse_past(n, MOST_OBSERVATIONS, "`n`", "Indices are 32-bit integers.")
    remedy = "Ask for fewer resamples at a time."
    refuse_past(n * rows, MOST_RESULT_VALUES, "The size of the index matrix", remedy)
    design = design_of({}, [n], options)
    placement = place([], options.backend, n * rows, options.executor)
    backend, engine = placement.backend, Engine.of(placement.backend, options)
    resampler = Resampler(draw(design, backend), engine, seed_from(options.rng))

    def fill(resamples: range) -> None:
        resampler.plan.fill(
            resampler, Batch(resamples), out[resamples.start : resamples.stop], order
        )

    def make(resamples: range) -> Array:
        return resampler.row_indices(Batch(resamples))

    remote = options.executor is not None
    with placement.active(), engine.progress.showing(rows):
        order = None if design.is_plain else backend.as_indices(resampler.units.rows)
        out = backend.empty((rows, n), np.int32)
        # Filling the result in place holds nothing more, so a GPU makes it all in one launch.
        cost = Cost(bytes=4.0 * n if remote else 1e-6, nanoseconds=n + 10)
        for batch, made in engine.batches(make if remote else fill, range(rows), cost):
            if remote:
                out[batch.start : batch.stop] = made
    return out


def _shuffles(design: Design, backend: Backend) -> Units:
    return Units(Shuffles(bounds_of([design.n]))) if design.is_plain else design.shuffles(backend)


@entry
def permutation_indices(
    n: int, n_resamples: int = 9999, *,
    rng: kw.Seed = None, strata: Any = None,
    backend: kw.BackendName = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> Array:  # fmt: skip
    """Make independent, uniformly random permutations of range(n).

    Row b depends on the seed, the design and b alone: it is the same on every backend, and
    whatever `n_resamples` is.

    Parameters
    ----------
    n, n_resamples : int
        The length of each row, and the number of rows.
    strata : array_like, optional
        A label for each of the n observations. Entry j of a row is then of j's own stratum.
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
    return _index_matrix(_shuffles, n, Options.of(locals()))


@entry
def bootstrap_indices(
    n: int, n_resamples: int = 9999, *,
    blocks: kw.BlockKind = None, block_length: float | None = None,
    rng: kw.Seed = None, strata: Any = None,
    backend: kw.BackendName = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> Array:  # fmt: skip
    """Make rows of n draws with replacement from range(n).

    They are the rows that `bootstrap` draws from its first sample, with the same seed.

    Parameters
    ----------
    n, n_resamples, rng, backend, batch, workers, executor, progress
        As for `permutation_indices`.
    strata : array_like, optional
        A label for each of the n observations. Entry j of a row is then of j's own stratum. As in
        `bootstrap`, a random one of each stratum sits out, which keeps the variance unbiased.
    blocks : {"stationary", "circular", "moving"}, optional
        For a time series: draw runs of consecutive observations.
    block_length : number, optional
        The length of a run, or for "stationary" its mean. It is required with `blocks`.

    Returns
    -------
    array of int32, of shape (n_resamples, n)

    Examples
    --------
    >>> import reshuffle as rs
    >>> rs.bootstrap_indices(4, 10, rng=1).shape
    (10, 4)
    """
    options = Options.of(locals())
    blocking = blocking_of(blocks, "auto" if block_length is None else block_length)
    if blocking and strata is not None:
        raise ValueError("`blocks` can't go with `strata`.")
    if blocking and blocking.length is None:
        raise ValueError(
            "`blocks` needs a number as `block_length`, since there is no data to choose it from. "
            "A result of `bootstrap` has the length that it chose."
        )

    def replacement(design: Design, backend: Backend) -> Units:
        return replace(design, blocking=blocking).replacement(backend, omit_one=not design.is_plain)

    return _index_matrix(replacement, n, options)
