"""The resamples that a plan draws, as NumPy arrays."""

from typing import NamedTuple

import numpy as np

from reshuffle._backends.cpu import CPU
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch
from reshuffle._plans.flips import SignFlips
from reshuffle._plans.plan import Plan
from reshuffle._plans.resampler import Resampler, Units


class Draws(NamedTuple):
    plan: Plan
    seed: int
    # For a test, which draws by ranks where it can.
    resamples: int = 0

    def on(self, backend):
        units, ranked = Units(self.plan), self.resamples > 0
        return Resampler(units, Engine(backend), self.seed, self.resamples, ranked=ranked)


def drawn(draws, rows, backend=CPU, start=0):
    resampler, batch = draws.on(backend), Batch(range(start, start + rows))
    read = resampler.counts if isinstance(draws.plan, SignFlips) else resampler.indices
    return np.asarray(backend.to_host(read(batch)))


def cluster_signs(clusters, rows, seed=1):
    return 2 * drawn(Draws(SignFlips(clusters.max() + 1), seed, rows), rows)[:, clusters] - 1
