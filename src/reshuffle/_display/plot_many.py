"""Plots of a result with several features or lags."""

from statistics import NormalDist
from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._display import canvas, words
from reshuffle._display.digits import counted, percent
from reshuffle._display.histogram import tie_width
from reshuffle._display.table import Result, Table, floats
from reshuffle._display.thresholds import LEVEL, null_band

FAMILY_WISE = f"{percent(LEVEL)} family-wise threshold"


def _points(ax: Any, x: Array, y: Array, passed: Array, label: str) -> None:
    """Infinite values go on the edge of the axes."""
    for chosen, colour, name in (
        (~passed, canvas.MAIN, None),
        (passed, canvas.MARKED, f"{label}: {passed.sum():,} of {passed.size:,}"),
    ):
        canvas.dots(ax, x[chosen], y[chosen], colour, name)
        for infinity, edge, arrow in ((np.inf, 1, "^"), (-np.inf, 0, "v")):
            if (at := x[chosen & (y == infinity)]).size:
                ax.plot(
                    at, np.full(at.size, edge), arrow, color=colour, clip_on=False,
                    transform=ax.get_xaxis_transform(),
                )  # fmt: skip
    if lost := int(np.isnan(y).sum()):
        canvas.remark(ax, f"Not drawn: {counted(lost, 'feature')} with NaN")


def _threshold(ax: Any, bounds: Array, label: str) -> None:
    finite = bounds[np.isfinite(bounds)]
    for at, bound in enumerate(finite):
        ax.axhline(bound, color=canvas.PLAIN, linestyle="--", label=None if at else label, zorder=3)
    if not finite.size:
        canvas.remark(ax, f"The {label} is out of reach")


def _statistics(ax: Any, result: Result, table: Table, kept: Array) -> str:
    centre = floats(result.about.null_value).ravel()
    values = table.columns["statistic"] - centre
    bounds = np.array(
        null_band(result, floats(kept).reshape(-1, table.size) - centre, family_wise=True)
    )
    tie = tie_width(bounds)
    _threshold(ax, bounds, f"{FAMILY_WISE} (max-t)")
    passed = (values < bounds[0] - tie) | (values > bounds[1] + tie)
    _points(ax, np.arange(table.size), values, passed, "Beyond it")
    return f"{result.about.label}{' minus its null value' * bool(centre.any())}"


def _pvalues(ax: Any, result: Result, table: Table) -> str:
    p, method = table.deciding_pvalue, result.about.adjust
    assert p is not None
    level = LEVEL if method else LEVEL / max(int(np.isfinite(p).sum()), 1)
    kind = f"{percent(LEVEL)} threshold" if method == "fdr" else FAMILY_WISE
    _threshold(ax, -np.log10([level]), f"{kind} ({words.ADJUSTMENTS[method or 'bonferroni']})")
    _points(ax, np.arange(table.size), -np.log10(p), p <= level, "Beyond it")
    return f"-log10 {'adjusted ' if method else ''}p-value"


def features(ax: Any, result: Result, table: Table) -> None:
    """An adjusted result is judged by its own p-values, so that the plot agrees with them."""
    kept = None if result.about.adjust else getattr(result, "null_distribution", None)
    measure = _pvalues(ax, result, table) if kept is None else _statistics(ax, result, table, kept)
    if table.size <= canvas.MOST_NAMED:
        names = [table.name(at) for at in range(table.size)]
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        canvas.name_ticks(ax.xaxis, names, **(slanted if sum(map(len, names)) > 40 else {}))
    canvas.finish(ax, words.heading(result), words.rows(table), measure)


def _normal_band(tail: str | None) -> tuple[float, float]:
    z = NormalDist().inv_cdf(1 - (LEVEL if tail in ("greater", "less") else LEVEL / 2))
    return -np.inf if tail == "greater" else -z, np.inf if tail == "less" else z


def lags(ax: Any, result: Result, table: Table) -> None:
    each_lag, rho = np.asarray(table.axes[0].labels), table.columns["estimate"]
    label = f"{percent(1 - LEVEL)} null band of each lag"
    if (kept := getattr(result, "null_distribution", None)) is None:
        band, label = _normal_band(result.about.tail), f"{label} (normal approximation)"
    else:
        band = null_band(result, floats(kept).reshape(-1, table.size), family_wise=False)
    # Each statistic is its autocorrelation over a standard error. Where both are 0, borrow one.
    errors = rho / table.columns["statistic"]
    known = np.isfinite(errors)
    errors[~known] = np.median(errors[known]) if known.any() else np.nan
    low, high = (bound * errors for bound in band)
    extents = np.abs([rho, low, high])
    reach = 1.05 * extents[np.isfinite(extents)].max(initial=0) or 1
    low, high = low.clip(-reach), high.clip(max=reach)
    ax.bar(each_lag, high - low, 1, low, color=canvas.PLAIN, alpha=0.35, linewidth=0, label=label)
    ax.axhline(0, color=canvas.PLAIN, linewidth=1)
    ax.vlines(each_lag, 0, rho, canvas.MAIN, linewidth=1)
    p, kind = table.deciding_pvalue, "Adjusted p" if result.about.adjust else "p"
    assert p is not None
    _points(ax, each_lag, rho, p <= LEVEL, f"{kind} ≤ {LEVEL}")
    ax.set_ylim(-1.05 * reach, 1.05 * reach)
    canvas.whole_ticks(ax.xaxis)
    canvas.finish(ax, result.about.title, "Lag", "Autocorrelation")


def intervals(ax: Any, result: Result, table: Table) -> None:
    rows = table.top(canvas.MOST_NAMED)
    shown = {name: values[rows] for name, values in table.columns.items()}
    estimate, places = shown["estimate"], np.arange(len(rows))
    if "ci_low" in table.columns:
        ends, label = np.array([shown["ci_low"], shown["ci_high"]]), words.interval(result)
    else:
        ends, label = estimate + np.outer([-1, 1], shown["standard_error"]), "± 1 standard error"
    if "pvalue" in table.columns:
        ax.axvline(0, color=canvas.PLAIN, linewidth=1)
    canvas.dots(ax, estimate, places, canvas.MAIN)
    # An open end runs to the edge of the axes.
    ax.update_datalim([(end, 0) for end in ends[np.isfinite(ends)]])
    ax.autoscale_view()
    ax.hlines(places, *ends.clip(*ax.set_xlim(ax.get_xlim())), canvas.MAIN, label=label)
    canvas.name_ticks(ax.yaxis, [table.name(at) for at in rows], fontsize="small")
    ax.set_ylim(len(rows) - 0.5, -0.5)
    which = words.top_rows(table, len(rows)) if len(rows) < table.size else ""
    canvas.finish(ax, f"{words.heading(result)}\n{which}".strip(), words.measure(result), "")
