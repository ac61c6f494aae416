"""The columns of terms, in the coding that makes each one's test type III."""

from collections.abc import Mapping
from functools import reduce
from itertools import product

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._design.codes import by_first_appearance, per_unit
from reshuffle._inputs.formulas import Term, Variable
from reshuffle._statistics.rounding import standardise


class Coding:
    """Of some rows. Factors sum to zero over their levels, and numbers over the rows."""

    def __init__(self, variables: Mapping[str, Variable], rows: Integers) -> None:
        self._own = {name: x._replace(values=x.values[:, rows]) for name, x in variables.items()}
        self.n, self.factors = len(rows), tuple(name for name, x in variables.items() if x.levels)

    def _columns(self, name: str) -> Array:
        values, levels = self._own[name]
        if levels is None:
            return standardise(values).z * self.n**0.5
        last = len(levels) - 1
        return 1.0 * (values == np.arange(last)[:, None]) - (values == last)

    def width(self, term: Term) -> int:
        each = (self._own[name] for name in term)
        return int(np.prod([len(x.levels) - 1 if x.levels else len(x.values) for x in each]))

    def columns(self, term: Term) -> Array:
        """(width, n): every product of one column from each of its variables."""
        each, ones = map(self._columns, term), np.ones((1, self.n))
        return reduce(lambda a, b: (a[:, None] * b).reshape(-1, self.n), each, ones)

    def cells(self, term: Term, within: Integers | None = None) -> Integers:
        """Codes for the rows that agree in all its variables."""
        codes = np.zeros(self.n, np.int64) if within is None else within
        for values in (x for name in term for x in self._own[name].values):
            codes = by_first_appearance(codes * self.n + by_first_appearance(values))
        return codes

    def empty_cell(self, term: Term) -> str | None:
        """The first combination of its factors' levels that no row has."""
        own = {name: self._own[name] for name in term if name in self.factors}
        rows = per_unit(np.arange(self.n), self.cells((*own,)))
        seen = set(zip(*(x.values[0, rows].tolist() for x in own.values()), strict=True))
        for cell in product(*(enumerate(x.levels or ()) for x in own.values())) if own else ():
            if tuple(at for at, _ in cell) not in seen:
                return " and ".join(f"{a} = {b!r}" for a, (_, b) in zip(own, cell, strict=True))
        return None
