"""The benchmark's jobs. Each makes a `Match` for a given size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

import reshuffle as rs
from reshuffle._engine.threads import available_cores

RESAMPLES = 9999


class Match(NamedTuple):
    ours: Callable
    # The peer, once for each setting that might be its best.
    peers: list[Callable]
    # It raises if the two answers differ, where they should agree.
    check: Callable = lambda ours, peer: None
    warm_up: Callable | None = None
    # With `warm_up`: the whole job is this many times what the peer is timed on.
    repeats: float = 1
    # What the table says beside the ratio.
    note: str = ""


@dataclass
class Job:
    title: str
    peer: str
    target: float | None
    size: int
    at: Callable[[int], Match]
    # False where the size is the point of the job, or the peer would take too long.
    scales: bool = True
    # False where only a larger size would.
    grows: bool = True
    # Whether the ratio is our time over the other's, and the target a ceiling.
    is_cost: bool = False


CPU_JOBS = []


def job(title, peer, target, size, *args, scales=True):
    def register(make):
        CPU_JOBS.append(Job(title, peer, target, size, partial(make, *args), scales))
        return make

    return register


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def batches(call, values, resamples=RESAMPLES):
    """SciPy at batch sizes from cache-sized to all at once, within 1 GB."""
    sizes = {min(max(budget // values, 1), resamples) for budget in (2**16, 2**19, 2**22, 2**25)}
    return [partial(call, batch=size, n_resamples=resamples) for size in sorted(sizes)]


def same_pvalue(ours, peer):
    p = np.asarray(peer.pvalue.tolist())
    error = 2 * np.sqrt(2 * np.maximum(p, 0.01) / ours.n_resamples)
    assert np.all(abs(np.asarray(ours.pvalue.tolist()) - p) < 6 * error), (ours.pvalue, p)


def same_interval(ours, limits):
    for own, other in zip(ours.confidence_interval, limits, strict=True):
        assert (abs(own - other) < 0.5 * ours.standard_error).all(), (ours, limits)


def same_draws(ours, peer):
    # foostrap's BCa limits for a median are the extremes of its draws, so use the draws.
    same_interval(ours, np.quantile(peer.boot_samples, [0.025, 0.975]))


def scipy_test(ours, data, statistic, **options):
    peer = partial(stats.permutation_test, data, statistic, vectorized=True, **options)
    return Match(ours, batches(peer, sum(x.size for x in data)), same_pvalue)


def scipy_bootstrap(data, ours, peers, resamples=RESAMPLES, **options):
    peer = partial(stats.bootstrap, data, peers, **options)
    return Match(
        partial(rs.bootstrap, data, ours, method="BCa", n_resamples=resamples, **options),
        batches(peer, sum(x.size for x in data), resamples),
        lambda ours, peer: same_interval(ours, peer.confidence_interval),
    )


def mean_gap(x, y, axis):
    return x.mean(axis=axis) - y.mean(axis=axis)


def halves(n):
    return normal(n // 2), normal(n // 2, seed=1)


@job("`one_sample_test`, t, n = 1,000", "SciPy", 1000, 1000)
def one_sample(n):
    x = normal(n)  # The mean orders sign flips as t does, and is SciPy's quickest way there.
    return scipy_test(
        partial(rs.one_sample_test, x, statistic="t"), (x,), np.mean, permutation_type="samples"
    )


@job("`paired_test`, rank, n = 777", "SciPy", 2, 777, "rank")
@job("`paired_test`, median, n = 777", "SciPy", 2, 777, "median")
def paired(name, n):
    x, y = halves(2 * n)
    d = np.sign(x - y) * stats.rankdata(abs(x - y)) if name == "rank" else x - y
    statistic = np.mean if name == "rank" else np.median
    return scipy_test(
        partial(rs.paired_test, x, y, name), (d,), statistic, permutation_type="samples"
    )


def welch(x, y, axis):
    return mean_gap(x, y, axis) / np.sqrt(sum(v.var(axis, ddof=1) / v.shape[axis] for v in (x, y)))


def median_gap(x, y, axis):
    return np.median(x, axis) - np.median(y, axis)


def ks_distance(x, y, axis):
    order = np.argsort(np.concatenate([x, y], axis), axis)
    steps = np.where(order < x.shape[axis], y.shape[axis], -x.shape[axis])
    return abs(steps.cumsum(axis)).max(axis)


@job("`two_sample_test`, KS, 500 + 500", "SciPy", 2, 1000, "ks", ks_distance)
@job("`two_sample_test`, rank, 500 + 500", "SciPy", 10, 1000, "rank", mean_gap)
@job("`two_sample_test`, median, 500 + 500", "SciPy", 10, 1000, "median", median_gap)
@job("`two_sample_test`, Welch, 500 + 500", "SciPy", 2, 1000, "welch", welch)
@job("`two_sample_test`, mean, 500 + 500", "SciPy", 150, 1000, "mean", mean_gap)
def two_samples(name, statistic, n):
    data = halves(n)
    ours = partial(rs.two_sample_test, *data, name)
    if name == "rank":  # The peer ranks once, as a careful user would.
        data = np.split(stats.rankdata(np.concatenate(data)), 2)
    return scipy_test(ours, data, statistic, alternative="greater" if name == "ks" else "two-sided")


@job("`two_sample_test`, exact, 10 + 10", "SciPy", 2, 20, scales=False)
def exact(n):
    data = halves(n)
    peer = partial(stats.permutation_test, data, mean_gap)
    ours = partial(rs.two_sample_test, *data, "mean", n_resamples=np.inf)
    return Match(ours, batches(peer, n, 200_000), same_pvalue)


@job("`two_sample_test`, t, 11 + 1,090", "SciPy", 2, 1101)
def unequal(n):
    data = normal(max(n // 100, 2)), normal(n - n // 100)
    return scipy_test(partial(rs.two_sample_test, *data, "t"), data, mean_gap)


@job(
    "`two_sample_test`, Welch, 20 + 20, 10,000 features, 999 resamples",
    "SciPy",
    2,
    10_000,
    40,
    999,
    scales=False,
)
@job("`two_sample_test`, Welch, 150 + 150, 10 features", "SciPy", 2, 10, 300, RESAMPLES)
def wide_two_samples(n, resamples, features):
    data = normal(n // 2, features), normal(n // 2, features, seed=1)
    peer = partial(stats.permutation_test, data, welch)
    ours = partial(rs.two_sample_test, *data, n_resamples=resamples)
    return Match(ours, batches(peer, n * features, resamples), same_pvalue)


@job("`k_sample_test`, rank, 3 groups of 333", "SciPy", 5, 999, "rank", 3)
@job("`k_sample_test`, F, 20 groups of 50", "SciPy", 5, 1000, "f", 20)
@job("`k_sample_test`, Welch, 4 groups of 250", "SciPy", 5, 1000, "welch", 4)
def k_samples(name, k, n):
    data = [normal(n // k, seed=seed) for seed in range(k)]
    ours = partial(rs.k_sample_test, *data, statistic=name)

    def between(*groups, axis):  # It orders relabellings as F does.
        return sum(x.sum(axis) ** 2 / x.shape[axis] for x in groups)

    def welch_f(*groups, axis):  # Less a factor that hardly varies.
        means = np.array([x.mean(axis) for x in groups])
        weights = np.array([x.shape[axis] / x.var(axis, ddof=1) for x in groups])
        return (weights * (means - np.average(means, 0, weights)) ** 2).sum(0)

    if name == "rank":
        data = np.split(stats.rankdata(np.concatenate(data)), k)
    return scipy_test(ours, data, welch_f if name == "welch" else between, alternative="greater")


@job("`correlation_test`, Spearman, n = 1,001", "SciPy", 2, 1001, "spearman")
@job("`correlation_test`, studentized, n = 1,001", "SciPy", 2, 1001, "studentized")
@job("`correlation_test`, Pearson, n = 1,000", "SciPy", 30, 1000, "pearson")
def correlation(name, n):
    data = halves(2 * n)
    a, b = (x - x.mean() for x in (map(stats.rankdata, data) if name == "spearman" else data))

    def statistic(b, axis):
        return b @ a / np.sqrt(b**2 @ a**2) if name == "studentized" else b @ a

    return scipy_test(
        partial(rs.correlation_test, *data, name), (b,), statistic, permutation_type="pairings"
    )


@job("`permutation_test`, plain callable, 50 + 50", "SciPy", 2, 100)
def plain_callable(n):
    def gap(x, y):
        return x.mean() - y.mean()

    data = halves(n)
    return Match(
        partial(rs.permutation_test, data, gap),
        batches(partial(stats.permutation_test, data, gap), n),
        same_pvalue,
    )


@job("`permutation_test`, vectorised callable, 500 + 500", "SciPy", 3, 1000)
def vectorised_callable(n):
    data = halves(n)
    return scipy_test(partial(rs.permutation_test, data, mean_gap), data, mean_gap)


@job("`permutation_indices`, n = 1,000", "Generator.permuted", 30, 1000)
def indices(n):
    rows = np.broadcast_to(np.arange(n), (RESAMPLES, n))

    def permuted(dtype):
        out = rows.astype(dtype, order="C")
        return np.random.default_rng().permuted(out, axis=1, out=out)

    def check(ours, peer):
        assert ours.shape == peer.shape
        assert (np.sort(ours[-1]) == np.sort(peer[-1])).all()

    peers = [partial(permuted, dtype) for dtype in (np.int32, np.int64)]
    return Match(partial(rs.permutation_indices, n, RESAMPLES), peers, check)


@job("`bootstrap_indices`, n = 1,000", "Generator.integers", 2, 1000)
def drawn_indices(n):
    def check(ours, peer):
        assert ours.shape == peer.shape
        assert abs(ours.mean() / peer.mean() - 1) < 0.01

    peer = partial(np.random.default_rng().integers, n, size=(RESAMPLES, n), dtype=np.int32)
    return Match(partial(rs.bootstrap_indices, n, RESAMPLES), [peer], check)


@job("`bootstrap`, median, BCa, n = 10,000", "foostrap", 100, 10_000, "median", "quantile")
@job("`bootstrap`, std, BCa, n = 10,000", "foostrap", 2, 10_000, "std", "std")
@job("`bootstrap`, mean, BCa, n = 10,000", "foostrap", 8, 10_000, "mean", "mean")
def against_foostrap(name, peers_name, n, resamples=RESAMPLES):
    from foostrap.interface import foostrap

    x = normal(n)
    peer = partial(foostrap, x, statistic=peers_name, boot_samples=resamples)
    return Match(
        partial(rs.bootstrap, x, name, method="BCa", n_resamples=resamples), [peer], same_draws
    )


@job("`bootstrap`, mean, BCa, n = 1,000,000, 999 resamples", "foostrap", 8, 10**6, scales=False)
def long_bootstrap(n):
    return against_foostrap("mean", "mean", n, 999)


@job("`bootstrap`, ratio, BCa, n = 7,777", "foostrap", 2, 7777, "ratio")
@job("`bootstrap`, Pearson, BCa, n = 7,777", "foostrap", 2, 7777, "pearson")
def paired_against_foostrap(name, n):
    from foostrap.interface import foostrap

    xy = normal(n, 2) + 3
    peer = partial(foostrap, xy, statistic=name, boot_samples=RESAMPLES)
    return Match(partial(rs.bootstrap, tuple(xy.T), name, method="BCa"), [peer], same_draws)


def slope(x, y, axis):
    d = x - x.mean(axis, keepdims=True)
    return np.vecdot(d, y) / np.vecdot(d, d)


def spearman(x, y, axis):
    a, b = (stats.rankdata(v, axis=axis) - (v.shape[axis] + 1) / 2 for v in (x, y))
    return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))


@job("`bootstrap`, Spearman, n = 333", "SciPy", 2, 333, "spearman", spearman)
@job("`bootstrap`, slope, n = 999", "SciPy", 2, 999, "slope", slope)
@job(
    "`bootstrap`, Sharpe, n = 999",
    "SciPy",
    2,
    999,
    "sharpe",
    lambda x, axis: x.mean(axis) / x.std(axis, ddof=1),
)
def against_scipy(name, statistic, n):
    data = halves(2 * n)[: 1 if name == "sharpe" else 2]
    return scipy_bootstrap(data, name, statistic, paired=True)


@job("`bootstrap`, mean, studentized, n = 999", "arch", 2, 999)
def studentized(n):
    from arch.bootstrap import IIDBootstrap

    x = normal(n)
    peer = partial(
        IIDBootstrap(x).conf_int,
        np.mean,
        RESAMPLES,
        "studentized",
        std_err_func=lambda _, x: x.std() / n**0.5,
    )
    return Match(
        partial(rs.bootstrap, x, method="studentized"),
        [peer],
        lambda ours, peer: same_interval(ours, peer[:, 0]),
    )


@job("`jackknife`, std, n = 999", "NumPy", 2, 999)
def jackknife(n):
    x = normal(n)

    def peer():
        return np.array([np.delete(x, at).std(ddof=1) for at in range(n)]).std() * np.sqrt(n - 1)

    return Match(
        partial(rs.jackknife, x, "std"),
        [peer],
        lambda ours, peer: np.testing.assert_allclose(ours.standard_error, peer),
    )


@job("`compare`, mean, 333 + 666", "SciPy", 2, 999)
def comparison(n):
    x, first = normal(n), np.arange(n) % 3 == 0
    data = x[first], x[~first]

    def peer(**options):
        return stats.permutation_test(data, welch, **options), stats.bootstrap(
            data, mean_gap, **options
        )

    return Match(
        partial(rs.compare, x, groups=first),
        batches(peer, n),
        lambda ours, peer: same_interval(ours, peer[1].confidence_interval),
    )


@job("`bootstrap`, mean, n = 20, 5,000 resamples", "SciPy", 5, 20, scales=False)
def small_bootstrap(n):
    return scipy_bootstrap((normal(n),), "mean", np.mean, 5000)


@job("`bootstrap`, mean, n = 100, 100 features", "SciPy", 2, 100, scales=False)
def wide_bootstrap(features):
    return scipy_bootstrap((normal(100, features),), "mean", np.mean)


@job("`bootstrap`, vectorised callable, n = 1,000", "SciPy", 2, 1000)
def bootstrap_callable(n):
    def mean(x, axis):
        return x.mean(axis)

    return scipy_bootstrap((normal(n),), mean, mean)


def papers_statistic(x, axis):
    """Romano and Tirlea's statistic at lag 1, with running sums for the windows."""
    n = x.shape[-1]
    reach, d = int(np.cbrt(n)) + 1, x - x.mean(axis, keepdims=True)
    z, y = d * d, np.zeros_like(d)
    products = np.multiply(d[..., 1:], d[..., :-1], out=y[..., :-1])
    variance, covariance = z.mean(axis, keepdims=True), products.mean(axis, keepdims=True)
    z -= variance
    products -= covariance

    def window(u):
        reached = np.pad(u, [(0, 0)] * (u.ndim - 1) + [(reach + 1, reach)]).cumsum(axis)
        return reached[..., 2 * reach + 1 :] - reached[..., :n]

    rho, near_z = (covariance / variance)[..., 0], window(z)
    gamma = np.vecdot(y, window(y)) - rho * np.vecdot(y, near_z) + rho**2 * np.vecdot(z, near_z)
    return n * covariance[..., 0] / np.sqrt(np.maximum(gamma, np.vecdot(y, y) / 4))


