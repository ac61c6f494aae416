"""Labels as whole-number codes, on the host."""

import numpy as np

from reshuffle._arrays import Array, Integers


def by_first_appearance(values: Array) -> Integers:
    """Number the distinct values 0, 1, … as they first appear, so their type is of no account."""
    n, values = len(values), values.view(np.int64) if values.dtype.kind in "mM" else values
    if values.dtype.kind not in "biuf":
        listed = values.tolist()
        numbers = {label: code for code, label in enumerate(dict.fromkeys(listed))}
        return np.fromiter(map(numbers.__getitem__, listed), np.int64, n)
    if values.dtype.kind in "iu" and int(values.max()) - (least := int(values.min())) < 4 * n:
        wide = values.astype(np.int64 if values.dtype.kind == "i" else np.uint64, copy=False)
        slots = (wide - least if least else wide).view(np.int64)  # No sort for ordinary ids.
    else:
        slots = np.unique(values, return_inverse=True)[1]
    first = np.full(slots.max() + 1, n)
    np.minimum.at(first, slots, np.arange(n))
    codes = np.empty(len(first), np.int64)
    present = np.flatnonzero(first < n)
    codes[present[np.argsort(first[present])]] = np.arange(len(present))
    return codes[slots]  # type: ignore[no-any-return]


def per_unit(of_row: Integers, units: Integers) -> Integers:
    """Each unit's label, taken from its last row."""
    labels = np.zeros(units.max() + 1, np.int64)
    labels[units] = of_row
    return labels


def compact(codes: Integers) -> Integers:
    """The same codes in the same order, with the unused numbers closed up."""
    used = np.bincount(codes) > 0
    return codes if used.all() else (np.cumsum(used) - 1)[codes]


def straddles(labels: Integers, units: Integers) -> Array:
    """For each row, whether its unit's last row has another label."""
    return per_unit(labels, units)[units] != labels
