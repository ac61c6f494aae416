"""Columns of class labels, of any type, as numbers that mean the same in each."""

from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, namespace
from reshuffle._backends.selection import on_host
from reshuffle._inputs.convert import as_array, as_numbers, frame_columns, is_frame
from reshuffle._inputs.labels import Coded
from reshuffle._statistics.estimators.protocol import Given


class Classes(NamedTuple):
    """The classes in order, and each sample with NaN for its missing labels."""

    levels: list[Any]
    samples: dict[str, Array]
    # What stands for the last class in those samples.
    last: Any

    @property
    def fraction(self) -> float | None:
        """One that shows these to be measurements or scores, if there is one."""
        return next((x for x in self.levels if isinstance(x, float) and not x.is_integer()), None)

    @property
    def are_flags(self) -> bool:
        return all(x in (0, 1) for x in self.levels)

    def indicators(self) -> dict[str, Array]:
        """1 for the class that sorts last, or among zeros and ones for 1 even if it is absent."""
        last = 1 if self.are_flags else self.last
        each = ((name, x, namespace(x)) for name, x in self.samples.items())
        return {name: xp.where(x != x, as_float(x), as_float(x == last)) for name, x, xp in each}

    def listed(self) -> str:
        return ", ".join(map(repr, self.levels[:5])) + ", …" * (len(self.levels) > 5)


def _numbers(data: Any, name: str) -> Array | None:
    """Unless it holds text, or is a categorical with an order of its own."""
    if hasattr(getattr(getattr(data, "dtype", None), "categories", None), "__len__"):
        return None
    try:
        x = as_numbers(data, name)
    except TypeError:
        return None
    return as_float(x) if x.dtype == namespace(x).bool else x


def _objects(data: Any, name: str) -> Array:
    if is_frame(data):
        return np.stack([_objects(x, name) for x in frame_columns(data).values()], axis=1)
    if isinstance(data, list | tuple | np.ma.MaskedArray):  # NumPy would turn NaN into "nan".
        return np.array(data if isinstance(data, list | tuple) else data.tolist(), object)
    return as_array(data, name).astype(object)


def _distinct(x: Array) -> list[Any]:
    xp = namespace(x)
    if not xp.any(known := xp.isfinite(x)):
        return []
    low, high = xp.min(x := x[known]), xp.max(x)
    two = xp.all((x == low) | (x == high))  # It spares the usual case a sort.
    return np.asarray(on_host(xp.stack([low, high]) if two else xp.unique_values(x))).tolist()  # type: ignore[no-any-return]


def classes_of(given: Given) -> Classes:
    """Numbers stay on their device. The first sample may be a categorical that sets the order."""
    numbers = {name: x for name, data in given.items() if (x := _numbers(data, name)) is not None}
    if len(numbers) == len(given):
        levels = sorted({level for x in numbers.values() for level in _distinct(x)})
        return Classes(levels, numbers, levels[-1] if levels else 1)
    objects = [_objects(data, name) for name, data in given.items()]
    pooled = Coded.of(np.concatenate([x.ravel() for x in objects]))
    try:
        levels, codes = pooled.levels(next(iter(given.values())))
    except KeyError:  # Another sample holds a class that the categorical lacks.
        levels, codes = pooled.levels(None)
    if len({isinstance(x, str | bytes) for x in levels}) > 1:
        raise ValueError(
            f"{' and '.join(given)} mix text with numbers, such as {levels[0]!r} and "
            f"{levels[-1]!r}. Name the classes the same way in each, and pass classes, not scores."
        )
    if all(x in (0, 1) for x in levels):
        codes = np.array([*levels, -1], np.int64)[codes]
    each = np.split(np.where(codes < 0, np.nan, codes), np.cumsum([x.size for x in objects])[:-1])
    samples = {
        name: x.reshape(own.shape) for name, x, own in zip(given, each, objects, strict=True)
    }
    return Classes(levels, samples, len(levels) - 1)