@job("`autocorrelation_test`, n = 2,500", "SciPy", 40, 2500)
def autocorrelation(n):
    x = normal(n)
    return scipy_test(
        partial(rs.autocorrelation_test, x), (x,), papers_statistic, permutation_type="pairings"
    )


@job("`bootstrap`, stationary blocks of 20, mean, n = 5,000", "tsbootstrap", 10, 5000)
def stationary_blocks(n):
    from tsbootstrap import StationaryBlock, bootstrap_reduce

    x, blocks = normal(n), StationaryBlock(avg_block_length=20)
    return Match(
        partial(rs.bootstrap, x, blocks="stationary", block_length=20, method="BCa"),
        [
            partial(
                bootstrap_reduce,
                x,
                method=blocks,
                statistic="mean",
                n_bootstraps=RESAMPLES,
                backend="compiled",
            )
        ],
        lambda ours, peer: same_interval(ours, np.quantile(peer.statistics, [0.025, 0.975])),
    )


@job("`bootstrap`, circular blocks of 20, median, n = 5,000", "arch", 2, 5000)
def circular_blocks(n):
    from arch.bootstrap import CircularBlockBootstrap

    x = normal(n)
    return Match(
        partial(rs.bootstrap, x, "median", blocks="circular", block_length=20, method="BCa"),
        [partial(CircularBlockBootstrap(20, x).conf_int, np.median, RESAMPLES, "percentile")],
        lambda ours, peer: same_interval(ours, peer[:, 0]),
    )


