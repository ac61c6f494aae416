"""Chooses the plot that suits a result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reshuffle._display import canvas, plot_many, plot_one
from reshuffle._display.table import Result, Table


def _suited(result: Result, table: Table) -> Callable[[Any, Result, Table], None]:
    if "score" in table.columns:
        return plot_one.fold_scores
    if "statistic" in table.columns:
        if table.size == 1:
            return plot_one.null_distribution
        return plot_many.lags if table.size == len(result.about.lags or ()) else plot_many.features
    if table.size > 1:
        return plot_many.intervals
    return plot_one.bootstrap_distribution if "ci_low" in table.columns else plot_one.influence


def draw(result: Result, ax: Any) -> Any:
    ax, table = canvas.new_axes() if ax is None else ax, Table.of(result)
    with np.errstate(all="ignore"):
        _suited(result, table)(ax, result, table)
    return ax
