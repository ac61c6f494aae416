"""Strata, clusters and groups: labels of any type, as whole-number codes on the host."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._backends.selection import on_host
from reshuffle._design import Design
from reshuffle._design.codes import by_first_appearance, per_unit, straddles
from reshuffle._inputs.convert import (
    as_array,
    check_same_index,
    frame_columns,
    is_frame,
    is_sample,
    refuse_sparse,
    with_masks,
)
from reshuffle._inputs.options import Options


def _is_missing(label: Any) -> bool:
    # NaN and NaT differ from themselves. pandas's NA won't say.
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def missing_labels(values: Array) -> Array:
    if values.dtype.kind != "O":
        return values != values
    if any(map(_is_missing, set(values.tolist()))):
        return np.fromiter(map(_is_missing, values), bool, len(values))
    return np.zeros(len(values), bool)


def as_labels(labels: Any, name: str, n: int) -> Array:
    """One label for each of n rows, with None or NaN for any that is missing."""
    if isinstance(labels := with_masks(labels), np.ma.MaskedArray):
        labels = labels.tolist()
    if is_frame(labels):  # Column by column, so that none is converted to another's type.
        labels = np.array(
            [np.asarray(x).tolist() for x in frame_columns(labels).values()], object
        ).T
    labels = on_host(labels)
    if isinstance(labels, list | tuple) and len(set(map(type, labels))) != 1:
        values = np.fromiter(labels, object, len(labels))  # NumPy would turn 1 into "1".
    else:
        values = as_array(labels, name)
    if values.shape == (n, 1):
        values = values[:, 0]
    if values.ndim == 2 and len(values) == n:  # Several columns name a label together.
        gaps = missing_labels(values.ravel()).reshape(values.shape).any(axis=1)
        values = np.fromiter(map(tuple, values.tolist()), object, n)
        values[gaps] = None
    if values.shape != (n,) or values.dtype.kind == "c":
        raise ValueError(
            f"{name} must have one label for each of {n} observations; it has shape "
            f"{values.shape} and dtype {values.dtype}."
        )
    return values


def complete_labels(labels: Any, name: str, n: int) -> Array:
    values = as_labels(labels, name, n)
    if (missing := missing_labels(values)).any():
        raise ValueError(
            f"{name} has {missing.sum()} missing label(s), the first at position "
            f"{missing.argmax()}. Drop those rows, or give them a label of their own."
        )
    return values


def _one_for_each(labels: Any, name: str, lengths: Sequence[int]) -> dict[str, Any]:
    refuse_sparse(labels, name)
    count = len(lengths)
    nested = isinstance(labels, list | tuple) or (
        getattr(labels, "ndim", 1) == 2 and not is_frame(labels)
    )
    if nested and len(labels) == count and all(map(is_sample, labels)):
        return {f"`{name}[{at}]`": each for at, each in enumerate(labels)}
    if count > 1:
        raise ValueError(
            f"The {count} samples are independent, so `{name}` takes {count} label arrays, one "
            f"for each: {name}=(labels_of_x, labels_of_y)."
        )
    return {f"`{name}`": labels}


def _check_indexes(
    given: Mapping[str, Any], labels: Sequence[Mapping[str, Any]], count: int, axis: int
) -> None:
    """Among all that describe the same rows, in each of `count` independent samples."""
    samples = [(name, data, axis) for name, data in given.items()]
    for at in range(count):
        own = [(*list(each.items())[at], 0) for each in labels if each]
        check_same_index([*(samples if count == 1 else samples[at : at + 1]), *own])


def _values(each: Mapping[str, Any], lengths: Sequence[int]) -> Array:
    """For the samples' rows, end to end. Equal labels mean the same in every sample."""
    arrays = [complete_labels(x, own, n) for (own, x), n in zip(each.items(), lengths, strict=True)]
    if len({x.dtype.kind in "biuf" for x in arrays}) > 1:
        arrays = [x.astype(object) for x in arrays]
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _mostly_alone(codes: Integers) -> bool:
    return bool(2 * np.count_nonzero(np.bincount(codes) == 1) > len(codes))


def _cluster_codes(values: Array) -> Integers:
    """Columns such as state and year would together name single rows, undoing the clustering."""
    codes = by_first_appearance(values)
    if values.dtype == object and set(map(type, values)) == {tuple} and _mostly_alone(codes):
        columns = (np.fromiter(x, object, len(values)) for x in zip(*values, strict=False))
        if not all(_mostly_alone(by_first_appearance(x)) for x in columns):
            raise ValueError(
                "The columns of `clusters` make one label together, which leaves most rows in a "
                "cluster of their own. Two-way clustering is not supported: pass the one column "
                "whose clusters are independent. If the combined label is what you mean, pass it "
                "as one column."
            )
    return codes


def design_of(given: Mapping[str, Any], lengths: Sequence[int], options: Options) -> Design:
    """`lengths` are those of the independent samples among the `given` ones."""
    if options.strata is None and options.clusters is None:
        return Design(tuple(lengths))
    of_strata, of_clusters = (
        {} if labels is None else _one_for_each(labels, name, lengths)
        for name, labels in (("strata", options.strata), ("clusters", options.clusters))
    )
    strata = by_first_appearance(_values(of_strata, lengths)) if of_strata else None
    clusters = _cluster_codes(_values(of_clusters, lengths)) if of_clusters else None
    _check_indexes(given, [of_strata, of_clusters], len(lengths), options.axis)
    if strata is None or clusters is None:
        return Design(tuple(lengths), strata, clusters)
    if (spanning := straddles(strata, clusters)).any():
        raise ValueError(
            f"The cluster of observation {spanning.argmax()} spans several strata; each must "
            "lie in one. If cluster labels restart in each stratum, combine the two labels; "
            "otherwise leave out `strata`."
        )
    return Design(tuple(lengths), strata, clusters)


def ordered_levels(labels: Any, values: Array) -> tuple[list[Any], Integers]:
    """The distinct labels, in a categorical's own order or else sorted, and each row's number.

    A missing label's number is −1.
    """
    kept, numbers = np.flatnonzero(~missing_labels(values)), np.full(len(values), -1)
    if not len(kept):
        return [], numbers
    codes = by_first_appearance(values[kept])
    examples = values[per_unit(kept, codes)]
    keys = examples.tolist()
    declared = getattr(getattr(labels, "dtype", None), "categories", None)
    if hasattr(declared, "__len__"):
        places = {level: at for at, level in enumerate(np.asarray(declared).tolist())}
        keys = [places[key] for key in keys]
    try:
        order = sorted(range(len(keys)), key=keys.__getitem__)
    except TypeError:  # Labels of several types have no order of their own.
        order = sorted(range(len(keys)), key=lambda at: str(keys[at]))
    numbers[kept] = np.argsort(order)[codes]
    levels = examples[order]
    return list(levels) if levels.dtype.kind in "mM" else levels.tolist(), numbers