def same_statistics(ours, statistics, adjusted):
    assert np.allclose(ours.statistic, statistics)
    best = abs(statistics).argmax()  # Where step-down and single-step agree.
    assert abs(ours.adjusted_pvalue[best] - adjusted[best]) < 0.1


def one_effect(features):
    x = normal(100, features)
    x[:, 0] += 0.6 - x[:, 0].mean()
    return x


@job("`one_sample_test`, t, max-t, 100 × 20,000, 1,000 resamples", "MNE", 6, 20_000)
def max_t(features):
    from mne.stats import permutation_t_test

    x = one_effect(features)
    return Match(
        partial(rs.one_sample_test, x, statistic="t", adjust="max-t", n_resamples=1000),
        [partial(permutation_t_test, x, 1000, n_jobs=jobs, verbose=False) for jobs in (1, -1)],
        lambda ours, peer: same_statistics(ours, *peer[:2]),
    )


@job(
    "`regression_test`, t, max-t, 100 × 20,000, 3 covariates, 1,000 resamples",
    "nilearn",
    12,
    20_000,
)
def regression(features):
    from nilearn.mass_univariate import permuted_ols

    y, x, covariates = normal(100, features), normal(100, 1), normal(100, 3)
    y[:, :1] += 0.8 * x
    return Match(
        partial(
            rs.regression_test, y, x, covariates, statistic="t", adjust="max-t", n_resamples=1000
        ),
        [partial(permuted_ols, x, y, covariates, n_perm=1000, n_jobs=jobs) for jobs in (1, -1)],
        lambda ours, peer: same_statistics(ours, peer["t"][0], 10 ** -peer["logp_max_t"][0]),
    )


