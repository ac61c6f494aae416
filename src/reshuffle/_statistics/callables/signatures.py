"""What a user's function says about how to call it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Some built-ins, such as max, have no signature.
        return {}


def takes_axis(function: Callable[..., Any]) -> bool:
    return "axis" in _parameters(function)


def positional_count(function: Callable[..., Any]) -> int:
    """How many arrays it must be given."""
    return sum(
        parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and parameter.default is parameter.empty
        and name != "axis"
        for name, parameter in _parameters(function).items()
    )


def name_of(function: Any) -> str:
    inner = function.func if isinstance(function, partial) else function
    name = str(getattr(inner, "__name__", None) or getattr(inner, "name", type(inner).__name__))
    return "custom statistic" if name == "<lambda>" else name
