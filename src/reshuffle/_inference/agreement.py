"""Makes an interval exclude 0 exactly when a test of the same difference rejects."""

from collections.abc import Sequence

from reshuffle._arrays import Array, namespace
from reshuffle._backends import Backend
from reshuffle._inference.intervals import critical_value


def agreeing(
    results: Sequence[Array], level: float, alternative: str, backend: Backend
) -> tuple[Array, Array]:
    """Where they disagree, the limit beside 0 becomes the test-based one (Miettinen 1976).

    The test puts the estimate z standard errors from 0, so that limit is estimate·(1 − z* / z).
    `results` are the estimate, the limits and p.
    """
    estimate, low, high, p = results
    xp, alpha = namespace(p), (1 - level) * (1 + 1e-9)
    rejects, accepts = p <= alpha, p > alpha  # A NaN does neither.
    z = -backend.normal_quantile(p / (2 if alternative == "two-sided" else 1))
    share = 1 - critical_value(level, alternative) / xp.where(z > 0, z, 0.0)
    share = xp.where(rejects, xp.where(share > 1e-9, share, 1e-9), share)
    limit = xp.where(estimate == 0, 0.0, estimate * share)
    above, below = low > 0, high < 0
    raise_low = rejects & ~above & ~below & (estimate > 0) & (alternative != "less")
    lower_high = rejects & ~above & ~below & (estimate < 0) & (alternative != "greater")
    return (
        xp.where(raise_low | (accepts & above), limit, low),
        xp.where(lower_high | (accepts & below), limit, high),
    )
