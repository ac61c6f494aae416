"""The bootstrap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Unpack

import numpy as np

from reshuffle._arrays import Array, as_float, widened
from reshuffle._calls.estimation import Estimation
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.limits import MOST_BOOTSTRAP_RESAMPLES, keeps_distribution, refuse_past
from reshuffle._calls.outputs import Outputs
from reshuffle._calls.replicates import Replicates, collect
from reshuffle._engine import Engine
from reshuffle._inference import intervals
from reshuffle._inputs.missing import Piece, split
from reshuffle._inputs.options import (
    ResamplingKeywords,
    ResamplingOptions,
    Seed,
    choice,
    either_rng,
    seed_from,
    whole_number,
)
from reshuffle._results import BootstrapResult, ConfidenceInterval
from reshuffle._warnings import warn


class Summary(NamedTuple):
    """Each array is (features, 1)."""

    estimate: Array
    low: Array
    high: Array
    error: Array
    bias: Array
    undefined: int
    infinite: int

    @staticmethod
    def join(parts: list["Summary"], xp: Any) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        *arrays, undefined, infinite = zip(*parts, strict=True)
        return Summary._make([*map(xp.concat, arrays), sum(undefined), sum(infinite)])


@dataclass(frozen=True)
class Interval:
    """The interval that was asked for."""

    method: str
    confidence_level: float
    alternative: str

    @property
    def levels(self) -> tuple[float, float]:
        miss = (1 - self.confidence_level) / (2 if self.alternative == "two-sided" else 1)
        return miss, 1 - miss

    def summarise(
        self, replicates: Replicates, values: Array, start: int, engine: Engine
    ) -> Summary:
        """Fill the distribution in from resample `start`, and reduce it."""
        backend, xp, estimate = engine.backend, engine.backend.xp, replicates.estimate
        resamples = range(start, values.shape[-1])
        needs: list[Array] = []
        if self.method == "studentized":
            errors = xp.empty_like(values)
            with np.errstate(all="ignore"):
                error, job = replicates.values_and_errors()
            collect(job, resamples, [values, errors], engine)
            needs = [error, errors]
        else:
            collect(replicates.values(), resamples, [values], engine)
        with np.errstate(all="ignore"):
            rounding = 4 * replicates.epsilon
            if self.method == "bca":
                noise = rounding * xp.abs(replicates.from_origin)
                needs = [intervals.acceleration(replicates.jackknife(exact=False), noise)]
            if needs:
                needs += [
                    widened(replicates.noise(), estimate.shape[0]),
                    rounding * xp.abs(estimate),
                ]

        def reduce(tile: slice) -> Summary:
            with np.errstate(all="ignore"):
                return self._reduce(
                    values[tile, :], estimate[tile, :], [x[tile, :] for x in needs], engine
                )

        return Summary.join(engine.each(reduce, engine.tiles(*values.shape)), backend.xp)

    def _reduce(
        self, values: Array, estimate: Array, needs: list[Array], engine: Engine
    ) -> Summary:
        backend, xp = engine.backend, engine.backend.xp
        bias, error, undefined, infinite = intervals.moments(values, estimate)
        if undefined and xp.any(xp.all(xp.isnan(values), axis=-1)):
            raise ValueError("The statistic is NaN on every resample, so there is no interval.")
        levels = backend.asarray([self.levels])
        z = backend.asarray([intervals.normal_quantiles(self.levels)])
        if needs:
            *needs, noise, rounding = needs
            tolerance = xp.where(xp.isfinite(rounding), error * noise + rounding, 0.0)
        if self.method == "bca":
            levels = intervals.bca_levels(
                values, estimate, tolerance, needs[0], z, undefined, backend
            )
        if self.method == "normal":
            limits = estimate + z * error
        elif self.method == "studentized":
            t = intervals.pivots(values, needs[1], estimate, tolerance)
            limits = intervals.studentized_limits(
                intervals.quantiles(t, levels, undefined), estimate, needs[0]
            )
        else:
            limits = intervals.quantiles(values, levels, undefined)
            if self.method == "basic":
                flipped = xp.flip(limits, axis=-1)
                limits = xp.where(xp.isinf(estimate), estimate, estimate - (flipped - estimate))
        low = xp.full_like(estimate, -xp.inf) if self.alternative == "less" else limits[:, :1]
        high = xp.full_like(estimate, xp.inf) if self.alternative == "greater" else limits[:, 1:]
        return Summary(estimate, low, high, error, bias, undefined, infinite)


class Earlier(NamedTuple):
    """What `bootstrap_result` brings."""

    resamples: int = 0
    values: Any = None
    seed: int | None = None

    @staticmethod
    def of(result: Any, method: str) -> "Earlier":
        if result is None:
            return Earlier()
        if isinstance(result, BootstrapResult):
            # Studentizing needs each resample's error, so those resamples are drawn again.
            values = None if method == "studentized" else result._distribution
            return Earlier(result.n_resamples, values, result.seed)
        if not hasattr(result, "bootstrap_distribution"):
            raise ValueError("`bootstrap_result` must have a `bootstrap_distribution`.")
        if method == "studentized":
            raise ValueError("method='studentized' can only continue one of reshuffle's results.")
        return Earlier(result.bootstrap_distribution.shape[-1], result.bootstrap_distribution)


def _earlier_values(
    earlier: Earlier, job: Estimation, piece: Piece, shape: tuple[int, ...]
) -> Array:
    """The piece's share of an earlier distribution, as (outputs · features, resamples)."""
    backend, xp = job.engine.backend, job.engine.backend.xp
    whole = shape if piece.positions is None else (*shape[:-1], *job.samples.shape)
    if tuple(earlier.values.shape[:-1]) != whole:
        raise ValueError(
            f"`bootstrap_result` is of a statistic with shape {tuple(earlier.values.shape[:-1])}, "
            f"and this one has shape {whole}."
        )
    values = as_float(job.samples.placement.arrive(earlier.values))
    if piece.positions is not None:
        by_feature = xp.reshape(values, (-1, job.samples.features, earlier.resamples))
        values = xp.take(by_feature, backend.asarray(piece.positions), axis=1)
    return xp.reshape(values, (-1, earlier.resamples))


