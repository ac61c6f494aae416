"""When the progress bar shows."""

import io
import sys

import numpy as np
import pytest

import reshuffle as rs
from reshuffle._engine import progress

X = np.random.default_rng(0).normal(size=2000)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "mode", "long", "shown"),
    [
        (Terminal, "auto", True, True),
        (Notebook, "auto", True, True),
        (Terminal, "auto", False, False),
        (io.StringIO, "auto", True, False),
        (Terminal, False, True, False),
        (io.StringIO, True, False, True),
    ],
)
@pytest.mark.parametrize("call", [rs.one_sample_test, rs.bootstrap])
def test_the_progress_bar_is_for_long_work_that_is_watched(
    call, stream, mode, long, shown, monkeypatch
):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1000)
    monkeypatch.setattr(sys, "stderr", stream())
    call(X, progress=mode, batch=1000)
    assert ("/10.0k" in sys.stderr.getvalue()) == shown
    assert shown or not sys.stderr.getvalue()
