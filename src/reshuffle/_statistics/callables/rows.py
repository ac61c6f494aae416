"""A statistic of whole rows, as a function of their row numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reshuffle._arrays import Array, array_like, as_float, namespace
from reshuffle._backends.selection import is_device_array, on_host
from reshuffle._inputs.convert import as_numbers, check_same_index
from reshuffle._inputs.samples import check_same_columns
from reshuffle._inputs.tables import (
    RowNumbers,
    as_table,
    nudged,
    number_columns,
    stacked,
    take,
    with_values,
)
from reshuffle._statistics.callables.signatures import name_of
from reshuffle._statistics.rounding import subtract


@dataclass(frozen=True)
class Rows:
    """The mark that `rows` puts on a function. Called, it is that function."""

    function: Callable[..., Any]

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, *samples: Any) -> Any:
        return self.function(*samples)


def rows(function: Callable[..., Any]) -> Rows:
    """Mark a function as a statistic of whole rows, such as a model's fit.

    It gets one resample at a time, with each sample as your own frame, series or array: text
    columns and dtypes are kept. Outputs in a dict or a pandas Series are matched by label.

    Parameters
    ----------
    function : callable
        It takes one argument for each sample, and returns one number or several.

    Returns
    -------
    callable
        A `statistic` for `bootstrap`, `jackknife`, `compare` and the tests that take callables.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> points = np.array([[0, 1], [1, 3], [2, 4], [3, 8], [4, 9]])
    >>> slope = rs.rows(lambda table: np.polyfit(table[:, 0], table[:, 1], 1)[0])
    >>> round(float(rs.jackknife(points, slope).estimate), 2)
    2.1
    """
    if not callable(function):
        raise TypeError(f"`rows` takes a function; got {function!r:.80}.")
    return function if isinstance(function, Rows) else Rows(function)


@dataclass(frozen=True, eq=False)
class OfRowNumbers:
    """The user's function, with the table that each of its arguments is taken from."""

    function: Callable[..., Any]
    tables: Sequence[Any]
    # pandas aligns by label, which would undo a test's rearrangement of pairs.
    keep_index: bool = True
    # Whether a negative number stands for its row with the signs flipped.
    signed: bool = False

    def _taken(self, table: Any, numbers: Array) -> Any:
        xp = namespace(numbers)
        taken = take(table, xp.astype(xp.abs(numbers) - 1, xp.int32), keep_index=self.keep_index)
        if not self.signed:
            return taken
        values, signs = as_numbers(taken, "The sample"), xp.sign(numbers)
        signs = array_like(values, signs) if is_device_array(values) else on_host(signs)
        signs = namespace(signs).reshape(signs, (-1, *[1] * (values.ndim - 1)))
        return with_values(taken, values * signs)

    def __call__(self, *numbers: Array) -> Any:
        return self.function(*(self._taken(*x) for x in zip(self.tables, numbers, strict=True)))

    def columns(self) -> list[Array]:
        """The numbers whose rounding errors the function may inherit."""
        distinct = {id(x): x for x in self.tables}.values()
        return [x for table in distinct for x in number_columns(table)]

    def nudged(self, steps: int) -> "OfRowNumbers":
        return replace(self, tables=[nudged(x, steps) for x in self.tables])


def of_differences(given: Mapping[str, Any]) -> dict[str, Any]:
    """x, or x − y, as one table of float64, whose rows can change sign."""
    tables = {name: as_table(data, name) for name, data in given.items()}
    check_same_index([(name, x, 0) for name, x in tables.items()])
    check_same_columns(tables, 0)
    x, *others = (as_numbers(table, name) for name, table in tables.items())
    if others and others[0].shape != x.shape:
        raise ValueError(
            f"{' and '.join(tables)} need one shape to subtract; got {tuple(x.shape)} and "
            f"{tuple(others[0].shape)}."
        )
    if others and is_device_array(x) and not is_device_array(others[0]):
        others = [array_like(x, np.array(others[0]))]
    values = subtract(x, *others) if others else as_float(x)
    name, table = next(iter(tables.items()))
    return {name: with_values(table, values)}


def by_row_numbers(
    statistic: Rows, given: Mapping[str, Any], axis: int, vectorized: bool | None, *, pool: bool
) -> tuple[OfRowNumbers, dict[str, RowNumbers]]:
    """With `pool`, rows may move from one sample to another."""
    if vectorized:
        raise ValueError("rs.rows gives one resample at a time, so leave out `vectorized`.")
    if axis:
        raise ValueError(f"rs.rows takes rows along axis 0, but `axis` is {axis}. Transpose first.")
    tables = {name: as_table(data, name) for name, data in given.items()}
    numbers, before = {}, 0
    for name, table in tables.items():
        numbers[name] = RowNumbers(table, 1 + before * pool)
        before += table.shape[0]
    sources = [stacked(tables)] * len(tables) if pool else list(tables.values())
    return OfRowNumbers(statistic.function, sources), numbers
