"""Plots of a result with one feature."""

import math
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._display import canvas, words
from reshuffle._display.digits import number, probability
from reshuffle._display.histogram import draw_distribution, tie_width
from reshuffle._display.summary import cells
from reshuffle._display.table import Result, Table, floats

SHARE = "Share of resamples"
QUANTILES = 200_000
TAILS = {"double": "Smaller tail, doubled", "absolute": "Both tails"}


def _mark(ax: Any, value: float, label: str) -> None:
    if math.isfinite(value):
        ax.axvline(value, color=canvas.MARKED, linewidth=2, label=label)
    elif math.isnan(value):
        canvas.remark(ax, label)
    else:
        edge, arrow = (1, ">") if value > 0 else (0, "<")
        ax.plot(
            edge, 0.05, arrow, color=canvas.MARKED, markersize=10, label=label,
            transform=ax.transAxes, clip_on=False,
        )  # fmt: skip


def _say_not_kept(ax: Any, result: Result) -> None:
    ax.set_yticks([])
    remedy = f"keep_distribution=True, rng={result.seed}"
    remedy = "a smaller n_resamples" if result.about.counted == "table" else remedy
    canvas.remark(ax, f"The distribution was not kept. Repeat the call with {remedy}")


def _tails(result: Result, null: Array) -> list[tuple[float, float]]:
    """The ranges whose resamples count toward the p-value."""
    observed, tail = floats(result.statistic).item(), result.about.tail
    if tail == "absolute":
        centre = floats(result.about.null_value).item()
        distance = abs(observed - centre)
        return [(-math.inf, centre - distance), (centre + distance, math.inf)]
    if tail == "double":
        tie = tie_width(null)
        upper, lower = (null >= observed - tie).sum(), (null <= observed + tie).sum()
        tail = "greater" if upper <= lower else "less"
    return [(observed, math.inf) if tail == "greater" else (-math.inf, observed)]


def _evenly_spaced(values: Array, probabilities: Array) -> Array:
    """Quantiles of a counted distribution, close enough together to be drawn in its place."""
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    return floats(values).ravel()[np.cumsum(floats(probabilities)).searchsorted(levels)]


def null_distribution(ax: Any, result: Result, table: Table) -> None:
    row = table.row(0)
    p = f"p = {probability(row['pvalue'])}" + f" ({words.exactness(result)})" * result.exact
    exact = getattr(result, "exact_distribution", None)
    kept = _evenly_spaced(*exact) if exact else getattr(result, "null_distribution", None)
    if kept is None:
        _say_not_kept(ax, result)
        canvas.remark(ax, p)
    else:
        null, tail = floats(kept).ravel(), TAILS.get(result.about.tail or "", "Tail")
        draw_distribution(ax, null, _tails(result, null), f"{tail}: {p}", as_shares=bool(exact))
    _mark(ax, row["statistic"], f"Observed: {number(row['statistic'])}")
    names = f"{result.about.label} under the null", "Probability" if exact else SHARE
    canvas.finish(ax, canvas.title(result, table), *names)


def bootstrap_distribution(ax: Any, result: Result, table: Table) -> None:
    row, shown, interval = table.row(0), cells(result, table, 0), words.interval(result)
    ends, label = (row["ci_low"], row["ci_high"]), f"{interval}: {shown[interval]}"
    if (kept := getattr(result, "bootstrap_distribution", None)) is None:
        _say_not_kept(ax, result)
        canvas.remark(ax, label)
    else:
        draw_distribution(ax, floats(kept).ravel(), [ends], label)
    for end in filter(math.isfinite, ends):  # An end can lie beyond every resample.
        ax.axvline(end, color=canvas.MAIN, linestyle="--", linewidth=1)
    p = f", p = {shown['p-value']}" if "p-value" in shown else ""
    _mark(ax, row["estimate"], f"Estimate: {shown['Estimate']}{p}")
    for name in ("Group", "Baseline") if table.groups else ():
        canvas.remark(ax, f"{name} {table.groups[name.lower()][0]}: {shown[name]}")
    canvas.finish(ax, canvas.title(result, table), words.measure(result), SHARE)


def influence(ax: Any, result: Result, table: Table) -> None:
    pulls = table.row(0)["estimate"] - floats(result.jackknife_distribution).ravel()
    units = np.arange(pulls.size)
    ax.axhline(0, color=canvas.PLAIN, linewidth=1)
    if pulls.size <= canvas.MANY_POINTS:
        ax.vlines(units, 0, pulls, canvas.PLAIN, linewidth=1)
    canvas.dots(ax, units, pulls, canvas.MAIN)
    canvas.whole_ticks(ax.xaxis)
    unit = "Block" if result.about.blocks else "Observation or cluster"
    canvas.finish(ax, canvas.title(result, table), unit, "Influence on the estimate")


def fold_scores(ax: Any, result: Result, table: Table) -> None:
    mean = floats(result.estimate).item()
    canvas.dots(ax, np.arange(table.size), table.columns["score"], canvas.MAIN)
    name = (result.about.estimate_label or "mean").capitalize()
    ax.axhline(mean, color=canvas.MARKED, label=f"{name}: {number(mean)}")
    canvas.whole_ticks(ax.xaxis)
    canvas.finish(ax, words.heading(result), "Fold", result.about.label)
