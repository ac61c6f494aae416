"""Whether a few far-out values of a predictor decide its coefficient.

If those rows also vary most, the fit absorbs their errors, and shuffles can't show how large they
were. Flips keep each residual in its row.
"""

import math
from dataclasses import replace

import numpy as np

from reshuffle._arrays import Array
from reshuffle._inputs.missing import CompleteCases
from reshuffle._statistics.automatic import by_feature
from reshuffle._statistics.groups.two_valued import has_two_values
from reshuffle._statistics.protocol import Choice, TestStatistic

# With more rows in effect, or a lower kurtosis than this times a normal's, shuffles alone hold.
MANY_ROWS, MOST_KURTOSIS = 25, 4 / 3


def is_measured(x: Array) -> bool:
    """At most three values mark groups, whose own variances can be seen."""
    inner = x[(x > np.nanmin(x)) & (x < np.nanmax(x))]
    return bool((inner != inner[:1]).any())


def has_far_rows(tested: Array, *, jointly: bool) -> bool:
    """`tested` has unit rows. Partial leverages h count as (Σh)² / Σh² rows."""
    (count, n), h = tested.shape, tested * tested
    width, h = (count, h.sum(axis=0, keepdims=True)) if jointly else (1, h)
    rows = width * width / float((h * h).sum(axis=1).max())
    # Of many normal predictors, some have a high kurtosis by chance.
    bar = MOST_KURTOSIS * (1 + 2 / width) * (1 + math.log(len(h)) / 8)
    return rows < MANY_ROWS * width and n / rows > bar


def checked_by_flips(data: CompleteCases, statistic: TestStatistic) -> list[Choice]:
    """Two values have no variance apart from their mean, and flips would miss rare events."""
    return by_feature(data, has_two_values, statistic, replace(statistic, leveraged=True))
