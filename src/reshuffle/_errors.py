"""The library's own errors and warning."""

import importlib
import os
import sys
import warnings
from types import FrameType
from typing import Any


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for can't run here."""


class DesignError(ValueError):
    """The rows that there are can't support the analysis."""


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


def optional(module: str, package: str, purpose: str) -> Any:
    """Import a module that is not a dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error
