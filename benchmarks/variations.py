"""What users vary, each timed against the plain call. The benchmark prints this table."""

from functools import partial

import numpy as np
import pandas as pd

import reshuffle as rs
from benchmarks.jobs import normal
from reshuffle._errors import DesignError

ROWS = 1000


def with_gaps(x):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.02, np.nan, x)


def labelled(name, codes):
    return lambda x, samples: (
        x,
        {
            name: codes(len(x))
            if samples == 1
            else [codes(len(x)) + at * (name == "clusters") * ROWS for at in range(samples)]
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
CLASSES = np.arange(ROWS) // 2 % 2
OTHER, COVARIATES = normal(ROWS, seed=2), normal(ROWS, 2)
# Each call, how many independent samples it takes, and their shape.
CALLS = {
    "`one_sample_test`": (rs.one_sample_test, 1, (ROWS,)),
    "`two_sample_test`": (lambda x, **o: rs.two_sample_test(x, x[::-1], **o), 2, (ROWS,)),
    "`two_sample_test`, median": (
        lambda x, **o: rs.two_sample_test(x, x[::-1], "median", **o),
        2,
        (ROWS,),
    ),
    "`k_sample_test`": (lambda x, **o: rs.k_sample_test(x, x, x, **o), 3, (ROWS,)),
    "`k_sample_test`, 8 groups": (lambda x, **o: rs.k_sample_test(*[x] * 8, **o), 8, (ROWS,)),
    "`correlation_test`": (partial(rs.correlation_test, OTHER), 1, (ROWS,)),
    "`regression_test`": (partial(rs.regression_test, x=OTHER, covariates=COVARIATES), 1, (ROWS,)),
    "`bootstrap`, mean": (rs.bootstrap, 1, (ROWS,)),
    "`bootstrap`, median": (partial(rs.bootstrap, statistic="median"), 1, (ROWS,)),
    "`bootstrap`, AUC": (lambda x, **o: rs.bootstrap((CLASSES, x), "auc", **o), 1, (ROWS,)),
    "`compare`": (partial(rs.compare, groups=np.arange(ROWS) // 5 % 3 == 0), 1, (ROWS,)),
    "max-t, 100 × 10,000": (
        partial(rs.one_sample_test, adjust="max-t", n_resamples=1000),
        1,
        (100, 10_000),
    ),
    "`two_sample_test`, 100 × 2,000": (
        lambda x, **o: rs.two_sample_test(x, x + 1, n_resamples=1000, **o),
        2,
        (100, 2000),
    ),
    "`regression_test`, 100 × 2,000": (
        partial(rs.regression_test, x=OTHER[:100], covariates=COVARIATES[:100], n_resamples=1000),
        1,
        (100, 2000),
    ),
}


def rows(seconds, shown):
    yield "| Call, on 1,000 rows a sample | Plain | " + " | ".join(VARIATIONS) + " |"
    yield "|---|--:|" + "--:|" * len(VARIATIONS)
    for title, (call, samples, shape) in CALLS.items():
        x = normal(*shape)
        plain, cells = seconds(partial(call, x), 0.2)[0], []
        for vary in VARIATIONS.values():
            varied, keywords = vary(x, samples)
            try:
                ratio = seconds(partial(call, varied, **keywords), 0.2)[0] / plain
            except DesignError:
                cells.append("refused")
                continue
            cells.append(f"{ratio:.1f}×" + (" (missed)" if ratio > 3 else ""))
        yield "| " + " | ".join([title, shown(plain), *cells]) + " |"
