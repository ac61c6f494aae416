"""The benchmark's regressions: clusters, fixed effects, scans and many tested columns."""

from functools import partial

import numpy as np
import pandas as pd

import reshuffle as rs
from benchmarks.jobs import RESAMPLES, Match, job, normal

WILD = partial(rs.regression_test, errors="symmetric", confidence_level=0.95)


@job(
    "wild cluster test with its interval, 20,000 rows, 40 clusters, 8 columns",
    "wildboottest",
    30,
    20_000,
)
def wild_clusters(n):
    from statsmodels.api import OLS
    from wildboottest.wildboottest import wildboottest

    clusters, columns = np.arange(n) % 40, normal(n, 7)
    y = normal(n) + normal(40)[clusters]
    model = OLS(y, pd.DataFrame(columns, columns=[*"xabcdef"]).assign(one=1.0))

    def check(ours, peer):
        assert abs(ours.pvalue - peer["p-value"].item()) < 0.04

    peer = partial(wildboottest, model, RESAMPLES, clusters, "x", show=False)
    return Match(
        partial(WILD, y, columns[:, 0], columns[:, 1:], clusters=clusters),
        [partial(peer, parallel=parallel) for parallel in (False, True)],
        check,
    )


@job(
    "wild clusters, 2,000 counties × 10 years absorbed, 50 states, against 20 plain fits",
    "pyfixest", 1, 2000,
)  # fmt: skip
def absorbed(counties):
    from pyfixest import feols

    county, year = np.divmod(np.arange(10 * counties), 10)
    state, (y, z) = county % 50, normal(2, len(county))
    law = 1.0 * ((state < 20) & (year > 2 + state % 5))
    data = pd.DataFrame(
        {"y": y, "law": law, "z": z, "county": county, "year": year, "state": state}
    )

    def fits():
        return [feols("y ~ law + z | county + year", data, {"CRV1": "state"}) for _ in range(20)]

    return Match(
        partial(WILD, y, law, z, absorb=(county, year), clusters=state),
        [fits],
        lambda ours, peer: np.testing.assert_allclose(ours.estimate, peer[0].coef()["law"]),
    )


@job(
    "`each=True`, t, max-t, 100 rows, 100 × 1,000 pairs, 1,000 resamples",
    "nilearn", 2, 1000, scales=False,
)  # fmt: skip
def scan(features):
    from nilearn.mass_univariate import permuted_ols

    y, x, covariates = normal(100, features, seed=1), normal(100, 100), normal(100, 3)
    ours = partial(rs.regression_test, each=True, statistic="t", adjust="max-t", n_resamples=1000)
    return Match(
        partial(ours, y, x, covariates),
        [partial(permuted_ols, x, y, covariates, n_perm=1000, n_jobs=jobs) for jobs in (1, -1)],
        lambda ours, peer: np.testing.assert_allclose(ours.statistic, peer["t"], atol=1e-8),
    )
