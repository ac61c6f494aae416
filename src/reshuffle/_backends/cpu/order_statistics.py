"""The kernel that draws a bootstrap resample's order statistics, without its rows."""

import math
from typing import Any

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import Word, word
from reshuffle._backends.cpu.jit import helper, kernel


@helper
def uniform(stream: Word, counter: Word) -> Any:
    return (np.int64(word(stream, counter) >> u64(12)) + 0.5) * 2.0**-52


@kernel
def uniforms(key: Word, start: int, out: Array) -> None:
    for row in range(len(out)):
        out[row] = uniform(word(key, start + row), 0)


@helper
def gamma(shape: int, z: float, u: float) -> Any:
    """Marsaglia and Tsang's (2000) proposal from a normal and a uniform, or 0 if it is rejected."""
    d = shape - 1 / 3
    v = (1 + z / math.sqrt(9 * d)) ** 3
    fits = v > 0 and (u < 1 - 0.0331 * z**4 or math.log(u) < z * z / 2 + d * (1 - v + math.log(v)))
    return d * v if fits else 0.0


@helper
def beta(stream: Word, a: int, b: int) -> Any:
    """From two gammas, which use the two normals that the polar method gives."""
    counter = 0
    while True:
        x, y = 2 * uniform(stream, counter) - 1, 2 * uniform(stream, counter + 1) - 1
        radius = x * x + y * y
        if radius < 1:
            scale = math.sqrt(-2 * math.log(radius) / radius)
            lower = gamma(a, x * scale, uniform(stream, counter + 2))
            upper = gamma(b, y * scale, uniform(stream, counter + 3))
            if lower and upper:
                return lower / (lower + upper)
        counter += 4


@kernel
def neighbouring_order_statistics(key: Word, start: int, n: int, j: int, out: Array) -> None:
    """The j-th smallest (from 0) of n draws below n, and the next, without making the draws."""
    above = n - j - 1
    for row in range(out.shape[1]):
        stream = word(key, start + row)
        u = beta(word(stream, 0), j + 1, above + 1)
        out[0, row] = min(int(u * n), n - 1)
        if above:
            u += (1 - u) * (1 - math.exp(math.log(uniform(stream, 2)) / above))
        out[1, row] = min(int(u * n), n - 1)
