"""The keywords that calls share, checked once."""

import math
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from reshuffle._backends.selection import on_host
from reshuffle._design.blocking import Blocking

ALTERNATIVES = ("two-sided", "less", "greater")
MOST_WORKERS = 1024
ADJUSTMENTS = ("max-t", "single-step", "holm", "bonferroni", "fdr", "pooled-fdr")
AFTER_STOPPING = ("holm", "bonferroni", "fdr")
ON_MAPS = ("cluster-mass", "cluster-size", "tfce")
USUAL_EXPONENTS, LARGEST_EXPONENT = (0.5, 2.0), 10


def choice(value: Any, name: str, allowed: Collection[str]) -> str:
    """One of the allowed words, in any letter case."""
    if not isinstance(value, str) or value.lower() not in allowed:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return value.lower()


def whole_number(value: Any, name: str, least: int | None = None) -> int:
    """An integer, which may be written as a float such as 1e4."""
    whole = isinstance(value, (int, Integral)) or (
        isinstance(value, Real) and float(value).is_integer()
    )
    if not whole or isinstance(value, bool) or (least is not None and value < least):
        wanted = "an integer" if least is None else f"an integer of at least {least}"
        raise ValueError(f"`{name}` must be {wanted}; got {value!r}.")
    return int(value)


def flag(value: Any, name: str) -> bool | None:
    if value is not None and not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise ValueError(f"`{name}` must be True, False or None; got {value!r}.")
    return None if value is None else bool(value)


def confidence_level_of(level: Any) -> float:
    if isinstance(level, str) or np.ndim(level) or not 0 < level < 1:
        raise ValueError(
            f"`confidence_level` must be between 0 and 1, such as 0.95; got {level!r}."
        )
    return float(level)


@dataclass
class SeedOnce:
    """An `rng` that is drawn from at most once, however often its seed is asked for."""

    rng: Any

    @cached_property
    def seed(self) -> int:
        return seed_from(self.rng)


def seed_from(rng: Any) -> int:
    """The integer that, given as `rng`, repeats the call. A generator is advanced."""
    if isinstance(rng, SeedOnce):
        return rng.seed
    if rng is None:
        return secrets.randbits(63)
    if isinstance(rng, Real):
        return whole_number(rng, "rng", 0)
    try:
        source = rng if hasattr(rng, "bytes") else np.random.default_rng(on_host(rng))
        return int.from_bytes(source.bytes(8), "little") >> 1
    except (TypeError, ValueError):
        raise TypeError(f"`rng` must be an integer or a NumPy generator; got {rng!r}.") from None


def either_rng(rng: Any, random_state: Any) -> Any:
    if rng is not None and random_state is not None:
        raise TypeError("`rng` and `random_state` are two names for one argument; pass only one.")
    return random_state if rng is None else rng


def blocking_of(blocks: Any, length: Any) -> Blocking | None:
    automatic = isinstance(length, str) and length.lower() == "auto"
    if blocks is None:
        if not automatic:
            raise ValueError("`block_length` needs `blocks`: 'stationary', 'circular' or 'moving'.")
        return None
    kind = choice(blocks, "blocks", ("stationary", "circular", "moving"))
    if automatic:
        return Blocking(kind, None)
    valid = isinstance(length, Real) and 1 <= float(length) < math.inf
    if not valid or (kind != "stationary" and length != int(length)):
        number = "number" if kind == "stationary" else "whole number"
        raise ValueError(
            f"`block_length` must be 'auto' or a {number} of at least 1; got {length!r}."
        )
    return Blocking(kind, float(length) if kind == "stationary" else int(length))


def _is_number(value: Any) -> bool:
    return isinstance(value, (float, int, Real)) and not isinstance(value, bool)


def _exponents(given: Any) -> tuple[float, float]:
    pair = (isinstance(given, tuple | list) or np.ndim(given) == 1) and len(given) == 2
    if not pair or not all(_is_number(x) and 0 <= x <= LARGEST_EXPONENT for x in given):
        raise ValueError(
            f"`tfce` must be two numbers from 0 to {LARGEST_EXPONENT}, the exponents of extent and "
            f"of height, such as {USUAL_EXPONENTS}; got {given!r}."
        )
    return float(given[0]), float(given[1])


def _sum_dtype(dtype: Any) -> str:
    if dtype is None:
        return "float64"
    name = getattr(dtype, "__name__", str(dtype))
    name = "float64" if name == "float" else name.rpartition(".")[2]
    return choice(name, "dtype", ("float64", "float32"))


