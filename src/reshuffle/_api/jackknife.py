"""The jackknife."""

from collections.abc import Callable
from typing import Any, Literal

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._api.estimators import read
from reshuffle._drivers.estimates import in_blocks, run_jackknife
from reshuffle._errors import warn
from reshuffle._inputs.options import Options, blocking_of
from reshuffle._results import JackknifeResult


@entry
def jackknife(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    paired: bool | None = None,
    blocks: kw.BlockKind = None,
    block_length: float | Literal["auto"] = "auto",
    strata: Any = None, clusters: Any = None,
    axis: int = 0, nan_policy: kw.NanPolicy = "raise", vectorized: bool | None = None,
    backend: kw.BackendName = None, dtype: Any = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> JackknifeResult:  # fmt: skip
    """Estimate a statistic's bias and standard error by leaving out one observation at a time.

    It suits smooth statistics. For a quantile, use `bootstrap`.

    Parameters
    ----------
    data : array_like, or a tuple or list of them
        The samples. Write (x,) for one sample of more than one dimension.
    statistic : str or callable, default "mean"
        As for `bootstrap`.
    paired : bool, optional
        Whether the samples' rows are left out together. By default they are only for a statistic
        of paired columns, which refuses False.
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
    options, blocking = Options.of(locals()), blocking_of(blocks, block_length)
    samples, estimator, of_what = read(data, statistic, options, paired=paired)
    cases = in_blocks(samples, estimator, blocking)
    if estimator.jackknife_warning and blocks is None and clusters is None:
        warn(estimator.jackknife_warning)
    return run_jackknife(cases, estimator, options, f"Jackknife{of_what}")