@job("`bootstrap`, mean, 1,000,000 rows in 10,000 clusters", "SciPy", 2, 1_000_000, scales=False)
def clustered(n):
    x, users = normal(n), np.random.default_rng(0).integers(n // 100, size=n)

    def peer(**options):  # It adds up each cluster first, as a careful user would.
        totals = np.bincount(users, x), np.bincount(users)
        return stats.bootstrap(
            totals, lambda s, m, axis: s.sum(axis) / m.sum(axis), paired=True, **options
        )

    return Match(
        partial(rs.bootstrap, x, clusters=users, method="BCa"),
        batches(peer, n // 50),
        lambda ours, peer: same_interval(ours, peer.confidence_interval),
    )


@job("`bootstrap`, 0.95 quantile, 5,000 rows in 500 clusters", "SciPy", 2, 5000)
def clustered_quantile(n):
    by_user = normal(n // 10, 10)

    def upper(users, axis):
        return np.quantile(by_user[users].reshape(*users.shape[:-1], -1), 0.95, axis)

    users = np.arange(n // 10)
    return Match(
        partial(
            rs.bootstrap,
            by_user.ravel(),
            rs.quantile(0.95),
            clusters=users.repeat(10),
            method="BCa",
        ),
        batches(partial(stats.bootstrap, (users,), upper), n),
        lambda ours, peer: same_interval(ours, peer.confidence_interval),
    )


@job("`bootstrap`, AUC, n = 10,000, 1,000 resamples", "rapidstats", 15, 10_000)
def auc(n):
    import rapidstats

    labels = normal(n) > 0.5
    scores = normal(n, seed=1) + labels
    return Match(
        partial(rs.bootstrap, (labels, scores), "auc", method="BCa", n_resamples=1000),
        [partial(rapidstats.Bootstrap(iterations=1000).roc_auc, labels, scores)],
        lambda ours, peer: same_interval(ours, peer[::2]),
    )


@job(
    "`cross_validation_test`, `SVC` (refitted), 200 × 20, 199 resamples",
    "scikit-learn",
    1,
    20,
    "SVC",
    199,
    scales=False,
)
@job("`cross_validation_test`, ridge, 200 × 500", "scikit-learn", 100, 500, "Ridge", RESAMPLES)
def cross_validation(name, resamples, columns):
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import permutation_test_score
    from sklearn.svm import SVC

    model, X = Ridge() if name == "Ridge" else SVC(), normal(200, columns)
    y = X[:, 0] / 4 + normal(200)
    y = y if name == "Ridge" else y > 0

    def check(ours, peer):
        assert np.isclose(ours.statistic, peer[0])
        assert abs(ours.pvalue - peer[2]) < 3 / np.sqrt(resamples)

    peer = partial(permutation_test_score, model, X, y, n_jobs=-1)
    return Match(
        partial(
            rs.cross_validation_test, model, X, y, n_resamples=resamples, workers=available_cores()
        ),
        [partial(peer, n_permutations=resamples)],
        check,
        partial(peer, n_permutations=20) if resamples == RESAMPLES else None,
    )
