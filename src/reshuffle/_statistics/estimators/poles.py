"""How near a quotient's divisor is to 0."""

import math

from reshuffle._arrays import Array, namespace, nonzero_or_one, sign, total
from reshuffle._statistics.estimators.advice import Pole
from reshuffle._statistics.estimators.jackknife import spread, standard_error
from reshuffle._statistics.estimators.protocol import BoundEstimator


def pole_of(
    quotient: BoundEstimator, divisor: BoundEstimator, value: Array, signed: Array, *, serial: bool
) -> Pole:
    """`value` is the divisor's, from 0. Unless its rows are `signed`, no sample puts it past 0."""
    xp, parts = namespace(value), divisor.jackknife(exact=False)
    influence = [x.influence() for x in parts]
    error, _, freedom, _ = spread(parts, influence, serial=serial)
    # The jackknife of (top − estimate · divisor) / value, which has no pole.
    linear = [
        x._replace(
            values=(x.values - quotient.estimate) * (1 + (y.values - divisor.estimate) / value)
        )
        for x, y in zip(quotient.jackknife(exact=False), parts, strict=True)
    ]
    own = [x.influence() for x in linear]
    units = [nonzero_or_one(standard_error(x)) for x in (linear, parts)]
    each = zip(own, influence, parts, strict=True)
    correlation = sum(total(u / units[0] * (v / units[1]) / x.kept) for u, v, x in each)
    return Pole(
        t=xp.where(signed, abs(value) / error, math.inf),
        freedom=freedom,
        error=xp.where(signed, spread(linear, own, serial=serial).error, math.nan),
        correlation=correlation * sign(value),
    )
