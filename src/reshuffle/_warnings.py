"""The library's one kind of warning."""

import os
import sys
import warnings
from types import FrameType


class ResamplingWarning(RuntimeWarning):
    """A result was computed, but something about it deserves a look."""


def warn(message: str) -> None:
    """Warn at the user's line, however deep the call."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ResamplingWarning, stacklevel=level)
