"""The jackknife."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from reshuffle._arrays import Array, namespace
from reshuffle._calls.estimation import Estimation
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.outputs import Outputs, each_usable
from reshuffle._calls.replicates import Replicates
from reshuffle._calls.schemes import Blocking
from reshuffle._errors import warn
from reshuffle._inference.jackknife import bias, standard_error
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import Keywords, Options
from reshuffle._inputs.samples import named_samples
from reshuffle._results import JackknifeResult
from reshuffle._statistics.estimator import from_zero
from reshuffle._statistics.quantiles import Quantile


def _summarise(replicates: Replicates) -> tuple[Array, Array, Array, Array]:
    """The estimate, bias, standard error and leave-one-out values."""
    xp, parts = namespace(replicates.estimate), replicates.jackknife(exact=True)
    values = xp.concat([part.values for part in parts], axis=-1)
    if not xp.all(xp.isfinite(values)):
        raise ValueError(
            "The statistic is NaN or infinite once an observation is left out, so it has no "
            "jackknife. It may need more observations, or more that differ."
        )
    estimate, values = (from_zero(replicates.origin, x) for x in (replicates.estimate, values))
    return estimate, bias(parts, replicates.estimate), standard_error(parts), values


def _jackknife_piece(job: Estimation, piece: Piece) -> tuple[Any, ...]:
    tiles = [(shape, _summarise(x)) for shape, _, x in job.tiles(piece, job.builder(piece, 0), 1)]
    shapes, summaries = zip(*tiles, strict=True)
    return shapes[0], *map(job.engine.backend.xp.concat, zip(*summaries, strict=True))


@takes(Options)
def jackknife(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    paired: bool = False,
    blocks: Literal["stationary", "circular", "moving"] | None = None,
    block_length: float | Literal["auto"] = "auto",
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
    blocks : {"stationary", "circular", "moving"}, optional
        For a time series: cut it into runs of nearly equal length, and leave out each in turn.
    block_length : number or "auto", default "auto"
        The least length of a run. "auto" is the length that this kind of bootstrap would use.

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
    job = Estimation.of(
        named_samples(data), statistic, parse(Options, keywords), paired=paired, resamples=1,
        blocking=Blocking.of(blocks, block_length),
    )  # fmt: skip
    if isinstance(job.named, Quantile) and not (job.blocking or job.samples.labels.clusters):
        warn("A quantile's jackknife standard error is unreliable at any size. Use `bootstrap`.")
    with job.samples.placement.active(), job.engine.progress.showing(0), np.errstate(all="ignore"):
        pieces, done = each_usable(job.pieces, partial(_jackknife_piece, job))
        shapes, estimates, biases, errors, values = zip(*done, strict=True)
        outputs = Outputs(job.samples, pieces, shapes[0])
        return JackknifeResult(
            estimate=outputs.values(estimates),
            bias=outputs.values(biases),
            standard_error=outputs.values(errors),
            jackknife_distribution=outputs.distribution(values),
            block_length=job.block_length,
            about=job.about("Jackknife"),
            backend=job.engine.backend.name,
        )
