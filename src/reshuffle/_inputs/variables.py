"""A regression's tested columns and covariates, with categories as indicator columns."""

from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.selection import on_host
from reshuffle._inputs.convert import as_numbers, frame_columns, is_frame, shape_of
from reshuffle._inputs.labels import as_labels, missing_labels, ordered_levels


class Variables(NamedTuple):
    # Numbers, or each row's category.
    values: list[Array]
    categorical: list[bool]
    # The rows in which any value is missing.
    gaps: Array

    def columns(self, rows: Array) -> list[Array]:
        """A category has a column for each level in these rows but the first."""
        columns = []
        for values, categorical in zip(self.values, self.categorical, strict=True):
            own = values[rows]
            levels = np.unique(own).tolist() if categorical else []
            columns += [own == level for level in levels[1:] or levels] if categorical else [own]
        return columns


NO_VARIABLES = Variables([], [], np.zeros(0, bool))


def _each_column(data: Any, name: str) -> dict[str, Any]:
    if is_frame(data):
        return {f"Column {own!r} of {name}": x for own, x in frame_columns(data).items()}
    values = on_host(data)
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
    return all(isinstance(x, str) for x in present)


def variables(data: Any, name: str, n: int, *, omit: bool) -> Variables:
    found = Variables([], [], np.zeros(n, bool))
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
        found.gaps[missing] = True
        found.categorical.append(_is_categorical(column, values))
        if found.categorical[-1]:
            levels, numbers = ordered_levels(column, values)
            if len(levels) >= n:
                raise ValueError(
                    f"{own} has a different category in every row. Make it numeric or drop it."
                )
        elif np.isinf(numbers := as_numbers(values, own)).any():
            raise ValueError(
                f"{own} has an infinite value at position {np.isinf(numbers).argmax()}."
            )
        found.values.append(numbers)
    return found
