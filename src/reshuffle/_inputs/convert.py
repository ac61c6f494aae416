"""One argument, in whatever container, as an array of real numbers with NaN for missing."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from reshuffle._arrays import Array
from reshuffle._backends.selection import is_device_array, on_host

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


def is_sparse(data: Any) -> bool:
    return hasattr(type(data), "nnz") and hasattr(data, "tocsr")


def refuse_sparse(data: Any, name: str) -> None:
    if is_sparse(data):
        raise TypeError(
            f"{name} is a sparse matrix, so pass its .toarray(). It could stay sparse as a sample "
            "in a named one-sample, paired, two-sample or k-sample test, or as a regression's `y` "
            "without each=True."
        )


def is_sample(item: Any) -> bool:
    """Whether it holds several values."""
    if hasattr(item, "shape"):
        return len(item.shape) > 0
    return hasattr(item, "__len__") and not isinstance(item, str | bytes)


def index_of(data: Any, axis: int) -> Any:
    """The pandas labels along an axis, if there are any."""
    axes = getattr(data, "axes", None)
    return axes[axis if len(axes) > 1 else 0] if isinstance(axes, list) else None


def check_same_index(given: Sequence[tuple[str, Any, int]]) -> None:
    """pandas objects, with their names and axes, must agree on which row is which."""
    indexes = [(name, index_of(data, axis)) for name, data, axis in given]
    indexes = [(name, index) for name, index in indexes if index is not None]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise ValueError(
                f"{indexes[0][0]} and {name} go together, but their indexes differ. "
                "Align them first, or pass .to_numpy() to match them by position."
            )


def frame_columns(frame: Any) -> dict[Any, Any]:
    import narwhals as nw

    return {x.name: x.to_native() for x in nw.from_native(frame, eager_only=True).iter_columns()}


def _has_dates(frame: Any) -> bool:
    # Polars turns dates into plain numbers when they stand beside some.
    return any(hasattr(dtype, "is_temporal") and dtype.is_temporal() for dtype in set(frame.dtypes))


def _from_frame(frame: Any, name: str) -> Array:
    # Asking each of thousands of plain columns for its type would cost more than the analysis.
    if np.asarray(frame.head(1)).dtype.kind in "biuf" and not _has_dates(frame):
        return np.asarray(frame)
    columns = frame_columns(frame).items()
    return np.stack([as_numbers(x, f"Column {own!r} of {name}") for own, x in columns], axis=1)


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
    try:
        return np.fromiter(values, np.float64, objects.size).reshape(objects.shape)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64. Rescale it.") from None


def with_masks(data: Any) -> Any:
    """A list of rows as one masked array, if any is masked. NumPy would drop their masks."""
    rows = isinstance(data, list | tuple) and data and isinstance(data[0], list | np.ndarray)
    return np.ma.stack(data) if rows and any(map(np.ma.isMaskedArray, data)) else data


def as_array(data: Any, name: str) -> Array:
    """On the host."""
    refuse_sparse(data, name)
    data = on_host(with_masks(data))
    if np.ma.isMaskedArray(data) and np.ma.is_masked(data):
        raise ValueError(f"{name} has masked entries, and can't lack any. Use its `.filled(...)`.")
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths.") from error


def shape_of(data: Any, name: str) -> tuple[int, ...]:
    data = with_masks(data)
    return tuple(data.shape if hasattr(data, "shape") else as_array(data, name).shape)


def as_numbers(data: Any, name: str) -> Array:
    """Arrays of other libraries stay where they are. Everything else becomes a NumPy array."""
    if type(data) is np.ndarray and data.dtype == np.float64:
        return data
    if isinstance(data := with_masks(data), np.ma.MaskedArray):
        values, mask = as_numbers(data.data, name), np.ma.getmaskarray(data)
        return np.where(mask, np.nan, values) if mask.any() else values
    if not isinstance(data, np.ndarray | np.generic):
        if is_device_array(data):
            if array_namespace(data).isdtype(data.dtype, "complex floating"):
                raise TypeError(f"{name} must hold real numbers, but holds {REMEDIES['c']}.")
            return data
        if is_frame(data):
            data = _from_frame(data, name)
        elif isinstance(data, Iterator | set | frozenset | dict):
            kind = type(data).__name__
            raise TypeError(f"{name} is a {kind}. Pass a list or an array of its numbers.")
    array = as_array(data, name)
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, name)
    if kind not in "biuf":
        held = REMEDIES.get(kind, f"values of dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, but holds {held}.")
    if array.itemsize > 8:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
