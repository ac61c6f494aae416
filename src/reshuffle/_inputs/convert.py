"""One argument, in whatever container, as an array of real numbers with NaN for missing."""

from collections.abc import Iterator
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from reshuffle._arrays import Array

REMEDIES = {
    "U": "text. Convert it to numbers first",
    "S": "text. Convert it to numbers first",
    "T": "text. Convert it to numbers first",
    "c": "complex numbers. Pass their real part, imaginary part or magnitude",
    "M": "dates. Convert them to numbers in the unit you want, as (x - x[0]) / one_second does",
    "m": "durations. Convert them to numbers in the unit you want, as x / one_second does",
}


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "shape")


def _from_frame(frame: Any, name: str) -> Array:
    # Asking each of thousands of plain columns for its type would cost more than the analysis.
    if np.asarray(frame.head(1)).dtype.kind in "biuf":
        return np.asarray(frame)
    import narwhals as nw

    columns = nw.from_native(frame, eager_only=True).iter_columns()
    return np.stack(
        [as_numbers(column.to_numpy(), f"Column {column.name!r} of {name}") for column in columns],
        axis=1,
    )


def _from_objects(objects: Array, name: str) -> Array:
    kinds = set(map(type, objects.flat))
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType", "MaskedConstant")}
    for kind in kinds - missing:
        if not issubclass(kind, Real | Decimal | np.bool_):
            example = next(value for value in objects.flat if type(value) is kind)
            what = "text" if issubclass(kind, str | bytes) else f"{kind.__name__} objects"
            raise TypeError(f"{name} must hold numbers, but holds {what}, such as {example!r}.")
    if kinds == {int} and max(map(abs, objects.flat)) < 2**63:
        return objects.astype(np.int64)
    values = (np.nan if type(value) in missing else float(value) for value in objects.flat)
    return np.fromiter(values, np.float64, objects.size).reshape(objects.shape)


def as_numbers(data: Any, name: str) -> Array:
    """Arrays of other libraries stay where they are. Everything else becomes a NumPy array."""
    if isinstance(data, np.ma.MaskedArray):
        values, mask = as_numbers(data.data, name), np.ma.getmaskarray(data)
        return np.where(mask, np.nan, values) if mask.any() else values
    if not isinstance(data, np.ndarray | np.generic):
        if hasattr(data, "__dlpack__") and hasattr(data, "device"):
            if array_namespace(data).isdtype(data.dtype, "complex floating"):
                raise TypeError(f"{name} must hold real numbers, but holds {REMEDIES['c']}.")
            return data
        if is_frame(data):
            data = _from_frame(data, name)
        elif isinstance(data, Iterator | set | frozenset | dict):
            kind = type(data).__name__
            raise TypeError(f"{name} is a {kind}. Pass a list or an array of its numbers.")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths.") from error
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, name)
    if kind not in "biuf":
        held = REMEDIES.get(kind, f"values of dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, but holds {held}.")
    if array.itemsize > 8:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
