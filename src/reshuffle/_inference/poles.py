"""Fieller's (1954) limits for a quotient whose divisor is near 0, which resamples can't give."""

import math

from reshuffle._arrays import Array, fused, namespace
from reshuffle._inference.automatic import student
from reshuffle._inference.intervals import BootstrapSample, Limits
from reshuffle._statistics.estimators.advice import Pole


@fused
def _far_limit(z: Array, t: Array, freedom: Array, error: Array, r: Array) -> Array:
    """From the estimate, on the side where the divisor shrinks. On the other it is NaN.

    It is the δ for which δ² = τ²(error² − 2δ · error · r / t + δ² / t²), where τ is Student's.
    """
    xp, tau = namespace(z), student(z, freedom)
    g = tau / t
    near = xp.sqrt(abs(1 - g * g * (1 - r * r))) + g * r
    return xp.where(g * r < 0, tau * error / xp.where(abs(g) < 1, near, 0.0), xp.nan)


def before_pole(pole: Pole, estimate: Array) -> Limits:
    """A divisor that came out too large hides how near the pole is from its resamples."""
    return lambda z: estimate + _far_limit(z, pole.t, pole.freedom, pole.error, pole.correlation)


@fused
def _near_limit(z: Array, estimate: Array, t: Array, freedom: Array, u: Array, r: Array) -> Array:
    """A lift's limit on the side of 0, which is infinite if its numerator's sign is in doubt too.

    It is x times the estimate, where (1 − x)² = τ²(1 / u² − 2xr / ut + x² / t²).
    """
    xp, tau = namespace(z), student(abs(z), freedom)
    g, h = tau / t, tau / u
    middle, last = 1 - r * g * h, 1 - h * h
    x = last / (middle + xp.sqrt(abs(middle * middle - (1 - g * g) * last)))
    return xp.where((h < 1) & (z * estimate < 0), estimate * x, z * math.inf)


def past_pole(
    pole: Pole, usual: Limits, sample: BootstrapSample, last: float, *, one_sided: bool
) -> Limits:
    """At a level where the divisor may be 0, no finite limit holds.

    Short of that, Fieller's grow as τ / (the divisor's t − τ). So do the `usual` ones, past
    z = `last`. Where neither applies, the limit is NaN.
    """
    backend, xp, estimate = sample.backend, sample.backend.xp, sample.estimate

    def growth(z: Array) -> Array:
        # A divisor that errs to either side can spoil the same limit, so its test is two-sided.
        z = -backend.normal_quantile(backend.normal_cdf(-abs(z)) / 2) if one_sided else abs(z)
        tau = student(z, pole.freedom)
        return xp.where(tau < pole.t, tau / (pole.t - tau), xp.inf)

    def limits(z: Array) -> Array:
        near, reach = xp.clip(z, -last, last), growth(z)
        grown = estimate + (usual(near) - estimate) * (reach / growth(near))
        grows, past = z != near, z * math.inf
        if pole.numerator:
            grows = grows & (z * estimate > 0)
            past = _near_limit(z, estimate, pole.t, pole.freedom, *pole.numerator)
        return xp.where(xp.isinf(reach), past, xp.where(grows, grown, xp.nan))

    return limits
