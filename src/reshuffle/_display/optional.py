"""Packages that only some ways of showing a result need."""

from importlib import import_module
from typing import Any


def require(module: str, needed_by: str) -> Any:
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{needed_by} needs {package}, which could not be imported ({error}). "
            f"Install it with `pip install {package}`.",
            name=package,
        ) from error
