"""What users vary, each timed against the plain call. A job is the slowest of them."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

import reshuffle as rs
from benchmarks.jobs import Job, Match, normal
from benchmarks.timing import seconds
from reshuffle._errors import DesignError

TARGET, WIDE_ROWS = 3, 100


def with_gaps(x):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.02, np.nan, x)


def labelled(name, codes):
    return lambda x, samples: (
        x,
        {
            name: codes(len(x))
            if samples == 1
            else [codes(len(x)) + at * (name == "clusters") * len(x) for at in range(samples)]
        },
    )


# From a sample, and how many independent ones the call takes, to the sample and more keywords.
VARIATIONS = {
    "float32": lambda x, _: (x.astype(np.float32), {}),
    "tied integers": lambda x, _: (np.round(2 * x).astype(int), {}),
    "pandas": lambda x, _: (pd.Series(x) if x.ndim == 1 else pd.DataFrame(x), {}),
    "last axis": lambda x, _: (np.ascontiguousarray(x.T), {"axis": -1}),
    "2% NaN omitted": lambda x, _: (with_gaps(x), {"nan_policy": "omit"}),
    "10 strata": labelled("strata", lambda n: np.arange(n) % 10),
    "strata of 4": labelled("strata", lambda n: np.arange(n) // 4),
    "clusters of 5": labelled("clusters", lambda n: np.arange(n) // 5),
}


def _one(call, **options):
    return lambda x: partial(call, x, **options)


def _of(samples, call, **options):
    return lambda x: partial(call, *[x, x[::-1], *[x] * (samples - 2)], **options)


def _regression(x, **options):
    n = len(x) if x.ndim == 1 else WIDE_ROWS
    return partial(rs.regression_test, x, normal(n, seed=2), normal(n, 2), **options)


# From the sample to the call; and how many independent samples it takes.
LONG = {
    "`one_sample_test`": (_one(rs.one_sample_test), 1),
    "`two_sample_test`": (_of(2, rs.two_sample_test), 2),
    "`two_sample_test`, median": (_of(2, rs.two_sample_test, statistic="median"), 2),
    "`k_sample_test`, 3 groups": (_of(3, rs.k_sample_test), 3),
    "`k_sample_test`, 8 groups": (_of(8, rs.k_sample_test), 8),
    "`correlation_test`": (lambda x: partial(rs.correlation_test, normal(len(x), seed=2), x), 1),
    "`regression_test`": (_regression, 1),
    "`bootstrap`, mean": (_one(rs.bootstrap), 1),
    "`bootstrap`, median": (_one(rs.bootstrap, statistic="median"), 1),
    "`bootstrap`, AUC": (
        lambda x: partial(rs.bootstrap, (np.arange(len(x)) // 2 % 2, x), "auc"),
        1,
    ),
    "`compare`": (lambda x: partial(rs.compare, x, groups=np.arange(len(x)) // 5 % 3 == 0), 1),
}
WIDE = {
    "`one_sample_test`, max-t": (_one(rs.one_sample_test, adjust="max-t", n_resamples=1000), 1),
    "`two_sample_test`": (lambda x: partial(rs.two_sample_test, x, x + 1, n_resamples=1000), 2),
    "`regression_test`": (partial(_regression, n_resamples=1000), 1),
}


def slowest(make, samples, rows, size):
    """Its note names that variation, and any other that misses the target."""
    x, calls, times = normal(*rows, size), {}, {}
    for name, vary in VARIATIONS.items():
        varied, keywords = vary(x, samples)
        calls[name] = partial(make(varied), **keywords)
        with suppress(DesignError):  # `compare` refuses strata of 4, since some hold one group.
            times[name] = seconds(calls[name], 0.05)[0]
    worst, *others = sorted(times, key=times.get, reverse=True)
    most = TARGET * seconds(make(x), 0.05)[0]
    note = ", then ".join([worst, *(name for name in others if times[name] > most)])
    return Match(calls[worst], [make(x)], note=note)


JOBS = [
    Job(f"{title}, {shape}", "plain", TARGET, size, partial(slowest, *call, rows), is_cost=True)
    for calls, rows, size, shape in (
        (LONG, (), 1000, "1,000 rows a sample"),
        (WIDE, (WIDE_ROWS,), 2000, "100 × 2,000, 1,000 resamples"),
    )
    for title, call in calls.items()
]
