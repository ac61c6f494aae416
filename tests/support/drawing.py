"""The resamples that a plan draws, as NumPy arrays."""

import numpy as np

from reshuffle._backends.cpu import CPU
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._plans import SignFlips, draws_for_test


def drawn(draws, rows, backend=CPU, start=0):
    source, batch = Resampler(backend, draws), Batch(range(start, start + rows))
    read = source.counts if isinstance(draws.plan, SignFlips) else source.indices
    return np.asarray(backend.to_host(read(batch)))


def cluster_signs(clusters, rows, seed=1):
    return (
        2 * drawn(draws_for_test(SignFlips(clusters.max() + 1), rows, seed), rows)[:, clusters] - 1
    )
