"""The bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Unpack

from reshuffle._calls.estimation import Estimation
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.run_bootstrap import Request, run_bootstrap
from reshuffle._calls.schemes import Blocking
from reshuffle._inputs.options import (
    ResamplingKeywords,
    ResamplingOptions,
    Seed,
    either_rng,
    seed_from,
)
from reshuffle._inputs.samples import named_samples
from reshuffle._results import BootstrapResult


def _resamples_in(result: Any) -> int:
    if isinstance(result, BootstrapResult):
        return result.n_resamples
    if result is not None and not hasattr(result, "bootstrap_distribution"):
        raise ValueError("`bootstrap_result` must have a `bootstrap_distribution`.")
    return 0 if result is None else int(result.bootstrap_distribution.shape[-1])


def _reusable(result: Any, request: Request, job: Estimation) -> Any:
    """The earlier distribution, or None to draw those resamples again from their seed."""
    if isinstance(result, BootstrapResult):
        # Studentizing needs each resample's error, and a fast path its digits before the origin.
        again = request.method == "studentized" or job.named
        return None if again else getattr(result, "bootstrap_distribution", None)
    if result is not None and request.method == "studentized":
        raise ValueError("method='studentized' can only continue one of reshuffle's results.")
    return None if result is None else result.bootstrap_distribution


@takes(ResamplingOptions)
def bootstrap(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    paired: bool = False,
    confidence_level: float = 0.95,
    method: str = "BCa",
    blocks: Literal["stationary", "circular", "moving"] | None = None,
    block_length: float | Literal["auto"] = "auto",
    bootstrap_result: Any = None,
    random_state: Seed = None,
    **keywords: Unpack[ResamplingKeywords],
) -> BootstrapResult:
    """Estimate a statistic's confidence interval, standard error and bias by resampling.

    It takes every argument of `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : array_like, or a tuple or list of them
        The samples. Write (x,) for one sample of more than one dimension.
    statistic : str or callable, default "mean"
        Of one sample, or first minus second of two: "mean", "sum", "var", "std", "median",
        "sharpe" or `quantile(q)`. Of paired columns (x, y): "ratio" of means, "pearson",
        "spearman", or the "slope" of y on x. "var", "std" and "sharpe" divide by n − 1. "auc"
        takes (labels, scores), or two models' scores to subtract. A callable gets one array
        for each sample.
    paired : bool, default False
        Whether the samples' rows are drawn together.
    confidence_level : float, default 0.95
        Between 0 and 1.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}
        The kind of interval.
    blocks : {"stationary", "circular", "moving"}, optional
        For a time series: draw runs of consecutive rows.
    block_length : number or "auto", default "auto"
        The length of a run, or for "stationary" its mean.
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data and statistic, to add `n_resamples` to. Its seed
        carries on, whatever `rng` is.
    random_state : optional
        Another name for `rng`.

    Returns
    -------
    BootstrapResult

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.bootstrap([1, 2, 3, 3, 3, 3, 4, 5, 7], "median", rng=1)
    >>> [float(limit) for limit in result.confidence_interval]
    [2.0, 4.0]
    """
    options = parse(ResamplingOptions, keywords)
    request = Request.of(method, confidence_level, options, _resamples_in(bootstrap_result))
    job = Estimation.of(
        named_samples(data), statistic, options, paired=paired, resamples=request.resamples,
        blocking=Blocking.of(blocks, block_length),
    )  # fmt: skip
    request = replace(request, earlier=_reusable(bootstrap_result, request, job))
    rng = either_rng(options.rng, random_state)
    seed = (
        bootstrap_result.seed if isinstance(bootstrap_result, BootstrapResult) else seed_from(rng)
    )
    done = run_bootstrap(job, request, lambda piece: job.builder(piece, seed), seed)
    return BootstrapResult(**done.fields, about=job.about("Bootstrap"))
