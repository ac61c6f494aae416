"""How near a quotient's divisor is to 0."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reshuffle._arrays import Array, namespace, nonzero_or_one, sign, total
from reshuffle._engine import Engine
from reshuffle._engine.loop import distribution_of
from reshuffle._statistics.estimators.advice import Numerator, Pole
from reshuffle._statistics.estimators.combined import Cell, Combined
from reshuffle._statistics.estimators.jackknife import JackknifeValues, spread, standard_error

Parts = Sequence[JackknifeValues]

# A pilot's resamples give a standard error to 5%.
PILOT_RESAMPLES = 200
# Past this many standard errors from 0, a baseline's pole does not matter.
FAR_BASELINE = 6.0


def _correlation(first: Parts, second: Parts) -> Array:
    a, b = (nonzero_or_one(standard_error(x)) for x in (first, second))
    each = zip(first, second, strict=True)
    return sum(total(x.influence() / a * (y.influence() / b) / x.kept) for x, y in each)


def _less(first: Parts, factor: Array, second: Parts) -> Parts:
    each = zip(first, second, strict=True)
    return [x._replace(values=x.values - factor * y.values) for x, y in each]


def pole_of(
    top: Parts, divisor: Parts, quotient: Array, value: Array, signed: Array, *, serial: bool
) -> Pole:
    """`value` is the divisor's, from 0. Unless its rows are `signed`, no sample puts it past 0."""
    # The quotient's error is that of top − quotient · divisor, which has no pole, over `value`.
    xp, linear = namespace(quotient), _less(top, quotient, divisor)
    own, of_linear = (
        spread(parts, [x.influence() for x in parts], serial=serial) for parts in (divisor, linear)
    )
    return Pole(
        t=xp.where(signed, abs(value) / own.error, math.inf),
        freedom=own.freedom,
        error=xp.where(signed, of_linear.error / abs(value), math.nan),
        correlation=_correlation(linear, divisor),
    )


class Lift(NamedTuple):
    """The cells of (first − second) / |second|, and both sides' values from 0."""

    cells: Sequence[Cell]
    first: Array
    second: Array

    def _pole(self, first: Parts, second: Parts, signed: Array) -> Pole:
        top, difference = _less(first, 1.0, second), self.first - self.second
        pole = pole_of(top, second, difference / self.second, self.second, signed, serial=False)
        correlation = _correlation(top, second) * sign(difference) * sign(self.second)
        return pole._replace(
            correlation=pole.correlation * sign(self.second),
            numerator=Numerator(abs(difference) / standard_error(top), correlation),
        )

    def _is_near(self, baseline: Parts) -> Array:
        return abs(self.second) < FAR_BASELINE * standard_error(baseline)

    def by_jackknife(self, signed: Array, drift: Cell | None) -> Pole | None:
        """With covariates, the baseline's `drift` on side 2 is what `Adjusted.pair` moved."""
        cells = [*self.cells, drift] if drift else self.cells
        if drift:  # Adjusted values can all be positive, though the data is not.
            signed = signed | self._is_near(drift.bound.jackknife(exact=False))
        if not namespace(signed).any(signed):
            return None

        def side(*weights: Array) -> Parts:
            def weighted(*totals: Array) -> Array:
                return sum(w * x for w, x in zip(weights, totals, strict=True))

            return Combined(cells, [0.0] * 3, weighted).jackknife(exact=False)

        return self._pole(side(1.0, 0.0, self.first / self.second), side(0.0, 1.0, 1.0), signed)

    def by_pilot(self, signed: Array | None, engine: Engine, freedom: float) -> Pole | None:
        """From the first resamples, which serve any statistic. A quantile's jackknife does not.

        If it is unknown which features are `signed`, they are those whose resamples pass 0.
        """
        xp = engine.backend.xp
        if signed is not None and not xp.any(signed):
            return None

        def moves(side: int) -> Array:
            own = Combined([x for x in self.cells if x.side == side], [0.0] * 2, lambda a, b: a + b)
            return (
                distribution_of(own, own.estimate.shape[0], PILOT_RESAMPLES, engine) - own.estimate
            )

        def as_jackknife(values: Array) -> Parts:
            """Its standard error is their standard deviation."""
            return [JackknifeValues(values / math.sqrt(PILOT_RESAMPLES))]

        second = moves(1)
        if signed is None:
            signed = xp.any(second / self.second < -1 - 1e-6, axis=-1, keepdims=True)
        near = signed & self._is_near(as_jackknife(second))
        if not xp.any(near):
            return None
        pole = self._pole(as_jackknife(moves(0)), as_jackknife(second), near)
        return pole._replace(freedom=xp.full_like(pole.t, freedom))
