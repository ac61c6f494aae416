"""Measures how time and memory grow with rows, features and resamples. Run it by `ci/grow`."""

import argparse
import time
import tracemalloc
import warnings
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge

import reshuffle as rs
from benchmarks.jobs import normal
from benchmarks.timing import shown
from benchmarks.wide import counts
from doctools.pages import write_section


def two(call, **options):
    return lambda x, y, **more: call(x, y, **options, **more)


def boot(statistic, **options):
    return lambda x, _, **more: rs.bootstrap((x,), statistic, **options, **more)


def mean(x, axis):
    return x.mean(axis)


def labels(x, size):
    """Runs of `size` rows."""
    return np.arange(len(x)) // size


def on_map(adjust):
    return lambda x, _, **o: rs.one_sample_test(x.reshape(len(x), -1, 64), adjust=adjust, **o)


def factorial(x, y, **options):
    data = pd.DataFrame({"a": y[:, 0] > 0, "b": (labels(x, 1) % 3).astype(str)})
    return rs.anova_test(x, "a * b", data, **options)


def panel(x, y, **options):
    unit = labels(x, 10)
    effects = {"absorb": (unit, labels(x, 1) % 10), "clusters": unit % 50}
    return rs.regression_test(x, y[:, 0], errors="symmetric", **effects, **options)


def decoded(x, y, **options):
    model = LinearDiscriminantAnalysis()
    return rs.cross_validation_test(
        model, x.reshape(len(x), 16, -1), y[:, 0] > 0, over=2, **options
    )


# Each takes two (rows, features) samples. Then come its usual rows, features and resamples.
CALLS = {
    "`paired_test`": (two(rs.paired_test), 1000, 10, 9999),
    "`two_sample_test`": (two(rs.two_sample_test), 1000, 10, 9999),
    "`two_sample_test`, median": (two(rs.two_sample_test, statistic="median"), 1000, 10, 9999),
    "`two_sample_test`, with intervals": (
        two(rs.two_sample_test, confidence_level=0.95), 1000, 10, 9999
    ),
    "`k_sample_test`": (lambda x, y, **o: rs.k_sample_test(x, y, x, **o), 1000, 10, 9999),
    "`correlation_test`": (lambda x, y, **o: rs.correlation_test(x, y[:, 0], **o), 1000, 10, 9999),
    "`permutation_test`, callable": (
        lambda x, y, **o: rs.permutation_test((x, y), lambda a, b, axis: a.mean(axis), **o),
        500,
        4,
        9999,
    ),
    "`one_sample_test`, max-t": (
        lambda x, _, **o: rs.one_sample_test(x, adjust="max-t", **o),
        100,
        20_000,
        1000,
    ),
    "`one_sample_test`, cluster mass": (on_map("cluster-mass"), 20, 19_200, 1000),
    "`one_sample_test`, TFCE": (on_map("tfce"), 20, 6400, 1000),
    "`two_sample_test`, moderated t, pooled FDR": (
        two(rs.two_sample_test, statistic="moderated", adjust="pooled-fdr"),
        10,
        20_000,
        1000,
    ),
    "`two_sample_test`, `stop_after=50`": (
        two(rs.two_sample_test, stop_after=50),
        30,
        20_000,
        10**6,
    ),
    "`regression_test`, max-t": (
        lambda x, y, **o: rs.regression_test(x, y[:, 0], y[:, 1:4], adjust="max-t", **o),
        100,
        10_000,
        1000,
    ),
    "`regression_test`, absorbed and clustered, with intervals": (
        partial(panel, confidence_level=0.95), 20_000, 2, 9999
    ),
    "`regression_test`, `each=True`, 20 predictors": (
        lambda x, y, **o: rs.regression_test(x, y[:, :20], each=True, adjust="max-t", **o),
        100, 500, 1000,
    ),
    "`anova_test`, 2 × 3": (factorial, 300, 10, 9999),
    "`correlation_test`, shifts": (two(rs.correlation_test, null="shift"), 20_000, 2, 999),
    "`autocorrelation_test`": (lambda x, _, **o: rs.autocorrelation_test(x, **o), 2500, 2, 9999),
    "`cross_validation_test`, ridge": (
        lambda x, y, **o: rs.cross_validation_test(Ridge(), x, y[:, 0], **o),
        200,
        500,
        9999,
    ),
    "`cross_validation_test`, logistic": (
        lambda x, y, **o: rs.cross_validation_test(LogisticRegression(), x, y[:, 0] > 0, **o),
        200, 20, 199,
    ),
    "`cross_validation_test`, LDA, `over=` of 16 channels": (decoded, 200, 320, 199),
    "`permanova_test`": (
        lambda x, y, **o: rs.permanova_test(x, y[:, 0] > 0, metric="euclidean", **o),
        500,
        20,
        999,
    ),
    "`mantel_test`": (lambda x, y, **o: rs.mantel_test(pdist(x), pdist(y), **o), 300, 20, 999),
    "`multivariate_test`": (two(rs.multivariate_test), 2000, 20, 999),
    "`independence_test`": (two(rs.independence_test), 300, 20, 999),
    "`contingency_test`, labels with 4 and 7 levels": (
        lambda x, y, **o: rs.contingency_test(
            x.clip(-2, 1).ravel() // 1, y.clip(-3, 3).ravel() // 1, **o
        ),
        100_000,
        1,
        9999,
    ),
    "`bootstrap`, BCa": (boot("std"), 10_000, 1, 9999),
    "`bootstrap`, studentized": (boot("std", method="studentized"), 10_000, 1, 9999),
    "`bootstrap`, callable": (boot(mean), 2000, 2, 9999),
    "`bootstrap`, blocks": (boot("mean", blocks="stationary", block_length=20), 5000, 2, 9999),
    "`compare`": (lambda x, y, **o: rs.compare((x,), groups=y[:, 0] > 0, **o), 2000, 2, 9999),
    "`compare`, max-t, 4 arms in clusters": (
        lambda x, _, **o: rs.compare(
            (x,), groups=labels(x, 10) % 4, clusters=labels(x, 10), adjust="max-t", **o
        ),
        20_000, 4, 9999,
    ),
    "`bootstrap`, F1": (
        lambda x, y, **o: rs.bootstrap((x[:, 0] > 0, y > 0), "f1", **o), 10_000, 2, 9999
    ),
    "`jackknife`": (lambda x, _, n_resamples: rs.jackknife((x,), "std"), 100_000, 4, None),
}  # fmt: skip


