"""The benchmark's tests of tables, and its counted exact tests."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import stats

import reshuffle as rs
from benchmarks.jobs import RESAMPLES, Job, Match, normal, same_pvalue


def counts(total, *shape):
    cells = np.prod(shape)
    return np.random.default_rng(total).multinomial(total, np.ones(cells) / cells).reshape(shape)


def sampled(statistic, shape, total):
    table, method = counts(total, *shape), stats.MonteCarloMethod(n_resamples=RESAMPLES)
    peer = stats.fisher_exact
    if statistic == "chi2":
        peer = partial(stats.chi2_contingency, correction=False)
    ours = partial(rs.contingency_test, table, statistic=statistic)
    return Match(ours, [partial(peer, table, method=method)], same_pvalue)


def mann_whitney(n):
    """SciPy's exact method does not allow for ties, so there are none."""
    x, y = normal(n), normal(n, seed=1)

    def peer():  # In a thread of its own, it has not kept the last call's table.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(stats.mannwhitneyu, x, y, method="exact").result()

    return Match(
        partial(rs.two_sample_test, x, y, "rank", n_resamples=np.inf),
        [peer],
        lambda ours, peer: np.testing.assert_allclose(ours.pvalue, peer.pvalue),
    )


TABLE = "`contingency_test`, {}, {} × {}, a total of {:,}"
JOBS = [
    *(
        Job(
            TABLE.format(name, *shape, total),
            "SciPy",
            2,
            total,
            partial(sampled, statistic, shape),
            scales=total > 100,  # A tenth as many would leave rows empty, which SciPy refuses.
        )
        for name, statistic, shape, total in (
            ("chi-squared", "chi2", (4, 5), 500),
            ("chi-squared", "chi2", (4, 5), 20),
            ("Fisher's", "fisher", (4, 5), 500),
            ("chi-squared", "chi2", (12, 15), 5000),
        )
    ),
    Job("exact rank test, 100 + 100, no ties", "SciPy", 2, 100, mann_whitney, scales=False),
]


def gpu_jobs(xp, strata):
    tables = xp.asarray(counts(2000 * strata, strata, 4, 5))
    yield (
        f"`contingency_test`, 4 × 5 in {strata:,} strata",
        "",
        partial(rs.contingency_test, tables),
    )
