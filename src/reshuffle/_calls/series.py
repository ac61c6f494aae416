"""The test for autocorrelation."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Unpack

from reshuffle._backends.base import Backend
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.run_test import run_test
from reshuffle._calls.setups import Hypothesis, Setup
from reshuffle._engine import Engine
from reshuffle._errors import DesignError, warn
from reshuffle._inputs.convert import as_array, is_sample
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import TestKeywords, TestOptions, choice, whole_number
from reshuffle._plans import Shuffles, bounds_of
from reshuffle._results import About, PermutationTestResult
from reshuffle._statistics.autocorrelation import STATISTICS, Autocorrelation, looks_nonstationary

LEAST_PAIRS = 3
UNUSED = ("strata", "clusters", "vectorized")


def _lags(lags: Any) -> Sequence[int]:
    if not is_sample(lags):
        return range(1, whole_number(lags, "lags", 1) + 1)
    named = [whole_number(lag, "lags", 1) for lag in as_array(lags, "`lags`").tolist()]
    if not named or len(set(named)) < len(named):
        raise ValueError(f"`lags` must name at least one lag, and none twice; got {named}.")
    return named


@takes(TestOptions, without=UNUSED)
def autocorrelation_test(
    x: Any,
    lags: int | Sequence[int] = 1,
    bandwidth: int | None = None,
    variance_floor: float | None = None,
    *,
    statistic: Literal["autocorrelation", "autocovariance", "plain"] = "autocorrelation",
    **keywords: Unpack[TestKeywords],
) -> PermutationTestResult:
    """Test whether a stationary series is autocorrelated, by Romano and Tirlea's method.

    The test is exact for independent data. Unlike a plain shuffle or Ljung-Box, it also holds
    in large samples for data that is uncorrelated but dependent, such as financial returns.

    Parameters
    ----------
    x : array_like
        The series, in time order. nan_policy="omit" trims missing values from its ends.
    lags : int or sequence of int, default 1
        A number means every lag up to it; a sequence names the lags.
    bandwidth : int, optional
        How far apart products may be and still count as dependent. By default ⌊n^(1/3)⌋ + 1.
    variance_floor : float, optional
        The least that the estimated variance may be. By default, a quarter of the variance that
        ignores dependence; the paper's is 1e-6.
    statistic : {"autocorrelation", "autocovariance", "plain"}
        What to studentize by. "plain" is √n·ρ, which is valid only for independent data.

    Returns
    -------
    PermutationTestResult
        Its arrays have a leading axis of lags, and its `estimate` is the autocorrelation.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> noise = np.random.default_rng(0).normal(size=501)
    >>> result = rs.autocorrelation_test(noise[1:] + noise[:-1], lags=3, adjust="holm", rng=1)
    >>> (result.adjusted_pvalue < 0.01).tolist()
    [True, False, False]
    """
    options, each_lag = parse(TestOptions, keywords, UNUSED), _lags(lags)
    if bandwidth is not None:
        bandwidth = whole_number(bandwidth, "bandwidth", 0)
    floor = variance_floor
    if floor is not None and not (isinstance(floor, Real) and 0 <= floor < math.inf):
        raise ValueError(f"`variance_floor` must be None or a number of at least 0; got {floor!r}.")
    named = Autocorrelation(choice(statistic, "statistic", STATISTICS), each_lag, bandwidth, floor)
    longest = each_lag[-1] if isinstance(each_lag, range) else max(each_lag)
    drifting: dict[int, int] = {}

    def setup(piece: Piece, backend: Backend) -> Setup:
        n = piece.arrays[0].shape[-1]
        if n - longest < LEAST_PAIRS:
            remedy = (
                f"Use lags up to {n - LEAST_PAIRS}."
                if n > LEAST_PAIRS
                else "It needs a longer series."
            )
            raise DesignError(
                f"Lag {longest} leaves fewer than {LEAST_PAIRS} pairs in {n} observations. {remedy}"
            )
        tiles = (piece.tile(tile)[0] for tile in Engine(backend).tiles(piece.features, n))
        drifting[id(piece)] = sum(
            int(backend.xp.count_nonzero(looks_nonstationary(x))) for x in tiles
        )
        return Setup(Shuffles(bounds_of([n])), named)

    test = Hypothesis(setup, paired=True, outputs=(len(each_lag),), series=True)
    about = About(title="Autocorrelation test", statistic=named.name, lags=each_lag)
    result = run_test({"`x`": x}, test, options, about)
    if count := sum(drifting.values()):
        warn(
            f"{'`x` looks' if result.pvalue.ndim == 1 else f'{count} of the series in `x` look'} "
            "like a random walk or a trend, and the test assumes a stationary series. Try "
            "differencing, as np.diff(np.log(prices)) does."
        )
    return result
