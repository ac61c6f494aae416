"""The keywords that calls share, checked once."""

import math
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from reshuffle._backends.selection import on_host

Seed: TypeAlias = (
    int
    | np.integer[Any]
    | np.random.Generator
    | np.random.BitGenerator
    | np.random.SeedSequence
    | np.random.RandomState
    | None
)
Alternative: TypeAlias = Literal["two-sided", "less", "greater"]
ALTERNATIVES = ("two-sided", "less", "greater")
MOST_WORKERS = 1024
ADJUSTMENTS = ("max-t", "single-step", "holm", "bonferroni", "fdr")


def choice(value: Any, name: str, allowed: Collection[str]) -> str:
    """One of the allowed words, in any letter case."""
    if not isinstance(value, str) or value.lower() not in allowed:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return value.lower()


def whole_number(value: Any, name: str, least: int | None = None) -> int:
    """An integer, which may be written as a float such as 1e4."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if not whole or isinstance(value, bool) or (least is not None and value < least):
        wanted = "an integer" if least is None else f"an integer of at least {least}"
        raise ValueError(f"`{name}` must be {wanted}; got {value!r}.")
    return int(value)


def flag(value: Any, name: str) -> bool | None:
    if value is not None and not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise ValueError(f"`{name}` must be True, False or None; got {value!r}.")
    return None if value is None else bool(value)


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


def either_rng(rng: Seed, random_state: Seed) -> Seed:
    if rng is not None and random_state is not None:
        raise TypeError("`rng` and `random_state` are two names for one argument; pass only one.")
    return random_state if rng is None else rng


def _sum_dtype(dtype: Any) -> str:
    name = "float64" if dtype is None else getattr(dtype, "__name__", str(dtype))
    name = "float64" if name == "float" else name.rpartition(".")[2]
    return choice(name, "dtype", ("float64", "float32"))


class Keywords(TypedDict, total=False):
    """The keywords of `Options`, for type checkers."""

    axis: int
    nan_policy: Literal["raise", "omit", "propagate"]
    backend: Literal["numpy", "cupy", "auto"] | None
    dtype: Any
    batch: int | None
    workers: int | None
    executor: Any
    progress: bool | Literal["auto"]
    vectorized: bool | None
    strata: Any
    clusters: Any


@dataclass(kw_only=True)
class Options:
    """What every analysis takes."""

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

    def __post_init__(self) -> None:
        self.axis = whole_number(self.axis, "axis")
        self.nan_policy = choice(self.nan_policy, "nan_policy", ("raise", "omit", "propagate"))
        self.vectorized = flag(self.vectorized, "vectorized")
        if not isinstance(self.progress, bool | str) or self.progress not in ("auto", True, False):
            raise ValueError(f"`progress` must be 'auto', True or False; got {self.progress!r}.")
        self.dtype = _sum_dtype(self.dtype)
        if self.batch is not None:
            self.batch = whole_number(self.batch, "batch", 1)
        if self.workers is not None:
            self.workers = whole_number(self.workers, "workers", 1)
            if self.workers > MOST_WORKERS:
                raise ValueError(f"`workers` is past the limit of {MOST_WORKERS}. Use `executor`.")

    @property
    def labels(self) -> list[tuple[str, Any, int]]:
        """As `check_same_index` takes them."""
        return [("`strata`", self.strata, 0), ("`clusters`", self.clusters, 0)]


class ResamplingKeywords(Keywords, total=False):
    n_resamples: float
    alternative: Alternative
    rng: Seed
    keep_distribution: bool | None


@dataclass(kw_only=True)
class ResamplingOptions(Options):
    """What every analysis that draws at random takes."""

    n_resamples: float = 9999
    alternative: str = "two-sided"
    rng: Seed = None
    keep_distribution: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.alternative = choice(self.alternative, "alternative", ALTERNATIVES)
        self.keep_distribution = flag(self.keep_distribution, "keep_distribution")


class TestKeywords(ResamplingKeywords, total=False):
    two_sided: Literal["double", "absolute"]
    adjust: Literal["max-t", "single-step", "holm", "bonferroni", "fdr"] | None


@dataclass(kw_only=True)
class TestOptions(ResamplingOptions):
    """What every test of a hypothesis takes."""

    two_sided: str = "double"
    adjust: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.n_resamples, Real) and self.n_resamples == math.inf):
            self.n_resamples = whole_number(self.n_resamples, "n_resamples", 1)
        self.two_sided = choice(self.two_sided, "two_sided", ("double", "absolute"))
        if self.adjust is not None:
            self.adjust = choice(self.adjust, "adjust", ADJUSTMENTS)
