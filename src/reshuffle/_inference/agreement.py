"""Makes an interval exclude 0 exactly when a test of the same difference rejects."""

from collections.abc import Sequence

from reshuffle._arrays import Array, fused, namespace, sign
from reshuffle._backends import Backend
from reshuffle._inference.intervals import critical_value


@fused
def _of_logs(lift: Array, share: Array) -> Array:
    """On this scale a limit stays above −1.

    A huge lift may come from a baseline near 0, where Fieller's limit is about z / z* − 1.
    """
    xp = namespace(lift)
    size, most = xp.expm1(share * xp.log1p(abs(lift))), share / (1 - share)
    return sign(lift) * xp.where((share > 0) & (size > most), most, size)


def agreeing(
    results: Sequence[Array], level: float, alternative: str, backend: Backend, *, relative: bool
) -> tuple[Array, Array]:
    """Where they disagree, the limit beside 0 becomes the test-based one (Miettinen 1976).

    The test puts the estimate z standard errors from 0, so that limit is estimate·(1 − z* / z).
    A discrete test can have z = 0, so it goes no further past 0 than the estimate is from it.
    `results` are the estimate, the limits and p.
    """
    estimate, low, high, p = results
    xp, alpha = namespace(p), (1 - level) * (1 + 1e-9)
    rejects, accepts = p <= alpha, p > alpha  # A NaN does neither.
    z = -backend.normal_quantile(p / (2 if alternative == "two-sided" else 1))
    share = 1 - critical_value(level, alternative) / xp.where(z > 0, z, 0.0)
    least = xp.where(rejects, 1e-9, xp.full_like(p, -1.0))
    share = xp.where(share > least, share, least)
    limit = _of_logs(estimate, share) if relative else estimate * share
    above, below = low > 0, high < 0
    raise_low = rejects & ~above & ~below & (estimate > 0) & (alternative != "less")
    lower_high = rejects & ~above & ~below & (estimate < 0) & (alternative != "greater")
    return (
        xp.where(raise_low | (accepts & above), limit, low),
        xp.where(lower_high | (accepts & below), limit, high),
    )


def agreeing_jointly(
    results: Sequence[Array], level: float, alternative: str, backend: Backend,
    *, relative: bool, step_down: bool,
) -> tuple[Array, Array]:  # fmt: skip
    """The same for adjusted p-values. A rejection after step-down's first step has no interval."""
    *others, p = results
    xp = namespace(p)
    if step_down:
        later = (p > xp.min(xp.where(xp.isnan(p), 1.0, p))) & (p <= (1 - level) * (1 + 1e-9))
        p = xp.where(later, xp.nan, p)
    return agreeing([*others, p], level, alternative, backend, relative=relative)
