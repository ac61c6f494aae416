"""A progress bar for long work."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 2.0


def _watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log."""
    stream = sys.stderr
    return stream is not None and (
        stream.isatty() or type(stream).__module__.startswith("ipykernel")
    )


class Progress:
    """Counts one call's resamples, over however many passes it makes."""

    def __init__(self, mode: bool | str) -> None:
        self._mode, self._done, self._total = mode, 0, 0
        self._due = float("inf")
        self._bar: Any = None

    @contextmanager
    def showing(self, expected: int) -> Iterator[None]:
        self._total = self._done + expected
        if self._mode:
            self._due = time.monotonic() + (QUIET_SECONDS if self._mode == "auto" else 0)
        try:
            yield
        finally:
            if self._bar is not None:
                self._bar.close()
            self._due, self._bar = float("inf"), None

    def begin(self, resamples: int) -> None:
        self._total = max(self._total, self._done + resamples)

    def advance(self, resamples: int) -> None:
        self._done += resamples
        if self._bar is not None:
            self._bar.total = self._total
            self._bar.update(resamples)
        elif time.monotonic() >= self._due:
            self._due = float("inf")
            if self._mode is True or _watched():
                from tqdm import tqdm

                options = {"unit": " resamples", "unit_scale": True, "leave": self._mode is True}
                self._bar = tqdm(total=self._total, initial=self._done, **options)