def measured(call):
    """The seconds, and the peak megabytes beyond the input, with the result."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.perf_counter()
    call()
    return f"{shown(time.perf_counter() - start)}, {peak / 2**20:,.0f} MB"


def growth():
    yield "| Call | Rows × features × resamples | Usual | 10× rows | 10× features | 10× resamples |"
    yield "|---|--:|--:|--:|--:|--:|"
    for title, (call, *usual) in CALLS.items():
        cells = []
        for grown in (None, None, 0, 1, 2):  # The first is a warm-up.
            rows, features, resamples = (
                size and size * (10 if at == grown else 1) for at, size in enumerate(usual)
            )
            x, y = normal(rows, features), normal(rows, features, seed=1)
            job = partial(call, x, y, n_resamples=resamples)
            cells.append(measured(job) if resamples or grown != 2 else "")
        sizes = " × ".join(f"{size:,}" for size in usual if size)
        yield "| " + " | ".join([title, sizes, *cells[1:]]) + " |"
    yield "| **Very large jobs** |" + " |" * 5
    yield from extremes()


def extremes():
    long, small = normal(10**7), normal(100)
    users = np.random.default_rng(0).integers(10**4, size=10**7)
    cells = counts(8000, 20_000), counts(12_000, 20_000, seed=1)
    of_long, tied = partial(rs.bootstrap, long), normal(2, 300).round(1)
    with TemporaryDirectory() as folder:
        np.save(f"{folder}/wide.npy", normal(100, 500_000))
        wide = np.load(f"{folder}/wide.npy", mmap_mode="r")
        for title, size, resamples, call in [
            ("`bootstrap`, mean", "10⁷ × 1", 999, of_long),
            ("`bootstrap`, std, studentized", "10⁷ × 1", 99,
             partial(of_long, "std", method="studentized")),
            ("`bootstrap`, median, BCa", "10⁷ × 1", 9999, partial(of_long, "median", method="BCa")),
            ("`bootstrap`, mean, 10⁴ clusters", "10⁷ × 1", 9999, partial(of_long, clusters=users)),
            ("`bootstrap`, median, 10⁴ clusters", "10⁷ × 1", 9999,
             partial(of_long, "median", clusters=users)),
            ("`bootstrap`, all kept", "100 × 1", 3 * 10**7, partial(rs.bootstrap, small)),
            ("`two_sample_test`", "100 × 1", 10**8, partial(rs.two_sample_test, small, small)),
            ("`autocorrelation_test`", "10⁶ × 1", 999,
             partial(rs.autocorrelation_test, long[: 10**6])),
            ("`two_sample_test`, tied ranks, counted", "300 × 1", np.inf,
             partial(rs.two_sample_test, *tied, "rank")),
            ("`one_sample_test`, max-t, a memmap of 381 MB", "100 × 500,000", 10_000,
             partial(rs.one_sample_test, wide, adjust="max-t")),
            ("`two_sample_test`, max-t, 5% full and sparse, 229 MB", "20,000 in all × 20,000", 999,
             partial(rs.two_sample_test, *cells, adjust="max-t")),
        ]:  # fmt: skip
            cell = measured(partial(call, n_resamples=resamples))
            yield f"| {title} | {size} × {resamples:,} | {cell} | | | |".replace("× inf", "× all")


def dask_scaling():
    from distributed import Client, LocalCluster

    x, times = normal(10_000), []
    for workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            for resamples in (20_000, 1_200_000):
                start = time.perf_counter()
                rs.correlation_test(x, x[::-1], n_resamples=resamples, executor=client)
            times.append(time.perf_counter() - start)
    yield (
        f"A correlation test of 10,000 rows with 1,200,000 resamples takes {times[0]:.1f} s on one "
        f"single-threaded Dask worker, and {times[1]:.1f} s on two: "
        f"{times[0] / times[1]:.2f}× as fast."
    )


if __name__ == "__main__":
    tables = {"growth": growth, "dask": dask_scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    parser.add_argument("--write", action="store_true", help="put the tables in docs/scale.md")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in [args.only] if args.only else tables:
        write_section("scale.md", name, tables[name](), args.write)
