"""The only code that imports numba or CuPy, or chooses where an array is worked on."""

from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.cpu import CPU
from reshuffle._backends.segments import Segments

__all__ = ["CPU", "Backend", "Cost", "Segments"]
