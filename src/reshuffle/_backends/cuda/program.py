"""The CUDA C of a fused formula, as it is being written.

A row is a place in the arrays' leading axes. Each row has some lanes, which share its last axis.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reshuffle._arrays import DType

C_TYPES = {
    np.dtype(code): name
    for code, name in {
        "?": "bool", "i1": "signed char", "u1": "unsigned char", "i2": "short",
        "u2": "unsigned short", "i4": "int", "u4": "u32", "i8": "i64", "u8": "u64",
        "f4": "float", "f8": "double",
    }.items()
}  # fmt: skip


class Program:
    """Sizes, strides and constants are all parameters, so one kernel serves data of any size."""

    def __init__(self, leading: tuple[int, ...]) -> None:
        self.leading, self.lines = leading, list[str]()
        self.numbers: list[np.generic] = []
        # Each array in memory, as its shape and dtype. The inputs come first.
        self.arrays: list[tuple[tuple[int, ...], DType]] = []
        self.longest_loop, self.needs_team = 1, False
        self._known: dict[tuple[Any, str], str] = {}

    def number(self, value: float) -> str:
        self.numbers.append(np.float64(value) if isinstance(value, float) else np.int64(value))
        return f"n{len(self.numbers) - 1}"

    def array(self, shape: tuple[int, ...], dtype: DType) -> Callable[[str], str]:
        """Add an array, and return how to name a place in this row of it."""
        name = f"a{len(self.arrays)}"
        self.arrays.append((shape, dtype))
        return lambda at: f"{name}[{at} * {name}_{len(self.leading)}]"

    def let(self, dtype: DType, code: str) -> str:
        name, kind = f"v{len(self.lines)}", C_TYPES[dtype]
        self.lines.append(f"{kind} {name} = ({kind})({code});")
        return name

    def once(self, dtype: DType, entry: Callable[[str], str], at: str) -> str:
        """The variable that holds entry(at). Each loop computes it at most once."""
        if (entry, at) not in self._known:
            self._known[entry, at] = self.let(dtype, entry(at))
        return self._known[entry, at]

    @contextmanager
    def loop(self, width: int, *, together: bool = False) -> Iterator[str]:
        """The lanes share out the places `at`. If `together`, all take each turn, past the end too.

        It yields the name of the end.
        """
        outside, end = dict(self._known), self.number(width)
        self.longest_loop = max(self.longest_loop, width)
        self.lines.append(f"for (i64 at = lane; at{' - lane' * together} < {end}; at += lanes) {{")
        yield end
        self.lines.append("}")
        self._known = outside

    def source(self, name: str) -> str:
        axes = range(len(self.leading))
        parameters, head = [], ["TEAMS;" if self.needs_team else "ALONG_ROWS;", "i64 rest = row;"]
        for axis in reversed(axes):
            size = self.number(self.leading[axis])
            head.append(f"const i64 i{axis} = rest{f' % {size}; rest /= {size}' * (axis > 0)};")
        for at, (_, dtype) in enumerate(self.arrays):
            strides = (f"i64 a{at}_{axis}" for axis in range(len(axes) + 1))
            parameters += [f"{C_TYPES[dtype]}* a{at}", *strides]
            head += [f"a{at} += i{axis} * a{at}_{axis};" for axis in axes]
        parameters += [f"{C_TYPES[x.dtype]} n{at}" for at, x in enumerate(self.numbers)]
        return "\n".join([f"KERNEL({name}, {', '.join(parameters)}) {{", *head, *self.lines, "}"])
