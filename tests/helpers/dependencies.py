"""Optional dependencies, without which a test is skipped."""

import os
import shutil
from importlib import import_module

import pytest


def skip_missing_dependency(name):
    """Skip the test, or fail it if `MICROGRIFT_FULL_TESTS` is set, as it is in .ci/run."""
    if os.environ.get("MICROGRIFT_FULL_TESTS"):
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"needs {name}")


def import_optional(name):
    """Return the module `name`, or skip the test if it is not installed."""
    try:
        return import_module(name)
    except ImportError:
        skip_missing_dependency(name)


def find_executable(*names):
    """Return the path of the first of `names` that is on `PATH`, or skip the test."""
    return next(filter(None, map(shutil.which, names)), None) or skip_missing_dependency(names[0])
