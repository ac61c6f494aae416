"""A statistic's values on bootstrap and jackknife resamples: what they all offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import Cost
from reshuffle._engine import Engine
from reshuffle._inference.jackknife import Deleted
from reshuffle._statistics.estimator import Scheme
from reshuffle._statistics.rounding import EPSILON


class Part(NamedTuple):
    """Columns whose rows are resampled together."""

    columns: Sequence[Array]
    scheme: Scheme


class Job(NamedTuple):
    """Work for `Engine.batches` that gives (features, resamples) arrays."""

    work: Callable[[range], Any]
    cost: Cost
    finish: Callable[[Any], Sequence[Array]] | None = None


def collect(job: Job, resamples: range, outs: Sequence[Array], engine: Engine) -> None:
    """Write each batch's arrays into their columns of `outs`."""

    def quietly(rows: range) -> Any:
        with np.errstate(all="ignore"):  # Degenerate resamples divide by 0. The result says so.
            return job.work(rows)

    for rows, arrays in engine.batches(quietly, resamples, job.cost, job.finish):
        for out, values in zip(outs, arrays, strict=True):
            out[:, rows.start : rows.stop] = values


class Replicates(ABC):
    """All values, the estimate too, are measured from `origin`, if there is one."""

    origin: Array | None = None
    # (outputs · features, 1)
    estimate: Array
    # The shape of a callable's result.
    shape: tuple[int, ...] | None = None
    # The precision of the arithmetic behind the statistic.
    epsilon: float = EPSILON

    @abstractmethod
    def noise(self) -> Array:
        """The statistic's rounding error, as a share of its standard error."""

    @abstractmethod
    def values(self) -> Job: ...

    @abstractmethod
    def values_and_errors(self) -> tuple[Array, Job]:
        """The data's standard error, and a job that gives each resample's too."""

    @abstractmethod
    def jackknife(self, *, exact: bool) -> list[Deleted]:
        """For each part, the statistic without each unit or, unless `exact`, group of units."""
