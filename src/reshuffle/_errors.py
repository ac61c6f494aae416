"""The library's own errors and warning."""

import os
import sys
import warnings
from importlib import import_module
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


def refuse_past(count: float, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"{what} is {count:,}, past the limit of {limit:,}. {remedy}")


def require(module: str, needed_by: str) -> Any:
    """Import a module of a package that is not a dependency."""
    package = module.partition(".")[0].replace("sklearn", "scikit-learn")
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{needed_by} needs {package}, which could not be imported ({error}). "
            f"Install it with `pip install {package}`."
        ) from error
