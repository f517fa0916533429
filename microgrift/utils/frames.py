"""The boundary between this package's code and the user's, in the call stack and among classes."""

import contextlib
import os
import sys
import warnings
from types import FrameType

_PACKAGE = sys.modules[__name__.partition(".")[0]]
# `contextlib` is included because a decorator such as `@enable_grad()` adds one of its frames.
_INTERNAL_PATHS = (_PACKAGE.__path__[0] + os.sep, contextlib.__file__)


def is_package_class(cls: type) -> bool:
    """Return whether `cls` is defined in this package."""
    return cls.__module__.partition(".")[0] == _PACKAGE.__name__


def _find_caller() -> tuple[FrameType, int]:
    """Return the innermost frame outside this package, and its depth above this function."""
    frame, depth = sys._getframe(), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_INTERNAL_PATHS):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def get_caller_frame() -> FrameType:
    """Return the innermost stack frame outside this package."""
    return _find_caller()[0]


def warn_caller(message: str) -> None:
    """Issue a `UserWarning` that is attributed to the innermost line outside this package."""
    warnings.warn(message, stacklevel=_find_caller()[1])
