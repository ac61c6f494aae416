"""The blocks of a time series."""

import math
from dataclasses import dataclass

import numpy as np

from reshuffle._backends import Backend, Segments
from reshuffle._errors import DesignError
from reshuffle._plans import Units
from reshuffle._plans.blocks import Blocks


@dataclass(frozen=True)
class Blocking:
    """The length is None until it has been chosen from the data."""

    kind: str
    length: float | None

    def with_length(self, length: float) -> "Blocking":
        return Blocking(self.kind, length if self.kind == "stationary" else math.ceil(length))

    def units(self, n: int, backend: Backend) -> Units:
        assert self.length is not None
        if self.length >= n:
            raise DesignError(
                f"`block_length` is {self.length:g}, but the series has {n} observations. Use "
                f"'auto', or a length well below that, such as {math.ceil(n ** (1 / 3))}."
            )
        plan = Blocks(n, self.kind, self.length)
        return Units(plan, blocks=Segments(backend, np.arange(n) * (n // plan.block_rows) // n))
