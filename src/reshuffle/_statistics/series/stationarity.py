"""A check for series that are not stationary."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np

from reshuffle._arrays import Array, as_float, fused, namespace, places, total
from reshuffle._engine import Engine
from reshuffle._errors import warn
from reshuffle._inputs.missing import CompleteCases
from reshuffle._statistics.rounding import standardise


def _first_lag(u: Array) -> Array:
    return total(u[:, 1:] * u[:, :-1])


@fused
def _drifts(z: Array) -> Array:
    xp, n = namespace(z), z.shape[-1]
    # A random walk's n·(1 − ρ) is under 20 about 98 times in 100, whatever n is.
    walk = _first_lag(z) > max(1 - 20 / n, 0.8)
    time = (as_float(places(z, n)) - (n - 1) / 2) / math.sqrt(n * (n * n - 1) / 12)
    slope = total(z * time)
    rest = z - slope * time
    unexplained, lagged = total(rest * rest), _first_lag(rest)
    memory = xp.where(lagged > 0, lagged / unexplained, 0.0)
    # The slope's squared t, allowing for the residuals' memory, is past 6².
    trend = slope * slope * (n - 2) * (1 - memory) > 36 * unexplained * (1 + memory)
    return walk | trend


def looks_nonstationary(x: Array) -> Array:
    """Whether each series looks like a random walk or a trend."""
    return _drifts(standardise(x).z)


def warn_of_drift(cases: Sequence[CompleteCases], names: str = "`x`") -> None:
    """Of a pair of series, one that is stationary is enough."""
    samples, engine = cases[0].samples, Engine(cases[0].backend)
    tiles = (x.tile(tile) for x in cases for tile in engine.tiles(x.features, x.length))
    with samples.placement.active(), np.errstate(all="ignore"):
        flags = (reduce(and_, map(looks_nonstationary, tile)) for tile in tiles)
        drifting = sum(int(engine.backend.xp.count_nonzero(x)) for x in flags)
    if drifting:
        warn(
            f"{f'In {drifting} of the series, ' * bool(samples.shape)}{names} looks like a "
            "random walk or a trend, and the test assumes a stationary series. Try differencing, "
            "as np.diff(np.log(prices)) does."
        )
