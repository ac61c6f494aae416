"""Politis and White's (2004) block length, as corrected by Patton, Politis and White (2009)."""

import math

from reshuffle._arrays import Array, array_like, as_float, namespace, running_total, total

# Below this there are too few lags to judge from.
LEAST_LENGTH = 12


def automatic_block_length(z: Array, *, stationary: bool) -> float:
    """The longest that any of some centred (features, n) series of length 1 needs."""
    xp, n = namespace(z), z.shape[-1]
    if n < LEAST_LENGTH:
        return 1.0
    quiet_lags = max(5, int(math.log10(n)))
    most = math.ceil(math.sqrt(n)) + quiet_lags
    size = 2 ** (n + most).bit_length()
    power = xp.abs(xp.fft.rfft(z, n=size, axis=-1)) ** 2
    covariances = xp.fft.irfft(xp.astype(power, xp.complex128), n=size, axis=-1)[:, : most + 1]
    # A lag's correlation is scaled by the squares that are left once both ends are cut.
    squares = z * z
    heads, tails = (running_total(x[:, :most]) for x in (squares, xp.flip(squares, axis=-1)))
    bar = 2 * math.sqrt(math.log10(n) / n) * xp.sqrt(xp.abs((1 - heads) * (1 - tails)))
    loud = running_total(as_float(xp.abs(covariances[:, :most]) >= bar), from_zero=True)
    quiet = loud[:, quiet_lags:] == loud[:, :-quiet_lags]
    # The window is twice as wide as the lag from which the correlations fall quiet.
    first = as_float(xp.argmax(xp.astype(quiet, xp.int8), axis=-1, keepdims=True))
    width = xp.where(xp.any(quiet, axis=-1, keepdims=True), 2 * first, float(most))
    lags = array_like(z, list(range(1, most + 1)), xp.float64)
    weighted = (
        2 * covariances[:, 1:] * xp.clip(2 - 2 * lags / xp.clip(width, 2.0, float(most)), 0.0, 1.0)
    )
    long_run = covariances[:, :1] + total(weighted)
    cubes = n * (1 if stationary else 1.5) * (total(weighted * lags) / long_run) ** 2
    length = float(xp.max(xp.where(xp.isnan(cubes), 0.0, cubes))) ** (1 / 3)
    return max(min(length, math.ceil(min(3 * math.sqrt(n), n / 3))), 1.0)
