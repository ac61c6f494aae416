"""What the text and HTML forms say."""

import math
from typing import NamedTuple

from reshuffle._arrays import Array
from reshuffle._display import words
from reshuffle._display.clusters import cluster_columns
from reshuffle._display.digits import counted, number, probability, whole
from reshuffle._display.table import Result, Table, floats

MOST_ROWS = 10


class Summary(NamedTuple):
    heading: str
    # A name and its value.
    facts: list[tuple[str, str]]
    # For a wide result, a header and then the rows. The first `label_columns` name the row.
    grid: list[list[str]]
    label_columns: int = 0
    note: str = ""


def cells(result: Result, table: Table, at: int) -> dict[str, str]:
    """One row's numbers, under their headers."""
    row = table.row(at)
    error = row.get("standard_error", math.nan)
    if error == 0 and row.get("ci_high", 0) > row.get("ci_low", 0):
        error = math.nan  # No resample differs, yet the value is not exact: it needs few digits.
    shown = {"E" + x[1:].replace("_", " ", 1): number(row[x], error) for x in table.estimates}
    if "ci_low" in table.columns:
        ends = (number(row[end], error) for end in ("ci_low", "ci_high"))
        shown[words.interval(result)] = " to ".join(ends)
    if "adjusted_ci_low" in row:
        ends = (number(row[f"adjusted_ci_{end}"], error) for end in ("low", "high"))
        shown[words.adjusted_interval(result)] = " to ".join(ends)
    if "standard_error" in row:
        shown["Standard error"] = number(row["standard_error"])
    if "bias" in row:
        only_rounding = abs(row["bias"]) < 1e-9 * error
        shown["Bias"] = number(0 if only_rounding else row["bias"])
    if "df" in row:
        shown["df"] = f"{row['df']:.0f}, {row['error_df']:.0f}"
    if "statistic" in row:
        shown["Statistic"] = number(row["statistic"])
    if "enhanced" in row:
        shown["TFCE"] = number(row["enhanced"])
    if "pvalue" in row:
        shown["p-value"] = probability(row["pvalue"])
    if "pvalue_low" in row and not getattr(result, "exact", False):
        ends = (probability(row[end]) for end in ("pvalue_low", "pvalue_high"))
        # One term of an ANOVA may be. A sampled interval has width, unless it is cut off at 1.
        enumerated = row["pvalue_low"] == row["pvalue_high"] < 1
        shown["Monte Carlo 95%"] = "exact" if enumerated else " to ".join(ends)
    if "adjusted_pvalue" in row:
        shown["Adjusted p"] = probability(row["adjusted_pvalue"])
    for side in ("group", "baseline") if table.groups else ():
        # A lift's standard error is not in the groups' units.
        value = number(row[f"{side}_estimate"], math.nan if result.relative else error)
        shown[side.capitalize()] = f"{value} (n = {row[f'{side}_size']:,.0f})"
    return shown


def _in_grid(result: Result, table: Table, at: int) -> dict[str, str]:
    """A line has room only for what decides it. `to_frame()` has the rest."""
    left_out = ["Standard error", "Bias", "Monte Carlo 95%"] if table.groups else []
    if "adjusted_ci_low" in table.columns:
        left_out += [words.interval(result), "Bias"]
    return {name: x for name, x in cells(result, table, at).items() if name not in left_out}


def _meanings(result: Result) -> dict[str, str]:
    """What some of the numbers are, under the same headers."""
    about = result.about
    kinds = [words.TAILS.get(about.tail or ""), words.exactness(result)]
    method = (
        words.ADJUSTMENTS.get(about.adjust or "", "") + " of shuffles and flips" * about.flipped
    )
    meanings = {
        "Estimate": about.estimate_label,
        "p-value": ", ".join(filter(None, kinds)),
        "Adjusted p": ", and for skew a ".join(filter(None, [method, about.guard])),
    }
    return {name: meaning for name, meaning in meanings.items() if meaning}


def _of_stopping(result: Result) -> str:
    used = floats(result.resamples_used)
    span = " to ".join(dict.fromkeys(f"{x:,.0f}" for x in (used[used > 0].min(), used.max())))
    hits = counted(result.about.stop_after, "hit")
    return f"{span} of at most {whole(result.n_resamples)}, stopping at {hits}"


