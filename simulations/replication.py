"""Repeats Romano and Tirlea's simulations, beside our default floor and Ljung-Box.

Run it through `ci/replicate`.
"""

import argparse
import warnings

import numpy as np
from scipy import signal, stats

import reshuffle as rs
from doctools.pages import write_section
from reshuffle._backends.cpu import CPU
from reshuffle._statistics.autocorrelation import looks_nonstationary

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


def ljung_box(x):
    n, d = x.shape[1], x - x.mean(axis=1, keepdims=True)
    r = (d[:, 1:] * d[:, :-1]).sum(axis=1) / (d * d).sum(axis=1)
    return stats.chi2.sf(n * (n + 2) * r * r / (n - 1), 1)


def rejection_rates(series, n, simulations, permutations, alternative="greater"):
    x = simulate(series, n, simulations)
    options = {"axis": 1, "alternative": alternative, "n_resamples": permutations}
    rates = {"Ljung-Box": np.mean(ljung_box(x) <= 0.05)}
    with warnings.catch_warnings(action="ignore", category=rs.ResamplingWarning):
        for test, own in TESTS.items():
            # Series share their permutations, so each hundred gets a new seed.
            p = [
                rs.autocorrelation_test(x[at : at + 100], rng=at, **options, **own).pvalue[0]
                for at in range(0, simulations, 100)
            ]
            rates[test] = np.mean(np.concatenate(p) <= 0.05)
    return rates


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


def drift_table(simulations, _):
    yield "| Series | " + " | ".join(f"n = {n}" for n in SIZES) + " |"
    yield "|---|" + "--:|" * len(SIZES)
    for series in ("m = 0", "m = 3", *FILTERS, "trend of 3 SD"):
        shares = (looks_nonstationary(simulate(series, n, simulations), CPU).mean() for n in SIZES)
        yield f"| {series} | " + " | ".join(f"{share:.2%}" for share in shares) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=10_000)
    parser.add_argument("--permutations", type=int, default=2000)
    parser.add_argument("--write", action="store_true", help="put the tables in docs/series.md")
    args = parser.parse_args()
    for name, table in (("size", size_table), ("power", power_table), ("drift", drift_table)):
        write_section("series.md", name, table(args.simulations, args.permutations), args.write)
