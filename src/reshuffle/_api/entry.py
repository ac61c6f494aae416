"""What every analysis does first: scalars leave their device, and "auto" gets a second try."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import chain, repeat
from typing import Any, TypeVar, cast

from reshuffle._api.keywords import with_shared_keywords
from reshuffle._backends.availability import is_out_of_memory, release_memory
from reshuffle._backends.selection import as_scalar, optional_gpus, requested
from reshuffle._inputs.options import SeedOnce

Call = TypeVar("Call", bound=Callable[..., Any])


def _repeatable(name: str, value: Any) -> Any:
    """An argument that a first try would use up, in a form that serves a second."""
    if name in ("rng", "random_state") and value is not None:
        return SeedOnce(value)
    return list(value) if name == "cv" and isinstance(value, Iterator) else value


def _on_gpu_or_cpu(call: Callable[..., Any], args: list[Any], keywords: dict[str, Any]) -> Any:
    """No estimate could tell what fits on a card that others share, so try it."""
    gpus: list[Any] = []
    token = optional_gpus.set(gpus)
    try:
        result = call(*args, **keywords)
        if gpus:  # It is made on first reading, when it would be too late to start again.
            getattr(result, "null_distribution", None)
        return result
    except (MemoryError, RuntimeError) as error:
        if not gpus or not is_out_of_memory(error):
            raise
    finally:
        optional_gpus.reset(token)
    result = None  # This and the traceback held the first try's arrays.
    release_memory(gpus[0].device)
    return call(*args, **keywords | {"backend": "numpy"})


def entry(call: Call) -> Call:
    """Mark a public call that takes `backend`."""
    parameters = inspect.signature(call).parameters.values()
    names = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD]

    @wraps(call)
    def enter(*given: Any, **named: Any) -> Any:
        args = list(map(as_scalar, given))
        keywords = {name: as_scalar(value) for name, value in named.items()}
        if requested(keywords.get("backend")) != "auto":
            return call(*args, **keywords)
        return _on_gpu_or_cpu(
            call,
            list(map(_repeatable, chain(names, repeat("")), args)),
            {name: _repeatable(name, value) for name, value in keywords.items()},
        )

    enter.__doc__ = with_shared_keywords(call)
    return cast(Call, enter)
