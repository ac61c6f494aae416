"""Chooses the plot that suits a result."""

from typing import Any

import numpy as np

from reshuffle._display import canvas, plot_many, plot_one
from reshuffle._display.table import Table
from reshuffle._results import BootstrapResult, JackknifeResult, PermutationTestResult, Result


def draw(result: Result, ax: Any) -> Any:
    ax, table = canvas.new_axes() if ax is None else ax, Table.of(result)
    with np.errstate(all="ignore"):
        match result:
            case PermutationTestResult() if table.size == 1:
                plot_one.null_distribution(ax, result, table)
            case PermutationTestResult() if table.size == len(result.about.lags or ()):
                plot_many.lags(ax, result, table)
            case PermutationTestResult():
                plot_many.features(ax, result, table)
            case BootstrapResult() | JackknifeResult() if table.size > 1:
                plot_many.intervals(ax, result, table)
            case BootstrapResult():
                plot_one.bootstrap_distribution(ax, result, table)
            case JackknifeResult():
                plot_one.influence(ax, result, table)
            case _:
                plot_one.fold_scores(ax, result, table)
    return ax
