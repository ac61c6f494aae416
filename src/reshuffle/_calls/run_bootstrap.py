"""Runs any bootstrap: fills each tile's distribution, and reduces it to an interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, widened
from reshuffle._calls.estimation import Build, Estimation
from reshuffle._calls.limits import (
    MOST_BOOTSTRAP_RESAMPLES,
    check_distribution_size,
    keeps_distribution,
    refuse_past,
)
from reshuffle._calls.outputs import Outputs, each_usable
from reshuffle._calls.replicates import Replicates, collect
from reshuffle._engine import Engine
from reshuffle._errors import warn
from reshuffle._inference import intervals
from reshuffle._inference.jackknife import acceleration
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import ResamplingOptions, choice, whole_number
from reshuffle._results import ConfidenceInterval
from reshuffle._statistics.estimator import from_zero


class Summary(NamedTuple):
    """Each array is (features, 1)."""

    estimate: Array
    low: Array
    high: Array
    error: Array
    bias: Array
    pvalue: Array
    undefined: int
    infinite: int

    @staticmethod
    def join(parts: list["Summary"], xp: Any) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        *arrays, undefined, infinite = zip(*parts, strict=True)
        return Summary._make([*map(xp.concat, arrays), sum(undefined), sum(infinite)])


@dataclass(frozen=True)
class Request:
    """The interval that was asked for."""

    method: str
    confidence_level: float
    alternative: str
    resamples: int
    keep: bool | None
    # Whether to invert the interval for a p-value too.
    inverted: bool = False
    # The distribution of the first resamples, if they are not to be drawn again.
    earlier: Any = None

    @staticmethod
    def of(method: str, level: Any, options: ResamplingOptions, done: int = 0) -> "Request":
        if isinstance(level, str) or np.ndim(level) or not 0 < level < 1:
            raise ValueError(
                f"`confidence_level` must be between 0 and 1, such as 0.95; got {level!r}."
            )
        total = done + whole_number(options.n_resamples, "n_resamples", max(2 - done, 0))
        remedy = "A million resamples already fix an interval to three digits."
        refuse_past(total, MOST_BOOTSTRAP_RESAMPLES, "The number of resamples", remedy)
        method = choice(method, "method", intervals.METHODS)
        return Request(method, float(level), options.alternative, total, options.keep_distribution)

    def summarise(
        self, replicates: Replicates, values: Array, start: int, engine: Engine
    ) -> Summary:
        """Fill the distribution in from resample `start`, and reduce it."""
        xp = engine.backend.xp
        estimate = replicates.estimate
        resamples = range(start, self.resamples)
        needs: list[Array] = []
        if self.method == "studentized":
            with np.errstate(all="ignore"):
                error, job = replicates.values_and_errors()
            needs = [error, xp.empty_like(values)]
            collect(job, resamples, [values, needs[1]], engine)
        else:
            collect(replicates.values(), resamples, [values], engine)
        with np.errstate(all="ignore"):
            rounding = 4 * replicates.epsilon * xp.where(xp.isinf(estimate), 0.0, xp.abs(estimate))
            if self.method == "bca":
                needs = [acceleration(replicates.jackknife(exact=False), rounding)]
            if needs:
                needs = [widened(replicates.noise(), estimate.shape[0]), rounding, *needs]

        def reduce(tile: slice) -> Summary:
            with np.errstate(all="ignore"):
                return self._reduce(
                    *(x[tile, :] for x in (values, estimate, *needs)), engine=engine
                )

        summary = Summary.join(engine.each(reduce, engine.tiles(*values.shape)), xp)
        estimate, low, high = (from_zero(replicates.origin, x) for x in summary[:3])
        return summary._replace(estimate=estimate, low=low, high=high)

    def _reduce(self, values: Array, estimate: Array, *needs: Array, engine: Engine) -> Summary:
        backend = engine.backend
        xp = engine.backend.xp
        moments = intervals.moments(values, estimate)
        if needs:
            noise, rounding, *rest = needs
            needs = (moments.error * noise + rounding, *rest)
        distribution = intervals.Distribution(values, estimate, moments, backend)
        limits = getattr(distribution, self.method)(*needs)
        z = intervals.critical_value(self.confidence_level, self.alternative)
        ends = limits(backend.asarray([[-z, z]]))
        return Summary(
            estimate,
            xp.full_like(estimate, -xp.inf) if self.alternative == "less" else ends[:, :1],
            xp.full_like(estimate, xp.inf) if self.alternative == "greater" else ends[:, 1:],
            moments.error,
            moments.bias,
            distribution.pvalue(limits, self.alternative)
            if self.inverted
            else xp.ones_like(estimate),
            moments.undefined,
            moments.infinite,
        )


def _earlier_values(earlier: Any, job: Estimation, piece: Piece, shape: tuple[int, ...]) -> Array:
    """The piece's share of an earlier distribution, as (outputs · features, resamples)."""
    backend, xp = job.engine.backend, job.engine.backend.xp
    whole = shape if piece.positions is None else (*shape[:-1], *job.samples.shape)
    if tuple(earlier.shape[:-1]) != whole:
        raise ValueError(
            f"`bootstrap_result` is of a statistic with shape {tuple(earlier.shape[:-1])}, and "
            f"this one has shape {whole}."
        )
    values = as_float(job.samples.placement.arrive(earlier))
    if piece.positions is not None:
        by_feature = xp.reshape(values, (-1, job.samples.features, earlier.shape[-1]))
        values = xp.take(by_feature, backend.asarray(piece.positions), axis=1)
    return xp.reshape(values, (-1, earlier.shape[-1]))


