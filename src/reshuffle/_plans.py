"""Plans say what resample b is. They hold sizes, never data.

Rows are sorted by stratum, so a stratum is a range of rows between two `bounds`.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]

RANK_LIMIT = 2**63
# A mask per group beats a shuffle only while the groups are few.
MOST_MASKED_GROUPS = 6
# Longer strata are shuffled by a keyed bijection, which many GPU threads can share.
LONGEST_SWAPPED = 2**14
GUIDE_BITS = 11


def bounds_of(sizes: Sequence[int] | Integers) -> Integers:
    """Where each of some consecutive ranges starts, and where the last ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=bounds[1:])
    return bounds


def _rankable_product(factors: Iterable[int]) -> int | None:
    count = 1
    for factor in factors:
        count *= factor
        if count >= RANK_LIMIT:
            return None
    return count


def _log10_factorials(sizes: Integers) -> float:
    return sum(math.lgamma(size + 1) for size in sizes.ravel().tolist()) / math.log(10)


@dataclass(frozen=True, eq=False)
class SignFlips:
    """Each of n rows keeps or changes its sign."""

    n: int

    @property
    def count(self) -> int | None:
        """The number of arrangements, or None if it needs more than 63 bits."""
        return 2**self.n if self.n < 63 else None

    @property
    def log10_count(self) -> float:
        return self.n * math.log10(2)


