"""Kernels that count extreme scores. `Backend` says what each computes."""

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