def _bootstrap_piece(
    job: Estimation, request: Request, builder: Callable[[Piece], Build], piece: Piece
) -> tuple[tuple[int, ...], Summary, Array | None]:
    backend, total, summaries, kept = job.engine.backend, request.resamples, [], None
    # A callable's whole distribution has to be held anyway.
    keep = keeps_distribution(request.keep, total * job.samples.features * bool(job.named))
    for shape, tile, replicates in job.tiles(piece, builder(piece), total):
        if not job.named:
            remedy = "Use fewer resamples, features or outputs, or a named statistic."
            check_distribution_size(total * math.prod(shape), remedy)
        if keep and kept is None:
            kept = backend.empty((math.prod(shape), total), backend.xp.float64)
        if kept is None:
            values = backend.empty((tile.stop - tile.start, total), backend.xp.float64)
        else:
            values = kept[tile, :]
        origin = from_zero(replicates.origin, 0.0)
        start = 0 if request.earlier is None else request.earlier.shape[-1]
        if start:
            values[:, :start] = (
                _earlier_values(request.earlier, job, piece, shape)[tile, :] - origin
            )
        summaries.append(request.summarise(replicates, values, start, job.engine))
        if keep:
            values += origin
    return shape, Summary.join(summaries, backend.xp), kept


def _warn_of_degenerate(summaries: tuple[Summary, ...], values: int) -> None:
    if undefined := sum(summary.undefined for summary in summaries):
        warn(f"The statistic is NaN on {undefined} of {values} resamples, which were left out.")
    if infinite := sum(summary.infinite for summary in summaries):
        warn(
            f"The statistic is infinite on {infinite} of {values} resamples. They count toward "
            "the interval, but not toward the standard error or the bias."
        )


class Bootstrapped(NamedTuple):
    # Those of a `BootstrapResult`.
    fields: dict[str, Any]
    outputs: Outputs
    summaries: tuple[Summary, ...]


def run_bootstrap(
    job: Estimation, request: Request, builder: Callable[[Piece], Build], seed: int
) -> Bootstrapped:
    expected = request.resamples * job.passes(request.resamples)
    with job.samples.placement.active(), job.engine.progress.showing(expected):
        pieces, done = each_usable(job.pieces, partial(_bootstrap_piece, job, request, builder))
        shapes, summaries, kept = zip(*done, strict=True)
        outputs = Outputs(job.samples, pieces, shapes[0])
        _warn_of_degenerate(summaries, request.resamples * outputs.size)
        estimate, low, high, error, bias = map(
            outputs.values, list(zip(*summaries, strict=True))[:5]
        )
        fields = {
            "estimate": estimate,
            "confidence_interval": ConfidenceInterval(low, high),
            "standard_error": error,
            "bias": bias,
            "method": intervals.METHODS[request.method],
            "confidence_level": request.confidence_level,
            "block_length": job.block_length,
            "n_resamples": request.resamples,
            "seed": seed,
            "backend": job.engine.backend.name,
            "bootstrap_distribution": None if kept[0] is None else outputs.distribution(kept),
        }
    return Bootstrapped(fields, outputs, summaries)
