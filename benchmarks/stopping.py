"""The benchmark's early stopping, beside our own full run."""

from functools import partial

import numpy as np

import reshuffle as rs
from benchmarks.jobs import Job, Match, normal

FEATURES, REAL, RESAMPLES, SLICE = 20_000, 20, 10**7, 50_000


def genes(n1, n2, features=FEATURES, xp=np):
    x, y = normal(n1, features) + 2 * (np.arange(features) < REAL), normal(n2, features, seed=1)
    return partial(rs.two_sample_test, xp.asarray(x), xp.asarray(y), rng=1)


def skewed(features):
    x = np.exp(normal(40, features) - 0.5) - 1 + 2 * (np.arange(features) < REAL)
    return partial(rs.one_sample_test, x, rng=1)


def stopped(make, adjust, features):
    """A full run would take many minutes, so a slice of it is scaled up."""
    call = partial(make(features), adjust=adjust, keep_distribution=False)
    return Match(
        partial(call, n_resamples=RESAMPLES, stop_after=50),
        [partial(call, n_resamples=SLICE)],
        warm_up=partial(call, n_resamples=100),
        repeats=RESAMPLES / SLICE,
    )


JOBS = [
    Job(title, "the full run", 100, FEATURES, partial(stopped, make, adjust), scales=False)
    for title, make, adjust in (
        ("`two_sample_test`, 30 + 30", partial(genes, 30, 30), None),
        ("`two_sample_test`, FDR, 30 + 30", partial(genes, 30, 30), "fdr"),
        ("`two_sample_test`, FDR, 40 + 60", partial(genes, 40, 60), "fdr"),
        ("`one_sample_test`, FDR, 40 lognormal rows", skewed, "fdr"),
    )
]


def gpu_jobs(xp, features):
    resamples = 5 * features
    stopped = partial(genes(30, 30, features, xp), n_resamples=resamples, stop_after=50)
    yield f"`stop_after=50`, (30 + 30) × {features:,}, {resamples:,} resamples", "", stopped
    pooled = partial(genes(6, 6, features, xp), adjust="pooled-fdr")
    yield f"pooled FDR, (6 + 6) × {features:,}", "", pooled
