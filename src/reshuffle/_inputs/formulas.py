"""A formula's terms, and their variables as numbers or levels. formulaic reads and evaluates it."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reshuffle._arrays import Array, Integers
from reshuffle._inputs.convert import frame_columns, is_frame
from reshuffle._inputs.labels import (
    as_labels,
    coded,
    missing_labels,
)
from reshuffle._inputs.variables import variables

# The names of the variables that it multiplies. The intercept has none.
Term: TypeAlias = tuple[str, ...]
LABEL = "Column {!r} of `data`"
# What may name a column in code. formulaic's own list leaves out the arguments of poly and bs.
NAME = re.compile(r"`([^`]+)`|(?<![\w.'\"])(\w+)\b(?!\(|=[^=])")


class Variable(NamedTuple):
    # (columns, n) numbers, or a factor's (1, n) places among its levels.
    values: Array
    levels: list[Any] | None

    def used_in(self, rows: Integers) -> "Variable":
        """With only these rows' levels. Numbers that take two values are a factor."""
        if len(self.values) > 1:
            return self
        distinct = np.unique(self.values[0, rows])
        if self.levels is None and len(distinct) > 2:
            return self
        levels = [self.levels[x] if self.levels else x for x in distinct.tolist()]
        return Variable(np.searchsorted(distinct, self.values), levels)


class Formula(NamedTuple):
    terms: list[Term]
    variables: dict[str, Variable]
    # The columns that it reads, by the names that errors use.
    columns: dict[str, Any]
    # The rows in which any is missing.
    gaps: Array


def columns_of(data: Any) -> Mapping[Any, Any]:
    if not (is_frame(data) or isinstance(data, Mapping)):
        kind = type(data).__name__
        raise TypeError(f"`data` must be a data frame or a dict of columns; got a {kind}.")
    return frame_columns(data) if is_frame(data) else dict(data)


def column(columns: Mapping[Any, Any], name: str, asker: str) -> Any:
    if name not in columns:
        known = [*map(str, columns)]
        near = get_close_matches(name, known, 1)
        hint = f"Did you mean {near[0]!r}?" if near else f"Its first columns are {known[:10]}."
        raise ValueError(f"{asker} names {name!r}, which is not a column of `data`. {hint}")
    return columns[name]


def _parsed(formula: Any) -> list[Any]:
    """formulaic's terms, without the intercept."""
    import formulaic

    example = "such as 'dose * sex + age'"
    if not isinstance(formula, str):
        raise TypeError(f"`formula` must be text, {example}; got {formula!r}.")
    try:
        parsed = formulaic.Formula(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(f"`formula` can't be read: {error}") from None
    if not isinstance(parsed, formulaic.SimpleFormula) or "Error(" in formula:
        raise ValueError(
            f"`formula` is a right-hand side alone, {example}. Pass the response as `y`, and the "
            "labels of repeated measures as `subject`."
        )
    terms = [term for term in parsed if term.degree]
    if not terms or len(terms) == len(parsed):
        raise ValueError(f"`formula` needs its intercept, and a term to test; got {formula!r}.")
    return terms


def _check_margins(terms: list[Term]) -> None:
    """Otherwise a term's meaning would depend on how its variables are coded."""
    present = set(map(frozenset, terms))
    for term in terms:
        for margin in combinations(term, len(term) - 1):
            if margin and frozenset(margin) not in present:
                raise ValueError(
                    f"`formula` has {':'.join(term)!r} without {':'.join(margin)!r}. Write "
                    f"{' * '.join(term)!r}, or pass a nested factor of units as `subject`."
                )


def _variable(values: Any, name: str, n: int, *, omit: bool) -> tuple[Variable, Array]:
    found = variables(values, name, n, omit=omit)
    if len(found.levels) > 1 and any(found.levels):
        raise ValueError(f"{name} has several columns, so they must all be numbers.")
    return Variable(np.stack(found.values), found.levels[0]), found.gaps


def _evaluated(code: str, columns: dict[str, Array], n: int, *, omit: bool) -> tuple[Variable, Any]:
    """The code sees these columns, formulaic's functions and NumPy, and nothing of the caller's."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    name = f"{code!r} in `formula`"
    try:
        with np.errstate(all="ignore"):
            found = stateful_eval(code, TRANSFORMS | columns, None, {}, None)
    except Exception as error:
        raise ValueError(
            f"{name} can't be evaluated: {error}. It can use the columns of `data`, as arrays, "
            "formulaic's functions and `np`."
        ) from error
    values = getattr(found, "__wrapped__", found)
    if values is not found and found.__formulaic_metadata__.kind.value == "categorical":
        levels, places = coded(values, name, n, omit=omit).levels(values)
        return Variable(places[None, :], levels), places < 0
    if isinstance(values, dict):
        values = np.column_stack([*values.values()])
    return _variable(values, name, n, omit=omit)


def _computed(code: str, columns: dict[str, Any], n: int, *, omit: bool) -> tuple[Variable, Array]:
    """On the rows that it can use, so that one gap does not spread through a mean."""
    given = {name: as_labels(x, LABEL.format(name), n) for name, x in columns.items()}
    gaps = np.zeros(n, bool)
    for name, values in given.items():
        if (own := missing_labels(values)).any():
            variables(values, LABEL.format(name), n, omit=omit)
        gaps |= own
    if gaps.all():
        raise ValueError(f"{code!r} in `formula` is missing in every row.")
    # A column of numbers holds objects if it had gaps.
    kept = {
        name: np.array(x[~gaps].tolist()) if x.dtype == object else x[~gaps]
        for name, x in given.items()
    }
    (values, levels), lost = _evaluated(code, kept, int((~gaps).sum()), omit=omit)
    places = np.cumsum(~gaps) - 1
    return Variable(values[:, places], levels), gaps | lost[places]


def read_formula(formula: Any, data: Mapping[Any, Any], n: int, *, omit: bool) -> Formula:
    parsed = _parsed(formula)
    terms = [tuple(x.expr for x in term.factors) for term in parsed]
    _check_margins(terms)
    found = Formula(terms, {}, {}, np.zeros(n, bool))
    for factor in (term.factors[0] for term in parsed if len(term.factors) == 1):
        if factor.eval_method.value == "lookup":
            own = {factor.expr: column(data, factor.expr, "`formula`")}
            variable, gaps = _variable(own[factor.expr], LABEL.format(factor.expr), n, omit=omit)
        else:
            words = (x[1] or x[2] for x in NAME.finditer(factor.expr))
            own = {x: data[x] for x in words if x in data}
            variable, gaps = _computed(factor.expr, own, n, omit=omit)
        found.columns.update({LABEL.format(name): x for name, x in own.items()})
        found.variables[factor.expr], found.gaps[gaps] = variable, True
    return found
