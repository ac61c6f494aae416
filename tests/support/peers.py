"""Libraries and programs that a machine may lack."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec

import pytest


def lacking(reason):
    """A user's machine may lack a tool. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def peer(name):
    """Another library, to compare with or to work with."""
    if not find_spec(name.partition(".")[0]):
        lacking(f"{name} is not installed")
    with warnings.catch_warnings(action="ignore"):
        return import_module(name)
