"""Kernels that count extreme scores. `Backend` says what each computes."""

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import kernel


@kernel
def tail_counts(scores: Array, low: Array, high: Array, out: Array) -> None:
    rows = scores.shape[1]
    for feature in range(len(scores)):
        under = over = 0
        least, most = low[feature, 0], high[feature, 0]
        for row in range(rows):
            under += scores[feature, row] < least
            over += scores[feature, row] > most
        out[0, feature], out[1, feature] = rows - under, rows - over


@kernel
def maximum_counts(
    scores: Array, sign: int, order: Array, bars: Array, out: Array, running: Array
) -> None:
    for step in range(len(order)):
        values, bar, hits = scores[order[step]], bars[step], 0
        for row in range(len(running)):
            value = values[row] * sign if sign else abs(values[row])
            value = value if value == value else np.inf
            most = value if value > running[row] else running[row]
            running[row] = most
            hits += most >= bar
        out[step] = hits
