"""A call's samples, checked against each other and shaped (features, observations)."""

import math
from collections.abc import Callable, Mapping, ValuesView
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from reshuffle._arrays import Array, has_only_finite, holds_floats, namespace, row_major
from reshuffle._backends.selection import Placement, place
from reshuffle._design import Design
from reshuffle._inputs.convert import (
    as_numbers,
    check_same_index,
    index_of,
    is_frame,
    is_sample,
    is_sparse,
    refuse_sparse,
)
from reshuffle._inputs.labels import design_of
from reshuffle._inputs.names import names_of
from reshuffle._inputs.options import ON_MAPS, Options
from reshuffle._inputs.sparse import SparseSample, as_sparse, fits_dense, home_of
from reshuffle._inputs.tables import RowNumbers
from reshuffle._inputs.tiled import Tiled

LEAST_OBSERVATIONS = 2
MOST_OBSERVATIONS = 2**31 - 1
# The name of a sample that was not given in a tuple.
BARE = "`data`"


@dataclass(frozen=True)
class Samples:
    """Each array keeps its dtype. One that serves every feature has a single row."""

    arrays: list[Array]
    names: list[str]
    shape: tuple[int, ...]
    paired: bool
    placement: Placement
    has_missing: bool
    design: Design
    feature_names: tuple[Any, ...] | None
    # The fewest observations that a sample may be left with.
    least: int = LEAST_OBSERVATIONS
    # Whether the features form a map, whose rows must stay matched across them.
    is_map: bool = False

    def with_design(self, **changes: Any) -> "Samples":
        return replace(self, design=replace(self.design, **changes))

    @property
    def is_sparse(self) -> bool:
        """Whether its wide arrays are `Tiled`."""
        return any(isinstance(x, Tiled) for x in self.arrays)

    @property
    def features(self) -> int:
        return math.prod(self.shape)


def named_samples(data: Any) -> dict[str, Any]:
    """The samples in a `data` argument, by the names that errors use."""
    holds_objects = getattr(data, "dtype", None) is np.dtype(object) and data.ndim == 1
    if holds_objects or isinstance(data, ValuesView):
        data = list(data) if any(map(is_sample, islice(data, 1))) else data
    if isinstance(data, tuple | list) and not data:
        raise ValueError("`data` is empty: it must hold at least one sample.")
    if isinstance(data, tuple | list) and is_sample(data[0]):
        return {f"`data[{at}]`": sample for at, sample in enumerate(data)}
    return {BARE: data}


def refuse_bare_matrix(given: Mapping[str, Any]) -> None:
    data: Any = given.get(BARE)
    refuse_sparse(data, BARE)
    if not is_frame(data) and getattr(data, "ndim", 1) > 1:
        raise ValueError(
            f"`data` is a bare array of shape {tuple(data.shape)}, which is ambiguous. Write "
            "(data,) for one sample with many features, or tuple(data) for a sample in each row. "
            "For a statistic of whole rows, write rs.rows(function)."
        )


def _feature_names(data: Any, axis: int) -> tuple[Any, ...] | None:
    if not is_frame(data):
        return None
    labels = data.columns if axis % 2 == 0 else index_of(data, 0)
    return None if labels is None else names_of(labels)


def check_same_columns(given: Mapping[str, Any], axis: int) -> None:
    named = [(name, _feature_names(data, axis)) for name, data in given.items()]
    named = [(name, columns) for name, columns in named if columns and len(columns) > 1]
    for name, columns in named[1:]:
        if columns != named[0][1]:
            raise ValueError(
                f"{named[0][0]} and {name} have different columns, or the same in another order. "
                "Select the same ones, or pass .to_numpy() to match them by position."
            )


def _observation_axes(arrays: Mapping[str, Array], axis: int, least: int) -> list[int]:
    """As in SciPy, shapes line up at their ends; but a 1-D sample is always observations."""
    ndim = max(x.ndim for x in arrays.values())
    axes = []
    for name, x in arrays.items():
        if x.ndim == 0:
            raise ValueError(f"{name} is a single number, not a sample of observations.")
        own = 0 if x.ndim == 1 else axis % ndim - (ndim - x.ndim)
        if not -ndim <= axis < ndim or own < 0:
            raise ValueError(f"`axis` is {axis}, but {name} has shape {tuple(x.shape)}.")
        if x.shape[own] < least:
            raise ValueError(
                f"{name} has {x.shape[own]} observation(s) along axis {axis}, and needs at "
                f"least {least}."
            )
        axes.append(own)
    return axes


def _feature_shape(arrays: Mapping[str, Array], axes: list[int]) -> tuple[int, ...]:
    shapes = [
        (*x.shape[:axis], *x.shape[axis + 1 :])
        for x, axis in zip(arrays.values(), axes, strict=True)
    ]
    try:
        shape = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"The features of {_shapes(arrays)} don't match.") from None
    if 0 in shape:
        raise ValueError(f"There are no features in {_shapes(arrays)}.")
    return shape


def _shapes(arrays: Mapping[str, Array]) -> str:
    return " and ".join(f"{name} with shape {tuple(x.shape)}" for name, x in arrays.items())


def _first(flags: Array) -> tuple[int, ...]:
    xp = namespace(flags)
    first = int(xp.argmax(xp.astype(xp.reshape(flags, (-1,)), xp.int8)))
    return tuple(map(int, np.unravel_index(first, flags.shape)))


def _place(index: tuple[int, ...], data: Any) -> str:
    if is_frame(data):
        return f"row {index[0]} of column {data.columns[index[1]]!r}"
    return f"position {index[0] if len(index) == 1 else index}"


