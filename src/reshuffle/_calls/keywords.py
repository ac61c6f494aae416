"""Documents the shared keywords once, and shows them in each call's help and signature."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from reshuffle._calls.entry import Call, entry
from reshuffle._inputs.options import Options

Chosen = TypeVar("Chosen", bound=Options)

DOCS = {
    "n_resamples": (
        "int, default 9999",
        "How many resamples to draw. A test with no more arrangements than this is exact.",
    ),
    "alternative": ('{"two-sided", "less", "greater"}', "Which side is of interest."),
    "two_sided": (
        '{"double", "absolute"}',
        "Twice the smaller tail, or the chance of being as far from the null value, which is 0 "
        "for a callable.",
    ),
    "adjust": (
        '{"max-t", "single-step", "holm", "bonferroni", "fdr"}, optional',
        'How to correct for testing many features, into `adjusted_pvalue`. "max-t" is step-down.',
    ),
    "strata": (
        "array_like, optional",
        "A label for each observation; resampling stays within each label. Independent samples "
        "take one array each.",
    ),
    "clusters": (
        "array_like, optional",
        "A label for each observation; those that share one move together. Independent samples "
        "take one array each; in a test, a label means the same cluster in all of them.",
    ),
    "rng": ("int or numpy.random.Generator, optional", "The result's `seed` repeats any call."),
    "vectorized": (
        "bool, optional",
        "Whether a callable works along `axis` on many resamples at once. By default, whether "
        "it has a parameter of that name.",
    ),
    "keep_distribution": (
        "bool, optional",
        "Whether the result holds each resample's statistic. By default, if it fits in 256 MB, or "
        "with `adjust` in 8 MB.",
    ),
    "axis": ("int, default 0", "The observations' axis. The other axes hold features."),
    "nan_policy": (
        '{"raise", "omit", "propagate"}',
        '"omit" leaves missing values out, feature by feature and pairs together. "propagate" '
        "hands them to a callable.",
    ),
    "backend": (
        '{"numpy", "cupy", "auto"}, optional',
        "Where to run. By default, where the arrays are.",
    ),
    "dtype": (
        "{float64, float32}, optional",
        "The precision of the matrix products that serve many features.",
    ),
    "batch": ("int, optional", "The most resamples to hold at once."),
    "workers": (
        "int, optional",
        "The number of threads. By default a callable runs on the caller's thread, and all else "
        "on every core.",
    ),
    "executor": (
        "concurrent.futures.Executor or distributed.Client, optional",
        "Workers to share the resamples among. The answer is the same without.",
    ),
    "progress": (
        'bool or "auto"',
        'Whether to show a progress bar. "auto" does so for long work in a terminal or notebook.',
    ),
}


def takes(options: type[Options], without: Collection[str] = ()) -> Callable[[Call], Call]:
    """Mark an `entry` whose **keywords are the fields of `options`."""

    def decorate(call: Call) -> Call:
        signature = inspect.signature(call)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        defaults = {field.name: field.default for field in dataclasses.fields(options)}
        names = [
            name
            for name in DOCS
            if name in defaults and name not in (*signature.parameters, *without)
        ]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name])
            for name in names
        ]
        call.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        text = "".join(f"{name} : {DOCS[name][0]}\n{_indented(DOCS[name][1])}\n" for name in names)
        doc = inspect.cleandoc(call.__doc__ or "")
        call.__doc__ = doc.replace("\nReturns\n", f"{text}\nReturns\n")
        return entry(call)

    return decorate


def _indented(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent="    ", subsequent_indent="    ")


def parse(options: type[Chosen], keywords: Any, without: Collection[str] = ()) -> Chosen:
    for name in keywords:
        if name not in options.__dataclass_fields__ or name in without:
            known = ", ".join(x for x in options.__dataclass_fields__ if x not in without)
            raise TypeError(
                f"Unexpected keyword argument {name!r}. Beside its own, this call takes {known}."
            )
    return options(**keywords)
