"""A table of counts, from its cells or from two columns of labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._backends.selection import on_host
from reshuffle._errors import refuse_past
from reshuffle._inputs.convert import (
    as_numbers,
    check_same_index,
    frame_columns,
    index_of,
    is_frame,
    is_sample,
)
from reshuffle._inputs.labels import coded
from reshuffle._inputs.options import whole_number
from reshuffle._inputs.samples import MOST_OBSERVATIONS

# In one table, and in all the strata's.
MOST_CELLS, MOST_STRATIFIED_CELLS = 2**20, 2**23
TOTALS = ("all", "total", "totals", "sum", "overall", "grand total")
OF_LABELS = "For a row of labels for each observation, pass two columns: contingency_test(a, b)."


class Crosstab(NamedTuple):
    # (strata, rows, columns)
    counts: Integers
    stratified: bool
    # The labels, where there are any.
    rows: Sequence[Any] = ()
    columns: Sequence[Any] = ()

    def _of_strata(self, kept: Array) -> "Crosstab":
        """Less the rows and columns that are then empty."""
        counts = self.counts[kept]
        rows, columns = (np.flatnonzero(counts.any(axis=x)) for x in ((0, 2), (0, 1)))
        pairs = (self.rows, rows), (self.columns, columns)
        labels = ([own[at] for at in used.tolist()] if own else () for own, used in pairs)
        return Crosstab(counts[:, rows[:, None], columns], self.stratified, *labels)

    def occupied(self) -> "Crosstab":
        return self._of_strata(self.counts.any(axis=(1, 2)))

    def informative(self) -> "Crosstab":
        """Without the strata whose margins allow only one table."""
        rows, columns = (self.counts.any(axis=x).sum(axis=1) for x in (2, 1))
        kept = (rows > 1) & (columns > 1)
        return self if kept.all() else self._of_strata(kept)

    def __str__(self) -> str:
        strata, r, c = self.counts.shape
        counted = f"{int(self.counts.sum()):,} observations in a {r:,} x {c:,} table"
        return counted + f"; strata: {strata:,}" * self.stratified


def _refuse_large(strata: int, r: int, c: int) -> None:
    remedy = "Merge some categories. For measurements, use correlation_test or k_sample_test."
    refuse_past(r * c, MOST_CELLS, "The number of cells", remedy)
    refuse_past(strata * r * c, MOST_STRATIFIED_CELLS, "The number of cells in all strata", remedy)


def _levels(labels: Any, name: str, n: int, *, omit: bool) -> tuple[list[Any], Integers]:
    if len(shape := getattr(labels, "shape", ())) > 1 and shape[1:] != (1,):
        raise ValueError(f"{name} must be one column of labels; it has shape {tuple(shape)}.")
    levels, codes = coded(labels, name, n, omit=True).levels(labels)
    if not omit and (missing := codes < 0).any():
        raise ValueError(
            f"{name} has {missing.sum()} missing label(s), the first at position "
            f"{missing.argmax()}. Pass nan_policy='omit' to leave those rows out, or give them a "
            "label of their own."
        )
    if len(levels) == n:
        raise ValueError(
            f"Every label in {name} is different, so there is nothing to count. Counts go in one "
            "table, as in contingency_test([a, b]); for measurements, use correlation_test."
        )
    return levels, codes


def from_labels(a: Any, b: Any, strata: Any, *, omit: bool) -> Crosstab:
    for name, labels in (("`a`", a), ("`b`", b)):
        if not is_sample(labels) or isinstance(labels, set | frozenset | dict):
            raise TypeError(
                f"{name} must be a column of labels; got {type(labels).__name__}. A statistic is "
                "passed by name, as in statistic='fisher'."
            )
    if not (n := a.shape[0] if hasattr(a, "shape") else len(a)):
        raise ValueError("`a` is empty.")
    check_same_index([("`a`", a, 0), ("`b`", b, 0), ("`strata`", strata, 0)])
    (rows, i), (columns, j) = (_levels(*x, n, omit=omit) for x in ((a, "`a`"), (b, "`b`")))
    cells, count = i * len(columns) + j, 1
    if strata is not None:
        codes = coded(strata, "`strata`", n).codes
        cells, count = cells + codes * (len(rows) * len(columns)), int(codes.max()) + 1
    _refuse_large(*(shape := (count, len(rows), len(columns))))
    if not len(cells := cells[(i >= 0) & (j >= 0)] if omit else cells):
        raise ValueError("No row has both its labels.")
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    return Crosstab(counts, strata is not None, rows, columns).occupied()


def _from_frame(frame: Any) -> tuple[Array, list[Any], list[Any]]:
    """The cells, and the labels. Without an index, a first column of text holds the rows'."""
    index, names = index_of(frame, 0), list(frame.columns)
    try:
        cells = as_numbers(frame, "The table")
    except TypeError as error:
        first, *others = frame_columns(frame).values()
        if len(others) < 2 or len(set(rows := np.asarray(first).tolist())) < len(rows):
            raise TypeError(f"{error} {OF_LABELS}") from None
        return np.stack([as_numbers(x, "The table") for x in others], axis=1), rows, names[1:]
    rows = [] if index is None else list(index)
    unlabelled = index is None or (index.name is None and rows == [*range(len(rows))])
    if unlabelled and len(names) > 2 and isinstance(names[0], str):
        raise ValueError(
            f"The frame's rows have no labels, so its column {names[0]!r} could hold labels or "
            "counts. For labels, make it the index or cast it to text. If every column holds "
            f"counts, pass the frame's .to_numpy(). {OF_LABELS}"
        )
    return cells, rows, names


