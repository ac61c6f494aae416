"""The kernel that draws a stratified resample's order statistics, without its rows.

The count C of draws up to a sorted row is a sum over independent strata, so its generating function
is a product, in which one factor changes from row to row. At L / 2 points z = e^iω with z^L = −1,
and with ψ = E z^(C − c), it gives these while |C − c| < L:

    P(C = c) = 2 / L · Σ Re ψ        P(C ≥ c) = 1 / 2 + 1 / L · Σ (Re ψ + Im ψ · cot(ω / 2))

Points where ψ is negligible may be left out. A function of z is held as two rows, of its real and
imaginary parts.
"""

from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.vectors import load, spread, store

# A factor is divided out again, so it must not be 0, and the product must not underflow.
LEAST_FACTOR, SCALE = 1e-30, 1e280
# numba would compile a function again for a literal False.
NO: Any = np.False_


@helper
def _times(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return a * c - b * d, a * d + b * c


@helper
def _power(a: Any, b: Any, power: int, x: Any, y: Any) -> tuple[Any, Any]:
    """(a + ib)^power · (x + iy)."""
    while power:
        if power & 1:
            x, y = _times(x, y, a, b)
        a, b, power = a * a - b * b, (a + a) * b, power >> 1
    return x, y


@kernel
def stratum_factor(z: Array, n: int, below: int, through: int, hit: bool, out: Array) -> None:
    """E z^C over a stratum's first `below` rows, with no other draws in its first `through`.

    If `hit`, the last of those `below` must be drawn.
    """
    runs, zero, above = z.shape[1] // WIDTH, spread(0.0), n - through
    for at in range(2 * runs):
        store(out, at, zero)
    for less in range(1 + hit):
        k = below - less
        # The omitted row is below, between or above. The draws are binomial among the rest.
        for rows, a, b in ((k, k - 1, above), (through - k, k, above), (above, k, above - 1)):
            slope, level = spread(a / (n - 1)), spread(b / (n - 1))
            weight = spread((1 - 2 * less) * rows / n)
            for at in range(runs if rows else 0):
                real, imaginary = load(z, at, zero), load(z, runs + at, zero)
                x, y = _power(slope * real + level, slope * imaginary, n, weight, zero)
                store(out, at, load(out, at, zero) + x)
                store(out, runs + at, load(out, runs + at, zero) + y)
    for at in range(runs):
        store(out, at, load(out, at, zero) + spread(LEAST_FACTOR))


@helper
def _replace(product: Array, old: Array, new: Array) -> None:
    for at in range(product.shape[1]):
        a, b = old[0, at], old[1, at]
        inverse = 1 / (a * a + b * b)
        a, b = _times(new[0, at], new[1, at], a * inverse, -b * inverse)
        product[0, at], product[1, at] = _times(product[0, at], product[1, at], a, b)


@kernel
def stratified_order_statistics(
    levels: Array, kinds: Array, rows: Array, before: Array, angles: Array, c: int, out: Array
) -> None:
    """The places in `rows` of the c-th smallest draw and the next, at ascending `levels`.

    Each of the sorted `rows` has its stratum, that stratum's size, and its rank there. `before` is
    each stratum's count of earlier rows, and `kinds` the distinct sizes and counts, with how many
    strata have each.
    """
    points, room = len(angles), np.empty((6, 2, len(angles)))
    z, product, gap, old, new, cotangents = room[0], room[1], room[2], room[3], room[4], room[5, 0]
    for at, w in enumerate(angles):
        z[0, at], z[1, at], cotangents[at] = np.cos(w), np.sin(w), 1 / np.tan(w / 2)
        product[0, at], product[1, at] = SCALE * np.cos(c * w), -SCALE * np.sin(c * w)
    for kind in range(len(kinds)):
        n, k, count = kinds[kind]
        stratum_factor(z, n, k, k, NO, old)
        for half in (count // 2, count - count // 2):  # The whole power might underflow.
            for at in range(points):
                x, y = product[0, at], product[1, at]
                product[0, at], product[1, at] = _power(old[0, at], old[1, at], half, x, y)
    below, done, last, unit = before.copy(), 0, len(rows) - 1, 2 * angles[0] / (np.pi * SCALE)
    for lower in range(len(rows)):
        if done == len(levels):
            break
        own, n, k = rows[lower]
        stratum_factor(z, n, k, k, NO, old)
        stratum_factor(z, n, k + 1, k + 1, NO, new)
        _replace(product, old, new)
        below[own], reached = k + 1, 0.0
        for at in range(points):
            gap[0, at], gap[1, at] = product[0, at], product[1, at]
            reached += product[0, at] + product[1, at] * cotangents[at]
        reached, upper = 0.5 + reached * unit / 2 if lower < last else 1.0, lower
        # Take off the chance that `lower` has the c-th draw, and no row up to `upper` the next.
        while done < len(levels) and levels[done] < reached:
            stratum, n, k = rows[upper]
            first, hit, further = upper == lower, stratum == own, 0.0
            stratum_factor(z, n, below[stratum], k + first, hit and not first, old)
            stratum_factor(z, n, below[stratum], k + 1, hit, new)
            _replace(gap, old, new)
            for at in range(points if upper < last else 0):
                further += gap[0, at]
            while done < len(levels) and levels[done] < reached - max(further, 0.0) * unit:
                out[0, done], out[1, done] = lower, upper
                done += 1
            upper += 1