def _how_it_ran(result: Result) -> list[tuple[str, str]]:
    told = {"Chance": result.about.chance, "Data": result.about.data, "Fits": result.about.fits}
    facts = [(name, value) for name, value in told.items() if value]
    if (least := result.about.least_pvalue or 0) > 0.05 * (1 + 1e-9):
        lacking = "observations" if result.exact else "resamples"
        lacking += " or observations" * bool(result.about.stop_after and not result.exact)
        facts.append(("Least possible p", f"{probability(least)} (5% takes more {lacking})"))
    if length := getattr(result, "block_length", None):
        facts.append(("Blocks", f"{result.about.blocks}, length {number(length)}"))
    if result.about.stop_after and not result.exact:
        facts.append(("Resamples", _of_stopping(result)))
    elif count := getattr(result, "n_resamples", None):
        kind = f"{result.about.counted}, counted" if result.about.counted else "arrangement"
        every = f" (every {kind})" if result.about.tail and result.exact else ""
        facts.append(("Resamples", whole(count) + every))
    if (left_out := getattr(result, "jackknife_distribution", None)) is not None:
        facts.append(("Resamples", f"{left_out.shape[-1]:,}"))
    if result.about.seeded and (seed := getattr(result, "seed", None)) is not None:
        facts.append(("Seed", str(seed)))
    return [*facts, ("Backend", result.backend)]


def _of_folds(result: Result, scores: Array) -> list[tuple[str, str]]:
    if pooled := result.about.estimate_label:
        return [("Estimate", f"{number(floats(result.estimate).item())} ({pooled})")]
    shown = ", ".join(map(number, scores[:MOST_ROWS])) + ", ..." * (scores.size > MOST_ROWS)
    mean = f"{number(floats(result.estimate).item())} (mean of {counted(scores.size, 'fold')})"
    return [("Estimate", mean), ("Scores", shown)]


def _of_one_row(result: Result, table: Table) -> list[tuple[str, str]]:
    meanings = _meanings(result)
    names = [(axis.name.capitalize(), str(axis.labels[0])) for axis in table.axes]
    return names + [
        (name, f"{value} ({meanings[name]})" if name in meanings else value)
        for name, value in cells(result, table, 0).items()
    ]


def _of_clusters(result: Result, table: Table, run: list[tuple[str, str]]) -> Summary:
    columns, about = cluster_columns(result, table), result.about
    count, names = len(columns["size"]), [axis.name for axis in table.axes]
    thresholds = " to ".join(dict.fromkeys(map(number, about.thresholds)))
    side = {"greater": "above", "less": "below"}.get(about.tail, "either side of")
    facts = [
        ("Clusters", f"{count:,}, tested by {_meanings(result)['Adjusted p']}"),
        ("p-value", "for an effect somewhere, not for a cluster's edges"),
        ("Threshold", f"{thresholds} {side} the null value"),
    ]
    header = ["Cluster", *(x.replace("_", " ").capitalize() for x in names)]
    grid = [[*header, "Size", "Mass", "Peak", "p-value"]] * bool(count)
    for at in range(min(count, MOST_ROWS)):
        row = {name: values[at] for name, values in columns.items()}
        ends = ([str(row[f"{x}_{end}"]) for end in ("first", "last")] for x in names)
        grid.append([
            str(at + 1), *(" to ".join(dict.fromkeys(x)) for x in ends), f"{row['size']:,}",
            number(row["mass"]), number(row["peak"]), probability(row["pvalue"]),
        ])  # fmt: skip
    note = f"Top {MOST_ROWS}; cluster_table() has them all." * (count > MOST_ROWS)
    return Summary(words.heading(result), facts + run, grid, len(header), note)


def summarise(result: Result) -> Summary:
    table, heading, run = Table.of(result), words.heading(result), _how_it_ran(result)
    if "score" in table.columns:
        return Summary(heading, _of_folds(result, table.columns["score"]) + run, [])
    if "cluster" in table.columns:
        return _of_clusters(result, table, run)
    if table.size == 1:
        return Summary(heading, _of_one_row(result, table) + run, [])
    rows = {at: _in_grid(result, table, at) for at in table.top(MOST_ROWS, result.about.null_value)}
    header = [axis.name.capitalize() for axis in table.axes] + [*next(iter(rows.values()))]
    grid = [header, *([*table.labels(at), *row.values()] for at, row in rows.items())]
    note = f"{words.top_rows(table, len(rows))}; to_frame() has them all."
    return Summary(
        heading,
        [*_meanings(result).items(), *run],
        grid,
        len(table.axes),
        note if len(rows) < table.size else "",
    )