def has_missing(
    x: Array, data: Any, name: str, nan_policy: str, placement: Placement,
    first: Callable[[Array], tuple[int, ...]] = _first,
) -> bool:  # fmt: skip
    """Whether x holds NaN. Raises for infinities, and for NaN that the policy doesn't allow."""
    xp = placement.backend.xp
    if not holds_floats(x) or has_only_finite(x):
        return False
    if xp.any(xp.isinf(x)):
        raise ValueError(
            f"{name} has an infinite value at {_place(first(xp.isinf(x)), data)}. "
            "Remove it, or make it NaN and pass nan_policy='omit'."
        )
    if nan_policy == "raise":
        raise ValueError(
            f"{name} has {int(xp.count_nonzero(xp.isnan(x)))} missing value(s) (NaN), the first at "
            f"{_place(first(xp.isnan(x)), data)}. Pass nan_policy='omit' to leave "
            "them out."
        )
    return True


def _flattened(x: Array, axis: int, shape: tuple[int, ...], placement: Placement) -> Array:
    xp, n = placement.backend.xp, x.shape[axis]
    if x.ndim == 1:
        return x[None, :]
    x = xp.moveaxis(x, axis, -1)
    if 1 < math.prod(x.shape[:-1]) < math.prod(shape):
        x = xp.broadcast_to(x, (*shape, n))
    x = xp.reshape(x, (-1, n))
    # Reductions are fast along whichever axis is contiguous, provided that it is long.
    return row_major(x) if x.shape[0] < min(n, 64) else x


def _converted(data: Any, name: str, nan_policy: str, *, sparse: bool) -> Array:
    if isinstance(data, RowNumbers):
        return data.numbers(name, nan_policy)
    if not sparse or (matrix := as_sparse(data)) is None:
        return as_numbers(data, name)
    return matrix if matrix.ndim > 1 else as_numbers(matrix.toarray(), name)


def _arrived(
    x: Array, data: Any, name: str, axis: int, shape: tuple[int, ...], nan_policy: str,
    placement: Placement,
) -> tuple[Array, bool]:  # fmt: skip
    """As (features or 1, n) on the backend, and whether it has missing values."""
    if not is_sparse(x):
        x = placement.arrive(x)
        missing = has_missing(x, data, name, nan_policy, placement)
        return _flattened(x, axis, shape, placement), missing
    own = SparseSample(x, name, axis, placement.backend)
    return own.rows(shape), has_missing(own.values, data, name, nan_policy, placement, own.first)


def _tiled_alike(flat: list[Array], placement: Placement) -> list[Array]:
    """Every wide sample is `Tiled`, or none is. Small ones are quickest dense."""
    if not any(isinstance(x, Tiled) for x in flat):
        return flat
    if fits_dense(sum(math.prod(x.shape) for x in flat), placement.backend):
        return [x[:, :] for x in flat]
    return [x if x.shape[0] == 1 else Tiled.of(x) for x in flat]


def clean_samples(
    given: Mapping[str, Any], options: Options, *,
    paired: bool, portable: bool, least: int = LEAST_OBSERVATIONS,
    original: Mapping[str, Any] | None = None, sparse: bool = False,
) -> Samples:  # fmt: skip
    """A `portable` statistic lets backend="auto" move the job, if it is large.

    If the samples were recoded, the `original` ones still have their columns' names. With `sparse`,
    the caller reads features only by tiles, so the samples may be sparse matrices.
    """
    named = original or given
    refuse_bare_matrix(named)
    arrays = {
        name: _converted(x, name, options.nan_policy, sparse=sparse) for name, x in given.items()
    }
    axes = _observation_axes(arrays, options.axis, least)
    shape = _feature_shape(arrays, axes)
    lengths = [x.shape[axis] for x, axis in zip(arrays.values(), axes, strict=True)]
    if paired:
        if len(set(lengths)) > 1:
            raise ValueError(
                f"Paired samples need the same length along axis {options.axis}; got "
                f"{_shapes(arrays)}."
            )
        check_same_index([(name, data, options.axis) for name, data in given.items()])
    if len(given) > 1 and any(map(is_frame, named.values())):
        check_same_columns(named, options.axis)
    if sum(lengths) > MOST_OBSERVATIONS:
        raise ValueError(
            f"The data has {sum(lengths):,} observations; the limit is {MOST_OBSERVATIONS:,}."
        )
    resamples = options.n_resamples
    if resamples == math.inf:  # About as many as there are ways to split the rows in two.
        resamples = 2.0 ** min(sum(lengths), 60)
    work = portable * math.prod(shape) * sum(lengths) * max(resamples, 1)
    homes = [home_of(x) if is_sparse(x) else x for x in arrays.values()]
    placement = place(homes, options.backend, work, options.executor)
    flat, missing = list[Array](), False
    with placement.active():
        for (name, x), axis in zip(arrays.items(), axes, strict=True):
            x, gaps = _arrived(x, given[name], name, axis, shape, options.nan_policy, placement)
            flat, missing = [*flat, x], missing or gaps
        flat = _tiled_alike(flat, placement)
    if missing and portable and options.nan_policy == "propagate":
        raise ValueError(
            "The statistic is NaN on data with missing values. nan_policy='propagate' is for "
            "callables that handle NaN themselves; pass nan_policy='omit' to leave them out."
        )
    missing &= options.nan_policy == "omit"
    design = design_of(named, lengths[:1] if paired else lengths, options)
    frames = [_feature_names(data, options.axis) for data in named.values()]
    found = [x for x in frames if x and (len(x),) == shape]
    # Only single columns can differ in name, and then neither names the result.
    names = found[0] if found and all(x == found[0] for x in found) else None
    is_map = options.adjust in ON_MAPS
    return Samples(
        flat, list(given), shape, paired, placement, missing, design, names, least, is_map
    )