def _stacked(frames: Sequence[Any]) -> tuple[Array, list[Any], list[Any]]:
    """Each stratum's crosstab may lack some labels, so they are matched by label."""
    each = [*map(_from_frame, frames)]
    for cells, *labels in each:
        _refuse_totals(cells[None], *labels)
    if all(x[1:] == each[0][1:] for x in each):
        return np.stack([x[0] for x in each]), *each[0][1:]
    rows, columns = ({x: None for own in each for x in own[at]} for at in (1, 2))
    raise ValueError(
        "The strata's tables have different labels, or the same in another order. Give each the "
        f"rows {[*rows]} and the columns {[*columns]}, or pass the labels and `strata`."
    )


def _whole_counts(values: Array) -> Integers:
    for flags, fault in (
        (np.isnan(values), "is missing. If nothing was counted there, fill it with 0"),
        (np.isinf(values) | (values < 0), "is {}, which is not a count"),
        (values != np.round(values), "is {}. Pass counts, not shares, means or weights"),
    ):
        if flags.any():
            at = tuple(np.argwhere(flags)[0].tolist())
            raise ValueError(f"The table's cell {at} {fault.format(values[at])}.")
    if not values.any():
        raise ValueError("The table is empty: every count is 0.")
    remedy = "At this size, scipy.stats.chi2_contingency is accurate."
    refuse_past(int(values.sum()), MOST_OBSERVATIONS, "The table's total", remedy)
    return np.asarray(values, np.int64)


def _refuse_totals(counts: Array, rows: Sequence[Any], columns: Sequence[Any]) -> None:
    """Totals would be tested as if they were a category."""
    pairs = (counts, rows), (counts.swapaxes(1, 2), columns)

    def adds_up(x: Array, at: int) -> bool:
        return bool(x.shape[1] > 2 and (2 * x[:, at] == x.sum(axis=1)).all())

    found = any(
        str(label[0] if isinstance(label, tuple) else label).lower() in TOTALS and adds_up(x, at)
        for x, labels in pairs
        for at, label in enumerate(labels)
    )
    if not found and all(adds_up(x, -1) for x, _ in pairs):
        # Small counts can add up by chance, as can an even table's.
        inner = counts[:, :-1, :-1].astype(float)
        found = inner.sum() >= 20 and (np.linalg.matrix_rank(inner) > 1).any()
    if found:
        raise ValueError(
            "A row or column of the table holds the totals of the others. Leave it out, as "
            "pd.crosstab does with margins=False. If it is a category, pass an array that has it "
            "first."
        )


def _strata_first(counts: Array, axis: Any, *, listed: bool) -> Array:
    if axis is None and not listed and counts.shape[:2] == (2, 2) != counts.shape[1:]:
        raise ValueError(
            f"A table of shape {counts.shape} is ambiguous. Pass axis=-1 if its last axis holds "
            "the strata, as in R and statsmodels, or axis=0 if its first does."
        )
    if not -3 <= (axis := whole_number(0 if axis is None else axis, "axis")) < 3:
        raise ValueError(f"`axis` is {axis}, but the table has shape {counts.shape}.")
    return np.moveaxis(counts, axis, 0)


def from_counts(table: Any, axis: Any) -> Crosstab:
    """A third axis holds strata."""
    rows: Sequence[Any] = ()
    columns: Sequence[Any] = ()
    if hasattr(table, "elements") and hasattr(table, "count"):  # SciPy's crosstab.
        if len(table.elements) == 2:
            rows, columns = (x.tolist() for x in table.elements)
        table = table.count
    listed = isinstance(table, list | tuple)
    if is_frame(table):
        table, rows, columns = _from_frame(table)
    elif listed and table and all(map(is_frame, table)) and axis is None:
        table, rows, columns = _stacked(table)
    try:
        values = as_numbers(on_host(table), "The table").astype(float)
    except TypeError as error:
        raise TypeError(f"{error} {OF_LABELS}") from None
    if values.ndim not in (2, 3):
        raise ValueError(
            f"A table has two axes, or three with strata; got shape {values.shape}. {OF_LABELS}"
        )
    counts, stratified = _whole_counts(values), values.ndim == 3
    if axis is not None and not stratified:
        raise ValueError("`axis` names the strata's axis in a table with three. This one has two.")
    counts = _strata_first(counts, axis, listed=listed) if stratified else counts[None]
    _, r, c = counts.shape
    if min(r, c) < 2:
        raise ValueError(f"A table needs two rows and two columns; this one is {r} x {c}.")
    if not stratified and c == 2 and r > 5 * max(counts.max(), 2):
        raise ValueError(
            f"The table has {r} rows of two small numbers, which look like labels. {OF_LABELS} "
            "If they are counts, transpose the table."
        )
    _refuse_large(*counts.shape)
    _refuse_totals(counts, rows, columns)
    return Crosstab(counts, stratified, rows, columns).occupied()
