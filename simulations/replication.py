"""Error rates and power of the tests for time series, with Romano and Tirlea's own simulations.

Run it through `ci/replicate`.
"""

import argparse
import warnings
from functools import partial
from itertools import product

import numpy as np
from scipy import signal, stats

import reshuffle as rs
from doctools.pages import write_section
from reshuffle._statistics.series.stationarity import looks_nonstationary

SIZES = (20, 100, 500, 1000)
# One-sided rejection rates at 5%, from arXiv:2009.03170.
PAPER = {
    "m = 0": {"studentized": (0.0489, 0.0500, 0.0488, 0.0525)},
    "m = 1": {
        "studentized": (0.0578, 0.0582, 0.0532, 0.0534),
        "plain": (0.1249, 0.1553, 0.1692, 0.1749),
    },
    "m = 2": {
        "studentized": (0.0638, 0.0683, 0.0608, 0.0582),
        "plain": (0.1588, 0.2327, 0.2580, 0.2721),
    },
    "m = 3": {
        "studentized": (0.0708, 0.0706, 0.0647, 0.0566),
        "plain": (0.1716, 0.2748, 0.3269, 0.3364),
    },
    "AR(2)": {
        "studentized": (0.0215, 0.0448, 0.0464, 0.0480),
        "plain": (0.0901, 0.1372, 0.1541, 0.1658),
    },
}
FILTERS = {
    "AR(2)": [1, 0, -0.5],
    "AR(1), 0.2": [1, -0.2],
    "AR(1), 0.6": [1, -0.6],
    "AR(1), 0.9": [1, -0.9],
    "random walk": [1, -1],
}
TESTS = {"studentized": {"variance_floor": 1e-6}, "default": {}, "plain": {"statistic": "plain"}}


def simulate(series, n, count):
    """(count, n) series. "m = k" is a moving product of k + 1 standard normals."""
    noise = np.random.default_rng([n, *series.encode()]).normal(size=(count, n + 200))
    if series in FILTERS:
        return signal.lfilter([1], FILTERS[series], noise)[:, 200:]
    if series == "trend of 3 SD":
        return noise[:, :n] + np.linspace(0, 3, n)
    return np.prod([noise[:, at : at + n] for at in range(int(series[-1]) + 1)], axis=0)


def ljung_box(x, lags=1):
    n, d = x.shape[1], x - x.mean(axis=1, keepdims=True)
    terms = sum((d[:, k:] * d[:, :-k]).sum(axis=1) ** 2 / (n - k) for k in range(1, lags + 1))
    return stats.chi2.sf(n * (n + 2) * terms / (d * d).sum(axis=1) ** 2, lags)


def rejection_rate(test, *samples, **options):
    """Series share their resamples, so each hundred gets a new seed."""
    with warnings.catch_warnings(action="ignore", category=rs.ResamplingWarning):
        p = [
            test(*(x[at : at + 100] for x in samples), axis=1, rng=at, **options).pvalue
            for at in range(0, len(samples[0]), 100)
        ]
    return np.mean(np.concatenate(p, axis=-1) <= 0.05)


def rejection_rates(series, n, simulations, permutations, alternative="greater"):
    x = simulate(series, n, simulations)
    test = partial(rs.autocorrelation_test, alternative=alternative, n_resamples=permutations)
    rates = {name: rejection_rate(test, x, **own) for name, own in TESTS.items()}
    return rates | {"Ljung-Box": np.mean(ljung_box(x) <= 0.05)}


def beside(rate, published, simulations):
    if published is None:
        return f"{rate:.4f}"
    error = np.sqrt(published * (1 - published) * (1 / simulations + 1 / 10_000))
    return f"{rate:.4f} ({published:.4f}){' ≠' if abs(rate - published) > 3 * error else ''}"


def size_table(simulations, permutations):
    yield "| Series | n | Paper's floor (paper) | Our floor | Plain (paper) | Ljung-Box |"
    yield "|---|--:|--:|--:|--:|--:|"
    for series, published in PAPER.items():
        for at, n in enumerate(SIZES):
            rates = rejection_rates(series, n, simulations, permutations)
            cells = [
                beside(rates[test], published[test][at] if test in published else None, simulations)
                for test in (*TESTS, "Ljung-Box")
            ]
            yield f"| {series} | {n} | " + " | ".join(cells) + " |"


def power_table(simulations, permutations):
    yield "| Series | n | Paper's floor | Our floor | Plain | Ljung-Box |"
    yield "|---|--:|--:|--:|--:|--:|"
    for series, n in (
        ("AR(1), 0.6", 30),
        ("AR(1), 0.6", 100),
        ("AR(1), 0.2", 100),
        ("AR(1), 0.2", 500),
    ):
        rates = rejection_rates(series, n, simulations, permutations, "two-sided")
        yield (
            f"| {series} | {n} | "
            + " | ".join(f"{rates[test]:.3f}" for test in (*TESTS, "Ljung-Box"))
            + " |"
        )


def joint_table(simulations, permutations):
    yield "| Series | n | `joint=True` | Ljung-Box |"
    yield "|---|--:|--:|--:|"
    for series, n in product(("m = 0", "m = 1", "m = 2", "AR(1), 0.2"), (100, 500)):
        x, options = simulate(series, n, simulations), {"n_resamples": permutations // 4 - 1}
        ours = rejection_rate(rs.autocorrelation_test, x, lags=10, joint=True, **options)
        yield f"| {series} | {n} | {ours:.3f} | {np.mean(ljung_box(x, 10) <= 0.05):.3f} |"


def shift_table(simulations, permutations):
    yield "| Both series | n | Shift | Shuffle |"
    yield "|---|--:|--:|--:|"
    for series, n in product(("AR(1), 0.6", "AR(1), 0.9", "random walk"), (50, 200, 1000)):
        pair = np.split(simulate(series, n, 2 * simulations), 2)
        rates = (
            rejection_rate(rs.correlation_test, *pair, null=null, n_resamples=permutations)
            for null in ("shift", "shuffle")
        )
        yield f"| {series} | {n} | " + " | ".join(f"{rate:.3f}" for rate in rates) + " |"


def drift_table(simulations, _):
    yield "| Series | " + " | ".join(f"n = {n}" for n in SIZES) + " |"
    yield "|---|" + "--:|" * len(SIZES)
    for series in ("m = 0", "m = 3", *FILTERS, "trend of 3 SD"):
        shares = (looks_nonstationary(simulate(series, n, simulations)).mean() for n in SIZES)
        yield f"| {series} | " + " | ".join(f"{share:.2%}" for share in shares) + " |"


TABLES = {
    "size": size_table,
    "power": power_table,
    "joint": joint_table,
    "drift": drift_table,
    "shift": shift_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=10_000)
    parser.add_argument("--permutations", type=int, default=2000)
    parser.add_argument("--write", action="store_true", help="put the tables in docs/series.md")
    parser.add_argument("tables", nargs="*", default=list(TABLES), help="by default, all")
    args = parser.parse_args()
    for name in args.tables:
        write_section(
            "series.md", name, TABLES[name](args.simulations, args.permutations), args.write
        )