@dataclass(frozen=True, eq=False)
class Shuffles:
    """The rows of each stratum are put in any order."""

    bounds: Integers

    @property
    def n(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def count(self) -> int | None:
        sizes = np.diff(self.bounds).tolist()
        return _rankable_product(factor for size in sizes for factor in range(2, size + 1))

    @property
    def log10_count(self) -> float:
        return _log10_factorials(np.diff(self.bounds))


@dataclass(frozen=True, eq=False)
class Relabelling:
    """The rows of each stratum are dealt into groups of `sizes[stratum, group]`.

    As observed, the rows are sorted by stratum and then by group. A row of the index matrix
    lists the members of the first group, then those of the second, and so on.
    """

    sizes: Integers

    @cached_property
    def bounds(self) -> Integers:
        return bounds_of(self.sizes.sum(axis=1))

    @cached_property
    def cuts(self) -> Integers:
        """Where each group starts in a row of the index matrix."""
        return bounds_of(self.sizes.sum(axis=0))

    @cached_property
    def cell_starts(self) -> Integers:
        """Where each group's rows start in each stratum, as observed: (groups · strata,)."""
        return bounds_of(self.sizes.ravel())[:-1].reshape(self.sizes.shape).T.ravel()

    @property
    def n(self) -> int:
        return int(self.bounds[-1])

    @property
    def groups(self) -> int:
        return int(self.sizes.shape[1])

    @cached_property
    def labels(self) -> Integers:
        """Each row's observed group."""
        cells = np.arange(self.sizes.size) % self.groups
        return np.repeat(cells, self.sizes.ravel())

    @cached_property
    def observed(self) -> Integers:
        """The observed arrangement, as a row of the index matrix."""
        return np.argsort(self.labels, kind="stable")

    def _choices(self) -> Iterator[tuple[int, int]]:
        """For each group in turn: the rows left, and the fewer of those it takes and leaves."""
        for stratum in self.sizes:
            left = int(stratum.sum())
            for size in stratum.tolist():
                yield left, min(size, left - size)
                left -= size

    @cached_property
    def count(self) -> int | None:
        return _rankable_product(
            math.comb(left, few) if few < 63 else RANK_LIMIT for left, few in self._choices()
        )

    @property
    def log10_count(self) -> float:
        return _log10_factorials(self.sizes.sum(axis=1)) - _log10_factorials(self.sizes)

    @cached_property
    def binomials(self) -> NDArray[np.uint64]:
        """C(m, j) at [j, m]. Entries that unranking never reads may have wrapped."""
        most_left, most_few = map(max, zip(*self._choices(), strict=True))
        table = np.zeros((most_few + 1, most_left + 1), np.uint64)
        table[0] = 1
        for j in range(most_few):
            np.cumsum(table[j, :-1], out=table[j + 1, 1:])
        return table

    @property
    def masked(self) -> bool:
        """Whether a resample is drawn as one bit mask per group, and not as a shuffle."""
        return self.groups <= MOST_MASKED_GROUPS or self.count is not None


@dataclass(frozen=True, eq=False)
class Replacement:
    """Each stratum is refilled with draws from its own rows.

    With `omit_one`, a random row of each stratum sits the resample out (Hesterberg's
    bootknife). That raises a mean's variance by n / (n − 1), as Rao and Wu's weights do,
    and needs no weights, so it serves callables too.
    """

    bounds: Integers
    omit_one: bool = False

    @property
    def n(self) -> int:
        return int(self.bounds[-1])


@dataclass(frozen=True, eq=False)
class Blocks:
    """Runs of consecutive rows are laid end to end, and cut off at n.

    "moving" blocks lie inside the series. "circular" ones wrap around its end, and so do
    "stationary" ones, whose lengths are geometric with mean `length`.
    """

    n: int
    kind: str
    length: float

    @property
    def starts(self) -> int:
        return self.n - int(self.length) + 1 if self.kind == "moving" else self.n

    @property
    def fixed_length(self) -> int:
        """0 if lengths are random."""
        return 0 if self.kind == "stationary" and self.length > 1 else int(self.length)

    @cached_property
    def survival(self) -> NDArray[np.uint64]:
        """A block is longer than k if a random word is below entry k. The last entry is 0.

        Comparing integers gives the same lengths on every device, which logarithms would not.
        """
        if self.fixed_length:
            return np.zeros(2, np.uint64)
        # Past 45 mean lengths, the chance is below 2⁻⁶⁴.
        longer = np.arange(1, min(self.n, math.ceil(45 * self.length)))
        chances = np.exp(longer * math.log1p(-1 / self.length))
        return np.array(np.concatenate([[0], chances, [0]]) * 2.0**64, np.uint64)

    @cached_property
    def guide(self) -> Integers:
        """The shortest length that a word can give, by its top bits."""
        tops = (np.arange(2**GUIDE_BITS, 0, -1, dtype=np.uint64) << (64 - GUIDE_BITS)) - 1
        above = len(self.survival) - 1 - np.searchsorted(self.survival[:0:-1], tops[::-1], "right")
        return above + 1


@dataclass(frozen=True, eq=False)
class LeaveOut:
    """Resample b lacks rows b·size to (b + 1)·size."""

    n: int
    size: int = 1

    @property
    def count(self) -> int:
        return self.n // self.size


@dataclass(frozen=True, eq=False)
class Substitution:
    """Resample b has row `substitutes[b]` in place of row b."""

    substitutes: Integers

    @property
    def n(self) -> int:
        return len(self.substitutes)

    @property
    def count(self) -> int:
        return self.n


Arrangements: TypeAlias = SignFlips | Shuffles | Relabelling
Plan: TypeAlias = Arrangements | Replacement | Blocks | LeaveOut | Substitution


@dataclass(frozen=True, eq=False)
class Draws:
    """A plan with its source of randomness: resample b is a function of these and b alone."""

    plan: Plan
    key: int = 0
    # "distinct" and "all" go through ranks, of which the observed arrangement has rank 0.
    sampling: Literal["independent", "distinct", "all"] = "independent"
    # The number of ranks, where they are used.
    count: int = 0


def key_of(seed: int, stream: int = 0) -> int:
    """A 64-bit key. Hashing makes neighbouring seeds and streams unrelated."""
    digest = hashlib.blake2b(f"{seed:x}/{stream}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def draws_for_test(plan: Arrangements, n_resamples: float, seed: int) -> Draws:
    """Every arrangement if that many are asked for, and otherwise no arrangement twice."""
    if plan.count is None:
        return Draws(plan, key_of(seed))
    sampling: Literal["all", "distinct"] = "all" if n_resamples >= plan.count else "distinct"
    return Draws(plan, key_of(seed), sampling, plan.count)
