"""Error rates of `contingency_test` and of counted tests, beside SciPy's approximations."""

from functools import partial

import numpy as np
from scipy import stats

import reshuffle as rs
from simulations.records import Row, Study, record

NAMES = ("chi2", "g", "fisher")
# The total, and the chances of each row and column.
TABLES = {
    "2 × 2, n = 20": (20, [1, 1], [1, 1]),
    "2 × 2, n = 2,000, a row of 5% and a column of 0.5%": (2000, [1, 19], [1, 199]),
    "4 × 5, n = 40": (40, [1] * 4, [1] * 5),
    "4 × 5, n = 500": (500, [1] * 4, [1] * 5),
    "8 × 8, n = 100, each level half as common as the last": (100, *[0.5 ** np.arange(8)] * 2),
}
# The number of strata, the rows in each, and the table's shape. Margins differ between strata.
STRATIFIED = {
    "2 × 2 in 5 strata of 12": (5, 12, (2, 2)),
    "3 × 4 in 40 strata of 4": (40, 4, (3, 4)),
    "3 × 4 in 4 strata of 100": (4, 100, (3, 4)),
}
COUNTED = {
    "ranks, 30 + 30, five levels": ("rank", 30, 30, lambda rng, size: rng.integers(5, size=size)),
    "ranks, 10 + 90, 90% zeros": ("rank", 10, 90, lambda rng, size: rng.poisson(0.1, size)),
    "t, 10 + 90, lognormal and rounded": (
        "t", 10, 90, lambda rng, size: rng.lognormal(size=size).round()
    ),
}  # fmt: skip


def independent(rng, n, rows, columns):
    chances = np.outer(rows, columns)
    return rng.multinomial(n, chances.ravel() / chances.sum()).reshape(chances.shape)


def approximate(table):
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    return stats.chi2_contingency(table, correction=False).pvalue


def rates(drawn, names, rng):
    for name in names:
        test = partial(rs.contingency_test, statistic=name, n_resamples=999, rng=rng, workers=1)
        errors = [test(x).pvalue <= 0.05 for x in drawn]
        yield record(Row("contingency_test"), errors, target=f'"{name}"')
    # SciPy has no strata, and gets their pooled table.
    errors = [approximate(np.sum(x, axis=0) if isinstance(x, list) else x) <= 0.05 for x in drawn]
    yield record(Row("scipy.stats.chi2_contingency", baseline=True), errors)


def plain(design, simulations):
    rng = np.random.default_rng(1)
    return rates([independent(rng, *design) for _ in range(simulations)], NAMES, rng)


def stratified(design, simulations):
    (strata, n, shape), rng = design, np.random.default_rng(1)
    margins = [[rng.dirichlet([2] * size) for size in shape] for _ in range(strata)]
    drawn = [[independent(rng, n, *x) for x in margins] for _ in range(simulations)]
    return rates(drawn, ("chi2", "fisher") if shape == (2, 2) else ("chi2",), rng)


def counted(design, simulations):
    """One-sided. Each data set is a feature."""
    (name, *sizes, draw), rng = design, np.random.default_rng(1)
    x, y = (draw(rng, (n, simulations)) for n in sizes)
    peer = "ttest_ind" if name == "t" else "mannwhitneyu"
    tests = {
        Row("two_sample_test", "n_resamples=np.inf"): partial(
            rs.two_sample_test, statistic=name, n_resamples=np.inf
        ),
        Row(f"scipy.stats.{peer}", baseline=True): getattr(stats, peer),
    }
    for row, test in tests.items():
        p = test(x, y, alternative="greater").pvalue
        yield from (record(row, p <= level / 100, level=level) for level in (5, 0.1))


STUDIES = {
    "tables": Study(plain, TABLES, 2000),
    "strata": Study(stratified, STRATIFIED, 2000),
    "counted": Study(counted, COUNTED, 20_000),
}
