"""The jackknife."""

import math
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from reshuffle._arrays import Array, average, namespace, norm
from reshuffle._calls.estimation import Estimation
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.limits import MOST_JACKKNIFED_BY_CALLABLE, refuse_past
from reshuffle._calls.outputs import Outputs
from reshuffle._calls.replicates import Replicates
from reshuffle._inference.intervals import influence
from reshuffle._inputs.missing import split
from reshuffle._inputs.options import Keywords, Options
from reshuffle._results import JackknifeResult
from reshuffle._statistics.quantiles import Quantile
from reshuffle._warnings import warn


def _summarise(replicates: Replicates) -> tuple[Array, Array, Array, Array]:
    """The estimate, bias, standard error and leave-one-out values."""
    xp, parts = namespace(replicates.estimate), replicates.jackknife(exact=True)
    values = xp.concat(parts, axis=-1)
    if not xp.all(xp.isfinite(values)):
        raise ValueError(
            "The statistic is NaN or infinite once an observation is left out, so it has no "
            "jackknife. It may need more observations, or more that differ."
        )
    bias = sum((x.shape[-1] - 1) * average(x - replicates.from_origin) for x in parts)
    pulls = [influence(x) * math.sqrt(x.shape[-1] / (x.shape[-1] - 1)) for x in parts]
    return replicates.estimate, bias, norm(xp.concat(pulls, axis=-1)), values + replicates.origin


@takes(Options)
def jackknife(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    paired: bool = False,
    **keywords: Unpack[Keywords],
) -> JackknifeResult:
    """Estimate a statistic's bias and standard error by leaving out one observation at a time.

    It suits smooth statistics. For a quantile, use `bootstrap`.

    Parameters
    ----------
    data : array_like, or a tuple or list of them
        The samples. Write (x,) for one sample of more than one dimension.
    statistic : str or callable, default "mean"
        As for `bootstrap`.
    paired : bool, default False
        Whether the samples' rows are left out together.

    Returns
    -------
    JackknifeResult

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> result = rs.jackknife([1, 2, 3, 6], np.var)
    >>> round(float(result.estimate - result.bias), 4)  # The variance with divisor n − 1.
    4.6667
    """
    job = Estimation.of(data, statistic, parse(Options, keywords), paired, 1)
    if job.named is None:
        refuse_past(
            max(x.shape[-1] for x in job.samples.arrays),
            MOST_JACKKNIFED_BY_CALLABLE,
            "The number of calls to `statistic`",
            "Use a named statistic or `from_means`, which have no such limit, or `bootstrap`.",
        )
    if isinstance(job.named, Quantile):
        warn("A quantile's jackknife standard error is unreliable at any size. Use `bootstrap`.")
    xp, done = job.engine.backend.xp, []
    with job.samples.placement.active(), np.errstate(all="ignore"):
        pieces = split(job.samples)
        for piece in pieces:
            blocks = [(shape, _summarise(x)) for shape, _, x in job.blocks(piece, 0, 1)]
            shapes, summaries = zip(*blocks, strict=True)
            done.append((shapes[0], *map(xp.concat, zip(*summaries, strict=True))))
        shapes, estimates, biases, errors, values = zip(*done, strict=True)
        outputs = Outputs(job.samples, pieces, shapes[0])
        return JackknifeResult(
            estimate=outputs.values(estimates),
            bias=outputs.values(biases),
            standard_error=outputs.values(errors),
            jackknife_distribution=outputs.distribution(values),
            backend=job.engine.backend.name,
        )