@dataclass(kw_only=True)
class Options:
    """The shared keywords. A call that lacks one of these keywords gets its default."""

    axis: int = 0
    nan_policy: str = "raise"
    backend: str | None = None
    dtype: Any = None
    batch: int | None = None
    workers: int | None = None
    executor: Any = None
    progress: bool | str = "auto"
    vectorized: bool | None = None
    strata: Any = None
    clusters: Any = None
    n_resamples: float = 1
    stop_after: int | None = None
    alternative: str = "two-sided"
    two_sided: str = "double"
    adjust: str | None = None
    adjacency: Any = None
    threshold: float | None = None
    tfce: tuple[float, float] = USUAL_EXPONENTS
    rng: Any = None
    keep_distribution: bool | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a call's own arguments, as `locals()` gives them."""
        options = cls(**{x: arguments[x] for x in cls.__dataclass_fields__ if x in arguments})
        if options.adjust in ON_MAPS and "adjacency" not in arguments:
            raise ValueError(
                f"adjust={options.adjust!r} is for the tests that take `adjacency`, such as "
                "two_sample_test. Here, use 'max-t'."
            )
        if options.adjust == "pooled-fdr" and arguments.get("confidence_level") is not None:
            raise ValueError(
                "adjust='pooled-fdr' judges each feature by the others' resamples, so it gives no "
                "intervals. Use it in a test, such as two_sample_test, with no `confidence_level`. "
                "Here, use 'fdr'."
            )
        if options.stop_after and arguments.get("confidence_level") is not None:
            raise ValueError(
                "`confidence_level` tests other effects on all the resamples, so it can't go with "
                "`stop_after`. Get intervals from a second call, on the features of interest."
            )
        return options

    def __post_init__(self) -> None:
        self.axis = whole_number(self.axis, "axis")
        self.nan_policy = choice(self.nan_policy, "nan_policy", ("raise", "omit", "propagate"))
        self.vectorized = flag(self.vectorized, "vectorized")
        if not isinstance(self.progress, bool | str) or self.progress not in ("auto", True, False):
            raise ValueError(f"`progress` must be 'auto', True or False; got {self.progress!r}.")
        self.dtype = _sum_dtype(self.dtype)
        if not (isinstance(self.n_resamples, Real) and self.n_resamples == math.inf):
            self.n_resamples = whole_number(self.n_resamples, "n_resamples", 0)
        self.alternative = choice(self.alternative, "alternative", ALTERNATIVES)
        self.two_sided = choice(self.two_sided, "two_sided", ("double", "absolute"))
        if self.adjust is not None:
            self.adjust = choice(self.adjust, "adjust", ADJUSTMENTS + ON_MAPS)
        self._check_maps()
        self._check_stopping()
        self.keep_distribution = flag(self.keep_distribution, "keep_distribution")
        if self.batch is not None:
            self.batch = whole_number(self.batch, "batch", 1)
        if self.workers is not None:
            self.workers = whole_number(self.workers, "workers", 1)
            if self.workers > MOST_WORKERS:
                raise ValueError(f"`workers` is past the limit of {MOST_WORKERS}. Use `executor`.")

    def _check_maps(self) -> None:
        self.tfce = _exponents(self.tfce)
        for name, given, methods in (
            ("adjacency", self.adjacency is not None, ON_MAPS),
            ("threshold", self.threshold is not None, ON_MAPS[:2]),
            ("tfce", self.tfce != USUAL_EXPONENTS, ON_MAPS[2:]),
        ):
            if given and self.adjust not in methods:
                wanted = " or ".join(map(repr, methods))
                raise ValueError(f"`{name}` is for adjust={wanted}; got adjust={self.adjust!r}.")
        if (height := self.threshold) is not None:
            least = -math.inf if self.alternative == "less" else 0  # MNE's is negative there.
            if not (_is_number(height) and math.isfinite(height) and height >= least):
                raise ValueError(
                    "`threshold` must be a finite number of at least 0: how far the statistic "
                    f"must be from its null value. Got {height!r}."
                )
            self.threshold = abs(float(height))

    def _check_stopping(self) -> None:
        if self.stop_after is None:
            return
        self.stop_after = whole_number(self.stop_after, "stop_after", 1)
        if self.adjust not in (None, *AFTER_STOPPING):
            raise ValueError(
                f"adjust={self.adjust!r} reads every feature in every resample, so none can stop "
                "early. Leave out `stop_after`, or use 'holm', 'bonferroni' or 'fdr'."
            )

    @property
    def is_for_pvalues(self) -> bool:
        """Whether keeping a large distribution would defeat the call's purpose."""
        return bool(self.adjust or self.stop_after)

    @property
    def labels(self) -> list[tuple[str, Any, int]]:
        """As `check_same_index` takes them."""
        return [("`strata`", self.strata, 0), ("`clusters`", self.clusters, 0)]