def _bootstrap_piece(
    job: Estimation,
    piece: Piece,
    interval: Interval,
    earlier: Earlier,
    seed: int,
    total: int,
    keep: bool,
) -> tuple[tuple[int, ...], Summary, Array | None]:
    backend, summaries, kept = job.engine.backend, [], None
    for shape, block, replicates in job.blocks(piece, seed, total):
        if keep and kept is None:
            kept = backend.empty((math.prod(shape), total), backend.xp.float64)
        if kept is None:
            values = backend.empty((block.stop - block.start, total), backend.xp.float64)
        else:
            values = kept[block, :]
        start = 0 if earlier.values is None else earlier.resamples
        if start:
            values[:, :start] = _earlier_values(earlier, job, piece, shape)[block, :]
        summaries.append(interval.summarise(replicates, values, start, job.engine))
    return shape, Summary.join(summaries, backend.xp), kept


def _warn_of_degenerate(summaries: tuple[Summary, ...], values: int) -> None:
    if undefined := sum(summary.undefined for summary in summaries):
        warn(f"The statistic is NaN on {undefined} of {values} resamples, which were left out.")
    if infinite := sum(summary.infinite for summary in summaries):
        warn(
            f"The statistic is infinite on {infinite} of {values} resamples. They count toward "
            "the interval, but not toward the standard error or the bias."
        )


@takes(ResamplingOptions)
def bootstrap(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    paired: bool = False,
    confidence_level: float = 0.95,
    method: str = "BCa",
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
        "spearman", or the "slope" of y on x. "var", "std" and "sharpe" divide by n − 1. A
        callable gets one array for each sample.
    paired : bool, default False
        Whether the samples' rows are drawn together.
    confidence_level : float, default 0.95
        Between 0 and 1.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}
        The kind of interval.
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
    if not isinstance(confidence_level, Real) or not 0 < float(confidence_level) < 1:
        raise ValueError(
            f"`confidence_level` must be between 0 and 1, such as 0.95; got {confidence_level!r}."
        )
    method = choice(method, "method", intervals.METHODS)
    interval = Interval(method, float(confidence_level), options.alternative)
    earlier = Earlier.of(bootstrap_result, method)
    least = max(2 - earlier.resamples, 0)
    total = earlier.resamples + whole_number(options.n_resamples, "n_resamples", least)
    remedy = "A million resamples already fix an interval to three digits."
    refuse_past(total, MOST_BOOTSTRAP_RESAMPLES, "The number of resamples", remedy)
    job = Estimation.of(data, statistic, options, paired, total)
    if method == "studentized" and job.named and not job.named.has_error_formula:
        job = job.without_fast_path()
    rng = either_rng(options.rng, random_state)
    seed = seed_from(rng) if earlier.seed is None else earlier.seed
    keep = keeps_distribution(options.keep_distribution, total * job.samples.features)
    with job.samples.placement.active():
        pieces = split(job.samples)
        done = [_bootstrap_piece(job, x, interval, earlier, seed, total, keep) for x in pieces]
        shapes, summaries, distributions = zip(*done, strict=True)
        outputs = Outputs(job.samples, pieces, shapes[0])
        _warn_of_degenerate(summaries, total * outputs.size)
        estimate, low, high, error, bias = map(
            outputs.values, list(zip(*summaries, strict=True))[:5]
        )
        return BootstrapResult(
            estimate=estimate,
            confidence_interval=ConfidenceInterval(low, high),
            standard_error=error,
            bias=bias,
            method=intervals.METHODS[method],
            confidence_level=interval.confidence_level,
            n_resamples=total,
            seed=seed,
            backend=job.engine.backend.name,
            _distribution=outputs.distribution(distributions) if keep else None,
        )
