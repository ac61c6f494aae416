"""A regression's tested columns and covariates, with categories as indicator columns."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._backends.selection import on_host
from reshuffle._inputs.convert import (
    as_numbers,
    frame_columns,
    is_frame,
    is_sample,
    shape_of,
    with_masks,
)
from reshuffle._inputs.labels import Coded, as_labels, coded, missing_labels
from reshuffle._inputs.names import names_of


class Variables(NamedTuple):
    # Numbers, or each row's category.
    values: list[Array]
    # The categories, in the order of their numbers. None for numbers.
    levels: list[list[Any] | None]
    # A frame's or a series' names for them.
    names: tuple[Any, ...] | None
    # The rows in which any value is missing.
    gaps: Array

    def columns(self, rows: Array) -> list[Array]:
        """A category has a column for each level in these rows but the first."""
        columns = []
        for values, named in zip(self.values, self.levels, strict=True):
            own = values[rows]
            levels = np.unique(own).tolist() if named else []
            columns += [own == level for level in levels[1:] or levels] if named else [own]
        return columns

    def contrasts(self, rows: Array) -> list[list[str]]:
        """For each variable, what its columns compare, as in "treated - control"."""
        found = []
        for values, named in zip(self.values, self.levels, strict=True):
            first, *others = [named[at] for at in np.unique(values[rows])] if named else [None]
            found.append([f"{level} - {first}" for level in others])
        return found

    def column_names(self, rows: Array) -> list[Any]:
        """Such as "dose" and "site[b - a]". An unnamed variable goes by its position."""
        lone = not self.names and len(self.values) == 1
        each = zip(self.names or range(len(self.values)), self.contrasts(rows), strict=True)
        found = list[Any]()
        for name, contrasts in each:
            found += [x if lone else f"{name}[{x}]" for x in contrasts] if contrasts else [name]
        return found

    def predictor_names(self, rows: Array) -> Sequence[Any]:
        """The same, as a frame's own labels or as positions, unless there are categories."""
        if any(self.levels):
            return tuple(self.column_names(rows))
        return self.names or range(len(self.values))


NO_VARIABLES = Variables([], [], None, np.zeros(0, bool))


def _each_column(data: Any, name: str) -> dict[str, Any]:
    if is_frame(data):
        return {f"Column {own!r} of {name}": x for own, x in frame_columns(data).items()}
    values = on_host(with_masks(data))
    if isinstance(values, list | tuple):
        # As objects, so that NumPy does not turn the numbers beside text into text.
        values = np.array(values, dtype=object)
    if np.ndim(values) != 2:
        return {name: values}
    return {f"Column {at} of {name}": values[:, at] for at in range(values.shape[1])}


def _is_categorical(column: Any, values: Array) -> bool:
    kind = type(getattr(column, "dtype", None)).__name__
    if kind in ("CategoricalDtype", "Categorical", "Enum") or values.dtype.kind in "UST":
        return True
    present = values[~missing_labels(values)] if values.dtype == object else [None]
    return all(issubclass(x, str) for x in set(map(type, present)))


def variables(data: Any, name: str, n: int, *, omit: bool) -> Variables:
    label = getattr(data, "name", None)  # A Polars series with no name has an empty one.
    names = names_of(data.columns) if is_frame(data) else None if label in (None, "") else (label,)
    found = Variables([], [], names, np.zeros(n, bool))
    shape = shape_of(data, name)
    if data is not None and (len(shape) not in (1, 2) or shape[0] != n):
        raise ValueError(
            f"{name} must have one row for each of the {n} observations, and one column for each "
            f"variable; it has shape {shape}."
        )
    for own, column in ({} if data is None else _each_column(data, name)).items():
        values = as_labels(column, own, n)
        missing = missing_labels(values)
        if missing.any() and not omit:
            raise ValueError(
                f"{own} has {missing.sum()} missing value(s), the first at position "
                f"{missing.argmax()}. Pass nan_policy='omit' to leave those rows out."
            )
        found.gaps[...] |= missing
        levels = None
        if _is_categorical(column, values):
            levels, numbers = Coded.of(values).levels(column)
            if len(levels) >= n:
                raise ValueError(
                    f"{own} has a different category in every row. Make it numeric or drop it."
                )
        elif np.isinf(numbers := as_numbers(values, own)).any():
            raise ValueError(
                f"{own} has an infinite value at position {np.isinf(numbers).argmax()}."
            )
        found.values.append(numbers)
        found.levels.append(levels)
    return found


def factors(data: Any, name: str, n: int, *, omit: bool) -> tuple[tuple[Integers, ...], Array]:
    """Each column's labels as codes, and the rows in which any is missing."""
    if data is None:
        return (), np.zeros(n, bool)
    if getattr(data, "nlevels", 1) > 1:  # A panel's index, whose levels are its factors.
        data = data.to_frame(index=False, name=[*range(data.nlevels)])
    given = data if isinstance(data, list | tuple) and len(data) != n else [data]
    if given and all(isinstance(x, str) for x in given):
        raise TypeError(f"{name} takes the labels themselves, as in data[{[*given]}], not names.")
    if isinstance(data, list | tuple) and len(data) != n and all(map(is_sample, data)):
        columns = {f"{name[:-1]}[{at}]`": x for at, x in enumerate(data)}
    else:
        columns = _each_column(data, name)
    each = [coded(column, own, n, omit=omit) for own, column in columns.items()]
    return tuple(x.codes for x in each), reduce(or_, (x.gaps for x in each), np.zeros(n, bool))
