"""Strata, clusters and groups: labels of any type, as whole-number codes on the host."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers, ranges_of
from reshuffle._backends.selection import on_host
from reshuffle._design import Design
from reshuffle._design.codes import by_first_appearance, straddles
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


def _as_given(labels: Any, name: str) -> Array:
    """A null turns a column of integers into floats, which would merge 64-bit ids."""
    values = as_array(labels, name)
    if values.dtype.kind == "f" and values.ndim == 1 and (abs(values) >= 2.0**53).any():
        for method in ("to_pylist", "to_list", "tolist"):
            if hasattr(labels, method):
                return np.fromiter(getattr(labels, method)(), object, len(values))
    return values


def as_labels(labels: Any, name: str, n: int) -> Array:
    """One label for each of n rows, with None or NaN for any that is missing."""
    if isinstance(labels := with_masks(labels), np.ma.MaskedArray):
        labels = labels.tolist()
    if is_frame(labels):  # Column by column, so that none is converted to another's type.
        labels = np.array(
            [_as_given(x, name).tolist() for x in frame_columns(labels).values()], object
        ).T
    labels = on_host(labels)
    if isinstance(labels, list | tuple) and len(set(map(type, labels))) != 1:
        values = np.fromiter(labels, object, len(labels))  # NumPy would turn 1 into "1".
    else:
        values = _as_given(labels, name)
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


class Coded(NamedTuple):
    """Row i's label is distinct[codes[i]]. They are in order of first appearance."""

    distinct: Array
    codes: Integers

    @staticmethod
    def of(values: Array) -> "Coded":
        codes = by_first_appearance(values) if len(values) else np.zeros(0, np.int64)
        rows = np.zeros(codes.max(initial=-1) + 1, np.int64)
        rows[codes] = np.arange(len(codes))
        return Coded(values[rows], codes)

    @property
    def values(self) -> Array:
        return self.distinct[self.codes]

    @property
    def gaps(self) -> Array:
        return missing_labels(self.distinct)[self.codes]

    def levels(self, labels: Any) -> tuple[list[Any], Integers]:
        """The distinct labels, in a categorical's own order or else sorted, and each row's number.

        A missing label's number is −1.
        """
        kept = np.flatnonzero(~missing_labels(self.distinct))
        keys, numbers = self.distinct[kept].tolist(), np.full(len(self.distinct), -1)
        declared = getattr(getattr(labels, "dtype", None), "categories", None)
        if hasattr(declared, "__len__"):
            places = {level: at for at, level in enumerate(np.asarray(declared).tolist())}
            keys = [places[key] for key in keys]
        try:
            order = kept[sorted(range(len(keys)), key=keys.__getitem__)]
        except TypeError:  # Labels of several types have no order of their own.
            order = kept[sorted(range(len(keys)), key=lambda at: str(keys[at]))]
        numbers[order], levels = np.arange(len(order)), self.distinct[order]
        return list(levels) if levels.dtype.kind in "mM" else levels.tolist(), numbers[self.codes]


def _factorized(labels: Any) -> tuple[Any, Any] | None:
    """A column's own library codes its text several times as fast as a loop in Python."""
    library, dtype = type(labels).__module__.partition(".")[0], getattr(labels, "dtype", None)
    if library == "pandas" and getattr(dtype, "kind", None) in ("O", "U"):
        return labels.factorize(use_na_sentinel=False)[::-1]  # type: ignore[no-any-return]
    if library == "polars" and type(dtype).__name__ in ("String", "Categorical", "Enum"):
        distinct = (text := labels.cast(str)).unique(maintain_order=True)
        return distinct, text.replace_strict(distinct, range(len(distinct)))
    return None


def coded(labels: Any, name: str, n: int, *, omit: bool = False) -> Coded:
    """Missing labels are refused unless `omit` is set."""
    if (own := _factorized(labels)) and len(labels) == n:
        found = Coded(as_labels(own[0], name, len(own[0])), np.asarray(own[1], np.int64))
    else:
        found = Coded.of(as_labels(labels, name, n))
    if not omit and missing_labels(found.distinct).any():
        raise ValueError(
            f"{name} has {found.gaps.sum()} missing label(s), the first at position "
            f"{found.gaps.argmax()}. Drop those rows, or give them a label of their own."
        )
    return found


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


def _pooled(each: Mapping[str, Any], lengths: Sequence[int]) -> Coded:
    """For the samples' rows, end to end. Equal labels mean the same in every sample."""
    own = [coded(x, name, n) for (name, x), n in zip(each.items(), lengths, strict=True)]
    if len(own) == 1:
        return own[0]
    kinds = {x.distinct.dtype.kind for x in own}
    mixed = len(kinds) > 1 and not kinds.isdisjoint("biuf")  # NumPy would make text or floats.
    distinct = [x.distinct.astype(object) if mixed else x.distinct for x in own]
    shared, places = Coded.of(np.concatenate(distinct)), ranges_of(map(len, distinct))
    codes = [shared.codes[at][x.codes] for x, at in zip(own, places, strict=True)]
    return Coded(shared.distinct, np.concatenate(codes))


def _mostly_alone(codes: Integers) -> bool:
    return bool(2 * np.count_nonzero(np.bincount(codes) == 1) > len(codes))


def _cluster_codes(clusters: Coded) -> Integers:
    """Columns such as state and year would together name single rows, undoing the clustering."""
    values, codes = clusters
    if values.dtype == object and set(map(type, values)) == {tuple} and _mostly_alone(codes):
        columns = (np.fromiter(x, object, len(values)) for x in zip(*values, strict=False))
        if not all(_mostly_alone(by_first_appearance(x)[codes]) for x in columns):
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
    strata = _pooled(of_strata, lengths).codes if of_strata else None
    clusters = _cluster_codes(_pooled(of_clusters, lengths)) if of_clusters else None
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
